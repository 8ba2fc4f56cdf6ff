//! The maths functions of OpenCL C, and how near each must come.

/// What a function takes and gives. `x`, `y` and `z` are floats, and `n` is an `int`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Floats, to a float.
    Floats(usize),
    /// `x` and `n`, to a float.
    WithInt,
    /// `x`, to an `int`.
    ToInt,
    /// An unsigned integer of the float's size, to a float.
    FromBits,
    /// `x`, to a float, and to another through a pointer.
    AlsoFloat,
    /// Floats, to a float, and to an `int` through a pointer.
    AlsoInt(usize),
}

/// How far a result may be from the true value.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    /// It is correctly rounded.
    Exact,
    /// In units in the last place.
    Ulps(u32),
    /// In those units, but of 1.0 for less. This is our own bound, where OpenCL gives none.
    Loose(u32),
    /// It is either of the reference's two results.
    Either,
}

#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub name: &'static str,
    pub shape: Shape,
    /// For each size that it has.
    pub bounds: [(u32, Option<Bound>); 3],
    pub domain: Domain,
}

/// The least and greatest magnitude of the inputs for which a function promises anything.
pub type Domain = Option<(f64, f64)>;

use Bound::{Either, Exact, Loose, Ulps};
use Shape::{AlsoFloat, AlsoInt, Floats, FromBits, ToInt, WithInt};

/// Names, their shape, and their bounds for `half`, `float` and `double`.
const OF_EVERY_SIZE: &[(&str, Shape, [Bound; 3])] = &[
    ("ceil fabs floor logb rint round trunc", Floats(1), [Exact; 3]),
    ("copysign fdim fmod nextafter remainder", Floats(2), [Exact; 3]),
    ("fmax fmin maxmag minmag", Floats(2), [Either; 3]),
    ("fma", Floats(3), [Exact; 3]),
    ("mad", Floats(3), [Either; 3]),
    ("ldexp", WithInt, [Exact; 3]),
    ("ilogb", ToInt, [Exact; 3]),
    ("nan", FromBits, [Exact; 3]),
    ("fract modf", AlsoFloat, [Exact; 3]),
    ("frexp", AlsoInt(1), [Exact; 3]),
    ("remquo", AlsoInt(2), [Exact; 3]),
    ("sqrt", Floats(1), [Exact, Ulps(3), Exact]),
    ("rsqrt", Floats(1), [Ulps(1), Ulps(2), Ulps(2)]),
    ("cbrt log1p", Floats(1), ulps(2, 2)),
    ("exp exp2 exp10 expm1 log log2 log10", Floats(1), ulps(2, 3)),
    ("acos acosh asin asinh cos cosh cospi sin sinh sinpi", Floats(1), ulps(2, 4)),
    ("sincos", AlsoFloat, ulps(2, 4)),
    ("hypot", Floats(2), ulps(2, 4)),
    ("acospi asinpi atan atanh atanpi tan tanh", Floats(1), ulps(2, 5)),
    ("tanpi", Floats(1), ulps(2, 6)),
    ("atan2 atan2pi", Floats(2), ulps(2, 6)),
    ("erf erfc tgamma", Floats(1), ulps(4, 16)),
    ("pow powr", Floats(2), ulps(4, 16)),
    ("pown rootn", WithInt, ulps(4, 16)),
    ("lgamma", Floats(1), [Loose(4), Loose(64), Loose(64)]),
    ("lgamma_r", AlsoInt(1), [Loose(4), Loose(64), Loose(64)]),
];

/// Those for `float` alone, with their domains.
const QUICK: &[(&str, Shape, Bound, Domain)] = &[
    ("half_cos half_sin half_tan", Floats(1), Ulps(8192), Some((0.0, 65536.0))),
    ("half_exp half_exp2 half_exp10 half_log half_log2 half_log10", Floats(1), Ulps(8192), None),
    ("half_recip half_rsqrt half_sqrt", Floats(1), Ulps(8192), None),
    ("half_divide half_powr", Floats(2), Ulps(8192), None),
    ("native_cos native_sin", Floats(1), Loose(64), Some((0.0, 8.0))),
    ("native_tan", Floats(1), Loose(64), Some((0.0, 1.5))),
    ("native_exp native_exp2 native_exp10", Floats(1), Loose(64), Some((0.0, 8.0))),
    (
        "native_log native_log2 native_log10 native_recip native_rsqrt native_sqrt",
        Floats(1),
        Loose(64),
        Some((1e-30, 1e30)),
    ),
    ("native_divide", Floats(2), Loose(64), Some((1e-15, 1e15))),
    ("native_powr", Floats(2), Loose(64), Some((0.125, 8.0))),
];

const fn ulps(half: u32, wider: u32) -> [Bound; 3] {
    [Ulps(half), Ulps(wider), Ulps(wider)]
}

pub fn all() -> impl Iterator<Item = Function> {
    let full = OF_EVERY_SIZE.iter().map(|&(names, shape, bounds)| (names, shape, bounds.map(Some), None));
    let quick =
        QUICK.iter().map(|&(names, shape, bound, domain)| (names, shape, [None, Some(bound), None], domain));
    full.chain(quick).flat_map(|(names, shape, [half, float, double], domain)| {
        let bounds = [(16, half), (32, float), (64, double)];
        names.split(' ').map(move |name| Function { name, shape, bounds, domain })
    })
}
