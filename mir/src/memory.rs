//! What an instruction says about the memory that it touches.

use crate::{Name, StackSlot};
use bitflags::bitflags;
use tinsel_tables::Ty;

bitflags! {
    /// The kind of an access.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MemFlags: u8 {
        /// `load`.
        const LOAD = 1 << 0;
        /// `store`.
        const STORE = 1 << 1;
        /// `volatile`.
        const VOLATILE = 1 << 2;
        /// `non-temporal`.
        const NON_TEMPORAL = 1 << 3;
        /// `dereferenceable`.
        const DEREFERENCEABLE = 1 << 4;
        /// `invariant`.
        const INVARIANT = 1 << 5;
    }
}

/// An atomic ordering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Ordering {
    #[default]
    NotAtomic,
    Unordered,
    Monotonic,
    Acquire,
    Release,
    AcquireRelease,
    SequentiallyConsistent,
}

/// What the address of an access is known to be based on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemBase {
    /// Nothing, or `unknown-address`.
    #[default]
    Unknown,
    /// A stack object.
    Stack(StackSlot),
    /// An IR value, a global, a constant expression or a pseudo source such as `got`, as it was written.
    Text(Name),
}

/// A memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemOperand {
    /// The kind of access.
    pub flags: MemFlags,
    /// A bit for each of the target's memory flags.
    pub target_flags: u8,
    /// What is accessed, or [`Ty::NONE`] for `unknown-size`.
    pub ty: Ty,
    /// What the address is based on.
    pub base: MemBase,
    /// The distance from `base` in bytes.
    pub offset: i64,
    /// The logarithm of the alignment of `base` in bytes.
    pub base_align_log2: u8,
    /// The address space.
    pub address_space: u32,
    /// The ordering of an atomic access.
    pub ordering: Ordering,
    /// The ordering of a compare-and-swap that fails.
    pub failure_ordering: Ordering,
    /// The name inside `syncscope("...")`.
    pub scope: Option<Name>,
    /// Alias metadata as it was written, such as `!tbaa !5, !noalias !6`.
    pub aliasing: Option<Name>,
    /// The node after `!range`, as it was written.
    pub range: Option<Name>,
}

impl MemOperand {
    /// The alignment of the address in bytes.
    #[inline]
    pub fn align(&self) -> u64 {
        1 << u32::from(self.base_align_log2).min(self.offset.trailing_zeros())
    }

    /// Whether it is neither volatile nor atomic.
    #[inline]
    pub fn is_plain(&self) -> bool {
        !self.flags.contains(MemFlags::VOLATILE) && self.ordering == Ordering::NotAtomic
    }

    /// The access of a `ty` that starts `offset` bytes into this one.
    pub fn piece(&self, offset: i64, ty: Ty) -> MemOperand {
        let mut piece = MemOperand { ty, offset: self.offset.wrapping_add(offset), range: None, ..*self };
        if self.base == MemBase::Unknown {
            piece.base_align_log2 = piece.align().trailing_zeros() as u8;
            piece.offset = 0;
        }
        piece
    }
}
