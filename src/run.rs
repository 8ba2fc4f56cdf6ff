//! Runs kernels in the simulator.
//!
//! ```no_run
//! use tinsel::run::{Argument, CodeObject, Dispatch, runner};
//!
//! let object = CodeObject::load(&std::fs::read("fill.hsaco")?)?;
//! let mut arguments = [Argument::Buffer(vec![0; 1024]), Argument::Value(7u32.to_le_bytes().into())];
//! let outcome = runner().run(&object, &Dispatch::new("fill", [4, 1, 1], [64, 1, 1]), &mut arguments)?;
//! println!("{} instructions gave {:?}", outcome.instructions, arguments[0].bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`machine`] is the simulator itself, which also runs allocated MIR from a given state of the registers.

pub use tinsel_hsa::*;
pub use tinsel_sim::machine::{self, Fault, Halt};

/// A runner for the chips that are built in. For those of a [`Description`](crate::Description), pass its
/// tables to [`Runner::new`].
pub fn runner() -> Runner<'static> {
    Runner::new(tinsel_amdgpu::rules::tables())
}
