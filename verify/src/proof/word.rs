//! The interpreter's words as formulas. Undefined and poison bits spread here just as they do when code runs.

use super::float;
use super::term::{Kind, Term};
use super::trace::Trace;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use tinsel_engine::tables::BinaryOp;
use tinsel_engine::tables::semantics::{MAX_NODE_BITS, Op, Primitive};
use tinsel_sim::{Bits, Domain, Fault, Flow, Given, Step, Wave};

/// A stack object lies below 2 to this.
const STACK_BITS: u32 = 30;

/// What a [`tinsel_sim::Word`] is, for all values of some variables at once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Formula {
    pub bits: Term,
    pub undefined: Term,
    pub poison: Term,
}

impl From<Term> for Formula {
    fn from(bits: Term) -> Formula {
        Formula { bits, undefined: bits.like(0), poison: bits.like(0) }
    }
}

impl From<u128> for Formula {
    fn from(bits: u128) -> Formula {
        Term::constant(bits, MAX_NODE_BITS).into()
    }
}

/// The words of `value`, and of `other` cut to that size.
pub fn side_by_side<'a>(
    value: &'a Bits<Formula>,
    other: &'a Bits<Formula>,
) -> impl Iterator<Item = (Formula, Formula)> + 'a {
    (0..value.width()).step_by(MAX_NODE_BITS as usize).map(|at| {
        let size = (value.width() - at).min(MAX_NODE_BITS);
        (value.word(at, size), other.word(at, size))
    })
}

impl Formula {
    pub fn unsure(self) -> Term {
        self.undefined | self.poison
    }

    /// Whether it may replace `source`.
    pub fn refines(self, source: Formula) -> Term {
        !((self.poison & !source.poison).any() | ((self.bits ^ source.bits) & !source.unsure()).any())
    }

    /// What it is where `condition` holds, or something that is the same there.
    pub fn assuming(self, condition: Term) -> Formula {
        self.map(|each| each.assuming(condition, 8))
    }

    fn map(self, change: impl Fn(Term) -> Term) -> Formula {
        Formula { bits: change(self.bits), undefined: change(self.undefined), poison: change(self.poison) }
    }

    /// The same, but in doubt throughout if any of `inputs` is anywhere.
    pub fn doubting(self, inputs: &[Formula]) -> Formula {
        let all = |part: Term| part.any().fill(self.bits.width());
        inputs.iter().fold(self, |word, input| Formula {
            bits: word.bits,
            undefined: word.undefined | all(input.undefined),
            poison: word.poison | all(input.poison),
        })
    }

    fn shifted(self, kind: Kind, amount: Formula) -> Formula {
        self.map(|each| each.shift(kind, amount.bits)).doubting(&[amount])
    }

    /// `self op other`.
    pub fn binary(self, op: BinaryOp, other: Formula) -> Formula {
        use BinaryOp::*;
        if matches!(op, Shl | Shr) {
            return self.shifted(if op == Shl { Kind::Shl } else { Kind::Ashr }, other);
        }
        let (x, y) = (self.bits, other.bits);
        let (undefined, poison) = (self.undefined | other.undefined, self.poison | other.poison);
        let whole = |bits: Term| Formula::from(bits).doubting(&[self, other]);
        let carrying = |bits: Term| Formula { undefined: undefined | -undefined, ..whole(bits) };
        let masking = |bits: Term, x: Term, y: Term| Formula {
            bits,
            undefined: undefined & (x | self.undefined) & (y | other.undefined),
            poison,
        };
        let of_sizes = |kind: Kind| divided(x.negated_if(x.sign()), kind, y.negated_if(y.sign()));
        match op {
            Add => carrying(x + y),
            Sub => carrying(x - y),
            Mul => carrying(x * y),
            Div => whole(of_sizes(Kind::Udiv).negated_if(x.sign() ^ y.sign())),
            Rem => whole(of_sizes(Kind::Urem).negated_if(x.sign())),
            And => masking(x & y, x, y),
            Or => masking(x | y, !x, !y),
            Xor => Formula { bits: x ^ y, undefined, poison },
            Eq | Ne => Formula {
                undefined: undefined.any() & !((x ^ y) & !undefined).any(),
                ..whole(x.equals(y) ^ Term::truth(op == Ne))
            },
            Lt => whole(x.less(y)),
            Le => whole(!y.less(x)),
            Gt => whole(y.less(x)),
            Ge => whole(!x.less(y)),
            Shl | Shr => unreachable!("shifts are done above"),
        }
    }
}

/// Division by 0 gives 0.
fn divided(x: Term, kind: Kind, y: Term) -> Term {
    y.any().choose(x.divide(kind, y), x.like(0))
}

fn integer(primitive: Primitive, inputs: &[Formula]) -> Option<Formula> {
    let (x, y) = (inputs.first()?.bits, inputs.last()?.bits);
    let bits = match primitive {
        Primitive::Freeze => return Some(inputs[0].frozen()),
        Primitive::Lshr => return Some(inputs[0].shifted(Kind::Lshr, inputs[1])),
        Primitive::Below => x.below(y),
        Primitive::Udiv => divided(x, Kind::Udiv, y),
        Primitive::Urem => divided(x, Kind::Urem, y),
        Primitive::CountOnes => x.count_ones().zext(x.width()),
        Primitive::LeadingZeros => x.count_zeros(true).zext(x.width()),
        Primitive::TrailingZeros => x.count_zeros(false).zext(x.width()),
        _ => return None,
    };
    Some(Formula::from(bits).doubting(inputs))
}

impl Domain for Formula {
    type Memory = Trace;

