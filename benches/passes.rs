//! Times the passes from the combiner to the selector, beside llc's on the same MIR.
//!
//! `cargo bench --bench passes -- PATH...` takes MIR as llc's IR translator writes it, LLVM IR, or folders
//! of either. Functions that name no chip get gfx1100. Both programs run as processes and report through
//! `-time-passes`, so both start cold, and reading and writing count for neither.

mod common;

use common::{Outcome, ROOT, Request, llc, output, tinsel};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use tinsel::engine::mir::{self, Function, MirFile};

/// Each figure is the best of so many runs.
const RUNS: usize = 3;
const SELECT: [&str; 6] = [
    "-mcpu=gfx1100",
    "-global-isel",
    "-start-after=irtranslator",
    "-stop-after=instruction-select",
    "-time-passes",
    "-o=/dev/null",
];
/// What llc's report lists besides the passes in that range and their analyses, which ours include too.
const NOT_PASSES: [&str; 3] = ["MIR Printing", "Free MachineFunction", "Total"];

/// The least sum, in milliseconds, of the times that `time_in` finds in the lines of a report.
fn best_time(command: &mut Command, time_in: impl Fn(&str) -> Option<f64>) -> Outcome<f64> {
    let mut best = f64::MAX;
    for _ in 0..RUNS {
        let (_, report) = output(command)?;
        best = best.min(report.lines().filter_map(&time_in).sum());
    }
    Ok(best)
}

fn llc_time(line: &str) -> Option<f64> {
    // The wall time is the last column before the name: `0.0084 ( 15.6%)  InstructionSelect`.
    let (columns, name) = line.rsplit_once("%)")?;
    let seconds: f64 = columns.rsplit_once('(')?.0.split_whitespace().last()?.parse().ok()?;
    NOT_PASSES.iter().all(|other| !name.contains(other)).then_some(seconds * 1e3)
}

fn our_time(line: &str) -> Option<f64> {
    let (time, name) = line.split_once(" ms ")?;
    tinsel::Stage::ALL.iter().any(|stage| stage.name() == name.trim()).then(|| time.trim().parse().ok())?
}

/// Writes `input` to `scratch` as MIR that both can read, and counts its instructions.
fn prepare(input: &Path, scratch: &Path) -> Outcome<usize> {
    let is_ir = input.extension().is_some_and(|extension| extension == "ll");
    if is_ir {
        output(
            llc()
                .args(["-mcpu=gfx1100", "-global-isel", "-stop-after=irtranslator"])
                .arg(input)
                .arg("-o")
                .arg(scratch),
        )?;
    }
    let text = fs::read_to_string(if is_ir { scratch } else { input })?;
    let (file, tables) = (MirFile::split(&text)?, tinsel_amdgpu::rules::tables());
    let (mut function, mut out, mut count) = (Function::default(), String::new(), 0);
    file.write_module(&mut out);
    for document in &file.documents {
        document.read(tables, file.module.as_ref(), &mut function)?;
        // llc crashes on a live-in that nothing has copied yet, since the text does not give its type.
        let copied =
            |&(_, copy): &(_, Option<mir::Reg>)| copy.is_some_and(|reg| function[reg].def().is_some());
        function.info.live_ins = function.info.live_ins.iter().copied().filter(copied).collect();
        count += function.inst_count();
        mir::write_function(&function, tables, mir::WriteOptions::default(), &mut out);
    }
    fs::write(scratch, out)?;
    Ok(count)
}

fn main() -> ExitCode {
    common::main(run)
}

fn run(request: Request) -> Outcome<()> {
    let mut paths: Vec<PathBuf> = request.words.iter().map(PathBuf::from).collect();
    paths.extend(paths.is_empty().then(|| Path::new(ROOT).join("examples/kernels")));
    let (inputs, scratch) = (common::files(&paths, &["ll", "mir"])?, common::scratch("passes.mir"));
    let mut rows = Vec::new();
    println!("{:>12} {:>10} {:>10} {:>7}", "instructions", "llc ms", "tinsel ms", "ratio");
    for input in &inputs {
        let by_llc = |count| Ok((count, best_time(llc().args(SELECT).arg(&scratch), llc_time)?));
        let (count, theirs) = match prepare(input, &scratch).and_then(by_llc) {
            Ok(both) => both,
            Err(error) => {
                println!("left out {}: {}", input.display(), error.to_string().lines().next().unwrap_or(""));
                continue;
            }
        };
        let ours = best_time(tinsel().args(["compile", "--jobs=1"]).args(SELECT).arg(&scratch), our_time)?;
        println!("{count:>12} {theirs:>10.2} {ours:>10.3} {:>7.1} {}", theirs / ours, input.display());
        rows.push([count as f64, theirs, ours]);
    }

    let [count, theirs, ours] = [0, 1, 2].map(|column| rows.iter().map(|row| row[column]).sum::<f64>());
    let mean = common::geometric_mean(rows.iter().map(|row| row[1] / row[2]));
    println!(
        "for each generic instruction: llc {:.0} ns, tinsel {:.0} ns",
        theirs * 1e6 / count,
        ours * 1e6 / count
    );
    println!(
        "{:.1} times as fast in total, and {mean:.1} times as the geometric mean of {} inputs",
        theirs / ours,
        rows.len()
    );
    Ok(())
}
