//! Reading MIR text.
//!
//! [`MirFile::split`] only finds where things are. The YAML parser sees a function's short fields, and
//! never its body or a list of registers in LLVM's own layout: those are most of the bytes.

mod body;
mod constant;
mod cursor;
mod error;
mod fields;
mod file;
mod memory;
mod operand;
mod registers;
mod state;
mod yaml;

pub use error::{ReadError, ReadErrorKind};
pub use file::{Document, MirFile};

use crate::{BlockId, Function, MemOperand, Operand};
use cursor::Cursor;
use rustc_hash::FxHashMap;
use tinsel_ir::{BodyNames, Module};
use tinsel_tables::Tables;

type Read<T> = Result<T, ReadError>;

/// Whole lines of the file.
#[derive(Clone, Copy, Debug, Default)]
struct Lines<'a> {
    text: &'a str,
    first: u32,
}

/// The state of reading one function.
struct Reader<'a> {
    tables: &'a Tables,
    module: Option<&'a Module<'a>>,
    ir_function: Option<&'a tinsel_ir::Function<'a>>,
    ir_names: Option<BodyNames<'a>>,
    function: &'a mut Function,
    cursor: Cursor<'a>,
    registers: registers::Registers<'a>,
    // By their numbers in the text.
    blocks: FxHashMap<u32, BlockId>,
    locals: FxHashMap<u32, u32>,
    fixed: FxHashMap<u32, u32>,
    // The parts of the current instruction.
    operands: Vec<Operand>,
    memory: Vec<MemOperand>,
    has_generic_code: bool,
    has_rewritten_register: bool,
}
