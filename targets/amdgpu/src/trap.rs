//! Before GFX9 the trap handler finds the queue through two registers, which `s_trap` then reads without naming them.

use crate::rules::Exports;
use tinsel_engine::Context;
use tinsel_engine::mir::{Operand, Point, RegFlags};
use tinsel_engine::tables::op;

/// What tells the handler that this is `llvm.trap`.
const TRAP_ID: i64 = 2;

/// Replaces each `SI_QUEUE_TRAP` of selected code.
pub fn hand_over_queue(cx: &mut Context<'_>, names: &Exports) {
    for trap in cx.function.all_of(names.SI_QUEUE_TRAP) {
        let pair = cx.tables.register_named("sgpr0_sgpr1").expect("the description has scalar registers");
        (cx.at, cx.source) = (Point::Before(trap), cx.function[trap].source);
        cx.emit(op::COPY, &[Operand::physical(pair, RegFlags::DEF), cx.function.operands(trap)[0]]);
        cx.emit(names.S_TRAP, &[Operand::Imm(TRAP_ID), Operand::physical(pair, RegFlags::IMPLICIT)]);
        cx.function.erase(trap);
    }
}
