//! What AMDGPU's rules must and must not do, where a slip gives a wrong program that is still well formed.

use crate::common::{CHIPS, compile, finish, mir, options, random};

/// Each case starts with these: a pointer and a number for each lane,
/// and one of each for the wave.
const INPUTS: &str = "
    liveins: $vgpr0_vgpr1, $vgpr2, $vgpr4_vgpr5, $sgpr0_sgpr1, $sgpr2, $sgpr3, $sgpr4_sgpr5
    %out:_(p1) = COPY $vgpr0_vgpr1
    %lane:_(s32) = COPY $vgpr2
    %table:_(p4) = COPY $sgpr0_sgpr1
    %wave:_(s32) = COPY $sgpr2
    %zero:_(s32) = G_CONSTANT i32 0
    %one:_(s32) = G_CONSTANT i32 1";

/// And ends by storing `%result`.
const OUTPUT: &str = "
    G_STORE %result(s32), %out(p1) :: (store (s32), addrspace 1)
    S_ENDPGM 0";

/// A loop that counts in `%next` and that each lane leaves in a round of its own.
const LOOP: &str = "
    %nobody:_(MASK) = G_CONSTANT iWAVE 0
    G_BR %bb.1
  bb.1:
    successors: %bb.1, %bb.2
    %left:_(MASK) = G_PHI %nobody(MASK), %bb.0, %leaving(MASK), %bb.1
    %count:_(s32) = G_PHI %wave(s32), %bb.0, %next(s32), %bb.1
    %next:_(s32) = G_ADD %count, %one
    %done:_(s1) = G_ICMP intpred(ugt), %next(s32), %lane
    %even:_(s1) = G_ICMP intpred(slt), %count(s32), %lane
    %leaving:_(MASK) = G_INTRINSIC intrinsic(@llvm.amdgcn.if.break), %done(s1), %left(MASK)
    %all:_(s1) = G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.loop), %leaving(MASK)
    G_BRCOND %all(s1), %bb.2
    G_BR %bb.1
  bb.2:
    G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.end.cf), %leaving(MASK)";

/// A branch that some lanes take, up to the phis where they meet again.
const BRANCH: &str = "
    %some:_(s1) = G_ICMP intpred(ult), %lane(s32), %wave
    %any:_(s1), %others:_(MASK) = G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.if), %some(s1)
    G_BRCOND %any(s1), %bb.1
    G_BR %bb.2
  bb.1:
    successors: %bb.2
    %twice:_(s32) = G_SHL %wave, %one(s32)
    %square:_(s32) = G_FMUL %wave, %wave
    %odd:_(s1) = G_ICMP intpred(eq), %lane(s32), %twice
  bb.2:";

const JOIN: &str = "G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.end.cf), %others(MASK)";

/// A call of `%callee`, whose result is compared before the call's frame is left.
const CALL: &str = "
    ADJCALLSTACKUP 0, 0, implicit-def $scc
    $vgpr0 = COPY %lane(s32)
    $sgpr30_sgpr31 = G_SI_CALL %callee(p0), 0, csr_amdgpu, implicit $vgpr0, implicit-def $vgpr0
    %given:_(s32) = COPY $vgpr0
    %same:_(s1) = G_ICMP intpred(eq), %given(s32), %lane
    ADJCALLSTACKDOWN 0, 0, implicit-def $scc
    %result:_(s32) = G_ZEXT %same(s1)";

struct Case {
    why: &'static str,
    chips: &'static [&'static str],
    body: &'static [&'static str],
    /// Each is some words that one line of the output has, in order. `,_` is a comma and a space. After `!`, no line has them.
    expect: &'static [&'static str],
}

