//! Value numbering: of two instructions that compute the same, the one that dominates serves for both.
//!
//! One walk down the dominator tree keeps the latest instruction of each kind in a table. On the way, addresses get their
//! constant parts last, so that neighbours share the rest.

mod addresses;
mod divisions;
mod hoisting;
mod neighbours;
mod strides;

use crate::graph::{self, Walk, result_of};
use crate::leaves::Leaves;
use crate::machine::{Machine, is_pure, plain_access};
use rustc_hash::FxHasher;
use std::hash::Hasher;
use tinsel_engine::mir::{InstId, Operand, Reg};
use tinsel_engine::tables::{InstFlags, Opcode, Traits, Ty, op};
use tinsel_engine::uniformity::incoming;
use tinsel_engine::{Context, Flow, PassResult};

struct Numbering<'n, 'a> {
    cx: &'n mut Context<'a>,
    machine: &'n Machine,
    flow: &'n Flow,
    /// Open addressing, by the hash of what an instruction computes.
    table: Vec<Option<(u32, InstId)>>,
    filled: usize,
    leaves: Leaves,
    /// Whether the current block runs in each round of a loop.
    repeats: bool,
    neighbours: neighbours::Neighbours,
    strides: strides::Strides,
}

/// It also removes copies, and phis that have only one value.
pub fn number_values(cx: &mut Context<'_>, machine: &Machine) -> PassResult {
    let flow = cx.flow();
    if flow.cfg.order().len() < flow.order.len() {
        return Ok(());
    }
    // Within one block, what is selected twice is found later.
    if flow.order.len() > 1 {
        divisions::lower(cx, machine)?;
    }
    let table = vec![None; (2 * cx.function.inst_count()).next_power_of_two()];
    let mut numbering = Numbering {
        cx,
        machine,
        flow: &flow,
        table,
        filled: 0,
        leaves: Leaves::default(),
        repeats: false,
        neighbours: Default::default(),
        strides: Default::default(),
    };
    for (block, _) in graph::dominator_order(numbering.cx.function, &flow.cfg) {
        numbering.repeats = hoisting::is_in_each_round(&flow, block);
        let mut walk = Walk::new(numbering.cx.function, block);
        while let Some(inst) = walk.next(numbering.cx.function) {
            numbering.visit(inst);
        }
    }
    // Only now are the values known that come by back edges.
    let mut has_changed = false;
    for &block in flow.cfg.order() {
        for phi in graph::phi_list(numbering.cx.function, block) {
            if !numbering.cx.function[phi].is_erased() {
                numbering.cx.function.update_inputs(phi);
                has_changed |= numbering.remove_plain_phi(phi);
            }
        }
    }
    if has_changed {
        graph::update_all_inputs(cx.function);
    }
    Ok(())
}

impl Numbering<'_, '_> {
    #[inline]
    fn visit(&mut self, inst: InstId) {
        self.cx.function.update_inputs(inst);
        let (opcode, flags) = (self.cx.function[inst].opcode(), self.cx.function[inst].flags);
        if matches!(opcode, op::G_LOAD | op::G_STORE) {
            self.share_address(inst);
        }
        match opcode {
            op::G_PHI => _ = self.remove_plain_phi(inst),
            op::COPY => {
                if let Some(source) = self.cx.copied(inst) {
                    self.replace(inst, source);
                }
            }
            op::G_CONSTANT | op::G_IMPLICIT_DEF => self.share_leaf(inst),
            op::G_PTR_ADD if let Some(pointer) = self.split_address(inst) => _ = self.replace(inst, pointer),
            op::G_MUL if let Some(sum) = self.reduce_product(inst) => _ = self.replace(inst, sum),
            op::G_ADD
                if flags.is_empty()
                    && let Some(sum) = self.reduce_sum(inst) =>
            {
                _ = self.replace(inst, sum)
            }
            _ if is_pure(self.cx, inst)
                || opcode == op::G_LOAD
                    && plain_access(self.cx, inst).is_some_and(|it| self.machine.is_invariant(&it)) =>
            {
                self.number(inst);
            }
            _ => {}
        }
    }

    fn may_stand_for(&self, old: Reg, new: Reg) -> bool {
        let [old, new] = [old, new].map(|reg| &self.cx.function[reg]);
        old.ty.shape() == new.ty.shape()
            && [old, new].iter().all(|it| it.class.is_none() && it.bank.is_none())
    }

    /// Lets `value` take the place of the only result of `inst`.
    fn replace(&mut self, inst: InstId, value: Reg) -> bool {
        let result = result_of(self.cx.function, inst);
        let may = value != result && self.may_stand_for(result, value);
        if may {
            self.cx.function.supersede(result, value);
            self.cx.function.erase(inst);
        }
        may
    }

    fn remove_plain_phi(&mut self, phi: InstId) -> bool {
        let result = result_of(self.cx.function, phi);
        let mut values = incoming(self.cx.function, phi).map(|it| it.1).filter(|&value| value != result);
        let only = values.next().filter(|&first| values.all(|value| value == first));
        drop(values);
        only.is_some_and(|value| self.replace(phi, value))
    }

