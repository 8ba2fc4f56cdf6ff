//! Registers and operands.

use crate::{BlockId, FloatFormat, Name};
use bitflags::bitflags;
use tinsel_tables::{PhysReg, Predicate, SubReg};

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

impl Reg {
    /// Its position in a side table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

bitflags! {
    /// What MIR writes before a register operand.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct RegFlags: u16 {
        /// The instruction writes it.
        const DEF = 1 << 0;
        /// `implicit` or `implicit-def`.
        const IMPLICIT = 1 << 1;
        /// `dead`.
        const DEAD = 1 << 2;
        /// `killed`.
        const KILLED = 1 << 3;
        /// `undef`.
        const UNDEF = 1 << 4;
        /// `internal`.
        const INTERNAL = 1 << 5;
        /// `early-clobber`.
        const EARLY_CLOBBER = 1 << 6;
        /// `debug-use`.
        const DEBUG = 1 << 7;
        /// `renamable`.
        const RENAMABLE = 1 << 8;
    }
}

/// A stack object: an index into one of the lists of [`Frame`](crate::Frame).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackSlot {
    /// `%stack.N`.
    Local(u32),
    /// `%fixed-stack.N`.
    Fixed(u32),
}

/// An operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Operand {
    /// A virtual register. `tied` is an explicit `(tied-def N)`; ties in the signature are not repeated.
    Reg { reg: Reg, flags: RegFlags, subreg: Option<SubReg>, tied: Option<u8> },
    /// A physical register, or `$noreg`.
    Phys { reg: PhysReg, flags: RegFlags, tied: Option<u8> },
    /// A plain number.
    Imm(i64),
    /// `i32 -1`: an integer of `bits` bits, sign-extended.
    Int { value: i64, bits: u32 },
    /// An integer of `bits` bits that does not fit [`Operand::Int`]: 64-bit words, lowest first.
    WideInt { words: ListId, bits: u32 },
    /// `float 1.0`: the bits, sign-extended.
    Float { value: i64, format: FloatFormat },
    /// `intpred(eq)` or `floatpred(oeq)`.
    Predicate(Predicate),
    /// `%bb.N`.
    Block(BlockId),
    /// `%stack.N` or `%fixed-stack.N`.
    Stack(StackSlot),
    /// `@name + offset`. `flag` is 0 or one of the target's operand flags.
    Global { name: Name, offset: i64, flag: u8 },
    /// `%subreg.NAME`.
    SubRegIndex(SubReg),
    /// `shufflemask(...)`, with -1 for `undef`.
    ShuffleMask(ListId),
    /// `intrinsic(@NAME)`, where the tables have no opcode for it or the instruction is no `G_INTRINSIC`.
    Intrinsic(Name),
    /// Anything that no pass looks into, as it was written: metadata, register masks, CFI, other symbols.
    Text(Name),
}

/// A list of numbers kept in a function: see [`Function::list`](crate::Function::list).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListId(pub(crate) u32);

impl Operand {
    /// A read of `reg`.
    #[inline]
    pub fn read(reg: Reg) -> Operand {
        Operand::Reg { reg, flags: RegFlags::empty(), subreg: None, tied: None }
    }

    /// A write to `reg`.
    #[inline]
    pub fn write(reg: Reg) -> Operand {
        Operand::Reg { reg, flags: RegFlags::DEF, subreg: None, tied: None }
    }

    /// A physical register.
    #[inline]
    pub fn physical(reg: PhysReg, flags: RegFlags) -> Operand {
        Operand::Phys { reg, flags, tied: None }
    }

    /// The virtual register, read or written.
    #[inline]
    pub fn reg(self) -> Option<Reg> {
        match self {
            Operand::Reg { reg, .. } => Some(reg),
            _ => None,
        }
    }

    /// The flags of a register operand; none for others.
    #[inline]
    pub fn flags(self) -> RegFlags {
        match self {
            Operand::Reg { flags, .. } | Operand::Phys { flags, .. } => flags,
            _ => RegFlags::empty(),
        }
    }

    /// Whether this writes a register.
    #[inline]
    pub fn is_def(self) -> bool {
        self.flags().contains(RegFlags::DEF)
    }

    /// The value of an immediate, constant or predicate.
    #[inline]
    pub fn number(self) -> Option<i64> {
        match self {
            Operand::Imm(value) | Operand::Int { value, .. } | Operand::Float { value, .. } => Some(value),
            Operand::Predicate(predicate) => Some(predicate.0.into()),
            _ => None,
        }
    }

    /// The block, if this names one.
    #[inline]
    pub fn block(self) -> Option<BlockId> {
        match self {
            Operand::Block(block) => Some(block),
            _ => None,
        }
    }
}
