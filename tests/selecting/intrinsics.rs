//! Each intrinsic becomes its instruction on the chips that have one, and an error on the others.

use crate::common::{compile, finish, mir, options};

/// A chip, the result's type, the intrinsic, its operands, and what the output must have or the error must say.
/// An operand is a type, for a value that differs between lanes, or else an immediate.
type Case = (&'static str, &'static str, &'static str, &'static str, Result<&'static str, &'static str>);

const NO_RULE: Result<&str, &str> = Err("no `legalize` rule covers it");

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("gfx600", "s32", "rcp.legacy", "s32", Ok("V_RCP_LEGACY_F32_e64")),
    ("gfx803", "s32", "rcp.legacy", "s32", NO_RULE),
    ("gfx700", "s64", "rsq.clamp", "s64", Ok("V_RSQ_CLAMP_F64_e64")),
    ("gfx900", "s64", "rsq.clamp", "s64", Ok("V_CMP_CLASS_F64_e64")),
    ("gfx700", "s16", "rcp", "s16", Err("no arithmetic on halves")),
    ("gfx803", "s32", "fdiv.fast", "s32; s32", Ok("V_RCP_F32_e64")),
    ("gfx900", "s32", "fmad.ftz", "s32; s32; s32", Ok("V_MAC_F32_e64")),
    ("gfx1030", "s32", "fmad.ftz", "s32; s32; s32", NO_RULE),
    ("gfx1100", "s32", "cubema", "s32; s32; s32", Ok("V_CUBEMA_F32_e64")),
    ("gfx600", "<2 x s16>", "cvt.pknorm.i16", "s32; s32", Ok("V_CVT_PKNORM_I16_F32_e64")),
    ("gfx1201", "s32", "cvt.pk.u8.f32", "s32; s32; s32", Ok("V_CVT_PK_U8_F32_e64")),
    ("gfx900", "s32", "sad.u16", "s32; s32; s32", Ok("V_SAD_U16_e64")),
    ("gfx906", "s32", "sdot4", "s32; s32; s32; -1", Ok("V_DOT4_I32_I8")),
    ("gfx1100", "s32", "sdot4", "s32; s32; s32; 0", Ok("V_DOT4_I32_IU8 1,")),
    ("gfx900", "s32", "sdot4", "s32; s32; s32; 0", NO_RULE),
    ("gfx90a", "s32", "fdot2", "<2 x s16>; <2 x s16>; s32; 0", Ok("V_DOT2_F32_F16")),
    ("gfx1100", "s16", "fdot2.f16.f16", "<2 x s16>; <2 x s16>; s16", Ok("V_DOT2_F16_F16_fake16_e64")),
    ("gfx1201", "s32", "dot4.f32.fp8.bf8", "s32; s32; s32", Ok("V_DOT4_F32_FP8_BF8")),
    ("gfx942", "s32", "cvt.f32.fp8", "s32; 2", Ok("V_CVT_F32_FP8_e64")),
    ("gfx1201", "<2 x s32>", "cvt.pk.f32.bf8", "s32; -1", Ok("V_CVT_PK_F32_BF8_fake16_e64")),
    ("gfx942", "s32", "cvt.pk.fp8.f32", "s32; s32; s32; -1", Ok("V_CVT_PK_FP8_F32_e64 8,")),
    ("gfx1201", "s32", "cvt.pk.bf8.f32", "s32; s32; s32; 0", Ok("V_CVT_PK_BF8_F32_fake16_e64 0,")),
    ("gfx600", "s32", "ds.swizzle", "s32; 32795", Ok("DS_SWIZZLE_B32")),
    ("gfx803", "s32", "ds.permute", "s32; s32", Ok("DS_PERMUTE_B32")),
    ("gfx700", "s32", "ds.bpermute", "s32; s32", NO_RULE),
    ("gfx803", "<3 x s32>", "update.dpp", "<3 x s32>; <3 x s32>; 323; 12; 15; 0", Ok("V_MOV_B32_dpp")),
    ("gfx1010", "s32", "update.dpp", "s32; s32; 323; 12; 15; 0", Err("that DPP control")),
    ("gfx1100", "p1", "mov.dpp", "p1; 353; 15; 15; -1", Ok("V_MOV_B32_dpp")),
    ("gfx1010", "s32", "mov.dpp8", "s32; 342391", Ok("V_PERMLANE16_B32_e64")),
    ("gfx1030", "s64", "permlanex16", "s64; s64; s32; s32; 0; -1", Ok("V_PERMLANEX16_B32_e64")),
    ("gfx1201", "s32", "permlane16.var", "s32; s32; s32; 0; 0", Ok("V_PERMLANE16_VAR_B32_e64")),
    ("gfx1100", "s16", "permlane64", "s16", Ok("V_PERMLANE64_B32")),
    ("gfx600", "<4 x s16>", "readlane", "<4 x s16>; s32", Ok("V_READLANE_B32")),
    ("gfx900", "s64", "icmp", "s32; s32; 36", Ok("V_CMP_LT_U32_e64")),
    ("gfx1100", "s32", "fcmp", "s64; s64; 4", Ok("V_CMP_LT_F64_e64")),
    ("gfx900", "s64", "s.bitreplicate", "s32", Ok("S_BITREPLICATE_B64_B32")),
    ("gfx803", "s64", "s.wqm", "s64", Ok("S_WQM_B64")),
    ("gfx900", "s64", "strict.wwm", "s64", Ok("STRICT_WWM")),
    ("gfx1100", "s32", "set.inactive", "s32; s32", Ok("V_SET_INACTIVE_B32")),
    ("gfx1201", "s64", "s.getpc", "", Ok("S_GETPC_B64_pseudo")),
    ("gfx908", "<4 x s32>", "mfma.f32.16x16x16f16", "<4 x s16>; <4 x s16>; <4 x s32>; 0; 0; 0", Ok("V_MFMA_F32_16X16X16F16_e64")),
    ("gfx950", "<4 x s32>", "mfma.i32.16x16x64.i8", "<4 x s32>; <4 x s32>; <4 x s32>; 1; 1; 2", Ok("V_MFMA_I32_16X16X64_I8_vgprcd_e64")),
    ("gfx942", "<4 x s32>", "mfma.f32.16x16x32.fp8.bf8", "s64; s64; <4 x s32>; 0; 0; 0", Ok("V_MFMA_F32_16X16X32_FP8_BF8")),
    ("gfx942", "<4 x s32>", "mfma.i32.16x16x16i8", "s32; s32; <4 x s32>; 0; 0; 0", NO_RULE),
    ("gfx1100", "<16 x s16>", "wmma.f16.16x16x16.f16", "<16 x s16>; <16 x s16>; <16 x s16>; -1", Ok("V_WMMA_F16_16X16X16_F16_twoaddr_w32")),
    ("gfx1100", "<16 x s16>", "wmma.bf16.16x16x16.bf16.tied", "<16 x s16>; <16 x s16>; <16 x s16>; 0", Ok("BF16_TIED_twoaddr_w32")),
    ("gfx1100", "s32", "fcmp", "bf16; bf16; 4", Err("not supported on bf16")),
    ("gfx1201", "<8 x s32>", "wmma.i32.16x16x16.iu8", "-1; <2 x s32>; 0; <2 x s32>; <8 x s32>; -1", Ok("V_WMMA_I32_16X16X16_IU8_w32_twoaddr")),
    ("gfx1201", "<8 x s32>", "wmma.f32.16x16x16.f16", "<16 x s16>; <16 x s16>; <8 x s32>", NO_RULE),
];

