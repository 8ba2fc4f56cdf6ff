//! Instructions that one stage lets through and the next has no rule for.

use super::Checker;
use super::candidates::Numbers;
use super::input::{Answer, Input, Path, Progress, Property, UNIFORM};
use super::view::View;
use crate::diagnostics::Diagnostic;
use crate::rules::Owner;
use tinsel_tables::*;

/// How far an instruction gets.
#[derive(Clone, Copy)]
pub enum Fate<'a> {
    /// It is refused on purpose, or replaced by instructions that are judged on their own.
    Elsewhere,
    /// This arm of `banks` hands it to the selector.
    Mapped(usize, &'a Action),
    /// This arm of this set lets it through, and no rule of the last set takes it.
    Stuck(RuleSetId, usize, RuleSetId),
}

/// Checks one `share` of the opcodes, out of so many `shares`.
pub fn check(c: &Checker, share: usize, shares: usize) -> Vec<Diagnostic> {
    let matchers = c.t[RuleSetId::LEGALIZE].matchers.iter().skip(share).step_by(shares);
    matchers.flat_map(|(opcode, _)| gaps(c, *opcode)).collect()
}

pub fn transfers(c: &Checker) -> Vec<Diagnostic> {
    c.t.transfers.iter().filter_map(|transfer| transfer_gap(c, transfer)).collect()
}

impl Checker<'_> {
    /// A description may leave out the later stages altogether.
    fn has(&self, set: RuleSetId) -> bool {
        !self.t[set].matchers.is_empty()
    }

    /// The view in which only single-instruction rules count, and a hook may say no.
    pub fn doubting<'v>(&'v self, input: &'v Input) -> View<'v> {
        View { guesses_hooks: true, ..self.view(input) }
    }
}

/// How far an instruction has been followed.
#[derive(Clone, Copy)]
enum Reached<'a> {
    Start,
    /// This arm of `legalize` keeps it.
    Legal(usize),
    /// This arm of this set names a strategy, with this argument.
    Applied(RuleSetId, usize, RuleSetId, Option<i64>),
    End(Fate<'a>),
}

/// Follows an instruction through one more set of rules.
fn advance<'a>(c: &'a Checker<'a>, input: &Input, reached: Reached<'a>) -> Answer<Reached<'a>> {
    let (view, elsewhere) = (c.doubting(input), Reached::End(Fate::Elsewhere));
    let arm = |set| {
        let rules = c.rules(Owner::Opcode(set, input.opcode));
        Ok(view.find(set)?.map(|(index, _)| (index, &rules[index].get().action)))
    };
    let applied = |set, index, action: &Action| {
        let Action::Apply(strategy, to) = action else { return Ok(elsewhere) };
        let argument = to.as_ref().map(|to| view.of(set).value(to)).transpose()?;
        Ok(Reached::Applied(set, index, *strategy, argument))
    };
    Ok(match reached {
        Reached::Start => match arm(RuleSetId::LEGALIZE)? {
            Some((index, Action::Keep)) => Reached::Legal(index),
            Some((index, action)) => applied(RuleSetId::LEGALIZE, index, action)?,
            None => elsewhere,
        },
        Reached::Legal(legal) => match arm(RuleSetId::BANKS)? {
            _ if input.known(UNIFORM) == Some(1) && view.find(RuleSetId::DIVERGENT)?.is_some() => elsewhere,
            Some((index, action @ Action::Map { .. })) => {
                Reached::End(Fate::Mapped(index, rebuilt(c, view)?.unwrap_or(action)))
            }
            Some((index, action)) => applied(RuleSetId::BANKS, index, action)?,
            None if c.has(RuleSetId::BANKS) => {
                Reached::End(Fate::Stuck(RuleSetId::LEGALIZE, legal, RuleSetId::BANKS))
            }
            None => elsewhere,
        },
        Reached::Applied(set, index, strategy, argument) => {
            let found = View { is_plain: true, argument, ..view }.find(strategy)?;
            found.map_or(Reached::End(Fate::Stuck(set, index, strategy)), |_| elsewhere)
        }
        Reached::End(_) => reached,
    })
}

/// What `legalize` and `banks` do with an instruction.
pub fn before_selection(view: View<'_>) -> Answer<Fate<'_>> {
    let mut reached = Reached::Start;
    loop {
        match reached {
            Reached::End(fate) => return Ok(fate),
            _ => reached = advance(view.c, view.input, reached)?,
        }
    }
}

/// See [`Checker::wanted`].
pub fn wanted_banks(t: &Tables) -> Vec<Option<Action>> {
    let mut wanted = vec![None; t.banks.len()];
    for arm in t[RuleSetId::BANKS].matchers.iter().flat_map(|(_, matcher)| &matcher.get().rules) {
        if let Action::Map { inputs, .. } = &arm.get().action {
            for &bank in inputs {
                wanted[bank.index()]
                    .get_or_insert_with(|| Action::Map { results: vec![bank], inputs: vec![bank] });
            }
        }
    }
    wanted
}

/// The engine makes a constant again in the bank of each user. This gives the mapping of such a copy.
fn rebuilt<'a>(c: &'a Checker, view: View) -> Answer<Option<&'a Action>> {
    if !matches!(view.input.opcode, op::G_CONSTANT | op::G_FCONSTANT | op::G_IMPLICIT_DEF) {
        return Ok(None);
    }
    let result = Path::ROOT.operand(0)?;
    let (t, ty, bank) = (view.c.t, view.ty(result)?, view.bank(result)?);
    let holds_it = match ty {
        Ty::S1 => t[bank].lane_mask || t[bank].booleans.is_some(),
        _ => !t[bank].lane_mask && t[bank].classes.iter().any(|(class, _)| t[*class].bits == ty.bits()),
    };
    Ok(c.wanted[bank.index()].as_ref().filter(|_| holds_it))
}

