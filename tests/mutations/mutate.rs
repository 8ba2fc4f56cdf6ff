//! The ways to spoil one form of a compiled rule. Compiling the text again for each would take minutes.

use std::collections::BTreeSet;
use tinsel::engine::tables::{
    Action, Arg, Builtin, Expr, Lazy, Matcher, Node, Opcode, OperandKind, Question, Rewrite, Rule, Tables,
    Test, Traits, ValueKind,
};

/// Where a form is kept: in which matcher of [`matchers`], and where in it.
#[derive(Clone, Copy)]
pub struct Home {
    pub matcher: usize,
    pub index: usize,
}

/// A kind of mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    SwappedOperands,
    WrongOpcode,
    ChangedConstant,
    DroppedCondition,
}

pub const KINDS: [Kind; 4] =
    [Kind::SwappedOperands, Kind::WrongOpcode, Kind::ChangedConstant, Kind::DroppedCondition];

/// A form with one mistake.
#[derive(Clone)]
pub struct Mutant {
    pub home: Home,
    pub rule: Rule,
    pub kind: Kind,
    /// Its file, its root, how many steps it has, and the change. It has no line, so that it outlasts edits to other rules.
    pub name: String,
}

/// Every matcher, with the name of its opcode or operand pattern.
pub fn matchers(tables: &Tables) -> Vec<(&str, &Matcher)> {
    let of_sets = tables.rule_sets.iter().flat_map(|set| &set.matchers);
    let of_sets = of_sets.map(|(opcode, matcher)| (tables[*opcode].name.as_str(), matcher.get()));
    of_sets
        .chain(tables.patterns.iter().map(|pattern| (pattern.name.as_str(), pattern.matcher.get())))
        .collect()
}

/// Runs `body` on `tables` with `mutant` in the place of its form, which it is handed.
pub fn with_mutant<T>(tables: &mut Tables, mutant: &Mutant, body: impl FnOnce(&Tables, &Rule) -> T) -> T {
    fn slot(tables: &mut Tables, home: Home) -> &mut Lazy<Matcher> {
        let of_sets = tables.rule_sets.iter_mut().flat_map(|set| &mut set.matchers).map(|entry| &mut entry.1);
        of_sets
            .chain(tables.patterns.iter_mut().map(|pattern| &mut pattern.matcher))
            .nth(home.matcher)
            .unwrap()
    }
    let Home { matcher, index } = mutant.home;
    let old = slot(tables, mutant.home);
    let mut rules: Vec<Rule> = old.rules.iter().map(|rule| rule.get().clone()).collect();
    rules[index] = mutant.rule.clone();
    let chain = |(rule, index): (&Rule, u16)| {
        rule.tests.iter().rev().fold(Node::Accept(index), |then, test| Node::Check(test.clone(), then.into()))
    };
    let trie = Node::First(rules.iter().zip(0..).map(chain).collect());
    let new = Matcher::new(rules, trie, old.slots, old.calls);
    let old = std::mem::replace(old, new.into());
    let result = body(tables, &matchers(tables)[matcher].1.rules[index]);
    *slot(tables, mutant.home) = old;
    result
}

/// Makes mutants for one description.
pub struct Mutator<'t> {
    tables: &'t Tables,
    pub matchers: Vec<(&'t str, &'t Matcher)>,
    /// The instructions that some rule builds, and that have semantics.
    built: BTreeSet<u16>,
}

fn rewrite_of(rule: &mut Rule) -> &mut Rewrite {
    let Action::Rewrite(rewrite) = &mut rule.action else { panic!("only rules that build are mutated") };
    rewrite
}

