//! Runs a [`Program`] on a wave: each node in all lanes, before the next node.

use crate::value::{Value, Word, mask};
use crate::{Effect, Fault, Place, Wave, float, integer};
use smallvec::SmallVec;
use std::ops::Range;
use tinsel_tables::PhysReg;
use tinsel_tables::semantics::{Node, NodeId, Op, Primitive, Program};

/// The most bytes that one copy or fill may touch.
const MAX_BLOCK_BYTES: u64 = 1 << 20;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Jump(usize),
    Exit,
}

struct Run<'a, 't> {
    wave: &'a mut Wave<'t>,
    program: &'a Program,
    /// By operand, then by lane.
    operands: &'a [Vec<Value>],
    /// By node, then by lane.
    words: Vec<Word>,
    active: u64,
    /// The lanes in which effects happen.
    acting: u64,
    flow: Flow,
}

/// What a program gives. Each value is there for each lane.
pub(crate) struct Outcome {
    pub results: Vec<Vec<Value>>,
    pub writes: Vec<(PhysReg, Vec<Value>)>,
    pub flow: Flow,
}

/// Runs `program`. It changes memory and the log, and leaves registers to the caller.
pub(crate) fn evaluate(
    wave: &mut Wave,
    program: &Program,
    operands: &[Vec<Value>],
) -> Result<Outcome, Fault> {
    let (lanes, active) = (wave.lanes(), wave.active());
    let words = vec![Word::default(); program.nodes.len() * lanes as usize];
    let acting = if program.whole_wave { 1 } else { active };
    let mut run = Run { wave, program, operands, words, active, acting, flow: Flow::Next };
    if program.takes_turns {
        (0..lanes).try_for_each(|lane| run.nodes(lane..lane + 1))?;
    } else {
        run.nodes(0..lanes)?;
    }
    let results = program.results.iter().map(|parts| run.gather(parts)).collect();
    let mut writes = Vec::new();
    for (register, parts) in &program.writes {
        let values = run.gather(parts);
        if run.wave.is_shared(*register) {
            writes.push((*register, vec![Wave::agreed(&values, run.acting)?.clone()]));
        } else {
            let merge = |(lane, (new, old)): (u32, _)| {
                if program.whole_wave || active >> lane & 1 != 0 { new } else { old }
            };
            let merged: Vec<Value> =
                (0..).zip(values.into_iter().zip(run.wave.physical(*register))).map(merge).collect();
            writes.push((*register, merged));
        }
    }
    Ok(Outcome { results, writes, flow: run.flow })
}

impl Run<'_, '_> {
    fn word(&self, node: NodeId, lane: u32) -> Word {
        self.words[node.index() * self.wave.lanes() as usize + lane as usize]
    }

    fn width(&self, node: NodeId) -> u32 {
        self.program.nodes[node.index()].bits
    }

    fn gather(&self, parts: &[NodeId]) -> Vec<Value> {
        let in_lane = |lane| {
            let mut value = Value::default();
            parts.iter().for_each(|&part| value.push(self.word(part, lane), self.width(part)));
            value
        };
        (0..self.wave.lanes()).map(in_lane).collect()
    }

    fn nodes(&mut self, lanes: Range<u32>) -> Result<(), Fault> {
        let stride = self.wave.lanes() as usize;
        for (index, node) in self.program.nodes.iter().enumerate() {
            let widths: SmallVec<[u32; 4]> = node.inputs.iter().map(|&input| self.width(input)).collect();
            let (is_same_in_all, mut previous) = (self.is_same_in_all(node, &lanes), None);
            for lane in lanes.clone() {
                let word = match previous {
                    Some(word) if is_same_in_all => word,
                    _ => self.node(node, &widths, lane)?.slice(0, node.bits),
                };
                self.words[index * stride + lane as usize] = word;
                previous = Some(word);
            }
        }
        Ok(())
    }

    /// Whether working `node` out in the first lane does for the others.
    fn is_same_in_all(&self, node: &Node, lanes: &Range<u32>) -> bool {
        match node.op {
            Op::Constant(_) | Op::Apply(Primitive::Ballot) => true,
            Op::State(register, _) => lanes.len() > 1 && self.wave.is_shared(register),
            Op::Apply(Primitive::Load) => self.program.whole_wave,
            _ => false,
        }
    }

