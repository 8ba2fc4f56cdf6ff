//! Arithmetic, float modes, control flow and calls.

use crate::{CDNA3, Case, Item, RDNA3, RDNA4, case};

fn wide(item: Item) -> u64 {
    u64::from(item.x) << 32 | u64::from(item.y)
}

const WIDE: &str = "%xw = zext i32 %x to i64
    %yw = zext i32 %y to i64
    %high = shl i64 %xw, 32
    %w = or i64 %high, %yw";

fn bits(value: f32) -> u32 {
    if value.is_nan() { 0x7fc0_0000 } else { value.to_bits() }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn integers() {
    case("%by = and i32 %t, 31\n%d = lshr i32 %y, %by\n%n = or i32 %d, 1\n%r = sdiv i32 %x, %n")
        .gives(|item| (item.x as i32 / (item.y >> (item.t % 32) | 1) as i32) as u32);
    case(&format!(
        "{WIDE}\n%q = udiv i64 %w, %yw\n%p = mul i64 %q, %w\n%s = lshr i64 %p, 19\n%r = trunc i64 %s to i32"
    ))
    .gives(|item| ((wide(item) / u64::from(item.y)).wrapping_mul(wide(item)) >> 19) as u32);
    case(
        "%a = bitcast i32 %x to <2 x i16>
          %b = bitcast i32 %y to <2 x i16>
          %s = call <2 x i16> @llvm.sadd.sat.v2i16(<2 x i16> %a, <2 x i16> %b)
          %r = bitcast <2 x i16> %s to i32",
    )
    .gives(|Item { x, y, .. }| {
        [0, 16]
            .map(|at| u32::from(((x >> at) as i16).saturating_add((y >> at) as i16) as u16) << at)
            .iter()
            .sum()
    });
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn floats_in_each_denormal_mode() {
    let divide = "%a = bitcast i32 %x to float\n%b = bitcast i32 %y to float\n%q = fdiv float %a, %b\n%r = bitcast float %q to i32";
    case(divide).gives(|item| bits(f32::from_bits(item.x) / f32::from_bits(item.y)));
    let doubles = "%a = uitofp i32 %x to double
        %b = sitofp i32 %y to double
        %q = fdiv double %b, %a
        %s = call double @llvm.sqrt.f64(double %a)
        %f = call double @llvm.fma.f64(double %q, double %s, double %q)
        %w = bitcast double %f to i64
        %r = trunc i64 %w to i32";
    case(doubles).gives(|item| {
        let quotient = f64::from(item.y as i32) / f64::from(item.x);
        quotient.mul_add(f64::from(item.x).sqrt(), quotient).to_bits() as u32
    });
    // Half of the inputs are denormal, and many of the sums.
    let tiny = "%xs = and i32 %x, u0x80ffffff
        %ys = and i32 %y, u0x80ffffff
        %a = bitcast i32 %xs to float
        %b = bitcast i32 %ys to float
        %s = fadd float %a, %b
        %r = bitcast float %s to i32";
    let small = |word: u32| f32::from_bits(word & 0x80ff_ffff);
    let flushed = |value: f32| if value.is_subnormal() { 0f32.copysign(value) } else { value };
    let flushing = r#""denormal-fp-math-f32"="preserve-sign,preserve-sign""#;
    case(tiny).gives(|item| bits(small(item.x) + small(item.y)));
    Case { attributes: flushing, ..case(tiny) }
        .gives(|item| bits(flushed(flushed(small(item.x)) + flushed(small(item.y)))));
    // Division switches denormals on for some of its steps.
    let switching = "%a = uitofp i32 %x to float\n%b = sitofp i32 %y to float\n%q = fdiv float %a, %b\n%r = bitcast float %q to i32";
    Case { attributes: flushing, shows: "s_setreg|s_denorm_mode", ..case(switching) }
        .gives(|item| bits(item.x as f32 / item.y as i32 as f32));
    let halves = "%xs = and i32 %x, 1023
        %short = trunc i32 %xs to i16
        %a = bitcast i16 %short to half
        %s = fadd half %a, %a
        %sum = bitcast half %s to i16
        %r = zext i16 %sum to i32";
    case(halves).gives(|item| 2 * (item.x & 1023));
    Case { attributes: r#""denormal-fp-math"="preserve-sign,preserve-sign""#, ..case(halves) }.gives(|_| 0);
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn parts_of_words_and_dual_issue() {
    let sdwa = r#"%r = call i32 asm "v_add_u32_sdwa $0, sext($1), $2 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_2 src1_sel:WORD_0", "=v,v,v,0"(i32 %x, i32 %y, i32 %i)"#;
    Case { on: &[CDNA3], ..case(sdwa) }
        .gives(|item| ((item.x >> 16) as i8 as u32).wrapping_add(item.y) << 16 | item.i as u32);
    let bytes = "%s = lshr i32 %x, 8\n%a = and i32 %s, 255\n%b = lshr i32 %y, 16\n%r = mul i32 %a, %b";
    Case { on: &[CDNA3], shows: "_sdwa", ..case(bytes) }.gives(|item| (item.x >> 8 & 255) * (item.y >> 16));
    // Each half reads what the other writes.
    let swap = r#"%both = call {i32, i32} asm "v_dual_mov_b32 v10, v11 :: v_dual_add_nc_u32 v11, 5, v10", "={v10},={v11},{v10},{v11}"(i32 %x, i32 %y)
        %a = extractvalue {i32, i32} %both, 0
        %b = extractvalue {i32, i32} %both, 1
        %r = sub i32 %a, %b"#;
    Case { on: &[RDNA3, RDNA4], ..case(swap) }.gives(|item| item.y.wrapping_sub(item.x).wrapping_sub(5));
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn vectors_with_an_index_that_is_not_constant() {
    let uniform: fn(Item) -> usize = |item| item.i / crate::GROUP;
    for (index, shows, host) in
        [("%g", "v_movrel|s_set_gpr_idx_on", uniform), ("%y", "", |item| item.y as usize)]
    {
        let body = format!(
            "%row = getelementptr i32, ptr addrspace(1) %in, i32 %t
            %v = load volatile <32 x i32>, ptr addrspace(1) %row, align 4
            %scaled = mul i32 {index}, 5
            %to = and i32 %scaled, 31
            %from = and i32 {index}, 31
            %changed = insertelement <32 x i32> %v, i32 %x, i32 %to
            %r = extractelement <32 x i32> %changed, i32 %from"
        );
        Case { shows, ..case(&body) }.gives(|item| {
            let from = host(item) % 32;
            if from == from * 5 % 32 { item.x } else { item.input[item.t + from] }
        });
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn loops_and_calls() {
    let collatz = "%low = and i32 %x, 63
        %start = add i32 %low, 1
        br label %head
        head:
        %n = phi i32 [%start, %entry], [%next, %step]
        %r = phi i32 [0, %entry], [%more, %step]
        %done = icmp eq i32 %n, 1
        br i1 %done, label %end, label %step
        step:
        %odd = trunc i32 %n to i1
        %thrice = mul i32 %n, 3
        %up = add i32 %thrice, 1
        %down = lshr i32 %n, 1
        %next = select i1 %odd, i32 %up, i32 %down
        %more = add i32 %r, 1
        br label %head
        end:";
    let next = |&n: &u32| (n != 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    for flags in [&[][..], &["-O0"], &["-global-isel"]] {
        Case { flags, ..case(collatz) }
            .gives(|item| std::iter::successors(Some(item.x % 64 + 1), next).count() as u32 - 1);
    }
    let module = "define i32 @fibonacci(i32 %n) noinline {
          %small = icmp ult i32 %n, 2
          br i1 %small, label %leaf, label %both
        leaf:
          ret i32 %n
        both:
          %n1 = sub i32 %n, 1
          %n2 = sub i32 %n, 2
          %a = call i32 @fibonacci(i32 %n1)
          %b = call i32 @fibonacci(i32 %n2)
          %sum = add i32 %a, %b
          ret i32 %sum
        }
        define internal i32 @square(i32 %n) noinline {
          %r = mul i32 %n, %n
          ret i32 %r
        }
        @table = addrspace(4) constant [2 x ptr] [ptr @fibonacci, ptr @square]";
    let fibonacci = |n: u32| (0..n).fold((0, 1), |(a, b), _| (b, a + b)).0;
    Case { module, shows: "s_swappc", ..case("%n = and i32 %x, 7\n%r = call i32 @fibonacci(i32 %n)") }
        .gives(|item| fibonacci(item.x % 8));
    let indirect = "%n = and i32 %x, 7
        %which = and i32 %y, 1
        %at = getelementptr ptr, ptr addrspace(4) @table, i32 %which
        %f = load ptr, ptr addrspace(4) %at
        %r = call i32 %f(i32 %n)";
    Case { module, ..case(indirect) }
        .gives(|item| if item.y % 2 == 0 { fibonacci(item.x % 8) } else { (item.x % 8).pow(2) });
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn a_free_constant_fills_both_factors_of_a_dot_product_on_rdna() {
    let dual = r"v_mov_b32 v20, 0\0Av_dual_dot2acc_f32_f16 v20, 1.0, $1 :: v_dual_mov_b32 v21, 0\0Av_mov_b32 $0, v20";
    // The other factors are 2 and 4, and the literal has 1 in both halves.
    for (on, line, factors, sum) in [
        (CDNA3, "v_dot2c_f32_f16 $0, 1.0, $1", 0x4400_4000, 2f32.to_bits()),
        (CDNA3, "v_dot2c_f32_f16 $0, 0x3c003c00, $1", 0x4400_4000, 6f32.to_bits()),
        (RDNA3, "v_dot2acc_f32_f16 $0, 1.0, $1", 0x4400_4000, 6f32.to_bits()),
        (RDNA3, dual, 0x4400_4000, 6f32.to_bits()),
        (RDNA4, "v_dot2_f32_bf16 $0, 1.0, $1, 0", 0x4080_4000, 6f32.to_bits()),
        (RDNA4, "v_dot2_f16_f16 $0, 1.0, $1, 0", 0x4400_4000, 0x4600),
        (RDNA4, "v_dot2_bf16_bf16 $0, 1.0, $1, 0", 0x4080_4000, 0x40c0),
    ] {
        Case {
            on: &[on],
            ..case(&format!(
                r#"%r = call i32 asm "{line}", "=v,v,0,~{{v20}},~{{v21}}"(i32 {factors}, i32 0)"#
            ))
        }
        .gives(|_| sum);
    }
}
