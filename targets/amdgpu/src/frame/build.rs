//! Small sequences: scalar arithmetic that can leave SCC alone, and changes of EXEC.

use super::layout::SPARES;
use super::{Frame, Site, pointers};
use crate::registers::{self, File};
use crate::wave::{read, write};
use tinsel_engine::PassResult;
use tinsel_engine::mir::{InstId, Operand, Operand::Imm};
use tinsel_engine::tables::{InstFlags, Opcode, PhysReg};

pub fn flag(word: &str) -> InstFlags {
    InstFlags::named(word).expect("MIR has this flag")
}

impl Site {
    /// Takes the lowest free tuple of `count` registers.
    pub fn take(&mut self, file: File, count: usize) -> Option<PhysReg> {
        let is_free = |first: usize| file.units(first..first + count).all(|unit| self.free.contains(unit));
        let first = (0..file.count / count).map(|index| index * count).find(|&first| is_free(first))?;
        self.free.remove(file.units(first..first + count));
        self.named.insert(file.units(first..first + count));
        Some(file.run(first, count))
    }

    /// The same site for code that runs in other lanes, where no VGPR is free and none can be set aside.
    pub fn in_other_lanes(mut self, vgprs: File) -> Site {
        self.free.remove(vgprs.units(0..vgprs.count));
        Site { spares_taken: SPARES, ..self }
    }

    /// The site for code that goes before the instruction, and ends there.
    pub fn before(self) -> Site {
        Site { scc_after: self.scc_before, ..self }
    }
}

impl Frame<'_, '_> {
    pub(super) fn emit(&mut self, opcode: Opcode, operands: &[Operand]) -> InstId {
        let inst = self.cx.emit(opcode, operands);
        self.cx.function[inst].flags |= self.flags;
        inst
    }

    /// Builds code just after `inst`, and so before any that was built there earlier.
    pub(super) fn after<T>(&mut self, inst: InstId, build: impl FnOnce(&mut Self) -> T) -> T {
        let resume = std::mem::replace(&mut self.cx.at, self.cx.function.after(inst));
        let built = build(self);
        self.cx.at = resume;
        built
    }

    /// The registers of one word that `register` is made of.
    pub(super) fn words(&self, register: PhysReg) -> Vec<PhysReg> {
        self.chip
            .units
            .of(register)
            .filter_map(|unit| self.chip.units.register(self.cx.tables, unit))
            .collect()
    }

    pub(super) fn copy(&mut self, to: PhysReg, from: Operand) {
        if from != read(to) {
            self.emit(self.names.S_MOV_B32, &[write(to), from]);
        }
    }

    /// Adds `amount` to `from`, which is even. SCC can ride through the addition in the lowest bit.
    pub(super) fn add(&mut self, to: PhysReg, from: PhysReg, amount: i64, keeps_scc: bool) {
        let names = self.names;
        if amount == 0 {
            self.copy(to, read(from));
        } else if keeps_scc {
            self.emit(names.S_ADDC_U32, &[write(to), read(from), Imm(amount & !1)]);
            self.unload_scc(to, amount & 1 != 0);
        } else {
            self.emit(names.S_ADD_I32, &[write(to), read(from), Imm(amount)]);
        }
    }

    /// Takes `amount` off `register`, which was even before that was added.
    pub(super) fn take_back(&mut self, register: PhysReg, mut amount: i64, keeps_scc: bool) {
        if keeps_scc && amount & 1 != 0 {
            self.emit(self.names.S_BITSET0_B32, &[write(register), Imm(0), read(register)]);
            amount -= 1;
        }
        self.add(register, register, -amount, keeps_scc);
    }

    /// Moves the lowest bit of `register` to SCC, and sets it to `is_odd`.
    fn unload_scc(&mut self, register: PhysReg, is_odd: bool) {
        self.emit(self.names.S_BITCMP1_B32, &[read(register), Imm(0)]);
        let opcode = if is_odd { self.names.S_BITSET1_B32 } else { self.names.S_BITSET0_B32 };
        self.emit(opcode, &[write(register), Imm(0), read(register)]);
    }

    /// Turns the pointer in `from` into the address of one lane.
    pub(super) fn unscale(&mut self, to: PhysReg, from: PhysReg, keeps_scc: bool) {
        let (names, scale) = (self.names, self.scale);
        if !keeps_scc {
            self.emit(names.S_LSHR_B32, &[write(to), read(from), Imm(scale.ilog2().into())]);
        } else if let Some(multiply_high) = self.facts.multiply_high {
            self.emit(multiply_high, &[write(to), read(from), Imm((1 << 32) / scale)]);
        } else {
            self.emit(names.S_BREV_B32, &[write(to), read(from)]);
            self.emit(names.S_MUL_I32, &[write(to), read(to), Imm(scale)]);
            self.emit(names.S_BREV_B32, &[write(to), read(to)]);
        }
    }

    /// Swaps the active lanes and the others.
    pub(super) fn flip_lanes(&mut self, site: &Site) -> PassResult {
        let is_real = |it: &PhysReg| self.chip.sgprs.holds(*it);
        let stack_pointer = registers::stated(self.cx, pointers::STACK_POINTER).filter(is_real);
        // A kernel's stack pointer holds a value only if the code needs one.
        let even = self.local_base.or(self.zero).or(stack_pointer.filter(|_| self.survey.has_calls));
        let carrier = match (site.scc_before, even) {
            (true, None) => {
                let why =
                    "a spill of all lanes must change EXEC while SCC is live, and no scalar register is free";
                return self.cx.give_up_on_function(why);
            }
            (is_live, even) => even.filter(|_| is_live),
        };
        if let Some(carrier) = carrier {
            self.emit(self.names.S_ADDC_U32, &[write(carrier), read(carrier), Imm(0)]);
        }
        self.emit(self.facts.flip_mask, &[write(self.facts.mask), read(self.facts.mask)]);
        if let Some(carrier) = carrier {
            self.unload_scc(carrier, false);
        }
        Ok(())
    }

    /// Switches all lanes on, if a register is free to keep EXEC in, and gives that.
    pub(super) fn enter_all_lanes(&mut self, site: &mut Site) -> Option<PhysReg> {
        let (mask, count) = (self.facts.mask, self.chip.units.of(self.facts.mask).len());
        let stated = registers::stated(self.cx, "sgprForEXECCopy")
            .filter(|&it| {
                self.chip.units.of(it).len() == count && !self.has(&self.registers.callee_saved, it)
            })
            .filter(|&it| !self.has(&site.live, it) && !self.has(&site.named, it));
        let kept = site.take(self.chip.sgprs, count).or(stated)?;
        self.emit(self.facts.move_mask, &[write(kept), read(mask)]);
        self.emit(self.facts.move_mask, &[write(mask), Imm(-1)]);
        Some(kept)
    }

    /// Undoes [`Frame::enter_all_lanes`].
    pub(super) fn leave_all_lanes(&mut self, kept: Option<PhysReg>) {
        if let Some(kept) = kept {
            self.emit(self.facts.move_mask, &[write(self.facts.mask), read(kept)]);
        }
    }

    /// Has `build` act on all lanes: once if they are all on, or else on the active ones and then on the others.
    pub(super) fn for_all_lanes(
        &mut self,
        are_on: bool,
        site: &Site,
        build: impl Fn(&mut Self, Site) -> PassResult,
    ) -> PassResult {
        let site = site.before().in_other_lanes(self.chip.vgprs);
        build(self, site)?;
        if !are_on {
            self.flip_lanes(&site)?;
            build(self, site)?;
            self.flip_lanes(&site)?;
        }
        Ok(())
    }
}
