//! Lowers the result of a rule to a [`Rewrite`]: its values, blocks and types. See steps.rs for instructions.

use crate::count;
use crate::diagnostics::Span;
use crate::expression::is_float;
use crate::infer::{Needed, Unknown};
use crate::lowering::{Lowering, Outcome, OutputUse, Sort};
use crate::term::{Kind, Statement, Term};
use rustc_hash::FxHashMap;
use tinsel_tables::*;

/// What has been built so far.
#[derive(Default)]
pub struct Built {
    /// The results of each instruction term, and an entry for each block that has run.
    pub terms: FxHashMap<usize, Vec<Value>>,
    /// For each temp: its type, and whether it takes its bank from its user.
    pub temps: Vec<(Needed, bool)>,
    /// Numbers that wait for a type. Until then each is an [`Arg::Constant`] with its index here as its type.
    pub numbers: Vec<Waiting>,
    /// Temps that share the bank of another: parts, then their `REG_SEQUENCE`.
    pub parts: Vec<(u8, u8)>,
    /// The conditions of the `if`s that this variant has decided.
    pub decided: Vec<(Expr, bool)>,
    pub cost: i64,
    pub touches_memory: bool,
}

pub struct Waiting {
    pub needed: Needed,
    pub is_float: bool,
    pub is_register: bool,
}

/// An operand for a new instruction. Numbers are [`Arg::Number`] until their user says otherwise.
#[derive(Clone)]
pub struct Value {
    pub arg: Arg,
    pub ty: Option<Unknown>,
    pub is_float: bool,
    pub span: Span,
}

impl Value {
    pub fn new(arg: Arg, ty: Option<Unknown>, span: Span) -> Value {
        Value { arg, ty, is_float: false, span }
    }
}

