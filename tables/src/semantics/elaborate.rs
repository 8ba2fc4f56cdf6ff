//! From the terms of an instruction to its program, once its types are known.

use super::value::{Bits, Builder, Value};
use super::{Failure, Instance, Meaning, Op, Problem, Semantics, Term, TermId, mistake};
use crate::{BinaryOp, Builtin, InstFlags, Opcode, OperandKind, Subtarget, Tables, Traits, Ty, ValueKind};
use rustc_hash::FxHashMap;

/// How deep terms and the instructions that they name may be within each other.
const MAX_DEPTH: usize = 200;

/// The names that terms can see, and what has been worked out with them.
#[derive(Default)]
pub(super) struct Frame<'t> {
    pub names: Vec<(&'t str, Value<'t>)>,
    pub flags: InstFlags,
    known: Known<'t>,
    /// Those of them that are effects.
    happened: Vec<(TermId, Value<'t>)>,
}

pub(super) type Known<'t> = FxHashMap<(TermId, Option<Ty>), Value<'t>>;

impl<'t> Frame<'t> {
    pub fn get(&self, name: &str) -> Option<&Value<'t>> {
        self.names.iter().rev().find(|(known, _)| *known == name).map(|(_, value)| value)
    }
}

/// What a program is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Running,
    /// Each `approximate` stays.
    Verifying,
    /// Only its sizes matter.
    Checking,
}

pub(super) struct Elaborator<'t> {
    pub tables: &'t Tables,
    pub semantics: &'t Semantics,
    pub subtarget: &'t Subtarget,
    pub instance: &'t Instance,
    pub builder: Builder,
    /// How many run-time choices the current term is within.
    pub choices: usize,
    pub purpose: Purpose,
    pub depth: usize,
    /// The emptied maps of frames that have ended.
    pub spare: Vec<Known<'t>>,
    /// There until the instance's own instruction takes it.
    pub outermost: Option<Outermost<'t>>,
}

/// What the format of an instance adds to its instruction, and to none that this names.
#[derive(Default)]
pub(super) struct Outermost<'t> {
    pub extras: Vec<(&'t str, Value<'t>)>,
    pub wrappers: &'t [(String, TermId)],
}

impl Outermost<'_> {
    fn wrapper(&self, operand: &str) -> Option<TermId> {
        self.wrappers.iter().find(|(name, _)| name == operand).map(|&(_, term)| term)
    }
}

