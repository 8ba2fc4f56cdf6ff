//! What a function's arenas hold, and the ids that point into them.

use crate::Reg;
use std::num::NonZeroU32;
use std::ops::Range;
use tinsel_tables::{BankId, ClassId, InstFlags, Opcode, PhysReg, Ty};

/// Declares an arena index whose `Option` is as small as itself.
macro_rules! arena_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl $name {
            /// The id at this position of its arena.
            #[inline]
            pub fn new(index: usize) -> $name {
                $name(NonZeroU32::MIN.saturating_add(index as u32))
            }

            /// Its position in the arena, and in side tables.
            #[inline]
            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}

arena_id!(
    /// An instruction. Later ones have higher ids.
    InstId
);
arena_id!(
    /// A basic block.
    BlockId
);
arena_id!(
    /// A piece of text kept in a function: see [`Function::text`](crate::Function::text).
    Name
);

/// What is known about a virtual register.
#[derive(Clone, Copy, Debug)]
pub struct RegInfo {
    /// Its type, or [`Ty::NONE`] once it is selected.
    pub ty: Ty,
    /// Its bank, once it has one.
    pub bank: Option<BankId>,
    /// Its class, once it has one.
    pub class: Option<ClassId>,
    /// Whether uniformity analysis found that all lanes have the same value.
    pub uniform: bool,
    pub(super) def: Option<InstId>,
    /// The opcode of `def`, or [`NO_MAKER`]. It is what most questions about an input start with.
    pub(super) maker: Opcode,
    /// How many operands read it. Once another register has taken its place and counts those: the complement of that one's number.
    pub(super) uses: i32,
}

pub(super) const NO_MAKER: Opcode = Opcode(u16::MAX);

impl Default for RegInfo {
    #[inline]
    fn default() -> Self {
        RegInfo { ty: Ty::NONE, bank: None, class: None, uniform: false, def: None, maker: NO_MAKER, uses: 0 }
    }
}

impl RegInfo {
    /// The register that has taken its place.
    #[inline(always)]
    pub(super) fn successor(&self) -> Option<Reg> {
        (self.uses < 0).then_some(Reg(!self.uses as u32))
    }

    /// The instruction that writes it. Outside SSA, the one that was added last.
    #[inline]
    pub fn def(&self) -> Option<InstId> {
        self.def
    }

    /// The opcode of [`RegInfo::def`].
    #[inline]
    pub fn maker(&self) -> Option<Opcode> {
        (self.maker != NO_MAKER).then_some(self.maker)
    }

    /// [`RegInfo::def`], if that is an `opcode`.
    #[inline]
    pub fn def_if(&self, opcode: Opcode) -> Option<InstId> {
        self.def.filter(|_| self.maker == opcode)
    }

    /// How many operands read it.
    #[inline]
    pub fn uses(&self) -> u32 {
        self.uses.max(0) as u32
    }
}

/// Where an instruction came from. Its replacements inherit this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// Its line in the input, or 0.
    pub line: u32,
    /// What follows the operands, as it was written, such as `debug-location !7`.
    pub notes: Option<Name>,
}

/// A run of a function's memory operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemList {
    pub(super) start: u32,
    pub(super) len: u32,
}

/// The operands of one instruction, for code that looks at them many times.
#[derive(Clone, Copy, Debug, Default)]
pub struct OperandSpan {
    pub(super) start: u32,
    pub(super) count: u32,
}

impl OperandSpan {
    /// Operand `index` alone, if there is one.
    #[inline]
    pub fn only(self, index: u32) -> OperandSpan {
        OperandSpan { start: self.start + index.min(self.count), count: (index < self.count).into() }
    }
}

/// An instruction. Its operands are in [`Function::operands`](crate::Function::operands).
#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub(super) opcode: Opcode,
    /// Its flags.
    pub flags: InstFlags,
    /// The memory that it touches.
    pub memory: MemList,
    /// Where it came from.
    pub source: Source,
    /// Whether it is inside the bundle that an earlier instruction heads.
    pub bundled: bool,
    pub(super) erased: bool,
    pub(super) results: u16,
    pub(super) operand_start: u32,
    pub(super) operand_count: u32,
    pub(super) block: BlockId,
    pub(super) prev: Option<InstId>,
    pub(super) next: Option<InstId>,
}

impl Inst {
    /// What it does. [`Function::set_opcode`](crate::Function::set_opcode) changes that.
    #[inline]
    pub fn opcode(&self) -> Opcode {
        self.opcode
    }

    /// The block that it is in, or was in.
    #[inline]
    pub fn block(&self) -> BlockId {
        self.block
    }

    /// The instruction before it in its block. After erasing, the one that was.
    #[inline]
    pub fn prev(&self) -> Option<InstId> {
        self.prev
    }

    /// The instruction after it in its block. After erasing, the one that was.
    #[inline]
    pub fn next(&self) -> Option<InstId> {
        self.next
    }

    /// Whether it has been taken out of its block.
    #[inline]
    pub fn is_erased(&self) -> bool {
        self.erased
    }

    /// How many operands come before the `=`.
    #[inline]
    pub fn result_count(&self) -> usize {
        self.results as usize
    }

    #[inline]
    pub(super) fn operand_range(&self) -> Range<usize> {
        self.operand_start as usize..self.operand_start as usize + self.operand_count as usize
    }

    #[inline]
    pub(super) fn input_range(&self) -> Range<usize> {
        self.operand_start as usize + self.result_count()..self.operand_range().end
    }
}

/// An edge of the control-flow graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Where it goes.
    pub to: BlockId,
    /// How likely it is, out of 2³¹.
    pub probability: Option<u32>,
}

/// A basic block.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// What follows `bb.N` in its label, as it was written: its IR name and attributes.
    pub label: Option<Name>,
    /// The blocks that control may go to next.
    pub successors: Vec<Edge>,
    /// The physical registers that are live on entry, each with its lane mask if it has one.
    pub live_ins: Vec<(PhysReg, Option<u64>)>,
    pub(super) first: Option<InstId>,
    pub(super) last: Option<InstId>,
}

impl Block {
    /// Its first instruction.
    #[inline]
    pub fn first(&self) -> Option<InstId> {
        self.first
    }

    /// Its last instruction.
    #[inline]
    pub fn last(&self) -> Option<InstId> {
        self.last
    }
}

/// A place to put an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// Just before this instruction.
    Before(InstId),
    /// At the very end of this block.
    End(BlockId),
}
