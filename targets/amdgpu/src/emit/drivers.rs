//! The values that a graphics driver writes to the chip's registers before it starts a program.

use super::descriptor::{Program, Quantity};
use super::document::{Map, Value};
use super::{Emitted, refuse};
use serde::Deserialize;
use std::collections::BTreeMap;
use tinsel_engine::ir::Module;

/// The bits of the first register of resources that count registers, and those that all stages have in common.
const REGISTER_COUNTS: u32 = 0x3ff;
const COMMON_RESOURCES: u32 = 0xff_ffff;
const SCRATCH_SHIFT: u32 = 12;
const PIXEL_LDS_SHIFT: u32 = 8;
const COMPUTE: &str = "amdgpu_cs";
const PIXEL: &str = "amdgpu_ps";

/// `ShaderStage` of `rules/amdgpu/output.tin`.
#[derive(Deserialize)]
pub struct Stage {
    convention: String,
    name: String,
    resources: u32,
    ordered: u32,
    paired: u32,
    wave_register: u32,
    wave_bit: u32,
}

#[derive(Deserialize)]
pub struct DriverRegisters {
    compute_scratch: u32,
    graphics_scratch: u32,
    pixel_inputs_enabled: u32,
    pixel_inputs_placed: u32,
    spilled_sgprs: u32,
    spilled_vgprs: u32,
}

/// What is no graphics shader runs as a compute shader does.
fn stage_of<'s>(program: &Program, stages: &'s [Stage]) -> &'s Stage {
    let find = |convention| stages.iter().find(|it| it.convention == convention);
    find(program.convention()).or(find(COMPUTE)).expect("the rules list the stages")
}

fn pixel_registers(program: &Program, stage: &Stage) -> Vec<[u32; 2]> {
    let (start, at) = (&program.code.start, &program.facts.driver_registers);
    let lds = (start.lds_bytes.div_ceil(program.facts.pixel_lds_block) as u32) << PIXEL_LDS_SHIFT;
    let [enabled, placed] = start.pixel_inputs.map(|it| it as u32);
    let all =
        [[stage.resources + 4, lds], [at.pixel_inputs_enabled, enabled], [at.pixel_inputs_placed, placed]];
    if stage.convention == PIXEL { all.into() } else { Vec::new() }
}

/// The section `.AMDGPU.config` for one function: addresses and values in turn.
pub fn registers(program: &Program, stages: &[Stage]) -> Vec<u32> {
    let (stage, at, [first, second]) =
        (stage_of(program, stages), &program.facts.driver_registers, program.resources());
    let scratch = (program.scratch_blocks() as u32) << SCRATCH_SHIFT;
    let mut all = match stage.convention == COMPUTE && program.convention() != "amdgpu_gfx" {
        true => vec![[stage.resources, first], [stage.resources + 4, second], [at.compute_scratch, scratch]],
        false => vec![[stage.resources, first & REGISTER_COUNTS], [at.graphics_scratch, scratch]],
    };
    all.extend(pixel_registers(program, stage));
    let usage = &program.code.usage;
    all.extend([
        [at.spilled_sgprs, usage.spilled_sgprs as u32],
        [at.spilled_vgprs, usage.spilled_vgprs as u32],
    ]);
    all.concat()
}

pub fn pal_metadata<'c>(
    programs: &[Program<'c>],
    stages: &[Stage],
    module: Option<&Module>,
) -> Emitted<Value<'c>> {
    let is_given = |name: &&str| module.is_some_and(|module| !module.named_metadata(name).is_empty());
    if let Some(name) = ["amdgpu.pal.metadata", "amdgpu.pal.metadata.msgpack"].into_iter().find(is_given) {
        return refuse(format!(
            "`!{name}` cannot be merged into PAL's metadata: leave it out, and merge it into the object"
        ));
    }
    let (mut registers, mut shaders, mut functions) =
        (BTreeMap::<u32, u32>::new(), Map::default(), Map::default());
    for program in programs {
        let (stage, start, mut entry) = (stage_of(program, stages), &program.code.start, Map::default());
        let stack = program.get(Quantity::ScratchBytes);
        entry.set(".sgpr_count", program.get(Quantity::Sgprs).max(1));
        entry.set(".vgpr_count", program.get(Quantity::Vgprs));
        let [first, second] = program.resources();
        let mut values = pixel_registers(program, stage);
        if stage.convention == COMPUTE {
            values.extend([[stage.resources, first], [stage.resources + 4, second]]);
        } else {
            let ordered = if program.facts.has_paired_units { stage.ordered } else { 0 };
            let first = first & COMMON_RESOURCES | ordered | if start.pairs_units { stage.paired } else { 0 };
            values.extend([
                [stage.resources, first],
                [stage.resources + 4, program.get(Quantity::HasScratch) as u32],
            ]);
        }
        if start.lanes == 32 && start.is_entry && !program.is_kernel && stage.wave_register != 0 {
            values.push([stage.wave_register, 1 << stage.wave_bit]);
        }
        // PAL numbers registers by words.
        values.into_iter().for_each(|[address, value]| *registers.entry(address / 4).or_default() |= value);
        if start.is_entry {
            entry.set(".entry_point", format!("_amdgpu_{}_main", stage.name));
            entry.set(".entry_point_symbol", &*program.code.name);
            entry.set(".scratch_memory_size", stack.next_multiple_of(16));
            entry.set_some(".agpr_count", start.has_agprs.then_some(program.total.counts.agprs as u64));
            shaders.set(format!(".{}", stage.name), entry);
        } else {
            [".backend_stack_size", ".stack_frame_size_in_bytes"]
                .into_iter()
                .for_each(|key| entry.set(key, stack));
            entry.set(".lds_size", start.lds_bytes);
            functions.set(&*program.code.name, entry);
        }
    }
    let (mut values, mut pipeline, mut root) = (Map::default(), Map::default(), Map::default());
    registers.into_iter().for_each(|(number, value)| values.set(u64::from(number), u64::from(value)));
    pipeline.set(".registers", values);
    pipeline.set_some(".hardware_stages", Some(shaders).filter(|it| !it.is_empty()));
    pipeline.set_some(".shader_functions", Some(functions).filter(|it| !it.is_empty()));
    root.set("amdpal.pipelines", vec![pipeline.into()]);
    Ok(root.into())
}