/// Whether the engine or a rule for it alone selects an instruction whose banks are settled.
pub fn is_selected(view: View) -> Answer<bool> {
    let is_words =
        |operand| Ok(view.ty(Path::ROOT.operand(operand)?)?.bits() % view.c.t.target.word_bits == 0);
    let is_structure = match view.input.opcode {
        op::G_MERGE_VALUES | op::G_BUILD_VECTOR | op::G_CONCAT_VECTORS => is_words(1)?,
        op::G_UNMERGE_VALUES => is_words(0)?,
        opcode => opcode == op::G_PHI || !view.c.t[opcode].is_generic(),
    };
    Ok(is_structure
        || !view.c.has(RuleSetId::SELECT)
        || View { is_plain: true, ..view }.find(RuleSetId::SELECT)?.is_some())
}

/// The arm at fault, the set that has no rule, and the view that shows the instruction as that set sees it.
fn gap<'a>(view: View<'a>, fate: Fate<'a>) -> Answer<Option<(RuleSetId, usize, RuleSetId, View<'a>)>> {
    Ok(match fate {
        Fate::Elsewhere => None,
        Fate::Stuck(set, index, next) => Some((set, index, next, view)),
        Fate::Mapped(index, action) => {
            let placed = View { mapping: Some(action), ..view };
            (!is_selected(placed)?).then_some((RuleSetId::BANKS, index, RuleSetId::SELECT, placed))
        }
    })
}

/// One mistake for each arm of `opcode` that lets something through to no rule.
pub fn gaps(c: &Checker, opcode: Opcode) -> impl Iterator<Item = Diagnostic> {
    let sets = (0..c.t.rule_sets.len() as u8).map(RuleSetId).filter(|set| *set != RuleSetId::COMBINE);
    let is_alone = |rule: &&Rule| {
        !rule.tests.iter().any(|test| matches!(test, Test::Is(Question::Definition { .. }, _)))
    };
    let numbers = Numbers::of(
        c,
        sets.flat_map(|set| c.rules(Owner::Opcode(set, opcode))).map(Lazy::get).filter(is_alone),
    );
    let mut spans = Vec::new();
    let span_of = move |set, index: usize| c.written(Owner::Opcode(set, opcode))[index].span;
    std::iter::from_fn(move || {
        let input = c.search_in_stages(Input::new(opcode), &numbers, Reached::Start, |input, reached| {
            let Reached::End(fate) = reached else { return advance(c, input, reached).map(Progress::Next) };
            let gap = gap(c.doubting(input), fate)?;
            Ok(Progress::Done(gap.is_some_and(|(set, index, ..)| !spans.contains(&span_of(set, index)))))
        })?;
        let view = c.doubting(&input);
        let (set, index, next, view) = gap(view, before_selection(view).ok()?).ok()??;
        let (name, chip) = (&c.t[opcode].name, view.on_which_chip());
        let message = match (next, &c.t[next].name) {
            (RuleSetId::BANKS, _) => {
                format!("this arm calls a `{name}` legal that no `banks` arm takes{chip}")
            }
            (RuleSetId::SELECT, _) => format!("this arm maps a `{name}` that no `select` rule takes{chip}"),
            (_, strategy) => {
                format!("this arm says `{strategy}` for a `{name}` that no such rule takes{chip}")
            }
        };
        spans.push(span_of(set, index));
        let help = format!("add a rule, or narrow an arm. This would fail:{}", view.show());
        Some(Diagnostic::new(span_of(set, index), message).help(help))
    })
}

/// A transfer moves a boolean to or from a lane mask, and otherwise at least a word.
pub fn transfer_gap(c: &Checker, transfer: &Transfer) -> Option<Diagnostic> {
    let Transfer { from, to, opcode, .. } = *transfer;
    let ty = if c.t[from].lane_mask || c.t[to].lane_mask { Ty::S1 } else { Ty::scalar(c.t.target.word_bits) };
    let mapping = Action::Map { results: vec![to], inputs: vec![from] };
    let input = c.search(Input::new(opcode), &Numbers::default(), |input| {
        let view = c.doubting(input);
        for operand in [0, 1] {
            if let Ok(source) = view.type_source(Path::ROOT.operand(operand)?)?
                && !input.is((source, Property::Type), ty.raw())?
            {
                return Ok(false);
            }
        }
        Ok(!is_selected(View { mapping: Some(&mapping), ..view })?)
    })?;
    let view = View { mapping: Some(&mapping), ..c.view(&input) };
    let (from, to, name) = (&c.t[from].name, &c.t[to].name, &c.t[opcode].name);
    let message = format!(
        "no `select` rule takes `{name}`, the transfer from `{from}` to `{to}`{}",
        view.on_which_chip()
    );
    Some(Diagnostic::new(None, message).help(format!("this would fail:{}", view.show())))
}
