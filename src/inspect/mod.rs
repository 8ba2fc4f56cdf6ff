//! Tools for those who write rules: why a rule fired, which never do, and what the tables hold.
//!
//! Each gives a value whose `Display` is what the `tinsel` command prints.

mod chips;
mod coverage;
mod explain;
mod graph;
mod html;
mod legality;
mod observed;

pub use chips::{ChipDifference, Difference, diff};
pub use coverage::{Coverage, RuleCount};
pub use explain::{Choice, Explanation, StageReport, explain};
pub use graph::matcher_graph;
pub use legality::{Legality, LegalityRow, legality};
pub(crate) use observed::Observed;

use crate::machine::Machines;
use crate::{Error, Options};
use std::fmt;
use tinsel_engine::Target;
use tinsel_engine::tables::{Matcher, Opcode, Origin, Rule, Subtarget, Tables, Test};

/// A rule or an arm as its author knows it. All its forms and unnamed loop expansions are one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WrittenRule {
    /// Its file, as `--disable-rule` takes it.
    pub file: String,
    /// Its line, from 1.
    pub line: u32,
    /// Its keyword, its strategy, or `pattern` and the name of its operand pattern.
    pub kind: String,
    /// Its name, or empty.
    pub name: String,
}

impl WrittenRule {
    fn new(tables: &Tables, kind: &str, rule: &Rule) -> Self {
        let Origin { file, line } = rule.origin;
        let file = tables.files[usize::from(file)].clone();
        WrittenRule { file, line, kind: kind.into(), name: rule.name.clone() }
    }
}

impl fmt::Display for WrittenRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.name.is_empty() { Ok(()) } else { write!(f, " `{}`", self.name) }
    }
}

fn pattern_kind(name: &str) -> String {
    format!("pattern {name}")
}

/// Every matcher, with the kind of its rules and its opcode.
fn matchers(tables: &Tables) -> impl Iterator<Item = (String, Option<Opcode>, &Matcher)> {
    let of_sets = tables.rule_sets.iter().flat_map(|set| {
        set.matchers.iter().map(|(opcode, matcher)| (set.name.clone(), Some(*opcode), matcher.get()))
    });
    of_sets.chain(tables.patterns.iter().map(|each| (pattern_kind(&each.name), None, each.matcher.get())))
}

/// The rules of `matcher` that apply on a chip, each with its tests that the chip does not settle.
fn on_chip<'m>(tables: &Tables, matcher: &'m Matcher, chip: &Subtarget) -> Vec<(&'m Rule, Vec<&'m Test>)> {
    let outcome = |test: &Test| match test {
        Test::Chip(condition) => Some(chip.holds(*condition)),
        Test::Holds(condition) => condition.on_chip(tables, chip).map(|value| value != 0),
        _ => None,
    };
    let mut rules = Vec::<(&Rule, Vec<&Test>)>::new();
    for rule in matcher.rules.iter().filter(|rule| rule.tests.iter().all(|test| outcome(test) != Some(false)))
    {
        let tests: Vec<_> = rule.tests.iter().filter(|test| outcome(test).is_none()).collect();
        // What stands in for an earlier rule on other chips is never reached on this one.
        if !rules.iter().any(|(_, wider)| wider.iter().all(|test| tests.contains(test))) {
            rules.push((rule, tests));
        }
    }
    rules
}

/// `chip`, with the triple and the features of `options`.
fn subtarget(target: &dyn Target, chip: &str, options: &Options) -> Result<Subtarget, Error> {
    let mut machines = Machines::new(target, None, &Options { cpu: Some(chip.into()), ..options.clone() })?;
    let index = machines.choose("")?;
    Ok(machines.subtargets.swap_remove(index))
}

fn unknown<'n>(what: &'static str, name: &str, known: impl Iterator<Item = &'n str>) -> Error {
    let suggestion = tinsel_engine::tables::nearest(name, known);
    Error::Unknown { what, name: name.into(), suggestion }
}

fn opcode_named(tables: &Tables, name: &str) -> Result<Opcode, Error> {
    let known = tables.opcodes.iter().map(|opcode| opcode.name.as_str());
    tables.opcode_named(name).ok_or_else(|| unknown("instruction", name, known))
}
