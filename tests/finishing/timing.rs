//! Waits, hazards, pairs and clauses, on code after register allocation.

use crate::common::{compile, mir, options};
use crate::llc::llc;
use crate::programs::{assembly, chip_and_features, kernel, mir_after, products, programs};
use tinsel::{Options, Passes};

/// The labels and instructions of a MIR file, without flags, implicit operands and accesses.
pub fn instructions(mir: &str) -> Vec<String> {
    let noise = regex::Regex::new(r",? implicit.*| ::.*|(renamable|killed|dead|undef|nofpexcept) ").unwrap();
    let bodies =
        mir.split("\nbody:").skip(1).flat_map(|body| body.lines().skip(1).take_while(|line| *line != "..."));
    let is_code = |line: &&str| {
        !line.is_empty()
            && !["successors", "liveins", ";", "bb.0", "frame-setup CFI", "frame-destroy CFI"]
                .iter()
                .any(|it| line.starts_with(it))
    };
    bodies.map(str::trim).filter(is_code).map(|line| noise.replace_all(line, "").into()).collect()
}

fn after(pass: &'static str, chip: &str, body: &str) -> Vec<String> {
    let (chip, features) = chip_and_features(chip);
    let options = Options { passes: Passes::only([pass]), features, verify_each: false, ..options(chip) };
    instructions(
        &compile(
            &mir(body)
                .replace("tracksRegLiveness: true\n", "machineFunctionInfo:\n  isEntryFunction: true\n"),
            &options,
        )
        .mir(),
    )
}

/// Each case is a chip and its code, in which `pass` must add just the lines that start with `+`.
fn check(pass: &'static str, cases: &[(&str, &[&str])]) {
    for (chip, lines) in cases {
        let given: Vec<_> = lines.iter().copied().filter(|line| !line.starts_with('+')).collect();
        let wanted = format!("\nbody: |\n{}", lines.join("\n").replace('+', ""));
        assert_eq!(after(pass, chip, &given.join("\n")), instructions(&wanted), "{chip}");
    }
}

const LOAD_0: &str = "$vgpr0 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 0, 0, implicit $exec";
const LOAD_1: &str = "$vgpr1 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 4, 0, implicit $exec";
const STORE: &str = "GLOBAL_STORE_DWORD $vgpr8_vgpr9, $vgpr7, 0, 0, implicit $exec";
const LDS_1: &str = "$vgpr1 = DS_READ_B32_gfx9 $vgpr8, 0, 0, implicit $exec";
const LDS_0: &str = "$vgpr0 = DS_READ_B32_gfx9 $vgpr8, 4, 0, implicit $exec";
const SCALAR: &str = "$sgpr4 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 0, 0";
const USE_0: &str = "$vgpr2 = V_MOV_B32_e32 $vgpr0, implicit $exec";
const USE_1: &str = "$vgpr3 = V_MOV_B32_e32 $vgpr1, implicit $exec";
const OTHER: &str = "$vgpr30 = V_MOV_B32_e32 0, implicit $exec";

#[test]
fn waits_are_as_late_and_as_weak_as_they_can_be() {
    check(
        "si-insert-waitcnts",
        &[
            ("gfx1201", &[LOAD_0, LOAD_1, OTHER, "+S_WAIT_LOADCNT 1", USE_0, "+S_WAIT_LOADCNT 0", USE_1]),
            ("gfx1201", &[LOAD_0, LOAD_1, "+S_WAIT_LOADCNT 0", USE_1, USE_0]),
            // Stores share the counter of loads until GFX10.
            ("gfx900", &[LOAD_0, STORE, "+S_WAITCNT 3953", USE_0]),
            ("gfx1100", &[LOAD_0, STORE, "+S_WAITCNT 1015", USE_0]),
            ("gfx942", &[LOAD_0, "BUFFER_WBL2 1, implicit $exec", "+S_WAITCNT 3952", USE_0]),
            ("gfx942", &[LOAD_0, "BUFFER_INV 1, implicit $exec", "+S_WAITCNT 3952", USE_0]),
            // A scalar load may end before an earlier access to LDS.
            ("gfx1100", &[LDS_0, LDS_1, "+S_WAITCNT 64535", USE_0]),
            ("gfx1100", &[LDS_0, SCALAR, LDS_1, "+S_WAITCNT 64519", USE_0]),
            ("gfx1100", &[LOAD_0, LOAD_0, "+S_WAITCNT 1015", USE_0]),
            ("gfx1201", &[LOAD_0, "+S_WAIT_LOADCNT 0", LOAD_0]),
            ("gfx1100", &[LOAD_0, "+S_WAITCNT 1015", LDS_0]),
            ("gfx1201", &["bb.0:", LOAD_0, "+S_WAIT_LOADCNT 0", "bb.1:", USE_0, STORE, "S_BRANCH %bb.1"]),
            // The input's own waits count, as far as they tell anything.
            ("gfx900", &[LOAD_0, LOAD_1, "S_WAITCNT 3953", USE_0, "+S_WAITCNT 3952", USE_1]),
            ("gfx900", &[LOAD_0, LOAD_1, "S_WAITCNT 20336", "+S_WAITCNT 3953", USE_0]),
            ("gfx1100", &[LDS_0, SCALAR, "S_WAITCNT 64535", "+S_WAITCNT 64519", USE_0]),
            ("gfx1201", &["bb.0:", OTHER, "bb.1:", "+S_WAIT_LOADCNT 0", USE_0, LOAD_0, "S_BRANCH %bb.1"]),
        ],
    );
}

