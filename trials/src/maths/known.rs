//! Where libclc 22 itself is out of bounds. `docs/trials.md` has a case of each.

use super::case::Case;
use super::judge::Miss;

/// Functions, their sizes, and the misses that are libclc's.
type Fault = (&'static str, &'static [u32], fn(&Miss) -> bool);

const FAULTS: &[Fault] = &[
    // These flush denormal floats, as OpenCL lets a device do that does not claim to have them.
    ("fma fmod remainder remquo half_recip half_rsqrt half_sqrt half_divide half_powr", &[32], |miss| {
        miss.arguments.into_iter().any(is_denormal) || is_flushed(miss)
    }),
    ("exp exp2 exp10 erfc pow pown powr rootn half_exp half_exp2 half_exp10", &[32], is_flushed),
    // These give a zero the wrong sign.
    ("asin asinpi atan atanpi erf expm1 sin sincos tan", &[64], has_other_zero),
    ("cospi sinpi tanpi fract", &[16, 32, 64], has_other_zero),
    ("fma", &[32], has_other_zero),
    // These give a NaN for the largest double and some divisors.
    ("fmod remainder remquo", &[64], |miss| miss.arguments[0].abs() == f64::MAX && miss.found.is_nan()),
    // It flushes the least normal results too.
    ("rootn", &[32], |miss| miss.found == 0.0 && miss.expected.abs() < 2.0 * f64::from(f32::MIN_POSITIVE)),
    // With a huge exponent, these give infinity for zero or a NaN for infinity.
    ("pow powr", &[64], |miss| miss.arguments[1].abs() > 1e18),
    // It is `exp(lgamma(x))`, which multiplies the logarithm's error by its size.
    ("tgamma", &[32], |miss| miss.ulps < 256.0),
    ("tgamma", &[64], |miss| miss.ulps < 4096.0),
    // Its infinity next to -0 has the wrong sign, and it gives one for negative inputs whose reflection overflows.
    ("tgamma", &[16, 32, 64], |miss| {
        let x = miss.arguments[0];
        miss.found.is_infinite()
            && (x < -34.0 || x.is_sign_negative() && x > -3e-39 && miss.expected == -miss.found)
    }),
    // These give infinity for tiny negative inputs, and keep the sign of minus infinity.
    ("lgamma lgamma_r", &[16, 32], |miss| {
        let x = miss.arguments[0];
        miss.found.is_infinite() && (x == f64::NEG_INFINITY || (-1e-19..0.0).contains(&x))
    }),
];

fn is_denormal(x: f64) -> bool {
    x != 0.0 && x.abs() < f32::MIN_POSITIVE.into()
}

fn is_flushed(miss: &Miss) -> bool {
    miss.found == 0.0 && miss.expected != 0.0 && miss.expected.abs() <= f32::MIN_POSITIVE.into()
}

fn has_other_zero(miss: &Miss) -> bool {
    miss.found == 0.0 && miss.expected == 0.0
}

/// Whether `miss` is a known fault of libclc.
pub fn excuses(case: &Case, miss: &Miss) -> bool {
    FAULTS.iter().any(|(names, sizes, is_it)| {
        names.split(' ').any(|name| name == case.function.name) && sizes.contains(&case.bits) && is_it(miss)
    })
}
