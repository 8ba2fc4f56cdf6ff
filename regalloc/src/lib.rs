//! Gives each virtual register of a function in SSA form a physical one. It names no target.
//!
//! Lives are tracked word by word, so a tuple costs only the words that are live. Copies, `REG_SEQUENCE`s, phis and tied
//! operands are all moves, and coalescing joins their ends into bundles wherever no two values would share a word. Bundles
//! are then placed, widest first, in the lowest registers that are free. One that finds none lives in a slot instead.
//!
//! A bundle has one place for its whole life. That is what keeps divergent code right: an instruction writes only the active
//! lanes, and each lane's own way through the function is a path of the graph, so no value ever has to move in lanes that are off.

mod assign;
mod check;
mod coalesce;
mod excess;
mod liveness;
mod machine;
mod mask;
mod occupancy;
mod program;
mod registers;
mod reloads;
mod rewrite;
mod scan;
mod spill;

pub use check::{Cell, Mistake, Transfer, check};
pub use machine::{Facts, Machine, Place};
pub use mask::Mask;
pub use registers::{File, Registers, Shape};

use program::Program;
use tinsel_mir::{Cfg, Cycles, Function, InstId};
use tinsel_tables::Tables;

/// Why a function cannot be allocated, and the instruction at which that shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A register is written twice, in parts, or not before it is read.
    #[error("register allocation needs SSA form")]
    NotSsa(InstId),
    /// An operand is not whole words of a register file.
    #[error("one of its operands has no register class, or is less than a register")]
    NoClass(InstId),
    /// Even with all else spilled, its operands do not fit.
    #[error("it needs more registers than the function may use")]
    OutOfRegisters(InstId),
}

impl Error {
    /// The instruction.
    pub fn inst(self) -> InstId {
        let (Error::NotSsa(inst) | Error::NoClass(inst) | Error::OutOfRegisters(inst)) = self;
        inst
    }
}

/// Allocates `function`, all of whose blocks must be reachable. It leaves no phi, and sets each block's live-ins.
pub fn allocate(
    function: &mut Function,
    flow: (&Cfg, &Cycles),
    tables: &Tables,
    registers: &Registers,
    machine: &mut dyn Machine,
) -> Result<(), Error> {
    let mut program = Program::scan(function, tables, registers, machine, flow)?;
    program.coalesce(function, machine);
    let taken = program.assign(function, machine)?;
    program.rewrite(function, machine, &taken);
    Ok(())
}
