//! The operands that are not registers.

use super::{Read, ReadErrorKind, Reader, registers::register_flag};
use crate::{FloatFormat, Operand, RegFlags, StackSlot};
use tinsel_ir::{Symbol, unquote};
use tinsel_tables::Predicate;

impl<'a> Reader<'a> {
    pub(super) fn operand(&mut self) -> Read<Operand> {
        let start = self.cursor.at;
        match self.cursor.peek() {
            b'%' => self.percent_operand(),
            b'$' | b'_' => self.register(RegFlags::empty()),
            b'-' | b'0'..=b'9' => self.cursor.signed_number().map(Operand::Imm),
            b'@' => self.global_operand(0),
            b'&' | b'!' | b'<' => self.text_operand(start),
            b'i' if self.cursor.peek_ahead(1).is_ascii_digit() => self.integer_constant(),
            _ => self.word_operand(),
        }
    }

    fn percent_operand(&mut self) -> Read<Operand> {
        let (start, rest) = (self.cursor.at, self.cursor.rest());
        if rest.starts_with(b"%bb.") {
            self.block_reference().map(Operand::Block)
        } else if self.cursor.eat_text("%subreg.") {
            self.subregister().map(Operand::SubRegIndex)
        } else if let Some(slot) = self.stack_slot()? {
            Ok(Operand::Stack(slot))
        } else if rest.starts_with(b"%const.") || rest.starts_with(b"%jump-table.") {
            self.text_operand(start)
        } else {
            self.virtual_register(RegFlags::empty())
        }
    }

    fn word_operand(&mut self) -> Read<Operand> {
        let start = self.cursor.at;
        let word = self.cursor.word();
        self.cursor.skip_blanks();
        if let Some(flags) = register_flag(word) {
            return self.register(flags);
        }
        match word {
            "intpred" => self.predicate(Predicate::integer),
            "floatpred" => self.predicate(Predicate::float),
            "half" => self.float_constant(FloatFormat::Half),
            "bfloat" => self.float_constant(FloatFormat::BFloat),
            "float" => self.float_constant(FloatFormat::Single),
            "double" => self.float_constant(FloatFormat::Double),
            "intrinsic" => self.intrinsic_name().map(|name| Operand::Intrinsic(self.function.add_text(name))),
            "shufflemask" => self.shuffle_mask(),
            "target-flags" => self.flagged_operand(start),
            "blockaddress" | "target-index" | "CustomRegMask" | "liveout" | "dbg-instr-ref" | "lanemask" => {
                self.text_operand(start)
            }
            // The register masks that calling conventions name.
            _ if word.starts_with("csr_") || word.contains("_all") => self.text_operand(start),
            _ => self.cursor.fail_at(start, ReadErrorKind::Expected("an operand")),
        }
    }

    /// Keeps the operand that begins at `start` as it is written.
    fn text_operand(&mut self, start: usize) -> Read<Operand> {
        self.cursor.at = start;
        let text = self.cursor.balanced(|rest| matches!(rest, [b',' | b':', ..] | [b' ', b'{', ..]))?;
        Ok(Operand::Text(self.function.add_text(text)))
    }

    fn predicate(&mut self, named: fn(&str) -> Option<Predicate>) -> Read<Operand> {
        self.cursor.expect("'('")?;
        let (start, name) = (self.cursor.at, self.cursor.word());
        let unknown = || self.cursor.error_at(start, ReadErrorKind::unknown("predicate", name, []));
        let predicate = named(name).ok_or_else(unknown)?;
        self.cursor.expect("')'").map(|()| Operand::Predicate(predicate))
    }

    /// Takes `(@name)`.
    pub(super) fn intrinsic_name(&mut self) -> Read<&'a str> {
        self.cursor.expect("'('")?;
        self.cursor.expect("'@'")?;
        let name = self.cursor.name()?;
        self.cursor.expect("')'").map(|()| name)
    }

    fn shuffle_mask(&mut self) -> Read<Operand> {
        let cursor = &mut self.cursor;
        cursor.expect("'('")?;
        let mut outcome = Ok(());
        let mut has_more = true;
        let lanes = std::iter::from_fn(|| {
            has_more.then_some(())?;
            let lane = if cursor.eat_word("undef") { Ok(-1) } else { cursor.signed_number() };
            cursor.skip_blanks();
            has_more = cursor.eat_mark(b',');
            lane.map_err(|error| outcome = Err(error)).ok()
        });
        let mask = self.function.add_list(lanes);
        outcome.and_then(|()| cursor.expect("')'")).map(|()| Operand::ShuffleMask(mask))
    }

    fn flagged_operand(&mut self, start: usize) -> Read<Operand> {
        self.cursor.expect("'('")?;
        let (name_start, name) = (self.cursor.at, self.cursor.word());
        let (is_alone, flags) = (self.cursor.eat_mark(b')'), &self.tables.operand_flags);
        if !is_alone || self.cursor.peek() != b'@' {
            return self.text_operand(start);
        }
        match flags.iter().position(|known| known == name) {
            Some(index) => self.global_operand(index as u8 + 1),
            None => {
                let unknown = ReadErrorKind::unknown("target flag", name, flags.iter().map(String::as_str));
                self.cursor.fail_at(name_start, unknown)
            }
        }
    }

    fn global_operand(&mut self, flag: u8) -> Read<Operand> {
        let symbol = self.symbol()?;
        Ok(Operand::Global {
            name: self.function.add_text(&symbol.name),
            offset: self.cursor.offset()?,
            flag,
        })
    }

    /// Takes `@name`.
    pub(super) fn symbol(&mut self) -> Read<&'a Symbol<'a>> {
        let start = self.cursor.at;
        self.cursor.at += 1;
        let name = unquote(self.cursor.name()?);
        self.module
            .and_then(|module| module.symbol(&name))
            .ok_or_else(|| self.cursor.undefined(start, "global"))
    }

    /// Takes `%stack.N` or `%fixed-stack.N`, if it is there.
    pub(super) fn stack_slot(&mut self) -> Read<Option<StackSlot>> {
        let start = self.cursor.at;
        let (indices, slot): (_, fn(u32) -> StackSlot) = if self.cursor.eat_text("%stack.") {
            (&self.locals, StackSlot::Local)
        } else if self.cursor.eat_text("%fixed-stack.") {
            (&self.fixed, StackSlot::Fixed)
        } else {
            return Ok(None);
        };
        let index = indices
            .get(&self.cursor.number()?)
            .ok_or_else(|| self.cursor.undefined(start, "stack object"))?;
        if self.cursor.eat(b'.') {
            self.cursor.name()?;
        }
        Ok(Some(slot(*index)))
    }
}
