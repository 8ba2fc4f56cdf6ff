//! Values as the 32-bit words in which calls pass them.
//!
//! Each lane of a vector starts a word. Where the target has pairs, lanes of 16 bits go two to a word;
//! where it has none, a float of 16 bits goes as one of 32.

use super::Builder;
use crate::{Leaf, Regs};
use tinsel_mir::{MemOperand, Operand, Reg};
use tinsel_tables::{Element, Opcode, Ty, op};

const WORD: Ty = Ty::S32;

fn is_paired(ty: Ty, has_pairs: bool) -> bool {
    has_pairs && ty.is_vector() && ty.element_bits() == 16
}

fn is_widened(ty: Ty, has_pairs: bool) -> bool {
    !has_pairs && ty.element_bits() == 16 && matches!(ty.kind(), Element::Float | Element::BFloat)
}

impl Builder<'_> {
    fn has_offset(&self, ty: Ty) -> bool {
        ty.address_space().is_some_and(|space| self.rules.limits.offset_spaces.contains(&space))
    }

    /// How many words a `ty` takes.
    pub fn word_count(ty: Ty, has_pairs: bool) -> usize {
        let in_lanes = ty.lanes() * ty.element_bits().div_ceil(32);
        (if is_paired(ty, has_pairs) { ty.lanes().div_ceil(2) } else { in_lanes }) as usize
    }

    /// The words of `value`, which is a `ty`. `extension` fills what a narrow one leaves.
    pub fn to_words(&mut self, value: Reg, ty: Ty, extension: Option<Opcode>, has_pairs: bool) -> Regs {
        if is_paired(ty, has_pairs) {
            if ty.lanes() % 2 == 1 {
                let mut lanes = self.lanes(value);
                lanes.push(self.undefined(ty.element()));
                let pair = |pair: &[Reg]| {
                    let pair = self.gather(pair);
                    self.reinterpret(pair, WORD)
                };
                return lanes.chunks(2).map(pair).collect();
            }
            let whole = self.reinterpret(value, WORD.with_lanes(ty.lanes() / 2));
            return self.lanes(whole);
        }
        let mut words = Regs::new();
        for mut lane in self.lanes(value) {
            if is_widened(ty, has_pairs) {
                lane = self.build(self.rules.generic.G_FPEXT, WORD, &[lane]);
            }
            let bits = self.ty(lane).bits();
            let lane = self.reinterpret(lane, Ty::scalar(bits));
            let whole = self.resize(lane, bits.next_multiple_of(32), extension.unwrap_or(op::G_ANYEXT));
            let mut own = self.pieces(whole, WORD);
            own.rotate_left(self.has_offset(ty).into());
            words.extend(own);
        }
        words
    }

    /// The inverse of [`Builder::to_words`].
    pub fn of_words(&mut self, words: &[Reg], ty: Ty, extension: Option<Opcode>, has_pairs: bool) -> Reg {
        let (element, mut lanes) = (ty.element(), Regs::new());
        if is_paired(ty, has_pairs) && ty.lanes().is_multiple_of(2) {
            let whole = self.gather(words);
            return self.reinterpret(whole, ty);
        } else if is_paired(ty, has_pairs) {
            for &word in words {
                let pair = self.reinterpret(word, element.with_lanes(2));
                lanes.extend(self.lanes(pair));
            }
            return self.gather(&lanes[..ty.lanes() as usize]);
        }
        for words in words.chunks(element.bits().div_ceil(32) as usize) {
            let mut words = Regs::from_slice(words);
            words.rotate_right(self.has_offset(ty).into());
            let words = &words[..];
            let whole = match (words, extension) {
                (&[word], _) if is_widened(ty, has_pairs) => {
                    self.build(self.rules.generic.G_FPTRUNC, element, &[word])
                }
                (&[word], Some(extension)) if ty.is_scalar() && ty.bits() < 32 => {
                    let assertion =
                        if extension == op::G_ZEXT { op::G_ASSERT_ZEXT } else { op::G_ASSERT_SEXT };
                    let known = self.reg(WORD);
                    self.emit(
                        assertion,
                        &[Operand::write(known), Operand::read(word), Operand::Imm(ty.bits().into())],
                    );
                    known
                }
                (&[word], _) => word,
                _ if element.is_pointer() => self.build(op::G_MERGE_VALUES, element, words),
                _ => self.build(op::G_MERGE_VALUES, Ty::scalar(32 * words.len() as u32), words),
            };
            let lane = self.resize(whole, element.bits(), op::G_ANYEXT);
            lanes.push(self.reinterpret(lane, element));
        }
        self.gather(&lanes)
    }

    /// Does what [`Builder::load`] does, but reads only whole, aligned words. `pointer` is aligned to one.
    pub fn load_in_words(&mut self, pointer: Reg, whole: &MemOperand, leaf: Leaf) -> Reg {
        let (bits, skipped) = (leaf.ty.bits(), (leaf.offset % 4) as u32 * 8);
        if skipped == 0 && bits.is_multiple_of(32) && leaf.ty.element_bits() >= 8 {
            return self.load(pointer, whole, leaf);
        }
        let words = Leaf { ty: Ty::scalar((skipped + bits).next_multiple_of(32)), offset: leaf.offset & !3 };
        let value = self.load(pointer, whole, words);
        self.cut(value, leaf)
    }

    /// The value at `leaf` in memory whose contents are `words`.
    pub fn pick_from_words(&mut self, words: &[Reg], leaf: Leaf) -> Reg {
        let end = leaf.offset + u64::from(leaf.ty.bits().div_ceil(8));
        match &words[leaf.offset as usize / 4..end.div_ceil(4) as usize] {
            own if leaf.offset.is_multiple_of(4) && matches!(leaf.ty.element_bits(), 32 | 64) => {
                self.of_words(own, leaf.ty, None, false)
            }
            own => {
                let value = self.of_words(own, Ty::scalar(32 * own.len() as u32), None, false);
                self.cut(value, leaf)
            }
        }
    }

    /// The value at `leaf`, out of a scalar of the words that it touches.
    fn cut(&mut self, mut value: Reg, leaf: Leaf) -> Reg {
        let (bits, skipped) = (leaf.ty.bits(), (leaf.offset % 4) as u32 * 8);
        if skipped > 0 {
            value = self.apply_number(op::G_LSHR, value, skipped.into());
        }
        let value = self.resize(value, bits, op::G_ANYEXT);
        self.reinterpret(value, leaf.ty)
    }
}
