//! Runs a [`Program`] on a wave: each node in all lanes, before the next node.

use crate::domain::{Domain, Flow, Given, Step};
use crate::{Bits, Fault, Wave};
use smallvec::SmallVec;
use tinsel_tables::semantics::{Node, NodeId, Op, Primitive, Program};
use tinsel_tables::{BinaryOp, PhysReg};

struct Run<'a, 't, W: Domain> {
    wave: &'a mut Wave<'t, W>,
    program: &'a Program,
    /// By operand, then by lane.
    operands: &'a [Vec<Bits<W>>],
    /// A word for each lane of each node, or only one for a node that is the same in all.
    words: Vec<W>,
    /// For each node so far: where its words start, and what to multiply a lane's number by, which is 0 or 1.
    places: Vec<(usize, usize)>,
    active: W,
    /// The lanes in which effects happen.
    acting: W,
    flow: Flow,
}

/// What a program gives. Each value is there for each lane.
pub(crate) struct Outcome<W> {
    pub results: Vec<Vec<Bits<W>>>,
    pub writes: Vec<(PhysReg, Vec<Bits<W>>)>,
    pub flow: Flow,
}

/// Runs `program`. It changes memory and the log, and leaves registers to the caller.
pub(crate) fn evaluate<W: Domain>(
    wave: &mut Wave<W>,
    program: &Program,
    operands: &[Vec<Bits<W>>],
) -> Result<Outcome<W>, Fault> {
    let (lanes, active) = (wave.lanes(), wave.active_lanes());
    let count = program.nodes.len();
    let (words, places) = (Vec::with_capacity(count * lanes.min(8) as usize), Vec::with_capacity(count));
    let acting = if program.whole_wave { 1.into() } else { active };
    let mut run = Run { wave, program, operands, words, places, active, acting, flow: Flow::Next };
    if program.takes_turns { run.lane_by_lane() } else { run.node_by_node() }?;
    let results = program.results.iter().map(|parts| run.gather(parts)).collect();
    let mut writes = Vec::new();
    for (register, parts) in &program.writes {
        let mut values = run.gather(parts);
        run.wave.touch(*register);
        if run.wave.is_shared(*register) {
            values = vec![W::agreed(run.wave, &values, acting)?];
        } else if !program.whole_wave {
            run.wave.keep_inactive(&mut values, &run.wave.physical(*register));
        }
        writes.push((*register, values));
    }
    Ok(Outcome { results, writes, flow: run.flow })
}

impl<W: Domain> Run<'_, '_, W> {
    fn in_each_lane(&self, node: NodeId) -> impl Iterator<Item = W> {
        (0..self.wave.lanes()).map(move |lane| self.word(node, lane))
    }

    #[inline]
    fn word(&self, node: NodeId, lane: u32) -> W {
        let (start, step) = self.places[node.index()];
        self.words[start + step * lane as usize]
    }

    fn width(&self, node: NodeId) -> u32 {
        self.program.nodes[node.index()].bits
    }

    fn gather(&self, parts: &[NodeId]) -> Vec<Bits<W>> {
        let in_lane = |lane| {
            let mut value = Bits::default();
            parts.iter().for_each(|&part| value.push(self.word(part, lane), self.width(part)));
            value
        };
        (0..self.wave.lanes()).map(in_lane).collect()
    }

    fn widths(&self, node: &Node) -> SmallVec<[u32; 4]> {
        node.inputs.iter().map(|&input| self.width(input)).collect()
    }

    fn lane_by_lane(&mut self) -> Result<(), Fault> {
        let (nodes, lanes) = (&self.program.nodes, self.wave.lanes() as usize);
        self.words.resize(nodes.len() * lanes, W::default());
        self.places.extend((0..nodes.len()).map(|index| (index * lanes, 1)));
        for lane in 0..lanes {
            for (index, node) in nodes.iter().enumerate() {
                self.words[index * lanes + lane] = self.node(node, &self.widths(node), lane as u32)?;
            }
        }
        Ok(())
    }

    fn node_by_node(&mut self) -> Result<(), Fault> {
        for node in &self.program.nodes {
            let (widths, start) = (self.widths(node), self.words.len());
            let mut word = self.node(node, &widths, 0)?;
            self.words.push(word);
            let is_pure = !node.inputs.is_empty() && !node.has_effect();
            let is_shared = match node.op {
                Op::Constant(_) | Op::Event(_) | Op::Apply(Primitive::Ballot | Primitive::JumpIf) => true,
                Op::State(register, _) => self.wave.is_shared(register),
                Op::Apply(Primitive::Load) => self.program.whole_wave,
                _ => is_pure && node.inputs.iter().all(|input| self.places[input.index()].1 == 0),
            };
            let mut differs = false;
            for lane in 1..if is_shared { 1 } else { self.wave.lanes() } {
                if !is_pure || node.inputs.iter().any(|&it| self.word(it, lane) != self.word(it, lane - 1)) {
                    word = self.node(node, &widths, lane)?;
                    differs = differs || word != self.words[start];
                }
                self.words.push(word);
            }
            if !differs {
                self.words.truncate(start + 1);
            }
            self.places.push((start, differs.into()));
        }
        Ok(())
    }

