//! Uniformity analysis and lane-mask lowering: on written cases, and against a model of the machine.

mod machines;
mod programs;

use std::sync::LazyLock;
use tinsel_engine::{lane_masks, uniformity};
use tinsel_mir::{
    Cfg, Cycles, Function, InstId, MirFile, WriteOptions, display_inst, verify, write_function,
};
use tinsel_tables::{ChipId, Subtarget, Tables, op};

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let files = tinsel_codegen::Disk::new().library(tinsel_rules::DIR);
    let compiled = tinsel_codegen::compile_text("wave.tin", include_str!("wave.tin"), &files);
    compiled.unwrap_or_else(|errors| panic!("{errors}")).tables
});

fn check_valid(function: &Function) {
    let verified = verify(function, &TABLES, &Subtarget::new(&TABLES, ChipId(0), &[]));
    verified.unwrap_or_else(|error| panic!("{error}\n{}", text_of(function)));
}

fn text_of(function: &Function) -> String {
    let mut text = String::new();
    write_function(function, &TABLES, WriteOptions { simplify: true }, &mut text);
    text
}

fn is_source(function: &Function, inst: InstId) -> bool {
    function[inst].opcode() == op::G_FREEZE
}

fn lowered(function: &Function) -> (Function, Cycles) {
    check_valid(function);
    let (mut function, cfg) = (function.clone(), Cfg::new(function));
    let cycles = Cycles::new(&function, &cfg);
    let found = uniformity::analyze(&mut function, &TABLES, &cfg, &cycles, is_source);
    lane_masks::lower(&mut function, &TABLES, &cfg, &cycles, &found);
    check_valid(&function);
    (function, cycles)
}

#[test]
fn a_wave_sees_what_its_lanes_would() {
    let mut runs = [0; 2];
    for seed in 0..1500 {
        let function = programs::random(&TABLES, seed);
        let (lowered, cycles) = lowered(&function);
        for is_linear in [false, true] {
            let Some(seen) = machines::run_wave(&lowered, &cycles, is_linear) else { continue };
            runs[usize::from(is_linear)] += 1;
            for (lane, seen) in seen.iter().enumerate() {
                let expected = machines::run_lane(&function, lane);
                let wrong = expected
                    .iter()
                    .zip(seen)
                    .position(|(expected, &seen)| expected.is_some_and(|e| e != seen));
                assert_eq!(
                    wrong,
                    None,
                    "seed {seed}, lane {lane}, linear {is_linear}\n{}",
                    text_of(&lowered)
                );
            }
        }
    }
    assert!(runs[1] > runs[0] / 2, "{runs:?}");
}

#[test]
fn what_steers_is_enough_to_find_the_divergent_branches() {
    let mut divergent = 0;
    for seed in 0..1500 {
        let mut function = programs::random(&TABLES, seed);
        let cfg = Cfg::new(&function);
        let (cycles, steering) = (Cycles::new(&function, &cfg), uniformity::steering(&function, &TABLES));
        let part =
            uniformity::analyze_steering(&mut function, &TABLES, (&cfg, &cycles), &steering, is_source);
        let whole = uniformity::analyze(&mut function, &TABLES, &cfg, &cycles, is_source);
        for &block in &function.layout {
            let expected = whole.has_divergent_branch(block);
            assert_eq!(part.has_divergent_branch(block), expected, "seed {seed}\n{}", text_of(&function));
            divergent += usize::from(expected);
        }
    }
    assert!(divergent > 500, "{divergent}");
}

/// In the cases, `; uniform` marks just the instructions whose results are, and `; adds` counts the merges,
/// phis and copies that lowering makes.
#[test]
fn written_cases_agree_with_their_comments() {
    let text = include_str!("cases.mir");
    let lines: Vec<_> = text.lines().collect();
    for document in MirFile::split(text).unwrap().documents {
        let mut function = Function::default();
        document.read(&TABLES, None, &mut function).unwrap();
        let (lowered, _) = lowered(&function);
        for inst in function.all_insts() {
            let Some(result) = function.results(inst).first() else { continue };
            let is_marked = lines[function[inst].source.line as usize - 1].ends_with("; uniform");
            let shown = display_inst(&function, &TABLES, inst);
            assert_eq!(lowered[result.reg().unwrap()].uniform, is_marked, "{}: {shown}", document.name());
        }
        let added = |opcode| {
            lowered
                .all_insts()
                .filter(|&i| i.index() >= function.inst_count() && lowered[i].opcode() == opcode)
                .count()
        };
        let found = format!("; adds {:?}", [op::G_LANE_MERGE, op::G_PHI, op::COPY].map(added));
        let expected =
            lines[function.info.position.line as usize..].iter().find(|line| line.contains("; adds"));
        assert_eq!(expected.unwrap().trim(), found, "{}", text_of(&lowered));
        let prologue = TABLES.opcode_named("RESTORE").unwrap();
        for restore in lowered.all_insts().filter(|&inst| lowered[inst].opcode() == prologue) {
            assert!(lowered[restore].prev().is_none_or(|before| lowered[before].opcode() == op::G_PHI));
        }
    }
}
