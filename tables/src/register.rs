//! Physical registers, classes and banks.
//!
//! Tuples are not listed, because AMDGPU has thousands: a tuple is a run within a [`RegisterFile`].

use crate::{ConditionId, Opcode, Subtarget, Tables, Text, Ty, table_id};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::OnceLock;

table_id!(
    /// A [`Class`].
    ClassId(u16) => classes: Class
);
table_id!(
    /// A [`Bank`].
    BankId(u8) => banks: Bank
);
table_id!(
    /// A subregister index.
    SubReg(u16) => subregs: SubRegInfo
);

/// A row of equal registers, such as `vgpr0` to `vgpr255`.
#[derive(Debug, Serialize, Deserialize)]
pub struct RegisterFile {
    /// What comes before the number.
    pub prefix: String,
    /// How many there are: at most 1024.
    pub count: u16,
    /// The size of one.
    pub bits: u32,
}

/// A register with a name of its own.
#[derive(Debug, Serialize, Deserialize)]
pub struct NamedRegister {
    /// Its name in MIR, without the `$`.
    pub name: String,
    /// Its size.
    pub bits: u32,
    /// The registers that it is made of, lowest first.
    pub parts: Vec<PhysReg>,
    /// Whether it is machine state that no write leaves dead, such as an execution mask.
    pub reserved: bool,
}

/// A part of a register.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct SubRegInfo {
    /// Its name in MIR.
    pub name: Text,
    /// Its first bit.
    pub offset: u32,
    /// Its size.
    pub bits: u32,
}

/// A physical register, packed in 31 bits. See [`PhysKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PhysReg(pub u32);

/// The unpacked form of a [`PhysReg`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum PhysKind {
    /// `$noreg`.
    None,
    /// An index into [`Tables::registers`].
    Named(u16),
    /// `count` neighbours in a file, at most 63, such as `$sgpr4_sgpr5`.
    Run { file: u8, first: u16, count: u8 },
    /// A 16-bit half of one register in a file, such as `$vgpr0_lo16`.
    Half { file: u8, number: u16, high: bool },
}

const NAMED: u32 = 1 << 24;
const RUN: u32 = 2 << 24;
const HALF: u32 = 4 << 24;

impl PhysReg {
    /// `$noreg`.
    pub const NONE: PhysReg = PhysReg(0);

    /// Packs `kind`.
    #[inline]
    pub fn new(kind: PhysKind) -> PhysReg {
        let pack = |tag: u32, file: u8, first: u16, low: u8| {
            tag | u32::from(file) << 16 | u32::from(first) << 6 | u32::from(low)
        };
        PhysReg(match kind {
            PhysKind::None => 0,
            PhysKind::Named(index) => NAMED | u32::from(index),
            PhysKind::Run { file, first, count } => pack(RUN, file, first, count),
            PhysKind::Half { file, number, high } => pack(HALF, file, number, high.into()),
        })
    }

    /// How much higher its number is than that of `lower`, if they differ in nothing else. Otherwise it is past the end of
    /// any file, counted from a `lower` with the number 0.
    #[inline]
    pub fn steps_from(self, lower: PhysReg) -> u32 {
        self.0.wrapping_sub(lower.0).rotate_right(6)
    }

    /// Unpacks it.
    #[inline]
    pub fn kind(self) -> PhysKind {
        let (file, first, low) = ((self.0 >> 16) as u8, self.0 as u16 >> 6, self.0 as u8 & 63);
        // Tests of single bits stay in this order, which is that of frequency. A `match` becomes a slower table.
        if self.0 & RUN != 0 {
            PhysKind::Run { file, first, count: low }
        } else if self.0 & NAMED != 0 {
            PhysKind::Named(self.0 as u16)
        } else if self.0 & HALF != 0 {
            PhysKind::Half { file, number: first, high: low != 0 }
        } else {
            PhysKind::None
        }
    }
}

/// Some members of a [`Class`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Members {
    /// One register.
    One(PhysReg),
    /// Each run of `count` registers that starts at a multiple of `align` and ends within the first `limit`.
    Runs { file: u8, count: u8, align: u8, limit: u16 },
}

