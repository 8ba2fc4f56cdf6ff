//! What a run of the verifier found, by written rule.

use crate::Verdict;
use crate::search::Tally;
use std::collections::BTreeMap;
use std::fmt;
use tinsel_engine::tables::{Rule, Tables};

/// The verdict on one written rule.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its name and place.
    pub rule: String,
    /// How many rules it expands to on the description's chips: one for each turn of a loop, choice of types
    /// and way to commute.
    pub forms: usize,
    /// How many of those were run.
    pub tested: usize,
    /// The verdict on the form that matters most: a wrong one, else one that is only tested, else a proved one.
    pub verdict: Verdict,
    /// Why it is not proved, if that was tried.
    pub doubt: Option<String>,
    /// Whether it was derived from an instruction's semantics.
    pub derived: bool,
    /// Whether a proof met a float primitive on either side.
    pub uses_floats: bool,
}

/// The verdicts on a description's rules.
#[derive(Clone, Debug)]
pub struct Report {
    /// One for each written rule, in order of file and line.
    pub findings: Vec<Finding>,
    /// Why no proof was tried, if none was.
    pub without_proofs: Option<String>,
}

impl Report {
    pub(crate) fn new<'t>(
        tables: &Tables,
        forms: impl Iterator<Item = (&'t Rule, Tally)>,
        without_proofs: Option<String>,
    ) -> Report {
        let mut by_origin = BTreeMap::<_, (&Rule, Vec<Tally>)>::new();
        for (rule, tally) in forms {
            by_origin.entry((rule.origin, &rule.name)).or_insert((rule, Vec::new())).1.push(tally);
        }
        let finding = |(rule, forms): (&Rule, Vec<Tally>)| {
            let count = |counts: fn(&Tally) -> bool| forms.iter().filter(|form| counts(form)).count();
            let not_run = forms.iter().find_map(|form| match &form.verdict {
                Verdict::Unchecked(reason) => Some(format!("one of its forms cannot be run: {reason}")),
                _ => None,
            });
            let doubt = forms.iter().find_map(|form| form.doubt.clone()).or(not_run);
            let verdict = match forms.iter().map(|form| &form.verdict).max() {
                Some(Verdict::Proved) if doubt.is_some() => Verdict::Tested,
                _ if count(|form| form.is_on_a_chip) == 0 => {
                    Verdict::Unchecked("no chip has all that it needs".into())
                }
                verdict => verdict.cloned().unwrap_or(Verdict::Unmatched),
            };
            Finding {
                rule: tables.describe(rule),
                forms: count(|form| form.is_on_a_chip),
                tested: count(|form| form.verdict >= Verdict::Proved),
                doubt: doubt.filter(|_| verdict == Verdict::Tested && without_proofs.is_none()),
                verdict,
                derived: rule.derived,
                uses_floats: count(|form| form.uses_floats) > 0,
            }
        };
        Report { findings: by_origin.into_values().map(finding).collect(), without_proofs }
    }

    fn having(&self, is_it: fn(&Verdict) -> bool) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| is_it(&finding.verdict))
    }

    /// The rules that are proved.
    pub fn proved(&self) -> impl Iterator<Item = &Finding> {
        self.having(|verdict| *verdict == Verdict::Proved)
    }

    /// The rules that passed their tests, and are not proved.
    pub fn tested(&self) -> impl Iterator<Item = &Finding> {
        self.having(|verdict| *verdict == Verdict::Tested)
    }

    /// The rules that could not be run.
    pub fn unchecked(&self) -> impl Iterator<Item = &Finding> {
        self.having(|verdict| *verdict < Verdict::Proved)
    }

    /// The rules whose two sides differ.
    pub fn wrong(&self) -> impl Iterator<Item = &Finding> {
        self.having(|verdict| matches!(verdict, Verdict::Wrong(_)))
    }

    /// How many written integer rules are proved, and how many there are. They are the rules that are not
    /// derived and in which no proof met a float primitive, so the unchecked ones are among them.
    pub fn integer_share(&self) -> (usize, usize) {
        let counts = |finding: &&Finding| !finding.derived && !finding.uses_floats;
        (self.proved().filter(counts).count(), self.findings.iter().filter(counts).count())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.verdict, &self.doubt) {
            (Verdict::Proved, _) => write!(f, "proved: {}", self.rule),
            (Verdict::Tested, None) => write!(f, "only tested: {}", self.rule),
            (Verdict::Tested, Some(reason)) => write!(f, "only tested: {}: {reason}", self.rule),
            (Verdict::Unmatched, _) => {
                write!(f, "unchecked: {}: no input was found that it matches", self.rule)
            }
            (Verdict::Unchecked(reason), _) => write!(f, "unchecked: {}: {reason}", self.rule),
            (Verdict::Wrong(how), _) => writeln!(f, "error: {} is wrong: {how}", self.rule),
        }
    }
}

/// Each rule that a proof failed on, that is unchecked or that is wrong, and then the counts.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let doubted = self.tested().filter(|finding| finding.doubt.is_some());
        doubted
            .chain(self.unchecked())
            .chain(self.wrong())
            .try_for_each(|finding| writeln!(f, "{finding}"))?;
        let (proved, tested) = (self.proved().count(), self.tested().count());
        let (all, unchecked, wrong) = (self.findings.len(), self.unchecked().count(), self.wrong().count());
        let rules = if all == 1 { "rule" } else { "rules" };
        writeln!(
            f,
            "{all} {rules}: {proved} proved, {tested} only tested, {unchecked} unchecked, {wrong} wrong"
        )?;
        match (&self.without_proofs, self.integer_share()) {
            (Some(reason), _) => writeln!(f, "nothing was proved, because {reason}")?,
            (None, (_, 0)) => {}
            (None, (proved, all)) => writeln!(
                f,
                "{proved} of the {all} written integer rules are proved ({}%)",
                100 * proved / all
            )?,
        }
        let sum = |count: fn(&Finding) -> usize| self.findings.iter().map(count).sum::<usize>();
        writeln!(f, "{} of the {} forms that some chip has were run", sum(|it| it.tested), sum(|it| it.forms))
    }
}