/// The numbers in `expr`, without types, strings, and the truth values that `&&` and `||` become.
fn numbers_in<'e>(expr: &'e mut Expr, is_condition: bool, all: &mut Vec<&'e mut i64>) {
    let is_type = |expr: &Expr| match expr {
        Expr::Builtin(function, _) => function.declaration().result == ValueKind::Type,
        _ => matches!(expr, Expr::TypeOf(_) | Expr::Argument),
    };
    match expr {
        Expr::Literal(value) if !is_condition => all.push(value),
        Expr::Binary(_, both) if !both.iter().any(is_type) => {
            both.iter_mut().for_each(|it| numbers_in(it, false, all))
        }
        Expr::If(parts) => parts
            .iter_mut()
            .enumerate()
            .for_each(|(index, it)| numbers_in(it, is_condition || index == 0, all)),
        Expr::Builtin(function @ Builtin::Pure(_), arguments) => {
            let numbers = arguments.iter_mut().zip(function.declaration().parameters);
            numbers.filter(|it| *it.1 == ValueKind::Int).for_each(|it| numbers_in(it.0, false, all));
        }
        _ => {}
    }
}

fn is_condition(test: &Test) -> bool {
    matches!(test, Test::Holds(_) | Test::Flags(..) | Test::Same(..) | Test::Chip(_))
}

/// Each number of `rule`, and what it is part of.
fn numbers<'r>(tables: &Tables, rule: &'r mut Rule) -> Vec<(String, &'r mut i64)> {
    let mut all = Vec::new();
    let mut add = |place: String, expr: &'r mut Expr, is_condition: bool| {
        let mut found = Vec::new();
        numbers_in(expr, is_condition, &mut found);
        all.extend(found.into_iter().zip(1..).map(|(number, nth)| (format!("{place} number {nth}"), number)));
    };
    let mut matched = Vec::new();
    let mut conditions = 0;
    for test in rule.tests.get_mut() {
        conditions += usize::from(is_condition(test));
        match test {
            Test::Holds(condition) => add(format!("condition {conditions}"), condition, true),
            Test::Is(Question::Constant(_) | Question::Immediate(_), value) => {
                matched.push(("the pattern".into(), value))
            }
            _ => {}
        }
    }
    let Action::Rewrite(Rewrite { steps, values, .. }) = &mut rule.action else { return matched };
    let of_steps = steps
        .iter_mut()
        .enumerate()
        .map(|(at, it)| (format!("{} (step {at})", tables[it.opcode].name), &mut it.inputs));
    for (place, arguments) in of_steps.chain([("the result".into(), values)]) {
        for argument in arguments {
            if let Arg::Number(expr) | Arg::Constant(expr, _) = argument {
                add(place.clone(), expr, false);
            }
        }
    }
    all.into_iter().chain(matched).collect()
}

/// A small number is off by one. A large one is most often a float, and is doubled or halved as one.
fn changes_of(number: i64) -> Vec<i64> {
    match number.unsigned_abs().checked_ilog2() {
        Some(32..) => vec![number ^ 1 << 52],
        Some(24..) => vec![number ^ 1 << 23],
        _ => vec![number + 1, number - 1],
    }
}

