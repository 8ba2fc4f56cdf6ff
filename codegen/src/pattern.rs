//! Lowers patterns and type patterns to tests.

use crate::count;
use crate::description::Global;
use crate::diagnostics::Span;
use crate::expression::{binary, element_bits, is_float, pure};
use crate::instructions::InstructionInfo;
use crate::lowering::{Binding, Lowering, Matched, Outcome, Sort, Stop};
use crate::term::{Instruction, Kind, Name, Term};
use std::rc::Rc;
use tinsel_tables::*;

/// The most results that an arm tells apart when it must find the input behind them.
const MAX_VARIADIC_RESULTS: usize = 64;

fn sort_of(info: &InstructionInfo, kind: OperandKind) -> Sort {
    match kind {
        OperandKind::Variable(_) | OperandKind::Typed(_) | OperandKind::Register { .. } => Sort::Register,
        OperandKind::Any if info.opcode == op::COPY => Sort::Register,
        OperandKind::Immediate { .. } | OperandKind::Constant | OperandKind::Predicate => Sort::Number,
        OperandKind::Block => Sort::Block,
        OperandKind::Any => Sort::Any,
    }
}

/// The test that `scalar`, `pointer` or `vector` stands for.
fn kind_test(term: &Term) -> Option<Pure> {
    let kinds = [("scalar", Pure::IsScalar), ("pointer", Pure::IsPointer), ("vector", Pure::IsVector)];
    kinds.into_iter().find(|(word, _)| term.is_word(word)).map(|(_, test)| test)
}

/// A pattern taken apart: what it says about a value, and the instruction that defines it.
#[derive(Default)]
pub struct Parts {
    qualifiers: Vec<Term>,
    names: Vec<Term>,
    once: bool,
    result: usize,
    /// An instruction or a number.
    core: Option<Term>,
}

