//! Waits for each memory operation just before its registers are needed.
//!
//! The hardware counts the operations that are outstanding. Where those of a counter end in order, one has ended once no more
//! are outstanding than have begun after it. Otherwise only a count of 0 tells.

use super::{Pending, settle};
use crate::finish::expand::Step;
use crate::registers::{self, ChipRegisters};
use crate::rules::Exports;
use crate::wave::{build, physical, read};
use serde::Deserialize;
use std::ops::Range;
use std::sync::Arc;
use tinsel_engine::mir::{BlockId, Function, InstId, Operand, Point, RegFlags, UnitMap, Units};
use tinsel_engine::tables::{InstructionSet, Opcode, PhysReg, SetId, Tables};
use tinsel_engine::{Context, PassResult};

const COUNTERS: usize = 8;
/// For each counter, how many operations may be outstanding.
type Limits = [u8; COUNTERS];
const ANY: u8 = u8::MAX;
const NO_WAIT: Limits = [ANY; COUNTERS];

// `rules/amdgpu/late/counters.tin` explains these.
#[derive(Deserialize)]
struct Counter {
    name: String,
    most: u8,
    drained: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum When {
    All,
    Flat,
    NotFlat,
    Region,
}

#[derive(Deserialize)]
struct Counted {
    ops: SetId,
    counter: String,
    /// 0 for any order, and less than 0 if another record counts the operation.
    queue: i8,
    when: When,
    awaited_as: i64,
    holds_inputs: bool,
    holds: Option<PhysReg>,
    writes_in_order: bool,
    drained: bool,
}

#[derive(Deserialize)]
struct Waiter {
    opcode: Opcode,
    fields: Vec<(String, u8, u8, u8)>,
    registers: Vec<PhysReg>,
    needs_all: bool,
}

#[derive(Deserialize)]
struct Facts {
    own_wait: SetId,
    reads_lds: SetId,
    lds_token: PhysReg,
    drains: SetId,
    calls: SetId,
    follows_loads: SetId,
    spoiled_branches: Option<SetId>,
    refresh_vcc: Step,
}

/// One chip's counters, with names resolved.
struct Model {
    counters: Arc<Vec<Counter>>,
    /// Each kind of operation, with its counter.
    kinds: Vec<(Counted, usize)>,
    waiters: Arc<Vec<Waiter>>,
    facts: Arc<Facts>,
    /// The instructions that are counted or that wait for more than their registers.
    special: InstructionSet,
    units: Arc<UnitMap>,
    vectors: Range<usize>,
}

impl Model {
    fn of(cx: &Context, names: &Exports) -> PassResult<Arc<Model>> {
        cx.subtarget.derived(|| {
            let (counters, facts) = (cx.read::<Vec<Counter>>(names.Counter)?, cx.read::<Facts>(names.Waiting)?);
            let counted: Vec<Counted> = cx.tables.read(names.Counted, cx.subtarget).or_else(|error| cx.give_up_on_function(error.to_string()))?;
            let with_counter = |kind: Counted| counters.iter().position(|it| it.name == kind.counter).map(|counter| (kind, counter));
            let kinds: Option<Vec<_>> = counted.into_iter().map(with_counter).collect();
            let Some(kinds) = kinds.filter(|kinds| kinds.len() <= 32 && counters.len() <= COUNTERS) else {
                return cx.give_up_on_function("the rules have too many counters or kinds of `Counted`, or name a counter that is not there");
            };
            let waiters = cx.read::<Vec<Waiter>>(names.Waiter)?;
            let sets = [facts.reads_lds, facts.drains, facts.calls, facts.follows_loads].into_iter().chain(facts.spoiled_branches);
            let mut special: InstructionSet = waiters.iter().map(|it| it.opcode).chain([names.SI_AWAIT]).collect();
            sets.chain(kinds.iter().map(|kind| kind.0.ops)).for_each(|set| special |= &cx.tables[set]);
            let chip = ChipRegisters::of(cx, names)?;
            let vectors = chip.vgprs.first_unit..chip.agprs.first_unit + chip.agprs.count;
            Ok(Model { counters, kinds, waiters, facts, special, units: cx.units()?, vectors })
        })
    }

    fn counter(&self, name: &str) -> Option<usize> {
        self.counters.iter().position(|it| it.name == name)
    }

