//! Passes on generic machine IR in SSA form, for before selection. They name no target, and take its facts as parameters.

mod accesses;
mod atomics;
mod branches;
mod dead;
mod graph;
mod leaves;
mod machine;
mod motion;
mod numbering;
mod pointers;
mod promote;
mod spaces;
mod structure;

pub use accesses::{Entry, Sharing, improve_accesses};
pub use atomics::{Combinable, WaveOperations, combine_atomics};
pub use branches::simplify_branches;
pub use machine::{BufferLoad, Machine, Space};
pub use motion::move_code;
pub use numbering::number_values;
pub use promote::promote;
pub use spaces::resolve_pointers;
pub use structure::{ControlIntrinsics, structurize};
