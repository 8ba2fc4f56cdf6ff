//! Counts how often each rule fires.

use super::{Observed, WrittenRule, matchers, on_chip};
use crate::compile::compile_file;
use crate::{Error, Options, Output};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Mutex;
use tinsel_engine::tables::{FeatureId, Rule};
use tinsel_engine::{Context, Decision, Target};

/// A rule, and what the inputs made of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleCount {
    /// The rule.
    pub rule: WrittenRule,
    /// How often it fired.
    pub hits: u64,
    /// Whether some input was for a chip that it applies on.
    pub is_for_inputs: bool,
}

/// How often each rule of a target has fired, over the inputs given to [`Coverage::add`].
pub struct Coverage<'t> {
    pub(super) target: &'t dyn Target,
    counts: Vec<RuleCount>,
    /// Each form of a rule, by its address, with its position in `counts`.
    forms: HashMap<usize, usize>,
    /// The chips that were met, each with its features.
    machines: HashSet<(usize, Vec<bool>)>,
}

fn address(rule: &Rule) -> usize {
    std::ptr::from_ref(rule).addr()
}

impl<'t> Coverage<'t> {
    /// Every rule of `target`, with no hits.
    pub fn new(target: &'t dyn Target) -> Self {
        let (tables, mut written) = (target.engine().tables(), BTreeMap::<_, Vec<&Rule>>::new());
        for (kind, _, matcher) in matchers(tables) {
            for rule in &matcher.rules {
                written.entry(WrittenRule::new(tables, &kind, rule)).or_default().push(rule);
            }
        }
        let forms = written
            .values()
            .enumerate()
            .flat_map(|(index, forms)| forms.iter().map(move |&form| (address(form), index)));
        let forms = forms.collect();
        let counts = written.into_keys().map(|rule| RuleCount { rule, hits: 0, is_for_inputs: false });
        Coverage { target, counts: counts.collect(), forms, machines: HashSet::new() }
    }

    /// Compiles the text of a MIR file, and counts the rules that fire, also in a function that then fails.
    pub fn add(&mut self, input: &str, options: &Options) -> Result<Output, Error> {
        let (forms, state) = (&self.forms, Mutex::new((&mut self.counts, &mut self.machines)));
        let listener = |_, cx: &Context<'_>, seen: &[Decision<'_>]| {
            let (counts, machines) = &mut *state.lock().expect("no listener panics");
            for decision in seen {
                for rule in decision.rule.into_iter().chain(decision.arms.iter().map(|&(_, arm)| arm)) {
                    let count = &mut counts[forms[&address(rule)]];
                    // With rules switched off, one that they would hide can fire.
                    (count.hits, count.is_for_inputs) = (count.hits + 1, true);
                }
            }
            let features = (0..cx.tables.features.len()).map(|id| cx.subtarget.has(FeatureId(id as u16)));
            if machines.insert((cx.subtarget.chip().index(), features.collect())) {
                for (.., matcher) in matchers(cx.tables) {
                    for (form, _) in on_chip(cx.tables, matcher, cx.subtarget) {
                        counts[forms[&address(form)]].is_for_inputs = true;
                    }
                }
            }
        };
        compile_file(&Observed::new(self.target, options, None, &listener)?, input, options)
    }

    /// Every rule, in order of file and line.
    pub fn counts(&self) -> &[RuleCount] {
        &self.counts
    }

    /// The rules of each file.
    pub(super) fn by_file(&self) -> impl Iterator<Item = &[RuleCount]> {
        self.counts.chunk_by(|a, b| a.rule.file == b.rule.file)
    }
}

/// "3 of 4 rules fired (75%)". Rules for other chips are left out of the share.
pub(super) fn share(counts: &[RuleCount]) -> String {
    let fired = counts.iter().filter(|count| count.hits > 0).count();
    let possible = counts.iter().filter(|count| count.is_for_inputs).count();
    let percent = (100 * fired).checked_div(possible).map_or(String::new(), |share| format!(" ({share}%)"));
    match counts.len() - possible {
        0 => format!("{fired} of {possible} rules fired{percent}"),
        others => format!("{fired} of {possible} rules fired{percent}, and {others} are for other chips"),
    }
}

impl fmt::Display for Coverage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for counts in self.by_file() {
            writeln!(f, "{}: {}", counts[0].rule.file, share(counts))?;
            for RuleCount { rule, hits, is_for_inputs } in counts {
                let hits = if *is_for_inputs { hits.to_string() } else { "-".into() };
                writeln!(f, "{hits:>10}  {rule} ({})", rule.kind)?;
            }
        }
        writeln!(f, "total: {}", share(&self.counts))
    }
}
