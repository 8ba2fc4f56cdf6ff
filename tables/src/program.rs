//! A trie laid flat, which is the form that the engine runs.
//!
//! It is a row of probes, and is read where the encoded tables have it. A probe that passes leads to the next,
//! and one that fails says where to go on, so backtracking takes no stack.

mod flatten;
mod makers;

use crate::{Expr, Lazy, Node, Opcode, Place};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;

/// A [`Probe`], or two entries of the table that follows one.
type Cell = [u8; 16];

/// The probes of one matcher.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Program {
    #[serde(serialize_with = "write_cells", deserialize_with = "borrow_cells")]
    cells: Cow<'static, [Cell]>,
    /// The conditions that are more than probes can say.
    pub conditions: Vec<Lazy<Expr>>,
}

fn write_cells<S: Serializer>(cells: &[Cell], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(cells.as_flattened())
}

fn borrow_cells<'de: 'static, D: Deserializer<'de>>(from: D) -> Result<Cow<'static, [Cell]>, D::Error> {
    Ok(Cow::Borrowed(<&[u8]>::deserialize(from)?.as_chunks().0))
}

impl Program {
    /// The program that finds what `trie` finds.
    pub fn new(trie: &Node) -> Program {
        flatten::flatten(trie)
    }

    /// Its probes. The first is at 0.
    #[inline]
    pub fn probes(&self) -> Probes<'_> {
        Probes(&self.cells)
    }
}

/// Declares an enum that is stored as a byte. Its last variant stands for any other byte.
macro_rules! in_a_byte {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident,)* _ => $(#[$rest:meta])* $last:ident }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$about])* $variant,)* $(#[$rest])* $last }

        impl $name {
            #[inline(always)]
            fn from_byte(byte: u8) -> $name {
                match byte {
                    $(_ if byte == $name::$variant as u8 => $name::$variant,)*
                    _ => $name::$last,
                }
            }
        }
    };
}

in_a_byte!(
    /// What a probe looks at. A number is held to its [`Check`], and a truth passes if it is [`Probe::wanted`].
    Ask {
        /// The number [`Question::Type`](crate::Question::Type).
        Type,
        /// Whether the opcode that defines the register is one that the probe [admits](Probe::admits).
        Maker,
        /// The number [`Question::Bank`](crate::Question::Bank).
        Bank,
        /// The rule whose index is the value matches.
        Accept,
        /// The number of bits in the register's type.
        Bits,
        /// Whether the register is a vector.
        IsVector,
        /// Whether the register is one number.
        IsScalar,
        /// Whether one operand reads the register.
        OneUse,
        /// Nothing: the probe always fails.
        Jump,
        /// The number [`Question::Definition`](crate::Question::Definition), for the slot [`Probe::target`].
        Definition,
        /// The number [`Question::Constant`](crate::Question::Constant).
        Constant,
        /// The number [`Question::Immediate`](crate::Question::Immediate).
        Immediate,
        /// The number [`Question::OperandCount`](crate::Question::OperandCount).
        OperandCount,
        /// The number [`Question::MemoryBits`](crate::Question::MemoryBits).
        MemoryBits,
        /// The number [`Question::Uniform`](crate::Question::Uniform).
        Uniform,
        /// The number of bytes to which the root's access is aligned.
        Alignment,
        /// The number of the root's atomic ordering.
        Ordering,
        /// Whether the register holds a constant.
        IsConstant,
        /// Whether the operand is the same value as [`Probe::other`].
        Same,
        /// Whether the slot's instruction has the flags in the value.
        Flags,
        /// Whether the chip meets the condition whose id is the value.
        Chip,
        /// Whether the chip has the feature whose id is the value.
        Feature,
        /// Whether the entry of [`Program::conditions`] at the value holds.
        Holds,
        /// Whether the pattern whose id is the value matches, as the call [`Probe::target`].
        Pattern,
        _ =>
        /// No rule matches.
        Reject
    }
);

in_a_byte!(
    /// What a number must be, beside the probe's value.
    Check {
        /// The same.
        Equal,
        /// In the table that follows the probe, which then says where to go on.
        Listed,
        /// Another.
        Unequal,
        /// Less.
        Below,
        /// Not less.
        AtLeast,
        /// Without any of its bits.
        Clear,
        _ =>
        /// With some of its bits.
        Overlapping
    }
);

/// One step of a [`Program`].
#[derive(Clone, Copy, Debug)]
pub struct Probe<'a>(&'a Cell);

/// Where the fields of a probe start. A probe whose value needs only four bytes may have a target.
const ASK: usize = 0;
const PLACE: usize = 1;
const CHECK: usize = 3;
const OTHERWISE: usize = 4;
const VALUE: usize = 8;
const TARGET: usize = 12;

