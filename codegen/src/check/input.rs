//! An instruction with those that feed it, of which only some facts are settled, and the search for one.
//!
//! A goal reads facts. When it reads one that is open, the search tries each value of it and asks again.

use super::Checker;
use super::candidates::Numbers;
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
    Chip,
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
    Ordering,
    Volatile,
    Invariant,
    MemoryFlag(i64),
    /// A hook's result, for a hash of its arguments.
    Hook(HookId, u64),
}

pub type Fact = (Path, Property);
pub const CHIP: Fact = (Path::ROOT, Property::Chip);
pub const UNIFORM: Fact = (Path::ROOT, Property::Uniform);

/// Why a question has no answer yet.
#[derive(Clone, Copy, Debug)]
pub enum Open {
    Value(Fact),
    Whether(Fact, i64),
    /// It depends on something that cannot be chosen.
    Unknown,
}

pub type Answer<T> = Result<T, Open>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub opcode: Opcode,
    pub facts: Vec<(Fact, i64)>,
    pub excluded: Vec<(Fact, i64)>,
}

impl Input {
    pub fn new(opcode: Opcode) -> Input {
        Input { opcode, facts: Vec::new(), excluded: Vec::new() }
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

impl Checker<'_> {
    /// An input for which `goal` certainly holds. It is well-formed, and all its types are settled.
    pub fn search(
        &self,
        mut input: Input,
        numbers: &Numbers,
        goal: impl Fn(&Input) -> Answer<bool>,
    ) -> Option<Input> {
        let whole = |input: &Input| Ok(goal(input)? && self.view(input).is_complete()?);
        self.extend(&mut input, numbers, &whole, &mut { MAX_STEPS }).then_some(input)
    }

    fn extend(
        &self,
        input: &mut Input,
        numbers: &Numbers,
        goal: &dyn Fn(&Input) -> Answer<bool>,
        steps: &mut usize,
    ) -> bool {
        if *steps == 0 || !self.spend(1) {
            return false;
        }
        *steps -= 1;
        let mut attempt = |input: &mut Input, fact, value| {
            input.facts.push((fact, value));
            let is_found = self.view(input).allows(fact) && self.extend(input, numbers, goal, steps);
            input.facts.truncate(input.facts.len() - usize::from(!is_found));
            is_found
        };
        match goal(input) {
            Ok(holds) => holds,
            Err(Open::Unknown) => false,
            Err(Open::Value(fact)) => self
                .candidates(input, fact, numbers)
                .into_iter()
                .any(|value| !input.excluded.contains(&(fact, value)) && attempt(input, fact, value)),
            Err(Open::Whether(fact, value)) => {
                attempt(input, fact, value) || {
                    input.excluded.push((fact, value));
                    let is_found = self.extend(input, numbers, goal, steps);
                    input.excluded.pop();
                    is_found
                }
            }
        }
    }
}
