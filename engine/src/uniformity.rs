//! Which values are the same in all lanes that compute them together.
//!
//! Everything starts uniform, and only ever turns divergent. One walk looks at each instruction. One that
//! stays uniform is put on the list of each thing that could still change that: an input, a cycle that an
//! input comes out of, or a branch. So no instruction is looked at twice, and divergent code costs no lists.
//!
//! In a function with an irreducible cycle, one divergent branch makes every block a join and every cycle
//! one with a divergent exit. Structurized code has no such cycle.

mod joins;
mod lists;
mod report;
mod rules;
mod sources;

pub use lists::Lists;
pub use sources::{incoming, is_constant, is_phi, is_undefined};

use joins::{Effect, Joins};
use tinsel_mir::{BlockId, Cfg, CycleId, Cycles, Function, InstId, Operand, Reg, RegFlags};
use tinsel_tables::{Divergence, Tables, Traits, op};

/// What the analysis found about control flow. Values are in [`RegInfo::uniform`](tinsel_mir::RegInfo).
#[derive(Clone, Debug)]
pub struct Uniformity {
    branches: Vec<bool>,
    exits: Vec<bool>,
    wave_state: Vec<bool>,
}

impl Uniformity {
    /// Whether lanes may go different ways at the end of `block`.
    #[inline]
    pub fn has_divergent_branch(&self, block: BlockId) -> bool {
        self.branches[block.index()]
    }

    /// Whether lanes may leave `cycle` in different iterations.
    #[inline]
    pub fn has_divergent_exit(&self, cycle: CycleId) -> bool {
        self.exits[cycle.index()]
    }

    /// Whether `reg` describes the wave's control flow: a [`Traits::WAVE_STATE`] result, or a phi or copy of one.
    #[inline]
    pub fn is_wave_state(&self, reg: Reg) -> bool {
        self.wave_state.get(reg.index()) == Some(&true)
    }

    /// Whether it matters to `user` in which iteration of a cycle `value` was computed.
    pub(crate) fn depends_on_iteration(&self, function: &Function, value: Reg, user: InstId) -> bool {
        let is_carrier = (is_phi(function[user].opcode()) || function[user].opcode() == op::COPY)
            && function.operands(user)[0].reg().is_some_and(|result| self.is_wave_state(result));
        !(is_carrier
            || self.is_wave_state(value)
            || is_constant(function, value)
            || is_undefined(function, value))
    }
}

/// Sets [`RegInfo::uniform`](tinsel_mir::RegInfo) on every register of a verified function in SSA.
///
/// `is_source` says whether an instruction's results differ between lanes whatever its inputs are. It is
/// asked at most once about each, and only where that could change the outcome.
pub fn analyze(
    function: &mut Function,
    tables: &Tables,
    cfg: &Cfg,
    cycles: &Cycles,
    is_source: impl FnMut(&Function, InstId) -> bool,
) -> Uniformity {
    analyze_with(function, tables, (cfg, cycles), Scope::Everything(Masks::WaveState), is_source)
}

/// The branches, and all that their conditions are made from. A definition mostly comes before its uses.
pub fn steering(function: &Function, tables: &Tables) -> Vec<InstId> {
    let is_branch = |&inst: &InstId| tables[function[inst].opcode()].traits.contains(Traits::BRANCH);
    let is_last = |&inst: &InstId| tables[function[inst].opcode()].traits.contains(Traits::TERMINATOR);
    let last = function.layout.iter().flat_map(|&block| function.insts_reversed(block).take_while(is_last));
    let (mut found, mut is_found) =
        (Vec::from_iter(last.filter(is_branch)), vec![false; function.inst_count()]);
    let mut next = 0;
    while let Some(&inst) = found.get(next) {
        next += 1;
        let makers = function.inputs(inst).iter().filter_map(|input| function[input.reg()?].def());
        found.extend(makers.filter(|def| !std::mem::replace(&mut is_found[def.index()], true)));
    }
    found.reverse();
    found
}

/// [`analyze`], for only the instructions that [`steering`] has given. It is right about each branch, but not each value.
pub fn analyze_steering(
    function: &mut Function,
    tables: &Tables,
    flow: (&Cfg, &Cycles),
    steering: &[InstId],
    is_source: impl FnMut(&Function, InstId) -> bool,
) -> Uniformity {
    analyze_with(function, tables, flow, Scope::Only(steering), is_source)
}

#[derive(Clone, Copy)]
enum Scope<'s> {
    Everything(Masks),
    Only(&'s [InstId]),
}

