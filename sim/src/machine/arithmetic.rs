//! The pure operations of a program, on values of up to 128 bits, as operations on words.
//!
//! What is common gets a few words of its own. The rest goes lane by lane through [`General`].

use super::graph::{Graph, Id, Words, ZERO, low_mask};
use super::rounding::Direction;
use super::step::{Action, General};
use super::word::{DoubleOp, WordOp};
use smallvec::smallvec;
use tinsel_tables::BinaryOp;
use tinsel_tables::semantics::{Op, Primitive};

/// Some words, and how many of their bits count.
pub(super) type Sized<'a> = (&'a [Id], u32);

fn word_at(words: &[Id], index: usize) -> Id {
    words.get(index).copied().unwrap_or(ZERO)
}

impl Graph {
    pub fn number(&mut self, value: u128, bits: u32) -> Words {
        (0..bits).step_by(32).map(|at| self.constant((value >> at) as u32 & low_mask(bits - at))).collect()
    }

    /// `bits` bits of `words` from `at` up. Those past the end are 0.
    pub fn slice(&mut self, words: &[Id], at: u32, bits: u32) -> Words {
        let word = |start: u32| {
            let (index, offset, size) = ((at + start) as usize / 32, at % 32, (bits - start).min(32));
            let mut word = self.with_constant(WordOp::Lshr, word_at(words, index), offset);
            if offset + size > 32 {
                let high = self.with_constant(WordOp::Shl, word_at(words, index + 1), 32 - offset);
                word = self.binary(WordOp::Or, word, high);
            }
            self.with_constant(WordOp::And, word, low_mask(size))
        };
        (0..bits).step_by(32).map(word).collect()
    }

    /// The values side by side, lowest first.
    pub fn concat(&mut self, parts: &[Sized]) -> Words {
        let bits: u32 = parts.iter().map(|part| part.1).sum();
        let (mut whole, mut at): (Words, u32) = (smallvec![ZERO; bits.div_ceil(32) as usize], 0);
        for &(words, size) in parts {
            for (index, &word) in (at as usize / 32..).zip(words) {
                let low = self.with_constant(WordOp::Shl, word, at % 32);
                let high = self.with_constant(WordOp::Lshr, word, 32 - at % 32);
                for (place, piece) in whole.iter_mut().skip(index).zip([low, high]) {
                    *place = self.binary(WordOp::Or, *place, piece);
                }
            }
            at += size;
        }
        whole
    }

    /// The same with the sign in the rest of the last word.
    fn sign_filled(&mut self, (words, bits): Sized) -> Words {
        let (mut words, spare) = (Words::from(words), bits.next_multiple_of(32) - bits);
        let last = words.len() - 1;
        let raised = self.with_constant(WordOp::Shl, words[last], spare);
        words[last] = self.with_constant(WordOp::Ashr, raised, spare);
        words
    }

    fn each(&mut self, op: WordOp, a: &[Id], b: &[Id]) -> Words {
        a.iter().zip(b).map(|(&a, &b)| self.binary(op, a, b)).collect()
    }

    /// A word that is 0 only if all of `words` are.
    pub fn any(&mut self, words: &[Id]) -> Id {
        words.iter().fold(ZERO, |any, &word| self.binary(WordOp::Or, any, word))
    }

    pub fn not(&mut self, condition: Id) -> Id {
        self.with_constant(WordOp::Xor, condition, 1)
    }

    fn equal(&mut self, a: &[Id], b: &[Id]) -> Id {
        let (each, yes) = (self.each(WordOp::Eq, a, b), self.constant(1));
        each.into_iter().fold(yes, |all, word| self.binary(WordOp::And, all, word))
    }

    /// Whether `a` is less than `b`, where `top` compares their last words.
    fn less(&mut self, a: &[Id], b: &[Id], top: WordOp) -> Id {
        (0..a.len()).fold(ZERO, |lower, index| {
            let here =
                self.binary(if index + 1 == a.len() { top } else { WordOp::Below }, a[index], b[index]);
            let same = self.binary(WordOp::Eq, a[index], b[index]);
            let decided_lower = self.binary(WordOp::And, same, lower);
            self.binary(WordOp::Or, here, decided_lower)
        })
    }