#[inline(always)]
fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("fields lie within a cell")
}

impl Probe<'_> {
    /// What it looks at.
    #[inline(always)]
    pub fn ask(self) -> Ask {
        Ask::from_byte(self.0[ASK])
    }

    /// Whether it looks at `ask`.
    #[inline(always)]
    pub fn is(self, ask: Ask) -> bool {
        self.0[ASK] == ask as u8
    }

    /// Whether it asks for the type, the maker or the bank of an operand of slot 0, as most do.
    #[inline(always)]
    pub fn is_shallow(self) -> bool {
        // The slot follows the kind, and those kinds come first.
        u16::from_le_bytes(field(self.0, ASK)) < Ask::Accept as u16
    }

    /// Whether an [`Ask::Maker`] passes for what `maker` defines.
    #[inline(always)]
    pub fn admits(self, maker: Option<Opcode>) -> bool {
        u64::from_le_bytes(field(self.0, VALUE)) & opcode_bit(maker.unwrap_or(Opcode(u16::MAX))) != 0
    }

    /// The operand that it looks at. The subject of an operand pattern is operand 0 of slot 0.
    #[inline(always)]
    pub fn place(self) -> Place {
        Place { slot: self.0[PLACE], operand: self.0[PLACE + 1] }
    }

    /// The second operand of [`Ask::Same`].
    #[inline(always)]
    pub fn other(self) -> Place {
        Place { slot: self.0[VALUE], operand: self.0[VALUE + 1] }
    }

    /// The truth with which it passes.
    #[inline(always)]
    pub fn wanted(self) -> bool {
        self.0[CHECK] == Check::Equal as u8
    }

    /// Its value, as an id or an index.
    #[inline(always)]
    pub fn value(self) -> u32 {
        u32::from_le_bytes(field(self.0, VALUE))
    }

    /// The slot or the call that it fills.
    #[inline(always)]
    pub fn target(self) -> u8 {
        self.0[TARGET]
    }

    /// Where to go on if it fails.
    #[inline(always)]
    pub fn otherwise(self) -> usize {
        u32::from_le_bytes(field(self.0, OTHERWISE)) as usize
    }
}

/// Opcodes share bits, so a set of them may seem to have more than it has.
#[inline(always)]
fn opcode_bit(opcode: Opcode) -> u64 {
    1 << (opcode.0 % 64)
}

/// Where the search for `answer` starts in a table of `mask + 1` entries.
#[inline(always)]
fn home(answer: u32, mask: u32) -> u32 {
    answer.wrapping_mul(0x9e37_79b9).swap_bytes() & mask
}

/// The probes of a [`Program`].
#[derive(Clone, Copy, Debug)]
pub struct Probes<'a>(&'a [Cell]);

impl<'a> Probes<'a> {
    /// The probe at `position`.
    #[inline(always)]
    pub fn at(self, position: usize) -> Probe<'a> {
        Probe(&self.0[position])
    }

    /// Where to go on if the probe at `position` passes with `number`.
    #[inline(always)]
    pub fn pass(self, position: usize, number: i64) -> Option<usize> {
        let cell = &self.0[position];
        let value = i64::from_le_bytes(field(cell, VALUE));
        let passes = if cell[CHECK] == Check::Equal as u8 {
            number == value
        } else if cell[CHECK] == Check::Listed as u8 {
            return self.look_up(position, u32::try_from(number).ok()?);
        } else {
            compare(Check::from_byte(cell[CHECK]), number, value)
        };
        passes.then_some(position + 1)
    }

    /// [`Probes::pass`], for a probe that has a target.
    #[inline(always)]
    pub fn pass_word(self, position: usize, number: u32) -> Option<usize> {
        let probe = self.at(position);
        if probe.wanted() {
            (number == probe.value()).then_some(position + 1)
        } else {
            self.look_up(position, number)
        }
    }

    /// An entry is an answer and where to go on, which is 0 in a free one.
    #[inline(always)]
    fn look_up(self, position: usize, answer: u32) -> Option<usize> {
        let (mask, entries) = (self.at(position).value(), self.0.as_flattened().as_chunks::<8>().0);
        let mut index = home(answer, mask);
        loop {
            let entry = u64::from_le_bytes(entries[2 * (position + 1) + index as usize]);
            match (entry >> 32) as usize {
                0 => return None,
                next if entry as u32 == answer => return Some(next),
                _ => index = (index + 1) & mask,
            }
        }
    }
}

#[inline(always)]
fn compare(check: Check, number: i64, value: i64) -> bool {
    if matches!(check, Check::Below | Check::AtLeast) {
        (number < value) == (check == Check::Below)
    } else if check == Check::Unequal {
        number != value
    } else {
        (number & value == 0) == (check == Check::Clear)
    }
}
