//! Tries one instance of a rule: has the engine rewrite it, and then proves the rule or compares the two sides.

use crate::choices::Choices;
use crate::compare::{Comparison, Outcome};
use crate::instance::{self, Banking, Instance};
use crate::proof::{Circumstances, Proof, Prover, Solver, Visit, Witness};
use crate::shape::{Arm, Shape};
use crate::values::Range;
use crate::{Edit, Effort, Scene, Verdict};
use fastrand::Rng;
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};
use tinsel_engine::mir::{self, Function, InstId, Reg};
use tinsel_engine::tables::{
    Action, InstFlags, Matcher, Opcode, Rule, RuleSetId, Subtarget, Tables, Test, Traits, Ty,
};
use tinsel_engine::{Context, Engine, Match, Refusal, Stage};
use tinsel_sim::Interpreter;

/// The score of an instance that is well formed, and of one that can occur where the rule runs.
const WELL_FORMED: usize = 100;
pub const REACHABLE: usize = 200;
/// How often an instance must agree although it is proved: only runs see what the engine has built.
const RUNS_BEFORE_PROOF: usize = 2;

pub const MEANINGLESS: &str = "its pattern has no meaning on any value tried";

/// One rule to try, through one arm of an operand pattern if that is what is being tried.
#[derive(Clone, Copy)]
pub struct Subject<'t> {
    pub set: RuleSetId,
    pub opcode: Opcode,
    pub matcher: &'t Matcher,
    pub rule: &'t Rule,
    pub arm: Option<Arm>,
}

/// A subject on one chip, in one scene.
pub struct Trial<'a, 't> {
    pub engine: &'t Engine<'t>,
    pub subtarget: &'t Subtarget,
    pub scene: &'t Scene<'t>,
    pub subject: Subject<'t>,
    /// Whether instances must be ones that the description's other rules let through to this one.
    pub realistic: bool,
    pub effort: Effort,
    pub edit: Option<Edit<'t>>,
    pub interpreter: &'a mut Interpreter<'t>,
}

/// An instance as the rule found it, and what the rule made of it.
pub struct Rewritten {
    before: Instance,
    after: Function,
    /// The value of `$to`, if no other rule is to give that.
    any_type: Ty,
    /// A hash of all that a proof takes from the instance.
    pub outline: u64,
}

impl Rewritten {
    /// The types that the rule left open, each once, from the widest. Pointers have no other widths.
    pub fn open_types(&self) -> Vec<Ty> {
        let mut types = self.before.open_types.clone();
        types.retain(|ty| ty.element().is_scalar());
        types.sort_by_key(|ty| std::cmp::Reverse((ty.bits(), ty.raw())));
        types.dedup();
        types
    }
}

/// How far an instance got.
pub enum Attempt {
    Short(usize),
    /// The engine refused it or built something ill formed, at this score.
    Failed(Verdict, usize),
    Rewritten(Box<Rewritten>),
}

/// What one instance has shown.
pub struct Judged {
    pub verdict: Verdict,
    /// Why a proof failed.
    pub doubt: Option<String>,
    pub uses_floats: bool,
    /// Whether an instruction has no semantics, so that other values would show no more.
    pub is_opaque: bool,
    /// How much work the solver did.
    pub work: u64,
}

fn refused(reason: Refusal) -> Attempt {
    Attempt::Failed(Verdict::Unchecked(reason.to_string()), REACHABLE)
}

