//! Rounding in a direction, against the host's nearest result and the side on which the true one lies.

use crate::{CDNA4, Case, Item, case};

/// Whether a positive and a negative number round away from 0, with LLVM's name and number for the mode.
const DIRECTIONS: [([bool; 2], &str, u32); 3] =
    [([true, false], "upward", 2), ([false, true], "downward", 3), ([false, false], "towardzero", 0)];

fn directed(exact: f64, away: [bool; 2]) -> u32 {
    let near = exact as f32;
    let below = near.to_bits() - u32::from(f64::from(near).abs() > exact.abs());
    below + u32::from(f64::from(near) != exact && away[usize::from(exact < 0.0)])
}

/// `%a` and `%b` are within 2^8 of each other, so their sum and product are exact as doubles.
const FLOATS: &str = "%x.kept = and i32 %x.late, u0x83ffffff\n%y.kept = and i32 %y, u0x83ffffff
    %x.bits = or i32 %x.kept, u0x40000000\n%y.bits = or i32 %y.kept, u0x40000000
    %a = bitcast i32 %x.bits to float\n%b = bitcast i32 %y.bits to float";

fn floats(item: Item) -> [f64; 2] {
    [item.x, item.y].map(|word| f32::from_bits(word & 0x83ff_ffff | 0x4000_0000).into())
}

/// A body that works out `%f` after `before`, which nothing moves past the volatile load.
fn after(before: &str, work: &str) -> String {
    format!(
        "{before}\n%x.late = load volatile i32, ptr addrspace(1) %x.at\n{FLOATS}\n{work}\n%r = bitcast float %f to i32"
    )
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn arithmetic_follows_the_mode() {
    type Exact = fn(Item, [f64; 2]) -> f64;
    let cases: [(&str, Exact); 5] = [
        ("%f = fadd float %a, %b", |_, [a, b]| a + b),
        ("%f = fmul float %a, %b", |_, [a, b]| a * b),
        ("%f = call float @llvm.fma(float %a, float %a, float 1.0)", |_, [a, _]| a * a + 1.0),
        ("%f = sitofp i32 %x.late to float", |item, _| f64::from(item.x as i32)),
        (
            "%odd = trunc i32 %y to i1\n%z = select i1 %odd, float %a, float 0.0\n%f = call float @llvm.ldexp(float %z, i32 -140)",
            |item, [a, _]| if item.y & 1 != 0 { a * 2f64.powi(-140) } else { 0.0 },
        ),
    ];
    for (away, _, number) in DIRECTIONS {
        for (work, exact) in cases {
            case(&after(&format!("call void @llvm.set.rounding(i32 {number})"), work))
                .gives(|item| directed(exact(item, floats(item)), away));
        }
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn conversions_take_a_direction_and_leave_singles_alone() {
    for (away, name, _) in DIRECTIONS {
        let from_double = format!(
            r#"%aw = fpext float %a to double
            %bw = fpext float %b to double
            %p = fmul double %aw, %bw
            %n = call float @llvm.fptrunc.round.f32.f64(double %p, metadata !"round.{name}")
            %f = fadd float %n, %a"#
        );
        case(&after("", &from_double)).gives(|item| {
            let [a, b] = floats(item);
            (f32::from_bits(directed(a * b, away)) + a as f32).to_bits()
        });
        let to_half = format!(
            r#"%h = call half @llvm.fptrunc.round.f16.f32(float %a, metadata !"round.{name}")
            %f = fpext half %h to float"#
        );
        case(&after("", &to_half)).gives(|item| {
            let bits = (floats(item)[0] as f32).to_bits();
            (bits + if away[bits as usize >> 31] { 0x1fff } else { 0 }) & !0x1fff
        });
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn packing_two_halves_ignores_the_mode() {
    let body = r#"%r = call i32 asm "v_cvt_f16_f32 $0, $1
        s_setreg_imm32_b32 hwreg(1, 0, 4), 15
        v_cvt_pk_f16_f32 v20, $1, $1
        v_lshrrev_b32 v20, 16, v20
        v_xor_b32 $0, v20, $0", "=&v,v,~{v20}"(i32 %x)"#;
    Case { on: &[CDNA4], ..case(body) }.gives(|_| 0);
}
