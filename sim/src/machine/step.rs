//! What an instruction is compiled to.

use super::registers::Location;
use super::rounding::Direction;
use super::waits::Queue;
use super::word::{DoubleOp, WordOp};
use crate::value::{Word, mask};
use crate::{float, integer};
use smallvec::SmallVec;
use tinsel_tables::semantics::Op;

/// An operator or a primitive of any size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct General {
    pub op: Op,
    pub widths: SmallVec<[u32; 4]>,
    pub bits: u32,
    /// Where a float primitive rounds to, if not to the nearest.
    pub direction: Option<Direction>,
}

impl General {
    /// The result, given the words of each input in turn.
    pub fn apply(&self, mut words: impl Iterator<Item = u32>) -> u128 {
        let mut inputs = [Word::default(); 4];
        for (input, &width) in inputs.iter_mut().zip(&self.widths) {
            for index in 0..width.div_ceil(32) {
                input.bits |= u128::from(words.next().unwrap_or(0)) << (32 * index);
            }
        }
        let (inputs, width) = (&inputs[..self.widths.len()], self.widths[0]);
        let result = match self.op {
            Op::Binary(op) => integer::binary(op, inputs[0], inputs[1], width),
            Op::Apply(primitive) if let Some(direction) = self.direction => {
                float::directed(primitive, inputs, &self.widths, self.bits, direction.into())
            }
            Op::Apply(primitive) => integer::apply(primitive, inputs, width)
                .unwrap_or_else(|| float::apply(primitive, inputs, &self.widths, self.bits)),
            _ => unreachable!("only operators and primitives compute"),
        };
        result.bits & mask(self.bits)
    }
}

/// What takes or gives more words than a [`WordOp`], or has an effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    General(General),
    Double(DoubleOp),
    /// So many bytes, from an address space and the two words of an address.
    Load(u32),
    /// The same, followed by the data.
    Store(u32),
    /// A condition that must hold.
    Require,
    /// A condition, and the two words of an address.
    Jump,
    /// How many operations may stay outstanding on this counter.
    Wait(usize),
    Signal,
    WaitForSignals,
    Trap,
    Exit,
}

impl Action {
    pub fn is_pure(&self) -> bool {
        matches!(self, Action::General(_) | Action::Double(_))
    }
}

#[derive(Debug)]
pub(super) struct Call {
    pub action: Action,
    pub inputs: Vec<Location>,
    pub outputs: Vec<Location>,
}

/// The numbers are indices of words, or of rows. A `row` says which lanes of the wave a step is for.
#[derive(Debug)]
pub(super) enum Step {
    Word {
        op: WordOp,
        to: u32,
        inputs: [u32; 3],
    },
    Row {
        op: WordOp,
        to: u32,
        inputs: [u32; 3],
    },
    /// A word, in each lane of a row.
    Splat {
        to: u32,
        word: u32,
    },
    Expand {
        to: u32,
        word: u32,
    },
    Ballot {
        to: u32,
        from: u32,
    },
    /// `from` is the first row of a word.
    Gather {
        to: u32,
        from: u32,
        index: u32,
    },
    ReadLane {
        to: u32,
        from: u32,
        index: u32,
    },
    First {
        to: u32,
        from: u32,
    },
    /// Writes some `bits` of a register.
    SetWord {
        to: u32,
        from: u32,
        bits: u32,
    },
    /// The same in the lanes that act, or in all.
    SetRow {
        to: u32,
        from: u32,
        bits: u32,
        row: Option<u8>,
    },
    Jump {
        condition: u32,
        to: u64,
    },
    Call(Box<Call>),
}

/// One or both halves of a register's word.
#[derive(Clone, Copy, Debug)]
pub(super) struct Touch {
    pub location: Location,
    pub bits: u32,
}

/// One instruction at one address.
#[derive(Debug, Default)]
pub(super) struct Compiled {
    pub steps: Vec<Step>,
    /// The address of the next instruction.
    pub next: u64,
    /// The value of the mode register that it holds for, if it depends on that.
    pub mode: Option<u32>,
    /// What was compiled for this address before, in another mode.
    pub other: Option<usize>,
    /// If there are any, the steps only work out these offsets of its registers, which choose the real code.
    pub displacements: Vec<u32>,
    pub whole_wave: bool,
    pub takes_turns: bool,
    pub reads: Vec<Touch>,
    pub writes: Vec<Touch>,
    /// The queues that it joins.
    pub issues: Vec<Queue>,
}