    /// The limits that `inst` states, if it is a wait.
    fn limits_of(&self, function: &Function, inst: InstId) -> Option<Limits> {
        let waiter = self.waiters.iter().find(|it| it.opcode == function[inst].opcode)?;
        let (registers, rest) = function.operands(inst).split_at_checked(waiter.registers.len())?;
        let is_plain =
            registers.iter().zip(&waiter.registers).all(|(&operand, &it)| physical(operand) == Some(it));
        let (bits, mut limits) = (rest.first()?.number().filter(|_| is_plain)?, NO_WAIT);
        for (name, at, size, from) in &waiter.fields {
            let limit = &mut limits[self.counter(name)?];
            *limit = if *from == 0 { 0 } else { *limit } | ((bits >> at & ((1 << size) - 1)) as u8) << from;
        }
        limits.iter_mut().zip(self.counters.iter()).filter(|it| *it.0 > it.1.most).for_each(|it| *it.0 = ANY);
        Some(limits)
    }

    /// A bit for each kind of operation that passes `test`.
    fn kinds(&self, test: impl Fn(&Counted, usize) -> bool) -> u32 {
        self.kinds
            .iter()
            .enumerate()
            .filter(|(_, kind)| test(&kind.0, kind.1))
            .map(|(index, _)| 1 << index)
            .sum()
    }

    /// Whether the operations of `counter` that are among the `begun` kinds end in order.
    fn is_in_order(&self, begun: u32, counter: usize) -> bool {
        let mut queues = self
            .kinds
            .iter()
            .enumerate()
            .filter(|(index, kind)| kind.1 == counter && begun >> index & 1 != 0)
            .map(|it| it.1.0.queue);
        queues.next().is_none_or(|first| first != 0 && queues.all(|queue| queue == first))
    }
}

/// Registers that an operation has yet to write, or to read.
#[derive(Clone, Copy, PartialEq)]
struct Held {
    first: u16,
    end: u16,
    counter: u8,
    /// Its place in [`Model::kinds`].
    kind: u8,
    is_input: bool,
    /// How many operations of the counter have begun since.
    later: u8,
}

#[derive(Clone, Default)]
struct Outstanding {
    held: Vec<Held>,
    /// The units of all of those.
    units: Units,
    /// The kinds of operation that have begun since their counter was last 0.
    begun: u32,
}

impl Pending for Outstanding {
    fn join(&mut self, other: &Outstanding) -> bool {
        let mut is_new = other.begun & !self.begun != 0;
        self.begun |= other.begun;
        self.units |= &other.units;
        for &held in &other.held {
            match self.held.iter_mut().find(|own| Held { later: held.later, ..**own } == held) {
                Some(own) if own.later <= held.later => continue,
                Some(own) => own.later = held.later,
                None => self.held.push(held),
            }
            is_new = true;
        }
        is_new
    }
}

struct Walk<'w> {
    model: &'w Model,
    names: &'w Exports,
    tables: &'w Tables,
    function: &'w Function,
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (model, is_called) = (Model::of(cx, names)?, !registers::is_entry(cx));
    let walk = Walk { model: &model, names, tables: cx.tables, function: cx.function };
    let entry = if is_called { walk.after_other_function() } else { Outstanding::default() };
    let waits = settle(cx.function, entry, |block, outstanding, waits| walk.block(block, outstanding, waits));
    for (inst, mut limits) in waits {
        cx.build_for(inst);
        let opcode = cx.function[inst].opcode;
        if let Some(exports) =
            model.counter("exports").filter(|_| cx.tables.is_in(model.facts.own_wait, opcode))
        {
            let (index, limit) = (
                cx.tables.signature(opcode).operands.len() - 1,
                std::mem::replace(&mut limits[exports], ANY),
            );
            let own = cx.function.operands(inst)[index].number().unwrap_or(0);
            cx.function.set_operand(inst, index, Operand::Imm(own.min(limit.into())));
        }
        build_waits(cx, &model, limits);
        if opcode == names.SI_AWAIT {
            cx.function.erase(inst);
        } else if model.facts.spoiled_branches.is_some_and(|set| cx.tables.is_in(set, opcode)) {
            model.facts.refresh_vcc.build(cx);
        }
    }
    if is_called {
        let entry = cx.function.layout[0];
        cx.at = cx.function[entry].first().map_or(Point::End(entry), Point::Before);
        build_waits(
            cx,
            &model,
            std::array::from_fn(
                |index| if model.counters.get(index).is_some_and(|it| it.drained) { 0 } else { ANY },
            ),
        );
    }
    Ok(())
}

