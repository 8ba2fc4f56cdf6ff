//! Rules that never apply: no chip meets their conditions, or earlier rules take all that they match.
//!
//! To say so takes a proof, which trying some values is not. So each thing that a test compares is an
//! unknown with a range, split wherever a test needs it. Unknowns that are really related are taken to be
//! free, which can only keep a rule alive.

use super::Checker;
use crate::diagnostics::{Diagnostic, Span};
use crate::rules::Owner;
use std::collections::{BTreeMap, BTreeSet};
use tinsel_tables::*;

/// How many cases the proof for one variant may take.
const MAX_CASES: usize = 2_000;

#[derive(Clone, Copy, PartialEq)]
enum Unknown<'a> {
    Answer(Question),
    Feature(FeatureId),
    IsConstant(Place),
    Pattern(PatternId, Place),
    Less(&'a Expr, &'a Expr),
    Equal(&'a Expr, &'a Expr),
    Value(&'a Expr),
    Test(&'a Test),
}

/// An answer, or the unknown whose range has to be split after this value first.
type Decided<'a> = Result<bool, (Unknown<'a>, i64)>;

/// A chip, and a range for some unknowns.
struct Case<'a> {
    c: &'a Checker<'a>,
    switchable: &'a [bool],
    chip: &'a Subtarget,
    /// Later entries narrow earlier ones.
    ranges: Vec<(Unknown<'a>, i64, i64)>,
    left: usize,
}

fn unknown_of(expr: &Expr) -> Unknown<'_> {
    match *expr {
        Expr::TypeOf(place) => Unknown::Answer(Question::Type(place)),
        Expr::Constant(place) => Unknown::Answer(Question::Constant(place)),
        Expr::Immediate(place) => Unknown::Answer(Question::Immediate(place)),
        Expr::Feature(feature) => Unknown::Feature(feature),
        _ => Unknown::Value(expr),
    }
}

impl<'a> Case<'a> {
    fn range(&self, unknown: Unknown) -> (i64, i64) {
        if let Some(&(_, low, high)) = self.ranges.iter().rev().find(|(own, ..)| *own == unknown) {
            return (low, high);
        }
        match unknown {
            Unknown::Feature(feature) if !self.switchable[feature.index()] => {
                (self.chip.has(feature).into(), self.chip.has(feature).into())
            }
            Unknown::Answer(Question::Uniform) => (0, 1),
            Unknown::Answer(Question::Bank(_)) => (0, self.c.t.banks.len() as i64 - 1),
            Unknown::Value(Expr::Hook(hook, _)) if self.c.t[*hook].result == ValueKind::Bool => (0, 1),
            Unknown::Value(Expr::Builtin(function, _))
                if function.declaration().result == ValueKind::Bool =>
            {
                (0, 1)
            }
            Unknown::Answer(_) | Unknown::Value(_) => (i64::MIN, i64::MAX),
            _ => (0, 1),
        }
    }

    fn known(&self, expr: &Expr) -> Option<i64> {
        let computed = || match expr {
            Expr::Literal(_) | Expr::ChipField(_) => expr.on_chip(self.c.t, self.chip),
            Expr::Binary(op, both) => Some(op.apply(self.known(&both[0])?, self.known(&both[1])?)),
            Expr::If(parts) => self.known(&parts[if self.known(&parts[0])? != 0 { 1 } else { 2 }]),
            Expr::Builtin(Builtin::Pure(function), arguments) => {
                let second = arguments.get(1).map_or(Some(0), |second| self.known(second))?;
                Some(function.apply(&[self.known(&arguments[0])?, second]))
            }
            _ => None,
        };
        computed().or_else(|| {
            Some(self.range(unknown_of(expr))).filter(|(low, high)| low == high).map(|both| both.0)
        })
    }

