//! Matches rule by rule, without the trie, so that a rule can be passed over and a failure has a place.

use super::Frame;
use crate::Context;
use tinsel_tables::{Matcher, PatternId, Place, Question, Rule, Test};

impl<'a> Context<'a> {
    /// The first rule that is switched on and matches.
    pub(crate) fn first_match(&mut self, matcher: &'a Matcher, frame: Frame) -> Option<u16> {
        let found = matcher
            .rules
            .iter()
            .position(|rule| !self.is_switched_off(rule) && self.first_failure(rule, frame).is_none());
        found.map(|index| index as u16)
    }

    /// The position of the first test of `rule` that fails.
    pub(crate) fn first_failure(&mut self, rule: &'a Rule, frame: Frame) -> Option<usize> {
        let free = self.matches.free;
        let failed = rule.tests.iter().position(|test| !self.passes_stepwise(test, frame));
        if failed.is_some() {
            self.matches.free = free;
        }
        failed
    }

    /// Runs `look`, and then frees the slots that its operand patterns took.
    pub(crate) fn on_trial<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let free = self.matches.free;
        let seen = look(self);
        self.matches.free = free;
        seen
    }

    pub(crate) fn passes_stepwise(&mut self, test: &'a Test, frame: Frame) -> bool {
        match *test {
            Test::Pattern { pattern, at, call } => {
                self.match_pattern(pattern, frame, at, call, Self::first_match)
            }
            _ => self.passes(test, frame),
        }
    }

    /// Runs `look` on the arms of `pattern`, in the frame that they would have at the operand `at`.
    pub(crate) fn within_pattern<T>(
        &mut self,
        pattern: PatternId,
        outer: Frame,
        at: Place,
        look: impl FnOnce(&mut Self, &'a Matcher, Frame) -> T,
    ) -> Option<T> {
        let mut seen = None;
        self.match_pattern(pattern, outer, at, 0, |cx, matcher, frame| {
            seen = Some(look(cx, matcher, frame));
            None
        });
        seen
    }

    /// The answer to `question`. For a definition it comes whether or not that may be folded.
    pub(crate) fn actual_answer(&mut self, question: Question, frame: Frame) -> Option<i64> {
        match question {
            Question::Definition { of, .. } => {
                self.definition(self.register(frame, of)?).map(|(_, answer)| answer)
            }
            _ => self.ask(question, frame),
        }
    }
}
