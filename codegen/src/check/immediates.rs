//! Numbers that may not fit the field that a rule gives them to.

use super::Checker;
use super::candidates::Numbers;
use super::input::{Answer, Input};
use super::view::{View, called};
use crate::diagnostics::{Diagnostic, Span};
use crate::rules::Owner;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::RangeInclusive;
use tinsel_tables::*;

/// An immediate operand of an instruction that a rule builds, and what it is given.
struct Field<'a> {
    opcode: Opcode,
    name: &'a str,
    range: RangeInclusive<i64>,
    arg: &'a Arg,
}

/// The fields of `rule` whose values are not known in advance.
fn fields<'a>(t: &'a Tables, rule: &'a Rule) -> impl Iterator<Item = Field<'a>> {
    let steps = if let Action::Rewrite(rewrite) = &rule.action { &rewrite.steps[..] } else { &[] };
    steps.iter().flat_map(|step| {
        let signature = t.signature(step.opcode);
        let inputs = signature.operands[signature.results.into()..].iter().zip(&step.inputs);
        inputs.filter_map(|(operand, arg)| match (operand.kind, arg) {
            (_, Arg::Number(Expr::Literal(_)))
            | (OperandKind::Immediate { min: i64::MIN, max: i64::MAX }, _) => None,
            (OperandKind::Immediate { min, max }, _) => {
                Some(Field { opcode: step.opcode, name: &operand.name, range: min..=max, arg })
            }
            _ => None,
        })
    })
}

pub fn check(c: &Checker) -> Vec<Diagnostic> {
    let (mut mistakes, mut seen, mut seen_arms) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
    let mut fitting = FxHashMap::default();
    for owner in c.owners() {
        let Owner::Opcode(set, opcode) = owner else { continue };
        for (rule, written) in c.rules(owner).iter().zip(c.written(owner)) {
            let site = Site { c, set, opcode, rule };
            for field in fields(c.t, rule) {
                // Loops repeat a rule many times with the same conditions on the same value.
                let source =
                    if let Arg::Output { call, .. } = field.arg { called(rule, *call) } else { None };
                let bears = |test: &&Test| {
                    matches!(test, Test::Chip(_))
                        || source.is_none() && matches!(test, Test::Holds(_) | Test::Is(Question::Type(_), _))
                };
                let tests: Vec<_> = rule.tests.iter().filter(bears).collect();
                let value = |view: View| view.number(rule, field.arg).map(Some);
                let key = (written.span, field.range.clone(), field.arg, source);
                // What a pattern gives mostly fits wherever it is used, which settles many rules at once.
                let always_fits = source.is_some_and(|(pattern, at)| {
                    let output = if let Arg::Output { index, .. } = field.arg { Some(*index) } else { None };
                    let subject_type = rule.tests.iter().find_map(|test| type_at(test, at));
                    let user = reads_user(c, pattern, 0).then_some((opcode, at));
                    let mut fits = |breadth, rule| {
                        let key = (pattern, output, field.range.clone(), subject_type, user, rule);
                        *fitting.entry(key).or_insert_with(|| site.each_arm_fits(&field, breadth))
                    };
                    at.slot == 0 && fits(Breadth::AnyUser(at), None)
                        || fits(Breadth::AnyChip, Some((written.span, at)))
                });
                if !always_fits && seen.insert((key, tests)) && !site.each_arm_fits(&field, Breadth::Exact) {
                    mistakes.extend(site.misfit(&field, written.span, value));
                }
            }
            // The arms of an operand pattern build instructions too.
            for (pattern, at) in (0..=u8::MAX).map_while(|call| called(rule, call)) {
                if !seen_arms.insert(pattern) {
                    continue;
                }
                let arms = c.rules(Owner::Pattern(pattern)).iter().zip(c.written(Owner::Pattern(pattern)));
                for (index, (arm, written)) in arms.enumerate() {
                    mistakes.extend(fields(c.t, arm).filter_map(|field| {
                        site.misfit(&field, written.span, |view| match view.find_arm(pattern, at)? {
                            Some((inner, found, _)) if found == index => {
                                inner.number(arm, field.arg).map(Some)
                            }
                            _ => Ok(None),
                        })
                    }));
                }
            }
        }
    }
    mistakes
}

/// Which inputs a search takes in.
#[derive(Clone, Copy, PartialEq)]
enum Breadth {
    /// Those that the rule takes.
    Exact,
    /// Those of the shape that it asks for, on any chip, whatever other rules do.
    AnyChip,
    /// All whose operand in this place has the type that the rule asks for.
    AnyUser(Place),
}

