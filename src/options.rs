//! What to compile for, and how far.

use crate::{Error, Stage};
use std::ops::Range;

/// The settings of one compilation. The default runs every stage for the module's own chip.
#[derive(Clone, Debug)]
pub struct Options {
    /// The target triple. It overrides the module's.
    pub triple: Option<String>,
    /// The chip, for functions without a `target-cpu` attribute.
    pub cpu: Option<String>,
    /// Features to switch, such as `+wavefrontsize64,-xnack`. They follow each function's own.
    pub features: String,
    /// The stages to run.
    pub passes: Passes,
    /// Whether `combine` rules run. `-O0` switches them off.
    pub optimize: bool,
    /// Rules to pass over, each as `NAME` or `FILE:LINE`. With any, matching is slower.
    pub disabled_rules: Vec<String>,
    /// What to do about a function that cannot be compiled.
    pub on_failure: OnFailure,
    /// Whether the verifier runs after each stage. It always runs on the input.
    pub verify_each: bool,
    /// Whether fields that have their default value are left out of the output.
    pub simplify: bool,
    /// Whether [`Output::trace`](crate::Output::trace) gets each function after each stage.
    pub trace: bool,
    /// How many threads compile functions, or 0 for one on each core. The output is the same for any.
    pub jobs: usize,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            triple: None,
            cpu: None,
            features: String::new(),
            passes: Passes::all(),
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

/// What to do about a function that cannot be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// End with the error.
    Stop,
    /// Mark it `failedISel`, list it in [`Output::failures`](crate::Output::failures), and go on.
    Mark,
}

/// Which stages run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passes {
    pub(crate) stages: Vec<Stage>,
    /// Whether each stage does its own job only, and leaves what it builds uncombined.
    pub(crate) in_isolation: bool,
    /// Whether [`Output::trace`](crate::Output::trace) gets the uniformity analysis of each function, after the stages.
    pub reports_uniformity: bool,
}

impl Passes {
    /// Every stage, from generic MIR to selected MIR.
    pub fn all() -> Passes {
        Passes::between(0..Stage::ALL.len())
    }

    /// Just `stages`, each doing its own job and no other's.
    pub fn only(stages: &[Stage]) -> Passes {
        Passes { stages: stages.to_vec(), in_isolation: true, reports_uniformity: false }
    }

    /// The stages at these positions of [`Stage::ALL`].
    pub fn between(positions: Range<usize>) -> Passes {
        let stages = Stage::ALL.into_iter().filter(|&stage| positions.contains(&(stage as usize)));
        Passes { stages: stages.collect(), in_isolation: false, reports_uniformity: false }
    }

    /// The positions in [`Stage::ALL`] of the pass that llc calls `name`.
    /// Those of `irtranslator` are an empty range at the start.
    pub fn positions_of(name: &str) -> Result<Range<usize>, Error> {
        let position = match name {
            "irtranslator" => return Ok(0..0),
            "amdgpu-prelegalizer-combiner" | "aarch64-prelegalizer-combiner" => Some(Stage::Combine as usize),
            "amdgpu-regbankselect" | "amdgpu-regbanklegalize" => Some(Stage::Banks as usize),
            _ => Stage::ALL.iter().position(|stage| stage.name() == name),
        };
        position.map(|position| position..position + 1).ok_or_else(|| Error::UnknownPass(name.into()))
    }
}
