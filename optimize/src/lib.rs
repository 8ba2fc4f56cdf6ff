//! Passes on generic machine IR in SSA form, for before selection. They name no target, and take its facts as parameters.

mod graph;
mod leaves;
mod structure;

pub use structure::{ControlIntrinsics, structurize};
