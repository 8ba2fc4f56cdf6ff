//! Says in `machineFunctionInfo` which scalar registers of a kernel are padding.
//!
//! The hardware puts a group's ids right after the registers that the kernel's descriptor asks for. Some
//! chips must ask for more than they use. MIR has no field for that, so llc, reading it, would ask for too
//! few, and the ids would not be where the code reads them. Preloaded arguments count the same way.

use crate::inputs::{ARGUMENTS, FIRST_PRELOADED, PRELOADED_COUNT};
use tinsel_engine::mir::Yaml;

const FROM_HARDWARE: [&str; 5] =
    ["workGroupIDX", "workGroupIDY", "workGroupIDZ", "workGroupInfo", "privateSegmentWaveByteOffset"];

/// Declares any gap before the inputs that the hardware adds as preloaded arguments.
pub fn declare(info: &mut Yaml) {
    let Some(Yaml::Map(arguments)) = info.get(ARGUMENTS) else { return };
    let registers = |from_hardware: bool| {
        let chosen =
            arguments.iter().filter(move |(name, _)| FROM_HARDWARE.contains(&&**name) == from_hardware);
        chosen.filter_map(|(_, argument)| argument.get("reg")?.text()?.strip_prefix('$')).flat_map(|tuple| {
            tuple.split('_').filter_map(|register| register.strip_prefix("sgpr")?.parse::<u16>().ok())
        })
    };
    // A shader's own arguments lie in the gap, and are not listed.
    let is_kernel = crate::registers::is_set(info, "isEntryFunction")
        && arguments.iter().any(|(name, _)| name == "workItemIDX");
    let start = registers(false).max().map_or(0, |last| u32::from(last) + 1);
    let end = registers(true).min().map_or(0, u32::from);
    if !is_kernel || end <= start || arguments.iter().any(|(name, _)| name == FIRST_PRELOADED) {
        return;
    }
    let (mut arguments, mut first) = (arguments.clone(), Yaml::default());
    first.set("reg", format!("$sgpr{start}"));
    arguments.push((FIRST_PRELOADED.into(), first));
    info.insert(ARGUMENTS, Yaml::Map(arguments));
    info.set(PRELOADED_COUNT, end - start);
}
