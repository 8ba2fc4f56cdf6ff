//! The values of `G_CONSTANT` and `G_FCONSTANT`.

use super::{Read, ReadErrorKind, Reader};
use crate::{FloatFormat, Operand};
use tinsel_tables::{Ty, sign_extend};

impl Reader<'_> {
    /// Takes `iN VALUE`. As in LLVM, a value that is too wide loses its high bits.
    pub(super) fn integer_constant(&mut self) -> Read<Operand> {
        let start = self.cursor.at;
        self.cursor.at += 1;
        let bits @ 1..=Ty::MAX_BITS = self.cursor.number()? else {
            return self.cursor.fail_at(start, ReadErrorKind::TypeOutOfRange);
        };
        self.cursor.skip_blanks();
        let value = match self.cursor.peek() {
            b't' if bits == 1 && self.cursor.eat_word("true") => 1,
            b'f' if bits == 1 && self.cursor.eat_word("false") => 0,
            _ if bits > 64 => return self.wide_integer(bits),
            _ => self.cursor.signed_number()?,
        };
        Ok(Operand::Int { value: sign_extend(value, bits), bits })
    }

    fn wide_integer(&mut self, bits: u32) -> Read<Operand> {
        let is_negative = self.cursor.eat(b'-');
        let start = self.cursor.at;
        self.cursor.skip_while(|byte| byte.is_ascii_digit());
        let digits = self.cursor.since(start);
        if digits.is_empty() {
            return self.cursor.expected("a number");
        } else if digits.len() > bits as usize / 3 + 1 {
            return self.cursor.fail_at(start, ReadErrorKind::OutOfRange);
        }
        let words = tinsel_ir::integer_words(digits, 10, is_negative, bits);
        Ok(if words[1..].iter().all(|&word| word == words[0] >> 63) {
            Operand::Int { value: words[0], bits }
        } else {
            Operand::WideInt { words: self.function.add_list(words), bits }
        })
    }

    /// Takes the value after the name of its format.
    pub(super) fn float_constant(&mut self, format: FloatFormat) -> Read<Operand> {
        let cursor = &mut self.cursor;
        let start = cursor.at;
        let value = match format {
            FloatFormat::Half if cursor.eat_text("0xH") => cursor.hexadecimal::<u16>()?.into(),
            FloatFormat::BFloat if cursor.eat_text("0xR") => cursor.hexadecimal::<u16>()?.into(),
            _ if cursor.eat_text("0x") => {
                let double = cursor.hexadecimal()?;
                let narrow = format.narrow(double);
                if format.widen(narrow) != double {
                    return cursor.fail_at(start, ReadErrorKind::InexactFloat);
                }
                narrow
            }
            _ => {
                cursor.skip_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
                let text = cursor.since(start);
                // Going through a double would round a float twice.
                let bits = match format {
                    FloatFormat::Single => text.parse::<f32>().map(|value| value.to_bits().into()),
                    _ => text.parse::<f64>().map(|value| format.narrow(value.to_bits())),
                };
                bits.or_else(|_| cursor.fail_at(start, ReadErrorKind::Expected("a floating-point number")))?
            }
        };
        Ok(Operand::Float { value: sign_extend(value as i64, format.bits()), format })
    }
}
