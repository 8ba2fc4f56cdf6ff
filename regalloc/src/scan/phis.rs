//! A phi becomes a node of its own, with a move into it at the end of each predecessor and one out of it at the start of
//! its block. Those moves happen one after another, so none ever needs a swap, and no edge is split.

use super::Scan;
use crate::Error;
use crate::program::{Move, NONE, NodeId, Part, Segment};
use tinsel_mir::{Cycles, Function, InstId, Operand, Point};
use tinsel_tables::{Traits, op};

/// An input of a phi.
#[derive(Clone, Copy)]
pub struct Incoming {
    /// The place of the predecessor in the order.
    pub from: u32,
    phi: InstId,
    index: usize,
}

fn is_read(function: &Function, phi: InstId) -> bool {
    function.operands(phi)[0].reg().is_some_and(|reg| function[reg].uses() > 0)
}

/// The inputs of all phis that are read, by predecessor.
pub fn phi_inputs(function: &Function, cycles: &Cycles) -> Vec<Incoming> {
    let mut all = Vec::new();
    for phi in
        cycles.order().iter().flat_map(|&block| function.phis(block)).filter(|&phi| is_read(function, phi))
    {
        let blocks = function.operands(phi).iter().enumerate().filter_map(|(at, it)| Some((at, it.block()?)));
        all.extend(blocks.map(|(at, block)| Incoming { from: cycles.place(block), phi, index: at - 1 }));
    }
    all.sort_by_key(|input| input.from);
    // A switch may name one predecessor twice.
    all.dedup_by_key(|input| (input.from, input.phi));
    all
}

impl Scan<'_, '_> {
    /// The first instruction from `first` on that runs with the block's own lanes.
    pub fn after_rejoining(&self, function: &Function, first: Option<InstId>) -> Option<InstId> {
        let program = &self.program;
        let is_per_lane = |operand: &Operand| {
            let shape = operand.reg().and_then(|reg| program.registers.shape(function[reg].class?));
            shape.is_some_and(|shape| program.registers.files[usize::from(shape.file)].per_lane)
        };
        let is_leading = |&inst: &InstId| {
            !program.tables[function[inst].opcode()].traits.contains(Traits::TERMINATOR)
                && !function.operands(inst).iter().any(is_per_lane)
        };
        let leading = std::iter::successors(first, |&inst| function[inst].next()).take_while(is_leading);
        leading
            .filter(|&inst| self.machine.rejoins(function, inst))
            .last()
            .map_or(first, |last| function[last].next())
    }

    /// The node in which the inputs of `phi` meet.
    fn web(&mut self, function: &Function, phi: InstId) -> Result<Part, Error> {
        let result = function.operands(phi)[0];
        let reg = result.reg().ok_or(Error::NotSsa(phi))?;
        if self.values[reg.index()].web == NONE {
            self.values[reg.index()].web = self.new_node(function, phi, result)?.node;
        }
        let node = self.values[reg.index()].web;
        Ok(Part { node, offset: 0, width: self.program.node(node).width })
    }

    pub fn arrive(
        &mut self,
        function: &Function,
        phi: InstId,
        (per_lane, rejoins): (bool, bool),
        at: Point,
    ) -> Result<(), Error> {
        if !is_read(function, phi) {
            return Ok(());
        }
        let web = self.web(function, phi)?;
        if self.is_per_lane(web) == per_lane {
            self.rejoined.extend(rejoins.then_some(web.node));
            self.write(web, self.program.blocks[self.block as usize].gaps.start, None);
            let words = self.program.words_of(web);
            self.program.words[words].iter_mut().for_each(|word| word.is_of_phi = true);
            let result = self.result(function, phi, function.operands(phi)[0])?;
            self.position += 1;
            self.copy(at, result, web, result.width > 1);
        }
        Ok(())
    }

    pub fn depart(
        &mut self,
        function: &mut Function,
        incoming: &[Incoming],
        per_lane: bool,
        at: Point,
    ) -> Result<(), Error> {
        let mut moves = Vec::with_capacity(incoming.len());
        for &Incoming { phi, index, .. } in incoming {
            let web = self.web(function, phi)?;
            if self.is_per_lane(web) == per_lane {
                let operand = function.operands(phi)[index];
                moves.push((web, self.input_for(function, web, phi, operand, at)?));
            }
        }
        for (web, from) in self.reads_before_writes(function, moves) {
            self.position += 1;
            self.read(from);
            let start = self.position - u32::from(web.width > 1);
            for (to, from) in self.program.words_of(web).zip(self.program.words_of(from)) {
                let value = self.program.words[from].value;
                if value != NONE {
                    self.program.words[to].life.push(Segment { start, end: NONE, value });
                    self.leaving.push(to);
                }
            }
            self.program.moves.push(Move::new(at, self.position, web, from, self.depth));
        }
        Ok(())
    }

    /// Orders the moves into phis so that one which reads a phi's result comes before the one that gives that phi its next
    /// value. Then the result and the phi can share a register.
    fn reads_before_writes(&self, function: &Function, moves: Vec<(Part, Part)>) -> Vec<(Part, Part)> {
        let web_read = |from: Part| {
            let origin = self.program.node(from.node).origin;
            let result =
                (function[origin].opcode() == op::PHI).then(|| function.operands(origin)[0].reg())??;
            Some(self.values[result.index()].web)
        };
        if moves.len() < 2 || !moves.iter().any(|it| web_read(it.1).is_some()) {
            return moves;
        }
        let by_web: rustc_hash::FxHashMap<NodeId, usize> =
            moves.iter().map(|it| it.0.node).zip(0..).collect();
        let successor = |at: usize| by_web.get(&web_read(moves[at].1)?).copied().filter(|&other| other != at);
        let mut readers = vec![0; moves.len()];
        (0..moves.len()).filter_map(successor).for_each(|later| readers[later] += 1);
        let mut order: Vec<usize> = (0..moves.len()).filter(|&at| readers[at] == 0).collect();
        let mut done = 0;
        while let Some(&at) = order.get(done) {
            if let Some(later) = successor(at) {
                readers[later] -= 1;
                order.extend((readers[later] == 0).then_some(later));
            }
            done += 1;
        }
        order.extend((0..moves.len()).filter(|&at| readers[at] > 0));
        order.into_iter().map(|at| moves[at]).collect()
    }
}
