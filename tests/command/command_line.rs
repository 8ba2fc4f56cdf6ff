//! The `tinsel` command as a user runs it.

use crate::common::{Folder, mir};

const SAXPY: &str = include_str!("../../examples/kernels/saxpy.mir");
const SELECT: &str = "compile -stop-after=instruction-select";

#[test]
fn flags_take_the_forms_that_llc_takes() {
    let folder = Folder::with(&[("k.mir", SAXPY), ("crlf.mir", &SAXPY.replace('\n', "\r\n"))]);
    let expected = folder.prints(&format!("{SELECT} k.mir")).0;
    assert!(expected.contains("V_FMAC_F32_e64"));
    for words in [
        "compile --stop-after instruction-select k.mir -o -",
        "compile k.mir -global-isel -start-after=irtranslator -stop-after instruction-select -O3 -verify-machineinstrs",
        "compile -x mir -mtriple=amdgcn-amd-amdhsa -mcpu gfx1100 -mattr -real-true16, -global-isel=1 -stop-after=instruction-select k.mir",
        "compile --x=mir --O2 --o - -mcpu= -stop-after=instruction-select k.mir",
        "compile --jobs 2 -stop-after=instruction-select crlf.mir",
    ] {
        assert_eq!(folder.prints(words).0.replace('\r', ""), expected, "{words}");
    }
    folder.prints(&format!("{SELECT} k.mir -o out.mir"));
    assert_eq!(folder.read("out.mir"), expected);
}

#[test]
fn a_chip_has_aliases_and_each_triple_has_a_chip() {
    let folder = Folder::with(&[(
        "k.mir",
        &mir("%0:_(s64) = COPY $vgpr0_vgpr1\n%1:_(s64) = G_FSIN %0\n$vgpr0_vgpr1 = COPY %1"),
    )]);
    for (flags, chip) in [
        ("-mcpu=polaris10", "for gfx803"),
        ("-mcpu=gfx10-3-generic", "for gfx10-3-generic"),
        ("-mtriple=amdgcn--", "for generic:"),
        ("-mtriple=amdgcn-amd-amdhsa", "for generic-hsa"),
    ] {
        folder.fails(&format!("{SELECT} k.mir {flags}"), 1, &[chip]);
    }
}

#[test]
fn a_triple_may_name_the_chip() {
    let folder = Folder::with(&[(
        "sin.mir",
        &mir("%0:_(s64) = COPY $vgpr0_vgpr1\n%1:_(s64) = G_FSIN %0\n$vgpr0_vgpr1 = COPY %1"),
    )]);
    for (flags, part) in [
        ("amdgpu12.00-amd-amdhsa", "for gfx1200:"),
        ("amdgpu9.0a--", "for gfx90a:"),
        ("amdgpu10.3-amd-amdpal", "for gfx10-3-generic:"),
        ("amdgpu11 -mcpu=gfx1151", "for gfx1151:"),
        ("amdgpu13.99", "unknown chip `gfx1399`"),
    ] {
        folder.fails(&format!("{SELECT} sin.mir -mtriple={flags}"), 1, &[part]);
    }
}

