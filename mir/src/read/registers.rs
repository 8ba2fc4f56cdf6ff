//! Register operands. Virtual registers are numbered by first mention, as LLVM numbers them.

use super::{Read, ReadErrorKind, Reader};
use crate::{Function, Operand, Reg, RegFlags, syntax};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use tinsel_tables::{Element, PhysReg, SubReg, Ty};

const NONE: u32 = u32::MAX;

/// The registers that the text has named so far.
pub(super) struct Registers<'a> {
    /// Numbers below this go in `dense`, so that memory follows the size of the text.
    dense_limit: usize,
    dense: Vec<u32>,
    sparse: FxHashMap<u32, Reg>,
    named: FxHashMap<Cow<'a, str>, Reg>,
    physical: FxHashMap<&'a str, PhysReg>,
    /// For each register, the offset of a mention in the body.
    mentions: Vec<u32>,
}

impl<'a> Registers<'a> {
    pub fn new(body_size: usize) -> Registers<'a> {
        Registers {
            dense_limit: body_size + 256,
            dense: Vec::new(),
            sparse: FxHashMap::default(),
            named: FxHashMap::default(),
            physical: FxHashMap::default(),
            mentions: Vec::new(),
        }
    }

    #[inline]
    pub fn numbered(&mut self, number: u32, function: &mut Function) -> Reg {
        match self.dense.get(number as usize) {
            Some(&known) if known != NONE => Reg(known),
            _ => self.add_numbered(number, function),
        }
    }

    fn add_numbered(&mut self, number: u32, function: &mut Function) -> Reg {
        let index = number as usize;
        if index >= self.dense_limit {
            return *self.sparse.entry(number).or_insert_with(|| add(&mut self.mentions, function));
        }
        if index >= self.dense.len() {
            self.dense.resize(index + index / 2 + 64, NONE);
        }
        self.dense[index] = add(&mut self.mentions, function).0;
        Reg(self.dense[index])
    }

    pub fn named(&mut self, name: Cow<'a, str>, function: &mut Function) -> Reg {
        *self.named.entry(name).or_insert_with(|| add(&mut self.mentions, function))
    }
}

#[inline]
fn add(mentions: &mut Vec<u32>, function: &mut Function) -> Reg {
    mentions.push(NONE);
    function.add_reg(Ty::NONE)
}

/// The flags that `word` stands for before a register.
#[inline]
pub(super) fn register_flag(word: &str) -> Option<RegFlags> {
    match word {
        "implicit" => Some(RegFlags::IMPLICIT),
        "implicit-def" => Some(RegFlags::IMPLICIT | RegFlags::DEF),
        "def" => Some(RegFlags::DEF),
        _ => syntax::look_up(&syntax::REGISTER_FLAGS, word),
    }
}

