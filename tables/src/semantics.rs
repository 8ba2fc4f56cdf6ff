//! What instructions compute.
//!
//! A description's semantics are stored as [`Term`]s, which hold for any types. [`Semantics::program`]
//! turns those of one [`Instance`] into a flat [`Program`] on bit vectors of known sizes, which is all
//! that an evaluator or a solver has to understand.

mod calls;
mod elaborate;
mod instance;
mod primitive;
mod program;
mod value;

pub use primitive::Primitive;
pub use program::{MAX_NODE_BITS, Node, NodeId, Op, Program};

use crate::encoding::FormatId;
use crate::{BinaryOp, FeatureId, InstFlags, Opcode, PhysReg, Pure, Ty};
use serde::{Deserialize, Serialize};

/// An index into [`Semantics::terms`]. A term comes after those inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TermId(pub u32);

/// An expression of the semantics language.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    /// A number, which takes its size from where it is used.
    Int(i64),
    /// The bits of a 64-bit float, which is rounded to the size of where it is used.
    Float(u64),
    /// A constant of one bit.
    Bool(bool),
    /// A type.
    Type(Ty),
    /// The name of an event or a flag.
    Text(String),
    /// `$name`.
    Operand(String),
    /// A register, as it was before the instruction.
    State(PhysReg),
    /// Whether the chip has a feature.
    Feature(FeatureId),
    /// One of the chip's fields.
    ChipField(u16),
    /// Several values.
    List(Vec<TermId>),
    /// One value of a list.
    Pick(TermId, u32),
    /// All bits flipped.
    Not(TermId),
    /// An operator.
    Binary(BinaryOp, TermId, TermId),
    /// A condition and two values.
    If(TermId, TermId, TermId),
    /// A built-in function of numbers and types.
    Pure(Pure, Vec<TermId>),
    /// A primitive.
    Call(Primitive, Vec<TermId>),
    /// A generic instruction without flags, with the type of its first result if that was written.
    Inst(Opcode, Option<TermId>, Vec<TermId>),
    /// A write to a register, which takes effect after the instruction.
    Assign(PhysReg, TermId),
    /// Statements, and the value.
    Block(Vec<TermId>, Option<TermId>),
}

impl Term {
    /// The terms directly inside this one.
    pub fn children(&self) -> Vec<TermId> {
        match self {
            Term::Pick(a, _) | Term::Not(a) | Term::Assign(_, a) => vec![*a],
            Term::Binary(_, a, b) => vec![*a, *b],
            Term::If(a, b, c) => vec![*a, *b, *c],
            Term::List(all) | Term::Pure(_, all) | Term::Call(_, all) => all.clone(),
            Term::Inst(_, extra, all) | Term::Block(all, extra) => all.iter().chain(extra).copied().collect(),
            _ => Vec::new(),
        }
    }
}

/// What one operand adds to an instruction's meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OperandMeaning {
    /// The `read` of an input, or the `write` of a result.
    pub wrapper: Option<TermId>,
    /// How far its register is, at run time, from the one that is named.
    pub displacement: Option<TermId>,
    /// Its type where nothing else settles it.
    pub fallback: Option<Ty>,
}

/// The fields of an instruction's record that say what it does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Meaning {
    pub results: Option<TermId>,
    pub finish: Option<TermId>,
    pub effects: Option<TermId>,
    pub whole_wave: bool,
    /// One for each operand of the signature.
    pub operands: Vec<OperandMeaning>,
}

impl Meaning {
    /// Whether nothing is known of what the instruction does.
    pub fn is_opaque(&self) -> bool {
        self.results.is_none() && self.effects.is_none()
    }
}

/// What a format adds to the meaning of its instructions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wrapping {
    /// The names of the operands that it adds.
    pub extras: Vec<String>,
    /// By the name of an operand: what an input's register seems to hold, or what a result's register gets.
    pub wrappers: Vec<(String, TermId)>,
}

/// The target's `ExecutionModel` record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Model {
    pub active_lanes: Option<PhysReg>,
    pub program_counter: Option<PhysReg>,
    pub void_memory: Option<u32>,
    pub float_input: Option<TermId>,
    pub float_result: Option<TermId>,
    pub memory_of: Option<TermId>,
    pub is_address: Option<TermId>,
    pub cast_pointer: Option<TermId>,
    pub lane_memories: Vec<u32>,
    pub initial: Vec<(PhysReg, i64)>,
}

/// The semantics of a whole description.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Semantics {
    /// Every expression. Equal ones without effects are one term.
    pub terms: Vec<Term>,
    /// One for each opcode.
    pub meanings: Vec<Meaning>,
    /// One for each format.
    pub wrappings: Vec<Wrapping>,
    /// What generic instructions leave to the target.
    pub model: Model,
}

/// What is known of an operand before the instruction runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// A value of this type, which the program takes as an input or gives as a result.
    /// A register of a target instruction has the size that [`Tables::operand_bits`](crate::Tables::operand_bits) gives.
    Value(Ty),
    /// An immediate, a predicate, or the index of a block.
    Number(i64),
    /// A shuffle mask, or the first bit and the size of a subregister.
    Numbers(Vec<i64>),
}

/// An instruction with all that its [`Program`] depends on, but the chip.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instance {
    /// What it does.
    pub opcode: Opcode,
    /// The format that it was decoded from, whose extras end `operands`.
    pub format: Option<FormatId>,
    /// Its flags.
    pub flags: InstFlags,
    /// How many of `operands` are results.
    pub results: usize,
    /// Its explicit operands.
    pub operands: Vec<Shape>,
    /// The size in bits and the alignment in bytes of its first memory operand.
    pub access: Option<(u32, u64)>,
}

/// Why an instance has no program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// The instruction, or one that its semantics names, has no semantics.
    #[error("`{0}` has no semantics")]
    Opaque(String),
    /// It does arithmetic on more than [`MAX_NODE_BITS`].
    #[error("arithmetic on {0} bits is past the limit of {MAX_NODE_BITS}")]
    TooWide(u32),
    /// The semantics is wrong, or the operands do not suit it.
    #[error("{0}")]
    Mistake(String),
}

/// A [`Problem`] and where it lies.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Failure {
    /// What is wrong.
    pub problem: Problem,
    /// The terms that were being worked out, innermost first.
    pub terms: Vec<TermId>,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Failure {
        Failure { problem, terms: Vec::new() }
    }
}

fn mistake<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Problem::Mistake(message.into()).into())
}
