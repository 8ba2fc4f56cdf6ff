//! An instruction with those that feed it, of which only some facts are settled, and the search for one.
//!
//! A goal reads facts. When it reads one that is open, the search tries each value of it and asks again.

use super::Checker;
use super::candidates::Numbers;
use super::chips::ChipSet;
use tinsel_tables::*;

/// The way from the root to an operand, a byte for each step. It also stands for what defines that operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(u64);

impl Path {
    pub const ROOT: Path = Path(1);

    pub fn operand(self, index: usize) -> Answer<Path> {
        Ok(Path(self.0.checked_mul(256).ok_or(Open::Unknown)? | index as u64))
    }

    pub fn user(self) -> Path {
        Path(self.0 >> 8)
    }

    pub fn index(self) -> usize {
        (self.0 & 0xff) as usize
    }

    /// The same place below `to`, if this is `from` or below it.
    pub fn moved(self, from: Path, to: Path) -> Option<Path> {
        match self.cmp(&from) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(to),
            std::cmp::Ordering::Greater => self.user().moved(from, to)?.operand(self.index()).ok(),
        }
    }
}

/// Something about an operand, or about the instruction that defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Property {
    Uniform,
    Definition,
    OperandCount,
    Type,
    Bank,
    /// An immediate, or the constant in a register.
    Number,
    Flags(u32),
    OneUse,
    Unused,
    IsUniform,
    /// How many low bits may be set.
    LowBits,
    SameAs(Path),
    MemoryBits,
    Alignment,
    /// Whether the alignment is at least so many bytes. Most tests ask no more.
    AlignedTo(i64),
    Ordering,
    Volatile,
    Invariant,
    MemoryFlag(i64),
    /// A hook's result, for a hash of its arguments.
    Hook(HookId, u64),
}

pub type Fact = (Path, Property);
pub const UNIFORM: Fact = (Path::ROOT, Property::Uniform);

/// Why a question has no answer yet.
#[derive(Clone, Copy, Debug)]
pub enum Open {
    Value(Fact),
    Whether(Fact, i64),
    /// These chips answer one way, and the others do not.
    Chips(u64),
    /// It depends on something that cannot be chosen.
    Unknown,
}

pub type Answer<T> = Result<T, Open>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub opcode: Opcode,
    /// The chips for which all that has been asked so far comes out the same.
    pub chips: ChipSet,
    pub facts: Vec<(Fact, i64)>,
    pub excluded: Vec<(Fact, i64)>,
}

impl Input {
    pub fn new(opcode: Opcode) -> Input {
        Input { opcode, chips: ChipSet::NONE, facts: Vec::new(), excluded: Vec::new() }
    }

    pub fn known(&self, fact: Fact) -> Option<i64> {
        self.facts.iter().find(|(own, _)| *own == fact).map(|(_, value)| *value)
    }

    pub fn value(&self, fact: Fact) -> Answer<i64> {
        self.known(fact).ok_or(Open::Value(fact))
    }

    pub fn is(&self, fact: Fact, value: i64) -> Answer<bool> {
        match self.known(fact) {
            Some(known) => Ok(known == value),
            None if self.excluded.contains(&(fact, value)) => Ok(false),
            None => Err(Open::Whether(fact, value)),
        }
    }

    /// The alignments that the access at `inst` may still have.
    pub fn alignments(&self, inst: Path) -> std::ops::Range<i64> {
        self.facts.iter().fold(1..i64::MAX, |range, &(fact, value)| match fact {
            (path, Property::AlignedTo(bytes)) if path == inst && value == 1 => {
                range.start.max(bytes)..range.end
            }
            (path, Property::AlignedTo(bytes)) if path == inst => range.start..range.end.min(bytes),
            _ => range,
        })
    }

    pub fn is_aligned(&self, inst: Path, bytes: i64) -> Answer<bool> {
        if let Some(known) = self.known((inst, Property::Alignment)) {
            return Ok(known >= bytes);
        }
        let (bytes, range) =
            ((bytes.clamp(1, 1 << 62) as u64).next_power_of_two() as i64, self.alignments(inst));
        if bytes > range.start && bytes < range.end {
            return Err(Open::Value((inst, Property::AlignedTo(bytes))));
        }
        Ok(bytes <= range.start)
    }