#[test]
fn bad_usage_and_bad_input_are_told_apart_and_leave_the_output_alone() {
    let unselectable = mir("%0:_(s64) = COPY $vgpr0_vgpr1\n%1:_(s64) = G_FSIN %0\n$vgpr0_vgpr1 = COPY %1");
    let folder = Folder::with(&[
        ("k.mir", SAXPY),
        ("typo.mir", &mir("%0:_(s32) = COPY $vgpr0\n%1:_(s32) = G_ADDD %0, %0")),
        ("types.mir", &mir("%0:_(s32) = COPY $vgpr0\n%1:_(s64) = G_ADD %0, %0")),
        ("sin.mir", &unselectable),
        ("out.mir", "as it was"),
    ]);
    let cases: [(&str, i32, &[&str]); 11] = [
        ("k.mir -frobnicate", 2, &["-f"]),
        ("k.mir -start-after=licm", 2, &["unknown pass `licm`"]),
        ("k.mir -filetype=obj -stop-after=legalizer", 2, &["no object"]),
        ("k.mir -mcpu=gfx9000", 1, &["unknown chip `gfx9000`", "gfx1100"]),
        (
            "k.mir -mattr=+wavefrontsize65",
            1,
            &["unknown feature `wavefrontsize65`", "did you mean `wavefrontsize64`"],
        ),
        ("k.mir -mtriple=x86_64-linux", 1, &["not a triple for AMDGPU"]),
        ("missing.mir", 1, &["missing.mir"]),
        (
            "sin.mir -mcpu=fiji -mattr=+wavefrontsize32",
            1,
            &["`gfx803` cannot have the feature `wavefrontsize32`"],
        ),
        ("typo.mir -mcpu=gfx942", 1, &["error: typo.mir:7:17: ", "G_ADD"]),
        ("types.mir -mcpu=gfx942", 1, &["error: types.mir:7:5: "]),
        (
            "sin.mir -mcpu=gfx942",
            1,
            &["error: sin.mir:7:5: ", "%1:_(s64) = G_FSIN %0", "function `f`", "gfx942"],
        ),
    ];
    for (words, status, parts) in cases {
        folder.fails(&format!("{SELECT} -o out.mir {words}"), status, parts);
        assert_eq!(folder.read("out.mir"), "as it was");
    }

    let (out, err) = folder.prints(&format!("{SELECT} sin.mir -mcpu=gfx942 -global-isel-abort=2"));
    assert!(
        out.contains("failedISel:      true")
            && out.contains("G_FSIN")
            && err.starts_with("warning: sin.mir:7:5: "),
        "{out}{err}"
    );
}

