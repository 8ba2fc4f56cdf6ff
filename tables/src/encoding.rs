//! How instructions are written as bytes and as assembly.
//!
//! An instruction has one list of operands, and any number of [`Format`]s that can hold some of their
//! values. Formats are stored as they were written, for all chips and instructions; `tinsel-code` fits
//! them to one instruction on one chip when that is first needed.

use crate::{BankId, BinaryOp, Chunked, ConditionId, FeatureId, Lazy, Opcode, PhysReg, Pure, Text};
use serde::{Deserialize, Serialize, Serializer};

/// The size of the longest instruction, with its literal.
pub const MAX_BITS: u32 = 128;

macro_rules! encoding_id {
    ($(#[$doc:meta])* $name:ident($int:ty) => $field:ident: $item:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub $int);

        impl std::ops::Index<$name> for Encodings {
            type Output = $item;

            #[inline]
            fn index(&self, id: $name) -> &$item {
                &self.$field[id.0 as usize]
            }
        }
    };
}

encoding_id!(
    /// A [`Format`].
    FormatId(u16) => formats: Format
);
encoding_id!(
    /// A `Coding`: the meanings of the numbers in an operand's field.
    CodingId(u16) => codings: Vec<Guarded<Code>>
);
encoding_id!(
    /// A [`Constants`].
    ConstantsId(u16) => constants: Constants
);
encoding_id!(
    /// A [`Numbering`].
    NumberingId(u16) => numberings: Numbering
);
encoding_id!(
    /// A [`Phrase`].
    PhraseId(u32) => phrases: Phrase
);
encoding_id!(
    /// The name of an operand, as formats mention it.
    NameId(u16) => names: String
);

/// The encodings of a whole description.
#[derive(Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Encodings {
    pub formats: Vec<Format>,
    pub codings: Vec<Lazy<Vec<Guarded<Code>>>>,
    pub constants: Vec<Constants>,
    pub numberings: Vec<Numbering>,
    pub columns: Vec<Column>,
    pub phrases: Chunked<Phrase>,
    pub names: Vec<String>,
    /// One for each of the last opcodes, which have no records.
    pub abbreviations: Chunked<Abbreviation>,
    /// For each of the other opcodes, its entry in `operand_lists`, or nothing if it is never encoded.
    #[serde(with = "crate::packed::positions")]
    pub operands_of: Vec<Option<u16>>,
    /// What encoding needs to know of the operands of a signature, besides their kinds.
    pub operand_lists: Vec<Lazy<Vec<OperandTraits>>>,
}

impl Encodings {
    /// What encoding needs to know of the operands of `opcode`, unless it is never encoded as it is.
    pub fn operands(&self, opcode: Opcode) -> Option<&[OperandTraits]> {
        Some(&self.operand_lists[usize::from((*self.operands_of.get(opcode.index())?)?)])
    }

    /// What `opcode` stands for, if it is an abbreviation.
    #[inline]
    pub fn abbreviation(&self, opcode: Opcode) -> Option<&Abbreviation> {
        self.abbreviations.get(opcode.index().checked_sub(self.operands_of.len())?)
    }
}

/// An opcode of MIR that stands for another, with some operands left out.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Abbreviation {
    /// The other.
    pub long: Opcode,
    /// One for each operand of that.
    pub operands: Lazy<Vec<Filled>>,
    /// The registers that hold its lane masks, one for each size of wave.
    pub masks: Lazy<Vec<PhysReg>>,
}

/// Where an [`Abbreviation`] has an operand from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Filled {
    /// Its own, at this position.
    Own(u8),
    /// The operand's default.
    Number(i64),
    /// The one of its `masks` that is in this bank.
    Mask(BankId),
}

/// What encoding needs to know of an operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OperandTraits {
    /// Its value where a format has no room for it.
    pub default: Option<i64>,
    /// The bits that must be clear in it.
    pub unknown_bits: i64,
    /// Whether a format without a field for it takes any value.
    pub is_hint: bool,
    /// How it reads constants.
    pub constants: Option<ConstantsId>,
}

/// How a kind of operand reads constants.
#[derive(Debug, Serialize, Deserialize)]
pub struct Constants {
    /// The bits and the text of each float that has a code.
    pub floats: Vec<(i64, String)>,
    /// The bit of the operand where a literal starts.
    pub literal_shift: u8,
    /// Whether a literal is extended with its sign.
    pub signed: bool,
    /// If it is not 0, semantics gets a constant that is no literal in this many bits, and not in the operand's size.
    pub repeats: u8,
}

/// Something that applies only where each of some conditions has the given truth.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Guarded<T> {
    pub conditions: Vec<(PhraseId, bool)>,
    pub item: T,
}

/// What some numbers in an operand's field mean. They start at `first`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Code {
    pub first: u32,
    pub meaning: CodeMeaning,
}

