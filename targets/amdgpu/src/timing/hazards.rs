//! Keeps apart the instructions that the hardware does not, as `rules/amdgpu/late/hazards.tin` lists them.
//!
//! An instruction *opens* a hazard for some registers. That runs out as others are issued, or stays open until its remedy.

mod open;
mod sieve;

use super::{pairs, settle};
use crate::finish::expand::Step;
use crate::registers::{self, ChipRegisters};
use crate::rules::Exports;
use crate::wave::{build, physical};
use open::{Open, Timer};
use serde::Deserialize;
use sieve::Sieve;
use std::ops::Range;
use std::sync::Arc;
use tinsel_engine::mir::{BlockId, Function, InstId, Operand, Point, RegFlags, UnitMap, Units};
use tinsel_engine::tables::{ByOpcode, Opcode, OpcodeKind, PhysKind, PhysReg, SetId, Tables, Traits};
use tinsel_engine::{Context, PassResult};

#[derive(Deserialize)]
struct Touched {
    written: bool,
    files: Vec<String>,
    others: Vec<PhysReg>,
    names: Vec<String>,
    least_words: usize,
    by_pairs: bool,
    #[serde(skip)]
    units: Units,
}

#[derive(Deserialize)]
struct Hazard {
    first: SetId,
    from: Option<Touched>,
    second: Option<SetId>,
    to: Option<Touched>,
    states: u8,
    states_after: Vec<(SetId, u8)>,
    counts: Option<SetId>,
    ended_by: Option<SetId>,
    remedy: Option<Step>,
    remedy_follows: bool,
    name: String,
    within: String,
    inherits: bool,
    is_assumed: bool,
    also_before: Option<SetId>,
    spares_chains: bool,
    is_clause: bool,
    only_with: Option<(String, i64)>,
    /// The position of the hazard that `within` names.
    #[serde(skip)]
    outer: Option<usize>,
}

impl Hazard {
    fn runs_out(&self) -> bool {
        self.states > 0 || !self.states_after.is_empty()
    }
}

/// What one opcode is to the hazards, with a bit for each.
#[derive(Clone, Copy, Default)]
struct Roles {
    first: u64,
    second: u64,
    counts: u64,
    ends: u64,
    /// Those that it may meet, or open another within.
    heeds: u64,
    is_terminator: bool,
}

struct Model {
    hazards: Vec<Hazard>,
    roles: ByOpcode<Roles>,
    /// For each number of states up to [`FORESIGHT`], the hazards that always run out within just so many.
    by_states: [u64; FORESIGHT],
    sieve: Sieve,
    units: Arc<UnitMap>,
}

/// Hazards of up to so many states are opened only if something that heeds them comes in time.
const FORESIGHT: usize = 4;

/// It stands for a hazard that is about no register.
const NO_REGISTER: Range<usize> = Units::CAPACITY - 1..Units::CAPACITY;
const ALL_REGISTERS: Range<usize> = 0..Units::CAPACITY;

fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lowest)
    })
}

impl Model {
    fn of(cx: &Context, names: &Exports) -> PassResult<Arc<Model>> {
        cx.subtarget.derived(|| {
            let (tables, units) = (cx.tables, cx.units()?);
            let mut hazards: Vec<Hazard> = tables
                .read(names.Hazard, cx.subtarget)
                .or_else(|error| cx.give_up_on_function(error.to_string()))?;
            for index in 0..hazards.len() {
                let outer = hazards[..index]
                    .iter()
                    .position(|it| !it.name.is_empty() && it.name == hazards[index].within);
                let hazard = &mut hazards[index];
                if index >= 64 || outer.is_none() != hazard.within.is_empty() {
                    return cx.give_up_on_function(
                        "the rules give the chip more than 64 hazards, or one lies within none before it",
                    );
                }
                hazard.outer = outer;
                for touched in hazard.from.iter_mut().chain(&mut hazard.to) {
                    touched.units = units.set_of(touched.others.iter().copied());
                    for (info, file) in tables
                        .register_files
                        .iter()
                        .zip(0..)
                        .filter(|it| touched.files.contains(&it.0.prefix))
                    {
                        let first = units.of(PhysReg::new(PhysKind::Run { file, first: 0, count: 1 })).start;
                        touched.units.insert(first..first + usize::from(info.count));
                    }
                }
            }
            let (roles, sieve) = (ByOpcode::new(tables), Sieve::new(tables, &units, &hazards));
            let mut model = Model { hazards, roles, by_states: [0; FORESIGHT], sieve, units };
            model.by_states = std::array::from_fn(|less| {
                model.those(|it| usize::from(it.states) == less + 1 && it.states_after.is_empty())
            });
            Ok(model)
        })
    }

    fn those(&self, test: impl Fn(&Hazard) -> bool) -> u64 {
        self.hazards.iter().enumerate().filter(|it| test(it.1)).map(|(index, _)| 1 << index).sum()
    }

