//! A short run of each trial.

use tinsel::Description;
use tinsel_trials::{Bench, CHIPS, Error, Report, Route, Setup, kernels, maths, programs};

/// Runs `trial` on every chip by each of `routes`. Nothing may fail, and each must get `least` kernels right.
fn check(routes: &[Route], least: usize, trial: impl Fn(&Bench) -> Result<Report, Error>) {
    let (description, setups) = (Description::builtin(), Setup::all(&CHIPS, routes));
    let bench = Bench {
        target: &*description.target().unwrap(),
        optimize: true,
        setups,
        folder: env!("CARGO_TARGET_TMPDIR").into(),
    };
    let report = trial(&bench).unwrap_or_else(|error| panic!("{error}"));
    assert!(report.failures.is_empty(), "{report}");
    let passed =
        report.tallies.iter().filter(|(setup, tally)| routes.contains(&setup.route) && tally.right >= least);
    assert_eq!(passed.count(), bench.setups.len(), "{report}");
}

fn random_kernels(count: u64) -> impl Fn(&Bench) -> Result<Report, Error> {
    move |bench| {
        kernels::run(bench, &kernels::Plan { seeds: 0..count, size: kernels::USUAL_SIZE, shrink: false })
    }
}

#[test]
#[ignore = "needs LLVM 22 and a C compiler"]
fn random_kernels_give_the_hosts_results() {
    check(&[Route::Tinsel, Route::Cramped], 12, random_kernels(12));
}

#[test]
#[ignore = "needs LLVM 22, lld and a C compiler"]
fn random_kernels_give_the_hosts_results_through_llc() {
    check(&[Route::Llc, Route::Selector], 3, random_kernels(4));
}

#[test]
#[ignore = "needs LLVM 22 and lld"]
fn a_kernel_from_a_file_gives_the_results_of_llcs_code() {
    let saxpy = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/kernels/saxpy.ll");
    check(&[Route::Tinsel], 1, |bench| programs::run(bench, &[saxpy.into()]));
}

#[test]
#[ignore = "needs LLVM 22, lld, libclc and a C compiler"]
fn libclcs_maths_is_within_opencls_bounds() {
    let plan = maths::Plan {
        seed: 0,
        count: 128,
        only: vec![],
        library: maths::LIBRARY.into(),
        strict: false,
        deal: true,
    };
    check(&[Route::Llc, Route::Tinsel], 10, |bench| maths::run(bench, &plan));
}

#[test]
fn a_seed_decides_a_program_and_shrinking_keeps_what_is_needed() {
    let has_call = |program: &kernels::Program| program.text().contains("call ccc");
    let program = (0..).map(|seed| kernels::Program::generate(seed, 40)).find(has_call).unwrap();
    assert_eq!(program.text(), kernels::Program::generate(program.seed, 40).text());
    let least = program.clone().shrink(has_call);
    assert!(has_call(&least) && 2 * least.text().len() < program.text().len(), "{}", least.text());
}
