//! Sets of chips. A search starts with all of them, and parts them only where a test tells them apart.

use super::input::{Answer, Open};
use tinsel_tables::*;

/// How many chips one search takes.
const GROUP: usize = u64::BITS as usize;

/// Some of the chips of one group, a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChipSet {
    group: usize,
    members: u64,
}

impl ChipSet {
    /// What an input has until a search gives it a group.
    pub const NONE: ChipSet = ChipSet { group: 0, members: 0 };

    /// Those that are among `some` and those that are not. The part with the first chip comes first.
    pub fn parted(self, some: u64) -> [ChipSet; 2] {
        let first = if some >> self.members.trailing_zeros() & 1 != 0 { some } else { !some };
        [first, !first].map(|part| ChipSet { members: self.members & part, ..self })
    }

    /// Whether they are all among `some`, unless only a part is.
    #[inline]
    fn are_among(self, some: u64) -> Answer<bool> {
        match self.members & some {
            0 => Ok(false),
            common if common == self.members => Ok(true),
            _ => Err(Open::Chips(some)),
        }
    }
}

/// For each question about a chip, those of a group that say yes.
struct Group {
    conditions: Vec<u64>,
    features: Vec<u64>,
    /// For each field, each of its values with the chips that have it.
    fields: Vec<Vec<(i64, u64)>>,
}

/// Every chip, with its own features.
pub struct Chips {
    pub all: Vec<Subtarget>,
    groups: Vec<Group>,
}

impl Chips {
    pub fn new(t: &Tables) -> Chips {
        let all: Vec<_> =
            (0..t.chips.len() as u16).map(|chip| Subtarget::new(t, ChipId(chip), &[])).collect();
        let group = |chips: &[Subtarget]| {
            let those = |has: &dyn Fn(&Subtarget) -> bool| {
                chips.iter().rev().fold(0, |members, chip| members << 1 | u64::from(has(chip)))
            };
            let values = |field: usize| {
                let value = |chip: &Subtarget| t[chip.chip()].fields[field];
                let mut values: Vec<_> = chips.iter().map(value).collect();
                values.sort_unstable();
                values.dedup();
                values.into_iter().map(|own| (own, those(&|chip| value(chip) == own))).collect()
            };
            Group {
                conditions: (0..t.conditions.len())
                    .map(|id| those(&|chip| chip.holds(ConditionId(id as u16))))
                    .collect(),
                features: (0..t.features.len())
                    .map(|id| those(&|chip| chip.has(FeatureId(id as u16))))
                    .collect(),
                fields: (0..t.chip_fields.len()).map(values).collect(),
            }
        };
        Chips { groups: all.chunks(GROUP).map(group).collect(), all }
    }

    /// Each group as a whole. Without any chip, there is still one search to make.
    pub fn groups(&self) -> impl Iterator<Item = ChipSet> {
        (0..self.groups.len().max(1)).map(|group| self.whole(group))
    }

    fn whole(&self, group: usize) -> ChipSet {
        let count = (self.all.len() - group * GROUP).min(GROUP);
        ChipSet { group, members: u64::MAX.unbounded_shr((GROUP - count) as u32) }
    }

    /// The first of `set`, unless nothing has told any chips apart.
    pub fn example(&self, set: ChipSet) -> Option<ChipId> {
        let first = set.group * GROUP + set.members.trailing_zeros() as usize;
        self.all.get(first).filter(|_| set != self.whole(0)).map(Subtarget::chip)
    }

    fn group(&self, set: ChipSet) -> Answer<&Group> {
        self.groups.get(set.group).filter(|_| set.members != 0).ok_or(Open::Unknown)
    }

    #[inline]
    pub fn meet(&self, set: ChipSet, condition: ConditionId) -> Answer<bool> {
        set.are_among(self.group(set)?.conditions[condition.index()])
    }

    #[inline]
    pub fn have(&self, set: ChipSet, feature: FeatureId) -> Answer<bool> {
        set.are_among(self.group(set)?.features[feature.index()])
    }

    pub fn field(&self, set: ChipSet, field: usize) -> Answer<i64> {
        let mut values = self.group(set)?.fields[field].iter();
        let &(value, some) = values.find(|(_, some)| set.members & some != 0).ok_or(Open::Unknown)?;
        set.are_among(some).map(|_| value)
    }
}
