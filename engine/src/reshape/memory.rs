//! Loads, stores, copies and fills in pieces or in other types. Memory is little-endian.

use super::does_not_apply;
use super::pieces::piece_type;
use super::split::cuts;
use crate::builder::Regs;
use crate::{Context, Refusal};
use tinsel_mir::{InstId, MemFlags, MemOperand, Operand, Ordering, Reg};
use tinsel_tables::{InstFlags, Opcode, Reshape, Ty, op};

/// The longest copy or fill that is unrolled, in bytes.
const MAX_UNROLLED: i64 = 1 << 16;

impl Context<'_> {
    /// The memory operand of `inst` that has `direction`, with its size in whole bytes.
    fn access(&self, inst: InstId, direction: MemFlags) -> Result<MemOperand, Refusal> {
        let found = self.function.memory(inst).iter().find(|access| access.flags.intersects(direction));
        let mut access = *found.ok_or_else(|| Refusal::new("it has no memory operand"))?;
        if !access.ty.bits().is_multiple_of(8) {
            access.ty = Ty::scalar(access.ty.bits().next_multiple_of(8));
        }
        Ok(access)
    }

    /// What fills the bits of a loaded value that memory does not give.
    fn extension_of(&self, inst: InstId) -> Opcode {
        match self.function[inst].opcode() {
            op::G_ZEXTLOAD => op::G_ZEXT,
            op::G_SEXTLOAD => op::G_SEXT,
            _ => op::G_ANYEXT,
        }
    }

    /// Builds a load into `value`, or a store of it, `offset` bytes on from `pointer`.
    fn emit_access(&mut self, opcode: Opcode, value: Reg, mut pointer: Reg, offset: i64, access: MemOperand) {
        if offset != 0 {
            let (ty, sum) = (self.ty(pointer), self.function.add_reg(self.ty(pointer)));
            let offset = self.constant(Ty::scalar(ty.bits()), offset);
            let add = self.build_into(op::G_PTR_ADD, sum, &[pointer, offset]);
            // The whole access lies within one object.
            self.function[add].flags = InstFlags::NUW | InstFlags::NUSW | InstFlags::INBOUNDS;
            pointer = sum;
        }
        let value = if opcode == op::G_STORE { Operand::read(value) } else { Operand::write(value) };
        let inst = self.emit(opcode, &[value, Operand::read(pointer)]);
        self.function[inst].memory = self.function.add_memory(&[access]);
    }

    /// The value that the store `inst` writes, with the padding up to a whole byte as zeros.
    fn stored_value(&mut self, inst: InstId) -> Reg {
        let (value, bits) = (self.reg_at(inst, 0), self.function.memory(inst)[0].ty.bits());
        if bits.is_multiple_of(8) {
            return value;
        }
        let exact = self.resize(value, Ty::scalar(bits), op::G_ZEXT);
        self.resize(exact, Ty::scalar(bits.next_multiple_of(8)), op::G_ZEXT)
    }

    /// Defines the result of the load `inst` from `loaded`, whose low bits are those in memory.
    fn finish_load(&mut self, inst: InstId, mut loaded: Reg) {
        let bits = self.function.memory(inst)[0].ty.bits();
        if !bits.is_multiple_of(8) {
            loaded = self.resize(loaded, Ty::scalar(bits), op::G_ANYEXT);
        }
        let value = self.resize(loaded, self.ty(self.reg_at(inst, 0)), self.extension_of(inst));
        self.replace_result(inst, 0, value);
    }

    /// The access of the load or store `inst`, if its bits are the low bits of its value.
    fn plain_access(&self, inst: InstId) -> Result<MemOperand, Refusal> {
        let access = self.access(inst, MemFlags::LOAD | MemFlags::STORE)?;
        let (ty, in_memory) = (self.ty(self.reg_at(inst, 0)), self.function.memory(inst)[0].ty);
        if in_memory.is_none() || ty.is_vector() && ty.bits() != in_memory.bits() {
            return Err(Refusal::new("the size of its memory operand does not fit its value"));
        }
        Ok(access)
    }

    /// Gives a memory operand to `inst`, which stands for something that touches no memory and so reads what never changes.
    #[cold]
    pub(crate) fn describe_constant_load(&mut self, inst: InstId) {
        let Some(result) = self.function.results(inst).first().and_then(|result| result.reg()) else {
            return;
        };
        let mut pointers =
            self.function.inputs(inst).iter().filter_map(|input| self.ty(input.reg()?).address_space());
        let access = MemOperand {
            flags: MemFlags::LOAD | MemFlags::DEREFERENCEABLE | MemFlags::INVARIANT,
            ty: self.ty(result),
            base_align_log2: self.ty(result).bits().min(self.tables.target.word_bits).div_ceil(8).ilog2()
                as u8,
            address_space: pointers.next_back().unwrap_or(0),
            ..MemOperand::default()
        };
        self.function[inst].memory = self.function.add_memory(&[access]);
    }

    /// Does an access of a vector whose lanes are narrower in memory on that type. Tells whether `inst` is one.
    pub(super) fn resize_lanes(&mut self, inst: InstId) -> Result<bool, Refusal> {
        let access = self.access(inst, MemFlags::LOAD | MemFlags::STORE)?;
        let (value, pointer, bits) =
            (self.reg_at(inst, 0), self.reg_at(inst, 1), self.memory_bits(inst) as u32);
        let ty = self.ty(value);
        if bits == 0 || bits >= ty.bits() || !bits.is_multiple_of(ty.lanes()) || !ty.element().is_scalar() {
            return Ok(false);
        }
        let narrow = Ty::scalar(bits / ty.lanes()).with_lanes(ty.lanes());
        let access = access.piece(0, narrow);
        if self.function[inst].opcode() == op::G_STORE {
            let stored = self.build(op::G_TRUNC, narrow, &[value]);
            self.emit_access(op::G_STORE, stored, pointer, 0, access);
        } else {
            let loaded = self.function.add_reg(narrow);
            self.emit_access(op::G_LOAD, loaded, pointer, 0, access);
            let wide = self.build(self.extension_of(inst), ty, &[loaded]);
            self.replace_result(inst, 0, wide);
        }
        Ok(true)
    }

    pub(super) fn chop_access(&mut self, inst: InstId, most: u32) -> Result<(), Refusal> {
        let access = self.plain_access(inst)?;
        if access.ordering != Ordering::NotAtomic {
            return Err(Refusal::new("an atomic access of this size and alignment cannot be done in pieces"));
        }
        let (ty, pointer, bits) = (self.ty(self.reg_at(inst, 0)), self.reg_at(inst, 1), access.ty.bits());
        if bits <= 8 || !most.is_multiple_of(8) {
            return Err(does_not_apply(Reshape::Chop));
        }
        let whole = if ty.bits() == bits { ty } else { Ty::scalar(bits) };
        let stored = (self.function[inst].opcode() == op::G_STORE).then(|| self.stored_value(inst));
        let mut parts = Regs::new();
        for (offset, bits) in cuts(bits, most) {
            let (ty, bytes) = (piece_type(whole, offset, bits), i64::from(offset / 8));
            let (opcode, value) = match stored {
                Some(stored) => (op::G_STORE, self.slice(stored, offset, ty)),
                None => (op::G_LOAD, self.function.add_reg(ty)),
            };
            self.emit_access(opcode, value, pointer, bytes, access.piece(bytes, ty));
            parts.push(value);
        }
        if stored.is_none() {
            let loaded = self.assemble(&parts, whole);
            self.finish_load(inst, loaded);
        }
        Ok(())
    }

    pub(super) fn retype_access(&mut self, inst: InstId, ty: Ty) -> Result<(), Refusal> {
        let mut access = self.plain_access(inst)?;
        let (pointer, bits) = (self.reg_at(inst, 1), access.ty.bits());
        if ty.bits() < bits || ty.bits() > bits && ty.is_vector() {
            return Err(does_not_apply(Reshape::Retype));
        }
        access = access.piece(0, if ty.bits() == bits { ty } else { Ty::scalar(bits) });
        if self.function[inst].opcode() == op::G_STORE {
            let stored = self.stored_value(inst);
            let value = self.resize(stored, ty, op::G_ANYEXT);
            self.emit_access(op::G_STORE, value, pointer, 0, access);
        } else {
            let opcode = if ty.bits() == bits { op::G_LOAD } else { self.function[inst].opcode() };
            let loaded = self.function.add_reg(ty);
            self.emit_access(opcode, loaded, pointer, 0, access);
            self.finish_load(inst, loaded);
        }
        Ok(())
    }

    pub(super) fn unroll(&mut self, inst: InstId, most: u32) -> Result<(), Refusal> {
        let (to, source) = (self.reg_at(inst, 0), self.reg_at(inst, 1));
        let size = self.constant_value(self.reg_at(inst, 2)).filter(|size| (0..=MAX_UNROLLED).contains(size));
        let size = size.ok_or_else(|| {
            Refusal::new(format!("its size is no constant of at most {MAX_UNROLLED} bytes"))
        })?;
        let (opcode, word) = (self.function[inst].opcode(), Ty::scalar(self.tables.target.word_bits));
        let written = self.access(inst, MemFlags::STORE)?;
        let read = (opcode != op::G_MEMSET).then(|| self.access(inst, MemFlags::LOAD)).transpose()?;
        let filling = read.is_none().then(|| {
            let (byte, ones) =
                (self.resize(source, word, op::G_ZEXT), self.constant(word, 0x0101_0101_0101_0101));
            self.build(op::G_MUL, word, &[byte, ones])
        });

        let mut stores = Vec::new();
        let mut offset = 0;
        while offset < size {
            let bits = most.max(8).min(8 << (size - offset).ilog2());
            let ty = piece_type(word, 0, bits);
            let value = match (read, filling) {
                (_, Some(filling)) if ty.is_vector() => {
                    self.assemble(&Regs::from_elem(filling, ty.lanes() as usize), ty)
                }
                (_, Some(filling)) => self.resize(filling, ty, op::G_ANYEXT),
                (read, None) => {
                    let loaded = self.function.add_reg(ty);
                    self.emit_access(
                        op::G_LOAD,
                        loaded,
                        source,
                        offset,
                        read.unwrap_or(written).piece(offset, ty),
                    );
                    loaded
                }
            };
            stores.push((value, offset));
            offset += i64::from(bits / 8);
            // Where the two may overlap, everything is read first. Otherwise a few loads go together.
            if offset == size || opcode != op::G_MEMMOVE && stores.len() == 4 {
                for (value, offset) in stores.drain(..) {
                    self.emit_access(op::G_STORE, value, to, offset, written.piece(offset, self.ty(value)));
                }
            }
        }
        Ok(())
    }
}
