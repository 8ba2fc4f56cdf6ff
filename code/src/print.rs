//! From instructions to assembly.

use crate::form::Form;
use crate::phrase::Subject;
use crate::{Codec, EncodeError, Inst, Operand, Packet};
use std::fmt::{self, Write};
use tinsel_tables::encoding::{Phrase, PhraseId};

impl<'t> Codec<'t> {
    /// Appends the assembly for the bytes that [`Codec::encode`] gives, without a newline.
    pub fn write_text(&self, inst: &Inst, out: &mut String) -> Result<(), EncodeError> {
        let (form, _) = self.choose(inst, crate::encode::is_alone)?;
        self.syntax(form, inst, out)
    }

    /// The same for [`Codec::encode_pair`].
    pub fn write_pair_text(&self, first: &Inst, second: &Inst, out: &mut String) -> Result<(), EncodeError> {
        let ([leader, partner], _) = self.choose_pair(first, second)?;
        self.syntax(leader, first, out).and_then(|()| self.syntax(partner, second, out))
    }

    /// The assembly for `packet`, or for one that cannot be encoded, the reason.
    pub fn print(&self, packet: &Packet) -> String {
        let mut text = String::new();
        let written = match &packet.second {
            Some(second) => self.write_pair_text(&packet.first, second, &mut text),
            None => self.write_text(&packet.first, &mut text),
        };
        written.map_or_else(|error| error.to_string(), |()| text)
    }

    fn syntax(&self, form: &Form<'t>, inst: &Inst, out: &mut String) -> Result<(), EncodeError> {
        self.text(form, form.subject(self, &inst.operands), self.encodings[form.format].syntax, out)
            .map_err(|fmt::Error| EncodeError::Combination(self.tables[inst.opcode].name.to_string()))
    }

    fn text(&self, form: &Form<'t>, subject: Subject, id: PhraseId, out: &mut String) -> fmt::Result {
        match &self.encodings[id] {
            Phrase::Text(text) => out.write_str(text),
            Phrase::Mnemonic => out.write_str(form.mnemonic.get_or_init(|| self.mnemonic(form))),
            Phrase::Hex(x) => match subject.number(*x) {
                value if value < 0 => write!(out, "-{:#x}", value.unsigned_abs()),
                value => write!(out, "{value:#x}"),
            },
            Phrase::Choice(index, all) => self.text(form, subject, subject.chosen(*index, all), out),
            Phrase::Operand(name) => {
                let Some(index) = subject.find(*name).map(|operand| usize::from(operand.index)) else {
                    return Ok(());
                };
                let slot = &form.slots[index];
                let codes =
                    slot.codes.as_ref().or_else(|| form.slots[usize::from(slot.same_as?)].codes.as_ref());
                match (codes, subject.values.get(index).copied().unwrap_or(Operand::Number(0))) {
                    (Some(codes), operand) => codes.print(operand, out),
                    (None, Operand::Number(value)) => write!(out, "{value}"),
                    (None, Operand::Register(_)) => Err(fmt::Error),
                }
            }
            Phrase::Joined(separator, all) => {
                let start = out.len();
                for &each in all {
                    let before = out.len();
                    out.write_str(if before > start { separator } else { "" })?;
                    let after = out.len();
                    self.text(form, subject, each, out)?;
                    if out.len() == after {
                        out.truncate(before);
                    }
                }
                Ok(())
            }
            _ => write!(out, "{}", subject.number(id)),
        }
    }
}