    /// `op` is `Add` or `Sub`.
    pub fn sum(&mut self, op: WordOp, a: &[Id], b: &[Id]) -> Words {
        let mut carry = ZERO;
        let step = |graph: &mut Graph, a: Id, b: Id| {
            let result = graph.binary(op, a, b);
            let wraps = match op {
                WordOp::Add if graph.ones(a).checked_add(graph.ones(b)).is_some() => ZERO,
                WordOp::Add => graph.binary(WordOp::Below, result, a),
                _ => graph.binary(WordOp::Below, a, b),
            };
            (result, wraps)
        };
        let word = |(&a, &b): (&Id, &Id)| {
            let (partial, first) = step(self, a, b);
            let (result, second) = step(self, partial, carry);
            carry = self.binary(WordOp::Or, first, second);
            result
        };
        a.iter().zip(b).map(word).collect()
    }

    fn product(&mut self, a: &[Id], b: &[Id]) -> Words {
        let mut total: Words = smallvec![ZERO; a.len()];
        for (place, &factor) in b.iter().enumerate() {
            for (op, place) in [(WordOp::Mul, place), (WordOp::MulHigh, place + 1)] {
                let word =
                    |index: usize| index.checked_sub(place).map_or(ZERO, |i| self.binary(op, a[i], factor));
                let partial: Words = (0..a.len()).map(word).collect();
                total = self.sum(WordOp::Add, &total, &partial);
            }
        }
        total
    }

    /// `op` is `Shl`, `Lshr` or `Ashr`.
    fn shift(&mut self, op: WordOp, (words, bits): Sized, amount: &[Id]) -> Option<Words> {
        let (high, most) = (self.any(&amount[1..]), self.constant(u32::MAX));
        let amount = self.select(high, most, amount[0]);
        let words = if op == WordOp::Ashr { self.sign_filled((words, bits)) } else { words.into() };
        Some(match (op, self.value(amount).map(|amount| amount.min(bits)), &words[..]) {
            (_, _, &[word]) => smallvec![self.binary(op, word, amount)],
            (WordOp::Lshr, Some(amount), _) => self.slice(&words, amount, bits),
            (WordOp::Shl, Some(amount), _) => self.concat(&[(&[], amount), (&words, bits)]),
            (WordOp::Shl, _, &[low, high]) => {
                smallvec![self.binary(op, low, amount), self.word(WordOp::ShlHigh, [low, high, amount])]
            }
            (_, _, &[low, high]) => {
                let both = if op == WordOp::Ashr { WordOp::AshrLow } else { WordOp::LshrLow };
                smallvec![self.word(both, [low, high, amount]), self.binary(op, high, amount)]
            }
            _ => return None,
        })
    }

    /// `op` counts the zeros at the end of a word at which `words` start.
    fn zeros(&mut self, op: WordOp, words: impl DoubleEndedIterator<Item = Id>) -> Id {
        words.rev().fold(ZERO, |further, word| {
            let (here, past) = (self.unary(op, word), self.with_constant(WordOp::Add, further, 32));
            if further == ZERO { here } else { self.select(word, here, past) }
        })
    }

    fn operator(&mut self, op: BinaryOp, a: Sized, b: Sized) -> Option<Words> {
        use BinaryOp::*;
        let (x, y) = (a.0, b.0);
        Some(match op {
            Add => self.sum(WordOp::Add, x, y),
            Sub => self.sum(WordOp::Sub, x, y),
            Mul => self.product(x, y),
            And => self.each(WordOp::And, x, y),
            Or => self.each(WordOp::Or, x, y),
            Xor => self.each(WordOp::Xor, x, y),
            Shl => self.shift(WordOp::Shl, a, y)?,
            Shr => self.shift(WordOp::Ashr, a, y)?,
            Div | Rem => return None,
            Eq | Ne | Lt | Le | Gt | Ge => {
                let holds = if matches!(op, Eq | Ne) {
                    self.equal(x, y)
                } else {
                    let (x, y) = (self.sign_filled(a), self.sign_filled(b));
                    let (x, y) = if matches!(op, Lt | Ge) { (x, y) } else { (y, x) };
                    self.less(&x, &y, WordOp::Less)
                };
                smallvec![if matches!(op, Ne | Le | Ge) { self.not(holds) } else { holds }]
            }
        })
    }

