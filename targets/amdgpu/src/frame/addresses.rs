//! Replaces a frame index with the address that it stands for.

use super::layout::{LARGEST_OFFSET, Place};
use super::spills::Way;
use super::{Frame, Site};
use crate::wave::{read, write};
use tinsel_engine::PassResult;
use tinsel_engine::mir::{InstId, Operand, Operand::Imm, RegFlags, StackSlot};
use tinsel_engine::tables::{Opcode, OperandKind, PhysReg, Traits};

impl Frame<'_, '_> {
    /// Leaves no frame index in `inst`, before which new code goes.
    pub(super) fn eliminate(&mut self, inst: InstId, mut site: Site) -> PassResult {
        while let Some((index, slot)) = self.first_slot(inst) {
            let place = self.place(slot);
            if self.replace_whole(inst, index, place, &site) {
                break;
            } else if !self.fold_into_access(inst, index, place, &mut site)? {
                let address = self.address_operand(inst, index, place, &mut site)?;
                self.cx.function.set_operand(inst, index, address);
            }
        }
        Ok(())
    }

    /// Builds the result of a move, or of a sum with a constant, straight in its register.
    fn replace_whole(&mut self, inst: InstId, index: usize, mut place: Place, site: &Site) -> bool {
        let (tables, function) = (self.cx.tables, &*self.cx.function);
        let (opcode, operands) = (function[inst].opcode(), function.operands(inst));
        let signature = tables.signature(opcode);
        let is_usual = operands.len()
            == signature.operands.len() + signature.implicit_defs.len() + signature.implicit_uses.len();
        let ([Operand::Phys { reg: result, .. }], true) = (function.results(inst), is_usual) else {
            return false;
        };
        if tables.is_in(self.names.SumOps, opcode) {
            let is_clamped = operands.get(3).is_some_and(|it| it.number().is_some_and(|clamp| clamp != 0));
            let Some(&Imm(more)) = operands.get(3 - index) else { return false };
            place.offset += i64::from(more as i32);
            let needs_flag = site.scc_after && !signature.implicit_defs.is_empty();
            if is_clamped || needs_flag || !(0..LARGEST_OFFSET).contains(&place.offset) {
                return false;
            }
        } else if !tables.is_in(self.names.MoveOps, opcode) {
            return false;
        }
        if self.chip.vgprs.holds(*result) {
            self.vector_address(*result, place);
        } else {
            self.scalar_address(*result, place, site.scc_before);
        }
        self.cx.function.erase(inst);
        true
    }

    /// What can stand for `place` as operand `index` of `inst`.
    fn address_operand(
        &mut self,
        inst: InstId,
        index: usize,
        place: Place,
        site: &mut Site,
    ) -> PassResult<Operand> {
        let kind =
            self.cx.tables.signature(self.cx.function[inst].opcode()).operands.get(index).map(|it| it.kind);
        let (is_scalar, takes_constant) = match kind {
            Some(OperandKind::Register { bank, immediate, ty, .. })
                if ty.bits() <= 32 && !ty.is_none() && index >= self.cx.function[inst].result_count() =>
            {
                (!self.cx.tables[bank].is_per_lane(), immediate)
            }
            Some(OperandKind::Immediate { min, max })
                if place.base.is_none() && (min..=max).contains(&place.offset) =>
            {
                return Ok(Imm(place.offset));
            }
            _ => {
                return self
                    .cx
                    .give_up(inst, format!("operand {index} cannot hold the address of a stack object"));
            }
        };
        let ready = match place.base {
            None => Some(Imm(place.offset)),
            Some(base) => (self.is_flat && place.offset == 0).then_some(read(base)),
        };
        let is_register = |it: &Operand| is_scalar && it.number().is_none();
        if let Some(ready) =
            ready.filter(|it| is_register(it) || takes_constant && self.takes(inst, index, *it))
        {
            return Ok(ready);
        }
        if !is_scalar {
            let register = self.vgpr_for(inst, site)?;
            self.vector_address(register, place);
            return Ok(read(register));
        }
        if let Some(register) = site.take(self.chip.sgprs, 1) {
            self.scalar_address(register, place, site.scc_before);
            return Ok(read(register));
        }
        self.address_in_base(inst, place, site).map(read)
    }