/// The registers that an operand may be.
#[derive(Debug, Serialize, Deserialize)]
pub struct Class {
    /// Its name in MIR.
    pub name: String,
    /// The size of each member.
    pub bits: u32,
    /// The bank that its values are in, unless it spans several.
    pub bank: Option<BankId>,
    /// The members.
    pub members: Vec<Members>,
    /// The classes of the same size whose members are all here, largest first. It leads its own list.
    pub subclasses: Vec<ClassId>,
}

/// A kind of place for a value, chosen before instructions are.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bank {
    /// Its name in MIR.
    pub name: String,
    /// Whether it holds one value for all lanes, and so only uniform values.
    pub uniform: bool,
    /// Whether it holds `s1` values as one bit for each lane.
    pub lane_mask: bool,
    /// The type that an `s1` placed here is held in, as 0 or 1.
    pub booleans: Option<Ty>,
    /// A value gets the first of these that exists on the chip and is large enough. They rise in size.
    pub classes: Vec<(ClassId, Option<ConditionId>)>,
}

impl Bank {
    /// Whether each lane has a register of its own in it.
    pub fn is_per_lane(&self) -> bool {
        !self.uniform && !self.lane_mask
    }
}

/// The instruction that moves a value between two banks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Transfer {
    pub from: BankId,
    pub to: BankId,
    pub opcode: Opcode,
    /// Whether the instruction moves one word, so that wider values go in pieces.
    pub by_word: bool,
}

impl Tables {
    /// The physical register that MIR writes as `$name`.
    pub fn register_named(&self, name: &str) -> Option<PhysReg> {
        let named = || self.registers.iter().position(|register| register.name == name);
        let kind = (self.register_files.iter().zip(0..))
            .find_map(|(info, file)| info.parse(file, name))
            .or_else(|| named().map(|index| PhysKind::Named(index as u16)))
            .or((name == "noreg").then_some(PhysKind::None));
        kind.map(PhysReg::new)
    }

    /// The name of `register`, without the `$`.
    pub fn register_name(&self, register: PhysReg) -> impl fmt::Display {
        let prefix = |file: u8| &self.register_files[file as usize].prefix;
        fmt::from_fn(move |f| match register.kind() {
            PhysKind::None => f.write_str("noreg"),
            PhysKind::Named(index) => f.write_str(&self.registers[index as usize].name),
            PhysKind::Run { file, first, count } => (first..first + u16::from(count))
                .try_for_each(|n| write!(f, "{}{}{n}", if n == first { "" } else { "_" }, prefix(file))),
            PhysKind::Half { file, number, high } => {
                write!(f, "{}{number}_{}16", prefix(file), if high { "hi" } else { "lo" })
            }
        })
    }

    /// The size of `register`.
    pub fn register_bits(&self, register: PhysReg) -> u32 {
        match register.kind() {
            PhysKind::None => 0,
            PhysKind::Named(index) => self.registers[index as usize].bits,
            PhysKind::Run { file, count, .. } => self.register_files[file as usize].bits * u32::from(count),
            PhysKind::Half { .. } => 16,
        }
    }

    /// Whether `register` is machine state that no write leaves dead.
    #[inline]
    pub fn is_reserved(&self, register: PhysReg) -> bool {
        matches!(register.kind(), PhysKind::Named(index) if self.registers[index as usize].reserved)
    }

    /// Whether `a` and `b` share any bits.
    pub fn overlap(&self, a: PhysReg, b: PhysReg) -> bool {
        let parts = |register: PhysReg| match register.kind() {
            PhysKind::Named(index) => self.registers[index as usize].parts.as_slice(),
            _ => &[],
        };
        // In halves of a register, within a file.
        let extent = |register: PhysReg| match register.kind() {
            PhysKind::Run { file, first, count } => Some((file, 2 * first, 2 * (first + u16::from(count)))),
            PhysKind::Half { file, number, high } => {
                let half = 2 * number + u16::from(high);
                Some((file, half, half + 1))
            }
            _ => None,
        };
        a == b
            || parts(a).iter().any(|&part| self.overlap(part, b))
            || parts(b).iter().any(|&part| self.overlap(a, part))
            || extent(a).zip(extent(b)).is_some_and(|(a, b)| a.0 == b.0 && a.1 < b.2 && b.1 < a.2)
    }

