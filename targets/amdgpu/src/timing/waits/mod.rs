//! Waits for each memory operation just before its registers are needed.
//!
//! The hardware counts the operations that are outstanding. Where those of a counter end in order, one has ended once no more
//! are outstanding than have begun after it. Otherwise only a count of 0 tells.

mod walk;

pub use walk::run;

use crate::finish::expand::Step;
use crate::registers::ChipRegisters;
use crate::rules::Exports;
use crate::wave::{build, physical, read};
use serde::Deserialize;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;
use tinsel_engine::mir::{Function, InstId, Operand, UnitMap};
use tinsel_engine::tables::{InstructionSet, Opcode, PhysReg, SetId};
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
    Writable,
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
    passed_by: Option<SetId>,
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
    awaited_at_once: SetId,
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
    /// The kinds that have a `passed_by`: the bit of each, that set, and its counter.
    passable: Vec<(u32, SetId, usize)>,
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
            let of_kinds = kinds.iter().flat_map(|kind| kind.0.passed_by.into_iter().chain([kind.0.ops]));
            sets.chain(of_kinds).for_each(|set| special |= &cx.tables[set]);
            let passable = kinds.iter().enumerate().filter_map(|(index, kind)| Some((1 << index, kind.0.passed_by?, kind.1))).collect();
            let chip = ChipRegisters::of(cx, names)?;
            let vectors = chip.vgprs.first_unit..chip.agprs.first_unit + chip.agprs.count;
            Ok(Model { counters, kinds, waiters, facts, special, passable, units: cx.units()?, vectors })
        })
    }

    fn counter(&self, name: &str) -> Option<usize> {
        self.counters.iter().position(|it| it.name == name)
    }

    /// The limits that `inst` states, if it is a wait.
    fn limits_of(&self, function: &Function, inst: InstId) -> Option<Limits> {
        let waiter = self.waiters.iter().find(|it| it.opcode == function[inst].opcode())?;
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

/// Makes one wait of `inst` and the waits just before it.
pub fn merge_with_previous(cx: &mut Context<'_>, names: &Exports, inst: InstId) -> PassResult {
    let (model, function) = (Model::of(cx, names)?, &*cx.function);
    let back =
        std::iter::successors(Some(inst).filter(|&it| !function[it].is_erased()), |&it| function[it].prev());
    let run: Vec<_> = back.map_while(|it| Some((it, model.limits_of(function, it)?))).collect();
    if run.len() > 1 {
        cx.build_for(inst);
        build_waits(
            cx,
            &model,
            std::array::from_fn(|counter| run.iter().fold(ANY, |least, it| least.min(it.1[counter]))),
        );
        run.into_iter().for_each(|it| cx.function.erase(it.0));
    }
    Ok(())
}

fn build_waits(cx: &mut Context, model: &Model, mut limits: Limits) {
    for waiter in model.waiters.iter() {
        if limits == NO_WAIT {
            return;
        }
        let counters: SmallVec<[_; 4]> = waiter.fields.iter().map(|field| model.counter(&field.0)).collect();
        let own = || counters.iter().map(|counter| counter.map_or(ANY, |counter| limits[counter]));
        let waited = own().filter(|&limit| limit != ANY).count();
        if waited == 0 || waiter.needs_all && waited < waiter.fields.len() {
            continue;
        }
        let placed = |(limit, &(_, at, size, from)): (u8, &(String, u8, u8, u8))| {
            (i64::from(limit) >> from & ((1_i64 << size) - 1)) << at
        };
        let bits = Operand::Imm(own().zip(&waiter.fields).map(placed).sum());
        let operands: SmallVec<[_; 2]> = waiter.registers.iter().map(|&it| read(it)).chain([bits]).collect();
        build(cx, waiter.opcode, &operands);
        counters.into_iter().flatten().for_each(|counter| limits[counter] = ANY);
    }
}
