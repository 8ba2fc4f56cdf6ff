//! The AArch64 target: what it selects, and whether that runs as llc's own code does.

#[path = "../common/mod.rs"]
mod common;

use common::{Folder, compile, mir};
use std::process::Command;
use tinsel::{Effort, Options};

const INPUTS: &str = "
    liveins: $x0, $x1, $w2, $d0
    %x:_(s64) = COPY $x0
    %p:_(p0) = COPY $x1
    %w:_(s32) = COPY $w2
    %d:_(s64) = COPY $d0";

fn options() -> Options {
    Options { triple: Some("aarch64-linux-gnu".into()), verify_each: true, ..Options::default() }
}

/// A function that runs `code`, in which `|` ends a line.
fn function(code: &str) -> String {
    mir(&format!("{INPUTS}\n{}", code.replace(" | ", "\n")))
}

#[test]
fn each_case_selects_what_it_must() {
    let add = |second: &str| {
        format!(
            "{second} | %sum:_(s64), %carry:_(s1) = G_UADDO %x, %k | %r:_(s32) = G_ZEXT %carry | $x0 = COPY %sum | $w1 = COPY %r"
        )
    };
    let cases: [(&str, &[&str]); 10] = [
        (
            &add("%k:_(s64) = G_PTRTOINT %p"),
            &["ADDSXrr %x, %k, implicit-def $nzcv", "CSINCWr $wzr, $wzr, 3,"],
        ),
        (&add("%k:_(s64) = G_CONSTANT i64 8192"), &["ADDSXri %x, 2, 12,"]),
        (&add("%k:_(s64) = G_CONSTANT i64 -7"), &["SUBSXri %x, 7, 0,", "CSINCWr $wzr, $wzr, 3,"]),
        (&add("%n:_(s64) = G_CONSTANT i64 9 | %k:_(s64) = G_ASHR %x, %n"), &["ADDSXrs %x, %x, 137,"]),
        (&add("%k:_(s64) = G_SEXT %w"), &["ADDSXrx %x, %w, 48,"]),
        // A load goes to the bank of what reads it, through phis too.
        (
            "%v:_(s64) = G_LOAD %p :: (load (s64)) | %r:_(s64) = G_FMUL %v, %d | $d0 = COPY %r",
            &["%v:fpr64 = LDRDui %p, 0"],
        ),
        (
            "%v:_(s64) = G_LOAD %p :: (load (s64)) | %r:_(s64) = G_MUL %v, %x | $x0 = COPY %r",
            &["%v:gpr64 = LDRXui %p, 0"],
        ),
        (
            "%v:_(s64) = G_LOAD %p :: (load (s64)) | bb.1: | %sum:_(s64) = G_PHI %v, %bb.0, %next, %bb.1 | %next:_(s64) = G_FADD %sum, %d \
             | %more:_(s1) = G_FCMP floatpred(olt), %next, %d | G_BRCOND %more, %bb.1 | bb.2: | G_STORE %next, %p :: (store (s64))",
            &["LDRDui", "%sum:fpr64 = PHI", "FCMPDrr %next, %d", "Bcc 4, %bb.1", "STRDui %next"],
        ),
        (
            "%k:_(s32) = G_CONSTANT i32 -268435441 | %r:_(s32) = G_AND %w, %k | $w0 = COPY %r",
            &["ANDWri %w, 263"],
        ),
        (
            "%a:_(s128) = G_MERGE_VALUES %x, %x | %b:_(s100) = G_TRUNC %a | %c:_(s100) = G_ADD %b, %b | %r:_(s64) = G_TRUNC %c | $x0 = COPY %r",
            &["ADDSXrr %x, %x"],
        ),
    ];
    for (code, parts) in cases {
        let selected = compile(&function(&format!("{code} | RET_ReallyLR")), &options()).mir();
        parts.iter().for_each(|part| assert!(selected.contains(part), "no `{part}` in\n{selected}"));
    }
}

