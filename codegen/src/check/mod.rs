//! The checks that look at rules as a whole. `docs/checks.md` says what each promises.
//!
//! They run on finished tables, and only on a description without other mistakes.

mod candidates;
mod coverage;
mod cycles;
mod dead;
mod immediates;
mod input;
#[cfg(test)]
mod mutation;
mod names;
mod overlap;
mod shapes;
mod show;
mod view;

use crate::description::Description;
use crate::diagnostics::Diagnostic;
use crate::load::Loaded;
use crate::order::{Stored, Written};
use crate::rules::Owner;
use rustc_hash::FxHashSet;
use std::cell::{Cell, OnceCell};
use tinsel_tables::*;

/// How many steps each check may take in all. One that runs out reports what it has found so far.
const MAX_WORK: usize = 4_000_000;

pub fn run(d: &Description, loaded: &Loaded, t: &mut Tables, stored: &Stored) {
    if !d.reporter.is_clean() || std::env::var_os("TINSEL_UNCHECKED").is_some() {
        return;
    }
    names::check(d, loaded);
    let (t, chips) = (&*t, distinct_chips(d, t));
    let run_all = |checks: &[fn(&Checker) -> Vec<Diagnostic>]| {
        let checker = Checker::new(t, stored, &chips);
        checks.iter().inspect(|_| checker.work.set(0)).flat_map(|check| check(&checker)).collect::<Vec<_>>()
    };
    // Coverage takes as long as the others together.
    let mistakes = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES);
        let coverage = thread.spawn_scoped(scope, || run_all(&[coverage::check]));
        let mut mistakes = run_all(&[immediates::check, dead::check, overlap::check, cycles::check]);
        mistakes.extend(match coverage {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => run_all(&[coverage::check]),
        });
        mistakes
    });
    for mistake in mistakes {
        d.reporter.report(mistake);
    }
}

/// The first of each set of chips that no rule can tell apart.
fn distinct_chips(d: &Description, t: &Tables) -> Vec<ChipId> {
    let (read, mut seen) = (d.read_chip_fields.borrow(), FxHashSet::default());
    let is_new = |&id: &ChipId| {
        seen.insert((&t[id].features, read.iter().map(|&field| t[id].fields[field]).collect::<Vec<_>>()))
    };
    (0..t.chips.len() as u16).map(ChipId).filter(is_new).collect()
}

/// What the checks share.
pub struct Checker<'a> {
    t: &'a Tables,
    stored: &'a Stored,
    /// Each of the [`distinct_chips`], with its own features.
    chips: Vec<Subtarget>,
    /// For each operand pattern, whether some arm takes any operand.
    takes_anything: Vec<bool>,
    /// For each opcode, the types to try.
    types: Vec<OnceCell<Vec<i64>>>,
    /// For each bank that some `banks` arm wants an input in, the mapping that puts a result there.
    wanted: Vec<Option<Action>>,
    work: Cell<usize>,
}

impl<'a> Checker<'a> {
    fn new(t: &'a Tables, stored: &'a Stored, chips: &[ChipId]) -> Checker<'a> {
        let mut takes_anything = vec![false; t.patterns.len()];
        let is_total = |index: usize, known: &[bool]| {
            let passes =
                |test: &Test| matches!(test, Test::Pattern { pattern, .. } if known[pattern.index()]);
            t.patterns[index].matcher.get().rules.iter().any(|arm| arm.tests.iter().all(passes))
        };
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for index in 0..t.patterns.len() {
                if !takes_anything[index] && is_total(index, &takes_anything) {
                    (takes_anything[index], has_grown) = (true, true);
                }
            }
        }
        let chips = chips.iter().map(|&chip| Subtarget::new(t, chip, &[])).collect();
        let types = vec![OnceCell::new(); t.opcodes.len()];
        Checker {
            t,
            stored,
            chips,
            takes_anything,
            types,
            wanted: coverage::wanted_banks(t),
            work: Cell::new(0),
        }
    }

    /// Whether there is still time for `work`.
    fn spend(&self, work: usize) -> bool {
        self.work.set(self.work.get() + work);
        self.work.get() <= MAX_WORK
    }

    fn matcher(&self, owner: Owner) -> Option<&'a Matcher> {
        match owner {
            Owner::Pattern(pattern) => Some(self.t[pattern].matcher.get()),
            Owner::Opcode(set, opcode) => {
                let matchers = &self.t[set].matchers;
                Some(matchers[matchers.binary_search_by_key(&opcode, |(own, _)| *own).ok()?].1.get())
            }
        }
    }

    fn rules(&self, owner: Owner) -> &'a [Lazy<Rule>] {
        self.matcher(owner).map_or(&[], |matcher| &matcher.rules)
    }

    fn slots(&self, owner: Owner) -> &'a [Place] {
        self.stored.get(&owner).map_or(&[], |stored| &stored.slots)
    }

    fn written(&self, owner: Owner) -> &'a [Written] {
        self.stored.get(&owner).map_or(&[], |stored| &stored.written)
    }

    /// The rules before number `index` of `owner` that ask for nothing that it rules out.
    fn earlier_rivals(&self, owner: Owner, index: usize) -> Vec<usize> {
        let Some(Matcher { rules, trie, .. }) = self.matcher(owner) else { return Vec::new() };
        let answer = |wanted: &Question| {
            rules[index].tests.iter().find_map(|test| match test {
                Test::Is(question, answer) if question == wanted => Some(*answer),
                _ => None,
            })
        };
        let (mut rivals, mut open) = (Vec::new(), vec![trie]);
        while let Some(node) = open.pop().filter(|_| self.spend(1)) {
            match node {
                Node::Accept(rule) => rivals.extend(Some(usize::from(*rule)).filter(|rule| *rule < index)),
                Node::First(all) => open.extend(all),
                Node::Check(Test::Is(question, own), _)
                    if answer(question).is_some_and(|other| other != *own) => {}
                Node::Check(_, then) => open.push(then),
                Node::Switch(question, cases) => {
                    let answer = answer(question);
                    open.extend(
                        cases
                            .iter()
                            .filter(|case| answer.is_none_or(|own| own == case.0))
                            .map(|case| &case.1),
                    )
                }
            }
        }
        rivals.sort_unstable();
        rivals
    }

    /// Whether it is one of the generic rules that come with Tinsel, which no target has to use.
    fn is_from_library(&self, rule: &Rule) -> bool {
        self.t.files[usize::from(rule.origin.file)].starts_with("generic/")
    }

    /// Every matcher, in a fixed order.
    fn owners(&self) -> Vec<Owner> {
        let mut owners: Vec<_> = self.stored.keys().copied().collect();
        owners.sort_unstable();
        owners
    }
}
