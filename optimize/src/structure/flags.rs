//! The booleans that say where each lane is bound for. Most are never tested, so they become code only on demand.

use crate::graph::{self, Inputs};
use crate::leaves::Leaves;
use smallvec::SmallVec;
use std::ops::Not;
use tinsel_engine::mir::{BlockId, Function, Operand, Reg};
use tinsel_engine::tables::{Ty, op};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flag {
    source: Source,
    is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    True,
    Reg(Reg),
    Merge(u32),
}

impl Flag {
    pub const TRUE: Flag = Flag { source: Source::True, is_negated: false };

    pub fn of(reg: Reg) -> Flag {
        Flag { source: Source::Reg(reg), is_negated: false }
    }

    pub fn needs_phi(self) -> bool {
        matches!(self.source, Source::Merge(_))
    }
}

impl Not for Flag {
    type Output = Flag;

    fn not(self) -> Flag {
        Flag { is_negated: !self.is_negated, ..self }
    }
}

/// A phi that may be built, as it is or negated.
struct Merge {
    block: BlockId,
    inputs: SmallVec<[(Flag, BlockId); 2]>,
    built: [Option<Reg>; 2],
}

#[derive(Default)]
pub struct Flags {
    merges: Vec<Merge>,
    /// Those that have a register and no instruction yet.
    unbuilt: Vec<(u32, bool, Reg)>,
}

impl Flags {
    /// The flag in `block` that is each of `inputs` for the lanes that come from its predecessor.
    pub fn merge(&mut self, block: BlockId, inputs: SmallVec<[(Flag, BlockId); 2]>) -> Flag {
        if inputs.iter().all(|input| input.0 == inputs[0].0) {
            return inputs[0].0;
        }
        self.merges.push(Merge { block, inputs, built: [None; 2] });
        Flag { source: Source::Merge(self.merges.len() as u32 - 1), is_negated: false }
    }

    /// A register that holds `flag` at the end of `block`.
    pub fn build(&mut self, function: &mut Function, leaves: &mut Leaves, flag: Flag, block: BlockId) -> Reg {
        let reg = self.register(function, leaves, flag, block);
        while let Some((index, is_negated, result)) = self.unbuilt.pop() {
            let (block, inputs) =
                (self.merges[index as usize].block, self.merges[index as usize].inputs.clone());
            let input = |(flag, from): (Flag, BlockId)| {
                (self.register(function, leaves, if is_negated { !flag } else { flag }, from), from)
            };
            let inputs: Inputs = inputs.into_iter().map(input).collect();
            graph::add_phi(function, block, result, &inputs);
        }
        reg
    }

    fn register(&mut self, function: &mut Function, leaves: &mut Leaves, flag: Flag, block: BlockId) -> Reg {
        match (flag.source, flag.is_negated) {
            (Source::True, is_negated) => leaves.constant(function, Ty::S1, i64::from(!is_negated)),
            (Source::Reg(reg), false) => reg,
            (Source::Reg(reg), true) => {
                let (result, ones) = (function.add_reg(Ty::S1), leaves.constant(function, Ty::S1, 1));
                let operands = [Operand::write(result), Operand::read(reg), Operand::read(ones)];
                function.insert(graph::bottom_of(function, block), op::G_XOR, &operands);
                result
            }
            (Source::Merge(index), is_negated) => *self.merges[index as usize].built[usize::from(is_negated)]
                .get_or_insert_with(|| {
                    let result = function.add_reg(Ty::S1);
                    self.unbuilt.push((index, is_negated, result));
                    result
                }),
        }
    }
}