impl Lowering<'_> {
    /// Builds `result` in place of the root.
    pub fn rewrite_root(&mut self, result: &Term) -> Outcome<Rewrite> {
        self.result = Some(result.clone());
        let wanted = self.matched[0].results;
        let mut values = self.values(result, wanted, &|_| false)?;
        if wanted == 0 && !values.is_empty() && !result.acts() {
            return self.error(
                result.span(),
                "the root has no results, so this must be an instruction, a block or `{}`",
            );
        }
        values.truncate(if wanted == 0 { 0 } else { usize::MAX });
        if values.len() != wanted {
            let message = format!(
                "the root has {}, but this gives {}",
                count(wanted, "result"),
                count(values.len(), "value")
            );
            return self.error(result.outcome().span(), message);
        }
        for (operand, value) in (0..).zip(values) {
            let ty = self.type_of(Place { slot: 0, operand });
            let ty = self.types.add(Some(ty));
            let by_size = self.set == Some(RuleSetId::SELECT)
                && value.ty.is_some_and(|own| self.types.get(own).is_some());
            let arg = if by_size && !matches!(value.arg, Arg::Number(_)) {
                self.check_size(&value, self.types.literal(ty), "the root's result")?;
                self.register(value)?
            } else {
                self.generic_register(value, ty)?
            };
            self.rewrite.values.push(arg);
        }
        self.finish()
    }

    /// Builds `result` as the outputs of an operand pattern.
    pub fn rewrite_outputs(&mut self, result: &Term, of: usize) -> Outcome<Rewrite> {
        self.result = Some(result.clone());
        let (pattern, span) = (&self.d.patterns[of], result.outcome().span());
        let wanted = pattern.outputs.len();
        let mut values = self.values(result, wanted, &|index| {
            pattern.outputs.get(index).is_some_and(|name| &**name != "value")
        })?;
        values.truncate(if wanted == 0 && result.acts() { 0 } else { usize::MAX });
        if values.len() != wanted {
            let message = format!(
                "`{}` has {}, but this gives {}",
                pattern.name,
                count(wanted, "output"),
                count(values.len(), "value")
            );
            return self.error(span, message);
        }
        for value in values {
            let arg = match (&value.arg, value.ty) {
                (Arg::Number(_), Some(ty)) => self.generic_register(value, ty)?,
                _ => self.immediate(value)?,
            };
            self.rewrite.values.push(arg);
        }
        self.finish()
    }

    /// The values of a whole result. `is_number` says where a matched constant gives its value.
    fn values(
        &mut self,
        term: &Term,
        wanted: usize,
        is_number: &dyn Fn(usize) -> bool,
    ) -> Outcome<Vec<Value>> {
        let mut terms = Vec::new();
        self.flatten(term, &mut terms)?;
        if let [only] = &terms[..]
            && matches!(only.kind(), Kind::Instruction(_))
        {
            let mut all = self.build(only, (wanted > 1).then_some(wanted), &[], None)?;
            all.truncate(wanted);
            return Ok(all);
        }
        let mut values = Vec::new();
        for term in &terms {
            match self.outputs_of(term).filter(|_| self.set.is_none()) {
                Some((pattern, call)) => {
                    let outputs = 0..self.d.patterns[pattern.index()].outputs.len() as u8;
                    values.extend(
                        outputs.map(|index| Value::new(Arg::Output { call, index }, None, term.span())),
                    );
                }
                None => values.push(self.value(term, is_number(values.len()))?),
            }
        }
        Ok(values)
    }

    /// Runs the blocks around lists, and adds the elements.
    pub fn flatten(&mut self, term: &Term, all: &mut Vec<Term>) -> Outcome<()> {
        self.spend(1, term.span())?;
        match term.kind() {
            Kind::List(each) => each.iter().try_for_each(|term| self.flatten(term, all)),
            Kind::If(..) if !self.is_number(term) => {
                let branch = self.decide(term)?;
                self.flatten(&branch, all)
            }
            Kind::Block(_, value) => {
                self.run_block(term)?;
                value.iter().try_for_each(|value| self.flatten(value, all))
            }
            _ => {
                all.push(term.clone());
                Ok(())
            }
        }
    }

    fn run_block(&mut self, block: &Term) -> Outcome<()> {
        let Kind::Block(statements, _) = block.kind() else { unreachable!("the caller checked") };
        if self.built.terms.insert(block.identity(), Vec::new()).is_some() {
            return Ok(());
        }
        for statement in statements {
            match statement {
                Statement::Let(term) => self.run(term)?,
                Statement::Do(term) if term.acts() && !matches!(term.kind(), Kind::Call(..)) => {
                    self.run(term)?
                }
                Statement::Do(term) => return self.expected("an instruction", term),
                Statement::Assign(target, value) => self.assign(target, value)?,
            }
        }
        Ok(())
    }

    /// Builds the instructions in `term`, here and now.
    fn run(&mut self, term: &Term) -> Outcome<()> {
        let mut terms = Vec::new();
        if term.acts() {
            self.flatten(term, &mut terms)?;
        }
        for term in terms.iter().filter(|term| term.acts() && !self.is_number(term)).collect::<Vec<_>>() {
            match term.kind() {
                Kind::Instruction(_) => drop(self.build(term, None, &[], None)?),
                Kind::Call(..) => {}
                _ => drop(self.value(term, false)?),
            }
        }
        Ok(())
    }

    fn assign(&mut self, target: &Term, value: &Term) -> Outcome<()> {
        let target = self.decide(target)?;
        let (register, value) = (self.r.register(self.d, &target)?, self.single(value)?);
        if matches!(value.kind(), Kind::Instruction(_)) && !self.built.terms.contains_key(&value.identity()) {
            return self.build(&value, None, &[], Some(register)).map(drop);
        }
        let value = self.value(&value, false)?;
        let ty = self.types.fixed(Ty::scalar(self.r.tables.register_bits(register)));
        let input = self.copied(value, ty)?;
        let step = Step {
            opcode: op::COPY,
            flags: InstFlags::empty(),
            inherit: false,
            results: vec![Arg::Physical(register)],
            inputs: vec![input],
        };
        self.rewrite.steps.push(step);
        Ok(())
    }

    /// The one term that `term` comes to.
    pub fn single(&mut self, term: &Term) -> Outcome<Term> {
        let mut all = Vec::new();
        self.flatten(term, &mut all)?;
        match all.pop() {
            Some(only) if all.is_empty() => Ok(only),
            _ => self.expected("one value", term),
        }
    }

    /// The operand pattern and call whose outputs `term` stands for.
    pub fn outputs_of(&self, term: &Term) -> Option<(PatternId, u8)> {
        if let Kind::Variable(name) = term.kind() { self.find(name)?.call } else { None }
    }

    /// Whether `term` is computed, and so no register, whatever its user wants.
    fn is_number(&self, term: &Term) -> bool {
        match term.kind() {
            Kind::If(_, then, otherwise) => {
                term.depth() < 16 && self.is_number(then) && self.is_number(otherwise)
            }
            Kind::Variable(name) => {
                &**name == "to" || self.find(name).is_some_and(|binding| binding.sort == Sort::Number)
            }
            Kind::Call(name, _) => self.result_kind(name).is_some_and(|kind| kind != ValueKind::Reg),
            Kind::Field(base, _) => base.is_word("chip"),
            Kind::Index(list, _) => matches!(list.kind(), Kind::List(_)),
            Kind::Name(_) | Kind::Str(_) | Kind::Record(_) => {
                self.r.as_register(self.d, term).is_none() && self.r.as_subreg(self.d, term).is_none()
            }
            Kind::Instruction(_)
            | Kind::Result { .. }
            | Kind::Qualified(..)
            | Kind::Block(..)
            | Kind::List(_) => false,
            _ => true,
        }
    }

    /// `term` as an operand. A matched constant gives its value if `prefers_number`, else its register.
    pub fn value(&mut self, term: &Term, prefers_number: bool) -> Outcome<Value> {
        let term = &self.single(term)?;
        let (d, span) = (self.d, term.span());
        let plain = |arg| Ok(Value::new(arg, None, span));
        match term.kind() {
            Kind::Instruction(_) => self.result_of(term, 0, None, &[]),
            Kind::Result { of, index, count } => {
                let of = self.single(of)?;
                self.result_of(&of, *index, *count, &[])
            }
            Kind::Qualified(..) => self.qualified(term),
            Kind::Variable(name) => self.matched_value(name, term, prefers_number),
            Kind::Field(base, name) if !base.is_word("chip") => {
                let base = self.single(base)?;
                let outputs = self
                    .outputs_of(&base)
                    .map(|(pattern, call)| (&d.patterns[pattern.index()].outputs, call));
                let index = Term::new(Kind::Name(name.clone()), span);
                match outputs {
                    Some((outputs, call))
                        if let Some(index) = outputs.iter().position(|output| output == name) =>
                    {
                        plain(Arg::Output { call, index: index as u8 })
                    }
                    Some((outputs, _)) if self.r.as_subreg(d, &index).is_none() => {
                        Ok(d.unknown(span, "output", name, outputs)?)
                    }
                    _ => self.part(&base, &index, span),
                }
            }
            Kind::Index(base, index) if !matches!(base.kind(), Kind::List(_)) => self.part(base, index, span),
            Kind::Call(name, arguments) if &**name == "symbol" => match &arguments[..] {
                [symbol, flag, offset @ ..] if offset.len() < 2 => {
                    self.symbol(symbol, flag, offset.first(), span)
                }
                _ => self.error(span, "`symbol` takes a matched symbol, an operand flag and an offset"),
            },
            Kind::Call(name, _) if &**name == "reg" || self.result_kind(name) == Some(ValueKind::Reg) => {
                match self.expression(term, ValueKind::Reg)? {
                    Expr::Reg(place) => Ok(self.matched_register(place, span)),
                    hook => plain(Arg::Reg(hook)),
                }
            }
            _ if let Some(register) = self.r.as_register(d, term) => plain(Arg::Physical(register)),
            _ if let Some(index) = self.r.as_subreg(d, term) => plain(Arg::SubRegIndex(index)),
            _ if is_float(term) => {
                Ok(Value { is_float: true, ..Value::new(Arg::Number(self.float(term)?), None, span) })
            }
            _ => plain(Arg::Number(self.number(term)?)),
        }
    }

    fn matched_register(&mut self, place: Place, span: Span) -> Value {
        let ty = self.type_of(place);
        Value::new(Arg::Matched(place), Some(self.types.add(Some(ty))), span)
    }

    fn matched_value(&mut self, name: &str, term: &Term, prefers_number: bool) -> Outcome<Value> {
        let span = term.span();
        let binding = self.binding(name, span)?;
        if let Some((pattern, call)) = binding.call {
            let pattern = &self.d.patterns[pattern.index()];
            return match &pattern.outputs[..] {
                [_] => Ok(Value::new(Arg::Output { call, index: 0 }, None, span)),
                all => self.error(
                    span,
                    format!("expected one value, but `{}` has {}", pattern.name, count(all.len(), "output")),
                ),
            };
        }
        match (binding.place.filter(|_| binding.slot != Some(0)), binding.sort) {
            (Some(place), _)
                if place.slot == 0
                    && self
                        .matched
                        .first()
                        .is_some_and(|root| root.slot == 0 && usize::from(place.operand) < root.results) =>
            {
                self.error(
                    span,
                    format!("`${name}` is a result of what is being replaced, so it cannot be an operand"),
                )
            }
            (None, _) => self.error(span, "the root is being replaced, so it cannot be an operand"),
            (_, Sort::Constant) if prefers_number => {
                Ok(Value::new(Arg::Number(self.number(term)?), None, span))
            }
            (Some(place), Sort::Register | Sort::Constant) => Ok(self.matched_register(place, span)),
            (Some(place), _) => Ok(Value::new(Arg::Matched(place), None, span)),
        }
    }

    fn result_of(
        &mut self,
        term: &Term,
        index: usize,
        wanted: Option<usize>,
        qualifiers: &[&Term],
    ) -> Outcome<Value> {
        if !matches!(term.kind(), Kind::Instruction(_)) {
            return self.expected("an instruction", term);
        }
        let mut all = self.build(term, wanted, qualifiers, None)?;
        if index >= all.len() || wanted.is_some_and(|wanted| wanted != all.len()) {
            let wanted = wanted.map_or(String::new(), |wanted| format!(", not {wanted}"));
            return self
                .error(term.span(), format!("this instruction has {}{wanted}", count(all.len(), "result")));
        }
        Ok(all.swap_remove(index))
    }

    /// `s32:x`, where `x` is a number or an instruction, or any other value that must have that type.
    fn qualified(&mut self, term: &Term) -> Outcome<Value> {
        let (qualifiers, inner) = term.unqualified();
        let inner = self.single(inner)?;
        if matches!(inner.kind(), Kind::Instruction(_)) && !self.built.terms.contains_key(&inner.identity()) {
            return self.result_of(&inner, 0, None, &qualifiers);
        }
        let [qualifier] = qualifiers[..] else {
            return self.error(term.span(), "only a new instruction takes more than a type");
        };
        let ty = self.expression(qualifier, ValueKind::Type)?;
        let (ty, value) = (self.types.add(Some(ty)), self.value(&inner, true)?);
        if let Some(own) = value.ty {
            self.unify(own, ty, term.span())?;
        }
        Ok(Value { ty: Some(ty), span: term.span(), ..value })
    }

    fn part(&mut self, base: &Term, index: &Term, span: Span) -> Outcome<Value> {
        let index = self.decide(index)?;
        let (index, whole) = (self.r.subreg(self.d, &index)?, self.value(base, false)?);
        let SubRegInfo { ref name, offset, bits } = self.r.tables[index];
        let word = self.r.tables.target.word_bits;
        if let Some(ty) = whole.ty.and_then(|ty| self.types.literal(ty))
            && ty != Ty::S1
            && offset + bits > ty.bits().next_multiple_of(word)
        {
            return self.error(span, format!("`{name}` is beyond the end of a `{ty}`"));
        }
        let whole = self.register(whole)?;
        Ok(Value::new(Arg::Part(Box::new(whole), index), Some(self.types.fixed(Ty::scalar(bits))), span))
    }

    fn symbol(&mut self, symbol: &Term, flag: &Term, offset: Option<&Term>, span: Span) -> Outcome<Value> {
        let Value { arg: Arg::Matched(place), ty: None, .. } = self.value(symbol, false)? else {
            return self.expected("a matched symbol", symbol);
        };
        let flag = self.decide(flag)?;
        if !matches!(flag.kind(), Kind::Int(0)) {
            self.d.record(&flag, "OperandFlag")?;
        }
        let Expr::Literal(flag) = self.number(&flag)? else { unreachable!("a flag is a number") };
        let offset = offset.map_or(Ok(Expr::Literal(0)), |offset| self.expression(offset, ValueKind::Int))?;
        Ok(Value::new(Arg::Symbol(place, flag as u8, offset), None, span))
    }

    /// `type(term)`, for something that the rule builds.
    pub fn type_of_built(&mut self, term: &Term) -> Outcome<Expr> {
        match self.value(term, false)?.ty.and_then(|ty| self.types.get(ty)) {
            Some(ty) => Ok(ty.clone()),
            None => self.error(
                term.span(),
                "the type of this is not known where `type` asks for it: give it a qualifier",
            ),
        }
    }

    pub fn unify(&mut self, found: Unknown, wanted: Unknown, span: Span) -> Outcome<()> {
        match self.types.unify(found, wanted) {
            Ok(()) => Ok(()),
            Err((found, wanted)) => {
                self.error(span, format!("this has the type `{found}`, but `{wanted}` is needed here"))
            }
        }
    }

    /// Notes how an output is used, to be checked against every arm of its pattern.
    pub fn note_use(&mut self, value: &Value, is_number: bool) {
        let Arg::Output { call, index } = value.arg else { return };
        let called =
            self.bindings.iter().filter_map(|(_, binding)| binding.call).find(|(_, number)| *number == call);
        self.output_uses.extend(called.map(|(pattern, _)| OutputUse {
            pattern,
            index,
            is_number,
            span: value.span,
        }));
    }
}
