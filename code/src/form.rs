//! A format, fitted to one instruction on one chip.

use crate::phrase::{Named, Subject};
use crate::{Codec, Codes, FormatId, Operand, ones};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};
use tinsel_tables::encoding::{Column, Content, Field, Row};
use tinsel_tables::{Opcode, OperandKind};

/// One way to encode an instruction.
#[derive(Debug)]
pub struct Form<'t> {
    /// The instruction.
    pub opcode: Opcode,
    /// The format.
    pub format: FormatId,
    /// The bits that are the same in every instance, with those that belong to no field.
    pub(crate) mask: u128,
    pub(crate) fixed: u128,
    /// Those, and the bits of the slots that [stand apart](Slot::is_apart).
    pub(crate) taken: u128,
    /// Bits that are written, and never read.
    pub(crate) filler: u128,
    pub(crate) bytes: usize,
    pub(crate) literal: Option<Field>,
    /// One for each operand of an [`Inst`](crate::Inst).
    pub(crate) slots: Vec<Slot<'t>>,
    pub(crate) named: Vec<Named>,
    /// How many of them the instruction has when it names no format.
    pub(crate) own_operands: usize,
    pub(crate) column: &'t Column,
    pub(crate) row: &'t Row,
    pub(crate) mnemonic: OnceLock<String>,
}

/// Where an operand is.
#[derive(Debug, Default)]
pub(crate) struct Slot<'t> {
    pub pieces: SmallVec<[Piece; 3]>,
    /// For what may be a register. Anything else is a number, and its own code.
    pub codes: Option<Arc<Codes<'t>>>,
    /// An earlier operand that it always equals.
    pub same_as: Option<u8>,
    /// What gives the bits that no piece holds.
    pub default: Option<i64>,
    pub min: i64,
    pub max: i64,
    pub unknown_bits: i64,
    pub is_hint: bool,
    /// The bits of a code that no piece holds, and that so must be the default's. With a signed piece they are not fixed.
    pub unheld: Option<i64>,
    /// Whether its pieces share no bit with another field.
    pub is_apart: bool,
}

/// Some bits of an operand's code, from bit `from`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub at: u8,
    pub bits: u8,
    pub from: u8,
    pub signed: bool,
    pub inverted: bool,
}

/// Why a format cannot hold an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit<'t> {
    /// The format's `suits` is false, or its field for the number is too small.
    #[error("`{0}` is not for it")]
    Unsuited(&'t str),
    /// The format has no field for an operand that has no default.
    #[error("`{0}` has no place for `${1}`")]
    Unplaced(&'t str, &'t str),
    /// A field has a coding and its operand is a number, or the reverse.
    #[error("`{0}` takes `${1}` as the wrong kind of operand")]
    WrongKind(&'t str, &'t str),
}

impl Piece {
    /// Its part of `code` where it goes in an instruction, and the bits that it covers there.
    #[inline]
    pub fn scatter(&self, code: i64) -> (u128, u128) {
        (self.bits_of(code), self.covered())
    }

    #[inline]
    pub fn bits_of(&self, code: i64) -> u128 {
        let part = ((code ^ -i64::from(self.inverted)) >> self.from) as u64;
        u128::from(part & !u64::MAX.unbounded_shl(self.bits.into())) << self.at
    }

    fn covered(&self) -> u128 {
        ones(self.bits) << self.at
    }
}

impl Slot<'_> {
    pub fn allows(&self, number: i64) -> bool {
        (self.min..=self.max).contains(&number) && number & self.unknown_bits == 0
    }

    /// The code of a number. One whose range is that of some bits, signed or not, stands for those bits.
    #[inline]
    pub fn code_of(&self, value: i64) -> Option<i64> {
        let is_bits = self.min < 0 && self.max.checked_add(1) == self.min.checked_mul(-2);
        let is_cut = is_bits && !self.pieces.iter().any(|piece| piece.signed);
        self.allows(value).then_some(if is_cut { value & self.max } else { value })
    }

    /// Whether the `unheld` bits of `code` are the default's.
    #[inline]
    pub fn has_room(&self, code: i64, unheld: i64) -> bool {
        (code ^ self.default.unwrap_or(0)) & unheld == 0
    }

    /// The code that `word` holds.
    pub fn gather(&self, word: u128) -> i64 {
        self.pieces.iter().fold(self.default.unwrap_or(0), |code, piece| {
            let part = ((if piece.inverted { !word } else { word }) >> piece.at & ones(piece.bits)) as i64;
            let is_negative = piece.signed && part >> (piece.bits - 1) != 0;
            let above = if is_negative { -1i64 << piece.bits } else { 0 };
            code & !((ones(piece.bits) as i64) << piece.from) | (part | above) << piece.from
        })
    }
}

impl<'t> Form<'t> {
    /// The bits that every instance has, and their values.
    pub fn pattern(&self) -> (u128, u128) {
        (self.mask, self.fixed)
    }

    pub(crate) fn subject<'a>(&'a self, codec: &'a Codec<'t>, values: &'a [Operand]) -> Subject<'a, 't> {
        Subject { codec, number: self.row.number, operands: &self.named, values, seen: None }
    }
}