const CASES: &[Case] = &[
    Case {
        why: "uniform values that meet after a divergent branch differ between lanes",
        chips: &CHIPS,
        body: &[BRANCH, "%result:_(s32) = G_PHI %wave(s32), %bb.0, %twice(s32), %bb.1", JOIN],
        expect: &["vgpr_32 PHI", "!sreg PHI", "S_LSHL_B32"],
    },
    Case {
        why: "a value that only some lanes computed is read before the others come back",
        chips: &["gfx1100", "gfx942"],
        body: &[
            "%nothing:_(s32) = G_IMPLICIT_DEF",
            BRANCH,
            "%met:_(s32) = G_PHI %nothing(s32), %bb.0, %square(s32), %bb.1",
            JOIN,
            "%result:_(s32) = G_ADD %met, %one",
        ],
        expect: &["V_MUL_F32", "V_READFIRSTLANE_B32", "sreg PHI", "!vgpr_32 PHI"],
    },
    Case {
        why: "a lane mask written under a branch keeps the bits of the other lanes",
        chips: &CHIPS,
        body: &[
            BRANCH,
            "%met:_(s1) = G_PHI %some(s1), %bb.0, %odd(s1), %bb.1",
            JOIN,
            "%result:_(s32) = G_ZEXT %met(s1)",
        ],
        expect: &["S_ANDN2_B $exec", "S_OR_B"],
    },
    Case {
        why: "a lane that leaves a loop keeps the counter of its own round",
        chips: &CHIPS,
        body: &[LOOP, "%result:_(s32) = G_MUL %next, %next"],
        expect: &["S_ADD_", "vgpr_32 COPY implicit $exec", "V_MUL_LO_U32", "!S_MUL", "!READFIRSTLANE"],
    },
    Case {
        why: "a lane that leaves a loop keeps the boolean of its own round",
        chips: &CHIPS,
        body: &[LOOP, "%result:_(s32) = G_ZEXT %even(s1)"],
        expect: &["S_ANDN2_B $exec", "S_AND_B $exec", "V_CNDMASK_B32"],
    },
    Case {
        why: "a scalar load takes an offset that is not negative",
        chips: &CHIPS,
        body: &["%offset:_(s64) = G_CONSTANT i64 64
            %address:_(p4) = G_PTR_ADD %table, %offset(s64)
            %result:_(s32) = G_LOAD %address(p4) :: (invariant load (s32), addrspace 4)"],
        expect: &["S_LOAD_DWORD_IMM %table, 64"],
    },
    Case {
        why: "a scalar load takes no negative offset",
        chips: &CHIPS,
        body: &["%offset:_(s64) = G_CONSTANT i64 -64
            %address:_(p4) = G_PTR_ADD %table, %offset(s64)
            %result:_(s32) = G_LOAD %address(p4) :: (invariant load (s32), addrspace 4)"],
        expect: &["S_LOAD_DWORD_IMM", "!S_LOAD -64"],
    },
    Case {
        why: "the scalar cache does not see the kernel's own stores",
        chips: &CHIPS,
        body: &["%address:_(p1) = COPY $sgpr4_sgpr5
            %result:_(s32) = G_LOAD %address(p1) :: (load (s32), addrspace 1)"],
        expect: &["GLOBAL_LOAD_DWORD_SADDR", "!S_LOAD"],
    },
    Case {
        why: "a flat access finds its memory from the base, so an offset folds where it stays in bounds",
        chips: &CHIPS,
        body: &["%base:_(p0) = COPY $vgpr4_vgpr5
            %offset:_(s64) = G_CONSTANT i64 64
            %address:_(p0) = inbounds G_PTR_ADD %base, %offset(s64)
            %result:_(s32) = G_LOAD %address(p0) :: (load (s32))"],
        expect: &["FLAT_LOAD_DWORD , 64, 0"],
    },
    Case {
        why: "a flat offset that may leave its object is added",
        chips: &CHIPS,
        body: &["%base:_(p0) = COPY $vgpr4_vgpr5
            %offset:_(s64) = G_CONSTANT i64 64
            %address:_(p0) = G_PTR_ADD %base, %offset(s64)
            %result:_(s32) = G_LOAD %address(p0) :: (load (s32))"],
        expect: &["FLAT_LOAD_DWORD", "!FLAT_LOAD_DWORD 64,"],
    },
    Case {
        why: "a product and a sum round twice unless both allow otherwise",
        chips: &CHIPS,
        body: &["%product:_(s32) = G_FMUL %lane, %wave\n%result:_(s32) = contract G_FADD %product, %lane"],
        expect: &["V_MUL_F32", "V_ADD_F32", "!V_FMA"],
    },
    Case {
        why: "negation and magnitude are source modifiers",
        chips: &CHIPS,
        body: &["%size:_(s32) = G_FABS %lane
            %less:_(s32) = G_FNEG %size
            %result:_(s32) = G_FMUL %less, %lane"],
        expect: &["V_MUL_F32_e64 3, %lane, 0, %lane", "!V_XOR", "!V_OR"],
    },
    Case {
        why: "the constant bus of gfx9 carries one scalar register",
        chips: &["gfx942", "gfx950"],
        body: &["%other:_(s32) = COPY $sgpr3\n%result:_(s32) = G_FMA %wave, %other, %lane"],
        expect: &["V_FMA", "!%wave, 0, %other,"],
    },
    Case {
        why: "an operand that must be scalar is read for one value at a time",
        chips: &["gfx1100", "gfx1201"],
        body: &["%descriptor:_(<8 x s32>) = G_LOAD %out(p1) :: (load (<8 x s32>), addrspace 1)
            %result:_(s32) = G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.image.load.1d), 1, %lane(s32), %descriptor(<8 x s32>), 0, 0 :: (dereferenceable load (s32), addrspace 8)"],
        expect: &["V_READFIRSTLANE_B32", "S_AND_SAVEEXEC_B32", "IMAGE_LOAD", "SI_WATERFALL_LOOP"],
    },
    Case {
        why: "a callee that all lanes share is called once",
        chips: &CHIPS,
        body: &["%callee:_(p0) = COPY $sgpr4_sgpr5", CALL],
        expect: &["$sgpr30_sgpr31 = SI_CALL csr_amdgpu", "!SI_WATERFALL_LOOP"],
    },
    Case {
        why: "lanes that have different callees take turns",
        chips: &CHIPS,
        body: &["%callee:_(p0) = COPY $vgpr4_vgpr5", CALL],
        expect: &["V_READFIRSTLANE_B32 sub1", "SI_CALL", "SI_WATERFALL_LOOP"],
    },
    Case {
        why: "llc would drop the low half of a double that one pseudo instruction moves",
        chips: &CHIPS,
        body: &["%x:_(s64) = COPY $vgpr4_vgpr5
            %tenth:_(s64) = G_FCONSTANT double 0x3FB999999999999A
            %third:_(s64) = G_FCONSTANT double 0x3FD5555555555555
            %sum:_(s64) = G_FMA %x, %tenth, %third
            %result:_(s32) = G_TRUNC %sum(s64)"],
        expect: &["S_MOV_B32 -1717986918", "!S_MOV_B64_IMM_PSEUDO"],
    },
    Case {
        why: "an integer that ends within a word is not taken apart bit by bit",
        chips: &CHIPS,
        body: &["%wide:_(s72) = G_LOAD %out(p1) :: (load (s72), align 16, addrspace 1)
            %odd:_(s65) = G_TRUNC %wide(s72)
            %twice:_(s65) = G_ADD %odd, %odd
            %is_zero:_(s1) = G_ICMP intpred(eq), %twice(s65), %odd
            %result:_(s32) = G_ZEXT %is_zero(s1)"],
        expect: &["V_CMP_EQ", "!V_BFE", "!V_LSHL_OR"],
    },
    Case {
        why: "a reciprocal root that may be contracted rounds once",
        chips: &CHIPS,
        body: &["%half:_(s16) = G_TRUNC %lane(s32)
            %unit:_(s16) = G_FCONSTANT half 0xH3C00
            %root:_(s16) = contract G_FSQRT %half
            %inverse:_(s16) = contract G_FDIV %unit, %root
            %result:_(s32) = G_ANYEXT %inverse(s16)"],
        expect: &["V_RSQ_F16", "!V_SQRT"],
    },
    Case {
        why: "llc would put a constant whose words are equal in each later read of the register that it goes to",
        chips: &CHIPS,
        body: &["%none:_(s65) = G_CONSTANT i65 0
            %words:_(s96) = G_ANYEXT %none(s65)
            %result:_(s32), %middle:_(s32), %top:_(s32) = G_UNMERGE_VALUES %words(s96)
            $vgpr4 = COPY %top(s32)"],
        expect: &["!REG_SEQUENCE"],
    },
    Case {
        why: "llc would turn round the SCC of an AND that an earlier test reads",
        chips: &CHIPS,
        body: &["%bit:_(s32) = G_AND %wave, %one
            %set:_(s1) = G_ICMP intpred(eq), %bit(s32), %one
            %clear:_(s1) = G_ICMP intpred(ne), %bit(s32), %one
            %first:_(s32) = G_SELECT %set(s1), %wave, %one
            %result:_(s32) = G_SELECT %clear(s1), %first, %zero"],
        expect: &["S_CMP_LG_U32 1, %"],
    },
    Case {
        why: "a short phi of one uniform value and an undefined one may decide a branch",
        chips: &CHIPS,
        body: &[
            "%nothing:_(s8) = G_IMPLICIT_DEF\n%byte:_(s8) = G_TRUNC %wave(s32)",
            BRANCH,
            "%met:_(s8) = G_PHI %nothing(s8), %bb.0, %byte(s8), %bb.1",
            JOIN,
            "%bit:_(s1) = G_TRUNC %met(s8)\nG_BRCOND %bit(s1), %bb.3\nbb.3:\n%result:_(s32) = COPY %lane",
        ],
        expect: &["sreg PHI"],
    },
    Case {
        why: "the size of a fill is known through its extension",
        chips: &CHIPS,
        body: &["%four:_(s32) = G_CONSTANT i32 4
            %size:_(s64) = G_ZEXT %four(s32)
            %byte:_(s8) = G_TRUNC %lane(s32)
            G_MEMSET %out(p1), %byte(s8), %size(s64), 0 :: (store (s8), align 4, addrspace 1)
            %result:_(s32) = COPY %lane"],
        expect: &["V_MUL"],
    },
    Case {
        why: "llc loses the clamp of a sum with a carry",
        chips: &["gfx803"],
        body: &["%result:_(s32) = G_USUBSAT %lane, %wave"],
        expect: &["V_SUB_CO_U32", "V_CNDMASK_B32"],
    },
    Case {
        why: "a kill of a negated condition must not reach inactive lanes",
        chips: &CHIPS,
        body: &["%goes:_(s1) = G_ICMP intpred(eq), %lane(s32), %wave
                 %again:_(s1) = G_FREEZE %goes
                 %true:_(s1) = G_CONSTANT i1 true
                 %stays:_(s1) = G_XOR %again, %true
                 G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.kill), %stays(s1)
                 %result:_(s32) = G_ZEXT %goes(s1)"],
        expect: &["SI_KILL_I1_PSEUDO ,_0,", "!SI_KILL_I1_PSEUDO -1"],
    },
    Case {
        why: "an image store with a mask of 0 writes no channel",
        chips: &["gfx1100", "gfx1201"],
        body: &["%image:_(<8 x s32>) = G_LOAD %table(p4) :: (invariant load (<8 x s32>), addrspace 4)
                 G_INTRINSIC_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.image.store.1d), %lane(s32), 0, %lane(s32), %image(<8 x s32>), 0, 0 :: (store (s32), addrspace 8)
                 %result:_(s32) = COPY %lane"],
        expect: &["IMAGE_STORE %image,_0,"],
    },
    Case {
        why: "a trap is one instruction",
        chips: &["gfx942", "gfx1201"],
        body: &["G_TRAP\n%result:_(s32) = COPY %lane"],
        expect: &["S_TRAP 2"],
    },
    Case {
        why: "RDNA3 may pass over that instruction",
        chips: &["gfx1100"],
        body: &["G_TRAP\n%result:_(s32) = COPY %lane"],
        expect: &["SIMULATED_TRAP", "SI_MASKED_UNREACHABLE", "!S_TRAP"],
    },
];

fn input(body: &[&str], chip: &str) -> String {
    let wave = if ["gfx1100", "gfx1201"].contains(&chip) { "32" } else { "64" };
    let text = [&[INPUTS], body, &[OUTPUT]].concat().join("\n");
    let text = mir(&text.replace("MASK", "sWAVE").replace("WAVE", wave));
    let frame = "machineFunctionInfo: { stackPtrOffsetReg: '$sgpr32', frameOffsetReg: '$sgpr33' }\nbody:";
    if body.contains(&CALL) { text.replace("body:", frame) } else { text }
}

fn selected_cases() -> impl Iterator<Item = (&'static Case, &'static str, String)> {
    let runs = CASES.iter().flat_map(|case| case.chips.iter().map(move |&chip| (case, chip)));
    runs.map(|(case, chip)| (case, chip, compile(&input(case.body, chip), &options(chip)).mir()))
}

fn has_in_order(line: &str, words: &str) -> bool {
    words
        .split(' ')
        .try_fold(line, |rest, word| Some(rest.split_once(&word.replace(",_", ", "))?.1))
        .is_some()
}

#[test]
fn each_case_selects_what_it_must() {
    let mut failures = String::new();
    for (case, chip, selected) in selected_cases() {
        let body = selected.split_once("body:").unwrap().1;
        for expected in case.expect {
            let words = expected.trim_start_matches('!');
            if body.lines().any(|line| has_in_order(line, words)) == expected.starts_with('!') {
                failures += &format!("{} ({chip}): `{expected}`{body}", case.why);
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn each_case_is_selected_without_combining_too() {
    for (case, chip) in CASES.iter().map(|case| (case, case.chips[0])) {
        let plain = tinsel::Options { optimize: false, ..options(chip) };
        assert!(compile(&input(case.body, chip), &plain).mir().contains("_STORE"), "{}", case.why);
    }
}

#[test]
fn a_loop_over_callees_repeats_the_arguments_and_results_and_nothing_else() {
    let text = input(&["%callee:_(p0) = COPY $vgpr4_vgpr5", CALL], "gfx942");
    let selected = compile(&text, &options("gfx942")).mir();
    let round = selected.split("  bb.").find(|block| block.contains("SI_CALL")).unwrap();
    let code: Vec<_> = round.lines().filter(|line| line.contains('$')).collect();
    let expected = ["$vgpr0 = COPY", "SI_CALL", "= COPY $vgpr0", "S_XOR_B64_term", "SI_WATERFALL_LOOP"];
    assert!(code.len() == 5 && code.iter().zip(expected).all(|(line, it)| line.contains(it)), "{round}");
    assert!(selected.lines().any(|line| has_in_order(line, "hasCalls: true")), "{selected}");
}

#[test]
fn denormals_are_kept_on_the_side_where_the_mode_keeps_them() {
    // The attribute, whether inputs and outputs are kept, the operation, and what it needs.
    let cases = [
        ("preserve-sign,ieee", [true, false], "G_FLOG2 %lane", Some("V_LDEXP_F32")),
        ("preserve-sign,ieee", [true, false], "G_FEXP2 %lane", None),
        ("ieee,preserve-sign", [false, true], "G_FLOG2 %lane", None),
        ("ieee,preserve-sign", [false, true], "G_FEXP2 %lane", Some("V_LDEXP_F32")),
        ("ieee,ieee", [true, true], "G_FDIV %lane, %wave", None),
        ("dynamic,dynamic", [true, true], "G_FDIV %lane, %wave", Some("S_GETREG_B32")),
    ];
    for (attribute, [inputs, outputs], operation, expected) in cases {
        let module = format!(
            "--- |\n  define void @f() \"denormal-fp-math-f32\"=\"{attribute}\" {{ ret void }}\n...\n"
        );
        let mode = format!("{{ fp32-input-denormals: {inputs}, fp32-output-denormals: {outputs} }}");
        let function = input(&[&format!("%result:_(s32) = {operation}")], "gfx942");
        let text =
            module + &function.replace("body:", &format!("machineFunctionInfo: {{ mode: {mode} }}\nbody:"));
        let selected = compile(&text, &options("gfx942")).mir();
        let found = ["V_LDEXP_F32", "S_GETREG_B32"].into_iter().find(|name| selected.contains(name));
        assert_eq!(found, expected, "{attribute}: {selected}");
    }
}

#[test]
fn what_has_no_right_code_is_refused() {
    let cases = [
        (
            "%some:_(s1) = G_ICMP intpred(eq), %lane(s32), %wave
             G_BRCOND %some(s1), %bb.1
             bb.1:
             %result:_(s32) = COPY %lane",
            "must be structurized",
        ),
        (
            "%pair:_(<2 x bf16>) = G_BITCAST %lane(s32)
             %old:_(<2 x bf16>) = G_ATOMICRMW_FADD %out(p1), %pair :: (load store monotonic (<2 x bf16>), addrspace 1)
             %result:_(s32) = G_BITCAST %old(<2 x bf16>)",
            "not supported on bf16",
        ),
        ("%result:_(s32) = G_FREM %lane, %wave", "G_FREM %lane, %wave"),
    ];
    for chip in CHIPS {
        for (body, culprit) in cases {
            let error = tinsel::compile(&input(&[body], chip), &options(chip)).err().unwrap().to_string();
            assert!(error.contains(culprit) && error.contains(chip), "{error}");
        }
    }
}

#[test]
#[ignore = "needs llc-22"]
fn llc_verifies_and_finishes_what_is_selected() {
    for (case, chip, selected) in selected_cases() {
        assert!(finish(&selected, chip).contains("_store_"), "{} ({chip})", case.why);
    }
    for chip in CHIPS {
        let function =
            |seed| mir(&(random::body(seed) + "S_ENDPGM 0")).replace("name: f", &format!("name: f{seed}"));
        // Without its IR, llc would save registers for a caller that a kernel does not have.
        let kernel = |seed| format!("  define amdgpu_kernel void @f{seed}() {{ ret void }}\n");
        let module: String = (0..100).map(kernel).collect();
        let functions: String = (0..100).map(function).collect();
        let selected = compile(&format!("--- |\n{module}...\n{functions}"), &options(chip)).mir();
        assert!(finish(&selected, chip).contains("f99:"));
    }
}

#[test]
#[ignore = "needs llc-22"]
fn llc_leaves_a_lanes_copy_of_a_counter_in_the_loop() {
    for chip in CHIPS {
        let selected = compile(&input(&[LOOP, "%result:_(s32) = COPY %next"], chip), &options(chip)).mir();
        let assembly = finish(&selected, chip);
        let body = assembly.split_once("Loop Header").unwrap().1.split_once("s_cbranch_execnz").unwrap().0;
        assert!(body.contains("v_mov_b32"), "{assembly}");
    }
}

#[test]
#[ignore = "needs llc-22"]
fn llc_asks_for_the_group_id_where_the_code_reads_it() {
    let selected = compile(include_str!("../../examples/kernels/saxpy.mir"), &options("gfx1100")).mir();
    let assembly = finish(&selected, "gfx1100");
    for line in ["s15", "user_sgpr_count 15", "user_sgpr_dispatch_ptr 0", "user_sgpr_kernarg_segment_ptr 1"] {
        assert!(assembly.contains(line), "no `{line}` in\n{assembly}");
    }
}
