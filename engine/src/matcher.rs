//! Walks a matcher's trie over an instruction.
//!
//! A match leaves its instructions in slots. An operand pattern gets a frame of slots of its own, and
//! is remembered as a call, so that its outputs are built only if the whole rule matches.

use crate::{Context, Refusal};
use tinsel_mir::{InstId, Operand, Reg};
use tinsel_tables::{Matcher, Node, PatternId, Place, Question, Rule, RuleSetId, Test, Traits, op};

/// Where one rule's slots and calls lie within [`Matches`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Frame {
    slots: u32,
    pub calls: u32,
    /// The operand of slot 0 that [`Place::SUBJECT`] means.
    subject: u32,
}

/// A rule that has matched.
#[derive(Clone, Copy, Debug)]
pub struct Match<'a> {
    /// The rule.
    pub rule: &'a Rule,
    pub(crate) frame: Frame,
}

/// The state of the current match.
#[derive(Default)]
pub(crate) struct Matches<'a> {
    slots: Vec<InstId>,
    pub calls: Vec<Option<Match<'a>>>,
    used_slots: usize,
    used_calls: usize,
    /// The value of `$to`.
    pub argument: i64,
    /// What a hook refused with. Expressions carry on with zero, which keeps them free of error paths.
    pub refusal: Option<Refusal>,
}

impl Matches<'_> {
    #[inline]
    fn open(&mut self, matcher: &Matcher, inst: InstId, subject: usize) -> Frame {
        let frame =
            Frame { slots: self.used_slots as u32, calls: self.used_calls as u32, subject: subject as u32 };
        self.used_slots += usize::from(matcher.slots).max(1);
        self.used_calls += usize::from(matcher.calls);
        if self.slots.len() < self.used_slots || self.calls.len() < self.used_calls {
            self.slots.resize(2 * self.used_slots.max(self.slots.len()), inst);
            self.calls.resize(2 * self.used_calls.max(self.calls.len()), None);
        }
        self.slots[frame.slots as usize] = inst;
        frame
    }

    #[inline]
    fn start(&mut self, matcher: &Matcher, root: InstId) -> Frame {
        (self.used_slots, self.used_calls) = (0, 0);
        self.open(matcher, root, 0)
    }

    /// The instruction being rewritten.
    #[inline]
    pub fn root(&self) -> InstId {
        self.slots[0]
    }

    #[inline]
    pub fn inst(&self, frame: Frame, slot: u8) -> InstId {
        self.slots[frame.slots as usize + usize::from(slot)]
    }

    /// The instruction and operand index that `place` means.
    #[inline]
    fn locate(&self, frame: Frame, place: Place) -> (InstId, usize) {
        let index = if place.operand == Place::SUBJECT.operand {
            frame.subject as usize
        } else {
            place.operand.into()
        };
        (self.inst(frame, place.slot), index)
    }
}