    fn known(self) -> Option<u128> {
        self.bits.value().filter(|_| self.unsure().value() == Some(0))
    }

    fn slice(self, at: u32, width: u32) -> Formula {
        self.map(|each| each.bits(at, width))
    }

    fn below(self, high: Formula, at: u32) -> Formula {
        let kept = high.bits.width().min(MAX_NODE_BITS - at);
        let join = |low: Term, high: Term| low.zext(at).then(high.zext(kept));
        Formula {
            bits: join(self.bits, high.bits),
            undefined: join(self.undefined, high.undefined),
            poison: join(self.poison, high.poison),
        }
    }

    fn frozen(self) -> Formula {
        Formula { undefined: self.unsure(), ..self.bits.into() }
    }

    fn spoilt_by(self, other: Formula) -> Formula {
        Formula { poison: self.poison | other.poison.any().fill(self.bits.width()), ..self }
    }

    fn settled(self) -> Formula {
        self.bits.into()
    }

    fn select(condition: Formula, then: Formula, otherwise: Formula) -> Formula {
        let (choose, width) = (|a, b| condition.bits.choose(a, b), then.bits.width());
        let mut undefined = choose(then.undefined, otherwise.undefined);
        if condition.undefined.value() != Some(0) {
            let open = (then.bits ^ otherwise.bits) | then.unsure() | otherwise.unsure();
            undefined = undefined | open & condition.undefined.fill(width);
        }
        let poison = choose(then.poison, otherwise.poison) | condition.poison.fill(width);
        Formula { bits: choose(then.bits, otherwise.bits), undefined, poison }
    }

    fn pick(wave: &mut Wave<Formula>, words: &[Formula], index: Formula) -> Formula {
        let (wide, width) = (index.bits.zext(index.bits.width().max(8)), words[0].bits.width());
        let among = |words: Vec<Formula>| {
            let pick = |rest, (&word, lane)| Formula::select(wide.equals(wide.like(lane)).into(), word, rest);
            words.iter().zip(0..).fold(words[0], pick)
        };
        // A lane that runs holds no junk. Saying so apart lets the two sides cancel there.
        let runs = (0..words.len() as u32).map(|lane| wave.active_lanes().bits.bit(lane));
        let running = words.iter().zip(runs.clone()).map(|(word, runs)| word.assuming(runs)).collect();
        let word =
            Formula::select(among(runs.map(Formula::from).collect()), among(running), among(words.to_vec()));
        // Both sides get the same junk, for the same reason. It counts as undefined all the same.
        let junk = Term::raw(Kind::Call(Primitive::Lane), width, &[wide]);
        let beyond = Formula { undefined: junk.like(u128::MAX), ..junk.into() };
        Formula::select(wide.below(wide.like(words.len() as u128)).into(), word, beyond).doubting(&[index])
    }

    fn undefined(wave: &mut Wave<Formula>, width: u32) -> Formula {
        Formula { undefined: Term::constant(u128::MAX, width), ..wave.memory.junk(width).into() }
    }

    fn given(_: &Wave<Formula>, what: Given, width: u32) -> Formula {
        let free = if matches!(what, Given::Stack(_)) { STACK_BITS } else { width };
        let varies = matches!(what, Given::Register(_, Some(_)) | Given::Lane);
        Term::named(FxBuildHasher.hash_one(what), free, varies).zext(width).into()
    }

    fn agreed(
        wave: &mut Wave<Formula>,
        values: &[Bits<Formula>],
        among: Formula,
    ) -> Result<Bits<Formula>, Fault> {
        if values.iter().all(|value| *value == values[0]) {
            // A lone lane stands for many, in which this value may differ.
            wave.mixes_lanes |= side_by_side(&values[0], &values[0]).any(|(word, _)| word.bits.node().varies);
            return Ok(values[0].clone());
        }
        let lanes = || values.iter().enumerate().map(|(lane, value)| (among.bits.bit(lane as u32), value));
        let first = lanes().rev().fold(values[0].clone(), |later, (runs, value)| {
            let word = |at, size| Formula::select(runs.into(), value.word(at, size), later.word(at, size));
            Bits::from_fn(value.width(), word)
        });
        for (runs, value) in lanes() {
            for (a, b) in side_by_side(&first, value) {
                wave.memory.require(!runs | !((a.bits ^ b.bits) & !(a.unsure() | b.unsure())).any());
            }
        }
        Ok(first)
    }

    fn compute(wave: &mut Wave<Formula>, step: &Step<Formula>) -> Formula {
        let Step { node, inputs, .. } = *step;
        match node.op {
            Op::Spread => inputs[0].map(|bit| bit.fill(node.bits)),
            Op::Binary(op) => inputs[0].binary(op, inputs[1]),
            Op::Apply(Primitive::Poison) => {
                Formula { poison: Term::constant(u128::MAX, node.bits), ..wave.memory.junk(node.bits).into() }
            }
            Op::Apply(primitive) => integer(primitive, inputs).unwrap_or_else(|| {
                wave.memory.uses_floats = true;
                float::apply(wave.tables, primitive, step)
            }),
            _ => unreachable!("the interpreter does {:?} itself", node.op),
        }
    }

    fn effect(
        wave: &mut Wave<Formula>,
        step: &Step<Formula>,
        acting: Formula,
    ) -> Result<(Formula, Flow), Fault> {
        let is_alone = wave.lanes() == 1 || acting.known() == Some(1);
        let word = wave.memory.record(wave.tables, step, acting.bits.bit(step.lane), is_alone)?;
        Ok((word, Flow::Next))
    }
}
