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
                // What a pattern gives fits on every chip, as a rule, which settles all chips' variants at once.
                let always_fits = source.is_some()
                    && *fitting
                        .entry(key.clone())
                        .or_insert_with(|| site.search(&field, true, value).is_none());
                if !always_fits && seen.insert((key, tests)) {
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

struct Site<'a> {
    c: &'a Checker<'a>,
    set: RuleSetId,
    opcode: Opcode,
    rule: &'a Rule,
}

impl Site<'_> {
    /// Looks for an input that the rule takes, and for which `value` is out of range. With `loosely`, any
    /// chip will do, and other rules do not count.
    fn search(
        &self,
        field: &Field,
        loosely: bool,
        value: impl Fn(View) -> Answer<Option<i64>>,
    ) -> Option<Input> {
        let (c, rule, range) = (self.c, self.rule, &field.range);
        let mut numbers = Numbers::of(c, [rule]);
        numbers.add([range.start().saturating_sub(1), range.end().saturating_add(1)]);
        numbers.add([8, 16, 32, 64].into_iter().flat_map(|bits| [-1 << (bits - 1), !(-1 << (bits - 1))]));
        // Settling the value before the conditions leaves most of them unasked.
        let is_structure = |test: &&Test| {
            matches!(test, Test::Is(..) | Test::IsConstant(_)) || !loosely && matches!(test, Test::Chip(_))
        };
        c.search(Input::new(self.opcode), &numbers, |input| {
            let view = c.view(input).of(self.set);
            Ok(view.matches(rule.tests.iter().filter(is_structure))?
                && value(view)?.is_some_and(|value| !range.contains(&value))
                && (loosely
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
        let (c, Field { name, range, .. }, input) = (self.c, field, self.search(field, false, &value)?);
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
