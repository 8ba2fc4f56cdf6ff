//! Watches which rules match, and switches rules off.

use crate::matcher::Match;
use crate::{Context, Miss, Refusal, Stage};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use tinsel_mir::InstId;
use tinsel_tables::{Matcher, Opcode, Origin, PatternId, Question, Rule, RuleSetId, Test};

/// Rules that are to be passed over, operand patterns' arms included.
#[derive(Clone, Debug, Default)]
pub struct SwitchedOff {
    /// Every rule with one of these names.
    pub names: Vec<String>,
    /// Every rule that was written at one of these places.
    pub origins: Vec<Origin>,
}

impl SwitchedOff {
    /// Whether `rule` is among them.
    pub fn contains(&self, rule: &Rule) -> bool {
        self.origins.contains(&rule.origin) || self.names.contains(&rule.name)
    }
}

/// The line of the input whose instructions are explained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Focus {
    /// The line, from 1.
    pub line: u32,
    /// The most near misses to keep for one decision.
    pub misses: usize,
}

/// One search for a rule.
#[derive(Clone, Debug)]
pub struct Decision<'a> {
    /// When it was made.
    pub stage: Stage,
    /// Among which rules.
    pub set: RuleSetId,
    /// For which opcode.
    pub opcode: Opcode,
    /// The rule that matched.
    pub rule: Option<&'a Rule>,
    /// The arms of operand patterns that it used, at any depth.
    pub arms: Vec<(PatternId, &'a Rule)>,
    /// More, if it is about the line in focus.
    pub detail: Option<Detail<'a>>,
}

/// What is kept of a decision about an instruction in focus, or of one whose rule looked through it.
#[derive(Clone, Debug)]
pub struct Detail<'a> {
    /// The root, as MIR.
    pub instruction: String,
    /// The line that the root came from.
    pub line: u32,
    /// The nearest of the rules that would have gone first.
    pub misses: Vec<Miss<'a>>,
}

/// Set as [`Context::observer`], it makes matching go rule by rule, which is slower and finds the same.
#[derive(Debug)]
pub struct Observer<'a> {
    off: Arc<SwitchedOff>,
    focus: Option<Focus>,
    decisions: Vec<Option<Decision<'a>>>,
    /// Where in `decisions` the answers are that a later search may replace.
    provisional: FxHashMap<(InstId, RuleSetId, Opcode), usize>,
}

impl<'a> Observer<'a> {
    /// An observer that has seen nothing.
    pub fn new(off: Arc<SwitchedOff>, focus: Option<Focus>) -> Self {
        Observer { off, focus, decisions: Vec::new(), provisional: FxHashMap::default() }
    }

    /// What it saw, in order. Searches that found nothing are kept only for the line in focus.
    pub fn into_decisions(self) -> impl Iterator<Item = Decision<'a>> {
        self.decisions.into_iter().flatten()
    }

    fn record(&mut self, root: InstId, decision: Decision<'a>) {
        // Passes ask these ahead of time, or more than once. The last answer is the one that they act on.
        if matches!(decision.set, RuleSetId::LEGALIZE | RuleSetId::DIVERGENT | RuleSetId::BANKS)
            && let Some(earlier) =
                self.provisional.insert((root, decision.set, decision.opcode), self.decisions.len())
        {
            self.decisions[earlier] = None;
        }
        self.decisions.push(Some(decision));
    }
}

impl<'a> Context<'a> {
    pub(crate) fn is_switched_off(&self, rule: &Rule) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.off.contains(rule))
    }

    /// [`Context::find`] under an observer.
    #[cold]
    #[inline(never)]
    pub(crate) fn find_observed(
        &mut self,
        set: RuleSetId,
        matcher: &'a Matcher,
        root: InstId,
    ) -> Result<Option<Match<'a>>, Refusal> {
        let (opcode, line) = (self.function[root].opcode(), self.function[root].source.line);
        let focus = self.observer.as_ref().and_then(|observer| observer.focus);
        let frame = self.start(matcher, root);
        let own_focus = focus.filter(|focus| focus.line == line);
        let misses = own_focus.map(|focus| self.nearest_misses(matcher, frame, Some(opcode), focus.misses));

        let index = self.first_match(matcher, frame);
        self.unless_refused(())?;
        let found = index.map(|index| Match { rule: &matcher.rules[usize::from(index)], frame });
        let (mut arms, mut lines) = (Vec::new(), Vec::new());
        found.into_iter().for_each(|found| self.survey(found, &mut arms, &mut lines));
        let is_covered = focus.is_some_and(|focus| lines.contains(&focus.line));
        let detail = misses.or(is_covered.then(Vec::new)).map(|misses| Detail {
            instruction: tinsel_mir::display_inst(self.function, self.tables, root).to_string(),
            line,
            misses,
        });
        if let Some(observer) = self.observer.as_mut().filter(|_| found.is_some() || detail.is_some()) {
            let rule = found.map(|found| found.rule);
            observer.record(root, Decision { stage: self.stage, set, opcode, rule, arms, detail });
        }
        Ok(found)
    }

    /// Lists the arms that `found` used, and the lines of the instructions that it looked through.
    fn survey(&self, found: Match<'a>, arms: &mut Vec<(PatternId, &'a Rule)>, lines: &mut Vec<u32>) {
        for test in &found.rule.tests {
            match *test {
                Test::Is(Question::Definition { into, .. }, _) => {
                    lines.push(self.function[self.matches.inst(found.frame, into)].source.line)
                }
                Test::Pattern { pattern, call, .. }
                    if let Some(arm) = self.matches.arm(found.frame, call) =>
                {
                    arms.push((pattern, arm.rule));
                    self.survey(arm, arms, lines);
                }
                _ => {}
            }
        }
    }
}
