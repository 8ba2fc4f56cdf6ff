//! Runs both sides of a rule on formulas, and says in one formula that the result does not refine the pattern.

use super::Obstacle;
use super::pattern::{Facts, Frame, Holder, Number, Pattern, splat};
use super::replacement::Replacement;
use super::term::Term;
use super::trace::{Byte, Trace};
use super::word::{Formula, side_by_side};
use crate::compare::{counts_inactive_lanes, lasting_state};
use crate::instance::GLOBAL;
use crate::{Edit, Scene};
use tinsel_engine::mir::{Function, InstId, Reg};
use tinsel_engine::tables::{Traits, Ty};
use tinsel_sim::{Bits, Effect, Fault, Interpreter, Wave};

/// That a rule is wrong, and the variables that would show how.
pub struct Claim {
    pub goal: Term,
    pub lanes: u32,
    pub active: Term,
    /// The registers that the pattern takes from outside, with a value for each lane.
    pub inputs: Vec<(Reg, Vec<Bits<Formula>>)>,
    pub numbers: Vec<Number>,
    pub facts: Vec<(Reg, Facts)>,
    pub loads: Vec<Byte>,
    pub instructions: Vec<InstId>,
    pub uses_floats: bool,
}

/// Both sides, in one function.
struct Sides<'a, 'c> {
    pattern: Pattern<'a, 'c>,
    root: InstId,
    outputs: &'a [Reg],
    replacement: Vec<InstId>,
    /// What a trusted rule builds, whose bits then stand for the pattern's.
    trusted: Option<Vec<InstId>>,
    presets: Vec<(Reg, Bits<Formula>)>,
    /// That the result is well formed, and that any trusted rule matches.
    is_in_order: Term,
    /// Whether the result is target code, which knows no poison.
    selects: bool,
    scene: &'a Scene<'a>,
}

/// What a claim is made with, besides the match.
pub struct Circumstances<'a> {
    /// The results that are read.
    pub outputs: &'a [Reg],
    pub selects: bool,
    pub scene: &'a Scene<'a>,
    /// How many lanes a whole wave has.
    pub lanes: u32,
}

impl Claim {
    /// The claim for one lane, if no lane can tell that there are others, and else for a whole wave.
    pub fn new<'a, 'c>(
        mut pattern: Pattern<'a, 'c>,
        frame: &Frame<'c>,
        &Circumstances { outputs, selects, scene, lanes }: &Circumstances<'a>,
        edit: Option<Edit<'c>>,
        interpreter: &mut Interpreter,
    ) -> Result<Claim, Obstacle> {
        let built_since = |pattern: &Pattern, first: usize| -> Vec<InstId> {
            pattern.cx.function.all_insts().filter(|inst| inst.index() >= first).collect()
        };
        let (mut presets, mut is_in_order, mut trusted) = (Vec::new(), Term::truth(true), None);
        if let Some(Edit { edited, original }) = edit {
            let (first, other) = (pattern.cx.function.inst_count(), frame.with(edited, original));
            is_in_order = pattern.also_matches(frame, &other)?;
            presets = Replacement::build(&mut pattern, &other, selects)?.presets;
            trusted = Some(built_since(&pattern, first));
        }
        let first = pattern.cx.function.inst_count();
        let mut built = Replacement::build(&mut pattern, frame, selects)?;
        built.finish();
        presets.append(&mut built.presets);
        is_in_order = is_in_order & built.is_well_formed;
        let (root, replacement) = (frame.slots[&0], built_since(&pattern, first));
        let sides =
            Sides { pattern, root, outputs, replacement, trusted, presets, is_in_order, selects, scene };
        match sides.run(1, interpreter)? {
            (claim, false) => Ok(claim),
            _ => Ok(sides.run(lanes, interpreter)?.0),
        }
    }
}

/// Any value of type `ty`, in which each element may be poison.
fn any_value(ty: Ty, varies: bool) -> Bits<Formula> {
    let mut whole = Bits::default();
    for _ in 0..ty.lanes() {
        let is_poison = Term::fresh(1, varies);
        let word = |_, size| Formula { poison: is_poison.fill(size), ..Term::fresh(size, varies).into() };
        whole.append(&Bits::from_fn(ty.element_bits(), word));
    }
    whole
}

/// `expected` with the bits of `right`, which is known to refine it.
fn vouched(expected: &Bits<Formula>, right: &Bits<Formula>) -> Bits<Formula> {
    Bits::from_fn(expected.width(), |at, size| {
        let (expected, right) = (expected.word(at, size), right.word(at, size));
        Formula { bits: right.bits, poison: expected.poison | right.poison, ..expected }
    })
}

impl Sides<'_, '_> {
    fn function(&self) -> &Function {
        self.pattern.cx.function
    }

    fn inputs(&self, lanes: u32) -> Vec<(Reg, Vec<Bits<Formula>>)> {
        let (function, mut inputs) = (self.function(), Vec::<(Reg, _)>::new());
        let matched = &self.pattern.instructions;
        let is_inner = |reg: Reg| {
            matched.iter().any(|&inst| function.results(inst).iter().any(|it| it.reg() == Some(reg)))
        };
        for reg in matched.iter().flat_map(|&inst| function.inputs(inst)).filter_map(|operand| operand.reg())
        {
            if is_inner(reg)
                || inputs.iter().any(|it| it.0 == reg)
                || self.presets.iter().any(|it| it.0 == reg)
            {
                continue;
            }
            let info = &function[reg];
            let is_uniform = info.bank.map_or(info.uniform, |bank| self.pattern.cx.tables[bank].uniform);
            let values = match self.pattern.number_in(Holder::Constant(reg)) {
                Some(value) => vec![splat(value, info.ty.shape())],
                None => (0..if is_uniform { 1 } else { lanes })
                    .map(|_| any_value(info.ty.shape(), !is_uniform))
                    .collect(),
            };
            inputs.push((reg, values));
        }
        inputs
    }

