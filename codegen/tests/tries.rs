//! Holds tries against trying each rule in turn, in worlds that answer questions at random.

mod common;

use fastrand::Rng;
use std::collections::HashMap;
use tinsel_tables::*;

/// An answer for each question, and an outcome for each other test.
#[derive(Default)]
struct World<'a> {
    answers: HashMap<Question, i64>,
    outcomes: HashMap<&'a Test, bool>,
}

impl<'a> World<'a> {
    /// A world made of the wishes of a few rules, so that many get far.
    fn random(rules: &[&'a Rule], rng: &mut Rng) -> World<'a> {
        let mut world = World::default();
        for _ in 0..rng.usize(1..8) {
            for test in &rules[rng.usize(..rules.len())].tests {
                match test {
                    _ if rng.usize(..12) == 0 => {}
                    Test::Is(question, answer) => drop(world.answers.insert(*question, *answer)),
                    _ => drop(world.outcomes.insert(test, rng.usize(..8) > 0)),
                }
            }
        }
        world
    }

    fn passes(&self, test: &Test) -> bool {
        match test {
            Test::Is(question, answer) => self.answers.get(question) == Some(answer),
            _ => self.outcomes.get(test) == Some(&true),
        }
    }

    fn walk(&self, node: &Node) -> Option<usize> {
        match node {
            Node::Accept(rule) => Some(usize::from(*rule)),
            Node::First(all) => all.iter().find_map(|node| self.walk(node)),
            Node::Check(test, then) => self.passes(test).then(|| self.walk(then))?,
            Node::Switch(question, cases) => {
                let case =
                    cases.binary_search_by_key(self.answers.get(question)?, |(answer, _)| *answer).ok()?;
                self.walk(&cases[case].1)
            }
        }
    }
}

/// Checks that each question is about a slot that has been filled, and counts the leaves.
fn leaves(node: &Node, filled: &[u8]) -> usize {
    match node {
        Node::Accept(_) => 1,
        Node::First(all) => all.iter().map(|node| leaves(node, filled)).sum(),
        Node::Check(_, then) => leaves(then, filled),
        Node::Switch(question, cases) => {
            let (asked, new) = match *question {
                Question::Definition { of, into } => (of.slot, into),
                Question::OperandCount(slot) => (slot, 0),
                Question::Type(at)
                | Question::Bank(at)
                | Question::Immediate(at)
                | Question::Constant(at) => (at.slot, 0),
                Question::Uniform | Question::MemoryBits => (0, 0),
            };
            assert!(filled.contains(&asked), "{question:?} comes too early");
            cases.iter().map(|(_, node)| leaves(node, &[filled, &[new]].concat())).sum()
        }
    }
}

/// How many of the worlds had a match.
fn check(tables: &Tables, worlds: usize, rng: &mut Rng) -> usize {
    let opcodes = tables.rule_sets.iter().flat_map(|set| &set.matchers).map(|(_, matcher)| matcher);
    let mut matches = 0;
    for Matcher { rules, trie, .. } in
        opcodes.chain(tables.patterns.iter().map(|pattern| &pattern.matcher)).map(Lazy::get)
    {
        let rules: &Vec<_> = &rules.iter().map(Lazy::get).collect();
        assert!(leaves(trie, &[0]) <= rules.len());
        for _ in (0..worlds).take_while(|_| !rules.is_empty()) {
            let world = World::random(rules, rng);
            let first = rules.iter().position(|rule| rule.tests.iter().all(|test| world.passes(test)));
            assert_eq!(world.walk(trie), first, "{}", tables.describe(rules[first.unwrap_or(0)]));
            matches += usize::from(first.is_some());
        }
    }
    matches
}

fn operand(rng: &mut Rng, depth: u32) -> String {
    match rng.usize(..if depth == 0 { 5 } else { 8 }) {
        choice @ 0..5 => {
            ["_", "$x", "const:_", ["0", "1"][rng.usize(..2)], ["sgpr:_", "vgpr:_"][rng.usize(..2)]][choice]
                .into()
        }
        choice => {
            let head = ["(G_ADD", "once (G_SUB", "(G_SHL:nuw"][choice - 5];
            format!("{head} {}, {})", operand(rng, depth - 1), operand(rng, depth - 1))
        }
    }
}

#[test]
fn tries_of_random_rules_find_the_first_match() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..12 {
        let mut text = "include \"include/toy.tin\"; extern fn hook(at: Inst) -> bool;".to_owned();
        for _ in 0..rng.usize(5..60) {
            let (priority, ty) = (rng.usize(..3), ["", ":s16", ":s32", ":(s16 | s64)"][rng.usize(..4)]);
            let condition =
                ["true", "Fast", "!Fast", "hook($root)", "is_uniform($root) && hook($root)"][rng.usize(..5)];
            let (a, b) = (operand(rng, 2), operand(rng, 1));
            text +=
                &format!("let priority = {priority} in combine (G_SUB{ty} {a}, {b}) if {condition} => 0;\n");
        }
        // Random rules shadow each other.
        let compiled = tinsel_codegen::compile_unchecked("tests/test.tin", &text, &common::files());
        assert!(check(&compiled.unwrap().tables, 400, rng) > 40);
    }
}

#[test]
fn shipped_tries_find_the_first_match() {
    let tables = tinsel_codegen::compile("amdgpu/amdgpu.tin", &common::files()).unwrap().tables;
    assert!(check(&tables, 30, &mut Rng::with_seed(2)) > 100);
}
