//! Sets of the registers of one file.

use std::ops::{BitAnd, BitOr, BitOrAssign, Not, Range, Shl, Shr};

/// A bit for each of the first [`Mask::SIZE`] registers of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask([u128; 2]);

impl Mask {
    /// How many registers it can hold.
    pub const SIZE: usize = 256;
    /// No register.
    pub const NONE: Mask = Mask([0; 2]);

    /// Just the register `index`.
    #[inline]
    pub fn one(index: usize) -> Mask {
        let mut mask = Mask::NONE;
        mask.0[index / 128] = 1 << (index % 128);
        mask
    }

    /// The registers of `range`.
    #[inline]
    pub fn run(range: Range<usize>) -> Mask {
        !Mask::NONE << range.start & !(!Mask::NONE << range.end)
    }

    /// Whether `index` is a member.
    #[inline]
    pub fn contains(self, index: usize) -> bool {
        self.0.get(index / 128).is_some_and(|half| half >> (index % 128) & 1 != 0)
    }

    /// The lowest member.
    #[inline]
    pub fn lowest(self) -> Option<usize> {
        match self.0 {
            [0, 0] => None,
            [0, high] => Some(128 + high.trailing_zeros() as usize),
            [low, _] => Some(low.trailing_zeros() as usize),
        }
    }

    /// One more than the highest member.
    pub fn end(self) -> usize {
        match self.0 {
            [low, 0] => 128 - low.leading_zeros() as usize,
            [_, high] => 256 - high.leading_zeros() as usize,
        }
    }

    /// How many members it has.
    pub fn count(self) -> u32 {
        self.0[0].count_ones() + self.0[1].count_ones()
    }

    /// The members, in rising order.
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let lowest = self.lowest()?;
            self.0[lowest / 128] &= self.0[lowest / 128] - 1;
            Some(lowest)
        })
    }

    /// Where a run of `width` members starts.
    #[inline]
    pub fn starts_of_runs(self, width: usize) -> Mask {
        (1..width).fold(self, |starts, word| starts & self >> word)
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
        Mask([self.0[0] | other.0[0], self.0[1] | other.0[1]])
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
        Mask([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }
}

impl Not for Mask {
    type Output = Mask;

    #[inline]
    fn not(self) -> Mask {
        Mask([!self.0[0], !self.0[1]])
    }
}

impl Shl<usize> for Mask {
    type Output = Mask;

    #[inline]
    fn shl(self, by: usize) -> Mask {
        let ([low, high], by) = (self.0, by as u32);
        match by.checked_sub(128) {
            Some(rest) => Mask([0, low.unbounded_shl(rest)]),
            None => Mask([low << by, high << by | low.unbounded_shr(128 - by)]),
        }
    }
}

impl Shr<usize> for Mask {
    type Output = Mask;

    #[inline]
    fn shr(self, by: usize) -> Mask {
        let ([low, high], by) = (self.0, by as u32);
        match by.checked_sub(128) {
            Some(rest) => Mask([high.unbounded_shr(rest), 0]),
            None => Mask([low >> by | high.unbounded_shl(128 - by), high >> by]),
        }
    }
}
