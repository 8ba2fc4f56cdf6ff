//! What the passes after selection share: the instructions on lane masks, and ways to build target instructions.

use crate::rules::Exports;
use serde::Deserialize;
use smallvec::SmallVec;
use std::sync::Arc;
use tinsel_engine::mir::{BlockId, Edge, Function, InstId, Operand, Point, RegFlags};
use tinsel_engine::tables::{ClassId, Opcode, OperandKind, PhysReg, Ty};
use tinsel_engine::{Context, PassResult};

/// The registers and scalar instructions for this size of wave. See `rules/amdgpu/late/wave.tin`.
#[derive(Deserialize)]
pub struct Wave {
    pub exec: PhysReg,
    pub masks: ClassId,
    pub nowhere: Option<PhysReg>,
    pub mov: Opcode,
    pub and: Opcode,
    pub or: Opcode,
    pub xor: Opcode,
    pub quads: Opcode,
    pub first_lane: Opcode,
    pub clear_lane: Opcode,
    pub and_saving: Opcode,
    pub or_saving: Opcode,
    pub others_saving: Opcode,
    pub xor_at_end: Opcode,
    pub and_not_at_end: Opcode,
    pub and_saving_at_end: Opcode,
}

impl Wave {
    pub fn of(cx: &Context<'_>, names: &Exports) -> PassResult<Arc<Wave>> {
        cx.read(names.WAVE)
    }

    /// Whether `inst` writes EXEC, by name or not.
    #[inline]
    pub fn is_switched_by(&self, names: &Exports, function: &Function, inst: InstId) -> bool {
        let is_exec = |reg| reg == names.exec || reg == names.exec_lo || reg == names.exec_hi;
        function
            .operands(inst)
            .iter()
            .any(|it| matches!(*it, Operand::Phys { reg, .. } if it.is_def() && is_exec(reg)))
    }
}

pub fn read(register: PhysReg) -> Operand {
    Operand::physical(register, RegFlags::empty())
}

pub fn write(register: PhysReg) -> Operand {
    Operand::physical(register, RegFlags::DEF)
}

/// The physical register that `operand` names.
#[inline]
pub fn physical(operand: Operand) -> Option<PhysReg> {
    if let Operand::Phys { reg, .. } = operand { Some(reg) } else { None }
}

/// Builds an instruction. If `operands` are fewer than it has, they are its registers, and its immediates are 0.
pub fn build(cx: &mut Context, opcode: Opcode, operands: &[Operand]) -> InstId {
    let declared = &cx.tables.signature(opcode).operands;
    if operands.len() >= declared.len() {
        return cx.emit(opcode, operands);
    }
    let mut given = operands.iter().copied();
    let next =
        |kind| if let OperandKind::Immediate { .. } = kind { Some(Operand::Imm(0)) } else { given.next() };
    let all: SmallVec<[Operand; 12]> = declared.iter().map(|it| it.kind).filter_map(next).collect();
    cx.emit(opcode, &all)
}

/// A new virtual register of `class`, as a result and as an input.
pub fn new_register(function: &mut Function, class: ClassId) -> [Operand; 2] {
    let reg = function.add_reg(Ty::NONE);
    function[reg].class = Some(class);
    [Operand::write(reg), Operand::read(reg)]
}

/// Builds an instruction with one result of `class`, and gives a read of that.
pub fn define(cx: &mut Context, opcode: Opcode, class: ClassId, inputs: &[Operand]) -> Operand {
    let [result, value] = new_register(cx.function, class);
    let operands: SmallVec<[Operand; 12]> = [result].into_iter().chain(inputs.iter().copied()).collect();
    build(cx, opcode, &operands);
    value
}

/// Gives `inst` another opcode and other explicit operands, and keeps its implicit ones.
pub fn reshape(function: &mut Function, inst: InstId, opcode: Opcode, explicit: &[Operand]) {
    let implicit = function.operands(inst).iter().filter(|it| it.flags().contains(RegFlags::IMPLICIT));
    let operands: SmallVec<[Operand; 12]> = explicit.iter().chain(implicit).copied().collect();
    function.set_opcode(inst, opcode);
    function.set_operands(inst, &operands);
}

pub fn connect(function: &mut Function, from: BlockId, to: BlockId) {
    function[from].successors.push(Edge { to, probability: None });
}

/// Moves what follows `at` in its block to a new block, and tells the phis of the successors. It adds no edge to the new block.
pub fn split_block(function: &mut Function, at: Point) -> BlockId {
    let (old, new) = (function.block_at(at), function.split_block(at));
    for edge in function[new].successors.clone() {
        for phi in function.phis(edge.to).collect::<Vec<_>>() {
            if let Some(index) = function.operands(phi).iter().position(|it| *it == Operand::Block(old)) {
                function.set_operand(phi, index, Operand::Block(new));
            }
        }
    }
    new
}
