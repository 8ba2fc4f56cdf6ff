//! Reshapes a reducible graph, in one walk down its dominator tree.
//!
//! The walk keeps the *ways* by which the wave leaves the code so far. A way is one edge for the whole wave, but its lanes
//! may be bound for different blocks, each with a flag and the values for its phis. A uniform branch makes two ways,
//! and a divergent one a single way with two goals. A block's turn comes after all its predecessors. If the ways to it have
//! no other goal, they become edges to it. Otherwise they meet, the block and what it dominates go under an `if`, and the
//! join of that is one new way. In the same manner all ways out of a divergent loop meet in its latch.

use super::flags::{Flag, Flags};
use crate::graph::{self, End, Inputs};
use crate::leaves::Leaves;
use smallvec::{SmallVec, smallvec};
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, Function, InstId, Operand, Reg};
use tinsel_engine::tables::{Tables, Traits, op};
use tinsel_engine::uniformity::{Lists, incoming, is_undefined};

/// Each open `if` holds a mask in a register. Past so many, one that would end with the innermost follows that instead.
const DEEPEST: usize = 32;

/// Code that runs while some lanes wait.
pub struct Region {
    pub kind: Kind,
    /// The block whose branch parts the lanes.
    pub block: BlockId,
    /// Where they wait.
    pub join: BlockId,
    /// Whether the join swaps the lanes for another region, and so does not bring them together.
    pub has_else: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    If,
    /// It takes the lanes that the region with this index left out.
    Else {
        of: usize,
    },
    Loop {
        header: BlockId,
    },
}

/// A block that some lanes of a way are bound for.
#[derive(Clone, Copy)]
struct Goal {
    block: BlockId,
    /// It holds in just those lanes.
    flag: Flag,
    /// Where the values for its phis start in [`Builder::values`].
    values: usize,
}

#[derive(Clone)]
struct Way {
    from: BlockId,
    /// Which of that block's targets it is.
    side: usize,
    /// It has none after `unreachable`.
    goals: SmallVec<[Goal; 2]>,
    /// The `if` that has just ended, with its condition.
    ends_if: Option<(usize, Flag, Reg)>,
}

impl Way {
    fn goal(&self, block: BlockId) -> Option<Goal> {
        let goal = *self.goals.iter().find(|goal| goal.block == block)?;
        Some(if self.goals.len() == 1 { Goal { flag: Flag::TRUE, ..goal } } else { goal })
    }

    /// The same lanes, less those bound for `block`, leaving `from`.
    fn without(&self, block: BlockId, from: BlockId, side: usize) -> Way {
        Way {
            from,
            side,
            goals: self.goals.iter().copied().filter(|goal| goal.block != block).collect(),
            ends_if: None,
        }
    }
}

enum Task {
    Enter(BlockId),
    /// The ways from index `first` on leave the region, and `skip` goes round it.
    EndIf {
        region: usize,
        first: usize,
        skip: Way,
        flag: Flag,
        condition: Reg,
    },
    EndLoop {
        header: BlockId,
        first: usize,
    },
}

struct Builder<'b> {
    function: &'b mut Function,
    tables: &'b Tables,
    leaves: &'b mut Leaves,
    flags: Flags,
    ends: Vec<End>,
    /// The blocks from this index on are new.
    first_new: usize,
    /// Each way, until it is taken.
    ways: Vec<Option<Way>>,
    /// The ways that may not have been taken, oldest first.
    open: Vec<usize>,
    ways_to: Lists<usize>,
    /// `None` is undefined.
    values: Vec<Option<Reg>>,
    /// For each block, its new predecessors, each with where its values start.
    entries: Lists<(BlockId, usize)>,
    /// The blocks that have taken the place of new ones.
    stand_ins: Vec<Option<BlockId>>,
    regions: Vec<Region>,
    tasks: Vec<Task>,
    open_ifs: usize,
}

