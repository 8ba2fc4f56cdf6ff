//! Running code on actual bits.

use crate::domain::{Domain, Flow, Given, Step};
use crate::memory::junk_for;
use crate::value::{Value, Word, mask};
use crate::{Effect, Fault, Memory, Place, Wave, float, integer};
use tinsel_tables::semantics::{Op, Primitive};

/// The most bytes that one copy or fill may touch.
const MAX_BLOCK_BYTES: u64 = 1 << 20;

impl Domain for Word {
    type Memory = Memory;

    #[inline]
    fn known(self) -> Option<u128> {
        Word::known(self)
    }

    fn digit(self) -> char {
        let known = self.known().and_then(|bits| char::from_digit(bits as u32, 16));
        known.unwrap_or(if self.poison == 0 { '?' } else { 'p' })
    }

    #[inline]
    fn slice(self, at: u32, width: u32) -> Word {
        Word::slice(self, at, width)
    }

    #[inline]
    fn below(self, high: Word, at: u32) -> Word {
        Word::below(self, high, at)
    }

    fn frozen(self) -> Word {
        Word::frozen(self)
    }

    fn spoilt_by(self, other: Word) -> Word {
        Word { poison: if other.poison == 0 { self.poison } else { u128::MAX }, ..self }
    }

    fn settled(self) -> Word {
        self.bits.into()
    }

    fn select(condition: Word, then: Word, otherwise: Word) -> Word {
        integer::select(condition, then, otherwise)
    }

    fn pick(wave: &mut Wave, words: &[Word], index: Word) -> Word {
        let word = usize::try_from(index.bits).ok().and_then(|index| words.get(index).copied());
        word.unwrap_or_else(|| Word::undefined(wave, 128)).below(integer::spread(0, &[index]), 0)
    }

    fn undefined(wave: &mut Wave, width: u32) -> Word {
        Word { bits: wave.random.u128(..), undefined: u128::MAX, poison: 0 }.slice(0, width)
    }

    fn given(wave: &Wave, what: Given, width: u32) -> Word {
        // Symbols lie at addresses that suit any alignment up to 64 KiB.
        let possible = if matches!(what, Given::Register(..)) { u128::MAX } else { 0x3fff_0000 };
        (junk_for((wave.seed, what)) & possible & mask(width)).into()
    }

    fn agreed(_: &mut Wave, values: &[Value], among: Word) -> Result<Value, Fault> {
        let mut lanes =
            values.iter().zip(0..).filter(|(_, lane)| among.bits >> lane & 1 != 0).map(|(value, _)| value);
        let first = lanes.next().unwrap_or(&values[0]);
        if lanes.all(|other| first.may_equal(other)) { Ok(first.clone()) } else { Err(Fault::NotUniform) }
    }

    fn compute(wave: &mut Wave, &Step { node, inputs, widths, .. }: &Step<Word>) -> Word {
        match node.op {
            Op::Spread => inputs[0].map(u128::wrapping_neg),
            Op::Binary(op) => integer::binary(op, inputs[0], inputs[1], widths[0]),
            Op::Apply(Primitive::Poison) => {
                Word { bits: wave.random.u128(..), undefined: 0, poison: u128::MAX }
            }
            Op::Apply(Primitive::Approximate) => {
                perturbed(wave.seed, inputs[0], [inputs[1].bits, inputs[2].bits], node.bits)
            }
            Op::Apply(primitive) => integer::apply(primitive, inputs, widths[0])
                .unwrap_or_else(|| float::apply(primitive, inputs, widths, node.bits)),
            _ => unreachable!("the interpreter does {:?} itself", node.op),
        }
    }