#[test]
fn integers_of_any_width_are_selected_with_and_without_combines() {
    const WIDTHS: [u32; 10] = [1, 3, 16, 32, 33, 48, 64, 65, 96, 128];
    let resized = |name: &str, source: &str, from: u32, to: u32, extension: &str| {
        let opcode = if to == from {
            "COPY"
        } else if to < from {
            "G_TRUNC"
        } else {
            extension
        };
        format!("{name}:_(s{to}) = {opcode} {source}")
    };
    for (first, second) in WIDTHS.into_iter().flat_map(|first| WIDTHS.map(|second| (first, second))) {
        let code = [
            resized("%a", "%x", 64, first, "G_SEXT"),
            format!("%b:_(s{first}) = G_MUL %a, %a"),
            resized("%c", "%b", first, second, "G_ZEXT"),
            format!("%e:_(s{second}) = G_LSHR %c, %w"),
            resized("%r", "%e", second, 64, "G_SEXT"),
            "$x0 = COPY %r".into(),
        ];
        for optimize in [false, true] {
            let selected = compile(&function(&code.join(" | ")), &Options { optimize, ..options() }).mir();
            assert!(selected.contains("MADD") && !selected.contains(" G_"), "{selected}");
        }
    }
}

#[test]
fn what_is_not_described_is_refused() {
    let refusal = |code: &str, triple: &str| {
        let text = format!(
            "--- |\n  @t = thread_local global i8 0\n  define void @f() {{ ret void }}\n...\n{}",
            function(code)
        );
        tinsel::compile(&text, &Options { triple: Some(triple.into()), ..options() }).unwrap_err().to_string()
    };
    for (code, triple, part) in [
        ("", "aarch64_be-linux-gnu", "not a triple for AArch64"),
        ("", "arm64_32-apple-watchos", "not a triple for AArch64"),
        ("", "aarch64-pc-windows-msvc", "not a triple for AArch64"),
        ("%r:_(p0) = G_GLOBAL_VALUE @t | $x0 = COPY %r", "aarch64", "thread-local"),
        ("G_STORE %x, %p :: (store release (s64))", "arm64-apple-macosx", "atomic accesses"),
        ("%r:_(s64) = G_FREM %d, %d | $d0 = COPY %r", "aarch64", "G_FREM"),
        (
            "%a:_(s256) = COPY $x0_x1_x2_x3 | %r:_(s128) = G_TRUNC %a | RET_ReallyLR implicit %r",
            "aarch64",
            "cannot legalize",
        ),
    ] {
        let message = refusal(code, triple);
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn no_rule_is_wrong() {
    let effort = Effort { instances: 1, runs: 4, ..Effort::default() };
    let report = tinsel::check("aarch64/aarch64.tin").unwrap().verify(effort, "select/");
    assert!(report.findings.len() > 50 && report.wrong().next().is_none(), "{report}");
}

fn run(folder: &Folder, command: &str) -> String {
    let mut words = command.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).current_dir(&folder.0).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// For each way to optimize, a folder with `functions.c` as `in.ll`, and as the object `ours.o` that Tinsel selects.
fn objects() -> impl Iterator<Item = Folder> {
    [("-O0", "-O2"), ("-O1", "-O0"), ("-O2", "-O2"), ("-O2 -mstrict-align -fPIC", "-O2")].into_iter().map(|(clang, tinsel)| {
        let folder = Folder::with(&[("in.c", include_str!("functions.c")), ("start.s", include_str!("start.s"))]);
        let scalar = "-ffreestanding -fno-math-errno -fno-jump-tables -fno-vectorize -fno-slp-vectorize";
        run(&folder, &format!("clang-22 --target=aarch64-linux-gnu {clang} {scalar} -w -S -emit-llvm in.c"));
        run(&folder, "llc-22 -global-isel -stop-after=irtranslator in.ll -o in.mir");
        folder.prints(&format!("compile {tinsel} -verify-machineinstrs -stop-after=instruction-select in.mir -o out.mir"));
        run(&folder, "llc-22 -global-isel -start-after=instruction-select -verify-machineinstrs -filetype=obj out.mir -o ours.o");
        folder
    })
}

#[test]
#[ignore = "needs clang-22 and llc-22"]
fn llc_verifies_and_finishes_what_is_selected() {
    for folder in objects() {
        let selected = folder.read("out.mir");
        assert!(selected.contains("FMULDrr") && !selected.contains(" G_"));
    }
}

#[test]
#[ignore = "needs clang-22, llc-22, ld.lld-22 and qemu-aarch64"]
fn programs_print_what_those_of_llc_print() {
    for folder in objects() {
        run(&folder, "llc-22 -filetype=obj in.ll -o theirs.o");
        run(&folder, "clang-22 --target=aarch64-linux-gnu -c start.s");
        let [ours, theirs] = ["ours", "theirs"].map(|name| {
            run(&folder, &format!("ld.lld-22 {name}.o start.o -o {name}"));
            run(&folder, &format!("qemu-aarch64 {name}"))
        });
        assert_eq!(ours, theirs);
        assert_eq!(ours.lines().count(), 26);
    }
}