/// The kinds of [`Code`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum CodeMeaning {
    /// The runs that start at the first `count` registers of a file, or else one half of each.
    Numbered { file: u8, count: u16, half: Option<bool>, prefix: String },
    /// One register.
    Named { register: PhysReg, text: String },
    /// The integers from `from` to `to`, upward or downward.
    Integers { from: i64, to: i64 },
    /// The operand's [`Constants::floats`].
    Floats {
        /// The most that have codes.
        count: u16,
    },
    /// The format's literal.
    Literal,
}

/// A layout of bits, and the assembly that goes with it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Format {
    /// The record's name.
    pub name: Text,
    /// What its instructions are, for messages.
    pub holds: Text,
    /// The chips that have it.
    pub guard: Option<ConditionId>,
    /// Its size without a literal.
    pub bytes: u8,
    /// Its fields.
    pub fields: Lazy<Vec<Guarded<Field>>>,
    /// Operands that it adds to an instruction's own, with their least and greatest values.
    pub extras: Vec<(NameId, i64, i64)>,
    /// Whether it suits an instruction.
    pub suits: PhraseId,
    /// Whether it can hold the values of an instruction's operands.
    pub requires: PhraseId,
    /// The assembly.
    pub syntax: PhraseId,
    /// The formats of a second instruction that shares the same bytes.
    pub partners: Vec<FormatId>,
    /// Whether it is among the `partners` of another.
    pub is_partner: bool,
}

/// Some bits of a [`Format`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Field {
    pub at: u8,
    pub bits: u8,
    pub content: Content,
}

/// What a [`Field`] holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Content {
    /// Always this.
    Fixed(u64),
    /// This when written, and anything when read.
    Filler(u64),
    /// The instruction's number, less `first`.
    Number { first: u32 },
    /// A constant that has no code. It adds to the size only where an operand needs it.
    Literal,
    /// Part of an operand's value, or of its code, from bit `from`.
    Operand { name: NameId, from: u8, coding: Option<CodingId>, signed: bool, inverted: bool },
}

/// The numbers and spellings of one generation.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Numbering {
    /// The chips that use it.
    pub guard: Option<ConditionId>,
    /// Words of an instruction's name, and what stands for them in its mnemonic.
    pub respelled: Lazy<Vec<(String, String)>>,
}

/// One column of an `Opcodes` record.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Column {
    /// Whose numbers these are.
    pub numbering: NumberingId,
    /// The formats that the instructions may take.
    pub formats: Vec<FormatId>,
    /// As [`Numbering::respelled`], and applied before those.
    pub respelled: Lazy<Vec<(String, String)>>,
    /// The instructions.
    pub rows: Rows,
}

/// The rows of a [`Column`], whose opcodes are known without decoding them.
#[derive(Debug, Default, Deserialize)]
pub struct Rows {
    /// Two bytes for each, once the tables have been encoded.
    opcodes: &'static [u8],
    all: Lazy<Vec<Row>>,
}

impl Rows {
    /// Adds a row, in tables that are being built.
    pub fn push(&mut self, row: Row) {
        self.opcodes = &[];
        self.all.get_mut().push(row);
    }

    /// The opcode of each.
    pub fn opcodes(&self) -> impl DoubleEndedIterator<Item = Opcode> + ExactSizeIterator {
        let encoded = self.opcodes.as_chunks().0;
        (0..if encoded.is_empty() { self.len() } else { encoded.len() }).map(|index| {
            encoded.get(index).map_or_else(|| self[index].opcode, |&bytes| Opcode(u16::from_le_bytes(bytes)))
        })
    }
}

impl std::ops::Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.all
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let opcodes: Vec<u8> = self.opcodes().flat_map(|opcode| opcode.0.to_le_bytes()).collect();
        (opcodes, &self.all).serialize(serializer)
    }
}

/// An instruction's number.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
#[allow(missing_docs)]
pub struct Row {
    pub opcode: Opcode,
    pub number: u32,
    /// Its mnemonic, where that does not follow from its name.
    pub mnemonic: Option<Text>,
}

/// An expression about one instruction, which gives a number or text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Phrase {
    /// A number. As text it is decimal.
    Int(i64),
    /// Text.
    Text(String),
    /// An operand's value, or its assembly. If there is no such operand, 0 or nothing.
    Operand(NameId),
    /// Whether there is such an operand.
    Has(NameId),
    /// The size of a register operand's type, or 0.
    Width(NameId),
    /// Whether the operand is a register.
    IsRegister(NameId),
    /// Whether the operand is a register of a per-lane bank.
    IsPerLane(NameId),
    /// Whether the operand is the high half of a register.
    IsHigh(NameId),
    /// The instruction's number.
    Number,
    /// The instruction's mnemonic.
    Mnemonic,
    /// Whether the chip has a feature.
    Feature(FeatureId),
    /// Whether a number is 0.
    Not(PhraseId),
    /// An operator.
    Binary(BinaryOp, PhraseId, PhraseId),
    /// A built-in function of numbers.
    Pure(Pure, Vec<PhraseId>),
    /// One of several, by its index. The last stands for all beyond.
    Choice(PhraseId, Vec<PhraseId>),
    /// A number in hexadecimal.
    Hex(PhraseId),
    /// Texts in a row, with a separator between those that are not empty.
    Joined(String, Vec<PhraseId>),
}
