//! Keeps results apart from inputs that the hardware still reads while it writes, as it does a matrix product's factors.

use crate::rules::Exports;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, Operand, RegFlags};

/// Tells the register allocator so. The result takes the registers of the addend, as the next product of a chain wants.
pub fn constrain(cx: &mut Context<'_>, names: &Exports) {
    let (function, slow) = (&*cx.function, &cx.tables[names.EarlyWriters]);
    let is_product = |&inst: &InstId| slow.contains(function[inst].opcode());
    if !function.may_have_any(slow) {
        return;
    }
    for inst in Vec::from_iter(function.all_insts().filter(is_product)) {
        let declared = &cx.tables.signature(cx.function[inst].opcode()).operands;
        if let Operand::Reg { reg, flags, subreg, tied } = cx.function.operands(inst)[0] {
            let flags = flags | RegFlags::EARLY_CLOBBER;
            cx.function.set_operand(inst, 0, Operand::Reg { reg, flags, subreg, tied });
        }
        if declared.iter().all(|it| it.tied_to.is_none())
            && let Some(addend) = declared.iter().position(|it| it.name == "src2")
            && let Operand::Reg { reg, flags, subreg, .. } = cx.function.operands(inst)[addend]
        {
            cx.function.set_operand(inst, addend, Operand::Reg { reg, flags, subreg, tied: Some(0) });
        }
    }
}
