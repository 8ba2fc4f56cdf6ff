//! Which chips a rule must be tried on: one of each kind that the rule, or what it means, can tell apart.

use crate::trial::Subject;
use rustc_hash::FxHashSet;
use tinsel_engine::Engine;
use tinsel_engine::tables::semantics::{Term, TermId};
use tinsel_engine::tables::{
    Action, Arg, ConditionId, Expr, FeatureId, Opcode, PatternId, Question, Rule, RuleSetId, Subtarget,
    Tables, Test,
};

/// Something that chips differ in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trait {
    Feature(FeatureId),
    Field(u16),
    Condition(ConditionId),
}

/// Collects what the trials of one rule can read of a chip.
struct Reader<'t> {
    tables: &'t Tables,
    traits: FxHashSet<Trait>,
    terms: FxHashSet<TermId>,
    patterns: FxHashSet<PatternId>,
}

/// The first of each set of `subtargets` that have `rule` and `host`, and are alike for them.
pub fn distinct(engine: &Engine, subtargets: &[Subtarget], rule: &Rule, host: Subject) -> Vec<usize> {
    let tables = engine.tables();
    let (traits, terms, patterns) = Default::default();
    let mut reader = Reader { tables, traits, terms, patterns };
    reader.rule(rule);
    reader.rule(host.rule);
    reader.meaning(host.opcode);
    // These decide which instances can occur.
    let stages = [RuleSetId::LEGALIZE, RuleSetId::BANKS].map(|set| engine.matcher(set, host.opcode));
    stages.iter().flatten().flat_map(|matcher| &matcher.rules).for_each(|arm| reader.conditions(arm));
    let model = &tables.semantics.get().model;
    [model.float_input, model.float_result, model.memory_of, model.cast_pointer]
        .into_iter()
        .flatten()
        .for_each(|term| reader.term(term));

    let masks = tables.lane_mask_bank();
    let mut seen = FxHashSet::default();
    let is_new = |&chip: &usize| {
        let subtarget = &subtargets[chip];
        let value = |each: &Trait| match *each {
            Trait::Feature(feature) => subtarget.has(feature).into(),
            Trait::Field(field) => tables[subtarget.chip()].fields[usize::from(field)],
            Trait::Condition(condition) => subtarget.holds(condition).into(),
        };
        let is_lacking = |test: &Test| matches!(test, Test::Chip(condition) if !subtarget.holds(*condition));
        let wave = masks.and_then(|bank| tables.default_class(subtarget, bank, 1));
        !rule.tests.iter().chain(&host.rule.tests).any(is_lacking)
            && seen.insert((wave, reader.traits.iter().map(value).collect::<Vec<i64>>()))
    };
    (0..subtargets.len()).filter(is_new).collect()
}

impl Reader<'_> {
    fn conditions(&mut self, rule: &Rule) {
        for test in &rule.tests {
            match test {
                Test::Chip(condition) => drop(self.traits.insert(Trait::Condition(*condition))),
                Test::Holds(condition) => self.expression(condition),
                _ => {}
            }
        }
    }

    fn rule(&mut self, rule: &Rule) {
        self.conditions(rule);
        for test in &rule.tests {
            match *test {
                Test::Is(Question::Definition { .. }, answer) => self.meaning(Opcode(answer as u16)),
                Test::Pattern { pattern, .. } if self.patterns.insert(pattern) => {
                    self.tables[pattern].matcher.get().rules.iter().for_each(|arm| self.rule(arm))
                }
                _ => {}
            }
        }
        let Action::Rewrite(rewrite) = &rule.action else { return };
        rewrite.steps.iter().for_each(|step| self.meaning(step.opcode));
        for argument in rewrite.steps.iter().flat_map(|step| &step.inputs).chain(&rewrite.values) {
            if let Arg::Number(value) | Arg::Constant(value, _) | Arg::Reg(value) = argument {
                self.expression(value);
            }
        }
    }

    fn expression(&mut self, expr: &Expr) {
        match *expr {
            Expr::Feature(feature) => drop(self.traits.insert(Trait::Feature(feature))),
            Expr::ChipField(field) => drop(self.traits.insert(Trait::Field(field))),
            _ => expr.children().iter().for_each(|child| self.expression(child)),
        }
    }

    fn meaning(&mut self, opcode: Opcode) {
        self.traits.extend(self.tables[opcode].guard.map(Trait::Condition));
        let meaning = &self.tables.semantics.get().meanings[opcode.index()];
        let of_operands = meaning.operands.iter().flat_map(|operand| [operand.wrapper, operand.displacement]);
        let terms = [meaning.results, meaning.finish, meaning.effects].into_iter().chain(of_operands);
        terms.flatten().for_each(|term| self.term(term));
    }

    fn term(&mut self, id: TermId) {
        if !self.terms.insert(id) {
            return;
        }
        let term = &self.tables.semantics.get().terms[id.0 as usize];
        match *term {
            Term::Feature(feature) => drop(self.traits.insert(Trait::Feature(feature))),
            Term::ChipField(field) => drop(self.traits.insert(Trait::Field(field))),
            Term::Inst(opcode, ..) => self.meaning(opcode),
            _ => {}
        }
        term.children().into_iter().for_each(|child| self.term(child));
    }
}
