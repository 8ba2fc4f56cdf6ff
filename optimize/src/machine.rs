//! What the optimizations know of a target, and of instructions in general.

use serde::Deserialize;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, MemFlags, MemOperand, Operand};
use tinsel_engine::tables::{Opcode, SetId, Traits, op};

/// An address space.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Space {
    /// Spaces with different numbers here share no byte, unless one is below zero.
    pub memory: i32,
    /// The most bits that one access takes.
    pub widest: u32,
    /// Whether nothing writes it.
    pub is_constant: bool,
    /// Whether an access takes an offset only from a base within the same object.
    pub needs_base_in_bounds: bool,
    /// Whether one access at any alignment is better than several.
    pub takes_unaligned: bool,
    /// Whether a load from it is better done late than kept in a register.
    pub is_quick: bool,
}

/// A load from a buffer. Its first input is the descriptor, and its last its flags.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BufferLoad {
    /// The instruction.
    pub load: Opcode,
    /// Which operand is its offset in bytes.
    pub offset: usize,
    /// Whether what it reads never changes.
    pub is_constant: bool,
    /// Whether a format comes before its flags.
    pub has_format: bool,
}

/// The facts of a chip.
#[derive(Debug, Deserialize)]
pub struct Machine {
    /// The address spaces, by number.
    pub spaces: Vec<Space>,
    /// The space whose pointers may lead into the others.
    pub flat: u32,
    /// The space that all lanes and the host share.
    pub global: u32,
    /// The space of stack objects.
    pub private: u32,
    /// The most bits that one load takes of what nothing has written.
    pub widest_unwritten: u32,
    /// The name of the memory flag that says so.
    pub unwritten_flag: String,
    /// The size of the largest stack object that stays in registers although its index is not known.
    pub most_indexed_words: u32,
    /// What gives the address of a kernel's arguments.
    pub kernel_arguments: Opcode,
    /// How far from there the first one lies.
    pub arguments_offset: i64,
    /// `G_ADDRSPACE_CAST`.
    pub space_cast: Opcode,
    /// The loads from buffers that can be merged.
    pub buffer_loads: Vec<BufferLoad>,
    /// The formats of one to four words that differ in nothing else.
    pub word_formats: Vec<Vec<i64>>,
    /// The flags of a buffer's load that say only how to cache it.
    pub cache_flags: i64,
    /// What says that a stack object starts or stops being used.
    pub lifetime_markers: SetId,
    /// The accesses that may go through a pointer of any space but the private one, if they may through a flat one.
    pub accesses: SetId,
    /// What lets a wave see the stores of another.
    pub synchronizing: SetId,
    /// What counts as a store, and writes nothing that a load can read.
    pub harmless: SetId,
    /// The divisions of integers, which start from a reciprocal.
    pub divisions: SetId,
    /// What cannot fail, and becomes no instruction.
    pub free: SetId,
    /// What cannot fail, and becomes about one for each word.
    pub cheap: SetId,
}

impl Machine {
    pub(crate) fn space(&self, number: u32) -> Space {
        let unknown = Space {
            memory: -1,
            widest: 0,
            is_constant: false,
            needs_base_in_bounds: true,
            takes_unaligned: false,
            is_quick: false,
        };
        self.spaces.get(number as usize).copied().unwrap_or(unknown)
    }

    /// How `inst` loads from a buffer, if it does so in the plain way.
    #[inline]
    pub(crate) fn buffer_load(&self, cx: &Context, inst: InstId) -> Option<BufferLoad> {
        let opcode = Some(cx.function[inst].opcode()).filter(|it| it.index() >= op::NAMES.len())?;
        let is_plain = |_: &_| {
            cx.function
                .operands(inst)
                .last()
                .and_then(|it| it.number())
                .is_some_and(|it| it & !self.cache_flags == 0)
        };
        self.buffer_loads.iter().copied().find(|it| it.load == opcode).filter(is_plain)
    }

    pub(crate) fn may_overlap(&self, a: u32, b: u32) -> bool {
        let (a, b) = (self.space(a).memory, self.space(b).memory);
        a == b || a < 0 || b < 0
    }

    /// Whether what `access` reads never changes.
    pub(crate) fn is_invariant(&self, access: &MemOperand) -> bool {
        access.flags.contains(MemFlags::INVARIANT) || self.space(access.address_space).is_constant
    }

    /// About how many instructions `inst` becomes, if it may run where it is not needed.
    pub(crate) fn cost_of_speculating(&self, cx: &Context, inst: InstId) -> Option<u32> {
        let (opcode, operands) = (cx.function[inst].opcode(), cx.function.operands(inst));
        let moves_known_lane = matches!(opcode, op::G_EXTRACT_VECTOR_ELT | op::G_INSERT_VECTOR_ELT)
            && operands[operands.len() - 1].reg().is_some_and(|index| cx.constant_value(index).is_some());
        if cx.tables.is_in(self.free, opcode) || moves_known_lane || cx.copied(inst).is_some() {
            return Some(0);
        }
        let words =
            || operands.iter().filter_map(|it| it.reg()).map(|reg| words_of(cx, reg)).max().unwrap_or(1);
        cx.tables.is_in(self.cheap, opcode).then(words)
    }
}

/// How many instructions it takes to move `reg`, or to work on each of its parts.
pub(crate) fn words_of(cx: &Context, reg: tinsel_engine::mir::Reg) -> u32 {
    cx.ty(reg).bits().div_ceil(cx.tables.target.word_bits).max(cx.ty(reg).lanes())
}

/// Whether `inst` does nothing but compute its results from its inputs, whichever lanes run it.
#[inline]
pub(crate) fn is_pure(cx: &Context, inst: InstId) -> bool {
    const IMPURE: Traits = Traits::MAY_LOAD
        .union(Traits::MAY_STORE)
        .union(Traits::SIDE_EFFECTS)
        .union(Traits::CONVERGENT)
        .union(Traits::TERMINATOR)
        .union(Traits::WAVE_STATE);
    let (data, info) = (&cx.function[inst], &cx.tables[cx.function[inst].opcode()]);
    info.is_generic()
        && !info.traits.intersects(IMPURE)
        && !matches!(data.opcode(), op::G_PHI | op::G_INTRINSIC)
        && data.result_count() > 0
}

/// The memory operand of a `G_LOAD` or `G_STORE` that is neither volatile nor atomic, and takes its whole value.
#[inline]
pub(crate) fn plain_access(cx: &Context, inst: InstId) -> Option<MemOperand> {
    if !matches!(cx.function[inst].opcode(), op::G_LOAD | op::G_STORE) {
        return None;
    }
    let (&[access], &[Operand::Reg { reg, .. }, _]) = (cx.function.memory(inst), cx.function.operands(inst))
    else {
        return None;
    };
    let is_whole = access.ty.bits() == cx.ty(reg).bits() && access.ty.element_bits().is_multiple_of(8);
    (is_whole && access.is_plain()).then_some(access)
}
