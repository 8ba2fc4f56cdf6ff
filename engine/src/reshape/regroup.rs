//! `regroup`: rebuilds an instruction that only moves bits about from the pieces of its inputs.

use super::does_not_apply;
use super::pieces::{is_merge, piece_type};
use crate::builder::Regs;
use crate::{Context, Refusal};
use tinsel_mir::{InstId, Operand, Reg};
use tinsel_tables::{Predicate, Reshape, Ty, op};

impl Context<'_> {
    pub(super) fn regroup(&mut self, inst: InstId) -> Result<(), Refusal> {
        let result = self.reg_at(inst, 0);
        let (ty, word) = (self.ty(result), self.tables.target.word_bits);
        let offset = |cx: &Self, index: usize| cx.function.operands(inst)[index].number().unwrap_or(0) as u32;
        let value = match self.function[inst].opcode() {
            op::G_UNMERGE_VALUES => {
                let count = self.function[inst].result_count();
                for index in 0..count {
                    if self.function[self.reg_at(inst, index)].uses() > 0 {
                        let part = self.slice(self.reg_at(inst, count), index as u32 * ty.bits(), ty);
                        // This is the very unmerge that slices are taken from.
                        if part == self.reg_at(inst, index) {
                            return Err(does_not_apply(Reshape::Regroup));
                        }
                        self.replace_result(inst, index, part);
                    }
                }
                return Ok(());
            }
            op::G_EXTRACT => self.slice(self.reg_at(inst, 1), offset(self, 2), ty),
            op::G_INSERT => self.overwrite(self.reg_at(inst, 1), self.reg_at(inst, 2), offset(self, 3)),
            op::G_EXTRACT_VECTOR_ELT => self.read_lane(self.reg_at(inst, 1), self.reg_at(inst, 2)),
            op::G_INSERT_VECTOR_ELT => {
                self.write_lane(self.reg_at(inst, 1), self.reg_at(inst, 2), self.reg_at(inst, 3))
            }
            op::G_SHUFFLE_VECTOR => self.shuffle(inst, ty)?,
            op::G_TRUNC if !ty.is_vector() => self.slice(self.reg_at(inst, 1), 0, ty),
            op::G_ANYEXT if !ty.is_vector() => {
                let source = self.reg_at(inst, 1);
                let (kept, all) =
                    (self.ty(source).bits().next_multiple_of(word), ty.bits().next_multiple_of(word));
                let mut parts = Regs::from_slice(&[self.resize(source, Ty::scalar(kept), op::G_ANYEXT)]);
                parts.extend(
                    (kept < all).then(|| self.build(op::G_IMPLICIT_DEF, Ty::scalar(all - kept), &[])),
                );
                let whole = self.assemble(&parts, Ty::scalar(all));
                self.resize(whole, ty, op::G_ANYEXT)
            }
            op::G_CONSTANT | op::G_FCONSTANT if ty.bits() > word => self.by_words(result, ty),
            opcode if is_merge(opcode) => self.pack(inst, ty),
            _ => return Err(does_not_apply(Reshape::Regroup)),
        };
        self.replace_result(inst, 0, value);
        Ok(())
    }

    /// `whole` with `part` in it from bit `offset`.
    fn overwrite(&mut self, whole: Reg, part: Reg, offset: u32) -> Reg {
        let (ty, end) = (self.ty(whole), offset + self.ty(part).bits());
        let mut kept = |from: u32, to: u32| {
            (from < to).then(|| self.slice(whole, from, piece_type(ty, from, to - from)))
        };
        let parts: Regs = [kept(0, offset), Some(part), kept(end, ty.bits())].into_iter().flatten().collect();
        self.assemble(&parts, ty)
    }

    /// Lane `index` of `vector`, which is undefined past the end.
    fn lane(&mut self, vector: Reg, index: i64) -> Reg {
        let ty = self.ty(vector);
        match u32::try_from(index) {
            Ok(index) if index < ty.lanes() => self.slice(vector, index * ty.element_bits(), ty.element()),
            _ => self.build(op::G_IMPLICIT_DEF, ty.element(), &[]),
        }
    }

    /// Builds the boolean that tells whether two integers are equal.
    pub fn are_equal(&mut self, a: Reg, b: Reg) -> Reg {
        let holds = self.function.add_reg(Ty::S1);
        self.emit(
            op::G_ICMP,
            &[
                Operand::write(holds),
                Operand::Predicate(Predicate::EQUAL),
                Operand::read(a),
                Operand::read(b),
            ],
        );
        holds
    }

    /// `chosen` where `index` is `lane`, else `otherwise`.
    fn if_index(&mut self, index: Reg, lane: u32, chosen: Reg, otherwise: Reg) -> Reg {
        let index = self.resize(index, Ty::scalar(self.tables.target.word_bits), op::G_ZEXT);
        let lane = self.constant(self.ty(index), lane.into());
        let is_it = self.are_equal(index, lane);
        self.build(op::G_SELECT, self.ty(chosen), &[is_it, chosen, otherwise])
    }

    fn lane_number(&self, index: Reg) -> Option<i64> {
        self.constant_value(index).map(|value| tinsel_tables::zero_extend(value, self.ty(index).bits()))
    }

    fn read_lane(&mut self, vector: Reg, index: Reg) -> Reg {
        if let Some(index) = self.lane_number(index) {
            return self.lane(vector, index);
        }
        let (ty, word) = (self.ty(vector), Ty::scalar(self.tables.target.word_bits));
        let index = self.resize(index, word, op::G_ZEXT);
        // Small lanes are chosen a word at a time, and then shifted down.
        let packs =
            ty.element_bits() >= 8 && word.bits() % ty.element_bits() == 0 && ty.bits() % word.bits() == 0;
        let part = match packs && ty.element_bits() < word.bits() {
            true if ty.bits() == 2 * word.bits() => Ty::scalar(ty.bits()),
            true => word,
            false => ty.element(),
        };
        let within = part.bits() / ty.element_bits();
        let mut parts: Regs =
            (0..ty.bits() / part.bits()).map(|it| self.slice(vector, it * part.bits(), part)).collect();
        // Each bit of the index halves what is left.
        let mut bit = within;
        while parts.len() > 1 {
            let (mask, zero) = (self.constant(word, bit.into()), self.constant(word, 0));
            let masked = self.build(op::G_AND, word, &[index, mask]);
            let is_clear = self.are_equal(masked, zero);
            let choose = |pair: &[Reg]| match *pair {
                [even, odd] => self.build(op::G_SELECT, part, &[is_clear, even, odd]),
                _ => pair[0],
            };
            (parts, bit) = (parts.chunks(2).map(choose).collect(), 2 * bit);
        }
        if within == 1 {
            return parts[0];
        }
        let [scale, last] =
            [ty.element_bits().ilog2(), part.bits() - 1].map(|it| self.constant(word, it.into()));
        let offset = self.build(op::G_SHL, word, &[index, scale]);
        let offset = self.build(op::G_AND, word, &[offset, last]);
        let shifted = self.build(op::G_LSHR, part, &[parts[0], offset]);
        self.resize(shifted, ty.element(), op::G_ANYEXT)
    }

    fn write_lane(&mut self, vector: Reg, value: Reg, index: Reg) -> Reg {
        let (ty, known) = (self.ty(vector), self.lane_number(index));
        let lanes = (0..ty.lanes()).map(|lane| match known {
            Some(known) if known == i64::from(lane) => value,
            Some(_) => self.lane(vector, lane.into()),
            None => {
                let old = self.lane(vector, lane.into());
                self.if_index(index, lane, value, old)
            }
        });
        let lanes: Regs = lanes.collect();
        self.assemble(&lanes, ty)
    }

    fn shuffle(&mut self, inst: InstId, ty: Ty) -> Result<Reg, Refusal> {
        let Operand::ShuffleMask(mask) = self.function.operands(inst)[3] else {
            return Err(does_not_apply(Reshape::Regroup));
        };
        let (first, second) = (self.reg_at(inst, 1), self.reg_at(inst, 2));
        let length = i64::from(self.ty(first).lanes());
        let (mut lanes, mut latest) = (Regs::new(), None);
        for lane in 0..ty.lanes() as usize {
            let value = match (self.function.list(mask)[lane], latest) {
                // Rules know a splat by its lanes being one register.
                (index, Some((same, value))) if index == same => value,
                (index, _) if index < length => self.lane(first, index),
                (index, _) => self.lane(second, index - length),
            };
            latest = Some((self.function.list(mask)[lane], value));
            lanes.push(value);
        }
        Ok(self.assemble(&lanes, ty))
    }

    /// `reg`, put together again from whole words.
    fn by_words(&mut self, reg: Reg, ty: Ty) -> Reg {
        let word = self.tables.target.word_bits;
        let words = (0..ty.bits()).step_by(word as usize).map(|offset| {
            let piece = self.slice(reg, offset, piece_type(ty, offset, word.min(ty.bits() - offset)));
            self.resize(piece, Ty::scalar(word), op::G_ANYEXT)
        });
        let words: Regs = words.collect();
        let whole = self.build(op::G_MERGE_VALUES, Ty::scalar(word * words.len() as u32), &words);
        self.resize(whole, ty, op::G_ANYEXT)
    }

    /// A merge of parts that are not whole words: word by word, and within a word by shifts.
    fn pack(&mut self, inst: InstId, ty: Ty) -> Reg {
        let word = Ty::scalar(self.tables.target.word_bits);
        if ty.bits() > word.bits() {
            return self.by_words(self.reg_at(inst, 0), ty);
        }
        let count = self.function.inputs(inst).len();
        let mut packed = self.constant(word, 0);
        for index in 0..count {
            let part = self.reg_at(inst, index + 1);
            if self.function[part].maker() == Some(op::G_IMPLICIT_DEF) {
                continue;
            }
            // What lies above the top part is cut off or shifted out.
            let mut placed =
                self.resize(part, word, if index + 1 == count { op::G_ANYEXT } else { op::G_ZEXT });
            if index > 0 {
                let offset = self.constant(word, index as i64 * i64::from(self.ty(part).bits()));
                placed = self.build(op::G_SHL, word, &[placed, offset]);
            }
            packed = if index == 0 { placed } else { self.build(op::G_OR, word, &[placed, packed]) };
        }
        self.resize(packed, ty, op::G_ANYEXT)
    }
}
