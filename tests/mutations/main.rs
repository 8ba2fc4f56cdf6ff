//! Spoils the shipped rules, one mistake at a time, and expects the verifier to find each that changes meaning.
//!
//! `TINSEL_MUTATION_SEED` picks other mutants. `TINSEL_MUTATE_ALL=maths.tin:,divide.tin:` tries instead every
//! mutant of the rules with such a place.

mod mutate;

use fastrand::Rng;
use mutate::{Home, KINDS, Mutant, Mutator, matchers, with_mutant};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tinsel::engine::tables::{Action, Rule, Tables};
use tinsel::{Edit, Effort, Finding, Verdict};

const MUTANTS: usize = 200;
/// The mutants that pass their tests without a proof, and why each is as right as its rule.
const EQUIVALENT: &str = include_str!("equivalent.txt");
/// The wrong mutants that the verifier is known to miss, and what it would take to catch each.
const MISSED: &str = include_str!("missed.txt");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Caught,
    Proved,
    /// It is proved to do only what its rule does.
    Alike,
    Recorded,
    /// It is wrong, and known to pass.
    Known,
    /// It matches nothing, or its form has an instruction without semantics. It does not count.
    Idle,
    Missed(String),
}

fn compile() -> Tables {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("rules/amdgpu/amdgpu.tin");
    tinsel_codegen::compile(&root, &tinsel::files_of(&root)).unwrap().tables
}

fn verify(tables: &Tables, form: &Rule, effort: Effort) -> Finding {
    let mut report = tinsel::verify(tables, effort, |rule| std::ptr::eq(rule, form), |_, _| {});
    assert!(effort.solver_limit.is_none() || report.without_proofs.is_none(), "{report}");
    report.findings.remove(0)
}

fn is_listed(list: &str, mutant: &Mutant) -> bool {
    let names = list.lines().filter_map(|line| line.strip_prefix("  "));
    names.map(|name| (name, name.split_once('*'))).any(|(name, parts)| match parts {
        Some((start, end)) => mutant.name.starts_with(start) && mutant.name.ends_with(end),
        None => mutant.name == name,
    })
}

fn fate(tables: &mut Tables, mutant: &Mutant) -> Fate {
    let original = &matchers(tables)[mutant.home.matcher].1.rules[mutant.home.index].get().clone();
    with_mutant(tables, mutant, |tables, edited| {
        // A proof speaks of the types that were tried, so a survivor must hold at more.
        let closer = Effort { instances: 2 * Effort::FULL.instances, seed: 1, ..Effort::FULL };
        let is_alike =
            || tinsel::verify_edit(tables, closer, Edit { edited, original }).proved().count() == 1;
        let finding = verify(tables, edited, Effort::FULL);
        match finding.verdict {
            Verdict::Wrong(_) => Fate::Caught,
            Verdict::Unmatched | Verdict::Unchecked(_) => Fate::Idle,
            Verdict::Tested if is_listed(MISSED, mutant) => Fate::Known,
            Verdict::Tested if !is_listed(EQUIVALENT, mutant) && is_alike() => Fate::Alike,
            Verdict::Tested if !is_listed(EQUIVALENT, mutant) => Fate::Missed(finding.to_string()),
            verdict => match verify(tables, edited, closer) {
                wrong @ Finding { verdict: Verdict::Wrong(_), .. } => {
                    Fate::Missed(format!("a closer look says {wrong}"))
                }
                _ if verdict == Verdict::Proved => Fate::Proved,
                _ => Fate::Recorded,
            },
        }
    })
}

/// The forms of each written rule that builds something.
fn written_rules(tables: &Tables) -> Vec<(String, Vec<Home>)> {
    let mut rules = BTreeMap::<_, Vec<Home>>::new();
    for (matcher, (_, forms)) in matchers(tables).into_iter().enumerate() {
        for (index, rule) in forms.rules.iter().enumerate() {
            if !rule.derived && matches!(rule.action, Action::Rewrite(_)) {
                rules.entry(tables.place_of(rule.origin)).or_default().push(Home { matcher, index });
            }
        }
    }
    rules.into_iter().collect()
}

/// Mutants of each kind in turn, each of a random form of a random rule.
fn draw(tables: &Tables, count: usize, seed: u64) -> Vec<Mutant> {
    let (mutator, rules, mut rng) = (Mutator::new(tables), written_rules(tables), Rng::with_seed(seed));
    let mut one_of = |kind| loop {
        let forms = &rng.choice(&rules).unwrap().1;
        let mut mutants = mutator.mutants(*rng.choice(forms).unwrap());
        mutants.retain(|mutant| mutant.kind == kind);
        if let Some(mutant) = rng.choice(mutants) {
            return mutant;
        }
    };
    KINDS.into_iter().cycle().take(count).map(&mut one_of).collect()
}

fn every_mutant(tables: &Tables, places: &str) -> Vec<Mutant> {
    let (mutator, mut rules) = (Mutator::new(tables), written_rules(tables));
    rules.retain(|rule| places.split(',').any(|place| format!("{} ", rule.0).contains(place)));
    rules.into_iter().flat_map(|rule| rule.1).flat_map(|home| mutator.mutants(home)).collect()
}

#[test]
#[ignore = "needs z3"]
fn every_mutation_that_changes_meaning_is_caught() {
    let seed =
        std::env::var("TINSEL_MUTATION_SEED").map_or(0, |seed| seed.parse().expect("the seed is a number"));
    let (mutants, wanted) = match std::env::var("TINSEL_MUTATE_ALL") {
        Ok(places) => (every_mutant(&compile(), &places), usize::MAX),
        Err(_) => (draw(&compile(), 2 * MUTANTS, seed), MUTANTS),
    };
    let (next, counted) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let (mut tables, mut fates) = (compile(), Vec::new());
        while counted.load(Relaxed) < wanted
            && let index = next.fetch_add(1, Relaxed)
            && let Some(mutant) = mutants.get(index)
        {
            fates.push((index, fate(&mut tables, mutant)));
            counted.fetch_add(usize::from(fates[fates.len() - 1].1 != Fate::Idle), Relaxed);
        }
        fates
    };
    let mut fates: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..rayon::current_num_threads().min(8)).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    fates.sort();
    fates.retain(|fate| fate.1 != Fate::Idle);
    fates.truncate(wanted);

    let count = |kind: Fate| fates.iter().filter(|fate| fate.1 == kind).count();
    let [caught, proved, alike, recorded, known] =
        [Fate::Caught, Fate::Proved, Fate::Alike, Fate::Recorded, Fate::Known].map(count);
    println!(
        "{} mutants: {caught} caught, {proved} proved, {alike} proved to equal their rule, {recorded} recorded, {known} known to be missed",
        fates.len()
    );
    let missed = fates.iter().filter_map(|(index, fate)| match fate {
        Fate::Missed(how) => Some(format!("{}\n  {how}\n", mutants[*index].name)),
        _ => None,
    });
    let missed: String = missed.collect();
    assert!(missed.is_empty(), "with seed {seed}, these mutants were missed:\n{missed}");
    assert!(fates.len() == MUTANTS || wanted != MUTANTS, "only {} mutants could be run", fates.len());
}
