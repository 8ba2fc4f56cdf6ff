//! Matches rules on an instruction.
//!
//! A match leaves its instructions in slots. An operand pattern gets a frame of slots of its own, and
//! is remembered as a call, so that its outputs are built only if the whole rule matches.

mod probes;
mod stepwise;

use crate::{Context, Refusal};
use tinsel_mir::{InstId, Operand, OperandSpan, Reg};
use tinsel_tables::{Action, Matcher, Opcode, PatternId, Place, Question, Rule, RuleSetId, Test, Traits, op};

/// How many slots and calls one match may have. With a byte as the index, none needs a bounds check.
const CAPACITY: usize = 256;

/// Where one rule's slots and calls start within [`Matches`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Frame {
    slots: u8,
    calls: u8,
}

/// A rule that has matched.
#[derive(Clone, Copy, Debug)]
pub struct Match<'a> {
    /// The rule.
    pub rule: &'a Rule,
    pub(crate) frame: Frame,
}

#[derive(Clone, Copy)]
struct Slot {
    inst: InstId,
    operands: OperandSpan,
}

/// The state of the current match.
pub(crate) struct Matches<'a> {
    slots: [Slot; CAPACITY],
    calls: [Option<Match<'a>>; CAPACITY],
    /// For each call that the rewriter has built: where its temporaries start.
    temps: [u16; CAPACITY],
    /// Where the next operand pattern's slots and calls go.
    free: Frame,
    /// The value of `$to`.
    pub argument: i64,
    /// What a hook refused with. Expressions carry on with zero, which keeps them free of error paths.
    pub refusal: Option<Refusal>,
}

impl Default for Matches<'_> {
    fn default() -> Self {
        let slots = [Slot { inst: InstId::new(0), operands: OperandSpan::default() }; CAPACITY];
        Matches {
            slots,
            calls: [None; CAPACITY],
            temps: [0; CAPACITY],
            free: Frame::default(),
            argument: 0,
            refusal: None,
        }
    }
}

impl<'a> Matches<'a> {
    /// The instruction being rewritten.
    #[inline(always)]
    pub fn root(&self) -> InstId {
        self.slots[0].inst
    }

    #[inline(always)]
    fn slot(&self, frame: Frame, slot: u8) -> Slot {
        self.slots[usize::from(frame.slots.wrapping_add(slot))]
    }

    #[inline(always)]
    pub fn inst(&self, frame: Frame, slot: u8) -> InstId {
        self.slot(frame, slot).inst
    }

    /// A frame for an operand pattern's `matcher`, whose subject is the operand `at` of `outer`.
    #[inline(always)]
    fn enter(&mut self, matcher: &Matcher, outer: Frame, at: Place) -> Option<Frame> {
        let frame = self.free;
        let (Some(slots), Some(calls)) =
            (frame.slots.checked_add(matcher.slots), frame.calls.checked_add(matcher.calls))
        else {
            self.run_out();
            return None;
        };
        self.free = Frame { slots, calls };
        let Slot { inst, operands } = self.slot(outer, at.slot);
        self.slots[usize::from(frame.slots)] = Slot { inst, operands: operands.only(at.index().into()) };
        Some(frame)
    }

    /// Keeps the `rule` that has matched in `frame` as a call of `outer`, or else frees the frame.
    #[inline(always)]
    fn leave(
        &mut self,
        matcher: &'a Matcher,
        rule: Option<u16>,
        frame: Frame,
        (outer, call): (Frame, u8),
    ) -> bool {
        match rule {
            Some(rule) => {
                self.calls[usize::from(outer.calls.wrapping_add(call))] =
                    Some(Match { rule: &matcher.rules[rule as usize], frame })
            }
            None => self.free = frame,
        }
        rule.is_some()
    }

    #[cold]
    fn run_out(&mut self) {
        let reason = format!("its operand patterns look at more than {CAPACITY} instructions");
        self.refusal = Some(Refusal::new(reason));
    }

    /// The arm that an operand pattern of the rule in `frame` matched with.
    #[inline(always)]
    pub fn arm(&self, frame: Frame, call: u8) -> Option<Match<'a>> {
        self.calls[usize::from(frame.calls.wrapping_add(call))]
    }

    /// Where the temporaries of that arm start.
    #[inline(always)]
    pub fn temps(&mut self, frame: Frame, call: u8) -> &mut u16 {
        &mut self.temps[usize::from(frame.calls.wrapping_add(call))]
    }

    /// The operands of the instruction being rewritten.
    #[inline(always)]
    pub fn root_operands(&self) -> OperandSpan {
        self.slots[0].operands
    }
}

#[inline(always)]
fn whole_register(operand: Option<&Operand>) -> Option<Reg> {
    match operand? {
        Operand::Reg { reg, subreg: None, .. } => Some(*reg),
        _ => None,
    }
}