    #[inline]
    fn roles(&self, tables: &Tables, opcode: Opcode) -> &Roles {
        self.roles.get_or_init(opcode, || {
            let is_in = |set| tables.is_in(set, opcode);
            let has = |name: &String| tables.signature(opcode).operands.iter().any(|it| it.name == **name);
            // What is not encoded takes no time.
            let is_issued = tables[opcode].kind == OpcodeKind::Target;
            let first =
                self.those(|it| is_in(it.first) && it.only_with.as_ref().is_none_or(|only| has(&only.0)));
            let second = self.those(|it| it.second.is_some_and(is_in) || it.also_before.is_some_and(is_in));
            let outer = bits(first).filter_map(|index| self.hazards[index].outer);
            Roles {
                first,
                second,
                counts: self.those(|it| is_issued && it.runs_out() && it.counts.is_none_or(is_in)),
                ends: self.those(|it| it.ended_by.is_some_and(is_in)),
                heeds: outer.fold(second, |all, outer| all | 1 << outer),
                is_terminator: tables[opcode].traits.intersects(Traits::TERMINATOR | Traits::BRANCH),
            }
        })
    }
}

enum Remedy {
    Nops(u8),
    Of(usize),
}

struct Walk<'w> {
    model: &'w Model,
    names: &'w Exports,
    tables: &'w Tables,
    function: &'w Function,
    /// The hazards that this function can have.
    possible: u64,
    /// For each instruction, those that it need not open.
    needless: Vec<u64>,
}

/// Gives the hazards that the function can have, and for each instruction those that nothing after it will meet in time.
fn foresee(model: &Model, cx: &Context) -> (u64, Vec<u64>) {
    let function = &*cx.function;
    let (mut opened, mut met) = (model.those(|it| it.is_assumed), model.those(|it| it.second.is_none()));
    let mut needless = vec![0; function.inst_count()];
    // Before the first block that is branched back to, only what comes later in the layout can follow.
    let mut places = vec![usize::MAX; function.block_count()];
    let mut first_repeated = usize::MAX;
    for (place, &block) in function.layout.iter().enumerate() {
        places[block.index()] = place;
        first_repeated =
            function[block].successors.iter().fold(first_repeated, |it, to| it.min(places[to.to.index()]));
    }
    for (place, &block) in function.layout.iter().enumerate().rev() {
        let may_be_needless = if place < first_repeated { u64::MAX } else { 0 };
        // For each number of states, the hazards that something heeds before more than so many have passed.
        let mut near = [u64::MAX; FORESIGHT];
        for inst in function.insts_reversed(block) {
            let roles = model.roles(cx.tables, function[inst].opcode());
            let unmet = may_be_needless & !met;
            (opened, met) = (opened | roles.first, met | roles.heeds);
            if roles.is_terminator {
                near = [u64::MAX; FORESIGHT];
                continue;
            }
            needless[inst.index()] =
                model.by_states.iter().zip(near).fold(unmet, |all, (these, near)| all | these & !near);
            let counts = if function[inst].bundled { 0 } else { roles.counts };
            near = std::array::from_fn(|states| {
                let sooner = states.checked_sub(1).map_or(0, |fewer| near[fewer]);
                roles.heeds | near[states] & !counts | sooner & counts
            });
        }
    }
    (opened & met, needless)
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (model, tables) = (Model::of(cx, names)?, cx.tables);
    let (possible, needless) = foresee(&model, cx);
    let walk = Walk { model: &model, names, tables, function: cx.function, possible, needless };
    let mut entry = Open::default();
    if !registers::is_entry(cx) {
        walk.assume(&mut entry);
    }
    let remedies = if walk.possible == 0 {
        Vec::new()
    } else {
        settle(cx.function, entry, |block, open, list| walk.block(block, open, list))
    };
    let longest = cx.subtarget.value(names.LONGEST_NOP);
    for (inst, remedy) in remedies {
        cx.build_for(inst);
        match remedy {
            Remedy::Nops(states) => {
                for left in (1..=i64::from(states)).rev().step_by(longest as usize) {
                    build(cx, names.S_NOP, &[Operand::Imm(left.min(longest) - 1)]);
                }
            }
            Remedy::Of(hazard) => {
                let hazard = &model.hazards[hazard];
                cx.at = if hazard.remedy_follows { cx.function.after(inst) } else { Point::Before(inst) };
                if let Some(step) = &hazard.remedy {
                    let wait = step.build(cx);
                    merge_with_previous(cx.function, names, wait);
                }
            }
        }
    }
    if cx.subtarget.has(names.SHIFT_NEEDS_NEXT_BLOCK) {
        claim_next_blocks(cx, names)?;
    }
    Ok(())
}

