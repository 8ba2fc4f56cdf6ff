//! Where tuples must start at an even register, so must an image's address and the data of a barrier
//! between groups, even if they are one word. No class says that, so such a word becomes the first of a pair.

use crate::rules::Exports;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, Operand, Point, RegFlags};
use tinsel_engine::tables::{OperandKind, Ty, op};

/// Pairs up those operands of selected code.
pub fn align_words(cx: &mut Context<'_>, names: &Exports) {
    if !cx.subtarget.has(names.AlignedVGPRs) {
        return;
    }
    let is_particular = |&inst: &InstId| {
        let opcode = cx.function[inst].opcode;
        cx.tables[opcode].stem.is_some() || [names.DS_GWS_INIT, names.DS_GWS_BARRIER, names.DS_GWS_SEMA_BR].contains(&opcode)
    };
    for inst in cx.function.all_insts().filter(is_particular).collect::<Vec<_>>() {
        let word = cx.tables.signature(cx.function[inst].opcode).operands.iter().position(|operand| {
            matches!(operand.kind, OperandKind::Register { ty, .. } if ty.bits() == 32) && operand.name.contains("addr")
        });
        if let Some(index) = word.filter(|&index| matches!(cx.function.operands(inst)[index], Operand::Reg { subreg: None, .. })) {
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
    // LLVM gives a barrier the whole pair, and an image the word and a further use that keeps the pair whole.
    if cx.tables[cx.function[inst].opcode].stem.is_none() {
        operands[index] = Operand::read(pair);
    } else {
        operands[index] = Operand::Reg { reg: pair, subreg: Some(names.sub0), flags: RegFlags::empty(), tied: None };
        operands.push(Operand::Reg { reg: pair, subreg: None, flags: RegFlags::IMPLICIT, tied: None });
    }
    cx.function.set_operands(inst, &operands);
}
