//! Random numbers that favour the edges of their type.

use fastrand::Rng;
use half::f16;

/// The bits of the float of `bits` bits that is nearest to `value`.
pub fn float_bits(value: f64, bits: u32) -> u64 {
    match bits {
        16 => f16::from_f64(value).to_bits().into(),
        32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// The value of a float of `bits` bits.
pub fn float_value(pattern: u64, bits: u32) -> f64 {
    match bits {
        16 => f16::from_bits(pattern as u16).into(),
        32 => f32::from_bits(pattern as u32).into(),
        _ => f64::from_bits(pattern),
    }
}

/// How many bits of its fraction a float stores.
pub fn fraction_bits(bits: u32) -> u32 {
    match bits {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

/// Zero, the ends of the denormals and the normals, infinity, a quiet NaN and a few plain numbers, with both signs.
pub fn edge_floats(bits: u32) -> Vec<u64> {
    let (least_normal, infinity) = (1 << fraction_bits(bits), float_bits(f64::INFINITY, bits));
    let ends = [0, 1, least_normal - 1, least_normal, infinity - 1, infinity, infinity + least_normal / 2];
    let plain = [0.5, 1.0, 1.5, 2.0, 2.5, 3.0].map(|value| float_bits(value, bits));
    ends.into_iter().chain(plain).flat_map(|it| [it, it | 1 << (bits - 1)]).collect()
}

/// A float: mostly of a moderate size, so that arithmetic on it stays finite.
pub fn float(rng: &mut Rng, bits: u32) -> u64 {
    let (sign, all) = (if rng.bool() { 1.0 } else { -1.0 }, u64::MAX >> (64 - bits));
    match rng.u8(..16) {
        0 | 1 => rng.choice(edge_floats(bits)).unwrap_or(0),
        2 | 3 => rng.u64(..) & all,
        4 => rng.u64(..) >> (64 - fraction_bits(bits)) >> rng.u32(..fraction_bits(bits)),
        5 => float_bits(sign * 2f64.powi(rng.i32(-2..66)), bits).wrapping_add_signed(rng.i64(-2..=2)) & all,
        6 | 7 => float_bits(sign * f64::from(rng.u8(..)) / 4.0, bits),
        8 | 9 => float_bits(sign * 2f64.powf(rng.f64() * 80.0 - 40.0), bits),
        10 | 11 => float_bits(sign * rng.f64(), bits),
        _ => float_bits(sign * 2f64.powf(rng.f64() * 14.0 - 4.0), bits),
    }
}

/// An integer, in the low `bits` bits.
pub fn integer(rng: &mut Rng, bits: u32) -> u128 {
    let power = 1u128 << rng.u32(..bits);
    match rng.u8(..12) {
        0 => rng.i128(-1..=1) as u128,
        1 | 2 => rng.i128(-17..=65) as u128,
        3 => power,
        4 => power - 1,
        5 => (1 << (bits - 1)) - rng.u128(..=1),
        6 => rng.u128(..power),
        7 => !rng.u128(..power),
        _ => rng.u128(..),
    }
}
