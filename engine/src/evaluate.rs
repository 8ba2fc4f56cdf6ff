//! Works out the expressions of rules.

use crate::matcher::Frame;
use crate::{Context, HookValue, Refusal};
use smallvec::SmallVec;
use tinsel_mir::{InstId, MemFlags, Operand, Reg, StackSlot};
use tinsel_tables::{Builtin, Expr, HookId, Place, Pure, Query, Ty};

impl Context<'_> {
    #[inline(always)]
    pub(crate) fn evaluate(&mut self, expr: &Expr, frame: Frame) -> i64 {
        match expr {
            Expr::Literal(value) => *value,
            Expr::Root => self.matches.root().into_raw(),
            _ => self.evaluate_further(expr, frame),
        }
    }

    #[inline]
    pub(crate) fn evaluate_type(&mut self, expr: &Expr, frame: Frame) -> Ty {
        if let Expr::TypeOf(place) = expr {
            self.type_at(frame, *place)
        } else {
            Ty::from_raw(self.evaluate(expr, frame))
        }
    }

    #[inline(always)]
    fn type_at(&self, frame: Frame, place: Place) -> Ty {
        self.register(frame, place).map_or(Ty::NONE, |reg| self.ty(reg))
    }

    #[inline(never)]
    pub(crate) fn evaluate_further(&mut self, expr: &Expr, frame: Frame) -> i64 {
        match expr {
            Expr::Literal(_) | Expr::Root => self.evaluate(expr, frame),
            Expr::TypeOf(place) => self.type_at(frame, *place).raw(),
            Expr::Builtin(Builtin::Pure(Pure::Bits), of) if let [Expr::TypeOf(place)] = of[..] => {
                self.type_at(frame, place).bits().into()
            }
            Expr::Builtin(Builtin::Query(Query::MemoryBits), of) if let [Expr::Root] = of[..] => {
                self.memory_bits(self.matches.root())
            }
            Expr::Builtin(Builtin::Query(query), of)
                if let [Expr::Reg(place)] = of[..]
                    && let Some(reg) = self.register(frame, place) =>
            {
                self.answer(*query, reg.into_raw(), 0)
            }
            Expr::Feature(feature) => self.subtarget.has(*feature).into(),
            Expr::ChipField(field) => self.tables[self.subtarget.chip()].fields[usize::from(*field)],
            Expr::Immediate(place) => match self.operand(frame, *place) {
                Some(Operand::Stack(StackSlot::Local(index))) => i64::from(*index),
                Some(Operand::Stack(StackSlot::Fixed(index))) => !i64::from(*index),
                operand => match operand.and_then(|operand| operand.number()) {
                    Some(number) => number,
                    None => self.misread("no number of at most 64 bits"),
                },
            },
            Expr::Constant(place) => {
                self.register(frame, *place).and_then(|reg| self.constant_value(reg)).unwrap_or(0)
            }
            Expr::Reg(place) => match self.register(frame, *place) {
                Some(reg) => reg.into_raw(),
                None => self.misread("no virtual register"),
            },
            Expr::Inst(slot) => self.matches.inst(frame, *slot).into_raw(),
            Expr::Argument => self.matches.argument,
            Expr::Binary(op, both) => {
                op.apply(self.evaluate(&both[0], frame), self.evaluate(&both[1], frame))
            }
            Expr::If(parts) => {
                let chosen = if self.evaluate(&parts[0], frame) != 0 { &parts[1] } else { &parts[2] };
                self.evaluate(chosen, frame)
            }
            Expr::Builtin(function, arguments) => {
                let first = self.evaluate(&arguments[0], frame);
                let second = arguments.get(1).map_or(0, |argument| self.evaluate(argument, frame));
                match function {
                    Builtin::Pure(function) => function.apply(&[first, second]),
                    Builtin::Query(_) if self.matches.refusal.is_some() => 0,
                    Builtin::Query(query) => self.answer(*query, first, second),
                }
            }
            Expr::Hook(hook, arguments) => self.call_hook(*hook, arguments, frame),
        }
    }

    #[inline(never)]
    fn call_hook(&mut self, hook: HookId, arguments: &[Expr], frame: Frame) -> i64 {
        let mut values = SmallVec::<[i64; 4]>::new();
        arguments.iter().for_each(|value| values.push(self.evaluate(value, frame)));
        let called = self.unless_refused(()).and_then(|()| self.engine.hook(hook)(self, &values));
        called.unwrap_or_else(|refusal| self.refuse(refusal))
    }

    #[cold]
    fn refuse(&mut self, refusal: Refusal) -> i64 {
        self.matches.refusal.get_or_insert(refusal);
        0
    }

    #[cold]
    #[inline(never)]
    fn misread(&mut self, what: &str) -> i64 {
        self.refuse(Refusal::new(format!("a rule reads an operand that is {what}")))
    }

    #[inline]
    pub(crate) fn alignment(&self, inst: InstId) -> i64 {
        self.function.memory(inst).first().map_or(1, |access| access.align() as i64)
    }

    #[inline]
    pub(crate) fn ordering(&self, inst: InstId) -> i64 {
        self.function.memory(inst).first().map_or(0, |access| access.ordering as i64)
    }

    #[inline]
    pub(crate) fn memory_bits(&self, inst: InstId) -> i64 {
        self.function.memory(inst).first().map_or(0, |access| access.ty.bits().into())
    }

    fn answer(&mut self, query: Query, first: i64, second: i64) -> i64 {
        let (reg, inst) = (Reg::from_raw(first), InstId::from_raw(first));
        let memory = || self.function.memory(inst).first();
        match query {
            Query::OneUse => (self.function[reg].uses() == 1).into(),
            Query::Unused => (self.function[reg].uses() == 0).into(),
            Query::IsConstant => self.constant_value(reg).is_some().into(),
            Query::IsUniform => self.function[reg].uniform.into(),
            Query::KnownZeros => self.known_bits(reg).zeros as i64,
            Query::SignBits => self.known_bits(reg).sign_bits.into(),
            Query::SameBlock => {
                (self.function[inst].block() == self.function[InstId::from_raw(second)].block()).into()
            }
            Query::MemoryBits => self.memory_bits(inst),
            Query::Alignment => self.alignment(inst),
            Query::Ordering => self.ordering(inst),
            Query::IsVolatile => {
                memory().is_none_or(|access| access.flags.contains(MemFlags::VOLATILE)).into()
            }
            Query::IsInvariant => {
                memory().is_some_and(|access| access.flags.contains(MemFlags::INVARIANT)).into()
            }
            Query::HasMemoryFlag => {
                memory().is_some_and(|access| i64::from(access.target_flags) & second != 0).into()
            }
        }
    }
}