impl<'t> Trial<'_, 't> {
    fn tables(&self) -> &'t Tables {
        self.engine.tables()
    }

    /// Builds an instance of `shape`, and applies the rule to it.
    pub fn attempt(&self, shape: &Shape, choices: &mut Choices) -> Attempt {
        let (tables, Subject { set, opcode, .. }) = (self.tables(), self.subject);
        let banking = match set {
            RuleSetId::SELECT if self.realistic => Banking::ByStage,
            RuleSetId::SELECT => Banking::Direct,
            _ => Banking::None,
        };
        let Some(mut instance) = instance::build(tables, shape, banking, choices) else {
            return Attempt::Short(0);
        };
        instance.function.info.target = self.scene.setting.info.clone();
        if let Err(error) = mir::verify(&instance.function, tables, self.subtarget) {
            return Attempt::Short((error.line as usize).min(WELL_FORMED));
        }
        if banking == Banking::None && set != RuleSetId::COMBINE && choices.at((0, 0, "uniform")).u8(..3) == 0
        {
            instance.inputs.iter_mut().for_each(|input| input.uniform = true);
            (0..instance.function.reg_count() as u32)
                .for_each(|reg| instance.function[Reg(reg)].uniform = true);
        }
        if banking == Banking::ByStage {
            let mut cx = self.site().open(&mut instance.function);
            let first_new = cx.function.inst_count();
            let is_legal = cx.run(Stage::Legalize, false).is_ok() && cx.function.inst_count() == first_new;
            // Without combining, a uniform load would get a new result, to be read back into its own.
            if !is_legal || cx.run(Stage::Banks, true).is_err() {
                return Attempt::Short(WELL_FORMED);
            }
            if cx.function[instance.root].is_erased() || cx.function[instance.root].opcode() != opcode {
                // A constant is built again for each user, and a transfer only by this stage.
                let Some(root) =
                    cx.function.all_insts().filter(|&inst| cx.function[inst].opcode() == opcode).last()
                else {
                    return Attempt::Short(WELL_FORMED + 1);
                };
                instance.root = root;
            }
        }
        if banking == Banking::Direct {
            let mut cx = self.site().open(&mut instance.function);
            let insts: Vec<InstId> = cx.function.all_insts().collect();
            let is_illegal = |inst: InstId| {
                let has_rules =
                    self.engine.matcher(RuleSetId::LEGALIZE, cx.function[inst].opcode()).is_some();
                has_rules
                    && !matches!(cx.find(RuleSetId::LEGALIZE, inst), Ok(Some(found)) if found.rule.action == Action::Keep)
            };
            if insts.into_iter().any(is_illegal) {
                return Attempt::Short(WELL_FORMED);
            }
            cx.widen_booleans();
            if cx.function[instance.root].opcode() != opcode {
                return Attempt::Short(WELL_FORMED);
            }
        }
        let any_type = Ty::scalar([8, 16, 32, 64, 128][choices.at((0, 0, "to")).usize(..5)]);
        self.rewrite(instance, any_type).map_or_else(|short| short, |both| Attempt::Rewritten(Box::new(both)))
    }

    fn site(&self) -> Site<'t> {
        let Trial { engine, subtarget, scene, subject, realistic, .. } = *self;
        Site { engine, subtarget, scene, subject, realistic }
    }

    fn rewrite(&self, before: Instance, any_type: Ty) -> Result<Rewritten, Attempt> {
        let (selects, mut after) = (self.subject.set == RuleSetId::SELECT, before.function.clone());
        let mut cx = self.site().open(&mut after);
        let (found, argument) = self.site().find(&mut cx, before.root, any_type)?;
        let mut outline = FxHasher::default();
        (argument, before.outline()).hash(&mut outline);
        each_rule(&cx, found, &mut |rule| std::ptr::hash(rule, &mut outline));

        let first_new = cx.function.inst_count();
        let fault = match cx.apply(found, before.root) {
            // In the selector, what stops a rule is an operand that does not fit.
            Err(reason) if selects && self.realistic => Some(reason.to_string()),
            Err(reason) => return Err(refused(reason)),
            Ok(_) => {
                let mut built = (first_new..cx.function.inst_count()).map(InstId::new).filter(|_| selects);
                let misfit =
                    built.try_for_each(|inst| cx.constrain(inst)).err().map(|reason| reason.to_string());
                misfit.or_else(|| {
                    Some(mir::verify(cx.function, self.tables(), self.subtarget).err()?.to_string())
                })
            }
        };
        // A loop would run it for one value of an operand at a time, as in an instance where that is uniform.
        if !cx.waterfalls.is_empty() {
            return Err(Attempt::Short(WELL_FORMED));
        }
        match fault {
            None => Ok(Rewritten { before, after, any_type, outline: outline.finish() }),
            Some(fault) if self.realistic => {
                let how = self.report(&before, &after, &format!("the result is not well formed: {fault}"));
                Err(Attempt::Failed(Verdict::Wrong(how), 0))
            }
            // Nothing in this description applies the rule to such types, and it need not suit them.
            Some(_) => Err(Attempt::Short(REACHABLE + self.subject.rule.tests.len())),
        }
    }

    /// Runs the two sides of `both`, and proves the rule at its types if there is a `solver`.
    /// Where another instance has made that hopeless, the solver only glances at this one.
    pub fn judge(
        &mut self,
        shape: &Shape,
        both: &Rewritten,
        solver: Option<&Solver>,
        is_hopeless: bool,
        rng: &mut Rng,
    ) -> Judged {
        let (range, tolerance) = (self.range(shape), self.subject.rule.tolerance);
        // A long sequence has more ways to go wrong.
        let length = both.after.inst_count() - both.before.function.inst_count();
        let weight = 1 + length.min(60) / 3;
        // Few floats are at an edge of rounding, and no proof would make up for missing them.
        let mut runs = 0..self.effort.runs * weight * if range == Range::Floats { 3 } else { 1 };
        let verdict = self.test(both, range, &mut runs, RUNS_BEFORE_PROOF * weight, rng);
        let is_opaque = matches!(&verdict, Verdict::Unchecked(reason) if reason != MEANINGLESS);
        let mut judged = Judged { verdict, is_opaque, doubt: None, uses_floats: false, work: 0 };
        match solver {
            _ if judged.verdict != Verdict::Tested => {}
            None => {}
            Some(_) if self.edit.is_none() && (tolerance.relative > 0 || tolerance.absolute > 0) => {
                (judged.uses_floats, judged.doubt) =
                    (true, Some("it is an approximation, held to its tolerance".into()));
            }
            Some(solver) => match self.prove(both, solver, is_hopeless, &mut judged) {
                Proof::Holds => judged.verdict = Verdict::Proved,
                Proof::Open(reason) => judged.doubt = Some(reason),
                Proof::Doubted(..) if matches!(range, Range::Exact | Range::Moderate) => {
                    judged.doubt = Some("its fast-math flags allow another rounding".into());
                }
                Proof::Doubted(witness, reason) => match self.confirm(*witness, both.any_type, rng) {
                    Some(how) => judged.verdict = Verdict::Wrong(how),
                    None => judged.doubt = Some(reason.into()),
                },
            },
        }
        if judged.verdict == Verdict::Tested {
            judged.verdict = self.test(both, range, &mut runs, usize::MAX, rng).max(Verdict::Tested);
        }
        judged
    }

    /// Compares the two sides once for each of `runs`, or until they have agreed `enough` times.
    fn test(
        &mut self,
        both: &Rewritten,
        range: Range,
        runs: &mut impl Iterator<Item = usize>,
        enough: usize,
        rng: &mut Rng,
    ) -> Verdict {
        let (comparison, mut agreed) = (self.comparison(both, range), 0);
        while agreed < enough && runs.next().is_some() {
            match comparison.run(comparison.random_wave(rng), self.interpreter) {
                Outcome::Agrees => agreed += 1,
                Outcome::Meaningless => {}
                Outcome::Opaque(opcode) => {
                    return Verdict::Unchecked(format!("{} has no semantics", self.tables()[opcode].name));
                }
                Outcome::Differs(how) => return Verdict::Wrong(self.report(&both.before, &both.after, &how)),
            }
        }
        if agreed > 0 { Verdict::Tested } else { Verdict::Unchecked(MEANINGLESS.into()) }
    }

    fn prove(&mut self, both: &Rewritten, solver: &Solver, is_hopeless: bool, judged: &mut Judged) -> Proof {
        let (site, instance) = (self.site(), &both.before);
        let circumstances = Circumstances {
            outputs: &instance.outputs,
            selects: self.subject.set == RuleSetId::SELECT,
            scene: self.scene,
            lanes: self.wave_size(),
        };
        let edit = self.edit;
        let rematch = |visit: &mut Visit| {
            let mut function = instance.function.clone();
            let mut cx = site.open(&mut function);
            if let Ok((found, _)) = site.find(&mut cx, instance.root, both.any_type) {
                visit(&mut cx, found, edit);
            }
        };
        let interpreter = &mut *self.interpreter;
        let mut prover = Prover {
            solver,
            interpreter,
            instance,
            circumstances,
            rematch: &rematch,
            uses_floats: false,
            work: 0,
        };
        let proof = prover.prove(is_hopeless);
        (judged.uses_floats, judged.work) = (prover.uses_floats, prover.work);
        proof
    }

    /// What goes wrong when the engine rewrites the instance of `witness`, and both sides run on its values.
    fn confirm(&mut self, witness: Witness, any_type: Ty, rng: &mut Rng) -> Option<String> {
        mir::verify(&witness.instance.function, self.tables(), self.subtarget).ok()?;
        let both = match self.rewrite(witness.instance.clone(), any_type) {
            Ok(both) => both,
            Err(Attempt::Failed(Verdict::Wrong(how), _)) => return Some(how),
            Err(_) => return None,
        };
        let comparison = self.comparison(&both, Range::Any);
        // The model also chose undefined bits, for which these runs have their own junk.
        (0..self.effort.runs).find_map(|_| {
            let mut start = comparison.blank_wave(witness.lanes, rng);
            witness.set_up(&mut start);
            let Outcome::Differs(how) = comparison.run(start, self.interpreter) else { return None };
            Some(self.report(&both.before, &both.after, &how))
        })
    }

    /// How many lanes a whole wave has: one for each bit of a mask.
    fn wave_size(&self) -> u32 {
        let tables = self.tables();
        let mask_class =
            tables.lane_mask_bank().and_then(|bank| tables.default_class(self.subtarget, bank, 1));
        mask_class.map_or(1, |class| tables[class].bits)
    }

    /// Which values the rule answers for.
    fn range(&self, shape: &Shape) -> Range {
        let having = |names: [&str; 2]| {
            let flags = names.into_iter().filter_map(InstFlags::named).collect::<InstFlags>();
            shape.nodes.iter().filter(|node| node.flags.intersects(flags)).count()
        };
        match shape.nodes.iter().any(|node| self.tables()[node.opcode].traits.contains(Traits::FLOAT)) {
            // Two operations may become one only if both allow it.
            _ if having(["contract", "reassoc"]) > 1 && self.subject.rule.tolerance.relative == 0 => {
                Range::Exact
            }
            _ if having(["afn", "arcp"]) > 0 || self.subject.rule.tolerance.absolute > 0 => Range::Moderate,
            true => Range::Floats,
            false => Range::Any,
        }
    }

    fn comparison<'b>(&self, both: &'b Rewritten, range: Range) -> Comparison<'b, 't> {
        let (tables, Subject { rule, set, .. }) = (self.tables(), self.subject);
        let (before, after, selects) = (&both.before, &both.after, set == RuleSetId::SELECT);
        Comparison {
            tables,
            rule,
            before,
            after,
            range,
            selects,
            wave_size: self.wave_size(),
            scene: self.scene,
        }
    }

    fn report(&self, before: &Instance, after: &Function, how: &str) -> String {
        let tables = self.tables();
        let listing = |function: &Function| -> String {
            let code = function.all_insts().filter(|inst| !before.scaffolding.contains(inst));
            code.map(|inst| format!("  {}\n", mir::display_inst(function, tables, inst))).collect()
        };
        let set =
            |&(register, value): &(_, i64)| format!(" with ${} = {value:#x}", tables.register_name(register));
        let registers: String = self.scene.setting.registers.iter().map(set).collect();
        let (chip, before, after) =
            (&tables[self.subtarget.chip()].name, listing(&before.function), listing(after));
        format!("on {chip}{registers} it turns\n{before}into\n{after}and {how}")
    }
}

