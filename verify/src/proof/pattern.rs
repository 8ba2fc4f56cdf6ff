//! What a rule has matched, with a variable for every input and number, and its conditions as a formula.

use super::Obstacle;
use super::builtins::{binary, pure};
use super::term::Term;
use super::word::Formula;
use crate::shape::depends_on_values;
use std::collections::HashMap;
use tinsel_engine::mir::{InstId, Operand, Reg};
use tinsel_engine::tables::{
    Builtin, Expr, Opcode, OperandKind, Place, Query, Question, Rule, Tables, Test, Traits, Ty, op,
};
use tinsel_engine::{Context, Match};
use tinsel_sim::Bits;

/// An operand of a matched instruction.
pub type Site = (InstId, usize);

/// A rule or an arm that has matched.
pub struct Frame<'c> {
    pub found: Match<'c>,
    pub slots: HashMap<u8, InstId>,
    /// The operand that an arm was applied to.
    subject: usize,
    /// The arm of each of its operand patterns.
    pub arms: Vec<Frame<'c>>,
}

impl<'c> Frame<'c> {
    /// Retraces `found`, the latest match, from `subject`.
    pub fn new(cx: &Context<'c>, found: Match<'c>, subject: Site) -> Option<Frame<'c>> {
        let mut frame = Frame { found, slots: [(0, subject.0)].into(), subject: subject.1, arms: Vec::new() };
        for test in &found.rule.tests {
            match *test {
                Test::Is(Question::Definition { of, into }, _) => {
                    let (inst, index) = frame.site(of);
                    frame.slots.insert(into, cx.function[cx.function.operands(inst)[index].reg()?].def()?);
                }
                Test::Pattern { at, call, .. } => {
                    frame.arms.push(Frame::new(cx, cx.arms_of(found).nth(call.into())?, frame.site(at))?);
                }
                _ => {}
            }
        }
        Some(frame)
    }

    pub fn site(&self, place: Place) -> Site {
        (self.slots[&place.slot], if place == Place::SUBJECT { self.subject } else { place.operand.into() })
    }

    /// The same with `new` wherever it has `old`.
    pub fn with(&self, old: &Rule, new: &'c Rule) -> Frame<'c> {
        let mut found = self.found;
        found.rule = if std::ptr::eq(found.rule, old) { new } else { found.rule };
        let arms = self.arms.iter().map(|arm| arm.with(old, new)).collect();
        Frame { found, slots: self.slots.clone(), subject: self.subject, arms }
    }

    /// This and every arm within it.
    pub fn all(&self) -> Vec<&Frame<'c>> {
        std::iter::once(self).chain(self.arms.iter().flat_map(Frame::all)).collect()
    }

    /// The matched instructions, in the order in which they run.
    pub fn instructions(&self, cx: &Context) -> Vec<InstId> {
        let frames = self.all();
        let is_matched = |inst: &InstId| frames.iter().any(|frame| frame.slots.values().any(|it| it == inst));
        cx.function.all_insts().filter(is_matched).collect()
    }
}

/// Where the pattern has a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    Constant(Reg),
    Immediate(Site),
}

/// Numbers that have one value for now.
pub type Pins = HashMap<Holder, i64>;

/// A matched constant or immediate.
#[derive(Clone, Copy)]
pub struct Number {
    pub holder: Holder,
    /// Its value, in 64 bits.
    pub value: Term,
    /// How many of those are its own. The rest repeat its sign.
    pub bits: u32,
    /// The values that a well-formed instruction can have there.
    pub range: (i64, i64),
}

/// What the engine may know of a register's bits: any answer that is true.
#[derive(Clone, Copy)]
pub struct Facts {
    pub zeros: Term,
    pub sign_bits: Term,
}

/// A match, for all values.
pub struct Pattern<'a, 'c> {
    pub cx: &'a mut Context<'c>,
    pub instructions: Vec<InstId>,
    pub numbers: Vec<Number>,
    pub facts: Vec<(Reg, Facts)>,
    /// That the rule's tests pass.
    pub matches: Term,
}

