//! Formulas on bit vectors. Equal ones are one [`Term`], so two sides that compute alike cancel at once.
//!
//! Terms live in a pool of their thread, which lets them be `Copy` and have operators, as numbers do.

use rustc_hash::FxHashMap;
use std::cell::RefCell;
use tinsel_engine::tables::semantics::Primitive;

/// A formula of up to 128 bits. A condition has one, and the default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

/// What a term does with its arguments. Each means what it does in SMT-LIB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Constant(u128),
    /// An unknown, by a number that names it.
    Variable(u64),
    Not,
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    Udiv,
    Urem,
    Shl,
    Lshr,
    Ashr,
    Equal,
    Below,
    Choose,
    /// The bits from this one up.
    Extract(u32),
    /// The low part, which is no `Concat`, and the high part.
    Concat,
    /// One bit, repeated.
    Fill,
    /// A function of which nothing is known, but that equal arguments give equal results.
    Call(Primitive),
}

/// The parts of a term. Arguments that it lacks have no bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub width: u32,
    pub arguments: [Term; 4],
    /// Whether it may differ between lanes.
    pub varies: bool,
}

/// A value for each variable that has one. The others are 0.
pub type Model = FxHashMap<Term, u128>;

struct Pool {
    nodes: Vec<Node>,
    known: FxHashMap<Node, Term>,
    extracts: FxHashMap<(Term, u32, u32), Term>,
}

impl Default for Pool {
    fn default() -> Pool {
        let empty = Node { kind: Kind::Constant(0), width: 0, arguments: [Term(0); 4], varies: false };
        Pool { nodes: vec![empty], known: [(empty, Term(0))].into_iter().collect(), extracts: <_>::default() }
    }
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

/// Ends the life of this thread's terms.
pub fn forget_all() {
    POOL.take();
}

/// Ones in the low `width` bits.
pub fn mask(width: u32) -> u128 {
    !u128::MAX.unbounded_shl(width)
}

fn intern(node: Node) -> Term {
    POOL.with_borrow_mut(|Pool { nodes, known, .. }| {
        *known.entry(node).or_insert_with(|| {
            nodes.push(node);
            Term(nodes.len() as u32 - 1)
        })
    })
}

impl Term {
    /// The term just as it is written.
    pub fn raw(kind: Kind, width: u32, given: &[Term]) -> Term {
        let mut arguments = [Term::default(); 4];
        arguments[..given.len()].copy_from_slice(given);
        intern(Node { kind, width, arguments, varies: given.iter().any(|term| term.node().varies) })
    }

    pub fn constant(value: u128, width: u32) -> Term {
        Term::raw(Kind::Constant(value & mask(width)), width, &[])
    }

    pub fn truth(value: bool) -> Term {
        Term::constant(value.into(), 1)
    }

    /// The variable called `name`, which has its top bit set.
    pub fn named(name: u64, width: u32, varies: bool) -> Term {
        intern(Node { kind: Kind::Variable(name | 1 << 63), width, arguments: <_>::default(), varies })
    }

    /// A variable like no other.
    pub fn fresh(width: u32, varies: bool) -> Term {
        let name = POOL.with_borrow(|pool| pool.nodes.len() as u64);
        let kind = if width == 0 { Kind::Constant(0) } else { Kind::Variable(name) };
        intern(Node { kind, width, arguments: <_>::default(), varies: varies && width > 0 })
    }

    pub fn node(self) -> Node {
        POOL.with_borrow(|pool| pool.nodes[self.0 as usize])
    }

    pub fn width(self) -> u32 {
        self.node().width
    }

    /// Its value, if it is a constant.
    pub fn value(self) -> Option<u128> {
        if let Kind::Constant(value) = self.node().kind { Some(value) } else { None }
    }

    /// The arguments that it has.
    pub fn arguments(self) -> impl DoubleEndedIterator<Item = Term> {
        self.node().arguments.into_iter().filter(|&term| term != Term::default())
    }

    /// What `extract` gives for these bits of it, worked out once.
    pub(super) fn remembering(self, at: u32, width: u32, extract: impl FnOnce() -> Term) -> Term {
        POOL.with_borrow(|pool| pool.extracts.get(&(self, at, width)).copied()).unwrap_or_else(|| {
            let part = extract();
            POOL.with_borrow_mut(|pool| pool.extracts.insert((self, at, width), part));
            part
        })
    }

    /// It and all terms within it, each once and after its arguments.
    pub fn in_order(self) -> Vec<Term> {
        let (mut order, mut stack) = (Vec::new(), vec![(self, false)]);
        let mut seen = vec![false; self.0 as usize + 1];
        while let Some((term, is_ready)) = stack.pop() {
            if is_ready {
                order.push(term);
            } else if !std::mem::replace(&mut seen[term.0 as usize], true) {
                stack.push((term, true));
                stack.extend(term.arguments().rev().map(|argument| (argument, false)));
            }
        }
        order
    }

    /// Its value where variables and calls have those of `model`.
    pub fn under(self, model: &Model) -> u128 {
        let mut values = FxHashMap::default();
        for term in self.in_order() {
            let Node { kind, width, arguments, .. } = term.node();
            let value = match kind {
                Kind::Variable(_) | Kind::Call(_) => model.get(&term).copied().unwrap_or(0),
                _ => kind
                    .apply(arguments.map(|it| values.get(&it).copied().unwrap_or(0)), arguments[0].width()),
            };
            values.insert(term, value & mask(width));
        }
        values[&self]
    }
}

impl Kind {
    /// The result, not yet cut to size, on arguments whose first has `width` bits.
    pub(super) fn apply(self, [a, b, c, _]: [u128; 4], width: u32) -> u128 {
        let count = u32::try_from(b).unwrap_or(u32::MAX);
        match self {
            Kind::Constant(value) => value,
            Kind::Not => !a,
            Kind::And => a & b,
            Kind::Or => a | b,
            Kind::Xor => a ^ b,
            Kind::Add => a.wrapping_add(b),
            Kind::Sub => a.wrapping_sub(b),
            Kind::Mul => a.wrapping_mul(b),
            Kind::Udiv => a.checked_div(b).unwrap_or(u128::MAX),
            Kind::Urem => a.checked_rem(b).unwrap_or(a),
            Kind::Shl => a.unbounded_shl(count),
            Kind::Lshr => a.unbounded_shr(count),
            Kind::Ashr => ((a << (128 - width)) as i128 >> (128 - width)).unbounded_shr(count) as u128,
            Kind::Equal => (a == b).into(),
            Kind::Below => (a < b).into(),
            Kind::Choose => [c, b][a as usize],
            Kind::Extract(at) => a >> at,
            Kind::Concat => a | b << width,
            Kind::Fill => a.wrapping_neg(),
            Kind::Variable(_) | Kind::Call(_) => unreachable!("only a model has its value"),
        }
    }
}
