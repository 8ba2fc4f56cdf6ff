//! Turns a product like an earlier one into a sum: `(i + 1) * stride` is `i * stride + stride`.
//!
//! Unrolled loops are full of these. What is added to each such product is then added to the first alone.

use super::Numbering;
use crate::graph::result_of;
use rustc_hash::FxHashMap;
use tinsel_engine::mir::{InstId, Point, Reg};
use tinsel_engine::tables::{InstFlags, op};

#[derive(Default)]
pub struct Strides {
    /// For each index and stride, the latest product and the constant that it added to the index.
    products: FxHashMap<(Reg, Reg), (Reg, i64)>,
    /// For a product that has become a sum, the earlier product and the difference.
    steps: FxHashMap<Reg, (Reg, Reg)>,
    /// For a product and another value, their sum.
    sums: FxHashMap<(Reg, Reg), Reg>,
}

impl Numbering<'_, '_> {
    /// `reg` as another value and a constant that is added to that.
    fn index_and_constant(&self, reg: Reg) -> (Reg, i64) {
        let is_sum = |&def: &InstId| {
            let data = &self.cx.function[def];
            data.opcode() == op::G_ADD
                || data.opcode() == op::G_OR && data.flags.contains(InstFlags::DISJOINT)
        };
        let def = self.cx.function[reg].def().filter(is_sum);
        def.and_then(|def| Some((self.cx.reg_at(def, 1), self.cx.constant_value(self.cx.reg_at(def, 2))?)))
            .unwrap_or((reg, 0))
    }

    /// The definition of `reg`, if `inst` may read that.
    fn available(&self, reg: Reg, inst: InstId) -> Option<InstId> {
        let function = &*self.cx.function;
        function[reg]
            .def()
            .filter(|&def| self.flow.cfg.dominates(function[def].block(), function[inst].block()))
    }

    /// A sum that equals the `G_MUL` `inst`, if an earlier product gives one.
    pub(super) fn reduce_product(&mut self, inst: InstId) -> Option<Reg> {
        let [result, a, b] = [0, 1, 2].map(|index| self.cx.reg_at(inst, index));
        let ty = self.cx.function[result].ty;
        if !ty.is_scalar() || ty.bits() > 64 || [a, b].iter().any(|&it| self.cx.constant_value(it).is_some())
        {
            return None;
        }
        for (factor, stride) in [(a, b), (b, a)] {
            let (index, constant) = self.index_and_constant(factor);
            let known = self.strides.products.get(&(index, stride)).copied();
            let usable =
                known.and_then(|(product, known)| Some((product, known, self.available(product, inst)?)));
            let Some((earlier, known, def)) = usable else {
                self.strides.products.insert((index, stride), (result, constant));
                continue;
            };
            if known == constant {
                return Some(earlier)
                    .filter(|&it| it != result && self.cx.function[def].opcode() != op::G_MUL);
            }
            if self.cx.function[def].opcode() == op::G_MUL {
                self.remove_poison(def, index, known, stride);
            }
            self.cx.build_for(inst);
            let count = self.leaves.constant(self.cx.function, ty, constant.wrapping_sub(known));
            let step = self.value(op::G_MUL, ty, &[stride, count], InstFlags::empty());
            let sum = self.value(op::G_ADD, ty, &[earlier, step], InstFlags::empty());
            self.strides.products.insert((index, stride), (sum, constant));
            self.strides.steps.insert(sum, (earlier, step));
            return Some(sum);
        }
        None
    }

    /// Makes `product` plainly `(index + constant) * stride`: its flags may not hold where its result was not needed.
    fn remove_poison(&mut self, product: InstId, index: Reg, constant: i64, stride: Reg) {
        self.cx.function[product].flags = InstFlags::empty();
        if constant != 0 {
            let ty = self.cx.function[result_of(self.cx.function, product)].ty;
            let constant = self.leaves.constant(self.cx.function, ty, constant);
            let sum =
                self.cx.building_at(Point::Before(product), |cx| cx.build(op::G_ADD, ty, &[index, constant]));
            self.cx.function.set_reg(product, 1, sum);
            self.cx.function.set_reg(product, 2, stride);
        }
    }

    /// Another way to compute the `G_ADD` `inst`, which has no flags, from the sum with an earlier product.
    pub(super) fn reduce_sum(&mut self, inst: InstId) -> Option<Reg> {
        if self.strides.products.is_empty() {
            return None;
        }
        let [result, a, b] = [0, 1, 2].map(|index| self.cx.reg_at(inst, index));
        for (product, rest) in [(a, b), (b, a)] {
            let opcode = self.cx.function[product].maker();
            let step =
                (opcode == Some(op::G_ADD)).then(|| self.strides.steps.get(&product).copied()).flatten();
            let earlier =
                step.and_then(|(earlier, step)| Some((*self.strides.sums.get(&(earlier, rest))?, step)));
            if let Some((earlier, step)) = earlier.filter(|it| self.available(it.0, inst).is_some()) {
                self.cx.build_for(inst);
                let sum =
                    self.value(op::G_ADD, self.cx.function[result].ty, &[earlier, step], InstFlags::empty());
                self.strides.sums.insert((product, rest), sum);
                return Some(sum);
            } else if step.is_some() || opcode == Some(op::G_MUL) {
                self.strides.sums.insert((product, rest), result);
            }
        }
        None
    }
}
