//! Lowers and type-checks the expressions that are worked out at run time.

use crate::count;
use crate::description::Global;
use crate::fold::{builtin_named, predicate_named};
use crate::lowering::{Lowering, Outcome, Sort};
use crate::term::{Kind, Name, Statement, Term};
use tinsel_tables::*;

pub fn binary(op: BinaryOp, left: Expr, right: Expr) -> Expr {
    match (&left, &right) {
        (Expr::Literal(a), Expr::Literal(b)) => Expr::Literal(op.apply(*a, *b)),
        _ => Expr::Binary(op, Box::new([left, right])),
    }
}

fn choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    match condition {
        Expr::Literal(0) => otherwise,
        Expr::Literal(_) => then,
        _ if then == otherwise => then,
        _ if (&then, &otherwise) == (&Expr::Literal(1), &Expr::Literal(0)) => condition,
        _ => Expr::If(Box::new([condition, then, otherwise])),
    }
}

pub fn and(first: Expr, second: Expr) -> Expr {
    choose(first, second, Expr::Literal(0))
}

fn or(first: Expr, second: Expr) -> Expr {
    choose(first, Expr::Literal(1), second)
}

pub fn not(condition: Expr) -> Expr {
    binary(BinaryOp::Xor, condition, Expr::Literal(1))
}

pub fn pure(function: Pure, arguments: Vec<Expr>) -> Expr {
    let known = arguments
        .iter()
        .map(|argument| if let Expr::Literal(value) = argument { Some(*value) } else { None });
    match known.collect::<Option<Vec<_>>>() {
        Some(values) => Expr::Literal(function.apply(&values)),
        None => Expr::Builtin(Builtin::Pure(function), arguments),
    }
}

pub fn element_bits(ty: Expr) -> Expr {
    pure(Pure::Bits, vec![pure(Pure::Element, vec![ty])])
}

/// The parts of `a && b && c`.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    match condition {
        Expr::If(parts) if parts[2] == Expr::Literal(0) => {
            let [first, second, _] = *parts;
            let mut all = conjuncts(first);
            all.extend(conjuncts(second));
            all
        }
        _ => vec![condition],
    }
}

pub fn depends_on_chip_alone(expr: &Expr) -> bool {
    use Expr::*;
    !expr.any(&|part| {
        !matches!(
            part,
            Literal(_) | Feature(_) | ChipField(_) | Binary(..) | If(_) | Builtin(self::Builtin::Pure(_), _)
        )
    })
}

pub fn is_float(term: &Term) -> bool {
    match term.kind() {
        Kind::If(_, then, _) => is_float(then),
        kind => matches!(kind, Kind::Float(_)),
    }
}

fn describe(kind: ValueKind) -> &'static str {
    match kind {
        ValueKind::Int => "a number",
        ValueKind::Bool => "a `bool`",
        ValueKind::Type => "a type",
        ValueKind::Reg => "a register",
        ValueKind::Text => "a string",
        ValueKind::Inst => "an instruction",
    }
}

