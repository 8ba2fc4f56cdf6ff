//! Does one operation as several on pieces of its operands: `split`, `chop` and `retype`.

use super::does_not_apply;
use super::pieces::piece_type;
use crate::builder::{Operands, Regs};
use crate::{Context, Refusal};
use smallvec::SmallVec;
use tinsel_mir::{InstId, Operand, Point, Reg};
use tinsel_tables::{Reshape, Ty, op};

/// The offsets and sizes of pieces of at most `most` that make `whole`. There are always two or more:
/// what fits already is cut at a power of two.
pub(super) fn cuts(whole: u32, most: u32) -> impl Iterator<Item = (u32, u32)> + Clone {
    let step = if most < whole { most } else { (whole.next_power_of_two() / 2).max(1) };
    (0..whole).step_by(step as usize).map(move |offset| (offset, step.min(whole - offset)))
}

impl Context<'_> {
    /// Does `inst` on `lanes` lanes at a time. Scalar operands serve every piece.
    pub(super) fn split(&mut self, inst: InstId, lanes: u32) -> Result<(), Refusal> {
        let whole = self.ty(self.reg_at(inst, 0));
        if !whole.is_vector() {
            return Err(does_not_apply(Reshape::Split));
        }
        self.in_pieces(inst, cuts(whole.lanes(), lanes), |ty, _, (first, count)| {
            ty.is_vector().then(|| (first * ty.element_bits(), ty.with_lanes(count)))
        });
        Ok(())
    }

    /// Does `inst`, which treats all bits alike, on at most `bits` at a time.
    pub(super) fn chop(&mut self, inst: InstId, bits: u32) -> Result<(), Refusal> {
        let whole = self.ty(self.reg_at(inst, 0));
        let condition = self.condition_of(inst, Reshape::Chop)?;
        self.in_pieces(inst, cuts(whole.bits(), bits), |ty, index, (offset, bits)| {
            (Some(index) != condition).then(|| (offset, piece_type(ty, offset, bits)))
        });
        Ok(())
    }

    /// Does `inst`, which treats all bits alike, on `ty`.
    pub(super) fn retype(&mut self, inst: InstId, ty: Ty) -> Result<(), Refusal> {
        let condition = self.condition_of(inst, Reshape::Retype)?;
        let result = self.reg_at(inst, 0);
        if ty.bits() < self.ty(result).bits() {
            return Err(does_not_apply(Reshape::Retype));
        }
        let mut operands = Operands::from_slice(self.function.operands(inst));
        operands[0] = Operand::write(self.function.add_reg(ty));
        for index in (1..operands.len()).filter(|&index| Some(index) != condition) {
            if let Some(input) = operands[index].reg() {
                let point = self.point_of_use(inst, index);
                operands[index] =
                    Operand::read(self.building_at(point, |cx| cx.resize(input, ty, op::G_ANYEXT)));
            }
        }
        let copy = self.emit_like(inst, &operands);
        let value = self.resize(self.reg_at(copy, 0), self.ty(result), op::G_ANYEXT);
        self.replace_result(inst, 0, value);
        Ok(())
    }

    /// Which operand of `inst` is a select's condition. One for each lane would tie the pieces to lanes.
    fn condition_of(&self, inst: InstId, step: Reshape) -> Result<Option<usize>, Refusal> {
        match self.function[inst].opcode() {
            op::G_SELECT if self.ty(self.reg_at(inst, 1)).is_vector() => Err(does_not_apply(step)),
            op::G_SELECT => Ok(Some(1)),
            _ => Ok(None),
        }
    }

    /// Where operand `index` of `inst` is read: for a phi, at the end of the block that it comes from.
    pub(crate) fn point_of_use(&self, inst: InstId, index: usize) -> Point {
        let is_phi = matches!(self.function[inst].opcode(), op::G_PHI | op::PHI);
        let from = is_phi.then(|| self.function.operands(inst)[index + 1].block()).flatten();
        from.map_or(Point::Before(inst), |block| self.end_of(block))
    }

    fn emit_like(&mut self, inst: InstId, operands: &[Operand]) -> InstId {
        let copy = self.building_at(Point::Before(inst), |cx| cx.emit(cx.function[inst].opcode(), operands));
        self.function[copy].flags = self.function[inst].flags;
        copy
    }

    /// Repeats `inst` for each of `pieces`. For an operand's type and index, `part` gives the offset and
    /// type of its share in a piece, or nothing if it goes whole.
    fn in_pieces(
        &mut self,
        inst: InstId,
        pieces: impl Iterator<Item = (u32, u32)>,
        part: impl Fn(Ty, usize, (u32, u32)) -> Option<(u32, Ty)>,
    ) {
        let mut copies = SmallVec::<[InstId; 16]>::new();
        for piece in pieces {
            let mut operands = Operands::from_slice(self.function.operands(inst));
            for (index, operand) in operands.iter_mut().enumerate() {
                let Some(reg) = operand.reg() else { continue };
                let Some((offset, ty)) = part(self.ty(reg), index, piece) else { continue };
                *operand = match operand.is_def() {
                    true => Operand::write(self.function.add_reg(ty)),
                    false => Operand::read(self.share(inst, index, offset, ty)),
                };
            }
            copies.push(self.emit_like(inst, &operands));
        }
        for index in 0..self.function[inst].result_count() {
            let parts: Regs = copies.iter().map(|&copy| self.reg_at(copy, index)).collect();
            let whole = self.assemble(&parts, self.ty(self.reg_at(inst, index)));
            self.replace_result(inst, index, whole);
        }
    }

    /// A slice of operand `index` of `inst`.
    fn share(&mut self, inst: InstId, index: usize, offset: u32, ty: Ty) -> Reg {
        let reg = self.reg_at(inst, index);
        if self.function[inst].opcode() != op::G_PHI {
            return self.slice(reg, offset, ty);
        }
        // Round a loop the value has not been split yet, so the slice waits until the sweep gets there.
        let part = self.function.add_reg(ty);
        let operands = [Operand::write(part), Operand::read(reg), Operand::Imm(offset.into())];
        self.building_at(self.point_of_use(inst, index), |cx| cx.emit(op::G_EXTRACT, &operands));
        part
    }
}
