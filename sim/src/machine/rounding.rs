//! MODE's rounding. Semantics round to nearest, and other directions are put in as an instruction is compiled.

use super::arithmetic::Sized;
use super::error::Fault;
use super::graph::Words;
use super::lower::Lowering;
use rustc_apfloat::Round;
use tinsel_tables::semantics::{Instance, Node, NodeId, Op, Primitive, Program};
use tinsel_tables::{PhysReg, Tables};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Direction {
    Up,
    Down,
    TowardZero,
}

/// By the value of a rounding field.
const DIRECTIONS: [Option<Direction>; 4] =
    [None, Some(Direction::Up), Some(Direction::Down), Some(Direction::TowardZero)];

impl From<Direction> for Round {
    fn from(direction: Direction) -> Round {
        match direction {
            Direction::Up => Round::TowardPositive,
            Direction::Down => Round::TowardNegative,
            Direction::TowardZero => Round::TowardZero,
        }
    }
}

/// The first bit of each in MODE.
#[derive(Clone, Copy)]
pub(super) struct RoundingFields {
    pub single: u32,
    pub other: u32,
    pub half_overflow: u32,
}

/// An instruction does if it uses MODE. Sums of products, as in dot and matrix instructions, always round to nearest.
pub(super) fn heeds_mode(program: &Program, tables: &Tables, instance: &Instance, mode: PhysReg) -> bool {
    let is_fma = |node: &Node| node.op == Op::Apply(Primitive::Fma);
    let adds_to_product = |node: &Node| is_fma(node) && is_fma(&program.nodes[node.inputs[2].index()]);
    tables.signature(instance.opcode).implicit_uses.contains(&mode)
        && !program.nodes.iter().any(adds_to_product)
}

pub(super) fn rounds(node: &Node, inputs: &[Sized]) -> bool {
    use Primitive::*;
    match node.op {
        Op::Apply(Fconvert) => node.bits < inputs[0].1,
        Op::Apply(Fadd | Fsub | Fmul | Fma | ToFloat | Fdiv | Fexp2) => true,
        _ => false,
    }
}

/// Whether the semantics alone give its value.
fn is_fixed(program: &Program, id: NodeId) -> bool {
    let node = &program.nodes[id.index()];
    !matches!(node.op, Op::Input(..) | Op::State(..))
        && node.inputs.iter().all(|&input| is_fixed(program, input))
}

impl Lowering<'_, '_> {
    /// The value of a node that [`rounds`].
    pub(super) fn rounded(
        &mut self,
        program: &Program,
        node: &Node,
        inputs: &[Sized],
    ) -> Result<Words, Fault> {
        let (fields, bits) = (self.simulator.rounding, node.bits);
        let field = |at: u32| self.mode.unbounded_shr(at) as usize;
        self.code.mode = Some(self.mode);
        if bits == 16 && field(fields.half_overflow) & 1 != 0 {
            return Err(Fault::Rounding(self.mode));
        }
        let is_single = bits == 32 && node.op != Op::Apply(Primitive::Fconvert);
        let direction = DIRECTIONS[field(if is_single { fields.single } else { fields.other }) & 3];
        Ok(match node.op {
            _ if direction.is_none() => self.graph.compute(&node.op, inputs, bits),
            // `ldexp` adds a constant -0, which would take the sign from a +0 when rounding down.
            Op::Apply(Primitive::Fma) if is_fixed(program, node.inputs[2]) => {
                let sign = self.graph.slice(inputs[0].0, bits - 1, 1);
                let zero = self.graph.concat(&[(&[], bits - 1), (&sign, 1)]);
                self.graph.lane_by_lane(
                    &node.op,
                    &[inputs[0], inputs[1], (&zero, bits), inputs[3]],
                    bits,
                    direction,
                )
            }
            _ => self.graph.lane_by_lane(&node.op, inputs, bits, direction),
        })
    }
}
