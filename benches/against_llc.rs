//! Sets Tinsel beside `llc -O2`, from LLVM IR to an object. It needs Debian's `llvm-22` and `libclc-22`.
//!
//! `cargo bench --bench against_llc -- PATH...` also takes these files of IR, or folders of them, as a row each.
//! A file is compiled for the chip after which its folder is named, or else for gfx1100.

mod common;

use common::chart::{self, Bar};
use common::{
    CHIP, Cost, Outcome, ROOT, Request, compile, instruction_count, llc, llvm, measure, output, scratch,
};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

const LIBCLC: &str = "/usr/lib/clc/amdgcn-amd-amdhsa.bc";
const CHIPS: [&str; 2] = [CHIP, "gfx942"];
/// llc needs minutes for all functions on vectors, so it gets one in so many.
const VECTOR_SAMPLE: usize = 20;
/// Tinsel's figures are the best of so many runs, and llc's too for inputs of fewer instructions than this.
const RUNS: usize = 5;
const FEW: usize = 5000;

fn main() -> ExitCode {
    common::main(run)
}

fn run(request: Request) -> Outcome<()> {
    let (listing, _) = output(llvm("llvm-nm").args(["--defined-only", LIBCLC]))?;
    let functions = listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1));
    let (on_vectors, on_scalars): (Vec<_>, Vec<_>) = functions.partition(|name| name.contains("Dv"));
    let scalars = extract("libclc-scalars.ll", on_scalars.iter())?;
    let vectors = extract("libclc-vectors.ll", on_vectors.iter().step_by(VECTOR_SAMPLE))?;
    let kernels = Path::new(ROOT).join("examples/kernels");

    let on_each_chip = |files: &[PathBuf]| -> Vec<_> {
        files.iter().flat_map(|file| CHIPS.map(|chip| (file.clone(), chip.to_owned()))).collect()
    };
    let mut sets = vec![
        ("libclc on scalars".to_owned(), on_each_chip(&[scalars])),
        ("libclc on vectors".to_owned(), on_each_chip(&[vectors])),
        ("Small kernels".to_owned(), on_each_chip(&common::files(&[&kernels], &["ll"])?)),
    ];
    for path in &request.words {
        let name = Path::new(path).file_name().unwrap_or_default().display().to_string();
        sets.push((name, common::files(&[path], &["ll"])?.into_iter().map(with_chip).collect()));
    }
    compare(&request, &sets)?;

    let large = extract("libclc.ll", on_scalars.iter().chain(on_vectors.iter().step_by(2)))?;
    let mut table = "| What | Time | Beside | Ratio | Goal |\n|---|---|---|---|---|\n".to_owned();
    table += &threads(&large)?;
    table += &small_kernel(&kernels.join("edges.ll"))?;
    request.show("latency", &table)
}

/// A module of these functions of libclc, with all that they need.
fn extract<'a>(name: &str, functions: impl Iterator<Item = &'a &'a str>) -> Outcome<PathBuf> {
    let (bitcode, module) = (scratch("libclc.bc"), scratch(name));
    let mut extract = llvm("llvm-extract");
    extract.args(functions.map(|function| format!("--func={function}")));
    output(extract.args(["--recursive", "--rglob=.", LIBCLC, "-o"]).arg(&bitcode))?;
    output(llvm("opt").args(["-passes=globaldce", "-S"]).arg(&bitcode).arg("-o").arg(&module))?;
    Ok(module)
}

fn with_chip(file: PathBuf) -> (PathBuf, String) {
    let folder = file.parent().and_then(Path::file_name).and_then(|name| name.to_str());
    let chip = folder.filter(|name| name.starts_with("gfx")).unwrap_or(CHIP).to_owned();
    (file, chip)
}

fn by_llc(file: &Path, chip: &str) -> Command {
    let mut llc = llc();
    llc.args(["-O2", "-filetype=obj", &format!("-mcpu={chip}")]).arg(file).arg("-o").arg(scratch("llc.o"));
    llc
}

fn by_tinsel(file: &Path, chip: &str, jobs: usize) -> Command {
    let mut tinsel = compile(file, chip, jobs);
    tinsel.args(["-filetype=obj", "-o"]).arg(scratch(&format!("tinsel-{jobs}.o")));
    tinsel
}