#[test]
fn no_store_passes_a_scalar_load_of_writable_memory() {
    let [writable, invariant, constant] =
        ["load (s32), addrspace 1", "invariant load (s32), addrspace 1", "load (s32), addrspace 4"]
            .map(|access| format!("{SCALAR} :: ({access})"));
    let atomic = "GLOBAL_ATOMIC_ADD $vgpr8_vgpr9, $vgpr7, 0, 0, implicit $exec";
    check(
        "si-insert-waitcnts",
        &[
            ("gfx942", &[&writable, LOAD_0, "+S_WAITCNT 49279", STORE, STORE]),
            ("gfx1201", &[&writable, "+S_WAIT_KMCNT 0", atomic]),
            ("gfx1201", &["bb.0:", SCALAR, "bb.1:", "+S_WAIT_KMCNT 0", STORE]),
            ("gfx1201", &[&invariant, STORE]),
            ("gfx1201", &[&constant, STORE]),
        ],
    );
}

#[test]
fn no_release_passes_a_scalar_load_of_writable_memory() {
    let program = kernel(
        "%old = load i32, ptr addrspace(1) %words
         fence syncscope(\"workgroup\") release
         call void @llvm.amdgcn.s.barrier()
         %own = getelementptr i32, ptr addrspace(1) %words, i32 %id
         store i32 %old, ptr addrspace(1) %own",
    );
    let text = assembly(&program, "gfx1201");
    let (_, after_load) = text.split_once("s_barrier").unwrap().0.rsplit_once("s_load_b32").unwrap();
    assert!(after_load.contains("s_wait_kmcnt"), "{text}");
}

const FIRST_LANE: &str = "$sgpr4 = V_READFIRSTLANE_B32 $vgpr20, implicit $exec";
const READS_SCALAR: &str = "$vgpr21 = V_MOV_B32_e32 $sgpr4, implicit $exec";
const LOADS_BY_SCALAR: &str = "$vgpr0 = GLOBAL_LOAD_DWORD_SADDR $sgpr4_sgpr5, $vgpr8, 0, 0, implicit $exec";
const RECIPROCAL: &str = "$vgpr0 = V_RCP_F32_e64 0, $vgpr9, 0, 0, implicit $mode, implicit $exec";
const PRODUCT: &str = "$vgpr0_vgpr1_vgpr2_vgpr3 = V_MFMA_F32_16X16X16F16_vgprcd_e64 $vgpr8_vgpr9, $vgpr10_vgpr11, $vgpr0_vgpr1_vgpr2_vgpr3, 0, 0, 0, implicit $mode, implicit $exec";
const SELECTS: [&str; 2] = [
    "$vgpr0 = V_CNDMASK_B32_e64 0, 0, 0, 1, $sgpr4_sgpr5, implicit $exec",
    "$vgpr1 = V_CNDMASK_B32_e64 0, 0, 0, 1, $sgpr6_sgpr7, implicit $exec",
];

#[test]
fn features_ask_for_more_waits() {
    check(
        "si-insert-waitcnts",
        &[
            ("gfx1201+precise-memory", &[LOAD_0, "+S_WAIT_LOADCNT 0", LOAD_1, "+S_WAIT_LOADCNT 0", USE_0]),
            ("gfx1201+precise-memory", &[STORE, "+S_WAIT_STORECNT 0", SCALAR, "+S_WAIT_KMCNT 0", OTHER]),
            ("gfx1201+precise-memory", &["bb.0:", LDS_0, "+S_WAIT_DSCNT 0", "bb.1:", OTHER, USE_0]),
            ("gfx900+precise-memory", &[STORE, "+S_WAITCNT 3952", OTHER]),
            ("gfx90a", &[LOAD_0, "S_BARRIER"]),
            ("gfx90a-back-off-barrier", &[LOAD_0, "+S_WAITCNT 3952", "S_BARRIER"]),
        ],
    );
}

#[test]
fn hazards_get_their_remedies() {
    let (sets_4, sets_6, mask_wait) =
        ("$sgpr4 = S_MOV_B32 0", "$sgpr6 = S_MOV_B32 0", "+S_WAITCNT_DEPCTR 65534");
    let narrows = "$sgpr8_sgpr9 = V_CMPX_EQ_U32_e64 $vgpr4, $vgpr5, implicit-def $exec, implicit $exec";
    let accumulates = "$agpr0 = V_ACCVGPR_WRITE_B32_e64 $vgpr4, implicit $exec";
    let reads_status = "$sgpr4 = S_GETREG_B32 63490, implicit $mode";
    check(
        "post-RA-hazard-rec",
        &[
            ("gfx900", &[FIRST_LANE, OTHER, "+S_NOP 3", LOADS_BY_SCALAR]),
            ("gfx900", &["bb.0:", FIRST_LANE, "S_BRANCH %bb.1", "bb.1:", "+S_NOP 3", LOADS_BY_SCALAR]),
            ("gfx1030", &[FIRST_LANE, LOADS_BY_SCALAR]),
            (
                "gfx942",
                &[
                    "$vgpr2 = SCRATCH_LOAD_DWORD_ST 0, 0, implicit $exec, implicit $flat_scr",
                    "+S_NOP 0",
                    &LOAD_0.replace("r0", "r8"),
                ],
            ),
            ("gfx942", &[FIRST_LANE, "+S_NOP 1", READS_SCALAR]),
            ("gfx942", &[RECIPROCAL, "+S_NOP 0", USE_0]),
            ("gfx90a", &[PRODUCT, PRODUCT, "+S_NOP 7", "+S_NOP 2", USE_1]),
            ("gfx942", &[PRODUCT, PRODUCT, "+S_NOP 6", USE_1]),
            ("gfx950", &[PRODUCT, PRODUCT, "+S_NOP 7", USE_1]),
            ("gfx908", &[narrows, OTHER, "+S_NOP 2", accumulates]),
            ("gfx90a", &[narrows, accumulates]),
            ("gfx1201", &["S_SETPRIO 1", "+S_NOP 0", reads_status]),
            ("gfx1100", &["S_SETPRIO 1", reads_status]),
            ("gfx1100", &[RECIPROCAL, OTHER, "+S_WAITCNT_DEPCTR 4095", USE_0]),
            ("gfx1150", &[RECIPROCAL, USE_0]),
            // Each mask needs its own wait, but only once.
            (
                "gfx1100+wavefrontsize64",
                &[SELECTS[0], SELECTS[1], sets_4, mask_wait, sets_6, mask_wait, sets_4],
            ),
            ("gfx1201", &[READS_SCALAR, sets_4, "+S_WAITCNT_DEPCTR 65534", READS_SCALAR]),
            ("gfx1201", &[READS_SCALAR, sets_4, FIRST_LANE, "+S_WAITCNT_DEPCTR 61950", READS_SCALAR]),
        ],
    );
}

#[test]
fn results_of_products_are_awaited_by_all_that_follows() {
    let tuple = |first: usize, count: usize| {
        format!("${}", (first..first + count).map(|it| format!("vgpr{it}")).collect::<Vec<_>>().join("_"))
    };
    let [a, b, sum, wide, earlier] = [(8, 4), (16, 8), (24, 4), (32, 8), (0, 8)].map(|it| tuple(it.0, it.1));
    let sparse = format!(
        "{sum} = V_SMFMAC_F32_16X16X32_F16_e64 $vgpr8_vgpr9, {a}, $vgpr0, 0, 0, {sum}, implicit $mode, implicit $exec"
    );
    let in_waves = |sum: &str, index: &str| {
        format!(
            "{sum} = V_SWMMAC_F32_16X16X32_F16_w32_twoaddr 0, {a}, 0, {b}, {sum}, {index}, 0, 0, 0, implicit $exec"
        )
    };
    let dot = |kind: &str| {
        format!("$vgpr0 = V_DOT4_{kind} 0, $vgpr1, 0, $vgpr2, 0, $vgpr3, 0, 0, 0, implicit $exec")
    };
    let (signed, unsigned) = (dot("I32_I8"), dot("U32_U8"));
    check(
        "post-RA-hazard-rec",
        &[
            // The index of a sparse product is read with its factors.
            ("gfx942", &[PRODUCT, "+S_NOP 6", &sparse]),
            ("gfx1201", &[&in_waves(&earlier, "$vgpr50"), "+V_NOP_e32", &in_waves(&wide, "$vgpr0")]),
            ("gfx942", &[PRODUCT, "+S_NOP 6", "S_SETPC_B64_return $sgpr30_sgpr31"]),
            ("gfx942", &[&signed, &signed, "+S_NOP 2", &unsigned]),
        ],
    );
}

#[test]
fn a_remedy_touches_no_register_that_a_load_may_hold() {
    let narrows = "V_CMPX_EQ_U32_nosdst_e64 $vgpr4, $vgpr5, implicit-def $exec, implicit $exec";
    let swaps = "$vgpr1 = V_PERMLANE64_B32 $vgpr2, implicit $exec";
    check("post-RA-hazard-rec", &[("gfx1100", &[narrows, "+$sgpr_null = V_CMP_EQ_U32_e64 0, 0", swaps])]);
}

#[test]
fn no_load_fills_a_cache_after_its_invalidation() {
    check(
        "si-insert-waitcnts",
        &[("gfx1100", &[LOAD_0, "+S_WAITCNT 1015", "BUFFER_GL0_INV implicit $exec"])],
    );
}

#[test]
fn groups_synchronize_as_the_manuals_ask() {
    let program = kernel(
        "%n = call i32 @llvm.amdgcn.ds.ordered.add.p2(ptr addrspace(2) null, i32 %id, i32 0, i32 0, i1 0, i32 INDEX, i1 1, i1 1)
         store i32 %n, ptr addrspace(2) null
         call void @llvm.amdgcn.ds.gws.sema.v(i32 0)",
    );
    let counts = "ds_ordered_count s_waitcnt";
    for (chip, index, wanted) in [
        ("gfx1100", "16777216", "ds_store_b32 s_waitcnt ds_gws_sema_v s_waitcnt s_nop s_endpgm"),
        (
            "gfx803",
            "0",
            "ds_write_b32 s_setreg_imm32_b32 s_waitcnt ds_gws_sema_v s_waitcnt s_getreg_b32 s_cmp_lg_u32 s_cbranch_scc1 s_endpgm",
        ),
    ] {
        let text = assembly(&program.replace("INDEX", index), chip);
        let lines = text.lines().map_while(|line| Some(line).filter(|it| !it.contains(".amdhsa_kernel")));
        let lines = lines.filter_map(|line| line.strip_prefix('\t')).filter(|it| !it.starts_with('.'));
        let code: Vec<Vec<_>> = lines
            .skip_while(|line| !line.starts_with("ds_"))
            .filter(|line| !line.contains("_mov_"))
            .map(|line| line.split([' ', ',']).filter(|it| !it.is_empty()).collect())
            .collect();
        assert_ne!(code[0][1], code[0][2], "{text}");
        assert_eq!(code.iter().map(|it| it[0]).collect::<Vec<_>>().join(" "), format!("{counts} {wanted}"));
    }
}

#[test]
fn runs_of_one_kind_of_access_are_clauses() {
    check(
        "si-insert-hard-clauses",
        &[
            (
                "gfx1100",
                &["+S_CLAUSE 1", LOAD_0, LOAD_1, "+S_CLAUSE 2", STORE, STORE, STORE, SCALAR, OTHER, LOAD_0],
            ),
            ("gfx1030", &["+S_CLAUSE 1", LOAD_0, LOAD_1, STORE, STORE]),
            ("gfx900", &[LOAD_0, LOAD_1]),
        ],
    );
}

#[test]
fn pairs_keep_to_banks_and_dependences() {
    let add = |to: u8, a: &str, b: &str| {
        format!("$vgpr{to} = V_ADD_F32_e64 0, {a}, 0, {b}, 0, 0, implicit $mode, implicit $exec")
    };
    let and = |to: u8, a: &str, b: &str| format!("$vgpr{to} = V_AND_B32_e64 {a}, {b}, implicit $exec");
    let (first, free) = (add(0, "$vgpr4", "$vgpr5"), add(1, "$vgpr6", "$vgpr7"));
    let [wait, exec, feeds, reads] = [
        "S_WAITCNT 0",
        "$exec_lo = S_MOV_B32 1",
        "$vgpr6 = V_NOT_B32_e32 $vgpr9, implicit $exec",
        "$vgpr9 = V_NOT_B32_e32 $vgpr0, implicit $exec",
    ]
    .map(String::from);
    // The chip, the code, and the place of the instruction that starts a pair.
    let cases = [
        ("gfx1100", vec![first.clone(), free.clone()], Some(0)),
        ("gfx1100+wavefrontsize64", vec![first.clone(), free.clone()], None),
        ("gfx1100", vec![first.clone(), add(2, "$vgpr6", "$vgpr7")], None),
        ("gfx1100", vec![first.clone(), add(1, "$vgpr8", "$vgpr9")], Some(0)),
        ("gfx1100", vec![add(0, "$vgpr4", "$vgpr8"), add(1, "$vgpr12", "$vgpr16")], None),
        ("gfx1100", vec![first.clone(), add(1, "$vgpr6", "$vgpr0")], None),
        ("gfx1100", vec![add(0, "1000", "$vgpr5"), add(1, "1000", "$vgpr7")], Some(0)),
        ("gfx1100", vec![add(0, "1000", "$vgpr5"), add(1, "1001", "$vgpr7")], None),
        ("gfx1100", vec![and(0, "$vgpr4", "$vgpr5"), and(1, "$vgpr6", "$vgpr7")], None),
        ("gfx1100", vec![and(0, "$vgpr4", "$vgpr1"), free.clone()], Some(0)),
        ("gfx1201", vec![and(0, "$vgpr4", "$vgpr1"), free.clone()], None),
        ("gfx1100", vec![first.clone(), reads.clone(), free.clone()], Some(0)),
        ("gfx1100", vec![first.clone(), feeds.clone(), free.clone()], Some(1)),
        ("gfx1100", vec![first.clone(), wait.clone(), free.clone()], Some(1)),
        ("gfx1100", vec![first.clone(), reads.clone(), wait, free.clone()], None),
        ("gfx1100", vec![first.clone(), reads, feeds, free.clone()], None),
        ("gfx1100", vec![first, exec, free], None),
    ];
    let waits =
        ["S_WAITCNT 2039", &add(0, "$vgpr4", "$vgpr5"), "S_WAITCNT 64519", &add(1, "$vgpr6", "$vgpr7")];
    assert_eq!(after("gcn-create-vopd", "gfx1100", &waits.join("\n"))[0], "S_WAITCNT 1031");
    for (chip, lines, start) in cases {
        let code = after("gcn-create-vopd", chip, &lines.join("\n"));
        assert_eq!(code.iter().position(|line| line == "}").map(|end| end - 2), start, "{chip}: {code:#?}");
    }
}

#[test]
fn wide_products_spare_their_factors() {
    let numbers = regex::Regex::new(r"v\[([0-9]+):([0-9]+)\]").unwrap();
    for chip in ["gfx950", "gfx1100", "gfx1201"] {
        let text = assembly(&products(chip).unwrap(), chip);
        let lines: Vec<_> =
            text.lines().filter(|line| line.contains("mma_f32") || line.contains("mfma_f32")).collect();
        assert_eq!(lines.len(), 2, "{text}");
        for line in lines {
            let tuples: Vec<[u32; 2]> =
                numbers.captures_iter(line).map(|it| [1, 2].map(|at| it[at].parse().unwrap())).collect();
            let is_apart = |factor: &[u32; 2]| factor[1] < tuples[0][0] || tuples[0][1] < factor[0];
            assert!(tuples[1..3].iter().all(is_apart) && tuples[3] == tuples[0], "{line}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_finds_no_wait_or_hazard_to_add() {
    for chip in [
        "gfx803", "gfx900", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1150",
        "gfx1201",
    ] {
        for program in programs(chip) {
            // llc knows a pair only as one opcode.
            let ours = mir_after(&program, &format!("{chip}-vopd"), "post-RA-hazard-rec");
            let more = if chip == "gfx1201" { ",amdgpu-wait-sgpr-hazards" } else { "" };
            let theirs =
                llc(chip, &format!("-x mir -run-pass=si-insert-waitcnts,post-RA-hazard-rec{more}"), &ours);
            let [ours, theirs] = [&ours, &String::from_utf8(theirs).unwrap()].map(|mir| instructions(mir));
            let waits = |code: &[String]| {
                code.iter()
                    .filter(|it| it.starts_with("S_WAIT") || it.contains("_NOP"))
                    .cloned()
                    .collect::<Vec<_>>()
            };
            assert_eq!(waits(&ours), waits(&theirs), "{chip}");
        }
    }
}
