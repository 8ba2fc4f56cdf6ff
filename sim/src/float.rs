//! The float primitives, rounding to nearest unless [`directed`].
//!
//! Every float is exact as an `f64`, which has more than twice the digits of the smaller sizes, so one
//! basic operation there and a second rounding give the correctly rounded result. Transcendental
//! functions are the host's, so in 64 bits they may be off in the last place.

use crate::integer::{signed, spread};
use crate::value::{Word, mask};
use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status};
use std::f64::consts::TAU;
use tinsel_tables::semantics::Primitive;

/// How many bits the fraction of a float of 16, 32 or 64 bits has.
#[inline(always)]
pub fn fraction_bits(width: u32) -> u32 {
    match width {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

/// The bits that every quiet NaN has.
#[inline(always)]
fn quiet_nan(width: u32) -> u128 {
    (1 << (width - 1)) - (1 << (fraction_bits(width) - 1))
}

fn convert<F: FloatConvert<T>, T: Float>(value: F, round: Round) -> T {
    value.convert_r(round, &mut false).value
}

fn widen(bits: u128, width: u32) -> f64 {
    match width {
        16 => from_half(bits as u32).into(),
        32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits as u64),
    }
}

fn quad(value: f64) -> Quad {
    convert(Double::from_bits(value.to_bits().into()), Round::TowardZero)
}

/// Which NaN an operation gives is not defined.
fn any_nan(width: u32) -> Word {
    Word { bits: quiet_nan(width), undefined: mask(width) & !quiet_nan(width), poison: 0 }
}

fn narrow_quad(value: Quad, width: u32, round: Round) -> Word {
    match width {
        _ if value.is_nan() => any_nan(width),
        16 => convert::<_, Half>(value, round).to_bits().into(),
        32 => convert::<_, Single>(value, round).to_bits().into(),
        _ => convert::<_, Double>(value, round).to_bits().into(),
    }
}

fn narrow(value: f64, width: u32) -> Word {
    match width {
        _ if value.is_nan() => any_nan(width),
        16 => u128::from(double_to_half(value)).into(),
        32 => u128::from((value as f32).to_bits()).into(),
        _ => u128::from(value.to_bits()).into(),
    }
}

fn narrow_toward_zero(value: f64, width: u32) -> Word {
    let nearest = narrow(value, width);
    Word { bits: nearest.bits - u128::from(widen(nearest.bits, width).abs() > value.abs()), ..nearest }
}

/// Rounds a value that was cut off toward zero. A set last bit stands for what was lost, so this rounds only once.
fn narrow_inexact(cut: rustc_apfloat::StatusAnd<Quad>, scale: i32, width: u32) -> Word {
    let odd = Quad::from_bits(cut.value.to_bits() | u128::from(cut.status.contains(Status::INEXACT)));
    narrow_quad(odd.scalbn(scale), width, Round::NearestTiesToEven)
}

fn exact_fma([a, b, c]: [f64; 3], scale: i32, width: u32) -> Word {
    narrow_inexact(quad(a).mul_add_r(quad(b), quad(c), Round::TowardZero), scale, width)
}

/// What [`narrow`] makes the same of as [`exact_fma`] gives, where the host's arithmetic can tell.
fn quick_fma([a, b, c]: [f64; 3], scale: i32, width: u32) -> Option<f64> {
    let sum = a.mul_add(b, c);
    if width == 64 {
        // Scaling a normal number to another changes no digit.
        let exponent = (sum.to_bits() >> 52 & 0x7ff) as i32;
        let stays_normal = [exponent, exponent + scale].iter().all(|exponent| (2..0x7ff).contains(exponent));
        let scaled = || f64::from_bits(sum.to_bits().wrapping_add_signed(i64::from(scale) << 52));
        return if scale == 0 || sum.is_nan() || a == 0.0 && c == 0.0 {
            Some(sum)
        } else {
            stays_normal.then(scaled)
        };
    }
    // The product is exact, and so is what the sum loses. With that in its last bit, the sum rounds only once.
    let (product, taken) = (a * b, sum - a * b);
    let lost = (product - (sum - taken)) + (c - taken);
    let cut = sum.to_bits() - u64::from(sum.is_finite() && lost != 0.0 && (lost < 0.0) != (sum < 0.0));
    let odd = f64::from_bits(cut | u64::from(sum.is_finite() && lost != 0.0));
    Some(odd * f64::from_bits(((1023 + scale.clamp(-600, 600)) as u64) << 52))
}

/// The sine of so many whole turns, plus so many quarters. It is exact at each quarter.
fn sine_of_turns(turns: f64, quarters: f64) -> f64 {
    let within = turns % 1.0;
    let nearest = (within * 4.0).round();
    let angle = (within - nearest / 4.0) * TAU;
    match (nearest + quarters).rem_euclid(4.0) as u8 {
        _ if turns == 0.0 && quarters == 0.0 => turns,
        0 => angle.sin(),
        1 => angle.cos(),
        2 => 0.0 - angle.sin(),
        _ => -angle.cos(),
    }
}

/// One bit, in the order of `llvm.is.fpclass`. `top` is the float, or the high word of a double, which
/// `has_low_bits` if its other word is not 0.
#[inline(always)]
pub(crate) fn class(top: u32, has_low_bits: bool, width: u32) -> u32 {
    let (sign, least_normal) = (1 << (width.min(32) - 1), 1 << (fraction_bits(width) % 32));
    let (size, infinity) = (top & (sign - 1) | u32::from(has_low_bits), sign - least_normal);
    let rank = u32::from(size > 0) + u32::from(size >= least_normal) + u32::from(size == infinity);
    let number = if top & sign == 0 { 64 << rank } else { 32 >> rank };
    if size > infinity { 1 + u32::from(size & least_normal >> 1 != 0) } else { number }
}

/// 1 for equal, 2 for greater, 4 for less and 8 for unordered.
#[inline(always)]
pub(crate) fn compare<F: PartialOrd>(a: F, b: F) -> u32 {
    let ordered = u32::from(a == b) | u32::from(a > b) << 1 | u32::from(a < b) << 2;
    if ordered == 0 { 8 } else { ordered }
}

/// The bits of `value`, with one NaN for all, so that no result depends on the host.
#[inline(always)]
pub(crate) fn from_single(value: f32) -> u32 {
    if value.is_nan() { quiet_nan(32) as u32 } else { value.to_bits() }
}

/// See [`from_single`].
#[inline(always)]
pub(crate) fn from_double(value: f64) -> u64 {
    if value.is_nan() { quiet_nan(64) as u64 } else { value.to_bits() }
}

#[inline(always)]
pub(crate) fn from_half(bits: u32) -> f32 {
    let size = bits & 0x7fff;
    let normal = (size << 13) + if size >= 0x7c00 { 224 << 23 } else { 112 << 23 };
    let denormal = (size as i32 as f32 / 16_777_216.0).to_bits();
    f32::from_bits((bits & 0x8000) << 16 | if size < 0x400 { denormal } else { normal })
}

#[inline(always)]
pub(crate) fn to_half(value: f32) -> u32 {
    let size = value.abs().to_bits();
    let normal = (size.wrapping_sub(112 << 23).wrapping_add(0xfff + (size >> 13 & 1)) >> 13).min(0x7c00);
    // The last place of 0.5 is that of a denormal half, so the addition does the rounding.
    let denormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let number = value.to_bits() >> 16 & 0x8000 | if size < 113 << 23 { denormal } else { normal };
    if value.is_nan() { quiet_nan(16) as u32 } else { number }
}

/// A set last bit stands for what the first rounding loses, so this rounds only once.
#[inline(always)]
pub(crate) fn double_to_half(value: f64) -> u32 {
    const LOST: u64 = (1 << 29) - 1;
    let odd = value.to_bits() & !LOST | u64::from(value.to_bits() & LOST != 0) << 29;
    to_half(f64::from_bits(odd) as f32)
}

/// A float primitive with a result of `size` bits, on inputs whose sizes are `widths`.
pub(crate) fn apply(primitive: Primitive, inputs: &[Word], widths: &[u32], size: u32) -> Word {
    use Primitive::*;
    let width = widths[0];
    let floats = match primitive {
        ToFloat => 0,
        ToInteger => 1,
        _ => inputs.len().min(3),
    };
    let mut doubts = [Word::default(); 4];
    let mut values = [0.0; 3];
    for (index, &input) in inputs.iter().enumerate() {
        doubts[index] = input;
        if index < floats {
            values[index] = widen(input.bits, width);
            // The rest of a quiet NaN changes nothing.
            if input.bits & !input.undefined & quiet_nan(width) == quiet_nan(width) {
                doubts[index].undefined = 0;
            }
        }
    }
    let ([a, b, _], first) = (values, inputs[0].bits);
    let is_signed = || inputs[1].bits != 0;
    let result = match primitive {
        Fma => {
            let scale = signed(inputs[3].bits, widths[3]).clamp(-5000, 5000) as i32;
            quick_fma(values, scale, width)
                .map_or_else(|| exact_fma(values, scale, width), |sum| narrow(sum, width))
        }
        Fcompare => u128::from(compare(a, b)).into(),
        Fclass if width == 64 => u128::from(class((first >> 32) as u32, first as u32 != 0, width)).into(),
        Fclass => u128::from(class(first as u32, false, width)).into(),
        Fexponent if a == 0.0 || !a.is_finite() => 0.into(),
        Fexponent if a.is_normal() => u128::from(a.to_bits() >> 52 & 0x7ff).wrapping_sub(1023).into(),
        Fexponent => (quad(a).ilogb() as u128).into(),
        FconvertTowardZero => narrow_toward_zero(a, size),
        ToFloat if width <= 32 => {
            narrow(if is_signed() { signed(first, width) as i32 as f64 } else { first as u32 as f64 }, size)
        }
        ToFloat if is_signed() => {
            narrow_inexact(Quad::from_i128_r(signed(first, width), Round::TowardZero), 0, size)
        }
        ToFloat => narrow_inexact(Quad::from_u128_r(first, Round::TowardZero), 0, size),
        ToInteger if is_signed() => {
            let most = mask(size - 1) as i128;
            ((a as i128).clamp(!most, most) as u128).into()
        }
        ToInteger => (a as u128).min(mask(size)).into(),
        _ => narrow(on_doubles(primitive, a, b), size),
    };
    result.below(spread(0, &doubts), 0)
}

/// A sum, product or conversion that rounds up, down or toward zero. Rounding twice in one direction does no harm.
pub(crate) fn directed(
    primitive: Primitive,
    inputs: &[Word],
    widths: &[u32],
    size: u32,
    round: Round,
) -> Word {
    use Primitive::*;
    let float = |index: usize| quad(widen(inputs[index].bits, widths[index]));
    let integer = |index: usize| signed(inputs[index].bits, widths[index]);
    let wide = match primitive {
        Fadd => float(0).add_r(float(1), round).value,
        Fsub => float(0).sub_r(float(1), round).value,
        Fmul => float(0).mul_r(float(1), round).value,
        Fma => {
            float(0).mul_add_r(float(1), float(2), round).value.scalbn(integer(3).clamp(-5000, 5000) as i32)
        }
        Fconvert => float(0),
        ToFloat if inputs[1].bits != 0 => Quad::from_i128_r(integer(0), round).value,
        ToFloat => Quad::from_u128_r(inputs[0].bits, round).value,
        _ => return apply(primitive, inputs, widths, size),
    };
    narrow_quad(wide, size, round)
}

fn on_doubles(primitive: Primitive, a: f64, b: f64) -> f64 {
    use Primitive::*;
    match primitive {
        Fadd => a + b,
        Fsub => a - b,
        Fmul => a * b,
        Fdiv => a / b,
        Frem => a % b,
        Fsqrt => a.sqrt(),
        Ffloor => a.floor(),
        Ftrunc => a.trunc(),
        Fround => a.round(),
        Frint => a.round_ties_even(),
        Fexp => a.exp(),
        Fexp2 => a.exp2(),
        Flog => a.ln(),
        Flog2 => a.log2(),
        Flog10 => a.log10(),
        Fpow => a.powf(b),
        Fsin => a.sin(),
        Fcos => a.cos(),
        FsinTurns => sine_of_turns(a, 0.0),
        FcosTurns => sine_of_turns(a, 1.0),
        Fconvert => a,
        _ => unreachable!("`{}` is no float primitive", primitive.name()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A float whose digits often end early, so that sums and conversions meet ties.
    fn any(random: &mut fastrand::Rng, width: u32) -> f64 {
        widen((random.u128(..) << random.u32(..width) | random.u128(..2)) & mask(width), width)
    }

    #[test]
    fn every_half_converts_and_classifies_as_in_software() {
        for bits in 0..=0xffff {
            let (half, value) = (Half::from_bits(bits), widen(bits, 16));
            assert_eq!(
                narrow(value, 64),
                narrow_quad(convert(half, Round::TowardZero), 64, Round::TowardZero)
            );
            let kinds = [half.is_zero(), half.is_denormal(), half.is_normal(), half.is_infinite()];
            let expected = match kinds.iter().position(|&is_it| is_it) {
                None => 2 - u32::from(half.is_signaling()),
                Some(rank) if half.is_negative() => 32 >> rank,
                Some(rank) => 64 << rank,
            };
            assert_eq!(class(bits as u32, false, 16), expected, "{bits:#x}");
            let tie = (value + widen((bits + 1) & 0xffff, 16).clamp(-65536.0, 65536.0)) / 2.0;
            for near in [value, tie, tie.next_up(), tie.next_down(), value * 1e300, value * 1e-300] {
                assert_eq!(narrow_toward_zero(near, 16), narrow_quad(quad(near), 16, Round::TowardZero));
                assert_eq!(
                    narrow(near, 16),
                    narrow_quad(quad(near), 16, Round::NearestTiesToEven),
                    "{near:e}"
                );
            }
        }
    }

    #[test]
    fn quick_multiply_adds_are_exact() {
        let mut random = fastrand::Rng::with_seed(0);
        for width in [16, 32, 64].repeat(30_000) {
            let mut values = [(); 3].map(|()| any(&mut random, width));
            if random.bool() {
                let near = values[0] * values[1] * f64::from(random.i32(-4..4)).powi(random.i32(-12..12));
                values[2] = widen(narrow(near, width).bits, width);
            }
            let scale = random.i32(-4096..4096) / (1 << random.u32(..14));
            if let Some(sum) = quick_fma(values, scale, width) {
                assert_eq!(narrow(sum, width), exact_fma(values, scale, width), "{values:?} {scale} {width}");
            }
        }
    }
}
