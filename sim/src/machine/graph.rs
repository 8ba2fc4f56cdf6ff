//! One instruction as a graph of 32-bit words, simplified as it is built.
//!
//! Semantics are written for every mode and modifier. Once those are constants, most of a program
//! folds away here. Each word knows which of its bits can be set, and whether all lanes share it.

use super::registers::Location;
use super::step::{Action, General};
use super::word::{ROW_LANES, Row, WordOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

/// An index into [`Graph::nodes`].
pub(super) type Id = usize;

/// A value as words, lowest first. The bits past its size are 0.
pub(super) type Words = SmallVec<[Id; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Constant(u32),
    /// A constant that differs between lanes.
    Pattern(Rc<[Row]>),
    Register(Location),
    Word(WordOp, [Id; 3]),
    /// Each lane's bit of a mask.
    Expand([Id; 2]),
    /// A word of the mask that has each lane's condition.
    Ballot(Id, usize),
    /// The first word in the lane that the second names.
    Lane([Id; 2]),
    /// The word in the first lane that acts.
    First(Id),
    /// What has several words as its result, or none. So many [`Node::Part`]s follow it.
    Call(Action, Vec<Id>, usize),
    Part(Id),
}

impl Node {
    pub fn inputs(&self) -> &[Id] {
        match self {
            Node::Constant(_) | Node::Pattern(_) | Node::Register(_) => &[],
            Node::Word(_, inputs) => inputs,
            Node::Expand(inputs) | Node::Lane(inputs) => inputs,
            Node::Ballot(input, _) | Node::First(input) | Node::Part(input) => std::slice::from_ref(input),
            Node::Call(_, inputs, _) => inputs,
        }
    }
}

pub(super) struct Graph {
    pub nodes: Vec<Node>,
    /// How many rows a word takes.
    pub rows: usize,
    /// The bits that each node may have set.
    ones: Vec<u32>,
    uniform: Vec<bool>,
    known: FxHashMap<Node, Id>,
}

/// The constant 0, in every graph.
pub(super) const ZERO: Id = 0;

/// Ones in the low `bits` bits.
pub(super) fn low_mask(bits: u32) -> u32 {
    !u32::MAX.unbounded_shl(bits)
}

/// Ones from the highest bit of `word` down.
pub(super) fn smeared(word: u32) -> u32 {
    u32::MAX.unbounded_shr(word.leading_zeros())
}

impl Graph {
    pub fn new(rows: usize) -> Graph {
        let mut graph = Graph {
            nodes: Vec::with_capacity(64),
            rows,
            ones: Vec::with_capacity(64),
            uniform: Vec::with_capacity(64),
            known: FxHashMap::with_capacity_and_hasher(64, Default::default()),
        };
        graph.constant(0);
        graph
    }

    pub fn ones(&self, id: Id) -> u32 {
        self.ones[id]
    }

    pub fn is_uniform(&self, id: Id) -> bool {
        self.uniform[id]
    }

    pub fn value(&self, id: Id) -> Option<u32> {
        if let Node::Constant(value) = self.nodes[id] { Some(value) } else { None }
    }

    /// Whether each lane's word is known in advance.
    pub fn is_known(&self, id: Id) -> bool {
        matches!(self.nodes[id], Node::Constant(_) | Node::Pattern(_))
    }

    /// The word of a [known](Graph::is_known) node in one lane.
    fn value_in(&self, id: Id, lane: usize) -> u32 {
        match &self.nodes[id] {
            Node::Pattern(rows) => rows[lane / ROW_LANES].0[lane % ROW_LANES],
            _ => self.ones[id],
        }
    }

    fn push(&mut self, node: Node, ones: u32, uniform: bool) -> Id {
        self.nodes.push(node);
        self.ones.push(ones);
        self.uniform.push(uniform);
        self.nodes.len() - 1
    }

    fn intern(&mut self, node: Node, ones: u32, uniform: bool) -> Id {
        let next = self.nodes.len();
        let id = *self.known.entry(node.clone()).or_insert(next);
        if id == next { self.push(node, ones, uniform) } else { id }
    }

    pub fn constant(&mut self, value: u32) -> Id {
        self.intern(Node::Constant(value), value, true)
    }

    /// The constant that has `word(lane)` in each lane.
    pub fn pattern(&mut self, word: impl Fn(&Graph, usize) -> u32) -> Id {
        let rows = (0..self.rows).map(|row| Row::from_fn(|lane| word(self, row * ROW_LANES + lane)));
        self.known_rows(rows.collect())
    }

    fn known_rows(&mut self, rows: Rc<[Row]>) -> Id {
        let words = || rows.iter().flat_map(|row| row.0);
        let ones = words().fold(0, |all, word| all | word);
        if words().all(|word| word == ones) {
            self.constant(ones)
        } else {
            self.intern(Node::Pattern(rows), ones, false)
        }
    }

    pub fn register(&mut self, location: Location, bits: u32) -> Id {
        self.intern(Node::Register(location), low_mask(bits), !location.per_lane)
    }

    pub fn expand(&mut self, mask: [Id; 2]) -> Id {
        let mask = [mask[0], if self.rows > 1 { mask[1] } else { ZERO }];
        if mask.iter().all(|&word| self.is_known(word)) {
            return self.pattern(|graph, lane| graph.ones[mask[lane / ROW_LANES]] >> (lane % ROW_LANES) & 1);
        }
        self.intern(Node::Expand(mask), 1, false)
    }

    pub fn ballot(&mut self, condition: Id, row: usize) -> Id {
        let is_mask = |id: Id| matches!(self.nodes[id], Node::Expand(_));
        match self.nodes[condition] {
            _ if row >= self.rows => ZERO,
            _ if self.uniform[condition] => self.binary(WordOp::Sub, ZERO, condition),
            Node::Expand(mask) => mask[row],
            Node::Word(op @ (WordOp::And | WordOp::Or | WordOp::Xor), [a, b, _])
                if self.ones[a] | self.ones[b] == 1 && (is_mask(a) || is_mask(b) || self.uniform[b]) =>
            {
                let (a, b) = (self.ballot(a, row), self.ballot(b, row));
                self.binary(op, a, b)
            }
            _ => self.intern(Node::Ballot(condition, row), u32::MAX, true),
        }
    }

    /// `word` in the lane `index`. Past the last lane any word will do, so the index wraps.
    pub fn lane(&mut self, word: Id, index: Id) -> Id {
        let lanes = self.rows * ROW_LANES;
        if self.uniform[word] {
            word
        } else if self.is_known(word) && self.is_known(index) {
            self.pattern(|graph, lane| graph.value_in(word, graph.value_in(index, lane) as usize % lanes))
        } else {
            self.intern(Node::Lane([word, index]), self.ones[word], self.uniform[index])
        }
    }

    /// `word` as one for the wave.
    pub fn first(&mut self, word: Id) -> Id {
        if self.uniform[word] { word } else { self.intern(Node::First(word), self.ones[word], true) }
    }

    /// An action with a result of `bits`, or none.
    pub fn call(&mut self, action: Action, inputs: Vec<Id>, bits: u32, uniform: bool) -> Words {
        let (is_pure, count) = (action.is_pure(), bits.div_ceil(32) as usize);
        let (node, next) = (Node::Call(action, inputs, count), self.nodes.len());
        let call = if is_pure { self.intern(node, 0, uniform) } else { self.push(node, 0, uniform) };
        if call == next {
            for at in (0..bits).step_by(32) {
                self.push(Node::Part(call), low_mask(bits - at), uniform);
            }
        }
        (call + 1..=call + count).collect()
    }

    /// Any operation, by way of the arithmetic that the interpreter uses.
    pub fn general(&mut self, general: General, inputs: Vec<Id>) -> Words {
        let (bits, uniform) = (general.bits, inputs.iter().all(|&input| self.uniform[input]));
        if !inputs.iter().all(|&input| self.is_known(input)) {
            return self.call(Action::General(general), inputs, bits, uniform);
        }
        let in_lane = |lane| general.apply(inputs.iter().map(|&input| self.value_in(input, lane)));
        let values: Vec<u128> = (0..if uniform { 1 } else { self.rows * ROW_LANES }).map(in_lane).collect();
        let word = |at: u32| match values[..] {
            [value] => self.constant((value >> at) as u32),
            _ => self.pattern(|_, lane| (values[lane] >> at) as u32),
        };
        (0..bits).step_by(32).map(word).collect()
    }

    pub fn unary(&mut self, op: WordOp, a: Id) -> Id {
        self.word(op, [a; 3])
    }

    pub fn binary(&mut self, op: WordOp, a: Id, b: Id) -> Id {
        use WordOp::*;
        let commutes = matches!(op, Add | Mul | MulHigh | And | Or | Xor | Eq);
        let (a, b) = if commutes && self.value(a).is_some() { (b, a) } else { (a, b) };
        self.word(op, [a, b, a])
    }

    pub fn with_constant(&mut self, op: WordOp, a: Id, b: u32) -> Id {
        let b = self.constant(b);
        self.binary(op, a, b)
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.word(WordOp::Select, [condition, then, otherwise])
    }

    /// `op` of `inputs`. Those that it does not take repeat the first.
    pub fn word(&mut self, op: WordOp, inputs: [Id; 3]) -> Id {
        let uniform = inputs.iter().all(|&input| self.uniform[input]);
        if inputs.iter().all(|&input| self.is_known(input)) {
            if uniform {
                let [a, b, c] = inputs.map(|input| self.ones[input]);
                return self.constant(op.on_words(a, b, c));
            }
            let folded = |row: usize| {
                let mut rows = inputs.map(|input| match &self.nodes[input] {
                    Node::Pattern(rows) => rows[row],
                    _ => Row([self.ones[input]; ROW_LANES]),
                });
                op.on_rows(&mut rows, 0, [0, 1, 2]);
                rows[0]
            };
            return self.known_rows((0..self.rows).map(folded).collect());
        }
        match (self.simplified(op, inputs), self.ones_of(op, inputs)) {
            (Some(simpler), _) => simpler,
            (None, 0) => ZERO,
            (None, ones) => self.intern(Node::Word(op, inputs), ones, uniform),
        }
    }

    fn ones_of(&self, op: WordOp, inputs: [Id; 3]) -> u32 {
        use WordOp::*;
        let ([a, b, c], amount) = (inputs.map(|input| self.ones[input]), self.value(inputs[1]));
        match (op, amount) {
            (Add, _) => a.checked_add(b).map_or(u32::MAX, smeared),
            (Mul, _) => a.checked_mul(b).map_or(u32::MAX, smeared),
            (MulHigh, _) => smeared(op.on_words(a, b, 0)),
            (And, _) => a & b,
            (Or | Xor, _) => a | b,
            (Shl | Lshr | Ashr, Some(amount)) => op.on_words(a, amount, 0),
            (Lshr | Udiv | Urem, _) => smeared(a),
            (Eq | Below | Less, _) => 1,
            (Select, _) => b | c,
            (CountOnes | LeadingZeros | TrailingZeros, _) => 63,
            (Fcompare, _) => 15,
            (Fclass | HalfClass | DoubleClass, _) => 0x3ff,
            (ToHalf | FmaToHalf, _) => 0xffff,
            _ => u32::MAX,
        }
    }

    /// The operation and the inputs of `id`, if its second is a constant.
    pub fn by_constant(&self, id: Id) -> Option<(WordOp, Id, u32)> {
        let Node::Word(op, [a, b, _]) = self.nodes[id] else { return None };
        Some((op, a, self.value(b)?))
    }

    fn simplified(&mut self, op: WordOp, [a, b, c]: [Id; 3]) -> Option<Id> {
        use WordOp::*;
        let (ones, inner) = (self.ones[a], self.by_constant(a));
        Some(match (op, self.value(b), inner) {
            (Select, ..) if b == c => b,
            (Select, ..) if self.value(a).is_some() => {
                if a == ZERO {
                    c
                } else {
                    b
                }
            }
            (Select, _, Some((Xor, opposite, 1))) if ones == 1 => self.select(opposite, c, b),
            (Select, Some(1), _) if c == ZERO && ones == 1 => a,
            (Add | Sub | Or | Xor | Shl | Lshr | Ashr, Some(0), _) => a,
            (Shl, ..) if a == ZERO => ZERO,
            (And | Or, ..) if a == b => a,
            (Sub | Xor | Below | Less, ..) if a == b => ZERO,
            (Eq, ..) if a == b => self.constant(1),
            (Mul, Some(k), _) if k.is_power_of_two() => self.with_constant(Shl, a, k.ilog2()),
            (Udiv, Some(k), _) if k.is_power_of_two() => self.with_constant(Lshr, a, k.ilog2()),
            (Urem, Some(k), _) if k.is_power_of_two() => self.with_constant(And, a, k - 1),
            (And, Some(k), _) if ones & !k == 0 => a,
            (And, Some(k), Some((And, x, j))) => self.with_constant(And, x, j & k),
            (Or, Some(k), _) if ones & !k == 0 => b,
            (Xor, Some(k), Some((Xor, x, j))) => self.with_constant(Xor, x, j ^ k),
            (Shl, Some(k @ ..32), Some((Lshr, x, j))) if j == k => self.with_constant(And, x, u32::MAX << k),
            (Ashr, ..) if ones >> 31 == 0 => self.binary(Lshr, a, b),
            (LshrLow, Some(0), _) => self.binary(Lshr, a, c),
            (Eq, Some(k), _) if k & !ones != 0 => ZERO,
            (Eq, Some(0), _) if ones == 1 => self.with_constant(Xor, a, 1),
            (Eq, Some(1), _) if ones == 1 => a,
            (Below, Some(0), _) => ZERO,
            (Below, Some(k), _) if ones < k => self.constant(1),
            (Below, ..) if self.value(a).is_some_and(|k| k >= self.ones[b]) => ZERO,
            (Less, ..) if (ones | self.ones[b]) >> 31 == 0 => self.binary(Below, a, b),
            _ => return None,
        })
    }
}
