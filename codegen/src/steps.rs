//! Lowers one new instruction to a [`Step`], and checks its operands.

use crate::expression::{element_bits, pure};
use crate::infer::{Hint, Needed, Unknown};
use crate::instructions::InstructionInfo;
use crate::lowering::{Lowering, Outcome, Sort};
use crate::operands::Source;
use crate::rewrite::{Value, Waiting};
use crate::term::{Kind, Term};
use rustc_hash::FxHashSet;
use tinsel_tables::*;

#[derive(Default)]
struct Qualifiers {
    ty: Option<Expr>,
    bank: Option<BankId>,
    class: Option<ClassId>,
    flags: InstFlags,
    inherit: bool,
}

/// How many names a `let` in `term` gives to the results of `instruction`.
fn names_given(term: &Term, instruction: usize, seen: &mut FxHashSet<usize>) -> Option<usize> {
    fn leads_to(term: &Term, instruction: usize) -> bool {
        match term.outcome().kind() {
            Kind::If(_, then, otherwise) => {
                term.depth() < 16 && (leads_to(then, instruction) || leads_to(otherwise, instruction))
            }
            _ => term.outcome().identity() == instruction,
        }
    }
    let mut found = None;
    match term.kind() {
        Kind::Result { of, count: Some(count), .. } if leads_to(of, instruction) => found = Some(*count),
        kind if term.acts() && seen.insert(term.identity()) => {
            kind.each_child(&mut |child| found = found.or_else(|| names_given(child, instruction, seen)));
        }
        _ => {}
    }
    found
}

