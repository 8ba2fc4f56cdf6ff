//! An order in which whatever would take more registers than it frees waits until its result is wanted.

use super::graph::{Graph, VECTOR};
use super::kinds::Kind;

/// What may want nodes sooner.
pub trait Watcher {
    /// `node` has got `position`. Each word has so many reads `left`.
    fn added(&mut self, _node: u32, _left: &[u32], _position: usize) {}

    /// A node that should come next, and needs no effect or wall but those that are done.
    fn wanted(&mut self, _is_done: &[bool]) -> Option<u32> {
        None
    }
}

impl Watcher for () {}

pub struct Lazy<'g, W> {
    graph: &'g Graph,
    watcher: W,
    order: Vec<u32>,
    is_done: Vec<bool>,
    /// For each word, the reads that are still to come.
    left: Vec<u32>,
    /// The nodes that wait for their makers, each with how many of its reads are known to be there.
    stack: Vec<(u32, u32)>,
}

/// The nodes between effects in the order of their distance from the start. Long chains that read the same values then go
/// in step, where one after the other each would keep all those values live for the next.
pub fn in_step(graph: &Graph) -> Vec<u32> {
    let (mut depths, mut deepest, mut least) = (Vec::with_capacity(graph.nodes.len()), 0, 0);
    for (node, id) in graph.nodes.iter().zip(0..) {
        let mut depth = graph.makers(id).map(|maker| depths[maker as usize] + 1).fold(least, u32::max);
        if node.kind.is_fixed() {
            (depth, least) = (deepest + 1, deepest + 1);
        }
        deepest = deepest.max(depth);
        depths.push(depth);
    }
    let mut order: Vec<u32> = (0..graph.nodes.len() as u32).collect();
    order.sort_by_key(|&node| depths[node as usize]);
    order
}

impl<'g, W: Watcher> Lazy<'g, W> {
    pub fn new(graph: &'g Graph, watcher: W) -> Self {
        let (count, left) = (graph.nodes.len(), graph.words.iter().map(|word| word.uses).collect());
        Lazy {
            graph,
            watcher,
            order: Vec::with_capacity(count),
            is_done: vec![false; count],
            left,
            stack: Vec::new(),
        }
    }

    pub fn run(mut self, given: impl IntoIterator<Item = u32>) -> Vec<u32> {
        // Those that wait, and those of them that the next effect must follow.
        let (mut waiting, mut readers) = (Vec::new(), Vec::new());
        for id in given {
            let node = &self.graph.nodes[id as usize];
            match node.kind {
                _ if self.is_done[id as usize] => continue,
                Kind::Wall => waiting.drain(..).for_each(|earlier| self.demand(earlier)),
                Kind::Effect => readers.drain(..).for_each(|earlier| self.demand(earlier)),
                _ if self.takes_more(id) => {
                    waiting.push(id);
                    readers.extend(node.precedes_effects.then_some(id));
                    continue;
                }
                _ => {}
            }
            self.demand(id);
        }
        waiting.into_iter().for_each(|node| self.demand(node));
        self.order
    }

    #[inline(always)]
    fn is_there(&self, maker: u32) -> bool {
        self.is_done.get(maker as usize).is_none_or(|&is_done| is_done)
    }

    #[inline(always)]
    fn takes_more(&self, node: u32) -> bool {
        let (node, mut freed, mut waits) = (&self.graph.nodes[node as usize], 0, false);
        for read in self.graph.reads_of(node) {
            if !self.is_there(read.maker) {
                waits = true;
            } else if self.left[read.word as usize] == 1 {
                freed += i32::from(self.graph.words[read.word as usize].file() == VECTOR);
            }
        }
        // What has only scalar results waits if its inputs do.
        node.made[VECTOR] > freed || freed == 0 && waits
    }

    /// Adds `node` to the order, after those that it waits for, and then whatever the watcher wants.
    fn demand(&mut self, node: u32) {
        let mut next = (!self.is_done[node as usize]).then_some((node, 0));
        while let Some((node, known)) = next {
            let reads = self.graph.reads(node);
            let mut rest = reads[known as usize..].iter().zip(known..);
            if let Some((read, at)) = rest.find(|it| !self.is_there(it.0.maker)) {
                self.stack.push((node, at + 1));
                next = Some((read.maker, 0));
                continue;
            }
            self.is_done[node as usize] = true;
            self.order.push(node);
            reads.iter().for_each(|read| self.left[read.word as usize] -= 1);
            self.watcher.added(node, &self.left, self.order.len());
            next = self.stack.pop().or_else(|| Some((self.watcher.wanted(&self.is_done)?, 0)));
        }
    }
}
