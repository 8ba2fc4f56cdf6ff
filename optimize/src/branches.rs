//! Removes branches that are known, or that cost more than what they skip, and joins blocks that follow each other.

use crate::graph::{self, End, Inputs, Walk, result_of};
use crate::leaves::Leaves;
use crate::machine::{Machine, words_of};
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, InstId, Point, Reg};
use tinsel_engine::tables::{Ty, op};
use tinsel_engine::uniformity::{incoming, is_undefined};

/// About what a branch on which lanes disagree costs, in instructions.
const BRANCH_COST: u32 = 5;
/// Each change rewrites the phis of a block, so those with more predecessors are left alone.
const MOST_PREDS: u32 = 32;
/// A round goes through the blocks once, and can undo one more level of nesting.
const ROUNDS: usize = 4;

struct Simplifier<'s, 'a> {
    cx: &'s mut Context<'a>,
    machine: &'s Machine,
    ends: Vec<End>,
    pred_counts: Vec<u32>,
    /// The block that has taken in each. Phis learn of that at the end of a round.
    hosts: Vec<BlockId>,
    leaves: Leaves,
}

/// Makes selects of short branches, and one branch of two that have a target in common.
pub fn simplify_branches(cx: &mut Context<'_>, machine: &Machine) {
    let entry = cx.function.layout[0];
    if cx.function.layout.len() == 1 || !cx.flow().cfg.preds(entry).is_empty() {
        return;
    }
    let Ok(mut ends) = graph::ends(cx.function) else { return };
    graph::set_ends(cx.function, &ends);
    graph::tidy_layout(cx);
    copy_empty_blocks(cx, &mut ends);
    let mut this = Simplifier {
        cx,
        machine,
        ends,
        pred_counts: Vec::new(),
        hosts: Vec::new(),
        leaves: Leaves::default(),
    };
    for _ in 0..ROUNDS {
        if !this.round() {
            break;
        }
    }
}

/// Gives each branch its own copy of a block that only chooses values for phis, as a switch's default often does.
/// The branches then nest, so they can become selects, and lanes need no flag to wait for that block.
fn copy_empty_blocks(cx: &mut Context, ends: &mut Vec<End>) {
    let (flow, function, count) = (cx.flow(), &mut *cx.function, ends.len());
    for &block in flow.cfg.order() {
        let (End::Jump(join), [_, others @ ..]) = (ends[block.index()], flow.cfg.preds(block)) else {
            continue;
        };
        let pays = !others.is_empty()
            && function[block].first() == function[block].last()
            && flow.cycles.headed_by(join).is_none()
            && flow.cycles.headed_by(block).is_none()
            && flow.cfg.preds(join).len() + others.len() <= MOST_PREDS as usize
            && function.phis(join).count() <= BRANCH_COST as usize;
        if !pays {
            continue;
        }
        for &pred in others {
            if !matches!(ends[pred.index()], End::Branch(..)) {
                continue;
            }
            let copy = function.add_block();
            ends.push(End::Jump(join));
            ends[pred.index()].targets_mut().iter_mut().filter(|it| **it == block).for_each(|it| *it = copy);
            [copy, pred].into_iter().for_each(|it| graph::set_end(function, it, ends[it.index()]));
            for phi in graph::phi_list(function, join) {
                let mut inputs: Inputs = incoming(function, phi).map(|it| (it.1, it.2)).collect();
                inputs.extend(inputs.iter().find(|it| it.1 == block).map(|it| (it.0, copy)));
                graph::set_phi_inputs(function, phi, &inputs);
            }
        }
    }
    if ends.len() > count {
        cx.flow_has_changed();
        graph::tidy_layout(cx);
    }
}

