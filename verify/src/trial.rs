//! Tries one rule: searches for instances that it matches, rewrites each, and compares the two sides.
//!
//! The search is a climb. An instance scores by how far it gets, from well formed through each of the
//! rule's tests, and a changed decision is kept unless the score falls.

use crate::choices::Choices;
use crate::compare::{Comparison, Outcome};
use crate::instance::{self, Banking, Instance};
use crate::shape::{Arm, Shape};
use crate::values::Range;
use crate::{Effort, Verdict};
use fastrand::Rng;
use tinsel_engine::mir::{self, Function, InstId, Reg};
use tinsel_engine::tables::{
    Action, Expr, InstFlags, Matcher, Opcode, Rule, RuleSetId, Subtarget, Tables, Test, Traits, Ty,
};
use tinsel_engine::{Context, Engine, Match, Setting, Stage};
use tinsel_sim::Interpreter;

/// How many changes a climb tries before it starts afresh.
const CLIMB: usize = 120;
/// The score of an instance that is well formed, and of one that can occur where the rule runs.
const WELL_FORMED: usize = 100;
const REACHABLE: usize = 200;

/// One rule to try, through one arm of an operand pattern if that is what is being tried.
#[derive(Clone, Copy)]
pub struct Subject<'t> {
    pub set: RuleSetId,
    pub opcode: Opcode,
    pub matcher: &'t Matcher,
    pub rule: &'t Rule,
    pub arm: Option<Arm>,
}

/// A subject on one chip.
pub struct Trial<'a, 't> {
    pub engine: &'t Engine<'t>,
    pub subtarget: &'t Subtarget,
    pub setting: &'a Setting,
    pub subject: Subject<'t>,
    /// Whether instances must be ones that the description's other rules let through to this one.
    pub realistic: bool,
    pub effort: Effort,
    pub interpreter: &'a mut Interpreter<'t>,
}

/// How far an instance got.
enum Attempt {
    Short(usize),
    Refused(String),
    /// The instance as the rule found it, and what the rule made of it.
    Rewritten(Box<(Instance, Function)>),
    Broken(String),
}

