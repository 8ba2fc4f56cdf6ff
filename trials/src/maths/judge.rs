//! Whether a result is near enough to the reference.

use super::case::Case;
use super::functions::{Bound, Shape};
use crate::numbers::{float_value, fraction_bits};
use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert};

/// A result that is out of bounds.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub arguments: [f64; 3],
    /// Whether it is the result that goes through a pointer.
    pub is_second: bool,
    pub found: f64,
    /// The true value, correctly rounded.
    pub expected: f64,
    /// Infinite for a wrong integer, NaN, infinity or sign of zero.
    pub ulps: f64,
}

fn convert<From: FloatConvert<To>, To: Float>(value: From) -> To {
    value.convert(&mut false).value
}

fn rounded(value: Quad, bits: u32) -> f64 {
    let pattern = match bits {
        16 => convert::<_, Half>(value).to_bits(),
        32 => convert::<_, Single>(value).to_bits(),
        _ => convert::<_, Double>(value).to_bits(),
    };
    float_value(pattern as u64, bits)
}

/// The error of `found` in units in the last place, which are at least those of `2^least`.
fn ulps(found: f64, exact: Quad, bits: u32, least: i32) -> f64 {
    let nearest = rounded(exact, bits);
    if found.to_bits() == nearest.to_bits() || found.is_nan() && nearest.is_nan() {
        return 0.0;
    }
    if found.is_nan() || !exact.is_finite() || exact.is_zero() && found == 0.0 {
        return f64::INFINITY;
    }
    // An overflow counts as the next power of two.
    let greatest = (1 << (bits - fraction_bits(bits) - 2)) - 1;
    let wide = |value: f64| convert::<_, Quad>(Double::from_bits(value.to_bits().into()));
    let found = if found.is_finite() { wide(found) } else { wide(found.signum()).scalbn(greatest + 1) };
    let exponent = if exact.is_zero() { i32::MIN } else { exact.ilogb() }.max(least).max(1 - greatest);
    rounded((found - exact).value.abs().scalbn(fraction_bits(bits) as i32 - exponent), 64)
}

/// What is wrong with the two `results` of `case`, if anything.
pub fn judge(case: &Case, arguments: [f64; 3], results: [u64; 2], reference: [Quad; 2]) -> Option<Miss> {
    let (bits, shape) = (case.bits, case.function.shape);
    let float = |index: usize, exact: Quad| {
        let (found, expected) = (float_value(results[index], bits), rounded(exact, bits));
        let (limit, least) = match case.bound {
            Bound::Exact | Bound::Either => (0, i32::MIN),
            Bound::Ulps(limit) => (limit, i32::MIN),
            Bound::Loose(limit) => (limit, 0),
        };
        let ulps = ulps(found, exact, bits, least);
        let is_wrong = ulps > limit.into()
            || limit == 0 && ulps == 0.0 && !found.is_nan() && found.to_bits() != expected.to_bits();
        is_wrong.then_some(Miss { arguments, is_second: index == 1, found, expected, ulps })
    };
    let integer = |index: usize| {
        let (found, expected) = (f64::from(results[index] as i32), rounded(reference[index], 64));
        // `remquo` may give more bits of the quotient than it must.
        let compared = if shape == Shape::AlsoInt(2) { found % 128.0 } else { found };
        let miss = Miss { arguments, is_second: index == 1, found, expected, ulps: f64::INFINITY };
        (compared != expected && !expected.is_nan()).then_some(miss)
    };
    match (shape, case.bound) {
        (Shape::ToInt, _) => integer(0),
        (Shape::AlsoInt(_), _) => float(0, reference[0]).or_else(|| integer(1)),
        (Shape::AlsoFloat, _) => float(0, reference[0]).or_else(|| float(1, reference[1])),
        (_, Bound::Either) => float(0, reference[1]).and(float(0, reference[0])),
        _ => float(0, reference[0]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_in_units_of_the_true_values_last_place() {
        let (tiny, largest) = (2f64.powi(-149), f64::from(f32::MAX));
        let cases = [
            (1.0 + 3.0 * 2f64.powi(-23), 1.0, 32, 3.0),
            (1.0 - 2f64.powi(-24), 1.0, 32, 0.5),
            (1.0, 1.0 + 2f64.powi(-12), 16, 0.0),
            (0.0, 5.0 * tiny, 32, 5.0),
            (f64::INFINITY, largest, 32, 1.0),
            (f64::INFINITY, 1e300, 32, 0.0),
            (largest, f64::INFINITY, 32, f64::INFINITY),
            (0.0, -0.0, 64, f64::INFINITY),
            (f64::NAN, 1.0, 64, f64::INFINITY),
            (1.0, f64::NAN, 64, f64::INFINITY),
        ];
        for (found, exact, bits, expected) in cases {
            let wide = convert(Double::from_bits(exact.to_bits().into()));
            assert_eq!(ulps(found, wide, bits, i32::MIN), expected, "{found} for {exact}");
        }
    }
}
