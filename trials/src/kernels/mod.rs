//! Random kernels that have exactly one right result, checked lane by lane against the host.

mod calls;
mod floats;
mod host;
mod integers;
mod known;
mod layout;
mod memory;
mod program;
mod statements;
mod ty;
mod values;
mod writer;

pub use program::Program;

use crate::device::Device;
use crate::route::{FOR_LLC, TRIPLE};
use crate::tools::Folder;
use crate::{Bench, Error, Failure, Report, Route, Setup};
use rayon::prelude::*;
use std::ops::Range;
use tinsel::run::Argument;

/// About how many statements a kernel has, unless asked otherwise.
pub const USUAL_SIZE: u32 = 20;

/// Kernels share a module, since starting LLVM's tools costs as much as compiling one.
const KERNELS_IN_MODULE: usize = 12;

/// Which kernels to run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// One kernel for each.
    pub seeds: Range<u64>,
    /// About how many statements each has.
    pub size: u32,
    /// Whether a kernel that fails is cut down before it is reported.
    pub shrink: bool,
}

/// Every third kernel is optimized as a front end would. The others are only put in SSA form.
fn passes(seed: u64) -> &'static str {
    match seed % 3 {
        0 => "function(mem2reg),default<O2>",
        _ => "function(unreachableblockelim,mem2reg,instsimplify,adce),globaldce",
    }
}

/// Runs the kernels of `plan` on each setup.
pub fn run(bench: &Bench, plan: &Plan) -> Result<Report, Error> {
    let mut seeds: Vec<u64> = plan.seeds.clone().collect();
    seeds.sort_by_key(|&seed| passes(seed));
    let alike = seeds.chunk_by(|&a, &b| passes(a) == passes(b));
    let modules: Vec<_> = alike.flat_map(|seeds| seeds.chunks(KERNELS_IN_MODULE)).collect();
    let run_seeds = |seeds: &[u64]| {
        let programs: Vec<_> = seeds.iter().map(|&seed| Program::generate(seed, plan.size)).collect();
        run_module(bench, plan, &programs, &bench.setups)
    };
    modules.into_par_iter().with_max_len(1).map(run_seeds).try_reduce(Report::default, |a, b| Ok(a.joined(b)))
}

fn run_module(bench: &Bench, plan: &Plan, programs: &[Program], setups: &[Setup]) -> Result<Report, Error> {
    let (mut module, mut report) = (Module::new(bench, programs)?, Report::default());
    for &setup in setups {
        let outcomes = match module.run(bench, setup) {
            Ok(outcomes) => outcomes,
            Err(missing @ (Error::NoTool { .. } | Error::File(_))) => return Err(missing),
            Err(error) if programs.len() == 1 => {
                if known::excuses(setup, &error.to_string(), &module.folder.read_text("gpu.ll")?) {
                    report.tally(setup).excused += 1;
                    continue;
                }
                vec![Err(error.to_string())]
            }
            Err(error) => {
                let right = report.tally(setup).right;
                for half in programs.chunks(programs.len().div_ceil(2)) {
                    report = report.joined(run_module(bench, plan, half, &[setup])?);
                }
                if report.tally(setup).right == right + programs.len() {
                    report.fail(module.failure(
                        bench,
                        plan,
                        &programs[0],
                        setup,
                        format!("only with its neighbours: {error}"),
                    ));
                }
                continue;
            }
        };
        for (program, outcome) in programs.iter().zip(outcomes) {
            match outcome {
                Ok(instructions) => {
                    report.tally(setup).right += 1;
                    report.tally(setup).instructions += instructions;
                }
                Err(problem) if plan.shrink => report.fail(shrunk(bench, plan, program, setup, problem)?),
                Err(problem) => report.fail(module.failure(bench, plan, program, setup, problem)),
            }
        }
    }
    Ok(report)
}

/// The failure of the least part of `program` that fails at the same step.
fn shrunk(
    bench: &Bench,
    plan: &Plan,
    program: &Program,
    setup: Setup,
    problem: String,
) -> Result<Failure, Error> {
    let step = |problem: &str| problem.split(' ').next().map(str::to_owned);
    let try_alone = |program: &Program| {
        let module = Module::new(bench, std::slice::from_ref(program)).ok()?;
        let found =
            module.run(bench, setup).map_or_else(|error| Some(error.to_string()), |mut all| all.pop()?.err());
        found.filter(|found| step(found) == step(&problem)).map(|found| (module, found))
    };
    let least = program.clone().shrink(|smaller| try_alone(smaller).is_some());
    let (mut module, found) = match try_alone(&least) {
        Some(failed) => failed,
        None => (Module::new(bench, &[least])?, format!("only with its neighbours: {problem}")),
    };
    Ok(module.failure(bench, plan, program, setup, found))
}

/// Programs that are ready for any setup, each with the host's output.
struct Module {
    folder: Folder,
    expected: Vec<(Program, Vec<u8>)>,
}

impl Module {
    fn new(bench: &Bench, programs: &[Program]) -> Result<Module, Error> {
        let mut folder = Folder::new(&bench.folder, &programs[0].name())?;
        let text: String = programs.iter().map(Program::text).collect();
        folder.write("written.ll", TRIPLE.to_owned() + &text)?;
        let optimize = format!(
            "opt-22 -passes={} -disable-loop-unrolling -S written.ll -o gpu.ll",
            passes(programs[0].seed)
        );
        let outputs = folder.run(&optimize).and_then(|_| host::run(programs, &folder));
        let outputs = outputs.inspect_err(|_| eprintln!("files: {}", folder.keep().display()))?;
        if bench.setups.iter().any(|setup| matches!(setup.route, Route::Llc | Route::Selector)) {
            // The pass with which llc makes loops reducible loses values on critical edges, so it runs here, after those are split.
            folder.run(&format!("opt-22 -passes=break-crit-edges,fix-irreducible -S gpu.ll -o {FOR_LLC}"))?;
        }
        Ok(Module { folder, expected: programs.iter().cloned().zip(outputs).collect() })
    }

    /// For each program, how many instructions it ran or what went wrong.
    fn run(&self, bench: &Bench, setup: Setup) -> Result<Vec<Result<u64, String>>, Error> {
        let mut device = Device::load(bench.target, &setup.build(bench, &self.folder)?)?;
        let run_one = |(program, expected): &(Program, Vec<u8>)| {
            let table = layout::table(program.seed);
            let mut arguments =
                [layout::first_output(&table), table.clone(), table.clone()].map(Argument::Buffer).to_vec();
            arguments.extend([8, 4, 2, 1].map(|bytes| Argument::Value(table[..bytes].to_vec())));
            let instructions = device
                .run(&program.name(), layout::GROUPS, layout::GROUP_SIZE, &mut arguments)
                .map_err(|error| error.to_string())?;
            layout::difference(arguments[0].bytes(), expected).map_or(Ok(instructions), Err)
        };
        Ok(self.expected.iter().map(run_one).collect())
    }

    fn failure(
        &mut self,
        bench: &Bench,
        plan: &Plan,
        program: &Program,
        setup: Setup,
        problem: String,
    ) -> Failure {
        let repeat = format!(
            "kernels --seed {} --count 1 --size {} --shrink {}",
            program.seed,
            plan.size,
            setup.flags(bench)
        );
        Failure { kernel: program.name(), setup, problem, repeat, folder: self.folder.keep() }
    }
}
