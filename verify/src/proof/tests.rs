//! A proof is worth what its formulas are, so they are held to plain arithmetic, the interpreter and z3.

use super::builtins::pure;
use super::smt::{congruence, property};
use super::solver::{Answer, Patience, Solver};
use super::term::{Kind, Model, Term, forget_all, mask};
use super::trace::Trace;
use super::word::Formula;
use crate::values::{edge_float, edge_number};
use fastrand::Rng;
use tinsel_engine::tables::semantics::{Node, Op, Primitive};
use tinsel_engine::tables::{BinaryOp, Pure};
use tinsel_sim::{Domain, Step, Wave, Word};

const WIDTHS: [u32; 8] = [1, 3, 8, 16, 24, 32, 64, 128];

fn edge(width: u32, rng: &mut Rng) -> u128 {
    let high = if rng.bool() { edge_number(64, rng) as u128 } else { 0 };
    (edge_number(width, rng) as u128 ^ high << 64) & mask(width)
}

/// Builds terms in normal form, beside the values that they must have.
struct Terms {
    rng: Rng,
    model: Model,
    made: Vec<(Term, u128)>,
}

impl Terms {
    fn new(seed: u64) -> Terms {
        forget_all();
        Terms { rng: Rng::with_seed(seed), model: Model::default(), made: Vec::new() }
    }

    fn variable(&mut self, width: u32, value: u128) -> Term {
        let term = Term::fresh(width, false);
        self.model.insert(term, value);
        term
    }

    fn any(&mut self, width: u32, depth: u32) -> (Term, u128) {
        let again = self.rng.choice(&self.made).filter(|it| it.0.width() == width && self.rng.bool());
        let (term, value) = match again {
            Some(&again) => again,
            None if depth == 0 || self.rng.u8(..8) == 0 => {
                let value = edge(width, &mut self.rng);
                (
                    if self.rng.u8(..3) == 0 {
                        Term::constant(value, width)
                    } else {
                        self.variable(width, value)
                    },
                    value,
                )
            }
            None => self.compound(width, depth - 1),
        };
        self.made.push((term, value & mask(width)));
        (term, value & mask(width))
    }

    fn compound(&mut self, width: u32, depth: u32) -> (Term, u128) {
        let (other, choice) = (self.rng.choice(WIDTHS).unwrap(), self.rng.u8(..20));
        let signed = |value: u128, width: u32| (value << (128 - width)) as i128 >> (128 - width);
        let ((a, x), (b, y)) = (self.any(width, depth), self.any(width, depth));
        if choice < 9 {
            return match choice {
                0 => (a & b, x & y),
                1 => (a | b, x | y),
                2 => (a ^ b, x ^ y),
                3 => (!a, !x),
                4 => (a + b, x.wrapping_add(y)),
                5 => (a - b, x.wrapping_sub(y)),
                6 => (a * b, x.wrapping_mul(y)),
                7 if y != 0 => (a.divide(Kind::Udiv, b), x / y),
                8 if y != 0 => (a.divide(Kind::Urem, b), x % y),
                _ => (a.count_ones().zext(width), x.count_ones().into()),
            };
        }
        let ((c, z), at) = (self.any(other, depth), self.rng.u32(..width));
        let count = u32::try_from(z).unwrap_or(u32::MAX);
        let chosen = |condition: Term, holds: bool| (condition.choose(a, b), if holds { x } else { y });
        match choice {
            9 => (a.shift(Kind::Shl, c), x.unbounded_shl(count)),
            10 => (a.shift(Kind::Lshr, c), x.unbounded_shr(count)),
            11 => (a.shift(Kind::Ashr, c), signed(x, width).unbounded_shr(count) as u128),
            12 => (c.bits(at, width), z >> at),
            13 => (c.sext(width), signed(z, other) as u128),
            14 => (a.zext(at).then(b.bits(at, width - at)), x & mask(at) | y & !mask(at)),
            15 => chosen(a.equals(c.zext(width)), x == z & mask(width)),
            16 => chosen(a.below(b), x < y),
            17 => chosen(a.less(b), signed(x, width) < signed(y, width)),
            18 => (
                (a + b - c.zext(width)) ^ (a - c.zext(width) + a),
                (x.wrapping_add(y).wrapping_sub(z)) ^ x.wrapping_sub(z).wrapping_add(x),
            ),
            _ if z & 1 == 1 => (c.bit(0).choose(a, b).assuming(c.bit(0), 8), x),
            _ => chosen(c.any(), z != 0),
        }
    }
}

#[test]
fn normal_forms_keep_their_values() {
    for seed in 0..3000 {
        let mut terms = Terms::new(seed);
        terms.any(WIDTHS[seed as usize % WIDTHS.len()], 3);
        for &(term, value) in &terms.made {
            assert_eq!(term.under(&terms.model), value, "seed {seed}");
        }
    }
}

#[test]
fn what_the_solver_is_told_of_products_and_quotients_is_true() {
    for seed in 0..3000 {
        let mut terms = Terms::new(seed);
        let kind = [Kind::Mul, Kind::Udiv, Kind::Urem][seed as usize % 3];
        let values = [0; 3].map(|_| edge([8, 32, 128][terms.rng.usize(..3)], &mut terms.rng));
        let [a, b] = [0; 2].map(|_| {
            let width = WIDTHS[terms.rng.usize(3..8)];
            let arguments = [0; 2].map(|_| {
                let value = values[terms.rng.usize(..3)];
                terms.variable(width, value & mask(width))
            });
            Term::raw(kind, width, &arguments)
        });
        assert_eq!((property(a) & congruence(a, b)).under(&terms.model), 1, "seed {seed}");
    }
}

