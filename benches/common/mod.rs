//! What the benchmarks share: running programs, measuring them, and showing tables.
#![allow(dead_code)]

pub mod chart;
pub mod shapes;

use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;
use std::{env, fs};

pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub const CHIP: &str = "gfx1100";

/// The first argument of a benchmark that is to run a program and print its cost.
const LAUNCH: &str = "--launch";
/// A program that takes more is stopped.
const MOST_SECONDS: u64 = 120;
const MOST_BYTES: u64 = 12 << 30;

/// The command line, less what cargo adds.
pub struct Request {
    pub words: Vec<String>,
    /// `--publish`: whether the tables also replace those in `docs/performance.md`.
    pub publishes: bool,
}

impl Request {
    /// Whether the row with this name is asked for.
    pub fn wants(&self, name: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| name.contains(word))
    }

    /// Prints `table`. In the docs it follows a comment with its name.
    pub fn show(&self, name: &str, table: &str) -> Outcome<()> {
        println!("{table}");
        if self.publishes {
            let (page, mark) = (Path::new(ROOT).join("docs/performance.md"), format!("<!-- {name} -->\n"));
            let text = fs::read_to_string(&page)?;
            let (before, rest) =
                text.split_once(&mark).ok_or(format!("the docs have no place for {name}"))?;
            let after: String = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
            fs::write(page, [before, &mark, table, &after].concat())?;
        }
        Ok(())
    }
}

/// The `main` of a benchmark.
pub fn main(run: fn(Request) -> Outcome<()>) -> ExitCode {
    let mut words: Vec<_> = env::args().skip(1).collect();
    let outcome = match words.first() {
        Some(first) if first == LAUNCH => launch(&words[1..]),
        _ => {
            let publishes = words.iter().any(|word| word == "--publish");
            words.retain(|word| word != "--bench" && word != "--publish");
            run(Request { words, publishes })
        }
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// The command that was built with the benchmark, unless `TINSEL` names another.
pub fn tinsel() -> Command {
    Command::new(env::var("TINSEL").unwrap_or(env!("CARGO_BIN_EXE_tinsel").into()))
}

/// `tinsel compile`, on so many threads.
pub fn compile(file: &Path, chip: &str, jobs: usize) -> Command {
    let mut command = tinsel();
    command.args(["compile", &format!("-mcpu={chip}"), &format!("--jobs={jobs}")]).arg(file);
    command
}

/// One of the tools of Debian's LLVM 22.
pub fn llvm(tool: &str) -> Command {
    Command::new(format!("{tool}-22"))
}

/// llc, set to use the registers that Tinsel does.
pub fn llc() -> Command {
    let mut llc = llvm("llc");
    llc.arg("-mattr=-real-true16");
    llc
}

/// What `command` prints on standard output and standard error. It must succeed.
pub fn output(command: &mut Command) -> Outcome<(String, String)> {
    let output = command.output().map_err(|error| format!("{}: {error}", command.get_program().display()))?;
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok((out, errors)) } else { Err(errors.trim_end().into()) }
}

/// What a process takes, from its start to its end.
#[derive(Clone, Copy)]
pub struct Cost {
    /// In seconds, on all cores and with the system's share.
    pub cpu: f64,
    pub wall: f64,
    /// The most that it held at once.
    pub megabytes: f64,
}

/// The least of each cost over so many `runs` of `command`, which must succeed.
pub fn measure(command: &Command, runs: usize) -> Outcome<Cost> {
    let mut best = [f64::MAX; 3];
    for _ in 0..runs {
        // A child's peak of memory starts at its parent's, so a fresh process has to be that.
        let mut launcher = Command::new(env::current_exe()?);
        let (figures, _) = output(launcher.arg(LAUNCH).arg(command.get_program()).args(command.get_args()))?;
        for (best, figure) in best.iter_mut().zip(figures.split_whitespace()) {
            *best = best.min(figure.parse()?);
        }
    }
    Ok(Cost { cpu: best[0], wall: best[1], megabytes: best[2] })
}

fn launch(words: &[String]) -> Outcome<()> {
    setrlimit(Resource::RLIMIT_CPU, MOST_SECONDS, MOST_SECONDS)?;
    setrlimit(Resource::RLIMIT_DATA, MOST_BYTES, MOST_BYTES)?;
    let (start, program) = (Instant::now(), &words[0]);
    let status = Command::new(program).args(&words[1..]).stdout(Stdio::null()).status();
    let (wall, usage) = (start.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN)?);
    match status.map_err(|error| format!("{program}: {error}"))? {
        status if status.success() => {}
        status => return Err(format!("{program} ends with {status}").into()),
    }
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    println!("{cpu} {wall} {}", usage.max_rss() as f64 / 1024.0);
    Ok(())
}

/// The files among `paths` and in those that are folders, in order, that have one of these `extensions`.
pub fn files(paths: &[impl AsRef<Path>], extensions: &[&str]) -> Outcome<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in paths.iter().flat_map(|path| walkdir::WalkDir::new(path).sort_by_file_name()) {
        files.push(entry?.into_path());
    }
    files
        .retain(|file| file.extension().and_then(OsStr::to_str).is_some_and(|own| extensions.contains(&own)));
    Ok(files)
}

/// A file of this name in `target/tmp`, where the inputs stay for a profiler.
pub fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Writes `text` to a [`scratch`] file.
pub fn written(name: &str, text: &str) -> Outcome<PathBuf> {
    fs::write(scratch(name), text)?;
    Ok(scratch(name))
}

/// How many instructions the LLVM IR in `text` has, if it is indented as LLVM does it.
pub fn instruction_count(text: &str) -> usize {
    let is_instruction =
        |rest: &str| rest.starts_with(|first: char| first == '%' || first.is_ascii_lowercase());
    text.lines().filter_map(|line| line.strip_prefix("  ")).filter(|rest| is_instruction(rest)).count()
}

pub fn geometric_mean(all: impl IntoIterator<Item = f64>) -> f64 {
    let logarithms: Vec<_> = all.into_iter().map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}
