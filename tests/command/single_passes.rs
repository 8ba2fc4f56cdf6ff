//! One pass at a time, as handwritten tests run them: structured control flow, the uniformity report, and loose input.

use crate::common::{Folder, mir};

const IF: &str = "%go:_(s1), %mask:_(MASK) = G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.if), %c";
const ELSE: &str =
    "%go:_(s1), %mask:_(MASK) = G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.else), %saved";
const LOOP: &str = "%go:_(s1) = G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.loop), %saved";
const NEGATED: &str = "%k:_(s1) = G_CONSTANT i1 true | %not:_(s1) = G_XOR %go, %k";

/// What `tinsel compile` prints for a function of `code`, in which `|` ends a line.
fn compiled(code: &str, flags: &str) -> (String, String) {
    Folder::with(&[("f.mir", &mir(&code.replace(" | ", "\n")))]).prints(&format!("compile f.mir {flags}"))
}

/// What the legalizer makes of `intrinsic` and then `branch`, in each size of wave, with the class of its masks.
fn legalized(intrinsic: &str, branch: &str) -> impl Iterator<Item = (&'static str, (String, String))> {
    [("gfx803", "s64", "sreg_64_xexec"), ("gfx1030", "s32", "sreg_32_xm0_xexec")].into_iter().map(move |(chip, mask, class)| {
        let code = format!(
            "%v:_(s32) = COPY $vgpr0 | %c:_(s1) = G_ICMP intpred(slt), %v, %v | %saved:_(MASK) = G_IMPLICIT_DEF \
             | {intrinsic} | {branch} | bb.1: | S_ENDPGM 0 | bb.2: | S_ENDPGM 0"
        );
        let flags = format!("-mcpu={chip} -run-pass=legalizer -global-isel-abort=0 -pass-remarks-missed=gisel.*");
        (class, compiled(&code.replace("MASK", mask), &flags))
    })
}

#[test]
fn structured_intrinsics_become_branches() {
    for (intrinsic, opcode) in [(IF, "SI_IF %c"), (ELSE, "SI_ELSE %saved"), (LOOP, "SI_LOOP %saved")] {
        for (branch, skipped, entered) in [
            ("G_BRCOND %go, %bb.1 | G_BR %bb.2", 2, 1),
            ("G_BRCOND %go, %bb.2", 1, 2),
            (&format!("{NEGATED} | G_BRCOND %not, %bb.1 | G_BR %bb.2"), 1, 2),
            (&format!("{NEGATED} | G_BRCOND %not, %bb.2"), 2, 1),
        ] {
            for (class, (out, err)) in legalized(intrinsic, branch) {
                let mut lines = out.lines().skip_while(|line| !line.contains(opcode));
                assert!(
                    lines.next().is_some_and(|line| line.contains(&format!("%bb.{skipped},"))),
                    "{out}{err}"
                );
                assert_eq!(lines.next().unwrap().trim(), format!("G_BR %bb.{entered}"));
                assert!(out.contains(&format!("{}:{class}(", opcode.split_once(' ').unwrap().1)), "{out}");
            }
        }
    }
}

#[test]
fn any_other_use_is_refused_with_a_remark() {
    for branch in [
        "bb.3: | G_BRCOND %go, %bb.2",
        "%n:_(s32) = G_ZEXT %go | $vgpr0 = COPY %n | G_BRCOND %go, %bb.2",
        "%k:_(s1) = G_CONSTANT i1 false | %same:_(s1) = G_XOR %go, %k | G_BRCOND %same, %bb.2",
        "%k:_(s1) = G_CONSTANT i1 true | %always:_(s1) = G_OR %go, %k | G_BRCOND %always, %bb.2",
        &format!("{NEGATED} | S_NOP 0, implicit %not | G_BRCOND %not, %bb.2"),
        "S_NOP 0",
    ] {
        for (_, (out, err)) in [IF, ELSE, LOOP].into_iter().flat_map(|intrinsic| legalized(intrinsic, branch))
        {
            assert!(out.contains("failedISel:      true") && !out.contains("SI_"), "{out}");
            assert!(
                err.starts_with("remark: <unknown>:0:0: unable to legalize instruction: %go:_(s1)"),
                "{err}"
            );
            assert!(err.contains("(in function: f): f.mir:9:5: "), "{err}");
        }
    }
}