impl<'a> Context<'a> {
    /// The first rule of `set` that matches `root`. It can be applied until the next match.
    #[inline]
    pub fn find(&mut self, set: RuleSetId, root: InstId) -> Result<Option<Match<'a>>, Refusal> {
        let Some(matcher) = self.engine.matcher(set, self.function[root].opcode) else { return Ok(None) };
        let frame = self.matches.start(matcher, root);
        let found =
            self.walk(&matcher.trie, frame).map(|rule| Match { rule: &matcher.rules[rule as usize], frame });
        self.unless_refused(found)
    }

    /// Tries one rule of `matcher` on `root`, test by test, with `argument` as `$to`.
    /// Gives the match, or the first test that fails.
    pub fn try_rule(
        &mut self,
        matcher: &Matcher,
        rule: &'a Rule,
        root: InstId,
        argument: i64,
    ) -> Result<Result<Match<'a>, &'a Test>, Refusal> {
        let frame = self.matches.start(matcher, root);
        self.matches.argument = argument;
        let failed = rule.tests.iter().find(|test| !self.passes(test, frame));
        self.unless_refused(failed.map_or(Ok(Match { rule, frame }), Err))
    }

    /// The arms of operand patterns that `found` used, in order.
    pub fn arms_of(&self, found: Match<'a>) -> impl Iterator<Item = Match<'a>> {
        found.rule.tests.iter().filter_map(move |test| match test {
            Test::Pattern { call, .. } => self.matches.calls[found.frame.calls as usize + usize::from(*call)],
            _ => None,
        })
    }

    #[inline]
    pub(crate) fn unless_refused<T>(&mut self, value: T) -> Result<T, Refusal> {
        if self.matches.refusal.is_none() {
            Ok(value)
        } else {
            self.matches.refusal.take().map_or(Ok(value), Err)
        }
    }

    fn walk(&mut self, mut node: &'a Node, frame: Frame) -> Option<u16> {
        loop {
            node = match node {
                Node::Accept(rule) => return Some(*rule),
                Node::Check(test, then) => self.passes(test, frame).then_some(&**then)?,
                Node::Switch(question, cases) => {
                    let answer = self.ask(*question, frame)?;
                    &cases.iter().find(|case| case.0 >= answer).filter(|case| case.0 == answer)?.1
                }
                Node::First(choices) => {
                    let (last, others) = choices.split_last()?;
                    if let Some(rule) = others.iter().find_map(|choice| self.walk(choice, frame)) {
                        return Some(rule);
                    }
                    last
                }
            }
        }
    }

    /// The operand at `place`, unless a variadic instruction is too short to have it.
    #[inline]
    pub(crate) fn operand(&self, frame: Frame, place: Place) -> Option<&Operand> {
        let (inst, index) = self.matches.locate(frame, place);
        self.function.operands(inst).get(index)
    }

    #[inline]
    pub(crate) fn register(&self, frame: Frame, place: Place) -> Option<Reg> {
        match self.operand(frame, place)? {
            Operand::Reg { reg, subreg: None, .. } => Some(*reg),
            _ => None,
        }
    }

    #[inline(always)]
    fn ask(&mut self, question: Question, frame: Frame) -> Option<i64> {
        match question {
            Question::Definition { of, into } => {
                let reg = self.register(frame, of)?;
                let def = self.function[reg].def().filter(|&def| self.may_fold(def))?;
                self.matches.slots[frame.slots as usize + usize::from(into)] = def;
                let result = match self.function[def].result_count() {
                    1 => 0,
                    _ => self.function.results(def).iter().position(|result| result.reg() == Some(reg))?,
                };
                Some(Question::definition(self.function[def].opcode, result))
            }
            Question::OperandCount(slot) => {
                Some(self.function.operands(self.matches.inst(frame, slot)).len() as i64)
            }
            Question::Type(place) => Some(self.ty(self.register(frame, place)?).raw()),
            Question::Bank(place) => {
                self.function[self.register(frame, place)?].bank.map(|bank| bank.0.into())
            }
            Question::Immediate(place) => self.operand(frame, place)?.number(),
            Question::Constant(place) => self.constant_value(self.register(frame, place)?),
            Question::Uniform => Some(self.runs_once_for_wave(self.matches.root()).into()),
        }
    }

    /// Whether the root may do the work of `def` itself.
    #[inline]
    fn may_fold(&self, def: InstId) -> bool {
        let block = self.function[self.matches.root()].block();
        let traits = self.traits(def);
        !traits.intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE)
            && (self.function[def].opcode != op::COPY || self.copied(def).is_some())
            && (self.function[def].block() == block
                || !traits.contains(Traits::CONVERGENT) && self.sees_inputs_of(def, block))
    }

    #[inline(always)]
    fn passes(&mut self, test: &'a Test, frame: Frame) -> bool {
        match test {
            Test::Is(question, answer) => self.ask(*question, frame) == Some(*answer),
            Test::IsConstant(place) => self.ask(Question::Constant(*place), frame).is_some(),
            Test::Same(a, b) => self.are_same(frame, *a, *b),
            Test::OneUse(place) => {
                self.register(frame, *place).is_some_and(|reg| self.function[reg].uses() == 1)
            }
            Test::Flags(slot, flags) => self.function[self.matches.inst(frame, *slot)].flags.contains(*flags),
            Test::Chip(condition) => self.subtarget.holds(*condition),
            Test::Holds(condition) => self.evaluate(condition, frame) != 0,
            Test::Pattern { pattern, at, call } => {
                let found = self.match_pattern(*pattern, frame, *at);
                self.matches.calls[frame.calls as usize + usize::from(*call)] = found;
                found.is_some()
            }
        }
    }

    fn are_same(&self, frame: Frame, a: Place, b: Place) -> bool {
        let (Some(a), Some(b)) = (self.register(frame, a), self.register(frame, b)) else {
            return self.operand(frame, a) == self.operand(frame, b);
        };
        let constant = |reg| Some((self.constant_value(reg)?, self.ty(reg)));
        a == b || constant(a).is_some_and(|first| constant(b) == Some(first))
    }

    fn match_pattern(&mut self, pattern: PatternId, outer: Frame, at: Place) -> Option<Match<'a>> {
        let matcher = self.tables[pattern].matcher.get();
        let (inst, index) = self.matches.locate(outer, at);
        let frame = self.matches.open(matcher, inst, index);
        self.walk(&matcher.trie, frame).map(|rule| Match { rule: &matcher.rules[rule as usize], frame })
    }
}