/// Makes one wait of `inst` and the instruction before it, if both are waits.
pub fn merge_with_previous(cx: &mut Context<'_>, names: &Exports, inst: InstId) -> PassResult {
    let model = Model::of(cx, names)?;
    let Some(previous) = cx.function[inst].prev().filter(|_| !cx.function[inst].is_erased()) else {
        return Ok(());
    };
    if let [Some(first), Some(second)] = [previous, inst].map(|it| model.limits_of(cx.function, it)) {
        cx.build_for(inst);
        build_waits(cx, &model, std::array::from_fn(|counter| first[counter].min(second[counter])));
        [previous, inst].into_iter().for_each(|it| cx.function.erase(it));
    }
    Ok(())
}

fn build_waits(cx: &mut Context, model: &Model, mut limits: Limits) {
    for waiter in model.waiters.iter() {
        if limits == NO_WAIT {
            return;
        }
        let limit_of =
            |field: &(String, u8, u8, u8)| model.counter(&field.0).map_or(ANY, |counter| limits[counter]);
        let waited = waiter.fields.iter().filter(|field| limit_of(field) != ANY).count();
        if waited == 0 || waiter.needs_all && waited < waiter.fields.len() {
            continue;
        }
        let bits = waiter
            .fields
            .iter()
            .map(|field| (i64::from(limit_of(field)) >> field.3 & ((1 << field.2) - 1)) << field.1)
            .sum();
        build(
            cx,
            waiter.opcode,
            &waiter.registers.iter().map(|&it| read(it)).chain([Operand::Imm(bits)]).collect::<Vec<_>>(),
        );
        waiter
            .fields
            .iter()
            .filter_map(|field| model.counter(&field.0))
            .for_each(|counter| limits[counter] = ANY);
    }
}

