//! Why a run stops early.

use std::fmt;
use tinsel_tables::semantics::{Failure, Problem};

/// What an access missed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Outside {
    /// It is nowhere near a buffer.
    #[error("is outside every buffer")]
    Buffers,
    /// It is near one.
    #[error("is outside every buffer: it is at offset {offset} of {buffer}, which has {size} bytes")]
    Buffer { buffer: String, size: usize, offset: i64 },
    /// It stores to what may only be read.
    #[error("is to a read-only part of {buffer}")]
    Writable { buffer: String },
    /// It is past the group's memory.
    #[error("is outside the group's {size} bytes of LDS")]
    Group { size: u32 },
    /// It is past the lane's memory.
    #[error("is outside the lane's {size} bytes of scratch")]
    Scratch { size: u32 },
    /// The description says that hardware would not reach what was meant.
    #[error("has an address that the hardware gets wrong")]
    Addressing,
    /// It is an atomic whose address is no multiple of its size.
    #[error("is atomic, and not aligned")]
    Alignment,
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Fault {
    /// A register is used before the load that writes it has been waited for.
    #[error("{register} is {} before a wait on {counter} for the load at {load}", if *is_write { "overwritten" } else { "read" })]
    NotWaitedFor { register: String, is_write: bool, counter: String, load: Box<Site> },
    /// A load or a store is not within memory.
    #[error("a {} of {bytes} byte{} at {address:#x} {outside}", if *is_store { "store" } else { "load" }, if *bytes == 1 { "" } else { "s" })]
    Access { address: u64, bytes: u32, is_store: bool, outside: Outside },
    /// The run has taken all the instructions that it may.
    #[error("the limit of {0} steps was reached")]
    StepLimit(u64),
    /// Every wave of the group that has not ended waits at a barrier that cannot open.
    #[error("deadlock: every wave waits for a signal of the barrier that none will give")]
    Deadlock,
    /// The code asked to stop.
    #[error("the kernel trapped")]
    Trap,
    /// Control goes where there is no code.
    #[error("control goes to {0:#x}, where there is no instruction")]
    NoCode(u64),
    /// The bytes are no instruction of the chip.
    #[error("{0}")]
    Undecodable(String),
    /// The instruction is one that only has effects outside the simulator, or is not described.
    #[error("`{0}` has no semantics, so it cannot be simulated")]
    NoSemantics(String),
    /// The semantics of the instruction do not suit its operands.
    #[error("the instruction's semantics fail: {0}")]
    Semantics(Failure),
    /// The instruction rounds to 16 bits, in a mode that keeps such results finite.
    #[error(
        "MODE is {0:#x}, which keeps 16-bit results finite, but the simulator only overflows to infinity"
    )]
    Rounding(u32),
    /// The instruction names a register that the wave was not given.
    #[error("{register} is past the {count} such registers that the kernel asks for")]
    Unallocated { register: String, count: u16 },
    /// What the instruction requires does not hold.
    #[error("what the instruction requires does not hold")]
    Requirement,
    /// The instruction has something that only code before register allocation has.
    #[error("the simulator cannot run {0}")]
    Unsupported(&'static str),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Fault {
        match failure.problem {
            Problem::Opaque(name) => Fault::NoSemantics(name),
            _ => Fault::Semantics(failure),
        }
    }
}

/// An instruction, for messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// Its address, from the start of the code object. In MIR, its position in the function times 4.
    pub address: u64,
    /// The symbol or block that it is in, and how far.
    pub label: String,
    /// Its text.
    pub text: String,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x} <{}>: {}", self.address, self.label, self.text)
    }
}

/// A [`Fault`], and where it happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault}\n  at {site}\n  in group ({}, {}, {}), wave {wave}, lane {lane}", group[0], group[1], group[2])]
pub struct Halt {
    /// What went wrong.
    pub fault: Fault,
    /// The instruction.
    pub site: Site,
    /// The group.
    pub group: [u32; 3],
    /// The wave, within its group.
    pub wave: usize,
    /// The lane that faulted, or else the first active one.
    pub lane: u32,
}
