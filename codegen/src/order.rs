//! Puts the rules of each matcher in order of preference, and stores them with their trie.

use crate::description::Description;
use crate::diagnostics::Span;
use crate::rules::{Group, Groups, Owner, Variant};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use tinsel_tables::*;

/// Numbers tests, so that sets of them compare quickly.
#[derive(Default)]
pub struct Numbering(FxHashMap<Test, u32>);

impl Numbering {
    fn number(&mut self, test: &Test) -> u32 {
        let next = self.0.len() as u32;
        self.0.get(test).copied().unwrap_or_else(|| *self.0.entry(test.clone()).or_insert(next))
    }

    /// What `tests` demand, sorted. It is the same however their calls are numbered.
    pub fn set_of(&mut self, tests: &[Test]) -> Vec<u32> {
        let mut set = Vec::with_capacity(tests.len());
        for test in tests {
            match *test {
                Test::Pattern { pattern, at, .. } => {
                    set.push(self.number(&Test::Pattern { pattern, at, call: 0 }))
                }
                Test::Is(Question::Constant(place), _) => {
                    set.extend([self.number(test), self.number(&Test::IsConstant(place))])
                }
                _ => set.push(self.number(test)),
            }
        }
        set.sort_unstable();
        set
    }
}

/// What the checks need to know about a rule, and the tables do not hold.
pub struct Written {
    pub span: Span,
    pub priority: i64,
    pub is_ordered: bool,
    pub gain: i64,
    pub distance: u32,
}

/// The same for a matcher.
pub struct StoredMatcher {
    /// One for each of its rules.
    pub written: Vec<Written>,
    /// Slot `i + 1` holds what defines place `i`.
    pub slots: Vec<Place>,
}

pub type Stored = FxHashMap<Owner, StoredMatcher>;

/// The matchers, until the tables can take them.
#[derive(Default)]
pub struct Matchers {
    patterns: Vec<OperandPattern>,
    of_opcodes: Vec<(RuleSetId, Opcode, Matcher)>,
}

impl Matchers {
    pub fn add_to(self, tables: &mut Tables) {
        tables.patterns = self.patterns;
        for (set, opcode, matcher) in self.of_opcodes {
            tables.rule_sets[set.index()].matchers.push((opcode, matcher.into()));
        }
    }
}

pub fn store(d: &Description, mut groups: Groups) -> (Matchers, Stored) {
    let (mut all, mut stored) = (Matchers::default(), Stored::default());
    let mut matcher = |owner, group, are_arms| {
        let (matcher, rest) = matcher(d, group, are_arms);
        stored.insert(owner, rest);
        matcher
    };
    for (index, pattern) in d.patterns.iter().enumerate() {
        let owner = Owner::Pattern(PatternId(index as u16));
        let group = groups.remove(&owner).unwrap_or_default();
        let outputs = pattern.outputs.iter().map(|name| name.to_string()).collect();
        all.patterns.push(OperandPattern {
            name: pattern.name.to_string(),
            outputs,
            matcher: matcher(owner, group, true).into(),
        });
    }
    for (owner, group) in groups.into_iter().filter(|(_, group)| !group.variants.is_empty()) {
        let Owner::Opcode(set, opcode) = owner else { continue };
        let are_arms = matches!(set, RuleSetId::LEGALIZE | RuleSetId::BANKS);
        all.of_opcodes.push((set, opcode, matcher(owner, group, are_arms)));
    }
    (all, stored)
}

fn matcher(
    d: &Description,
    Group { mut variants, paths }: Group,
    are_arms: bool,
) -> (Matcher, StoredMatcher) {
    if let Some(extra) = variants.get(usize::from(u16::MAX)) {
        let _ = d.check_size(variants.len(), u16::MAX.into(), "variants of rules for one opcode", extra.span);
        variants.clear();
    }
    variants.sort_by_key(|variant| {
        (Reverse(variant.priority), Reverse(if are_arms { 0 } else { variant.gain }), variant.distance)
    });
    let order = if are_arms { (0..variants.len()).collect() } else { specific_first(&variants) };
    let mut variants: Vec<_> = variants.into_iter().map(Some).collect();
    let (mut rules, written): (Vec<_>, _) = order
        .into_iter()
        .filter_map(|index| variants[index].take())
        .map(|Variant { rule, span, priority, is_ordered, gain, distance }| {
            (rule, Written { span, priority, is_ordered, gain, distance })
        })
        .unzip();
    let calls =
        |rule: &Rule| rule.tests.iter().filter(|test| matches!(test, Test::Pattern { .. })).count() as u8;
    for rule in &mut rules {
        let count = calls(rule);
        if let Action::Rewrite(rewrite) = &mut rule.action {
            rewrite.calls = count;
        }
    }
    let (trie, calls) = (crate::trie::build(&rules), rules.iter().map(calls).max().unwrap_or(0));
    (Matcher::new(rules, trie, paths.len() as u8 + 1, calls), StoredMatcher { written, slots: paths })
}

/// The order of `variants`, but with each behind those of its priority whose tests include its own.
fn specific_first(variants: &[Variant]) -> Vec<usize> {
    let mut numbering = Numbering::default();
    let sets: Vec<_> = variants.iter().map(|variant| numbering.set_of(&variant.rule.tests)).collect();
    let mut holders = vec![Vec::new(); numbering.0.len()];
    for (index, set) in sets.iter().enumerate() {
        set.iter().for_each(|&test| holders[test as usize].push(index));
    }
    let all: Vec<_> = (0..variants.len()).collect();
    let more_specific = |general: usize| {
        let (own, sets) = (&sets[general], &sets);
        // Whatever includes these tests includes the rarest of them.
        let candidates = own
            .iter()
            .map(|&test| &holders[test as usize])
            .min_by_key(|holders| holders.len())
            .unwrap_or(&all);
        candidates.iter().copied().filter(move |&other| {
            variants[other].priority == variants[general].priority
                && sets[other].len() > own.len()
                && own.iter().all(|test| sets[other].binary_search(test).is_ok())
        })
    };
    let (mut order, mut is_met) = (Vec::new(), vec![false; variants.len()]);
    let mut stack = Vec::new();
    for start in 0..variants.len() {
        stack.extend((!std::mem::replace(&mut is_met[start], true)).then(|| (start, more_specific(start))));
        while let Some((index, before)) = stack.last_mut() {
            match before.find(|&other| !std::mem::replace(&mut is_met[other], true)) {
                Some(other) => stack.push((other, more_specific(other))),
                None => {
                    order.push(*index);
                    stack.pop();
                }
            }
        }
    }
    order
}
