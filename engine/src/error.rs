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

/// An instruction that a pass cannot handle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot {} {}function `{function}` for {chip}: {reason}",
    stage.map_or("compile", Stage::verb),
    if instruction.is_empty() { String::new() } else { format!("`{instruction}` in ") }
)]
pub struct Failure {
    /// The stage that stopped, or none for a target's own pass.
    pub stage: Option<Stage>,
    /// The instruction, as MIR, or nothing where the cause is the whole function.
    pub instruction: String,
    /// The same, with the bank or class of every register.
    pub in_full: String,
    /// The line of the input that it came from, or 0.
    pub line: u32,
    /// Its function.
    pub function: String,
    /// The chip.
    pub chip: String,
    /// Why.
    pub reason: Refusal,
}

impl Failure {
    /// What llc says of such a failure under `-pass-remarks-missed`, and the name that it gives the pass.
    pub fn remark(&self) -> (&'static str, String) {
        let (pass, what) = match self.stage {
            Some(Stage::Combine | Stage::Legalize) => ("gisel-legalize", "unable to legalize instruction"),
            Some(Stage::Banks) => ("gisel-regbankselect", "unable to map instruction"),
            Some(Stage::Select) | None => ("gisel-select", "cannot select"),
        };
        (pass, format!("{what}: {} (in function: {})", self.in_full, self.function))
    }
}

/// The outcome of a pass.
pub type PassResult<T = ()> = Result<T, Box<Failure>>;
