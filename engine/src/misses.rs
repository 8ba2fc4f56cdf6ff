//! Why rules do not match, in words for their author.

use crate::matcher::Frame;
use crate::{Context, Refusal};
use std::cmp::Reverse;
use tinsel_mir::InstId;
use tinsel_tables::{
    Builtin, Expr, Matcher, Opcode, Question, Rule, RuleSetId, Test, Traits, ValueKind, Wording, op,
};

/// How many misses an error carries.
const IN_ERRORS: usize = 3;

/// A rule that does not match.
#[derive(Clone, Debug)]
pub struct Miss<'a> {
    /// The form of it that got furthest.
    pub rule: &'a Rule,
    /// Its first test that fails.
    pub reason: String,
}

/// How far one form of a rule got.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    rule: &'a Rule,
    /// How many tests passed. All of them, if the rule is switched off.
    passed: usize,
    /// How many of the later tests on the root and the chip would fail too.
    also_wrong: usize,
}

impl Attempt<'_> {
    fn failed(&self) -> Option<&Test> {
        self.rule.tests.get().get(self.passed)
    }

    fn is_form_of(&self, rule: &Rule) -> bool {
        self.rule.origin == rule.origin && self.rule.name == rule.name
    }
}

/// Whether a test can run although those before it have failed.
fn stands_alone(test: &Test) -> bool {
    match test {
        Test::Is(Question::Type(place) | Question::Bank(place) | Question::Immediate(place), _) => {
            place.slot == 0
        }
        Test::Is(Question::Uniform | Question::MemoryBits, _) | Test::Chip(_) => true,
        _ => false,
    }
}

/// The parts of `expr` that read the code, each once. Hooks are left out, since what guards one may be false.
fn readings<'e>(expr: &'e Expr, found: &mut Vec<&'e Expr>) {
    match expr {
        _ if found.contains(&expr) => {}
        Expr::Immediate(_) | Expr::Constant(_) | Expr::TypeOf(_) | Expr::Argument => found.push(expr),
        Expr::Builtin(Builtin::Query(_), _) if !expr.any(&|part| matches!(part, Expr::Hook(..))) => {
            found.push(expr)
        }
        _ => expr.children().iter().for_each(|child| readings(child, found)),
    }
}

impl<'a> Context<'a> {
    /// The refusal `reason` for `root`, which no rule of `set` matches, with the nearest misses.
    #[cold]
    #[inline(never)]
    pub(crate) fn unmatched(&mut self, set: RuleSetId, root: InstId, reason: &str) -> Refusal {
        let (opcode, mut text) = (self.function[root].opcode(), String::from(reason));
        let Some(matcher) = self.engine.matcher(set, opcode) else {
            return Refusal::new(format!("{reason}: there is none for {}", self.tables[opcode].name));
        };
        let frame = self.start(matcher, root);
        for Miss { rule, reason } in self.nearest_misses(matcher, frame, Some(opcode), IN_ERRORS) {
            text += &format!("\n  near miss: {}: {reason}", self.tables.describe(rule));
        }
        Refusal::new(text)
    }

    /// Of the rules ahead of the first that matches, the `count` that get furthest.
    pub(crate) fn nearest_misses(
        &mut self,
        matcher: &'a Matcher,
        frame: Frame,
        root: Option<Opcode>,
        count: usize,
    ) -> Vec<Miss<'a>> {
        let mut attempts: Vec<Attempt> = Vec::new();
        for rule in matcher.rules.iter().map(|rule| rule.get()) {
            let passed = self.on_trial(|cx| cx.first_failure(rule, frame)).unwrap_or(rule.tests.len());
            if passed == rule.tests.len() && !self.is_switched_off(rule) {
                attempts.retain(|attempt| !attempt.is_form_of(rule));
                break;
            }
            let later = rule.tests.iter().skip(passed + 1).filter(|test| stands_alone(test));
            let also_wrong = later.filter(|test| !self.passes_stepwise(test, frame)).count();
            attempts.push(Attempt { rule, passed, also_wrong });
        }
        attempts.sort_by_key(|attempt| {
            let untried = attempt.rule.tests.len() - attempt.passed;
            (untried > 0, attempt.also_wrong, Reverse(attempt.passed), untried)
        });

