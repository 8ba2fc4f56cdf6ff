//! The types of a random kernel's values.

use fastrand::Rng;
use std::fmt;

/// An integer or a float, or with more than one lane a vector of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub is_float: bool,
    pub bits: u32,
    pub lanes: u32,
}

pub const BOOL: Ty = Ty::int(1);
pub const WORD: Ty = Ty::int(32);

impl Ty {
    pub const fn int(bits: u32) -> Ty {
        Ty { is_float: false, bits, lanes: 1 }
    }

    pub const fn float(bits: u32) -> Ty {
        Ty { is_float: true, bits, lanes: 1 }
    }

    pub fn random_scalar(rng: &mut Rng) -> Ty {
        let mut one_of = |widths: &[u32]| widths[rng.usize(..widths.len())];
        match one_of(&[0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2]) {
            0 => Ty::int(one_of(&[1, 8, 8, 16, 16, 16, 32, 32, 32, 64, 64, 64, 64, 128])),
            1 => Ty::float(one_of(&[16, 32, 64])),
            _ => Ty::int(one_of(&[2, 4, 7, 13, 17, 24, 31, 33, 40, 48, 63, 65, 96])),
        }
    }

    pub fn random(rng: &mut Rng) -> Ty {
        let scalar = Ty::random_scalar(rng);
        if rng.u8(..4) > 0 || !scalar.suits_vectors() {
            return scalar;
        }
        scalar.times([2, 2, 2, 3, 4, 4, 8][rng.usize(..if scalar.bits <= 16 { 7 } else { 5 })])
    }

    pub fn suits_vectors(self) -> bool {
        [1, 8, 16, 32, 64].contains(&self.bits)
    }

    pub fn times(self, lanes: u32) -> Ty {
        Ty { lanes, ..self }
    }

    pub fn element(self) -> Ty {
        self.times(1)
    }

    /// Integers of `bits` bits, in as many lanes.
    pub fn with_ints(self, bits: u32) -> Ty {
        Ty::int(bits).times(self.lanes)
    }

    pub fn size(self) -> u32 {
        self.bits * self.lanes
    }

    /// The type that holds it in memory with no padding, whose bits would be unspecified.
    pub fn stored(self) -> Ty {
        Ty { bits: self.bits.next_multiple_of(8), ..self }
    }

    /// The constant with the low bits of `bits` in each lane.
    pub fn constant(self, bits: u128) -> String {
        let (element, bits) = (self.element(), bits & u128::MAX >> (128 - self.bits));
        let scalar = match self.is_float {
            true => format!("bitcast (i{} {bits} to {element})", self.bits),
            false => bits.to_string(),
        };
        if self.lanes == 1 { scalar } else { format!("splat ({element} {scalar})") }
    }

    /// The float nearest to `value`, in each lane.
    pub fn number(self, value: f64) -> String {
        self.constant(crate::numbers::float_bits(value, self.bits).into())
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.lanes, self.is_float, self.bits) {
            (1, false, bits) => write!(out, "i{bits}"),
            (1, true, 16) => out.write_str("half"),
            (1, true, 32) => out.write_str("float"),
            (1, true, _) => out.write_str("double"),
            (lanes, ..) => write!(out, "<{lanes} x {}>", self.element()),
        }
    }
}