/// Two waits for results in a row are one, which has the lower limit in each field. The remedies' limits are 0 or all ones.
fn merge_with_previous(function: &mut Function, names: &Exports, wait: InstId) {
    let limits = |inst: InstId| {
        (function[inst].opcode() == names.S_WAITCNT_DEPCTR).then(|| function.operands(inst)[0].number())?
    };
    if let Some(previous) = function[wait].prev()
        && let Some((earlier, own)) = limits(previous).zip(limits(wait))
    {
        function.set_operand(previous, 0, Operand::Imm(earlier & own));
        function.erase(wait);
    }
}

/// Lets each 64-bit shift name the register after its amount, so that the wave gets that one too.
fn claim_next_blocks(cx: &mut Context, names: &Exports) -> PassResult {
    let chip = ChipRegisters::of(cx, names)?;
    for shift in cx
        .function
        .all_insts()
        .filter(|&inst| cx.tables.is_in(names.WideShifts, cx.function[inst].opcode()))
        .collect::<Vec<_>>()
    {
        if let Some(PhysKind::Run { file, first, .. }) =
            physical(cx.function.operands(shift)[1]).map(PhysReg::kind)
            && file == chip.vgprs.index
            && usize::from(first + 1).is_multiple_of(chip.limits.vgpr_granule)
        {
            let next = Operand::physical(
                chip.vgprs.run(usize::from(first) + 1, 1),
                RegFlags::IMPLICIT | RegFlags::UNDEF,
            );
            let operands = [cx.function.operands(shift), &[next]].concat();
            cx.function.set_operands(shift, &operands);
        }
    }
    Ok(())
}