/// A function that loads the operands, and stores the result.
fn function(&(_, result, name, operands, _): &Case) -> String {
    let mut body = "liveins: $vgpr0_vgpr1\n%at:_(p1) = COPY $vgpr0_vgpr1\n".to_owned();
    let mut call = format!("%result:_({result}) = G_INTRINSIC intrinsic(@llvm.amdgcn.{name})");
    for (index, operand) in operands.split_terminator("; ").enumerate() {
        if operand.parse::<i64>().is_ok() {
            call += &format!(", {operand}");
        } else {
            body += &format!(
                "%v{index}:_({operand}) = G_LOAD %at :: (volatile load ({operand}), align 16, addrspace 1)\n"
            );
            call += &format!(", %v{index}");
        }
    }
    let store = format!("G_STORE %result, %at :: (store ({result}), align 16, addrspace 1)");
    let state =
        "{ scratchRSrcReg: $sgpr0_sgpr1_sgpr2_sgpr3, stackPtrOffsetReg: $sgpr32, frameOffsetReg: $sgpr33 }";
    let text = mir(&format!("{body}{call}\n{store}\nSI_RETURN"));
    text.replace("body:", &format!("machineFunctionInfo: {state}\nbody:"))
}

#[test]
fn each_becomes_its_instruction_or_is_refused() {
    for case @ &(chip, _, name, _, expected) in CASES {
        match (tinsel::compile(&function(case), &options(chip)), expected) {
            (Ok(output), Ok(text)) => {
                assert!(output.mir().contains(text), "{name} on {chip}:\n{}", output.mir())
            }
            (Err(error), Err(text)) => {
                let error = error.to_string();
                assert!(error.contains(text) && error.contains(name), "{error}")
            }
            (found, _) => panic!("{name} on {chip}: {:?}", found.map(|output| output.mir())),
        }
    }
}

#[test]
#[ignore = "needs llc-22"]
fn llc_verifies_and_finishes_them() {
    for case @ &(chip, ..) in CASES.iter().filter(|case| case.4.is_ok()) {
        assert!(finish(&compile(&function(case), &options(chip)).mir(), chip).contains("_store_"));
    }
}
