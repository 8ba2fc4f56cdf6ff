//! Rules that match one input, where only their order in the files decides.

use super::Checker;
use super::candidates::Numbers;
use super::input::{Answer, Input, Property};
use super::view::View;
use crate::diagnostics::Diagnostic;
use crate::order::{Numbering, Written};
use crate::rules::Owner;
use rustc_hash::FxHashSet;
use tinsel_tables::*;

pub fn check(c: &Checker) -> Vec<Diagnostic> {
    let (mut mistakes, mut reported) = (Vec::new(), FxHashSet::default());
    for owner in c.owners() {
        let Owner::Opcode(set, opcode) = owner else { continue };
        if matches!(set, RuleSetId::LEGALIZE | RuleSetId::BANKS | RuleSetId::DIVERGENT) {
            continue;
        }
        let (rules, written) = (c.rules(owner), c.written(owner));
        let includes = |a: usize, b: usize| {
            let mut numbering = Numbering::default();
            let [a, b] = [a, b].map(|rule| numbering.set_of(&rules[rule].tests));
            a.len() > b.len() && b.iter().all(|test| a.binary_search(test).is_ok())
        };
        for (later, loser) in rules.iter().enumerate() {
            for earlier in c.earlier_rivals(owner, later) {
                let winner = &rules[earlier];
                if !is_tie(&written[earlier], &written[later])
                    || reported.contains(&written[later].span)
                    || includes(earlier, later)
                    || winner.action == loser.action && patterns(winner).eq(patterns(loser))
                {
                    continue;
                }
                let found =
                    c.search(Input::new(opcode), &Numbers::of(c, [winner, loser].map(Lazy::get)), |input| {
                        let view = c.view(input).of(set);
                        Ok(view.matches(&winner.tests)?
                            && view.matches(&loser.tests)?
                            && !build_alike(view, winner, loser)?
                            && View { is_plain: true, ..view }
                                .find(set)?
                                .is_some_and(|(first, _)| first == earlier))
                    });
                let Some(input) = found else { continue };
                reported.insert(written[later].span);
                let view = c.view(&input);
                let name = |rule: &Rule, or: &str| {
                    if rule.name.is_empty() { or.into() } else { format!("`{}`", rule.name) }
                };
                let (this, that) = (name(loser, "this rule"), name(winner, "another"));
                let message = format!("{this} and {that} match one input, and only their order decides");
                let help = format!(
                    "give one a `priority`, or put both within `let ordered = true`. Both match{}{}",
                    view.on_which_chip(),
                    view.show()
                );
                let error = Diagnostic::new(written[later].span, message);
                mistakes.push(error.related(written[earlier].span, "this one is earlier").help(help));
            }
        }
    }
    mistakes
}

fn is_tie(a: &Written, b: &Written) -> bool {
    a.span != b.span
        && (a.priority, a.gain, a.distance) == (b.priority, b.gain, b.distance)
        && !(a.is_ordered && b.is_ordered)
}

fn patterns(rule: &Rule) -> impl Iterator<Item = &Test> {
    rule.tests.iter().filter(|test| matches!(test, Test::Pattern { .. }))
}

/// Whether two rules that are written differently come to the same on this input.
fn build_alike(view: View, a: &Rule, b: &Rule) -> Answer<bool> {
    let (Action::Rewrite(first), Action::Rewrite(second)) = (&a.action, &b.action) else { return Ok(false) };
    let constant = |arg: &Arg| match arg {
        Arg::Number(value) => view.value(value).map(Some),
        Arg::Constant(value, ty) => {
            Ok(Some(sign_extend(view.value(value)?, Ty::from_raw(view.value(ty)?).bits())))
        }
        Arg::Matched(place) => {
            match (View { is_plain: true, ..view }).constant(view.input.original(view.path(*place)?)) {
                Ok(Some(holder)) => view.input.value((holder, Property::Number)).map(Some),
                _ => Ok(None),
            }
        }
        _ => Ok(None),
    };
    let are_alike = |these: &[Arg], those: &[Arg]| {
        for (this, that) in these.iter().zip(those).filter(|(this, that)| this != that) {
            let is_same = match (this, that) {
                (Arg::Matched(this), Arg::Matched(that))
                    if View { is_plain: true, ..view }.passes(&Test::Same(*this, *that))? =>
                {
                    true
                }
                _ => constant(this)?.zip(constant(that)?).is_some_and(|(this, that)| this == that),
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(these.len() == those.len())
    };
    if first.steps.len() != second.steps.len() || !patterns(a).eq(patterns(b)) {
        return Ok(false);
    }
    for (this, that) in first.steps.iter().zip(&second.steps) {
        if this.opcode != that.opcode || !are_alike(&this.inputs, &that.inputs)? {
            return Ok(false);
        }
    }
    are_alike(&first.values, &second.values)
}