impl Simplifier<'_, '_> {
    fn round(&mut self) -> bool {
        let flow = self.cx.flow();
        self.hosts = (0..self.ends.len()).map(BlockId::new).collect();
        self.pred_counts = self.hosts.iter().map(|&block| flow.cfg.preds(block).len() as u32).collect();
        let mut has_changed = false;
        for &block in flow.cycles.order() {
            while self.hosts[block.index()] == block && self.step(block) {
                has_changed = true;
            }
        }
        if has_changed {
            for &block in flow.cycles.order() {
                graph::set_end(self.cx.function, block, self.ends[block.index()]);
                graph::keep_phi_inputs(self.cx.function, block, |from| Some(host_of(&self.hosts, from)));
            }
            self.cx.flow_has_changed();
            graph::tidy_layout(self.cx);
        }
        has_changed
    }

    /// Makes one change at the end of `block`, if it can.
    fn step(&mut self, block: BlockId) -> bool {
        match self.ends[block.index()] {
            End::Stop => false,
            End::Jump(next) => {
                let is_alone = self.pred_counts[next.index()] == 1 && next != block;
                if is_alone {
                    self.ends[block.index()] = self.take_in(block, next);
                }
                is_alone
            }
            // Nothing gets to a block that is only `unreachable`, as the default of a full switch is.
            End::Branch(_, both) if let Some(side) = both.iter().position(|&it| self.is_dead_end(it)) => {
                self.pred_counts[both[side].index()] -= 1;
                self.ends[block.index()] = End::Jump(both[1 - side]);
                true
            }
            End::Branch(_, both) if both.iter().any(|it| self.pred_counts[it.index()] > MOST_PREDS) => false,
            End::Branch(condition, both) => match self.cx.constant_value(condition) {
                Some(value) => {
                    let (taken, other) = (both[usize::from(value == 0)], both[usize::from(value != 0)]);
                    graph::keep_phi_inputs(self.cx.function, other, |from| {
                        Some(from).filter(|&it| host_of(&self.hosts, it) != block)
                    });
                    self.pred_counts[other.index()] -= 1;
                    self.ends[block.index()] = End::Jump(taken);
                    true
                }
                None => {
                    self.flatten_diamond(block, condition, both)
                        || (0..2).any(|side| self.flatten_side(block, condition, both, side))
                }
            },
        }
    }

    fn is_dead_end(&self, block: BlockId) -> bool {
        self.cx.function[block].first().is_none() && matches!(self.ends[block.index()], End::Stop)
    }

    /// Moves the code of `guest`, whose only predecessor is `host`, to the end of that. Gives how it ended.
    fn take_in(&mut self, host: BlockId, guest: BlockId) -> End {
        let function = &mut *self.cx.function;
        [host, guest].into_iter().for_each(|block| graph::set_end(function, block, End::Stop));
        let mut walk = Walk::new(function, guest);
        while let Some(inst) = walk.next(function) {
            function.move_to(inst, Point::End(host));
            if function[inst].opcode() == op::G_PHI {
                let operands = [function.operands(inst)[0], function.operands(inst)[1]];
                function.set_opcode(inst, op::COPY);
                function.set_operands(inst, &operands);
            }
        }
        (self.hosts[guest.index()], self.pred_counts[guest.index()]) = (host, 0);
        std::mem::replace(&mut self.ends[guest.index()], End::Stop)
    }

    /// What it costs to run `arm` whichever way the branch before it goes, if that is allowed and not too much.
    fn cost_of(&self, arm: BlockId) -> Option<u32> {
        let (cx, mut cost) = (&*self.cx, 0);
        let is_code =
            |&inst: &InstId| !matches!(cx.function[inst].opcode(), op::G_BR | op::G_BRCOND | op::G_PHI);
        (self.pred_counts[arm.index()] == 1).then_some(())?;
        for inst in cx.function.insts(arm).filter(is_code) {
            cost = Some(cost + self.machine.cost_of_speculating(cx, inst)?)
                .filter(|&cost| cost <= 2 * BRANCH_COST)?;
        }
        Some(cost)
    }

    /// What `phi` takes from each of `preds`.
    fn values(&self, phi: InstId, preds: [BlockId; 2]) -> [Reg; 2] {
        let from = |pred| incoming(self.cx.function, phi).find(|it| host_of(&self.hosts, it.2) == pred);
        preds.map(|pred| from(pred).expect("a phi has a value for each predecessor").1)
    }

