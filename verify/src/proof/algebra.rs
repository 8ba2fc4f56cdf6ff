//! Building terms, in a normal form in which moving bits about leaves no trace.

use super::term::{Kind, Node, Term, mask};
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Sub};

/// The term, or its value if all arguments are constants.
fn folded(kind: Kind, width: u32, arguments: &[Term]) -> Term {
    let mut values = [0; 4];
    for (value, argument) in values.iter_mut().zip(arguments) {
        let Some(known) = argument.value() else { return Term::raw(kind, width, arguments) };
        *value = known;
    }
    Term::constant(kind.apply(values, arguments[0].width()), width)
}

/// The arguments of an operator that commutes, with any constant last.
fn sorted(a: Term, b: Term) -> (Term, Term) {
    assert_eq!(a.width(), b.width(), "the arguments of an operator are of one size");
    if (a.value().is_some(), a) <= (b.value().is_some(), b) { (a, b) } else { (b, a) }
}

impl Term {
    /// `value`, of this term's size.
    pub fn like(self, value: u128) -> Term {
        Term::constant(value, self.width())
    }

    fn is(self, value: u128) -> bool {
        self.value() == Some(value & mask(self.width()))
    }

    /// Its first two arguments, if it is of this kind.
    fn parts(self, kind: Kind) -> Option<(Term, Term)> {
        let node = self.node();
        (node.kind == kind).then_some((node.arguments[0], node.arguments[1]))
    }

    fn is_opposite_of(self, other: Term) -> bool {
        [(self, other), (other, self)].iter().any(|(a, b)| a.parts(Kind::Not).is_some_and(|it| it.0 == *b))
    }

    /// `width` bits from `at`. Those past the end are 0.
    pub fn bits(self, at: u32, width: u32) -> Term {
        let inside = self.width().saturating_sub(at).min(width);
        match inside {
            0 => Term::constant(0, width),
            _ if inside < width => self.bits(at, inside).then(Term::constant(0, width - inside)),
            _ if inside == self.width() => self,
            _ => self.remembering(at, width, || self.extract(at, width)),
        }
    }

    fn extract(self, at: u32, width: u32) -> Term {
        let Node { kind, arguments: [a, b, c, _], .. } = self.node();
        let part = |term: Term| term.bits(at, width);
        match kind {
            Kind::Extract(from) => a.bits(from + at, width),
            Kind::Concat if at >= a.width() => b.bits(at - a.width(), width),
            Kind::Concat => {
                let low = width.min(a.width() - at);
                a.bits(at, low).then(b.bits(0, width - low))
            }
            Kind::Fill => a.fill(width),
            Kind::Not => !part(a),
            Kind::And => part(a) & part(b),
            Kind::Or => part(a) | part(b),
            Kind::Xor => part(a) ^ part(b),
            Kind::Choose => a.choose(part(b), part(c)),
            // Carries only move up.
            Kind::Add if at == 0 => part(a) + part(b),
            Kind::Sub if at == 0 => part(a) - part(b),
            Kind::Mul if at == 0 => part(a) * part(b),
            _ => folded(Kind::Extract(at), width, &[self]),
        }
    }

    pub fn bit(self, at: u32) -> Term {
        self.bits(at, 1)
    }

    pub fn sign(self) -> Term {
        self.bit(self.width() - 1)
    }

    /// Cut or zero-extended.
    pub fn zext(self, width: u32) -> Term {
        self.bits(0, width)
    }

    /// Cut or sign-extended.
    pub fn sext(self, width: u32) -> Term {
        if width <= self.width() {
            self.zext(width)
        } else {
            self.then(self.sign().fill(width - self.width()))
        }
    }