    fn integer(&mut self, primitive: Primitive, inputs: &[Sized]) -> Option<Words> {
        let ((x, bits), y) = (inputs[0], inputs[inputs.len() - 1].0);
        let is_short = |words: &[Id]| words[1..].iter().all(|&word| word == ZERO);
        let word = match primitive {
            Primitive::Freeze => return Some(x.into()),
            Primitive::Lshr => return self.shift(WordOp::Lshr, inputs[0], y),
            Primitive::Below => self.less(x, y, WordOp::Below),
            Primitive::Udiv if is_short(x) && is_short(y) => self.binary(WordOp::Udiv, x[0], y[0]),
            Primitive::Urem if is_short(x) && is_short(y) => self.binary(WordOp::Urem, x[0], y[0]),
            Primitive::CountOnes => x.iter().fold(ZERO, |total, &word| {
                let count = self.unary(WordOp::CountOnes, word);
                self.binary(WordOp::Add, total, count)
            }),
            Primitive::LeadingZeros => {
                let count = self.zeros(WordOp::LeadingZeros, x.iter().rev().copied());
                self.with_constant(WordOp::Sub, count, bits.next_multiple_of(32) - bits)
            }
            Primitive::TrailingZeros => {
                let (mut words, last) = (Words::from(x), x.len() - 1);
                words[last] = self.with_constant(WordOp::Or, x[last], !low_mask(bits - 32 * last as u32));
                self.zeros(WordOp::TrailingZeros, words.into_iter())
            }
            _ => return None,
        };
        Some(smallvec![word])
    }

    /// A float of 16 or 32 bits as one of 32.
    fn single(&mut self, (words, bits): Sized) -> Id {
        if bits == 16 { self.unary(WordOp::FromHalf, words[0]) } else { words[0] }
    }

    /// A single holds more than twice the digits of a half, so a second rounding does no harm.
    fn narrow_float(&mut self, primitive: Primitive, inputs: &[Sized], bits: u32) -> Option<Words> {
        let (first, width) = (inputs[0].0[0], inputs[0].1);
        let (op, count) = match (primitive, bits) {
            (Primitive::Fadd, _) => (WordOp::Fadd, 2),
            (Primitive::Fsub, _) => (WordOp::Fsub, 2),
            (Primitive::Fmul, _) => (WordOp::Fmul, 2),
            (Primitive::Fdiv, _) => (WordOp::Fdiv, 2),
            (Primitive::Fma, 32) => (WordOp::Fma, 3),
            (Primitive::Fma, _) => (WordOp::FmaToHalf, 3),
            (Primitive::Fsqrt, _) => (WordOp::Fsqrt, 1),
            (Primitive::Ffloor, _) => (WordOp::Ffloor, 1),
            (Primitive::Ftrunc, _) => (WordOp::Ftrunc, 1),
            (Primitive::Frint, _) => (WordOp::Frint, 1),
            (Primitive::Fcompare, _) => (WordOp::Fcompare, 2),
            (Primitive::ToInteger, 32) if self.value(inputs[1].0[0])? == 0 => (WordOp::ToUnsigned, 1),
            (Primitive::ToInteger, 32) => (WordOp::ToSigned, 1),
            (Primitive::Fconvert, 16) => (WordOp::ToHalf, 1),
            (Primitive::Fconvert, 32) if width == 16 => return Some(smallvec![self.single(inputs[0])]),
            (Primitive::Fconvert, 64) => {
                let single = self.single(inputs[0]);
                return Some(
                    [WordOp::ToDoubleLow, WordOp::ToDoubleHigh].map(|op| self.unary(op, single))[..].into(),
                );
            }
            (Primitive::Fclass, _) => {
                return Some(smallvec![
                    self.unary(if width == 16 { WordOp::HalfClass } else { WordOp::Fclass }, first)
                ]);
            }
            _ => return None,
        };
        let singles = [0, 1, 2].map(|index| self.single(inputs[if index < count { index } else { 0 }]));
        let result = self.word(op, singles);
        let is_rounded = bits != 16 || matches!(op, WordOp::ToHalf | WordOp::FmaToHalf);
        Some(smallvec![if is_rounded { result } else { self.unary(WordOp::ToHalf, result) }])
    }

