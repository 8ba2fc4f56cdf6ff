//! What the verifier can find.

use crate::Reg;
use tinsel_tables::Ty;

/// A broken rule of machine IR. Operands count from 0, results first; blocks go by their place in the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Problem {
    #[error("there are no blocks")]
    NoBlocks,
    #[error("this chip has no such instruction")]
    NotOnChip,
    #[error("a selected function has a generic instruction")]
    GenericAfterSelection,
    #[error("a function that is not in SSA has a generic instruction")]
    GenericOutsideSsa,
    #[error("expected {expected} result(s), found {found}")]
    ResultCount { expected: u32, found: u32 },
    #[error("expected {expected} input(s), found {found}")]
    InputCount { expected: u32, found: u32 },
    #[error("operand {0} must be {1}")]
    OperandKind(u32, &'static str),
    #[error("operand {0} must have the type {1}")]
    OperandType(u32, Ty),
    #[error("operand {0} must be from {1} to {2}")]
    OperandRange(u32, i64, i64),
    #[error("operand {0} is in the wrong register bank or class")]
    OperandClass(u32),
    #[error("operand {0} must be a register of {1} bits")]
    OperandSize(u32, u32),
    /// A rule about one kind of instruction.
    #[error("{0}")]
    Shape(&'static str),
    #[error("%{} has no register bank", .0.0)]
    NoBank(Reg),
    #[error("%{} has no register class", .0.0)]
    NoClass(Reg),
    #[error("%{} is never defined", .0.0)]
    NeverDefined(Reg),
    #[error("%{} is defined more than once, or in parts", .0.0)]
    DefinedTwice(Reg),
    #[error("the definition of %{} does not dominate this use", .0.0)]
    NotDominated(Reg),
    #[error("a phi follows an instruction that is none")]
    LatePhi,
    #[error("an instruction that is no terminator follows one")]
    AfterTerminator,
    #[error("%bb.{0} is not a predecessor")]
    NoPredecessor(u32),
    #[error("a phi has no value for the predecessor %bb.{0}")]
    NoIncomingValue(u32),
    #[error("control goes to %bb.{0}, which is not listed as a successor")]
    NoSuccessor(u32),
    #[error("%bb.{0} is listed as a successor, but control never goes there")]
    StraySuccessor(u32),
}

impl Problem {
    /// The register that it is about.
    pub fn register(self) -> Option<Reg> {
        use Problem::*;
        let (NoBank(reg) | NoClass(reg) | NeverDefined(reg) | DefinedTwice(reg) | NotDominated(reg)) = self
        else {
            return None;
        };
        Some(reg)
    }
}
