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
use std::sync::atomic::{AtomicUsize, Ordering};
use tinsel_tables::*;

/// How many steps each job may take in all. One that runs out reports what it has found so far.
const MAX_WORK: usize = 4_000_000;

/// More would wait for the longest job.
const MOST_THREADS: usize = 4;
/// How many jobs coverage is dealt out to, by opcode.
const COVERAGE_SHARES: usize = 8;

/// A part of the checks that one thread takes.
#[derive(Clone, Copy)]
enum Job {
    Whole(fn(&Checker) -> Vec<Diagnostic>),
    Coverage(usize),
}

/// Runs the checks. `alongside` is other work on the tables, which this thread does while others start.
pub fn run(d: &Description, loaded: &Loaded, t: &mut Tables, stored: &Stored, alongside: &dyn Fn(&Tables)) {
    if !d.reporter.is_clean() {
        return alongside(t);
    }
    let (t, chips, next) = (&*t, Chips::new(t), AtomicUsize::new(0));
    // The longest go first.
    let jobs: Vec<_> = ([immediates::check, cycles::check].map(Job::Whole).into_iter())
        .chain((0..COVERAGE_SHARES).map(Job::Coverage))
        .chain([dead::check, overlap::check, coverage::transfers].map(Job::Whole))
        .collect();
    let take_jobs = || {
        let checker = Checker::new(t, stored, &chips);
        let take = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            checker.work.set(0);
            Some((
                index,
                match *jobs.get(index)? {
                    Job::Whole(check) => check(&checker),
                    Job::Coverage(share) => coverage::check(&checker, share, COVERAGE_SHARES),
                },
            ))
        };
        std::iter::from_fn(take).collect::<Vec<_>>()
    };
    let mut found = std::thread::scope(|scope| {
        let start = |_| {
            std::thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, take_jobs).ok()
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let helpers: Vec<_> = (1..cores.min(MOST_THREADS)).filter_map(start).collect();
        alongside(t);
        names::check(d, loaded);
        let mut found = take_jobs();
        for helper in helpers {
            found.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        found
    });
    found.sort_by_key(|(job, _)| *job);
    for mistake in found.into_iter().flat_map(|(_, mistakes)| mistakes) {
        d.reporter.report(mistake);
    }
}

/// What the checks share.
pub struct Checker<'a> {
    t: &'a Tables,
    stored: &'a Stored,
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
        Checker {
            t,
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
