//! libclc's scalar maths in kernels, checked against the host's libm within OpenCL's bounds.

mod case;
mod functions;
mod judge;
mod known;

use crate::device::Device;
use crate::route::TRIPLE;
use crate::tools::Folder;
use crate::{Bench, Error, Failure, Report, Setup};
use case::{Case, GROUP_SIZE, Input};
use judge::Miss;
use rayon::prelude::*;
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;
use std::path::PathBuf;
use tinsel::run::Argument;

/// Where Debian's libclc-22 has its bitcode.
pub const LIBRARY: &str = "/usr/lib/clc/amdgcn-amd-amdhsa.bc";

/// Reading libclc takes a while, so modules are large.
const KERNELS_IN_MODULE: usize = 56;

/// Which functions to run, and on what.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What decides the random inputs.
    pub seed: u64,
    /// How many each function gets, beside the edge cases.
    pub count: u32,
    /// Names such as `sin` or `sin_f32`, or none for all.
    pub only: Vec<String>,
    /// libclc's bitcode.
    pub library: PathBuf,
    /// Whether the known faults of libclc are failures.
    pub strict: bool,
    /// Whether the functions are dealt out among the chips, so that each runs on one.
    pub deal: bool,
}

/// Runs the functions of `plan` on each setup.
pub fn run(bench: &Bench, plan: &Plan) -> Result<Report, Error> {
    if let Some(name) = plan.only.iter().find(|name| !case::all().any(|case| case.is_called(name))) {
        return Err(Error::NoFunction(name.clone()));
    }
    let is_chosen = |case: &Case| plan.only.is_empty() || plan.only.iter().any(|name| case.is_called(name));
    let cases: Vec<_> = case::all().filter(is_chosen).collect();
    let chips: Vec<_> = bench.setups.chunk_by(|a, b| a.chip == b.chip).collect();
    let run_one = |(index, cases)| {
        run_module(bench, plan, cases, if plan.deal { chips[index % chips.len()] } else { &bench.setups })
    };
    let share = if plan.deal { cases.len().div_ceil(chips.len().max(1)) } else { cases.len() };
    let modules = cases.par_chunks(share.clamp(1, KERNELS_IN_MODULE)).with_max_len(1).enumerate();
    modules.map(run_one).try_reduce(Report::default, |a, b| Ok(a.joined(b)))
}

fn run_module(bench: &Bench, plan: &Plan, cases: &[Case], setups: &[Setup]) -> Result<Report, Error> {
    let mut folder = Folder::new(&bench.folder, &cases[0].name())?;
    let local = format!("@local = internal addrspace(3) global [{GROUP_SIZE} x i64] poison\n");
    folder.write(
        "written.ll",
        [TRIPLE.to_owned(), local].into_iter().chain(cases.iter().map(Case::kernel)).collect::<String>(),
    )?;
    folder.link("libclc.bc", &plan.library)?;
    folder.run("llvm-link-22 --only-needed --internalize written.ll libclc.bc -S -o gpu.ll")?;
    folder.write("reference.c", include_str!("reference.c"))?;
    folder.run("cc -ffp-contract=off reference.c -o reference -lm")?;

    let mut devices = Vec::new();
    for &setup in setups {
        match setup.build(bench, &folder).and_then(|object| Device::load(bench.target, &object)) {
            Err(missing @ (Error::NoTool { .. } | Error::File(_))) => return Err(missing),
            device => devices.push((setup, device.map_err(|error| error.to_string()))),
        }
    }
    let mut report = Report::default();
    for case in cases {
        let inputs = case.inputs(plan.seed, plan.count);
        let reference = reference(case, &inputs, &folder)?;
        for (setup, device) in &mut devices {
            let outcome = device.as_mut().map_err(|problem| problem.clone()).and_then(|device| {
                let (misses, instructions) =
                    run_case(case, &inputs, &reference, device).map_err(|it| it.to_string())?;
                report.tally(*setup).instructions += instructions;
                let new: Vec<_> =
                    misses.iter().filter(|miss| plan.strict || !known::excuses(case, miss)).collect();
                if new.is_empty() { Ok(misses.is_empty()) } else { Err(describe(case, &new, inputs.len())) }
            });
            match outcome {
                Ok(true) => report.tally(*setup).right += 1,
                Ok(false) => report.tally(*setup).excused += 1,
                Err(problem) => {
                    let repeat = format!(
                        "maths --only {} --seed {} --count {} {}",
                        case.name(),
                        plan.seed,
                        plan.count,
                        setup.flags(bench)
                    );
                    report.fail(Failure {
                        kernel: case.name(),
                        setup: *setup,
                        problem,
                        repeat,
                        folder: folder.keep(),
                    });
                }
            }
        }
    }
    Ok(report)
}

fn reference(case: &Case, inputs: &[Input], folder: &Folder) -> Result<Vec<[Quad; 2]>, Error> {
    let numbers = inputs.iter().flat_map(|&input| case.arguments(input));
    folder.write("inputs", numbers.flat_map(f64::to_ne_bytes).collect::<Vec<_>>())?;
    let name = case.function.name.trim_start_matches("half_").trim_start_matches("native_");
    let output = folder.run(&format!("./reference {name} {} inputs", case.bits))?;
    let pairs = output.as_chunks().0.as_chunks().0.iter();
    Ok(pairs.map(|pair| pair.map(|bytes| Quad::from_bits(u128::from_ne_bytes(bytes)))).collect())
}

/// The results that are out of bounds, and how many instructions ran.
fn run_case(
    case: &Case,
    inputs: &[Input],
    reference: &[[Quad; 2]],
    device: &mut Device,
) -> Result<(Vec<Miss>, u64), Error> {
    let bytes: Vec<_> = inputs.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
    let mut arguments = [vec![0xa5; 16 * inputs.len()], bytes].map(Argument::Buffer);
    let instructions =
        device.run(&case.name(), (inputs.len() / GROUP_SIZE) as u32, GROUP_SIZE as u32, &mut arguments)?;
    let results =
        arguments[0].bytes().as_chunks().0.as_chunks().0.iter().map(|pair| pair.map(u64::from_le_bytes));
    let judged = results
        .enumerate()
        .map(|(at, results)| judge::judge(case, case.arguments(inputs[at]), results, reference[at]));
    Ok((judged.flatten().collect(), instructions))
}

/// A few of `misses`, from the first to the last.
fn describe(case: &Case, misses: &[&Miss], total: usize) -> String {
    let mut text = format!("{} of {total} results are out of bounds", misses.len());
    for Miss { arguments, is_second, found, expected, ulps } in
        misses.iter().step_by(misses.len().div_ceil(6))
    {
        let count = case.floats() + usize::from(case.function.shape == functions::Shape::WithInt);
        let verb = if *is_second { "stores" } else { "gives" };
        text +=
            &format!("\n{:?} {verb} {found:?} for {expected:?}, {ulps:.3e} ulps off", &arguments[..count]);
    }
    text
}