    /// The opcode of the instruction at `inst`, and which of its results is read.
    pub fn definition(&self, inst: Path) -> Option<(Opcode, usize)> {
        if inst == Path::ROOT {
            return Some((self.opcode, 0));
        }
        self.known((inst, Property::Definition)).map(|raw| (Opcode(raw as u16), (raw >> 16) as usize))
    }

    /// The register that `path` is the same as, of which most is known.
    pub fn original(&self, path: Path) -> Path {
        let twin = self.facts.iter().find_map(|&((first, property), value)| match property {
            Property::SameAs(second) if value == 1 && (path == first || path == second) => {
                Some(if self.definition(first).is_none() && self.definition(second).is_some() {
                    second
                } else {
                    first
                })
            }
            _ => None,
        });
        twin.unwrap_or(path)
    }

    /// The root, and then each instruction that is known to feed it.
    pub fn instructions(&self) -> impl Iterator<Item = Path> {
        let inner = self.facts.iter().filter(|((_, property), _)| *property == Property::Definition);
        std::iter::once(Path::ROOT).chain(inner.map(|((path, _), _)| *path))
    }
}

/// How many partial inputs one search may try.
const MAX_STEPS: usize = 100_000;

/// How a goal in stages goes on. A stage that is passed is not looked at again, so it must not be undone by more facts.
pub enum Progress<S> {
    Done(bool),
    Next(S),
}

/// One search, for a goal whose stages are `S`.
struct Search<'a, G> {
    c: &'a Checker<'a>,
    numbers: &'a Numbers,
    goal: G,
    input: Input,
    steps_left: usize,
}

impl Checker<'_> {
    /// An input for which `goal` certainly holds. It is well-formed, and all its types are settled.
    pub fn search(
        &self,
        input: Input,
        numbers: &Numbers,
        goal: impl Fn(&Input) -> Answer<bool>,
    ) -> Option<Input> {
        self.search_in_stages(input, numbers, (), |input, ()| goal(input).map(Progress::Done))
    }

    /// Like [`Checker::search`], where `goal` is asked about one stage at a time, from `first` on.
    pub fn search_in_stages<S: Copy>(
        &self,
        input: Input,
        numbers: &Numbers,
        first: S,
        goal: impl Fn(&Input, S) -> Answer<Progress<S>>,
    ) -> Option<Input> {
        let mut search = Search { c: self, numbers, goal, input, steps_left: 0 };
        let is_found = self.chips.groups().any(|chips| {
            (search.input.chips, search.steps_left) = (chips, MAX_STEPS);
            search.extend(first)
        });
        is_found.then_some(search.input)
    }
}

impl<G> Search<'_, G> {
    fn extend<S: Copy>(&mut self, mut stage: S) -> bool
    where
        G: Fn(&Input, S) -> Answer<Progress<S>>,
    {
        if self.steps_left == 0 || !self.c.spend(1) {
            return false;
        }
        self.steps_left -= 1;
        let outcome = loop {
            match (self.goal)(&self.input, stage) {
                Ok(Progress::Next(next)) => stage = next,
                Ok(Progress::Done(false)) => return false,
                Ok(Progress::Done(true)) => break self.c.view(&self.input).is_complete(),
                Err(open) => break Err(open),
            }
        };
        let attempt = |search: &mut Self, fact, value| {
            search.input.facts.push((fact, value));
            let is_found = search.c.view(&search.input).allows(fact) && search.extend(stage);
            search.input.facts.truncate(search.input.facts.len() - usize::from(!is_found));
            is_found
        };
        match outcome {
            Ok(holds) => holds,
            Err(Open::Unknown) => false,
            Err(Open::Chips(some)) => {
                let all = self.input.chips;
                let is_found = all.parted(some).into_iter().any(|part| {
                    self.input.chips = part;
                    self.extend(stage)
                });
                self.input.chips = if is_found { self.input.chips } else { all };
                is_found
            }
            Err(Open::Value(fact)) => (self.c.candidates(&self.input, fact, self.numbers).into_iter())
                .any(|value| !self.input.excluded.contains(&(fact, value)) && attempt(self, fact, value)),
            Err(Open::Whether(fact, value)) => {
                attempt(self, fact, value) || {
                    self.input.excluded.push((fact, value));
                    let is_found = self.extend(stage);
                    self.input.excluded.pop();
                    is_found
                }
            }
        }
    }
}
