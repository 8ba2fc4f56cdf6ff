//! What each function takes of the chip, for the library's caller and as comments in assembly.

use super::descriptor::{Program, Quantity};
use std::fmt::Write;
use tinsel_engine::Resources;

pub fn of(program: &Program) -> Resources {
    let (code, counts) = (program.code, program.total.counts);
    let by_registers = code.start.limits.waves_with(counts.sgprs, program.get(Quantity::Vgprs) as usize);
    Resources {
        name: code.name.clone(),
        scalar_registers: program.get(Quantity::Sgprs) as usize,
        vector_registers: counts.vgprs,
        accumulators: counts.agprs,
        spilled_scalars: code.usage.spilled_sgprs,
        spilled_vectors: code.usage.spilled_vgprs,
        occupancy: code.start.is_entry.then_some(by_registers.min(code.start.most_waves)),
        lds_bytes: code.start.lds_bytes,
        scratch_bytes: program.total.stack_bytes,
        has_dynamic_stack: program.total.has_dynamic_stack,
        code_bytes: code.bytes.len(),
    }
}

pub fn write_comments(resources: &Resources, out: &mut String) {
    let Resources {
        scalar_registers, vector_registers, accumulators, spilled_scalars, spilled_vectors, ..
    } = resources;
    _ = writeln!(out, "; Code: {} bytes", resources.code_bytes);
    _ = writeln!(
        out,
        "; Registers: {scalar_registers} SGPRs, {vector_registers} VGPRs, {accumulators} AGPRs"
    );
    _ = writeln!(out, "; Spills: {spilled_scalars} SGPRs, {spilled_vectors} VGPRs");
    let more = if resources.has_dynamic_stack { ", and a dynamic stack" } else { "" };
    _ = writeln!(out, "; Scratch: {} bytes a lane{more}", resources.scratch_bytes);
    if let Some(waves) = resources.occupancy {
        _ = writeln!(out, "; LDS: {} bytes a group\n; Occupancy: {waves} waves a SIMD", resources.lds_bytes);
    }
}