/// The values that operand `index` of a well-formed `opcode` can have, where its first operand is a `ty`.
pub fn valid_range(tables: &Tables, opcode: Opcode, index: usize, ty: Ty) -> (i64, i64) {
    match (opcode, tables.signature(opcode).operands.get(index).map(|operand| operand.kind)) {
        (op::G_SEXT_INREG | op::G_ASSERT_ZEXT | op::G_ASSERT_SEXT, _) => {
            (1, i64::from(ty.element_bits()) - 1)
        }
        (_, Some(OperandKind::Predicate)) if tables[opcode].traits.contains(Traits::FLOAT) => (0, 15),
        (_, Some(OperandKind::Predicate)) => (32, 41),
        (_, Some(OperandKind::Immediate { min, max })) => (min, max),
        _ => (i64::MIN, i64::MAX),
    }
}

pub fn number(value: i64) -> Term {
    Term::constant(value as u128, 64)
}

pub fn is_within(value: Term, (least, greatest): (i64, i64)) -> Term {
    let is_free = (least, greatest) == (i64::MIN, i64::MAX);
    if is_free { Term::truth(true) } else { !(value.less(number(least)) | number(greatest).less(value)) }
}

/// The value of type `ty` that has the 64 bits of `value`, cut or sign-extended, in each element.
pub fn splat(value: Term, ty: Ty) -> Bits<Formula> {
    let word = |at, size| if at == 0 { value.sext(size) } else { value.sign().fill(size) }.into();
    let (element, mut whole) = (Bits::from_fn(ty.element_bits(), word), Bits::default());
    (0..ty.lanes()).for_each(|_| whole.append(&element));
    whole
}

impl<'a, 'c> Pattern<'a, 'c> {
    pub fn new(cx: &'a mut Context<'c>, root: &Frame<'c>, pins: &Pins) -> Result<Pattern<'a, 'c>, Obstacle> {
        let instructions = root.instructions(cx);
        let mut pattern =
            Pattern { cx, instructions, numbers: vec![], facts: vec![], matches: Term::truth(true) };
        let frames = root.all();
        let tests =
            || frames.iter().flat_map(|&frame| frame.found.rule.tests.iter().map(move |test| (frame, test)));
        let mut pins = pins.clone();
        for (frame, test) in tests() {
            if let Test::Is(Question::Constant(place) | Question::Immediate(place), value) = *test {
                pins.insert(pattern.holder(frame.site(place)), value);
            }
        }
        for inst in pattern.instructions.clone() {
            let operands = pattern.cx.function.operands(inst).to_vec();
            for index in (0..operands.len()).filter(|&index| operands[index].number().is_some()) {
                pattern.add_number((inst, index), &pins);
            }
        }
        for (frame, test) in tests() {
            if let Test::IsConstant(place) | Test::Is(Question::Constant(place), _) = *test {
                pattern.add_number(frame.site(place), &pins);
            }
        }
        for (frame, test) in tests() {
            let holds = match *test {
                Test::Holds(ref condition) => pattern.evaluate(condition, frame)?.any(),
                // Two registers are the same only as equal constants.
                Test::Same(a, b) if pattern.holder(frame.site(a)) != pattern.holder(frame.site(b)) => {
                    pattern.add_number(frame.site(a), &pins).equals(pattern.add_number(frame.site(b), &pins))
                }
                _ => continue,
            };
            pattern.matches = pattern.matches & holds;
        }
        Ok(pattern)
    }

    /// That `other` matches too, which is `own` with other tests.
    pub fn also_matches(&mut self, own: &Frame<'c>, other: &Frame<'c>) -> Result<Term, Obstacle> {
        let mut all = Term::truth(true);
        for (own, other) in own.all().into_iter().zip(other.all()) {
            for test in other.found.rule.tests.iter().filter(|test| !own.found.rule.tests.contains(test)) {
                let Test::Holds(condition) = test else { return Ok(Term::truth(false)) };
                all = all & self.evaluate(condition, other)?.any();
            }
        }
        Ok(all)
    }

    pub fn operand(&self, (inst, index): Site) -> Operand {
        self.cx.function.operands(inst)[index]
    }

    fn holder(&self, site: Site) -> Holder {
        self.operand(site).reg().map_or(Holder::Immediate(site), Holder::Constant)
    }

    pub fn number_in(&self, holder: Holder) -> Option<Term> {
        self.numbers.iter().find(|number| number.holder == holder).map(|number| number.value)
    }

