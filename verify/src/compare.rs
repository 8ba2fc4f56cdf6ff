//! Runs an instance before and after its rewrite, and tells whether the second refines the first.

use crate::Scene;
use crate::instance::{GLOBAL, Instance};
use crate::values::{Range, near_multiple, random_value};
use fastrand::Rng;
use std::collections::HashSet;
use tinsel_engine::mir::{BlockId, Function, Operand, Reg};
use tinsel_engine::tables::semantics::{Failure, Problem};
use tinsel_engine::tables::{Opcode, PhysReg, Pure, Rule, Tables, Traits, Ty, op};
use tinsel_sim::{Effect, Fault, Interpreter, Memory, Place, Value, Wave, Word, fraction_bits};

/// Enough lanes to tell one's own value from a neighbour's, with one to spare for being inactive.
const LANES: u32 = 3;

/// What one run showed.
pub enum Outcome {
    Agrees,
    /// The original has no meaning for these values, so anything may replace it.
    Meaningless,
    /// This instruction has no semantics to run.
    Opaque(Opcode),
    /// The two differ, as the text says.
    Differs(String),
}

/// An instance, its rewritten form, and what to run them with.
pub struct Comparison<'a, 't> {
    pub tables: &'t Tables,
    pub rule: &'t Rule,
    pub before: &'a Instance,
    pub after: &'a Function,
    pub range: Range,
    /// How many lanes a whole wave has.
    pub wave_size: u32,
    /// Whether the result is target code, which knows no poison.
    pub selects: bool,
    pub scene: &'t Scene<'t>,
}

/// Whether what `opcode` gives in inactive lanes matters too.
pub fn counts_inactive_lanes(opcode: Opcode) -> bool {
    opcode == op::G_LANE_MERGE
}

/// The registers that no rule may use as scratch.
pub fn lasting_state(tables: &Tables) -> impl Iterator<Item = PhysReg> {
    let model = &tables.semantics.get().model;
    model.initial.iter().map(|entry| entry.0).chain(model.active_lanes)
}

fn show(values: &[Value]) -> String {
    let run = |same: &[Value]| match same.len() {
        1 => same[0].to_string(),
        lanes => format!("{} ({lanes} lanes)", same[0]),
    };
    values.chunk_by(PartialEq::eq).map(run).collect::<Vec<_>>().join(", ")
}

fn poison(width: u32) -> Value {
    Value::from_fn(width, |_, _| Word { poison: u128::MAX, ..Word::default() })
}

/// Whether two lanes stored to bytes that partly overlap. Who wins then depends on how the store is cut up.
fn lanes_race(wave: &Wave) -> bool {
    let stores = || {
        wave.log.iter().filter_map(|effect| match *effect {
            Effect::Store { lane, place, bytes } => Some((lane, place, bytes)),
            _ => None,
        })
    };
    stores().any(|(lane, place, bytes)| {
        stores().any(|(other_lane, other, _)| {
            lane != other_lane
                && place.space == other.space
                && (1..bytes).contains(&other.address.wrapping_sub(place.address))
        })
    })
}

