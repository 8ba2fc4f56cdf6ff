//! Computes an address from an earlier one that lies a known distance away.
//!
//! An address is read as a base, a sum of multiples of values, and a constant. Two that differ only in the constant are
//! neighbours, however their sums were put together. Both are accessed, so neither is poison and their flags can be trusted.

use super::Numbering;
use super::addresses::{DEPTH, Step, Widening};
use crate::pointers::base_and_offset;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tinsel_engine::mir::{BlockId, InstId, Reg};
use tinsel_engine::tables::{InstFlags, Ty, op, sign_extend};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Atom {
    Value(Reg),
    /// A narrow sum that may wrap, by its number.
    Sum(u32),
}

type Terms = SmallVec<[(Atom, Widening, i64); 4]>;

#[derive(Default)]
struct Form {
    terms: Terms,
    constant: i64,
}

#[derive(Default)]
pub struct Neighbours {
    /// The pointer that each base and sum was first accessed through, with its constant and the block of the access.
    anchors: FxHashMap<(Reg, Terms), (Reg, i64, BlockId)>,
    sums: FxHashMap<(Terms, i64), u32>,
}

impl Numbering<'_, '_> {
    /// Adds `factor` times `reg` to `form`.
    fn add_terms(&mut self, form: &mut Form, reg: Reg, widening: Widening, factor: i64, depth: u32) {
        let mut add = |this: &mut Self, reg, widening, by: i64| {
            this.add_terms(form, reg, widening, factor.wrapping_mul(by), depth - 1)
        };
        match self.step(reg, widening) {
            Step::Constant(value) => form.constant = form.constant.wrapping_add(value.wrapping_mul(factor)),
            _ if depth == 0 => form.terms.push((Atom::Value(reg), widening, factor)),
            Step::Sum(a, b) => [a, b].into_iter().for_each(|it| add(self, it, widening, 1)),
            Step::Difference(a, b) => {
                [(a, 1), (b, -1)].into_iter().for_each(|(it, sign)| add(self, it, widening, sign))
            }
            Step::Product(a, by) => add(self, a, widening, by),
            Step::Extension(a, inner) => add(self, a, inner, 1),
            Step::Wrapping => {
                let (atom, low) = self.wrapping_sum(reg, depth);
                form.terms.push((atom, widening, factor));
                form.constant = form.constant.wrapping_add(low.wrapping_mul(factor));
            }
            Step::Opaque => form.terms.push((Atom::Value(reg), widening, factor)),
        }
    }

    /// `reg` as a sum and a constant that fits in the low bits which are zero in that, and so cannot carry.
    fn wrapping_sum(&mut self, reg: Reg, depth: u32) -> (Atom, i64) {
        let (mut form, bits) = (Form::default(), self.cx.ty(reg).bits());
        self.add_terms(&mut form, reg, Widening::None, 1, depth);
        form.terms.sort_unstable();
        let zeros = form.terms.iter().fold(bits - 1, |zeros, &(atom, _, factor)| {
            let own =
                if let Atom::Value(it) = atom { self.cx.known_bits(it).zeros.trailing_ones() } else { 0 };
            zeros.min(own + factor.trailing_zeros())
        });
        let low = form.constant & ((1 << zeros) - 1);
        let (rest, count) = (sign_extend(form.constant - low, bits), self.neighbours.sums.len() as u32);
        (Atom::Sum(*self.neighbours.sums.entry((form.terms, rest)).or_insert(count)), low)
    }

    /// Gives the load or store `access` a neighbour's address as its base, if there is one.
    pub(super) fn share_address(&mut self, access: InstId) {
        let pointer = self.cx.reg_at(access, 1);
        let (ty, block) = (self.cx.function[pointer].ty, self.cx.function[access].block());
        // Constants leave a narrow address at no cost, so its neighbours are found already.
        if ty.bits() <= self.cx.tables.target.word_bits
            || ty.bits() > 64
            || ty.address_space().is_none_or(|it| self.machine.space(it).needs_base_in_bounds)
        {
            return;
        }
        let (mut form, mut base) = (Form::default(), pointer);
        for _ in 0..DEPTH {
            let is_step = |&def: &InstId| {
                self.cx.function[def].opcode() == op::G_PTR_ADD
                    && self.cx.ty(self.cx.reg_at(def, 2)).bits() == ty.bits()
            };
            let Some(def) = self.cx.function[base].def().filter(is_step) else { break };
            self.add_terms(&mut form, self.cx.reg_at(def, 2), Widening::None, 1, DEPTH);
            base = self.cx.reg_at(def, 1);
        }
        if form.terms.is_empty() {
            return;
        }
        form.terms.sort_unstable();
        let own = (pointer, form.constant, block);
        let anchor = self.neighbours.anchors.entry((base, form.terms)).or_insert(own);
        if !self.flow.cfg.dominates(anchor.2, block) {
            *anchor = own;
        }
        let (near, distance) = (anchor.0, form.constant.wrapping_sub(anchor.1));
        let (near, offset) = base_and_offset(self.cx, near);
        if near != base_and_offset(self.cx, pointer).0 {
            let offset = offset.wrapping_add(distance);
            self.cx.build_for(access);
            let step = self.leaves.constant(self.cx.function, Ty::scalar(ty.bits()), offset);
            let address = match offset {
                0 => near,
                _ => self.value(op::G_PTR_ADD, ty, &[near, step], InstFlags::empty()),
            };
            self.cx.function.set_reg(access, 1, address);
        }
    }
}
