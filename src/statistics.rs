//! What a compilation counted and timed.

use std::fmt::{self, Display};
use std::time::Duration;
use tinsel_engine::Authorship;

/// Counts and times, summed over functions and so over threads.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// How many instructions went into the stages.
    pub generic: usize,
    /// Who built those that came out.
    pub selected: Authorship,
    /// The time in each pass that was asked for, in their order.
    pub passes: Vec<(&'static str, Duration)>,
    /// The time spent reading MIR.
    pub reading: Duration,
    /// The time in the verifier.
    pub verifying: Duration,
    /// The time spent encoding functions.
    pub encoding: Duration,
    /// The time spent writing the file.
    pub writing: Duration,
}

impl std::ops::AddAssign for Statistics {
    fn add_assign(&mut self, more: Statistics) {
        self.generic += more.generic;
        self.selected += more.selected;
        self.passes.iter_mut().zip(&more.passes).for_each(|(pass, more)| pass.1 += more.1);
        self.passes.extend(more.passes.iter().skip(self.passes.len()));
        self.reading += more.reading;
        self.verifying += more.verifying;
        self.encoding += more.encoding;
        self.writing += more.writing;
    }
}

impl Statistics {
    /// The counts, as `--stats` prints them.
    pub fn counts(&self) -> impl Display {
        let Authorship { by_rules, by_rust } = self.selected;
        fmt::from_fn(move |f| {
            writeln!(f, "{:>9} instructions read", self.generic)?;
            writeln!(
                f,
                "{:>9} instructions selected, without COPY, PHI and REG_SEQUENCE",
                by_rules + by_rust
            )?;
            match by_rules + by_rust {
                0 => Ok(()),
                all => {
                    writeln!(f, "{by_rules:>9} built by rules ({:.1}%)", 100.0 * by_rules as f64 / all as f64)
                }
            }
        })
    }

    /// The times, as `-time-passes` prints them.
    pub fn times(&self) -> impl Display {
        let rows = [("read", self.reading), ("verify", self.verifying)]
            .into_iter()
            .chain(self.passes.iter().copied())
            .chain(Some(("encode", self.encoding)).filter(|row| !row.1.is_zero()))
            .chain([("write", self.writing)]);
        fmt::from_fn(move |f| {
            rows.clone()
                .try_for_each(|(name, time)| writeln!(f, "{:>12.3} ms  {name}", time.as_secs_f64() * 1e3))
        })
    }
}
