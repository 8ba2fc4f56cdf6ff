//! The checks that look at rules as a whole. `docs/checks.md` says what each promises.
//!
//! They run on finished tables, and only on a description without other mistakes.

mod candidates;
mod chips;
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
use chips::Chips;
use std::cell::{Cell, OnceCell};
use tinsel_tables::*;

/// How many steps each job may take in all. One that runs out reports what it has found so far.
const MAX_WORK: usize = 4_000_000;

/// How many jobs coverage is dealt out to, by opcode.
const COVERAGE_SHARES: usize = 8;

/// A part of the checks that one thread takes.
#[derive(Clone, Copy)]
enum Job {
    Whole(fn(&Checker) -> Vec<Diagnostic>),
    Coverage(usize),
}

pub fn run(d: &Description, loaded: &Loaded, t: &mut Tables, stored: &Stored) {
    let (t, chips) = (&*t, Chips::new(t));
    // The longest go first.
    let jobs: Vec<_> = ([immediates::check, cycles::check].map(Job::Whole).into_iter())
        .chain((0..COVERAGE_SHARES).map(Job::Coverage))
        .chain([dead::check, overlap::check, coverage::transfers].map(Job::Whole))
        .collect();
    let worker = || {
        let checker = Checker::new(t, stored, &chips);
        move |job: &Job| {
            checker.work.set(0);
            match *job {
                Job::Whole(check) => check(&checker),
                Job::Coverage(share) => coverage::check(&checker, share, COVERAGE_SHARES),
            }
        }
    };
    for mistake in crate::threads::share(&jobs, worker, || names::check(d, loaded)).1.into_iter().flatten() {
        d.reporter.report(mistake);
    }
}

type WithSlots<'a> = (&'a Matcher, &'a [Place]);

/// What the checks share.
pub struct Checker<'a> {
    t: &'a Tables,
    stored: &'a Stored,
    /// By rule set and opcode, and after those by pattern: the matchers and their slots.
    matchers: Vec<Vec<Option<WithSlots<'a>>>>,
    chips: &'a Chips,
    /// For each operand pattern, whether some arm takes any operand.
    takes_anything: Vec<bool>,
    /// For each opcode, its signature, and whether its results alone may repeat.
    signatures: Vec<(&'a Signature, bool)>,
    /// For each opcode, the types to try.
    types: Vec<OnceCell<Vec<i64>>>,
    /// For each bank that some `banks` arm wants an input in, the mapping that puts a result there.
    wanted: Vec<Option<Action>>,
    work: Cell<usize>,
}

/// Where [`Checker::matchers`] has `owner`.
fn position(t: &Tables, owner: Owner) -> (usize, usize) {
    match owner {
        Owner::Opcode(set, opcode) => (set.index(), opcode.index()),
        Owner::Pattern(pattern) => (t.rule_sets.len(), pattern.index()),
    }
}

impl<'a> Checker<'a> {
    fn new(t: &'a Tables, stored: &'a Stored, chips: &'a Chips) -> Checker<'a> {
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
        let variadic = Traits::VARIADIC_RESULTS | Traits::VARIADIC_INPUTS;
        let signature =
            |info: &OpcodeInfo| (&t[info.signature], info.traits & variadic == Traits::VARIADIC_RESULTS);
        let signatures = t.opcodes.iter().map(signature).collect();
        let types = vec![OnceCell::new(); t.opcodes.len()];
        let mut matchers = vec![Vec::new(); t.rule_sets.len() + 1];
        let of_opcodes = (0..).map(RuleSetId).zip(&t.rule_sets).flat_map(|(id, set)| {
            set.matchers.iter().map(move |(opcode, matcher)| (Owner::Opcode(id, *opcode), matcher))
        });
        let of_patterns =
            (0..).map(PatternId).map(Owner::Pattern).zip(t.patterns.iter().map(|it| &it.matcher));
        for (owner, matcher) in of_opcodes.chain(of_patterns) {
            let (row, index) = position(t, owner);
            let row = &mut matchers[row];
            row.resize(row.len().max(index + 1), None);
            row[index] = Some((matcher.get(), &stored[&owner].slots[..]));
        }
        Checker {
            t,
            matchers,
            stored,
            chips,
            takes_anything,
            signatures,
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
        self.entry(owner).map(|(matcher, _)| matcher)
    }

    #[inline]
    fn entry(&self, owner: Owner) -> Option<(&'a Matcher, &'a [Place])> {
        let (row, index) = position(self.t, owner);
        *self.matchers[row].get(index)?
    }

    fn rules(&self, owner: Owner) -> &'a [Lazy<Rule>] {
        self.matcher(owner).map_or(&[], |matcher| &matcher.rules)
    }

    fn slots(&self, owner: Owner) -> &'a [Place] {
        self.entry(owner).map_or(&[], |(_, slots)| slots)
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
        let (mut rivals, mut open) = (Vec::new(), vec![trie.get()]);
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
