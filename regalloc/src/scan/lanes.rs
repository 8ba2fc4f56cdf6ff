//! The values that are written or read in lanes which are off.

use super::Scan;
use crate::program::NodeId;
use tinsel_mir::{Cycles, Function};

/// Adds to the `marked` nodes all that `edges` lead to from them.
fn spread(marked: &mut [bool], mut edges: Vec<(NodeId, NodeId)>) {
    edges.sort_unstable();
    let mut open: Vec<NodeId> = (0..marked.len() as NodeId).filter(|&node| marked[node as usize]).collect();
    while let Some(node) = open.pop() {
        for edge in edges[edges.partition_point(|it| it.0 < node)..].iter().take_while(|it| it.0 == node) {
            open.extend((!std::mem::replace(&mut marked[edge.1 as usize], true)).then_some(edge.1));
        }
    }
}

impl Scan<'_, '_> {
    pub fn guard_other_lanes(&mut self, function: &Function, cycles: &Cycles) {
        let pinned: Vec<NodeId> =
            self.machine.pinned().iter().filter_map(|reg| self.values[reg.index()].node()).collect();
        pinned.iter().for_each(|&node| self.program.node_mut(node).may_spill = false);
        if !self.in_all_lanes.is_empty() {
            self.program.has_exclusive = true;
            self.mark_exclusive(function, cycles);
            self.mark_whole_moves(&pinned);
        }
    }

    /// Lanes are off between a block that narrows and its successors, which in the order lie around all such blocks.
    fn mark_exclusive(&mut self, function: &Function, cycles: &Cycles) {
        let mut changes = vec![0; self.program.blocks.len() + 1];
        for &block in &self.narrowing {
            for edge in &function[block].successors {
                let (from, to) = (cycles.place(block) as usize, cycles.place(edge.to) as usize);
                let within = if to > from { from + 1..to } else { to..from + 1 };
                changes[within.start] += 1;
                changes[within.end] -= 1;
            }
        }
        (1..changes.len()).for_each(|at| changes[at] += changes[at - 1]);
        for &(node, block, is_written) in &self.in_all_lanes {
            let node = &mut self.program.nodes[node as usize];
            if changes.get(block as usize).is_none_or(|&open| open > 0)
                && self.program.registers.files[usize::from(node.file)].per_lane
            {
                // A reload would write all lanes too.
                (node.is_exclusive, node.may_spill) = (node.is_exclusive || is_written, false);
            }
        }
    }

    /// Finds the moves, such as those of phis, between a write of all lanes and a read of them. They must move all lanes too.
    fn mark_whole_moves(&mut self, pinned: &[NodeId]) {
        let mut is_written: Vec<bool> = self.program.nodes.iter().map(|node| node.is_exclusive).collect();
        self.strict.iter().for_each(|&node| is_written[node as usize] = true);
        if !is_written.contains(&true) {
            return;
        }
        let mut is_read = vec![false; is_written.len()];
        self.in_all_lanes.iter().for_each(|&(node, _, writes)| is_read[node as usize] |= !writes);
        pinned.iter().for_each(|&node| is_read[node as usize] = true);
        let (is_whole_already, moves) = (is_written.clone(), &self.program.moves);
        spread(&mut is_written, moves.iter().map(|it| (it.from.node, it.to.node)).collect());
        spread(&mut is_read, moves.iter().map(|it| (it.to.node, it.from.node)).collect());
        self.rejoined.sort_unstable();
        for index in 0..self.program.moves.len() {
            let (to, from) = (self.program.moves[index].to, self.program.moves[index].from);
            if !is_written[from.node as usize] || !is_read[to.node as usize] || !self.is_per_lane(to) {
                continue;
            }
            [to, from].into_iter().for_each(|end| self.program.node_mut(end.node).may_spill = false);
            // Where lanes meet again, each side brings only its own.
            if !is_whole_already[to.node as usize] && self.rejoined.binary_search(&to.node).is_err() {
                self.program.moves[index].in_all_lanes = true;
                self.program.node_mut(to.node).is_exclusive = true;
            }
        }
    }
}
