//! The operands that are not registers.

use super::Writer;
use crate::{FloatFormat, Operand, StackSlot};
use tinsel_ir::is_name_byte;

impl Writer<'_> {
    pub(super) fn other_operand(&mut self, operand: Operand) {
        let function = self.function;
        match operand {
            Operand::Reg { .. } | Operand::Phys { .. } => unreachable!("the caller writes registers"),
            Operand::Imm(value) => self.number(value),
            Operand::Int { value, bits: 1 } => self.push(if value & 1 != 0 { "i1 true" } else { "i1 false" }),
            Operand::Int { value, bits } => {
                self.integer_type(bits);
                self.number(value);
            }
            Operand::WideInt { words, bits } => {
                self.integer_type(bits);
                self.wide_integer(function.list(words));
            }
            Operand::Float { value, format } => self.float(value as u64, format),
            Operand::Predicate(predicate) => {
                self.push(if predicate.is_float() { "floatpred(" } else { "intpred(" });
                self.push(predicate.name().unwrap_or("unknown"));
                self.out.push(')');
            }
            Operand::Block(block) => self.block_reference(block),
            Operand::Stack(slot) => self.stack_slot(slot),
            Operand::Global { name, offset, flag } => {
                if let Some(flag) = self.tables.operand_flags.get(usize::from(flag).wrapping_sub(1)) {
                    self.format(format_args!("target-flags({flag}) "));
                }
                self.out.push('@');
                self.symbol_name(function.text(name));
                self.offset(offset);
            }
            Operand::SubRegIndex(subreg) => {
                self.push("%subreg.");
                self.push(&self.tables[subreg].name);
            }
            Operand::ShuffleMask(mask) => {
                self.push("shufflemask(");
                self.separated(function.list(mask), |writer, &lane| match lane {
                    -1 => writer.push("undef"),
                    _ => writer.number(lane),
                });
                self.out.push(')');
            }
            Operand::Intrinsic(name) => self.intrinsic("intrinsic(@", function.text(name)),
            Operand::Text(text) => self.push(function.text(text)),
        }
    }

    pub(super) fn intrinsic(&mut self, opening: &str, name: &str) {
        self.push(opening);
        self.push(name);
        self.out.push(')');
    }

    fn integer_type(&mut self, bits: u32) {
        self.out.push('i');
        self.number(bits);
        self.out.push(' ');
    }

    fn wide_integer(&mut self, words: &[i64]) {
        const CHUNK: u128 = 10u128.pow(19);
        let mut magnitude: Vec<u64> = words.iter().map(|&word| word as u64).collect();
        if words.last().is_some_and(|&top| top < 0) {
            self.out.push('-');
            let mut carry = true;
            magnitude.iter_mut().for_each(|word| (*word, carry) = (!*word).overflowing_add(carry.into()));
        }
        let mut chunks = Vec::new();
        while magnitude.iter().any(|&word| word != 0) {
            chunks.push(magnitude.iter_mut().rfold(0, |remainder, word| {
                let dividend = remainder << 64 | u128::from(*word);
                *word = (dividend / CHUNK) as u64;
                dividend % CHUNK
            }));
        }
        self.number(chunks.pop().unwrap_or(0));
        chunks.iter().rev().for_each(|chunk| self.format(format_args!("{chunk:019}")));
    }

    /// LLVM writes a float in decimal if six significant digits give it exactly, and else as a double's bits.
    fn float(&mut self, bits: u64, format: FloatFormat) {
        match format {
            FloatFormat::Half => return self.format(format_args!("half 0xH{:04X}", bits as u16)),
            FloatFormat::BFloat => return self.format(format_args!("bfloat 0xR{:04X}", bits as u16)),
            FloatFormat::Single => self.push("float "),
            FloatFormat::Double => self.push("double "),
        }
        let (double, start) = (format.widen(bits), self.out.len());
        // The shortest text that reads back as the same double.
        self.format(format_args!("{:e}", f64::from_bits(double)));
        let short = self.out[start..].split_once('e').and_then(|(digits, exponent)| {
            let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
            Some((digits.len(), decimals, exponent.parse::<i32>().ok()?)).filter(|_| decimals <= 5)
        });
        if let Some((length, decimals, exponent)) = short {
            self.out.truncate(start + length);
            self.push(&".000000"[if decimals == 0 { 0 } else { decimals + 1 }..]);
            self.format(format_args!("e{exponent:+03}"));
        } else {
            self.out.truncate(start);
            self.format(format_args!("0x{double:X}"));
        }
    }

    pub(super) fn stack_slot(&mut self, slot: StackSlot) {
        let (prefix, index, object) = match slot {
            StackSlot::Local(index) => {
                ("%stack.", index, self.function.info.frame.locals.get(index as usize))
            }
            StackSlot::Fixed(index) => ("%fixed-stack.", index, None),
        };
        self.push(prefix);
        self.number(index);
        if let Some(object) =
            object.filter(|object| !object.name.is_empty() && object.name.bytes().all(is_name_byte))
        {
            self.out.push('.');
            self.push(&object.name);
        }
    }

    pub(super) fn offset(&mut self, offset: i64) {
        if offset != 0 {
            self.push(if offset < 0 { " - " } else { " + " });
            self.number(offset.unsigned_abs());
        }
    }

    fn symbol_name(&mut self, name: &str) {
        let is_number = name.bytes().all(|byte| byte.is_ascii_digit());
        let is_word = name.bytes().all(is_name_byte) && !name.starts_with(|c: char| c.is_ascii_digit());
        if !name.is_empty() && (is_number || is_word) { self.push(name) } else { self.quoted(name) }
    }

    /// Writes a string with the escapes of LLVM IR.
    pub(super) fn quoted(&mut self, text: &str) {
        self.out.push('"');
        for byte in text.bytes() {
            match byte {
                b' '..=b'~' if !matches!(byte, b'"' | b'\\') => self.out.push(byte.into()),
                _ => self.format(format_args!("\\{byte:02X}")),
            }
        }
        self.out.push('"');
    }
}
