//! The control-flow graph: predecessors, reverse post-order and dominators.
//!
//! Nothing here recurses, since generated code has chains of thousands of blocks. Dominators come from
//! Lengauer and Tarjan's algorithm with path compression.

use crate::{BlockId, Function};

const NONE: u32 = u32::MAX;

/// What is known about a block, by its index.
#[derive(Clone, Copy, Debug)]
struct Node {
    /// Its place in the depth-first walk, or [`NONE`] if the walk never gets there.
    visit: u32,
    /// Its place in reverse post-order.
    rank: u32,
}

/// What is known about a reachable block, by its place in the depth-first walk. So are the links.
#[derive(Clone, Copy, Debug)]
struct Visit {
    block: BlockId,
    parent: u32,
    /// One past its last descendant in the walk.
    end: u32,
    idom: u32,
    /// The blocks that it dominates are numbered `tree_start..tree_start + tree_size`, itself first.
    tree_start: u32,
    tree_size: u32,
}

/// The working state of the dominator algorithm for one [`Visit`].
#[derive(Clone, Copy, Debug)]
struct Link {
    semi: u32,
    ancestor: u32,
    best: u32,
    bucket: u32,
    next_in_bucket: u32,
}

/// The graph of a function's blocks. It stays true until a block or an edge changes.
#[derive(Clone, Debug, Default)]
pub struct Cfg {
    pred_starts: Vec<u32>,
    preds: Vec<BlockId>,
    order: Vec<BlockId>,
    nodes: Vec<Node>,
    visits: Vec<Visit>,
    links: Vec<Link>,
    stack: Vec<(u32, u32)>,
}

impl Cfg {
    /// The graph of `function`.
    pub fn new(function: &Function) -> Cfg {
        let mut cfg = Cfg::default();
        cfg.compute(function);
        cfg
    }

    /// Becomes the graph of `function`, and keeps its allocations.
    pub fn compute(&mut self, function: &Function) {
        self.find_preds(function);
        self.walk(function);
        self.find_dominators();
        self.number_dominator_tree();
    }

    /// The blocks with an edge to `block`, unreachable ones included: each once, in the order of the layout.
    #[inline]
    pub fn preds(&self, block: BlockId) -> &[BlockId] {
        &self.preds[self.pred_starts[block.index()] as usize..self.pred_starts[block.index() + 1] as usize]
    }

    /// The reachable blocks in reverse post-order: each comes after its dominators.
    #[inline]
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// The place of a reachable block in [`Cfg::order`]. Unreachable blocks come after all others.
    #[inline]
    pub fn rank(&self, block: BlockId) -> u32 {
        self.nodes[block.index()].rank
    }

