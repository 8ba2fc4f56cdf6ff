//! Runs the instruction semantics of a Tinsel description.
//!
//! A [`Wave`] is the state of a few lanes: registers, memory and a log of effects. An [`Interpreter`]
//! runs machine IR on it, whether generic, selected or a mix, with no arithmetic but the description's.
//! [`machine`] runs whole waves of machine code, far more quickly, and tracks no poison.

mod concrete;
mod domain;
mod evaluate;
mod float;
mod integer;
mod interpret;
pub mod machine;
mod memory;
mod operands;
mod value;
mod wave;

pub use domain::{Domain, Flow, Given, Step};
pub use float::fraction_bits;
pub use interpret::Interpreter;
pub use memory::{Memory, Place};
pub use value::{Bits, Value, Word};
pub use wave::{Effect, Wave};

use tinsel_mir::InstId;
use tinsel_tables::semantics::Failure;

/// Why an instruction did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The code did what has no meaning, such as dividing by zero, so anything may replace it.
    #[error("undefined behaviour: {0}")]
    Undefined(&'static str),
    /// Active lanes disagree where the whole wave has one value: in a uniform register, or at a branch.
    #[error("lanes differ in a value that must be uniform")]
    NotUniform,
    /// The instruction has no program for these operands.
    #[error(transparent)]
    Semantics(#[from] Failure),
    /// The function is not well formed.
    #[error("{0}")]
    Malformed(&'static str),
    /// More instructions ran than [`Interpreter::step_limit`].
    #[error("the step limit was reached")]
    StepLimit,
}

/// A [`Fault`] and where it happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault}")]
pub struct Stop {
    /// The instruction.
    pub inst: InstId,
    /// What happened.
    pub fault: Fault,
}
