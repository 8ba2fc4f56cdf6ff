//! Joins two accesses to LDS through one address register into an instruction with two offsets.
//!
//! The later load goes up to the earlier, and the earlier store down to the later, so nothing between may touch their memory.

use super::Folder;
use crate::wave;
use serde::Deserialize;
use smallvec::SmallVec;
use tinsel_engine::mir::{InstId, MemOperand, Operand, RegFlags};
use tinsel_engine::tables::{Opcode, Traits, op};

/// How many instructions may lie between the two, since a value lives that much longer.
const REACH: u32 = 48;
/// How many earlier bases are looked through.
const MOST_BASES: usize = 8;

/// See `rules/amdgpu/late/folds.tin`.
#[derive(Deserialize)]
pub struct Pairing {
    single: Opcode,
    bytes: i64,
    /// Each instruction with the bytes that its offsets count in.
    pairs: Vec<(Opcode, i64)>,
    most_steps: i64,
    add: Opcode,
}

/// An address that has been worked out in this block, before the instruction at `place`.
pub struct Base {
    address: Operand,
    more: i64,
    sum: Operand,
    place: u32,
}

#[derive(Clone, Copy)]
struct Access<'p> {
    inst: InstId,
    place: u32,
    kind: &'p Pairing,
    is_store: bool,
    address: Operand,
    offset: i64,
}

impl Access<'_> {
    /// The instruction for both, what must be added to the address for it, and its offsets.
    fn joined(&self, later: &Access) -> Option<(Opcode, i64, [i64; 2])> {
        if (self.kind.single, self.address) != (later.kind.single, later.address) {
            return None;
        }
        // Neighbours then share a base.
        let (lower, reach) = (self.offset.min(later.offset), self.kind.bytes * (self.kind.most_steps + 1));
        [0, lower - lower % reach].into_iter().find_map(|base| {
            let offsets = [self.offset - base, later.offset - base];
            let fits =
                |step: i64| offsets.iter().all(|it| it % step == 0 && it / step <= self.kind.most_steps);
            let &(opcode, step) = self.kind.pairs.iter().find(|pair| fits(pair.1))?;
            Some((opcode, base, offsets.map(|it| it / step)))
        })
    }

    fn may_overlap(&self, other: &Access) -> bool {
        self.address != other.address
            || self.offset < other.offset + other.kind.bytes && other.offset < self.offset + self.kind.bytes
    }
}

impl<'f> Folder<'f, '_> {
    /// Joins what it can in the current block, and tells whether there was any.
    pub fn join_accesses(&mut self) -> bool {
        let (mut open, mut has_joined) = (SmallVec::<[Access; 16]>::new(), false);
        self.bases.clear();
        let (mut next, mut place) = (self.cx.function[self.block].first(), 0);
        while let Some(inst) = next {
            (next, place) = (self.cx.function[inst].next(), place + 1);
            let (traits, memory) = (self.cx.traits(inst), self.cx.function.memory(inst));
            if !traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE | Traits::SIDE_EFFECTS) {
                continue;
            }
            let may_be_local =
                |it: &MemOperand| [self.names.LOCAL, self.names.FLAT].contains(&it.address_space.into());
            if traits.contains(Traits::SIDE_EFFECTS)
                || memory.is_empty()
                || !memory.iter().all(MemOperand::is_plain)
                || self.cx.tables.is_in(self.names.LoadsIntoLds, self.cx.function[inst].opcode())
            {
                open.clear();
            } else if let Some(access) = self.access(inst, place) {
                open.retain(|earlier| {
                    let is_in_the_way = match (earlier.is_store, access.is_store) {
                        // A later load that joins the earlier one may read anything.
                        (false, is_store) => is_store,
                        (true, _) => earlier.may_overlap(&access),
                    };
                    !is_in_the_way && place - earlier.place <= REACH
                });
                match open.iter().enumerate().find_map(|(at, it)| Some((at, it.joined(&access)?))) {
                    Some((at, joined)) => has_joined |= self.join(open.remove(at), access, joined).is_some(),
                    None => open.push(access),
                }
            } else if memory.iter().any(may_be_local) {
                open.retain(|earlier| !earlier.is_store && !traits.contains(Traits::MAY_STORE));
            }
        }
        has_joined
    }

    fn access(&self, inst: InstId, place: u32) -> Option<Access<'f>> {
        let function = &*self.cx.function;
        let kind = self.forms.pairings.iter().find(|it| it.single == function[inst].opcode())?;
        let (is_store, operands) = (function[inst].result_count() == 0, function.operands(inst));
        let is_aligned = matches!(function.memory(inst), [it] if it.align() >= kind.bytes as u64);
        let address = self.operand(self.words(operands[usize::from(!is_store)])?).filter(|_| is_aligned)?;
        Some(Access { inst, place, kind, is_store, address, offset: operands[2].number()? })
    }

    /// The address of `access` plus `more`, from before that.
    fn base(&mut self, access: Access, more: i64) -> Operand {
        let is_it = |it: &&Base| (it.address, it.more) == (access.address, more) && it.place <= access.place;
        if let Some(known) = self.bases.iter().rev().take(MOST_BASES).find(is_it) {
            return known.sum;
        }
        let [result, sum] = wave::new_register(self.cx.function, self.forms.vgpr_word);
        self.cx.build_for(access.inst);
        let constant =
            wave::define(self.cx, self.names.V_MOV_B32_e32, self.forms.vgpr_word, &[Operand::Imm(more)]);
        let add = wave::build(self.cx, access.kind.add, &[result, constant, access.address]);
        self.fold_sources(add);
        self.bases.push(Base { address: access.address, more, sum, place: access.place });
        sum
    }

    fn join(
        &mut self,
        first: Access,
        second: Access,
        (opcode, base, offsets): (Opcode, i64, [i64; 2]),
    ) -> Option<()> {
        let place = if first.is_store { second.inst } else { first.inst };
        let address = if base == 0 { first.address } else { self.base(first, base) };
        self.cx.build_for(place);
        let (cx, insts, words) = (&mut *self.cx, [first.inst, second.inst], first.kind.bytes as u8 / 4);
        let ([low, high], region) = (offsets.map(Operand::Imm), Operand::Imm(0));
        let memory = cx.function.add_memory(&insts.map(|inst| cx.function.memory(inst)[0]));
        let both = if first.is_store {
            let [a, b] = insts.map(|inst| cx.function.operands(inst)[1]);
            cx.emit(opcode, &[address, a, b, low, high, region])
        } else {
            let class = cx.tables.default_class(cx.subtarget, self.names.vgpr, 64 * u32::from(words))?;
            let halves = [self.forms.subreg(0, words)?, self.forms.subreg(words, words)?];
            let [result, _] = wave::new_register(cx.function, class);
            let both = cx.emit(opcode, &[result, address, low, high, region]);
            for (inst, half) in insts.into_iter().zip(halves) {
                let (reg, flags) = (result.reg()?, RegFlags::empty());
                let half = Operand::Reg { reg, subreg: Some(half), flags, tied: None };
                cx.emit(op::COPY, &[cx.function.operands(inst)[0], half]);
            }
            both
        };
        cx.function[both].memory = memory;
        insts.into_iter().for_each(|inst| cx.function.erase(inst));
        Some(())
    }
}
