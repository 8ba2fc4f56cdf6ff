//! Memory operands.

use super::{Read, ReadErrorKind, Reader};
use crate::{MemBase, MemFlags, MemOperand, Ordering, syntax};
use tinsel_ir::{Type, unquote};
use tinsel_tables::{Element, Ty};

/// Where to look for the address space of an access that does not state one.
enum Space<'a> {
    Known(u32),
    OfValue(&'a str),
    OfConstant(&'a str),
}

impl<'a> Reader<'a> {
    /// Takes what follows `::`.
    pub(super) fn memory_operands(&mut self) -> Read<()> {
        self.memory.clear();
        loop {
            self.cursor.expect("'('")?;
            let mut operand = MemOperand::default();
            self.access(&mut operand)?;
            let has_base = ["from", "into", "on"].iter().any(|word| self.cursor.eat_word(word));
            let space = if has_base { self.base(&mut operand)? } else { Space::Known(0) };
            operand.address_space = match (self.access_properties(&mut operand)?, space) {
                (Some(space), _) | (None, Space::Known(space)) => Some(space),
                (None, Space::OfValue(name)) => {
                    self.ir_names.as_ref().and_then(|n| n.address_space(&unquote(name)))
                }
                (None, Space::OfConstant(text)) => Type::at_start_of(text).and_then(|ty| ty.address_space()),
            }
            .unwrap_or(0);
            self.cursor.expect("')'")?;
            self.memory.push(operand);
            if !self.cursor.eat_mark(b',') {
                return Ok(());
            }
        }
    }

    /// Takes the flags, the scope, the orderings and the type.
    fn access(&mut self, operand: &mut MemOperand) -> Read<()> {
        while !matches!(self.cursor.peek(), b'(' | b'0'..=b'9') {
            let start = self.cursor.at;
            match self.cursor.name().or_else(|_| self.cursor.expected("the type of the access"))? {
                "load" => operand.flags |= MemFlags::LOAD,
                "store" => operand.flags |= MemFlags::STORE,
                "unknown-size" => {
                    self.cursor.at = start;
                    break;
                }
                "syncscope" => {
                    self.cursor.expect("'('")?;
                    operand.scope = Some(self.function.add_text(&unquote(self.cursor.name()?)));
                    self.cursor.expect("')'")?;
                }
                word if let Some(flag) = syntax::look_up(&syntax::MEMORY_FLAGS, word) => {
                    operand.flags |= flag
                }
                word if let Some(ordering) = syntax::look_up(&syntax::ORDERINGS, word) => {
                    match operand.ordering {
                        Ordering::NotAtomic => operand.ordering = ordering,
                        _ => operand.failure_ordering = ordering,
                    }
                }
                word => {
                    let (name, known) = (unquote(word), self.tables.memory_flags.iter().map(String::as_str));
                    let Some(bit) = known.clone().take(8).position(|known| known == name) else {
                        let known =
                            known.chain(syntax::MEMORY_FLAGS.map(|(word, _)| word)).chain(["load", "store"]);
                        return self
                            .cursor
                            .fail_at(start, ReadErrorKind::unknown("memory flag", &name, known));
                    };
                    operand.target_flags |= 1 << bit;
                }
            }
            self.cursor.skip_blanks();
        }
        let start = self.cursor.at;
        if !operand.flags.intersects(MemFlags::LOAD | MemFlags::STORE) {
            return self.cursor.expected("'load' or 'store'");
        } else if self.cursor.eat_mark(b'(') {
            operand.ty = self.ty()?;
            self.cursor.expect("')'")?;
        } else if !self.cursor.eat_word("unknown-size") {
            let ty = Ty::number(Element::Bits, self.cursor.number::<u32>()?.saturating_mul(8));
            operand.ty = ty.ok_or_else(|| self.cursor.error_at(start, ReadErrorKind::TypeOutOfRange))?;
            self.cursor.skip_blanks();
        }
        operand.base_align_log2 = operand.ty.bits().div_ceil(8).next_power_of_two().ilog2() as u8;
        Ok(())
    }

    fn base(&mut self, operand: &mut MemOperand) -> Read<Space<'a>> {
        let start = self.cursor.at;
        let stack = Space::Known(self.module.map_or(0, |module| module.data_layout().alloca_space));
        let mut base = None;
        let space = if self.cursor.eat_text("%ir.") {
            let name = self.cursor.name()?;
            if self.ir_names.is_none() {
                self.ir_names = self.module.zip(self.ir_function).map(|(module, of)| module.names_in(of));
            }
            if !self.ir_names.as_ref().is_some_and(|names| names.has_value(&unquote(name))) {
                return Err(self.cursor.undefined(start, "IR value"));
            }
            Space::OfValue(name)
        } else if let Some(slot) = self.stack_slot()? {
            base = Some(MemBase::Stack(slot));
            stack
        } else if self.cursor.peek() == b'`' {
            Space::OfConstant(&self.cursor.quoted()?[1..])
        } else if self.cursor.peek() == b'@' {
            Space::Known(self.symbol()?.address_space)
        } else {
            match self.cursor.word() {
                "stack" => stack,
                "got" | "jump-table" | "constant-pool" => Space::Known(0),
                "unknown-address" => {
                    base = Some(MemBase::Unknown);
                    Space::Known(0)
                }
                "call-entry" | "custom" => {
                    self.cursor.skip_blanks();
                    let _sigil = self.cursor.eat(b'@') || self.cursor.eat(b'&');
                    self.cursor.name().map(|_| Space::Known(0))?
                }
                _ => {
                    return self
                        .cursor
                        .fail_at(start, ReadErrorKind::Expected("an IR value or a stack object"));
                }
            }
        };
        operand.base =
            base.unwrap_or_else(|| MemBase::Text(self.function.add_text(self.cursor.since(start))));
        operand.offset = self.cursor.offset()?;
        Ok(space)
    }

    /// Takes alignments and metadata, and gives the address space if one is stated.
    fn access_properties(&mut self, operand: &mut MemOperand) -> Read<Option<u32>> {
        let mut address_space = None;
        self.cursor.skip_blanks();
        while self.cursor.eat_mark(b',') {
            let start = self.cursor.at;
            self.cursor.eat(b'!');
            self.cursor.word();
            let key = self.cursor.since(start);
            self.cursor.skip_blanks();
            match key {
                "addrspace" => address_space = Some(self.cursor.number()?),
                "align" | "basealign" => {
                    let align: u64 = self.cursor.number()?;
                    if !align.is_power_of_two() || key == "align" && operand.offset as u64 & (align - 1) != 0
                    {
                        return self.cursor.fail_at(start, ReadErrorKind::BadAlignment);
                    }
                    operand.base_align_log2 = align.ilog2() as u8;
                }
                "!range" => {
                    operand.range = Some(self.metadata_node().map(|node| self.function.add_text(node))?)
                }
                "!tbaa" | "!alias.scope" | "!noalias" | "!noalias.addrspace" => {
                    self.metadata_node()?;
                    let text = self.cursor.since(start).trim_end();
                    operand.aliasing = Some(match operand.aliasing {
                        Some(earlier) => self.function.add_text_after(earlier, ", ", text),
                        None => self.function.add_text(text),
                    });
                }
                _ => {
                    let expected = ReadErrorKind::Expected("'align', 'basealign', 'addrspace' or metadata");
                    return self.cursor.fail_at(start, expected);
                }
            }
            self.cursor.skip_blanks();
        }
        Ok(address_space)
    }

    fn metadata_node(&mut self) -> Read<&'a str> {
        let start = self.cursor.at;
        if !self.cursor.eat(b'!') {
            return self.cursor.expected("a metadata node");
        } else if !self.cursor.peek().is_ascii_digit() {
            self.cursor.at = start;
            return self.cursor.balanced(|rest| rest[0] == b',');
        }
        let id = self.cursor.number()?;
        let is_defined = self.module.is_some_and(|module| module.has_node(id))
            || matches!(self.function.info.rest.get("machineMetadataNodes"), Some(crate::Yaml::List(_)));
        if is_defined { Ok(self.cursor.since(start)) } else { Err(self.cursor.undefined(start, "metadata")) }
    }
}
