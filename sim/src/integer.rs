//! The operators and the integer primitives, with how doubt about inputs carries into results.

use crate::value::{Word, mask};
use tinsel_tables::BinaryOp;
use tinsel_tables::semantics::Primitive;

pub(crate) fn signed(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)) as i128 >> (128 - width)
}

/// A result that depends on every bit of `inputs`.
pub(crate) fn spread(bits: u128, inputs: &[Word]) -> Word {
    let all_if = |any: bool| if any { u128::MAX } else { 0 };
    Word {
        bits,
        undefined: all_if(inputs.iter().any(|input| input.undefined != 0)),
        poison: all_if(inputs.iter().any(|input| input.poison != 0)),
    }
}

pub(crate) fn select(condition: Word, then: Word, otherwise: Word) -> Word {
    let mut chosen = if condition.bits != 0 { then } else { otherwise };
    if condition.undefined != 0 {
        chosen.undefined |= (then.bits ^ otherwise.bits) | then.unsure() | otherwise.unsure();
    }
    chosen.poison |= spread(0, &[condition]).poison;
    chosen
}

fn shift(x: Word, amount: Word, by: impl Fn(u128, u32) -> u128) -> Word {
    let count = u32::try_from(amount.bits).unwrap_or(u32::MAX);
    let (moved, doubt) = (x.map(|each| by(each, count)), spread(0, &[amount]));
    moved.below(doubt, 0)
}

/// `a op b`, on inputs of `width` bits. The caller cuts the result to size.
pub(crate) fn binary(op: BinaryOp, a: Word, b: Word, width: u32) -> Word {
    use BinaryOp::*;
    let (x, y) = (a.bits, b.bits);
    let (undefined, poison) = (a.undefined | b.undefined, a.poison | b.poison);
    let whole = |bits: u128| spread(bits, &[a, b]);
    // Carries only move up.
    let carrying = |bits: u128| Word { undefined: undefined | undefined.wrapping_neg(), ..whole(bits) };
    let order = || signed(x, width).cmp(&signed(y, width));
    match op {
        Add => carrying(x.wrapping_add(y)),
        Sub => carrying(x.wrapping_sub(y)),
        Mul => carrying(x.wrapping_mul(y)),
        Div | Rem if y == 0 => whole(0),
        Div => whole(signed(x, width).wrapping_div(signed(y, width)) as u128),
        Rem => whole(signed(x, width).wrapping_rem(signed(y, width)) as u128),
        And => Word { bits: x & y, undefined: undefined & (x | a.undefined) & (y | b.undefined), poison },
        Or => Word { bits: x | y, undefined: undefined & (!x | a.undefined) & (!y | b.undefined), poison },
        Xor => Word { bits: x ^ y, undefined, poison },
        Shl => shift(a, b, u128::unbounded_shl),
        Shr => shift(a, b, |each, count| signed(each, width).unbounded_shr(count) as u128),
        Eq | Ne if (x ^ y) & !undefined != 0 => Word { undefined: 0, ..whole((op == Ne).into()) },
        Eq => whole((x == y).into()),
        Ne => whole((x != y).into()),
        Lt => whole(order().is_lt().into()),
        Le => whole(order().is_le().into()),
        Gt => whole(order().is_gt().into()),
        Ge => whole(order().is_ge().into()),
    }
}

/// `primitive` on inputs whose first has `width` bits, if it is one of those on integers.
pub(crate) fn apply(primitive: Primitive, inputs: &[Word], width: u32) -> Option<Word> {
    let (x, y) = (inputs.first()?.bits, inputs.last()?.bits);
    let bits = match primitive {
        Primitive::Freeze => return Some(inputs[0].frozen()),
        Primitive::Lshr => return Some(shift(inputs[0], inputs[1], u128::unbounded_shr)),
        Primitive::Below => (x < y).into(),
        Primitive::Udiv => x.checked_div(y).unwrap_or(0),
        Primitive::Urem => x.checked_rem(y).unwrap_or(0),
        Primitive::CountOnes => x.count_ones().into(),
        Primitive::LeadingZeros => (x.leading_zeros() - (128 - width)).into(),
        Primitive::TrailingZeros => (x | !mask(width)).trailing_zeros().into(),
        _ => return None,
    };
    Some(spread(bits, inputs))
}
