//! Builds the trie that finds the first matching rule.
//!
//! Each rule stands in it at most once, so it is never larger than the rules. A node takes the next test of
//! the first rule, and with it every later rule that has that test or asks that question. Such a rule jumps
//! over those that do not, which is sound only where some question tells it from each of them.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use tinsel_tables::{Expr, Node, Question, Rule, Test};

/// What tests share when one node can serve them all.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Question(Question),
    Test(&'a Test),
}

/// A test by the number of its [`Key`], with its answer.
#[derive(Clone, Copy)]
struct Step<'a> {
    key: u32,
    answer: i64,
    test: &'a Test,
}

/// A rule and the tests that it still needs.
struct Path<'a> {
    rule: u16,
    steps: Vec<Step<'a>>,
}

impl<'a> Path<'a> {
    /// The step to take next: the first, unless the rules that follow share a test of the chip as far.
    /// That one test then dismisses them all.
    fn next_step(&self, following: &[Path]) -> Option<Step<'a>> {
        let reach = |step: &Step| {
            following.iter().take_while(|path| path.steps.iter().any(|other| other.key == step.key)).count()
        };
        let first = self.steps.first()?;
        let chip = self.steps.iter().find(|step| matches!(step.test, Test::Chip(_)));
        Some(*chip.filter(|chip| reach(chip) >= reach(first)).unwrap_or(first))
    }

    fn excludes(&self, other: &Path) -> bool {
        self.steps.iter().any(|a| other.steps.iter().any(|b| a.key == b.key && a.answer != b.answer))
    }
}

pub fn build(rules: &[Rule]) -> Node {
    let mut keys = FxHashMap::default();
    let mut step = |test| {
        let (key, answer) = if let &Test::Is(question, answer) = test {
            (Key::Question(question), answer)
        } else {
            (Key::Test(test), 0)
        };
        let next = keys.len() as u32;
        Step { key: *keys.entry(key).or_insert(next), answer, test }
    };
    node(
        (0..)
            .zip(rules)
            .map(|(index, rule)| Path { rule: index, steps: rule.tests.iter().map(&mut step).collect() })
            .collect(),
    )
}

fn node(mut paths: Vec<Path>) -> Node {
    let mut alternatives = Vec::new();
    while let Some(first) = paths.first() {
        let Some(Step { key, test, .. }) = first.next_step(&paths[1..]) else {
            alternatives.push(Node::Accept(first.rule));
            break;
        };
        // A hook may rely on the conditions before it.
        let keeps_place =
            matches!(test, Test::Holds(expr) if expr.any(&|part| matches!(part, Expr::Hook(..))));
        let (mut cases, mut others) = (BTreeMap::<i64, Vec<Path>>::new(), Vec::<Path>::new());
        for mut path in paths {
            let position =
                path.steps.iter().position(|step| step.key == key).filter(|&at| at == 0 || !keeps_place);
            match position.filter(|_| others.iter().all(|other| other.excludes(&path))) {
                Some(at) => cases.entry(path.steps.remove(at).answer).or_default().push(path),
                None => others.push(path),
            }
        }
        paths = others;
        let mut cases: Vec<_> = cases.into_iter().map(|(answer, paths)| (answer, node(paths))).collect();
        alternatives.push(match test {
            Test::Is(question, _) => Node::Switch(*question, cases),
            _ => Node::Check(test.clone(), cases.remove(0).1.into()),
        });
    }
    if alternatives.len() == 1 { alternatives.remove(0) } else { Node::First(alternatives) }
}