impl<'t> Mutator<'t> {
    pub fn new(tables: &'t Tables) -> Mutator<'t> {
        let (matchers, mut built) = (matchers(tables), BTreeSet::new());
        for rule in matchers.iter().flat_map(|matcher| &matcher.1.rules) {
            if let Action::Rewrite(rewrite) = &rule.action {
                built.extend(rewrite.steps.iter().map(|step| step.opcode.0));
            }
        }
        built.retain(|&opcode| !tables.semantics.get().meanings[usize::from(opcode)].is_opaque());
        Mutator { tables, matchers, built }
    }

    /// The instructions before and after `opcode` that take the same operands on the same chips.
    fn neighbours(&self, opcode: Opcode) -> impl Iterator<Item = Opcode> {
        let outline = |opcode: Opcode| {
            let (info, signature) = (&self.tables[opcode], self.tables.signature(opcode));
            let kinds: Vec<OperandKind> = signature.operands.iter().map(|operand| operand.kind).collect();
            let traits = Traits::FLOAT
                | Traits::MAY_LOAD
                | Traits::MAY_STORE
                | Traits::VARIADIC_INPUTS
                | Traits::VARIADIC_RESULTS;
            (info.guard, info.traits & traits, signature.results, kinds)
        };
        let is_alike = |other: &&u16| outline(Opcode(**other)) == outline(opcode);
        let (before, after) =
            (self.built.range(..opcode.0).rfind(is_alike), self.built.range(opcode.0 + 1..).find(is_alike));
        before.into_iter().chain(after).map(|&other| Opcode(other))
    }

    /// Every mutant of the form at `home`.
    pub fn mutants(&self, home: Home) -> Vec<Mutant> {
        let (tables, (root, matcher)) = (self.tables, self.matchers[home.matcher]);
        let (mut original, mut all) = (matcher.rules[home.index].get().clone(), Vec::new());
        let place = tables.place_of(original.origin);
        let (file, pristine) = (place.rsplit_once(':').unwrap().0, original.clone());
        let steps = rewrite_of(&mut original).steps.len();
        let mut names = Vec::new();
        let mut add = |kind: Kind, what: String, change: &dyn Fn(&mut Rule)| {
            let mut rule = pristine.clone();
            change(&mut rule);
            // Several operands of a step may hold the same number, and a record must name only one.
            let name = format!("{file} {root} in {steps}: {what}");
            let earlier = names.iter().filter(|it| **it == name).count();
            names.push(name.clone());
            let name = if earlier == 0 { name } else { format!("{name} (repeat {earlier})") };
            all.push(Mutant { home, rule, kind, name });
        };
        for (at, step) in rewrite_of(&mut original).steps.iter().enumerate() {
            let (info, signature) = (&tables[step.opcode], tables.signature(step.opcode));
            let name = format!("{} (step {at})", info.name);
            let kind = |input: usize| {
                signature
                    .operands
                    .get(step.results.len() + input)
                    .or(signature.operands.last())
                    .map(|it| it.kind)
            };
            for (a, b) in (0..step.inputs.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
                let is_index = |input: usize| matches!(step.inputs[input], Arg::SubRegIndex(_));
                let commutes = b == 1 && info.traits.contains(Traits::COMMUTATIVE);
                if kind(a) == kind(b)
                    && is_index(a) == is_index(b)
                    && step.inputs[a] != step.inputs[b]
                    && !commutes
                {
                    let swap = |rule: &mut Rule| rewrite_of(rule).steps[at].inputs.swap(a, b);
                    add(Kind::SwappedOperands, format!("{name} swaps inputs {a} and {b}"), &swap);
                }
            }
            for other in self.neighbours(step.opcode) {
                let replace = |rule: &mut Rule| rewrite_of(rule).steps[at].opcode = other;
                add(Kind::WrongOpcode, format!("{name} becomes {}", tables[other].name), &replace);
            }
        }
        for (index, (place, &mut old)) in numbers(tables, &mut original).into_iter().enumerate() {
            for new in changes_of(old) {
                let change = |rule: &mut Rule| *numbers(tables, rule)[index].1 = new;
                let show = |number: i64| {
                    if number.abs_diff(0) < 1024 { number.to_string() } else { format!("{number:#x}") }
                };
                add(Kind::ChangedConstant, format!("{place}, {}, becomes {}", show(old), show(new)), &change);
            }
        }
        for (number, at) in
            (0..original.tests.len()).filter(|&at| is_condition(&original.tests[at])).enumerate()
        {
            let kind = format!("{:?}", original.tests[at]);
            let what = format!(
                "condition {} ({}) is dropped",
                number + 1,
                kind.split('(').next().unwrap_or_default()
            );
            add(Kind::DroppedCondition, what, &|rule| drop(rule.tests.get_mut().remove(at)));
        }
        all
    }
}
