//! An order that finishes what it has begun: a value that has taken a further register gets its users before anything else runs.
//!
//! Work on a long vector then goes element by element, and a matrix product tile by tile.

use super::graph::{Graph, NONE};
use super::kinds::Kind;
use super::lazy::{Lazy, Watcher};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

struct Finisher<'g> {
    graph: &'g Graph,
    /// The nodes that read each one's results. A node's run starts where `firsts` says, and is done up to `nexts`.
    users: Vec<u32>,
    firsts: Vec<u32>,
    nexts: Vec<u32>,
    /// For each node: one more than the latest effect or wall that it needs, or is.
    gates: Vec<u32>,
    /// Whether each node's results have taken further registers, or those of results that had.
    is_open: Vec<bool>,
    /// Such nodes with users to come. Those with the fewest go first, and then the latest.
    open: BinaryHeap<(Reverse<u32>, u32, u32)>,
}

pub fn order(graph: &Graph) -> Vec<u32> {
    let count = graph.nodes.len();
    let (mut firsts, mut gates) = (vec![0; count + 1], Vec::with_capacity(count));
    for (node, id) in graph.nodes.iter().zip(0..) {
        let mut gate = if node.kind.is_fixed() { id + 1 } else { node.floor.wrapping_add(1) };
        for maker in graph.makers(id) {
            firsts[maker as usize] += 1;
            gate = gate.max(gates[maker as usize]);
        }
        gates.push(gate);
    }
    (0..count).for_each(|node| firsts[node + 1] += firsts[node]);
    let mut users = vec![NONE; firsts[count] as usize];
    for id in (0..count as u32).rev() {
        for maker in graph.makers(id) {
            firsts[maker as usize] -= 1;
            users[firsts[maker as usize] as usize] = id;
        }
    }
    let (nexts, is_open) = (firsts.clone(), vec![false; count]);
    let finisher = Finisher { graph, users, firsts, nexts, gates, is_open, open: BinaryHeap::new() };
    Lazy::new(graph, finisher).run(0..count as u32)
}

impl Watcher for Finisher<'_> {
    fn added(&mut self, node: u32, left: &[u32], position: usize) {
        let (graph, at) = (self.graph, node as usize);
        let mut more = graph.nodes[at].made;
        for read in graph.reads(node) {
            let is_settled = self.is_open.get(read.maker as usize) != Some(&true);
            more[graph.words[read.word as usize].file()] -=
                i32::from(is_settled && left[read.word as usize] == 0);
        }
        // What comes in through a wall is there in any order.
        if more.iter().any(|&words| words > 0) && graph.nodes[at].kind != Kind::Wall {
            self.is_open[at] = true;
            self.open.push((Reverse(self.firsts[at + 1] - self.firsts[at]), position as u32, node));
        }
    }

    fn wanted(&mut self, is_done: &[bool]) -> Option<u32> {
        while let Some(&(.., node)) = self.open.peek() {
            let (next, end) = (&mut self.nexts[node as usize], self.firsts[node as usize + 1]);
            while *next < end {
                let user = self.users[*next as usize];
                *next += 1;
                let gate = self.gates[user as usize].wrapping_sub(1);
                if !is_done[user as usize] && is_done.get(gate as usize).is_none_or(|&is_done| is_done) {
                    return Some(user);
                }
            }
            self.open.pop();
        }
        None
    }
}