/// All that matching a subject depends on.
#[derive(Clone, Copy)]
struct Site<'t> {
    engine: &'t Engine<'t>,
    subtarget: &'t Subtarget,
    scene: &'t Scene<'t>,
    subject: Subject<'t>,
    realistic: bool,
}

impl<'t> Site<'t> {
    fn open<'c>(self, function: &'c mut Function) -> Context<'c>
    where
        't: 'c,
    {
        let mut cx = Context::new(self.engine, self.subtarget, function);
        cx.module = self.scene.module.as_ref();
        cx
    }

    /// Matches the rule on `root`, and gives the value of `$to` too: `any_type`, if no other rule is to give that.
    fn find<'c>(self, cx: &mut Context<'c>, root: InstId, any_type: Ty) -> Result<(Match<'c>, i64), Attempt>
    where
        't: 'c,
    {
        let Subject { set, matcher, rule, arm, .. } = self.subject;
        cx.enter(if set == RuleSetId::SELECT { Stage::Select } else { Stage::Legalize });
        let argument = match set {
            RuleSetId::COMBINE | RuleSetId::SELECT | RuleSetId::LEGALIZE | RuleSetId::BANKS => 0,
            _ if self.realistic => self.argument_from_caller(cx, root).ok_or(Attempt::Short(WELL_FORMED))?,
            _ => any_type.raw(),
        };
        let position = |test: &Test| rule.tests.iter().position(|each| std::ptr::eq(each, test)).unwrap_or(0);
        let mut found = cx
            .try_rule(matcher, rule, root, argument)
            .map_err(refused)?
            .map_err(|test| Attempt::Short(REACHABLE + position(test)))?;
        let all_passed = || Attempt::Short(REACHABLE + rule.tests.len());
        if matches!(set, RuleSetId::LEGALIZE | RuleSetId::BANKS) {
            // An arm counts on those before it.
            let first = cx.find(set, root).map_err(refused)?;
            found = first.filter(|first| std::ptr::eq(first.rule, rule)).ok_or_else(all_passed)?;
        }
        let mut has_arm = arm.is_none();
        if let Some((pattern, index)) = arm {
            let wanted = cx.tables[pattern].matcher.get().rules[index].get();
            each_rule(cx, found, &mut |used| has_arm |= std::ptr::eq(used, wanted));
        }
        if has_arm { Ok((found, argument)) } else { Err(all_passed()) }
    }

    /// The value of `$to`, if a `legalize` or `banks` arm hands `root` to the rule's set.
    fn argument_from_caller(self, cx: &mut Context, root: InstId) -> Option<i64> {
        let mut found = cx.find(RuleSetId::LEGALIZE, root).ok()??;
        if found.rule.action == Action::Keep {
            found = cx.find(RuleSetId::BANKS, root).ok()??;
        }
        match &found.rule.action {
            Action::Apply(set, argument) if *set == self.subject.set => {
                Some(cx.argument_of(found, argument).unwrap_or(0))
            }
            _ => None,
        }
    }
}

/// Visits the rule of `found`, and each arm that it went through.
fn each_rule<'c>(cx: &Context<'c>, found: Match<'c>, visit: &mut impl FnMut(&Rule)) {
    visit(found.rule);
    cx.arms_of(found).for_each(|inner| each_rule(cx, inner, visit));
}
