//! Semantics for known types: straight-line code on bit vectors.

use super::Primitive;
use crate::{BinaryOp, PhysReg};

/// The size of the widest node. A wider value is several nodes, so it can only be moved, chosen and masked.
pub const MAX_NODE_BITS: u32 = 128;

/// An index into [`Program::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u32);

impl NodeId {
    /// Its position in the program.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a [`Node`] does with its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits.
    Constant(u128),
    /// An operand, by its position, from the given bit up. For a result, what its register held before.
    Input(usize, u32),
    /// A register, from the given bit up.
    State(PhysReg, u32),
    /// The input from this bit up.
    Slice(u32),
    /// The inputs side by side, lowest first.
    Concat,
    /// The one bit of the input, in every position.
    Spread,
    /// The second input where the first is 1, else the third.
    Select,
    /// An operator. The amount of a shift is unsigned and of any size.
    Binary(BinaryOp),
    /// A primitive, without the arguments that give a size.
    Apply(Primitive),
    /// The name of an `event`.
    Event(String),
    /// The instruction is outstanding on this counter, in the queue whose number is the input. The operations of
    /// a queue end in order, but for those of queue 0.
    Issue(String),
    /// Waits until no more operations than the input says are outstanding on this counter.
    Wait(String),
}

/// One step of a [`Program`]. It has a value in each lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What it does.
    pub op: Op,
    /// The size of its value: 0 if it has none.
    pub bits: u32,
    /// Earlier nodes.
    pub inputs: Vec<NodeId>,
}

impl Node {
    /// Whether it matters when, and how often, it runs.
    pub fn has_effect(&self) -> bool {
        match self.op {
            Op::Apply(primitive) => primitive.has_effect(),
            Op::Event(_) | Op::Issue(_) | Op::Wait(_) => true,
            _ => false,
        }
    }
}

/// What one instruction does. Each value is a list of nodes, lowest bits first.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The steps, in order.
    pub nodes: Vec<Node>,
    /// The value of each result.
    pub results: Vec<Vec<NodeId>>,
    /// The registers that it writes without naming them.
    pub writes: Vec<(PhysReg, Vec<NodeId>)>,
    /// Operands whose register is further on in its file than the one that is named, and by how many.
    pub displacements: Vec<(usize, NodeId)>,
    /// Whether it runs in inactive lanes too.
    pub whole_wave: bool,
    /// Whether each lane must run all of it before the next starts, as for an atomic.
    pub takes_turns: bool,
}

impl Program {
    /// Drops the nodes that no result, write or effect needs.
    pub(super) fn prune(&mut self) {
        let mut needed: Vec<bool> = self.nodes.iter().map(Node::has_effect).collect();
        let outputs = self.results.iter().chain(self.writes.iter().map(|(_, value)| value));
        outputs
            .flatten()
            .chain(self.displacements.iter().map(|(_, id)| id))
            .for_each(|id| needed[id.index()] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if needed[index] {
                node.inputs.iter().for_each(|id| needed[id.index()] = true);
            }
        }
        let number =
            |next: &mut u32, &kept: &bool| Some(NodeId(std::mem::replace(next, *next + u32::from(kept))));
        let moved: Vec<NodeId> = needed.iter().scan(0, number).collect();
        let mut kept = needed.into_iter();
        self.nodes.retain(|_| kept.next() == Some(true));
        let outputs = self.results.iter_mut().chain(self.writes.iter_mut().map(|(_, value)| value));
        let inputs = self.nodes.iter_mut().map(|node| &mut node.inputs);
        let displacements = self.displacements.iter_mut().map(|(_, id)| id);
        outputs.chain(inputs).flatten().chain(displacements).for_each(|id| *id = moved[id.index()]);
    }
}
