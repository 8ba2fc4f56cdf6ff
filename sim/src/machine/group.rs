//! Runs the waves of a group in turn.
//!
//! A wave runs until it meets a barrier, ends, or has had its share of steps. So the order is always
//! the same, and a wave that spins on another's store lets that one run.

use super::error::{Fault, Halt};
use super::execute::Progress;
use super::memory::Lazy;
use super::registers::{Registers, Saved};
use super::waits::Waits;
use super::{Group, Machine};

/// How many instructions a wave runs before the next has its turn.
const TURN_STEPS: u64 = 4096;

/// A wave that is not running.
#[derive(Default)]
pub(super) struct Parked {
    has_started: bool,
    progress: Progress,
    /// The address of the instruction that it ran last.
    previous: u64,
    registers: Saved,
    waits: Waits,
    scratch: Vec<Lazy>,
}

impl<'t> Machine<'_, 't> {
    /// Gives the wave in the core the state that every wave starts with.
    pub(super) fn reset_wave(&mut self) {
        let (registers, lanes) = (&mut self.core.registers, self.cache.simulator.lanes);
        registers.restore(&Saved::default());
        for &(register, value) in &self.cache.simulator.model.initial {
            registers.set(register, &[value as u32, (value >> 32) as u32]);
        }
        registers.set(self.cache.simulator.active, &[u32::MAX; 2][..lanes as usize / 32]);
        self.core.waits.clear();
        self.core.memories.lanes.resize_with(lanes as usize, Lazy::default);
        self.core.memories.lanes.iter_mut().for_each(Lazy::clear);
    }

    /// Runs one wave from `entry` to its end, with the registers and all memory as they are.
    pub fn run(&mut self, entry: u64) -> Result<(), Box<Halt>> {
        self.core.progress = Progress { next: entry, ..Progress::default() };
        while !self.core.progress.has_ended {
            if self.core.progress.rounds > self.core.progress.signals {
                return Err(self.halt(Fault::Deadlock, self.previous, None));
            }
            self.turn()?;
        }
        Ok(())
    }

    /// Runs all waves of a group to their ends. `start` sets the registers of each, given its number.
    pub fn run_group(
        &mut self,
        group: Group,
        mut start: impl FnMut(usize, &mut Registers<'t>),
    ) -> Result<(), Box<Halt>> {
        let mut waves = std::mem::take(&mut self.parked);
        waves.resize_with(group.waves, Parked::default);
        for wave in &mut waves {
            (wave.has_started, wave.progress) =
                (false, Progress { next: group.entry, ..Progress::default() });
        }
        self.core.memories.group.clear();
        (self.group, self.wave) = (group.id, 0);
        // Whether the core has the state of `self.wave`.
        let mut is_loaded = false;
        // Waves that have ended count for no barrier.
        let live = |wave: &&Parked| !wave.progress.has_ended;
        while let Some(signals) = waves.iter().filter(live).map(|wave| wave.progress.signals).min() {
            let first = self.wave + usize::from(is_loaded);
            let in_turn = || {
                (first..first + waves.len())
                    .map(|index| index % waves.len())
                    .filter(|&index| live(&&waves[index]))
            };
            let ready = in_turn().find(|&index| waves[index].progress.rounds <= signals);
            let next = ready.or(in_turn().next()).unwrap_or(0);
            if !is_loaded || next != self.wave {
                if is_loaded {
                    self.park(&mut waves[self.wave]);
                }
                self.resume(&mut waves[next]);
                if !std::mem::replace(&mut waves[next].has_started, true) {
                    start(next, &mut self.core.registers);
                }
                (self.wave, is_loaded) = (next, true);
            }
            if ready.is_none() {
                return Err(self.halt(Fault::Deadlock, waves[next].previous, None));
            }
            self.turn()?;
            (waves[next].progress, waves[next].previous) = (self.core.progress, self.previous);
        }
        self.parked = waves;
        Ok(())
    }

    fn swap(&mut self, wave: &mut Parked) {
        std::mem::swap(&mut self.core.waits, &mut wave.waits);
        std::mem::swap(&mut self.core.memories.lanes, &mut wave.scratch);
    }

    fn park(&mut self, wave: &mut Parked) {
        if !wave.progress.has_ended {
            self.core.registers.save(&mut wave.registers);
            self.swap(wave);
        }
    }

    fn resume(&mut self, wave: &mut Parked) {
        self.core.progress = wave.progress;
        if wave.has_started {
            self.core.registers.restore(&wave.registers);
            self.swap(wave);
        } else {
            self.reset_wave();
        }
    }

    fn turn(&mut self) -> Result<(), Box<Halt>> {
        self.core.progress.yields = false;
        let stopped = self.run_wave(self.step_limit.min(self.steps.saturating_add(TURN_STEPS)));
        stopped.map_err(|(faulted, address)| self.halt(faulted.0, address, faulted.1))?;
        let Progress { next, has_ended, .. } = self.core.progress;
        if has_ended {
            Ok(())
        } else if self.cache.slot(next).is_none() {
            Err(self.halt(Fault::NoCode(next), self.previous, None))
        } else if self.steps >= self.step_limit {
            Err(self.halt(Fault::StepLimit(self.step_limit), next, None))
        } else {
            Ok(())
        }
    }

    fn halt(&self, fault: Fault, address: u64, lane: Option<u32>) -> Box<Halt> {
        let lane = lane.unwrap_or(self.active().trailing_zeros() % u64::BITS);
        Box::new(Halt {
            fault,
            site: self.cache.code.site(address),
            group: self.group,
            wave: self.wave,
            lane,
        })
    }
}
