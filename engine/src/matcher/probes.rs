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
            // Each kind of probe has a branch of its own. Were the next position worked out without one, the
            // processor could not run ahead of the answer.
            macro_rules! follow {
                ($next:expr) => {
                    if let Some(next) = $next {
                        at = next;
                        continue;
                    }
                };
            }
            macro_rules! truth {
                ($truth:expr) => {
                    follow!(($truth == probe.wanted()).then_some(at + 1))
                };
            }
            let number = move |number: i64| probes.pass(at, number);
            match probe.ask() {
                Ask::Accept => return Some(probe.value() as u16),
                Ask::Reject => return None,
                Ask::Jump => {}
                Ask::Type => follow!(probes.pass_word(at, ty(self).raw() as u32)),
                Ask::Bank => {
                    if let Some(bank) = register(self).and_then(|reg| self.function[reg].bank) {
                        follow!(probes.pass_word(at, bank.0.into()))
                    }
                }
                Ask::Definition => {
                    if let Some((def, answer)) = register(self).and_then(|reg| self.definition(reg)) {
                        follow!(probes.pass_word(at, answer as u32).filter(|_| self.fold(
                            def,
                            frame,
                            probe.target()
                        )))
                    }
                }
                Ask::Constant => {
                    follow!(register(self).and_then(|reg| self.constant_value(reg)).and_then(number))
                }
                Ask::Immediate => {
                    follow!(self.operand_at(frame, probe.place()).and_then(|it| it.number()).and_then(number))
                }
                Ask::OperandCount => follow!(number(self.function.operands(inst(self)).len() as i64)),
                Ask::MemoryBits => follow!(number(self.memory_bits(self.matches.root()))),
                Ask::Uniform => {
                    follow!(probes.pass_word(at, self.runs_once_for_wave(self.matches.root()).into()))
                }
                Ask::Bits => follow!(number(ty(self).bits().into())),
                Ask::Alignment => follow!(number(self.alignment(self.matches.root()))),
                Ask::Ordering => follow!(number(self.ordering(self.matches.root()))),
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
                    let (pattern, call) = (PatternId(probe.value() as u16), probe.target());
                    truth!(self.match_pattern(pattern, frame, probe.place(), call, Self::run_probes))
                }
            }
            std::hint::cold_path();
            at = probe.otherwise();
        }
    }
}
