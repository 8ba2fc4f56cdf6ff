//! The nest of cycles: natural loops, and irreducible ones too.
//!
//! An outermost cycle is a strongly connected component. Its header is the block that a depth-first walk
//! finds first, and its children are the cycles that remain without the header.

use crate::{BlockId, Cfg, Function};

/// A cycle. Ids follow the nest in preorder, so the cycles within one come right after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CycleId(u32);

impl CycleId {
    /// Its position in a side table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug)]
struct Cycle {
    header: BlockId,
    parent: Option<CycleId>,
    /// How many cycles it spans, itself included.
    size: u32,
    depth: u32,
    reducible: bool,
    blocks_start: u32,
    block_count: u32,
}

/// The cycles among a function's reachable blocks. They stay true as long as the [`Cfg`] does.
#[derive(Clone, Debug, Default)]
pub struct Cycles {
    cycles: Vec<Cycle>,
    innermost: Vec<Option<CycleId>>,
    order: Vec<BlockId>,
    places: Vec<u32>,
}

impl Cycles {
    /// The cycles of `function`.
    pub fn new(function: &Function, cfg: &Cfg) -> Cycles {
        let mut cycles = Cycles::default();
        cycles.compute(function, cfg);
        cycles
    }

    /// Becomes the cycles of `function`, and keeps its allocations.
    pub fn compute(&mut self, function: &Function, cfg: &Cfg) {
        self.cycles.clear();
        self.innermost.clear();
        self.innermost.resize(function.block_count(), None);
        self.discover(cfg);
        self.number_in_preorder();
        self.order_blocks(cfg);
    }

    /// How many cycles there are.
    pub fn count(&self) -> usize {
        self.cycles.len()
    }

    /// Every cycle, each before those within it.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = CycleId> + use<> {
        (0..self.cycles.len() as u32).map(CycleId)
    }

    /// The smallest cycle that holds `block`.
    #[inline]
    pub fn innermost(&self, block: BlockId) -> Option<CycleId> {
        self.innermost[block.index()]
    }

    /// The cycles that hold `block`, from the innermost.
    #[inline]
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = CycleId> {
        std::iter::successors(self.innermost(block), |&cycle| self.parent(cycle))
    }

    /// Whether `block` is in `cycle`, at any depth.
    #[inline]
    pub fn contains(&self, cycle: CycleId, block: BlockId) -> bool {
        let size = self.cycles[cycle.index()].size;
        self.innermost(block).is_some_and(|inner| inner.0.wrapping_sub(cycle.0) < size)
    }

    /// The smallest cycle around `cycle`.
    #[inline]
    pub fn parent(&self, cycle: CycleId) -> Option<CycleId> {
        self.cycles[cycle.index()].parent
    }

    /// The block where each iteration starts. In a reducible cycle it dominates the others.
    #[inline]
    pub fn header(&self, cycle: CycleId) -> BlockId {
        self.cycles[cycle.index()].header
    }

    /// Whether the header is the only way in.
    #[inline]
    pub fn is_reducible(&self, cycle: CycleId) -> bool {
        self.cycles[cycle.index()].reducible
    }

    /// How many cycles hold `block`.
    #[inline]
    pub fn depth(&self, block: BlockId) -> u32 {
        self.innermost(block).map_or(0, |cycle| self.cycles[cycle.index()].depth)
    }

    /// The reachable blocks, ordered so that each cycle is one run that starts with its header, and the only
    /// edges that go backwards are those from within a cycle to its header.
    #[inline]
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// The place of a reachable block in [`Cycles::order`]. Unreachable blocks come after all others.
    #[inline]
    pub fn place(&self, block: BlockId) -> u32 {
        self.places[block.index()]
    }

    /// The cycle that `block` is the header of.
    #[inline]
    pub fn headed_by(&self, block: BlockId) -> Option<CycleId> {
        self.innermost(block).filter(|&cycle| self.header(cycle) == block)
    }

    /// The cycles that hold `from` and not `to`, from the innermost.
    #[inline]
    pub fn left_between(&self, from: BlockId, to: BlockId) -> impl Iterator<Item = CycleId> {
        self.around(from).take_while(move |&cycle| !self.contains(cycle, to))
    }

