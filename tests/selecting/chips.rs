//! Where chips differ, each gets its own instructions.

use crate::common::{compile, mir, options};

const INPUTS: &str = "%a:_(s32) = COPY $vgpr0\n%b:_(s32) = COPY $vgpr1\n%c:_(s32) = COPY $vgpr2";

/// Selects `code`, which makes `%r`. The result must have each of `wanted`, and not those that start with `!`.
fn check(chip: &str, code: &str, wanted: &[&str]) {
    let selected = compile(&mir(&format!("{INPUTS}\n{code}\n$vgpr0 = COPY %r")), &options(chip)).mir();
    for text in wanted {
        let holds = text.strip_prefix('!').map_or(selected.contains(text), |text| !selected.contains(text));
        assert!(holds, "{text} on {chip}:\n{selected}");
    }
}

#[test]
fn bitwise_operations_fold_into_a_truth_table() {
    let parity = "%x:_(s32) = G_XOR %a, %b\n%r:_(s32) = G_XOR %x, %c";
    check("gfx950", parity, &["V_BITOP3_B32_e64", ", 150, ", "!V_XOR"]);
    check("gfx942", parity, &["V_XOR_B32_e64", "!V_BITOP3"]);
    let three = "%x:_(s32) = G_OR %a, %b\n%y:_(s32) = G_XOR %a, %c\n%r:_(s32) = G_AND %x, %y";
    check("gfx950", three, &["V_BITOP3_B32_e64", "!V_XOR", "!V_OR", "!V_AND"]);
}

#[test]
fn group_ids_come_from_trap_registers() {
    let id = |axis| format!("%r:_(s32) = G_INTRINSIC intrinsic(@llvm.amdgcn.workgroup.id.{axis})");
    check("gfx1201", &id("x"), &["COPY $ttmp9", "!ttmp7"]);
    check("gfx1201", &id("y"), &["COPY $ttmp7", "S_AND_B32", "65535"]);
    check("gfx1201", &id("z"), &["COPY $ttmp7", "S_LSHR_B32", " 16"]);
}

#[test]
fn a_barrier_is_split_where_the_chip_splits_it() {
    let code = "G_INTRINSIC_CONVERGENT_W_SIDE_EFFECTS intrinsic(@llvm.amdgcn.s.barrier)\n%r:_(s32) = COPY %a";
    check("gfx1201", code, &["S_BARRIER_SIGNAL_IMM -1\n    S_BARRIER_WAIT -1"]);
    check("gfx1100", code, &["S_BARRIER\n", "!S_BARRIER_"]);
}

#[test]
fn a_minimum_quiets_its_inputs_only_in_ieee_mode() {
    let code = "%r:_(s32) = G_FMINIMUMNUM %a, %b";
    check("gfx1100", code, &["V_MIN_F32_e64", "V_MAX_F32_e64"]);
    check("gfx1201", code, &["V_MIN_F32_e64", "!V_MAX_F32_e64"]);
}

#[test]
fn a_bfloat_is_not_converted_as_a_half() {
    let code = "%f:_(f32) = G_BITCAST %a\n%h:_(bf16) = G_FPTRUNC %f\n%r:_(f32) = G_FPEXT %h";
    check("gfx950", code, &["V_CVT_PK_BF16_F32_e64", "V_LSHLREV_B32_e64 16", "!V_CVT_F"]);
    check("gfx942", code, &["32767", "V_CNDMASK_B32", "!V_CVT_"]);
    let sum = code.replace("%r:_(f32) = G_FPEXT %h", "%s:_(bf16) = G_FADD %h, %h\n%r:_(f32) = G_FPEXT %s");
    check("gfx950", &sum, &["V_ADD_F32_e64", "!_F16"]);
}

#[test]
fn a_scalar_load_that_may_be_tried_again_keeps_its_address() {
    let load = |align| {
        format!(
            "%p:_(p4) = COPY $sgpr0_sgpr1
             %both:_(s64) = G_LOAD %p :: (load (s64), align {align}, addrspace 4)
             %low:_(s32), %high:_(s32) = G_UNMERGE_VALUES %both
             %r:_(s32) = G_ADD %low, %high"
        )
    };
    check("gfx942", &load(4), &["S_LOAD_DWORDX2_IMM_ec"]);
    check("gfx942", &load(8), &["S_LOAD_DWORDX2_IMM "]);
    check("gfx1100", &load(4), &["S_LOAD_DWORDX2_IMM "]);
}
