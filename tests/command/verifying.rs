//! `tinsel verify` on rules as a user would write them: right ones, and ones with a mistake that few values show.

use std::path::Path;
use std::process::Command;
use tinsel::{Description, Effort, Verdict};

/// What a rule must come to, and some words of its finding.
#[derive(Clone, Copy)]
enum Expected {
    Proved,
    Tested(&'static str),
    Wrong(&'static str),
}
use Expected::*;

/// Mistakes that tests alone find.
const PLAIN: &[(&str, Expected)] = &[
    ("combine NAME: (G_SELECT:s32 _, $a, (G_IMPLICIT_DEF)) => $a;", Wrong("found    0xp")),
    ("combine NAME: (G_ZEXT:s32 s16:$a) => (G_ANYEXT $a);", Wrong("found    0x????")),
    ("select NAME: (G_ADD:vgpr:s32 $a, $b) => (V_SUB_U32_e64 $a, $b);", Wrong("differs in lane")),
    (
        "select NAME: (G_LOAD:vgpr:s32 p1:$p) if access_size() == 32 => (GLOBAL_LOAD_DWORDX2 $p, 0, 0).sub0;",
        Wrong("also reads"),
    ),
    // These are exact only if the hardware's estimates are.
    ("lower NAME: (G_FSQRT:s64 $a) => (int_amdgcn_sqrt $a);", Wrong("differs in lane")),
    (
        "lower NAME: (G_FSQRT:s32 $a) if flushes_f32(\"input\") => (int_amdgcn_sqrt $a);",
        Wrong("differs in lane"),
    ),
    (
        "let tolerance = 1 in { lower NAME: (G_FDIV:s64:afn 1.0, $b) => better_reciprocal(rcp($b), $b); }",
        Wrong("differs"),
    ),
    (
        "let tolerance = 1 in { lower NAME: (G_FDIV:s64:afn 1.0, $b) => better_reciprocal(better_reciprocal(rcp($b), $b), $b); }",
        Tested("only tested"),
    ),
    // Each is wrong only at sizes that seldom or never come up by chance.
    (
        "combine NAME: (G_ZEXT (G_TRUNC $a):$low) if type($a) == type($root) && is_scalar(type($a)) \
         => (G_AND $a, low_mask(size_of($low)));",
        Wrong("s128"),
    ),
    (
        "combine NAME: (G_ADD $a, $b) if size_of($a) in [32, 40] \
         => if size_of($a) == 40 { (G_SUB $a, $b) } else { (G_ADD $b, $a) };",
        Wrong("G_SUB"),
    ),
    (
        "combine NAME: (G_XOR $a, $b) if is_vector(type($a)) => if lanes(type($a)) == 7 { $a } else { (G_XOR $b, $a) };",
        Wrong("<7 x"),
    ),
    // The interpreter has no products as wide as the result's at 96 bits, which is no fault of the rule.
    (
        "combine NAME: (G_MUL $a, $b) if size_of($a) in [32, 96] && is_scalar(type($a)) \
         => { let wide = scalar(2 * size_of($a)); (G_TRUNC (G_MUL (G_ZEXT:wide $a), (G_ZEXT:wide $b))) };",
        Tested("only tested"),
    ),
    // This is right unless denormals are flushed.
    ("combine NAME: (G_FCANONICALIZE:s32:nnan $a) => $a;", Wrong("$mode = 0x3c0")),
];

/// Rules on which only a solver can decide.
const SUBTLE: &[(&str, Expected)] = &[
    (
        "combine NAME: (G_ICMP:s1 eq, (G_XOR:s64 $a, 0x123456789abc), 0x1111) => 0;",
        Wrong("0x0000123456788bad"),
    ),
    (
        "combine NAME: (G_UMIN:s32 $a, const:$c) if $c == -1 || $c * 3 == 0x369d0368 => $a;",
        Wrong("i32 305419896"),
    ),
    ("combine NAME: (G_UMIN:s32 $a, const:$c) if $c == -1 => $a;", Proved),
    // The second form is wrong, and no search hits on its constant.
    (
        "foreach k in [-3, 0x369d0368] { combine NAME: (G_UMIN:s32 $a, const:$c) if $c * 3 == k => $a; }",
        Tested("meets the conditions of one of its forms"),
    ),
    ("combine NAME: (G_AND:s64 $a, 0x1ffffffffff) if fits_unsigned($a, 42) => $a;", Wrong("differs in lane")),
    ("combine NAME: (G_AND:s64 $a, 0x1ffffffffff) if fits_unsigned($a, 41) => $a;", Proved),
    ("combine NAME: (G_UREM:s64 $a, const:$d) if is_pow2($d) => (G_AND $a, $d - 1);", Proved),
    (
        "combine NAME: (G_UREM:s64 $a, const:$d) if is_pow2($d) || $d == 0x7ffe0001 * 3 => (G_AND $a, $d - 1);",
        Wrong("differs"),
    ),
    ("combine NAME: (G_UDIV:s32 $a, 3) => (G_LSHR (G_UMULH $a, 0xaaaaaaab), 1);", Tested("solver's limit")),
    ("combine NAME: (G_FMUL:s32 $a, 2.0) => (G_FADD $a, $a);", Tested("how float arithmetic rounds")),
    ("combine NAME: (G_FADD:s32 $a, (G_FNEG $b)) => (G_FSUB $a, $b);", Proved),
    (
        "select NAME: (G_IMPLICIT_DEF:sgpr:s48) => (REG_SEQUENCE (S_MOV_B32 1), sub0, (S_MOV_B32 2), sub1);",
        Proved,
    ),
    ("select NAME: (G_BITCAST:vgpr:<31 x s32> <31 x s32>:$a) => $a;", Proved),
    // Only the last lane of a wave shows this.
    (
        "select NAME: (G_AND:vcc $a, $b) if Wave64 => (S_AND_B64 (S_AND_B64 $a, $b), (S_LSHR_B64 -1, 1));",
        Wrong("lane 63"),
    ),
    (
        "select NAME: (G_STORE s32:$x, (G_PTR_ADD p1:$p, const:$c)) if access_size() == 32 && $c in 0..2048 => (GLOBAL_STORE_DWORD $p, $x, imm($c), 0);",
        Proved,
    ),
    (
        "select NAME: (G_STORE s32:$x, (G_PTR_ADD p1:$p, const:$c)) if access_size() == 32 && $c in 0..2048 \
         => (GLOBAL_STORE_DWORD $p, $x, if $c == 1414 { 0 } else { imm($c) }, 0);",
        Wrong("memory differs"),
    ),
];

/// Checks each case as a rule that extends AMDGPU.
fn check(cases: &[(&str, Expected)], effort: Effort) {
    let rule = |(index, case): (usize, &(&str, Expected))| {
        format!(
            "let priority = {} in {{ {} }}\n",
            100 + index,
            case.0.replace("NAME", &format!("case_{index}_"))
        )
    };
    let text: String = cases.iter().enumerate().map(rule).collect();
    let files = tinsel::files_of("cases.tin".as_ref());
    // The checks would say that these rules hide others.
    let compiled = tinsel_codegen::compile_unchecked(
        "cases.tin",
        &format!("include \"amdgpu/amdgpu.tin\";\n{text}"),
        &files,
    );
    let tables = compiled.unwrap_or_else(|mistakes| panic!("{}", mistakes.render(false))).tables;
    let report = tinsel::verify(&tables, effort, |rule| rule.name.starts_with("case_"), |_, _| {});
    assert_eq!(report.findings.len(), cases.len());
    let is_as_expected = |finding: &tinsel::Finding, expected| match (&finding.verdict, expected) {
        (Verdict::Proved, Proved) => true,
        (Verdict::Tested, Tested(words)) | (Verdict::Wrong(_), Wrong(words)) => {
            finding.to_string().contains(words)
        }
        _ => false,
    };
    let surprises =
        report.findings.iter().zip(cases).filter(|(finding, case)| !is_as_expected(finding, case.1));
    let surprises: String = surprises.map(|(finding, case)| format!("{}\n{finding}\n", case.0)).collect();
    assert!(surprises.is_empty(), "{surprises}");
}

#[test]
fn tests_find_plain_mistakes() {
    check(PLAIN, Effort::default());
}

#[test]
#[ignore = "needs z3"]
fn the_solver_proves_right_rules_and_breaks_wrong_ones() {
    check(SUBTLE, Effort::FULL);
}

#[test]
#[ignore = "needs z3"]
fn a_rule_fares_alike_each_time_and_in_any_company() {
    let (description, effort) =
        (Description::builtin(), Effort { solver_limit: Some(50_000), ..Effort::QUICK });
    let findings = |only: &str| {
        description.verify(effort, only).findings.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let (all, some) = (findings("generic/narrow.tin:"), findings("generic/narrow.tin:80"));
    assert!(
        all.iter().any(|it| it.starts_with("proved")) && all.iter().any(|it| it.contains("solver's limit")),
        "{all:?}"
    );
    assert!(!some.is_empty() && some.iter().all(|finding| all.contains(finding)), "{some:?}");
    assert_eq!(all, findings("generic/narrow.tin:"));
}

/// Verifies one right rule with only `folder` on `PATH`, and expects no proof, for `reason`.
fn expect_no_proof(folder: &Path, option: &str, reason: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tinsel"));
    command.args(["verify", "amdgpu/amdgpu.tin", "--only", "needless_mask", option]).env("PATH", folder);
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    let summary = format!(
        "1 rule: 0 proved, 1 only tested, 0 unchecked, 0 wrong\nnothing was proved, because {reason}"
    );
    assert!(output.status.success() && said.starts_with(&summary), "{said}");
    assert!(output.stderr.is_empty(), "a pipe gets no progress bar");
}

#[test]
fn the_summary_says_why_nothing_is_proved() {
    let empty = tempfile::tempdir().unwrap();
    expect_no_proof(empty.path(), "--quick", "z3 is not on PATH\n");
    expect_no_proof(empty.path(), "--no-proofs", "proofs are off\n");
}

#[test]
#[cfg(unix)]
fn a_broken_solver_is_not_trusted() {
    let folder = tempfile::tempdir().unwrap();
    for (script, how) in [
        ("exit 1", "it ended without an answer"),
        ("while read line; do echo unsat; done", r#"it answers ["unsat", "unsat"]"#),
        ("while :; do printf nonsense; done", r#"it answers ["nonsensenonsense"#),
    ] {
        // A shell writes it, or another test's child could hold it open for writing when it is to run.
        let mut writer = Command::new("sh");
        writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$0" > z3 && chmod +x z3"#, script]);
        assert!(writer.current_dir(&folder).status().unwrap().success());
        expect_no_proof(folder.path(), "--quick", &format!("z3 does not work: {how}"));
    }
}
