//! Operators and built-in functions on values that are known.

use crate::ast::{Infix, Prefix};
use crate::description::Description;
use crate::diagnostics::{Fallible, Span};
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use tinsel_tables::semantics::Primitive;
use tinsel_tables::{BinaryOp, Builtin, InstFlags, Predicate, Pure, Ty, ValueKind};

pub fn builtin_named(name: &str) -> Option<Builtin> {
    static BY_NAME: LazyLock<FxHashMap<&str, Builtin>> =
        LazyLock::new(|| Builtin::all().map(|builtin| (builtin.declaration().name, builtin)).collect());
    BY_NAME.get(name).copied()
}

/// The predicate that rules spell `name`. An `f` in front picks the float one.
pub fn predicate_named(name: &str) -> Option<Predicate> {
    Predicate::integer(name).or_else(|| Predicate::float(name.strip_prefix('f').unwrap_or(name)))
}

/// The words that mean something without a definition.
pub fn reserved_words<'a>() -> impl Iterator<Item = &'a str> {
    let predicates = (0..=u8::MAX).filter_map(|number| Predicate(number).name());
    let others = ["chip", "const", "inherit", "scalar", "pointer", "vector", "legal", "lower"];
    predicates.chain(InstFlags::WORDS).chain(others).map(|word| word as &str)
}

pub fn is_reserved(name: &str) -> bool {
    reserved_words().any(|word| word == name)
}

/// The longest list that a range may become.
const MAX_RANGE: i64 = 1 << 16;

impl Description {
    /// The value of a condition, if it is known.
    pub fn truth(&self, condition: &Term) -> Fallible<Option<bool>> {
        match condition.kind() {
            Kind::Bool(value) => Ok(Some(*value)),
            kind if kind.is_value() && self.as_record(condition, "Feature").is_none() => {
                self.expected("a `bool`", condition)
            }
            _ => Ok(None),
        }
    }

    /// The elements of a list or a range.
    pub fn elements(&mut self, list: &Term) -> Fallible<Vec<Term>> {
        let all = match list.kind() {
            Kind::List(all) => all.clone(),
            Kind::Range(first, last, inclusive) => {
                let (first, last) = (self.int(first)?, self.int(last)?);
                if last.saturating_sub(first) > MAX_RANGE {
                    return self.error(
                        list.span(),
                        format!("a range of more than {MAX_RANGE} numbers cannot be a list"),
                    );
                }
                let numbers = (first..=last).filter(|&number| *inclusive || number != last);
                numbers.map(|number| Term::new(Kind::Int(number), list.span())).collect()
            }
            _ => return self.expected("a list", list),
        };
        self.spend(all.len(), list.span())?;
        Ok(all)
    }

    pub fn prefix(&self, op: Prefix, operand: Term) -> Fallible<Kind> {
        Ok(match (op, operand.kind()) {
            (Prefix::Once, _) => Kind::Once(operand),
            (Prefix::Negate, Kind::Int(value)) => Kind::Int(value.wrapping_neg()),
            (Prefix::Negate, Kind::Float(value)) => Kind::Float(-value),
            (Prefix::Negate, kind) if kind.is_value() => return self.expected("a number", &operand),
            (Prefix::Negate, _) => Kind::Negate(operand),
            (Prefix::Not, Kind::Int(value)) => Kind::Int(!value),
            (Prefix::Not, _) => self.truth(&operand)?.map_or(Kind::Not(operand), |value| Kind::Bool(!value)),
        })
    }

    pub fn infix(&mut self, op: Infix, left: Term, right: Term, span: Span) -> Fallible<Kind> {
        Ok(match op {
            Infix::Binary(op) => self.binary(op, left, right, span)?,
            Infix::In => self.contains(&right, &left)?.map_or(Kind::In(left, right), Kind::Bool),
            Infix::Range { inclusive } => Kind::Range(left, right, inclusive),
            Infix::Qualify => Kind::Qualified(left, right),
            Infix::And | Infix::Or | Infix::Paste => unreachable!("these do not evaluate both sides first"),
        })
    }

