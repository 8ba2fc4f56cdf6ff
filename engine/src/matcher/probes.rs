//! Runs a matcher's program, which finds what trying its rules in order would.

use super::{Frame, whole_register};
use crate::Context;
use tinsel_mir::{Operand, RegInfo};
use tinsel_tables::{Ask, ConditionId, FeatureId, Matcher, PatternId, Probe, Probes, Ty};

/// Where to go on if the probe at `at` passes for `operand`. It asks for the type, the maker or the bank.
#[inline(always)]
fn glance(probes: Probes, at: usize, operand: Option<&Operand>, regs: &[RegInfo]) -> Option<usize> {
    let probe = probes.at(at);
    let Some(reg) = whole_register(operand) else {
        std::hint::cold_path();
        return (probe.is(Ask::Maker) && probe.admits(None)).then_some(at + 1);
    };
    let info = &regs[reg.index()];
    if probe.is(Ask::Maker) {
        probe.admits(info.maker()).then_some(at + 1)
    } else if probe.is(Ask::Type) {
        probes.pass_word(at, info.ty.shape().raw() as u32)
    } else {
        probes.pass_word(at, info.bank?.0.into())
    }
}

impl<'a> Context<'a> {
    /// The index of the first rule of `matcher` that matches in `frame`.
    ///
    /// Most searches take only a few shallow probes. Those are followed without a call.
    #[inline(always)]
    pub(super) fn run_probes(&mut self, matcher: &'a Matcher, frame: Frame) -> Option<u16> {
        let mut at = 0;
        loop {
            let (probes, regs) = (matcher.program.probes(), self.function.regs());
            let operands = self.function.operands_in(self.matches.slot(frame, 0).operands);
            let mut probe = probes.at(at);
            while probe.is_shallow() {
                let next = glance(probes, at, operands.get(usize::from(probe.place().operand)), regs);
                // Were the next position worked out without a branch, the processor could not run ahead of the answer.
                at = next.unwrap_or_else(|| {
                    std::hint::cold_path();
                    probe.otherwise()
                });
                probe = probes.at(at);
            }
            if probe.is(Ask::Accept) {
                return Some(probe.value() as u16);
            } else if probe.is(Ask::Reject) {
                return None;
            }
            at = if probe.is(Ask::Pattern) {
                self.call_pattern(probe, at, frame)
            } else {
                self.look_deeper(matcher, at, frame)
            };
        }
    }

    /// Where to go on after `probe`, which is at `at`.
    #[inline(never)]
    fn call_pattern(&mut self, probe: Probe, at: usize, outer: Frame) -> usize {
        let matcher = self.tables[PatternId(probe.value() as u16)].matcher.get();
        let Some(frame) = self.matches.enter(matcher, outer, probe.place()) else { return probe.otherwise() };
        let rule = self.run_probes(matcher, frame);
        if self.matches.leave(matcher, rule, frame, (outer, probe.target())) {
            at + 1
        } else {
            probe.otherwise()
        }
    }

    /// Where to go on after the probe at `at`.
    #[inline(never)]
    fn look_deeper(&mut self, matcher: &'a Matcher, at: usize, frame: Frame) -> usize {
        let probes = matcher.program.probes();
        let probe = probes.at(at);
        let register = |cx: &Self| whole_register(cx.operand_at(frame, probe.place()));
        let ty = |cx: &Self| register(cx).map_or(Ty::NONE, |reg| cx.ty(reg));
        let inst = |cx: &Self| cx.matches.inst(frame, probe.place().slot);
        let truth = |truth: bool| (truth == probe.wanted()).then_some(at + 1);
        let number = |number: i64| probes.pass(at, number);
        let next = match probe.ask() {
            Ask::Jump => None,
            Ask::Chip => truth(self.subtarget.holds(ConditionId(probe.value() as u16))),
            Ask::Bits => number(ty(self).bits().into()),
            Ask::IsVector => truth(ty(self).is_vector()),
            Ask::IsScalar => truth(ty(self).is_scalar()),
            Ask::OneUse => truth(register(self).is_some_and(|reg| self.function[reg].uses() == 1)),
            Ask::Definition => {
                register(self).and_then(|reg| self.definition(reg)).and_then(|(def, answer)| {
                    probes.pass_word(at, answer as u32).filter(|_| self.fold(def, frame, probe.target()))
                })
            }
            Ask::Constant => register(self).and_then(|reg| self.constant_value(reg)).and_then(number),
            Ask::Immediate => {
                self.operand_at(frame, probe.place()).and_then(|it| it.number()).and_then(number)
            }
            Ask::OperandCount => number(self.function.operands(inst(self)).len() as i64),
            Ask::MemoryBits => number(self.memory_bits(self.matches.root())),
            Ask::Uniform => probes.pass_word(at, self.runs_once_for_wave(self.matches.root()).into()),
            Ask::Alignment => number(self.alignment(self.matches.root())),
            Ask::Ordering => number(self.ordering(self.matches.root())),
            Ask::IsConstant => truth(register(self).and_then(|reg| self.constant_value(reg)).is_some()),
            Ask::Same => truth(self.are_same(frame, probe.place(), probe.other())),
            Ask::Flags => truth(probe.value() & !self.function[inst(self)].flags.bits() == 0),
            Ask::Feature => truth(self.subtarget.has(FeatureId(probe.value() as u16))),
            Ask::Holds => {
                truth(self.evaluate_further(&matcher.program.conditions[probe.value() as usize], frame) != 0)
            }
            _ => glance(probes, at, self.operand_at(frame, probe.place()), self.function.regs()),
        };
        next.unwrap_or(probe.otherwise())
    }
}
