//! The effects of one side of a rule, as formulas.
//!
//! Memory has no model of its own. The result must load and store the pattern's bytes in the pattern's order,
//! which is more than refinement asks, and so proves it whatever memory holds and whatever aliases.

use super::term::Term;
use super::word::Formula;
use tinsel_engine::tables::Tables;
use tinsel_engine::tables::semantics::{Op, Primitive};
use tinsel_sim::{Domain, Fault, Step};

/// A byte that is loaded or stored.
#[derive(Clone, Copy, Debug)]
pub struct Byte {
    pub space: Term,
    /// Where its access starts, and how far in it lies.
    pub start: Term,
    pub offset: u32,
    pub value: Formula,
}

impl Byte {
    pub fn address(self) -> Term {
        self.start + self.start.like(self.offset.into())
    }

    fn lies_with(self, other: Byte) -> Term {
        let apart = self.start.like(u128::from(self.offset).wrapping_sub(other.offset.into()));
        self.space.equals(other.space) & (self.start + apart).equals(other.start)
    }
}

/// What one side has done.
#[derive(Clone, Debug)]
pub struct Trace {
    /// That nothing so far is undefined behaviour.
    pub is_defined: Term,
    pub uses_floats: bool,
    pub loads: Vec<Byte>,
    stores: Vec<Byte>,
    /// Events, jumps and exits, with their arguments.
    others: Vec<(Op, Vec<Term>)>,
    /// What the pattern loaded, if this is the result's.
    expected: Vec<Byte>,
    /// The name of the latest junk. Two results that run alike get the same.
    pub junk: u64,
}

impl Trace {
    /// Nothing yet, on a side that is to load the `expected` bytes.
    pub fn new(expected: Vec<Byte>) -> Trace {
        let is_defined = Term::truth(true);
        Trace {
            is_defined,
            uses_floats: false,
            loads: vec![],
            stores: vec![],
            others: vec![],
            expected,
            junk: 0,
        }
    }

    /// Bits that nothing on this side has to do with.
    pub fn junk(&mut self, width: u32) -> Term {
        self.junk += 1;
        if width == 0 { Term::default() } else { Term::named(self.junk, width, false) }
    }

    pub fn require(&mut self, condition: Term) {
        self.is_defined = self.is_defined & condition;
    }

    /// Takes down an effect of a lane that `runs`. `is_alone` says that no other lane has effects.
    pub fn record(
        &mut self,
        tables: &Tables,
        &Step { node, inputs, widths, .. }: &Step<Formula>,
        runs: Term,
        is_alone: bool,
    ) -> Result<Formula, Fault> {
        let sure = |word: Formula| !word.unsure().any();
        match node.op {
            Op::Apply(Primitive::Require) => self.require(!runs | sure(inputs[0]) & inputs[0].bits),
            Op::Apply(Primitive::Load | Primitive::Store) if !is_alone => {
                return Err(Fault::Malformed("it touches memory, and also looks across lanes"));
            }
            Op::Apply(Primitive::Load) if !self.stores.is_empty() => {
                return Err(Fault::Malformed("it loads after it stores"));
            }
            Op::Apply(Primitive::Load) => {
                let (first, mut word) = (self.first_byte(tables, inputs), Formula::default());
                let is_own =
                    |&space: &u32| first.space.equals(first.space.like(space.into())).value() != Some(0);
                let varies = first.start.node().varies
                    || tables.semantics.get().model.lane_memories.iter().any(is_own);
                for offset in 0..node.bits / 8 {
                    let expected = self.expected.get(self.loads.len());
                    let value = expected.map_or_else(|| Term::fresh(8, varies).into(), |byte| byte.value);
                    self.loads.push(Byte { offset, value, ..first });
                    word = word.below(value, 8 * offset);
                }
                return Ok(word);
            }
            Op::Apply(Primitive::Store) => {
                let first = self.first_byte(tables, inputs);
                let byte = |offset| Byte { offset, value: inputs[2].slice(8 * offset, 8), ..first };
                self.stores.extend((0..widths[2] / 8).map(byte));
            }
            Op::Apply(Primitive::CopyBytes | Primitive::FillBytes) => {
                return Err(Fault::Malformed("it copies or fills a block of memory"));
            }
            _ => {
                if node.op == Op::Apply(Primitive::JumpIf) {
                    self.require(sure(inputs[0]));
                }
                self.others
                    .push((node.op.clone(), inputs.iter().map(|input| input.bits.zext(128)).collect()));
            }
        }
        Ok(Formula::default())
    }

    /// Where an access starts, whose first inputs are a space and an address.
    fn first_byte(&mut self, tables: &Tables, inputs: &[Formula]) -> Byte {
        let space = inputs[0].bits.zext(32);
        let mut address = inputs[1];
        for number in 0..tables.target.pointer_bits.len() as u32 {
            if let Some(size) = tables.target.pointer(number).map(|ty| ty.bits()).filter(|&size| size < 64) {
                let is_it = space.equals(space.like(number.into()));
                address = Formula::select(is_it.into(), inputs[1].slice(0, size).slice(0, 64), address);
            }
        }
        self.require(!(inputs[0].unsure().any() | address.unsure().any()));
        Byte { space, start: address.bits, offset: 0, value: Formula::default() }
    }

    /// That these effects may replace those of `source`. The rest of a word that it reads is safe to read.
    pub fn refines(&self, source: &Trace, word_bytes: u32) -> Term {
        let others = || self.others.iter().zip(&source.others);
        let are_alike = others().all(|(a, b)| a.0 == b.0 && a.1.len() == b.1.len());
        let counts = |trace: &Trace| (trace.stores.len(), trace.others.len());
        let mut all = self.is_defined & Term::truth(counts(self) == counts(source) && are_alike);
        for (&a, &b) in others().flat_map(|(a, b)| a.1.iter().zip(&b.1)) {
            all = all & a.equals(b);
        }
        for (a, b) in self.stores.iter().zip(&source.stores) {
            all = all & a.lies_with(*b) & a.value.refines(b.value);
        }
        let word = |byte: &Byte| byte.address().bits(word_bytes.max(1).ilog2(), 64);
        for (index, byte) in self.loads.iter().enumerate() {
            let is_safe = match (source.loads.get(index), source.loads.last()) {
                (Some(same), _) => byte.lies_with(*same),
                (None, Some(last)) => byte.space.equals(last.space) & word(byte).equals(word(last)),
                (None, None) => Term::truth(false),
            };
            all = all & is_safe;
        }
        all
    }
}
