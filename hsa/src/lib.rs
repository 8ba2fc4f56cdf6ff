//! Loads HSA code objects, and dispatches their kernels on Tinsel's simulator.
//!
//! [`CodeObject::load`] reads an object, linked or not. A [`Runner`] does what a runtime and the GPU's
//! command processor do: it places the code and the arguments in memory, and starts each wave with the
//! registers that the kernel's descriptor asks for.

mod arguments;
mod chip;
mod descriptor;
mod dispatch;
mod error;
mod image;
mod launch;
mod metadata;
mod text;

pub use arguments::{Argument, MAX_BUFFER_BYTES};
pub use dispatch::{Dispatch, Outcome, Runner};
pub use error::{Error, LoadError};
pub use image::{CodeObject, MAX_IMAGE_BYTES};
pub use metadata::{Kernel, Parameter};
