//! Known answers.

use crate::{TABLES, last_results, parse, subtarget};
use tinsel_sim::{Effect, Interpreter, Place, Wave};

/// Replaces each `TYPE=HEX` with a register that holds that constant. `v2s16` is `<2 x s16>`.
fn with_constants(code: &str) -> String {
    let mut before = String::new();
    let mut replace = |(index, word): (usize, &str)| {
        let token = word.trim_end_matches([',', '\n']);
        let Some((ty, digits)) = token.split_once('=').filter(|(ty, _)| !ty.is_empty()) else {
            return word.to_owned();
        };
        let ty =
            ty.strip_prefix('v').map_or(ty.to_owned(), |rest| format!("<{}>", rest.replace('s', " x s")));
        let value = u128::from_str_radix(digits, 16).unwrap() as i128;
        before +=
            &format!("%k{index}:_(s128) = G_CONSTANT i128 {value}\n%c{index}:_({ty}) = COPY %k{index}\n");
        format!("%c{index}{}", &word[token.len()..])
    };
    let code: String = code
        .split_inclusive(' ')
        .flat_map(|word| word.split_inclusive('\n'))
        .enumerate()
        .map(|(index, word)| {
            let token = word.trim_end_matches(' ');
            replace((index, token)) + &word[token.len()..]
        })
        .collect();
    before + &code
}

/// Runs `code` on four lanes, of which lane 2 is inactive. `%id` is each lane's number.
fn run(chip: &str, code: &str) -> (String, Wave<'static>) {
    let function = parse(&with_constants(&format!("%id:vgpr(s32) = V_MBCNT_LO_U32_B32_e64 -1, 0\n{code}")));
    let mut wave = Wave::new(&TABLES, 4, 1);
    wave.set_active(0b1011);
    if let Err(stop) = Interpreter::new(&TABLES, &subtarget(chip)).run(&function, &mut wave) {
        return (stop.to_string(), wave);
    }
    let show = |lanes: &&[_]| {
        let mut active: Vec<String> =
            [0, 1, 3].iter().map(|&lane| format!("{:?}", lanes[lane]).replace("0x", "")).collect();
        if active.iter().all(|each| *each == active[0]) {
            active.truncate(1);
        }
        active.join("/")
    };
    (last_results(&function, &wave).iter().map(show).collect::<Vec<_>>().join(" "), wave)
}

/// Each case is code and its last results, with `/` between active lanes that differ.
fn check(chip: &str, cases: &[(&str, &str)]) {
    let wrong = cases
        .iter()
        .map(|&(code, wanted)| (code, wanted, run(chip, code).0))
        .filter(|(_, wanted, got)| got != wanted);
    let wrong: String =
        wrong.map(|(code, wanted, got)| format!("{code}\n  wanted {wanted}\n     got {got}\n")).collect();
    assert!(wrong.is_empty(), "{wrong}");
}

const REQUIRED: &str = "undefined behaviour: what an instruction requires does not hold";
const NOT_UNIFORM: &str = "lanes differ in a value that must be uniform";