    /// This with `high` above it.
    pub fn then(self, high: Term) -> Term {
        if self.width() == 0 || high.width() == 0 {
            return self.max(high);
        }
        if let Some((low, middle)) = self.parts(Kind::Concat) {
            return low.then(middle.then(high));
        }
        let (next, rest) = high.parts(Kind::Concat).unwrap_or((high, Term::default()));
        let (a, b, width) = (self.node(), next.node(), self.width() + next.width());
        let repeated = |term: Term| term.parts(Kind::Fill).map_or(term, |it| it.0);
        match (a.kind, b.kind) {
            (Kind::Constant(_), Kind::Constant(_)) => folded(Kind::Concat, width, &[self, next]).then(rest),
            (Kind::Extract(at), Kind::Extract(on)) if a.arguments == b.arguments && at + a.width == on => {
                a.arguments[0].bits(at, width).then(rest)
            }
            _ if repeated(self) == repeated(next) && repeated(self).width() == 1 => {
                repeated(self).fill(width).then(rest)
            }
            _ => Term::raw(Kind::Concat, a.width + high.width(), &[self, high]),
        }
    }

    /// This one bit, `width` times.
    pub fn fill(self, width: u32) -> Term {
        match width {
            0 => Term::default(),
            1 => self,
            _ => folded(Kind::Fill, width, &[self]),
        }
    }

    /// `then` if this one bit is set.
    pub fn choose(self, then: Term, otherwise: Term) -> Term {
        assert_eq!(then.width(), otherwise.width(), "the two choices are of one size");
        if let Some((opposite, _)) = self.parts(Kind::Not) {
            return opposite.choose(otherwise, then);
        }
        let given = |term: Term, side: usize| match term.node() {
            Node { kind: Kind::Choose, arguments, .. } if arguments[0] == self => arguments[side],
            _ => term,
        };
        let (then, otherwise, all) = (given(then, 1), given(otherwise, 2), || self.fill(then.width()));
        let is_filled = |term: Term| term.is(0) || term.is(u128::MAX) || term.node().kind == Kind::Fill;
        match self.value() {
            Some(value) => [otherwise, then][value as usize],
            None if then == otherwise => then,
            None if then.width() > 1 && is_filled(then) && is_filled(otherwise) => {
                self.choose(then.bit(0), otherwise.bit(0)).fill(then.width())
            }
            None if then.width() > 1 => Term::raw(Kind::Choose, then.width(), &[self, then, otherwise]),
            None if then.is(1) => all() | otherwise,
            None if then.is(0) => !all() & otherwise,
            None if otherwise.is(1) => !all() | then,
            None if otherwise.is(0) => all() & then,
            None => Term::raw(Kind::Choose, 1, &[self, then, otherwise]),
        }
    }

    pub fn equals(self, other: Term) -> Term {
        let (a, b) = sorted(self, other);
        let Node { kind, width, arguments: [x, y, z, _], .. } = a.node();
        match kind {
            _ if a == b || a.is_same_sum(b) => Term::truth(true),
            _ if width == 1 => !(a ^ b),
            _ if b.value().is_none() => Term::raw(Kind::Equal, 1, &[a, b]),
            Kind::Concat => x.equals(b.zext(x.width())) & y.equals(b.bits(x.width(), y.width())),
            Kind::Fill if b.is(0) => !x,
            Kind::Xor if b.is(0) => x.equals(y),
            Kind::Choose if y.value().or(z.value()).is_some() => x.choose(y.equals(b), z.equals(b)),
            _ => folded(Kind::Equal, 1, &[a, b]),
        }
    }

    /// Whether any bit is set.
    pub fn any(self) -> Term {
        !self.equals(self.like(0))
    }

    /// Less, as unsigned numbers.
    pub fn below(self, other: Term) -> Term {
        let width = self.significant().max(other.significant()).max(1);
        if self == other || other.is(0) {
            return Term::truth(false);
        }
        folded(Kind::Below, 1, &[self.zext(width), other.zext(width)])
    }

    /// Less, as signed numbers.
    pub fn less(self, other: Term) -> Term {
        let top = self.like(1 << (self.width() - 1));
        if other.is(0) { self.sign() } else { (self ^ top).below(other ^ top) }
    }

    /// How many bits are left without the zeros that it plainly starts with.
    pub fn significant(self) -> u32 {
        match self.node() {
            Node { kind: Kind::Constant(value), .. } => 128 - value.leading_zeros(),
            Node { kind: Kind::Concat, arguments: [low, high, ..], .. } => match high.significant() {
                0 => low.significant(),
                more => low.width() + more,
            },
            node => node.width,
        }
    }

