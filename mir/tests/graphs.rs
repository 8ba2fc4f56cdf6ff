//! The graph analyses against their definitions, on random graphs.

use tinsel_mir::{BlockId, Cfg, Cycles, Edge, Function};

fn graph(blocks: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Function {
    let mut function = Function::default();
    for _ in 0..blocks {
        function.add_block();
    }
    for (from, to) in edges {
        function[BlockId::new(from)].successors.push(Edge { to: BlockId::new(to), probability: None });
    }
    function
}

fn random_graphs() -> impl Iterator<Item = Function> {
    (0..1500).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let blocks = rng.usize(1..12);
        graph(blocks, (0..rng.usize(..=2 * blocks + 2)).map(|_| (rng.usize(..blocks), rng.usize(..blocks))))
    })
}

fn successors(function: &Function, block: BlockId) -> impl Iterator<Item = BlockId> {
    function[block].successors.iter().map(|edge| edge.to)
}

/// The blocks that `starts` reach through blocks that are `open`.
fn reach(
    function: &Function,
    starts: impl IntoIterator<Item = BlockId>,
    open: impl Fn(BlockId) -> bool,
) -> Vec<BlockId> {
    let (mut seen, mut pending) = (Vec::new(), Vec::from_iter(starts));
    while let Some(block) = pending.pop() {
        if open(block) && !seen.contains(&block) {
            seen.push(block);
            pending.extend(successors(function, block));
        }
    }
    seen
}

#[test]
fn a_dominator_is_on_every_path() {
    let mut cfg = Cfg::default();
    for function in random_graphs() {
        cfg.compute(&function);
        let blocks = || function.layout.iter().copied();
        for a in blocks() {
            let preds: Vec<_> = blocks().filter(|&b| successors(&function, b).any(|to| to == a)).collect();
            assert_eq!(cfg.preds(a), preds);
            let without = reach(&function, [BlockId::new(0)], |block| block != a);
            blocks().for_each(|b| assert_eq!(cfg.dominates(a, b), !without.contains(&b)));
            let above = blocks().filter(|&b| b != a && cfg.is_reachable(a) && cfg.dominates(b, a));
            assert_eq!(cfg.idom(a), above.max_by_key(|&b| cfg.rank(b)));
        }
    }
}

#[test]
fn cycles_are_nested_components() {
    let mut cycles = Cycles::default();
    for function in random_graphs() {
        let cfg = Cfg::new(&function);
        cycles.compute(&function, &cfg);
        for cycle in cycles.all() {
            let header = cycles.header(cycle);
            let in_parent = |block| {
                cycles.parent(cycle).is_none_or(|p| cycles.contains(p, block) && block != cycles.header(p))
            };
            let reaches = |a, b| reach(&function, successors(&function, a), in_parent).contains(&b);
            for &block in &function.layout {
                assert_eq!(cycles.contains(cycle, block), reaches(header, block) && reaches(block, header));
                assert_eq!(cycles.contains(cycle, block), cycles.blocks(cycle).contains(&block));
            }
            assert_eq!(cycles.blocks(cycle)[0], header);
            let is_dominated = cycles.blocks(cycle).iter().all(|&block| cfg.dominates(header, block));
            assert_eq!(cycles.is_reducible(cycle), is_dominated);
        }
        let place = |block| cycles.order().iter().position(|&known| known == block).unwrap();
        for &from in cfg.order() {
            assert_eq!(cycles.depth(from) as usize, cycles.around(from).count());
            for to in successors(&function, from) {
                let goes_back = cycles.around(from).any(|cycle| cycles.header(cycle) == to);
                assert_eq!(place(to) <= place(from), goes_back);
            }
        }
    }
}

#[test]
fn deep_nests_need_no_stack() {
    let depth = 50_000;
    let chain = (1..2 * depth).map(|block| (block - 1, block));
    let function = graph(2 * depth, chain.chain((0..depth).map(|level| (2 * depth - 1 - level, level))));
    let cfg = Cfg::new(&function);
    assert_eq!(Cycles::new(&function, &cfg).depth(BlockId::new(depth)) as usize, depth);
}
