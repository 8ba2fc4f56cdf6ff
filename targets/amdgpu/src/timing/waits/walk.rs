//! Follows the outstanding operations through the code.

use super::{ANY, COUNTERS, Limits, Model, NO_WAIT, When, build_waits};
use crate::registers;
use crate::rules::Exports;
use crate::timing::{Pending, settle};
use std::ops::Range;
use tinsel_engine::mir::{BlockId, Function, InstId, MemFlags, MemOperand, Operand, Point, RegFlags, Units};
use tinsel_engine::tables::{Opcode, Tables, Traits};
use tinsel_engine::{Context, PassResult};

/// The most instructions of a loop whose waits may move before it.
const SHORT_LOOP: usize = 400;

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
    /// For each block that a later one branches back to, the places in the layout from the one to the other.
    loops: Vec<Range<usize>>,
}

fn loops_of(function: &Function) -> Vec<Range<usize>> {
    let (mut loops, mut starts) = (vec![0..0; function.block_count()], vec![None; function.block_count()]);
    for (place, &block) in function.layout.iter().enumerate() {
        starts[block.index()] = Some(place);
        for to in function[block].successors.iter().map(|edge| edge.to.index()) {
            loops[to] = starts[to].map_or(0..0, |start| start..place + 1);
        }
    }
    loops
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (model, is_called) = (Model::of(cx, names)?, !registers::is_entry(cx));
    let walk =
        Walk { model: &model, names, tables: cx.tables, function: cx.function, loops: loops_of(cx.function) };
    let entry = if is_called { walk.after_other_function() } else { Outstanding::default() };
    let waits = settle(cx.function, entry, |block, outstanding, waits| walk.block(block, outstanding, waits));
    for (point, mut limits) in waits {
        let Point::Before(inst) = point else {
            cx.at = point;
            build_waits(cx, &model, limits);
            continue;
        };
        cx.build_for(inst);
        let opcode = cx.function[inst].opcode();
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

impl Walk<'_> {
    fn after_other_function(&self) -> Outstanding {
        Outstanding {
            begun: self.model.kinds(|_, counter| !self.model.counters[counter].drained),
            ..Default::default()
        }
    }

    fn block(&self, block: BlockId, outstanding: &mut Outstanding, waits: &mut Vec<(Point, Limits)>) {
        let (model, facts) = (self.model, &*self.model.facts);
        // What the previous instruction asks to be waited for.
        let mut owed = NO_WAIT;
        for inst in self.function.insts(block) {
            let (opcode, mut limits) = (self.function[inst].opcode(), std::mem::replace(&mut owed, NO_WAIT));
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
            for &(kind, passed_by, counter) in &model.passable {
                if outstanding.begun & kind != 0 && is_in(passed_by) {
                    limits[counter] = 0;
                }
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
                    self.function[inst].prev().is_some_and(|it| {
                        last.0 == Point::Before(it) && self.function[it].opcode() == self.names.SI_AWAIT
                    })
                }) {
                    Some(last) if !self.tables.is_in(facts.own_wait, opcode) => {
                        let earlier = std::mem::replace(&mut last.1, NO_WAIT);
                        waits.push((
                            Point::Before(inst),
                            std::array::from_fn(|counter| earlier[counter].min(limits[counter])),
                        ));
                    }
                    _ => waits.push((Point::Before(inst), limits)),
                }
            }
            if is_in(facts.calls) {
                *outstanding = self.after_other_function();
            } else if let Some(stated) = self.stated_limits(outstanding, inst) {
                self.retire(outstanding, &stated);
            } else if is_special {
                self.begin(outstanding, inst);
                if is_in(facts.awaited_at_once) {
                    let is_busy = |counter| outstanding.begun & model.kinds(|_, own| own == counter) != 0;
                    owed = std::array::from_fn(|counter| if is_busy(counter) { 0 } else { ANY });
                }
            }
        }
        if owed != NO_WAIT {
            self.retire(outstanding, &owed);
            waits.push((Point::End(block), owed));
        }
        if let Some(limits) = self.limits_before_loop(block, outstanding).filter(|it| *it != NO_WAIT) {
            self.retire(outstanding, &limits);
            let ends =
                |&it: &InstId| self.tables[self.function[it].opcode()].traits.contains(Traits::TERMINATOR);
            let branch = self.function.insts_reversed(block).take_while(ends).last();
            waits.push((branch.map_or(Point::End(block), Point::Before), limits));
        }
    }

    /// What to wait for once, if `block` leads into a loop that would wait in each round only for what was loaded before it.
    fn limits_before_loop(&self, block: BlockId, outstanding: &Outstanding) -> Option<Limits> {
        let (model, function) = (self.model, self.function);
        let [edge] = &function[block].successors[..] else { return None };
        let blocks = &function.layout[self.loops[edge.to.index()].clone()];
        let is_vector = |held: &&Held| !held.is_input && model.vectors.contains(&held.first.into());
        if !(1..=SHORT_LOOP).contains(&blocks.len())
            || !outstanding.held.iter().any(|it| is_vector(&it))
            || blocks.contains(&block)
        {
            return None;
        }
        let (mut read, mut own) = (Units::default(), Outstanding::default());
        for (count, inst) in blocks.iter().flat_map(|&it| function.insts(it)).enumerate() {
            if count == SHORT_LOOP {
                return None;
            } else if model.special.contains(function[inst].opcode()) {
                self.begin(&mut own, inst);
            }
            for operand in function.inputs(inst) {
                if let Operand::Phys { reg, .. } = *operand {
                    read.insert(model.units.of(reg));
                }
            }
        }
        let counters_read = |pending: &Outstanding| {
            let mut found = [false; COUNTERS];
            for held in pending.held.iter().filter(is_vector) {
                found[usize::from(held.counter)] |= read.has_any(held.first.into()..held.end.into());
            }
            found
        };
        let (earlier, own) = (counters_read(outstanding), counters_read(&own));
        Some(std::array::from_fn(|counter| if earlier[counter] && !own[counter] { 0 } else { ANY }))
    }

    /// What `inst` makes sure of, if it is a wait.
    fn stated_limits(&self, outstanding: &Outstanding, inst: InstId) -> Option<Limits> {
        let limits = self.model.limits_of(self.function, inst)?;
        let tells =
            |counter: usize| limits[counter] == 0 || self.model.is_in_order(outstanding.begun, counter);
        Some(std::array::from_fn(|counter| if tells(counter) { limits[counter] } else { ANY }))
    }

    /// Lowers `limits` so that `units` may be read, or written by `writer`.
    #[inline(always)]
    fn need(
        &self,
        outstanding: &Outstanding,
        units: Range<usize>,
        writer: Option<Opcode>,
        limits: &mut Limits,
    ) {
        if outstanding.units.has_any(units.clone()) {
            self.need_held(outstanding, units, writer, limits);
        }
    }

    #[inline(never)]
    fn need_held(
        &self,
        outstanding: &Outstanding,
        units: Range<usize>,
        writer: Option<Opcode>,
        limits: &mut Limits,
    ) {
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
        let (model, function, opcode) = (self.model, self.function, self.function[inst].opcode());
        let reaches =
            |space: i64| function.memory(inst).iter().any(|it| i64::from(it.address_space) == space);
        let is_flat = || function.memory(inst).is_empty() || reaches(self.names.FLAT);
        for (index, (kind, counter)) in
            model.kinds.iter().enumerate().filter(|it| self.tables.is_in(it.1.0.ops, opcode))
        {
            let applies = match kind.when {
                When::All => true,
                When::Region => reaches(self.names.REGION),
                When::Writable => {
                    let is_invariant = |it: &MemOperand| it.flags.contains(MemFlags::INVARIANT);
                    let memory = function.memory(inst);
                    memory.is_empty() || reaches(self.names.GLOBAL) && !memory.iter().all(is_invariant)
                }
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