impl<'t> Codec<'t> {
    pub(crate) fn fit(&self, column: &'t Column, row: &'t Row, id: FormatId) -> Result<Form<'t>, Misfit<'t>> {
        let (format, operands) = (&self.encodings[id], &self.tables.signature(row.opcode).operands);
        let unsuited = Misfit::Unsuited(&format.name);
        let traits = self.encodings.operands(row.opcode).ok_or(unsuited)?;
        let own = operands.iter().zip(0..).filter_map(|(operand, index)| {
            let width = if let OperandKind::Register { ty, .. } = operand.kind { ty.bits() } else { 0 };
            Some(Named { name: *self.names.get(operand.name.as_str())?, index, width })
        });
        let extras = format.extras.iter().zip(operands.len() as u8..);
        let mut named = Vec::with_capacity(operands.len() + format.extras.len());
        named.extend(own.chain(extras.map(|(&(name, ..), index)| Named { name, index, width: 0 })));
        let subject = Subject { codec: self, number: row.number, operands: &named, values: &[], seen: None };
        if subject.number(format.suits) == 0 {
            return Err(unsuited);
        }
        let own = operands.iter().zip(traits).map(|(operand, traits)| {
            let (min, max) = match operand.kind {
                OperandKind::Immediate { min, max } => (min, max),
                _ => (i64::MIN, i64::MAX),
            };
            Slot {
                min,
                max,
                default: traits.default,
                unknown_bits: traits.unknown_bits,
                is_hint: traits.is_hint,
                same_as: operand.tied_to,
                ..Slot::default()
            }
        });
        // An extra that the instruction has as an operand of its own repeats that.
        let extras = format.extras.iter().map(|&(name, min, max)| {
            let same_as =
                subject.find(name).map(|own| own.index).filter(|&own| usize::from(own) < operands.len());
            Slot { min, max, same_as, default: Some(0), ..Slot::default() }
        });
        let mut slots: Vec<_> = own.chain(extras).collect();
        let (mut mask, mut fixed, mut filler, mut open, mut literal) = (0, 0, 0, 0, None);
        let (mut claimed, mut shared) = (0_u128, 0_u128);
        let alike = format.fields.chunk_by(|a, b| a.conditions == b.conditions);
        for field in alike.filter(|fields| subject.holds(&fields[0].conditions)).flatten() {
            let Field { at, bits, content } = field.item;
            let covered = ones(bits) << at;
            if !matches!(content, Content::Operand { name, .. } if subject.find(name).is_none()) {
                (shared, claimed) = (shared | claimed & covered, claimed | covered);
            }
            match content {
                Content::Fixed(value) => (mask, fixed) = (mask | covered, fixed | u128::from(value) << at),
                Content::Number { first } => {
                    let number =
                        row.number.checked_sub(first).map(u128::from).filter(|&number| number <= ones(bits));
                    (mask, fixed) = (mask | covered, fixed | number.ok_or(unsuited)? << at);
                }
                Content::Filler(value) => (open, filler) = (open | covered, filler | u128::from(value) << at),
                Content::Literal => literal = Some(field.item),
                Content::Operand { name, from, coding, signed, inverted } => {
                    let Some(index) = subject.find(name).map(|operand| usize::from(operand.index)) else {
                        continue;
                    };
                    open |= covered;
                    slots[index].pieces.push(Piece { at, bits, from, signed, inverted });
                    if let Some(coding) = coding {
                        let wrong = Misfit::WrongKind(&format.name, &self.encodings[name]);
                        let kind = operands.get(index).ok_or(wrong)?.kind;
                        slots[index].codes = Some(self.codes((coding, kind, traits[index].constants)));
                    }
                }
            }
        }
        for (operand, slot) in operands.iter().zip(&slots) {
            if slot.pieces.is_empty() && slot.default.is_none() && slot.same_as.is_none() {
                return Err(Misfit::Unplaced(&format.name, &operand.name));
            }
            if !slot.pieces.is_empty()
                && matches!(operand.kind, OperandKind::Register { .. }) != slot.codes.is_some()
            {
                return Err(Misfit::WrongKind(&format.name, &operand.name));
            }
        }
        mask |= ones(8 * format.bytes) & !open;
        let mut taken = mask;
        for slot in &mut slots {
            let unheld = |rest: i64, piece: &Piece| {
                (!piece.signed).then(|| rest & !((ones(piece.bits) as i64) << piece.from))
            };
            slot.unheld = slot.pieces.iter().try_fold(-1, unheld);
            let covered = slot.pieces.iter().fold(0, |all, piece| all | piece.covered());
            slot.is_apart = covered & shared == 0;
            taken |= if slot.is_apart { covered } else { 0 };
        }
        let (opcode, bytes, mnemonic) = (row.opcode, format.bytes.into(), OnceLock::new());
        Ok(Form {
            opcode,
            format: id,
            mask,
            fixed,
            taken,
            own_operands: operands.len(),
            filler,
            bytes,
            literal,
            slots,
            named,
            column,
            row,
            mnemonic,
        })
    }

    /// The name that assembly gives to the instruction of `form`.
    pub fn mnemonic(&self, form: &Form) -> String {
        if let Some(mnemonic) = &form.row.mnemonic {
            return mnemonic.to_string();
        }
        let mut words = format!("_{}_", self.tables[form.opcode].name.to_lowercase());
        for (old, new) in form.column.respelled.iter().chain(&self.encodings[form.column.numbering].respelled)
        {
            if words.contains(old.as_str()) {
                words = words.replace(
                    &format!("_{old}_"),
                    &if new.is_empty() { "_".into() } else { format!("_{new}_") },
                );
            }
        }
        words.trim_matches('_').into()
    }
}
