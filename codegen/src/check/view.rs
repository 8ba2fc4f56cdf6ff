//! Runs tests, expressions and tries on an [`Input`], as the engine would on a real instruction.

use super::Checker;
use super::input::{Answer, Fact, Input, Open, Path, Property, UNIFORM};
use super::shapes::kind_in;
use crate::rules::Owner;
use std::hash::{Hash, Hasher};
use tinsel_tables::*;

const CONSTANT: i64 = op::G_CONSTANT.0 as i64;

/// What is known of the answer to a [`Question`].
#[derive(Clone, Copy)]
enum Asked {
    Is(i64),
    /// There is none, as for the value of what is no constant.
    Nothing,
    Open(Fact),
}

/// An input as one matcher sees it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub c: &'a Checker<'a>,
    pub input: &'a Input,
    /// The matcher's slots: slot `i + 1` holds what defines place `i`.
    pub slots: &'a [Place],
    /// What [`Place::SUBJECT`] means. Its user is in slot 0.
    pub subject: Option<Path>,
    /// Whether operands come from nowhere and flags are off, unless the input says otherwise.
    pub is_plain: bool,
    /// Whether a hook may return anything. Otherwise what it returns is unknown.
    pub guesses_hooks: bool,
    /// The `banks` action that has placed the root's registers.
    pub mapping: Option<&'a Action>,
    /// `$to`.
    pub argument: Option<i64>,
}

impl Checker<'_> {
    pub fn view<'a>(&'a self, input: &'a Input) -> View<'a> {
        let (subject, mapping, argument) = (None, None, None);
        View { c: self, input, slots: &[], subject, is_plain: false, guesses_hooks: false, mapping, argument }
    }
}

