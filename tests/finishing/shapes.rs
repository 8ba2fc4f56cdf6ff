//! What folding and scheduling must and must not make of code whose effects the simulator does not show.

use crate::programs::assembly;
use regex::Regex;

/// What it shows, a chip, a function, and a pattern for its assembly, in which `…` stands for any text.
const CASES: &[(&str, &str, &str, &str)] = &[
    (
        "under `strictfp` an intrinsic is not shared across a change of the mode",
        "gfx900",
        "define float @f(float %a, ptr addrspace(1) %p) strictfp {
           %x = call float @llvm.amdgcn.fmul.legacy(float %a, float %a) strictfp
           store float %x, ptr addrspace(1) %p
           call void @llvm.amdgcn.s.setreg(i32 2049, i32 1) strictfp
           %y = call float @llvm.amdgcn.fmul.legacy(float %a, float %a) strictfp
           ret float %y }",
        r"v_mul_legacy…s_setreg…v_mul_legacy",
    ),
    (
        "under `strictfp` no conversion is a sum, whose zero would follow the rounding",
        "gfx1100",
        "define void @f(<2 x half> %a, <2 x i8> %b, ptr addrspace(1) %p, ptr addrspace(1) %q) strictfp {
           %top = extractelement <2 x half> %a, i32 1
           %x = fpext half %top to float
           store volatile float %x, ptr addrspace(1) %p
           %y = uitofp <2 x i8> %b to <2 x half>
           store volatile <2 x half> %y, ptr addrspace(1) %q
           ret void }",
        r"v_cvt_f32_f16…v_cvt_f16_u16|v_cvt_f16_u16…v_cvt_f32_f16",
    ),
    (
        "`stackrealign` trusts the caller's stack to a word",
        "gfx1100",
        r#"define void @f() "stackrealign" {
           %s = alloca i32, align 16, addrspace(5)
           store volatile i32 1, ptr addrspace(5) %s
           ret void }"#,
        r"s_add_i32 s33, s32, 12\n…s_and_b32 s33, s33, -16\n…scratch_store_b32 off, v\d+, s33",
    ),
    (
        "`alignstack` aligns the stack that a callee gets",
        "gfx1100",
        "define void @f(ptr inreg %callee) alignstack(64) {
           call void %callee()
           ret void }",
        r"s_and_b32 s33, s33, 0xffffffc0\n…s_add_i32 s32, s33, 64\n…s_swappc…s_mov_b32 s32, s34",
    ),
    (
        "two bytes become halves in three instructions",
        "gfx942",
        "define <2 x half> @f(<2 x i8> %a) {
           %r = sitofp <2 x i8> %a to <2 x half>
           ret <2 x half> %r }",
        r"v_perm_b32…v_xor_b32…v_pk_add_f16",
    ),
    (
        "an offset that may change the aperture stays out of a flat access",
        "gfx900",
        "define i32 @f(ptr %p) {
           %q = getelementptr i8, ptr %p, i64 16
           %v = load i32, ptr %q
           ret i32 %v }",
        r"v_add_co_u32…flat_load_dword v\d+, v\[\d+:\d+\]\n",
    ),
    (
        "a negative offset stays out of a scalar load that takes none",
        "gfx803",
        "define i32 @f(ptr addrspace(4) inreg %p) {
           %q = getelementptr i8, ptr addrspace(4) %p, i64 -16
           %v = load i32, ptr addrspace(4) %q
           ret i32 %v }",
        r"s_addc_u32…s_load_dword s\d+, s\[\d+:\d+\], 0x0\n",
    ),
    (
        "an image load that reports residency starts from zeros",
        "gfx1030",
        "define amdgpu_ps {float, i32} @f(<8 x i32> inreg %image, i32 %x) {
           %v = call {float, i32} @llvm.amdgcn.image.load.1d.sl_f32i32s.i32(i32 1, i32 %x, <8 x i32> %image, i32 1, i32 0)
           ret {float, i32} %v }",
        r"v_mov_b32_e32 v\d, 0\n…v_mov_b32_e32 v\d, 0\n…image_load…tfe",
    ),
    (
        "and so does one from a buffer",
        "gfx900",
        "define amdgpu_ps {float, i32} @f(<4 x i32> inreg %buffer, i32 %x) {
           %v = call {float, i32} @llvm.amdgcn.struct.buffer.load.format.sl_f32i32s(<4 x i32> %buffer, i32 %x, i32 0, i32 0, i32 0)
           ret {float, i32} %v }",
        r"v_mov_b32_e32 v\d, 0\n…v_mov_b32_e32 v\d, 0\n…buffer_load_format_x…tfe",
    ),
    (
        "a ballot after a kill lacks the lanes that ended",
        "gfx1030",
        "define amdgpu_ps i32 @f(i32 %a, i1 %stays) {
           %c = icmp ult i32 %a, 5
           %before = call i32 @llvm.amdgcn.ballot.i32(i1 %c)
           call void @llvm.amdgcn.kill(i1 %stays)
           %after = call i32 @llvm.amdgcn.ballot.i32(i1 %c)
           %lost = sub i32 %before, %after
           ret i32 %lost }",
        r"s_and_b32 exec_lo, …s_and_b32 \w+, \w+, exec_lo…s_sub_i32",
    ),
    (
        "a ballot after the last derivative has no helpers, although they share its comparison",
        "gfx1030",
        "define amdgpu_ps float @f(i32 %a, float %x, ptr addrspace(1) %p) {
           %c = icmp ult i32 %a, 5
           %chosen = select i1 %c, float %x, float 1.0
           %whole = call float @llvm.amdgcn.wqm.f32(float %chosen)
           %mask = call i32 @llvm.amdgcn.ballot.i32(i1 %c)
           store i32 %mask, ptr addrspace(1) %p
           ret float %whole }",
        r"s_wqm_b32…v_cmp…s_and_b32 exec_lo, …s_and_b32 \w+, \w+, exec_lo…global_store",
    ),
    (
        "M0 is set again after something else has used it",
        "gfx1030",
        "define amdgpu_ps float @f(i32 inreg %m, i32 inreg %n, float %i, float %j) {
           %p = call float @llvm.amdgcn.interp.p1(float %i, i32 0, i32 0, i32 %m)
           call void @llvm.amdgcn.s.sendmsg(i32 3, i32 %n)
           %q = call float @llvm.amdgcn.interp.p2(float %p, float %j, i32 0, i32 0, i32 %m)
           ret float %q }",
        "m0, s4…v_interp_p1…m0, s5…s_sendmsg…m0, s4…v_interp_p2",
    ),
    (
        "accesses to LDS pair, but not across a fence",
        "gfx900",
        r#"define i32 @f(ptr addrspace(3) %p) {
           %q = getelementptr i32, ptr addrspace(3) %p, i32 9
           %a = load i32, ptr addrspace(3) %p
           fence syncscope("wavefront") acq_rel
           %b = load i32, ptr addrspace(3) %q
           store i32 %b, ptr addrspace(3) %p
           store i32 %a, ptr addrspace(3) %q
           ret i32 0 }"#,
        "ds_read_b32…ds_read_b32…ds_write2_b32",
    ),
    (
        "a read of LDS stays behind a load into it",
        "gfx900",
        "define i32 @f(ptr addrspace(1) %from, ptr addrspace(3) inreg %to, ptr addrspace(3) %p) {
           call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) %to, i32 4, i32 0, i32 0)
           %v = load i32, ptr addrspace(3) %p
           ret i32 %v }",
        r"global_load_dword…lds…vmcnt\(0\)…ds_read_b32",
    ),
    (
        "a store stays before a load into LDS, although it could join a later one",
        "gfx900",
        "define void @f(ptr addrspace(1) %from, ptr addrspace(3) inreg %to, i32 %v) {
           store i32 %v, ptr addrspace(1) %from, align 8
           call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) %to, i32 4, i32 0, i32 0)
           %next = getelementptr inbounds i32, ptr addrspace(1) %from, i32 1
           store i32 %v, ptr addrspace(1) %next
           ret void }",
        "global_store_dword …global_load_dword…lds…global_store_dword ",
    ),
];

#[test]
fn each_case_has_its_shape() {
    for (what, chip, program, pattern) in CASES {
        let (text, pattern) =
            (assembly(program, chip), Regex::new(&pattern.replace('…', "(?s:.*)")).unwrap());
        assert!(pattern.is_match(&text), "{what}\n{text}");
    }
}
