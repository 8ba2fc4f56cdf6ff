//! The allocator's checker, and what allocation must leave in registers.

use crate::common::{mir, read, tables};
use crate::programs::mir_after;
use tinsel::engine::mir::{InstId, RegFlags};
use tinsel_regalloc::{Mistake, Registers, Transfer, check};

/// What the checker says if `%0`, `%1` and `%2` get these registers.
fn verdict(places: [&str; 3]) -> Result<(), Mistake> {
    let before = read(&mir("%0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
        %1:vgpr_32 = V_MOV_B32_e32 2, implicit $exec
        bb.1:
        %2:vgpr_32 = V_XOR_B32_e64 %0, %1, implicit $exec
        S_BRANCH %bb.1"));
    let mut after = before.clone();
    for inst in before.all_insts().collect::<Vec<InstId>>() {
        for (index, reg) in
            before.operands(inst).iter().enumerate().filter_map(|(at, it)| Some((at, it.reg()?)))
        {
            after.make_physical(
                inst,
                index,
                tables().register_named(places[reg.index()]).unwrap(),
                RegFlags::empty(),
            );
        }
    }
    check([&before, &after], tables(), &Registers::new(tables(), &[]), &|_, _| Transfer::None)
}

#[test]
fn the_checker_catches_a_wrong_allocation() {
    assert_eq!(verdict(["vgpr0", "vgpr1", "vgpr2"]), Ok(()));
    assert!(matches!(verdict(["vgpr0", "vgpr0", "vgpr2"]), Err(Mistake::Lost(..))));
    // Only the next round misses the input.
    assert!(matches!(verdict(["vgpr0", "vgpr1", "vgpr1"]), Err(Mistake::Lost(..))));
    assert!(matches!(verdict(["vgpr0", "sgpr1", "vgpr2"]), Err(Mistake::Unfit(..))));
}

/// Each value is made first and read last, so it would be the best to spill. A reload would not serve its helper lanes.
#[test]
fn what_helpers_hold_is_not_spilled() {
    let cases = [
        (
            "call float @llvm.amdgcn.sqrt.f32(float %x)",
            "V_SQRT_F32",
            "call float @llvm.amdgcn.image.sample.1d.f32.f32(i32 1, float %held, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)",
        ),
        (
            "call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %m)",
            "LDS_PARAM_LOAD",
            "call float @llvm.amdgcn.interp.inreg.p10(float %held, float 1.0, float %held)",
        ),
    ];
    for (made, maker, used) in cases {
        let each = |line: &dyn Fn(u32) -> String| (0..40).map(line).collect::<String>();
        let program = format!(
            r#"define amdgpu_ps float @f(<8 x i32> inreg %image, <4 x i32> inreg %sampler, i32 inreg %m, float %x, ptr addrspace(1) %p) "amdgpu-num-vgpr"="24" {{
               %held = {made}
               call void @llvm.amdgcn.s.sleep(i32 1)
               {}{}%r = {used}
               ret float %r }}"#,
            each(&|n| format!("%v{n} = load volatile i32, ptr addrspace(1) %p\n")),
            each(&|n| format!("store volatile i32 %v{n}, ptr addrspace(1) %p\n")),
        );
        let code = crate::timing::instructions(&mir_after(&program, "gfx1100", "regalloc"));
        let at = code.iter().position(|line| line.contains(maker)).unwrap();
        assert!(code.iter().any(|line| line.contains("SI_SPILL_V32_SAVE")));
        assert!(!code[at + 1].contains("SI_SPILL"), "{code:#?}");
    }
}
