//! Blocks, branches and loops.

use super::{Builder, Operands};
use crate::Regs;
use tinsel_mir::{BlockId, Edge, Operand, Point, Reg};
use tinsel_tables::{Ty, op};

/// A run of values of a `switch` that go to one block.
#[derive(Clone, Copy)]
struct Case {
    first: i64,
    last: i64,
    to: BlockId,
}

impl Builder<'_> {
    /// The block that code goes to.
    pub(crate) fn block(&self) -> BlockId {
        self.function.block_at(self.at)
    }

    /// Makes code go to `block`, which comes next in the layout.
    pub(crate) fn start(&mut self, block: BlockId) {
        self.order.push(block);
        self.at = Point::End(block);
    }

    /// The blocks that have been started, in their order.
    pub(crate) fn started(&self) -> &[BlockId] {
        &self.order
    }

    pub(crate) fn jump(&mut self, to: BlockId) {
        self.emit(op::G_BR, &[Operand::Block(to)]);
        self.add_edge(to);
    }

    fn add_edge(&mut self, to: BlockId) {
        let block = self.block();
        self.function[block].successors.push(Edge { to, probability: None });
    }

    pub(crate) fn branch(&mut self, condition: Reg, then: BlockId, otherwise: BlockId) {
        if let Some(known) = self.number_in(condition).or((then == otherwise).then_some(0)) {
            return self.jump(if known != 0 { then } else { otherwise });
        }
        self.emit(op::G_BRCOND, &[Operand::read(condition), Operand::Block(then)]);
        self.add_edge(then);
        self.jump(otherwise);
    }

    /// Goes to the block of the case that `value` equals, or else to `default`.
    pub(crate) fn switch(&mut self, value: Reg, cases: &[(Reg, BlockId)], default: BlockId) {
        let numbered =
            cases.iter().map(|&(case, to)| self.number_in(case).map(|it| Case { first: it, last: it, to }));
        let Some(mut runs) = numbered.collect::<Option<Vec<_>>>() else {
            for &(case, to) in cases {
                let (is_it, next) = (self.compare("eq", value, case), self.function.add_block());
                self.branch(is_it, to, next);
                self.start(next);
            }
            return self.jump(default);
        };
        runs.retain(|run| run.to != default);
        runs.sort_by_key(|run| run.first);
        runs.dedup_by(|next, run| {
            let joins = run.to == next.to && run.last.checked_add(1) == Some(next.first);
            run.last = if joins { next.last } else { run.last };
            joins
        });
        self.search(value, &runs, default);
    }

    /// Halves `runs` until trying them in turn is as quick.
    fn search(&mut self, value: Reg, runs: &[Case], default: BlockId) {
        const IN_TURN: usize = 3;
        let Some((&Case { to, .. }, _)) = runs.split_first() else { return self.jump(default) };
        let (alike, rest) = runs.split_at(runs.iter().take_while(|run| run.to == to).count());
        if runs.len() > IN_TURN && (!rest.is_empty() || runs.len() > 2 * IN_TURN) {
            let (low, high) = runs.split_at(runs.len() / 2);
            let is_low = self.compare_number("slt", value, high[0].first);
            let blocks = [self.function.add_block(), self.function.add_block()];
            self.branch(is_low, blocks[0], blocks[1]);
            for (block, half) in blocks.into_iter().zip([low, high]) {
                self.start(block);
                self.search(value, half, default);
            }
            return;
        }
        let mut is_it = self.is_within(value, alike[0]);
        for &run in &alike[1..] {
            let is_this = self.is_within(value, run);
            is_it = self.apply(op::G_OR, &[is_it, is_this]);
        }
        let next = if rest.is_empty() { default } else { self.function.add_block() };
        self.branch(is_it, to, next);
        if !rest.is_empty() {
            self.start(next);
            self.search(value, rest, default);
        }
    }

    fn is_within(&mut self, value: Reg, Case { first, last, .. }: Case) -> Reg {
        if first == last {
            return self.compare_number("eq", value, first);
        }
        let distance = self.apply_number(op::G_SUB, value, first);
        self.compare_number("ule", distance, last.wrapping_sub(first))
    }

    /// Goes on in one block after all `ends`, which lack their branches, and gives the values that the taken one has.
    pub(crate) fn join(&mut self, ends: &[(BlockId, Regs)]) -> Regs {
        if let [(block, values)] = ends {
            self.at = Point::End(*block);
            return values.clone();
        }
        let joint = self.function.add_block();
        for &(block, _) in ends {
            self.at = Point::End(block);
            self.jump(joint);
        }
        self.start(joint);
        let merge = |index: usize| {
            let result = self.reg(self.ty(ends[0].1[index]));
            let pairs = ends
                .iter()
                .flat_map(|(block, values)| [Operand::read(values[index]), Operand::Block(*block)]);
            self.emit(op::G_PHI, &[Operand::write(result)].into_iter().chain(pairs).collect::<Operands>());
            result
        };
        (0..ends.first().map_or(0, |end| end.1.len())).map(merge).collect()
    }

    /// Runs `arm` with whether `condition` holds, and gives its values.
    pub(crate) fn choose(&mut self, condition: Reg, mut arm: impl FnMut(&mut Self, bool) -> Regs) -> Regs {
        if let Some(known) = self.number_in(condition) {
            return arm(self, known != 0);
        }
        let blocks = [self.function.add_block(), self.function.add_block()];
        self.branch(condition, blocks[0], blocks[1]);
        let ends = [(blocks[0], true), (blocks[1], false)].map(|(block, holds)| {
            self.start(block);
            let values = arm(self, holds);
            (self.block(), values)
        });
        self.join(&ends)
    }

    /// Runs `work` only if `condition` holds.
    pub(crate) fn when(&mut self, condition: Reg, work: impl FnOnce(&mut Self)) {
        if let Some(known) = self.number_in(condition) {
            return if known != 0 {
                work(self)
            };
        }
        let (then, joint) = (self.function.add_block(), self.function.add_block());
        self.branch(condition, then, joint);
        self.start(then);
        work(self);
        self.jump(joint);
        self.start(joint);
    }

    /// Runs `round` at least once. It gives the values for the next, and whether there is one. The last values are the result.
    pub(crate) fn repeat<const N: usize>(
        &mut self,
        first: [Reg; N],
        round: impl FnOnce(&mut Self, [Reg; N]) -> ([Reg; N], Reg),
    ) -> [Reg; N] {
        let (before, head, after) = (self.block(), self.function.add_block(), self.function.add_block());
        self.jump(head);
        self.start(head);
        let values = first.map(|value| self.reg(self.ty(value)));
        let phis = values.map(|value| self.emit(op::G_PHI, &[Operand::write(value)]));
        let (next, again) = round(self, values);
        for index in 0..N {
            let [entered, repeated] = [first, next].map(|values| Operand::read(values[index]));
            let operands = [
                Operand::write(values[index]),
                entered,
                Operand::Block(before),
                repeated,
                Operand::Block(self.block()),
            ];
            self.function.set_operands(phis[index], &operands);
        }
        self.branch(again, head, after);
        self.start(after);
        next
    }

    /// The pieces of type `piece` that `whole` is made of.
    pub(crate) fn pieces(&mut self, whole: Reg, piece: Ty) -> Regs {
        let count = self.ty(whole).bits() / piece.bits();
        if count == 1 {
            return Regs::from_elem(self.reinterpret(whole, piece), 1);
        }
        let pieces: Regs = (0..count).map(|_| self.reg(piece)).collect();
        let operands: Operands =
            pieces.iter().map(|&it| Operand::write(it)).chain([Operand::read(whole)]).collect();
        self.emit(op::G_UNMERGE_VALUES, &operands);
        pieces
    }

    pub(crate) fn lanes(&mut self, vector: Reg) -> Regs {
        self.pieces(vector, self.ty(vector).element())
    }

    /// The vector of `lanes`, or the only one.
    pub(crate) fn gather(&mut self, lanes: &[Reg]) -> Reg {
        match *lanes {
            [only] => only,
            _ => self.build(op::G_BUILD_VECTOR, self.ty(lanes[0]).with_lanes(lanes.len() as u32), lanes),
        }
    }

    /// Lays the blocks out, and drops those that nothing reaches.
    pub(crate) fn finish(self) {
        let Builder { function, mut order, has_superseded, .. } = self;
        let mut is_reached = vec![false; function.block_count()];
        let mut pending = vec![order[0]];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_reached[block.index()], true) {
                pending.extend(function[block].successors.iter().map(|edge| edge.to));
            }
        }
        let has_dead_code = order.iter().any(|block| !is_reached[block.index()]);
        for &block in order.iter().filter(|_| has_superseded || has_dead_code) {
            let mut next = function[block].first();
            while let Some(inst) = next {
                next = function[inst].next();
                function.update_inputs(inst);
                if !is_reached[block.index()] {
                    function.erase(inst);
                } else if has_dead_code && function[inst].opcode() == op::G_PHI {
                    let is_live =
                        |pair: &&[Operand]| pair[1].block().is_some_and(|from| is_reached[from.index()]);
                    let live = function.inputs(inst).chunks(2).filter(is_live).flatten();
                    let operands: Operands = function.results(inst).iter().chain(live).copied().collect();
                    function.set_operands(inst, &operands);
                }
            }
            if !is_reached[block.index()] {
                function[block].successors.clear();
            }
        }
        order.retain(|block| is_reached[block.index()]);
        function.layout = order;
    }
}
