//! Moving floats to and from the doubles that LLVM's text writes them as. NaNs keep their bits.

use half::{bf16, f16};

const DOUBLE_FRACTION: u32 = 52;

/// The kinds of float that targets compute with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum FloatFormat {
    Half,
    BFloat,
    Single,
    Double,
}

impl FloatFormat {
    /// The size of a value.
    pub fn bits(self) -> u32 {
        match self {
            FloatFormat::Half | FloatFormat::BFloat => 16,
            FloatFormat::Single => 32,
            FloatFormat::Double => 64,
        }
    }

    pub(crate) fn fraction_bits(self) -> u32 {
        match self {
            FloatFormat::Half => 10,
            FloatFormat::BFloat => 7,
            FloatFormat::Single => 23,
            FloatFormat::Double => DOUBLE_FRACTION,
        }
    }

    /// The NaN of format `to` that has the sign and the leading fraction bits of this format's `nan`.
    fn move_nan(self, nan: u64, to: FloatFormat) -> u64 {
        let fraction = nan << (64 - self.fraction_bits()) >> (64 - to.fraction_bits());
        let exponent = (1 << (to.bits() - 1)) - (1 << to.fraction_bits());
        (nan >> (self.bits() - 1) & 1) << (to.bits() - 1) | exponent | fraction
    }

    /// The bits of the nearest value in this format, given those of a double.
    pub fn narrow(self, double: u64) -> u64 {
        let value = f64::from_bits(double);
        match self {
            _ if value.is_nan() => FloatFormat::Double.move_nan(double, self),
            FloatFormat::Half => f16::from_f64(value).to_bits().into(),
            FloatFormat::BFloat => bf16::from_f64(value).to_bits().into(),
            FloatFormat::Single => (value as f32).to_bits().into(),
            FloatFormat::Double => double,
        }
    }

    /// The bits of the equal double, given those of a value in this format.
    pub fn widen(self, bits: u64) -> u64 {
        let value = match self {
            FloatFormat::Half => f16::from_bits(bits as u16).to_f64(),
            FloatFormat::BFloat => bf16::from_bits(bits as u16).to_f64(),
            FloatFormat::Single => f32::from_bits(bits as u32).into(),
            FloatFormat::Double => return bits,
        };
        if value.is_nan() { self.move_nan(bits, FloatFormat::Double) } else { value.to_bits() }
    }
}