/// What the analysis takes the results of [`Traits::WAVE_STATE`] instructions for.
#[derive(Clone, Copy, PartialEq)]
enum Masks {
    /// State of the wave, which stays uniform. A register in a per-lane bank is never uniform.
    WaveState,
    /// Values like any other. Banks do not matter.
    Values,
}

fn analyze_with(
    function: &mut Function,
    tables: &Tables,
    (cfg, cycles): (&Cfg, &Cycles),
    scope: Scope,
    mut is_source: impl FnMut(&Function, InstId) -> bool,
) -> Uniformity {
    let masks = if let Scope::Everything(masks) = scope { masks } else { Masks::WaveState };
    let (blocks, regs) = (function.block_count(), function.reg_count());
    let (wave_state, state_trait) = match masks {
        Masks::WaveState => (sources::find_wave_state(function, tables), Traits::WAVE_STATE),
        Masks::Values => (vec![false; regs], Traits::empty()),
    };
    for (info, &is_state) in function.regs_mut().iter_mut().zip(&wave_state) {
        info.uniform = masks == Masks::Values || is_state || sources::may_be_uniform(tables, info);
    }
    let mut analysis = Analysis {
        function,
        tables,
        cfg,
        cycles,
        found: Uniformity { branches: vec![false; blocks], exits: vec![false; cycles.count()], wave_state },
        state_trait,
        is_join: vec![false; blocks],
        search: Search::NotNeeded,
        on_value: Lists::new(regs),
        on_exit: Lists::new(cycles.count()),
        on_branch: Lists::new(blocks),
        turning: Vec::new(),
        effects: Vec::new(),
    };
    if let Scope::Only(insts) = scope {
        insts.iter().for_each(|&inst| analysis.visit(inst, &mut is_source));
        return analysis.found;
    }
    let unreachable =
        Vec::from_iter(analysis.function.layout.iter().copied().filter(|&it| !cfg.is_reachable(it)));
    for &block in cycles.order().iter().chain(&unreachable) {
        let mut next = analysis.function[block].first();
        while let Some(inst) = next {
            next = analysis.function[inst].next();
            analysis.visit(inst, &mut is_source);
        }
    }
    analysis.found
}

/// The search for joins, which is prepared at the first divergent branch.
enum Search<'a> {
    NotNeeded,
    Ready(Joins<'a>),
    /// The graph is irreducible, and the worst has been assumed.
    Spent,
}

struct Analysis<'a> {
    function: &'a mut Function,
    tables: &'a Tables,
    cfg: &'a Cfg,
    cycles: &'a Cycles,
    found: Uniformity,
    /// What marks the instructions whose results are wave state.
    state_trait: Traits,
    is_join: Vec<bool>,
    search: Search<'a>,
    // The instructions that turn divergent if a register, a cycle's exit or a block's branch does.
    on_value: Lists<InstId>,
    on_exit: Lists<InstId>,
    on_branch: Lists<InstId>,
    turning: Vec<InstId>,
    effects: Vec<Effect>,
}

