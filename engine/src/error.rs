//! Why an instruction cannot be compiled.

use crate::Stage;

/// The reason that a hook or a step gives for not going on. The pass adds the place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(Box<str>);

impl Refusal {
    /// A refusal that says `reason`.
    #[cold]
    pub fn new(reason: impl Into<Box<str>>) -> Refusal {
        Refusal(reason.into())
    }
}

/// An instruction that a stage cannot handle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {} `{instruction}` in function `{function}` for {chip}: {reason}", stage.verb())]
pub struct Failure {
    /// The stage that stopped.
    pub stage: Stage,
    /// The instruction, as MIR.
    pub instruction: String,
    /// The line of the input that it came from, or 0.
    pub line: u32,
    /// Its function.
    pub function: String,
    /// The chip.
    pub chip: String,
    /// Why.
    pub reason: Refusal,
}

/// The outcome of a pass.
pub type PassResult<T = ()> = Result<T, Box<Failure>>;
