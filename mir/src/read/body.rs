//! Blocks and instructions.

use super::{Read, ReadErrorKind, Reader, registers::register_flag};
use crate::{BlockId, Edge, Name, Operand, Point, Properties, RegFlags, Source, syntax};
use tinsel_tables::{InstFlags, Opcode, OpcodeKind, OperandInfo, OperandKind, Signature, Tables};

/// The words that start what may follow an instruction's operands.
const NOTES: [&str; 9] = [
    "debug-location",
    "debug-instr-number",
    "mmra",
    "pcsections",
    "heap-alloc-marker",
    "pre-instr-symbol",
    "post-instr-symbol",
    "cfi-type",
    "deactivation-symbol",
];

/// Where the reader is within a bundle's braces.
#[derive(Clone, Copy, PartialEq)]
enum Bundle {
    Outside,
    Inside,
}

impl Reader<'_> {
    /// Adds a block for each label, so that any instruction can name any block.
    pub(super) fn find_blocks(&mut self) -> Read<()> {
        let mut cursor = self.cursor;
        let text = cursor.text().as_bytes();
        for start in memchr::memmem::find_iter(text, b"bb.") {
            if text[..start]
                .iter()
                .rfind(|byte| !matches!(byte, b' ' | b'\t'))
                .is_none_or(|&byte| byte == b'\n')
            {
                cursor.at = start + 3;
                if self.blocks.insert(cursor.number()?, self.function.add_block()).is_some() {
                    let name = cursor.since(start).to_owned();
                    return cursor.fail_at(start, ReadErrorKind::Redefined { what: "block", name });
                }
            }
        }
        Ok(())
    }

    pub(super) fn body(&mut self) -> Read<()> {
        let mut lists_successors = vec![false; self.function.block_count()];
        let (mut current, mut bundle) = (None, Bundle::Outside);
        while !self.cursor.is_at_end() {
            self.cursor.skip_blanks();
            match (self.cursor.peek(), current) {
                (b'\n' | b';' | b'#', _) => {
                    self.cursor.next_line();
                    continue;
                }
                (b'b', _) if self.cursor.rest().starts_with(b"bb.") => {
                    if bundle == Bundle::Inside {
                        break;
                    }
                    current = Some(self.label()?);
                }
                (_, None) => return self.cursor.expected("a block label, such as 'bb.0:'"),
                (b's', Some(block)) if self.cursor.eat_word("successors") => {
                    lists_successors[block.index()] = true;
                    self.block_list(block, Self::successor)?;
                }
                (b'l', Some(block)) if self.cursor.eat_word("liveins") => {
                    self.block_list(block, Self::block_live_in)?
                }
                (b'}', _) if bundle == Bundle::Inside => {}
                (_, Some(block)) => {
                    self.instruction(block, bundle)?;
                    if bundle == Bundle::Outside && self.cursor.eat_mark(b'{') {
                        bundle = Bundle::Inside;
                        continue;
                    }
                }
            }
            if bundle == Bundle::Inside && self.cursor.eat_mark(b'}') {
                bundle = Bundle::Outside;
            }
            if !self.cursor.is_at_line_end() {
                return self.cursor.expected("',' or the end of the line");
            }
            self.cursor.next_line();
        }
        if bundle == Bundle::Inside {
            return self.cursor.expected("'}' to end the bundle");
        }
        self.imply_successors(&lists_successors);
        // Generic code is in SSA whatever the text says, and the verifier holds it to that.
        let properties = &mut self.function.info.properties;
        let is_rewritten = properties.contains(Properties::NOT_SSA) || self.has_rewritten_register;
        properties.set(Properties::NOT_SSA, is_rewritten && !self.has_generic_code);
        self.finish_registers()
    }

    fn imply_successors(&mut self, lists_successors: &[bool]) {
        for index in (0..lists_successors.len()).filter(|&index| !lists_successors[index]) {
            let (block, next) = (BlockId::new(index), self.function.layout.get(index + 1).copied());
            let implied = syntax::implied_successors(self.function, self.tables, block, next);
            self.function[block]
                .successors
                .extend(implied.into_iter().map(|to| Edge { to, probability: None }));
        }
    }

    fn label(&mut self) -> Read<BlockId> {
        let block = self.block_after("bb.".len())?;
        let label = self.cursor.balanced(|rest| rest[0] == b':')?;
        if !label.is_empty() {
            self.function[block].label = Some(self.function.add_text(label));
        }
        self.cursor.expect("':'").map(|()| block)
    }

    /// Takes a prefix of this length and the number of a block.
    fn block_after(&mut self, prefix: usize) -> Read<BlockId> {
        let start = self.cursor.at;
        self.cursor.at += prefix;
        self.blocks.get(&self.cursor.number()?).copied().ok_or_else(|| self.cursor.undefined(start, "block"))
    }

    /// Takes `%bb.N`, and the IR name after it.
    pub(super) fn block_reference(&mut self) -> Read<BlockId> {
        if !self.cursor.rest().starts_with(b"%bb.") {
            return self.cursor.expected("a block, such as '%bb.1'");
        }
        let block = self.block_after("%bb.".len())?;
        if self.cursor.eat(b'.') {
            self.cursor.name()?;
        }
        Ok(block)
    }

    fn block_list(&mut self, block: BlockId, item: fn(&mut Self, BlockId) -> Read<()>) -> Read<()> {
        if self.function[block].first().is_some() {
            return self.cursor.expected("this list before the block's instructions");
        }
        self.cursor.expect("':'")?;
        let mut has_more = !self.cursor.is_at_line_end();
        while has_more {
            item(self, block)?;
            self.cursor.skip_blanks();
            has_more = self.cursor.eat_mark(b',');
        }
        Ok(())
    }

    fn successor(&mut self, block: BlockId) -> Read<()> {
        let mut edge = Edge { to: self.block_reference()?, probability: None };
        self.cursor.skip_blanks();
        if self.cursor.eat_mark(b'(') {
            edge.probability = Some(self.cursor.decimal_or_hexadecimal()?);
            self.cursor.expect("')'")?;
        }
        self.function[block].successors.push(edge);
        Ok(())
    }

    fn block_live_in(&mut self, block: BlockId) -> Read<()> {
        let register = self.physical_register()?;
        let lanes =
            if self.cursor.eat_mark(b':') { Some(self.cursor.decimal_or_hexadecimal()?) } else { None };
        self.function[block].live_ins.push((register, lanes));
        Ok(())
    }

    #[inline]
    fn instruction(&mut self, block: BlockId, bundle: Bundle) -> Read<()> {
        self.operands.clear();
        self.results()?;
        let (mut opcode, flags, stem) = self.opcode()?;
        let results = self.operands.len();
        let mut has_more = true;
        if syntax::is_carrier(opcode) && self.cursor.eat_word("intrinsic") {
            let name = self.intrinsic_name()?;
            let with_more = (results > 1).then(|| self.tables.opcode_named(&format!("{name}/{results}")));
            let known = with_more.flatten().or_else(|| self.tables.opcode_named(name));
            let known = known.or_else(|| overloaded(self.tables, name));
            match known.filter(|&known| self.tables[known].kind == OpcodeKind::Intrinsic) {
                Some(intrinsic) => opcode = intrinsic,
                None => self.operands.push(Operand::Intrinsic(self.function.add_text(name))),
            }
            has_more = self.cursor.eat_mark(b',');
        }
        let notes = if has_more { self.inputs(opcode)? } else { None };
        if self.operands.len() > usize::from(u16::MAX) && self.operands[usize::from(u16::MAX)].is_def() {
            let limit = ReadErrorKind::Limit("an instruction has at most 65535 results");
            return self.cursor.fail_at(self.cursor.at, limit);
        }
        if let Some(value) = stem {
            let last = self.tables.signature(opcode).operands.len() - 1;
            self.operands.insert(last.min(self.operands.len()), Operand::Imm(value));
        }
        let info = &self.tables[opcode];
        self.has_generic_code |= info.is_generic();
        self.follow_signature(&self.tables[info.signature], results);
        let inst = self.function.insert(Point::End(block), opcode, &self.operands);
        if self.cursor.eat_text("::") {
            self.memory_operands()?;
            self.function[inst].memory = self.function.add_memory(&self.memory);
        }
        let inst = &mut self.function[inst];
        inst.flags = flags;
        inst.source = Source { line: self.cursor.line, notes };
        inst.bundled = bundle == Bundle::Inside;
        Ok(())
    }

    #[inline]
    fn results(&mut self) -> Read<()> {
        let has_results = match self.cursor.peek() {
            b'%' | b'$' | b'_' => true,
            b'a'..=b'z' => register_flag({ self.cursor }.word()).is_some(),
            _ => false,
        };
        if !has_results {
            return Ok(());
        }
        loop {
            let result = self.register(RegFlags::DEF)?;
            self.operands.push(result);
            if !self.cursor.eat_mark(b',') {
                return self.cursor.expect("'='");
            }
        }
    }

    /// With the value of the operand that is part of its name, if one is.
    #[inline]
    fn opcode(&mut self) -> Read<(Opcode, InstFlags, Option<i64>)> {
        let mut flags = InstFlags::empty();
        loop {
            let (start, may_be_flag) = (self.cursor.at, self.cursor.peek().is_ascii_lowercase());
            let word = self.cursor.word();
            self.cursor.skip_blanks();
            if may_be_flag && let Some(flag) = InstFlags::named(word) {
                flags |= flag;
                continue;
            }
            return match self.tables.opcode_named(word) {
                Some(opcode) if self.tables[opcode].kind != OpcodeKind::Intrinsic => {
                    Ok((opcode, flags, None))
                }
                _ if let Some((opcode, value)) = self.tables.opcode_with_stem(word) => {
                    Ok((opcode, flags, Some(value)))
                }
                _ if word.is_empty() => self.cursor.fail_at(start, ReadErrorKind::Expected("an instruction")),
                _ => {
                    let opcodes =
                        self.tables.opcodes.iter().filter(|known| known.kind != OpcodeKind::Intrinsic);
                    let names = opcodes.map(|known| known.name.as_str()).chain(InstFlags::WORDS);
                    self.cursor.fail_at(start, ReadErrorKind::unknown("instruction", word, names))
                }
            };
        }
    }

    /// Takes the operands after the opcode, and gives the notes that follow them.
    #[inline]
    fn inputs(&mut self, opcode: Opcode) -> Read<Option<Name>> {
        loop {
            let operand = match self.cursor.peek() {
                b'%' if self.cursor.peek_ahead(1).is_ascii_digit() => {
                    self.virtual_register(RegFlags::empty())?
                }
                b'\n' | b';' | b':' | b'{' | b'}' => return Ok(None),
                b'c' | b'd' | b'h' | b'm' | b'p' if NOTES.contains(&{ self.cursor }.word()) => {
                    let notes =
                        self.cursor.balanced(|rest| rest.starts_with(b"::") || rest.starts_with(b" {"))?;
                    self.cursor.skip_blanks();
                    return Ok(Some(self.function.add_text(notes)));
                }
                _ if self.tables[opcode].name == "CFI_INSTRUCTION" => {
                    let directive = self.cursor.balanced(|_| false)?;
                    Operand::Text(self.function.add_text(directive))
                }
                _ => {
                    let operand = self.operand()?;
                    self.cursor.skip_blanks();
                    operand
                }
            };
            self.operands.push(operand);
            if !self.cursor.eat_mark(b',') {
                return Ok(None);
            }
        }
    }

    /// Drops the ties that the signature states, and adds the implicit operands that the text leaves out.
    #[inline]
    fn follow_signature(&mut self, signature: &Signature, results: usize) {
        for (operand, info) in self.operands.iter_mut().zip(&signature.operands).skip(results) {
            if let Operand::Reg { tied: tied @ Some(_), .. } | Operand::Phys { tied: tied @ Some(_), .. } =
                operand
                && *tied == info.tied_to
            {
                *tied = None;
            }
        }
        let written = self.operands.len();
        let writes = (&signature.implicit_defs, RegFlags::IMPLICIT | RegFlags::DEF);
        for (registers, wanted) in [writes, (&signature.implicit_uses, RegFlags::IMPLICIT)] {
            for &register in registers {
                // In wave32, LLVM writes half of the register that the signature names.
                let is_it = |operand: &Operand| {
                    matches!(*operand, Operand::Phys { reg, flags, .. }
                        if flags & (RegFlags::IMPLICIT | RegFlags::DEF) == wanted
                            && (reg == register || self.tables.overlap(reg, register)))
                };
                if !self.operands[..written].iter().rev().any(is_it) {
                    self.operands.push(Operand::physical(register, wanted));
                }
            }
        }
    }
}

/// The intrinsic that `name` is with a type after it, as the IR writes one that takes several types.
#[cold]
fn overloaded(tables: &Tables, name: &str) -> Option<Opcode> {
    let (base, suffix) = name.rsplit_once('.')?;
    let element = suffix.strip_prefix('v').map_or(suffix, |rest| rest.trim_start_matches(char::is_numeric));
    element.strip_prefix(['i', 'f', 'p'])?.parse::<u32>().ok()?;
    let is_variable = |operand: &OperandInfo| matches!(operand.kind, OperandKind::Variable(_));
    tables.opcode_named(base).filter(|&known| tables.signature(known).operands.iter().any(is_variable))
}