    fn binary(&mut self, op: BinaryOp, left: Term, right: Term, span: Span) -> Fallible<Kind> {
        use BinaryOp::*;
        let is_plain =
            |kind: &Kind| matches!(kind, Kind::Int(_) | Kind::Float(_) | Kind::Bool(_) | Kind::Str(_));
        Ok(match (left.kind(), op, right.kind()) {
            (_, Eq | Ne, _) => match self.equal(&left, &right)? {
                Some(equal) => Kind::Bool(equal == (op == Eq)),
                None => Kind::Binary(op, left, right),
            },
            (Kind::Int(_), Div | Rem, Kind::Int(0)) => return self.error(span, "this divides by zero"),
            (Kind::Int(a), Lt | Le | Gt | Ge, Kind::Int(b)) => Kind::Bool(op.apply(*a, *b) != 0),
            (Kind::Int(a), _, Kind::Int(b)) => Kind::Int(op.apply(*a, *b)),
            (Kind::Bool(a), And | Or | Xor, Kind::Bool(b)) => {
                Kind::Bool(op.apply((*a).into(), (*b).into()) != 0)
            }
            (Kind::Float(a), Add, Kind::Float(b)) => Kind::Float(a + b),
            (Kind::Float(a), Sub, Kind::Float(b)) => Kind::Float(a - b),
            (Kind::Float(a), Mul, Kind::Float(b)) => Kind::Float(a * b),
            (Kind::Float(a), Div, Kind::Float(b)) => Kind::Float(a / b),
            (Kind::List(_) | Kind::Range(..), Add, Kind::List(_) | Kind::Range(..)) => {
                Kind::List([self.elements(&left)?, self.elements(&right)?].concat())
            }
            (a, _, b) if is_plain(a) && is_plain(b) => {
                let (left, right) = (self.describe(&left), self.describe(&right));
                return self.error(span, format!("this operator does not take {left} and {right}"));
            }
            _ => Kind::Binary(op, left, right),
        })
    }

    /// Whether two terms are equal, if that is known. Names, strings and records compare by spelling.
    fn equal(&mut self, left: &Term, right: &Term) -> Fallible<Option<bool>> {
        let is_feature = |term: &Term| self.as_record(term, "Feature").is_some();
        Ok(Some(match (left.kind(), right.kind()) {
            (Kind::Unset, other) | (other, Kind::Unset) => matches!(other, Kind::Unset),
            (Kind::Int(a), Kind::Int(b)) => a == b,
            (Kind::Float(a), Kind::Float(b)) => a == b,
            (Kind::Bool(a), Kind::Bool(b)) => a == b,
            (Kind::Type(a), Kind::Type(b)) => a == b,
            (Kind::Variable(a), Kind::Variable(b)) if a == b => true,
            (Kind::Record(_) | Kind::Bool(_), Kind::Record(_) | Kind::Bool(_))
                if [left, right]
                    .iter()
                    .all(|term| is_feature(term) || matches!(term.kind(), Kind::Bool(_))) =>
            {
                return Ok(None);
            }
            (Kind::Record(a), Kind::Record(b)) => a == b || self[*a].namesake == Some(*b),
            (Kind::List(a), Kind::List(b)) => {
                self.spend(a.len(), left.span())?;
                let each =
                    a.iter().zip(b).map(|(a, b)| self.equal(a, b)).collect::<Fallible<Option<Vec<_>>>>()?;
                return Ok(each.map(|each| a.len() == b.len() && !each.contains(&false)));
            }
            (a, b) if a.is_spelled() && b.is_spelled() => {
                for term in [left, right] {
                    if let Kind::Name(name) = term.kind() {
                        self.compared.insert(name.clone(), term.span());
                    }
                }
                self.as_text(left) == self.as_text(right)
            }
            (a, b) if a.is_value() && b.is_value() => {
                let message = format!("this compares {} with {}", self.describe(left), self.describe(right));
                return self.error(right.span(), message);
            }
            _ => return Ok(None),
        }))
    }

    fn contains(&mut self, set: &Term, member: &Term) -> Fallible<Option<bool>> {
        match set.kind() {
            Kind::Range(first, last, inclusive) => Ok(match (first.kind(), member.kind(), last.kind()) {
                (Kind::Int(a), Kind::Int(x), Kind::Int(b)) => Some(a <= x && (x < b || *inclusive && x == b)),
                _ => None,
            }),
            Kind::List(all) => {
                self.spend(all.len(), set.span())?;
                let each = all.iter().map(|each| self.equal(member, each)).collect::<Fallible<Vec<_>>>()?;
                Ok(if each.contains(&Some(true)) {
                    Some(true)
                } else {
                    (!each.contains(&None)).then_some(false)
                })
            }
            kind if kind.is_value() => self.expected("a list or a range", set),
            _ => Ok(None),
        }
    }

