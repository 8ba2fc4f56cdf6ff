//! From bytes to instructions.

use crate::form::Form;
use crate::{Codec, Inst, Operand, Packet, ones};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tinsel_tables::Opcode;
use tinsel_tables::encoding::{Content, Format};

/// Why some bytes are no instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// They end within an instruction.
    #[error("the code ends within an instruction")]
    Truncated,
    /// The description has no instruction with these bits.
    #[error("{} is {} that the description lacks", words(bytes), holds.as_deref().unwrap_or("an instruction"))]
    Unknown {
        /// As many bytes as its format seems to have.
        bytes: Vec<u8>,
        /// What that format holds, as in "an image instruction".
        holds: Option<String>,
    },
}

fn words(bytes: &[u8]) -> String {
    let word = |bytes: &[u8]| bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>();
    bytes.chunks(4).map(word).collect::<Vec<_>>().join(" ")
}

/// An opcode, and one of its forms.
type FormRef = (Opcode, u16);

/// Every form, by the mask of its fixed bits and then by their values.
pub(crate) struct Index(Vec<(u128, ByValue)>);
type ByValue = FxHashMap<u128, SmallVec<[FormRef; 1]>>;

impl<'t> Codec<'t> {
    /// The instruction at the start of `bytes`. Of several with the same bits, it is the first in the description.
    pub fn decode(&self, bytes: &[u8]) -> Result<Packet, DecodeError> {
        let mut padded = [0; 16];
        padded.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        let word = u128::from_le_bytes(padded);
        let index = self.index.get_or_init(|| self.index_forms());
        let matching = index.0.iter().filter_map(|(mask, forms)| forms.get(&(word & mask))).flatten();
        let mut forms: SmallVec<[_; 8]> = matching.map(|&(opcode, at)| (opcode, at)).collect();
        forms.sort_unstable();
        let forms = || forms.iter().map(|&(opcode, at)| &self.forms(opcode)[usize::from(at)]);
        let packet = forms().filter(|form| !self.encodings[form.format].is_partner).find_map(|form| {
            let (first, size) = self.read(form, word)?;
            let partners = &self.encodings[form.format].partners;
            if partners.is_empty() {
                return Some(Packet { first, second: None, bytes: size });
            }
            let (second, other) = forms()
                .filter(|form| partners.contains(&form.format))
                .find_map(|form| self.read(form, word))?;
            Some(Packet { first, second: Some(second), bytes: size.max(other) })
        });
        match packet {
            Some(packet) if packet.bytes <= bytes.len() => Ok(packet),
            Some(_) => Err(DecodeError::Truncated),
            None => Err(self.unknown(word, bytes)),
        }
    }

    fn index_forms(&self) -> Index {
        let mut by_mask = FxHashMap::<u128, ByValue>::default();
        for opcode in (0..self.tables.opcodes.len() as u16).map(Opcode) {
            for (form, at) in self.forms(opcode).iter().zip(0..) {
                by_mask.entry(form.mask).or_default().entry(form.fixed).or_default().push((opcode, at));
            }
        }
        Index(by_mask.into_iter().collect())
    }

    /// The instruction of `form` that `word` holds, and its size. The fixed bits are not looked at.
    pub fn read(&self, form: &Form<'t>, word: u128) -> Option<(Inst, usize)> {
        let literal = form.literal.map(|field| (word >> field.at & ones(field.bits)) as u32);
        let (mut operands, mut bytes) = (SmallVec::new(), form.bytes);
        for slot in &form.slots {
            let (code, same) = (slot.gather(word), slot.same_as.map(|index| operands[usize::from(index)]));
            // Pieces that hold the same bits must agree.
            if slot
                .pieces
                .iter()
                .map(|piece| piece.scatter(code))
                .any(|(bits, covered)| word & covered != bits)
            {
                return None;
            }
            let operand = match (&slot.codes, same) {
                (None, Some(same)) => same,
                (None, None) => Operand::Number(Some(code).filter(|code| slot.allows(*code))?),
                (Some(codes), _) => {
                    let (operand, is_literal) = codes.decode(code as u32, literal)?;
                    if let Some(field) = form.literal.filter(|_| is_literal) {
                        bytes = bytes.max(usize::from(field.at + field.bits) / 8);
                    }
                    Some(operand).filter(|&operand| same.is_none_or(|same| same == operand))?
                }
            };
            operands.push(operand);
        }
        let is_allowed = form.subject(self, &operands).number(self.encodings[form.format].requires) != 0;
        is_allowed.then_some((Inst { opcode: form.opcode, format: Some(form.format), operands }, bytes))
    }

    /// Says what `word` seems to be, from the format that has the most of its bits fixed.
    fn unknown(&self, word: u128, bytes: &[u8]) -> DecodeError {
        let subject =
            crate::phrase::Subject { codec: self, number: 0, operands: &[], values: &[], seen: None };
        let agreement = |format: &Format| {
            let mut fields = format.fields.iter().filter(|field| subject.holds(&field.conditions));
            // The first fixed field tells formats apart.
            fields.find_map(|field| match field.item.content {
                Content::Fixed(value) => Some(
                    (word >> field.item.at & ones(field.item.bits) == value.into())
                        .then_some(field.item.bits),
                ),
                _ => None,
            })?
        };
        let formats = self.encodings.formats.iter().filter(|format| self.subtarget.allows(format.guard));
        let best = formats
            .rev()
            .filter_map(|format| Some((agreement(format)?, format)))
            .max_by_key(|(bits, _)| *bits);
        match bytes.get(..best.map_or(4, |(_, format)| format.bytes.into())) {
            Some(bytes) => DecodeError::Unknown {
                bytes: bytes.into(),
                holds: best.map(|(_, format)| format.holds.to_string()),
            },
            None => DecodeError::Truncated,
        }
    }
}
