//! Why a compilation stops.

use crate::Stage;
use tinsel_engine::mir;
use tinsel_engine::{EmitError, Failure};

/// Why a compilation stopped. [`Error::place`] says where in the input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is not well-formed MIR.
    #[error("{}", .0.kind())]
    Malformed(#[from] mir::ReadError),
    /// The input is not well-formed LLVM IR, or has something that cannot be translated.
    #[error("{}", .0.kind)]
    Ir(#[from] tinsel_engine::ir::Error),
    /// The input is LLVM's bitcode.
    #[error(
        "this is LLVM bitcode, and Tinsel reads text: convert it with `llvm-dis`, or pass `-S -emit-llvm` to clang"
    )]
    Bitcode,
    /// The input is no text.
    #[error("this is not UTF-8 text: {0}")]
    NoText(#[from] std::string::FromUtf8Error),
    /// A line ends as on old Macs, which would hide the next in a comment.
    #[error("this line ends in a carriage return alone: save the file with LF or CRLF line ends")]
    #[allow(missing_docs)]
    CarriageReturn { line: u32 },
    /// The IR was made for another target.
    #[error(
        "this IR is for `{triple}`, and IR is not portable: make it again for `{architecture}`, as with clang's `--target`"
    )]
    #[allow(missing_docs)]
    ForeignIr { triple: String, architecture: String },
    /// The module has `module asm`.
    #[error("`module asm` is not supported: assemble it apart, and link the two objects")]
    ModuleAssembly,
    /// The target takes only MIR.
    #[error("the target {0} takes no LLVM IR: make MIR with `llc -global-isel -stop-after=irtranslator`")]
    NoTranslator(String),
    /// The code breaks a rule of machine IR: in the input, or else after a stage.
    #[error("{}{error}", after.map_or(String::new(), |pass| format!("after {pass}: ")))]
    #[allow(missing_docs)]
    Invalid { error: mir::VerifyError, after: Option<&'static str> },
    /// An instruction cannot be compiled.
    #[error(transparent)]
    Unsupported(#[from] Box<Failure>),
    /// The functions are compiled, and make no file.
    #[error(transparent)]
    Output(#[from] EmitError),
    /// A function of the input has no code to emit.
    #[error("function `{0}` is marked `failedISel`, so it has no code to emit")]
    MarkedAsFailed(String),
    /// A stage needs an earlier one that has not run.
    #[error("function `{function}` must go through {} before {pass}", missing.name())]
    #[allow(missing_docs)]
    NotReady { function: String, pass: &'static str, missing: Stage },
    /// An analysis was asked for a function whose registers are written more than once.
    #[error("function `{0}` is not in SSA form, which uniformity analysis needs")]
    NotSsa(String),
    /// The triple is for another target.
    #[error("`{triple}` is not a triple for {target}")]
    #[allow(missing_docs)]
    OtherTarget { triple: String, target: String },
    /// Nothing says which chip a function is for.
    #[error("no chip is named for function `{function}`: pass -mcpu with one of {known}")]
    #[allow(missing_docs)]
    NoChip { function: String, known: String },
    /// The description has no such chip.
    #[error("unknown chip `{name}`; the chips are {known}")]
    #[allow(missing_docs)]
    UnknownChip { name: String, known: String },
    /// The description has no such feature.
    #[error("unknown feature `{name}`{}", did_you_mean(suggestion))]
    #[allow(missing_docs)]
    UnknownFeature { name: String, suggestion: Option<String> },
    /// A feature is switched on that the chip cannot have.
    #[error("`{chip}` cannot have the feature `{name}`")]
    #[allow(missing_docs)]
    ImpossibleFeature { name: String, chip: String },
    /// The description has no such rule, rule file, instruction or stage.
    #[error("unknown {what} `{name}`{}", did_you_mean(suggestion))]
    #[allow(missing_docs)]
    Unknown { what: &'static str, name: String, suggestion: Option<String> },
    /// There is no matcher to show.
    #[error("there is no `{stage}` rule for {opcode}")]
    #[allow(missing_docs)]
    NoRules { stage: String, opcode: String },
    /// There is nothing to explain.
    #[error("there is no instruction on line {0}")]
    NoInstruction(u32),
    /// There is no such pass.
    #[error("unknown pass `{name}`; the passes are {known}")]
    #[allow(missing_docs)]
    UnknownPass { name: String, known: String },
    /// The pass to stop at comes before the one to start at.
    #[error("the pass to stop at comes before the one to start at")]
    StopBeforeStart,
    /// The threads could not be started.
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

fn did_you_mean(suggestion: &Option<String>) -> String {
    suggestion.as_ref().map_or(String::new(), |near| format!("; did you mean `{near}`?"))
}

impl Error {
    /// Whether it is one function that cannot be compiled, and the rest of the file may be fine.
    pub(crate) fn is_of_one_function(&self) -> bool {
        match self {
            Error::Malformed(error) => error.is_beyond_description(),
            Error::Invalid { after, .. } => after.is_none(),
            _ => matches!(self, Error::Unsupported(_)),
        }
    }

    /// The line and column of the input that the error is about, both from 1.
    pub fn place(&self, input: &str) -> Option<(u32, u32)> {
        let line = match self {
            Error::Malformed(error) => return Some((error.position().line, error.position().column)),
            Error::Ir(error) => return Some((error.line, error.column)),
            Error::Output(error) => return error.place,
            Error::CarriageReturn { line } => *line,
            Error::Invalid { error, .. } => error.line,
            Error::Unsupported(failure) => failure.line,
            _ => return None,
        };
        let text = input.lines().nth(line.checked_sub(1)? as usize)?;
        Some((line, (text.len() - text.trim_start().len()) as u32 + 1))
    }
}