#[test]
fn generic_integers() {
    check(
        "gfx1100",
        &[
            ("%r:_(s8) = G_ADD s8=f0, s8=11", "01"),
            ("%r:_(s8) = nuw G_ADD s8=f0, s8=11", "pp"),
            ("%r:_(s8) = nsw G_ADD s8=f0, s8=11", "01"),
            ("%r:_(s8) = nsw G_MUL s8=10, s8=08", "pp"),
            ("%r:_(s8) = disjoint G_OR s8=03, s8=01", "pp"),
            ("%r:_(s8) = exact G_ASHR s8=81, s32=1", "pp"),
            ("%r:_(s8) = G_ASHR s8=81, s32=1", "c0"),
            ("%r:_(<2 x s16>) = G_SHL v2s16=00010001, v2s16=00100004", "pppp0010"),
            (
                "%r:_(s128) = G_MUL s128=ffffffffffffffff, s128=ffffffffffffffff",
                "fffffffffffffffe0000000000000001",
            ),
            ("%r:_(s32) = G_SMULH s32=ffffffff, s32=2", "ffffffff"),
            ("%r:_(s8) = G_SREM s8=f9, s8=02", "ff"),
            ("%r:_(s8) = G_SDIV s8=80, s8=ff", REQUIRED),
            ("%r:_(s8) = G_UDIV s8=80, s8=0", REQUIRED),
            ("%r:_(s8), %o:_(s1) = G_UADDE s8=ff, s8=0, s1=1", "00 1"),
            ("%r:_(s8), %o:_(s1) = G_SSUBO s8=80, s8=1", "7f 1"),
            ("%r:_(s8) = G_SADDSAT s8=90, s8=90", "80"),
            ("%r:_(s8) = G_SSHLSAT s8=21, s8=2", "7f"),
            ("%r:_(s24) = G_FSHL s24=123456, s24=abcdef, s32=1c", "23456a"),
            ("%r:_(s16) = G_FSHR s16=1234, s16=abcd, s32=10", "abcd"),
            ("%r:_(s32) = G_SBFX s32=00000f80, s32=4, s32=8", "fffffff8"),
            ("%r:_(s32) = G_UBFX s32=1, s32=1c, s32=8", "pppppppp"),
            ("%r:_(s32) = G_CTLZ s16=0", "00000010"),
            ("%r:_(s32) = G_BSWAP s32=11223344", "44332211"),
            ("%r:_(s1) = G_ICMP intpred(slt), s8=80, s8=1", "1"),
            ("%r:_(s1) = G_ICMP intpred(ult), s8=80, s8=1", "0"),
            ("%r:_(s8) = G_VECREDUCE_SMAX v4s8=80057f01", "7f"),
        ],
    );
}

#[test]
fn moved_and_undefined_bits() {
    check(
        "gfx1100",
        &[
            ("%r:_(s8) = G_SELECT s32=2, s8=1, s8=1", "pp"),
            ("%r:_(s32) = G_ANYEXT s16=1234", "????1234"),
            ("%a:_(s32) = G_ANYEXT s16=1234\n%r:_(s32) = G_AND %a, s32=f00ffff", "0?001234"),
            ("%a:_(s32) = G_ANYEXT s16=1234\n%r:_(s32) = G_ADD %a, s32=1", "????1235"),
            ("%a:_(s8) = G_SHL s8=1, s8=8\n%r:_(s8) = G_FREEZE %a", "??"),
            ("%a:_(s8) = G_SHL s8=1, s8=8\n%r:_(s8) = G_SELECT s1=0, %a, s8=7", "07"),
            ("%r:_(<3 x s8>) = G_SHUFFLE_VECTOR v2s8=2211, v2s8=4433, shufflemask(3, undef, 0)", "11??44"),
            ("%r:_(s8) = G_EXTRACT_VECTOR_ELT v3s8=332211, %id", "11/22/pp"),
            ("%r:_(<2 x s8>) = G_BUILD_VECTOR_TRUNC s16=1122, s16=3344", "4422"),
            (
                "%w:_(s384) = G_MERGE_VALUES s96=1, s96=200000000, s96=3, s96=4\n%r:_(s8) = G_EXTRACT %w, 128",
                "02",
            ),
            ("%a:_(s16), %b:_(s16) = G_UNMERGE_VALUES s32=11223344", "3344 1122"),
            (
                "%w:vreg_96 = REG_SEQUENCE s32=1, %subreg.sub2, s32=2, %subreg.sub0\n%r:vreg_64 = COPY %w.sub1_sub2",
                "00000001????????",
            ),
            ("$vgpr0_vgpr1 = COPY s64=1122334455667788\n%r:_(s32) = COPY $vgpr1", "11223344"),
            (
                "%w:_(s256) = G_ZEXT s8=1\n%r:_(s256) = G_ADD %w, %w",
                "arithmetic on 256 bits is past the limit of 128",
            ),
        ],
    );
}

