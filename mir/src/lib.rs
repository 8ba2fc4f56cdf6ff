//! Machine IR: one form from translation to encoding, with LLVM's opcode names, operand orders and text.

mod function;
mod info;
mod memory;
mod operand;

pub use function::*;
pub use info::*;
pub use memory::*;
pub use operand::*;
