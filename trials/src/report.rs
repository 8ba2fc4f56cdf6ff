//! What a trial found.

use crate::Setup;
use std::fmt;
use std::path::PathBuf;

/// The counts for one [`Setup`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Kernels whose results were right.
    pub right: usize,
    /// Kernels that showed only a known fault of llc or libclc, or for which no arguments were found.
    pub excused: usize,
    /// All other kernels.
    pub failed: usize,
    /// The instructions that their waves ran.
    pub instructions: u64,
}

/// A kernel that did not compile, did not run, or gave a wrong result.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Its name.
    pub kernel: String,
    /// Where it failed.
    pub setup: Setup,
    /// What happened.
    pub problem: String,
    /// The arguments of the command that repeats it.
    pub repeat: String,
    /// Where its files are.
    pub folder: PathBuf,
}

/// The outcome of a trial. `Display` gives its counts.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The counts.
    pub tallies: Vec<(Setup, Tally)>,
    /// Each failure.
    pub failures: Vec<Failure>,
    /// For each kernel that ran beside llc's code, the instructions that it ran over those of that.
    pub ratios: Vec<f64>,
}

impl Report {
    pub(crate) fn tally(&mut self, setup: Setup) -> &mut Tally {
        let index = self.tallies.iter().position(|it| it.0 == setup).unwrap_or_else(|| {
            self.tallies.push((setup, Tally::default()));
            self.tallies.len() - 1
        });
        &mut self.tallies[index].1
    }

    /// Records a failure, and shows it at once, since a run may be long.
    pub(crate) fn fail(&mut self, failure: Failure) {
        eprintln!("{failure}");
        self.tally(failure.setup).failed += 1;
        self.failures.push(failure);
    }

    pub(crate) fn joined(mut self, other: Report) -> Report {
        for (setup, more) in other.tallies {
            let tally = self.tally(setup);
            tally.right += more.right;
            tally.excused += more.excused;
            tally.failed += more.failed;
            tally.instructions += more.instructions;
        }
        self.failures.extend(other.failures);
        self.ratios.extend(other.ratios);
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Failure { kernel, setup, problem, repeat, folder } = self;
        writeln!(out, "{kernel} on {setup}: {}", problem.trim_end().replace('\n', "\n    "))?;
        write!(out, "  repeat: tinsel-trials {repeat}\n  files: {}", folder.display())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.tallies.iter().try_for_each(|(setup, Tally { right, excused, failed, instructions })| {
            writeln!(
                out,
                "{setup}: {right} right, {excused} excused, {failed} failed, {instructions} instructions run"
            )
        })?;
        if !self.ratios.is_empty() {
            let mean = self.ratios.iter().map(|it| it.ln()).sum::<f64>() / self.ratios.len() as f64;
            writeln!(
                out,
                "a kernel runs {:.3} times the instructions of llc's code, as the geometric mean",
                mean.exp()
            )?;
        }
        Ok(())
    }
}
