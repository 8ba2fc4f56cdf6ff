//! Generic code, and the instructions that it must become where running it cannot tell.

/// A machine, and what some line of its output has: texts in order, with ` … ` between. After `!`, no line has them.
type Outcome = (&'static str, &'static [&'static str]);

pub const CASES: &[(&str, &[Outcome])] = &[
    // Each generation's offsets for scalar loads.
    (
        "%c:_(s64) = G_CONSTANT i64 2048
         %p:_(p4) = G_PTR_ADD %table, %c
         %x:_(s32) = G_LOAD %p :: (load (s32), addrspace 4)",
        &[
            ("gfx600", &["S_MOV_B32 2048", "S_LOAD_DWORD_SGPR %"]),
            ("gfx700", &["S_LOAD_DWORD_IMM_ci … , 512, 0"]),
            ("gfx803", &["S_LOAD_DWORD_IMM … , 2048, 0"]),
        ],
    ),
    // A register is the offset only if it is known to be a multiple of a word.
    (
        "%wide:_(s64) = G_ZEXT %wave
         %p:_(p4) = G_PTR_ADD %table, %wide
         %x:_(s32) = G_LOAD %p :: (load (s32), addrspace 4)",
        &[("gfx900", &["S_LOAD_DWORD_IMM", "!_SGPR"])],
    ),
    // The scalar cache serves only what nothing writes.
    (
        "%p:_(p1) = COPY $sgpr4_sgpr5
         %x:_(s32) = G_LOAD %p :: (load (s32), addrspace 1)",
        &[
            ("gfx600", &["BUFFER_LOAD_DWORD_OFFSET"]),
            ("gfx700 +flat-for-global", &["FLAT_LOAD_DWORD"]),
            ("gfx900", &["GLOBAL_LOAD_DWORD_SADDR"]),
        ],
    ),
    (
        "%x:_(s64) = G_LOAD %private :: (load (s64), addrspace 5)",
        &[
            ("gfx900", &["BUFFER_LOAD_DWORD_OFFEN … , 0, 4, 0, 0", "!DWORDX2"]),
            ("gfx900 +enable-flat-scratch", &["SCRATCH_LOAD_DWORDX2"]),
        ],
    ),
    // On GFX6 the base might be below zero.
    (
        "%c:_(s32) = G_CONSTANT i32 8
         %p:_(p3) = G_PTR_ADD %local, %c
         %x:_(s32) = G_LOAD %p :: (load (s32), addrspace 3)",
        &[
            ("gfx600", &["$m0 = S_MOV_B32 -1", "DS_READ_B32 … , 0, 0, implicit $m0"]),
            ("gfx700", &["$m0 = S_MOV_B32 -1", "DS_READ_B32 … , 8, 0, implicit $m0"]),
            ("gfx900", &["DS_READ_B32_gfx9 … , 8, 0", "!$m0"]),
        ],
    ),
    (
        "%x:_(<4 x s32>) = G_LOAD %local :: (load (<4 x s32>), addrspace 3)",
        &[("gfx600", &["DS_READ2_B64"]), ("gfx900", &["DS_READ_B128"]), ("gfx900 -enable-ds128", &["DS_READ2_B64"])],
    ),
    // The errata of GFX10.1.
    (
        "%x:_(s64) = G_LOAD %local :: (load (s64), align 1, addrspace 3)",
        &[
            ("gfx1010 +unaligned-access-mode", &["!DS_READ_B64"]),
            ("gfx1010 +unaligned-access-mode,+cumode", &["DS_READ_B64"]),
            ("gfx1030 +unaligned-access-mode", &["DS_READ_B64"]),
            ("gfx1030", &["DS_READ_U8"]),
        ],
    ),
    (
        "%x:_(s64) = G_LOAD %flat :: (load (s64), align 4)",
        &[("gfx1010", &["!DWORDX2"]), ("gfx1010 +cumode", &["FLAT_LOAD_DWORDX2"])],
    ),
    (
        "%x:_(<2 x s32>) = G_SEXTLOAD %global :: (load (<2 x s8>), addrspace 1)",
        &[("gfx900", &["GLOBAL_LOAD_USHORT", "V_BFE_I32"])],
    ),
    (
        "%x:_(p0) = G_ADDRSPACE_CAST %local",
        &[("gfx803", &["S_LOAD_DWORD_IMM … , 64, 0 … invariant"]), ("gfx900", &["$src_shared_base"])],
    ),
    // Where the stack is a buffer, its pointer counts the bytes of all lanes.
    (
        "%x:_(p5) = G_DYN_STACKALLOC %lane, 1",
        &[
            ("gfx900", &["S_LSHR_B32 … , 6", "WAVE_REDUCE_UMAX", "S_LSHL_B32 … , 6", "$sp_reg = COPY"]),
            ("gfx1100", &["WAVE_REDUCE_UMAX", "!S_LSH", "$sp_reg = COPY"]),
        ],
    ),
    // Buffers. The swizzle bit has moved on GFX12.
    (
        "%c:_(s32) = G_CONSTANT i32 5000
         %at:_(s32) = G_ADD %lane, %c
         %x:_(s64) = CALL struct.buffer.load), %buffer, %lane, %at, %zero, 9 :: (load (s64), addrspace 8)",
        &[
            ("gfx600", &["BUFFER_LOAD_DWORDX2_BOTHEN … , 0, 904, 1, 1"]),
            ("gfx1201", &["BUFFER_LOAD_DWORDX2_VBUFFER_BOTHEN … $sgpr_null, 5000, 9, 0"]),
        ],
    ),
    (
        "%x:_(s32) = CALL raw.buffer.atomic.add), %lane, %four, %zero, %lane, 0 :: (load store (s32), addrspace 8)",
        &[("gfx803", &["V_READFIRSTLANE_B32 … sub3", "BUFFER_ATOMIC_ADD_OFFSET_RTN", "SI_WATERFALL_LOOP"])],
    ),
    (
        "%x:_(<4 x s16>) = CALL raw.tbuffer.load), %buffer, %lane, %wave, 22, 0 :: (load (<4 x s16>), addrspace 8)",
        &[
            ("gfx803", &["vreg_128 = TBUFFER_LOAD_FORMAT_D16_XYZW_gfx80_OFFEN … , 0, 22, 0, 0"]),
            ("gfx810", &["vreg_64 = TBUFFER_LOAD_FORMAT_D16_XYZW_OFFEN"]),
        ],
    ),
    (
        "%data:_(s64), %x:_(s32) = CALL raw.buffer.load), %buffer, %lane, %zero, 0 :: (load (s64), addrspace 8)",
        &[("gfx1100", &["BUFFER_LOAD_DWORDX2_TFE_OFFEN", "COPY … .sub2"])],
    ),
    (
        "%c:_(s32) = G_CONSTANT i32 16
         %x:_(s32) = PURE s.buffer.load), %buffer, %c, 0",
        &[
            ("gfx600", &["S_BUFFER_LOAD_DWORD_IMM … , 4, 0 … invariant load"]),
            ("gfx1100", &["S_BUFFER_LOAD_DWORD_IMM … , 16, 0 … invariant load"]),
        ],
    ),
    (
        "%x:_(<8 x s32>) = PURE s.buffer.load), %buffer, %lane, 0",
        &[("gfx900", &["BUFFER_LOAD_DWORDX4_OFFEN … , 0, 16, 0, 0", "!S_BUFFER"])],
    ),
    (
        "%to:_(p3) = COPY $sgpr6
         CALL raw.buffer.load.lds), %buffer, %to, 4, %lane, %zero, 8, 0 :: (load store (s32), addrspace 3)
         CALL global.load.lds), %global, %to, 2, 8, 0 :: (load store (s16), addrspace 3)",
        &[("gfx942", &["$m0 = COPY", "BUFFER_LOAD_DWORD_LDS_OFFEN … , 0, 8, 0, 0 … (load … addrspace 8), (store … addrspace 3)", "GLOBAL_LOAD_LDS_USHORT … , 8, 0 … (load … addrspace 1), (store … addrspace 3)"])],
    ),
    // Images: each generation's names and operands.
    (
        "%x:_(<4 x s32>) = CALL image.load.2darray), 15, %lane, %lane, %lane, %image, 0, 1 :: (load (<4 x s32>), addrspace 8)",
        &[
            ("gfx600", &["IMAGE_LOAD_V4_V3 … , 15, 1, 1, 0, 0, 0, 1, 0, implicit"]),
            ("gfx90a", &["IMAGE_LOAD_V4_V3_gfx90a … , 15, 1, 1, 0, 0, 1, 0, implicit"]),
            ("gfx1030", &["IMAGE_LOAD_V4_V3_nsa_gfx10 … , 15, 5, 1, 1, 0, 0, 0, 0, 0, implicit"]),
            ("gfx1201", &["IMAGE_LOAD_V4_V3_gfx12 … , 15, 5, 1, 0, 0, 0, 0, implicit"]),
        ],
    ),
    (
        "%x:_(s32) = CALL image.load.1d), 1, %lane, %image, 0, 0 :: (load (s32), addrspace 8)",
        &[("gfx90a", &["IMAGE_LOAD_V1_V1_gfx90a … .sub0"])],
    ),
    // Halves are packed where the chip takes them.
    (
        "%x:_(s32) = CALL image.sample.d.2d), 1, %half, %half, %half, %half, %lane, %lane, %image, %buffer, 0, 0, 0 :: (load (s32), addrspace 8)",
        &[
            ("gfx900", &["V_CVT_F32_F16", "IMAGE_SAMPLE_D_V1_V6 "]),
            ("gfx1010", &["IMAGE_SAMPLE_D_G16_V1_V4_nsa_gfx10", "!V_CVT"]),
        ],
    ),
    (
        "%x:_(<2 x s16>) = CALL image.sample.l.2d), 3, %half, %half, %half, %image, %buffer, 0, 0, 0 :: (load (s32), addrspace 8)",
        &[
            ("gfx803", &["IMAGE_SAMPLE_L_V2_V3 … , 3, 0, 0, 0, 0, 0, 0, 1, implicit"]),
            ("gfx900", &["IMAGE_SAMPLE_L_V1_V2 … , 3, 0, 0, 1, 0, 0, 0, 1, implicit"]),
        ],
    ),
    // What is left of a long address is a tuple.
    (
        "%x:_(s32) = CALL image.sample.c.d.2d), 1, %lane, %lane, %lane, %lane, %lane, %lane, %lane, %image, %buffer, 0, 0, 0 :: (load (s32), addrspace 8)",
        &[
            ("gfx1010", &["IMAGE_SAMPLE_C_D_V1_V7_gfx10"]),
            ("gfx1100", &["vreg_96 = REG_SEQUENCE", "IMAGE_SAMPLE_C_D_V1_V7_nsa_gfx11"]),
            ("gfx1201", &["vreg_128 = REG_SEQUENCE", "IMAGE_SAMPLE_C_D_V1_V7_gfx12"]),
        ],
    ),
    // Of red, blue and alpha, only the last two are read. The status follows them.
    (
        "%texel:_(<3 x s32>), %status:_(s32) = CALL image.load.1d), 13, %lane, %image, 1, 0 :: (load (<3 x s32>), addrspace 8)
         %last:_(<2 x s32>) = G_SHUFFLE_VECTOR %texel, %texel, shufflemask(1, 5)
         %blue:_(s32), %alpha:_(s32) = G_UNMERGE_VALUES %last
         $vgpr0 = COPY %alpha
         %x:_(s32) = G_FREEZE %status",
        &[("gfx1100", &["IMAGE_LOAD_V3_V1_gfx11 … , 12, 0, 1, 0, 0, 0, 1,", ".sub1", ".sub2", "!.sub0"])],
    ),
    (
        "%x:_(<4 x s32>) = CALL image.gather4.lz.2d), 2, %lane, %lane, %image, %four, 0, 0, 0 :: (load (<4 x s32>), addrspace 8)",
        &[("gfx1100", &["IMAGE_GATHER4_LZ_V4_V2_nsa_gfx11 … , 2, 1,", "SI_WATERFALL_LOOP"])],
    ),
    (
        "%x:_(s32) = CALL image.atomic.cmpswap.1d), %lane, %wave, %lane, %image, 0, 0 :: (load store (s32), addrspace 8)",
        &[("gfx700", &["IMAGE_ATOMIC_CMPSWAP_V2_V1_si … , 3, 1, 1,"]), ("gfx803", &["IMAGE_ATOMIC_CMPSWAP_V2_V1_vi"])],
    ),
    // The intrinsics have the channel before the attribute, and the instructions after it.
    (
        "%p:_(s32) = PURE interp.p1), %lane, 1, 7, %wave
         %x:_(s32) = PURE interp.p2), %p, %lane, 1, 7, %wave",
        &[
            ("gfx900", &["$m0 = COPY", "V_INTERP_P1_F32 … , 7, 1,", "V_INTERP_P2_F32 … , 7, 1,"]),
            ("gfx703", &["early-clobber … V_INTERP_P1_F32_16bank"]),
        ],
    ),
    (
        "%x:_(s32) = PURE lds.param.load), 1, 7, %lane",
        &[("gfx1100", &["V_READFIRSTLANE_B32", "LDS_PARAM_LOAD 7, 1, 0,"]), ("gfx1201", &["DS_PARAM_LOAD 7, 1, 0, 1,"])],
    ),
    (
        "%stays:_(s1) = G_ICMP intpred(eq), %lane, %wave
         CALL kill), %stays
         CALL exp.f32), 12, 7, %lane, %lane, %wave, %zero, -1, 0",
        &[("gfx1030", &["SI_KILL_I1_PSEUDO … , 0,", "EXP_DONE 12, … , 0, 0, 7,"])],
    ),
    (
        "%counter:_(p2) = COPY $sgpr6
         %x:_(s32) = CALL ds.ordered.swap), %counter, %lane, 0, 0, 0, 33554435, -1, 0 :: (load store (s32), addrspace 2)",
        &[("gfx1100", &["DS_ORDERED_COUNT … , 20748,"])],
    ),
    (
        "CALL ds.gws.init), %lane, %wave :: (store (s32))",
        &[("gfx900", &["$m0 = S_LSHL_B32 … , 16"])],
    ),
    (
        "%x:_(s64) = CALL ds.read.tr16.b64), %local :: (load (s64), addrspace 3)",
        &[("gfx950", &["DS_READ_B64_TR_B16"])],
    ),
];

