//! From instructions to bytes.

use crate::form::{Form, Slot};
use crate::{Codec, Fitted, FormatId, Inst, Operand, ones};
use tinsel_tables::Opcode;
use tinsel_tables::encoding::Format;

/// Why an instruction has no bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The chip lacks it, or the format that was asked for, or it is replaced before encoding.
    #[error("`{0}` has no such encoding on this chip")]
    NoForm(String),
    /// It has too many operands or too few.
    #[error("`{opcode}` takes {wanted} operands, but has {given}")]
    #[allow(missing_docs)]
    Count { opcode: String, wanted: usize, given: usize },
    /// No format can hold this operand beside those before it.
    #[error("`{opcode}` cannot be encoded with {value} as `${operand}`")]
    #[allow(missing_docs)]
    Operand { opcode: String, operand: String, value: String },
    /// Each operand fits, but the formats forbid them together.
    #[error("`{0}` cannot be encoded with these operands together")]
    Combination(String),
    /// Two instructions cannot share their bytes.
    #[error("`{0}` and `{1}` cannot be issued together with these operands")]
    Pair(String, String),
}

/// The bits of an instruction so far. Fields may overlap if they agree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word {
    bits: u128,
    set: u128,
    filler: u128,
    bytes: usize,
}

impl Word {
    #[inline]
    fn put(&mut self, bits: u128, set: u128) -> Option<()> {
        ((self.bits ^ bits) & self.set & set == 0)
            .then(|| (self.bits, self.set) = (self.bits | bits & set, self.set | set))
    }

    fn append_to(self, out: &mut Vec<u8>) {
        // A copy of a fixed size needs no call.
        let end = out.len() + self.bytes;
        out.extend_from_slice(&(self.bits | self.filler & !self.set).to_le_bytes());
        out.truncate(end);
    }
}

/// How far a form got before it failed. Later is further.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    Count(usize),
    Operand(usize),
    Combination,
}

impl<'t> Codec<'t> {
    /// Appends the bytes of `inst` to `out`. An abbreviated opcode must first be put [in full](Inst::in_full).
    pub fn encode(&self, inst: &Inst, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        self.choose(inst, is_alone).map(|(_, word)| word.append_to(out))
    }

    /// Appends the bytes that issue two instructions together.
    pub fn encode_pair(&self, first: &Inst, second: &Inst, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        self.choose_pair(first, second).map(|(_, word)| word.append_to(out))
    }

    /// Whether `opcode` can be the first of two instructions that are issued together.
    pub fn can_lead(&self, opcode: Opcode) -> bool {
        let mut leading = self.usual_forms(opcode).iter().filter(|it| !it.format.partners.is_empty());
        leading.any(|it| self.form_of(it).is_some())
    }

