//! Where `si-wqm` puts its switches.

use crate::{after, function_of};

const INPUTS: &str = "%r:sgpr_256 = IMPLICIT_DEF
    %s:sgpr_128 = IMPLICIT_DEF
    %p:vreg_64 = IMPLICIT_DEF
    %k:sreg_32 = IMPLICIT_DEF";

/// `sample x`, `level x` and `store x` stand for whole instructions.
fn expanded(line: &str) -> String {
    let image = "%r, %s, 1, 0, 0, 0, 0, 0, 0, 0, 0, implicit $exec";
    if let Some((result, x)) = line.split_once("= sample ") {
        format!("{result}= IMAGE_SAMPLE_V1_V1_gfx11 {x}, {image}")
    } else if let Some((result, x)) = line.split_once("= level ") {
        format!("{result}= IMAGE_SAMPLE_LZ_V1_V1_gfx11 {x}, {image}")
    } else if let Some(x) = line.trim().strip_prefix("store ") {
        format!("GLOBAL_STORE_DWORD %p, {x}, 0, 0, implicit $exec")
    } else {
        line.into()
    }
}

/// The opcodes that `passes` leave, with `|` between blocks and the physical register that a `COPY` names.
fn outline(passes: &[&str], convention: &str, body: &str) -> String {
    let lines: Vec<_> = INPUTS.lines().chain(body.lines()).map(expanded).collect();
    let text = after(passes, &function_of(convention, &lines.join("\n")), 32);
    let word = |line: &str| {
        let mut words = line.split([' ', ',']);
        let opcode = words.clone().find(|word| word.starts_with(char::is_uppercase));
        match opcode.filter(|&opcode| opcode != "IMPLICIT_DEF") {
            Some("COPY") => Some(format!("COPY{}", words.find(|word| word.starts_with('$')).unwrap_or(""))),
            Some(opcode) => Some(opcode.split("_V1_").next().unwrap().trim_end_matches("_e32").into()),
            None => line.starts_with("  bb.").then(|| "|".into()),
        }
    };
    text.split_once("\nbody:").unwrap().1.lines().filter_map(word).skip(1).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn check(body: &str, expected: &str) {
    let expected = expected.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(outline(&["si-wqm"], "amdgpu_ps", body), expected);
}

const SAMPLED: &str = "%x:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
    %y:vgpr_32 = sample %x
    store %y";

#[test]
fn only_a_pixel_shader_s_implicit_derivatives_need_helpers() {
    check(SAMPLED, "COPY$exec_lo S_WQM_B32 V_MOV_B32 S_AND_B32 IMAGE_SAMPLE GLOBAL_STORE_DWORD");
    check(&SAMPLED.replace("sample", "level"), "V_MOV_B32 IMAGE_SAMPLE_LZ GLOBAL_STORE_DWORD");
    assert_eq!(outline(&["si-wqm"], "amdgpu_cs", SAMPLED), "V_MOV_B32 IMAGE_SAMPLE GLOBAL_STORE_DWORD");
}

#[test]
fn a_switch_avoids_a_live_scc_or_saves_it() {
    let body = "%x:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
        %y:vgpr_32 = sample %x
        FIRST
        SECOND";
    let body = format!("S_CMP_EQ_U32 %k, 0, implicit-def $scc\n{body}");
    let select = "%z:sreg_32 = S_CSELECT_B32 1, 2, implicit $scc";
    let with = |first, second| body.replace("FIRST", first).replace("SECOND", second);
    let start = "COPY$exec_lo S_WQM_B32 S_CMP_EQ_U32 V_MOV_B32";
    check(
        &with(select, "store %y"),
        &format!("{start} IMAGE_SAMPLE S_CSELECT_B32 S_AND_B32 GLOBAL_STORE_DWORD"),
    );
    check(
        &with("store %y", select),
        &format!("{start} COPY$scc S_AND_B32 COPY$scc IMAGE_SAMPLE GLOBAL_STORE_DWORD S_CSELECT_B32"),
    );
}

#[test]
fn a_lane_that_is_read_among_helpers_has_been_computed() {
    check(
        "%x:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
         S_BRANCH %bb.1
         bb.1:
         store %x
         %u:vgpr_32 = V_NOT_B32_e32 %x, implicit $exec
         %first:sreg_32_xm0 = V_READFIRSTLANE_B32 %u, implicit $exec
         %a:vgpr_32 = V_MOV_B32_e32 2, implicit $exec
         %y:vgpr_32 = sample %a",
        "COPY$exec_lo S_WQM_B32 V_MOV_B32 S_BRANCH
         | S_AND_SAVEEXEC_B32 GLOBAL_STORE_DWORD COPY$exec_lo V_NOT_B32 V_READFIRSTLANE_B32 V_MOV_B32 IMAGE_SAMPLE",
    );
}

#[test]
fn only_the_parts_that_are_read_need_helpers() {
    let body = "undef %v.lo16:vreg_64 = V_MOV_B16_t16_e64 0, 1, 0, implicit $exec
        %v.hi16:vreg_64 = V_MOV_B16_t16_e64 0, 2, 0, implicit $exec
        %v.sub1:vreg_64 = V_MOV_B32_e32 3, implicit $exec
        %y:vgpr_32 = sample %v.PART
        store %y";
    let (halves, end) = ("V_MOV_B16_t16_e64 V_MOV_B16_t16_e64", "IMAGE_SAMPLE GLOBAL_STORE_DWORD");
    check(
        &body.replace("PART", "sub0"),
        &format!("COPY$exec_lo S_WQM_B32 {halves} S_AND_B32 V_MOV_B32 {end}"),
    );
    check(
        &body.replace("PART", "sub1"),
        &format!("COPY$exec_lo {halves} S_WQM_B32 V_MOV_B32 S_AND_B32 {end}"),
    );
}

#[test]
fn helpers_write_their_private_memory() {
    check(
        "%x:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
         SCRATCH_STORE_DWORD %x, %x, 0, 0, implicit $exec, implicit $flat_scr
         %a:vgpr_32 = SCRATCH_LOAD_DWORD %x, 0, 0, implicit $exec, implicit $flat_scr
         %y:vgpr_32 = sample %a
         S_ENDPGM 0",
        "COPY$exec_lo S_WQM_B32 V_MOV_B32 SCRATCH_STORE_DWORD SCRATCH_LOAD_DWORD S_AND_B32 IMAGE_SAMPLE S_ENDPGM",
    );
}

#[test]
fn parameters_are_loaded_for_whole_quads() {
    check(
        "%x:vgpr_32 = LDS_PARAM_LOAD 0, 0, 0, implicit $m0, implicit $exec\nstore %x",
        "ENTER_STRICT_WQM LDS_PARAM_LOAD EXIT_STRICT_WQM GLOBAL_STORE_DWORD",
    );
}

#[test]
fn the_first_lanes_are_set_before_anything_else() {
    check(
        "%x:vgpr_32 = COPY $vgpr0
         %n:sreg_32 = COPY $sgpr0
         SI_INIT_EXEC_FROM_INPUT %n, 8, implicit-def $exec",
        "COPY$sgpr0 S_BFE_U32 S_BFM_B32 S_CMP_EQ_U32 S_CMOV_B32 COPY$vgpr0",
    );
}

#[test]
fn a_wave_without_live_lanes_exports_nothing_and_ends() {
    let body = "SI_KILL_I1_PSEUDO 0, 0, implicit-def $exec, implicit-def $scc, implicit $exec\nS_ENDPGM 0";
    assert_eq!(
        outline(&["si-wqm", "si-late-branch-lowering"], "amdgpu_ps", body),
        "COPY$exec_lo S_ANDN2_B32 S_CBRANCH_SCC0 | S_MOV_B32 S_ENDPGM | S_MOV_B32 EXP_DONE S_ENDPGM"
    );
}
