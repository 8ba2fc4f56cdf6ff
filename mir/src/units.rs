//! Sets of physical registers, as a bit for each unit: one register of a file, or a named one without parts.

use crate::{BlockId, Function, InstId, Operand, RegFlags};
use std::ops::{BitAndAssign, BitOrAssign, Range, SubAssign};
use tinsel_tables::{PhysKind, PhysReg, Tables};

const WORDS: usize = 16;

/// Where the units of each register lie. Files come first, each from a multiple of 64, and then the named registers.
#[derive(Clone, Debug)]
pub struct UnitMap {
    files: Vec<u16>,
    named: Vec<Range<u16>>,
    count: usize,
}

/// A description with more registers than [`Units`] holds.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "the description has more than {} registers, which passes after selection cannot track",
    Units::CAPACITY
)]
pub struct TooManyRegisters;

impl UnitMap {
    /// Numbers the units of a description.
    pub fn new(tables: &Tables) -> Result<UnitMap, TooManyRegisters> {
        let mut count = 0;
        let mut take = |units: usize| {
            count += units;
            (count - units) as u16..count as u16
        };
        let files =
            tables.register_files.iter().map(|file| take(usize::from(file.count).next_multiple_of(64)).start);
        let mut map = UnitMap { files: files.collect(), named: vec![0..0; tables.registers.len()], count: 0 };
        // Wholes go first, so that their parts become neighbours.
        let mut order: Vec<usize> = (0..tables.registers.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(tables.registers[index].parts.len()));
        for index in order {
            let parts = &tables.registers[index].parts;
            if map.named[index].is_empty() {
                map.named[index] = take(parts.len().max(1));
            }
            for (part, unit) in parts.iter().zip(map.named[index].clone()) {
                if let PhysKind::Named(part) = part.kind() {
                    map.named[usize::from(part)] = unit..unit + 1;
                }
            }
        }
        map.count = count;
        if count > Units::CAPACITY { Err(TooManyRegisters) } else { Ok(map) }
    }

    /// One more than the highest unit.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The units of `register`. Half a register has that of the whole.
    #[inline]
    pub fn of(&self, register: PhysReg) -> Range<usize> {
        let (file, first, count) = match register.kind() {
            PhysKind::None => return 0..0,
            PhysKind::Named(index) => {
                let units = &self.named[usize::from(index)];
                return units.start.into()..units.end.into();
            }
            PhysKind::Run { file, first, count } => (file, first, count),
            PhysKind::Half { file, number, .. } => (file, number, 1),
        };
        let start = usize::from(self.files[usize::from(file)]) + usize::from(first);
        start..start + usize::from(count)
    }

    /// The register that is just `unit`, unless that is padding after a file.
    pub fn register(&self, tables: &Tables, unit: usize) -> Option<PhysReg> {
        let in_file = |(&start, file): (&u16, u8)| {
            let first = (unit as u16).checked_sub(start)?;
            (first < tables.register_files[usize::from(file)].count).then_some(PhysKind::Run {
                file,
                first,
                count: 1,
            })
        };
        let is_it = |(units, index): &(&Range<u16>, u16)| {
            usize::from(units.start) == unit && tables.registers[usize::from(*index)].parts.is_empty()
        };
        let named = || self.named.iter().zip(0..).find(is_it).map(|(_, index)| PhysKind::Named(index));
        self.files.iter().zip(0..).find_map(in_file).or_else(named).map(PhysReg::new)
    }

    /// The units of all `registers`.
    pub fn set_of(&self, registers: impl IntoIterator<Item = PhysReg>) -> Units {
        let mut set = Units::default();
        registers.into_iter().for_each(|register| set.insert(self.of(register)));
        set
    }

    /// What the successors of `block` list as live on entry.
    pub fn live_out(&self, function: &Function, block: BlockId) -> Units {
        self.set_of(
            function[block].successors.iter().flat_map(|edge| &function[edge.to].live_ins).map(|it| it.0),
        )
    }

