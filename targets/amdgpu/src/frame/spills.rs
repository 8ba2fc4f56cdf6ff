//! Moves registers to and from stack slots.

use super::layout::WORD;
use super::{Frame, Site};
use crate::rules::Exports;
use crate::wave::{read, write};
use smallvec::SmallVec;
use tinsel_engine::PassResult;
use tinsel_engine::mir::{
    InstId, MemBase, MemFlags, MemOperand, Operand, Operand::Imm, Point, RegFlags, StackSlot,
};
use tinsel_engine::tables::{PhysKind, PhysReg, Traits, Ty};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Save,
    Restore,
}

/// A load or a store of so many `words`, from `offset` bytes into `slot`.
pub fn slot_access(
    names: &Exports,
    flags: MemFlags,
    slot: StackSlot,
    offset: i64,
    words: usize,
) -> MemOperand {
    MemOperand {
        flags,
        ty: Ty::scalar(32 * words as u32),
        base: MemBase::Stack(slot),
        offset,
        base_align_log2: WORD.ilog2() as u8,
        address_space: names.PRIVATE as u32,
        ..MemOperand::default()
    }
}

impl Frame<'_, '_> {
    /// Builds what the pseudo-instruction `inst` stands for.
    pub(super) fn expand_spill(&mut self, inst: InstId, mut site: Site) -> PassResult {
        let operands = self.cx.function.operands(inst);
        let [Operand::Phys { reg: data, .. }, Operand::Stack(slot), ..] = *operands else {
            return self.cx.give_up(inst, "a spill needs a register and a stack object");
        };
        let offset = operands.get(3).and_then(|it| it.number()).unwrap_or(0);
        let way = if self.cx.traits(inst).contains(Traits::MAY_STORE) { Way::Save } else { Way::Restore };
        let is_agpr = self.chip.agprs.holds(data);
        site.scc_before |= site.scc_after;
        // The pseudo-instruction also names a stack pointer, which means nothing.
        site.named = self.chip.units.set_of([data]);
        site.free -= &site.named;
        if !is_agpr && !self.chip.vgprs.holds(data) {
            self.transfer_scalars(way, &self.words(data), slot, site)
        } else if self.cx.tables.is_in(self.names.WholeWaveSpillOps, self.cx.function[inst].opcode()) {
            self.transfer_all_lanes(way, &[(data, slot, offset)], site)
        } else if is_agpr && !self.facts.memory_takes_agprs {
            self.transfer_agprs(inst, way, data, (slot, offset), site)
        } else {
            self.transfer(way, data, slot, offset, site)
        }
    }

    /// Moves the active lanes of `data`, in as few pieces as there can be.
    pub(super) fn transfer(
        &mut self,
        way: Way,
        data: PhysReg,
        slot: StackSlot,
        offset: i64,
        mut site: Site,
    ) -> PassResult {
        let is_reachable = self.facts.memory_takes_agprs || !self.chip.agprs.holds(data);
        let (PhysKind::Run { file, first, count }, true) = (data.kind(), is_reachable) else {
            let name = self.cx.tables.register_name(data);
            return self.cx.give_up_on_function(format!("`${name}` cannot be moved to the stack here"));
        };
        site.free.remove(self.chip.units.of(data));
        site.named.insert(self.chip.units.of(data));
        let facts = self.facts.clone();
        let opcodes = if way == Way::Save { &facts.stores } else { &facts.loads };
        let step = if facts.aligns_tuples && first % 2 == 1 { 1 } else { opcodes.len() };
        for done in (0..usize::from(count)).step_by(step) {
            let words = step.min(usize::from(count) - done);
            let piece = PhysReg::new(PhysKind::Run { file, first: first + done as u16, count: words as u8 });
            let offset = offset + done as i64 * WORD;
            let moved = match way {
                Way::Save => self.read_at(&site, piece),
                Way::Restore => write(piece),
            };
            let mut operands: SmallVec<[Operand; 8]> = SmallVec::from_slice(&[moved, Operand::Stack(slot)]);
            if !self.is_flat {
                operands.extend([read(self.descriptor), Imm(0)]);
            }
            operands.push(Imm(offset));
            operands.resize(self.cx.tables.signature(opcodes[words - 1]).operands.len(), Imm(0));
            if way == Way::Save && piece != data && self.has(&site.live, data) {
                // Some words of a tuple may have no value.
                operands.push(Operand::physical(data, RegFlags::IMPLICIT));
            }
            let inst = self.emit(opcodes[words - 1], &operands);
            let flags = if way == Way::Save { MemFlags::STORE } else { MemFlags::LOAD };
            let access = slot_access(self.names, flags, slot, offset, words);
            self.cx.function[inst].memory = self.cx.function.add_memory(&[access]);
            let resume = std::mem::replace(&mut self.cx.at, Point::Before(inst));
            self.eliminate(inst, site)?;
            self.cx.at = resume;
        }
        Ok(())
    }