    fn is_inline(&self, value: i64) -> bool {
        self.cx.tables.target.free_immediates.contains(&value)
    }

    /// Whether the ALU instruction `inst` can read the constant or scalar register `new` at `index`, besides its other sources.
    fn takes(&self, inst: InstId, index: usize, new: Operand) -> bool {
        let (tables, names, function) = (self.cx.tables, self.names, &*self.cx.function);
        let opcode = function[inst].opcode();
        let is_scalar = tables.is_in(names.ScalarAluOps, opcode);
        let is_short = tables.is_in(names.ShortVectorOps, opcode);
        if !is_scalar && !tables.is_in(names.PlainVectorOps, opcode)
            || is_short && index > function[inst].result_count()
        {
            return false;
        } else if new.number().is_some_and(|value| self.is_inline(value)) {
            return true;
        }
        let (mut literals, mut scalars) = (0, 0);
        for (index, operand) in function.operands(inst).iter().enumerate().filter(|it| !it.1.is_def()) {
            let kind = tables.signature(opcode).operands.get(index).map(|it| it.kind);
            match *operand {
                Operand::Phys { reg, flags, .. } => {
                    let is_state = flags.contains(RegFlags::IMPLICIT) && tables.is_reserved(reg);
                    scalars += usize::from(!is_state && !self.chip.vgprs.holds(reg));
                }
                Operand::Stack(_) => {}
                Imm(value) if self.is_inline(value) => {}
                _ => literals += usize::from(matches!(kind, Some(OperandKind::Register { .. }))),
            }
        }
        let takes_literal = is_scalar || self.facts.long_forms_take_literals || is_short;
        let is_wide =
            |it: &Operand| matches!(*it, Operand::Phys { reg, .. } if tables.register_bits(reg) > 32);
        let bus = if function.results(inst).first().is_some_and(is_wide) {
            1
        } else {
            self.facts.constant_bus_limit
        };
        (new.number().is_none() || takes_literal && literals == 0) && (is_scalar || literals + scalars < bus)
    }

    pub(super) fn scalar_address(&mut self, to: PhysReg, place: Place, keeps_scc: bool) {
        match place.base {
            None => self.copy(to, Imm(place.offset)),
            Some(base) if self.is_flat => self.add(to, base, place.offset, keeps_scc),
            Some(base) => {
                self.unscale(to, base, keeps_scc);
                self.add(to, to, place.offset, keeps_scc);
            }
        }
    }

    /// Neither SCC nor VCC is written.
    pub(super) fn vector_address(&mut self, to: PhysReg, Place { base, offset }: Place) {
        let (names, shift) = (self.names, Imm(self.scale.ilog2().into()));
        let Some(base) = base else {
            self.emit(names.V_MOV_B32_e32, &[write(to), Imm(offset)]);
            return;
        };
        if offset != 0 && !self.facts.adds_without_carry {
            // The distance from 0, plus a third operand, is a sum without a carry.
            self.emit(names.V_MOV_B32_e32, &[write(to), Imm(offset * self.scale)]);
            self.emit(names.V_SAD_U32_e64, &[write(to), read(base), Imm(0), read(to), Imm(0)]);
            self.emit(names.V_LSHRREV_B32_e64, &[write(to), shift, read(to)]);
        } else if self.is_flat
            && offset != 0
            && (self.is_inline(offset) || self.facts.long_forms_take_literals)
        {
            self.emit(names.V_ADD_U32_e64, &[write(to), Imm(offset), read(base), Imm(0)]);
        } else {
            match self.is_flat {
                true => self.emit(names.V_MOV_B32_e32, &[write(to), read(base)]),
                false => self.emit(names.V_LSHRREV_B32_e64, &[write(to), shift, read(base)]),
            };
            if offset != 0 {
                self.add_literal(to, offset);
            }
        }
    }

