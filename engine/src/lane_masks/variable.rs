//! A lane mask that several places write, each for its active lanes, built directly in SSA.
//!
//! Its phis are of whole masks, and follow the path of the wave. They go on the iterated dominance frontier
//! of the writes, and only where something reads them, so the cost does not grow with the code in between.

use crate::uniformity::{Lists, is_constant};
use tinsel_mir::{BlockId, Cfg, Cycles, Function, Operand, Point, Reg, Source};
use tinsel_tables::{Opcode, Ty, op};

/// A write of the active lanes.
#[derive(Clone, Copy)]
pub(super) struct Write {
    pub at: Point,
    pub value: Reg,
}

/// A block where the variable changes. Registers are `None` until they are built.
#[derive(Clone, Copy)]
struct Site {
    block: BlockId,
    has_phi: bool,
    phi: Option<Reg>,
    written: Option<Reg>,
}

/// The builder of one variable at a time.
pub(super) struct Variable<'a> {
    cfg: &'a Cfg,
    cycles: &'a Cycles,
    /// Without the headers of enclosing loops, whose number would grow with the square of the depth.
    frontiers: Lists<BlockId>,
    /// In reverse post-order.
    sites: Vec<Site>,
    is_phi_site: Vec<bool>,
    /// The phis that have a register and no instruction yet.
    unbuilt: Vec<(BlockId, Reg)>,
    undefined: Option<Reg>,
    source: Source,
}

impl<'a> Variable<'a> {
    pub fn new(function: &Function, cfg: &'a Cfg, cycles: &'a Cycles) -> Variable<'a> {
        let mut frontiers = Lists::new(function.block_count());
        for &join in cfg.order() {
            // A block dominates the sources of its back edges, and all unreachable blocks.
            for &pred in cfg.preds(join).iter().filter(|&&pred| !cfg.dominates(join, pred)) {
                for block in std::iter::successors(Some(pred), |&block| cfg.idom(block)) {
                    if Some(block) == cfg.idom(join) || !frontiers.push_new(block.index(), join) {
                        break;
                    }
                }
            }
        }
        Variable {
            cfg,
            cycles,
            frontiers,
            sites: Vec::new(),
            is_phi_site: vec![false; function.block_count()],
            unbuilt: Vec::new(),
            undefined: None,
            source: Source::default(),
        }
    }

    /// Starts a variable with `writes`, which agree within a block, that is dead in blocks where `is_live` says no.
    pub fn start(
        &mut self,
        function: &mut Function,
        writes: &mut [Write],
        source: Source,
        is_live: impl Fn(BlockId) -> bool,
    ) {
        self.source = source;
        self.sites.drain(..).for_each(|site| self.is_phi_site[site.block.index()] = false);
        let site = |block, has_phi| Site { block, has_phi, phi: None, written: None };
        self.sites.extend(writes.iter().map(|write| site(function.block_at(write.at), false)));
        let mut next = 0;
        while let Some(&Site { block, .. }) = self.sites.get(next) {
            next += 1;
            // A header is in its own cycle, so it takes the second one to climb the nest.
            let around = self.cycles.around(block).take(2);
            for join in self.frontiers.get(block.index()).chain(around.map(|cycle| self.cycles.header(cycle)))
            {
                let is_needed = is_live(join) && join != function.layout[0];
                if is_needed && !std::mem::replace(&mut self.is_phi_site[join.index()], true) {
                    self.sites.push(site(join, true));
                }
            }
        }
        self.sites.sort_unstable_by_key(|site| (self.cfg.rank(site.block), !site.has_phi));
        self.sites.dedup_by_key(|site| site.block);
        writes.sort_unstable_by_key(|write| self.cfg.rank(function.block_at(write.at)));
        for write in writes.chunk_by(|a, b| a.at == b.at).map(|equal| equal[0]) {
            let block = function.block_at(write.at);
            let mask = match self.at_end(function, block) {
                // A uniform value would become a mask only where it is read, when these lanes are inactive.
                None if function[write.value].uniform && !is_constant(function, write.value) => {
                    let undefined = self.undefined(function);
                    self.merge(function, undefined, write)
                }
                None => write.value,
                Some(old) => self.merge(function, old, write),
            };
            let index = self.sites_up_to(block) - 1;
            self.sites[index].written = Some(mask);
        }
    }

    fn sites_up_to(&self, block: BlockId) -> usize {
        self.sites.partition_point(|site| self.cfg.rank(site.block) <= self.cfg.rank(block))
    }

    /// The variable at the end of `block`, unless nothing has written it by then.
    pub fn at_end(&mut self, function: &mut Function, block: BlockId) -> Option<Reg> {
        let earlier = if self.cfg.is_reachable(block) { self.sites_up_to(block) } else { 0 };
        let holds = |site: &&mut Site| {
            (site.has_phi || site.written.is_some()) && self.cfg.dominates(site.block, block)
        };
        let site = self.sites[..earlier].iter_mut().rfind(holds)?;
        if site.written.is_none() && site.phi.is_none() {
            site.phi = Some(function.add_reg(Ty::S1));
            self.unbuilt.extend(site.phi.map(|phi| (site.block, phi)));
        }
        site.written.or(site.phi)
    }

    /// `old`, with the active lanes of `write`.
    pub fn merge(&self, function: &mut Function, old: Reg, write: Write) -> Reg {
        if old == write.value {
            return old;
        }
        let mask = function.add_reg(Ty::S1);
        self.insert(
            function,
            write.at,
            op::G_LANE_MERGE,
            &[Operand::write(mask), Operand::read(old), Operand::read(write.value)],
        );
        mask
    }

    /// Builds the phis that the variable has turned out to need.
    pub fn finish(&mut self, function: &mut Function) {
        let mut operands = Vec::new();
        while let Some((block, phi)) = self.unbuilt.pop() {
            operands.clear();
            operands.push(Operand::write(phi));
            for &pred in self.cfg.preds(block) {
                let value = self.at_end(function, pred).unwrap_or_else(|| self.undefined(function));
                operands.extend([Operand::read(value), Operand::Block(pred)]);
            }
            self.insert(function, start_of(function, block), op::G_PHI, &operands);
        }
    }

    fn undefined(&mut self, function: &mut Function) -> Reg {
        if let Some(known) = self.undefined {
            return known;
        }
        let reg = function.add_reg(Ty::S1);
        self.insert(
            function,
            start_of(function, function.layout[0]),
            op::G_IMPLICIT_DEF,
            &[Operand::write(reg)],
        );
        *self.undefined.insert(reg)
    }

    fn insert(&self, function: &mut Function, at: Point, opcode: Opcode, operands: &[Operand]) {
        let inst = function.insert(at, opcode, operands);
        function[inst].source = self.source;
    }
}

fn start_of(function: &Function, block: BlockId) -> Point {
    function[block].first().map_or(Point::End(block), Point::Before)
}
