//! Tests a description's rules against the semantics of its instructions.
//!
//! For each rule that builds something, and each arm of an operand pattern, it finds small functions that
//! the rule matches, lets the real engine and the real hooks rewrite them, and runs both sides on edge and
//! random values. A rule is right when its result refines its pattern: it agrees wherever the pattern
//! is neither poison nor undefined.

mod choices;
mod compare;
mod instance;
mod report;
mod shape;
mod trial;
mod values;

pub use report::{Finding, Report};

use fastrand::Rng;
use rayon::prelude::*;
use shape::reaches;
use tinsel_engine::tables::{Action, ChipId, PatternId, RuleSetId, Subtarget, Tables, Test};
use tinsel_engine::{Engine, Setting};
use tinsel_sim::Interpreter;
use trial::{Subject, Trial};

/// How hard to try each rule.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// How many functions that it matches to try, each with its own types and constants.
    pub instances: usize,
    /// How many sets of values to run each on, at least.
    pub runs: usize,
    /// Decides every random choice.
    pub seed: u64,
}

impl Default for Effort {
    fn default() -> Effort {
        Effort { instances: 12, runs: 12, seed: 0 }
    }
}

/// What trying a rule showed. Of several trials, the greatest counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No function was found that it matches and that has a meaning.
    Unmatched,
    /// It matches, but cannot be run, for this reason.
    Unchecked(String),
    /// Both sides agreed on every value.
    Tested,
    /// The two sides differ, as the text shows.
    Wrong(String),
}

/// How many climbs look for the first instances of a rule.
const CLIMBS: [usize; 2] = [12, 72];
/// How many of the rules that use an operand pattern may be tried to reach one of its arms.
const HOSTS: usize = 24;

/// Tests every rule of `engine` for which `wanted` holds, given its name and place.
/// Each is tried in the first of `settings` in which it matches.
pub fn verify(
    engine: &Engine,
    settings: &[Setting],
    effort: Effort,
    wanted: impl Fn(&str) -> bool,
) -> Report {
    let tables = engine.tables();
    let rules = rules_that_build(tables);
    let subtargets: Vec<_> =
        (0..tables.chips.len() as u16).map(|chip| Subtarget::new(tables, ChipId(chip), &[])).collect();
    let mut groups: Vec<_> = rules.iter().map(|subject| (subject.rule, vec![*subject])).collect();
    for (pattern, arms) in (0..).map(PatternId).zip(&tables.patterns) {
        let mut hosts: Vec<Subject> =
            rules.iter().copied().filter(|subject| reaches(tables, subject.rule, pattern)).collect();
        for (index, arm) in arms.matcher.get().rules.iter().enumerate() {
            Rng::with_seed(effort.seed ^ index as u64).shuffle(&mut hosts);
            groups.push((
                arm,
                hosts
                    .iter()
                    .take(HOSTS)
                    .map(|host| Subject { arm: Some((pattern, index)), ..*host })
                    .collect(),
            ));
        }
    }
    groups.retain(|(rule, _)| wanted(&tables.describe(rule)));

    let interpreters =
        || subtargets.iter().map(|subtarget| Interpreter::new(tables, subtarget)).collect::<Vec<_>>();
    let verdicts =
        groups.par_iter().enumerate().map_init(interpreters, |interpreters, (index, (rule, subjects))| {
            let mut rng = Rng::with_seed(effort.seed.wrapping_mul(0x9e37_79b9).wrapping_add(index as u64));
            let mut verdict = Verdict::Unmatched;
            let ways = [true, false]
                .into_iter()
                .flat_map(|realistic| settings.iter().map(move |setting| (realistic, setting)));
            // A rule that is hard to match gets a second, longer search.
            'found: for (all_climbs, (realistic, setting)) in
                CLIMBS.into_iter().flat_map(|climbs| ways.clone().map(move |way| (climbs, way)))
            {
                if all_climbs > CLIMBS[0] && verdict > Verdict::Unmatched {
                    break;
                }
                for &subject in subjects {
                    let climbs = all_climbs.div_ceil(subjects.len()).max(2);
                    for (subtarget, interpreter) in subtargets.iter().zip(interpreters.iter_mut()) {
                        if is_possible(tables, subject, subtarget) {
                            let mut trial =
                                Trial { engine, subtarget, setting, subject, realistic, effort, interpreter };
                            verdict = verdict.max(trial.run(climbs, &mut rng));
                        }
                    }
                    if verdict >= Verdict::Tested {
                        break 'found;
                    }
                }
            }
            (*rule, verdict)
        });
    Report::new(tables, verdicts.collect())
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

fn is_possible(tables: &Tables, subject: Subject, subtarget: &Subtarget) -> bool {
    let arm = subject.arm.map(|(pattern, index)| &tables[pattern].matcher.get().rules[index]);
    let mut tests = subject.rule.tests.iter().chain(arm.into_iter().flat_map(|arm| &arm.tests));
    tests.all(|test| !matches!(test, Test::Chip(condition) if !subtarget.holds(*condition)))
}
