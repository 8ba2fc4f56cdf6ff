//! Turns what the grammar matched into expressions and templates.

use crate::ast::*;
use crate::diagnostics::{Diagnostic, Fallible, Reported, Reporter, Span};
use crate::parse::{Pair, Syntax, next, optional};
use crate::term::{Kind, Name, Term};
use pest::iterators::Pairs;
use std::iter::Peekable;
use std::sync::Arc;
use tinsel_tables::BinaryOp;

/// The most operands and operators that may follow each other without brackets.
const MAX_RUN: usize = 1000;

const PREFIX_POWER: u8 = 11;
const QUALIFY_POWER: u8 = 12;

/// Reads the parts of one statement, which starts at `offset`.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub file: u16,
    pub offset: u32,
    pub reporter: &'a Reporter,
}

type Run<'a> = Peekable<Pairs<'a, Syntax>>;

fn node(form: Form, span: Span) -> Expr {
    Arc::new(Node { form, span })
}

fn literal(kind: Kind, span: Span) -> Form {
    Form::Literal(Term::new(kind, span))
}

/// An operator and how tightly it binds. Among type patterns, `|` is the loosest.
fn infix(spelling: &str, in_type_pattern: bool) -> (Infix, u8) {
    let binary = |op, power| (Infix::Binary(op), power);
    match spelling {
        "#" => (Infix::Paste, 13),
        ":" => (Infix::Qualify, QUALIFY_POWER),
        "*" => binary(BinaryOp::Mul, 10),
        "/" => binary(BinaryOp::Div, 10),
        "%" => binary(BinaryOp::Rem, 10),
        "+" => binary(BinaryOp::Add, 9),
        "-" => binary(BinaryOp::Sub, 9),
        "<<" => binary(BinaryOp::Shl, 8),
        ">>" => binary(BinaryOp::Shr, 8),
        "&" => binary(BinaryOp::And, 7),
        "^" => binary(BinaryOp::Xor, 6),
        "|" => binary(BinaryOp::Or, if in_type_pattern { 1 } else { 5 }),
        ".." | "..=" => (Infix::Range { inclusive: spelling == "..=" }, 4),
        "==" => binary(BinaryOp::Eq, 3),
        "!=" => binary(BinaryOp::Ne, 3),
        "<" => binary(BinaryOp::Lt, 3),
        "<=" => binary(BinaryOp::Le, 3),
        ">" => binary(BinaryOp::Gt, 3),
        ">=" => binary(BinaryOp::Ge, 3),
        "in" => (Infix::In, 3),
        "&&" => (Infix::And, 2),
        _ => (Infix::Or, 1),
    }
}

