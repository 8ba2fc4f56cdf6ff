//! The operators and built-in functions of rules, on formulas of 64 bits.

use super::pattern::number;
use super::term::{Kind, Term};
use super::word::Formula;
use tinsel_engine::tables::{BinaryOp, Pure};

pub fn binary(op: BinaryOp, a: Term, b: Term) -> Term {
    Formula::from(a).binary(op, b.into()).bits.zext(64)
}

/// `function` of `arguments`, unless it can be worked out only for constants.
pub fn pure(function: Pure, arguments: &[Term]) -> Option<Term> {
    let known: Option<Vec<i64>> = arguments.iter().map(|term| Some(term.value()? as i64)).collect();
    if let Some(values) = known {
        return Some(number(function.apply(&values)));
    }
    let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
    // How many of the 64 bits are above the size `b`.
    let spare = || b.sign().choose(number(64), number(64).below(b).choose(number(0), number(64) - b));
    let extended = |kind: Kind| a.shift(Kind::Shl, spare()).shift(kind, spare());
    Some(match function {
        Pure::Log2 => number(63) - a.count_zeros(true).zext(64),
        Pure::TrailingZeros => a.count_zeros(false).zext(64),
        Pure::CountOnes => a.count_ones().zext(64),
        Pure::Unsigned => extended(Kind::Lshr),
        Pure::Signed => extended(Kind::Ashr),
        Pure::Below => a.below(b).zext(64),
        Pure::Reciprocal => {
            let power = Term::constant(1, 128).shift(Kind::Shl, a.sign().choose(number(0), a));
            let floor = (power - power.like(1)).divide(Kind::Udiv, b.zext(128)).zext(64);
            b.any().choose(floor + number(1), number(0))
        }
        Pure::DoubleBits => match b.value()? {
            16 => widened(a, 5, 10),
            32 => widened(a, 8, 23),
            _ => a,
        },
        _ => return None,
    })
}

/// The 64-bit float that equals `x`, which has fields of these sizes. A NaN becomes quiet.
fn widened(x: Term, exponent_bits: u32, fraction_bits: u32) -> Term {
    let (fraction, exponent) = (x.zext(fraction_bits), x.bits(fraction_bits, exponent_bits));
    let (long, rebias) =
        (Term::constant(0, 52 - fraction_bits).then(fraction), 1024 - (1 << (exponent_bits - 1)));
    let zeros = fraction.count_zeros(true).zext(11);
    let denormal = long.shift(Kind::Shl, zeros + zeros.like(1)).then(zeros.like(rebias) - zeros);
    let extreme = (long | fraction.any().choose(long.like(1 << 51), long.like(0))).then(zeros.like(0x7ff));
    let normal = long.then(exponent.zext(11) + zeros.like(rebias));
    let tiny = fraction.any().choose(denormal, denormal.like(0));
    let size = exponent.any().choose((!exponent).any().choose(normal, extreme), tiny);
    size.then(x.bit(exponent_bits + fraction_bits))
}