    fn share_leaf(&mut self, inst: InstId) {
        let function = &mut *self.cx.function;
        let (result, value) =
            (result_of(function, inst), function.inputs(inst).first().map(|it| it.number()));
        let shared = match value {
            Some(None) => return,
            _ if function[inst].block() == function.layout[0] => {
                self.leaves.adopt(function, result, value.flatten())
            }
            _ => self.leaves.get(function, function[result].ty, value.flatten()),
        };
        self.replace(inst, shared);
    }

    /// Replaces `inst` by an earlier instruction like it, or else notes it. Gives the one that remains.
    fn number(&mut self, inst: InstId) -> InstId {
        if self.repeats {
            self.leave_loops(inst);
        }
        if 2 * self.filled > self.table.len() {
            self.grow();
        }
        let (hash, mask) = (self.hash(inst), self.table.len() - 1);
        let mut slot = hash as usize & mask;
        while self.table[slot].is_some_and(|(known, other)| known != hash || !self.is_same(inst, other)) {
            slot = (slot + 1) & mask;
        }
        let (block, found) = (self.cx.function[inst].block(), self.table[slot].map(|it| it.1));
        let serves = |&it: &InstId| {
            self.flow.cfg.dominates(self.cx.function[it].block(), block) || self.leave_branch(it, block)
        };
        let Some(earlier) = found.filter(serves) else {
            self.filled += usize::from(self.table[slot].replace((hash, inst)).is_none());
            return inst;
        };
        let function = &mut *self.cx.function;
        let flags = function[inst].flags;
        function[earlier].flags &= flags;
        for index in 0..function[inst].result_count() {
            if let [Some(old), Some(new)] = [inst, earlier].map(|it| function.operands(it)[index].reg()) {
                function.supersede(old, new);
            }
        }
        function.erase(inst);
        earlier
    }

    fn grow(&mut self) {
        let (old, mask) = (self.table.clone(), 2 * self.table.len() - 1);
        self.table = vec![None; mask + 1];
        for entry in old.into_iter().flatten() {
            let free = (entry.0 as usize..).map(|slot| slot & mask).find(|&slot| self.table[slot].is_none());
            self.table[free.expect("the table is half empty")] = Some(entry);
        }
    }

    /// The order of the first two inputs does not count, so that they may be swapped.
    #[inline]
    fn hash(&self, inst: InstId) -> u32 {
        let (function, mut hasher) = (&*self.cx.function, FxHasher::default());
        let word = |operand: &Operand| {
            operand.reg().map_or_else(|| operand.number().unwrap_or(0) as u64, |reg| reg.0.into())
        };
        let (first, rest) = function.inputs(inst).split_at(function.inputs(inst).len().min(2));
        hasher.write_u64(
            u64::from(function[inst].opcode().0) << 32 | function[result_of(function, inst)].ty.raw() as u64,
        );
        hasher.write_u64(
            first
                .iter()
                .map(word)
                .fold(0, |sum: u64, it| sum.wrapping_add(it.wrapping_mul(it ^ 0x9e37_79b9))),
        );
        rest.iter().for_each(|operand| hasher.write_u64(word(operand)));
        hasher.finish() as u32
    }

    fn is_same(&self, a: InstId, b: InstId) -> bool {
        let function = &*self.cx.function;
        let (x, y) = (function.inputs(a), function.inputs(b));
        let is_equal = |(x, y): (&Operand, &Operand)| match (*x, *y) {
            (Operand::ShuffleMask(x), Operand::ShuffleMask(y)) => function.list(x) == function.list(y),
            (
                Operand::Global { name: x, offset, flag },
                Operand::Global { name: y, offset: other, flag: same },
            ) => (function.text(x), offset, flag) == (function.text(y), other, same),
            _ => x == y,
        };
        let is_swapped = || {
            self.cx.traits(a).contains(Traits::COMMUTATIVE) && (x[0], x[1], &x[2..]) == (y[1], y[0], &y[2..])
        };
        let fits = |(x, y): (&Operand, &Operand)| {
            x.reg().zip(y.reg()).is_some_and(|(x, y)| self.may_stand_for(x, y))
        };
        let ranges =
            [a, b].map(|it| function.memory(it).first().and_then(|it| it.range).map(|it| function.text(it)));
        function[a].opcode() == function[b].opcode()
            && (x.len(), function[a].result_count()) == (y.len(), function[b].result_count())
            && (x.iter().zip(y).all(is_equal) || is_swapped())
            && function.results(a).iter().zip(function.results(b)).all(fits)
            && (ranges[1].is_none() || ranges[0] == ranges[1])
            // Such as `!fpmath`, which says how exact it must be.
            && function[a].source.notes.map(|it| function.text(it)) == function[b].source.notes.map(|it| function.text(it))
    }

    /// The result of a new instruction, or of one like it that is there already.
    fn value(&mut self, opcode: Opcode, ty: Ty, inputs: &[Reg], flags: InstFlags) -> Reg {
        let result = self.cx.function.add_reg(ty);
        let inst = self.cx.build_into(opcode, result, inputs);
        self.cx.function[inst].flags = flags;
        let inst = self.number(inst);
        result_of(self.cx.function, inst)
    }
}
