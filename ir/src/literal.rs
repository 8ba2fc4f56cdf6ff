//! Integers, floats and strings of bytes.

use crate::lexer::{Token, decode_escapes};
use crate::parser::{Parsed, Parser};
use crate::{ErrorKind, FloatFormat};

/// The integer of `bits` bits that has these `digits`, as 64-bit words, lowest first. The last is sign-extended.
pub fn integer_words(digits: &str, radix: u32, is_negative: bool, bits: u32) -> Vec<i64> {
    let mut words = vec![0i64; bits.div_ceil(64) as usize];
    for digit in digits.chars().filter_map(|digit| digit.to_digit(radix)).map(i128::from) {
        let mut carry = if is_negative { -digit } else { digit };
        for word in &mut words {
            carry += i128::from(*word as u64) * i128::from(radix);
            *word = carry as i64;
            carry >>= 64;
        }
    }
    let spare = bits.wrapping_neg() % 64;
    if let Some(top) = words.last_mut() {
        *top = *top << spare >> spare;
    }
    words
}

/// The number that has these `digits`. Tables of floats have many thousands of them.
fn hexadecimal(digits: &[u8]) -> Option<u64> {
    const VALUES: [u8; 256] = {
        let (mut values, mut value) = ([u8::MAX; 256], 0);
        while value < 16 {
            let digit = b"0123456789abcdef"[value as usize];
            (values[digit as usize], values[digit.to_ascii_uppercase() as usize]) = (value, value);
            value += 1;
        }
        values
    };
    let (zeros, digits) = digits.split_at(digits.len().saturating_sub(16));
    let values = digits.iter().map(|&digit| VALUES[usize::from(digit)]);
    let (number, all) = values.fold((0, 0), |(number, all), it| (number << 4 | u64::from(it), all | it));
    (all < 16 && !digits.is_empty() && zeros.iter().all(|&it| it == b'0')).then_some(number)
}

impl Parser<'_> {
    /// Takes an integer of `bits` bits. See [`integer_words`]. As in LLVM, one that is too wide loses its high bits.
    pub fn integer(&mut self, bits: u32) -> Parsed<Vec<i64>> {
        let text = self.text();
        let (digits, radix) = match text {
            "true" if bits == 1 => ("1", 10),
            "false" if bits == 1 => ("0", 10),
            _ => text.strip_prefix("u0x").map_or((text.strip_prefix('-').unwrap_or(text), 10), |it| (it, 16)),
        };
        if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
            return self.expected("an integer");
        } else if digits.len() > bits as usize / 3 + 40 {
            return self.fail(ErrorKind::OutOfRange);
        }
        self.advance();
        Ok(integer_words(digits, radix, text.starts_with('-'), bits))
    }

    /// Takes a float, and gives its bits.
    pub fn float(&mut self, format: FloatFormat) -> Parsed<u64> {
        if self.is(b'+') || self.is(b'-') {
            return self.named_float(format);
        }
        let text = self.text();
        let (own, double) = match (text.as_bytes(), format) {
            ([b'f', b'0', b'x', digits @ ..], _)
            | ([b'0', b'x', b'H', digits @ ..], FloatFormat::Half)
            | ([b'0', b'x', b'R', digits @ ..], FloatFormat::BFloat) => (hexadecimal(digits), None),
            ([b'0', b'x', digits @ ..], _) => (None, hexadecimal(digits)),
            _ => (None, None),
        };
        let bits = if let Some(bits) = own {
            Some(bits).filter(|bits| bits.checked_ilog2() < Some(format.bits()))
        } else if let Some(double) = double {
            if format.widen(format.narrow(double)) != double {
                return self.fail(ErrorKind::InexactFloat);
            }
            Some(format.narrow(double))
        } else if self.token != Token::Number {
            None
        } else if format == FloatFormat::Single {
            // Going through a double would round it twice.
            text.parse::<f32>().ok().map(|value| value.to_bits().into())
        } else {
            text.parse::<f64>().ok().map(|value| format.narrow(value.to_bits()))
        };
        let Some(bits) = bits else { return self.expected("a floating-point number of this type") };
        self.advance();
        Ok(bits)
    }

    /// Takes `+inf`, `-qnan`, `+nan(0x1)` and the like.
    fn named_float(&mut self, format: FloatFormat) -> Parsed<u64> {
        let sign = u64::from(self.advance() == "-") << (format.bits() - 1);
        let (infinity, quiet) = (format.narrow(f64::INFINITY.to_bits()), 1 << (format.fraction_bits() - 1));
        let kind = self.word();
        if !matches!(kind, "inf" | "qnan" | "nan" | "snan") {
            return self.expected("a floating-point number");
        }
        self.advance();
        let mut payload = 0;
        if matches!(kind, "nan" | "snan") {
            let digits = self.bracketed()?.trim_start_matches("0x");
            let fits = u64::from_str_radix(digits, 16).ok().filter(|&payload| payload < quiet);
            payload = fits.map_or_else(|| self.fail(ErrorKind::OutOfRange), Ok)?;
        }
        Ok(sign | infinity | payload | if matches!(kind, "qnan" | "nan") { quiet } else { 0 })
    }

    /// Takes `c"text"`, if it is there.
    pub fn bytes(&mut self) -> Option<Vec<u8>> {
        (self.word() == "c" && self.peek() == Token::String).then(|| {
            self.advance();
            let quoted = self.advance().as_bytes();
            decode_escapes(&quoted[1..quoted.len() - 1])
        })
    }
}
