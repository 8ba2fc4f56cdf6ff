//! Checks a description's rules against the semantics of its instructions.
//!
//! For each rule that builds something, and each arm of an operand pattern, it finds small functions that
//! the rule matches, lets the real engine and the real hooks rewrite them, and runs both sides on edge and
//! random values. With a solver it also proves the rule at the types of each. A rule is right when its result
//! refines its pattern: it agrees wherever the pattern is neither poison nor undefined.

mod chips;
mod choices;
mod compare;
mod instance;
mod proof;
mod report;
mod search;
mod shape;
mod trial;
mod types;
mod values;

pub use report::{Finding, Report};

use fastrand::Rng;
use proof::Solver;
use rayon::prelude::*;
use search::Form;
use shape::reaches;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};
use tinsel_engine::ir::Module;
use tinsel_engine::tables::{Action, ChipId, PatternId, Rule, RuleSetId, Subtarget, Tables};
use tinsel_engine::{Engine, Setting};
use tinsel_sim::Interpreter;
use trial::Subject;

/// How hard to try each rule.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// How many functions that it matches to try on each kind of chip, each with its own types and constants.
    /// It is also the most kinds that are tried.
    pub instances: usize,
    /// How many sets of values to run each on, at least, unless it is proved.
    pub runs: usize,
    /// Decides every random choice.
    pub seed: u64,
    /// How much work z3 may spend on one question, in its own units. Without this, nothing is proved.
    pub solver_limit: Option<u64>,
}

impl Effort {
    /// What `tinsel verify` does.
    pub const FULL: Effort = Effort { instances: 8, runs: 12, seed: 0, solver_limit: Some(16_000_000) };
    /// What `tinsel verify --quick` does.
    pub const QUICK: Effort = Effort { instances: 2, solver_limit: Some(2_000_000), ..Effort::FULL };
}

/// Tests alone, which start no other program.
impl Default for Effort {
    fn default() -> Effort {
        Effort { solver_limit: None, ..Effort::FULL }
    }
}

/// What trying a rule showed. Of several trials, the greatest counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No function was found that it matches.
    Unmatched,
    /// It matches, but cannot be run, for this reason.
    Unchecked(String),
    /// The result refines the pattern for all values and matched numbers, at each type that was tried.
    Proved,
    /// Both sides agreed on every value that was tried.
    Tested,
    /// The two sides differ, as the text shows.
    Wrong(String),
}

/// Where a function may stand: all that hooks can ask about, besides its code.
#[derive(Default)]
pub struct Scene<'a> {
    /// The function's own state, and what registers then hold.
    pub setting: Setting,
    /// IR that has the function as `@f`, and as `@g` the global that it names.
    pub module: Option<Module<'a>>,
}

impl Scene<'_> {
    /// Where the module puts the global, if it says so.
    fn fixed_address(&self) -> Option<i64> {
        self.module.as_ref()?.global(instance::GLOBAL)?.absolute_address()
    }
}

/// A form that has been changed, in its conditions or in what it builds.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    /// The form in the tables.
    pub edited: &'a Rule,
    /// What it was, which is trusted.
    pub original: &'a Rule,
}

/// Checks the rules of one description.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    /// The description, with its hooks.
    pub engine: &'a Engine<'a>,
    /// A rule that calls a hook is tried in each of these, one on floats in the first with each set of
    /// registers, and any other in the very first.
    pub scenes: &'a [Scene<'a>],
    /// How hard to try.
    pub effort: Effort,
    /// With this, a proof shows only that the original matches too and gives the same bits. That often
    /// succeeds for a rule that has no proof of its own.
    pub edit: Option<Edit<'a>>,
}

impl Verifier<'_> {
    /// Checks each form of a rule for which `wanted` holds. `progress` is told how many are done, and of how many.
    pub fn run(&self, wanted: impl Fn(&Rule) -> bool, progress: impl Fn(usize, usize) + Sync) -> Report {
        let tables = self.engine.tables();
        let subtargets: Vec<_> =
            (0..tables.chips.len() as u16).map(|chip| Subtarget::new(tables, ChipId(chip), &[])).collect();
        let solver = self.effort.solver_limit.map(Solver::start);
        let (forms, done) = (self.forms(wanted), AtomicUsize::new(0));
        let interpreters =
            || subtargets.iter().map(|chip| Interpreter::with_errors(tables, chip)).collect::<Vec<_>>();
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        forms
            .iter()
            .enumerate()
            .for_each(|form| rules.entry((form.1.rule.origin, &form.1.rule.name)).or_default().push(form));
        // Each thread keeps its programs, and takes the next rule whenever it is free.
        let checked = rules.values().par_bridge().map_init(interpreters, |interpreters, own| {
            let mut solver = solver.as_ref().and_then(|solver| solver.as_ref().ok());
            let checked = own.iter().map(|&(index, form)| {
                let tally = search::check(self, form, &subtargets, interpreters, solver);
                // One form without a proof settles the verdict, so the others are only tested.
                solver = solver.filter(|_| tally.verdict != Verdict::Tested);
                progress(done.fetch_add(1, Ordering::Relaxed) + 1, forms.len());
                (index, form.rule, tally)
            });
            checked.collect::<Vec<_>>()
        });
        let mut checked: Vec<_> = checked.flatten_iter().collect();
        checked.sort_by_key(|each| each.0);
        let without_proofs = solver.map_or(Some("proofs are off".into()), Result::err);
        Report::new(tables, checked.into_iter().map(|each| (each.1, each.2)), without_proofs)
    }

    fn forms(&self, wanted: impl Fn(&Rule) -> bool) -> Vec<Form<'_>> {
        let tables = self.engine.tables();
        let rules = rules_that_build(tables);
        // A form is tried alike whatever else is, so that `--only` repeats a failure.
        let seed = |rule: &Rule| {
            rustc_hash::FxBuildHasher.hash_one((self.effort.seed, rule.origin.line, rule.tests.get()))
        };
        let plain = rules.iter().filter(|subject| wanted(subject.rule));
        let mut forms: Vec<_> = plain
            .map(|&subject| Form { rule: subject.rule, subjects: vec![subject], seed: seed(subject.rule) })
            .collect();
        for (pattern, arms) in (0..).map(PatternId).zip(&tables.patterns) {
            for (index, arm) in arms.matcher.get().rules.iter().enumerate().filter(|arm| wanted(arm.1)) {
                let hosts = rules.iter().filter(|subject| reaches(tables, subject.rule, pattern));
                let mut subjects: Vec<_> =
                    hosts.map(|&host| Subject { arm: Some((pattern, index)), ..host }).collect();
                Rng::with_seed(seed(arm)).shuffle(&mut subjects);
                forms.push(Form { rule: arm, subjects, seed: seed(arm) });
            }
        }
        forms
    }
}

fn rules_that_build(tables: &Tables) -> Vec<Subject<'_>> {
    let mut subjects = Vec::new();
    for (set, rules) in (0..).map(RuleSetId).zip(&tables.rule_sets) {
        for (opcode, matcher) in &rules.matchers {
            let matcher = matcher.get();
            let building = matcher.rules.iter().filter(|rule| matches!(rule.action, Action::Rewrite(_)));
            subjects.extend(building.map(|rule| Subject { set, opcode: *opcode, matcher, rule, arm: None }));
        }
    }
    subjects
}