impl<'a> Context<'a> {
    /// The first rule of `set` that matches `root`. It can be applied until the next match.
    #[inline(never)]
    pub fn find(&mut self, set: RuleSetId, root: InstId) -> Result<Option<Match<'a>>, Refusal> {
        self.find_for(set, root, self.function[root].opcode())
    }

    /// The same, for a caller that has the `opcode` of `root` at hand.
    #[inline(always)]
    pub(crate) fn find_for(
        &mut self,
        set: RuleSetId,
        root: InstId,
        opcode: Opcode,
    ) -> Result<Option<Match<'a>>, Refusal> {
        let Some(matcher) = self.engine.matcher(set, opcode) else { return Ok(None) };
        if self.observer.is_some() {
            return self.find_observed(set, matcher, root);
        }
        let frame = self.start(matcher, root);
        let rule = self.run_probes(matcher, frame);
        self.unless_refused(())?;
        let Some(rule) = rule else { return Ok(None) };
        Ok(Some(Match { rule: &matcher.rules[rule as usize], frame }))
    }

    /// Makes `root` the instruction that rules of `matcher` are tried on.
    #[inline(always)]
    pub(crate) fn start(&mut self, matcher: &Matcher, root: InstId) -> Frame {
        self.matches.slots[0] = Slot { inst: root, operands: self.function.operand_span(root) };
        self.matches.free = Frame { slots: matcher.slots, calls: matcher.calls };
        Frame::default()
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
        let frame = self.start(matcher, root);
        self.matches.argument = argument;
        let failed = rule.tests.iter().find(|test| !self.passes(test, frame));
        self.unless_refused(failed.map_or(Ok(Match { rule, frame }), Err))
    }

    /// The arms of operand patterns that `found` used, in order.
    pub fn arms_of(&self, found: Match<'a>) -> impl Iterator<Item = Match<'a>> {
        let calls = if let Action::Rewrite(rewrite) = &found.rule.action { rewrite.calls } else { 0 };
        (0..calls).filter_map(move |call| self.matches.arm(found.frame, call))
    }

    #[inline(always)]
    pub(crate) fn unless_refused<T>(&mut self, value: T) -> Result<T, Refusal> {
        if self.matches.refusal.is_none() {
            Ok(value)
        } else {
            self.matches.refusal.take().map_or(Ok(value), Err)
        }
    }

    /// The operand at `place`, unless a variadic instruction is too short to have it.
    #[inline(always)]
    pub(crate) fn operand(&self, frame: Frame, place: Place) -> Option<&Operand> {
        self.operand_at(frame, Place { operand: place.index(), ..place })
    }

    /// The same, for a place that gives its [index](Place::index).
    #[inline(always)]
    fn operand_at(&self, frame: Frame, place: Place) -> Option<&Operand> {
        self.function.operand(self.matches.slot(frame, place.slot).operands, place.operand.into())
    }

    #[inline(always)]
    pub(crate) fn register(&self, frame: Frame, place: Place) -> Option<Reg> {
        whole_register(self.operand(frame, place))
    }

    /// What defines `reg`, and the answer to [`Question::Definition`] for it.
    #[inline(always)]
    fn definition(&self, reg: Reg) -> Option<(InstId, i64)> {
        let def = self.function[reg].def()?;
        let result = match self.function[def].result_count() {
            1 => 0,
            _ => self.function.results(def).iter().position(|result| result.reg() == Some(reg))?,
        };
        Some((def, Question::definition(self.function[def].opcode(), result)))
    }

    /// Puts `def` in `slot`, if the root may do its work itself.
    #[inline(never)]
    fn fold(&mut self, def: InstId, frame: Frame, slot: u8) -> bool {
        let operands = self.function.operand_span(def);
        self.matches.slots[usize::from(frame.slots.wrapping_add(slot))] = Slot { inst: def, operands };
        let (block, traits) = (self.function[self.matches.root()].block(), self.traits(def));
        !traits.intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE)
            && (self.function[def].opcode() != op::COPY || self.copied(def).is_some())
            && (self.function[def].block() == block
                || !traits.contains(Traits::CONVERGENT) && self.sees_inputs_of(def, block))
    }

    fn ask(&mut self, question: Question, frame: Frame) -> Option<i64> {
        match question {
            Question::Type(place) => Some(self.ty(self.register(frame, place)?).raw()),
            Question::Bank(place) => {
                self.function[self.register(frame, place)?].bank.map(|bank| bank.0.into())
            }
            Question::Constant(place) => self.constant_value(self.register(frame, place)?),
            Question::Immediate(place) => self.operand(frame, place)?.number(),
            Question::Definition { of, into } => {
                let (def, answer) = self.definition(self.register(frame, of)?)?;
                self.fold(def, frame, into).then_some(answer)
            }
            Question::OperandCount(slot) => {
                Some(self.function.operands(self.matches.inst(frame, slot)).len() as i64)
            }
            Question::MemoryBits => Some(self.memory_bits(self.matches.root())),
            Question::Uniform => Some(self.runs_once_for_wave(self.matches.root()).into()),
        }
    }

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
                self.match_pattern(*pattern, frame, *at, *call, Self::run_probes)
            }
        }
    }

    #[inline(never)]
    fn are_same(&self, frame: Frame, a: Place, b: Place) -> bool {
        let (Some(a), Some(b)) = (self.register(frame, a), self.register(frame, b)) else {
            return self.operand(frame, a) == self.operand(frame, b);
        };
        let constant = |reg| Some((self.constant_value(reg)?, self.ty(reg)));
        a == b || constant(a).is_some_and(|first| constant(b) == Some(first))
    }

    #[inline(always)]
    fn match_pattern(
        &mut self,
        pattern: PatternId,
        outer: Frame,
        at: Place,
        call: u8,
        choose: impl FnOnce(&mut Self, &'a Matcher, Frame) -> Option<u16>,
    ) -> bool {
        let matcher = self.tables[pattern].matcher.get();
        let Some(frame) = self.matches.enter(matcher, outer, at) else { return false };
        let rule = choose(self, matcher, frame);
        self.matches.leave(matcher, rule, frame, (outer, call))
    }
}