#[test]
fn floats() {
    check(
        "gfx1100",
        &[
            ("%r:_(s16) = G_FADD s16=3c00, s16=1001", "3c01"),
            ("%r:_(s16) = G_FPTRUNC s64=3ff0020000000001", "3c01"),
            ("%r:_(s32) = G_FMA s32=3f800001, s32=3f800001, s32=bf800002", "28800000"),
            ("%r:_(s32) = G_FSUB s32=7f800000, s32=7f800000", "?f??????"),
            ("%r:_(s32) = nnan G_FSUB s32=7f800000, s32=7f800000", "pppppppp"),
            ("%r:_(s32) = G_FMINNUM_IEEE s32=0, s32=80000000", "80000000"),
            ("%r:_(s32) = G_FMAXNUM_IEEE s32=7fc00000, s32=1", "00000001"),
            ("%r:_(s32) = G_FLDEXP s32=3fc00000, s32=ffffff6b", "00000002"),
            ("%r:_(s32), %e:_(s32) = G_FFREXP s32=00000003", "3f400000 ffffff6d"),
            ("%r:_(s32) = G_UITOFP s64=ffffffffffffffff", "5f800000"),
            ("%r:_(s8) = G_FPTOSI s32=43000000", "pp"),
            ("%r:_(s8) = G_FPTOSI s32=c3000000", "80"),
            ("%r:_(s1) = G_FCMP floatpred(ult), s32=7fc00000, s32=0", "1"),
            ("%r:_(s1) = G_IS_FPCLASS s16=8001, 16", "1"),
            ("%r:_(s32) = G_FMUL s32=00000002, s32=3f800000", "00000002"),
            ("S_DENORM_MODE 12\n%r:_(s32) = G_FMUL s32=00000002, s32=3f800000", "00000000"),
            ("S_SETREG_IMM32_B32 0, 2305\n%r:_(s32) = COPY $mode", "000003c0"),
            ("%r:_(s32) = V_ADD_F32_e64 3, s32=3f800000, 0, s32=40800000, 0, 0", "40400000"),
            ("%r:_(s32) = V_ADD_F32_e64 0, s32=3f800000, 0, s32=40800000, 1, 0", "3f800000"),
            ("%r:_(s32) = V_RCP_F32_e64 0, s32=7f000000, 0, 0", "00000000"),
            ("%r:_(s32) = V_SIN_F32_e64 0, s32=3f400000, 0, 0", "bf800000"),
            ("%r:_(s32) = V_FRACT_F32_e64 0, s32=a0000000, 0, 0", "3f7fffff"),
            ("%r:_(s32) = V_CVT_I32_F32_e64 0, s32=7f800000, 0, 0", "7fffffff"),
            ("%r:_(s64) = V_TRIG_PREOP_F64_e64 0, s64=3ff0000000000000, 0, s32=0, 0, 0", "3fe45f306dc9c882"),
            ("%r:_(s32) = V_PK_ADD_F16 4, s32=40003c00, 10, s32=44004400, 0, 0, 0, 0, 0", "c2004600"),
            ("%r:_(s32) = V_FMA_MIX_F32 12, s32=40000000, 0, s32=40400000, 9, s32=3c00, 0, 0, 0", "40a00000"),
        ],
    );
}

