//! The partial evaluator: from an expression to a [`Term`].

use crate::ast::{Argument, Binder, Expr, Form, Infix, Step, Word};
use crate::calls::Calls;
use crate::count;
use crate::description::{Description, Global, Thunk};
use crate::diagnostics::{Fallible, Reported, Span};
use crate::scope::{Binding, Scope};
use crate::term::{Instruction, Kind, Name, Statement, Term};

/// How deep statements, calls and expressions may be within each other, and how deep a term may be.
const MAX_DEPTH: usize = 2000;
/// How many statements, values, fields and list elements a description may expand to, and how many more for
/// each byte of its text.
const MAX_WORK: usize = 8_000_000;
const WORK_PER_BYTE: usize = 32;

impl Description {
    /// Past a limit, all expansion stops: going on would only meet it again.
    pub fn stop<T>(&mut self, span: Span, message: String) -> Fallible<T> {
        self.work = usize::MAX;
        self.mark_broken(Name::default());
        self.error(span, message)
    }

    pub fn has_stopped(&self) -> bool {
        self.work == usize::MAX
    }

    pub fn spend(&mut self, work: usize, span: Span) -> Fallible<()> {
        if self.has_stopped() {
            return Err(Reported);
        }
        self.work = self.work.saturating_add(work);
        let most = MAX_WORK + WORK_PER_BYTE * self.bytes;
        if self.work > most {
            return self.stop(span, format!("the description expands to more than {most} values"));
        }
        Ok(())
    }