    /// The one of two values that does for both.
    fn either(&self, [a, b]: [Reg; 2]) -> Option<Reg> {
        (a == b || is_undefined(self.cx.function, b))
            .then_some(a)
            .or(is_undefined(self.cx.function, a).then_some(b))
    }

    fn cost_of_selects(&self, join: BlockId, preds: [BlockId; 2]) -> u32 {
        let differing = self
            .cx
            .function
            .phis(join)
            .map(|phi| self.values(phi, preds))
            .filter(|&both| self.either(both).is_none());
        differing.map(|both| words_of(self.cx, both[0])).sum()
    }

    /// Makes the phis of `join` take from `block` what they took from the first of `preds` if `condition` holds, and else from the second.
    fn select_inputs(
        &mut self,
        block: BlockId,
        condition: Reg,
        join: BlockId,
        preds: [BlockId; 2],
        arms: &[BlockId],
    ) -> End {
        let chosen: Vec<_> = self.cx.function.phis(join).map(|phi| (phi, self.values(phi, preds))).collect();
        let others = |phi| {
            incoming(self.cx.function, phi)
                .map(|it| (it.1, it.2))
                .filter(|it| !preds.contains(&host_of(&self.hosts, it.1)))
        };
        let others: Vec<Inputs> = chosen.iter().map(|it| others(it.0).collect()).collect();
        let end = arms.iter().fold(End::Stop, |_, &arm| self.take_in(block, arm));
        for ((phi, [a, b]), mut inputs) in chosen.into_iter().zip(others) {
            (self.cx.at, self.cx.source) = (Point::End(block), self.cx.function[phi].source);
            let ty = self.cx.function[result_of(self.cx.function, phi)].ty;
            inputs.push((
                self.either([a, b]).unwrap_or_else(|| self.cx.build(op::G_SELECT, ty, &[condition, a, b])),
                block,
            ));
            graph::set_phi_inputs(self.cx.function, phi, &inputs);
        }
        self.pred_counts[join.index()] -= 1;
        end
    }

    fn flatten_diamond(&mut self, block: BlockId, condition: Reg, arms: [BlockId; 2]) -> bool {
        let [End::Jump(join), End::Jump(other)] = arms.map(|arm| self.ends[arm.index()]) else {
            return false;
        };
        // It has two branches to save.
        let pays = || {
            Some(
                self.cost_of(arms[0])? + self.cost_of(arms[1])? + self.cost_of_selects(join, arms)
                    <= 2 * BRANCH_COST,
            )
        };
        let is_worth = join == other
            && self.pred_counts[join.index()] <= MOST_PREDS
            && !arms.contains(&block)
            && pays() == Some(true);
        if is_worth {
            self.ends[block.index()] = self.select_inputs(block, condition, join, arms, &arms);
        }
        is_worth
    }

    /// Takes in the target on one `side`, if that may go on to the other target.
    fn flatten_side(&mut self, block: BlockId, condition: Reg, both: [BlockId; 2], side: usize) -> bool {
        let (arm, join) = (both[side], both[1 - side]);
        let preds = if side == 0 { [arm, block] } else { [block, arm] };
        let is_worth = arm != block
            && self.ends[arm.index()].targets().contains(&join)
            && self.cost_of(arm).is_some_and(|cost| cost + self.cost_of_selects(join, preds) <= BRANCH_COST);
        if !is_worth {
            return false;
        }
        let mut end = self.select_inputs(block, condition, join, preds, &[arm]);
        if let End::Branch(second, targets) = &mut end {
            // A select, since the second condition may be poison where the first kept it from being tested.
            let to_join = self.leaves.constant(self.cx.function, Ty::S1, i64::from(targets[0] == join));
            self.cx.at = Point::End(block);
            *second = self.cx.build(
                op::G_SELECT,
                Ty::S1,
                &if side == 0 { [condition, *second, to_join] } else { [condition, to_join, *second] },
            );
        }
        self.ends[block.index()] = end;
        true
    }
}

fn host_of(hosts: &[BlockId], mut block: BlockId) -> BlockId {
    while hosts[block.index()] != block {
        block = hosts[block.index()];
    }
    block
}
