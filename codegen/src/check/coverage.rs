//! Instructions that one stage lets through and the next has no rule for.

use super::Checker;
use super::candidates::Numbers;
use super::input::{Answer, Input, Path, Property, UNIFORM};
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

pub fn check(c: &Checker) -> Vec<Diagnostic> {
    let opcodes = c.t[RuleSetId::LEGALIZE].matchers.iter().map(|(opcode, _)| *opcode);
    let mut mistakes: Vec<_> = opcodes.flat_map(|opcode| gaps(c, opcode)).collect();
    mistakes.extend(c.t.transfers.iter().filter_map(|transfer| transfer_gap(c, transfer)));
    mistakes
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

/// What `legalize` and `banks` do with an instruction.
pub fn before_selection(view: View<'_>) -> Answer<Fate<'_>> {
    let c = view.c;
    let applied = |set, index, action: &Action| {
        let Action::Apply(strategy, to) = action else { return Ok(Fate::Elsewhere) };
        let argument = to.as_ref().map(|to| view.of(set).value(to)).transpose()?;
        let found = View { is_plain: true, argument, ..view }.find(*strategy)?;
        Ok(found.map_or(Fate::Stuck(set, index, *strategy), |_| Fate::Elsewhere))
    };
    let Some((legal, arm)) = view.find(RuleSetId::LEGALIZE)? else { return Ok(Fate::Elsewhere) };
    if arm.action != Action::Keep {
        return applied(RuleSetId::LEGALIZE, legal, &arm.action);
    }
    let found = view.find(RuleSetId::BANKS)?;
    if view.input.known(UNIFORM) == Some(1) && view.find(RuleSetId::DIVERGENT)?.is_some() {
        return Ok(Fate::Elsewhere);
    }
    match found {
        Some((index, Rule { action: action @ Action::Map { .. }, .. })) => {
            Ok(Fate::Mapped(index, rebuilt(view)?.unwrap_or(action)))
        }
        Some((index, arm)) => applied(RuleSetId::BANKS, index, &arm.action),
        None if c.has(RuleSetId::BANKS) => Ok(Fate::Stuck(RuleSetId::LEGALIZE, legal, RuleSetId::BANKS)),
        None => Ok(Fate::Elsewhere),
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
fn rebuilt(view: View<'_>) -> Answer<Option<&Action>> {
    if !matches!(view.input.opcode, op::G_CONSTANT | op::G_FCONSTANT | op::G_IMPLICIT_DEF) {
        return Ok(None);
    }
    let result = Path::ROOT.operand(0)?;
    let (t, ty, bank) = (view.c.t, view.ty(result)?, view.bank(result)?);
    let holds_it = match ty {
        Ty::S1 => t[bank].lane_mask || t[bank].booleans.is_some(),
        _ => !t[bank].lane_mask && t[bank].classes.iter().any(|(class, _)| t[*class].bits == ty.bits()),
    };
    Ok(view.c.wanted[bank.index()].as_ref().filter(|_| holds_it))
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
fn gap(view: View<'_>) -> Answer<Option<(RuleSetId, usize, RuleSetId, View<'_>)>> {
    Ok(match before_selection(view)? {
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
        let input = c.search(Input::new(opcode), &numbers, |input| {
            Ok(gap(c.doubting(input))?.is_some_and(|(set, index, ..)| !spans.contains(&span_of(set, index))))
        })?;
        let (set, index, next, view) = gap(c.doubting(&input)).ok()??;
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
