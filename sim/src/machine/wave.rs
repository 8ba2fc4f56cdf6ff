//! Runs one wave, instruction by instruction.

use super::error::Fault;
use super::execute::{Faulted, lanes_of};
use super::step::Compiled;
use super::waits::Early;
use super::{Machine, Traced};

/// A fault, and the address of its instruction.
pub(super) type Stopped = (Faulted, u64);

impl Machine<'_, '_> {
    /// Runs the wave until it yields, or until [`Machine::steps`] is `until`.
    pub(super) fn run_wave(&mut self, until: u64) -> Result<(), Stopped> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has the features that the function is compiled for.
            #[allow(unsafe_code)]
            return unsafe { self.run_with_wide_vectors(until) };
        }
        self.run_instructions(until)
    }

    /// The baseline of x86-64 has neither fused multiply-add nor a shift for each lane. With them, the
    /// benchmark's loop of arithmetic runs 1.5 times as fast.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    fn run_with_wide_vectors(&mut self, until: u64) -> Result<(), Stopped> {
        self.run_instructions(until)
    }

    #[inline(always)]
    pub(super) fn active(&self) -> u64 {
        let words = &self.core.registers.words;
        let high = if self.core.registers.height > 1 { words[self.active[1]] } else { 0 };
        super::word::pair(words[self.active[0]], high)
    }

    #[inline(always)]
    fn run_instructions(&mut self, until: u64) -> Result<(), Stopped> {
        let (mut previous, mut chosen) = (self.core.progress.next, None);
        while self.steps < until && !self.core.progress.yields {
            let (address, mode) = (self.core.progress.next, self.core.registers.words[self.mode]);
            let stop = |fault, at| (Box::new((fault, None)), at);
            let index = match chosen.take().or_else(|| self.cache.find(address, mode)) {
                Some(index) => index,
                None => self.cache.add(&mut self.core.registers, address, mode).map_err(|fault| {
                    let at = if matches!(fault, Fault::NoCode(_)) { previous } else { address };
                    stop(fault, at)
                })?,
            };
            let (code, active) = (&self.cache.compiled[index], self.active());
            if self.core.waits.any {
                self.core.waits.check(code).map_err(|early| stop(self.too_early(early), address))?;
            }
            self.core.progress.next = code.next;
            let mut waiting = if code.whole_wave { 1 } else { active };
            loop {
                let acting = if code.takes_turns { waiting & waiting.wrapping_neg() } else { waiting };
                self.core.run(code, acting).map_err(|fault| (fault, address))?;
                waiting &= !acting;
                if waiting == 0 {
                    break;
                }
            }
            if !code.displacements.is_empty() {
                let real = self.cache.chosen(&mut self.core.registers, index, address, mode);
                (chosen, self.core.progress.next) =
                    (Some(real.map_err(|fault| stop(fault, address))?), address);
                continue;
            }
            if !code.issues.is_empty() && self.checks_waits {
                self.core.waits.issue(code, address);
            }
            if self.trace.is_some() {
                let traced = self.traced(code, address, active);
                self.trace.iter_mut().for_each(|trace| trace(&traced));
            }
            (self.steps, previous) = (self.steps + 1, address);
        }
        self.previous = previous;
        Ok(())
    }

    #[cold]
    fn too_early(&self, early: Early) -> Fault {
        Fault::NotWaitedFor {
            register: self.core.registers.name(early.location),
            is_write: early.is_write,
            counter: self.cache.simulator.counters[early.counter].clone(),
            load: Box::new(self.cache.code.site(early.load)),
        }
    }

    #[cold]
    fn traced(&self, code: &Compiled, address: u64, active: u64) -> Traced {
        let registers = &self.core.registers;
        let written = code.writes.iter().map(|write| {
            let lanes = lanes_of(if write.location.per_lane { active } else { 1 });
            (registers.name(write.location), lanes.map(|lane| registers.read(write.location, lane)).collect())
        });
        Traced {
            group: self.group,
            wave: self.wave,
            site: self.cache.code.site(address),
            written: written.collect(),
        }
    }
}
