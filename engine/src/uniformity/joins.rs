//! Where the lanes that a divergent branch parts meet again, and which cycles they leave at different times.
//!
//! The search runs on an acyclic graph. Back edges go to a node for the end of their cycle's iteration, and
//! that node leads to the cycle's exits. Each way out of the branch gets a label, and a node that two labels
//! reach is a join. A label that reaches a block fills all that the block dominates, so it skips straight
//! to the block's frontier: a branch costs little however much code it encloses.

use super::Lists;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use tinsel_mir::{BlockId, Cfg, CycleId, Cycles, Function};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Block(BlockId),
    /// The end of an iteration.
    End(CycleId),
}

/// What follows from a divergent branch.
pub(super) enum Effect {
    /// Lanes may come to this block together, by different edges.
    Join(BlockId),
    /// Some lanes may leave this cycle while others go round again.
    DivergentExit(CycleId),
}

/// The search, for a graph whose cycles are all reducible.
pub(super) struct Joins<'a> {
    cycles: &'a Cycles,
    block_count: usize,
    /// Where a label goes from each node.
    onward: Lists<Node>,
    /// The label of each node in `pending`.
    labels: Vec<Option<Node>>,
    pending: BinaryHeap<Reverse<(u64, Node)>>,
}

impl<'a> Joins<'a> {
    pub fn new(function: &Function, cfg: &Cfg, cycles: &'a Cycles) -> Joins<'a> {
        let (block_count, nodes) = (function.block_count(), function.block_count() + cycles.count());
        let mut joins = Joins {
            cycles,
            block_count,
            onward: Lists::new(nodes),
            labels: vec![None; nodes],
            pending: BinaryHeap::new(),
        };
        // Seen from outside, a cycle is its header.
        let mut above = vec![None; block_count];
        for &block in cfg.order() {
            let seen =
                |idom| cycles.left_between(idom, block).last().map_or(idom, |cycle| cycles.header(cycle));
            above[block.index()] = cfg.idom(block).map(seen);
        }
        for &to in cfg.order() {
            let preds = || cfg.preds(to).iter().copied().filter(|&from| cfg.is_reachable(from));
            // Edges to one node are taken together, so that each list sees repeats at once.
            for from in preds().filter(|&from| target_of(cycles, from, to) == Node::Block(to)) {
                joins.add_edge(from, to, &above, above[to.index()]);
            }
            for from in preds().filter(|&from| target_of(cycles, from, to) != Node::Block(to)) {
                joins.add_edge(from, to, &above, Some(to));
            }
        }
        joins
    }

    /// Adds an edge to the exits of the cycles that it leaves, and to the frontiers from its source up to `stop`.
    fn add_edge(&mut self, from: BlockId, to: BlockId, above: &[Option<BlockId>], stop: Option<BlockId>) {
        let node = target_of(self.cycles, from, to);
        for cycle in self.cycles.left_between(from, to) {
            if !self.onward.push_new(self.block_count + cycle.index(), node) {
                break;
            }
        }
        for block in std::iter::successors(Some(from), |block| above[block.index()]) {
            if Some(block) == stop || !self.onward.push_new(block.index(), node) {
                break;
            }
        }
    }

    fn index(&self, node: Node) -> usize {
        match node {
            Node::Block(block) => block.index(),
            Node::End(cycle) => self.block_count + cycle.index(),
        }
    }

    /// The end of an iteration comes after the cycle's last block, and after the ends of cycles within it.
    fn rank(&self, node: Node) -> u64 {
        match node {
            Node::Block(block) => u64::from(self.cycles.place(block)) << 32,
            Node::End(cycle) => {
                let blocks = self.cycles.blocks(cycle);
                self.rank(Node::Block(blocks[blocks.len() - 1])) | u64::from(u32::MAX - cycle.index() as u32)
            }
        }
    }

    /// Reports the effects of a divergent branch at the end of `block`.
    pub fn follow(&mut self, function: &Function, block: BlockId, effects: &mut Vec<Effect>) {
        for edge in &function[block].successors {
            let node = target_of(self.cycles, block, edge.to);
            let index = self.index(node);
            if self.labels[index].replace(node).is_none() {
                self.pending.push(Reverse((self.rank(node), node)));
            }
        }
        while let Some(Reverse((_, node))) = self.pending.pop() {
            let index = self.index(node);
            let label = self.labels[index].take();
            if self.pending.is_empty() {
                return;
            }
            if let Node::End(cycle) = node {
                effects.push(Effect::DivergentExit(cycle));
            }
            for next in self.onward.get(index) {
                let index = self.index(next);
                if self.labels[index].is_none() {
                    self.labels[index] = label;
                    self.pending.push(Reverse((self.rank(next), next)));
                } else if self.labels[index] != label {
                    self.labels[index] = Some(next);
                    effects.push(Effect::Join(match next {
                        Node::Block(block) => block,
                        Node::End(cycle) => self.cycles.header(cycle),
                    }));
                }
            }
        }
    }
}

/// The node that the edge from `from` to `to` leads to.
fn target_of(cycles: &Cycles, from: BlockId, to: BlockId) -> Node {
    cycles.headed_by(to).filter(|&cycle| cycles.contains(cycle, from)).map_or(Node::Block(to), Node::End)
}
