//! The command that runs the trials.

use clap::{Parser, Subcommand};
use std::path::PathBuf;
use std::process::ExitCode;
use tinsel::Description;
use tinsel::engine::tables::Tables;
use tinsel_trials::{Bench, CHIPS, Chip, Route, Setup, kernels, maths, programs};

/// Runs programs in Tinsel's simulator, and compares their results with the host's.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    trial: Trial,
    /// These chips, in place of the usual ones
    #[arg(long, global = true, value_delimiter = ',')]
    chip: Vec<String>,
    /// Only waves of this size
    #[arg(long, global = true)]
    wave: Option<u32>,
    /// Who compiles
    #[arg(long, global = true, value_delimiter = ',', default_value = "tinsel,cramped")]
    route: Vec<Route>,
    /// The first kernel's seed, or that of the maths' inputs
    #[arg(long, global = true, default_value_t = 0)]
    seed: u32,
    /// Select without the `combine` rules, as `tinsel compile -O0` does
    #[arg(long, global = true)]
    no_combine: bool,
    /// A description to use in place of the built-in one
    #[arg(long, global = true)]
    rules: Option<PathBuf>,
    /// Where the files of failures stay
    #[arg(long, global = true, default_value = "target/trials")]
    folder: PathBuf,
    /// How many threads to use, or 0 for one on each core
    #[arg(long, global = true, default_value_t = 0)]
    jobs: usize,
}

/// The chip called `name`, in each of its wave sizes.
fn wave_sizes(tables: &Tables, name: String) -> Result<Vec<Chip>, String> {
    let chip = tables.chip_named(&name).ok_or_else(|| format!("unknown chip `{name}`"))?;
    let has_both =
        tables.feature_flagged("wavefrontsize32").is_some_and(|it| tables[chip].features.contains(&it));
    let name = &*name.leak();
    Ok(has_both.then_some(32).into_iter().chain([64]).map(|lanes| Chip { name, lanes }).collect())
}

#[derive(Subcommand)]
enum Trial {
    /// Random kernels, against the same programs on the host
    Kernels {
        /// How many
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
        count: u32,
        /// About how many statements each has
        #[arg(long, default_value_t = kernels::USUAL_SIZE, value_parser = clap::value_parser!(u32).range(1..=1000))]
        size: u32,
        /// Cut each failing kernel down to the statements that it needs to fail
        #[arg(long)]
        shrink: bool,
    },
    /// The kernels of some files, against llc's code for them
    Programs {
        /// Files of LLVM IR. One in a folder that is named after a chip runs only on that
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// libclc's scalar maths, against the host's libm
    Maths {
        /// How many random inputs each function gets, beside the edge cases
        #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(..=1 << 20))]
        count: u32,
        /// Only these functions, such as `sin` or `sin_f32`
        #[arg(long, value_delimiter = ',')]
        only: Vec<String>,
        /// libclc's bitcode
        #[arg(long, default_value = maths::LIBRARY)]
        library: PathBuf,
        /// Report the known faults of libclc as failures
        #[arg(long)]
        strict: bool,
    },
}

fn run(arguments: Arguments) -> Result<bool, Box<dyn std::error::Error>> {
    let Arguments { trial, chip, wave, route, seed, no_combine, rules, folder, jobs } = arguments;
    rayon::ThreadPoolBuilder::new().num_threads(jobs).build_global()?;
    let description = rules.map_or_else(|| Ok(Description::builtin()), tinsel::check)?;
    let target = description.target()?;
    let named = chip.into_iter().map(|name| wave_sizes(target.engine().tables(), name));
    let mut chips = named.collect::<Result<Vec<_>, _>>()?.concat();
    if chips.is_empty() {
        chips = CHIPS.to_vec();
    }
    chips.retain(|it| wave.is_none_or(|lanes| lanes == it.lanes));
    let bench = Bench { target: &*target, optimize: !no_combine, setups: Setup::all(&chips, &route), folder };
    let seed = u64::from(seed);
    let report = match trial {
        Trial::Kernels { count, size, shrink } => {
            kernels::run(&bench, &kernels::Plan { seeds: seed..seed + u64::from(count), size, shrink })?
        }
        Trial::Programs { files } => programs::run(&bench, &files)?,
        Trial::Maths { count, only, library, strict } => {
            maths::run(&bench, &maths::Plan { seed, count, only, library, strict, deal: false })?
        }
    };
    if report.tallies.is_empty() {
        return Err("these options leave nothing to run".into());
    }
    print!("{report}");
    Ok(report.failures.is_empty())
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