    fn node(&mut self, node: &Node, widths: &[u32], lane: u32) -> Result<W, Fault> {
        let word = |index: usize| self.word(node.inputs[index], lane);
        let whole = match node.inputs.len() {
            0 => self.uncut(node, &[], widths, lane),
            1 => self.uncut(node, &[word(0)], widths, lane),
            2 => self.uncut(node, &[word(0), word(1)], widths, lane),
            3 => self.uncut(node, &[word(0), word(1), word(2)], widths, lane),
            count => self.uncut(node, &(0..count).map(word).collect::<SmallVec<[W; 8]>>(), widths, lane),
        };
        Ok(whole?.slice(0, node.bits))
    }

    /// The value of `node`, with anything above its size.
    fn uncut(&mut self, node: &Node, inputs: &[W], widths: &[u32], lane: u32) -> Result<W, Fault> {
        let step = Step { node, inputs, widths, lane };
        if node.op == Op::Apply(Primitive::LaneId) && self.wave.is_any_lane {
            return Ok(W::given(self.wave, Given::Lane, 6));
        }
        if matches!(node.op, Op::Apply(Primitive::LaneId | Primitive::Ballot | Primitive::Lane)) {
            self.wave.mixes_lanes = true;
        }
        Ok(match node.op {
            Op::Issue(_) | Op::Wait(_) => W::default(),
            Op::Event(_) | Op::Apply(Primitive::JumpIf) => self.once_for_wave(step)?,
            _ if node.has_effect() && self.acting.slice(lane, 1).known() != Some(0) => self.effect(&step)?,
            _ if node.has_effect() => W::undefined(self.wave, node.bits),
            Op::Constant(bits) => bits.into(),
            Op::Input(operand, at) => match self.operands[operand].get(lane as usize) {
                Some(value) => value.word(at, node.bits),
                // What a result's register held before.
                None => W::undefined(self.wave, node.bits),
            },
            Op::State(register, at) => {
                self.wave.touch(register);
                self.wave.physical_in(register, lane).word(at, node.bits)
            }
            Op::Slice(at) => inputs[0].slice(at, node.bits),
            Op::Concat => inputs
                .iter()
                .zip(widths)
                .rev()
                .fold(W::default(), |high, (low, &width)| low.below(high, width)),
            Op::Select => W::select(inputs[0], inputs[1], inputs[2]),
            Op::Apply(Primitive::Undefined) => W::undefined(self.wave, node.bits),
            Op::Apply(Primitive::LaneId) => u128::from(lane).into(),
            Op::Apply(Primitive::Active) => self.active.slice(lane, 1),
            Op::Apply(Primitive::Ballot) => {
                let bits = self.in_each_lane(node.inputs[0]).zip(0..);
                bits.fold(W::default(), |all, (bit, each)| all.below(bit, each))
            }
            Op::Apply(Primitive::Lane) => {
                let (start, step) = self.places[node.inputs[0].index()];
                let lanes = self.wave.lanes() as usize;
                let words = if step == 0 { &vec![inputs[0]; lanes] } else { &self.words[start..][..lanes] };
                W::pick(self.wave, words, inputs[1])
            }
            _ => W::compute(self.wave, &step),
        })
    }

    fn effect(&mut self, step: &Step<W>) -> Result<W, Fault> {
        let (word, flow) = W::effect(self.wave, step, self.acting)?;
        if flow != Flow::Next {
            self.flow = flow;
        }
        Ok(word)
    }

    /// An effect of the whole wave, on whose inputs the lanes must agree.
    fn once_for_wave(&mut self, step: Step<W>) -> Result<W, Fault> {
        if self.acting.known() == Some(0) {
            return Ok(W::default());
        }
        if step.node.op == Op::Apply(Primitive::JumpIf) {
            // Lanes whose condition is in doubt would agree with any.
            let node = &Node { op: Op::Apply(Primitive::Require), bits: 0, inputs: Vec::new() };
            for lane in 0..self.wave.lanes() {
                let condition = self.word(step.node.inputs[0], lane);
                let inputs = &[self.wave.binary(BinaryOp::Eq, [condition; 2], 1, 1).low()];
                if self.acting.slice(lane, 1).known() != Some(0) {
                    self.effect(&Step { node, inputs, widths: &[1], lane })?;
                }
            }
        }
        let mut inputs = Vec::new();
        for &input in &step.node.inputs {
            let values = self.gather(&[input]);
            inputs.push(W::agreed(self.wave, &values, self.acting)?.low());
        }
        self.effect(&Step { inputs: &inputs, ..step })
    }
}
