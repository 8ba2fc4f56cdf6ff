//! Operations on 32-bit words: on one, for the wave, or on a row of lanes.
//!
//! Each is written once and has no branch that depends on a lane, so that rustc vectorizes its loop.

use crate::float::{self, from_half, from_single, to_half};

/// How many lanes a [`Row`] has. A wider wave takes several rows for a word.
pub(super) const ROW_LANES: usize = 32;

/// One word in each of some lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(align(64))]
pub(super) struct Row(pub [u32; ROW_LANES]);

impl Row {
    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Row {
        let mut row = Row([0; ROW_LANES]);
        for lane in 0..ROW_LANES {
            row.0[lane] = word(lane);
        }
        row
    }
}

#[inline(always)]
pub(super) fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline(always)]
fn single(bits: u32) -> f32 {
    f32::from_bits(bits)
}

#[inline(always)]
fn double(low: u32, high: u32) -> f64 {
    f64::from_bits(pair(low, high))
}

macro_rules! word_operations {
    (|$a:ident, $b:ident, $c:ident| $($(#[$doc:meta])* $name:ident => $value:expr,)*) => {
        /// A function of up to three words. A condition is 0 or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum WordOp { $($(#[$doc])* $name),* }

        #[allow(unused_variables)]
        impl WordOp {
            #[inline(always)]
            pub fn on_words(self, $a: u32, $b: u32, $c: u32) -> u32 {
                match self { $(WordOp::$name => $value),* }
            }

            #[inline(always)]
            pub fn on_rows(self, rows: &mut [Row], to: usize, inputs: [usize; 3]) {
                match self {
                    $(WordOp::$name => {
                        let (first, second, third) = (&rows[inputs[0]], &rows[inputs[1]], &rows[inputs[2]]);
                        rows[to] = Row::from_fn(#[inline(always)] |lane| {
                            let ($a, $b, $c) = (first.0[lane], second.0[lane], third.0[lane]);
                            $value
                        });
                    })*
                }
            }
        }
    };
}

word_operations! { |a, b, c|
    Add => a.wrapping_add(b),
    Sub => a.wrapping_sub(b),
    Mul => a.wrapping_mul(b),
    MulHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
    Udiv => a.checked_div(b).unwrap_or(0),
    Urem => a.checked_rem(b).unwrap_or(0),
    And => a & b,
    Or => a | b,
    Xor => a ^ b,
    Shl => a.unbounded_shl(b),
    Lshr => a.unbounded_shr(b),
    Ashr => (a as i32 >> b.min(31)) as u32,
    /// The one word of a shifted pair that depends on both of its words.
    ShlHigh => (pair(a, b).unbounded_shl(c) >> 32) as u32,
    LshrLow => pair(a, b).unbounded_shr(c) as u32,
    AshrLow => (pair(a, b) as i64 >> c.min(63)) as u32,
    Eq => (a == b).into(),
    Below => (a < b).into(),
    Less => ((a as i32) < b as i32).into(),
    Select => if a != 0 { b } else { c },
    CountOnes => a.count_ones(),
    LeadingZeros => a.leading_zeros(),
    TrailingZeros => a.trailing_zeros(),

    Fadd => from_single(single(a) + single(b)),
    Fsub => from_single(single(a) - single(b)),
    Fmul => from_single(single(a) * single(b)),
    Fdiv => from_single(single(a) / single(b)),
    Fma => from_single(single(a).mul_add(single(b), single(c))),
    Fsqrt => from_single(single(a).sqrt()),
    Ffloor => from_single(single(a).floor()),
    Ftrunc => from_single(single(a).trunc()),
    Frint => from_single(single(a).round_ties_even()),
    Fcompare => float::compare(single(a), single(b)),
    Fclass => float::class(a, false, 32),
    FromSigned => (a as i32 as f32).to_bits(),
    FromUnsigned => (a as f32).to_bits(),
    ToSigned => single(a) as i32 as u32,
    ToUnsigned => single(a) as u32,

    FromHalf => from_single(from_half(a)),
    ToHalf => to_half(single(a)),
    /// On halves that have been widened. A double holds enough of the sum to round it once.
    FmaToHalf => float::double_to_half(f64::from(single(a)) * f64::from(single(b)) + f64::from(single(c))),
    HalfClass => float::class(a, false, 16),

    FromDouble => from_single(double(a, b) as f32),
    ToDoubleLow => float::from_double(single(a).into()) as u32,
    ToDoubleHigh => (float::from_double(single(a).into()) >> 32) as u32,
    DoubleClass => float::class(b, a != 0, 64),
}

/// A function of up to three doubles, each a pair of words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum DoubleOp {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
    Compare,
}

impl DoubleOp {
    #[inline(always)]
    pub fn on_rows(self, inputs: [&Row; 6]) -> [Row; 2] {
        #[inline(always)]
        fn each(inputs: [&Row; 6], apply: impl Fn(f64, f64, f64) -> u64) -> [Row; 2] {
            let mut result = [Row([0; ROW_LANES]); 2];
            for lane in 0..ROW_LANES {
                let input = |index: usize| double(inputs[2 * index].0[lane], inputs[2 * index + 1].0[lane]);
                let bits = apply(input(0), input(1), input(2));
                (result[0].0[lane], result[1].0[lane]) = (bits as u32, (bits >> 32) as u32);
            }
            result
        }
        match self {
            DoubleOp::Add => each(inputs, |a, b, _| float::from_double(a + b)),
            DoubleOp::Sub => each(inputs, |a, b, _| float::from_double(a - b)),
            DoubleOp::Mul => each(inputs, |a, b, _| float::from_double(a * b)),
            DoubleOp::Div => each(inputs, |a, b, _| float::from_double(a / b)),
            DoubleOp::Fma => each(inputs, |a, b, c| float::from_double(a.mul_add(b, c))),
            DoubleOp::Compare => each(inputs, |a, b, _| float::compare(a, b).into()),
        }
    }
}
