//! Kernels from files, run on made-up arguments beside llc's code for them.
//!
//! Nothing says what a kernel expects, so several guesses are tried. One counts if llc's code ends and writes something.

use crate::device::Device;
use crate::tools::Folder;
use crate::{Bench, Error, Failure, Report, Route, Setup};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use tinsel::engine::ir::{Module, Type};
use tinsel::run::{Argument, Dispatch, Kernel};

const BUFFER_BYTES: usize = 2 << 20;
const LOCAL_BYTES: u32 = 4 << 10;
const STEP_LIMIT: u64 = 1_000_000;

/// Each guess: the values that integer arguments take by turns, and the shape of a group that has a free one.
/// Waves are whole, since matrix instructions read the lanes that are off too.
const GUESSES: [(&[u64], [u32; 3]); 4] =
    [(&[64], [64, 1, 1]), (&[32, 128, 64], [8, 4, 2]), (&[1], [64, 1, 1]), (&[16, 1, 0, 3], [8, 8, 1])];

/// Runs the kernels of `files` on each setup. A file in a folder that is named after a chip runs only on that, in
/// the first of its wave sizes.
pub fn run(bench: &Bench, files: &[PathBuf]) -> Result<Report, Error> {
    let run_file = |file: &PathBuf| {
        let folder = file.parent().and_then(Path::file_name).and_then(|name| name.to_str());
        let chip = folder.filter(|name| bench.target.engine().tables().chip_named(name).is_some());
        let mut report = Report::default();
        let own = bench.setups.iter().find(|setup| chip == Some(setup.chip.name)).map(|setup| setup.chip);
        for &setup in bench.setups.iter().filter(|setup| chip.is_none() || own == Some(setup.chip)) {
            let mut folder = Folder::new(&bench.folder, "program")?;
            folder.link("gpu.ll", file)?;
            match compare(bench, setup, &folder, &mut report) {
                Ok(Ok(())) => {}
                Err(missing @ (Error::NoTool { .. } | Error::File(_))) => return Err(missing),
                other => report.fail(Failure {
                    kernel: file.display().to_string(),
                    setup,
                    problem: other.map_or_else(|error| error.to_string(), Result::unwrap_err),
                    repeat: format!("programs {} {}", file.display(), setup.flags(bench)),
                    folder: folder.keep(),
                }),
            }
        }
        Ok(report)
    };
    files.par_iter().with_max_len(1).map(run_file).try_reduce(Report::default, |a, b| Ok(a.joined(b)))
}

/// Counts each kernel of the file in `folder`, for `setup` and for llc, until one differs.
fn compare(
    bench: &Bench,
    setup: Setup,
    folder: &Folder,
    report: &mut Report,
) -> Result<Result<(), String>, Error> {
    let (reference, text) = (Setup { route: Route::Llc, ..setup }, folder.read_text("gpu.ll")?);
    let module = Module::parse(&text).map_err(tinsel::Error::from)?;
    let mut ours = Device::load(bench.target, &setup.build(bench, folder)?)?;
    let mut theirs = Device::load(bench.target, &reference.build(bench, folder)?)?;
    for kernel in theirs.kernels().to_vec() {
        let mut counts = [0; 2];
        for (seed, (integers, shape)) in (0..).zip(GUESSES) {
            let given = arguments(&module, &kernel, integers, seed);
            let fits = kernel.max_group_size.is_none_or(|most| shape.iter().product::<u32>() <= most);
            let whole = [kernel.max_group_size.unwrap_or(1), 1, 1];
            // A kernel that limits its groups may count on having all those lanes.
            let size = kernel.required_group_size.unwrap_or(if fits && (whole[0] > 512 || seed > 1) {
                shape
            } else {
                whole
            });
            let dynamic_lds = if text.contains("external addrspace(3)") { 64 << 10 } else { 0 };
            let dispatch = Dispatch {
                step_limit: STEP_LIMIT,
                dynamic_lds,
                ..Dispatch::new(&kernel.name, [2, 1, 1], size)
            };
            let [mut expected, mut again, mut found] = [0; 3].map(|_| given.clone());
            let Ok(their_count) = theirs.dispatch(&dispatch, &mut expected) else { continue };
            if expected == given {
                continue;
            }
            let our_count = ours.dispatch(&dispatch, &mut found);
            let problem = our_count
                .as_ref()
                .map_or_else(|error| Some(error.to_string()), |_| difference(&found, &expected));
            match problem {
                None => counts = [counts[0] + our_count?, counts[1] + their_count],
                // What depends on the junk in unwritten memory has no right result.
                Some(_)
                    if theirs.dispatch(&Dispatch { seed: 1, ..dispatch }, &mut again).is_err()
                        || again != expected => {}
                Some(problem) => return Ok(Err(format!("`{}` with guess {seed}: {problem}", kernel.name))),
            }
        }
        for (setup, count) in [setup, reference].into_iter().zip(counts) {
            let tally = report.tally(setup);
            *(if count > 0 { &mut tally.right } else { &mut tally.excused }) += 1;
            tally.instructions += count;
        }
        report.ratios.extend((counts[1] > 0).then(|| counts[0] as f64 / counts[1] as f64));
    }
    Ok(Ok(()))
}