impl Analysis<'_> {
    #[inline(always)]
    fn visit(&mut self, inst: InstId, is_source: &mut impl FnMut(&Function, InstId) -> bool) {
        if self.is_divergent(inst, is_source) {
            self.turn(inst);
            if !(self.turning.is_empty() && self.effects.is_empty()) {
                self.settle();
            }
        }
    }

    /// Whether `inst` is divergent by what is known so far. If not, it waits for what could make it so.
    #[inline(always)]
    fn is_divergent(&mut self, inst: InstId, is_source: &mut impl FnMut(&Function, InstId) -> bool) -> bool {
        let (function, tables) = (&*self.function, self.tables);
        let opcode = function[inst].opcode();
        let info = &tables[opcode];
        let is_branch = info.traits.contains(Traits::BRANCH);
        let is_state = info.traits.intersects(self.state_trait);
        if !is_branch && (is_state || function[inst].result_count() == 0 && info.is_generic()) {
            return false;
        }
        match info.divergence {
            Divergence::Inherited => {}
            settled => return settled == Divergence::Always,
        }
        let is_divergent_input = |input: &Operand| match *input {
            Operand::Reg { reg, .. } => !function[reg].uniform && !input.is_def(),
            Operand::Phys { reg, flags, .. } => {
                sources::is_divergent_register(function, tables, inst, reg, flags)
            }
            _ => false,
        };
        function.inputs(inst).iter().any(is_divergent_input)
            || opcode == op::COPY && sources::is_divergent_copy(function, tables, inst)
            || is_source(function, inst)
            || self.wait(inst)
    }

    /// Puts `inst` on the lists of what could make it divergent, and tells whether the exit of a cycle already does.
    #[inline(never)]
    fn wait(&mut self, inst: InstId) -> bool {
        let (function, block) = (&*self.function, self.function[inst].block());
        for input in function.inputs(inst).iter().filter_map(|input| input.reg()) {
            self.on_value.push(input.index(), inst);
            let Some(def) = function[input].def() else { continue };
            let mut left = self.cycles.left_between(function[def].block(), block).peekable();
            if left.peek().is_some() && self.found.depends_on_iteration(function, input, inst) {
                for cycle in left {
                    if self.found.has_divergent_exit(cycle) {
                        return true;
                    }
                    self.on_exit.push(cycle.index(), inst);
                }
            }
        }
        false
    }

    /// Makes the results of `inst` divergent, or its branch.
    #[inline(always)]
    fn turn(&mut self, inst: InstId) {
        let (opcode, results) = (self.function[inst].opcode(), self.function[inst].result_count());
        let traits = self.tables[opcode].traits;
        if !traits.intersects(self.state_trait) {
            let (operands, regs) = self.function.operands_and_regs(inst);
            // Only inline assembly and its like write past their results.
            for operand in if results == 0 { operands } else { &operands[..results] } {
                if let Operand::Reg { reg, flags, .. } = *operand
                    && flags.contains(RegFlags::DEF)
                    && std::mem::replace(&mut regs[reg.index()].uniform, false)
                {
                    self.on_value.get(reg.index()).for_each(|user| self.turning.push(user));
                }
            }
        }
        if traits.contains(Traits::BRANCH) {
            self.turn_branch(self.function[inst].block());
        }
    }

    #[inline(never)]
    fn turn_branch(&mut self, block: BlockId) {
        if std::mem::replace(&mut self.found.branches[block.index()], true) || !self.cfg.is_reachable(block) {
            return;
        }
        self.turning.extend(self.on_branch.get(block.index()));
        if matches!(self.search, Search::NotNeeded) {
            if self.cycles.all().all(|cycle| self.cycles.is_reducible(cycle)) {
                self.search = Search::Ready(Joins::new(self.function, self.cfg, self.cycles));
            } else {
                self.effects.extend(self.cfg.order().iter().copied().map(Effect::Join));
                self.effects.extend(self.cycles.all().map(Effect::DivergentExit));
                self.search = Search::Spent;
            }
        }
        if let Search::Ready(joins) = &mut self.search {
            joins.follow(self.function, block, &mut self.effects);
        }
    }

    /// Follows all consequences.
    #[inline(never)]
    fn settle(&mut self) {
        loop {
            while let Some(inst) = self.turning.pop() {
                self.turn(inst);
            }
            match self.effects.pop() {
                None => return,
                Some(Effect::Join(block)) => self.join(block),
                Some(Effect::DivergentExit(cycle)) => {
                    if !std::mem::replace(&mut self.found.exits[cycle.index()], true) {
                        self.turning.extend(self.on_exit.get(cycle.index()));
                    }
                }
            }
        }
    }

    fn join(&mut self, block: BlockId) {
        if std::mem::replace(&mut self.is_join[block.index()], true) {
            return;
        }
        let function = &*self.function;
        let is_exit =
            self.cfg.preds(block).iter().any(|&from| self.cycles.left_between(from, block).next().is_some());
        for phi in function.phis(block) {
            let Some(result) = function.operands(phi)[0].reg() else { continue };
            if !function[result].uniform || self.found.is_wave_state(result) {
                continue;
            }
            let defined = || incoming(function, phi).filter(|&(_, value, _)| !is_undefined(function, value));
            let Some((first, ..)) = defined().next() else { continue };
            let is_first = |(index, ..): (usize, Reg, BlockId)| {
                function.operands(phi)[index] == function.operands(phi)[first]
            };
            if incoming(function, phi).all(is_first) {
                continue;
            }
            // Beside undefined values, one value stays uniform if the wave itself comes by its edge.
            if is_exit
                || !defined().all(is_first)
                || defined()
                    .any(|(.., from)| self.found.has_divergent_branch(from) && self.cfg.is_reachable(from))
            {
                self.turning.push(phi);
            } else {
                defined().for_each(|(.., from)| self.on_branch.push(from.index(), phi));
            }
        }
    }
}