impl<'t> Trial<'_, 't> {
    fn tables(&self) -> &'t Tables {
        self.engine.tables()
    }

    /// Makes up to `climbs` climbs, until enough instances have been compared.
    pub fn run(&mut self, climbs: usize, rng: &mut Rng) -> Verdict {
        let (mut compared, mut obstacle) = (0, None);
        for _ in 0..climbs {
            let Subject { opcode, rule, arm, .. } = self.subject;
            let shape = self.with_chip_numbers(Shape::new(self.tables(), opcode, rule, arm, rng));
            let (mut best, mut best_score) = (Choices::new(rng.u64(..)), 0);
            let enough = (compared + self.effort.instances.div_ceil(3)).min(self.effort.instances);
            for _ in 0..CLIMB {
                let mut choices = best.varied(rng);
                let score = match self.attempt(&shape, &mut choices) {
                    Attempt::Short(score) => score,
                    Attempt::Broken(how) => return Verdict::Wrong(how),
                    Attempt::Refused(reason) => {
                        obstacle = Some(reason);
                        REACHABLE
                    }
                    Attempt::Rewritten(both) => match self.compare(&shape, &both.0, &both.1, rng) {
                        Some(Verdict::Tested) => {
                            compared += 1;
                            usize::MAX
                        }
                        Some(verdict) => return verdict,
                        None => usize::MAX - 1,
                    },
                };
                if score >= best_score {
                    (best, best_score) = (choices, score);
                }
                if compared == enough {
                    break;
                }
            }
            if compared == self.effort.instances {
                break;
            }
        }
        match obstacle {
            _ if compared > 0 => Verdict::Tested,
            Some(reason) => Verdict::Unchecked(reason),
            None => Verdict::Unmatched,
        }
    }

    fn with_chip_numbers(&self, mut shape: Shape) -> Shape {
        let fields = &self.tables()[self.subtarget.chip()].fields;
        let is_read = |field: usize| {
            shape.conditions.iter().any(|test| test.any(&|expr| *expr == Expr::ChipField(field as u16)))
        };
        let read: Vec<i64> =
            (0..fields.len()).filter(|&field| is_read(field)).map(|field| fields[field]).collect();
        shape.numbers.extend(read);
        shape
    }

    fn attempt(&self, shape: &Shape, choices: &mut Choices) -> Attempt {
        let (tables, Subject { set, opcode, .. }) = (self.tables(), self.subject);
        let banking = match set {
            RuleSetId::SELECT if self.realistic => Banking::ByStage,
            RuleSetId::SELECT => Banking::Direct,
            _ => Banking::None,
        };
        let Some(mut instance) = instance::build(tables, shape, banking, choices) else {
            return Attempt::Short(0);
        };
        instance.function.info.target = self.setting.info.clone();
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
            let mut cx = Context::new(self.engine, self.subtarget, &mut instance.function);
            let first_new = cx.function.inst_count();
            let is_legal = cx.run(Stage::Legalize, false).is_ok() && cx.function.inst_count() == first_new;
            if !is_legal || cx.run(Stage::Banks, false).is_err() {
                return Attempt::Short(WELL_FORMED);
            }
            if cx.function[instance.root].is_erased() || cx.function[instance.root].opcode != opcode {
                // A constant is built again for each user, and a transfer only by this stage.
                let Some(root) =
                    cx.function.all_insts().filter(|&inst| cx.function[inst].opcode == opcode).last()
                else {
                    return Attempt::Short(WELL_FORMED + 1);
                };
                instance.root = root;
            }
        }
        if banking == Banking::Direct {
            let mut cx = Context::new(self.engine, self.subtarget, &mut instance.function);
            let insts: Vec<InstId> = cx.function.all_insts().collect();
            let is_illegal = |inst: InstId| {
                let has_rules = self.engine.matcher(RuleSetId::LEGALIZE, cx.function[inst].opcode).is_some();
                has_rules
                    && !matches!(cx.find(RuleSetId::LEGALIZE, inst), Ok(Some(found)) if found.rule.action == Action::Keep)
            };
            if insts.into_iter().any(is_illegal) {
                return Attempt::Short(WELL_FORMED);
            }
            cx.widen_booleans();
            if cx.function[instance.root].opcode != opcode {
                return Attempt::Short(WELL_FORMED);
            }
        }
        let mut after = instance.function.clone();
        let wider = Ty::scalar([8, 16, 32, 64, 128][choices.at((0, 0, "to")).usize(..5)]);
        match self.rewrite(&mut Context::new(self.engine, self.subtarget, &mut after), instance.root, wider) {
            Err(Attempt::Broken(how)) => Attempt::Broken(self.report(&instance, &after, &how)),
            Err(short) => short,
            Ok(()) => Attempt::Rewritten(Box::new((instance, after))),
        }
    }

    /// Applies the rule to `root`, with `any_type` as `$to` if no other rule is to give that.
    fn rewrite<'c>(&self, cx: &mut Context<'c>, root: InstId, any_type: Ty) -> Result<(), Attempt>
    where
        't: 'c,
    {
        let Subject { set, matcher, rule, arm, .. } = self.subject;
        let refused = |reason: tinsel_engine::Refusal| Attempt::Refused(reason.to_string());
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
            found = cx
                .find(set, root)
                .map_err(refused)?
                .filter(|first| std::ptr::eq(first.rule, rule))
                .ok_or_else(all_passed)?;
        }
        if arm.is_some_and(|(pattern, index)| {
            !uses(cx, found, &self.tables()[pattern].matcher.get().rules[index])
        }) {
            return Err(all_passed());
        }

        let first_new = cx.function.inst_count();
        // In the selector, what stops a rule is an operand that does not fit.
        let broken = |reason: tinsel_engine::Refusal| {
            Attempt::Broken(format!("the result is not well formed: {reason}"))
        };
        cx.apply(found, root).map_err(|reason| {
            if set == RuleSetId::SELECT && self.realistic { broken(reason) } else { refused(reason) }
        })?;
        let mut built = (first_new..cx.function.inst_count()).map(InstId::new);
        let fits =
            built.try_for_each(|inst| if set == RuleSetId::SELECT { cx.constrain(inst) } else { Ok(()) });
        let fault = fits.err().map(|reason| reason.to_string());
        match fault.or_else(|| {
            mir::verify(cx.function, self.tables(), self.subtarget).err().map(|error| error.to_string())
        }) {
            None => Ok(()),
            Some(fault) if self.realistic => {
                Err(Attempt::Broken(format!("the result is not well formed: {fault}")))
            }
            // Nothing in this description applies the rule to such types, and it need not suit them.
            Some(_) => Err(all_passed()),
        }
    }

    /// The value of `$to`, if a `legalize` or `banks` arm hands `root` to the rule's set.
    fn argument_from_caller(&self, cx: &mut Context, root: InstId) -> Option<i64> {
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

    /// Compares the two sides on many values. There is no verdict if the first never has a meaning.
    fn compare(
        &mut self,
        shape: &Shape,
        before: &Instance,
        after: &Function,
        rng: &mut Rng,
    ) -> Option<Verdict> {
        let (tables, rule) = (self.tables(), self.subject.rule);
        let has_flag = |names: [&str; 2]| {
            let flags = names.into_iter().filter_map(InstFlags::named).collect::<InstFlags>();
            shape.nodes.iter().any(|node| node.flags.intersects(flags))
        };
        let range = match shape.nodes.iter().any(|node| tables[node.opcode].traits.contains(Traits::FLOAT)) {
            _ if has_flag(["contract", "reassoc"]) => Range::Exact,
            _ if has_flag(["afn", "arcp"]) || rule.tolerance.absolute > 0 => Range::Moderate,
            true => Range::Floats,
            false => Range::Any,
        };
        let comparison =
            Comparison { tables, rule, before, after, range, registers: &self.setting.registers };
        // A long sequence has more ways to go wrong.
        let length = after.inst_count() - before.function.inst_count();
        let mut verdict = None;
        for _ in 0..self.effort.runs * (1 + length.min(60) / 3) {
            match comparison.run(self.interpreter, rng) {
                Outcome::Agrees => verdict = Some(Verdict::Tested),
                Outcome::Meaningless => {}
                Outcome::Opaque(opcode) => {
                    return Some(Verdict::Unchecked(format!("{} has no semantics", tables[opcode].name)));
                }
                Outcome::Differs(how) => return Some(Verdict::Wrong(self.report(before, after, &how))),
            }
        }
        verdict
    }

    fn report(&self, before: &Instance, after: &Function, how: &str) -> String {
        let tables = self.tables();
        let listing = |function: &Function| -> String {
            let code = function.all_insts().filter(|inst| !before.scaffolding.contains(inst));
            code.map(|inst| format!("  {}\n", mir::display_inst(function, tables, inst))).collect()
        };
        format!(
            "on {} it turns\n{}into\n{}and {how}",
            tables[self.subtarget.chip()].name,
            listing(&before.function),
            listing(after)
        )
    }
}

/// Whether `found` went through `arm`.
fn uses<'c>(cx: &Context<'c>, found: Match<'c>, arm: &Rule) -> bool {
    cx.arms_of(found).any(|inner| std::ptr::eq(inner.rule, arm) || uses(cx, inner, arm))
}