    /// The bank that `register` is in: that of the first class with a bank that holds its first word.
    pub fn bank_of(&self, register: PhysReg) -> Option<BankId> {
        let word = match register.kind() {
            PhysKind::Run { file, first, .. } | PhysKind::Half { file, number: first, .. } => {
                PhysReg::new(PhysKind::Run { file, first, count: 1 })
            }
            _ => register,
        };
        let search = || self.classes.iter().filter(|class| class.contains(word)).find_map(|class| class.bank);
        let row = |length| (0..length).map(|_| OnceLock::new()).collect();
        let files = self.register_files.iter().map(|file| file.count.into());
        let known = self.names.banks.get_or_init(|| files.chain([self.registers.len()]).map(row).collect());
        let (row, index) = match word.kind() {
            PhysKind::Run { file, first, .. } => (usize::from(file), first),
            PhysKind::Named(index) => (self.register_files.len(), index),
            _ => return None,
        };
        *known[row].get(usize::from(index))?.get_or_init(search)
    }

    /// The largest class within both `a` and `b`.
    #[inline]
    pub fn common_subclass(&self, a: ClassId, b: ClassId) -> Option<ClassId> {
        let (in_a, in_b) = (&self[a].subclasses, &self[b].subclasses);
        if a == b { Some(a) } else { in_a.iter().copied().find(|class| in_b.contains(class)) }
    }

    /// The class that a value of `bits` gets in `bank`.
    pub fn default_class(&self, subtarget: &Subtarget, bank: BankId, bits: u32) -> Option<ClassId> {
        let fits = |&(class, guard): &(ClassId, _)| {
            (subtarget.allows(guard) && self[class].bits >= bits).then_some(class)
        };
        self[bank].classes.iter().find_map(fits)
    }

    /// The subregister index for `bits` bits from `offset`.
    pub fn subreg_at(&self, offset: u32, bits: u32) -> Option<SubReg> {
        // Of two for the same part, the first stays.
        let all = self.subregs.iter().enumerate().rev();
        let build = || all.map(|(id, it)| ((it.offset, it.bits), SubReg(id as u16))).collect();
        self.names.parts.get_or_init(build).get(&(offset, bits)).copied()
    }
}

impl RegisterFile {
    fn parse(&self, file: u8, name: &str) -> Option<PhysKind> {
        let number_of = |word: &str| {
            let digits = word.strip_prefix(&self.prefix)?;
            let is_plain = digits == "0" || digits.starts_with(|c| ('1'..='9').contains(&c));
            digits.parse::<u16>().ok().filter(|&number| is_plain && number < self.count)
        };
        let mut words = name.split('_');
        let first = number_of(words.next()?)?;
        if let Some((_, half @ ("lo16" | "hi16"))) = name.split_once('_') {
            return Some(PhysKind::Half { file, number: first, high: half == "hi16" });
        }
        let next = |count: u8, word| {
            (count < 63 && number_of(word)? == first + u16::from(count)).then_some(count + 1)
        };
        Some(PhysKind::Run { file, first, count: words.try_fold(1, next)? })
    }
}

impl Class {
    /// Whether `register` is a member.
    pub fn contains(&self, register: PhysReg) -> bool {
        self.members.iter().any(|members| match (*members, register.kind()) {
            (Members::One(member), _) => member == register,
            (
                Members::Runs { file, count, align, limit },
                PhysKind::Run { file: of, first, count: length },
            ) => {
                (file, count) == (of, length)
                    && first % u16::from(align) == 0
                    && first + u16::from(count) <= limit
            }
            _ => false,
        })
    }
}
