//! Random programs give the same through the graph and its steps as through the general arithmetic.

use super::emit::emit;
use super::execute::Core;
use super::graph::{Graph, Words};
use super::lower::Write;
use super::memory::{Memories, Memory};
use super::registers::{Location, Registers};
use super::step::{Compiled, General};
use crate::value::mask;
use fastrand::Rng;
use tinsel_tables::semantics::{Op, Primitive};
use tinsel_tables::{BinaryOp, Tables};

const WIDTHS: [u32; 14] = [1, 5, 8, 16, 16, 24, 32, 32, 32, 33, 64, 64, 96, 128];

/// A value as the graph has it, and what it must be in each lane.
#[derive(Clone)]
struct Both {
    words: Words,
    bits: u32,
    lanes: Vec<u128>,
}

struct Trial<'t> {
    random: Rng,
    graph: Graph,
    registers: Registers<'t>,
    /// What has been made, so that it can be used again.
    made: Vec<Both>,
    log: Vec<String>,
}

impl Trial<'_> {
    fn edgy(&mut self, bits: u32) -> u128 {
        let random = &mut self.random;
        let value = match random.u8(..8) {
            0 => random.u128(..3),
            1 => random.u128(..70),
            2 => (1u128 << random.u32(..bits)).wrapping_sub(random.u128(..2)),
            3 => u128::MAX << random.u32(..bits),
            4 => mask(bits - 1) & u128::MAX << random.u32(..bits),
            5 => random.u128(..) << random.u32(..bits),
            _ => random.u128(..),
        };
        value & mask(bits)
    }

    /// A constant or a register, for the wave or with lanes.
    fn leaf(&mut self, bits: u32) -> Both {
        let (is_known, per_lane, count) =
            (self.random.u8(..3) == 0, self.random.bool(), self.registers.lanes());
        let lanes: Vec<u128> = if per_lane {
            (0..count).map(|_| self.edgy(bits)).collect()
        } else {
            vec![self.edgy(bits); count]
        };
        let word = |at: u32| {
            if is_known {
                return self.graph.pattern(|_, lane| (lanes[lane] >> at) as u32);
            }
            let location = Location { per_lane, index: self.registers.allocate(per_lane) };
            (0..count).for_each(|lane| self.registers.write(location, lane, (lanes[lane] >> at) as u32));
            self.graph.register(location, bits - at)
        };
        Both { words: (0..bits).step_by(32).map(word).collect(), bits, lanes }
    }

    fn width(&mut self) -> u32 {
        WIDTHS[self.random.usize(..WIDTHS.len())]
    }

    /// An operation that gives `bits`, and the sizes of its inputs.
    fn operation(&mut self, bits: u32) -> (Op, Vec<u32>) {
        use {BinaryOp::*, Primitive::*};
        let (any, float, cut) = (self.width(), 16 << self.random.u32(..3), self.random.u32(..bits));
        let wider = any.max(bits);
        let mut all = vec![(Op::Select, vec![1, bits, bits]), (Op::Spread, vec![1])];
        all.push((Op::Slice(self.random.u32(..=wider - bits)), vec![wider]));
        all.extend(std::iter::repeat_n((Op::Concat, vec![cut, bits - cut]), if cut > 0 { 4 } else { 0 }));
        all.extend([Add, Sub, Mul, Div, Rem, And, Or, Xor].map(|op| (Op::Binary(op), vec![bits, bits])));
        all.extend([Op::Binary(Shl), Op::Binary(Shr), Op::Apply(Lshr)].map(|op| (op, vec![bits, any])));
        let mut apply = |primitives: &[Primitive], widths: &[u32]| {
            all.extend(primitives.iter().map(|&primitive| (Op::Apply(primitive), widths.to_vec())));
        };
        apply(&[Udiv, Urem], &[bits, bits]);
        apply(&[CountOnes, LeadingZeros, TrailingZeros, Freeze], &[bits]);
        apply(&[ToInteger], &[float, 1]);
        match bits {
            1 => apply(&[Below; 4], &[any, any]),
            4 => apply(&[Fcompare; 40], &[float, float]),
            10 => apply(&[Fclass; 40], &[float]),
            16 | 32 | 64 => {
                apply(&[Fadd, Fsub, Fmul, Fdiv], &[bits, bits]);
                apply(&[Fma; 4], &[bits, bits, bits, 1]);
                apply(&[Fsqrt, Ffloor, Ftrunc, Frint], &[bits]);
                apply(&[Fconvert; 3], &[float]);
                apply(&[ToFloat; 3], &[any, 1]);
            }
            _ => {}
        }
        if bits == 1 {
            all.extend(
                [Eq, Ne, Lt, Le, Gt, Ge].repeat(3).into_iter().map(|op| (Op::Binary(op), vec![any, any])),
            );
        }
        all.swap_remove(self.random.usize(..all.len()))
    }

    fn value(&mut self, bits: u32, depth: u32) -> Both {
        let earlier = self.made.iter().rfind(|made| made.bits == bits).filter(|_| self.random.u8(..6) == 0);
        if let Some(earlier) = earlier {
            return earlier.clone();
        }
        let value =
            if depth == 0 || self.random.u8(..4) == 0 { self.leaf(bits) } else { self.computed(bits, depth) };
        self.made.push(value.clone());
        value
    }

    fn computed(&mut self, bits: u32, depth: u32) -> Both {
        let (op, widths) = self.operation(bits);
        let inputs: Vec<Both> = widths.iter().map(|&width| self.value(width, depth - 1)).collect();
        let general = General { op: op.clone(), widths: widths[..].into(), bits, direction: None };
        let expected = |lane: usize| {
            let input = |index: usize| inputs[index].lanes[lane];
            let words = inputs
                .iter()
                .flat_map(|input| (0..input.bits).step_by(32).map(|at| (input.lanes[lane] >> at) as u32));
            mask(bits)
                & match op {
                    Op::Select => input(if input(0) == 1 { 1 } else { 2 }),
                    Op::Spread => input(0).wrapping_neg(),
                    Op::Slice(at) => input(0) >> at,
                    Op::Concat => input(0) | input(1) << widths[0],
                    _ => general.apply(words),
                }
        };
        let lanes = (0..self.registers.lanes()).map(expected).collect();
        let sized: Vec<_> = inputs.iter().map(|input| (&input.words[..], input.bits)).collect();
        self.log.push(format!("{op:?} of {widths:?} gives {bits}"));
        Both { words: self.graph.compute(&op, &sized, bits), bits, lanes }
    }
}