    /// Only the short form of the sum takes a literal on every chip.
    fn add_literal(&mut self, register: PhysReg, value: i64) {
        let (tables, long) = (self.cx.tables, self.names.V_ADD_U32_e64);
        let is_it =
            |&short: &Opcode| tables.encodings.get().abbreviation(short).is_some_and(|it| it.long == long);
        let operands = [write(register), Imm(value), Operand::physical(register, RegFlags::KILLED), Imm(0)];
        match tables[self.names.ShortVectorOps].iter().find(is_it) {
            Some(short) => self.emit(short, &operands[..3]),
            None => self.emit(long, &operands),
        };
    }

    /// Whether `base` can hold something else while `inst` runs, and be restored after it.
    pub(super) fn may_displace(&self, inst: InstId, base: PhysReg, site: &Site) -> bool {
        !self.has(&site.named, base) && !self.cx.traits(inst).contains(Traits::TERMINATOR)
    }

    /// With no scalar register free, the frame register itself holds the address while `inst` runs.
    fn address_in_base(&mut self, inst: InstId, place: Place, site: &mut Site) -> PassResult<PhysReg> {
        let Some(base) = place.base.filter(|&base| self.may_displace(inst, base, site)) else {
            return self.cx.give_up(inst, "no scalar register is free for the address of a stack object");
        };
        site.named.insert(self.chip.units.of(base));
        // With no lane active nothing would be computed, and the frame register would be lost.
        let has_active_lane = !self.has(&self.survey.written, self.facts.mask);
        let goes_through_lanes = site.scc_before && !self.is_flat && has_active_lane;
        match goes_through_lanes.then(|| site.take(self.chip.vgprs, 1)).flatten() {
            Some(lanes) => {
                self.vector_address(lanes, place);
                self.emit(self.names.V_READFIRSTLANE_B32, &[write(base), read(lanes)]);
            }
            None => self.scalar_address(base, place, site.scc_before),
        }
        self.after(inst, |this| {
            if !this.is_flat {
                this.emit(this.names.S_MUL_I32, &[write(base), read(base), Imm(this.scale)]);
            }
            this.take_back(base, place.offset * this.scale, site.scc_after);
        });
        Ok(base)
    }

    /// A VGPR that may be written before `inst`: a free one, or else one that waits in memory until after it.
    pub(super) fn vgpr_for(&mut self, inst: InstId, site: &mut Site) -> PassResult<PhysReg> {
        if let Some(free) = site.take(self.chip.vgprs, 1) {
            return Ok(free);
        }
        let ends_block = self.cx.traits(inst).contains(Traits::TERMINATOR);
        let Some((register, slot)) = self.victim(site).filter(|_| !ends_block) else {
            return self.cx.give_up(
                inst,
                "no scalar register is free for an access to the stack, and no vector register",
            );
        };
        let mut inner = site.in_other_lanes(self.chip.vgprs);
        self.transfer(Way::Save, register, slot, 0, inner.before())?;
        // What was free before the instruction may now hold its results.
        inner.free -= &site.named;
        inner.scc_before = site.scc_after;
        self.after(inst, |this| this.transfer(Way::Restore, register, slot, 0, inner))?;
        Ok(register)
    }

    /// A VGPR that the code at `site` does not name, and a slot to keep it in.
    pub(super) fn victim(&mut self, site: &mut Site) -> Option<(PhysReg, StackSlot)> {
        let vgprs = self.chip.vgprs;
        let number =
            (0..self.registers.budget.vgprs).find(|&it| !site.named.has_any(vgprs.units(it..it + 1)))?;
        let slot = self.spare(site.spares_taken)?;
        site.spares_taken += 1;
        site.named.insert(vgprs.units(number..number + 1));
        Some((vgprs.run(number, 1), slot))
    }
}