    fn effect(wave: &mut Wave, step: &Step<Word>, _: Word) -> Result<(Word, Flow), Fault> {
        let Step { node, inputs, widths, lane } = *step;
        let mut flow = Flow::Next;
        match node.op {
            Op::Event(ref name) => {
                let arguments = inputs.iter().map(|input| input.bits).collect();
                wave.log.push(Effect::Event { name: name.clone(), arguments });
            }
            Op::Apply(Primitive::Load) => {
                let (place, bytes) = (wave.place(inputs[0], inputs[1], lane)?, node.bits / 8);
                wave.log.push(Effect::Load { lane, place, bytes: bytes.into() });
                return Ok((wave.memory.read(place, bytes), flow));
            }
            Op::Apply(Primitive::Store) => {
                let (place, bytes) = (wave.place(inputs[0], inputs[1], lane)?, widths[2] / 8);
                wave.log.push(Effect::Store { lane, place, bytes: bytes.into() });
                wave.memory.write(place, bytes, inputs[2]);
            }
            Op::Apply(Primitive::CopyBytes | Primitive::FillBytes) => wave.write_block(step)?,
            Op::Apply(Primitive::Require) if inputs[0].known() != Some(1) => {
                return Err(Fault::Undefined("what an instruction requires does not hold"));
            }
            Op::Apply(Primitive::JumpIf) => match inputs[0].known() {
                None => return Err(Fault::Undefined("a branch depends on what is undefined or poison")),
                Some(0) => {}
                Some(_) => flow = Flow::Jump(inputs[1].bits as usize),
            },
            Op::Apply(Primitive::Exit) => flow = Flow::Exit,
            _ => {}
        }
        Ok((Word::default(), flow))
    }
}

/// The float `exact`, up to so many steps nearer to zero, or further from it. One run errs alike on one value, as hardware does.
/// Zeros, denormals, infinities and NaNs are exact, and no error leads to one.
fn perturbed(seed: u64, exact: Word, limits: [u128; 2], width: u32) -> Word {
    let exponent_bits = width - 1 - float::fraction_bits(width);
    let is_normal = |bits: u128| {
        (1..mask(exponent_bits)).contains(&(bits >> (width - 1 - exponent_bits) & mask(exponent_bits)))
    };
    let junk = junk_for((seed, exact.bits));
    let most = limits[junk as usize & 1];
    let steps = if junk & 2 == 0 { most } else { (junk >> 2) % most.saturating_add(1) };
    let near = if junk & 1 == 1 { exact.bits.wrapping_add(steps) } else { exact.bits.wrapping_sub(steps) };
    let keeps_sign = near >> (width - 1) == exact.bits >> (width - 1);
    if is_normal(exact.bits) && is_normal(near) && keeps_sign { Word { bits: near, ..exact } } else { exact }
}

impl Wave<'_> {
    /// The byte that `lane` reaches at `address` in `space`.
    pub fn place(&self, space: Word, address: Word, lane: u32) -> Result<Place, Fault> {
        let (tables, unsure) = (self.tables, Fault::Undefined("an address is undefined or poison"));
        let space = space.known().ok_or(unsure.clone())? as u32;
        let size = tables.target.pointer(space).map_or(64, |pointer| pointer.bits());
        let address = address.slice(0, size).known().ok_or(unsure)? as u64;
        let lane = tables.semantics.get().model.lane_memories.contains(&space).then_some(lane);
        Ok(Place { space, lane, address })
    }

    fn write_block(&mut self, &Step { node, inputs, lane, .. }: &Step<Word>) -> Result<(), Fault> {
        let size =
            inputs[inputs.len() - 1].known().ok_or(Fault::Undefined("a size is undefined or poison"))?;
        let bytes =
            u64::try_from(size).ok().filter(|&bytes| bytes <= MAX_BLOCK_BYTES).ok_or(Fault::StepLimit)?;
        let each = |start: Place| {
            (0..bytes).map(move |index| Place { address: start.address.wrapping_add(index), ..start })
        };
        let data: Vec<Word> = if node.op == Op::Apply(Primitive::CopyBytes) {
            let place = self.place(inputs[2], inputs[3], lane)?;
            self.log.push(Effect::Load { lane, place, bytes });
            each(place).map(|byte| self.memory.read(byte, 1)).collect()
        } else {
            vec![inputs[2]; bytes as usize]
        };
        let place = self.place(inputs[0], inputs[1], lane)?;
        self.log.push(Effect::Store { lane, place, bytes });
        each(place).zip(data).for_each(|(byte, word)| self.memory.write(byte, 1, word));
        Ok(())
    }
}