    /// A shift by an unsigned `amount` of any size. A long one shifts everything out.
    pub fn shift(self, kind: Kind, amount: Term) -> Term {
        let width = self.width();
        let filler = if kind == Kind::Ashr { self.sign() } else { Term::truth(false) };
        match amount.value().map(|count| count.min(width.into()) as u32) {
            _ if self == filler.fill(width) => self,
            Some(count) if kind == Kind::Shl => filler.fill(count).then(self.zext(width - count)),
            Some(count) => self.bits(count, width - count).then(filler.fill(count)),
            None => {
                let is_long = amount.bits(width, amount.width().saturating_sub(width)).any();
                is_long.choose(filler.fill(width), Term::raw(kind, width, &[self, amount.zext(width)]))
            }
        }
    }

    /// The unsigned quotient or remainder. It means nothing where `divisor` is 0.
    pub fn divide(self, kind: Kind, divisor: Term) -> Term {
        let width = self.significant().max(divisor.significant()).max(1);
        match divisor.value().filter(|value| value.is_power_of_two()).map(u128::trailing_zeros) {
            Some(count) if kind == Kind::Udiv => self.bits(count, self.width()),
            Some(count) => self.zext(count).zext(self.width()),
            None => folded(kind, width, &[self.zext(width), divisor.zext(width)]).zext(self.width()),
        }
    }

    /// Itself, without the choices on `condition` that lie within `depth` moves and masks.
    pub fn assuming(self, condition: Term, depth: u32) -> Term {
        let Node { kind, width, arguments: [a, b, ..], .. } = self.node();
        let within = |term: Term| term.assuming(condition, depth - 1);
        match kind {
            _ if self == condition => Term::truth(true),
            _ if depth == 0 => self,
            Kind::Choose if a == condition => within(b),
            Kind::Concat => within(a).then(within(b)),
            Kind::Fill => within(a).fill(width),
            Kind::Not => !within(a),
            Kind::And | Kind::Or => bitwise(kind, within(a), within(b)),
            _ => self,
        }
    }

    /// Whether the two plainly add up the same terms, in another order. Gates hide that from a solver.
    fn is_same_sum(self, other: Term) -> bool {
        if ![self, other].iter().all(|term| matches!(term.node().kind, Kind::Add | Kind::Sub)) {
            return false;
        }
        let (mut left, mut constant, mut sides) = (vec![(self, 0), (other, 1)], 0u128, [vec![], vec![]]);
        for _ in 0..24 {
            let Some((term, side)) = left.pop() else { break };
            match term.node() {
                Node { kind: Kind::Constant(value), .. } => {
                    constant = constant.wrapping_add([value, value.wrapping_neg()][side])
                }
                Node { kind: kind @ (Kind::Add | Kind::Sub), arguments: [a, b, ..], .. } => {
                    left.extend([(a, side), (b, side ^ usize::from(kind == Kind::Sub))])
                }
                _ => sides[side].push(term),
            }
        }
        sides.iter_mut().for_each(|side| side.sort());
        left.is_empty() && sides[0] == sides[1] && self.like(constant).is(0)
    }

    /// Negated if `condition` holds.
    pub fn negated_if(self, condition: Term) -> Term {
        condition.choose(-self, self)
    }

    pub fn count_ones(self) -> Term {
        if self.width() == 1 {
            return self;
        }
        let half = self.width().next_power_of_two() / 2;
        let (low, high) = (self.zext(half).count_ones(), self.bits(half, self.width() - half).count_ones());
        low.zext(low.width() + 1) + high.zext(low.width() + 1)
    }

    /// How many zeros it starts with, or ends in. The count has 8 bits.
    pub fn count_zeros(self, leading: bool) -> Term {
        let width = self.width();
        (0..width).rev().fold(Term::constant(width.into(), 8), |further, count| {
            let bit = self.bit(if leading { width - 1 - count } else { count });
            bit.choose(Term::constant(count.into(), 8), further)
        })
    }
}

