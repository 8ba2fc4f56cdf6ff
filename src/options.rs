//! What to compile for, and how far.

use crate::{FileType, Passes};

/// The settings of one compilation. The default runs every stage for the module's own chip.
#[derive(Clone, Debug)]
pub struct Options {
    /// The language of the input. Without one, its first line decides.
    pub language: Option<Language>,
    /// The target triple. It overrides the module's.
    pub triple: Option<String>,
    /// The chip, for functions without a `target-cpu` attribute.
    pub cpu: Option<String>,
    /// Features to switch, such as `+wavefrontsize64,-xnack`. They follow each function's own.
    pub features: String,
    /// What to write.
    pub file_type: FileType,
    /// The passes to run. For any file but MIR they go on to the end.
    pub passes: Passes,
    /// Whether `combine` rules run. `-O0` switches them off.
    pub optimize: bool,
    /// Rules to pass over, each as `NAME` or `FILE:LINE`. With any, matching is slower.
    pub disabled_rules: Vec<String>,
    /// What to do about a function that cannot be compiled. Only MIR can mark one.
    pub on_failure: OnFailure,
    /// Whether the verifier runs after each stage. It always runs on the input.
    pub verify_each: bool,
    /// Whether fields that have their default value are left out of the output.
    pub simplify: bool,
    /// Whether [`Output::trace`](crate::Output::trace) gets each function after each stage.
    pub trace: bool,
    /// How many threads compile functions, or 0 for one on each core if the input has 2 MB or more. The output is the same for any.
    pub jobs: usize,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            language: None,
            triple: None,
            cpu: None,
            features: String::new(),
            file_type: FileType::Mir,
            passes: Passes::selection(),
            optimize: true,
            disabled_rules: Vec::new(),
            on_failure: OnFailure::Stop,
            verify_each: false,
            simplify: false,
            trace: false,
            jobs: 0,
        }
    }
}

/// What an input is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    /// LLVM's machine IR.
    Mir,
    /// LLVM IR, as text.
    Ir,
}

/// What to do about a function that cannot be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// End with the error.
    Stop,
    /// Mark it `failedISel`, list it in [`Output::failures`](crate::Output::failures), and go on.
    Mark,
}