    fn node(&mut self, node: &Node, widths: &[u32], lane: u32) -> Result<Word, Fault> {
        let inputs: SmallVec<[Word; 4]> = node.inputs.iter().map(|&input| self.word(input, lane)).collect();
        Ok(match node.op {
            _ if node.has_effect() && self.acting >> lane & 1 == 0 => self.wave.undefined_word(),
            Op::Constant(bits) => bits.into(),
            Op::Input(operand, _) if operand < self.program.results.len() => self.wave.undefined_word(),
            Op::Issue(_) | Op::Wait(_) => Word::default(),
            Op::Input(operand, at) => self.operands[operand][lane as usize].word(at, node.bits),
            Op::State(register, at) => self.wave.physical_in(register, lane).word(at, node.bits),
            Op::Slice(at) => inputs[0].slice(at, node.bits),
            Op::Concat => inputs
                .iter()
                .zip(widths)
                .rev()
                .fold(Word::default(), |high, (low, &width)| low.below(high, width)),
            Op::Spread => inputs[0].map(u128::wrapping_neg),
            Op::Select => integer::select(inputs[0], inputs[1], inputs[2]),
            Op::Binary(op) => integer::binary(op, inputs[0], inputs[1], widths[0]),
            Op::Event(ref name) => {
                if lane == self.acting.trailing_zeros() {
                    let arguments = inputs.iter().map(|input| input.bits).collect();
                    self.wave.log.push(Effect::Event { name: name.clone(), arguments });
                }
                Word::default()
            }
            Op::Apply(primitive) if primitive.has_effect() => self.effect(primitive, node, &inputs, lane)?,
            Op::Apply(Primitive::Undefined) => self.wave.undefined_word(),
            Op::Apply(Primitive::Poison) => {
                Word { undefined: 0, poison: u128::MAX, ..self.wave.undefined_word() }
            }
            Op::Apply(Primitive::LaneId) => u128::from(lane).into(),
            Op::Apply(Primitive::Active) => u128::from(self.active >> lane).into(),
            Op::Apply(Primitive::Ballot) => (0..self.wave.lanes())
                .fold(Word::default(), |all, each| all.below(self.word(node.inputs[0], each), each)),
            Op::Apply(Primitive::Lane) => {
                let source = u32::try_from(inputs[1].bits).ok().filter(|&source| source < self.wave.lanes());
                let word = source.map(|source| self.word(node.inputs[0], source));
                word.unwrap_or_else(|| self.wave.undefined_word()).below(integer::spread(0, &inputs[1..]), 0)
            }
            Op::Apply(primitive) => integer::apply(primitive, &inputs, widths[0])
                .unwrap_or_else(|| float::apply(primitive, &inputs, widths, node.bits)),
        })
    }

    fn place(&self, space: Word, address: Word, lane: u32) -> Result<Place, Fault> {
        let (tables, unsure) = (self.wave.tables, Fault::Undefined("an address is undefined or poison"));
        let space = space.known().ok_or(unsure.clone())? as u32;
        let size = tables.target.pointer(space).map_or(64, |pointer| pointer.bits());
        let address = address.map(|bits| bits & mask(size)).known().ok_or(unsure)? as u64;
        Ok(Place {
            space,
            lane: tables.semantics.get().model.lane_memories.contains(&space).then_some(lane),
            address,
        })
    }

    fn effect(
        &mut self,
        primitive: Primitive,
        node: &Node,
        inputs: &[Word],
        lane: u32,
    ) -> Result<Word, Fault> {
        match primitive {
            Primitive::Load => {
                let (place, bytes) = (self.place(inputs[0], inputs[1], lane)?, node.bits / 8);
                self.wave.log.push(Effect::Load { lane, place, bytes: bytes.into() });
                return Ok(self.wave.memory.read(place, bytes));
            }
            Primitive::Store => {
                let (place, bytes) =
                    (self.place(inputs[0], inputs[1], lane)?, self.width(node.inputs[2]) / 8);
                self.wave.log.push(Effect::Store { lane, place, bytes: bytes.into() });
                self.wave.memory.write(place, bytes, inputs[2]);
            }
            Primitive::CopyBytes | Primitive::FillBytes => {
                let size = inputs[inputs.len() - 1]
                    .known()
                    .ok_or(Fault::Undefined("a size is undefined or poison"))?;
                let bytes = u64::try_from(size)
                    .ok()
                    .filter(|&bytes| bytes <= MAX_BLOCK_BYTES)
                    .ok_or(Fault::StepLimit)?;
                let each = |start: Place| {
                    (0..bytes).map(move |index| Place { address: start.address.wrapping_add(index), ..start })
                };
                let data: Vec<Word> = if primitive == Primitive::CopyBytes {
                    let place = self.place(inputs[2], inputs[3], lane)?;
                    self.wave.log.push(Effect::Load { lane, place, bytes });
                    each(place).map(|byte| self.wave.memory.read(byte, 1)).collect()
                } else {
                    vec![inputs[2]; bytes as usize]
                };
                let place = self.place(inputs[0], inputs[1], lane)?;
                self.wave.log.push(Effect::Store { lane, place, bytes });
                each(place).zip(data).for_each(|(byte, word)| self.wave.memory.write(byte, 1, word));
            }
            Primitive::Require if inputs[0].known() == Some(1) => {}
            Primitive::Require => return Err(Fault::Undefined("what an instruction requires does not hold")),
            Primitive::JumpIf => {
                let taken = inputs[0]
                    .known()
                    .ok_or(Fault::Undefined("a branch depends on what is undefined or poison"))?;
                if inputs[0] != self.word(node.inputs[0], self.acting.trailing_zeros()) {
                    return Err(Fault::NotUniform);
                }
                if taken != 0 {
                    self.flow = Flow::Jump(inputs[1].bits as usize);
                }
            }
            _ => self.flow = Flow::Exit,
        }
        Ok(Word::default())
    }
}
