//! Where tuples must start at an even register, so must an image's address, even if it is one word.
//! No class says that, so such a word becomes the first of a pair.

use crate::rules::Exports;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, Operand, Point, RegFlags};
use tinsel_engine::tables::{OperandKind, Ty, op};

/// Pairs up those addresses in selected code.
pub fn align_addresses(cx: &mut Context<'_>, names: &Exports) {
    if !cx.subtarget.has(names.AlignedVGPRs) {
        return;
    }
    let is_image = |&inst: &InstId| cx.tables[cx.function[inst].opcode()].stem.is_some();
    for inst in cx.function.all_insts().filter(is_image).collect::<Vec<_>>() {
        let word = cx.tables.signature(cx.function[inst].opcode()).operands.iter().position(|operand| {
            operand.name == "vaddr0"
                && matches!(operand.kind, OperandKind::Register { ty, .. } if ty.bits() == 32)
        });
        let is_whole =
            |&index: &usize| matches!(cx.function.operands(inst)[index], Operand::Reg { subreg: None, .. });
        if let Some(index) = word.filter(is_whole) {
            pair_up(cx, names, inst, index);
        }
    }
}

fn pair_up(cx: &mut Context<'_>, names: &Exports, inst: InstId, index: usize) {
    (cx.at, cx.source) = (Point::Before(inst), cx.function[inst].source);
    let [spare, pair] = [32, 64].map(|bits| {
        let reg = cx.function.add_reg(Ty::NONE);
        cx.function[reg].class = cx.tables.default_class(cx.subtarget, names.vgpr, bits);
        reg
    });
    let mut operands = cx.function.operands(inst).to_vec();
    let [low, high] = [names.sub0, names.sub1].map(Operand::SubRegIndex);
    cx.emit(op::IMPLICIT_DEF, &[Operand::write(spare)]);
    cx.emit(op::REG_SEQUENCE, &[Operand::write(pair), operands[index], low, Operand::read(spare), high]);
    operands[index] =
        Operand::Reg { reg: pair, subreg: Some(names.sub0), flags: RegFlags::empty(), tied: None };
    // This keeps the pair whole.
    operands.push(Operand::Reg { reg: pair, subreg: None, flags: RegFlags::IMPLICIT, tied: None });
    cx.function.set_operands(inst, &operands);
}