/// A machine, code, and part of the message.
pub const REFUSALS: [(&str, &str, &str); 8] = [
    ("gfx600", "%x:_(s32) = G_LOAD %flat :: (load (s32))", "no flat addresses"),
    (
        "gfx1201",
        "%p:_(p2) = COPY $vgpr2\n%x:_(s32) = G_LOAD %p :: (load (s32), addrspace 2)",
        "no region memory",
    ),
    (
        "gfx908",
        "%x:_(s32) = G_ATOMICRMW_FADD %global, %lane :: (load store monotonic (s32), addrspace 1)",
        "G_ATOMICRMW_FADD",
    ),
    ("gfx942", "%x:_(s32) = CALL image.load.1d), 1, %lane, %image, 0, 0", "no such image instruction"),
    ("gfx90a", "%x:_(s32), %y:_(s32) = CALL image.load.1d), 1, %lane, %image, 1, 0", "no `tfe`"),
    ("gfx700", "%x:_(s16) = CALL image.load.1d), 1, %lane, %image, 0, 0", "no channels of that size"),
    ("gfx1100", "%x:_(s32) = CALL image.load.2d), 1, %lane, %image, 0, 0", "not those of this intrinsic"),
    ("gfx1100", "%x:_(s32) = PURE interp.p1), %lane, 1, 7, %wave", "llvm.amdgcn.interp.p1"),
];
