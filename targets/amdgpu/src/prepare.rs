//! Does what no rule can for calls, images and copies into LDS, in one walk before the first stage.

use crate::rules::Exports;
use crate::{calls, images, lds_copies};
use tinsel_engine::mir::Operand;
use tinsel_engine::{Context, PassResult, Stage};

/// Does so, unless a stage before `stage` has.
pub fn once(cx: &mut Context<'_>, stage: Stage, exports: &Exports) -> PassResult {
    if cx.has_started {
        return Ok(());
    }
    let has_copies = cx.function.may_have_any(&cx.tables[exports.CopiesIntoLds]);
    let has_open_intrinsics = cx.function.may_have_operand(|it| matches!(it, Operand::Intrinsic(_)));
    if !(has_copies || has_open_intrinsics || cx.function.may_have(exports.G_SI_CALL)) {
        return Ok(());
    }
    for position in 0..cx.function.layout.len() {
        let mut next = cx.function[cx.function.layout[position]].first();
        while let Some(inst) = next {
            next = cx.function[inst].next();
            let opcode = cx.function[inst].opcode();
            if opcode == exports.G_SI_CALL {
                calls::select(cx.function, inst, exports);
            } else if let [Operand::Intrinsic(_), ..] = cx.function.inputs(inst) {
                images::select(cx, exports, inst).or_else(|why| cx.fail(stage, inst, why))?;
            } else if has_copies && cx.tables.is_in(exports.CopiesIntoLds, opcode) {
                lds_copies::describe(cx, inst);
            }
        }
    }
    Ok(())
}