fn arguments(module: &Module, kernel: &Kernel, integers: &[u64], seed: u64) -> Vec<Argument> {
    let (mut random, mut integers) = (fastrand::Rng::with_seed(seed), integers.iter().cycle());
    let types = module.function(&kernel.name).into_iter().flat_map(|it| &it.parameters).map(|it| &it.ty);
    let argument = |(parameter, ty): (&tinsel::run::Parameter, &Type)| match ty {
        _ if parameter.is_local() => Argument::Local(LOCAL_BYTES),
        _ if parameter.is_buffer() => Argument::Buffer(floats(&mut random, BUFFER_BYTES)),
        Type::Int(..=64) => {
            Argument::Value(integers.next().unwrap_or(&0).to_le_bytes()[..parameter.size as usize].to_vec())
        }
        _ => Argument::Value(floats(&mut random, parameter.size as usize)),
    };
    kernel.parameters.iter().zip(types).map(argument).collect()
}

/// Bytes that are moderate positive numbers in each format of float.
fn floats(random: &mut fastrand::Rng, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    random.fill(&mut bytes);
    bytes.iter_mut().skip(1).step_by(2).for_each(|high| *high = 0x3f);
    bytes
}

/// The first words that differ by more than rounding does, read as any format of float.
fn difference(found: &[Argument], expected: &[Argument]) -> Option<String> {
    let is_near = |a: f64, b: f64, error: f64| {
        a.is_nan() && b.is_nan() || b.is_normal() && (a - b).abs() <= error * b.abs()
    };
    let are_near = |a: &[u8; 8], b: &[u8; 8]| {
        let words = a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0);
        let are_singles_near = |(a, b): (&[u8; 4], &[u8; 4])| {
            let halves = a.as_chunks::<2>().0.iter().zip(b.as_chunks::<2>().0);
            let mut halves = halves.map(|(&a, &b)| [a, b].map(u16::from_le_bytes));
            let [a, b] = [*a, *b].map(f32::from_le_bytes);
            (b.is_normal() || b.is_nan()) && is_near(a.into(), b.into(), 1e-4)
                || halves.all(|[a, b]| a == b || a.abs_diff(b) <= 2 && b & 0x7c00 != 0)
        };
        is_near(f64::from_le_bytes(*a), f64::from_le_bytes(*b), 1e-13)
            || words.into_iter().all(are_singles_near)
    };
    found.iter().zip(expected).enumerate().filter(|(_, (a, b))| a != b).find_map(
        |(index, (found, expected))| {
            let mut pairs =
                found.bytes().as_chunks().0.iter().zip(expected.bytes().as_chunks().0).enumerate();
            let (at, (a, b)) = pairs.find(|(_, (a, b))| a != b && !are_near(a, b))?;
            let [a, b] = [*a, *b].map(u64::from_le_bytes);
            Some(format!("argument {index} has {a:#018x} at byte {}, and llc's code gives {b:#018x}", 8 * at))
        },
    )
}
