//! Properties of the whole selector, on seeded random programs. `TINSEL_SEEDS` asks for more of them.

use crate::common::{CHIPS, GENERATIONS, compile, mir, options, random, read, subtarget, tables};
use std::process::Command;
use tinsel::engine::mir::{Function, InstId};
use tinsel::engine::tables::RuleSetId;
use tinsel::engine::{Context, Stage, Target};
use tinsel::{Edge, Options, Passes};
use tinsel_amdgpu::Amdgpu;
use tinsel_sim::{Interpreter, Stop, Value, Wave};

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TINSEL_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Three lanes, one of them inactive, after `function`.
fn run(
    interpreter: &mut Interpreter<'static>,
    function: &Function,
    seed: u64,
) -> Result<Wave<'static>, Stop> {
    let (mut wave, register) = (Wave::new(tables(), 3, seed), |name| tables().register_named(name).unwrap());
    wave.set_active(0b111 ^ 1 << (seed % 3));
    wave.set_physical(
        register("vgpr0_vgpr1"),
        &[1, 2, 3].map(|lane| Value::signed(64, lane * random::LANE_BYTES)),
    );
    wave.set_physical(register("sgpr0_sgpr1"), &[Value::signed(64, 1 << 32)]);
    interpreter.run(function, &mut wave).map(|_| wave)
}

#[test]
fn selected_code_stores_what_the_generic_code_stores() {
    for chip in GENERATIONS {
        let mut interpreter = Interpreter::new(tables(), &subtarget(chip));
        let (mut compared, seeds) = (0, seeds(80));
        for seed in seeds.clone() {
            let generic = mir(&random::body(seed));
            let Ok(expected) = run(&mut interpreter, &read(&generic), seed) else { continue };
            compared += 1;
            let at_once = |optimize| compile(&generic, &Options { optimize, ..options(chip) }).mir();
            let one_stage = |text: String, stage: Stage| {
                let passes = Passes::between(
                    Some(Edge::Before(stage.name().into())),
                    Some(Edge::After(stage.name().into())),
                );
                compile(&text, &Options { passes, ..options(chip) }).mir()
            };
            let in_steps = (seed % 4 == 0).then(|| Stage::ALL.into_iter().fold(generic.clone(), one_stage));
            for selected in [at_once(true), at_once(false)].into_iter().chain(in_steps) {
                let difference = run(&mut interpreter, &read(&selected), seed)
                    .map(|wave| wave.memory.difference(&expected.memory));
                assert_eq!(
                    difference,
                    Ok(None),
                    "seed {seed} on {chip}\n{generic}\n{}",
                    selected.split_once("body:").unwrap().1
                );
            }
        }
        assert!(10 * compared >= 9 * seeds.end, "only {compared} programs have a meaning");
    }
}

/// What llc's passes from the legalizer to `last` make of `generic`, unless they fail or never end.
fn by_llc(generic: &str, chip: &str, last: &str) -> Option<String> {
    let file = tempfile::Builder::new().suffix(".mir").tempfile().unwrap();
    std::fs::write(&file, generic).unwrap();
    let output = Command::new("timeout")
        .args(["1", "llc-22"])
        .args(["-mtriple=amdgcn-amd-amdhsa", "-mattr=-real-true16", "-mcpu", chip, "-o", "-", "-global-isel"])
        .args(["-start-before=legalizer", "-stop-after", last, "-disable-symbolication"])
        .arg(file.path())
        .output()
        .expect("timeout is on PATH");
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

/// llc's result is held to the program's meaning first, so that a fault of llc is not taken for one of ours.
#[test]
#[ignore = "needs llc-22"]
fn each_stage_takes_what_llc_gives() {
    let (mut compared, seeds) = (0, seeds(165));
    for seed in seeds.clone() {
        let chip = GENERATIONS[seed as usize % GENERATIONS.len()];
        let mut interpreter = Interpreter::new(tables(), &subtarget(chip));
        let generic = mir(&(random::body(seed) + "S_ENDPGM 0"));
        let Ok(expected) = run(&mut interpreter, &read(&generic), seed) else { continue };
        let Some(given) =
            by_llc(&generic, chip, ["legalizer", "regbankselect", "regbankselect"][seed as usize % 3])
        else {
            continue;
        };
        let mut difference = |text: &str| {
            run(&mut interpreter, &read(text), seed).map(|wave| wave.memory.difference(&expected.memory))
        };
        if matches!(difference(&given), Ok(Some(_))) {
            continue;
        }
        compared += 1;
        let selected = compile(&given, &options(chip)).mir();
        assert_eq!(difference(&selected), Ok(None), "seed {seed} on {chip}\n{given}\n{selected}");
    }
    assert!(2 * compared >= seeds.end, "llc gave only {compared} programs");
}

/// The oracle tries the rules in order, test by test.
#[test]
fn tries_find_the_rule_that_a_naive_matcher_finds() {
    let (target, mut matched) = (Amdgpu::builtin(), [0; RuleSetId::KEYWORDS.len()]);
    for (seed, chip) in seeds(150).flat_map(|seed| CHIPS.map(|chip| (seed, chip))) {
        for stage in Stage::ALL {
            let options = Options {
                passes: Passes::between(None, Some(Edge::Before(stage.name().into()))),
                ..options(chip)
            };
            let (mut function, subtarget) =
                (read(&compile(&mir(&random::body(seed)), &options).mir()), subtarget(chip));
            let insts: Vec<InstId> = function.all_insts().collect();
            let mut cx = Context::new(target.engine(), &subtarget, &mut function);
            cx.enter(stage);
            for (inst, set) in insts
                .iter()
                .flat_map(|&inst| (0..RuleSetId::KEYWORDS.len() as u8).map(move |set| (inst, RuleSetId(set))))
            {
                let Some(matcher) = target.engine().matcher(set, cx.function[inst].opcode()) else {
                    continue;
                };
                let naive =
                    matcher.rules.iter().find(|rule| cx.try_rule(matcher, rule, inst, 0).unwrap().is_ok());
                let by_trie = cx.find(set, inst).unwrap().map(|found| found.rule);
                assert_eq!(
                    by_trie.map(std::ptr::from_ref),
                    naive.map(|rule| std::ptr::from_ref(rule.get())),
                    "seed {seed} on {chip} before {stage:?}"
                );
                matched[set.index()] += usize::from(naive.is_some());
            }
        }
    }
    assert!(
        matched.iter().filter(|&&count| count > 1000).count() >= 5,
        "too few matches to show anything: {matched:?}"
    );
}
