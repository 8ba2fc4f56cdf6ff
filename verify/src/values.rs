//! The values that rules are tried on: the edges of integers and floats, and random ones.

use fastrand::Rng;
use std::f64::consts::PI;
use tinsel_engine::tables::{Pure, Tables, Ty, sign_extend};
use tinsel_sim::Value;

/// An integer of `bits` bits, sign-extended. Most are where arithmetic changes its behaviour.
pub fn edge_number(bits: u32, rng: &mut Rng) -> i64 {
    let bits = bits.clamp(1, 64);
    let power = 1i64 << rng.u32(..bits);
    let value = match rng.u8(..16) {
        0 => rng.i64(-2..=2),
        1 | 2 => rng.i64(0..=i64::from(bits)),
        3 => 4 * rng.i64(-16..1024),
        4 => power,
        5 => power.wrapping_sub(1),
        6 => power.wrapping_neg(),
        7 => power.wrapping_add(rng.i64(-2..=2)),
        8 => (1i64 << (bits - 1)).wrapping_add(rng.i64(-2..=1)),
        9 => rng.i64(..) >> rng.u32(..64),
        10 => (rng.u64(..) >> rng.u32(..64)) as i64 & !0xff,
        11 => edge_float(bits, rng),
        12 | 13 => {
            // Halfway between two floats of some precision.
            let digits = rng.u32(1..=bits);
            let lost = digits.saturating_sub([11, 24, 24, 53][rng.usize(..4)]);
            near_tie((rng.u64(..) >> (64 - digits) | 1 << (digits - 1)) as i64, lost, rng)
        }
        _ => rng.i64(..),
    };
    sign_extend(value, bits)
}

/// `value` with its low `lost` bits at half of what they can hold, or a little off.
fn near_tie(value: i64, lost: u32, rng: &mut Rng) -> i64 {
    let Some(half) = lost.checked_sub(1) else { return value };
    let nudge = [0, rng.i64(-1..=1), rng.i64(..) >> (63 - rng.u32(..=half))][rng.usize(..3)];
    (value & -1 << lost | 1 << half).wrapping_add(nudge)
}

/// The bits of `value` as a float of `bits` bits.
pub fn float_bits(value: f64, bits: u32) -> i64 {
    Pure::FloatBits.apply(&[value.to_bits() as i64, bits.into()])
}

/// The bits of a float: zeros, denormals, halfway cases, extremes, infinities, NaNs and ordinary numbers.
pub fn edge_float(bits: u32, rng: &mut Rng) -> i64 {
    if !matches!(bits, 16 | 32 | 64) {
        return rng.i64(..);
    }
    let fraction_bits = tinsel_sim::fraction_bits(bits);
    let top = (1i64 << (bits - 1 - fraction_bits)) - 1;
    let exponent = match rng.u8(..13) {
        0 => 0,
        1 => top,
        2 => [1, 2, top - 1, top - 2][rng.usize(..4)],
        3 | 4 => rng.i64(0..=top),
        5 => (top / 2 + rng.i64(0..66)).min(top),
        // Powers of two with such exponents are denormal.
        6 if rng.u8(..3) == 0 => {
            return float_bits(-((top / 2) as f64) - rng.f64() * f64::from(fraction_bits), bits);
        }
        6 => return float_bits(f64::from(rng.i32(-9..=9)) / 2.0, bits),
        // Where integer types end, and where the error of a product is no longer a normal number.
        7 | 8 => (top / 2 + (8 << rng.u32(..5)) - rng.i64(0..=2)).min(top),
        9 => i64::from(fraction_bits) + rng.i64(0..6),
        _ => top / 2 + rng.i64(-8..8),
    };
    let all = (1i64 << fraction_bits) - 1;
    let fraction = match rng.u8(..8) {
        3 | 4 => {
            // Halfway between two narrower floats.
            let kept = [7, 10, 10, 23][rng.usize(..4)];
            near_tie(rng.i64(0..=all), fraction_bits.saturating_sub(kept), rng) & all
        }
        0 | 1 => [0, 0, 1, all][rng.usize(..4)],
        2 => rng.i64(0..=all) & -1 << rng.u32(..fraction_bits),
        _ => rng.i64(0..=all),
    };
    i64::from(rng.bool()) << (bits - 1) | exponent << fraction_bits | fraction
}

/// Which values a rule's inputs take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Range {
    /// Any bits.
    Any,
    /// Any bits, and mostly the edges of floats.
    Floats,
    /// Floats within ±π and not tiny: all that an approximation promises to handle.
    Moderate,
    /// Small halves, on which arithmetic is exact, so that it does not matter where it rounds.
    Exact,
}

/// A value of type `ty`.
pub fn random_value(tables: &Tables, ty: Ty, range: Range, rng: &mut Rng) -> Value {
    let (bits, mut value) = (ty.element_bits(), Value::default());
    for _ in 0..ty.lanes() {
        let number = match range {
            _ if ty.address_space().is_some() => address(tables, bits, rng),
            Range::Floats if rng.u8(..3) > 0 => edge_float(bits, rng),
            Range::Any | Range::Floats => edge_number(bits, rng),
            Range::Moderate => {
                // Errors grow with the angle, so many are near the end.
                let size = PI - (PI - 0.1) * rng.f64().powi(if rng.bool() { 1 } else { 4 });
                float_bits(size * if rng.u8(..4) == 0 { -1.0 } else { 1.0 }, bits)
            }
            Range::Exact => float_bits(f64::from(rng.i32(-9..=9)) / 2.0, bits),
        };
        let mut lane = Value::signed(bits, number);
        for at in (64..bits).step_by(64) {
            if rng.u8(..4) > 0 {
                lane = lane.with(at, &Value::signed((bits - at).min(64), edge_number(64, rng)));
            }
        }
        value.append(&lane);
    }
    value
}

/// A multiple of `step`, or the number before it, or either negated. Often it is about the greatest that fits.
pub fn near_multiple(step: u128, bits: u32, rng: &mut Rng) -> Option<u128> {
    let greatest = u128::MAX >> (128 - bits + rng.u32(..2));
    let limit = if rng.bool() { greatest } else { rng.u128(..=greatest) >> rng.u32(..bits) };
    let near = (limit.checked_div(step)? * step).wrapping_sub(rng.u128(..2));
    Some(if rng.u8(..4) == 0 { near.wrapping_neg() } else { near })
}

/// An address: mostly an aligned one, and often at an edge of the windows that the machine starts with.
fn address(tables: &Tables, bits: u32, rng: &mut Rng) -> i64 {
    let window = rng.choice(&tables.semantics.get().model.initial).map_or(0, |entry| entry.1);
    let address = match rng.u8(..4) {
        0 => window.wrapping_add(rng.i64(-4096..4096)),
        _ => edge_number(bits, rng),
    };
    address & -1 << [0, 2, 4, 6, 6][rng.usize(..5)]
}