impl Walk<'_> {
    fn after_other_function(&self) -> Outstanding {
        Outstanding {
            begun: self.model.kinds(|_, counter| !self.model.counters[counter].drained),
            ..Default::default()
        }
    }

    fn block(&self, block: BlockId, outstanding: &mut Outstanding, waits: &mut Vec<(InstId, Limits)>) {
        let (model, facts) = (self.model, &*self.model.facts);
        for inst in self.function.insts(block) {
            let (opcode, mut limits) = (self.function[inst].opcode, NO_WAIT);
            let is_special = model.special.contains(opcode);
            let is_in = |set| is_special && self.tables.is_in(set, opcode);
            if !outstanding.held.is_empty() {
                for operand in self.function.operands(inst) {
                    if let Operand::Phys { reg, flags, .. } = *operand
                        && !(flags.contains(RegFlags::IMPLICIT) && is_in(facts.calls))
                    {
                        self.need(
                            outstanding,
                            model.units.of(reg),
                            flags.contains(RegFlags::DEF).then_some(opcode),
                            &mut limits,
                        );
                    }
                }
            }
            if !is_special && limits == NO_WAIT {
                continue;
            }
            let awaited = if opcode == self.names.SI_AWAIT {
                self.function.operands(inst)[0].number().unwrap_or(0)
            } else {
                0
            };
            if is_in(facts.reads_lds) || awaited & self.names.AWAIT_LDS != 0 {
                self.need(outstanding, model.units.of(facts.lds_token), None, &mut limits);
            }
            let (is_spoiled, drains) = (facts.spoiled_branches.is_some_and(is_in), is_in(facts.drains));
            let awaited = awaited | if is_in(facts.follows_loads) { self.names.AWAIT_LOADS } else { 0 };
            if awaited != 0 || drains || is_spoiled {
                for (index, (kind, counter)) in model.kinds.iter().enumerate() {
                    let is_scalar = || self.tables[kind.ops].meets(&self.tables[self.names.ScalarMemoryOps]);
                    let is_wanted = kind.awaited_as & awaited != 0
                        || drains && kind.drained && model.counters[*counter].drained
                        || is_spoiled && is_scalar();
                    if is_wanted && outstanding.begun >> index & 1 != 0 {
                        limits[*counter] = 0;
                    }
                }
            }
            if limits != NO_WAIT {
                self.retire(outstanding, &limits);
            }
            if limits != NO_WAIT || opcode == self.names.SI_AWAIT || is_spoiled {
                // One wait does for a marker and what follows it.
                match waits.last_mut().filter(|last| {
                    self.function[last.0].opcode == self.names.SI_AWAIT
                        && self.function[last.0].next() == Some(inst)
                }) {
                    Some(last) if !self.tables.is_in(facts.own_wait, opcode) => {
                        let earlier = std::mem::replace(&mut last.1, NO_WAIT);
                        waits.push((
                            inst,
                            std::array::from_fn(|counter| earlier[counter].min(limits[counter])),
                        ));
                    }
                    _ => waits.push((inst, limits)),
                }
            }
            if is_in(facts.calls) {
                *outstanding = self.after_other_function();
            } else if let Some(stated) = self.stated_limits(outstanding, inst) {
                self.retire(outstanding, &stated);
            } else if is_special {
                self.begin(outstanding, inst);
            }
        }
    }

    /// What `inst` makes sure of, if it is a wait.
    fn stated_limits(&self, outstanding: &Outstanding, inst: InstId) -> Option<Limits> {
        let limits = self.model.limits_of(self.function, inst)?;
        let tells =
            |counter: usize| limits[counter] == 0 || self.model.is_in_order(outstanding.begun, counter);
        Some(std::array::from_fn(|counter| if tells(counter) { limits[counter] } else { ANY }))
    }

    /// Lowers `limits` so that `units` may be read, or written by `writer`.
    #[inline]
    fn need(
        &self,
        outstanding: &Outstanding,
        units: Range<usize>,
        writer: Option<Opcode>,
        limits: &mut Limits,
    ) {
        if !outstanding.units.has_any(units.clone()) {
            return;
        }
        let overlaps = |held: &&Held| usize::from(held.first) < units.end && units.start < held.end.into();
        let is_in_the_way = |held: &&Held| match (writer, &self.model.kinds[usize::from(held.kind)].0) {
            (Some(opcode), kind) => !(kind.writes_in_order && self.tables.is_in(kind.ops, opcode)),
            (None, _) => !held.is_input,
        };
        for held in outstanding.held.iter().filter(overlaps).filter(is_in_the_way) {
            let counter = usize::from(held.counter);
            let limit = if self.model.is_in_order(outstanding.begun, counter) { held.later } else { 0 };
            limits[counter] = limits[counter].min(limit);
        }
    }

    fn retire(&self, outstanding: &mut Outstanding, limits: &Limits) {
        outstanding.begun &= !self.model.kinds(|_, counter| limits[counter] == 0);
        outstanding.held.retain(|held| held.later < limits[usize::from(held.counter)]);
        outstanding.units = Units::default();
        outstanding.held.iter().for_each(|held| outstanding.units.insert(held.first.into()..held.end.into()));
    }

    fn begin(&self, outstanding: &mut Outstanding, inst: InstId) {
        let (model, function, opcode) = (self.model, self.function, self.function[inst].opcode);
        let reaches =
            |space: i64| function.memory(inst).iter().any(|it| i64::from(it.address_space) == space);
        let is_flat = || function.memory(inst).is_empty() || reaches(self.names.FLAT);
        for (index, (kind, counter)) in
            model.kinds.iter().enumerate().filter(|it| self.tables.is_in(it.1.0.ops, opcode))
        {
            let applies = match kind.when {
                When::All => true,
                When::Region => reaches(self.names.REGION),
                when => is_flat() == (when == When::Flat),
            };
            if !applies {
                continue;
            }
            if kind.queue >= 0 {
                outstanding.begun |= 1 << index;
                let same = outstanding.held.iter_mut().filter(|held| usize::from(held.counter) == *counter);
                same.for_each(|held| held.later = model.counters[*counter].most.min(held.later + 1));
            }
            let units_of = |operand: &Operand| match *operand {
                Operand::Phys { reg, .. } if operand.is_def() != kind.holds_inputs => {
                    Some(model.units.of(reg))
                        .filter(|units| !kind.holds_inputs || model.vectors.contains(&units.start))
                }
                _ => None,
            };
            for units in function
                .operands(inst)
                .iter()
                .filter_map(units_of)
                .chain(kind.holds.map(|it| model.units.of(it)))
            {
                let held = Held {
                    first: units.start as u16,
                    end: units.end as u16,
                    counter: *counter as u8,
                    kind: index as u8,
                    is_input: kind.holds_inputs,
                    later: 0,
                };
                if outstanding.units.has_any(units.clone()) {
                    outstanding.held.retain(|own| Held { later: 0, ..*own } != held);
                }
                outstanding.held.push(held);
                outstanding.units.insert(units);
            }
        }
    }
}