impl<'a> View<'a> {
    /// The view from the rules of `set`.
    pub fn of(self, set: RuleSetId) -> View<'a> {
        View { slots: self.c.slots(Owner::Opcode(set, self.input.opcode)), subject: None, ..self }
    }

    /// The first rule of `set` that matches: its index and itself.
    pub fn find(self, set: RuleSetId) -> Answer<Option<(usize, &'a Rule)>> {
        let Some(matcher) = self.c.matcher(Owner::Opcode(set, self.input.opcode)) else { return Ok(None) };
        Ok(self.of(set).walk(&matcher.trie)?.map(|index| (index, matcher.rules[index].get())))
    }

    /// The view from the arms of an operand pattern.
    pub fn within(&self, pattern: PatternId, at: Place) -> Answer<View<'a>> {
        Ok(View { slots: self.c.slots(Owner::Pattern(pattern)), subject: Some(self.path(at)?), ..*self })
    }

    /// The first arm of an operand pattern that matches, with its view.
    pub fn find_arm(&self, pattern: PatternId, at: Place) -> Answer<Option<(View<'a>, usize, &'a Rule)>> {
        let (matcher, inner) = (self.c.t[pattern].matcher.get(), self.within(pattern, at)?);
        Ok(inner.walk(&matcher.trie)?.map(|index| (inner, index, matcher.rules[index].get())))
    }

    fn walk(&self, node: &Node) -> Answer<Option<usize>> {
        match node {
            Node::Accept(rule) => Ok(Some((*rule).into())),
            Node::Check(test, then) if self.passes(test)? => self.walk(then),
            Node::Check(..) => Ok(None),
            Node::First(choices) => {
                choices.iter().find_map(|choice| self.walk(choice).transpose()).transpose()
            }
            Node::Switch(question, cases) => {
                let asked = self.ask(*question)?;
                for (answer, then) in cases {
                    if self.has_answer(asked, *answer)? {
                        return self.walk(then);
                    }
                }
                Ok(None)
            }
        }
    }

    pub fn matches<'t>(&self, tests: impl IntoIterator<Item = &'t Test>) -> Answer<bool> {
        for test in tests {
            if !self.passes(test)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn inst(&self, slot: u8) -> Answer<Path> {
        match slot.checked_sub(1) {
            Some(index) => self.path(self.slots[usize::from(index)]),
            None => Ok(self.subject.map_or(Path::ROOT, Path::user)),
        }
    }

    #[inline]
    pub fn path(&self, place: Place) -> Answer<Path> {
        match self.subject {
            Some(subject) if place == Place::SUBJECT => Ok(subject),
            _ => self.operand(self.inst(place.slot)?, place.operand.into()),
        }
    }

    /// An inner instruction's result, and a constant's value, go by the path of the operand that reads them.
    pub fn operand(&self, inst: Path, index: usize) -> Answer<Path> {
        match (inst != Path::ROOT).then(|| self.input.definition(inst)).flatten() {
            Some((op::G_CONSTANT | op::G_FCONSTANT, _)) => Ok(inst),
            Some((_, result)) if result == index => Ok(inst),
            _ => inst.operand(index),
        }
    }

    fn is_optional(&self, fact: Fact, value: i64) -> Answer<bool> {
        if self.is_plain { Ok(self.input.known(fact) == Some(value)) } else { self.input.is(fact, value) }
    }

    fn flag(&self, fact: Fact) -> Answer<bool> {
        Ok(if self.is_plain { self.input.known(fact) == Some(1) } else { self.input.value(fact)? == 1 })
    }

    /// The register that holds the constant in `path`, if there is one.
    pub fn constant(&self, path: Path) -> Answer<Option<Path>> {
        match self.input.definition(path) {
            _ if path.user() == Path::ROOT && path.index() < self.results(Path::ROOT)? => Err(Open::Unknown),
            Some((op::G_CONSTANT | op::G_FCONSTANT, _)) => Ok(Some(path)),
            Some((op::COPY, _)) => self.constant(path.operand(1)?),
            _ => Ok(self.is_optional((path, Property::Definition), CONSTANT)?.then_some(path)),
        }
    }

    fn ask(&self, question: Question) -> Answer<Asked> {
        let fact = |path, property| {
            let fact = (path, property);
            self.input.known(fact).map_or(Asked::Open(fact), Asked::Is)
        };
        Ok(match question {
            Question::Definition { of, .. } => match fact(self.path(of)?, Property::Definition) {
                Asked::Open(_) if self.is_plain => Asked::Nothing,
                asked => asked,
            },
            Question::OperandCount(slot) => fact(self.inst(slot)?, Property::OperandCount),
            Question::Type(place) if self.mapping.is_some() => Asked::Is(self.ty(self.path(place)?)?.raw()),
            Question::Type(place) => match self.type_source(self.path(place)?)? {
                Ok(path) => fact(path, Property::Type),
                Err(fixed) => Asked::Is(fixed.raw()),
            },
            Question::Bank(place) => Asked::Is(self.bank(self.path(place)?)?.0.into()),
            Question::Immediate(place) => fact(self.path(place)?, Property::Number),
            Question::Constant(place) => {
                self.constant(self.path(place)?)?.map_or(Asked::Nothing, |path| fact(path, Property::Number))
            }
            Question::MemoryBits => Asked::Is(self.query(Query::MemoryBits, &[Expr::Root])?),
            Question::Uniform => Asked::Is(self.input.value(UNIFORM)?),
        })
    }

    #[inline]
    fn has_answer(&self, asked: Asked, answer: i64) -> Answer<bool> {
        match asked {
            Asked::Is(known) => Ok(known == answer),
            Asked::Nothing => Ok(false),
            Asked::Open(fact) if self.input.excluded.contains(&(fact, answer)) => Ok(false),
            Asked::Open(fact) => Err(Open::Whether(fact, answer)),
        }
    }

    pub fn passes(&self, test: &Test) -> Answer<bool> {
        match test {
            Test::Is(question, answer) => self.has_answer(self.ask(*question)?, *answer),
            Test::IsConstant(place) => Ok(self.constant(self.path(*place)?)?.is_some()),
            Test::Same(a, b) => {
                let (a, b) = (self.path(*a)?, self.path(*b)?);
                Ok(a == b || self.flag((a.min(b), Property::SameAs(a.max(b))))?)
            }
            Test::OneUse(place) => self.flag((self.path(*place)?, Property::OneUse)),
            Test::Flags(slot, flags) => self.flag((self.inst(*slot)?, Property::Flags(flags.bits()))),
            Test::Chip(condition) => self.c.chips.meet(self.input.chips, *condition),
            Test::Holds(condition) => Ok(self.value(condition)? != 0),
            Test::Pattern { pattern, .. } if self.c.takes_anything[pattern.index()] => Ok(true),
            Test::Pattern { pattern, at, .. } => Ok(self.find_arm(*pattern, *at)?.is_some()),
        }
    }

    /// The path whose fact gives the type of `path`, or else the type that a signature fixes.
    pub fn type_source(&self, path: Path) -> Answer<Result<Path, Ty>> {
        let inst = path.user();
        let layout = self.layout(inst)?;
        let kind = kind_in(layout, path.index())?;
        let definition = if inst == Path::ROOT { None } else { self.input.definition(inst) };
        match kind {
            OperandKind::Typed(ty) | OperandKind::Register { ty, .. } => Ok(Err(ty.shape())),
            _ if definition == Some((op::COPY, 0)) => self.type_source(inst),
            OperandKind::Variable(variable) => {
                let is_alike = |index: &usize| matches!(kind_in(layout, *index), Ok(OperandKind::Variable(it)) if it == variable);
                if definition.is_some_and(|(_, read)| is_alike(&read)) {
                    return self.type_source(inst);
                }
                inst.operand((0..path.index()).find(is_alike).unwrap_or(path.index())).map(Ok)
            }
            _ => Ok(Ok(path)),
        }
    }

    pub fn ty(&self, path: Path) -> Answer<Ty> {
        let ty = match self.type_source(path)? {
            Ok(source) => Ty::from_raw(self.input.value((source, Property::Type))?),
            Err(fixed) => fixed,
        };
        let is_placed = ty == Ty::S1 && self.mapping.is_some() && path.user() == Path::ROOT;
        Ok(if is_placed { self.c.t[self.bank(path)?].booleans.unwrap_or(ty) } else { ty })
    }

    pub fn bank(&self, path: Path) -> Answer<BankId> {
        let Some(Action::Map { results, inputs }) = self.mapping.filter(|_| path.user() == Path::ROOT) else {
            return Ok(BankId(self.input.value((path, Property::Bank))? as u8));
        };
        let (banks, position) = match self.results(Path::ROOT)? {
            count if path.index() < count => (results, path.index()),
            count => {
                (inputs, (count..path.index()).filter(|&index| self.is_register(Path::ROOT, index)).count())
            }
        };
        banks.get(position).or(banks.last()).copied().ok_or(Open::Unknown)
    }

    pub fn value(&self, expr: &Expr) -> Answer<i64> {
        match expr {
            Expr::Literal(value) => Ok(*value),
            Expr::Feature(feature) => self.c.chips.have(self.input.chips, *feature).map(i64::from),
            Expr::ChipField(field) => self.c.chips.field(self.input.chips, usize::from(*field)),
            Expr::Immediate(place) => self.input.value((self.path(*place)?, Property::Number)),
            Expr::Constant(place) => {
                self.input.value((self.constant(self.path(*place)?)?.ok_or(Open::Unknown)?, Property::Number))
            }
            Expr::TypeOf(place) => Ok(self.ty(self.path(*place)?)?.raw()),
            Expr::Argument => self.argument.ok_or(Open::Unknown),
            Expr::Reg(_) | Expr::Inst(_) | Expr::Root => Err(Open::Unknown),
            Expr::Binary(op @ (BinaryOp::Ge | BinaryOp::Lt), both)
                if let Expr::Builtin(Builtin::Query(Query::Alignment), access) = &both[0] =>
            {
                let is_aligned =
                    self.input.is_aligned(self.subject_of(&access[0])?, self.value(&both[1])?)?;
                Ok((is_aligned == (*op == BinaryOp::Ge)).into())
            }
            Expr::Binary(op, both) => {
                let side =
                    |expr: &Expr| if let Expr::Literal(value) = expr { Ok(*value) } else { self.value(expr) };
                Ok(op.apply(side(&both[0])?, side(&both[1])?))
            }
            Expr::If(parts) => self.value(&parts[if self.value(&parts[0])? != 0 { 1 } else { 2 }]),
            Expr::Builtin(Builtin::Pure(function), arguments) => {
                let second = arguments.get(1).map_or(Ok(0), |second| self.value(second))?;
                Ok(function.apply(&[self.value(&arguments[0])?, second]))
            }
            Expr::Builtin(Builtin::Query(query), arguments) => self.query(*query, arguments),
            Expr::Hook(hook, arguments) if self.guesses_hooks => {
                let mut hasher = rustc_hash::FxHasher::default();
                for argument in arguments {
                    match self.subject_of(argument) {
                        Ok(path) => path.hash(&mut hasher),
                        Err(_) => self.value(argument)?.hash(&mut hasher),
                    }
                }
                self.input.value((Path::ROOT, Property::Hook(*hook, hasher.finish())))
            }
            Expr::Hook(..) => Err(Open::Unknown),
        }
    }

    fn subject_of(&self, expr: &Expr) -> Answer<Path> {
        match *expr {
            Expr::Reg(place) => self.path(place),
            Expr::Inst(slot) => self.inst(slot),
            Expr::Root => Ok(Path::ROOT),
            _ => Err(Open::Unknown),
        }
    }

    fn query(&self, query: Query, arguments: &[Expr]) -> Answer<i64> {
        let path = self.subject_of(&arguments[0])?;
        let fact = |property| self.input.value((path, property));
        match query {
            Query::OneUse => self.flag((path, Property::OneUse)).map(i64::from),
            Query::Unused => self.flag((path, Property::Unused)).map(i64::from),
            Query::IsConstant => Ok(self.constant(path)?.is_some().into()),
            Query::IsUniform => fact(Property::IsUniform),
            Query::SameBlock => Ok(1),
            Query::MemoryBits => fact(Property::MemoryBits),
            Query::Alignment => fact(Property::Alignment),
            Query::Ordering => fact(Property::Ordering),
            Query::IsVolatile => fact(Property::Volatile),
            Query::IsInvariant => fact(Property::Invariant),
            Query::HasMemoryFlag => fact(Property::MemoryFlag(self.value(&arguments[1])?)),
            Query::KnownZeros | Query::SignBits => {
                let bits = self.ty(path)?.bits();
                let (zeros, magnitude) = match self.input.definition(path) {
                    _ if bits > 64 || !self.ty(path)?.is_scalar() => return Err(Open::Unknown),
                    Some((op::G_CONSTANT | op::G_FCONSTANT, _)) => {
                        let value = fact(Property::Number)?;
                        (!zero_extend(value, bits), 64 - (value ^ value >> 63).leading_zeros())
                    }
                    Some(_) => return Err(Open::Unknown),
                    None => {
                        let low = match self.input.known((path, Property::LowBits)) {
                            None if self.is_plain => bits,
                            _ => fact(Property::LowBits)? as u32,
                        };
                        (!zero_extend(-1, low), low)
                    }
                };
                Ok(if query == Query::KnownZeros {
                    zeros
                } else {
                    bits.saturating_sub(magnitude).max(1).into()
                })
            }
        }
    }

    /// The number that `arg` of `rule` gives.
    pub fn number(&self, rule: &Rule, arg: &Arg) -> Answer<i64> {
        match arg {
            Arg::Number(expr) => self.value(expr),
            Arg::Matched(place) => {
                let path = self.path(*place)?;
                match self.kind(path.user(), path.index())? {
                    OperandKind::Any | OperandKind::Block => Err(Open::Unknown),
                    _ if self.is_register(path.user(), path.index()) => self.value(&Expr::Constant(*place)),
                    _ => self.value(&Expr::Immediate(*place)),
                }
            }
            Arg::Output { call, index } => {
                let (pattern, at) = called(rule, *call).ok_or(Open::Unknown)?;
                match self.find_arm(pattern, at)? {
                    Some((inner, _, arm @ Rule { action: Action::Rewrite(rewrite), .. })) => {
                        inner.number(arm, &rewrite.values[usize::from(*index)])
                    }
                    _ => Err(Open::Unknown),
                }
            }
            _ => Err(Open::Unknown),
        }
    }
}

/// The operand pattern of call number `wanted`, and its operand.
pub fn called(rule: &Rule, wanted: u8) -> Option<(PatternId, Place)> {
    rule.tests.iter().find_map(|test| match *test {
        Test::Pattern { pattern, at, call } if call == wanted => Some((pattern, at)),
        _ => None,
    })
}
