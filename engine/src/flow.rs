//! The graph of a function, which passes share for as long as it stays the same.

use tinsel_mir::{BlockId, Cfg, Cycles, Function};

/// The control flow of a function. No pass of the engine changes it.
pub struct Flow {
    /// Its graph.
    pub cfg: Cfg,
    /// Its loops.
    pub cycles: Cycles,
    /// Every block: reachable ones in reverse post-order, then the rest.
    pub order: Vec<BlockId>,
    /// What all that was worked out from.
    outline: Vec<u32>,
}

/// The number of blocks, and then each block of the layout with how many successors it has, and those.
fn outline(function: &Function) -> impl Iterator<Item = u32> {
    let blocks = function.layout.iter().flat_map(|&block| {
        let edges = &function[block].successors;
        [block.index(), edges.len()].into_iter().chain(edges.iter().map(|edge| edge.to.index()))
    });
    [function.block_count()].into_iter().chain(blocks).map(|number| number as u32)
}

impl Flow {
    pub(crate) fn of(function: &Function) -> Flow {
        let cfg = Cfg::new(function);
        let cycles = Cycles::new(function, &cfg);
        let unreachable = function.layout.iter().filter(|&&block| !cfg.is_reachable(block));
        let order = cfg.order().iter().chain(unreachable).copied().collect();
        Flow { cfg, cycles, order, outline: outline(function).collect() }
    }

    /// Whether `function` still has the blocks and the edges that this was made from.
    pub(crate) fn describes(&self, function: &Function) -> bool {
        outline(function).eq(self.outline.iter().copied())
    }
}