impl Lowering<'_> {
    fn take_apart(&mut self, term: &Term, parts: &mut Parts) -> Outcome<()> {
        self.spend(1, term.span())?;
        let term = self.decide(term)?;
        match term.kind() {
            Kind::Wildcard => {}
            Kind::Variable(_) => parts.names.push(term),
            Kind::Block(_, Some(value)) => self.take_apart(value, parts)?,
            Kind::Once(inner) => {
                parts.once = true;
                self.take_apart(inner, parts)?;
            }
            Kind::Result { of, index, .. } => {
                parts.result = *index;
                self.take_apart(of, parts)?;
            }
            Kind::Qualified(first, rest) => {
                let is_pattern = matches!(
                    first.outcome().kind(),
                    Kind::Instruction(_)
                        | Kind::Result { .. }
                        | Kind::Once(_)
                        | Kind::Int(_)
                        | Kind::Float(_)
                );
                match first.kind() {
                    Kind::Qualified(..) => self.take_apart(first, parts)?,
                    _ if is_pattern => self.take_apart(first, parts)?,
                    _ => parts.qualifiers.push(first.clone()),
                }
                self.take_apart(rest, parts)?;
            }
            _ if parts.core.is_some() => return self.expected("a name such as `$x`", &term),
            _ => parts.core = Some(term),
        }
        Ok(())
    }

    /// Finds the instruction at the root, which says what matcher the rule goes into.
    pub fn root_of(&mut self, pattern: &Term) -> Outcome<(Parts, Rc<InstructionInfo>)> {
        let mut parts = Parts::default();
        self.take_apart(pattern, &mut parts)?;
        match parts.core.as_ref().map(Term::kind) {
            Some(Kind::Instruction(root)) if !parts.once && parts.result == 0 => {
                let info = self.instruction(&root.operator)?;
                Ok((parts, info))
            }
            Some(Kind::Instruction(_)) => {
                self.error(pattern.span(), "`once` and `.1` do not apply to the root")
            }
            _ => self.expected("an instruction to match", parts.core.as_ref().unwrap_or(pattern)),
        }
    }

    pub fn match_root(&mut self, parts: Parts, info: Rc<InstructionInfo>) -> Outcome<()> {
        let term = parts.core.expect("a root is an instruction");
        let binding = self.bind_root(info.results > 0);
        self.match_instruction(&term, info, 0, None, &parts.qualifiers)?;
        parts.names.iter().try_for_each(|name| self.bind(name, binding))
    }

    pub fn bind_root(&mut self, has_result: bool) -> Binding {
        let place = has_result.then_some(Place { slot: 0, operand: 0 });
        let binding = Binding { place, sort: Sort::Register, slot: Some(0), call: None };
        self.bindings.push(("root".into(), binding));
        binding
    }

    /// Binds a name, or where it is bound already, demands the same value.
    fn bind(&mut self, name: &Term, binding: Binding) -> Outcome<()> {
        let Kind::Variable(text) = name.kind() else { unreachable!("names are variables") };
        let Some(index) = self.bindings.iter().position(|(bound, _)| bound == text) else {
            if &**text == "to" && self.set.is_some_and(|set| set.index() >= RuleSetId::KEYWORDS.len()) {
                return self.error(name.span(), "`$to` is the strategy's type, and cannot name an operand");
            }
            self.bindings.push((text.clone(), binding));
            return Ok(());
        };
        let earlier = self.bindings[index].1;
        if earlier.slot == Some(0) {
            let is_root = binding.slot == Some(0);
            return if is_root {
                Ok(())
            } else {
                self.error(name.span(), format!("`${text}` already names the root"))
            };
        }
        if earlier.call.is_some() && binding.call.is_some() {
            return self.error(name.span(), format!("`${text}` names the outputs of two operand patterns"));
        }
        if (earlier.sort == Sort::Number) != (binding.sort == Sort::Number) {
            return self.error(name.span(), format!("`${text}` names both a register and a number"));
        }
        if let (Some(a), Some(b)) = (earlier.place, binding.place) {
            self.test(Test::Same(a.min(b), a.max(b)));
        }
        let base = if binding.sort == Sort::Constant { binding } else { earlier };
        self.bindings[index].1 =
            Binding { slot: earlier.slot.or(binding.slot), call: earlier.call.or(binding.call), ..base };
        Ok(())
    }

    pub fn match_operand(&mut self, term: &Term, place: Place, sort: Sort) -> Outcome<()> {
        let mut parts = Parts::default();
        self.take_apart(term, &mut parts)?;
        let mut binding = Binding { place: Some(place), sort, slot: None, call: None };
        let instruction = parts.core.as_ref().filter(|core| matches!(core.kind(), Kind::Instruction(_)));
        if matches!(sort, Sort::Number | Sort::Block) && (instruction.is_some() || parts.once) {
            return self.error(term.span(), "this operand is no register");
        }
        for qualifier in &parts.qualifiers {
            self.qualify(qualifier, &mut binding)?;
        }
        if parts.once {
            self.test(Test::OneUse(place));
        }
        match (instruction, &parts.core) {
            (Some(instruction), _) => {
                binding.slot = self.match_nested(instruction, place, parts.result)?;
                binding.sort = if sort == Sort::Any { Sort::Register } else { binding.sort };
            }
            (None, Some(number)) if sort == Sort::Block => {
                return self.expected("a name for a block", number);
            }
            (None, Some(number)) => {
                self.numbers.push((place, binding.sort, number.clone()));
                binding.sort = if sort == Sort::Register { Sort::Constant } else { binding.sort };
            }
            (None, None) if parts.result != 0 => {
                return self.error(term.span(), "only an instruction has numbered results");
            }
            (None, None) => {}
        }
        parts.names.iter().try_for_each(|name| self.bind(name, binding))
    }

    fn match_nested(&mut self, term: &Term, place: Place, result: usize) -> Outcome<Option<u8>> {
        let Kind::Instruction(written) = term.kind() else { unreachable!("the caller checked") };
        let earlier = self.seen.get(&term.identity()).copied();
        let slot_of = |paths: &[Place], place| {
            paths.iter().position(|&path| path == place).map(|index| index as u8 + 1)
        };
        // One instruction that a `let` or an argument brings here twice.
        if let Some((first, slot)) = earlier.and_then(|first| Some((first, slot_of(&self.paths, first)?))) {
            let results = self.in_slot(slot).map_or(0, |matched| matched.results);
            let same = if self.in_slot(slot).is_some_and(|matched| matched.user == Some((first, result))) {
                first
            } else if result < results {
                Place { slot, operand: result as u8 }
            } else {
                return self.error(term.span(), format!("this instruction has {}", count(results, "result")));
            };
            self.test(Test::Same(same.min(place), same.max(place)));
            return Ok(Some(slot));
        }
        self.seen.insert(term.identity(), place);
        let info = self.instruction(&written.operator)?;
        if info.traits.intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE)
            && self.set != Some(RuleSetId::DIVERGENT)
        {
            return self.error(
                term.span(),
                format!("`{}` has side effects, so it can only be the root of a pattern", info.name),
            );
        }
        let slot = match slot_of(&self.paths, place) {
            Some(slot) => slot,
            None => {
                self.d.check_size(
                    self.paths.len() + 1,
                    254,
                    "places with an instruction in the patterns of one opcode",
                    term.span(),
                )?;
                self.paths.push(place);
                self.paths.len() as u8
            }
        };
        self.test(Test::Is(
            Question::Definition { of: place, into: slot },
            Question::definition(info.opcode, result),
        ));
        self.match_instruction(term, info, slot, Some((place, result)), &[])?;
        Ok(Some(slot))
    }

    fn match_instruction(
        &mut self,
        term: &Term,
        info: Rc<InstructionInfo>,
        slot: u8,
        user: Option<(Place, usize)>,
        outer: &[Term],
    ) -> Outcome<()> {
        let Kind::Instruction(written) = term.kind() else { unreachable!("the caller checked") };
        let span = term.span();
        let results =
            if info.traits.contains(Traits::VARIADIC_RESULTS) { info.results.max(2) } else { info.results };
        if user.is_some_and(|(_, result)| result >= results) {
            return self.error(span, format!("`{}` has {}", info.name, count(results, "result")));
        }
        let mut inputs = self.pattern_inputs(written, &info, span)?;
        self.d.check_size(results + inputs.len(), 250, "operands", span)?;
        if info.traits.intersects(Traits::VARIADIC_RESULTS | Traits::VARIADIC_INPUTS) {
            self.test(Test::Is(Question::OperandCount(slot), (results + inputs.len()) as i64));
        }
        if info.traits.contains(Traits::COMMUTATIVE) && inputs.len() >= 2 && self.choices.choose(2) == 1 {
            inputs.swap(0, 1);
        }
        self.matched.push(Matched { slot, info: info.clone(), results, user, span });
        let first = match user {
            Some((place, 0)) => Some(place),
            _ => (results > 0).then_some(Place { slot, operand: 0 }),
        };
        for qualifier in written.qualifiers.iter().chain(outer) {
            match (self.d.as_text(qualifier).and_then(|word| InstFlags::named(&word)), first) {
                (Some(flag), _) => self.test(Test::Flags(slot, flag)),
                (None, None) => {
                    return self.error(qualifier.span(), format!("`{}` has no result to qualify", info.name));
                }
                (None, place) => self.qualify(
                    qualifier,
                    &mut Binding { place, sort: Sort::Register, slot: Some(slot), call: None },
                )?,
            }
        }
        for (index, input) in (results..).zip(inputs) {
            let Some(input) = input else { continue };
            let sort = sort_of(&info, info.operand(index, results).kind);
            self.match_operand(&input, Place { slot, operand: index as u8 }, sort)?;
        }
        Ok(())
    }

    /// A pattern for each input: given by name, by position, or its default.
    fn pattern_inputs(
        &self,
        written: &Instruction,
        info: &InstructionInfo,
        span: Span,
    ) -> Outcome<Vec<Option<Term>>> {
        let mut inputs = vec![None; info.inputs().len()];
        for (name, value) in &written.named {
            inputs[self.input_named(info, name, value.span())?] = Some(value.clone());
        }
        let open: Vec<_> = (0..inputs.len()).filter(|&index| inputs[index].is_none()).collect();
        let positions = self.positions(info, &open, written.operands.len(), span)?;
        inputs.resize(info.input_count(&positions), None);
        for (index, value) in positions.into_iter().zip(&written.operands) {
            inputs[index] = Some(value.clone());
        }
        for (input, operand) in inputs.iter_mut().zip(info.inputs()).filter(|(input, _)| input.is_none()) {
            input.clone_from(&operand.default);
        }
        Ok(inputs)
    }

    fn qualify(&mut self, qualifier: &Term, binding: &mut Binding) -> Outcome<()> {
        let (qualifier, d) = (self.pick(qualifier)?, self.d);
        let (place, span) = (binding.place.expect("what is qualified has a place"), qualifier.span());
        let word = d.as_text(&qualifier).filter(|_| !matches!(qualifier.kind(), Kind::Variable(_)));
        if matches!(qualifier.kind(), Kind::Wildcard)
            || qualifier.is_word("const") && binding.sort == Sort::Number
        {
            return Ok(());
        }
        if matches!(binding.sort, Sort::Number | Sort::Block) {
            return self.error(span, "this operand is no register, so it takes no qualifier");
        }
        if qualifier.is_word("const") {
            binding.sort = Sort::Constant;
            self.test(Test::IsConstant(place));
            return Ok(());
        }
        binding.sort = if binding.sort == Sort::Any { Sort::Register } else { binding.sort };
        if let Some(bank) = self.r.as_bank(d, &qualifier) {
            self.demand(Question::Bank(place), bank.0.into(), span)
        } else if let Some((Global::Pattern(index), _)) = word.and_then(|word| d.globals.get(&word)) {
            if binding.call.is_some() || binding.slot.is_some() {
                return self.error(span, "an operand pattern applies to an input, and only one to each");
            }
            let (pattern, call) = (PatternId(*index as u16), self.calls());
            d.check_size(call + 1, 255, "operand patterns in one rule", span)?;
            binding.call = Some((pattern, call as u8));
            self.test(Test::Pattern { pattern, at: place, call: call as u8 });
            Ok(())
        } else {
            self.match_type(self.type_of(place), &qualifier)
        }
    }

    pub fn calls(&self) -> usize {
        self.tests.iter().filter(|test| matches!(test, Test::Pattern { .. })).count()
    }

    /// Demands that the type `ty` fits a type pattern.
    fn match_type(&mut self, ty: Expr, pattern: &Term) -> Outcome<()> {
        use BinaryOp::*;
        let pattern = self.pick(pattern)?;
        let (span, known) =
            (pattern.span(), if let Expr::Literal(raw) = ty { Some(Ty::from_raw(raw)) } else { None });
        let of = |function, ty: &Expr| pure(function, vec![ty.clone()]);
        let condition = match pattern.kind() {
            Kind::Wildcard => return Ok(()),
            _ if let Some(test) = kind_test(&pattern) => of(test, &ty),
            Kind::Binary(op @ (Eq | Ne | Lt | Le | Gt | Ge), kind, size) => {
                self.match_type(ty.clone(), kind)?;
                let size = match self.infer(size, None)? {
                    (size, ValueKind::Int) => size,
                    _ => of(Pure::Bits, &self.expression(size, ValueKind::Type)?),
                };
                binary(*op, of(Pure::Bits, &ty), size)
            }
            Kind::Call(name, parts) if &**name == "vector" && parts.len() == 2 => {
                self.require(of(Pure::IsVector, &ty), span)?;
                let lanes = self.pick(&parts[0])?;
                if !matches!(lanes.kind(), Kind::Wildcard) {
                    let lanes = self.expression(&lanes, ValueKind::Int)?;
                    self.require(binary(Eq, of(Pure::Lanes, &ty), lanes), span)?;
                }
                return self.match_type(of(Pure::Element, &ty), &parts[1]);
            }
            Kind::Record(_) | Kind::Name(_)
                if self.d.as_type(&pattern).is_none() && self.d.constant_named(&pattern).is_none() =>
            {
                return self.expected("a type, a bank, a flag or an operand pattern", &pattern);
            }
            _ => binary(Eq, ty, self.expression(&pattern, ValueKind::Type)?),
        };
        match (self.require(condition, span), known) {
            (Err(Stop::Excluded), Some(known)) => {
                Err(Stop::Impossible(span, format!("this never matches: the type here is `{known}`")))
            }
            (outcome, _) => outcome,
        }
    }

    /// The type of a register. Registers that must have one type share one place, so that rules ask alike.
    pub fn type_of(&self, place: Place) -> Expr {
        let asked = |place| self.answer(Question::Type(place)).map_or(Expr::TypeOf(place), Expr::Literal);
        let Some(Matched { info, results, user, .. }) =
            self.in_slot(place.slot).filter(|_| place != Place::SUBJECT)
        else {
            return asked(place);
        };
        let kind = |index| info.operand(index, *results).kind;
        let is_alike = |index: &usize| {
            *index == place.operand as usize
                || info.opcode != op::COPY
                    && matches!(kind(*index), OperandKind::Variable(_))
                    && kind(*index) == kind(place.operand as usize)
        };
        match (user, kind(place.operand as usize)) {
            (_, OperandKind::Typed(ty)) => Expr::Literal(ty.raw()),
            (Some((reader, result)), _) if is_alike(result) => self.type_of(*reader),
            _ => asked(Place { operand: (0..).find(is_alike).unwrap_or_default() as u8, ..place }),
        }
    }

    /// Adds the tests for the numbers in the pattern.
    pub fn match_numbers(&mut self) -> Outcome<()> {
        for (place, sort, term) in std::mem::take(&mut self.numbers) {
            let (term, is_register) = (self.pick(&term)?, matches!(sort, Sort::Register | Sort::Constant));
            let holder = self.in_slot(place.slot).filter(|matched| matched.results > 0 && !is_register);
            let is_constant = holder.is_some_and(|m| {
                m.info.operand(place.operand.into(), m.results).kind == OperandKind::Constant
            });
            let typed =
                if is_register { Some(place) } else { is_constant.then_some(Place { operand: 0, ..place }) };
            let bits = typed.map(|place| element_bits(self.type_of(place)));
            let value = match (is_float(&term), bits) {
                (true, Some(bits)) => pure(Pure::FloatBits, vec![self.float(&term)?, bits]),
                (false, Some(Expr::Literal(bits))) => match self.number(&term)? {
                    Expr::Literal(value)
                        if ![sign_extend(value, bits as u32), zero_extend(value, bits as u32)]
                            .contains(&value) =>
                    {
                        return Err(Stop::Impossible(
                            term.span(),
                            format!("this never matches: it does not fit in {bits} bits"),
                        ));
                    }
                    value => pure(Pure::Signed, vec![value, Expr::Literal(bits)]),
                },
                (false, Some(_)) if matches!(term.kind(), Kind::Bool(true)) => Expr::Literal(-1),
                _ => self.number(&term)?,
            };
            if is_register {
                self.test(Test::IsConstant(place));
            }
            let matched = if is_register { Expr::Constant(place) } else { Expr::Immediate(place) };
            self.require(binary(BinaryOp::Eq, matched, value), term.span())?;
        }
        Ok(())
    }

    /// Sets up the root of a `legalize` or `banks` arm, whose operands go by their declared names.
    pub fn match_arm(
        &mut self,
        info: Rc<InstructionInfo>,
        types: &[Term],
        mentions: &dyn Fn(&Name) -> bool,
        span: Span,
    ) -> Outcome<()> {
        let first_of = |variable: usize| {
            info.operands.iter().position(|operand| operand.kind == OperandKind::Variable(variable as u8))
        };
        let tested =
            || types.iter().enumerate().filter(|(_, pattern)| !matches!(pattern.kind(), Kind::Wildcard));
        let mut results = info.results;
        // The inputs stand behind the results, so looking at one takes a variant for each count.
        if info.traits.contains(Traits::VARIADIC_RESULTS)
            && (tested().any(|(variable, _)| first_of(variable) >= Some(info.results))
                || info.inputs().iter().any(|input| mentions(&input.name)))
        {
            if info.traits.contains(Traits::VARIADIC_INPUTS) {
                return self.error(
                    span,
                    format!("an arm cannot tell the inputs of `{}` from its results", info.name),
                );
            }
            results += self.choices.choose(MAX_VARIADIC_RESULTS);
            self.test(Test::Is(Question::OperandCount(0), (results + info.inputs().len()) as i64));
        }
        let place = |index: usize| Place {
            slot: 0,
            operand: if index < info.results { index } else { index + results - info.results } as u8,
        };
        self.bind_root(results > 0);
        for (index, operand) in info.operands.iter().enumerate() {
            let binding = Binding {
                place: Some(place(index)),
                sort: sort_of(&info, operand.kind),
                slot: None,
                call: None,
            };
            self.bindings.push((operand.name.clone(), binding));
        }
        self.matched.push(Matched { slot: 0, info: info.clone(), results, user: None, span });
        for (variable, pattern) in tested() {
            let Some(index) = first_of(variable) else {
                let variables = count((0..).map_while(first_of).count(), "type variable");
                return self.error(pattern.span(), format!("`{}` has {variables}", info.name));
            };
            self.match_type(self.type_of(place(index)), pattern)?;
        }
        Ok(())
    }
}