fn type_at(test: &Test, place: Place) -> Option<i64> {
    if let Test::Is(Question::Type(at), ty) = *test { (at == place).then_some(ty) } else { None }
}

/// Whether `pattern` may look at the instruction whose operand it matches.
fn reads_user(c: &Checker, pattern: PatternId, depth: usize) -> bool {
    let names_root = |expr: &Expr| expr.any(&|part| matches!(part, Expr::Root));
    c.rules(Owner::Pattern(pattern)).iter().any(|arm| {
        let values = if let Action::Rewrite(rewrite) = &arm.action { &rewrite.values[..] } else { &[] };
        values.iter().any(|value| matches!(value, Arg::Number(expr) if names_root(expr)))
            || arm.tests.iter().any(|test| match test {
                Test::Holds(condition) => names_root(condition),
                Test::Pattern { pattern, .. } => depth == 4 || reads_user(c, *pattern, depth + 1),
                _ => matches!(test, Test::Is(Question::MemoryBits, _)),
            })
    })
}

struct Site<'a> {
    c: &'a Checker<'a>,
    set: RuleSetId,
    opcode: Opcode,
    rule: &'a Rule,
}

impl Site<'_> {
    fn numbers(&self, Field { range, .. }: &Field) -> Numbers {
        let mut numbers = Numbers::of(self.c, [self.rule]);
        numbers.add([range.start().saturating_sub(1), range.end().saturating_add(1)]);
        numbers.add([8, 16, 32, 64].into_iter().flat_map(|bits| [-1 << (bits - 1), !(-1 << (bits - 1))]));
        numbers
    }

    /// Whether `field` is given an output of an operand pattern that fits, whichever arm that matches is taken.
    /// To ask that of each arm alone spares the search all the ways in which earlier arms can fail.
    fn each_arm_fits(&self, field: &Field, breadth: Breadth) -> bool {
        let Arg::Output { call, index } = *field.arg else { return false };
        let Some((pattern, at)) = called(self.rule, call) else { return false };
        let numbers = self.numbers(field);
        self.c.rules(Owner::Pattern(pattern)).iter().all(|arm| {
            let Action::Rewrite(rewrite) = &arm.action else { return false };
            let output = &rewrite.values[usize::from(index)];
            let value = |view: View| {
                let inner = view.within(pattern, at)?;
                if !inner
                    .matches(arm.tests.iter().filter(|it| matches!(it, Test::Is(..) | Test::IsConstant(_))))?
                {
                    return Ok(None);
                }
                let value = inner.number(arm, output)?;
                Ok((field.range.contains(&value) || inner.matches(&arm.tests)?).then_some(value))
            };
            matches!(output, Arg::Number(Expr::Literal(value)) if field.range.contains(value))
                || self.search(field, breadth, &numbers, value).is_none()
        })
    }

    /// Looks for an input within `breadth` for which `value` is out of range.
    fn search(
        &self,
        field: &Field,
        breadth: Breadth,
        numbers: &Numbers,
        value: impl Fn(View) -> Answer<Option<i64>>,
    ) -> Option<Input> {
        let (c, rule, range) = (self.c, self.rule, &field.range);
        // Settling the value before the conditions leaves most of them unasked.
        let is_structure = |test: &&Test| match test {
            _ if let Breadth::AnyUser(at) = breadth => type_at(test, at).is_some(),
            Test::Is(..) | Test::IsConstant(_) => true,
            _ => breadth == Breadth::Exact && matches!(test, Test::Chip(_)),
        };
        c.search(Input::new(self.opcode), numbers, |input| {
            let view = c.view(input).of(self.set);
            Ok(view.matches(rule.tests.iter().filter(is_structure))?
                && value(view)?.is_some_and(|value| !range.contains(&value))
                && (breadth != Breadth::Exact
                    || !rule.tests.iter().any(|test| matches!(view.passes(test), Ok(false)))
                        && view.matches(&rule.tests)?
                        && view.find(self.set)?.is_some_and(|(_, found)| std::ptr::eq(found, rule))))
        })
    }

    fn misfit(
        &self,
        field: &Field,
        span: Span,
        value: impl Fn(View) -> Answer<Option<i64>>,
    ) -> Option<Diagnostic> {
        let (c, Field { name, range, .. }, input) =
            (self.c, field, self.search(field, Breadth::Exact, &self.numbers(field), &value)?);
        let view = c.view(&input).of(self.set);
        let (user, value) = (&c.t[field.opcode].name, value(view).ok()??);
        let message =
            format!("`${name}` of `{user}` must be in {range:?}, but this rule can give it {value}");
        Some(Diagnostic::new(span, message).help(format!(
            "it does{} for{}",
            view.on_which_chip(),
            view.show()
        )))
    }
}
