//! The registers of the wave that is running, and the room for its temporaries.
//!
//! A register gets its place when an instruction first names it. So starting a wave, or putting one
//! aside, costs only as much as the registers that the kernel uses.

use super::graph::low_mask;
use super::word::{ROW_LANES, Row, pair};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;
use tinsel_tables::{PhysKind, PhysReg, Tables};

/// How many different rows of junk there are. A prime, so that no stride meets the same one soon.
const JUNK_ROWS: usize = 61;

/// Where a word is: among the shared words, or in the rows from `index` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Location {
    pub per_lane: bool,
    pub index: u32,
}

/// One word of a register that is made of no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Unit {
    pub register: PhysReg,
    pub word: u32,
}

/// The words that `register` lies in, lowest first.
pub(super) fn units(tables: &Tables, register: PhysReg) -> SmallVec<[Unit; 4]> {
    let words =
        |register: PhysReg, bits: u32| (0..bits.div_ceil(32)).map(move |word| Unit { register, word });
    let single = |file: u8, first| {
        words(
            PhysReg::new(PhysKind::Run { file, first, count: 1 }),
            tables.register_files[file as usize].bits,
        )
    };
    match register.kind() {
        PhysKind::None => SmallVec::new(),
        PhysKind::Half { file, number, .. } => single(file, number).collect(),
        PhysKind::Run { file, first, count } => {
            (first..first + u16::from(count)).flat_map(|number| single(file, number)).collect()
        }
        PhysKind::Named(index) => {
            let info = &tables.registers[index as usize];
            let in_parts: u32 = info.parts.iter().map(|&part| tables.register_bits(part)).sum();
            let parts = info.parts.iter().flat_map(|&part| units(tables, part));
            parts.chain(words(register, info.bits.saturating_sub(in_parts))).collect()
        }
    }
}

/// The registers of a wave that is not running.
#[derive(Default)]
pub(super) struct Saved {
    words: Vec<u32>,
    rows: Vec<Row>,
}

/// The registers of one wave. Those that nothing has written hold junk.
pub struct Registers<'t> {
    pub(super) words: Vec<u32>,
    pub(super) rows: Vec<Row>,
    /// How many rows a word takes.
    pub(super) height: usize,
    tables: &'t Tables,
    locations: FxHashMap<Unit, Location>,
    /// The registers that were set or got from outside, as each wave's start does again.
    named: FxHashMap<PhysReg, Rc<[(Location, u32)]>>,
    /// The index of each word, and the bits that it has.
    register_words: Vec<(u32, u32)>,
    register_rows: Vec<u32>,
    constant_words: FxHashMap<u32, u32>,
    constant_rows: FxHashMap<Rc<[Row]>, u32>,
    /// Shared words, and then those with lanes.
    temporaries: [Vec<u32>; 2],
    junk: Vec<Row>,
    random: fastrand::Rng,
}

