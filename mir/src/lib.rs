//! Machine IR: one form from translation to encoding, with LLVM's opcode names, operand orders and text.

mod cfg;
mod cycles;
mod function;
mod info;
mod memory;
mod operand;
mod read;
mod syntax;
mod units;
mod verify;
mod write;

pub use cfg::Cfg;
pub use cycles::{CycleId, Cycles};
pub use function::*;
pub use info::*;
pub use memory::*;
pub use operand::*;
pub use read::{Document, MirFile, ReadError, ReadErrorKind};
pub use tinsel_ir::FloatFormat;
pub use units::{TooManyRegisters, UnitMap, Units};
pub use verify::{Problem, Rigour, VerifyError, verify, verify_to};
pub use write::{InstDisplay, WriteOptions, display_inst, write_function};
