//! What the numbers in a field mean for one kind of operand.

use crate::phrase::Subject;
use crate::{Codec, Operand, ones};
use smallvec::SmallVec;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use tinsel_tables::encoding::{CodeMeaning, CodingId, Constants, ConstantsId};
use tinsel_tables::{Members, OperandKind, PhysKind, PhysReg};

pub(crate) type Key = (CodingId, OperandKind, Option<ConstantsId>);

/// The registers and constants that an operand can be, with their codes.
#[derive(Debug, Default)]
pub(crate) struct Codes<'t> {
    runs: Vec<Runs<'t>>,
    named: Vec<(u32, PhysReg, &'t str)>,
    /// Runs of integers, each as its first code, its first value and its last.
    integers: SmallVec<[(u32, i64, i64); 2]>,
    /// The first code of the floats, and those.
    floats: (u32, &'t [(i64, String)]),
    literal: Option<u32>,
    reading: Option<&'t Constants>,
    /// The size of the operand's type.
    width: u32,
}

/// Registers of one file, whose codes start at `first`.
#[derive(Debug)]
struct Runs<'t> {
    first: u32,
    file: u8,
    /// How many registers of the file are within reach.
    limit: u16,
    length: u8,
    align: u8,
    half: Option<bool>,
    prefix: &'t str,
}

impl Runs<'_> {
    /// Whether one starts at number `first`.
    #[inline]
    fn has(&self, first: u16) -> bool {
        (self.align == 1 || first.is_multiple_of(self.align.into()))
            && u32::from(first) + u32::from(self.length) <= self.limit.into()
    }

    fn register(&self, code: u32) -> Option<PhysReg> {
        let (file, first) = (self.file, u16::try_from(code.checked_sub(self.first)?).ok()?);
        self.has(first).then(|| match self.half {
            Some(high) => PhysReg::new(PhysKind::Half { file, number: first, high }),
            None => PhysReg::new(PhysKind::Run { file, first, count: self.length }),
        })
    }

    #[inline]
    fn code(&self, register: PhysReg) -> Option<u32> {
        let first = match register.kind() {
            PhysKind::Run { file, first, count }
                if (file, count, None) == (self.file, self.length, self.half) =>
            {
                first
            }
            PhysKind::Half { file, number, high } if (file, Some(high)) == (self.file, self.half) => number,
            _ => return None,
        };
        self.has(first).then_some(self.first + u32::from(first))
    }
}

/// An operand as its field holds it.
pub(crate) struct Coded {
    pub code: u32,
    pub literal: Option<u32>,
}

impl<'t> Codec<'t> {
    pub(crate) fn codes(&self, key: Key) -> Arc<Codes<'t>> {
        let mut known = self.codes.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        known.entry(key).or_insert_with(|| Arc::new(self.work_out_codes(key))).clone()
    }

    fn work_out_codes(&self, (coding, kind, constants): Key) -> Codes<'t> {
        let (tables, subtarget) = (self.tables, &self.subtarget);
        let OperandKind::Register { bank, ty, class, immediate, .. } = kind else { return Codes::default() };
        let Some(class) = class.or_else(|| tables.default_class(subtarget, bank, ty.bits())) else {
            return Codes::default();
        };
        let (class, is_per_lane) = (&tables[class], tables[bank].is_per_lane());
        let reading = constants.map(|id| &self.encodings[id]);
        let mut codes = Codes { reading, width: ty.bits(), ..Codes::default() };
        let subject = Subject { codec: self, number: 0, operands: &[], values: &[], seen: None };
        for code in self.encodings[coding].iter().filter(|code| subject.holds(&code.conditions)) {
            let first = code.item.first;
            match code.item.meaning {
                CodeMeaning::Numbered { file, count, half, ref prefix } => {
                    let word = PhysReg::new(PhysKind::Run { file, first: 0, count: 1 });
                    let Some(home) = tables.bank_of(word) else { continue };
                    let is_welcome =
                        if tables[home].is_per_lane() { is_per_lane } else { immediate || !is_per_lane };
                    let Some(own) = tables.default_class(subtarget, home, class.bits).filter(|_| is_welcome)
                    else {
                        continue;
                    };
                    codes.runs.extend(tables[own].members.iter().filter_map(|members| match *members {
                        Members::Runs { file: of, count: length, align, limit } if of == file => {
                            Some(Runs { first, file, limit: limit.min(count), length, align, half, prefix })
                        }
                        _ => None,
                    }));
                }
                CodeMeaning::Named { register, ref text } => {
                    if class.contains(register) || immediate && tables.register_bits(register) == class.bits {
                        codes.named.push((first, register, text));
                    }
                }
                _ if !immediate => {}
                CodeMeaning::Integers { from, to } => codes.integers.push((first, from, to)),
                CodeMeaning::Floats { count } => {
                    let floats = reading.map_or(&[][..], |reading| &reading.floats);
                    codes.floats = (first, &floats[..floats.len().min(count.into())]);
                }
                CodeMeaning::Literal => codes.literal = Some(first),
            }
        }
        codes
    }
}

