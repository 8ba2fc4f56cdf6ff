//! The hazards that are open at one point of the code.

use crate::timing::Pending;
use std::ops::Range;
use tinsel_engine::mir::Units;
use tinsel_engine::tables::Opcode;

/// A hazard that runs out.
#[derive(Clone, Copy, PartialEq)]
pub struct Timer {
    pub hazard: u8,
    pub left: u8,
    pub first: u16,
    pub end: u16,
    pub opcode: Opcode,
}

#[derive(Clone, Default)]
pub struct Open {
    pub timers: Vec<Timer>,
    /// The others, each with its registers.
    pub lasting: Vec<(usize, Units)>,
    /// A bit for each hazard that has any of either.
    pub any: u64,
}

impl Pending for Open {
    fn join(&mut self, other: &Open) -> bool {
        let mut is_new = false;
        self.any |= other.any;
        for &timer in &other.timers {
            match self.timers.iter_mut().find(|own| Timer { left: timer.left, ..**own } == timer) {
                Some(own) if own.left >= timer.left => continue,
                Some(own) => own.left = timer.left,
                None => self.timers.push(timer),
            }
            is_new = true;
        }
        for (hazard, units) in &other.lasting {
            let own = self.lasting(*hazard);
            let before = *own;
            *own |= units;
            is_new |= *own != before;
        }
        is_new
    }
}

impl Open {
    pub fn lasting(&mut self, hazard: usize) -> &mut Units {
        let index = self.lasting.iter().position(|it| it.0 == hazard).unwrap_or_else(|| {
            self.lasting.push((hazard, Units::default()));
            self.lasting.len() - 1
        });
        self.any |= 1 << hazard;
        &mut self.lasting[index].1
    }

    pub fn close(&mut self, hazards: u64) {
        if self.any & hazards != 0 {
            self.timers.retain(|timer| hazards >> timer.hazard & 1 == 0);
            self.lasting.retain(|it| hazards >> it.0 & 1 == 0);
            self.any &= !hazards;
        }
    }

    pub fn pass(&mut self, hazards: u64, states: u8) {
        if self.any & hazards != 0 {
            self.any &= !hazards;
            self.timers.retain_mut(|timer| {
                timer.left =
                    timer.left.saturating_sub(if hazards >> timer.hazard & 1 != 0 { states } else { 0 });
                self.any |= u64::from(timer.left > 0) << timer.hazard;
                timer.left > 0
            });
        }
    }

    /// How many states `hazard` still has to go for `units`, of the timers that `matter`. One that lasts has 1.
    pub fn left(&self, hazard: usize, units: &Range<usize>, matters: impl Fn(&Timer) -> bool) -> u8 {
        let overlaps = |it: &&Timer| {
            usize::from(it.hazard) == hazard
                && usize::from(it.first) < units.end
                && units.start < it.end.into()
        };
        let lasts = || self.lasting.iter().any(|it| it.0 == hazard && it.1.has_any(units.clone()));
        self.timers
            .iter()
            .filter(overlaps)
            .filter(|it| matters(it))
            .map(|it| it.left)
            .max()
            .unwrap_or_else(|| lasts().into())
    }
}
