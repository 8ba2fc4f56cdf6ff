//! Runs a matcher's program, which finds what trying its rules in order would.

use super::{Frame, whole_register};
use crate::Context;
use tinsel_tables::{Ask, ConditionId, FeatureId, Matcher, PatternId, Ty};

impl<'a> Context<'a> {
    /// The index of the first rule of `matcher` that matches in `frame`.
    pub(super) fn run_probes(&mut self, matcher: &'a Matcher, frame: Frame) -> Option<u16> {
        let (probes, mut at) = (matcher.program.probes(), 0);
        loop {
            let probe = probes.at(at);
            let register = |cx: &Self| whole_register(cx.operand_at(frame, probe.place()));
            let ty = |cx: &Self| register(cx).map_or(Ty::NONE, |reg| cx.ty(reg));
            let inst = |cx: &Self| cx.matches.inst(frame, probe.place().slot);
            // Macros, so that each kind of probe has branches of its own for the processor to learn.
            macro_rules! number {
                ($number:expr) => {
                    probes.pass(at, $number)
                };
            }
            macro_rules! truth {
                ($truth:expr) => {
                    ($truth == probe.wanted()).then_some(at + 1)
                };
            }
            let next = match probe.ask() {
                Ask::Accept => return Some(probe.value() as u16),
                Ask::Reject => return None,
                Ask::Jump => None,
                Ask::Type => register(self).and_then(|reg| probes.pass_word(at, self.ty(reg).raw() as u32)),
                Ask::Bank => {
                    register(self).and_then(|reg| probes.pass_word(at, self.function[reg].bank?.0.into()))
                }
                Ask::Definition => match register(self).and_then(|reg| self.definition(reg)) {
                    Some((def, answer)) => {
                        probes.pass_word(at, answer as u32).filter(|_| self.fold(def, frame, probe.target()))
                    }
                    None => None,
                },
                Ask::Constant => match register(self).and_then(|reg| self.constant_value(reg)) {
                    Some(value) => number!(value),
                    None => None,
                },
                Ask::Immediate => match self.operand_at(frame, probe.place()).and_then(|it| it.number()) {
                    Some(value) => number!(value),
                    None => None,
                },
                Ask::OperandCount => number!(self.function.operands(inst(self)).len() as i64),
                Ask::MemoryBits => number!(self.memory_bits(self.matches.root())),
                Ask::Uniform => probes.pass_word(at, self.runs_once_for_wave(self.matches.root()).into()),
                Ask::Bits => number!(ty(self).bits().into()),
                Ask::Alignment => number!(self.alignment(self.matches.root())),
                Ask::Ordering => number!(self.ordering(self.matches.root())),
                Ask::IsVector => truth!(ty(self).is_vector()),
                Ask::IsScalar => truth!(ty(self).is_scalar()),
                Ask::IsConstant => truth!(register(self).and_then(|reg| self.constant_value(reg)).is_some()),
                Ask::Same => truth!(self.are_same(frame, probe.place(), probe.other())),
                Ask::OneUse => truth!(register(self).is_some_and(|reg| self.function[reg].uses() == 1)),
                Ask::Flags => truth!((probe.value() & !self.function[inst(self)].flags.bits() == 0)),
                Ask::Chip => truth!(self.subtarget.holds(ConditionId(probe.value() as u16))),
                Ask::Feature => truth!(self.subtarget.has(FeatureId(probe.value() as u16))),
                Ask::Holds => {
                    let condition = &matcher.program.conditions[probe.value() as usize];
                    truth!((self.evaluate_further(condition, frame) != 0))
                }
                Ask::Pattern => {
                    let pattern = PatternId(probe.value() as u16);
                    self.match_pattern(pattern, frame, probe.place(), probe.target(), Self::run_probes)
                        .then_some(at + 1)
                }
            };
            at = next.unwrap_or(probe.otherwise());
        }
    }
}