#[test]
fn steps_agree_with_the_general_arithmetic() {
    let tables = Tables::default();
    for seed in 0..20_000 {
        let registers = Registers::new(&tables, 32 << (seed % 2), seed);
        let (random, graph) = (Rng::with_seed(seed), Graph::new(registers.height));
        let mut trial = Trial { random, graph, registers, made: Vec::new(), log: Vec::new() };
        let bits = [4, 10].get(seed as usize % 23).copied().unwrap_or_else(|| trial.width());
        let value = trial.computed(bits, 1 + seed as u32 % 3);
        let Trial { graph, mut registers, log, .. } = trial;
        let write = |&value: &usize| {
            let location = Location { per_lane: true, index: registers.allocate(true) };
            Write { location, value, bits: u32::MAX, whole_wave: false }
        };
        let (writes, mut code) = (value.words.iter().map(write).collect::<Vec<_>>(), Compiled::default());
        emit(&graph, &writes, &[], &mut registers, &mut code);
        let (memories, waits, progress) =
            (Memories::new(Memory::new(0)), Default::default(), Default::default());
        let mut core = Core { registers, memories, waits, progress, spaces: Vec::new() };
        core.run(&code, u64::MAX).unwrap();
        for (lane, &expected) in value.lanes.iter().enumerate() {
            let got = writes
                .iter()
                .rfold(0, |high, write| high << 32 | u128::from(core.registers.read(write.location, lane)));
            assert_eq!(got, expected, "seed {seed}, lane {lane}: {log:#?}");
        }
    }
}