/// Gives the regions, and how each block now ends. `way_out` is the block in which all lanes must meet at last.
/// The error is another block that returns while lanes wait.
pub fn build(
    cx: &mut Context,
    ends: &[End],
    is_divergent: &[bool],
    way_out: Option<BlockId>,
    leaves: &mut Leaves,
) -> Result<(Vec<Region>, Vec<End>), BlockId> {
    let (flow, count, entry) = (cx.flow(), ends.len(), cx.function.layout[0]);
    // What each block dominates within its loops, and for a header what follows its loop. Each list starts with the last.
    let (mut inner, mut after) = (Lists::new(count), Lists::new(count));
    for &block in flow.cycles.order().iter().filter(|&&block| Some(block) != way_out) {
        let Some(idom) = flow.cfg.idom(block) else { continue };
        match flow.cycles.left_between(idom, block).last() {
            Some(cycle) => after.push(flow.cycles.header(cycle).index(), block),
            None => inner.push(idom.index(), block),
        }
    }
    let mut builder = Builder {
        function: cx.function,
        tables: cx.tables,
        leaves,
        flags: Flags::default(),
        ends: ends.to_vec(),
        first_new: count,
        ways: Vec::new(),
        open: Vec::new(),
        ways_to: Lists::new(count),
        values: Vec::new(),
        entries: Lists::new(count),
        stand_ins: vec![None; count],
        regions: Vec::new(),
        open_ifs: 0,
        tasks: way_out.into_iter().filter(|&block| block != entry).chain([entry]).map(Task::Enter).collect(),
    };
    let carried = builder.gather_phi_inputs();
    while let Some(task) = builder.tasks.pop() {
        match task {
            Task::Enter(block) if builder.would_nest_too_deep(block) => {
                builder.tasks.insert(builder.tasks.len() - 1, Task::Enter(block))
            }
            Task::Enter(block) => {
                let is_header = flow.cycles.headed_by(block).is_some();
                builder.enter(block, is_header)?;
                if is_header {
                    builder.tasks.extend(after.get(block.index()).map(Task::Enter));
                    builder.tasks.push(Task::EndLoop { header: block, first: builder.ways.len() });
                }
                builder.tasks.extend(inner.get(block.index()).map(Task::Enter));
                builder.leave(block, is_divergent[block.index()], carried[block.index()]);
            }
            Task::EndIf { region, first, skip, flag, condition } => {
                builder.end_if(region, first, skip, flag, condition)?
            }
            Task::EndLoop { header, first } => builder.end_loop(header, first)?,
        }
    }
    Ok(builder.finish())
}