    /// The blocks of `cycle` at any depth: its run in [`Cycles::order`].
    #[inline]
    pub fn blocks(&self, cycle: CycleId) -> &[BlockId] {
        let cycle = &self.cycles[cycle.index()];
        &self.order[cycle.blocks_start as usize..][..cycle.block_count as usize]
    }

    /// Finds inner cycles first, each by walking backwards from the edges that return to its header.
    fn discover(&mut self, cfg: &Cfg) {
        // For each cycle: a link towards the outermost one known around it, and the blocks that enter it.
        let mut outermost: Vec<u32> = Vec::new();
        let mut entering: Vec<Vec<BlockId>> = Vec::new();
        let mut pending = Vec::new();
        for header in cfg.preorder().rev() {
            if !cfg.preds(header).iter().any(|&pred| cfg.is_walk_ancestor(header, pred)) {
                continue;
            }
            let id = CycleId(self.cycles.len() as u32);
            let mut cycle = Cycle {
                header,
                parent: None,
                size: 1,
                depth: 1,
                reducible: true,
                blocks_start: 0,
                block_count: 1,
            };
            self.innermost[header.index()] = Some(id);
            outermost.push(id.0);
            let mut outside = Vec::new();
            let mut follow = |preds: &[BlockId], pending: &mut Vec<BlockId>| {
                let before = outside.len();
                for &pred in preds.iter().filter(|&&pred| cfg.is_reachable(pred)) {
                    if cfg.is_walk_ancestor(header, pred) { &mut *pending } else { &mut outside }.push(pred);
                }
                outside.len() == before
            };
            follow(cfg.preds(header), &mut pending);
            while let Some(block) = pending.pop() {
                let Some(CycleId(mut inner)) = self.innermost(block) else {
                    self.innermost[block.index()] = Some(id);
                    cycle.block_count += 1;
                    cycle.reducible &= follow(cfg.preds(block), &mut pending);
                    continue;
                };
                while outermost[inner as usize] != inner {
                    let above = outermost[outermost[inner as usize] as usize];
                    outermost[inner as usize] = above;
                    inner = above;
                }
                if inner != id.0 {
                    let child = &mut self.cycles[inner as usize];
                    outermost[inner as usize] = id.0;
                    child.parent = Some(id);
                    cycle.size += child.size;
                    cycle.block_count += child.block_count;
                    cycle.reducible &= follow(&std::mem::take(&mut entering[inner as usize]), &mut pending);
                }
            }
            entering.push(outside);
            self.cycles.push(cycle);
        }
    }

    fn number_in_preorder(&mut self) {
        let found = self.cycles.clone();
        // Each cycle's new id, and the next free one within it.
        let mut ids = vec![(CycleId(0), 0); found.len()];
        let mut next_outermost = 0;
        for (index, mut cycle) in found.into_iter().enumerate().rev() {
            let next = match &mut cycle.parent {
                Some(parent) => {
                    let (id, next) = &mut ids[parent.index()];
                    *parent = *id;
                    cycle.depth += self.cycles[id.index()].depth;
                    next
                }
                None => &mut next_outermost,
            };
            let id = CycleId(*next);
            *next += cycle.size;
            ids[index] = (id, id.0 + 1);
            self.cycles[id.index()] = cycle;
        }
        self.innermost.iter_mut().flatten().for_each(|cycle| *cycle = ids[cycle.index()].0);
    }

    /// Follows the reverse post-order, and sets room aside for a whole cycle on meeting its header.
    fn order_blocks(&mut self, cfg: &Cfg) {
        self.order.clear();
        self.order.extend_from_slice(cfg.order());
        self.places.clear();
        self.places.resize(self.innermost.len(), u32::MAX);
        let mut next_in = vec![0; self.cycles.len()];
        let mut next_outside = 0;
        for &block in cfg.order() {
            let innermost = self.innermost(block);
            if let Some(id) = self.headed_by(block) {
                let cycle = &mut self.cycles[id.index()];
                let next = cycle.parent.map_or(&mut next_outside, |parent| &mut next_in[parent.index()]);
                cycle.blocks_start = *next;
                *next += cycle.block_count;
                next_in[id.index()] = cycle.blocks_start;
            }
            let next = innermost.map_or(&mut next_outside, |cycle| &mut next_in[cycle.index()]);
            self.order[*next as usize] = block;
            self.places[block.index()] = *next;
            *next += 1;
        }
    }
}
