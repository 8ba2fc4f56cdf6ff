//! Holds the probes that the engine runs against trying each rule in turn, which is how coverage is taken.

use crate::common::{CHIPS, compile, mir, options, random};
use fastrand::Rng;
use std::path::Path;
use tinsel::engine::Engine;
use tinsel::inspect::Coverage;
use tinsel::{Edge, Options, Passes};
use tinsel_amdgpu::Amdgpu;

const NUMBERS: [i64; 12] = [0, 1, 2, 4, 7, 32, 64, -1, -8, 0x8000_0000, 1 << 32, i64::MAX];

fn condition(rng: &mut Rng, depth: u32) -> String {
    let choice = rng.usize(..if depth == 0 { 4 } else { 9 });
    let number = rng.choice(NUMBERS).unwrap();
    let comparison = rng.choice(["==", "!=", "<", "<=", ">", ">="]).unwrap();
    let value = rng.choice(["$c", "$c", "size_of($a)", "$c % 4", "$c % 6", "$c + 1"]).unwrap();
    let fact = rng.choice(["Fused", "one_use($a)", "is_vector(type($a))", "is_scalar(type($a))"]).unwrap();
    let mut inner = || condition(rng, depth - 1);
    match choice {
        0 => fact.into(),
        1 => format!("{value} {comparison} 0"),
        2 | 3 => format!("{value} {comparison} {number}"),
        4 => format!("!({})", inner()),
        5 | 6 => format!("({} && {})", inner(), inner()),
        7 => format!("({} || {})", inner(), inner()),
        _ => format!("(if {} {{ {} }} else {{ {} }})", inner(), inner(), inner()),
    }
}

/// Rules that each leave their own number, so that the result shows which one matched.
fn random_rules(rng: &mut Rng) -> String {
    let rule = |mark| {
        let tests = match rng.usize(..4) {
            0 => format!("$a, {})", rng.choice(NUMBERS).unwrap()),
            _ => format!("$a, const:$c) if {} && {}", condition(rng, 3), condition(rng, 1)),
        };
        format!("combine (G_UDIV:(s32 | s64) {tests} => {mark};\n")
    };
    (1000..1008).map(rule).collect()
}

#[test]
fn random_conditions_choose_the_same_rule() {
    let division = |(at, (bits, number)): (usize, (u32, i64))| {
        let (a, c, result) = (10 + 4 * at, 11 + 4 * at, 12 + 4 * at);
        let (number, input) = (if bits == 32 { (number as i32).into() } else { number }, bits / 64);
        format!(
            "%{a}:_(s{bits}) = G_FREEZE %{input}\n%{c}:_(s{bits}) = G_CONSTANT i{bits} {number}\n\
             %{result}:_(s{bits}) = G_UDIV %{a}, %{c}\nG_STORE %{result}, %2 :: (store (s{bits}))\n"
        )
    };
    let cases = [32, 64].into_iter().flat_map(|bits| NUMBERS.map(|number| (bits, number)));
    let body: String = cases.enumerate().map(division).collect();
    let inputs = "%0:_(s32) = COPY $r0\n%1:_(s64) = G_MERGE_VALUES %0, %0\n%2:_(p0) = G_INTTOPTR %0";
    let program = mir(&format!("{inputs}\n{body}"));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/command/toy.tin");
    let passes = Passes::between(Some(Edge::Before("combiner".into())), Some(Edge::After("combiner".into())));
    let (rng, mut matches) = (&mut Rng::with_seed(1), [0; 8]);
    for round in 0..24 {
        let rules = random_rules(rng);
        let text = format!("{}{rules}", include_str!("toy.tin"));
        // Random rules shadow each other.
        let tables =
            tinsel_codegen::compile_unchecked(&root, &text, &tinsel::files_of(&root)).unwrap().tables;
        let engine = Engine::with_available_hooks(&tables, &[]);
        let cpu = Some(["toy1", "toy2"][round % 2].into());
        let options = Options { cpu, passes: passes.clone(), ..Options::default() };
        let found = tinsel::compile_with(&engine, &program, &options).unwrap().mir();
        assert_eq!(found, Coverage::new(&engine).add(&program, &options).unwrap().mir(), "{rules}");
        for (count, mark) in matches.iter_mut().zip(1000..) {
            *count += found.matches(&format!(" {mark}\n")).count();
        }
    }
    assert!(matches.iter().all(|&count| count > 0), "{matches:?}");
}

#[test]
fn the_shipped_rules_select_the_same_code() {
    let target = Amdgpu::builtin();
    let mut coverage = Coverage::new(&target);
    let saxpy = include_str!("../../examples/kernels/saxpy.mir").to_owned();
    for program in (0..20).map(|seed| mir(&random::body(seed))).chain([saxpy]) {
        for options in CHIPS.map(options) {
            assert_eq!(coverage.add(&program, &options).unwrap().mir(), compile(&program, &options).mir());
        }
    }
}