#[test]
fn ir_that_cannot_be_compiled_gets_its_cause_and_a_remedy() {
    let kernel = |module: &str, body: &str| {
        format!("{module}\ndefine amdgpu_kernel void @k() {{\n  {body}\n  ret void\n}}")
    };
    let with = |attribute: &str| kernel("", "").replace("()", &format!("() {attribute}"));
    let lds = "@big = addrspace(3) global [70000 x i8] poison";
    let cases: [(String, &[&str]); 14] = [
        (with("naked"), &["`naked` is not supported"]),
        (with(r#""patchable-function-entry"="2""#), &["`patchable-function-entry` is not supported"]),
        (
            with(r#""amdgpu-dynamic-vgpr-block-size"="16""#),
            &["amdgpu-dynamic-vgpr-block-size", "not supported"],
        ),
        (kernel("", r#"call void asm "s_nop 0", ""()"#), &["k.ll:3:3: inline assembly", "use an intrinsic"]),
        (kernel(r#"module asm "s_nop 0""#, ""), &["`module asm`", "link the two"]),
        (
            kernel("", "call void @llvm.amdgcn.s.barier()"),
            &["k.ll:3:13: unknown intrinsic", "`@llvm.amdgcn.s.barrier`?"],
        ),
        (
            kernel("", "call i32 @llvm.nvvm.read.ptx.sreg.tid.x()"),
            &["unknown intrinsic `@llvm.nvvm", "docs/intrinsics.md"],
        ),
        (
            kernel("declare void @missing()", "call void @missing()"),
            &["missing", "undefined", "link the IR that defines it"],
        ),
        (
            kernel(lds, "store i8 1, ptr addrspace(3) @big"),
            &["k.ll:2:1: ", "70000 bytes of LDS", "65536", "global memory"],
        ),
        (
            kernel(r#"target triple = "nvptx64-nvidia-cuda""#, ""),
            &["nvptx64-nvidia-cuda", "make it again for `amdgcn`"],
        ),
        (kernel("", "%a = alloca i32"), &["k.ll:3:3: ", "write `addrspace(5)`"]),
        (kernel("", "%a = add i32 %b, 1"), &["k.ll:3:16: '%b' is not defined"]),
        (kernel("", "%a = fadd i32 1, 1"), &["k.ll:3:3: ", "type"]),
        (kernel("", "fence syncscope(\"block\") acquire"), &["k.ll:3:19: ", "scope \"block\""]),
    ];
    let words = "compile -mcpu=gfx1100 -filetype=hsaco k.ll -o out";
    for (text, parts) in cases {
        let triple = if text.contains("triple") { "" } else { "\ntarget triple = \"amdgcn-amd-amdhsa\"" };
        let folder = Folder::with(&[("k.ll", &(text + triple)), ("out", "as it was")]);
        folder.fails(words, 1, parts);
        assert_eq!(folder.read("out"), "as it was");
    }
    let folder = Folder::with(&[]);
    std::fs::write(folder.0.path().join("k.ll"), b"BC\xc0\xde\x35\x14").unwrap();
    folder.fails(words, 1, &["bitcode", "llvm-dis"]);
}

#[test]
fn compilation_resumes_from_translated_mir_and_reads_ir_however_it_is_saved() {
    let module = r#"target triple = "amdgcn-amd-amdhsa"
@tile = addrspace(3) global [64 x float] poison
define float @twice(float %x, i32 inreg %n) {
  %r = call float @llvm.ldexp.f32.i32(float %x, i32 %n)
  ret float %r
}
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) "denormal-fp-math-f32"="preserve-sign" {
  %t = call i32 @llvm.amdgcn.workitem.id.y()
  %at = getelementptr float, ptr addrspace(3) @tile, i32 %t
  %is.in = icmp ult i32 %t, %n
  br i1 %is.in, label %work, label %end
work:
  %x = load float, ptr addrspace(3) %at
  %y = call float @twice(float %x, i32 inreg %n)
  %old = atomicrmw fadd ptr addrspace(1) %out, float %y syncscope("agent") release
  fence syncscope("workgroup") acquire
  br label %end
end:
  ret void
}
"#;
    let saved = format!("\u{feff}; {{ \"ядро\n\n{}", module.replace("  ", "\t").replace('\n', " ; } 核\r\n"));
    let folder = Folder::with(&[("k.ll", module), ("saved.ll", &saved)]);
    for chip in ["gfx803", "gfx942", "gfx1100"] {
        let straight = folder.prints(&format!("compile -mcpu={chip} k.ll")).0;
        for name in ["k.ll", "saved.ll"] {
            folder.prints(&format!("compile -mcpu={chip} {name} -stop-after=irtranslator -o k.mir"));
            assert_eq!(
                folder.prints(&format!("compile -mcpu={chip} k.mir -start-after=irtranslator")).0,
                straight
            );
        }
        let state = folder.read("k.mir").split_whitespace().collect::<Vec<_>>().join(" ");
        for part in ["explicitKernArgSize: 12", "ldsSize: 256", "fp32-output-denormals: false", "workItemIDY"]
        {
            assert!(state.contains(part), "no `{part}` in {state}");
        }
    }
}

#[test]
fn statistics_count_what_rules_built() {
    // SI_IF is the one instruction that Rust builds.
    let statistics = Folder::with(&[("k.mir", SAXPY)]).prints(&format!("{SELECT} k.mir --stats")).1;
    let count = |what: &str| {
        statistics.lines().find(|line| line.contains(what))?.split_whitespace().next()?.parse::<u32>().ok()
    };
    assert_eq!(count("selected").unwrap(), count("built by rules").unwrap() + 1, "{statistics}");
}

#[test]
fn the_output_is_the_same_for_any_number_of_threads() {
    let functions = (0..200)
        .map(|seed| mir(&crate::common::random::body(seed)).replace("name: f", &format!("name: f{seed}")));
    let folder = Folder::with(&[("many.mir", &functions.collect::<String>())]);
    let with = |jobs| folder.prints(&format!("{SELECT} -mcpu=gfx942 many.mir --jobs {jobs}")).0;
    assert!(with(1) == with(3));
}

#[test]
fn a_description_that_extends_the_built_in_one_is_checked_verified_and_used() {
    let extension =
        |rule| format!("include \"amdgpu/amdgpu.tin\";\nselect double: (G_ADD:vgpr:s32 $a, $a) => {rule};\n");
    let folder = Folder::with(&[
        ("right.tin", &extension("(V_LSHLREV_B32_e64 1, $a)")),
        ("wrong.tin", &extension("(V_LSHLREV_B32_e64 $a, 1)")),
        ("typos.tin", &format!("{}combine (G_ADD $a, 0) => $b;", extension("(V_LSHLREV_B32_e46 1, $a)"))),
        ("k.mir", &mir("%0:_(s32) = COPY $vgpr0\n%1:_(s32) = G_ADD %0, %0\n$vgpr0 = COPY %1")),
    ]);
    assert!(folder.prints("check right.tin").0.contains("chips"));
    assert!(
        folder
            .prints(&format!("{SELECT} --rules right.tin -mcpu=gfx942 k.mir"))
            .0
            .contains("V_LSHLREV_B32_e64 1, %0")
    );
    assert!(
        folder
            .prints("verify right.tin --only right.tin --no-proofs")
            .0
            .contains("1 rule: 0 proved, 1 only tested, 0 unchecked, 0 wrong")
    );
    folder.fails("verify right.tin --only combine.tin:1", 1, &["no rule"]);
    folder.fails(
        "verify wrong.tin --only double",
        1,
        &["`double` at wrong.tin:2 is wrong", "expected", "found"],
    );
    folder.fails(
        "check typos.tin",
        1,
        &["typos.tin:2:", "did you mean `V_LSHLREV_B32_e64`?", "typos.tin:3:", "$b"],
    );
}

#[test]
fn lanes_whose_stores_overlap_do_not_make_a_rule_wrong() {
    let folder = Folder::with(&[("base.tin", "include \"amdgpu/amdgpu.tin\";")]);
    let report =
        folder.prints("verify base.tin --only store_halves_p3_gfx9 --instances 200 --seed 1 --no-proofs").0;
    assert!(report.contains("0 unchecked, 0 wrong"), "{report}");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Folder::with(&[]).prints(&format!("completions {shell}")).0;
        assert!(script.contains("legality") && script.contains("stop-after"), "{shell}");
    }
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_are_refused() {
    let texts = [
        ("k.mir", SAXPY),
        ("k.ll", include_str!("../../examples/kernels/saxpy.ll")),
        ("r.tin", "// a\n// b\n"),
    ];
    for (name, text) in texts {
        let command = if name == "r.tin" { "check" } else { "compile" };
        let folder = Folder::with(&[(name, &text.replace('\n', "\r"))]);
        folder.fails(&format!("{command} {name}"), 1, &[&format!("{name}:1:"), "a carriage return alone"]);
    }
}

#[test]
fn what_would_grow_without_measure_is_refused() {
    let doubling = |ty: &str| {
        format!(
            "define void @f(ptr %p) {{ %a = load {ty}, ptr %p  %b = mul {ty} %a, %a  store {ty} %b, ptr %p  ret void }}"
        )
    };
    for (text, cause) in [
        (doubling("i65536"), "the function has grown by over"),
        (doubling("<2047 x i65536>"), "a value has at most 262144 bits"),
        (
            "define void @f(ptr %p) { %a = load [16000 x <2047 x i64>], ptr %p  ret void }".into(),
            "at most 4194304 bits",
        ),
        ("define void @f() align 1073741824 { ret void }".into(), "too highly aligned"),
        (
            "@g = global {[300000000 x i8], i8} {[300000000 x i8] undef, i8 1}".into(),
            "only the first 256 MiB",
        ),
    ] {
        Folder::with(&[("big.ll", &text)]).fails(
            "compile big.ll -mcpu=gfx1100 -filetype=obj",
            1,
            &["big.ll:1:", cause],
        );
    }
}