impl Not for Term {
    type Output = Term;

    fn not(self) -> Term {
        match self.node() {
            Node { kind: Kind::Not, arguments, .. } => arguments[0],
            Node { kind: Kind::Fill, arguments, width, .. } => (!arguments[0]).fill(width),
            node => folded(Kind::Not, node.width, &[self]),
        }
    }
}

fn bitwise(kind: Kind, a: Term, b: Term) -> Term {
    let (a, b) = sorted(a, b);
    let (width, absorbing) = (a.width(), if kind == Kind::And { 0 } else { u128::MAX });
    let run = |bits: u128| (bits ^ (bits & 1).wrapping_neg()).trailing_zeros().min(width);
    match (kind, b.value()) {
        (_, Some(_)) if a.value().is_some() => folded(kind, width, &[a, b]),
        _ if b.is(!absorbing) => a,
        (Kind::Xor, _) if b.is(u128::MAX) => !a,
        (Kind::Xor, _) if a == b || a.is_same_sum(b) => a.like(0),
        (Kind::Xor, _) if let Some((a, _)) = a.parts(Kind::Not) => !(a ^ b),
        (Kind::Xor, _) if let Some((b, _)) = b.parts(Kind::Not) => !(a ^ b),
        (Kind::Xor, None) if let Some((low, _)) = a.parts(Kind::Concat).or(b.parts(Kind::Concat)) => {
            let (low, high) = (low.width(), width - low.width());
            (a.zext(low) ^ b.zext(low)).then(a.bits(low, high) ^ b.bits(low, high))
        }
        _ if a == b => a,
        _ if b.is(absorbing) || a.is_opposite_of(b) => a.like(absorbing),
        // A mask of a few runs is a few slices.
        (Kind::And | Kind::Or, Some(bits)) if (bits ^ bits >> 1).count_ones() <= 3 => {
            let (low, high) = (run(bits), width - run(bits));
            bitwise(kind, a.zext(low), b.zext(low)).then(bitwise(kind, a.bits(low, high), b.bits(low, high)))
        }
        _ => match a.parts(Kind::Fill).zip(b.parts(Kind::Fill)) {
            Some((a, b)) => bitwise(kind, a.0, b.0).fill(width),
            None => Term::raw(kind, width, &[a, b]),
        },
    }
}

macro_rules! bitwise {
    ($($Operator:ident $method:ident $Kind:ident,)*) => {$(
        impl $Operator for Term {
            type Output = Term;

            fn $method(self, other: Term) -> Term {
                bitwise(Kind::$Kind, self, other)
            }
        }
    )*};
}
bitwise!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,);

impl Add for Term {
    type Output = Term;

    fn add(self, other: Term) -> Term {
        let (a, b) = sorted(self, other);
        match a.parts(Kind::Add) {
            _ if b.is(0) => a,
            Some((x, y)) if y.value().and(b.value()).is_some() => x + (y + b),
            _ => folded(Kind::Add, a.width(), &[a, b]),
        }
    }
}

impl Sub for Term {
    type Output = Term;

    fn sub(self, other: Term) -> Term {
        match other.value() {
            Some(value) => self + self.like(value.wrapping_neg()),
            None if self == other => self.like(0),
            None => Term::raw(Kind::Sub, self.width(), &[self, other]),
        }
    }
}

impl Neg for Term {
    type Output = Term;

    fn neg(self) -> Term {
        self.like(0) - self
    }
}

impl Mul for Term {
    type Output = Term;

    fn mul(self, other: Term) -> Term {
        let (a, b) = sorted(self, other);
        let needed = a.significant() + b.significant();
        match b.value() {
            Some(0) => b,
            Some(value) if value.is_power_of_two() => {
                a.shift(Kind::Shl, b.like(value.trailing_zeros().into()))
            }
            _ if b.is(u128::MAX) => -a,
            _ if needed < a.width() => (a.zext(needed) * b.zext(needed)).zext(a.width()),
            _ => folded(Kind::Mul, a.width(), &[a, b]),
        }
    }
}