#[test]
fn formulas_compute_and_doubt_as_the_interpreter_does() {
    use {BinaryOp::*, Primitive::*};
    let tables = &tinsel_codegen::compile_text(
        "empty.tin",
        EMPTY,
        &tinsel_codegen::Disk::new().embedded(tinsel_rules::file),
    )
    .unwrap()
    .tables;
    let binary = [Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, Gt, Ge].map(Op::Binary);
    let primitives =
        [Freeze, Lshr, Below, Udiv, Urem, CountOnes, LeadingZeros, TrailingZeros, Fclass, Fcompare];
    let operations: Vec<Op> =
        binary.into_iter().chain(primitives.map(Op::Apply)).chain([Op::Select]).collect();
    for seed in 0..20_000 {
        let (mut terms, op) = (Terms::new(seed), operations[seed as usize % operations.len()].clone());
        let is_float = matches!(op, Op::Apply(Fclass | Fcompare));
        let width = terms.rng.choice(if is_float { &[16, 32, 64][..] } else { &WIDTHS }).copied().unwrap();
        let (widths, bits) = match op {
            Op::Select => (vec![1, width, width], width),
            Op::Apply(Fclass) => (vec![width], 10),
            Op::Apply(Fcompare) => (vec![width; 2], 4),
            Op::Apply(Freeze | CountOnes | LeadingZeros | TrailingZeros) => (vec![width], width),
            Op::Binary(Eq | Ne | Lt | Le | Gt | Ge) | Op::Apply(Below) => (vec![width; 2], 1),
            _ => (vec![width; 2], width),
        };
        let (mut words, mut formulas) = (Vec::new(), Vec::new());
        for &width in &widths {
            let rng = &mut terms.rng;
            let bits = if is_float { edge_float(width, rng) as u128 & mask(width) } else { edge(width, rng) };
            let [undefined, poison] = [0; 2].map(|_| if rng.u8(..4) == 0 { edge(width, rng) } else { 0 });
            words.push(Word { bits, undefined, poison });
            let [bits, undefined, poison] =
                [bits, undefined, poison].map(|value| terms.variable(width, value));
            formulas.push(Formula { bits, undefined, poison });
        }
        fn apply<W: Domain>(wave: &mut Wave<W>, node: &Node, inputs: &[W], widths: &[u32]) -> W {
            match node.op {
                Op::Select => W::select(inputs[0], inputs[1], inputs[2]),
                _ => W::compute(wave, &Step { node, inputs, widths, lane: 0 }),
            }
            .slice(0, node.bits)
        }
        let node = Node { op, bits, inputs: Vec::new() };
        let expected = apply(&mut Wave::new(tables, 1, 0), &node, &words, &widths);
        let found =
            apply(&mut Wave::with_memory(tables, 1, 0, Trace::new(vec![])), &node, &formulas, &widths);
        let [bits, undefined, poison] =
            [found.bits, found.undefined, found.poison].map(|it| it.under(&terms.model));
        assert_eq!(Word { bits, undefined, poison }, expected, "{:?} of {words:x?}", node.op);
    }
}

const EMPTY: &str = r#"include "generic/opcodes.tin"; def Toy : Target<["toy"]>; def toy : Chip<[]>;"#;

#[test]
fn built_in_functions_are_those_of_the_engine() {
    use Pure::*;
    for seed in 0..8000 {
        let mut terms = Terms::new(seed);
        let function = [Log2, TrailingZeros, CountOnes, Unsigned, Signed, Below, Reciprocal, DoubleBits]
            [seed as usize % 8];
        let mut values = [0; 2].map(|_| edge_number(64, &mut terms.rng));
        let mut arguments = values.map(|value| terms.variable(64, value as u128 & mask(64)));
        if function == DoubleBits {
            let size = [16, 32, 64][terms.rng.usize(..3)];
            values = [edge_float(size, &mut terms.rng), size.into()];
            arguments = [terms.variable(64, values[0] as u128 & mask(64)), Term::constant(size.into(), 64)];
        }
        let found = pure(function, &arguments).unwrap().under(&terms.model) as i64;
        assert_eq!(found, function.apply(&values), "{function:?} of {values:x?}");
    }
}

#[test]
#[ignore = "needs z3"]
fn the_solver_reads_terms_as_they_are_meant() {
    let solver = Solver::start(u32::MAX.into()).unwrap();
    for seed in 0..150 {
        let mut terms = Terms::new(seed);
        let (term, value) = terms.any(WIDTHS[seed as usize % 6], 2);
        let pin =
            |all: Term, (&variable, &value): (&Term, &u128)| all & variable.equals(variable.like(value));
        let (pinned, is_right) =
            (terms.model.iter().fold(Term::truth(true), pin), term.equals(term.like(value)));
        assert!(
            matches!(solver.ask(pinned & !is_right, false, Patience::Full, &mut 0), Answer::Never),
            "seed {seed}"
        );
        let Answer::With(model) = solver.ask(pinned & is_right, false, Patience::Full, &mut 0) else {
            panic!("seed {seed}")
        };
        assert_eq!(term.under(&model), value, "seed {seed}");
    }
}
