//! The allocator's checker, and what allocation must leave in registers.

use crate::common::{compile, mir, read, tables};
use crate::programs::{assembly, file, kernel, mir_after, options_for};
use crate::run_on;
use tinsel::engine::mir::{InstId, RegFlags};
use tinsel::{Edge, FileType, Options, Passes};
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
        let resumed = Options {
            passes: Passes::between(
                Some(Edge::Before("regalloc".into())),
                Some(Edge::After("regalloc".into())),
            ),
            ..options_for("gfx1100", FileType::Mir)
        };
        let resumed = compile(&mir_after(&program, "gfx1100", "si-wqm"), &resumed).mir();
        for mir in [mir_after(&program, "gfx1100", "regalloc"), resumed] {
            let code = crate::timing::instructions(&mir);
            let at = code.iter().position(|line| line.contains(maker)).unwrap();
            assert!(code.iter().any(|line| line.contains("SI_SPILL_V32_SAVE")));
            assert!(!code[at + 1].contains("SI_SPILL"), "{code:#?}");
        }
    }
}

fn lines(count: u32, line: impl Fn(u32) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

/// Loads `count` words, makes `%wN` of each `%vN` with `between`, and stores those. Item `id` has the words from `id * count`.
fn crowded(count: u32, budget: u32, between: &str) -> String {
    let loads = lines(count, |n| {
        format!(
            "%at{n} = getelementptr [{count} x i32], ptr addrspace(1) %words, i32 %id, i32 {n}
             %v{n} = load volatile i32, ptr addrspace(1) %at{n}"
        )
    });
    let stores = lines(count, |n| format!("store volatile i32 %w{n}, ptr addrspace(1) %at{n}"));
    kernel(&format!("{loads}{between}{stores}")).replacen(
        "{\n",
        &format!("\"amdgpu-num-vgpr\"=\"{budget}\" {{\n"),
        1,
    )
}

/// With 600 words, some get the slots that are dealt out more simply.
#[test]
fn reloads_come_in_batches() {
    for count in [100, 600] {
        let program =
            crowded(count, 64, &lines(count, |n| format!("%w{n} = sub i32 %v{n}, %v{}", count - 1 - n)));
        let words: Vec<u32> = (0..2 * count).map(|it| it * it).collect();
        let expected = words
            .chunks(count as usize)
            .flat_map(|own| own.iter().zip(own.iter().rev()).map(|(a, b)| a.wrapping_sub(*b)));
        let found = run_on(&file(&program, "gfx1101", FileType::CodeObject), 2, &words);
        assert_eq!(found, expected.collect::<Vec<_>>());
        let code = assembly(&program, "gfx1101");
        let batches = code.split("s_waitcnt vmcnt").filter(|it| it.contains("scratch_load")).count();
        assert!(0 < batches && 2 * batches < code.matches("scratch_load").count(), "{code}");
    }
}

/// Far more such values live through the call than it preserves registers.
#[test]
fn what_only_an_active_lane_is_read_of_may_be_spilled() {
    let reads = lines(20, |n| format!("%w{n} = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %v{n})"));
    let branch = "%c = icmp ult i32 %id, 1\nbr i1 %c, label %then, label %out\nthen: call void @other()\n";
    let program = crowded(20, 48, &format!("{branch}{reads}"))
        .replace("ret void", "br label %out\nout: ret void")
        + "define void @other() noinline { ret void }";
    let words: Vec<u32> = (0..40).collect();
    assert_eq!(run_on(&file(&program, "gfx1101", FileType::CodeObject), 2, &words), words);
}

/// In the order of the source, all 16 elements would be in flight at once.
#[test]
fn a_long_vector_goes_element_by_element() {
    let steps = lines(6, |n| format!("%p{} = fmul <16 x float> %p{n}, %p0", n + 1));
    let sums = lines(6, |n| format!("%s{} = fmul <16 x float> %s{n}, %p{}", n + 1, 6 - n));
    let program = format!(
        "define <16 x float> @f(<16 x float> %p0, <16 x float> %s0) {{\n{steps}{sums}ret <16 x float> %s6 }}"
    );
    for chip in ["gfx900", "gfx942", "gfx1100"] {
        let code = assembly(&program, chip);
        assert!(!code.contains("_store") && !code.contains("accvgpr"), "{code}");
    }
}

#[test]
fn a_function_that_calls_nothing_keeps_registers_in_accumulators() {
    let callee = format!(
        "define void @other(ptr addrspace(1) %p) noinline {{\n{}{}ret void }}",
        lines(70, |n| format!("%v{n} = load volatile i32, ptr addrspace(1) %p")),
        lines(70, |n| format!("store volatile i32 %v{n}, ptr addrspace(1) %p")),
    );
    let sums = lines(12, |n| format!("%w{n} = add i32 %v{n}, 1"));
    let program = crowded(12, 64, &format!("call void @other(ptr addrspace(1) %at0)\n{sums}")) + &callee;
    for chip in ["gfx908", "gfx942"] {
        let code = assembly(&callee, chip);
        assert!(code.contains("v_accvgpr_read_b32 v40, a") && !code.contains("s32"), "{code}");
        let found = run_on(&file(&program, chip, FileType::CodeObject), 2, &Vec::from_iter(0..24));
        assert_eq!(found, Vec::from_iter(1..25));
    }
}

#[test]
fn a_register_from_another_block_is_taken_only_on_the_way() {
    let text = mir("%0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
        S_NOP 0, implicit %0
        $vgpr0 = V_MOV_B32_e32 2, implicit $exec
        bb.1:
        %1:vgpr_32 = V_MOV_B32_e32 3, implicit $exec
        S_NOP 0, implicit %1
        bb.2:
        S_NOP 0, implicit $vgpr0
        %2:vgpr_32 = V_MOV_B32_e32 4, implicit $exec
        S_ENDPGM 0, implicit %2");
    let passes = Passes::between(Some(Edge::Before("regalloc".into())), Some(Edge::After("regalloc".into())));
    let code = compile(&text, &Options { passes, ..options_for("gfx900", FileType::Mir) }).mir();
    for (number, register) in [(1, 0), (3, 1), (4, 0)] {
        assert!(code.contains(&format!("$vgpr{register} = V_MOV_B32_e32 {number},")), "{code}");
    }
}
