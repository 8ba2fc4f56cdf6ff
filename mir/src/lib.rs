//! Machine IR: one form from translation to encoding, with LLVM's opcode names, operand orders and text.

mod cfg;
mod cycles;
mod function;
mod info;
mod memory;
mod operand;

pub use cfg::Cfg;
pub use cycles::{CycleId, Cycles};
pub use function::*;
pub use info::*;
pub use memory::*;
pub use operand::*;