#[test]
fn target_integers() {
    check(
        "gfx942",
        &[
            ("%r:_(s32) = V_LSHLREV_B32_e64 33, s32=1", "00000002"),
            ("%r:_(s32) = V_BFE_U32_e64 s32=ffffffff, 0, 32", "00000000"),
            ("%r:_(s32) = S_BFE_I32 s32=00000f80, s32=80004", "fffffff8"),
            ("%r:_(s32) = V_PERM_B32_e64 s32=88776655, s32=44332211, s32=0c0b0400", "00ff5511"),
            ("%r:_(s32) = V_ADD_U32_e64 -1, 2, 1", "ffffffff"),
            ("%r:vgpr_32 = V_ADD_U16_e64 s32=1ffff, 2, 0", "00000001"),
            ("%r:_(s32) = V_MUL_HI_I32_I24_e64 s32=800000, s32=400000", "ffffe000"),
            ("%r:_(s32) = V_FFBH_I32_e64 s32=ffff0000", "00000010"),
            ("%r:vreg_64, %c:sreg_64 = V_MAD_U64_U32_e64 -1, 2, -1, 0", "00000001fffffffd 000000000000000b"),
            ("%a:sreg_32 = S_ADD_U32 -1, 1\n%r:sreg_32 = S_ADDC_U32 5, 6", "0000000c"),
            ("%a:sreg_64 = S_ADD_U64_PSEUDO 1, 1\n%r:sreg_32 = S_CSELECT_B32 1, 0", "0000000?"),
            ("%a:_(s32) = G_SHL s32=1, s32=20\n%r:_(s32) = V_AND_B32_e64 %a, 15", "0000000?"),
        ],
    );
}

#[test]
fn lanes() {
    check(
        "gfx1100",
        &[
            ("%r:sreg_32 = V_CMP_NE_U32_e64 %id, 1", "00000009"),
            ("%r:vgpr_32 = V_CNDMASK_B32_e64 0, 5, 0, 6, 2", "00000005/00000006/00000005"),
            ("%m:vcc(s1) = G_ICMP intpred(eq), %id, s32=0\n%r:sreg_32 = S_AND_B32 %m, $exec_lo", "00000001"),
            ("%m:vcc(s1) = G_ICMP intpred(eq), %id, s32=0\n%r:sreg_32 = COPY %m", "0000000?"),
            ("%m:sreg_32 = S_MOV_B32 6\n%v:vcc(s1) = COPY %m\n%r:_(s8) = G_SEXT %v", "00/ff/00"),
            (
                "%m:vcc(s1) = S_MOV_B32 5\n%n:vcc(s1) = G_LANE_MERGE %m, s1=0\n%r:sreg_32 = COPY %n",
                "00000004",
            ),
            ("%r:sreg_32 = V_READLANE_B32 %id, 35", "00000003"),
            ("%r:sreg_32 = V_READLANE_B32 %id, 2", "????????"),
            ("%r:vgpr_32 = DS_BPERMUTE_B32 %id, %id, 6", "00000001/00000001/00000000"),
            ("%r:sreg_32 = S_ADD_I32 %id, 1", NOT_UNIFORM),
            ("%r:sreg_32 = COPY %id", NOT_UNIFORM),
        ],
    );
}

#[test]
fn truth_tables_and_bfloats() {
    check(
        "gfx950",
        &[
            ("%r:vgpr_32 = V_BITOP3_B32_e64 s32=f0, s32=cc, s32=aa, 150", "00000096"),
            ("%r:vgpr_32 = V_BITOP3_B32_e64 s32=f0, s32=cc, s32=aa, 3", "ffffff03"),
            // Both are ties: one goes down to the even neighbour, and one up.
            ("%r:vgpr_32 = V_CVT_PK_BF16_F32_e64 0, s32=3f808000, 0, s32=3f818000, 0, 0", "3f823f80"),
            ("%r:vgpr_32 = V_CVT_PK_BF16_F32_e64 1, s32=7f7fffff, 0, s32=3f808001, 0, 0", "3f81ff80"),
            ("%r:vgpr_32 = V_CVT_F32_BF16_e64 0, s32=1234c049, 0, 0", "c0490000"),
        ],
    );
}

#[test]
fn without_ieee_mode_and_with_signed_scratch() {
    check(
        "gfx1201",
        &[
            ("%r:vgpr_32 = V_MIN_F32_e64 0, s32=7f800001, 0, s32=3f800000, 0, 0", "3f800000"),
            ("%r:vgpr_32 = V_ADD_F32_e64 0, s32=3f800000, 0, s32=3f800000, 0, 1", "40800000"),
            (
                "G_STORE s32=7, p5=8 :: (store (s32), addrspace 5)\n%r:vgpr_32 = SCRATCH_LOAD_DWORD s32=fffffffc, 12, 0",
                "00000007",
            ),
        ],
    );
}