    fn at_most(&self, unknown: Unknown<'a>, bound: i64) -> Decided<'a> {
        let (low, high) = self.range(unknown);
        if (low..high).contains(&bound) { Err((unknown, bound)) } else { Ok(high <= bound) }
    }

    fn equals(&self, unknown: Unknown<'a>, value: i64) -> Decided<'a> {
        Ok(self.at_most(unknown, value)? && (value == i64::MIN || !self.at_most(unknown, value - 1)?))
    }

    /// Whether `expr op bound` holds, for `==`, `<` and `<=`.
    fn compare(&self, expr: &'a Expr, op: BinaryOp, bound: i64) -> Decided<'a> {
        use BinaryOp::*;
        let value = match (expr, self.known(expr)) {
            (_, Some(value)) => value,
            (Expr::If(parts), _) => {
                return self.compare(&parts[if self.holds(&parts[0])? { 1 } else { 2 }], op, bound);
            }
            (Expr::Binary(inner @ (Eq | Ne | Lt | Le | Gt | Ge), both), _) => {
                let [a, b] = &**both;
                i64::from(match inner {
                    Eq | Ne => self.are_equal(a, b)? == (*inner == Eq),
                    Lt | Ge => self.is_less(a, b)? == (*inner == Lt),
                    _ => self.is_less(b, a)? == (*inner == Gt),
                })
            }
            _ if op == Eq => return self.equals(unknown_of(expr), bound),
            _ if op == Le => return self.at_most(unknown_of(expr), bound),
            _ => return Ok(bound != i64::MIN && self.at_most(unknown_of(expr), bound - 1)?),
        };
        Ok(op.apply(value, bound) != 0)
    }

    fn are_equal(&self, a: &'a Expr, b: &'a Expr) -> Decided<'a> {
        match (self.known(a), self.known(b)) {
            (_, Some(value)) => self.compare(a, BinaryOp::Eq, value),
            (Some(value), _) => self.compare(b, BinaryOp::Eq, value),
            _ => self.equals(Unknown::Equal(a, b), 1),
        }
    }

    fn is_less(&self, a: &'a Expr, b: &'a Expr) -> Decided<'a> {
        match (self.known(a), self.known(b)) {
            (_, Some(value)) => self.compare(a, BinaryOp::Lt, value),
            (Some(value), _) => Ok(!self.compare(b, BinaryOp::Le, value)?),
            _ => self.equals(Unknown::Less(a, b), 1),
        }
    }

    fn holds(&self, expr: &'a Expr) -> Decided<'a> {
        Ok(!self.compare(expr, BinaryOp::Eq, 0)?)
    }

    fn passes(&self, test: &'a Test) -> Decided<'a> {
        match test {
            Test::Is(Question::Constant(place), _) if !self.equals(Unknown::IsConstant(*place), 1)? => {
                Ok(false)
            }
            Test::Is(question, answer) => self.equals(Unknown::Answer(*question), *answer),
            Test::IsConstant(place) => self.equals(Unknown::IsConstant(*place), 1),
            Test::Chip(condition) => self.holds(&self.c.t[*condition]),
            Test::Holds(condition) => self.holds(condition),
            Test::Pattern { pattern, .. } if self.c.takes_anything[pattern.index()] => Ok(true),
            Test::Pattern { pattern, at, .. } => self.equals(Unknown::Pattern(*pattern, *at), 1),
            _ => self.equals(Unknown::Test(test), 1),
        }
    }

    /// A test that fails settles it, wherever it stands.
    fn matches(&self, tests: impl IntoIterator<Item = &'a Test>) -> Decided<'a> {
        let mut outcome = Ok(true);
        for test in tests {
            match self.passes(test) {
                Ok(false) => return Ok(false),
                other => outcome = outcome.and(other),
            }
        }
        outcome
    }

    /// Whether two features are on that switch each other off.
    fn is_contradictory(&self) -> bool {
        let t = self.c.t;
        let is_implied = |feature| t.features.iter().any(|other| other.implies.contains(&feature));
        let on = self.ranges.iter().filter_map(|entry| match *entry {
            (Unknown::Feature(feature), 1, _) if !is_implied(feature) => Some(feature),
            _ => None,
        });
        on.clone().any(|a| {
            on.clone().any(|b| {
                t[a].excludes.contains(&b)
                    && t[b].excludes.contains(&a)
                    && !(self.chip.has(a) && self.chip.has(b))
            })
        })
    }

    /// Whether `goal` may hold in some part of this case.
    fn may_hold(&mut self, goal: &mut dyn FnMut(&Case<'a>) -> Decided<'a>) -> bool {
        if self.left == 0 {
            return true;
        }
        self.left -= 1;
        let (unknown, bound) = match goal(self) {
            Ok(holds) => return holds && !self.is_contradictory(),
            Err(split) => split,
        };
        let (low, high) = self.range(unknown);
        [(bound + 1, high), (low, bound)].into_iter().any(|(low, high)| {
            self.ranges.push((unknown, low, high));
            let may_hold = self.may_hold(goal);
            self.ranges.pop();
            may_hold
        })
    }
}

/// What is known of a written rule, from all its variants.
#[derive(Default)]
struct Fate {
    is_alive: bool,
    has_chip: bool,
    takers: BTreeSet<(Origin, Span)>,
}

/// For each feature, whether `-mattr` or the target's Rust code can change it.
fn switchable_features(t: &Tables) -> Vec<bool> {
    let mut switchable = vec![false; t.features.len()];
    for (feature, id) in t.features.iter().zip((0..).map(FeatureId)) {
        if !feature.flag.is_empty() || t.exports.iter().any(|(_, export)| *export == Export::Feature(id)) {
            feature
                .implies
                .iter()
                .chain(&feature.excludes)
                .chain([&id])
                .for_each(|id| switchable[id.index()] = true);
        }
    }
    switchable
}

pub fn check(c: &Checker) -> Vec<Diagnostic> {
    let (switchable, mut fates) = (switchable_features(c.t), BTreeMap::<Span, Fate>::new());
    for owner in c.owners() {
        for (index, (rule, written)) in c.rules(owner).iter().zip(c.written(owner)).enumerate() {
            let fate = fates.entry(written.span).or_default();
            fate.is_alive |= c.chips.all.is_empty() || c.is_from_library(rule);
            if !fate.is_alive {
                judge(c, &switchable, owner, index, fate);
            }
        }
    }
    let dead = fates.into_iter().filter(|(_, fate)| !fate.is_alive);
    dead.map(|(span, Fate { has_chip, mut takers, .. })| {
        takers.retain(|(_, taker)| *taker != span);
        let places: Vec<_> = takers.iter().map(|(origin, _)| c.t.place_of(*origin)).collect();
        let error = |why: &str| Diagnostic::new(span, format!("this rule never applies: {why}"));
        match takers.first() {
            _ if !has_chip => error("no chip has what it needs, whatever `-mattr` says"),
            None => error("its conditions contradict each other"),
            Some((_, taker)) if takers.len() == 1 => {
                error("another takes all that it matches").related(*taker, "this one goes first")
            }
            Some((_, taker)) => error("others together take all that it matches")
                .related(*taker, "one of them")
                .help(format!("they are at {}", places.join(", "))),
        }
    })
    .collect()
}

fn judge(c: &Checker, switchable: &[bool], owner: Owner, index: usize, fate: &mut Fate) {
    let (rules, written) = (c.rules(owner), c.written(owner));
    let rule = &rules[index];
    // An extension shadows its base on purpose.
    let mut rivals = c.earlier_rivals(owner, index);
    rivals.retain(|&other| written[other].distance >= written[index].distance);
    // It is most likely alive on a chip that has what it needs without any `-mattr`.
    let suits =
        |chip: &&Subtarget| rule.tests.iter().all(|test| !matches!(*test, Test::Chip(it) if !chip.holds(it)));
    for chip in c.chips.all.iter().filter(suits).chain(c.chips.all.iter().filter(|chip| !suits(chip))) {
        let mut case = Case { c, switchable, chip, ranges: Vec::new(), left: MAX_CASES };
        let on_chip = || rule.tests.iter().filter(|test| matches!(test, Test::Chip(_)));
        if !case.may_hold(&mut |case| case.matches(on_chip())) {
            // An instruction may be described before any chip has it.
            fate.is_alive |=
                rule.derived && c.chips.all.iter().all(|chip| !chip.allows(c.t[built(rule)].guard));
            continue;
        }
        fate.has_chip = true;
        fate.is_alive |= case.may_hold(&mut |case| {
            if !c.spend(1 + rivals.len() / 8) {
                return Ok(true);
            }
            if !case.matches(&rule.tests)? {
                return Ok(false);
            }
            let mut outcome = Ok(true);
            for &other in &rivals {
                match case.matches(&rules[other].tests) {
                    Ok(true) => {
                        fate.takers.insert((rules[other].origin, written[other].span));
                        return Ok(false);
                    }
                    Ok(false) => {}
                    split => outcome = outcome.and(split),
                }
            }
            outcome
        });
        if fate.is_alive {
            return;
        }
    }
}

/// The instruction that a derived rule comes from.
fn built(rule: &Rule) -> Opcode {
    let steps = if let Action::Rewrite(rewrite) = &rule.action { &rewrite.steps[..] } else { &[] };
    steps.last().map_or(op::COPY, |step| step.opcode)
}
