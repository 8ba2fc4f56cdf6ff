//! What hardware would let pass, or hang on, stops the run.

use crate::memory::LDS;
use crate::{CDNA3, Case, RDNA3, RDNA3_64, RDNA4, RDNA4_64, case, objects};

impl Case<'_> {
    /// Each of `parts` must be in the message.
    #[track_caller]
    fn stops(&self, parts: &[&str]) {
        for &target in self.on {
            let outcome = self.run(&objects(&self.text(), target, self.flags)[1]);
            let message = outcome.err().map_or("no stop".into(), |error| error.to_string());
            assert!(parts.iter().all(|part| message.contains(part)), "{target:?}: {message}\n{}", self.body);
        }
    }
}

/// Runs `lines` with the address of `%x` in `v[20:21]`, that of the input in `s[20:21]`, and 0 in `v22`. `%r` is `v10`.
fn assembly(lines: &str) -> String {
    let lines = lines.replace("; ", "\\0a");
    let registers = "={v10},{v[20:21]},{s[20:21]},{v22},~{v11},~{v12},~{s10},~{s11}";
    format!(
        r#"store volatile i32 %y, ptr addrspace(3) @lds
        fence seq_cst
        %r = call i32 asm sideeffect "{lines}", "{registers}"(ptr addrspace(1) %x.at, ptr addrspace(1) %in, i32 0)"#
    )
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn loads_must_be_waited_for() {
    let older = [CDNA3, RDNA3, RDNA3_64];
    for (on, vector, lds, scalar) in [
        (&older[..], "s_waitcnt vmcnt(N)", "s_waitcnt lgkmcnt(N)", "s_waitcnt lgkmcnt(N)"),
        (&[RDNA4, RDNA4_64], "s_wait_loadcnt N", "s_wait_dscnt N", "s_wait_kmcnt N"),
    ] {
        let wait = |counter: &str, left: &str| counter.replace('N', left);
        let two = "global_load_dword v11, v[20:21], off; global_load_dword v12, v[20:21], off offset:1536";
        let scalars = "s_load_dword s10, s[20:21], 0; s_load_dword s11, s[20:21], 4";
        let (all, one) = (wait(vector, "0"), wait(vector, "1"));
        for (lines, message) in [
            (format!("{two}; v_mov_b32 v10, v11"), "vgpr11 is read before a wait"),
            (format!("{two}; {one}; v_mov_b32 v10, v12"), "vgpr12 is read before a wait"),
            (format!("{two}; {}; v_mov_b32 v10, v11", wait(lds, "0")), "vgpr11 is read before a wait"),
            (format!("{two}; v_mov_b32 v12, 0"), "vgpr12 is overwritten before a wait"),
            (format!("{two}; ds_read_b32 v11, v22"), "vgpr11 is overwritten before a wait"),
            (format!("ds_read_b32 v11, v22; {all}; v_mov_b32 v10, v11"), "vgpr11 is read before a wait"),
            (format!("{scalars}; {}; v_mov_b32 v10, s10", wait(scalar, "1")), "sgpr10 is read before a wait"),
            (
                format!("flat_load_dword v11, v[20:21]; {all}; v_mov_b32 v10, v11"),
                "vgpr11 is read before a wait",
            ),
        ] {
            Case { on, module: LDS, ..case(&assembly(&lines)) }.stops(&[
                message,
                "<k+0x",
                "group (0, 0, 0), wave 0, lane 0",
            ]);
        }
        for lines in [
            format!("{two}; {one}; v_mov_b32 v10, v11; {all}"),
            format!(
                "global_load_dword v10, v[20:21], off offset:4; global_load_dword v10, v[20:21], off; {all}"
            ),
        ] {
            Case { on, module: LDS, ..case(&assembly(&lines)) }.gives(|item| item.x);
        }
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn accesses_must_stay_in_their_memory() {
    let past = "%at = getelementptr i32, ptr addrspace(1) %y.at, i32 1\n%r = load i32, ptr addrspace(1) %at";
    case(past).stops(&[
        "a load of 4 bytes",
        "offset 3072 of argument 1, which has 3072 bytes",
        "global_load",
        "group (2, 0, 0)",
    ]);
    let before = "%at = getelementptr i8, ptr addrspace(1) %spare, i32 -1\nstore i8 0, ptr addrspace(1) %at\n%r = add i32 0, 0";
    case(before).stops(&["a store of 1 byte at", "offset -1 of argument 3"]);
    case("%wild = inttoptr i32 %t to ptr addrspace(1)\n%r = load i32, ptr addrspace(1) %wild")
        .stops(&["at 0x0 is outside every buffer"]);
    let lds = "%next = add i32 %t, 101\n%at = getelementptr i32, ptr addrspace(3) @lds, i32 %next\n%r = load volatile i32, ptr addrspace(3) %at";
    Case { module: LDS, ..case(lds) }
        .stops(&["at 0x200 is outside the group's 512 bytes of LDS", "wave 0, lane 27"]);
    let scratch = "%array = alloca [8 x i32], addrspace(5)
        %at = getelementptr i32, ptr addrspace(5) %array, i32 %t
        %r = load volatile i32, ptr addrspace(5) %at";
    case(scratch).stops(&["bytes of scratch", "_load_"]);
    let endless = "define i32 @f(i32 %n) {
          %frame = alloca [999 x i32], addrspace(5)
          store volatile i32 %n, ptr addrspace(5) %frame
          %r = call i32 @f(i32 %n)
          ret i32 %r
        }";
    Case { module: endless, ..case("%r = call i32 @f(i32 %x)") }.stops(&["bytes of scratch", "<f+0x"]);
    let constant = "%at = getelementptr i32, ptr addrspace(1) @c, i32 %g\n%r = atomicrmw xchg ptr addrspace(1) %at, i32 %x monotonic";
    Case { module: "@c = addrspace(1) constant [3 x i32] [i32 1, i32 2, i32 3]", ..case(constant) }
        .stops(&["read-only part of the code object"]);
    let askew = "%at = getelementptr i8, ptr addrspace(1) %spare, i32 %t\n%r = atomicrmw xchg ptr addrspace(1) %at, i32 %x monotonic";
    case(askew).stops(&["is atomic, and not aligned", "lane 1"]);
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn what_cannot_go_on_says_why() {
    let forever = "br label %spin
        spin:
        %r = load volatile i32, ptr addrspace(1) %spare
        %unset = icmp eq i32 %r, 0
        br i1 %unset, label %spin, label %end
        end:";
    case(forever).stops(&["the limit of 200000 steps was reached", "group (0, 0, 0)"]);
    case("call void @llvm.trap()\n%r = add i32 0, 0").stops(&["the kernel trapped", "s_trap 2"]);
    Case { on: &[RDNA4], ..case("call void @llvm.amdgcn.s.barrier.wait(i16 -1)\n%r = add i32 0, 0") }
        .stops(&["deadlock", "s_barrier_wait"]);
    case("%f = inttoptr i32 %g to ptr\n%r = call i32 %f()").stops(&["control goes to 0x0", "s_swappc"]);
    let finite =
        assembly("s_setreg_imm32_b32 hwreg(1, 23, 1), 1; v_add_f32 v10, v22, v22; v_cvt_f16_f32 v10, v22");
    Case { on: &[CDNA3], module: LDS, ..case(&finite) }
        .stops(&["only overflows to infinity", "v_cvt_f16_f32"]);
    let image = "%f = call float @llvm.amdgcn.image.load.1d.f32.i32(i32 1, i32 %x, <8 x i32> zeroinitializer, i32 0, i32 0)
        %r = bitcast float %f to i32";
    Case { on: crate::RDNA, ..case(image) }.stops(&["image"]);
    case(r#"%r = call i32 asm "v_mov_b32 $0, v200", "=v"()"#).stops(&["vgpr200 is past the"]);
}