impl Lowering<'_> {
    fn qualifiers<'t>(&mut self, all: impl Iterator<Item = &'t Term>) -> Outcome<Qualifiers> {
        let mut found = Qualifiers { inherit: self.set == Some(RuleSetId::SELECT), ..Qualifiers::default() };
        for qualifier in all {
            let is_type_choice =
                matches!(qualifier.kind(), Kind::If(_, then, _) if self.d.as_type(then).is_some());
            let qualifier = if is_type_choice { qualifier.clone() } else { self.decide(qualifier)? };
            let flag = self.d.as_text(&qualifier).and_then(|word| InstFlags::named(&word));
            let is_second = match (self.r.as_bank(self.d, &qualifier), flag, qualifier.kind()) {
                (Some(bank), ..) => found.bank.replace(bank).is_some(),
                _ if self.d.as_record(&qualifier, "RegisterClass").is_some() => {
                    found.class.replace(self.r.class(self.d, &qualifier)?).is_some()
                }
                (_, Some(flag), _) => {
                    found.flags |= flag;
                    false
                }
                (_, _, Kind::Wildcard) => false,
                _ if qualifier.is_word("inherit") => {
                    found.inherit = true;
                    false
                }
                _ => found.ty.replace(self.expression(&qualifier, ValueKind::Type)?).is_some(),
            };
            if is_second {
                return self.error(qualifier.span(), "an instruction takes one type and one bank");
            }
        }
        Ok(found)
    }

    /// The results of the instruction `term`, which is built when it is first reached. Its first result goes
    /// `into` a physical register if there is one.
    pub fn build(
        &mut self,
        term: &Term,
        wanted: Option<usize>,
        outer: &[&Term],
        into: Option<PhysReg>,
    ) -> Outcome<Vec<Value>> {
        if let Some(results) = self.built.terms.get(&term.identity()) {
            return Ok(results.clone());
        }
        let (Kind::Instruction(written), span) = (term.kind(), term.span()) else {
            unreachable!("the caller checked")
        };
        let operator = self.decide(&written.operator)?;
        self.d.record(&operator, "Instruction")?;
        let info = self.instruction(&operator)?;
        info.guards.iter().try_for_each(|guard| self.require(guard.clone(), span))?;
        let sources = self.sources(written, &info, span)?;
        self.d.check_size(sources.len(), 180, "operands", span)?;

        let variables: Vec<_> = info.operands.iter().map(|_| self.types.add(None)).collect();
        let mut values = Vec::new();
        for (index, source) in (info.results..).zip(sources) {
            let kind = info.operand(index, info.results).kind;
            let prefers_number = matches!(
                kind,
                OperandKind::Immediate { .. } | OperandKind::Constant | OperandKind::Predicate
            );
            values.push(match source {
                Source::Term(term) => self.value(&term, prefers_number)?,
                Source::Output(value) => value,
            });
        }
        let qualifiers = self.qualifiers(written.qualifiers.iter().chain(outer.iter().copied()))?;
        let results = self.result_count(term, &info, wanted)?;
        if results == 0 && (into.is_some() || qualifiers.ty.is_some() || qualifiers.bank.is_some()) {
            return self.error(span, format!("`{}` has no result", info.name));
        }
        let mut built = Vec::new();
        for index in 0..results {
            let is_qualified = index == 0 || info.traits.contains(Traits::VARIADIC_RESULTS);
            let own = qualifiers.ty.clone().filter(|_| is_qualified).map(|ty| self.types.add(Some(ty)));
            let kind = info.operand(index, results).kind;
            let (ty, bank) = match kind {
                OperandKind::Variable(variable) if info.opcode != op::COPY => {
                    (variables[variable as usize], None)
                }
                OperandKind::Typed(ty) => (self.types.fixed(ty), None),
                OperandKind::Register { bank, ty, .. } => {
                    (own.unwrap_or_else(|| self.types.fixed(ty)), Some(bank))
                }
                _ => (self.types.add(None), None),
            };
            own.map_or(Ok(()), |own| self.unify(own, ty, span))?;
            let arg = match into.filter(|_| index == 0) {
                Some(register) => Arg::Physical(register),
                None => {
                    self.d.check_size(
                        self.rewrite.temps.len() + 1,
                        256,
                        "new registers in one rule",
                        span,
                    )?;
                    let bank = qualifiers.bank.filter(|_| is_qualified).or(bank);
                    let class = qualifiers.class.filter(|_| is_qualified);
                    self.rewrite.temps.push(Temp { ty: Expr::Literal(0), bank, class });
                    self.built.temps.push((Needed { ty, span }, info.kind == OpcodeKind::Pseudo));
                    Arg::Temp((self.rewrite.temps.len() - 1) as u8)
                }
            };
            built.push(Value::new(arg, Some(ty), span));
        }
        for operand in &info.operands {
            if let (OperandKind::Variable(variable), Some(fallback)) = (operand.kind, operand.fallback) {
                let fallback = self.types.fixed(fallback);
                self.types.hint(Hint::Fallback, variables[variable as usize], fallback);
            }
        }
        let inputs = match (info.opcode, built.first()) {
            (op::REG_SEQUENCE, Some(whole)) => self.sequence(values, whole)?,
            (op::COPY, Some(Value { ty: Some(ty), .. })) => {
                values.into_iter().map(|value| self.copied(value, *ty)).collect::<Outcome<_>>()?
            }
            _ => {
                let first = built.first().and_then(|result| result.ty);
                let input = |(index, value)| self.input(value, &info, index, &variables, first);
                (info.results..).zip(values).map(input).collect::<Outcome<_>>()?
            }
        };
        self.built.cost += info.cost;
        self.built.touches_memory |= info.touches_memory();
        let Qualifiers { flags, inherit, .. } = qualifiers;
        let results = built.iter().map(|result| result.arg.clone()).collect();
        self.rewrite.steps.push(Step { opcode: info.opcode, flags, inherit, results, inputs });
        self.built.terms.insert(term.identity(), built.clone());
        Ok(built)
    }

    fn result_count(&self, term: &Term, info: &InstructionInfo, wanted: Option<usize>) -> Outcome<usize> {
        if !info.traits.contains(Traits::VARIADIC_RESULTS) {
            return Ok(info.results);
        }
        match wanted
            .or_else(|| names_given(self.result.as_ref()?, term.identity(), &mut FxHashSet::default()))
        {
            Some(results) if (info.results..=64).contains(&results) => Ok(results),
            Some(_) => self.error(term.span(), format!("`{}` has {} to 64 results", info.name, info.results)),
            None => self.error(
                term.span(),
                format!("say how many results `{}` has, with `let [a, b] = ...;`", info.name),
            ),
        }
    }

    fn input(
        &mut self,
        value: Value,
        info: &InstructionInfo,
        index: usize,
        variables: &[Unknown],
        result: Option<Unknown>,
    ) -> Outcome<Arg> {
        let (operand, span) = (info.operand(index, info.results), value.span);
        let user = || format!("`${}` of `{}`", operand.name, info.name);
        let is_number = self.gives_number(&value);
        match operand.kind {
            OperandKind::Variable(variable) => self.generic_register(value, variables[variable as usize]),
            OperandKind::Typed(ty) => {
                let ty = self.types.fixed(ty);
                self.generic_register(value, ty)
            }
            OperandKind::Register { immediate: false, .. } if is_number => {
                self.error(span, format!("{} must be a register", user()))
            }
            OperandKind::Register { ty, .. } if is_number => {
                let ty = value.ty.unwrap_or_else(|| self.types.fixed(ty));
                self.immediate(Value { ty: Some(ty), ..value })
            }
            OperandKind::Register { bank, ty, immediate, .. } => {
                if !self.r.tables[bank].lane_mask
                    && value.ty.and_then(|own| self.types.literal(own)).is_some()
                {
                    self.check_size(&value, Some(ty), &user())?;
                }
                let ty = self.types.fixed(ty);
                value.ty.inspect(|&own| self.types.hint(Hint::User, own, ty));
                if let Arg::Temp(temp) = value.arg
                    && self.built.temps[temp as usize].1
                {
                    self.rewrite.temps[temp as usize].bank.get_or_insert(bank);
                }
                if immediate && !matches!(value.arg, Arg::SubRegIndex(_)) {
                    Ok(value.arg)
                } else {
                    self.register(value)
                }
            }
            OperandKind::Constant
                if value.is_float
                    && let Some(ty) = value.ty.or(result) =>
            {
                Ok(self.wait(value, ty, false))
            }
            OperandKind::Immediate { .. } | OperandKind::Constant | OperandKind::Predicate => {
                self.note_use(&value, true);
                if !is_number
                    && !matches!((&value.arg, value.ty), (Arg::Output { .. } | Arg::Matched(_), None))
                {
                    return self.error(span, format!("{} must be a number, but this is a register", user()));
                }
                match (self.immediate(value)?, operand.kind) {
                    (Arg::Number(Expr::Literal(number)), OperandKind::Immediate { min, max })
                        if !(min..=max).contains(&number) =>
                    {
                        self.error(span, format!("{} must be in {min}..={max}, but this is {number}", user()))
                    }
                    (Arg::Number(Expr::Literal(number)), OperandKind::Predicate)
                        if u8::try_from(number).ok().and_then(|n| Predicate(n).name()).is_none() =>
                    {
                        self.error(span, format!("{} must be a predicate, but this is {number}", user()))
                    }
                    (arg, _) => Ok(arg),
                }
            }
            OperandKind::Block if !matches!(self.sort_of(&value), Some(Sort::Block | Sort::Any)) => {
                self.error(span, format!("{} must be a matched block", user()))
            }
            OperandKind::Any
                if let (Arg::Number(_), Some(ty)) = (&value.arg, value.ty)
                    && info.kind != OpcodeKind::Target =>
            {
                self.generic_register(value, ty)
            }
            OperandKind::Block | OperandKind::Any => self.immediate(value),
        }
    }

    fn sort_of(&self, value: &Value) -> Option<Sort> {
        let Arg::Matched(place) = value.arg else { return None };
        self.bindings
            .iter()
            .find(|(_, binding)| binding.place == Some(place))
            .map(|(_, binding)| binding.sort)
    }

    fn gives_number(&self, value: &Value) -> bool {
        matches!(value.arg, Arg::Number(_) | Arg::Symbol(..)) || self.sort_of(value) == Some(Sort::Number)
    }

    /// `value` as it is, with a float as its bits.
    pub fn immediate(&mut self, value: Value) -> Outcome<Arg> {
        match (value.arg, value.ty.and_then(|ty| self.types.get(ty))) {
            (Arg::Number(float), Some(ty)) if value.is_float => {
                Ok(Arg::Number(pure(Pure::FloatBits, vec![float, element_bits(ty.clone())])))
            }
            _ if value.is_float => self.error(value.span, "this float needs a size, as in `s32:1.0`"),
            (arg, _) => Ok(arg),
        }
    }

    /// `value`, which must be a register.
    pub fn register(&mut self, value: Value) -> Outcome<Arg> {
        self.note_use(&value, false);
        if self.gives_number(&value)
            || matches!(value.arg, Arg::SubRegIndex(_))
            || self.sort_of(&value) == Some(Sort::Block)
        {
            return self.error(value.span, "this must be a register");
        }
        Ok(value.arg)
    }

    /// `value` as a register of the type `ty`. A number becomes a constant.
    pub fn generic_register(&mut self, mut value: Value, ty: Unknown) -> Outcome<Arg> {
        if let (Arg::Matched(place), Some(Sort::Number)) = (&value.arg, self.sort_of(&value)) {
            value.arg = Arg::Number(Expr::Immediate(*place));
        }
        value.ty.map_or(Ok(()), |own| self.unify(own, ty, value.span))?;
        let own = value.ty.unwrap_or(ty);
        if matches!(value.arg, Arg::Number(_)) {
            Ok(self.wait(value, own, true))
        } else {
            self.register(value)
        }
    }

    /// A number whose type is filled in later.
    fn wait(&mut self, value: Value, ty: Unknown, is_register: bool) -> Arg {
        let Arg::Number(number) = value.arg else { unreachable!("the caller checked") };
        self.built.numbers.push(Waiting {
            needed: Needed { ty, span: value.span },
            is_float: value.is_float,
            is_register,
        });
        Arg::Constant(number, Expr::Literal(self.built.numbers.len() as i64 - 1))
    }

    /// The input of a `COPY` to something of the type `ty`. Each lends the other its type, if it has none.
    pub fn copied(&mut self, value: Value, ty: Unknown) -> Outcome<Arg> {
        let Some(own) = value.ty else { return self.register(value) };
        self.types.hint(Hint::Contents, ty, own);
        self.types.hint(Hint::Contents, own, ty);
        self.generic_register(value, own)
    }

    /// The inputs of a `REG_SEQUENCE`: pairs of a register and where it goes.
    fn sequence(&mut self, values: Vec<Value>, whole: &Value) -> Outcome<Vec<Arg>> {
        let (mut inputs, mut end) = (Vec::new(), 0);
        for pair in values.chunks(2) {
            let [part, Value { arg: Arg::SubRegIndex(index), .. }] = pair else {
                return self.error(
                    pair[pair.len() - 1].span,
                    "`REG_SEQUENCE` takes pairs of a register and a subregister index",
                );
            };
            let SubRegInfo { offset, bits, ref name } = self.r.tables[*index];
            self.check_size(part, Some(Ty::scalar(bits)), &format!("`{name}`"))?;
            let ty = self.types.fixed(Ty::scalar(bits));
            part.ty.inspect(|&own| self.types.hint(Hint::User, own, ty));
            if let (Arg::Temp(part), Arg::Temp(whole)) = (&part.arg, &whole.arg)
                && self.built.temps[*part as usize].1
            {
                self.built.parts.push((*part, *whole));
            }
            end = end.max(offset + bits);
            inputs.extend([self.register(part.clone())?, Arg::SubRegIndex(*index)]);
        }
        if inputs.is_empty() {
            return self
                .error(whole.span, "`REG_SEQUENCE` takes pairs of a register and a subregister index");
        }
        let contents = self.types.fixed(Ty::scalar(end));
        whole.ty.inspect(|&ty| self.types.hint(Hint::Contents, ty, contents));
        Ok(inputs)
    }

    /// Where types are known, `value` must take as many words as `wanted`. An `s1` may be a lane mask of any size.
    pub fn check_size(&self, value: &Value, wanted: Option<Ty>, user: &str) -> Outcome<()> {
        let words = |ty: Ty| ty.bits().div_ceil(self.r.tables.target.word_bits);
        match value.ty.and_then(|ty| self.types.literal(ty)).zip(wanted) {
            Some((found, wanted)) if words(found) != words(wanted) && found != Ty::S1 && wanted != Ty::S1 => {
                self.error(
                    value.span,
                    format!("this has {} bits, but {user} has {}", found.bits(), wanted.bits()),
                )
            }
            _ => Ok(()),
        }
    }
}