impl Reader<'_> {
    /// Adds an entry of the `registers` list.
    #[inline]
    pub(super) fn declare_register(&mut self, number: u32, class: &str) -> Result<Reg, ReadErrorKind> {
        let count = self.function.reg_count();
        let reg = self.registers.numbered(number, self.function);
        if reg.index() < count {
            return Err(ReadErrorKind::Redefined { what: "virtual register", name: format!("%{number}") });
        }
        if class != "_" {
            self.place_register(reg, class)?;
        }
        Ok(reg)
    }

    /// Puts `reg` in the class or bank called `name`.
    fn place_register(&mut self, reg: Reg, name: &str) -> Result<(), ReadErrorKind> {
        let (tables, info) = (self.tables, &mut self.function[reg]);
        let known = info.class.map(|class| &tables[class].name).or(info.bank.map(|bank| &tables[bank].name));
        if let Some(known) = known {
            return if known == name { Ok(()) } else { Err(ReadErrorKind::ConflictingClass(known.clone())) };
        }
        info.class = tables.class_named(name);
        if info.class.is_none() {
            let classes = tables.classes.iter().map(|class| class.name.as_str());
            let names = classes.chain(tables.banks.iter().map(|bank| bank.name.as_str()));
            let unknown = || ReadErrorKind::unknown("register class or bank", name, names);
            info.bank = Some(tables.bank_named(name).ok_or_else(unknown)?);
        }
        Ok(())
    }

    pub(super) fn unknown_register(&self, name: &str) -> ReadErrorKind {
        ReadErrorKind::unknown("register name", name, self.tables.registers.iter().map(|known| &*known.name))
    }

    /// Takes a register with the flags before it, and the blanks after it.
    #[inline]
    pub(super) fn register(&mut self, mut flags: RegFlags) -> Read<Operand> {
        loop {
            let start = self.cursor.at;
            match self.cursor.peek() {
                b'%' => return self.virtual_register(flags),
                b'$' | b'_' => {
                    let reg = self.physical_register()?;
                    self.cursor.skip_blanks();
                    let tied = if self.cursor.eat_mark(b'(') { Some(self.tie()?) } else { None };
                    return Ok(Operand::Phys { reg, flags, tied });
                }
                _ => match register_flag(self.cursor.word()) {
                    Some(flag) => flags |= flag,
                    None => return self.cursor.fail_at(start, ReadErrorKind::Expected("a register")),
                },
            }
            self.cursor.skip_blanks();
        }
    }

    pub(super) fn physical_register(&mut self) -> Read<PhysReg> {
        let start = self.cursor.at;
        if !self.cursor.eat(b'$') {
            return if self.cursor.eat_word("_") {
                Ok(PhysReg::NONE)
            } else {
                self.cursor.expected("a named register")
            };
        }
        let name = self.cursor.undotted_word();
        if let Some(&known) = self.registers.physical.get(name) {
            return Ok(known);
        }
        let register = self.tables.register_named(name);
        let register = register.ok_or_else(|| self.cursor.error_at(start, self.unknown_register(name)))?;
        self.registers.physical.insert(name, register);
        Ok(register)
    }

    #[inline]
    pub(super) fn virtual_register(&mut self, flags: RegFlags) -> Read<Operand> {
        let start = self.cursor.at;
        self.cursor.at += 1;
        let reg = if self.cursor.peek().is_ascii_digit() {
            self.registers.numbered(self.cursor.number()?, self.function)
        } else {
            match self.cursor.undotted_word() {
                "" => return self.cursor.expected("the name or number of a register"),
                name => self.registers.named(name.into(), self.function),
            }
        };
        let mention = &mut self.registers.mentions[reg.index()];
        *mention = (*mention).min(start as u32);
        let subreg = if self.cursor.eat(b'.') { Some(self.subregister()?) } else { None };
        if flags.contains(RegFlags::DEF) {
            self.has_rewritten_register |= subreg.is_some() || self.function[reg].def().is_some();
        }
        if self.cursor.eat_mark(b':') {
            let start = self.cursor.at;
            if !self.cursor.eat_word("_") {
                let name = self.cursor.word();
                self.place_register(reg, name).map_err(|kind| self.cursor.error_at(start, kind))?;
            }
        }
        self.cursor.skip_blanks();
        let mut tied = None;
        while self.cursor.eat_mark(b'(') {
            if self.cursor.peek() == b't' {
                tied = Some(self.tie()?);
                continue;
            }
            let (start, known) = (self.cursor.at, self.function[reg].ty);
            let ty = self.ty()?;
            if !known.is_none() && known != ty {
                return self.cursor.fail_at(start, ReadErrorKind::ConflictingType(known));
            }
            self.function[reg].ty = ty;
            self.cursor.expect("')'")?;
        }
        Ok(Operand::Reg { reg, flags, subreg, tied })
    }

    pub(super) fn subregister(&mut self) -> Read<SubReg> {
        let (start, name) = (self.cursor.at, self.cursor.word());
        self.tables.subreg_named(name).ok_or_else(|| {
            let names = self.tables.subregs.iter().map(|known| known.name.as_str());
            self.cursor.error_at(start, ReadErrorKind::unknown("subregister index", name, names))
        })
    }

    fn tie(&mut self) -> Read<u8> {
        if !self.cursor.eat_word("tied-def") {
            return self.cursor.expected("'tied-def'");
        }
        let index = self.cursor.number()?;
        self.cursor.expect("')'").map(|()| index)
    }

    #[inline]
    pub(super) fn ty(&mut self) -> Read<Ty> {
        let start = self.cursor.at;
        if !self.cursor.eat_mark(b'<') {
            return self.element_type();
        }
        let lanes: u32 = self.cursor.number()?;
        self.cursor.expect("'x'")?;
        let element = self.element_type()?;
        self.cursor.expect("'>'")?;
        match lanes {
            2..=Ty::MAX_LANES => Ok(element.with_lanes(lanes)),
            _ => self.cursor.fail_at(start, ReadErrorKind::TypeOutOfRange),
        }
    }

    #[inline(always)]
    fn element_type(&mut self) -> Read<Ty> {
        let start = self.cursor.at;
        let (element, length) = match self.cursor.peek() {
            b's' => (Element::Bits, 1),
            b'p' => (Element::Pointer, 1),
            b'i' => (Element::Integer, 1),
            b'f' => (Element::Float, 1),
            b'b' if self.cursor.peek_ahead(1) == b'f' => (Element::BFloat, 2),
            _ => return self.cursor.expected("a type, such as s32, p1 or <2 x s16>"),
        };
        self.cursor.at += length;
        let number = self.cursor.number()?;
        let ty = if element == Element::Pointer {
            self.tables.target.pointer(number)
        } else {
            Ty::number(element, number)
        };
        ty.ok_or_else(|| self.cursor.error_at(start, ReadErrorKind::TypeOutOfRange))
    }

    /// Checks that each register in the body has a type or a class, and counts those that are nowhere.
    pub(super) fn finish_registers(&mut self) -> Read<()> {
        let mentions = &mut self.registers.mentions;
        let is_bare = |reg: Reg| self.function[reg].ty.is_none() && self.function[reg].class.is_none();
        let bare = mentions.iter().zip(0..).filter(|&(&offset, reg)| offset != NONE && is_bare(Reg(reg)));
        if let Some((&offset, _)) = bare.min() {
            return self.cursor.fail_at(offset as usize, ReadErrorKind::MissingType);
        }
        let info = &mut self.function.info;
        info.register_names = self.registers.named.drain().map(|(name, reg)| (reg, name.into())).collect();
        info.register_names.sort_unstable();
        info.live_ins.iter().filter_map(|(_, copy)| *copy).for_each(|reg| mentions[reg.index()] = 0);
        info.idle_registers = mentions.iter().filter(|&&offset| offset == NONE).count();
        Ok(())
    }
}
