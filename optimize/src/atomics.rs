//! Lets one lane do an atomic update for its whole wave, where all have the same address.
//!
//! Memory serves the lanes of an atomic one by one. Here the first active lane applies what all would have, and each
//! works out the old value that it would have seen, had they gone in order.

use crate::graph::{self, End};
use crate::leaves::Leaves;
use crate::machine::Machine;
use serde::Deserialize;
use tinsel_engine::mir::{BlockId, InstId, MemFlags, Operand, Point, Reg};
use tinsel_engine::tables::{Opcode, Predicate, Ty, op};
use tinsel_engine::{Context, Flow, PassResult, Stage};

/// An atomic update that can be done for many lanes at once.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Combinable {
    /// The instruction.
    pub atomic: Opcode,
    /// What it does to the old value and its operand.
    pub operation: Opcode,
    /// What makes one operand of those of all lanes.
    pub reduction: Opcode,
}

/// The instructions that work across the lanes of a wave. They have the operands of AMDGPU's intrinsics.
#[derive(Debug, Deserialize)]
pub struct WaveOperations {
    /// The updates that they can combine.
    pub atomics: Vec<Combinable>,
    /// Whether the chip has their reductions.
    pub reduces: bool,
    /// Gives the active lanes in which a condition holds.
    pub ballot: Opcode,
    /// Gives a value of the first active lane.
    pub first: Opcode,
    /// For each word of a set of lanes, what adds the number of those below this one to its second input.
    pub counts: Vec<Opcode>,
}

struct Combiner<'c, 'a> {
    cx: &'c mut Context<'a>,
    wave: &'c WaveOperations,
    leaves: Leaves,
}

/// No helper lane may be active in the function.
pub fn combine_atomics(cx: &mut Context<'_>, machine: &Machine, wave: &WaveOperations) -> PassResult {
    let kind_of = |cx: &Context, inst: InstId| {
        let &[access] = cx.function.memory(inst) else { return None };
        let kind = wave.atomics.iter().find(|it| it.atomic == cx.function[inst].opcode())?;
        // A flat address may lead to each lane's own memory.
        let is_shared = ![machine.flat, machine.private].contains(&access.address_space);
        (is_shared && !access.flags.contains(MemFlags::VOLATILE)).then_some(*kind)
    };
    let may_have = wave.atomics.iter().any(|it| cx.function.may_have(it.atomic));
    if !(may_have && cx.function.all_insts().any(|inst| kind_of(cx, inst).is_some())) {
        return Ok(());
    }
    let Ok(ends) = graph::ends(cx.function) else { return Ok(()) };
    cx.find_uniform_values()?;
    let (flow, mut chosen) = (cx.flow(), vec![None; cx.function.inst_count()]);
    for &block in flow.cfg.order().iter().filter(|&&it| !is_for_one_lane(cx, &flow, &ends, it)) {
        // Lanes that leave a loop in different rounds take different values along.
        let is_same = |reg: Reg| {
            let stays =
                |def: InstId| flow.cycles.left_between(cx.function[def].block(), block).next().is_none();
            cx.function[reg].uniform && cx.function[reg].def().is_some_and(stays)
        };
        for (inst, kind) in cx.function.insts(block).filter_map(|it| Some((it, kind_of(cx, it)?))) {
            let [old, pointer, value] = [0, 1, 2].map(|index| cx.reg_at(inst, index));
            // Going through the lanes pays only where memory is far.
            let reduces = wave.reduces
                && cx.function[old].uses() == 0
                && cx.ty(pointer).address_space() == Some(machine.global);
            if is_same(pointer) && (is_same(value) || reduces) {
                chosen[inst.index()] = Some((kind, is_same(value)));
            }
        }
    }
    (0..cx.function.reg_count() as u32).for_each(|reg| cx.function[Reg(reg)].uniform = false);
    if chosen.iter().all(Option::is_none) {
        return Ok(());
    }

    cx.enter(Stage::Combine);
    graph::set_ends(cx.function, &ends);
    let mut tails: Vec<BlockId> = (0..ends.len()).map(BlockId::new).collect();
    let mut combiner = Combiner { cx, wave, leaves: Leaves::default() };
    for &block in &flow.order {
        let insts: Vec<InstId> = combiner.cx.function.insts(block).collect();
        let (mut parts, tail) = (Vec::new(), &mut tails[block.index()]);
        for inst in insts {
            if *tail != block {
                combiner.cx.function.move_to(inst, Point::End(*tail));
            }
            if let Some(&Some((kind, is_uniform))) = chosen.get(inst.index()) {
                let (head, (end, join)) = (*tail, combiner.combine(inst, kind, is_uniform));
                parts.push((head, end));
                *tail = join;
            }
        }
        let function = &mut *combiner.cx.function;
        if *tail != block {
            function[*tail].successors = std::mem::take(&mut function[block].successors);
        }
        parts.into_iter().for_each(|(head, end)| graph::set_end(function, head, end));
    }
    flow.order
        .iter()
        .for_each(|&block| graph::keep_phi_inputs(cx.function, block, |from| Some(tails[from.index()])));
    cx.flow_has_changed();
    graph::tidy_layout(cx);
    Ok(())
}

