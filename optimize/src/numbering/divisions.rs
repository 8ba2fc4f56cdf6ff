//! Lowers divisions before their time, so that the reciprocal of a divisor can be shared and leave a loop.

use crate::machine::Machine;
use tinsel_engine::mir::InstId;
use tinsel_engine::tables::{RuleSetId, Ty};
use tinsel_engine::{Context, PassResult, Stage};

/// A signed division may become an unsigned one, and that a plain one. Rules that go on for longer are left to the legalizer.
const STEPS: usize = 3;

pub fn lower(cx: &mut Context, machine: &Machine) -> PassResult {
    if !cx.function.may_have_any(&cx.tables[machine.divisions]) {
        return Ok(());
    }
    let is_division = |cx: &Context, inst: InstId| {
        cx.tables.is_in(machine.divisions, cx.function[inst].opcode())
            && !cx.function[inst].is_erased()
            && cx.ty(cx.reg_at(inst, 0)) == Ty::scalar(cx.tables.target.word_bits)
            && cx.constant_value(cx.reg_at(inst, 2)).is_none()
    };
    let mut open = 0..cx.function.inst_count();
    cx.enter(Stage::Combine);
    for _ in 0..STEPS {
        for inst in open.clone().map(InstId::new) {
            if is_division(cx, inst) {
                let applied = match cx.find(RuleSetId::COMBINE, inst) {
                    Ok(None) => cx.find(RuleSetId::LEGALIZE, inst),
                    found => found,
                }
                .and_then(|found| found.map(|found| cx.apply(found, inst)).transpose());
                applied.or_else(|why| cx.fail(Stage::Legalize, inst, why))?;
            }
        }
        open = open.end..cx.function.inst_count();
    }
    Ok(())
}