    pub fn enter(&mut self, span: Span) -> Fallible<()> {
        self.spend(1, span)?;
        if self.depth == MAX_DEPTH {
            return self.stop(
                span,
                format!("expansion is more than {MAX_DEPTH} levels deep here: does a recursion never end?"),
            );
        }
        self.depth += 1;
        Ok(())
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    pub fn evaluate(&mut self, expr: &Expr, scope: &Scope) -> Fallible<Term> {
        if let Form::Literal(term) = &expr.form {
            return Ok(term.clone());
        }
        self.enter(expr.span)?;
        let term = self.evaluate_form(&expr.form, expr.span, scope);
        self.leave();
        match term {
            Ok(term) if term.depth() as usize > MAX_DEPTH => {
                self.stop(expr.span, format!("this value is more than {MAX_DEPTH} levels deep"))
            }
            term => term,
        }
    }

    pub fn evaluate_some(&mut self, expr: &Option<Expr>, scope: &Scope) -> Fallible<Option<Term>> {
        expr.as_ref().map(|expr| self.evaluate(expr, scope)).transpose()
    }

    pub fn evaluate_all(&mut self, all: &[Expr], scope: &Scope) -> Fallible<Vec<Term>> {
        let mut values = Vec::with_capacity(all.len());
        for expr in all {
            values.push(self.evaluate(expr, scope)?);
        }
        Ok(values)
    }

    /// The values of `all`, with the elements of lists in place of the lists.
    pub fn spliced(&mut self, all: &[Expr], scope: &Scope) -> Fallible<Vec<Term>> {
        let mut flat = Vec::new();
        for term in self.evaluate_all(all, scope)? {
            self.splice(term, &mut flat)?;
        }
        Ok(flat)
    }

    fn splice(&mut self, term: Term, flat: &mut Vec<Term>) -> Fallible<()> {
        let Kind::List(all) = term.kind() else {
            flat.push(term);
            return Ok(());
        };
        self.spend(all.len(), term.span())?;
        all.iter().try_for_each(|each| self.splice(each.clone(), flat))
    }

    fn evaluate_form(&mut self, form: &Form, span: Span, scope: &Scope) -> Fallible<Term> {
        let kind = match form {
            Form::Literal(term) => return Ok(term.clone()),
            Form::Name(name) => return self.look_up(name, span, scope),
            Form::Instance(class) => return self.instance(class, scope, span),
            Form::Paste(pieces) => return self.paste(pieces, span, scope),
            Form::Round(head, arguments) => return self.round(head, arguments, span, scope),
            Form::Block(steps, value) => return self.block(steps, value, span, scope.clone()),
            Form::Call(callee, arguments) => {
                let (callee, arguments) = (self.callee(callee, scope)?, self.evaluate_all(arguments, scope)?);
                return self.apply(&callee, arguments, span);
            }
            Form::Vector(lanes, element) => {
                let arguments = vec![self.evaluate(lanes, scope)?, self.evaluate(element, scope)?];
                return self.call_builtin("vector".into(), arguments, span);
            }
            Form::Field(base, field) => {
                let base = self.evaluate(base, scope)?;
                return self.member(base, field, span, scope);
            }
            Form::Index(base, index) => {
                let (base, index) = (self.evaluate(base, scope)?, self.evaluate(index, scope)?);
                return self.index(base, index, span);
            }
            Form::Prefix(op, operand) => {
                let operand = self.evaluate(operand, scope)?;
                self.prefix(*op, operand)?
            }
            Form::Infix(op @ (Infix::And | Infix::Or), left, right) => {
                let (left, decisive) = (self.evaluate(left, scope)?, *op == Infix::Or);
                let known = self.truth(&left)?;
                if known == Some(decisive) {
                    return Ok(left);
                }
                let right = self.evaluate(right, scope)?;
                match (known, self.truth(&right)?) {
                    (Some(_), _) => return Ok(right),
                    (None, Some(value)) => return Ok(if value == decisive { right } else { left }),
                    _ if decisive => Kind::Or(left, right),
                    _ => Kind::And(left, right),
                }
            }
            Form::Infix(op, left, right) => {
                let (left, right) = (self.evaluate(left, scope)?, self.evaluate(right, scope)?);
                self.infix(*op, left, right, span)?
            }
            Form::If(condition, then, otherwise) => {
                let condition = self.evaluate(condition, scope)?;
                let second = |d: &mut Self| {
                    Ok(d.evaluate_some(otherwise, scope)?
                        .unwrap_or_else(|| Term::new(Kind::Block(Vec::new(), None), span)))
                };
                match self.truth(&condition)? {
                    Some(true) => return self.evaluate(then, scope),
                    Some(false) => return second(self),
                    None => Kind::If(condition, self.evaluate(then, scope)?, second(self)?),
                }
            }
            Form::Result(base, index) => match self.evaluate(base, scope)? {
                list if matches!(list.kind(), Kind::List(_)) => {
                    return self.index(list, Term::new(Kind::Int(*index as i64), span), span);
                }
                of => Kind::Result { of, index: *index, count: None },
            },
            Form::List(all) => {
                self.spend(all.len(), span)?;
                Kind::List(self.evaluate_all(all, scope)?)
            }
            Form::Comprehension { element, binder, list, filter } => {
                let (list, mut all) = (self.evaluate(list, scope)?, Vec::new());
                for each in self.elements(&list)? {
                    let mut inner = scope.clone();
                    self.bind(binder, each, &mut inner)?;
                    match self.evaluate_some(filter, &inner)? {
                        Some(keep) if matches!(keep.kind(), Kind::Bool(false)) => {}
                        Some(keep) if !matches!(keep.kind(), Kind::Bool(true)) => {
                            return self.expected("`true` or `false`", &keep);
                        }
                        _ => all.push(self.evaluate(element, &inner)?),
                    }
                }
                Kind::List(all)
            }
        };
        Ok(Term::new(kind, span))
    }

    /// The value of a variable, a field of the record being made, a definition or a type; else the name.
    pub fn look_up(&mut self, name: &Name, span: Span, scope: &Scope) -> Fallible<Term> {
        let found = match (scope.get(name), scope.record) {
            (Some(Binding::Value(term)), _) => term.clone(),
            (Some(&Binding::Slot(id, index)), _) => self.force(id, index)?,
            (None, Some(id)) if let Some(index) = self[id].slot_of(name) => self.force(id, index)?,
            (None, Some(id)) if &**name == "NAME" => Term::new(Kind::Str(self[id].name.clone()), span),
            _ => {
                return Ok(self
                    .global(name, span)?
                    .unwrap_or_else(|| Term::new(Kind::Name(name.clone()), span)));
            }
        };
        // It may have been bound before the definition that it names.
        match found.kind() {
            Kind::Name(held) => Ok(self.global(held, found.span())?.unwrap_or(found)),
            _ => Ok(found),
        }
    }

    fn global(&mut self, name: &Name, span: Span) -> Fallible<Option<Term>> {
        let kind = match self.globals.get(name) {
            Some((Global::Record(id), _)) => Kind::Record(*id),
            Some((Global::Value(thunk), _)) => {
                let value = match thunk {
                    Thunk::Done(value) => value.clone(),
                    _ => self.force_thunk(name, |d| d.constant(name), |_, value| Ok(value))?,
                };
                // Messages about a plain value point at its use.
                match *value.kind() {
                    Kind::Int(number) => Kind::Int(number),
                    Kind::Type(ty) => Kind::Type(ty),
                    _ => return Ok(Some(value)),
                }
            }
            None if let Some(ty) = self.type_named(name) => Kind::Type(ty),
            _ => return Ok(None),
        };
        Ok(Some(Term::new(kind, span)))
    }

    fn constant(&mut self, name: &Name) -> &mut Thunk {
        match self.globals.get_mut(name) {
            Some((Global::Value(thunk), _)) => thunk,
            _ => unreachable!("a definition never changes"),
        }
    }

    pub fn bind(&mut self, binder: &Binder, value: Term, scope: &mut Scope) -> Fallible<()> {
        let (binders, span) = match binder {
            Binder::One(name) => {
                scope.set(name.clone(), value);
                return Ok(());
            }
            Binder::Each(binders, span) => (binders, *span),
        };
        let parts = match value.kind() {
            kind if kind.is_value() || matches!(kind, Kind::Name(_)) => self.elements(&value)?,
            _ => {
                let result = |index| Kind::Result { of: value.clone(), index, count: Some(binders.len()) };
                (0..binders.len()).map(|index| Term::new(result(index), span)).collect()
            }
        };
        if parts.len() != binders.len() {
            let message =
                format!("this names {}, but the list has {}", count(binders.len(), "value"), parts.len());
            return self.error(span, message);
        }
        binders.iter().zip(parts).try_for_each(|(binder, part)| self.bind(binder, part, scope))
    }

    fn block(
        &mut self,
        steps: &[Step],
        value: &Option<Expr>,
        span: Span,
        mut scope: Scope,
    ) -> Fallible<Term> {
        let (mut statements, mut matters) = (Vec::new(), false);
        for step in steps {
            statements.push(match step {
                Step::Let(binder, value) => {
                    let value = self.evaluate(value, &scope)?;
                    self.bind(binder, value.outcome().clone(), &mut scope)?;
                    matters |= value.acts();
                    Statement::Let(value)
                }
                Step::Assign(target, value) => {
                    Statement::Assign(self.evaluate(target, &scope)?, self.evaluate(value, &scope)?)
                }
                Step::Do(value) => Statement::Do(self.evaluate(value, &scope)?),
            });
            matters |= !matches!(step, Step::Let(..));
        }
        Ok(match self.evaluate_some(value, &scope)? {
            // What a `let` reads must be read before a block in the value writes it.
            Some(value) if !matters && (steps.is_empty() || !value.writes()) => value,
            value => Term::new(Kind::Block(statements, value), span),
        })
    }

    /// `(head operands)`: an instruction, or else a value in brackets.
    fn round(&mut self, head: &Expr, arguments: &[Argument], span: Span, scope: &Scope) -> Fallible<Term> {
        let (mut chain, mut rest) = (Vec::new(), head);
        while let Form::Infix(Infix::Qualify, first, others) = &rest.form {
            chain.push(self.evaluate(first, scope)?);
            rest = others;
        }
        chain.push(self.evaluate(rest, scope)?);
        if arguments.is_empty()
            && self.as_record(&chain[0], "Instruction").is_none()
            && !self.may_be_instruction(&chain)
        {
            let qualify = |rest: Term, first: Term| Term::new(Kind::Qualified(first, rest), span);
            return Ok(chain.into_iter().rev().reduce(qualify).expect("a chain has a head"));
        }
        let (operator, mut operands, mut named) = (chain.remove(0), Vec::new(), Vec::new());
        for Argument { name, value } in arguments {
            let value = self.evaluate(value, scope)?;
            match name {
                Some(word) => named.push((word.name.clone(), value)),
                None => self.splice(value, &mut operands)?,
            }
        }
        Ok(Term::new(
            Kind::Instruction(Box::new(Instruction { operator, qualifiers: chain, operands, named })),
            span,
        ))
    }

    /// Whether `chain` starts with a choice of instructions, or with a name that could only be one.
    fn may_be_instruction(&self, chain: &[Term]) -> bool {
        match chain[0].kind() {
            Kind::If(_, then, _) => self.as_record(then, "Instruction").is_some(),
            Kind::Name(name) if !self.globals.contains_key(name) => {
                name.starts_with(char::is_uppercase)
                    && chain.get(1).is_some_and(|next| self.as_type(next).is_some())
            }
            _ => false,
        }
    }

    /// The pieces of a paste, joined. A word that names something without a spelling stands for itself.
    fn join_pieces(&mut self, mut text: String, pieces: &[Expr], scope: &Scope) -> Fallible<Name> {
        for piece in pieces {
            let value = self.evaluate(piece, scope)?;
            text += &match (self.as_text(&value), &piece.form) {
                (Some(spelling), _) => spelling,
                (None, Form::Name(word)) if self.globals.contains_key(word) && scope.get(word).is_none() => {
                    word.clone()
                }
                (None, _) => self.text(&value)?,
            };
            self.spend(text.len() / 16, piece.span)?;
        }
        Ok(text.into())
    }

    /// The name that a definition is given.
    pub fn spell(&mut self, name: &Expr, scope: &Scope) -> Fallible<Name> {
        let Form::Paste(pieces) = &name.form else { unreachable!("names are parsed as pastes") };
        match (&pieces[0].form, pieces.len()) {
            (Form::Name(word), 1) if scope.get(word).is_none() => Ok(word.clone()),
            _ => self.join_pieces(String::new(), pieces, scope),
        }
    }

    fn paste(&mut self, pieces: &[Expr], span: Span, scope: &Scope) -> Fallible<Term> {
        let first = self.evaluate(&pieces[0], scope)?;
        Ok(match first.kind() {
            // `$x.sub # 0`.
            Kind::Field(base, name) => {
                let name = self.join_pieces(name.to_string(), &pieces[1..], scope)?;
                Term::new(Kind::Field(base.clone(), name), span)
            }
            Kind::Variable(name) => {
                Term::new(Kind::Variable(self.join_pieces(name.to_string(), &pieces[1..], scope)?), span)
            }
            Kind::Str(text) => {
                Term::new(Kind::Str(self.join_pieces(text.to_string(), &pieces[1..], scope)?), span)
            }
            _ => {
                let name = match (self.as_text(&first), &pieces[0].form) {
                    (Some(text), _) => text,
                    (None, Form::Name(word)) if scope.get(word).is_none() => word.clone(),
                    (None, _) => self.text(&first)?,
                };
                let name = self.join_pieces(name.to_string(), &pieces[1..], scope)?;
                self.look_up(&name, span, scope)?
            }
        })
    }

    fn member(&mut self, base: Term, field: &Word, span: Span, scope: &Scope) -> Fallible<Term> {
        let name = &field.name;
        let Some(id) = self.any_record(&base) else {
            if base.kind().is_value() {
                return self.expected("a record", &base);
            }
            // `$x.part`, where a variable holds the subregister index.
            let held = if scope.get(name).is_some() { Some(self.look_up(name, span, scope)?) } else { None };
            let index = held.and_then(|held| self.as_record(&held, "SubRegister"));
            return Ok(Term::new(Kind::Field(base, index.map_or(name, |id| &self[id].name).clone()), span));
        };
        let slot = |id: crate::description::RecordId| Some((id, self[id].slot_of(name)?));
        match slot(id).or_else(|| slot(self[id].namesake?)) {
            Some((id, index)) => self.force(id, index),
            None if &**name == "NAME" => Ok(Term::new(Kind::Str(self[id].name.clone()), span)),
            None => self.unknown(
                field.span,
                &format!("field of {} called", self.describe(&base)),
                name,
                self[id].field_names(),
            ),
        }
    }

    /// What is called. A variable or field that holds no function does not hide one of its name.
    fn callee(&mut self, callee: &Expr, scope: &Scope) -> Fallible<Term> {
        let Form::Name(name) = &callee.form else { return self.evaluate(callee, scope) };
        let is_running = |id: crate::description::RecordId| {
            self[id]
                .slot_of(name)
                .is_some_and(|index| matches!(self[id].slots[index].value, Thunk::Running(_)))
        };
        if scope.get(name).is_some() || !scope.record.is_some_and(is_running) {
            let near = self.look_up(name, callee.span, scope)?;
            match near.kind() {
                Kind::Function(..) | Kind::Name(_) | Kind::If(..) => return Ok(near),
                Kind::Str(_) if scope.get(name).is_some() => return Ok(near),
                Kind::Record(_) | Kind::List(_) if self.is_banks(&near) => return Ok(near),
                _ => {}
            }
        }
        let far = self.global(name, callee.span)?.filter(|far| matches!(far.kind(), Kind::Function(..)));
        Ok(far.unwrap_or_else(|| Term::new(Kind::Name(name.clone()), callee.span)))
    }

    fn is_banks(&self, term: &Term) -> bool {
        match term.kind() {
            Kind::List(all) => all.first().is_some_and(|first| self.is_banks(first)),
            Kind::If(_, then, _) => self.is_banks(then),
            _ => self.as_record(term, "Bank").is_some(),
        }
    }

    fn apply(&mut self, callee: &Term, arguments: Vec<Term>, span: Span) -> Fallible<Term> {
        match callee.kind() {
            Kind::Function(function, around) => {
                let (name, wanted) = (&function.name.name, function.parameters.len());
                if arguments.len() != wanted {
                    let message = format!(
                        "`{name}` takes {}, but is given {}",
                        count(wanted, "argument"),
                        arguments.len()
                    );
                    return self.error(span, message);
                }
                let key = self.calls.as_ref().map(|_| Calls::key(callee, &arguments));
                if let Some((calls, key)) = self.calls.as_ref().zip(key)
                    && let Some(known) = calls.result(key, callee, &arguments)
                {
                    return Ok(known);
                }
                let (mut scope, effects) = (around.clone(), self.effects);
                if !self.globals.contains_key(name) {
                    scope.set(name.clone(), callee.clone());
                }
                for (name, value) in function.parameters.iter().zip(&arguments) {
                    scope.set(name.clone(), value.clone());
                }
                let result = self.evaluate(&function.body, &scope)?;
                if let Some((calls, key)) = self.calls.as_mut().zip(key).filter(|_| self.effects == effects) {
                    calls.keep(key, callee.clone(), arguments, result.clone());
                }
                Ok(result)
            }
            Kind::Name(name) | Kind::Str(name) => match self.global(name, callee.span())? {
                Some(defined) if matches!(defined.kind(), Kind::Function(..)) || self.is_banks(&defined) => {
                    self.apply(&defined, arguments, span)
                }
                _ => self.call_builtin(name.clone(), arguments, span),
            },
            Kind::If(condition, then, otherwise) => {
                self.spend(1, span)?;
                let (then, otherwise) =
                    (self.apply(then, arguments.clone(), span)?, self.apply(otherwise, arguments, span)?);
                Ok(Term::new(Kind::If(condition.clone(), then, otherwise), span))
            }
            // A bank may be called `scalar`, say, without hiding that function.
            Kind::Record(id)
                if arguments
                    .first()
                    .is_some_and(|first| !self.is_banks(first) && !matches!(first.kind(), Kind::Name(_))) =>
            {
                self.call_builtin(self[*id].name.clone(), arguments, span)
            }
            Kind::Record(_) | Kind::List(_) => {
                let mut banks = Vec::new();
                arguments.into_iter().try_for_each(|argument| self.splice(argument, &mut banks))?;
                Ok(Term::new(Kind::Mapping(callee.clone(), banks), span))
            }
            _ => self.expected("a function", callee),
        }
    }
}