        let mut misses = Vec::new();
        while let Some(&nearest) = attempts.first().filter(|_| misses.len() < count) {
            let forms: Vec<_> = attempts.extract_if(.., |other| other.is_form_of(nearest.rule)).collect();
            let reason = self.on_trial(|cx| cx.reason(nearest, &forms, frame, root));
            misses.push(Miss { rule: nearest.rule, reason });
        }
        // Looking must not change the outcome.
        self.matches.refusal = None;
        misses
    }

    fn reason(
        &mut self,
        attempt: Attempt<'a>,
        forms: &[Attempt],
        frame: Frame,
        root: Option<Opcode>,
    ) -> String {
        let words = Wording::of_rule(self.tables, root, attempt.rule);
        // Other rules have used the slots since.
        self.first_failure(attempt.rule, frame);
        match attempt.rule.tests.get().get(attempt.passed) {
            None => "it matches, but it is switched off".into(),
            Some(&Test::Is(question, _)) => {
                let mut wanted = Vec::new();
                for form in forms.iter().filter(|form| form.also_wrong == attempt.also_wrong) {
                    match form.failed() {
                        Some(&Test::Is(asked, answer)) if asked == question && !wanted.contains(&answer) => {
                            wanted.push(answer)
                        }
                        _ => {}
                    }
                }
                self.wrong_answer(question, &wanted, frame, &words)
            }
            Some(Test::IsConstant(place)) => format!("{} is not a constant", words.place(*place)),
            Some(Test::Same(a, b)) => format!("{} is not the same as {}", words.place(*a), words.place(*b)),
            Some(Test::OneUse(place)) => {
                let uses = self.register(frame, *place).map_or(0, |reg| self.function[reg].uses());
                format!("{} has {uses} uses, and the rule wants one", words.place(*place))
            }
            Some(Test::Flags(slot, flags)) => {
                let missing = *flags - self.function[self.matches.inst(frame, *slot)].flags;
                format!("{} lacks `{}`", words.instruction(*slot), Wording::flags(missing))
            }
            Some(Test::Chip(condition)) => format!(
                "the rule needs `{}`, which does not hold on {}",
                words.expression(&self.tables[*condition], ValueKind::Bool),
                self.tables[self.subtarget.chip()].name
            ),
            Some(Test::Holds(condition)) => self.false_condition(condition, frame, &words),
            Some(&Test::Pattern { pattern, at, .. }) => {
                let text = format!("{} does not match `{}`", words.place(at), self.tables[pattern].name);
                let nearest = |cx: &mut Self, arms, frame| cx.nearest_misses(arms, frame, None, 1).pop();
                match self.within_pattern(pattern, frame, at, nearest).flatten() {
                    Some(Miss { rule, reason }) => {
                        format!("{text}; for its arm at {}, {reason}", self.tables.place_of(rule.origin))
                    }
                    None => text,
                }
            }
        }
    }

    fn wrong_answer(&mut self, question: Question, wanted: &[i64], frame: Frame, words: &Wording) -> String {
        let actual = self.actual_answer(question, frame);
        let found = match (question, actual.map(|answer| words.answer(question, answer))) {
            (Question::Definition { of, .. }, Some(name)) => {
                let found = format!("{} comes from {name}", words.place(of));
                if let Some(answer) = actual.filter(|answer| wanted.contains(answer)) {
                    return format!("{found}, {}", self.why_unfolded(Opcode(answer as u16)));
                }
                found
            }
            (Question::Type(place) | Question::Constant(place), Some(answer)) => {
                format!("{} is {answer}", words.place(place))
            }
            (Question::Bank(place), Some(bank)) => format!("{} is in {bank}", words.place(place)),
            (_, Some(answer)) => format!("{} is {answer}", words.question(question)),
            (Question::Constant(place), None) => format!("{} is not a constant", words.place(place)),
            (_, None) => format!("{} is unknown", words.question(question)),
        };
        let wanted: Vec<_> = wanted.iter().map(|&answer| words.answer(question, answer)).collect();
        format!("{found}, and the rule wants {}", wanted.join(" or "))
    }

    fn why_unfolded(&self, opcode: Opcode) -> &'static str {
        match self.tables[opcode].traits {
            traits if traits.intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE) => {
                "whose side effects keep a pattern from looking through it"
            }
            traits if traits.contains(Traits::CONVERGENT) => "which is convergent and in another block",
            _ if opcode == op::COPY => "which does not copy a whole virtual register within this loop",
            _ => "which is in a loop that this instruction is outside",
        }
    }

    fn false_condition(&mut self, condition: &'a Expr, frame: Frame, words: &Wording) -> String {
        let mut parts = Vec::new();
        readings(condition, &mut parts);
        let mut values = Vec::new();
        for part in parts {
            let (kind, value) = (words.kind_of(part).unwrap_or(ValueKind::Int), self.evaluate(part, frame));
            // A bare test of a fact says all there is to say.
            let is_whole = part == condition || condition.children() == [part.clone(), Expr::Literal(1)];
            if self.matches.refusal.take().is_none() && !(is_whole && kind == ValueKind::Bool) {
                values.push(format!("{} is {}", words.expression(part, kind), words.value(value, kind)));
            }
        }
        let context =
            if values.is_empty() { String::new() } else { format!(", as {}", values.join(" and ")) };
        format!("`{}` is false{context}", words.expression(condition, ValueKind::Bool))
    }
}