#[test]
fn the_report_marks_what_differs_between_lanes() {
    let code = "%s:_(s32) = COPY $sgpr0 | %id:_(s32) = G_INTRINSIC intrinsic(@llvm.amdgcn.workitem.id.y) \
        | %global:_(p1) = COPY $sgpr2_sgpr3 | %private:_(p5) = COPY $sgpr4 \
        | %shared:_(s32) = G_LOAD %global :: (load (s32), addrspace 1) | %own:_(s32) = G_LOAD %private :: (load (s32), addrspace 5) \
        | %ticket:_(s32) = G_ATOMICRMW_UDEC_WRAP %global, %s :: (load store monotonic (s32), addrspace 1) \
        | %moved:vgpr_32 = V_MOV_B32_e32 7 | %place:vgpr_32 = V_MBCNT_LO_U32_B32_e64 -1, %moved | %first:sreg_32_xm0 = V_READFIRSTLANE_B32 %place \
        | bb.1: | %count:_(s32) = G_PHI %s, %bb.0, %next, %bb.1 | %next:_(s32) = G_ADD %count, %shared \
        | %more:_(s1) = G_ICMP intpred(ult), %next, %id | G_BRCOND %more, %bb.1 \
        | bb.2: | %last:_(s32) = COPY %next | S_ENDPGM 0";
    let report = compiled(code, "-mcpu=gfx900 -run-pass=print-machine-uniformity -filetype=null").1;
    let marked: Vec<_> = report
        .lines()
        .filter_map(|line| line.strip_prefix("  DIVERGENT: ")?.split([':', ' ']).next())
        .collect();
    assert_eq!(marked, ["%id", "%own", "%ticket", "%place", "%more", "G_BRCOND", "%last"], "{report}");
    assert!(report.contains("CYCLES WITH DIVERGENT EXIT:\n  entries(bb.1)\n"), "{report}");
    let report = compiled("%s:_(s32) = COPY $sgpr0", "-run-pass=print-machine-uniformity -filetype=null").1;
    assert_eq!(report, "MachineUniformityInfo for function: @f\nALL VALUES UNIFORM\n");
}

#[test]
fn a_function_that_cannot_be_read_or_verified_fails_alone() {
    let named = |name, code| mir(code).replace("name: f", &format!("name: {name}"));
    let text = named("unknown", "V_FROBNICATE_B32 7")
        + &named("circular", "%x:_(s32) = G_ADD %x, %x")
        + &named("fine", "S_ENDPGM 0");
    let folder =
        Folder::with(&[("f.mir", &text), ("typo.mir", &(text.clone() + "    %0:_(s32 = COPY $vgpr0\n"))]);
    let (out, err) = folder.prints("compile f.mir -stop-after=instruction-select -global-isel-abort=2");
    assert_eq!(
        (out.matches("failedISel:      true").count(), out.matches("selected:        true").count()),
        (2, 1),
        "{out}"
    );
    assert!(
        out.contains("    V_FROBNICATE_B32 7\n") && err.contains("the definition of %x does not dominate"),
        "{out}{err}"
    );
    folder.fails("compile f.mir -stop-after=instruction-select", 1, &["f.mir:6:5: unknown instruction"]);
    folder.fails(
        "compile typo.mir -stop-after=instruction-select -global-isel-abort=0",
        1,
        &["expected ')'"],
    );
}

#[test]
fn only_a_whole_pipeline_needs_a_whole_program() {
    let text = mir("successors: %bb.1\nG_BR %bb.2\nbb.1:\nbb.2:");
    let folder = Folder::with(&[("f.mir", &text)]);
    folder.prints("compile f.mir -run-pass=legalizer -verify-machineinstrs");
    folder.fails("compile f.mir -stop-after=legalizer", 1, &["not listed as a successor"]);
    folder.fails("compile f.mir -run-pass=none -verify-machineinstrs", 1, &["not listed as a successor"]);
}

#[test]
fn occupancy_follows_lds_and_the_chip() {
    for (chip, lds, waves) in [
        ("gfx600", 0, 10),
        ("gfx900", 20000, 8),
        ("gfx90a", 0, 8),
        ("gfx1010", 0, 20),
        ("gfx1100", 65536, 16),
    ] {
        let text = mir("S_ENDPGM 0") + &format!("machineFunctionInfo: {{ ldsSize: {lds} }}\n");
        let out =
            Folder::with(&[("f.mir", &text)]).prints(&format!("compile f.mir -mcpu={chip} -run-pass=none")).0;
        assert!(out.contains(&format!("occupancy:       {waves}\n")), "{chip}\n{out}");
    }
}
