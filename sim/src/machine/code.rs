//! Where instructions come from.

use super::error::{Fault, Site};
use std::ops::Range;
use tinsel_tables::PhysReg;
use tinsel_tables::semantics::Instance;

/// Instructions start at multiples of this.
pub const INSTRUCTION_ALIGNMENT: u64 = 4;

/// An operand of an [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A register of any size. One that is too small for the operand is extended with zeros.
    Register(PhysReg),
    /// The bits that the instruction sees. For a block, its distance from the next instruction.
    Number(i64),
}

/// What an instruction, or one half of a dual issue, does.
#[derive(Clone, Debug)]
pub enum Operation {
    /// What its semantics say, with one operand for each of the instance's.
    Described(Instance, Vec<Operand>),
    /// A move between registers.
    #[allow(missing_docs)]
    Copy { to: PhysReg, from: PhysReg },
    /// The wave ends.
    End,
}

/// One instruction.
#[derive(Clone, Debug)]
pub struct Fetched {
    /// All of them read before any writes.
    pub operations: Vec<Operation>,
    /// How far it is to the next instruction.
    pub bytes: u64,
}

/// Code that a [`Machine`](super::Machine) can run. It does not change.
pub trait Code {
    /// The addresses that may hold instructions.
    fn extent(&self) -> Range<u64>;

    /// The instruction at `address`, which is aligned and within the extent.
    fn fetch(&self, address: u64) -> Result<Fetched, Fault>;

    /// How messages name the instruction at such an address.
    fn site(&self, address: u64) -> Site;
}
