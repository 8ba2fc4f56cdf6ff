//! Which of the written operands goes to which input of an instruction.

use crate::count;
use crate::diagnostics::Span;
use crate::instructions::InstructionInfo;
use crate::lowering::{Lowering, Outcome};
use crate::rewrite::Value;
use crate::term::{Instruction, Term};
use tinsel_tables::{Arg, Traits};

/// What fills an input.
#[derive(Clone)]
pub enum Source {
    Term(Term),
    Output(Value),
}

impl InstructionInfo {
    /// How many inputs an instance has whose unnamed values go to `positions`.
    pub fn input_count(&self, positions: &[usize]) -> usize {
        let fixed = self.inputs().len() - usize::from(self.traits.contains(Traits::VARIADIC_INPUTS));
        positions.last().map_or(fixed, |last| fixed.max(last + 1))
    }
}

impl Lowering<'_> {
    pub fn input_named(&self, info: &InstructionInfo, name: &str, span: Span) -> Outcome<usize> {
        let names = info.inputs()[..info.input_count(&[])].iter().map(|input| &*input.name);
        let found = names.clone().position(|known| known == name);
        Ok(found.map_or_else(
            || self.d.unknown(span, &format!("input of `{}` called", info.name), name, names),
            Ok,
        )?)
    }

    /// The inputs, among those still `open`, that so many values without names fill.
    pub fn positions(
        &self,
        info: &InstructionInfo,
        open: &[usize],
        given: usize,
        span: Span,
    ) -> Outcome<Vec<usize>> {
        let fixed = info.input_count(&[]);
        let all: Vec<_> = open.iter().copied().filter(|&index| index < fixed).collect();
        let needed: Vec<_> =
            all.iter().copied().filter(|&index| info.inputs()[index].default.is_none()).collect();
        if fixed < info.inputs().len() && given >= needed.len() {
            return Ok(needed.into_iter().chain(fixed..).take(given).collect());
        }
        let names: Vec<_> = needed.iter().map(|&index| format!("${}", info.inputs()[index].name)).collect();
        let list = if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
        match [needed, all].into_iter().find(|positions| positions.len() == given) {
            Some(positions) => Ok(positions),
            None => self.error(
                span,
                format!(
                    "`{}` takes {}{list}, but is given {given}",
                    info.name,
                    count(names.len(), "operand")
                ),
            ),
        }
    }

    /// Finds what fills each input of a new instruction.
    pub fn sources(
        &mut self,
        written: &Instruction,
        info: &InstructionInfo,
        span: Span,
    ) -> Outcome<Vec<Source>> {
        let (d, mut unnamed, mut placed) = (self.d, Vec::new(), Vec::new());
        for operand in &written.operands {
            self.flatten(operand, &mut unnamed)?;
        }
        for (name, value) in &written.named {
            placed.push((Some(self.input_named(info, name, value.span())?), self.single(value)?));
        }
        let outputs = |term: &Term| {
            self.outputs_of(term).map(|(pattern, call)| (&d.patterns[pattern.index()].outputs, call))
        };
        let takes_position =
            |term: &Term| outputs(term).is_none_or(|(names, _)| names.iter().any(|name| &**name == "value"));
        let all_terms = unnamed.iter().chain(placed.iter().map(|(_, term)| term));
        let extras: Vec<_> = all_terms
            .filter_map(outputs)
            .flat_map(|(names, _)| names)
            .filter(|name| &***name != "value")
            .collect();
        let index_of = |name: &str| info.inputs().iter().position(|input| *input.name == *name);
        let is_for_output = |name: &str| {
            let is_for = |extra: &str| {
                name.strip_suffix(extra).is_some_and(|rest| {
                    rest.is_empty() || rest.strip_suffix('_').and_then(index_of).is_some()
                })
            };
            extras.iter().any(|extra| is_for(extra))
        };
        let is_open = |&index: &usize| {
            !is_for_output(&info.inputs()[index].name) && !placed.iter().any(|(at, _)| *at == Some(index))
        };
        let open: Vec<_> = (0..info.inputs().len()).filter(is_open).collect();
        let positions =
            self.positions(info, &open, unnamed.iter().filter(|term| takes_position(term)).count(), span)?;
        let mut sources = vec![None; info.input_count(&positions)];
        let mut positions = positions.into_iter();
        placed.extend(
            unnamed
                .iter()
                .map(|term| (takes_position(term).then(|| positions.next()).flatten(), term.clone())),
        );
        let mut fill = |index: usize, source, span| match sources[index].replace(source) {
            Some(_) => {
                d.error(span, format!("`${}` of `{}` is filled twice", info.inputs()[index].name, info.name))
            }
            None => Ok(()),
        };
        for (position, term) in placed {
            let Some((names, call)) =
                outputs(&term).filter(|(names, _)| names.len() != 1 || position.is_none())
            else {
                fill(
                    position.expect("a plain value has a position"),
                    Source::Term(term.clone()),
                    term.span(),
                )?;
                continue;
            };
            for (index, name) in (0..).zip(names) {
                let beside = || index_of(&format!("{}_{name}", info.inputs().get(position?)?.name));
                let Some(input) =
                    (if &**name == "value" { position } else { beside().or_else(|| index_of(name)) })
                        .filter(|&input| input < info.input_count(&[]) || Some(input) == position)
                else {
                    return self.error(
                        term.span(),
                        format!("`{}` has no operand for the output `{name}`", info.name),
                    );
                };
                fill(
                    input,
                    Source::Output(Value::new(Arg::Output { call, index }, None, term.span())),
                    term.span(),
                )?;
            }
        }
        let or_default = |(index, source): (usize, Option<Source>)| match source
            .or_else(|| info.inputs()[index].default.clone().map(Source::Term))
        {
            Some(source) => Ok(source),
            None => {
                self.error(span, format!("nothing fills `${}` of `{}`", info.inputs()[index].name, info.name))
            }
        };
        sources.into_iter().enumerate().map(or_default).collect()
    }
}