#[test]
fn control_flow() {
    // Each lane counts up to its own number, and keeps its count when it leaves.
    let divergent_loop = "%z:sreg_32 = S_MOV_B32 0
        bb.1:
        %done:sreg_32 = PHI %z, %bb.0, %more, %bb.1
        %i:vgpr_32 = PHI %z, %bb.0, %next, %bb.1
        %next:vgpr_32 = V_ADD_U32_e64 %i, 1, 0
        %stop:sreg_32 = V_CMP_GT_U32_e64 %next, %id
        %more:sreg_32 = SI_IF_BREAK %stop, %done
        SI_LOOP %more, %bb.1
        bb.2:
        SI_END_CF %more
        %r:vgpr_32 = COPY %next";
    let skipped = "%c:sreg_32 = V_CMP_EQ_U32_e64 %id, 2
        %saved:sreg_32 = SI_IF %c, %bb.2
        bb.1:
        %x:_(s8) = G_UDIV s8=1, s8=0
        bb.2:
        SI_END_CF %saved
        %r:sreg_32 = COPY $exec_lo";
    check(
        "gfx1100",
        &[
            (divergent_loop, "00000001/00000002/00000004"),
            (skipped, "0000000b"),
            ("%c:_(s1) = G_TRUNC %id\nG_BRCOND %c, %bb.0", NOT_UNIFORM),
        ],
    );
    let mut interpreter = Interpreter::new(&TABLES, &subtarget("gfx942"));
    interpreter.step_limit = 10;
    let stop = interpreter.run(&parse("S_BRANCH %bb.0"), &mut Wave::new(&TABLES, 1, 0)).unwrap_err();
    assert_eq!(stop.fault, tinsel_sim::Fault::StepLimit);
}

#[test]
fn memory() {
    let store = "G_STORE s32=8899aabb, p3=100 :: (store (s32), addrspace 3)\n";
    let cases = [
        ("%r:_(s64) = G_LOAD p3=fffffffc :: (load (s64), align 4, addrspace 3)".into(), REQUIRED),
        ("%r:_(p0) = inbounds G_PTR_ADD p0=ffffffffffff, s64=1".into(), "pppppppppppppppp"),
        (format!("{store}%r:vgpr_32 = DS_READ_I8_gfx9 s32=f0, 17, 0"), "ffffffaa"),
        (format!("{store}%r:_(s32) = G_LOAD p3=102 :: (load (s16), addrspace 3)"), "????8899"),
        (format!("{store}%p:_(p0) = G_ADDRSPACE_CAST p3=f0\n%r:vgpr_32 = FLAT_LOAD_DWORD %p, 16, 0"), "8899aabb"),
        (format!("{store}%r:_(s32) = G_ATOMICRMW_ADD p3=100, s32=1 :: (load store monotonic (s32), addrspace 3)"), "8899aabb/8899aabc/8899aabd"),
        (format!("{store}%r:_(s32) = G_LOAD p3=101 :: (load (s32), addrspace 3)"), REQUIRED),
        ("G_STORE %id, p5=8 :: (store (s32), addrspace 5)\n%r:vgpr_32 = SCRATCH_LOAD_DWORD_ST 8, 0".into(), "00000000/00000001/00000003"),
        ("GLOBAL_STORE_DWORDX2_SADDR s32=10, s64=1122334455667788, s64=1000, -8, 0\n%r:sreg_32 = S_LOAD_DWORD_IMM s64=1000, 12, 0".into(), "11223344"),
        ("G_MEMSET p1=10, s8=7, s32=3, 0\nG_MEMCPY p3=0, p1=11, s32=2, 0\n%r:vgpr_32 = DS_READ_U16_gfx9 s32=0, 0, 0".into(), "00000707"),
    ];
    check("gfx942", &cases.iter().map(|(code, wanted)| (code.as_str(), *wanted)).collect::<Vec<_>>());
}

