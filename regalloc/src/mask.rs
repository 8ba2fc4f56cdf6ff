//! Sets of the registers of one file.

use std::array::from_fn;
use std::ops::{BitAnd, BitOr, BitOrAssign, Not, Range, Shl, Shr};

/// A bit for each of the first [`Mask::SIZE`] registers of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(align(16))]
pub struct Mask([u64; 4]);

impl Mask {
    /// How many registers it can hold.
    pub const SIZE: usize = 256;
    /// No register.
    pub const NONE: Mask = Mask([0; 4]);

    /// How many pages of 64 registers it has.
    pub const PAGES: usize = Mask::SIZE / 64;

    /// The set that has the members `of` each page.
    #[inline(always)]
    pub fn of_pages(of: impl Fn(usize) -> u64) -> Mask {
        Mask([of(0), of(1), of(2), of(3)])
    }

    /// The members in one page.
    #[inline]
    pub fn page(self, page: usize) -> u64 {
        self.0[page]
    }

    /// Just the register `index`.
    #[inline]
    pub fn one(index: usize) -> Mask {
        Mask(from_fn(|at| u64::from(at == index / 64) << (index % 64)))
    }

    /// The registers of `range`.
    #[inline]
    pub fn run(range: Range<usize>) -> Mask {
        let from = |first: usize, at: usize| u64::MAX.unbounded_shl(first.saturating_sub(64 * at) as u32);
        Mask(from_fn(|at| from(range.start, at) & !from(range.end, at)))
    }

    /// Whether `index` is a member.
    #[inline]
    pub fn contains(self, index: usize) -> bool {
        self.0.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 != 0)
    }

    /// The lowest member.
    #[inline]
    pub fn lowest(self) -> Option<usize> {
        let at = self.0.iter().position(|&word| word != 0)?;
        Some(64 * at + self.0[at].trailing_zeros() as usize)
    }

    /// One more than the highest member.
    pub fn end(self) -> usize {
        self.0
            .iter()
            .rposition(|&word| word != 0)
            .map_or(0, |at| 64 * (at + 1) - self.0[at].leading_zeros() as usize)
    }

    /// How many members it has.
    pub fn count(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// The members, in rising order.
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let lowest = self.lowest()?;
            self.0[lowest / 64] &= self.0[lowest / 64] - 1;
            Some(lowest)
        })
    }

    /// Its runs of neighbours, in rising order.
    #[inline]
    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let (firsts, lasts) = (self & !(self << 1), self & !(self >> 1));
        firsts.iter().zip(lasts.iter()).map(|(first, last)| first..last + 1)
    }

    /// Where a run of `width` members starts.
    #[inline]
    pub fn starts_of_runs(self, width: usize) -> Mask {
        let (mut starts, mut length) = (self, 1);
        while length < width {
            let more = length.min(width - length);
            (starts, length) = (starts & starts >> more, length + more);
        }
        starts
    }
}

impl FromIterator<usize> for Mask {
    fn from_iter<I: IntoIterator<Item = usize>>(members: I) -> Mask {
        members.into_iter().fold(Mask::NONE, |all, index| all | Mask::one(index))
    }
}

impl BitOr for Mask {
    type Output = Mask;

    #[inline]
    fn bitor(self, other: Mask) -> Mask {
        Mask(from_fn(|at| self.0[at] | other.0[at]))
    }
}

impl BitOrAssign for Mask {
    #[inline]
    fn bitor_assign(&mut self, other: Mask) {
        *self = *self | other;
    }
}

impl BitAnd for Mask {
    type Output = Mask;

    #[inline]
    fn bitand(self, other: Mask) -> Mask {
        Mask(from_fn(|at| self.0[at] & other.0[at]))
    }
}

impl Not for Mask {
    type Output = Mask;

    #[inline]
    fn not(self) -> Mask {
        Mask(self.0.map(|word| !word))
    }
}

impl Shl<usize> for Mask {
    type Output = Mask;

    /// `by` is less than 64, as no register is that wide.
    #[inline]
    fn shl(self, by: usize) -> Mask {
        let below = |at: usize| if at > 0 { self.0[at - 1] >> 1 >> (63 - by) } else { 0 };
        Mask(from_fn(|at| self.0[at] << by | below(at)))
    }
}

impl Shr<usize> for Mask {
    type Output = Mask;

    /// `by` is less than 64.
    #[inline]
    fn shr(self, by: usize) -> Mask {
        let above = |at: usize| self.0.get(at + 1).map_or(0, |word| word << 1 << (63 - by));
        Mask(from_fn(|at| self.0[at] >> by | above(at)))
    }
}
