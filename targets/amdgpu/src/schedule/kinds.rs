//! How freely an instruction may move.

use crate::per_opcode::PerOpcode;
use crate::rules::Exports;
use serde::Deserialize;
use std::sync::Arc;
use tinsel_engine::mir::{InstId, MemFlags, MemOperand, Operand};
use tinsel_engine::tables::{Opcode, SetId, Traits};
use tinsel_engine::{Context, PassResult};

/// How many earlier stores a load is compared with, before it is taken to follow the next.
const STORES_PASSED: usize = 32;

/// The kinds of load, from the quickest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speed {
    Scalar,
    Local,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Only its operands order it.
    Pure,
    Load(Speed),
    /// It keeps its order with all others of this kind.
    Effect,
    /// Nothing passes it.
    Wall,
}

const KINDS: [Kind; 6] = [
    Kind::Pure,
    Kind::Load(Speed::Scalar),
    Kind::Load(Speed::Local),
    Kind::Load(Speed::Vector),
    Kind::Effect,
    Kind::Wall,
];

impl Kind {
    /// Whether it keeps its order with all others that do.
    #[inline]
    pub fn is_fixed(self) -> bool {
        matches!(self, Kind::Effect | Kind::Wall)
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Delays(Vec<(SetId, u8)>);

/// For each opcode, a byte with its place in [`KINDS`], and one with its delay.
struct Known(PerOpcode, Arc<Delays>);

pub struct Kinds<'k> {
    pub names: &'k Exports,
    known: Arc<Known>,
}

impl<'k> Kinds<'k> {
    pub fn new(cx: &Context, names: &'k Exports) -> PassResult<Kinds<'k>> {
        let known = || PassResult::Ok(Known(PerOpcode::new(cx.tables), cx.read(names.RESULT_DELAYS)?));
        Ok(Kinds { names, known: cx.subtarget.derived(known)? })
    }

    /// The kind of `inst` apart from its operands, and how many instructions after it its results are ready.
    #[inline(always)]
    pub fn of(&self, cx: &Context, inst: InstId) -> (Kind, u8) {
        let (Known(known, delays), opcode) = (&*self.known, cx.function[inst].opcode());
        let bits = known.get(opcode, || {
            let kind = kind_of(cx, self.names, opcode);
            let delay =
                delays.0.iter().find(|it| cx.tables.is_in(it.0, opcode)).map_or(1, |it| it.1.min(127));
            u16::from_le_bytes([KINDS.iter().take_while(|&&it| it != kind).count() as u8, delay])
        });
        match bits.to_le_bytes() {
            [0, delay] => (Kind::Pure, delay),
            [kind, delay] => match KINDS[usize::from(kind)] {
                Kind::Load(_) if !cx.function.memory(inst).iter().all(MemOperand::is_plain) => {
                    (Kind::Effect, delay)
                }
                kind => (kind, delay),
            },
        }
    }
}

fn kind_of(cx: &Context, names: &Exports, opcode: Opcode) -> Kind {
    let (tables, traits) = (cx.tables, cx.tables[opcode].traits);
    if !traits.intersects(Traits::TERMINATOR | Traits::SIDE_EFFECTS | Traits::MAY_STORE | Traits::MAY_LOAD) {
        return Kind::Pure;
    }
    match () {
        _ if traits.contains(Traits::TERMINATOR)
            || traits.contains(Traits::SIDE_EFFECTS) && !tables.is_in(names.OrdersMemory, opcode) =>
        {
            Kind::Wall
        }
        _ if traits.intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE) => Kind::Effect,
        _ if tables.is_in(names.ScalarMemoryOps, opcode) => Kind::Load(Speed::Scalar),
        _ if tables.is_in(names.VectorMemoryOps, opcode) => Kind::Load(Speed::Vector),
        _ => Kind::Load(Speed::Local),
    }
}

pub fn is_constant(cx: &Context, load: InstId) -> bool {
    let memory = cx.function.memory(load);
    !memory.is_empty() && memory.iter().all(|it| it.flags.contains(MemFlags::INVARIANT))
}

/// The latest of `effects` that may change what `load` reads.
pub fn floor_of_load(cx: &Context, names: &Exports, load: InstId, effects: &[(u32, InstId)]) -> Option<u32> {
    if is_constant(cx, load) {
        return None;
    }
    let mut earlier = effects.iter().rev().enumerate();
    earlier
        .find(|&(passed, &(_, effect))| passed == STORES_PASSED || may_change(cx, names, effect, load))
        .map(|it| it.1.0)
}

fn may_change(cx: &Context, names: &Exports, effect: InstId, load: InstId) -> bool {
    let function = &*cx.function;
    let ([store], [read]) = (function.memory(effect), function.memory(load)) else {
        return cx.traits(effect).intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE | Traits::MAY_LOAD);
    };
    if !store.is_plain() {
        return true;
    }
    // Any other address space is a view of global memory.
    let own = [names.FLAT, names.LOCAL, names.REGION, names.PRIVATE];
    let [a, b] =
        [store, read].map(|it| Some(i64::from(it.address_space)).filter(|space| own.contains(space)));
    if a != b {
        return a == Some(names.FLAT) || b == Some(names.FLAT);
    }
    let is_unclobbered = i64::from(read.target_flags) & names.NoClobber != 0;
    let is_apart = || {
        let ((at_store, from_store), (at_load, from_load)) = (address(cx, effect)?, address(cx, load)?);
        let [stored, loaded] = [store, read].map(|it| i64::from(it.ty.bits().div_ceil(8)));
        Some(
            at_store == at_load
                && stored > 0
                && loaded > 0
                && (from_store + stored <= from_load || from_load + loaded <= from_store),
        )
    };
    !is_unclobbered && is_apart() != Some(true)
}

/// The registers of an access's address, and the offset from their sum, if it has no other parts.
fn address(cx: &Context, access: InstId) -> Option<([Option<Operand>; 2], i64)> {
    let (declared, operands) =
        (&cx.tables.signature(cx.function[access].opcode()).operands, cx.function.operands(access));
    let named = |name: &str| declared.iter().position(|it| it.name == name).map(|index| operands[index]);
    let offset =
        named("offset").filter(|_| named("srsrc").is_none() && named("soffset").is_none())?.number()?;
    Some(([named("vaddr").or(named("addr")), named("saddr").or(named("sbase"))], offset))
}
