//! What is known of a value from its register and its instruction alone.

use super::Lists;
use tinsel_mir::{Function, InstId, Operand, Reg, RegFlags, RegInfo};
use tinsel_tables::{BankId, Opcode, PhysReg, Tables, Traits, Ty, op};

/// Whether `opcode` is a phi, generic or not.
pub fn is_phi(opcode: Opcode) -> bool {
    matches!(opcode, op::G_PHI | op::PHI)
}

/// Whether any value will do for `reg`.
#[inline]
pub fn is_undefined(function: &Function, reg: Reg) -> bool {
    matches!(function[reg].maker(), None | Some(op::G_IMPLICIT_DEF | op::IMPLICIT_DEF))
}

/// Whether `reg` is the result of a constant.
#[inline]
pub fn is_constant(function: &Function, reg: Reg) -> bool {
    matches!(function[reg].maker(), Some(op::G_CONSTANT | op::G_FCONSTANT))
}

/// Each value of a phi: its index among the operands, its register and its predecessor.
pub fn incoming(function: &Function, phi: InstId) -> impl Iterator<Item = (usize, Reg, tinsel_mir::BlockId)> {
    let pairs = function.inputs(phi).as_chunks().0.iter().enumerate();
    pairs.filter_map(|(index, [value, from])| Some((1 + 2 * index, value.reg()?, from.block()?)))
}

fn is_uniform_bank(tables: &Tables, bank: Option<BankId>) -> bool {
    bank.is_some_and(|bank| tables[bank].uniform)
}

/// Whether the class or bank that a register has already, if any, is one for uniform values.
#[inline]
pub(super) fn may_be_uniform(tables: &Tables, info: &RegInfo) -> bool {
    match info.class {
        // A boolean in a scalar class is a lane mask, unless its bank says otherwise.
        Some(_) if info.ty.shape() == Ty::S1 => is_uniform_bank(tables, info.bank),
        Some(class) => is_uniform_bank(tables, tables[class].bank),
        None => info.bank.is_none() || is_uniform_bank(tables, info.bank),
    }
}

/// Whether reading `register` makes the results of `inst` divergent.
pub(super) fn is_divergent_register(
    function: &Function,
    tables: &Tables,
    inst: InstId,
    register: PhysReg,
    flags: RegFlags,
) -> bool {
    let is_in_signature = || {
        let uses = &tables.signature(function[inst].opcode()).implicit_uses;
        flags.contains(RegFlags::IMPLICIT) && uses.iter().any(|&known| tables.overlap(known, register))
    };
    tables.register_bits(register) > 1
        && !flags.contains(RegFlags::DEF)
        && !tables.is_reserved(register)
        && !is_in_signature()
        && !is_uniform_bank(tables, tables.bank_of(register))
}

/// Whether a `COPY` depends on the active lanes, or reads a whole register as a lane mask.
pub(super) fn is_divergent_copy(function: &Function, tables: &Tables, copy: InstId) -> bool {
    let &[to, from] = function.operands(copy) else { return true };
    let is_whole = || match from {
        Operand::Phys { reg, .. } => tables.register_bits(reg) > 1,
        _ => from.reg().is_some_and(|reg| function[reg].ty.is_none()),
    };
    to.reg().is_some_and(|to| function[to].ty.shape() == Ty::S1 && function[to].bank.is_none()) && is_whole()
}

/// For each register: whether it is a [`Traits::WAVE_STATE`] result, or a phi or copy that carries one.
pub(super) fn find_wave_state(function: &Function, tables: &Tables) -> Vec<bool> {
    let mut is_state = vec![false; function.reg_count()];
    let all = || function.regs().iter().zip((0..).map(Reg));
    let is_origin =
        |info: &RegInfo| info.maker().is_some_and(|it| tables[it].traits.contains(Traits::WAVE_STATE));
    let mut pending: Vec<_> = all().filter(|it| is_origin(it.0)).map(|it| it.1).collect();
    if pending.is_empty() {
        return is_state;
    }
    let mut carried_by = Lists::new(function.reg_count());
    for (info, reg) in all().filter(|it| matches!(it.0.maker(), Some(op::COPY | op::G_PHI | op::PHI))) {
        let inputs = info.def().map_or(&[][..], |def| function.inputs(def));
        inputs.iter().filter_map(|input| input.reg()).for_each(|input| carried_by.push(input.index(), reg));
    }
    while let Some(reg) = pending.pop() {
        if !std::mem::replace(&mut is_state[reg.index()], true) {
            pending.extend(carried_by.get(reg.index()));
        }
    }
    is_state
}
