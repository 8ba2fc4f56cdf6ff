//! Floats as formulas. Classes and comparisons are exact. Of arithmetic a solver is told only that it is a
//! function, that sums and products commute, the sign of a converted integer, and that no NaN which it gives or takes has a payload that counts.

use super::term::{Kind, Term, mask};
use super::word::Formula;
use tinsel_engine::tables::Tables;
use tinsel_engine::tables::semantics::Primitive;
use tinsel_sim::{Domain, Step, Wave, Word, fraction_bits};

/// The fields of a float.
#[derive(Clone, Copy)]
struct Float {
    sign: Term,
    exponent: Term,
    fraction: Term,
}

/// The bits that every quiet NaN has.
fn quiet_nan(width: u32) -> Term {
    Term::constant(mask(width - 1) & !mask(fraction_bits(width) - 1), width)
}

impl Float {
    fn new(x: Term) -> Float {
        let at = fraction_bits(x.width());
        Float { sign: x.sign(), exponent: x.bits(at, x.width() - 1 - at), fraction: x.zext(at) }
    }

    fn is_extreme(self) -> Term {
        self.exponent.equals(self.exponent.like(u128::MAX))
    }

    fn is_nan(self) -> Term {
        self.is_extreme() & self.fraction.any()
    }

    fn is_normal(self) -> Term {
        self.exponent.any() & !self.is_extreme()
    }

    fn size(self) -> Term {
        self.fraction.then(self.exponent)
    }

    fn class(self) -> Term {
        let (is_whole, is_tiny, is_quiet) =
            (!self.fraction.any(), !self.exponent.any(), self.fraction.sign());
        let ranks = [is_tiny & is_whole, is_tiny & !is_whole, self.is_normal(), self.is_extreme() & is_whole];
        let nans = [self.is_nan() & !is_quiet, self.is_nan() & is_quiet];
        let negative = ranks.into_iter().rev().map(|rank| rank & self.sign);
        nans.into_iter()
            .chain(negative)
            .chain(ranks.map(|rank| rank & !self.sign))
            .fold(Term::default(), Term::then)
    }

    fn compare(self, other: Float) -> Term {
        let ordered = !(self.is_nan() | other.is_nan());
        let zeros = !(self.size().any() | other.size().any());
        let equal = zeros | self.size().equals(other.size()) & self.sign.equals(other.sign);
        let by_size = self.size().below(other.size()) ^ self.sign;
        let less = !equal & self.sign.equals(other.sign).choose(by_size, self.sign);
        (ordered & equal).then(ordered & !equal & !less).then(ordered & less).then(!ordered)
    }
}

/// What the interpreter makes of constants.
fn computed(tables: &Tables, step: &Step<Formula>) -> Option<Formula> {
    let inputs: Vec<Word> =
        step.inputs.iter().map(|input| input.known().map(Word::from)).collect::<Option<_>>()?;
    let Step { node, widths, lane, .. } = *step;
    let word = Word::compute(&mut Wave::new(tables, 1, 0), &Step { node, inputs: &inputs, widths, lane });
    let [bits, undefined] = [word.bits, word.undefined].map(|part| Term::constant(part, node.bits));
    let payload = Term::named(0, node.bits, false);
    Some(Formula { undefined, ..(bits & !undefined | payload & undefined).into() })
}

/// A float primitive.
pub fn apply(tables: &Tables, mut primitive: Primitive, step: &Step<Formula>) -> Formula {
    use Primitive::*;
    let (inputs, size) = (step.inputs, step.node.bits);
    if primitive == Approximate {
        let (exact, error) = (inputs[0], inputs[1].bits.zext(64).then(inputs[2].bits.zext(64)));
        let near =
            Formula::from(Term::raw(Kind::Call(primitive), size, &[exact.bits, error])).doubting(inputs);
        return Formula::select((Float::new(exact.bits).is_normal() & error.any()).into(), near, exact);
    }
    if let Some(word) = computed(tables, step) {
        return word;
    }
    let floats = match primitive {
        ToFloat => 0,
        ToInteger => 1,
        _ => inputs.len().min(3),
    };
    let (mut doubts, mut arguments) = (inputs.to_vec(), inputs.iter().map(|it| it.bits).collect::<Vec<_>>());
    if primitive == Fsub {
        (primitive, arguments[1]) = (Fadd, arguments[1] ^ arguments[1].like(1 << (size - 1)));
    }
    for (doubt, argument) in doubts.iter_mut().zip(&mut arguments).take(floats) {
        let quiet = quiet_nan(argument.width());
        let is_quiet = (doubt.bits & !doubt.undefined & quiet).equals(quiet);
        doubt.undefined = is_quiet.choose(quiet.like(0), doubt.undefined);
        *argument = Float::new(*argument).is_nan().choose(quiet, *argument);
    }
    if matches!(primitive, Fadd | Fmul | Fma) {
        let (a, b) = (arguments[0].min(arguments[1]), arguments[0].max(arguments[1]));
        (arguments[0], arguments[1]) = (a.below(b).choose(a, b), a.below(b).choose(b, a));
    }
    if primitive == Fma {
        arguments[3] = arguments[3].sext(arguments[3].width().max(64));
    }
    let changes_nothing = primitive == Fconvert && arguments[0].width() == size;
    let call =
        || if changes_nothing { inputs[0].bits } else { Term::raw(Kind::Call(primitive), size, &arguments) };
    let result = match primitive {
        Fclass => Float::new(inputs[0].bits).class().into(),
        Fcompare => Float::new(inputs[0].bits).compare(Float::new(inputs[1].bits)).into(),
        Fexponent | ToInteger => call().into(),
        ToFloat => call().zext(size - 1).then(arguments[1] & arguments[0].sign()).into(),
        _ => {
            let (is_nan, quiet) = (Float::new(call()).is_nan(), quiet_nan(size));
            let bits = is_nan.choose(call() | quiet, call());
            Formula { undefined: is_nan.choose(!quiet, quiet.like(0)), ..bits.into() }
        }
    };
    result.doubting(&doubts)
}