impl Walk<'_> {
    fn assume(&self, open: &mut Open) {
        bits(self.model.those(|it| it.is_assumed))
            .for_each(|hazard| open.lasting(hazard).insert(ALL_REGISTERS));
    }

    /// The registers of `inst` that `touched` picks.
    #[inline(always)]
    fn ranges(&self, inst: InstId, touched: &Touched) -> impl Iterator<Item = Range<usize>> {
        self.function.operands(inst).iter().enumerate().filter_map(move |(index, operand)| {
            let &Operand::Phys { reg, flags, .. } = operand else { return None };
            if flags.contains(RegFlags::DEF) != touched.written {
                return None;
            }
            let units = self.model.units.of(reg);
            let is_picked = touched.units.contains(units.start)
                && units.len() >= touched.least_words
                && (touched.names.is_empty() || self.is_called(inst, index, &touched.names));
            is_picked.then(|| {
                if touched.by_pairs { units.start & !1..units.end.next_multiple_of(2) } else { units }
            })
        })
    }

    /// Whether operand `index` of `inst` has one of `names`.
    #[inline(never)]
    fn is_called(&self, inst: InstId, index: usize, names: &[String]) -> bool {
        let declared = self.tables.signature(self.function[inst].opcode()).operands.get(index);
        declared.is_some_and(|it| names.iter().any(|name| it.name == **name))
    }

    fn overwrites_own_input(&self, inst: InstId, hazard: &Hazard) -> bool {
        let (Some(from), Some(to)) = (&hazard.from, &hazard.to) else { return false };
        self.ranges(inst, to).any(|written| {
            self.ranges(inst, from).any(|read| read.start < written.end && written.start < read.end)
        })
    }

    /// How many states are missing before `inst`.
    fn missing(&self, open: &Open, index: usize, inst: InstId) -> u8 {
        let (hazard, opcode) = (&self.model.hazards[index], self.function[inst].opcode());
        let is_met_anyway = hazard.also_before.is_some_and(|set| self.tables.is_in(set, opcode))
            || hazard.is_clause && self.overwrites_own_input(inst, hazard);
        let Some(to) = hazard.to.as_ref().filter(|_| !is_met_anyway) else {
            return open.left(index, &ALL_REGISTERS, |_| true);
        };
        let left = |units: &Range<usize>| {
            let is_chained =
                |it: &Timer| it.opcode == opcode && (usize::from(it.first)..it.end.into()) == *units;
            open.left(index, units, |timer| !(hazard.spares_chains && is_chained(timer)))
        };
        self.ranges(inst, to).fold(0, |most, units| most.max(left(&units)))
    }

    /// Calls `found` with the registers for which `inst` opens a hazard.
    fn opened(&self, open: &Open, hazard: &Hazard, inst: InstId, mut found: impl FnMut(Range<usize>)) {
        let has_bits = |(name, mask): &(String, i64)| {
            let index = self
                .tables
                .signature(self.function[inst].opcode())
                .operands
                .iter()
                .position(|it| it.name == **name);
            index
                .and_then(|index| self.function.operands(inst)[index].number())
                .is_some_and(|value| value & mask != 0)
        };
        if hazard.outer.is_some_and(|outer| open.any >> outer & 1 == 0)
            || !hazard.only_with.as_ref().is_none_or(has_bits)
        {
            return;
        } else if hazard.is_clause && self.overwrites_own_input(inst, hazard) {
            return found(ALL_REGISTERS);
        }
        let inherited = hazard.outer.filter(|&outer| hazard.inherits && self.model.hazards[outer].runs_out());
        let mut has_any = false;
        let mut take = |units: Range<usize>| match hazard.outer {
            Some(_) if inherited.is_some() => has_any = true,
            Some(outer) if !hazard.inherits && open.left(outer, &units, |_| true) == 0 => {}
            _ => found(units),
        };
        match &hazard.from {
            Some(from) => self.ranges(inst, from).for_each(take),
            None => take(NO_REGISTER),
        }
        if let Some(outer) = inherited.filter(|_| has_any) {
            let timers = open.timers.iter().filter(|it| usize::from(it.hazard) == outer);
            timers.for_each(|it| found(it.first.into()..it.end.into()));
        }
    }

    /// Closes what the remedy of `hazard` at `inst` ends. One that follows is good only for the registers of `inst`.
    fn mend(&self, open: &mut Open, hazard: &Hazard, inst: InstId) {
        match hazard.to.as_ref().filter(|_| hazard.remedy_follows) {
            None => {
                open.close(self.model.those(|other| other.remedy == hazard.remedy && !other.remedy_follows))
            }
            Some(to) => {
                for (_, units) in open.lasting.iter_mut().filter(|it| self.model.hazards[it.0].remedy_follows)
                {
                    self.ranges(inst, to).for_each(|range| units.remove(range));
                }
            }
        }
    }

    fn block(&self, block: BlockId, open: &mut Open, remedies: &mut Vec<(InstId, Remedy)>) {
        let (hazards, mut has_branched) = (&self.model.hazards, false);
        let mut new = Vec::new();
        let mut next = self.function[block].first();
        while let Some(inst) = next {
            let (opcode, partner) = (self.function[inst].opcode(), pairs::partner(self.function, inst));
            let (roles, mut nops) = (self.model.roles(self.tables, opcode), 0);
            let last = partner.unwrap_or(inst);
            let opens = self.possible & !self.needless[last.index()];
            next = self.function[last].next();
            let is_plain = partner.is_none() && !roles.is_terminator && opcode != self.names.SI_CALL;
            if is_plain
                && roles.first & opens == 0
                && (roles.second | roles.counts | roles.ends) & open.any == 0
            {
                continue;
            }
            // The halves of a pair are one instruction to the hardware.
            let sifted = |half: InstId, roles: &Roles| {
                let (first, second) = (roles.first & opens, roles.second & open.any);
                (half, self.model.sieve.sift(self.function.operands(half), first, second))
            };
            let own = sifted(inst, roles);
            let partner =
                partner.map(|it| sifted(it, self.model.roles(self.tables, self.function[it].opcode())));
            let halves = || std::iter::once(own).chain(partner);
            for (half, (_, second)) in halves() {
                for index in bits(second & open.any) {
                    let (hazard, missing) = (&hazards[index], self.missing(open, index, half));
                    if missing > 0 && hazard.remedy.is_some() {
                        remedies.push((if hazard.remedy_follows { half } else { inst }, Remedy::Of(index)));
                        self.mend(open, hazard, half);
                    } else {
                        nops = nops.max(missing);
                    }
                }
            }
            if nops > 0 {
                remedies.push((inst, Remedy::Nops(nops)));
                open.pass(self.model.roles(self.tables, self.names.S_NOP).counts, nops);
            }
            for (half, (first, _)) in halves() {
                for index in bits(first) {
                    self.opened(open, &hazards[index], half, |units| new.push((index, units)));
                }
            }
            // What follows a branch does not run on the way that it takes.
            let more = if opcode == self.names.S_NOP {
                self.function.operands(inst)[0].number().unwrap_or(0) as u8 & 7
            } else {
                0
            };
            open.pass(if has_branched { 0 } else { roles.counts }, 1 + more);
            has_branched |= self.tables[opcode].traits.contains(Traits::BRANCH);
            open.close(roles.ends);
            for (index, units) in new.drain(..) {
                let hazard = &hazards[index];
                if !hazard.runs_out() {
                    open.lasting(index).insert(units);
                    continue;
                }
                let left = hazard
                    .states_after
                    .iter()
                    .find(|it| self.tables.is_in(it.0, opcode))
                    .map_or(hazard.states, |it| it.1);
                open.timers.push(Timer {
                    hazard: index as u8,
                    left,
                    first: units.start as u16,
                    end: units.end as u16,
                    opcode,
                });
                open.any |= 1 << index;
            }
            if opcode == self.names.SI_CALL {
                self.assume(open);
            }
        }
    }
}