/// Whether `block` runs only where something that differs between lanes has one value.
fn is_for_one_lane(cx: &Context, flow: &Flow, ends: &[End], block: BlockId) -> bool {
    let &[pred] = flow.cfg.preds(block) else { return false };
    let End::Branch(condition, [taken, _]) = ends[pred.index()] else { return false };
    let test = cx.function[condition].def_if(op::G_ICMP);
    taken == block
        && !cx.function[condition].uniform
        && test.is_some_and(|def| cx.function.operands(def)[1] == Operand::Predicate(Predicate::EQUAL))
}

impl Combiner<'_, '_> {
    fn number(&mut self, ty: Ty, value: i64) -> Reg {
        self.leaves.constant(self.cx.function, ty, value)
    }

    /// One operand that does what `count` times `value` does, where that is at least once.
    fn repeated(&mut self, operation: Opcode, value: Reg, count: Reg) -> Reg {
        let (ty, one) = (self.cx.ty(value), self.number(self.cx.ty(count), 1));
        let count = match operation {
            op::G_ADD | op::G_SUB => count,
            op::G_XOR => self.cx.build(op::G_AND, self.cx.ty(count), &[count, one]),
            _ => return value,
        };
        let count = self.cx.resize(count, ty, op::G_ZEXT);
        self.cx.build(op::G_MUL, ty, &[value, count])
    }

    /// Puts `inst` in a block of its own. Gives how the block that it was in must end, and the one that comes after.
    fn combine(&mut self, inst: InstId, kind: Combinable, is_uniform: bool) -> (End, BlockId) {
        let (word, head) = (Ty::scalar(self.cx.tables.target.word_bits), self.cx.function[inst].block());
        let (old, value) = (self.cx.reg_at(inst, 0), self.cx.reg_at(inst, 2));
        let (ty, mask) = (self.cx.ty(value), Ty::scalar(word.bits() * self.wave.counts.len() as u32));
        let (always, zero) = (self.number(Ty::S1, 1), self.number(word, 0));
        self.cx.build_for(inst);
        let (active, mut rank) = (self.cx.build(self.wave.ballot, mask, &[always]), zero);
        for (&count, index) in self.wave.counts.iter().zip(0..) {
            let lanes = self.cx.slice(active, index * word.bits(), word);
            rank = self.cx.build(count, word, &[lanes, rank]);
        }
        let is_first = self.cx.are_equal(rank, zero);
        let total = if is_uniform {
            let count = self.cx.build(op::G_CTPOP, word, &[active]);
            self.repeated(kind.operation, value, count)
        } else {
            let total = self.cx.function.add_reg(ty);
            self.cx.emit(kind.reduction, &[Operand::write(total), Operand::read(value), Operand::Imm(0)]);
            total
        };

        let function = &mut *self.cx.function;
        let (alone, join, found) = (function.add_block(), function.add_block(), function.add_reg(ty));
        function.move_to(inst, Point::End(alone));
        function.set_reg(inst, 0, found);
        function.set_reg(inst, 2, total);
        graph::set_end(function, alone, End::Jump(join));
        if function[old].uses() > 0 {
            let (merged, nothing) = (function.add_reg(ty), self.leaves.undefined(function, ty));
            graph::add_phi(function, join, merged, &[(found, alone), (nothing, head)]);
            self.cx.at = Point::End(join);
            let (start, before) =
                (self.cx.build(self.wave.first, ty, &[merged]), self.repeated(kind.operation, value, rank));
            if before == value {
                let later = self.cx.build(kind.operation, ty, &[start, value]);
                self.cx.build_into(op::G_SELECT, old, &[is_first, start, later]);
            } else {
                self.cx.build_into(kind.operation, old, &[start, before]);
            }
        }
        (End::Branch(is_first, [alone, join]), join)
    }
}