    /// A read of `register`, which may hold no value at `site`.
    fn read_at(&self, site: &Site, register: PhysReg) -> Operand {
        Operand::physical(
            register,
            if self.has(&site.live, register) { RegFlags::empty() } else { RegFlags::UNDEF },
        )
    }

    /// Moves all lanes of each register, at an offset within its slot.
    pub(super) fn transfer_all_lanes(
        &mut self,
        way: Way,
        all: &[(PhysReg, StackSlot, i64)],
        mut site: Site,
    ) -> PassResult {
        if all.is_empty() {
            return Ok(());
        }
        let kept = self.enter_all_lanes(&mut site);
        self.for_all_lanes(kept.is_some(), &site, |this, site| {
            all.iter().try_for_each(|&(data, slot, offset)| this.transfer(way, data, slot, offset, site))
        })?;
        self.leave_all_lanes(kept);
        Ok(())
    }

    /// Where memory instructions cannot name an AGPR, each word goes through a VGPR.
    fn transfer_agprs(
        &mut self,
        inst: InstId,
        way: Way,
        data: PhysReg,
        (slot, offset): (StackSlot, i64),
        mut site: Site,
    ) -> PassResult {
        let between = match crate::registers::stated(self.cx, "vgprForAGPRCopy") {
            Some(stated) => stated,
            None => self.vgpr_for(inst, &mut site)?,
        };
        site.live.insert(self.chip.units.of(between));
        for (word, offset) in self.words(data).into_iter().zip((offset..).step_by(WORD as usize)) {
            if way == Way::Save {
                let whole = Operand::physical(data, self.read_at(&site, data).flags() | RegFlags::IMPLICIT);
                self.emit(
                    self.names.V_ACCVGPR_READ_B32_e64,
                    &[write(between), self.read_at(&site, word), whole],
                );
            }
            self.transfer(way, between, slot, offset, site)?;
            if way == Way::Restore {
                self.emit(self.names.V_ACCVGPR_WRITE_B32_e64, &[write(word), read(between)]);
            }
        }
        Ok(())
    }

    /// Moves each of `words` to or from its own lane of `lanes`, from the first lane on.
    pub(super) fn transfer_to_lanes(&mut self, way: Way, words: &[PhysReg], lanes: PhysReg, site: &Site) {
        for (&word, lane) in words.iter().zip(0..) {
            match way {
                Way::Save => {
                    let old = if lane == 0 { self.read_at(site, lanes) } else { read(lanes) };
                    self.emit(
                        self.names.V_WRITELANE_B32,
                        &[write(lanes), self.read_at(site, word), Imm(lane), old],
                    )
                }
                Way::Restore => self.emit(self.names.V_READLANE_B32, &[write(word), read(lanes), Imm(lane)]),
            };
        }
    }

    /// Scalar registers reach memory through the lanes of a VGPR. Even a dead one may have values in inactive lanes, so
    /// it is set aside meanwhile.
    pub(super) fn transfer_scalars(
        &mut self,
        way: Way,
        words: &[PhysReg],
        slot: StackSlot,
        mut site: Site,
    ) -> PassResult {
        site.free -= &self.chip.units.set_of(words.iter().copied());
        let Some((lanes, spare)) = self.victim(&mut site) else {
            return self
                .cx
                .give_up_on_function("no vector register is left to spill scalar registers through");
        };
        let kept = self.enter_all_lanes(&mut site);
        let whole = |this: &mut Self, way, slot, site: &Site| {
            this.for_all_lanes(kept.is_some(), site, |this, site| this.transfer(way, lanes, slot, 0, site))
        };
        whole(self, Way::Save, spare, &site)?;
        if way == Way::Save {
            self.transfer_to_lanes(way, words, lanes, &site);
        }
        site.live.insert(self.chip.units.of(lanes));
        whole(self, way, slot, &site)?;
        if way == Way::Restore {
            self.transfer_to_lanes(way, words, lanes, &site);
        }
        whole(self, Way::Restore, spare, &site)?;
        self.leave_all_lanes(kept);
        Ok(())
    }
}
