//! Where instructions come from.

use super::error::{Fault, Site};
use std::ops::Range;
use tinsel_code::Inst;
pub use tinsel_code::Operand;
use tinsel_tables::semantics::Instance;
use tinsel_tables::{PhysReg, Tables};

/// Instructions start at multiples of this.
pub const INSTRUCTION_ALIGNMENT: u64 = 4;

/// What an instruction, or one half of a dual issue, does.
#[derive(Clone, Debug)]
pub enum Operation {
    /// What its semantics say, with one operand for each of the instance's. A register that is too small for its
    /// operand is extended with zeros.
    Described(Instance, Vec<Operand>),
    /// A move between registers.
    #[allow(missing_docs)]
    Copy { to: PhysReg, from: PhysReg },
    /// The wave ends.
    End,
}

impl Operation {
    /// What `inst` does.
    pub fn of(inst: &Inst, tables: &Tables) -> Operation {
        Operation::Described(inst.instance(tables), inst.operands.to_vec())
    }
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