    /// Turns what is `live` after `inst` into what is live before it. A call's register mask ends no life.
    #[inline]
    pub fn step_back(&self, live: &mut Units, function: &Function, inst: InstId) {
        for operand in function.operands(inst) {
            if let Operand::Phys { reg, flags, .. } = *operand
                && flags.contains(RegFlags::DEF)
                && !matches!(reg.kind(), PhysKind::Half { .. })
            {
                live.remove(self.of(reg));
            }
        }
        for operand in function.inputs(inst) {
            if let Operand::Phys { reg, flags, .. } = *operand
                && !flags.intersects(RegFlags::DEF | RegFlags::UNDEF)
            {
                live.insert(self.of(reg));
            }
        }
    }
}

/// A set of the units of a [`UnitMap`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Units([u64; WORDS]);

/// The words that `units` touch, each with its bits.
#[inline]
fn masks(units: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (units.start / 64..units.end.div_ceil(64)).map(move |word| {
        let below = |end: usize| !u64::MAX.unbounded_shl(end.saturating_sub(64 * word) as u32);
        (word, below(units.end) & !below(units.start))
    })
}

impl Units {
    /// How many units there may be.
    pub const CAPACITY: usize = 64 * WORDS;

    /// Adds `units`.
    #[inline]
    pub fn insert(&mut self, units: Range<usize>) {
        if units.end == units.start + 1 {
            return self.0[units.start / 64] |= 1 << (units.start % 64);
        }
        masks(units).for_each(|(word, mask)| self.0[word] |= mask);
    }

    /// Takes `units` out.
    #[inline]
    pub fn remove(&mut self, units: Range<usize>) {
        masks(units).for_each(|(word, mask)| self.0[word] &= !mask);
    }

    /// Whether `unit` is a member.
    #[inline]
    pub fn contains(&self, unit: usize) -> bool {
        self.0[unit / 64] >> (unit % 64) & 1 != 0
    }

    /// Whether any of `units` is a member.
    #[inline]
    pub fn has_any(&self, units: Range<usize>) -> bool {
        let (bit, count) = (units.start % 64, units.len());
        if count > 0 && bit + count <= 64 {
            return self.0[units.start / 64] >> bit << (64 - count) != 0;
        }
        masks(units).any(|(word, mask)| self.0[word] & mask != 0)
    }

    /// The members among the 64 units from `64 * index`.
    #[inline]
    pub fn word(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    /// Whether it has no member.
    pub fn is_empty(&self) -> bool {
        self.0 == [0; WORDS]
    }

    /// The members, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let rest = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
            rest.take_while(|&word| word != 0).map(move |word| 64 * index + word.trailing_zeros() as usize)
        })
    }

    /// The start of the first run of `count` units in `within` that has no member, at a multiple of `align` from its start.
    #[inline]
    pub fn first_gap(&self, within: Range<usize>, count: usize, align: usize) -> Option<usize> {
        let mut start = within.start;
        while start + count <= within.end {
            let Some((word, mask)) =
                masks(start..start + count).find(|&(word, mask)| self.0[word] & mask != 0)
            else {
                return Some(start);
            };
            let member = (self.0[word] & mask).ilog2();
            let free = 64 * word + (member + (self.0[word] >> member).trailing_ones()) as usize;
            start = within.start + (free - within.start).next_multiple_of(align);
        }
        None
    }
}

macro_rules! word_by_word {
    ($($name:ident::$method:ident: $combine:expr;)*) => {$(
        impl $name<&Units> for Units {
            #[inline]
            fn $method(&mut self, other: &Units) {
                let combine: fn(u64, u64) -> u64 = $combine;
                self.0.iter_mut().zip(other.0).for_each(|(word, other)| *word = combine(*word, other));
            }
        }
    )*};
}

word_by_word! {
    BitOrAssign::bitor_assign: |a, b| a | b;
    BitAndAssign::bitand_assign: |a, b| a & b;
    SubAssign::sub_assign: |a, b| a & !b;
}
