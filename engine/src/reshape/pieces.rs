//! Takes values apart and puts them together.
//!
//! Every type is packed bits in as many words as it needs. A slice looks through whatever only moved
//! bits about, so the merges that splitting leaves behind die unread, and need never be legal.

use crate::builder::{Operands, Regs};
use crate::{Context, Stage};
use tinsel_mir::{InstId, Operand, Reg};
use tinsel_tables::{Element, Opcode, Ty, op};

/// Whether `opcode` lays equal parts side by side.
pub(crate) fn is_merge(opcode: Opcode) -> bool {
    matches!(opcode, op::G_MERGE_VALUES | op::G_BUILD_VECTOR | op::G_CONCAT_VECTORS)
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// `ty` with its pointers as numbers.
fn without_pointers(ty: Ty) -> Ty {
    Ty::scalar(ty.element_bits()).with_lanes(ty.lanes())
}

/// The type of `bits` bits out of a `whole`: lanes of it where they fit, else a scalar.
pub(super) fn piece_type(whole: Ty, offset: u32, bits: u32) -> Ty {
    let lane = whole.element_bits();
    if offset.is_multiple_of(lane) && bits.is_multiple_of(lane) {
        whole.with_lanes(bits / lane)
    } else {
        Ty::scalar(bits)
    }
}

impl Context<'_> {
    /// The definition of `reg`, if new code may read its inputs.
    #[inline]
    pub(crate) fn visible_definition(&self, reg: Reg) -> Option<InstId> {
        let is_seen = |&def: &InstId| self.sees_inputs_of(def, self.function.block_at(self.at));
        self.function[reg].def().filter(|def| self.stage < Stage::Banks || is_seen(def))
    }

    /// The register that `def` gives another type of the same size.
    pub(crate) fn cast_source(&self, def: InstId) -> Option<Reg> {
        let source = match self.function[def].opcode() {
            op::G_BITCAST | op::G_INTTOPTR | op::G_PTRTOINT => self.reg_at(def, 1),
            // A value of several words, cut to a ragged size and extended again, may keep the bits that it had.
            op::G_ANYEXT => {
                let mut source = self.reg_at(def, 1);
                while self.is_ragged(self.ty(source)) {
                    let resizes =
                        |&def: &InstId| matches!(self.function[def].opcode(), op::G_TRUNC | op::G_ANYEXT);
                    source = self.reg_at(self.visible_definition(source).filter(resizes)?, 1);
                }
                source
            }
            _ => self.copied(def)?,
        };
        (self.ty(source).bits() == self.ty(self.reg_at(def, 0)).bits()).then_some(source)
    }

    /// Whether slices of `reg` come from what it was made of, and cost nothing.
    pub(crate) fn is_made_of_parts(&self, mut reg: Reg) -> bool {
        while let Some(def) = self.visible_definition(reg) {
            match (self.function[def].opcode(), self.cast_source(def)) {
                (_, Some(source)) => reg = source,
                (op::G_CONSTANT | op::G_FCONSTANT | op::G_IMPLICIT_DEF, _) => return true,
                (op::G_ANYEXT, _) => return self.extends_constant(def),
                (opcode, _) => return is_merge(opcode),
            }
        }
        false
    }

    fn is_made_by(&self, reg: Reg, opcode: Opcode) -> bool {
        self.function[reg].maker() == Some(opcode)
    }

    /// Whether the extension `def` is of a constant, which no rule folds if it is wide.
    fn extends_constant(&self, def: InstId) -> bool {
        self.is_made_by(self.reg_at(def, 1), op::G_CONSTANT)
    }

    /// The bits of `reg` as another type of the same size.
    #[inline]
    pub(crate) fn cast(&mut self, reg: Reg, ty: Ty) -> Reg {
        if self.ty(reg) == ty { reg } else { self.cast_to_other(reg, ty) }
    }

    fn cast_to_other(&mut self, mut reg: Reg, ty: Ty) -> Reg {
        let mut earlier = Some(reg);
        while let Some(same) = earlier {
            if self.ty(same) == ty {
                return same;
            }
            reg = same;
            earlier = self.visible_definition(same).and_then(|def| self.cast_source(def));
        }
        if self.ty(reg).kind() == Element::Pointer {
            reg = self.build(op::G_PTRTOINT, without_pointers(self.ty(reg)), &[reg]);
        }
        if self.ty(reg) != without_pointers(ty) {
            reg = self.build(op::G_BITCAST, without_pointers(ty), &[reg]);
        }
        if ty.kind() == Element::Pointer { self.build(op::G_INTTOPTR, ty, &[reg]) } else { reg }
    }

    /// The bits of `reg` as a `ty`: cut short, or lengthened by `extension`.
    pub fn resize(&mut self, reg: Reg, ty: Ty, extension: Opcode) -> Reg {
        let (from, to) = (self.ty(reg).bits(), ty.bits());
        // Whether a phi is uniform depends on which of its inputs are plainly undefined.
        if extension == op::G_ANYEXT && self.ty(reg) != ty && self.is_made_by(reg, op::G_IMPLICIT_DEF) {
            return self.build(op::G_IMPLICIT_DEF, ty, &[]);
        }
        if from == to {
            return self.cast(reg, ty);
        }
        let number = self.cast(reg, Ty::scalar(from));
        let resized = self.build(if from < to { extension } else { op::G_TRUNC }, Ty::scalar(to), &[number]);
        self.cast(resized, ty)
    }

    /// The `ty` that lies in `reg` from bit `offset`.
    pub fn slice(&mut self, mut reg: Reg, mut offset: u32, ty: Ty) -> Reg {
        let bits = ty.bits();
        while self.ty(reg) != ty && self.ty(reg).bits() != bits {
            let Some(def) = self.visible_definition(reg) else { return self.cut(reg, offset, ty) };
            let (opcode, operands) = (self.function[def].opcode(), self.function.operands(def));
            // A lane of a vector that was split is the usual slice.
            if is_merge(opcode)
                && offset.is_multiple_of(bits)
                && let Some(part) = operands.get(1 + (offset / bits) as usize).and_then(|part| part.reg())
                && self.ty(part) == ty
                && !self.is_ragged(ty)
            {
                return part;
            }
            let first_input = operands.get(1).and_then(|input| input.reg());
            let part_bits = first_input.map_or(0, |input| self.ty(input).bits());
            match opcode {
                op::G_IMPLICIT_DEF => return self.build(op::G_IMPLICIT_DEF, ty, &[]),
                op::G_CONSTANT | op::G_FCONSTANT if bits <= 64 => {
                    return self.slice_of_constant(def, offset, ty);
                }
                // Its own size would divide it into bytes or bits.
                opcode
                    if (is_merge(opcode) || opcode == op::G_CONSTANT)
                        && self.can_take_words(reg, offset, ty) =>
                {
                    let words = self.slice(
                        reg,
                        offset,
                        Ty::scalar(bits.next_multiple_of(self.tables.target.word_bits)),
                    );
                    return self.build(op::G_TRUNC, ty, &[words]);
                }
                op::G_CONSTANT | op::G_FCONSTANT => return self.gather(reg, offset, ty, gcd(bits, 64)),
                opcode if is_merge(opcode) && offset % part_bits + bits <= part_bits => {
                    reg = self.reg_at(def, 1 + (offset / part_bits) as usize);
                    offset %= part_bits;
                }
                opcode if is_merge(opcode) => {
                    return self.gather(reg, offset, ty, gcd(gcd(offset, bits), part_bits));
                }
                op::G_ANYEXT | op::G_ZEXT | op::G_SEXT
                    if !self.ty(reg).is_vector() && offset + bits <= part_bits =>
                {
                    reg = self.reg_at(def, 1);
                }
                op::G_ANYEXT if self.extends_constant(def) => {
                    let Some(rest) = part_bits.checked_sub(offset).filter(|&rest| rest > 0) else {
                        return self.build(op::G_IMPLICIT_DEF, ty, &[]);
                    };
                    let top = self.slice(self.reg_at(def, 1), offset, Ty::scalar(rest));
                    return self.resize(top, ty, op::G_ANYEXT);
                }
                op::G_TRUNC if !self.ty(reg).is_vector() => reg = self.reg_at(def, 1),
                _ => match self.cast_source(def) {
                    Some(source) => reg = source,
                    None => return self.cut(reg, offset, ty),
                },
            }
        }
        self.cast(reg, ty)
    }

    /// Whether `ty` is a scalar of more than a word that ends within one.
    fn is_ragged(&self, ty: Ty) -> bool {
        let word = self.tables.target.word_bits;
        ty == Ty::scalar(ty.bits()) && ty.bits() > word && !ty.bits().is_multiple_of(word)
    }

    /// Whether `reg` has the rest of the last word of a ragged slice.
    fn can_take_words(&self, reg: Reg, offset: u32, ty: Ty) -> bool {
        self.is_ragged(ty)
            && offset + ty.bits().next_multiple_of(self.tables.target.word_bits) <= self.ty(reg).bits()
    }

    fn slice_of_constant(&mut self, def: InstId, offset: u32, ty: Ty) -> Reg {
        let operand = self.function.operands(def)[1];
        let word = |index: u32| match operand {
            Operand::WideInt { words, .. } => {
                self.function.list(words).get(index as usize).copied().unwrap_or(0)
            }
            _ => operand.number().unwrap_or(0).unbounded_shr(64 * index),
        };
        let pair = i128::from(word(offset / 64 + 1)) << 64 | i128::from(word(offset / 64) as u64);
        let number = self.constant(Ty::scalar(ty.bits()), (pair >> (offset % 64)) as i64);
        self.cast(number, ty)
    }

    /// A slice, put together from smaller ones of `step` bits.
    pub(super) fn gather(&mut self, reg: Reg, offset: u32, ty: Ty, step: u32) -> Reg {
        let piece = piece_type(ty, 0, step);
        let parts: Regs =
            (0..ty.bits() / step).map(|index| self.slice(reg, offset + index * step, piece)).collect();
        self.assemble(&parts, ty)
    }

    /// A slice of a value that is not known to be made of parts.
    fn cut(&mut self, reg: Reg, offset: u32, ty: Ty) -> Reg {
        let (word, whole, bits) = (self.tables.target.word_bits, self.ty(reg).bits(), ty.bits());
        if whole <= word && offset == 0 {
            return self.resize(reg, ty, op::G_ANYEXT);
        }
        if whole <= word {
            let number = self.resize(reg, Ty::scalar(word), op::G_ANYEXT);
            let count = self.constant(Ty::scalar(word), offset.into());
            let shifted = self.build(op::G_LSHR, Ty::scalar(word), &[number, count]);
            return self.resize(shifted, ty, op::G_ANYEXT);
        }
        if bits.is_multiple_of(word) && offset.is_multiple_of(bits) && whole.is_multiple_of(bits) {
            let part = self.unmerged_part(reg, bits, offset / bits);
            return self.cast(part, ty);
        }
        let covering = offset / word..=(offset + bits - 1) / word;
        let words: Regs = covering.map(|index| self.unmerged_part(reg, word, index)).collect();
        let covered = self.assemble(&words, Ty::scalar(word * words.len() as u32));
        match offset % word {
            0 => self.resize(covered, ty, op::G_ANYEXT),
            offset => self.slice(covered, offset, ty),
        }
    }

    /// Part `index` of `reg` in parts of `bits`. One unmerge, just after the definition, serves all users.
    fn unmerged_part(&mut self, reg: Reg, bits: u32, index: u32) -> Reg {
        let known = self.unmerged.get(&(reg, bits)).filter(|&&inst| !self.function[inst].is_erased());
        let unmerge = known.copied().unwrap_or_else(|| {
            let point = self.function[reg].def().map_or(self.at, |def| self.after(def));
            let unmerge = self.building_at(point, |cx| cx.unmerge(reg, bits));
            self.unmerged.insert((reg, bits), unmerge);
            unmerge
        });
        self.reg_at(unmerge, index as usize)
    }

    /// Takes `reg` apart into scalars of `bits`, right here.
    pub(crate) fn unmerge(&mut self, mut reg: Reg, bits: u32) -> InstId {
        let count = self.ty(reg).bits().div_ceil(bits);
        if count * bits != self.ty(reg).bits() {
            reg = self.resize(reg, Ty::scalar(count * bits), op::G_ANYEXT);
        }
        let mut operands: Operands =
            (0..count).map(|_| Operand::write(self.function.add_reg(Ty::scalar(bits)))).collect();
        operands.push(Operand::read(reg));
        self.emit(op::G_UNMERGE_VALUES, &operands)
    }

    /// The `ty` that `parts` make, lowest first. They may differ in size.
    pub fn assemble(&mut self, parts: &[Reg], ty: Ty) -> Reg {
        if let [only] = parts {
            return self.cast(*only, ty);
        }
        let word = self.tables.target.word_bits;
        if let [whole @ .., last] = parts
            && self.is_ragged(ty)
            && whole.iter().all(|&part| self.ty(part).bits().is_multiple_of(word))
        {
            let last =
                self.resize(*last, Ty::scalar(self.ty(*last).bits().next_multiple_of(word)), op::G_ANYEXT);
            let words =
                self.assemble(&[whole, &[last]].concat(), Ty::scalar(ty.bits().next_multiple_of(word)));
            return self.build(op::G_TRUNC, ty, &[words]);
        }
        let step = parts.iter().fold(0, |step, &part| gcd(step, self.ty(part).bits()));
        let piece = piece_type(ty, 0, step);
        let mut pieces = Regs::new();
        for &part in parts {
            if self.ty(part) == piece {
                pieces.push(part);
                continue;
            }
            for index in 0..self.ty(part).bits() / step {
                pieces.push(self.slice(part, index * step, piece));
            }
        }
        if piece.element() == ty.element() {
            return self.build(
                if piece.is_vector() { op::G_CONCAT_VECTORS } else { op::G_BUILD_VECTOR },
                ty,
                &pieces,
            );
        }
        let merged = self.build(op::G_MERGE_VALUES, Ty::scalar(ty.bits()), &pieces);
        self.cast(merged, ty)
    }

    /// Defines result `index` of `inst` as `value`.
    pub(crate) fn replace_result(&mut self, inst: InstId, index: usize, value: Reg) {
        self.replace(self.reg_at(inst, index), value);
    }

    /// The register that the merge `inst` puts back together, if it undoes one unmerge.
    pub(crate) fn reunited(&self, inst: InstId) -> Option<Reg> {
        let parts = self.function.inputs(inst);
        let unmerge = self.function[parts.first()?.reg()?].def()?;
        let undoes = self.function[unmerge].opcode() == op::G_UNMERGE_VALUES
            && self.sees_inputs_of(unmerge, self.function[inst].block())
            && parts.iter().map(|part| part.reg()).eq(self
                .function
                .results(unmerge)
                .iter()
                .map(|result| result.reg()));
        undoes.then(|| self.reg_at(unmerge, parts.len()))
    }
}
