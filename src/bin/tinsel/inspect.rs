//! `tinsel explain`, `coverage`, `legality`, `diff` and `matcher`.

use crate::compile::{located, save};
use crate::{Stop, print, report, rules};
use clap::Args;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use tinsel::engine::Focus;
use tinsel::{Description, OnFailure, Options, inspect};
use walkdir::WalkDir;

#[derive(Args)]
pub struct Rules {
    /// A description to use in place of the built-in one.
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

#[derive(Args)]
pub struct Machine {
    /// The target triple, in place of the module's.
    #[arg(long)]
    mtriple: Option<String>,
    /// Features to switch, such as `+wavefrontsize64,-xnack`.
    #[arg(long, allow_hyphen_values = true)]
    mattr: Vec<String>,
    #[command(flatten)]
    rules: Rules,
}

// The flags of `compile` that decide which rules fire.
#[derive(Args)]
pub struct Compilation {
    /// The chip, for functions that name none.
    #[arg(long)]
    mcpu: Option<String>,
    #[command(flatten)]
    machine: Machine,
    /// `-O0` runs no `combine` rules. The other levels are alike.
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// Switch off the rules with this name, or the rule that starts on this line.
    #[arg(long, value_name = "NAME|FILE:LINE")]
    disable_rule: Vec<String>,
}

#[derive(Args)]
pub struct Explain {
    /// A MIR file.
    input: PathBuf,
    /// The line that the instruction is on.
    #[arg(long, value_name = "N")]
    line: u32,
    /// The most near misses to show for one instruction and one kind of rule.
    #[arg(long, value_name = "N", default_value_t = 3)]
    misses: usize,
    #[command(flatten)]
    compilation: Compilation,
}

#[derive(Args)]
pub struct Coverage {
    /// MIR files, and folders to search for `.mir` files.
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Also write a page that shows the counts over the rule source.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    compilation: Compilation,
}

#[derive(Args)]
pub struct Legality {
    /// The one instruction to show, such as `G_ADD`.
    opcode: Option<String>,
    /// The chip.
    #[arg(long)]
    mcpu: String,
    #[command(flatten)]
    machine: Machine,
}

#[derive(Args)]
pub struct Diff {
    /// One chip.
    first: String,
    /// The other.
    second: String,
    #[command(flatten)]
    machine: Machine,
}

#[derive(Args)]
pub struct Matcher {
    /// The instruction, such as `G_ADD` or `llvm.amdgcn.rcp`.
    opcode: String,
    /// combine, legalize, lower, divergent, banks, select, or the name of a strategy.
    #[arg(long, default_value = "select")]
    stage: String,
    #[command(flatten)]
    rules: Rules,
}

impl Rules {
    fn load(&self) -> Result<Option<Description>, Stop> {
        self.rules.as_deref().map(rules::load).transpose()
    }
}

impl Machine {
    fn options(&self) -> Options {
        Options { triple: self.mtriple.clone(), features: self.mattr.join(","), ..Options::default() }
    }
}

impl Compilation {
    fn options(&self) -> Options {
        Options {
            cpu: self.mcpu.clone(),
            optimize: self.level > 0,
            disabled_rules: self.disable_rule.clone(),
            on_failure: OnFailure::Mark,
            ..self.machine.options()
        }
    }
}

fn show(outcome: Result<impl Display, tinsel::Error>) -> Result<(), Stop> {
    // One write, where standard output would make one for each line.
    let text = outcome.map_err(|error| Stop::Failed(error.to_string()))?.to_string();
    print(|out| out.write_all(text.as_bytes()))
}

fn about(path: &Path, error: impl Display) -> Stop {
    Stop::Failed(format!("{}: {error}", path.display()))
}

fn read(path: &Path) -> Result<String, Stop> {
    std::fs::read_to_string(path).map_err(|error| about(path, error))
}

pub fn explain(Explain { input: path, line, misses, compilation }: &Explain) -> Result<(), Stop> {
    let (description, input) = (compilation.machine.rules.load()?, read(path)?);
    let (target, focus) = (rules::target(description.as_ref())?, Focus { line: *line, misses: *misses });
    let explanation = inspect::explain(&*target, &input, &compilation.options(), focus);
    show(Ok(explanation.map_err(|error| Stop::Failed(located(path.display(), &input, &error)))?))
}

pub fn coverage(Coverage { inputs, html, compilation }: &Coverage) -> Result<(), Stop> {
    let description = compilation.machine.rules.load()?;
    let (target, options) = (rules::target(description.as_ref())?, compilation.options());
    let mut coverage = inspect::Coverage::new(&*target);
    for path in inputs.iter().map(|path| mir_files(path)).collect::<Result<Vec<_>, _>>()?.concat() {
        let input = read(&path)?;
        let located = |error: &_| located(path.display(), &input, error);
        let output = coverage.add(&input, &options).map_err(|error| Stop::Failed(located(&error)))?;
        output.failures.iter().for_each(|failure| report(format_args!("warning: {}\n", located(failure))));
    }
    if let Some(path) = html {
        let page = match &description {
            Some(description) => coverage.html(description).to_string(),
            None => coverage.html(&Description::builtin()).to_string(),
        };
        save(path, |file| file.write_all(page.as_bytes())).map_err(|error| about(path, error))?;
    }
    show(Ok(coverage))
}

/// `path` itself, or if it is a folder the `.mir` files under it, in order.
fn mir_files(path: &Path) -> Result<Vec<PathBuf>, Stop> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let all = WalkDir::new(path).sort_by_file_name().into_iter().map(|entry| Ok(entry?.into_path()));
    let mut files = all.collect::<walkdir::Result<Vec<_>>>().map_err(|error| about(path, error))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "mir") && !file.is_dir());
    if files.is_empty() { Err(about(path, "this folder has no `.mir` file")) } else { Ok(files) }
}

pub fn legality(Legality { opcode, mcpu, machine }: &Legality) -> Result<(), Stop> {
    let description = machine.rules.load()?;
    let target = rules::target(description.as_ref())?;
    show(inspect::legality(&*target, mcpu, &machine.options(), opcode.as_deref()))
}

pub fn diff(Diff { first, second, machine }: &Diff) -> Result<(), Stop> {
    let description = machine.rules.load()?;
    let target = rules::target(description.as_ref())?;
    show(inspect::diff(&*target, [first, second], &machine.options()))
}

pub fn matcher(Matcher { opcode, stage, rules }: &Matcher) -> Result<(), Stop> {
    let description = rules.load()?;
    let tables = description.as_ref().map_or(tinsel_amdgpu::rules::tables(), Description::tables);
    show(inspect::matcher_graph(tables, stage, opcode))
}
