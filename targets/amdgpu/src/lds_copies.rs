//! Gives each copy from memory into LDS a memory operand for either end.
//!
//! llc's translator describes only the end in LDS. Later passes would then miss the load, and not wait for it.

use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, MemFlags, MemOperand};

/// The address space of a load through a descriptor that is no pointer.
const BUFFER: u32 = 8;

/// Splits the memory operand of `inst`, which is such a copy.
pub fn describe(cx: &mut Context<'_>, inst: InstId) {
    let [access] = *cx.function.memory(inst) else { return };
    let source = cx.function.inputs(inst).first().and_then(|input| cx.ty(input.reg()?).address_space());
    let load = MemOperand {
        flags: access.flags - MemFlags::STORE,
        ty: access.ty,
        address_space: source.unwrap_or(BUFFER),
        ..MemOperand::default()
    };
    let store = MemOperand { flags: access.flags - MemFlags::LOAD, ..access };
    cx.function[inst].memory = cx.function.add_memory(&[load, store]);
}
