//! Instructions that are written out, with the bytes and the text that they must get.

use crate::{Machine, TABLES};
use tinsel_code::{Inst, Operand};

const GFX600: Machine = Machine("tahiti", "wavefrontsize64");
const GFX803: Machine = Machine("fiji", "wavefrontsize64");
const GFX1030: Machine = Machine("gfx1030", "wavefrontsize32");
const GFX942: Machine = Machine("gfx942", "wavefrontsize64");
const GFX1100: Machine = Machine("gfx1100", "wavefrontsize32");
const GFX1201: Machine = Machine("gfx1201", "wavefrontsize32");

/// From an opcode and its operands, as MIR has them.
fn parse(text: &str) -> Inst {
    let mut words = text.split(' ');
    let operand = |word: &str| {
        word.parse()
            .map_or_else(|_| Operand::Register(TABLES.register_named(word).expect(word)), Operand::Number)
    };
    Inst {
        opcode: TABLES.opcode_named(words.next().unwrap()).expect(text),
        format: None,
        operands: words.map(operand).collect(),
    }
}

fn words(bytes: &[u8]) -> String {
    bytes
        .chunks(4)
        .map(|word| format!("{:08x}", u32::from_le_bytes(word.try_into().unwrap())))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_takes_its_shortest_format_or_is_refused() {
    #[rustfmt::skip]
    let cases = [
        (GFX942, "V_ADD_F32_e64 vgpr1 0 sgpr2 0 vgpr3 0 0", "02020602 v_add_f32_e32 v1, s2, v3"),
        (GFX942, "V_ADD_F32_e64 vgpr1 0 vgpr3 0 sgpr2 0 0", "d1010001 00000503 v_add_f32_e64 v1, v3, s2"),
        (GFX942, "V_ADD_F32_e64 vgpr1 3 vgpr2 0 vgpr3 -1 0", "d1018101 20020702 v_add_f32_e64 v1, -|v2|, v3 clamp"),
        (GFX942, "V_ADD_F32_e64 vgpr1 0 -1082130432 0 vgpr3 0 0", "020206f3 v_add_f32_e32 v1, -1.0, v3"),
        (GFX942, "V_ADD_F32_e64 vgpr1 0 100 0 vgpr3 0 0", "020206ff 00000064 v_add_f32_e32 v1, 0x64, v3"),
        (GFX942, "V_ADD_F32_e64 vgpr1 0 vgpr3 0 100 0 0", "`V_ADD_F32_e64` cannot be encoded with 100 as `$src1`"),
        (GFX942, "V_ADD_CO_U32_e64 vgpr1 vcc vgpr2 vgpr3 0", "32020702 v_add_co_u32_e32 v1, vcc, v2, v3"),
        (GFX942, "V_MOV_B64_e32 vgpr1_vgpr2 0", "`V_MOV_B64_e32` cannot be encoded with `$vgpr1_vgpr2` as `$vdst`"),
        (GFX942, "S_MOV_B64 sgpr0_sgpr1 -17", "`S_MOV_B64` cannot be encoded with -17 as `$src0`"),
        (GFX942, "S_MOV_B32 sgpr0 vgpr0", "`S_MOV_B32` cannot be encoded with `$vgpr0` as `$src0`"),
        (GFX942, "S_MOV_B32 sgpr0", "`S_MOV_B32` takes 2 operands, but has 1"),
        (GFX600, "S_MOV_B32 sgpr0 1042479491", "be8003ff 3e22f983 s_mov_b32 s0, 0x3e22f983"),
        (GFX803, "S_MOV_B32 sgpr0 1042479491", "be8000f8 s_mov_b32 s0, 0.15915494"),
        (GFX600, "S_LOAD_DWORD_IMM sgpr1 sgpr2_sgpr3 256 0", "`S_LOAD_DWORD_IMM` cannot be encoded with 256 as `$offset`"),
        (GFX803, "FLAT_LOAD_DWORD vgpr1 vgpr2_vgpr3 4 0", "`FLAT_LOAD_DWORD` cannot be encoded with 4 as `$offset`"),
        (GFX1030, "BUFFER_LOAD_DWORD_OFFSET vgpr1 sgpr4_sgpr5_sgpr6_sgpr7 0 8 0 1", "e0300008 80010100 buffer_load_dword v1, off, s[4:7], 0 offset:8"),
        (GFX942, "S_BRANCH -8", "bf82fffe s_branch 65534"),
        (GFX942, "S_BRANCH 131072", "`S_BRANCH` cannot be encoded with 131072 as `$target`"),
        (GFX942, "FLAT_LOAD_DWORD vgpr1 vgpr2_vgpr3 -4 0", "`FLAT_LOAD_DWORD` cannot be encoded with -4 as `$offset`"),
        (GFX942, "V_XOR3_B32_e64 vgpr0 1 2 3", "`V_XOR3_B32_e64` has no such encoding on this chip"),
        (GFX942, "V_MOV_B64_PSEUDO vgpr0_vgpr1 0", "`V_MOV_B64_PSEUDO` has no such encoding on this chip"),
        (GFX1100, "V_FMA_F32_e64 vgpr1 0 100 0 100 0 vgpr2 0 0", "d6130001 0409feff 00000064 v_fma_f32 v1, 0x64, 0x64, v2"),
        (GFX1100, "V_FMA_F32_e64 vgpr1 0 100 0 101 0 vgpr2 0 0", "`V_FMA_F32_e64` cannot be encoded with 101 as `$src1`"),
        (GFX1100, "V_ADD_F16_fake16_e64 vgpr200 0 vgpr2 0 vgpr3 0 0", "d53200c8 00020702 v_add_f16_e64 v200, v2, v3"),
        (GFX1100, "V_ADD_F16_fake16_e64 vgpr1_hi16 0 vgpr2_lo16 0 vgpr3_hi16 0 0", "65030702 v_add_f16_e32 v1.h, v2.l, v3.h"),
        (GFX1100, "V_FMAC_F32_e64 vgpr1 0 vgpr2 0 vgpr3 0 vgpr4 0 0", "`V_FMAC_F32_e64` cannot be encoded with `$vgpr4` as `$vdst_in`"),
        (GFX1100, "V_MOV_B32_dpp vgpr1 vgpr1 vgpr2 257 15 15 -1", "7e0202fa ff090102 v_mov_b32_dpp v1, v2 row_shl:1 row_mask:0xf bank_mask:0xf bound_ctrl:1"),
        (GFX1100, "V_MOV_B32_dpp vgpr1 vgpr1 vgpr2 304 15 15 0", "`V_MOV_B32_dpp` cannot be encoded with these operands together"),
        (GFX1201, "GLOBAL_LOAD_DWORD_SADDR vgpr1 sgpr2_sgpr3 vgpr4 -8 0", "ee050002 00000001 fffff804 global_load_b32 v1, v4, s[2:3] offset:-8"),
    ];
    for (machine, inst, expected) in cases {
        let (codec, mut bytes, mut text) = (machine.codec(), Vec::new(), String::new());
        let outcome =
            codec.encode(&parse(inst), &mut bytes).and_then(|()| codec.write_text(&parse(inst), &mut text));
        assert_eq!(
            outcome.map_or_else(|error| error.to_string(), |()| format!("{} {text}", words(&bytes))),
            expected
        );
    }
}

#[test]
fn what_is_not_described_is_named() {
    #[rustfmt::skip]
    let cases: [(_, &[u32], _); 5] = [
        (GFX1100, &[0xf80008a3, 0x201], "f80008a3 00000201 is an export instruction that the description lacks"),
        (GFX1100, &[0xcd7f0201, 0x04120702], "cd7f0201 04120702 is an interpolation instruction that the description lacks"),
        (GFX1100, &[0xf3fc0104, 0], "f3fc0104 00000000 is an image instruction that the description lacks"),
        // An integer has no sign to change.
        (GFX942, &[0xd1340001, 0x20020702], "d1340001 20020702 is a vector instruction that the description lacks"),
        (GFX942, &[0x020206ff], "the code ends within an instruction"),
    ];
    for (machine, words, expected) in cases {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(machine.codec().decode(&bytes).unwrap_err().to_string(), expected);
    }
}