    /// Whether a path leads from the entry to `block`.
    #[inline]
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.nodes[block.index()].visit != NONE
    }

    /// The nearest other block that dominates `block`. The entry and unreachable blocks have none.
    #[inline]
    pub fn idom(&self, block: BlockId) -> Option<BlockId> {
        Some(self.visits.get(self.visit(block)?.idom as usize)?.block)
    }

    /// Whether every path from the entry to `b` passes `a`. That holds if `a` is `b`, or `b` is unreachable.
    #[inline]
    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        let Some(b) = self.visit(b) else { return true };
        self.visit(a).is_some_and(|a| b.tree_start.wrapping_sub(a.tree_start) < a.tree_size)
    }

    /// The reachable blocks in the order that the depth-first walk finds them.
    pub(crate) fn preorder(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        self.visits.iter().map(|visit| visit.block)
    }

    /// Whether the depth-first walk is within `a` when it finds `b`.
    pub(crate) fn is_walk_ancestor(&self, a: BlockId, b: BlockId) -> bool {
        let (first, found) = (self.nodes[a.index()].visit, self.nodes[b.index()].visit);
        self.visit(a).is_some_and(|a| (first..a.end).contains(&found))
    }

    #[inline]
    fn visit(&self, block: BlockId) -> Option<&Visit> {
        self.visits.get(self.nodes[block.index()].visit as usize)
    }

    fn find_preds(&mut self, function: &Function) {
        let count = function.block_count();
        // A block may list a successor twice, so each remembers the last block that named it.
        let each_edge = |last: &mut Vec<(u32, u32)>, visit: &mut dyn FnMut(BlockId, BlockId)| {
            last.clear();
            last.resize(count, (NONE, 0));
            for &from in function.layout.iter().rev() {
                for edge in &function[from].successors {
                    let id = from.index() as u32;
                    if std::mem::replace(&mut last[edge.to.index()].0, id) != id {
                        visit(from, edge.to);
                    }
                }
            }
        };
        let starts = &mut self.pred_starts;
        starts.clear();
        starts.resize(count + 1, 0);
        each_edge(&mut self.stack, &mut |_, to| starts[to.index()] += 1);
        for index in 0..count {
            starts[index + 1] += starts[index];
        }
        self.preds.resize(starts[count] as usize, BlockId::new(0));
        each_edge(&mut self.stack, &mut |from, to| {
            starts[to.index()] -= 1;
            self.preds[starts[to.index()] as usize] = from;
        });
    }

    /// Takes the last successor first, which makes the reverse post-order resemble the layout.
    fn walk(&mut self, function: &Function) {
        self.nodes.clear();
        self.nodes.resize(function.block_count(), Node { visit: NONE, rank: NONE });
        self.visits.clear();
        self.order.clear();
        self.stack.clear();
        let enter = |cfg: &mut Cfg, block: BlockId, parent: u32| {
            let visit = cfg.visits.len() as u32;
            cfg.nodes[block.index()].visit = visit;
            cfg.visits.push(Visit { block, parent, end: 0, idom: NONE, tree_start: 0, tree_size: 1 });
            cfg.stack.push((visit, function[block].successors.len() as u32));
        };
        if let Some(&entry) = function.layout.first() {
            enter(self, entry, NONE);
        }
        while let Some((visit, left)) = self.stack.pop() {
            let block = self.visits[visit as usize].block;
            let successors = &function[block].successors[..left as usize];
            if let Some(index) = successors.iter().rposition(|edge| !self.is_reachable(edge.to)) {
                self.stack.push((visit, index as u32));
                enter(self, successors[index].to, visit);
            } else {
                self.visits[visit as usize].end = self.visits.len() as u32;
                self.order.push(block);
            }
        }
        self.order.reverse();
        for (block, rank) in self.order.iter().zip(0..) {
            self.nodes[block.index()].rank = rank;
        }
    }

    fn find_dominators(&mut self) {
        let count = self.visits.len();
        let link = |i| Link { semi: i, ancestor: NONE, best: i, bucket: NONE, next_in_bucket: NONE };
        self.links.clear();
        self.links.extend((0..count as u32).map(link));
        for w in (1..count).rev() {
            let Visit { block, parent, .. } = self.visits[w];
            for index in self.pred_starts[block.index()]..self.pred_starts[block.index() + 1] {
                let pred = self.nodes[self.preds[index as usize].index()].visit;
                if pred != NONE {
                    let best = self.least_semi_above(pred);
                    self.links[w].semi = self.links[w].semi.min(self.links[best].semi);
                }
            }
            let semi = self.links[w].semi as usize;
            self.links[w].next_in_bucket = std::mem::replace(&mut self.links[semi].bucket, w as u32);
            self.links[w].ancestor = parent;
            let mut v = std::mem::replace(&mut self.links[parent as usize].bucket, NONE);
            while v != NONE {
                let best = self.least_semi_above(v);
                let is_lower = self.links[best].semi < self.links[v as usize].semi;
                self.visits[v as usize].idom = if is_lower { best as u32 } else { parent };
                v = self.links[v as usize].next_in_bucket;
            }
        }
        for w in 1..count {
            let idom = self.visits[w].idom;
            if idom != self.links[w].semi {
                self.visits[w].idom = self.visits[idom as usize].idom;
            }
        }
    }

    /// The visit with the least semidominator on the linked path up from `v`, its root aside.
    fn least_semi_above(&mut self, v: u32) -> usize {
        let links = &mut self.links;
        let mut below = v;
        while let Some(above) = links.get(links[below as usize].ancestor as usize)
            && above.ancestor != NONE
        {
            let above = links[below as usize].ancestor;
            self.stack.push((below, above));
            below = above;
        }
        while let Some((below, above)) = self.stack.pop() {
            let (below, above) = (below as usize, links[above as usize]);
            if links[above.best as usize].semi < links[links[below].best as usize].semi {
                links[below].best = above.best;
            }
            links[below].ancestor = above.ancestor;
        }
        links[v as usize].best as usize
    }

    fn number_dominator_tree(&mut self) {
        // First each block's offset within its dominator's range, then the sums of those.
        for w in (1..self.visits.len()).rev() {
            let Visit { idom, tree_size, .. } = self.visits[w];
            self.visits[w].tree_start = self.visits[idom as usize].tree_size;
            self.visits[idom as usize].tree_size += tree_size;
        }
        for w in 1..self.visits.len() {
            self.visits[w].tree_start += self.visits[self.visits[w].idom as usize].tree_start;
        }
    }
}