impl<'t> Comparison<'_, 't> {
    /// Runs both from `start`.
    pub fn run(&self, start: Wave<'t>, interpreter: &mut Interpreter<'t>) -> Outcome {
        let (mut old, mut new) = (start.clone(), start.clone());
        old.spreads_poison = true;
        let old_jump = match self.execute(interpreter, &self.before.function, &mut old) {
            Ok(jump) if !lanes_race(&old) => jump,
            _ => return Outcome::Meaningless,
        };
        let new_jump = self.execute(interpreter, self.after, &mut new);
        let opaque = |effect: &Effect| if let Effect::Opaque(opcode) = effect { Some(*opcode) } else { None };
        if let Some(opcode) = old.log.iter().chain(&new.log).find_map(opaque) {
            return Outcome::Opaque(opcode);
        }
        let difference = match new_jump {
            // The interpreter's own limit says nothing against the rule.
            Err(Fault::Semantics(Failure { problem: Problem::TooWide(_), .. })) => {
                return Outcome::Meaningless;
            }
            Err(fault) => Some(format!("the result stops: {fault}")),
            Ok(jump) if jump != old_jump => Some("they branch differently".into()),
            Ok(_) => self
                .result_difference(&old, &new, start.active())
                .or_else(|| self.effect_difference(&old, &new)),
        };
        let is_poison = |&reg: &Reg| old.get(reg).iter().all(Value::has_poison);
        match difference {
            Some(difference) => Outcome::Differs(format!("{}{difference}", self.describe(&start))),
            None if !self.before.outputs.is_empty() && self.before.outputs.iter().all(is_poison) => {
                Outcome::Meaningless
            }
            None => Outcome::Agrees,
        }
    }

    /// A few lanes, unless the root handles a mask as a number: then one for each of its bits.
    fn lanes(&self) -> u32 {
        let (function, root) = (&self.before.function, self.before.root);
        let handles_mask =
            self.tables[function[root].opcode()].traits.intersects(Traits::WAVE_STATE | Traits::PROLOGUE);
        let sizes =
            function.operands(root).iter().filter_map(|operand| Some(function[operand.reg()?].ty.bits()));
        sizes.filter(|_| handles_mask).max().unwrap_or(LANES).clamp(LANES, 64)
    }

    fn writes_physical_register(&self) -> bool {
        let mut results = self.after.all_insts().flat_map(|inst| self.after.results(inst));
        results.any(|result| matches!(result, Operand::Phys { .. }))
    }

    /// A wave as the scene has it, without inputs.
    pub fn blank_wave(&self, lanes: u32, rng: &mut Rng) -> Wave<'t> {
        let mut wave = Wave::new(self.tables, lanes, rng.u64(..));
        for &(register, value) in &self.scene.setting.registers {
            wave.set_physical(register, &[Value::signed(self.tables.register_bits(register), value)]);
        }
        wave.addresses.extend(self.scene.fixed_address().map(|address| (GLOBAL.into(), address)));
        wave
    }

    /// A wave with edge and random values in the inputs, now and then poison.
    pub fn random_wave(&self, rng: &mut Rng) -> Wave<'t> {
        // A mask in a physical register may be too short for the last lanes, and a permute may reach for any.
        let crosses_lanes =
            self.tables[self.before.function[self.before.root].opcode()].traits.contains(Traits::CONVERGENT);
        let is_whole = (crosses_lanes || self.writes_physical_register()) && rng.u8(..4) == 0;
        let lanes = if is_whole { self.wave_size } else { self.lanes() };
        let mut wave = self.blank_wave(lanes, rng);
        // A compare-and-swap would never meet its expected value in junk.
        if rng.u8(..3) == 0 {
            wave.memory = Memory::zeroed();
        }
        wave.set_active(rng.u64(1..=u64::MAX >> (64 - lanes)));
        // One lane without a meaning spoils a run, so in half the runs all are alike.
        let lanes_differ = rng.bool();
        let mut previous: Option<Value> = None;

        for input in &self.before.inputs {
            let held_in = self.before.function[input.reg].ty.bits();
            let count = if lanes_differ && !input.uniform { lanes } else { 1 };
            let mut draw = |_| {
                let again =
                    previous.clone().filter(|value| value.width() == input.ty.bits() && rng.u8(..8) == 0);
                let value = again.unwrap_or_else(|| random_value(self.tables, input.ty, self.range, rng));
                previous.insert(value).slice(0, held_in)
            };
            let mut values: Vec<Value> = (0..count).map(&mut draw).collect();
            if rng.u8(..32) == 0 {
                let element = held_in / input.ty.lanes();
                let at = element * rng.u32(..input.ty.lanes());
                values.iter_mut().for_each(|value| *value = value.with(at, &poison(element)));
            }
            wave.set(input.reg, &values);
        }
        if self.range == Range::Any && rng.bool() {
            self.make_multiple(&mut wave, rng);
        } else if self.range == Range::Floats && rng.u8(..4) == 0 {
            self.approach_constant(&mut wave, rng);
        }
        wave
    }

    /// Puts an input near a constant of the result, which may be a limit that it is compared with.
    fn approach_constant(&self, wave: &mut Wave, rng: &mut Rng) -> Option<()> {
        let (function, input) = (self.after, rng.choice(&self.before.inputs)?);
        let bits = Some(input.ty.bits()).filter(|bits| (16..=64).contains(bits))?;
        let constant = |inst| match *function.inputs(inst) {
            [Operand::Int { value, bits: size }] if size == bits && value != 0 => Some(value),
            _ => None,
        };
        let constant = rng.choice(function.all_insts().filter_map(constant).collect::<Vec<_>>())?;
        // The same float, or one a few places or a binade away.
        let reach = [0, 2, bits * 3 / 4, bits * 3 / 4][rng.usize(..4)];
        let mut near = |_| Value::signed(bits, constant.wrapping_add(rng.i64(-1 << reach..=1 << reach) / 2));
        let count = if input.uniform { 1 } else { wave.lanes() };
        wave.set(input.reg, &(0..count).map(&mut near).collect::<Vec<_>>());
        Some(())
    }

    /// Puts the first input next to a multiple of the root's last operand, where a quotient is hardest to get right.
    fn make_multiple(&self, wave: &mut Wave, rng: &mut Rng) -> Option<()> {
        let (function, first) = (&self.before.function, self.before.inputs.first()?);
        let last = function.operands(self.before.root).last()?.reg().filter(|&reg| reg != first.reg)?;
        let bits =
            Some(first.ty.bits()).filter(|bits| first.ty == function[last].ty && (2..=128).contains(bits))?;
        let constant = function.inputs(function[last].def()?).first().and_then(|operand| operand.number());
        let step = constant.map(|it| Value::signed(bits, it)).or_else(|| wave.get(last).first().cloned())?;
        let value = near_multiple(step.low().known()?, bits, rng)?;
        wave.set(first.reg, &[Value::new(bits, value)]);
        Some(())
    }

    /// Runs the entry block, and gives the block that it jumps to.
    fn execute(
        &self,
        interpreter: &mut Interpreter<'t>,
        function: &Function,
        wave: &mut Wave,
    ) -> Result<Option<BlockId>, Fault> {
        for inst in function.insts(function.layout[0]).filter(|inst| !self.before.scaffolding.contains(inst))
        {
            if let Some(target) = interpreter.step(function, inst, wave)? {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }

    fn result_difference(&self, old: &Wave, new: &Wave, active: u64) -> Option<String> {
        let opcode = self.before.function[self.before.root].opcode();
        let lanes = if counts_inactive_lanes(opcode) { u64::MAX } else { active };
        let is_float = self.tables[opcode].traits.contains(Traits::FLOAT);
        self.before.outputs.iter().find_map(|&reg| {
            let (expected, found, ty) = (old.get(reg), new.get(reg), self.before.function[reg].ty);
            let agrees = |lane: usize| {
                found.get(lane).is_some_and(|found| {
                    let found = &if self.selects { found.frozen() } else { found.clone() };
                    let expected = &expected[lane];
                    found.refines(expected) || is_float && self.is_close(found, expected, ty)
                })
            };
            let lane = (0..expected.len()).find(|&lane| lanes >> lane & 1 == 1 && !agrees(lane))?;
            Some(format!(
                "%{} differs in lane {lane}\n  expected {}\n  found    {}",
                reg.0,
                show(expected),
                show(found)
            ))
        })
    }

    /// Whether each float in `found` is as near as the rule promises. Any NaN is as good as another.
    fn is_close(&self, found: &Value, expected: &Value, ty: Ty) -> bool {
        let bits = ty.element_bits();
        if !matches!(bits, 16 | 32 | 64) {
            return false;
        }
        let precision = fraction_bits(bits) as i32;
        let as_double = |raw: u128| f64::from_bits(Pure::DoubleBits.apply(&[raw as i64, bits.into()]) as u64);
        // Neighbouring floats are neighbouring numbers here, across zero too.
        let ordinal = |raw: u128| {
            if raw >> (bits - 1) == 1 { (1 << (bits - 1)) - 1 - raw as i128 } else { raw as i128 }
        };
        (0..ty.lanes()).all(|lane| {
            let (found, expected) = (found.word(lane * bits, bits), expected.word(lane * bits, bits));
            let Some((a, b)) = found.known().zip(expected.known()) else { return found.refines(expected) };
            let tolerance = self.rule.tolerance;
            let is_near = |a, b| ordinal(a).abs_diff(ordinal(b)) <= tolerance.relative.into();
            match (as_double(a), as_double(b)) {
                (x, y) if x.is_nan() || y.is_nan() => x.is_nan() && y.is_nan(),
                (x, y) if (x - y).abs() < f64::from(tolerance.absolute) * 0.5f64.powi(precision) => true,
                _ if is_near(a, b) => true,
                // A zero may have been flushed from just below the least normal number.
                (0.0, _) if tolerance.relative > 0 => is_near(a | ((1 << precision) - 1), b),
                (_, 0.0) if tolerance.relative > 0 => is_near(a, b | ((1 << precision) - 1)),
                _ => false,
            }
        })
    }

    fn effect_difference(&self, old: &Wave, new: &Wave) -> Option<String> {
        if let Some(place) = new.memory.difference(&old.memory) {
            return Some(format!("memory differs at {:#x} in address space {}", place.address, place.space));
        }
        if let Some(place) = self.words_read(new).difference(&self.words_read(old)).min() {
            return Some(format!(
                "the result also reads {:#x} in address space {}",
                place.address, place.space
            ));
        }
        let events = |wave: &Wave| {
            wave.log
                .iter()
                .filter(|effect| matches!(effect, Effect::Event { .. }))
                .cloned()
                .collect::<Vec<_>>()
        };
        if events(old) != events(new) {
            return Some(format!("expected the events {:?}, and found {:?}", events(old), events(new)));
        }
        let changed = lasting_state(self.tables)
            .find(|&register| !new.physical(register)[0].refines(&old.physical(register)[0]))?;
        Some(format!("they leave different values in ${}", self.tables.register_name(changed)))
    }

    /// The aligned words that a run has read from. The rest of such a word is always safe to read.
    fn words_read(&self, wave: &Wave) -> HashSet<Place> {
        let within_word = u64::from(self.tables.target.word_bits / 8).max(1) - 1;
        let words = |effect: &Effect| match *effect {
            Effect::Load { place, bytes, .. } => (0..bytes)
                .map(|byte| Place { address: place.address.wrapping_add(byte) & !within_word, ..place })
                .collect(),
            _ => Vec::new(),
        };
        wave.log.iter().flat_map(words).collect()
    }

    fn describe(&self, start: &Wave) -> String {
        let inputs = self
            .before
            .inputs
            .iter()
            .map(|input| format!("  %{} = {}\n", input.reg.0, show(start.get(input.reg))));
        format!(
            "with the lanes {:#x} active, and in each lane\n{}",
            start.active(),
            inputs.collect::<String>()
        )
    }
}