    fn execute(
        &self,
        instructions: &[InstId],
        wave: &mut Wave<Formula>,
        interpreter: &mut Interpreter,
    ) -> Result<(), Obstacle> {
        for &inst in instructions {
            interpreter.step(self.function(), inst, wave).map_err(|fault| match fault {
                Fault::Semantics(_) => Obstacle::NeedsNumbers,
                fault => Obstacle::Unsupported(fault.to_string()),
            })?;
        }
        match wave.log.first() {
            Some(&Effect::Opaque(opcode)) => {
                Err(Obstacle::Unsupported(format!("{} has no semantics", wave.tables[opcode].name)))
            }
            _ => Ok(()),
        }
    }

    /// The claim for so many lanes, and whether those looked at each other.
    fn run(&self, lanes: u32, interpreter: &mut Interpreter) -> Result<(Claim, bool), Obstacle> {
        let (tables, Pattern { instructions, numbers, facts, .. }) = (self.pattern.cx.tables, &self.pattern);
        let mut old = Wave::<Formula>::with_memory(tables, lanes, 0, Trace::new(Vec::new()));
        // A whole wave's accesses are past the prover, but one lane's may depend on its number.
        old.is_any_lane =
            lanes == 1 && self.pattern.cx.traits(self.root).intersects(Traits::MAY_LOAD | Traits::MAY_STORE);
        if lanes > 1 {
            old.set_active_lanes(Term::fresh(lanes, false).into());
        }
        for &(register, value) in &self.scene.setting.registers {
            old.set_physical(register, &[Bits::signed(tables.register_bits(register), value)]);
        }
        old.addresses.extend(self.scene.fixed_address().map(|address| (GLOBAL.into(), address)));
        let (active, inputs) = (old.active_lanes().bits, self.inputs(lanes));
        inputs.iter().for_each(|(reg, values)| old.set(*reg, values));
        self.presets.iter().for_each(|(reg, value)| old.set(*reg, std::slice::from_ref(value)));

        // The instructions that the root reads stay, and the result may read them too.
        let inner: Vec<InstId> = instructions.iter().copied().filter(|&inst| inst != self.root).collect();
        old.spreads_poison = true;
        self.execute(&inner, &mut old, interpreter)?;
        let mut new = old.clone();
        new.spreads_poison = false;
        self.execute(&[self.root], &mut old, interpreter)?;
        new.memory = Trace::new(old.memory.loads.clone());
        new.memory.junk = 1 << 32;
        if let Some(instructions) = &self.trusted {
            let mut trusted = new.clone();
            self.execute(instructions, &mut trusted, interpreter)?;
            old.memory.require(trusted.memory.is_defined);
            for &reg in self.outputs {
                let pairs = old.get(reg).iter().zip(trusted.get(reg));
                let values: Vec<_> = pairs.map(|(expected, right)| vouched(expected, right)).collect();
                old.set(reg, &values);
            }
        }
        self.execute(&self.replacement, &mut new, interpreter)?;

        let mut assumed = self.pattern.matches & old.memory.is_defined & active.any();
        for (reg, facts) in facts {
            for (value, lane) in old.get(*reg).iter().zip(0..) {
                assumed = assumed & (!active.bit(lane) | facts.describe(value.low()));
            }
        }
        // A constant that the pattern also looks into is what that instruction gives.
        for number in numbers {
            if let Holder::Constant(reg) = number.holder {
                let held = old.get(reg)[0].low().bits;
                assumed = assumed & held.equals(number.value.zext(held.width()));
            }
        }
        let counts_all = counts_inactive_lanes(self.function()[self.root].opcode());
        let mut holds = self.is_in_order & new.memory.refines(&old.memory, tables.target.word_bits / 8);
        for &reg in self.outputs {
            holds = holds
                & Term::truth(new.get(reg).first().is_some_and(|it| it.width() >= old.get(reg)[0].width()));
            for ((expected, found), lane) in old.get(reg).iter().zip(new.get(reg)).zip(0..) {
                let found = if self.selects { found.frozen() } else { found.clone() };
                let counts = active.bit(lane) | Term::truth(counts_all);
                for (expected, found) in side_by_side(expected, &found) {
                    holds = holds & (!counts | found.assuming(counts).refines(expected.assuming(counts)));
                }
            }
        }
        for register in lasting_state(tables) {
            let (expected, found) = (old.physical(register), new.physical(register));
            holds =
                side_by_side(&expected[0], &found[0]).fold(holds, |all, (old, new)| all & new.refines(old));
        }
        let claim = Claim {
            goal: assumed & !holds,
            lanes,
            active,
            inputs,
            numbers: numbers.clone(),
            facts: facts.clone(),
            instructions: instructions.clone(),
            uses_floats: old.memory.uses_floats || new.memory.uses_floats,
            loads: old.memory.loads,
        };
        Ok((claim, counts_all || old.mixes_lanes || new.mixes_lanes))
    }
}
