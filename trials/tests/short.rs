//! A short run of each trial.

use tinsel::Description;
use tinsel_trials::{Bench, CHIPS, Error, Report, Route, Setup, kernels, maths};

/// Runs `trial` on every setup, each of which must get at least `least` kernels right.
fn check(least: usize, trial: impl Fn(&Bench) -> Result<Report, Error>) {
    let (description, setups) = (Description::builtin(), Setup::all(&CHIPS, &[Route::Llc, Route::Tinsel]));
    let bench = Bench {
        target: &*description.target().unwrap(),
        optimize: true,
        setups,
        folder: env!("CARGO_TARGET_TMPDIR").into(),
    };
    let report = trial(&bench).unwrap_or_else(|error| panic!("{error}"));
    assert!(report.failures.is_empty(), "{report}");
    let passed = report.tallies.iter().filter(|(_, tally)| tally.right >= least);
    assert_eq!(passed.count(), bench.setups.len(), "{report}");
}

#[test]
#[ignore = "needs LLVM 22, lld and a C compiler"]
fn random_kernels_give_the_hosts_results() {
    check(30, |bench| {
        kernels::run(bench, &kernels::Plan { seeds: 0..36, size: kernels::USUAL_SIZE, shrink: false })
    });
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
    check(10, |bench| maths::run(bench, &plan));
}

#[test]
fn a_seed_decides_a_program_and_shrinking_keeps_what_is_needed() {
    let has_call = |program: &kernels::Program| program.text().contains("call ccc");
    let program = (0..).map(|seed| kernels::Program::generate(seed, 40)).find(has_call).unwrap();
    assert_eq!(program.text(), kernels::Program::generate(program.seed, 40).text());
    let least = program.clone().shrink(has_call);
    assert!(has_call(&least) && 2 * least.text().len() < program.text().len(), "{}", least.text());
}