impl<'t> Registers<'t> {
    pub(super) fn new(tables: &'t Tables, lanes: u32, seed: u64) -> Registers<'t> {
        let mut random = fastrand::Rng::with_seed(seed);
        Registers {
            words: Vec::new(),
            rows: Vec::new(),
            height: lanes as usize / ROW_LANES,
            tables,
            locations: FxHashMap::default(),
            named: FxHashMap::default(),
            register_words: Vec::new(),
            register_rows: Vec::new(),
            constant_words: FxHashMap::default(),
            constant_rows: FxHashMap::default(),
            temporaries: Default::default(),
            junk: (0..JUNK_ROWS).map(|_| Row::from_fn(|_| random.u32(..))).collect(),
            random,
        }
    }

    /// How many lanes the wave has.
    pub fn lanes(&self) -> usize {
        self.height * ROW_LANES
    }

    /// Sets `register` to `words`, lowest first, in every lane. Missing words are 0.
    pub fn set(&mut self, register: PhysReg, words: &[u32]) {
        self.set_lanes(register, |_, word| words.get(word).copied().unwrap_or(0));
    }

    /// Sets each word of `register` to `value(lane, word)`. One that the lanes share gets lane 0's.
    /// A half stands for the whole register, here and in [`Registers::get`].
    pub fn set_lanes(&mut self, register: PhysReg, mut value: impl FnMut(usize, usize) -> u32) {
        for (word, &(location, bits)) in self.words_of(register).iter().enumerate() {
            for lane in 0..if location.per_lane { self.lanes() } else { 1 } {
                self.write(location, lane, value(lane, word) & bits);
            }
        }
    }

    /// The words of `register` in `lane`, lowest first.
    pub fn get(&mut self, register: PhysReg, lane: usize) -> Vec<u32> {
        self.words_of(register)
            .iter()
            .map(|&(location, _)| self.read(location, lane % self.lanes()))
            .collect()
    }

    /// Where each word is, and the bits that it has.
    fn words_of(&mut self, register: PhysReg) -> Rc<[(Location, u32)]> {
        if let Some(known) = self.named.get(&register) {
            return known.clone();
        }
        let tables = self.tables;
        let word = |unit: Unit| (self.locate(unit), low_mask(tables.register_bits(unit.register)));
        let words = units(tables, register).into_iter().map(word).collect();
        self.named.entry(register).or_insert(words).clone()
    }

    #[inline(always)]
    pub(super) fn read(&self, Location { per_lane, index }: Location, lane: usize) -> u32 {
        let index = index as usize;
        if per_lane { self.rows[index + lane / ROW_LANES].0[lane % ROW_LANES] } else { self.words[index] }
    }

    #[inline(always)]
    pub(super) fn read_pair(&self, locations: &[Location], lane: usize) -> u64 {
        pair(self.read(locations[0], lane), self.read(locations[1], lane))
    }

    #[inline(always)]
    pub(super) fn write(&mut self, Location { per_lane, index }: Location, lane: usize, word: u32) {
        let index = index as usize;
        *if per_lane {
            &mut self.rows[index + lane / ROW_LANES].0[lane % ROW_LANES]
        } else {
            &mut self.words[index]
        } = word;
    }

    pub(super) fn junk_word(&mut self) -> u32 {
        self.random.u32(..)
    }

    pub(super) fn allocate(&mut self, per_lane: bool) -> u32 {
        if per_lane {
            let index = self.rows.len();
            (0..self.height).for_each(|_| self.rows.push(self.junk[self.random.usize(..JUNK_ROWS)]));
            index as u32
        } else {
            self.words.push(self.random.u32(..));
            self.words.len() as u32 - 1
        }
    }

    pub(super) fn locate(&mut self, unit: Unit) -> Location {
        if let Some(&known) = self.locations.get(&unit) {
            return known;
        }
        let bank = self.tables.bank_of(unit.register).map(|bank| &self.tables[bank]);
        let per_lane = bank.is_some_and(|bank| !bank.uniform && !bank.lane_mask);
        let index = self.allocate(per_lane);
        if per_lane {
            self.register_rows.extend(index..index + self.height as u32);
        } else {
            let bits = low_mask(self.tables.register_bits(unit.register));
            self.words[index as usize] &= bits;
            self.register_words.push((index, bits));
        }
        self.locations.insert(unit, Location { per_lane, index });
        Location { per_lane, index }
    }

    /// The name of the register at `location`.
    pub(super) fn name(&self, location: Location) -> String {
        let unit = self.locations.iter().find(|(_, other)| **other == location);
        unit.map_or_else(String::new, |(unit, _)| self.tables.register_name(unit.register).to_string())
    }

    pub(super) fn constant_word(&mut self, value: u32) -> u32 {
        *self.constant_words.entry(value).or_insert_with(|| {
            self.words.push(value);
            self.words.len() as u32 - 1
        })
    }

    pub(super) fn constant_rows(&mut self, rows: Rc<[Row]>) -> u32 {
        *self.constant_rows.entry(rows).or_insert_with_key(|rows| {
            self.rows.extend_from_slice(rows);
            (self.rows.len() - rows.len()) as u32
        })
    }

    /// The temporary with this number. All instructions share them.
    pub(super) fn temporary(&mut self, per_lane: bool, number: usize) -> u32 {
        while self.temporaries[usize::from(per_lane)].len() <= number {
            let index = self.allocate(per_lane);
            self.temporaries[usize::from(per_lane)].push(index);
        }
        self.temporaries[usize::from(per_lane)][number]
    }

    pub(super) fn save(&self, saved: &mut Saved) {
        saved.words.clear();
        saved.words.extend(self.register_words.iter().map(|&(index, _)| self.words[index as usize]));
        saved.rows.clear();
        saved.rows.extend(self.register_rows.iter().map(|&index| self.rows[index as usize]));
    }

    /// Brings back what was saved. The registers that had no place then get junk.
    pub(super) fn restore(&mut self, saved: &Saved) {
        for (position, &(index, bits)) in self.register_words.iter().enumerate() {
            self.words[index as usize] =
                saved.words.get(position).map_or_else(|| self.random.u32(..) & bits, |&x| x);
        }
        for (position, &index) in self.register_rows.iter().enumerate() {
            self.rows[index as usize] =
                *saved.rows.get(position).unwrap_or_else(|| &self.junk[self.random.usize(..JUNK_ROWS)]);
        }
    }
}