    fn double(&mut self, primitive: Primitive, inputs: &[Sized], bits: u32) -> Option<Words> {
        let first = inputs[0].0;
        let (op, count) = match (primitive, bits) {
            (Primitive::Fadd, _) => (DoubleOp::Add, 2),
            (Primitive::Fsub, _) => (DoubleOp::Sub, 2),
            (Primitive::Fmul, _) => (DoubleOp::Mul, 2),
            (Primitive::Fdiv, _) => (DoubleOp::Div, 2),
            (Primitive::Fma, _) => (DoubleOp::Fma, 3),
            (Primitive::Fcompare, _) => (DoubleOp::Compare, 2),
            (Primitive::Fconvert, 32) => {
                return Some(smallvec![self.binary(WordOp::FromDouble, first[0], first[1])]);
            }
            (Primitive::Fclass, _) => {
                return Some(smallvec![self.binary(WordOp::DoubleClass, first[0], first[1])]);
            }
            _ => return None,
        };
        let words: Vec<Id> =
            inputs[..count].iter().cycle().take(3).flat_map(|input| input.0).copied().collect();
        let runs_once = words.iter().all(|&word| self.is_uniform(word) || self.is_known(word));
        (!runs_once).then(|| self.call(Action::Double(op), words, 64, false))
    }

    fn float(&mut self, primitive: Primitive, inputs: &[Sized], bits: u32) -> Option<Words> {
        match (primitive, inputs[0].1, bits) {
            (Primitive::Fma, ..) if self.any(inputs[3].0) != ZERO => None,
            (Primitive::ToFloat, ..=32, 32) | (Primitive::ToFloat, ..=24, 16 | 64) => {
                let (op, word) = match self.value(inputs[1].0[0])? {
                    0 => (WordOp::FromUnsigned, inputs[0].0[0]),
                    _ => (WordOp::FromSigned, self.sign_filled(inputs[0])[0]),
                };
                let single = [self.unary(op, word)];
                if bits == 32 {
                    Some(single[..].into())
                } else {
                    self.float(Primitive::Fconvert, &[(&single, 32)], bits)
                }
            }
            (Primitive::ToFloat, ..) => None,
            (_, 16 | 32, _) => self.narrow_float(primitive, inputs, bits),
            (_, 64, _) => self.double(primitive, inputs, bits),
            _ => None,
        }
    }

    /// A node that only computes, with a result of `bits`.
    pub fn compute(&mut self, op: &Op, inputs: &[Sized], bits: u32) -> Words {
        let quick = match *op {
            Op::Constant(value) => return self.number(value, bits),
            Op::Slice(at) => return self.slice(inputs[0].0, at, bits),
            Op::Concat => return self.concat(inputs),
            Op::Spread => {
                Some(smallvec![self.binary(WordOp::Sub, ZERO, inputs[0].0[0]); bits.div_ceil(32) as usize])
            }
            Op::Select => {
                let both = inputs[1].0.iter().zip(inputs[2].0);
                return both
                    .map(|(&then, &otherwise)| self.select(inputs[0].0[0], then, otherwise))
                    .collect();
            }
            Op::Binary(op) => self.operator(op, inputs[0], inputs[1]),
            Op::Apply(primitive) => {
                self.integer(primitive, inputs).or_else(|| self.float(primitive, inputs, bits))
            }
            _ => None,
        };
        match quick {
            Some(words) => self.slice(&words, 0, bits),
            None => self.lane_by_lane(op, inputs, bits, None),
        }
    }

    pub fn lane_by_lane(
        &mut self,
        op: &Op,
        inputs: &[Sized],
        bits: u32,
        direction: Option<Direction>,
    ) -> Words {
        let widths = inputs.iter().map(|input| input.1).collect();
        let words = inputs.iter().flat_map(|input| input.0).copied().collect();
        self.general(General { op: op.clone(), widths, bits, direction }, words)
    }
}
