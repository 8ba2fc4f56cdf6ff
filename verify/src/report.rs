//! What a run of the verifier found, by written rule.

use crate::Verdict;
use std::collections::BTreeMap;
use std::fmt;
use tinsel_engine::tables::{Rule, Tables};

/// The verdict on one written rule.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its name and place.
    pub rule: String,
    /// How many rules it expands to: one for each turn of a loop, choice of types and way to commute.
    pub forms: usize,
    /// How many of those were tested.
    pub tested: usize,
    /// The verdict on the form that matters most: a wrong one, else a tested one, else an unchecked one.
    pub verdict: Verdict,
}

/// The verdicts on a description's rules.
#[derive(Clone, Debug)]
pub struct Report {
    /// One for each written rule, in order of file and line.
    pub findings: Vec<Finding>,
}

impl Report {
    pub(crate) fn new(tables: &Tables, verdicts: Vec<(&Rule, Verdict)>) -> Report {
        let mut by_origin = BTreeMap::new();
        for (rule, verdict) in verdicts {
            let blank =
                || Finding { rule: tables.describe(rule), forms: 0, tested: 0, verdict: Verdict::Unmatched };
            let finding = by_origin.entry((rule.origin, &rule.name)).or_insert_with(blank);
            finding.forms += 1;
            finding.tested += usize::from(verdict == Verdict::Tested);
            if verdict > finding.verdict {
                finding.verdict = verdict;
            }
        }
        Report { findings: by_origin.into_values().collect() }
    }

    /// The rules whose two sides differ.
    pub fn wrong(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| matches!(finding.verdict, Verdict::Wrong(_)))
    }

    /// The rules that could not be run.
    pub fn unchecked(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.verdict < Verdict::Tested)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.verdict {
            Verdict::Tested => write!(f, "tested: {}", self.rule),
            Verdict::Unmatched => write!(f, "unchecked: {}: no input was found that it matches", self.rule),
            Verdict::Unchecked(reason) => write!(f, "unchecked: {}: {reason}", self.rule),
            Verdict::Wrong(how) => writeln!(f, "error: {} is wrong: {how}", self.rule),
        }
    }
}

/// Each rule that is unchecked or wrong, and then the counts.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.unchecked().chain(self.wrong()).try_for_each(|finding| writeln!(f, "{finding}"))?;
        let (all, unchecked, wrong) = (self.findings.len(), self.unchecked().count(), self.wrong().count());
        let sum = |count: fn(&Finding) -> usize| self.findings.iter().map(count).sum::<usize>();
        writeln!(f, "{all} rules: {} tested, {unchecked} unchecked, {wrong} wrong", all - unchecked - wrong)?;
        writeln!(
            f,
            "{} of their {} forms were run",
            sum(|finding| finding.tested),
            sum(|finding| finding.forms)
        )
    }
}