impl Reader<'_> {
    pub fn error(self, span: Span, message: impl Into<String>) -> Reported {
        self.reporter.report(Diagnostic::new(span, message))
    }

    pub fn span(self, pair: &Pair) -> Span {
        let span = pair.as_span();
        Span {
            file: self.file,
            start: self.offset + span.start() as u32,
            end: self.offset + span.end() as u32,
        }
    }

    pub fn word(self, pair: &Pair) -> Word {
        Word { name: pair.as_str().into(), span: self.span(pair) }
    }

    /// Words of which no two may be the same.
    pub fn distinct(self, parts: Pairs<Syntax>) -> Fallible<Vec<Word>> {
        let words: Vec<_> = parts.map(|part| self.word(&part)).collect();
        self.check_distinct(words.iter())?;
        Ok(words)
    }

    fn check_distinct<'w>(self, mut words: impl Iterator<Item = &'w Word>) -> Fallible<()> {
        let mut seen = rustc_hash::FxHashSet::default();
        match words.find(|word| &*word.name != "_" && !seen.insert(&word.name)) {
            Some(word) => Err(self.error(word.span, format!("`{}` is named twice", word.name))),
            None => Ok(()),
        }
    }

    pub fn string(pair: &Pair) -> Name {
        let quoted = pair.as_str();
        let pieces: Vec<_> =
            quoted[1..quoted.len() - 1].split("\\\\").map(|p| p.replace("\\\"", "\"")).collect();
        pieces.join("\\").into()
    }

    pub fn binder(self, pair: Pair) -> Binder {
        if !pair.as_str().starts_with('[') {
            return Binder::One(pair.as_str().into());
        }
        let span = self.span(&pair);
        Binder::Each(pair.into_inner().map(|part| self.binder(part)).collect(), span)
    }

    pub fn guard(self, parts: &mut Pairs<Syntax>) -> Fallible<Option<Expr>> {
        optional(parts, Syntax::guard).map(|guard| self.value(next(&mut guard.into_inner()))).transpose()
    }

    pub fn name(self, parts: &mut Pairs<Syntax>) -> Fallible<Option<Expr>> {
        optional(parts, Syntax::name).map(|name| self.pasted(name)).transpose()
    }

    /// The name of a definition: always a [`Form::Paste`], if only of one piece.
    pub fn pasted(self, pair: Pair) -> Fallible<Expr> {
        let span = self.span(&pair);
        let (mut run, mut pieces) = (self.run(pair)?, Vec::new());
        while run.peek().is_some() {
            pieces.push(self.operand(&mut run)?);
        }
        Ok(node(Form::Paste(pieces), span))
    }

    pub fn template(self, pair: Pair) -> Fallible<Template> {
        let parts = &mut pair.into_inner();
        let parents = std::iter::from_fn(|| optional(parts, Syntax::parent)).map(|parent| {
            let mut parts = parent.into_inner();
            Ok(Parent { name: self.word(&next(&mut parts)), arguments: self.arguments(parts)? })
        });
        let parents = parents.collect::<Fallible<_>>()?;
        let guard = self.guard(parts)?;
        let fields: Vec<_> = parts.map(|part| self.field(part)).collect::<Fallible<_>>()?;
        self.check_distinct(fields.iter().map(|field| &field.name))?;
        Ok(Template { parameters: Vec::new(), parents, guard, fields })
    }

    pub fn parameters(self, parts: &mut Pairs<Syntax>) -> Fallible<Vec<Arc<Field>>> {
        let all = optional(parts, Syntax::parameters).into_iter().flat_map(Pair::into_inner);
        let parameters: Vec<_> = all.map(|part| self.field(part)).collect::<Fallible<_>>()?;
        self.check_distinct(parameters.iter().map(|parameter| &parameter.name))?;
        Ok(parameters)
    }

    pub fn field(self, pair: Pair) -> Fallible<Arc<Field>> {
        let parts = &mut pair.into_inner();
        let ty = optional(parts, Syntax::field_type).map(|part| self.field_type(part));
        let name = self.word(&next(parts));
        Ok(Arc::new(Field { ty, name, value: parts.next().map(|part| self.value(part)).transpose()? }))
    }

    fn field_type(self, pair: Pair) -> Arc<FieldType> {
        let inner = next(&mut pair.into_inner());
        Arc::new(match (inner.as_rule(), inner.as_str()) {
            (Syntax::field_type, _) => FieldType::List(self.field_type(inner)),
            (_, "bool") => FieldType::Bool,
            (_, "int") => FieldType::Int,
            (_, "string") => FieldType::String,
            (_, "type") => FieldType::Type,
            (_, "code") => FieldType::Code,
            _ => FieldType::Record(self.word(&inner)),
        })
    }

    fn arguments(self, mut parts: Pairs<Syntax>) -> Fallible<Vec<Argument>> {
        let mut arguments = Vec::new();
        while let Some(part) = parts.next() {
            arguments.push(match part.as_rule() {
                Syntax::label => Argument {
                    name: Some(self.word(&next(&mut part.into_inner()))),
                    value: self.value(next(&mut parts))?,
                },
                _ => Argument { name: None, value: self.value(part)? },
            });
        }
        self.check_distinct(arguments.iter().filter_map(|argument| argument.name.as_ref()))?;
        Ok(arguments)
    }

    pub fn values(self, parts: &mut Pairs<Syntax>) -> Fallible<Vec<Expr>> {
        parts.map(|part| self.value(part)).collect()
    }

    pub fn value(self, pair: Pair) -> Fallible<Expr> {
        match pair.as_rule() {
            Syntax::block => self.primary(pair),
            _ => self.operators(&mut self.run(pair)?, 0, false),
        }
    }

    pub fn type_pattern(self, pair: Pair) -> Fallible<Expr> {
        self.operators(&mut self.run(pair)?, 0, true)
    }

    fn run(self, pair: Pair) -> Fallible<Run> {
        let (span, parts) = (self.span(&pair), pair.into_inner());
        if parts.len() > MAX_RUN {
            let message = format!("this value has more than {MAX_RUN} operands and operators in a row");
            return Err(self.error(Span { end: span.start + 1, ..span }, message));
        }
        Ok(parts.peekable())
    }

    /// Pratt's loop: an operand, and the operators after it that bind at least as tightly as `least`.
    fn operators(self, run: &mut Run, least: u8, in_type_pattern: bool) -> Fallible<Expr> {
        let mut left = match run.next_if(|part| part.as_rule() == Syntax::prefix) {
            Some(prefix) => {
                let operand = self.operators(run, PREFIX_POWER, in_type_pattern)?;
                let op = match prefix.as_str() {
                    "-" => Prefix::Negate,
                    "!" => Prefix::Not,
                    _ => Prefix::Once,
                };
                let span = self.span(&prefix).to(operand.span);
                node(Form::Prefix(op, operand), span)
            }
            None => self.operand(run)?,
        };
        while let Some((op, power)) = run.peek().map(|part| infix(part.as_str(), in_type_pattern)) {
            if power < least {
                break;
            }
            run.next();
            let right = self.operators(run, power + u8::from(power != QUALIFY_POWER), in_type_pattern)?;
            let span = left.span.to(right.span);
            let form = match (op, &left.form) {
                (Infix::Paste, Form::Paste(pieces)) => {
                    Form::Paste(pieces.iter().cloned().chain([right]).collect())
                }
                (Infix::Paste, _) => Form::Paste(vec![left, right]),
                _ => Form::Infix(op, left, right),
            };
            left = node(form, span);
        }
        Ok(left)
    }

    /// A primary and what follows it without a space.
    fn operand(self, run: &mut Run) -> Fallible<Expr> {
        let mut base = self.primary(run.next().expect("the grammar has an operand here"))?;
        let is_postfix = |part: &Pair| {
            matches!(part.as_rule(), Syntax::instance | Syntax::member | Syntax::call | Syntax::index)
        };
        while let Some(part) = run.next_if(is_postfix) {
            let own = self.span(&part);
            let span = base.span.to(own);
            let form = match (part.as_rule(), &base.form) {
                (Syntax::instance, Form::Name(name)) => {
                    let name = Word { name: name.clone(), span: base.span };
                    Form::Instance(Parent { name, arguments: self.arguments(part.into_inner())? })
                }
                (Syntax::instance, _) => return Err(self.error(span, "only a class takes arguments in `<>`")),
                (Syntax::member, _) => match (&part.as_str()[1..], Span { start: own.start + 1, ..own }) {
                    (name, _) if let Ok(index) = name.parse() => Form::Result(base, index),
                    (name, span) => Form::Field(base, Word { name: name.into(), span }),
                },
                (Syntax::call, _) => Form::Call(base, self.values(&mut part.into_inner())?),
                _ => Form::Index(base, self.value(next(&mut part.into_inner()))?),
            };
            base = node(form, span);
        }
        Ok(base)
    }

    fn primary(self, pair: Pair) -> Fallible<Expr> {
        let (span, text) = (self.span(&pair), pair.as_str());
        let form = match pair.as_rule() {
            Syntax::word => match text {
                "true" | "false" => literal(Kind::Bool(text == "true"), span),
                "_" => literal(Kind::Wildcard, span),
                _ => Form::Name(text.into()),
            },
            Syntax::variable => literal(Kind::Variable(text[1..].into()), span),
            Syntax::number => literal(self.number(text, span)?, span),
            Syntax::string => literal(Kind::Str(Self::string(&pair)), span),
            Syntax::unset => literal(Kind::Unset, span),
            Syntax::round => {
                let mut parts = pair.into_inner();
                Form::Round(self.value(next(&mut parts))?, self.arguments(parts)?)
            }
            Syntax::vector => {
                let parts = &mut pair.into_inner();
                Form::Vector(self.value(next(parts))?, self.value(next(parts))?)
            }
            Syntax::list => match self.list(pair.into_inner())? {
                Form::List(all) if all.is_empty() => literal(Kind::List(Vec::new()), span),
                list => list,
            },
            Syntax::block => self.block(pair.into_inner())?,
            Syntax::conditional => return self.conditional(&mut self.run(pair)?, span),
            _ => return Err(self.error(span, "expected a name")),
        };
        Ok(node(form, span))
    }

    fn number(self, text: &str, span: Span) -> Fallible<Kind> {
        let plain = text.replace('_', "");
        let (digits, radix) = match plain.split_at_checked(2) {
            Some(("0x", digits)) => (digits, 16),
            Some(("0b", digits)) => (digits, 2),
            Some(("0o", digits)) => (digits, 8),
            _ => (&*plain, 10),
        };
        match u64::from_str_radix(digits, radix) {
            Ok(value) => Ok(Kind::Int(value as i64)),
            Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow && !text.contains('.') => {
                Err(self.error(span, "this number has more than 64 bits"))
            }
            // What is no number, such as `32_e64`, may still be pasted.
            Err(_) if text.contains("_e") => Ok(Kind::Name(text.into())),
            Err(_) => Ok(plain.parse().map_or_else(|_| Kind::Name(text.into()), Kind::Float)),
        }
    }

    fn list(self, mut parts: Pairs<Syntax>) -> Fallible<Form> {
        let Some(mapped) = parts.clone().next_back().filter(|last| last.as_rule() == Syntax::mapped) else {
            return Ok(Form::List(self.values(&mut parts)?));
        };
        let (element, parts) = (self.value(next(&mut parts))?, &mut mapped.into_inner());
        let (binder, list) = (self.binder(next(parts)), self.value(next(parts))?);
        Ok(Form::Comprehension { element, binder, list, filter: self.guard(parts)? })
    }

    fn conditional(self, run: &mut Run, span: Span) -> Fallible<Expr> {
        let first = self.value(run.next().expect("the grammar has a condition or a block here"))?;
        let Some(then) = run.next() else { return Ok(first) };
        let then = self.value(then)?;
        let otherwise = run.peek().is_some().then(|| self.conditional(run, span)).transpose()?;
        Ok(node(Form::If(first, then, otherwise), span))
    }

    fn block(self, mut all: Pairs<Syntax>) -> Fallible<Form> {
        let mut steps = Vec::new();
        while let Some(step) = all.next() {
            let (syntax, parts) = (step.as_rule(), &mut step.into_inner());
            if syntax == Syntax::local {
                steps.push(Step::Let(self.binder(next(parts)), self.value(next(parts))?));
                continue;
            }
            let first = self.value(next(parts))?;
            let assigned = optional(parts, Syntax::value).map(|part| self.value(part)).transpose()?;
            let (is_closed, is_last) = (parts.next().is_some(), all.is_empty());
            let last = assigned.as_ref().unwrap_or(&first);
            if !is_closed && !is_last && !matches!(last.form, Form::If(..) | Form::Block(..)) {
                return Err(self.error(last.span, "expected `;` after this"));
            }
            steps.push(match assigned {
                Some(value) => Step::Assign(first, value),
                None if is_last && !is_closed => return Ok(Form::Block(steps, Some(first))),
                None => Step::Do(first),
            });
        }
        Ok(Form::Block(steps, None))
    }
}
