//! The float mode of a function, and the other state that its attributes give.

use super::FunctionAbi;
use super::described::Kind;
use crate::inputs::parse_number;
use tinsel_engine::ir::Attributes;
use tinsel_engine::mir::Yaml;
use tinsel_translate::Built;

/// Whether denormal results and inputs are kept, where `text` gives one mode for both, or one for each.
fn kept(text: &str) -> Built<[bool; 2]> {
    let (results, inputs) = text.split_once([',', '|']).unwrap_or((text, text));
    let is_kept = |mode: &str| match mode.trim() {
        "ieee" | "dynamic" | "" => Ok(true),
        "preserve-sign" | "preservesign" => Ok(false),
        // The hardware keeps the sign, so it cannot do this. Not flushing is always allowed.
        "positive-zero" | "positivezero" => Ok(true),
        other => Err(format!("`{other}` is no mode for denormals")),
    };
    Ok([is_kept(results)?, is_kept(inputs)?])
}

/// The modes of 32-bit floats and of the others, as they are written.
fn denormal_modes<'a>(attributes: &'a Attributes) -> (&'a str, &'a str) {
    let (singles, all) = match attributes.get("denormal_fpenv") {
        Some(modes) => {
            let singles = modes.split(',').find_map(|mode| mode.trim().strip_prefix("float:"));
            (singles, modes.split(',').find(|mode| !mode.contains(':')))
        }
        None => (attributes.get("denormal-fp-math-f32"), attributes.get("denormal-fp-math")),
    };
    (singles.or(all).unwrap_or(""), all.unwrap_or(""))
}

impl FunctionAbi<'_> {
    pub(super) fn declare_mode(&mut self, state: &mut Yaml) -> Built {
        let attributes = &self.ir.attributes;
        let switch = |key, usual| attributes.get(key).map_or(usual, |value| value == "true");
        let (singles, others) = denormal_modes(attributes);
        let (singles, others) = (kept(singles)?, kept(others)?);
        self.flushes = !singles[0];
        let flags = [
            ("ieee", switch("amdgpu-ieee", self.convention.kind != Kind::Shader)),
            ("dx10-clamp", switch("amdgpu-dx10-clamp", true)),
            ("fp32-input-denormals", singles[1]),
            ("fp32-output-denormals", singles[0]),
            ("fp64-fp16-input-denormals", others[1]),
            ("fp64-fp16-output-denormals", others[0]),
        ];
        let mut mode = Yaml::default();
        flags.into_iter().filter(|(_, is_set)| !is_set).for_each(|(key, is_set)| mode.set(key, is_set));
        state.insert("mode", mode);
        if switch("no-signed-zeros-fp-math", false) {
            state.set("noSignedZerosFPMath", true);
        }
        const GROWING: &str = "amdgpu-dynamic-vgpr-block-size";
        if attributes.get(GROWING).is_some_and(|size| parse_number(size) != Some(0)) {
            return Err(format!("\"{GROWING}\" is not supported: a wave's registers are fixed"));
        }
        const HIGH_BITS: &str = "amdgpu-32bit-address-high-bits";
        if let Some(text) = attributes.get(HIGH_BITS) {
            let bits = parse_number(text).and_then(|bits| u32::try_from(bits).ok());
            state.set(
                "highBitsOf32BitAddress",
                bits.ok_or_else(|| format!("\"{HIGH_BITS}\" must be a number of 32 bits"))?,
            );
        }
        Ok(())
    }
}
