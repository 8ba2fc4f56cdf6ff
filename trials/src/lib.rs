//! Checks the compiler and the simulator from outside, by running whole programs.
//!
//! [`kernels`] runs random programs, and [`maths`] runs libclc's functions. Each takes its programs to a code
//! object for each [`Setup`], runs them in the simulator, and compares with the host. [`programs`] compares kernels
//! from files with llc's code.

mod device;
pub mod kernels;
pub mod maths;
mod numbers;
pub mod programs;
mod report;
mod route;
mod tools;

pub use report::{Failure, Report, Tally};
pub use route::{CHIPS, Chip, Route, Setup};

use std::path::PathBuf;
use tinsel::engine::Target;

/// What a trial runs on.
pub struct Bench<'a> {
    /// The selector, whose tables the simulator uses too.
    pub target: &'a dyn Target,
    /// Whether its `combine` rules run.
    pub optimize: bool,
    /// The chips and routes.
    pub setups: Vec<Setup>,
    /// Where the files of failures stay.
    pub folder: PathBuf,
}

/// Why a program did not get as far as its results.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A program such as llc could not be started.
    #[error("cannot run {tool}: {cause}")]
    NoTool {
        /// Its name.
        tool: String,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// Such a program failed.
    #[error("`{command}` failed: {message}")]
    Tool {
        /// Its command line.
        command: String,
        /// The gist of what it said.
        message: String,
    },
    /// The selector refused the program.
    #[error("{0}")]
    Selector(#[from] tinsel::Error),
    /// The simulator refused the code object.
    #[error("loading: {0}")]
    Load(#[from] tinsel::run::LoadError),
    /// The simulator stopped.
    #[error("running: {0}")]
    Run(#[from] tinsel::run::Error),
    /// A name that was asked for is not one of the maths.
    #[error("there is no maths function `{0}`")]
    NoFunction(String),
    /// A file could not be read or written.
    #[error("{0}")]
    File(#[from] std::io::Error),
}