    fn add_number(&mut self, site: Site, pins: &Pins) -> Term {
        let holder = self.holder(site);
        if let Some(value) = self.number_in(holder) {
            return value;
        }
        let type_of = |operand: Operand| operand.reg().map_or(Ty::NONE, |reg| self.cx.ty(reg));
        let (first, opcode) = (type_of(self.operand((site.0, 0))), self.cx.function[site.0].opcode());
        let any = (i64::MIN, i64::MAX);
        let (bits, range) = match self.operand(site) {
            Operand::Reg { reg, .. } => (self.cx.ty(reg).bits(), any),
            Operand::Int { .. } | Operand::Float { .. } => (first.bits(), any),
            _ => (64, valid_range(self.cx.tables, opcode, site.1, first)),
        };
        let value =
            pins.get(&holder).map_or_else(|| Term::fresh(bits.min(64), false).sext(64), |&it| number(it));
        self.matches = self.matches & is_within(value, range);
        self.numbers.push(Number { holder, value, bits: bits.min(64), range });
        value
    }

    /// The value of `expr`, in 64 bits. The engine works out all that depends on no value.
    pub fn evaluate(&mut self, expr: &Expr, frame: &Frame<'c>) -> Result<Term, Obstacle> {
        if !depends_on_values(expr) {
            return Ok(number(self.cx.argument_of(frame.found, &Some(expr.clone())).unwrap_or(0)));
        }
        let unreadable =
            || Obstacle::Unsupported("it computes with something that is no matched number".into());
        Ok(match expr {
            Expr::Constant(place) | Expr::Immediate(place) => {
                self.number_in(self.holder(frame.site(*place))).ok_or_else(unreadable)?
            }
            Expr::Binary(op, both) => {
                binary(*op, self.evaluate(&both[0], frame)?, self.evaluate(&both[1], frame)?)
            }
            Expr::If(parts) => match self.evaluate(&parts[0], frame)?.any() {
                known if let Some(holds) = known.value() => {
                    self.evaluate(&parts[2 - holds as usize], frame)?
                }
                open => open.choose(self.evaluate(&parts[1], frame)?, self.evaluate(&parts[2], frame)?),
            },
            Expr::Builtin(Builtin::Pure(function), arguments) => {
                let values: Result<Vec<_>, _> =
                    arguments.iter().map(|each| self.evaluate(each, frame)).collect();
                pure(*function, &values?).ok_or(Obstacle::NeedsNumbers)?
            }
            Expr::Builtin(Builtin::Query(query @ (Query::KnownZeros | Query::SignBits)), of) => {
                let reg = self.evaluate(&of[0], frame)?.value().ok_or_else(unreadable)?;
                let facts = self.facts_of(Reg(reg as u32));
                if *query == Query::KnownZeros { facts.zeros } else { facts.sign_bits }
            }
            _ => return Err(Obstacle::Unsupported("it passes a matched number to a hook".into())),
        })
    }

    fn facts_of(&mut self, reg: Reg) -> Facts {
        let ty = self.cx.ty(reg);
        if ty.is_vector() || !(1..=64).contains(&ty.bits()) {
            return Facts { zeros: number(0), sign_bits: number(1) };
        }
        if let Some(known) = self.facts.iter().find(|known| known.0 == reg) {
            return known.1;
        }
        let zeros = Term::fresh(ty.bits(), false).then(Term::truth(true).fill(64 - ty.bits()));
        let facts = Facts { zeros, sign_bits: Term::fresh(7, false).zext(64) };
        self.matches = self.matches & is_within(facts.sign_bits, (1, ty.bits().into()));
        self.facts.push((reg, facts));
        facts
    }
}

impl Facts {
    /// That they are true of `word`. Of poison anything is.
    pub fn describe(self, word: Formula) -> Term {
        let (x, width) = (word.bits, word.bits.width());
        let unlike_sign = x ^ x.sign().fill(width);
        let is_signed = (1..width).fold(Term::truth(true), |all, from_top| {
            all & !(number(from_top.into()).below(self.sign_bits) & unlike_sign.bit(width - 1 - from_top))
        });
        word.poison.any() | is_signed & !(x & self.zeros.zext(width)).any()
    }
}