impl<'t> Elaborator<'t> {
    pub fn instruction(
        &mut self,
        opcode: Opcode,
        flags: InstFlags,
        types: &[Ty],
        inputs: Vec<Value<'t>>,
    ) -> Result<Vec<Bits>, Failure> {
        let lanes = types.first().map_or(1, |ty| ty.lanes());
        if lanes == 1 || !self.tables[opcode].traits.contains(Traits::ELEMENTWISE) {
            return self.whole(opcode, flags, types, inputs);
        }
        let elements: Vec<Ty> = types.iter().map(|ty| ty.element()).collect();
        let mut columns = vec![Vec::new(); types.len()];
        for lane in 0..lanes {
            let element = |input: &Value<'t>| match input {
                Value::Bits(x) if x.ty.is_vector() => {
                    let size = x.ty.element_bits();
                    Ok(Value::Bits(self.builder.checked_slice(x, lane * size, size)?.typed(x.ty.element())))
                }
                _ => Ok(input.clone()),
            };
            let inputs = inputs.iter().map(element).collect::<Result<_, Failure>>()?;
            let results = self.whole(opcode, flags, &elements, inputs)?;
            columns.iter_mut().zip(results).for_each(|(column, result)| column.push(result));
        }
        Ok(columns.into_iter().zip(types).map(|(column, &ty)| Bits::concat(column).typed(ty)).collect())
    }

    fn whole(
        &mut self,
        opcode: Opcode,
        flags: InstFlags,
        types: &[Ty],
        mut inputs: Vec<Value<'t>>,
    ) -> Result<Vec<Bits>, Failure> {
        let (info, meaning) = (&self.tables[opcode], &self.semantics.meanings[opcode.index()]);
        let signature = self.tables.signature(opcode);
        let (outs, ins) = signature.operands.split_at(signature.results.into());
        if meaning.is_opaque() {
            return Err(Problem::Opaque(info.name.to_string()).into());
        }
        if info.traits.contains(Traits::VARIADIC_INPUTS) && (1..=inputs.len() + 1).contains(&ins.len()) {
            let rest = inputs.split_off(ins.len() - 1);
            inputs.push(Value::List(rest));
        }
        let repeats = info.traits.contains(Traits::VARIADIC_RESULTS);
        if inputs.len() != ins.len() || types.len() < outs.len() || types.len() > outs.len() && !repeats {
            return mistake(format!("`{}` has the wrong number of operands", info.name));
        }
        let declared = |(index, &ty): (usize, &Ty)| match outs.get(index).map(|out| out.kind) {
            Some(OperandKind::Register { ty, .. }) => ty,
            _ => ty,
        };
        let types: Vec<Ty> = types.iter().enumerate().map(declared).collect();
        let values = types[..outs.len()].iter().copied().map(Value::Type).chain(inputs);
        let names = signature.operands.iter().map(|operand| operand.name.as_str()).zip(values).collect();
        let mut frame = Frame { names, flags, known: self.empty_map(), happened: Vec::new() };
        let outermost = self.outermost.take().unwrap_or_default();
        frame.names.extend(outermost.extras.iter().cloned());
        for (index, operand) in meaning.operands.iter().enumerate() {
            let Some(term) = operand.displacement else { continue };
            let amount = self.term(&mut Frame::default(), term, None)?;
            let amount = self.builder.number(&amount)?;
            if self.builder.constant_of(amount) != Some(0) {
                self.builder.program.displacements.push((index, amount));
            }
        }
        let mut tied = vec![None; outs.len()];
        for (index, operand) in signature.operands.iter().enumerate().skip(outs.len()) {
            let OperandKind::Register { ty, .. } = operand.kind else { continue };
            let mut raw = frame.names[index].1.clone();
            if let Some(result) = operand.tied_to {
                tied[usize::from(result)] = Some(raw.clone());
            }
            if let Some(wrapper) = outermost.wrapper(&operand.name) {
                raw = self.with(&frame, [("value", raw)], wrapper, None)?;
            }
            let seen = match meaning.operands[index].wrapper {
                Some(read) => {
                    let is_for_it =
                        |name: &str| name.strip_suffix("_modifiers") == Some(operand.name.as_str());
                    let modifiers = frame.names.iter().rfind(|(name, _)| is_for_it(name));
                    let modifiers = modifiers.map_or(Value::Int(0), |(_, value)| value.clone());
                    self.with(&frame, [("value", raw), ("modifiers", modifiers)], read, Some(ty))?
                }
                None => Value::Bits(self.builder.resize(&raw, ty.bits(), false)?),
            };
            frame.names[index].1 = Value::Bits(self.builder.sized(&seen, ty)?);
        }
        let mut results = self.results(meaning, &mut frame, &types)?;
        if let Some(effects) = meaning.effects {
            let names =
                outs.iter().zip(&results).map(|(out, value)| (out.name.as_str(), Value::Bits(value.clone())));
            self.with(&frame, names, effects, None)?;
        }
        for (index, (result, out)) in results.iter_mut().zip(outs).enumerate() {
            for write in [meaning.operands[index].wrapper, outermost.wrapper(&out.name)].into_iter().flatten()
            {
                let register = Ty::scalar(self.tables.operand_bits(result.ty));
                let old = match &tied[index] {
                    Some(input) => self.builder.resize(input, register.bits(), false)?,
                    None => self.builder.wide(register, |b, at, size| b.add(Op::Input(index, at), size, &[])),
                };
                let names = [("value", Value::Bits(result.clone())), ("old", Value::Bits(old))];
                let written = self.with(&frame, names, write, Some(result.ty))?;
                let fills_register = written.ty().filter(|ty| ty.bits() == register.bits());
                *result = self.builder.sized(&written, fills_register.unwrap_or(result.ty))?;
            }
        }
        self.end(frame);
        Ok(results)
    }

    fn empty_map(&mut self) -> Known<'t> {
        self.spare.pop().unwrap_or_else(|| Known::with_capacity_and_hasher(50, Default::default()))
    }

    fn end(&mut self, Frame { mut known, .. }: Frame<'t>) {
        known.clear();
        self.spare.push(known);
    }

    fn results(
        &mut self,
        meaning: &Meaning,
        frame: &mut Frame<'t>,
        types: &[Ty],
    ) -> Result<Vec<Bits>, Failure> {
        let mut values =
            match meaning.results.map(|term| self.term(frame, term, types.first().copied())).transpose()? {
                None | Some(Value::Nothing) => Vec::new(),
                Some(Value::List(all)) => all,
                Some(one) => vec![one],
            };
        let at =
            |term: Option<TermId>| move |failure| Failure { terms: term.into_iter().collect(), ..failure };
        if values.len() != types.len() {
            let message = format!(
                "this gives {} values, where the instruction has {} results",
                values.len(),
                types.len()
            );
            return mistake(message).map_err(at(meaning.results));
        }
        if let (Some(finish), Some(first)) = (meaning.finish, values.first_mut()) {
            let value = Value::Bits(self.builder.sized(first, types[0]).map_err(at(meaning.results))?);
            *first = self.with(frame, [("value", value)], finish, Some(types[0]))?;
        }
        let sized = values.iter().zip(types).map(|(value, &ty)| self.builder.sized(value, ty));
        sized.collect::<Result<_, _>>().map_err(at(meaning.finish.or(meaning.results)))
    }

    /// `term`, with more names in sight.
    pub fn with(
        &mut self,
        outer: &Frame<'t>,
        names: impl IntoIterator<Item = (&'t str, Value<'t>)>,
        term: TermId,
        hint: Option<Ty>,
    ) -> Result<Value<'t>, Failure> {
        // What has happened does not happen again.
        let (mut known, happened) = (self.empty_map(), outer.happened.clone());
        known.extend(happened.iter().map(|(id, value)| ((*id, None), value.clone())));
        let names = outer.names.iter().cloned().chain(names).collect();
        let mut frame = Frame { names, flags: outer.flags, known, happened };
        let value = self.term(&mut frame, term, hint);
        self.end(frame);
        value
    }

    /// The value of `id`. An instruction whose operands leave its type open takes `hint`.
    pub fn term(
        &mut self,
        frame: &mut Frame<'t>,
        id: TermId,
        hint: Option<Ty>,
    ) -> Result<Value<'t>, Failure> {
        let term = &self.semantics.terms[id.0 as usize];
        match term {
            Term::Int(value) => return Ok(Value::Int(*value)),
            Term::Type(ty) => return Ok(Value::Type(*ty)),
            Term::Operand(name) if let Some(value) = frame.get(name) => return Ok(value.clone()),
            _ => {}
        }
        let hint =
            hint.filter(|_| matches!(term, Term::Inst(..) | Term::If(..) | Term::Block(..) | Term::List(_)));
        if let Some(value) = frame.known.get(&(id, hint)) {
            return Ok(value.clone());
        }
        if self.depth == MAX_DEPTH {
            return mistake(format!(
                "the semantics is more than {MAX_DEPTH} levels deep: is it defined by itself?"
            ));
        }
        self.depth += 1;
        let value = self.work_out(frame, term, hint);
        self.depth -= 1;
        let value = value.map_err(|mut failure| {
            failure.terms.push(id);
            failure
        })?;
        if matches!(term, Term::Call(call, _) if call.has_effect()) {
            frame.happened.push((id, value.clone()));
        }
        frame.known.insert((id, hint), value.clone());
        Ok(value)
    }

    pub fn terms(&mut self, frame: &mut Frame<'t>, all: &[TermId]) -> Result<Vec<Value<'t>>, Failure> {
        let mut values = Vec::with_capacity(all.len());
        for &each in all {
            values.push(self.term(frame, each, None)?);
        }
        Ok(values)
    }

    pub fn unconditionally(&self) -> Result<(), Failure> {
        if self.choices == 0 {
            Ok(())
        } else {
            mistake("an effect cannot stand in an `if` that is decided at run time")
        }
    }

    fn work_out(
        &mut self,
        frame: &mut Frame<'t>,
        term: &'t Term,
        hint: Option<Ty>,
    ) -> Result<Value<'t>, Failure> {
        Ok(match term {
            Term::Int(value) => Value::Int(*value),
            Term::Float(bits) => Value::Float(*bits),
            Term::Bool(value) => self.truth(*value),
            Term::Type(ty) => Value::Type(*ty),
            Term::Text(text) => Value::Text(text),
            Term::Feature(feature) => self.truth(self.subtarget.has(*feature)),
            Term::ChipField(field) => Value::Int(self.tables[self.subtarget.chip()].fields[*field as usize]),
            Term::Operand(name) => return mistake(format!("there is no operand `${name}` here")),
            Term::State(register) => {
                let ty = Ty::scalar(self.tables.register_bits(*register));
                Value::Bits(self.builder.wide(ty, |b, at, size| b.add(Op::State(*register, at), size, &[])))
            }
            Term::List(all) => {
                let each = all
                    .iter()
                    .enumerate()
                    .map(|(index, &each)| self.term(frame, each, hint.filter(|_| index == 0)));
                Value::List(each.collect::<Result<_, _>>()?)
            }
            Term::Pick(list, index) => match self.term(frame, *list, None)?.list()?.get(*index as usize) {
                Some(value) => value.clone(),
                None => return mistake(format!("the list has no value {index}")),
            },
            Term::Not(x) => {
                let x = self.term(frame, *x, None)?;
                self.builder.binary(BinaryOp::Xor, x, Value::Int(-1))?
            }
            Term::Binary(op, a, b) => {
                let (a, b) = (self.term(frame, *a, None)?, self.term(frame, *b, None)?);
                self.builder.binary(*op, a, b)?
            }
            Term::If(condition, then, otherwise) => {
                self.choice(frame, [*condition, *then, *otherwise], hint)?
            }
            Term::Pure(function, arguments) => {
                let declaration = Builtin::Pure(*function).declaration();
                let raw = |(value, kind): (&Value, &ValueKind)| match kind {
                    ValueKind::Type => value.known_ty().map(Ty::raw),
                    _ => value.int(),
                };
                let values = self.terms(frame, arguments)?;
                let raw =
                    values.iter().zip(declaration.parameters).map(raw).collect::<Result<Vec<_>, _>>()?;
                match (declaration.result, function.apply(&raw)) {
                    (ValueKind::Type, raw) => Value::Type(Ty::from_raw(raw)),
                    (ValueKind::Bool, raw) => self.truth(raw != 0),
                    (_, raw) => Value::Int(raw),
                }
            }
            Term::Call(primitive, arguments) => self.call(frame, *primitive, arguments)?,
            Term::Inst(opcode, ty, inputs) => self.nested(frame, *opcode, *ty, inputs, hint)?,
            Term::Assign(register, value) => {
                self.unconditionally()?;
                let ty = Ty::scalar(self.tables.register_bits(*register));
                let value = self.term(frame, *value, Some(ty))?;
                let parts = self.builder.sized(&value, ty)?.parts;
                self.builder.program.writes.push((*register, parts.to_vec()));
                Value::Nothing
            }
            Term::Block(statements, value) => {
                self.terms(frame, statements)?;
                value.map_or(Ok(Value::Nothing), |value| self.term(frame, value, hint))?
            }
        })
    }

    pub fn truth(&mut self, value: bool) -> Value<'t> {
        Value::Bits(self.builder.constant(value.into(), 1))
    }

    fn choice(
        &mut self,
        frame: &mut Frame<'t>,
        [condition, then, otherwise]: [TermId; 3],
        hint: Option<Ty>,
    ) -> Result<Value<'t>, Failure> {
        let condition = self.term(frame, condition, None)?;
        let condition = self.builder.condition(&condition)?;
        if let Some(known) = self.builder.constant_of(condition) {
            return self.term(frame, if known != 0 { then } else { otherwise }, hint);
        }
        self.choices += 1;
        let (then, otherwise) = (self.term(frame, then, hint)?, self.term(frame, otherwise, hint)?);
        self.choices -= 1;
        self.builder.choose(condition, then, otherwise)
    }

    /// A generic instruction inside semantics. Its types come from its inputs, `written`, `hint` and fallbacks, in that order.
    fn nested(
        &mut self,
        frame: &mut Frame<'t>,
        opcode: Opcode,
        written: Option<TermId>,
        inputs: &[TermId],
        hint: Option<Ty>,
    ) -> Result<Value<'t>, Failure> {
        let (signature, meaning) = (self.tables.signature(opcode), &self.semantics.meanings[opcode.index()]);
        let first_input = usize::from(signature.results);
        let hint = written.map(|ty| self.term(frame, ty, None)?.known_ty()).transpose()?.or(hint);
        let position = |index: usize| (first_input + index).min(signature.operands.len() - 1);
        let mut variables: FxHashMap<u8, Ty> = FxHashMap::default();
        let settled = |variables: &FxHashMap<u8, Ty>, index: usize| match signature.operands[index].kind {
            OperandKind::Typed(ty) => Some(ty),
            OperandKind::Variable(n) => {
                let is_result = first_input > 0 && signature.operands[0].kind == OperandKind::Variable(n);
                variables.get(&n).copied().or(hint.filter(|_| is_result)).or(meaning.operands[index].fallback)
            }
            _ => None,
        };
        let mut values = Vec::new();
        for (index, &input) in inputs.iter().enumerate() {
            let value = self.term(frame, input, settled(&variables, position(index)))?;
            if let (OperandKind::Variable(n), Some(ty)) =
                (signature.operands[position(index)].kind, value.ty())
            {
                variables.entry(n).or_insert(ty);
            }
            values.push(value);
        }
        let unknown = || mistake(format!("nothing settles the types of this `{}`", self.tables[opcode].name));
        for (index, value) in values.iter_mut().enumerate() {
            if let OperandKind::Typed(_) | OperandKind::Variable(_) = signature.operands[position(index)].kind
            {
                let ty = settled(&variables, position(index)).map_or_else(unknown, Ok)?;
                *value = Value::Bits(self.builder.sized(value, ty)?);
            }
        }
        let types = (0..first_input).map(|index| settled(&variables, index).map_or_else(unknown, Ok));
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let results = self.instruction(opcode, InstFlags::empty(), &types, values)?;
        let mut results: Vec<_> = results.into_iter().map(Value::Bits).collect();
        Ok(if results.len() > 1 { Value::List(results) } else { results.pop().unwrap_or(Value::Nothing) })
    }
}
