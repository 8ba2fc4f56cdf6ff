//! Takes the constant parts out of an address, and adds them last.
//!
//! An index is often computed in 32 bits and then extended. A constant may leave it only through operations that do not
//! wrap, and what remains is then computed in the full size, where it might have wrapped without the constant. That is
//! too dear for a sum of two values, which is left to [`neighbours`](super::neighbours).

use super::Numbering;
use crate::graph::result_of;
use tinsel_engine::mir::{InstId, Reg};
use tinsel_engine::tables::{InstFlags, Opcode, Ty, op, sign_extend};

/// How many definitions deep a constant is looked for.
pub(super) const DEPTH: u32 = 6;
const IN_BOUNDS: InstFlags = InstFlags::INBOUNDS.union(InstFlags::NUSW).union(InstFlags::NUW);

/// How a part of an offset gets to the size of the whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Widening {
    None,
    Signed,
    Unsigned,
}

/// An operation that a constant can pass through.
pub(super) enum Step {
    Constant(i64),
    Sum(Reg, Reg),
    Difference(Reg, Reg),
    Product(Reg, i64),
    Extension(Reg, Widening),
    /// One of those, which may wrap before it is widened.
    Wrapping,
    Opaque,
}

impl Numbering<'_, '_> {
    fn constant_as(&self, reg: Reg, widening: Widening) -> Option<i64> {
        let (value, bits) = (self.cx.constant_value(reg)?, self.cx.ty(reg).bits());
        Some(if widening == Widening::Unsigned { value & !(-1i64).unbounded_shl(bits) } else { value })
    }

    pub(super) fn step(&mut self, reg: Reg, widening: Widening) -> Step {
        let Some(def) = self.cx.function[reg].def() else { return Step::Opaque };
        let (opcode, flags) = (self.cx.function[def].opcode(), self.cx.function[def].flags);
        let input = |this: &Self, index| this.cx.reg_at(def, index);
        let is_exact = match widening {
            Widening::None => true,
            Widening::Signed => flags.contains(InstFlags::NSW),
            Widening::Unsigned => flags.contains(InstFlags::NUW),
        };
        match opcode {
            op::G_CONSTANT => self.constant_as(reg, widening).map_or(Step::Opaque, Step::Constant),
            op::G_OR if flags.contains(InstFlags::DISJOINT) => Step::Sum(input(self, 1), input(self, 2)),
            op::G_ZEXT
                if flags.contains(InstFlags::NNEG)
                    && !self.has_no_carry(input(self, 1))
                    && widening != Widening::Unsigned =>
            {
                Step::Extension(input(self, 1), Widening::Signed)
            }
            op::G_ZEXT => Step::Extension(input(self, 1), Widening::Unsigned),
            op::G_SEXT if widening != Widening::Unsigned => Step::Extension(input(self, 1), Widening::Signed),
            op::G_ADD | op::G_SUB | op::G_MUL | op::G_SHL if !is_exact => Step::Wrapping,
            op::G_ADD => Step::Sum(input(self, 1), input(self, 2)),
            op::G_SUB => Step::Difference(input(self, 1), input(self, 2)),
            op::G_MUL => self
                .constant_as(input(self, 2), widening)
                .map_or(Step::Opaque, |factor| Step::Product(input(self, 1), factor)),
            op::G_SHL => {
                let count = self
                    .cx
                    .constant_value(input(self, 2))
                    .filter(|&it| (0..i64::from(self.cx.ty(reg).bits()) - 1).contains(&it));
                count.map_or(Step::Opaque, |count| Step::Product(input(self, 1), 1 << count))
            }
            _ => Step::Opaque,
        }
    }

    /// Whether the definition of `reg` says that it does not wrap as an unsigned number.
    fn has_no_carry(&self, reg: Reg) -> bool {
        self.cx.function[reg]
            .def()
            .is_some_and(|def| self.cx.function[def].flags.intersects(InstFlags::NUW | InstFlags::DISJOINT))
    }

    /// The constant that can be taken out of `reg`.
    fn constant_part(&mut self, reg: Reg, widening: Widening, depth: u32) -> i64 {
        let part = |this: &mut Self, reg, widening| this.constant_part(reg, widening, depth - 1);
        match self.step(reg, widening) {
            Step::Constant(value) => value,
            _ if depth == 0 => 0,
            Step::Sum(_, b) | Step::Difference(_, b)
                if widening != Widening::None && self.cx.constant_value(b).is_none() =>
            {
                0
            }
            Step::Sum(a, b) => part(self, a, widening).wrapping_add(part(self, b, widening)),
            Step::Difference(a, b) => part(self, a, widening).wrapping_sub(part(self, b, widening)),
            Step::Product(a, factor) => part(self, a, widening).wrapping_mul(factor),
            Step::Extension(a, inner) => part(self, a, inner),
            Step::Wrapping | Step::Opaque => 0,
        }
    }

