//! The float primitives, rounding to nearest.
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

fn fraction_bits(width: u32) -> u32 {
    match width {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

/// The bits that every quiet NaN has.
fn quiet_nan(width: u32) -> u128 {
    mask(width - 1) & !mask(fraction_bits(width) - 1)
}

fn convert<F: FloatConvert<T>, T: Float>(value: F, round: Round) -> T {
    value.convert_r(round, &mut false).value
}

fn widen(bits: u128, width: u32) -> f64 {
    match width {
        16 => f64::from_bits(convert::<_, Double>(Half::from_bits(bits), Round::TowardZero).to_bits() as u64),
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
        16 => narrow_quad(quad(value), width, Round::NearestTiesToEven),
        32 => u128::from((value as f32).to_bits()).into(),
        _ => u128::from(value.to_bits()).into(),
    }
}

/// Rounds a value that was cut off toward zero. A set last bit stands for what was lost, so this rounds only once.
fn narrow_inexact(cut: rustc_apfloat::StatusAnd<Quad>, scale: i32, width: u32) -> Word {
    let odd = Quad::from_bits(cut.value.to_bits() | u128::from(cut.status.contains(Status::INEXACT)));
    narrow_quad(odd.scalbn(scale), width, Round::NearestTiesToEven)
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

/// One bit, in the order of `llvm.is.fpclass`.
fn class(bits: u128, width: u32) -> u128 {
    let (size, least_normal) = (bits & mask(width - 1), 1 << fraction_bits(width));
    let infinity = mask(width - 1) & !mask(fraction_bits(width));
    let rank = match size {
        _ if size >= quiet_nan(width) => return 2,
        _ if size > infinity => return 1,
        _ => u32::from(size > 0) + u32::from(size >= least_normal) + u32::from(size == infinity),
    };
    1 << if size == bits { 6 + rank } else { 5 - rank }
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
    let ([a, b, c], first) = (values, inputs[0].bits);
    let is_signed = || inputs[1].bits != 0;
    let result = match primitive {
        Fma => {
            let scale = signed(inputs[3].bits, widths[3]).clamp(-5000, 5000) as i32;
            match width {
                32 if scale == 0 => narrow((a as f32).mul_add(b as f32, c as f32).into(), size),
                64 if scale == 0 => narrow(a.mul_add(b, c), size),
                _ => narrow_inexact(quad(a).mul_add_r(quad(b), quad(c), Round::TowardZero), scale, size),
            }
        }
        Fcompare => a.partial_cmp(&b).map_or(8, |order| [4, 1, 2][(order as i8 + 1) as usize]).into(),
        Fclass => class(first, width).into(),
        Fexponent if a == 0.0 || !a.is_finite() => 0.into(),
        Fexponent => (quad(a).ilogb() as u128).into(),
        FconvertTowardZero => narrow_quad(quad(a), size, Round::TowardZero),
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
