//! Bits that may be undefined or poison.

use crate::Domain;
use smallvec::SmallVec;
use std::fmt::{self, Write};
use tinsel_tables::semantics::MAX_NODE_BITS;

/// Ones in the low `width` bits.
#[inline]
pub(crate) fn mask(width: u32) -> u128 {
    !u128::MAX.unbounded_shl(width)
}

/// Up to 128 bits. Those past its size are 0 in all three fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Word {
    /// What this run gave, which is junk where it is undefined or poison.
    pub bits: u128,
    /// The bits that another run might give differently. It errs on the side of too many.
    pub undefined: u128,
    /// The bits that are poison. Moves and masks keep them apart, and arithmetic spreads them to all.
    pub poison: u128,
}

impl From<u128> for Word {
    fn from(bits: u128) -> Word {
        Word { bits, undefined: 0, poison: 0 }
    }
}

impl Word {
    /// The bits that are undefined or poison.
    pub fn unsure(self) -> u128 {
        self.undefined | self.poison
    }

    /// The bits, if all are sure.
    pub fn known(self) -> Option<u128> {
        (self.unsure() == 0).then_some(self.bits)
    }

    /// The same with poison as undefined bits, which is all that hardware can make of it.
    pub fn frozen(self) -> Word {
        Word { bits: self.bits, undefined: self.unsure(), poison: 0 }
    }

    /// Whether it may replace `source`: it has the bits that `source` is sure of, and no more poison.
    pub fn refines(self, source: Word) -> bool {
        self.poison & !source.poison == 0 && (self.bits ^ source.bits) & !source.unsure() == 0
    }

    pub(crate) fn map(self, change: impl Fn(u128) -> u128) -> Word {
        Word { bits: change(self.bits), undefined: change(self.undefined), poison: change(self.poison) }
    }

    #[inline]
    pub(crate) fn slice(self, at: u32, width: u32) -> Word {
        self.map(|x| x.unbounded_shr(at) & mask(width))
    }

    /// This with `high` added from bit `at` up, where this has nothing.
    #[inline]
    pub(crate) fn below(self, high: Word, at: u32) -> Word {
        let high = high.map(|x| x.unbounded_shl(at));
        Word {
            bits: self.bits | high.bits,
            undefined: self.undefined | high.undefined,
            poison: self.poison | high.poison,
        }
    }
}

/// Any number of bits.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Bits<W> {
    width: u32,
    words: SmallVec<[W; 1]>,
}

// The derived one would copy the words one by one.
impl<W: Copy> Clone for Bits<W> {
    fn clone(&self) -> Self {
        Bits { width: self.width, words: SmallVec::from_slice(&self.words) }
    }
}

/// Any number of actual bits.
pub type Value = Bits<Word>;

impl<W: Domain> Bits<W> {
    /// `word` cut or zero-extended to `width`.
    pub fn new(width: u32, word: impl Into<W>) -> Self {
        let word = word.into();
        Self::from_fn(width, |at, _| if at == 0 { word } else { W::default() })
    }

    /// `number` cut or sign-extended to `width`.
    pub fn signed(width: u32, number: i64) -> Self {
        Self::from_fn(width, |at, _| (i128::from(number).unbounded_shr(at) as u128).into())
    }

    /// The value whose words `make` gives, from the first bit and the size of each.
    pub fn from_fn(width: u32, mut make: impl FnMut(u32, u32) -> W) -> Self {
        let mut word = |at: u32| {
            let size = (width - at).min(MAX_NODE_BITS);
            make(at, size).slice(0, size)
        };
        if (1..=MAX_NODE_BITS).contains(&width) {
            return Self { width, words: SmallVec::from_buf([word(0)]) };
        }
        Self { width, words: (0..width).step_by(MAX_NODE_BITS as usize).map(word).collect() }
    }

    /// How many bits it has.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// Up to 128 bits from `at`. Those past the end are 0.
    pub fn word(&self, at: u32, width: u32) -> W {
        let (index, offset) = ((at / MAX_NODE_BITS) as usize, at % MAX_NODE_BITS);
        let get = |index: usize| self.words.get(index).copied().unwrap_or_default();
        if offset + width <= MAX_NODE_BITS {
            return get(index).slice(offset, width);
        }
        get(index).slice(offset, MAX_NODE_BITS).below(get(index + 1), MAX_NODE_BITS - offset).slice(0, width)
    }

    /// The low 128 bits.
    pub fn low(&self) -> W {
        self.words.first().copied().unwrap_or_default()
    }

    /// `width` bits from `at`. Those past the end are 0.
    pub fn slice(&self, at: u32, width: u32) -> Self {
        Self::from_fn(width, |offset, size| self.word(at + offset, size))
    }

    /// Adds the low `width` bits of `word` at the top.
    pub fn push(&mut self, word: W, width: u32) {
        let (word, used) = (word.slice(0, width), self.width % MAX_NODE_BITS);
        match self.words.last_mut() {
            Some(last) if used != 0 => *last = last.below(word, used),
            _ if width > 0 => self.words.push(word),
            _ => {}
        }
        if used + width > MAX_NODE_BITS {
            self.words.push(word.slice(MAX_NODE_BITS - used, width));
        }
        self.width += width;
    }

    /// Adds `high` at the top.
    pub fn append(&mut self, high: &Self) {
        for (index, &word) in (0..).zip(&high.words) {
            self.push(word, (high.width - index * MAX_NODE_BITS).min(MAX_NODE_BITS));
        }
    }

    /// This with `part` in place of its bits from `at`.
    pub fn with(&self, at: u32, part: &Self) -> Self {
        let (mut whole, end) = (self.slice(0, at), at + part.width);
        whole.append(part);
        whole.append(&self.slice(end, self.width.saturating_sub(end)));
        whole
    }

    /// See [`Domain::frozen`].
    pub fn frozen(&self) -> Self {
        let mut frozen = self.clone();
        frozen.words.iter_mut().for_each(|word| *word = word.frozen());
        frozen
    }
}

impl Value {
    /// Whether any bit is poison.
    pub fn has_poison(&self) -> bool {
        self.words.iter().any(|word| word.poison != 0)
    }

    /// Whether it has at least the bits of `source`, and each word [refines](Word::refines) that one's.
    pub fn refines(&self, source: &Value) -> bool {
        let same_size = self.slice(0, source.width);
        self.width >= source.width
            && same_size.words.iter().zip(&source.words).all(|(word, &source)| word.refines(source))
    }

    /// Whether no bit that both are sure of differs.
    pub(crate) fn may_equal(&self, other: &Value) -> bool {
        self.words.iter().zip(&other.words).all(|(a, b)| (a.bits ^ b.bits) & !(a.unsure() | b.unsure()) == 0)
    }
}

/// Hexadecimal, with `p` for a digit that holds poison and `?` for one that is not all defined.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl<W: Domain> fmt::Debug for Bits<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("0x")?;
        (0..self.width.div_ceil(4)).rev().try_for_each(|digit| f.write_char(self.word(4 * digit, 4).digit()))
    }
}