    /// `reg` without that constant, or nothing for zero. It has the type `full`, or else still needs `widening`.
    fn variable_part(&mut self, reg: Reg, widening: Widening, depth: u32, full: Ty) -> Option<Reg> {
        let step = self.step(reg, widening);
        if !matches!(step, Step::Constant(_)) && self.constant_part(reg, widening, depth) == 0 {
            return Some(reg);
        }
        let part = |this: &mut Self, reg, widening| this.variable_part(reg, widening, depth - 1, full);
        match step {
            Step::Constant(_) => None,
            Step::Sum(a, b) => match (part(self, a, widening), part(self, b, widening)) {
                (Some(a), Some(b)) => Some(self.combine(op::G_ADD, [a, b], widening, full)),
                (a, b) => a.or(b),
            },
            Step::Difference(a, b) => match (part(self, a, widening), part(self, b, widening)) {
                (a, None) => a,
                (a, Some(b)) => {
                    let a = a.unwrap_or_else(|| self.leaves.constant(self.cx.function, full, 0));
                    Some(self.combine(op::G_SUB, [a, b], widening, full))
                }
            },
            Step::Product(a, factor) => {
                let a = part(self, a, widening)?;
                let factor = self.leaves.constant(self.cx.function, full, factor);
                Some(self.combine(op::G_MUL, [a, factor], widening, full))
            }
            Step::Extension(a, inner) => part(self, a, inner).map(|a| self.widened(a, inner, full)),
            Step::Wrapping | Step::Opaque => Some(reg),
        }
    }

    fn widened(&mut self, reg: Reg, widening: Widening, full: Ty) -> Reg {
        let opcode = if widening == Widening::Signed { op::G_SEXT } else { op::G_ZEXT };
        if self.cx.ty(reg).bits() == full.bits() {
            reg
        } else {
            self.value(opcode, full, &[reg], InstFlags::empty())
        }
    }

    fn combine(&mut self, opcode: Opcode, inputs: [Reg; 2], widening: Widening, full: Ty) -> Reg {
        let inputs = inputs.map(|input| self.widened(input, widening, full));
        self.value(opcode, full, &inputs, InstFlags::empty())
    }

    /// A better way to compute the `G_PTR_ADD` `inst`, if there is one.
    pub(super) fn split_address(&mut self, inst: InstId) -> Option<Reg> {
        let (mut base, offset) = (self.cx.reg_at(inst, 1), self.cx.reg_at(inst, 2));
        let (pointer, full) = (self.cx.function[base].ty, self.cx.ty(offset));
        if pointer.is_vector() || pointer.bits() != full.bits() || full.bits() > 64 {
            return None;
        }
        let (mut flags, own) =
            (self.cx.function[inst].flags & IN_BOUNDS, self.constant_part(offset, Widening::None, DEPTH));
        let inner = self.cx.function[base].def_if(op::G_PTR_ADD);
        let inherited = inner.and_then(|def| Some((def, self.cx.constant_value(self.cx.reg_at(def, 2))?)));
        let is_constant = self.cx.constant_value(offset).is_some();
        match inherited {
            None if is_constant && own == 0 => return Some(base),
            None if is_constant || own == 0 => return None,
            None => {}
            Some((def, _)) => (base, flags) = (self.cx.reg_at(def, 1), flags & self.cx.function[def].flags),
        }
        let inherited = inherited.map_or(0, |it| it.1);
        let total = sign_extend(own.wrapping_add(inherited), full.bits());

        self.cx.build_for(inst);
        let variable = self.variable_part(offset, Widening::None, DEPTH, full);
        // Between two addresses in an object lies another.
        let is_small = |it: i64| (0..1 << 30).contains(&it);
        if !(is_small(own)
            && is_small(inherited)
            && variable.is_none_or(|it| self.cx.known_bits(it).zeros >> 30 == u64::MAX >> 30))
        {
            let needs_flags =
                pointer.address_space().is_some_and(|it| self.machine.space(it).needs_base_in_bounds);
            if needs_flags && !flags.is_empty() {
                return None;
            }
            flags = InstFlags::empty();
        }
        if let Some(variable) = variable {
            base = self.value(op::G_PTR_ADD, pointer, &[base, variable], flags);
        }
        if total != 0 {
            let total = self.leaves.constant(self.cx.function, full, total);
            base = self.value(op::G_PTR_ADD, pointer, &[base, total], flags);
        }
        Some(base).filter(|&it| it != result_of(self.cx.function, inst))
    }
}
