//! An order in which whatever would take more registers than it frees waits until its result is wanted.

use super::graph::{Graph, Kind, VECTOR};

struct Lazy<'g> {
    graph: &'g Graph,
    order: Vec<u32>,
    is_done: Vec<bool>,
    /// For each word, the reads that are still to come.
    left: Vec<u32>,
    stack: Vec<(u32, bool)>,
}

/// The nodes between effects in the order of their distance from the start. Long chains that read the same values then go
/// in step, where one after the other each would keep all those values live for the next.
pub fn in_step(graph: &Graph) -> Vec<u32> {
    let (mut depths, mut deepest, mut least) = (Vec::with_capacity(graph.nodes.len()), 0, 0);
    for (node, id) in graph.nodes.iter().zip(0..) {
        let mut depth = graph.makers(id).map(|maker| depths[maker as usize] + 1).fold(least, u32::max);
        if matches!(node.kind, Kind::Effect | Kind::Wall) {
            (depth, least) = (deepest + 1, deepest + 1);
        }
        deepest = deepest.max(depth);
        depths.push(depth);
    }
    let mut order: Vec<u32> = (0..graph.nodes.len() as u32).collect();
    order.sort_by_key(|&node| depths[node as usize]);
    order
}

pub fn order(graph: &Graph, given: &[u32]) -> Vec<u32> {
    let count = graph.nodes.len();
    let left = graph.words.iter().map(|word| word.uses).collect();
    let mut lazy = Lazy {
        graph,
        order: Vec::with_capacity(count),
        is_done: vec![false; count],
        left,
        stack: Vec::new(),
    };
    // Those that wait, and those of them that the next effect must follow.
    let (mut waiting, mut readers) = (Vec::new(), Vec::new());
    for &id in given {
        let node = &graph.nodes[id as usize];
        match node.kind {
            Kind::Wall => waiting.drain(..).for_each(|earlier| lazy.demand(earlier)),
            Kind::Effect => readers.drain(..).for_each(|earlier| lazy.demand(earlier)),
            _ if lazy.takes_more(id) => {
                waiting.push(id);
                readers.extend(node.precedes_effects.then_some(id));
                continue;
            }
            _ => {}
        }
        lazy.demand(id);
    }
    waiting.into_iter().for_each(|node| lazy.demand(node));
    lazy.order
}

impl Lazy<'_> {
    fn takes_more(&self, node: u32) -> bool {
        let (graph, reads) = (self.graph, self.graph.reads(node));
        let is_vector = |&&word: &&u32| usize::from(graph.words[word as usize].file) == VECTOR;
        let is_there = |word: u32| {
            self.is_done.get(graph.words[word as usize].maker as usize).is_none_or(|&is_done| is_done)
        };
        let freed = reads
            .iter()
            .filter(is_vector)
            .filter(|&&word| self.left[word as usize] == 1 && is_there(word))
            .count();
        let written = graph.writes(node).iter().filter(is_vector).count();
        // What has only scalar results waits if its inputs do.
        written > freed || written == 0 && freed == 0 && !reads.iter().all(|&word| is_there(word))
    }

    /// Adds `node` to the order, after those that it waits for.
    fn demand(&mut self, node: u32) {
        self.stack.push((node, false));
        while let Some((node, is_ready)) = self.stack.pop() {
            if self.is_done[node as usize] {
                continue;
            } else if is_ready {
                self.is_done[node as usize] = true;
                self.order.push(node);
                self.graph.reads(node).iter().for_each(|&word| self.left[word as usize] -= 1);
            } else {
                self.stack.push((node, true));
                self.stack.extend(
                    self.graph
                        .makers(node)
                        .rev()
                        .filter(|&maker| !self.is_done[maker as usize])
                        .map(|maker| (maker, false)),
                );
            }
        }
    }
}