impl Lowering<'_> {
    pub fn expression(&mut self, term: &Term, wanted: ValueKind) -> Outcome<Expr> {
        match self.infer(term, Some(wanted))? {
            (expr, kind) if kind == wanted => Ok(expr),
            (_, ValueKind::Reg) if wanted == ValueKind::Int && matches!(term.kind(), Kind::Variable(_)) => {
                let name = self.d.describe(term);
                self.error(
                    term.span(),
                    format!("{name} is a register, and has a value only if it is matched with `const:`"),
                )
            }
            (_, kind) => {
                self.error(term.span(), format!("expected {}, found {}", describe(wanted), describe(kind)))
            }
        }
    }

    /// A number, or a `bool` as 0 or 1.
    pub fn number(&mut self, term: &Term) -> Outcome<Expr> {
        match self.infer(term, Some(ValueKind::Int))? {
            (expr, ValueKind::Int | ValueKind::Bool) => Ok(expr),
            _ => self.expression(term, ValueKind::Int),
        }
    }

    /// A float, as the bits of a 64-bit one.
    pub fn float(&mut self, term: &Term) -> Outcome<Expr> {
        self.spend(1, term.span())?;
        match term.kind() {
            Kind::Float(value) => Ok(Expr::Literal(value.to_bits() as i64)),
            Kind::If(condition, then, otherwise) => Ok(choose(
                self.expression(condition, ValueKind::Bool)?,
                self.float(then)?,
                self.float(otherwise)?,
            )),
            _ => self.expected("a float", term),
        }
    }

    /// `term` and its kind. `wanted` only settles what a name with several uses stands for.
    pub fn infer(&mut self, term: &Term, wanted: Option<ValueKind>) -> Outcome<(Expr, ValueKind)> {
        use ValueKind::*;
        let (d, span) = (self.d, term.span());
        self.spend(1, span)?;
        Ok(match term.kind() {
            Kind::Int(value) => (Expr::Literal(*value), Int),
            Kind::Bool(value) => (Expr::Literal((*value).into()), Bool),
            Kind::Float(_) => {
                return self.error(span, "a float has no size here: write `float_bits(1.0, 32)`");
            }
            Kind::Str(text) if wanted == Some(Text) => (Expr::Literal(self.r.string(text) as i64), Text),
            Kind::Variable(name) => self.variable(name, term, wanted)?,
            Kind::Not(operand) => match self.infer(operand, wanted)? {
                (expr, Int) => (binary(BinaryOp::Xor, expr, Expr::Literal(-1)), Int),
                (expr, Bool) => (not(expr), Bool),
                _ => (self.expression(operand, Bool)?, Bool),
            },
            Kind::Negate(operand) => {
                (binary(BinaryOp::Sub, Expr::Literal(0), self.expression(operand, Int)?), Int)
            }
            Kind::And(a, b) => (and(self.expression(a, Bool)?, self.expression(b, Bool)?), Bool),
            Kind::Or(a, b) => (or(self.expression(a, Bool)?, self.expression(b, Bool)?), Bool),
            Kind::Binary(op, a, b) => {
                use BinaryOp::*;
                let (left, kind) = match self.infer(a, None)? {
                    (left, kind)
                        if matches!(op, Eq | Ne)
                            || kind == Int
                            || kind == Bool && matches!(op, And | Or | Xor) =>
                    {
                        (left, kind)
                    }
                    _ => (self.expression(a, Int)?, Int),
                };
                let expr = binary(*op, left, self.expression(b, kind)?);
                (expr, if matches!(op, Eq | Ne | Lt | Le | Gt | Ge) { Bool } else { kind })
            }
            Kind::In(member, set) => (self.membership(member, set)?, Bool),
            Kind::If(condition, then, otherwise) => match self.expression(condition, Bool)? {
                Expr::Literal(holds) => self.infer(if holds != 0 { then } else { otherwise }, wanted)?,
                condition => {
                    let (then, kind) = self.infer(then, wanted)?;
                    (choose(condition, then, self.expression(otherwise, kind)?), kind)
                }
            },
            Kind::Block(statements, Some(value))
                if statements.iter().all(|each| matches!(each, Statement::Let(_))) =>
            {
                self.infer(value, wanted)?
            }
            Kind::Index(list, position)
                if let Kind::List(all) = list.kind()
                    && let Some((last, others)) = all.split_last() =>
            {
                let (mut expr, kind) = self.infer(last, wanted)?;
                for (index, element) in others.iter().enumerate().rev() {
                    let is_it =
                        binary(BinaryOp::Eq, self.expression(position, Int)?, Expr::Literal(index as i64));
                    expr = choose(is_it, self.expression(element, kind)?, expr);
                }
                (expr, kind)
            }
            Kind::Field(base, field) if base.is_word("chip") => {
                let names = &self.r.tables.chip_fields;
                let index = names.iter().position(|name| **name == **field);
                let index = index.map_or_else(|| d.unknown(span, "chip field", field, names), Ok)?;
                match &self.r.chip_fields[index] {
                    (_, Some(chip)) => {
                        return self.error(span, format!("the chip `{chip}` has no value for `{field}`"));
                    }
                    (kind, None) => (Expr::ChipField(index as u16), *kind),
                }
            }
            Kind::Field(base, _) if matches!(base.kind(), Kind::Variable(_)) => {
                return self.error(
                    span,
                    "an output or a subregister can only be an operand, and nothing is computed from it",
                );
            }
            Kind::Field(base, _) => return self.expected("a record", base),
            Kind::Call(name, arguments) => self.call(name, arguments, term)?,
            _ if let Some(ty) = d.as_type(term) => (Expr::Literal(ty.raw()), Type),
            _ if let Some(value) = d.constant_named(term) => self.infer(value, wanted)?,
            _ => match (
                d.any_record(term).and_then(|record| self.r.id(record)),
                d.as_text(term).and_then(|name| predicate_named(&name)),
            ) {
                (Some(Export::Feature(feature)), _) => (Expr::Feature(feature), Bool),
                (Some(Export::Int(value)), _) => (Expr::Literal(value), Int),
                (_, Some(predicate)) => (Expr::Literal(predicate.0.into()), Int),
                _ => return self.expected(wanted.map_or("a value that a rule can compute", describe), term),
            },
        })
    }

    fn membership(&mut self, member: &Term, set: &Term) -> Outcome<Expr> {
        match set.kind() {
            Kind::Range(first, last, inclusive) => {
                let mut int = |term| self.expression(term, ValueKind::Int);
                let above = binary(BinaryOp::Ge, int(member)?, int(first)?);
                Ok(and(
                    above,
                    binary(if *inclusive { BinaryOp::Le } else { BinaryOp::Lt }, int(member)?, int(last)?),
                ))
            }
            Kind::List(all) => self.any_of(member, all),
            Kind::If(condition, then, otherwise) => {
                let condition = self.expression(condition, ValueKind::Bool)?;
                Ok(choose(condition, self.membership(member, then)?, self.membership(member, otherwise)?))
            }
            _ => self.expected("a list or a range", set),
        }
    }

    /// Halving keeps the expression shallow.
    fn any_of(&mut self, member: &Term, all: &[Term]) -> Outcome<Expr> {
        Ok(match all {
            [] => Expr::Literal(0),
            [only] => {
                let (value, kind) = self.infer(member, None)?;
                binary(BinaryOp::Eq, value, self.expression(only, kind)?)
            }
            _ => or(self.any_of(member, &all[..all.len() / 2])?, self.any_of(member, &all[all.len() / 2..])?),
        })
    }

    fn variable(&mut self, name: &str, term: &Term, wanted: Option<ValueKind>) -> Outcome<(Expr, ValueKind)> {
        use ValueKind::*;
        if name == "to" && self.set.is_some_and(|set| set.index() >= RuleSetId::KEYWORDS.len()) {
            return Ok((Expr::Argument, Type));
        }
        let binding = self.binding(name, term.span())?;
        let known = |question, otherwise| (self.answer(question).map_or(otherwise, Expr::Literal), Int);
        Ok(match (binding.slot, binding.place, binding.sort) {
            (Some(slot), place, _) if wanted == Some(Inst) || place.is_none() => {
                (if slot == 0 { Expr::Root } else { Expr::Inst(slot) }, Inst)
            }
            (_, Some(place), Sort::Constant) if wanted != Some(Reg) => {
                known(Question::Constant(place), Expr::Constant(place))
            }
            (_, Some(place), Sort::Any) if wanted == Some(Reg) => (Expr::Reg(place), Reg),
            (_, Some(place), Sort::Number | Sort::Any) => {
                known(Question::Immediate(place), Expr::Immediate(place))
            }
            (_, Some(place), Sort::Register | Sort::Constant) => (Expr::Reg(place), Reg),
            _ => return self.error(term.span(), format!("`${name}` is a block, and can only be an operand")),
        })
    }

    /// The kind of what the function `name` gives, if it is built in or a hook.
    pub fn result_kind(&self, name: &Name) -> Option<ValueKind> {
        match self.d.globals.get(name) {
            Some((Global::Hook(index), _)) => Some(self.d.hooks[*index].result),
            _ if &**name == "type" => Some(ValueKind::Type),
            _ if &**name == "imm" => Some(ValueKind::Int),
            _ => builtin_named(name).map(|builtin| builtin.declaration().result),
        }
    }

    fn call(&mut self, name: &Name, arguments: &[Term], term: &Term) -> Outcome<(Expr, ValueKind)> {
        let (d, builtin) = (self.d, builtin_named(name));
        let hook = if let Some((Global::Hook(index), _)) = d.globals.get(name) { Some(*index) } else { None };
        let parameters = match (hook, builtin, &**name) {
            (Some(index), _, _) => &d.hooks[index].parameters[..],
            (_, Some(builtin), _) => builtin.declaration().parameters,
            (_, _, "type" | "reg") => &[ValueKind::Reg],
            (_, _, "imm") => &[ValueKind::Int],
            _ => return Ok(d.unknown_function(name, term.span())?),
        };
        if arguments.len() != parameters.len() {
            let message = format!(
                "`{name}` takes {}, but is given {}",
                count(parameters.len(), "argument"),
                arguments.len()
            );
            return self.error(term.span(), message);
        }
        if hook.is_none() && &**name == "type" {
            return Ok((self.type_of_term(&arguments[0])?, ValueKind::Type));
        }
        let lower = |(index, (argument, kind)): (usize, (&Term, &ValueKind))| match builtin {
            Some(Builtin::Pure(Pure::FloatBits)) if index == 0 && is_float(argument) => self.float(argument),
            _ => self.expression(argument, *kind),
        };
        let mut values =
            arguments.iter().zip(parameters).enumerate().map(lower).collect::<Outcome<Vec<_>>>()?;
        let expr = match (hook, builtin) {
            (Some(index), _) => Expr::Hook(HookId(index as u16), values),
            (_, Some(Builtin::Pure(function))) => pure(function, values),
            (_, Some(query)) => Expr::Builtin(query, values),
            _ => values.remove(0),
        };
        Ok((expr, self.result_kind(name).unwrap_or(ValueKind::Reg)))
    }

    /// `type(term)`.
    fn type_of_term(&mut self, term: &Term) -> Outcome<Expr> {
        if self.result.is_some() && !matches!(term.kind(), Kind::Variable(_)) {
            return self.type_of_built(term);
        }
        match self.expression(term, ValueKind::Reg)? {
            Expr::Reg(place) => Ok(self.type_of(place)),
            _ => self.error(term.span(), "only a matched register has a known type"),
        }
    }
}