    pub(crate) fn choose_pair(
        &self,
        first: &Inst,
        second: &Inst,
    ) -> Result<([&Form<'t>; 2], Word), EncodeError> {
        let (leader, mut word) = self.choose(first, |_, format| !format.partners.is_empty())?;
        let (partner, other) =
            self.choose(second, |id, _| self.encodings[leader.format].partners.contains(&id))?;
        let name = |inst: &Inst| self.tables[inst.opcode].name.to_string();
        word.put(other.bits, other.set).ok_or_else(|| EncodeError::Pair(name(first), name(second)))?;
        Ok(([leader, partner], Word { bytes: word.bytes.max(other.bytes), ..word }))
    }

    /// The shortest form of a `wanted` format that holds `inst`.
    #[inline]
    pub(crate) fn choose(
        &self,
        inst: &Inst,
        wanted: impl Fn(FormatId, &Format) -> bool,
    ) -> Result<(&Form<'t>, Word), EncodeError> {
        let (mut best, mut furthest) = (None::<(&Form, Word)>, None);
        let all =
            if inst.format.is_some() { self.all_forms(inst.opcode) } else { self.usual_forms(inst.opcode) };
        for candidate in all {
            if best.as_ref().is_some_and(|(_, word)| word.bytes <= candidate.format.bytes.into()) {
                break;
            } else if inst.format.is_none_or(|id| id == candidate.id)
                && wanted(candidate.id, candidate.format)
                && let Some(fitted @ Fitted { form, .. }) = self.form_of(candidate)
            {
                match self.write(fitted, inst) {
                    // None that follows is shorter.
                    Ok(word) if word.bytes == form.bytes => return Ok((form, word)),
                    Ok(word) if best.as_ref().is_none_or(|other| word.bytes < other.1.bytes) => {
                        best = Some((form, word))
                    }
                    Ok(_) => {}
                    Err(refusal) => furthest = furthest.max(Some(refusal)),
                }
            }
        }
        best.ok_or_else(|| self.refuse(inst, furthest))
    }

    fn write(
        &self,
        Fitted { form, shortcuts, requirement }: &Fitted<'t>,
        inst: &Inst,
    ) -> Result<Word, Refusal> {
        let operands = &inst.operands[..];
        let count = if inst.format.is_some() { form.slots.len() } else { form.own_operands };
        if operands.len() != count {
            return Err(Refusal::Count(count));
        }
        let mut word = Word { bits: form.fixed, set: form.taken, filler: form.filler, bytes: form.bytes };
        let mut usual = 0;
        for (index, (shortcut, &operand)) in shortcuts.iter().zip(operands).enumerate() {
            match shortcut.bits(operand) {
                Some(bits) => usual |= bits,
                None => fill(form, index, operands, &mut word)?,
            }
        }
        word.bits |= u128::from(usual);
        (count..form.slots.len()).try_for_each(|index| fill(form, index, operands, &mut word))?;
        if requirement.is_met(self, form, operands) { Ok(word) } else { Err(Refusal::Combination) }
    }

    fn refuse(&self, inst: &Inst, refusal: Option<Refusal>) -> EncodeError {
        let (opcode, own) =
            (self.tables[inst.opcode].name.to_string(), &self.tables.signature(inst.opcode).operands);
        match refusal {
            None => EncodeError::NoForm(opcode),
            Some(Refusal::Count(wanted)) => EncodeError::Count { opcode, wanted, given: inst.operands.len() },
            Some(Refusal::Combination) => EncodeError::Combination(opcode),
            Some(Refusal::Operand(index)) => {
                let extra =
                    || Some(&self.encodings[self.encodings[inst.format?].extras[index - own.len()].0]);
                let operand = own
                    .get(index)
                    .map(|own| own.name.to_string())
                    .or_else(|| extra().cloned())
                    .unwrap_or_default();
                let value = match inst.operands[index] {
                    Operand::Register(register) => format!("`${}`", self.tables.register_name(register)),
                    Operand::Number(value) => value.to_string(),
                };
                EncodeError::Operand { opcode, operand, value }
            }
        }
    }
}

/// Whether an instruction in this format has its bytes to itself.
pub(crate) fn is_alone(_: FormatId, format: &Format) -> bool {
    format.partners.is_empty() && !format.is_partner
}

/// Fills the slot at `index`. One past the `operands` repeats another, or is 0.
#[inline(never)]
fn fill(form: &Form, index: usize, operands: &[Operand], word: &mut Word) -> Result<(), Refusal> {
    let slot = &form.slots[index];
    let repeated = slot.same_as.map(|other| operands[usize::from(other)]);
    let operand = operands.get(index).copied().or(repeated).unwrap_or(Operand::Number(0));
    let is_placed = repeated.is_none_or(|other| other == operand)
        && ((repeated.is_some() || slot.is_hint) && slot.pieces.is_empty()
            || place(form, slot, operand, word).is_some());
    if is_placed { Ok(()) } else { Err(Refusal::Operand(index)) }
}

#[inline(always)]
fn place(form: &Form, slot: &Slot, operand: Operand, word: &mut Word) -> Option<()> {
    let code = match (&slot.codes, operand) {
        (Some(codes), _) => {
            let coded = codes.encode(operand)?;
            if let Some(literal) = coded.literal {
                let field = form.literal?;
                word.put(u128::from(literal) << field.at, ones(codes.literal_bits()) << field.at)?;
                word.bytes = word.bytes.max(usize::from(field.at + field.bits) / 8);
            }
            coded.code.into()
        }
        (None, Operand::Number(value)) => slot.code_of(value)?,
        (None, Operand::Register(_)) => return None,
    };
    for piece in &slot.pieces {
        if slot.is_apart {
            word.bits |= piece.bits_of(code);
        } else {
            let (bits, covered) = piece.scatter(code);
            word.put(bits, covered)?;
        }
    }
    let fits = match slot.unheld {
        Some(unheld) => slot.has_room(code, unheld),
        // Whatever the pieces have no room for shows in what comes back.
        None => slot.gather(word.bits) == code,
    };
    fits.then_some(())
}
