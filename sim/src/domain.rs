//! What the interpreter computes with: bits when it runs code, and formulas when a solver is to prove it.

use crate::{Bits, Fault, Wave};
use std::fmt::Debug;
use tinsel_mir::StackSlot;
use tinsel_tables::PhysReg;
use tinsel_tables::semantics::Node;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next one.
    Next,
    /// To the block with this index.
    Jump(usize),
    /// Nowhere: the wave has ended.
    Exit,
}

/// Something whose value is settled before the code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Given<'a> {
    /// A register that has not been written, in one lane unless all share it.
    Register(PhysReg, Option<u32>),
    /// The number of a lane that stands for any.
    Lane,
    /// The address of a global.
    Global(&'a str),
    /// The address of a stack object.
    Stack(StackSlot),
}

/// One node of a program, in one lane.
pub struct Step<'a, W> {
    /// What it does.
    pub node: &'a Node,
    /// The values of its inputs.
    pub inputs: &'a [W],
    /// Their sizes.
    pub widths: &'a [u32],
    /// The lane.
    pub lane: u32,
}

/// Up to 128 bits, each of which may be undefined or poison. Those past a word's size are 0.
pub trait Domain: Copy + Debug + Default + PartialEq + From<u128> {
    /// What loads and stores act on.
    type Memory: Clone + Debug;

    /// The bits, if all are certain.
    fn known(self) -> Option<u128>;
    /// How a word of four bits is shown.
    fn digit(self) -> char {
        self.known().and_then(|bits| char::from_digit(bits as u32, 16)).unwrap_or('?')
    }
    /// `width` bits from `at`.
    fn slice(self, at: u32, width: u32) -> Self;
    /// This with `high` added from bit `at` up, where this has nothing.
    fn below(self, high: Self, at: u32) -> Self;
    /// The same with poison as undefined bits, which is all that hardware can make of it.
    fn frozen(self) -> Self;
    /// The same, but poison throughout if any bit of `other` is.
    fn spoilt_by(self, other: Self) -> Self;
    /// The bits as they are in this run, taken as certain.
    fn settled(self) -> Self;
    /// `then` where the one bit of `condition` is set.
    fn select(condition: Self, then: Self, otherwise: Self) -> Self;
    /// The one of `words` that `index` counts to. Past the last it is undefined.
    fn pick(wave: &mut Wave<Self>, words: &[Self], index: Self) -> Self;

    /// Bits that may be anything.
    fn undefined(wave: &mut Wave<Self>, width: u32) -> Self;
    /// The first `width` bits of `what`, the same each time.
    fn given(wave: &Wave<Self>, what: Given, width: u32) -> Self;
    /// The one value that the lanes of `among` have. With none of them, that of lane 0.
    fn agreed(wave: &mut Wave<Self>, values: &[Bits<Self>], among: Self) -> Result<Bits<Self>, Fault>;

    /// An operator, or a primitive that needs only its inputs. The caller cuts the result to size.
    fn compute(wave: &mut Wave<Self>, step: &Step<Self>) -> Self;
    /// An effect of a lane that may be among those `acting`. An event or a jump comes once for the wave.
    fn effect(wave: &mut Wave<Self>, step: &Step<Self>, acting: Self) -> Result<(Self, Flow), Fault>;
}