impl Builder<'_> {
    /// For each block and each of its targets, where the values for that one's phis start.
    fn gather_phi_inputs(&mut self) -> Vec<[usize; 2]> {
        let function = &*self.function;
        let mut starts = vec![[0; 2]; self.ends.len()];
        for &block in &function.layout {
            for (start, &to) in starts[block.index()].iter_mut().zip(self.ends[block.index()].targets()) {
                *start = self.values.len();
                self.values.extend(function.phis(to).map(|_| None));
            }
        }
        for &block in &function.layout {
            for (position, phi) in function.phis(block).enumerate() {
                for (_, value, from) in incoming(function, phi).filter(|it| !is_undefined(function, it.1)) {
                    let side = usize::from(self.ends[from.index()].targets()[0] != block);
                    self.values[starts[from.index()][side] + position] = Some(value);
                }
            }
        }
        starts
    }

    fn add_way(&mut self, way: Way) {
        way.goals.iter().for_each(|goal| self.ways_to.push(goal.block.index(), self.ways.len()));
        self.open.push(self.ways.len());
        self.ways.push(Some(way));
    }

    fn take_ways_to(&mut self, block: BlockId) -> SmallVec<[Way; 2]> {
        let mut ways: SmallVec<_> =
            self.ways_to.get(block.index()).filter_map(|index| self.ways[index].take()).collect();
        ways.reverse();
        ways
    }

    fn take_ways_from(&mut self, first: usize) -> SmallVec<[Way; 2]> {
        let start = self.open.partition_point(|&index| index < first);
        self.open.drain(start..).filter_map(|index| self.ways[index].take()).collect()
    }

    fn add_block(&mut self) -> BlockId {
        self.ends.push(End::Stop);
        self.stand_ins.push(None);
        self.function.add_block()
    }

    /// Adds the ways out of `block`, which has just been entered.
    fn leave(&mut self, block: BlockId, is_divergent: bool, values: [usize; 2]) {
        let way = |side, goals| Way { from: block, side, goals, ends_if: None };
        let goal = |side: usize, block, flag| Goal { block, flag, values: values[side] };
        match self.ends[block.index()] {
            End::Stop => self.add_way(way(0, smallvec![])),
            End::Branch(condition, [taken, other]) if is_divergent => {
                self.ends[block.index()] = End::Jump(taken);
                let flag = Flag::of(condition);
                self.add_way(way(0, smallvec![goal(0, taken, flag), goal(1, other, !flag)]));
            }
            end => {
                for (side, &to) in end.targets().iter().enumerate() {
                    self.add_way(way(side, smallvec![goal(side, to, Flag::TRUE)]));
                }
            }
        }
    }

    /// Makes `way` an edge to `to`, and gives the predecessor that `to` gets by it.
    fn lead(&mut self, way: &Way, to: BlockId) -> Result<BlockId, BlockId> {
        let returns =
            |inst: InstId| self.tables[self.function[inst].opcode()].traits.contains(Traits::TERMINATOR);
        let (mut from, mut next) = (way.from, to);
        match self.ends[from.index()] {
            End::Stop if self.function[from].last().is_some_and(returns) => return Err(from),
            End::Stop => self.ends[from.index()] = End::Jump(to),
            // A phi cannot tell two edges from one block apart.
            End::Branch(_, both) if both[1 - way.side] == to => {
                from = self.add_block();
                (self.ends[from.index()], next) = (End::Jump(to), from);
            }
            _ => {}
        }
        self.ends[way.from.index()].targets_mut()[way.side] = next;
        Ok(from)
    }

    /// Makes edges of `ways`, whose only goal is `block`.
    fn connect(&mut self, ways: &[Way], block: BlockId) -> Result<(), BlockId> {
        for way in ways {
            let from = self.lead(way, block)?;
            self.entries.push(block.index(), (from, way.goals[0].values));
        }
        Ok(())
    }

    fn would_nest_too_deep(&self, block: BlockId) -> bool {
        self.open_ifs >= DEEPEST
            && matches!(self.tasks.last(), Some(Task::EndIf { .. }))
            && self.has_mixed_way_to(block)
    }

    /// Whether some lanes are bound for `block` while others beside them are not.
    fn has_mixed_way_to(&self, block: BlockId) -> bool {
        let is_mixed = |index: usize| self.ways[index].as_ref().is_some_and(|way| way.goals.len() > 1);
        self.ways_to.get(block.index()).any(is_mixed)
    }

    fn enter(&mut self, block: BlockId, is_header: bool) -> Result<(), BlockId> {
        let ways = self.take_ways_to(block);
        match &ways[..] {
            [only]
                if only.goals.len() == 1
                    && only.from.index() >= self.first_new
                    && !is_header
                    && self.ends[only.from.index()] == End::Stop =>
            {
                self.stand_in(only, block);
                Ok(())
            }
            _ if ways.iter().all(|way| way.goals.len() == 1) => self.connect(&ways, block),
            _ => self.start_if(ways, block),
        }
    }

    /// Lets `block` be the new block that `way` leaves, which would only jump to it.
    fn stand_in(&mut self, way: &Way, block: BlockId) {
        let function = &mut *self.function;
        self.stand_ins[way.from.index()] = Some(block);
        let own = graph::phi_list(function, block);
        let rest = own.last().map_or(graph::top_of(function, block), |&last| function.after(last));
        for (phi, &value) in own.into_iter().zip(&self.values[way.goals[0].values..]) {
            let result = Operand::write(graph::result_of(function, phi));
            let merged = value
                .and_then(|value| function[value].def())
                .filter(|&def| function[def].block() == way.from);
            if let Some(merged) = merged {
                let operands = [&[result], function.inputs(merged)].concat();
                function.set_operands(phi, &operands);
                function.erase(merged);
                continue;
            }
            function.erase(phi);
            match value {
                Some(value) => function.insert(rest, op::COPY, &[result, Operand::read(value)]),
                None => function.insert(rest, op::G_IMPLICIT_DEF, &[result]),
            };
        }
    }

    /// One way for all lanes of `ways`, from a block that has no other.
    fn gather(&mut self, mut ways: SmallVec<[Way; 2]>) -> Result<Way, BlockId> {
        match &ways[..] {
            [only] if !matches!(self.ends[only.from.index()], End::Branch(..)) => Ok(ways.remove(0)),
            _ => self.join(&ways),
        }
    }

    /// Leads `ways` to a new block, and gives the way on from there.
    fn join(&mut self, ways: &[Way]) -> Result<Way, BlockId> {
        let join = self.add_block();
        let preds = ways.iter().map(|way| self.lead(way, join)).collect::<Result<SmallVec<[_; 4]>, _>>()?;
        let mut targets: SmallVec<[BlockId; 4]> =
            ways.iter().flat_map(|way| &way.goals).map(|goal| goal.block).collect();
        targets.sort_unstable();
        targets.dedup();
        let mut goals = SmallVec::new();
        for block in targets {
            let each: SmallVec<[Option<Goal>; 4]> = ways.iter().map(|way| way.goal(block)).collect();
            let flags = each.iter().map(|goal| goal.map_or(!Flag::TRUE, |goal| goal.flag));
            let flag = self.flags.merge(join, flags.zip(preds.iter().copied()).collect());
            goals.push(Goal { block, flag, values: self.values.len() });
            for (position, phi) in graph::phi_list(self.function, block).into_iter().enumerate() {
                let values: SmallVec<[_; 4]> =
                    each.iter().map(|goal| self.values[goal.as_ref()?.values + position]).collect();
                let first = values.iter().copied().flatten().next();
                // A lone value is named as it is. If it then needs a phi, it gets one with all others that do.
                if values.iter().all(|&value| value.is_none() || value == first) {
                    self.values.push(first);
                    continue;
                }
                let ty = self.function[graph::result_of(self.function, phi)].ty;
                let defined =
                    |value: Option<Reg>| value.unwrap_or_else(|| self.leaves.undefined(self.function, ty));
                let inputs: Inputs = values.into_iter().map(defined).zip(preds.iter().copied()).collect();
                let result = self.function.add_reg(ty);
                graph::add_phi(self.function, join, result, &inputs);
                self.values.push(Some(result));
            }
        }
        Ok(Way { from: join, side: 0, goals, ends_if: None })
    }

    fn start_if(&mut self, ways: SmallVec<[Way; 2]>, block: BlockId) -> Result<(), BlockId> {
        let way = self.gather(ways)?;
        let Some(Goal { flag, values, .. }) = way.goal(block) else { return Ok(()) };
        let (kind, condition) = match way.ends_if {
            // The condition only stands in until the intrinsics are there.
            Some((of, first, condition)) if first == !flag => {
                self.regions[of].has_else = true;
                (Kind::Else { of }, condition)
            }
            _ => (Kind::If, self.flags.build(self.function, self.leaves, flag, way.from)),
        };
        let (mut first, mut pred) = (block, way.from);
        // The inputs of a phi are moved at the end of its predecessor, and before an `else` the other lanes are on.
        if matches!(kind, Kind::Else { .. }) && self.function.phis(block).next().is_some() {
            first = self.add_block();
            (self.ends[first.index()], pred) = (End::Jump(block), first);
        }
        self.ends[way.from.index()] = End::Branch(condition, [first, way.from]);
        self.entries.push(block.index(), (pred, values));
        let (region, skip) = (self.regions.len(), way.without(block, way.from, 1));
        self.regions.push(Region { kind, block: way.from, join: way.from, has_else: false });
        self.open_ifs += 1;
        self.tasks.push(Task::EndIf { region, first: self.ways.len(), skip, flag, condition });
        Ok(())
    }

    fn end_if(
        &mut self,
        region: usize,
        first: usize,
        skip: Way,
        flag: Flag,
        condition: Reg,
    ) -> Result<(), BlockId> {
        self.open_ifs -= 1;
        let mut ways = self.take_ways_from(first);
        ways.insert(0, skip);
        let mut way = self.join(&ways)?;
        let (skip, inside, is_else) =
            (&ways[0], &ways[1..], matches!(self.regions[region].kind, Kind::Else { .. }));
        // A flag from before the branch does as well as a phi, if the region has not changed who is bound there.
        for goal in &mut way.goals {
            let is_only_goal = |way: &Way| way.goals.iter().all(|it| it.block == goal.block);
            match skip.goals.iter().find(|it| it.block == goal.block) {
                // Only the first side's lanes are on before an `else`, so a loop could not keep such a phi for the others.
                Some(before) if is_else && before.flag.needs_phi() => {}
                Some(before) if inside.iter().all(|way| way.goal(goal.block).is_none()) => {
                    goal.flag = before.flag
                }
                None if inside.iter().all(is_only_goal) => goal.flag = flag,
                _ => {}
            }
        }
        if let [first, second] = &mut way.goals[..] {
            if first.flag.needs_phi() { first.flag = !second.flag } else { second.flag = !first.flag }
        }
        self.regions[region].join = way.from;
        way.ends_if = (!is_else).then_some((region, flag, condition));
        self.add_way(way);
        Ok(())
    }

    fn end_loop(&mut self, header: BlockId, first: usize) -> Result<(), BlockId> {
        if !self.has_mixed_way_to(header) {
            let ways = self.take_ways_to(header);
            return self.connect(&ways, header);
        }
        let ways = self.take_ways_from(first);
        let way = self.gather(ways)?;
        let Some(Goal { flag, values, .. }) = way.goal(header) else { return Ok(()) };
        let (leaving, exit) =
            (self.flags.build(self.function, self.leaves, !flag, way.from), self.add_block());
        self.ends[way.from.index()] = End::Branch(leaving, [exit, header]);
        self.entries.push(header.index(), (way.from, values));
        self.regions.push(Region {
            kind: Kind::Loop { header },
            block: way.from,
            join: exit,
            has_else: false,
        });
        self.add_way(way.without(header, exit, 0));
        Ok(())
    }

    /// Writes the branches and the phis of the old blocks.
    fn finish(mut self) -> (Vec<Region>, Vec<End>) {
        let actual = |block: &mut BlockId| *block = self.stand_ins[block.index()].unwrap_or(*block);
        self.ends.iter_mut().flat_map(End::targets_mut).for_each(actual);
        self.regions.iter_mut().for_each(|region| actual(&mut region.join));
        self.function.layout.retain(|block| self.stand_ins[block.index()].is_none());
        graph::set_ends(self.function, &self.ends);
        for block in (0..self.first_new)
            .map(BlockId::new)
            .filter(|block| self.entries.get(block.index()).next().is_some())
        {
            for (position, phi) in graph::phi_list(self.function, block).into_iter().enumerate() {
                let ty = self.function[graph::result_of(self.function, phi)].ty;
                let input = |(from, start): (BlockId, usize)| {
                    (
                        self.values[start + position]
                            .unwrap_or_else(|| self.leaves.undefined(self.function, ty)),
                        from,
                    )
                };
                let mut inputs: Inputs = self.entries.get(block.index()).map(input).collect();
                inputs.reverse();
                graph::set_phi_inputs(self.function, phi, &inputs);
            }
        }
        (self.regions, self.ends)
    }
}