impl Codes<'_> {
    /// For each file and size, the longest first: the register with the number 0, what numbers are multiples of, and the
    /// codes from there to the last register.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (PhysReg, u16, Range<u32>)> {
        let mut all = SmallVec::<[_; 8]>::new();
        for (index, runs) in self.runs.iter().enumerate() {
            // The first that has a register gives its code.
            if self.runs[..index].iter().all(|earlier| earlier.file != runs.file)
                && let Some(lowest) = runs.register(runs.first)
            {
                let count = u32::from(runs.limit) + 1 - u32::from(runs.length);
                let place = all
                    .iter()
                    .take_while(|(_, _, codes): &&(_, _, Range<u32>)| codes.len() >= count as usize);
                all.insert(place.count(), (lowest, runs.align.into(), runs.first..runs.first + count));
            }
        }
        all.into_iter()
    }

    /// The codes of 0, 1 and so on, as far as they rise in step.
    pub(crate) fn counting(&self) -> Option<Range<u32>> {
        let &(first, 0, last @ 0..128) = self.integers.first()? else { return None };
        (self.width == 0 || self.width >= 8).then(|| first..first + last as u32 + 1)
    }

    /// What the operand sees of a literal, if it can be one.
    fn literal_value(&self, literal: u32) -> Option<i64> {
        let extended = match self.reading {
            // A negative number may come with its sign extended.
            _ if self.width == 16 => {
                Some(i64::from(literal as u16)).filter(|_| matches!(literal >> 16, 0 | 0xffff))?
            }
            Some(reading) if reading.signed => i64::from(literal as i32),
            _ => literal.into(),
        };
        self.literal.map(|_| extended << self.reading.map_or(0, |reading| reading.literal_shift))
    }

    /// How much of the literal the operand reads.
    pub(crate) fn literal_bits(&self) -> u8 {
        if self.width == 16 { 16 } else { 32 }
    }

    /// The literal that gives `value`.
    fn literal_for(&self, value: i64) -> Option<u32> {
        let literal = (value >> self.reading.map_or(0, |reading| reading.literal_shift)) as u32;
        let literal = literal & ones(self.literal_bits()) as u32;
        (signed(self.literal_value(literal)?, self.width) == signed(value, self.width)).then_some(literal)
    }

    /// The code of `value`, with its text if it is a float.
    #[inline]
    fn constant(&self, value: i64) -> Option<(u32, Option<&str>)> {
        let value = signed(value, self.width);
        let within = |&(first, from, to): &(u32, i64, i64)| {
            (from.min(to)..=from.max(to))
                .contains(&value)
                .then(|| (first + from.abs_diff(value) as u32, None))
        };
        let float = || {
            let mut floats = (self.floats.0..).zip(self.floats.1);
            floats.find(|it| signed(it.1.0, self.width) == value).map(|(code, it)| (code, Some(&*it.1)))
        };
        self.integers.iter().find_map(within).or_else(float)
    }

    /// The inverse of [`Codes::constant`].
    fn value_of(&self, code: u32) -> Option<i64> {
        let within = |&(first, from, to): &(u32, i64, i64)| {
            let step = code.checked_sub(first).filter(|&step| u64::from(step) <= from.abs_diff(to))?;
            Some(from + i64::from(step) * (to - from).signum())
        };
        let float = || Some(self.floats.1.get(code.checked_sub(self.floats.0)? as usize)?.0);
        self.integers.iter().find_map(within).or_else(float)
    }

    /// The operand with this code, and whether it is the `literal`.
    pub(crate) fn decode(&self, code: u32, literal: Option<u32>) -> Option<(Operand, bool)> {
        if self.literal == Some(code) {
            return Some((Operand::Number(self.literal_value(literal?)?), true));
        }
        let named = || Some(self.named.iter().find(|named| named.0 == code)?.1);
        let register = self.runs.iter().find_map(|runs| runs.register(code)).or_else(named);
        let constant = || self.value_of(code).map(Operand::Number);
        Some((register.map(Operand::Register).or_else(constant)?, false))
    }

    #[inline(always)]
    pub(crate) fn encode(&self, operand: Operand) -> Option<Coded> {
        let code = match operand {
            Operand::Register(register) => {
                let named = || Some(self.named.iter().find(|named| named.1 == register)?.0);
                self.runs.iter().find_map(|runs| runs.code(register)).or_else(named)?
            }
            Operand::Number(value) => match self.constant(value) {
                Some((code, _)) => code,
                None => return Some(Coded { code: self.literal?, literal: Some(self.literal_for(value)?) }),
            },
        };
        Some(Coded { code, literal: None })
    }

    /// Appends the assembly for `operand`, which must have a code.
    pub(crate) fn print(&self, operand: Operand, out: &mut String) -> std::fmt::Result {
        let register = match operand {
            Operand::Register(register) => register,
            Operand::Number(value) => {
                return match (self.constant(value), self.literal_for(value)) {
                    (Some((_, Some(text))), _) => out.write_str(text),
                    (Some((_, None)), _) => write!(out, "{}", signed(value, self.width)),
                    (None, literal) => write!(out, "{:#x}", literal.ok_or(std::fmt::Error)?),
                };
            }
        };
        if let Some((_, _, text)) = self.named.iter().find(|named| named.1 == register) {
            return out.write_str(text);
        }
        let prefix =
            self.runs.iter().find(|runs| runs.code(register).is_some()).ok_or(std::fmt::Error)?.prefix;
        match register.kind() {
            PhysKind::Run { first, count: 1, .. } => write!(out, "{prefix}{first}"),
            PhysKind::Run { first, count, .. } => {
                write!(out, "{prefix}[{first}:{}]", first + u16::from(count) - 1)
            }
            PhysKind::Half { number, high, .. } => {
                write!(out, "{prefix}{number}.{}", if high { 'h' } else { 'l' })
            }
            _ => Err(std::fmt::Error),
        }
    }
}

/// `value`, or if it is the unsigned reading of `width` bits, their signed one.
#[inline]
fn signed(value: i64, width: u32) -> i64 {
    if (1..64).contains(&width) && value >> (width - 1) == 1 { value | -1 << width } else { value }
}