/// Shows the table of CPU time and memory, and draws it.
fn compare(request: &Request, sets: &[(String, Vec<(PathBuf, String)>)]) -> Outcome<()> {
    let mut table =
        "| Programs | Instructions | llc, µs each | Tinsel, µs each | Times as fast | Times less memory |\n\
                     |---|---|---|---|---|---|\n"
            .to_owned();
    let (mut speeds, mut memories) = (Vec::new(), Vec::new());
    for (name, inputs) in sets {
        let (mut count, mut costs) = (0, Vec::new());
        for (file, chip) in inputs {
            let own = instruction_count(&fs::read_to_string(file)?);
            let failure = |error| format!("{} for {chip}: {error}", file.display());
            match measure(&by_llc(file, chip), if own < FEW { RUNS } else { 1 }) {
                Ok(theirs) => {
                    costs.push([theirs, measure(&by_tinsel(file, chip, 1), RUNS).map_err(failure)?])
                }
                Err(error) => {
                    eprintln!("left out, since llc fails on {}", failure(error));
                    continue;
                }
            }
            count += own;
        }
        if costs.is_empty() {
            return Err(format!("{name} has no IR that llc compiles").into());
        }
        let ratio = |figure: fn(&Cost) -> f64| {
            common::geometric_mean(costs.iter().map(|[theirs, ours]| figure(theirs) / figure(ours)))
        };
        let (speed, memory) = (ratio(|cost| cost.cpu), ratio(|cost| cost.megabytes));
        let [theirs, ours] =
            [0, 1].map(|side| costs.iter().map(|both| both[side].cpu).sum::<f64>() * 1e6 / count as f64);
        table += &format!("| {name} | {count} | {theirs:.0} | {ours:.1} | {speed:.1} | {memory:.1} |\n");
        speeds.push(Bar { label: name, value: speed });
        memories.push(Bar { label: name, value: memory });
    }
    request.show("against_llc", &table)?;
    let panels = [("Times as fast as llc -O2", &speeds[..]), ("Times less memory", &memories[..])];
    let name = "performance.svg";
    let file = if request.publishes { Path::new(ROOT).join("docs").join(name) } else { scratch(name) };
    fs::write(&file, chart::bars(&panels))?;
    println!("The chart is in {}.\n", file.display());
    Ok(())
}

fn threads(module: &Path) -> Outcome<String> {
    let wall = |jobs| measure(&by_tinsel(module, CHIP, jobs), 1).map(|cost| cost.wall * 1e3);
    let (mut one, mut two, count) = (f64::MAX, f64::MAX, instruction_count(&fs::read_to_string(module)?));
    // They take turns, since a shared machine's speed changes from one second to the next.
    for _ in 0..2 * RUNS {
        (one, two) = (one.min(wall(1)?), two.min(wall(2)?));
    }
    if fs::read(scratch("tinsel-1.o"))? != fs::read(scratch("tinsel-2.o"))? {
        return Err(format!("one thread and two give different objects for {}", module.display()).into());
    }
    Ok(format!(
        "| {count} instructions of libclc on two threads, with the same bytes | {two:.0} ms | One thread, {one:.0} ms | {:.2} | 1.7 |\n",
        one / two
    ))
}

fn small_kernel(file: &Path) -> Outcome<String> {
    let wall = |command| measure(&command, 10 * RUNS).map(|cost| cost.wall * 1e3);
    let (theirs, command) = (wall(by_llc(file, CHIP))?, wall(by_tinsel(file, CHIP, 1))?);
    let text = fs::read_to_string(file)?;
    let call = |_| {
        let start = Instant::now();
        tinsel::code_object(&text, CHIP).map(|_| start.elapsed().as_secs_f64() * 1e3)
    };
    let calls = (0..100 * RUNS).map(call).collect::<Result<Vec<_>, _>>()?;
    let row = |how: &str, ours: f64, goal: &str| {
        let (count, ratio) = (instruction_count(&text), theirs / ours);
        format!("| {count} instructions {how} | {ours:.2} ms | llc, {theirs:.1} ms | {ratio:.1} | {goal} |\n")
    };
    Ok(row("from the command line", command, "15")
        + &row("through the library", calls.iter().copied().fold(f64::MAX, f64::min), "50")
        + &row("in a process's first call of the library", calls[0], ""))
}
