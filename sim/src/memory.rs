//! Sparse memory, in which every byte that has not been written holds seeded junk.

use crate::value::Word;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

/// The address of a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The address space, after the target has resolved windows and aliases.
    pub space: u32,
    /// Whose it is, in a space of which each lane has its own.
    pub lane: Option<u32>,
    /// The address within that space.
    pub address: u64,
}

impl Place {
    fn after(self, bytes: u32) -> Place {
        Place { address: self.address.wrapping_add(bytes.into()), ..self }
    }
}

/// Bits that depend on `key` alone.
pub(crate) fn junk_for(key: impl Hash) -> u128 {
    fastrand::Rng::with_seed(rustc_hash::FxBuildHasher.hash_one(key)).u128(..)
}

/// All address spaces. Two with one seed start out equal.
#[derive(Clone, Debug)]
pub struct Memory {
    /// Without one, unwritten bytes are 0.
    seed: Option<u64>,
    written: BTreeMap<Place, [u8; 3]>,
}

impl Memory {
    pub(crate) fn new(seed: u64) -> Memory {
        Memory { seed: Some(seed), written: BTreeMap::new() }
    }

    /// Memory that holds zeros in place of junk.
    pub fn zeroed() -> Memory {
        Memory { seed: None, written: BTreeMap::new() }
    }

    /// Up to 16 bytes, the first lowest.
    pub fn read(&self, start: Place, bytes: u32) -> Word {
        (0..bytes).fold(Word::default(), |word, index| {
            let place = start.after(index);
            let unwritten = || [self.seed.map_or(0, |seed| junk_for((seed, place)) as u8), 0, 0];
            let [bits, undefined, poison] =
                self.written.get(&place).copied().unwrap_or_else(unwritten).map(u128::from);
            word.below(Word { bits, undefined, poison }, 8 * index)
        })
    }

    /// Writes up to 16 bytes.
    pub fn write(&mut self, start: Place, bytes: u32, word: Word) {
        for index in 0..bytes {
            let Word { bits, undefined, poison } = word.slice(8 * index, 8);
            self.written.insert(start.after(index), [bits, undefined, poison].map(|byte| byte as u8));
        }
    }

    /// Every byte that has been written, in order of address.
    pub fn written(&self) -> impl Iterator<Item = Place> {
        self.written.keys().copied()
    }

    /// The first byte written in either at which this does not [refine](Word::refines) `source`.
    pub fn difference(&self, source: &Memory) -> Option<Place> {
        self.written()
            .chain(source.written())
            .find(|&place| !self.read(place, 1).refines(source.read(place, 1)))
    }
}