#[test]
fn the_log_has_the_effects_of_active_lanes() {
    let (_, wave) = run("gfx942", "DS_WRITE_B8_gfx9 %id, %id, 4, 0\nS_BARRIER");
    let store = |lane: u32| Effect::Store {
        lane,
        place: Place { space: 3, lane: None, address: u64::from(lane) + 4 },
        bytes: 1,
    };
    assert_eq!(
        wave.log,
        [store(0), store(1), store(3), Effect::Event { name: "barrier".into(), arguments: vec![] }]
    );
    assert_eq!(wave.memory.difference(&wave.memory.clone()), None);
    let (_, other) = run("gfx942", "DS_WRITE_B8_gfx9 %id, %id, 4, 0\nDS_WRITE_B8_gfx9 s32=5, s32=9, 0, 0");
    assert_eq!(wave.memory.difference(&other.memory), Some(Place { space: 3, lane: None, address: 5 }));
}

#[test]
fn integers_saturate_with_clamp() {
    check(
        "gfx950",
        &[
            ("%r:vgpr_32 = V_MAD_U32_U24_e64 s32=ffffff, s32=100, s32=100, 1", "ffffffff"),
            ("%r:vgpr_32 = V_MAD_I32_I24_e64 s32=800000, s32=400, s32=5, 1", "80000000"),
            ("%r:vgpr_32 = V_MAD_I32_I24_e64 s32=ffffff, s32=3, s32=5, 1", "00000002"),
            ("%r:vgpr_32 = V_MUL_I32_I24_e64 s32=800000, s32=800000, 1", "7fffffff"),
            ("%r:vgpr_32 = V_MAD_I32_I16_e64 0, s32=7fff, 0, s32=2, 0, s32=7ffffff0, 1, 0", "7fffffff"),
            (
                "%r:vgpr_32 = V_PK_MAD_I16 8, s32=ff000100, 8, s32=01000100, 8, s32=0, 1, 0, 0, 0, 0",
                "80007fff",
            ),
            ("%r:vgpr_32 = V_SAD_U8_e64 s32=ff, s32=1, s32=fffffff0, 1", "ffffffff"),
            ("%r:vgpr_32 = V_ASHR_PK_I8_I32_e64 0, s32=fffff000, 0, s32=50, 0, s32=24, 0", "????0580"),
            ("%r:vgpr_32 = V_ASHR_PK_U8_I32_e64 8, s32=fffff000, 0, s32=5000, 0, s32=4, 0", "ff00????"),
            ("%r:vgpr_32 = V_CVT_PKRTZ_F16_F32_e64 0, s32=40000000, 0, s32=bf800000, 1, 0", "00003c00"),
            ("%r:vgpr_32 = V_PRNG_B32_e64 s32=80000001", "000000c7"),
        ],
    );
}

#[test]
fn chips_differ_in_ties_and_denormals() {
    let tie =
        "%m:sreg_32 = S_MAX_U32 5, 5, implicit-def $scc\n%r:sreg_32 = S_CSELECT_B32 1, 0, implicit $scc";
    let tiny_half = "%r:vgpr_32 = V_DOT2_F32_F16 8, s32=1, 8, s32=3c00, 8, s32=1, 0, 0, 0, 0, 0";
    let tiny_bfloat = "%r:vgpr_32 = V_DOT2_BF16_BF16_fake16_e64 0, s32=1, 0, s32=7f00, 0, s32=0, 0";
    check("gfx942", &[(tie, "00000001"), (tiny_half, "00000000")]);
    check("gfx1100", &[(tie, "00000000"), (tiny_half, "33800000"), (tiny_bfloat, "????0000")]);
    check("gfx1201", &[(tie, "00000001")]);
}