    pub fn index(&mut self, base: Term, index: Term, span: Span) -> Fallible<Term> {
        let pick = |d: &Self, all: &[Term], position: &Term| match usize::try_from(d.int(position)?)
            .ok()
            .and_then(|i| all.get(i))
        {
            Some(element) => Ok(element.clone()),
            None => d.error(span, format!("a list of {} has no element {}", all.len(), d.int(position)?)),
        };
        match (base.kind(), index.kind()) {
            (Kind::List(all), Kind::Int(_)) => pick(self, all, &index),
            (Kind::List(all), Kind::Range(..)) => {
                let part = self
                    .elements(&index)?
                    .iter()
                    .map(|position| pick(self, all, position))
                    .collect::<Fallible<_>>()?;
                Ok(Term::new(Kind::List(part), span))
            }
            (Kind::Range(..), _) => {
                let list = Term::new(Kind::List(self.elements(&base)?), base.span());
                self.index(list, index, span)
            }
            _ => Ok(Term::new(Kind::Index(base, index), span)),
        }
    }

    /// A call of anything but a `fn`: its value where it is built in and its arguments are known.
    pub fn call_builtin(&mut self, name: Name, arguments: Vec<Term>, span: Span) -> Fallible<Term> {
        let kind = match (&*name, &arguments[..]) {
            ("len", [list]) => Kind::Int(self.elements(list)?.len() as i64),
            ("exists", [record]) => return self.existence(record, span),
            ("join", [list, separator]) => {
                let (all, separator) = (self.elements(list)?, self.text(separator)?);
                let texts = all.iter().map(|each| self.text(each)).collect::<Fallible<Vec<_>>>()?;
                self.spend(texts.iter().map(|text| text.len() + separator.len()).sum::<usize>() / 16, span)?;
                Kind::Str(texts.iter().map(Name::as_str).collect::<Vec<_>>().join(&separator).into())
            }
            _ => match self.apply_pure(&name, &arguments, span)? {
                Some(value) => value,
                None => {
                    self.effects += usize::from(Primitive::named(&name).is_some_and(Primitive::has_effect));
                    Kind::Call(name, arguments)
                }
            },
        };
        Ok(Term::new(kind, span))
    }

    /// The condition under which a chip has `record`.
    fn existence(&mut self, record: &Term, span: Span) -> Fallible<Term> {
        let Some(id) = self.any_record(record) else { return self.expected("a record", record) };
        let mut all = Vec::new();
        for index in 0..self[id].guards.len() {
            all.push(self.force_guard(id, index)?);
        }
        let both = |left, right| Term::new(Kind::And(left, right), span);
        Ok(all.into_iter().reduce(both).unwrap_or_else(|| Term::new(Kind::Bool(true), span)))
    }

    fn apply_pure(&self, name: &str, arguments: &[Term], span: Span) -> Fallible<Option<Kind>> {
        let Some(builtin @ Builtin::Pure(function)) = builtin_named(name) else { return Ok(None) };
        let declaration = builtin.declaration();
        let raw = |(argument, kind): (&Term, &ValueKind)| match (argument.kind(), kind) {
            (Kind::Int(value), ValueKind::Int) => Some(*value),
            (Kind::Float(value), ValueKind::Int) if function == Pure::FloatBits => {
                Some(value.to_bits() as i64)
            }
            (_, ValueKind::Type) => self.as_type(argument).map(Ty::raw),
            _ => None,
        };
        let known = arguments.iter().zip(declaration.parameters).map(raw).collect::<Option<Vec<_>>>();
        let Some(known) = known.filter(|_| arguments.len() == declaration.parameters.len()) else {
            return Ok(None);
        };
        let limit = match function {
            Pure::Scalar => Some((Ty::MAX_BITS, "bits")),
            Pure::Vector => Some((Ty::MAX_LANES, "lanes")),
            _ => None,
        };
        if let Some((most, what)) = limit.filter(|(most, _)| !(1..=i64::from(*most)).contains(&known[0])) {
            return self.error(span, format!("a type has 1 to {most} {what}, not {}", known[0]));
        }
        let value = function.apply(&known);
        Ok(Some(match declaration.result {
            ValueKind::Bool => Kind::Bool(value != 0),
            ValueKind::Type => Kind::Type(Ty::from_raw(value)),
            _ => Kind::Int(value),
        }))
    }
}
