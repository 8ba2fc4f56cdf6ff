//! Adds the phis for values whose definitions no longer dominate their uses.
//!
//! Each lane that reads such a value has still passed its definition. On the paths that only other lanes take, it is undefined.

use crate::graph::{self, Inputs};
use crate::leaves::Leaves;
use rustc_hash::FxHashMap;
use tinsel_engine::mir::{BlockId, Function, Reg};
use tinsel_engine::tables::op;
use tinsel_engine::{Context, Flow};

struct Repair<'r> {
    flow: &'r Flow,
    leaves: &'r mut Leaves,
    phis: FxHashMap<(Reg, BlockId), Reg>,
    /// Those that have no instruction yet.
    unbuilt: Vec<(Reg, BlockId, Reg)>,
}

pub fn restore_dominance(cx: &mut Context, leaves: &mut Leaves) {
    let (flow, function) = (cx.flow(), &mut *cx.function);
    let mut repair = Repair { flow: &flow, leaves, phis: FxHashMap::default(), unbuilt: Vec::new() };
    for &block in flow.cycles.order() {
        let mut next = function[block].first();
        while let Some(inst) = next {
            next = function[inst].next();
            let is_phi = function[inst].opcode() == op::G_PHI;
            for index in function[inst].result_count()..function.operands(inst).len() {
                let Some(value) = function.operands(inst)[index].reg() else { continue };
                let place =
                    if is_phi { function.operands(inst)[index + 1].block().unwrap_or(block) } else { block };
                let here = repair.value_in(function, value, place);
                if here != value {
                    function.set_reg(inst, index, here);
                }
            }
        }
    }
    while let Some((value, block, result)) = repair.unbuilt.pop() {
        let inputs: Inputs = flow
            .cfg
            .preds(block)
            .iter()
            .map(|&pred| (repair.value_in(function, value, pred), pred))
            .collect();
        graph::add_phi(function, block, result, &inputs);
    }
}

impl Repair<'_> {
    #[inline]
    fn value_in(&mut self, function: &mut Function, value: Reg, block: BlockId) -> Reg {
        match function[value].def().map(|def| function[def].block()) {
            Some(home) if home != block && !self.flow.cfg.dominates(home, block) => {
                self.merged(function, value, home, block)
            }
            _ => value,
        }
    }

    /// What stands for `value` in `block`, which its `home` does not dominate.
    fn merged(&mut self, function: &mut Function, value: Reg, home: BlockId, mut block: BlockId) -> Reg {
        let Flow { cfg, cycles, .. } = self.flow;
        while let Some(above) = cfg.idom(block).filter(|&above| !cfg.dominates(above, home)) {
            block = above;
        }
        let ty = function[value].ty;
        if cycles.place(block) < cycles.place(home) || cfg.preds(block).len() == 1 {
            return self.leaves.undefined(function, ty);
        }
        *self.phis.entry((value, block)).or_insert_with(|| {
            let result = function.add_reg(ty);
            self.unbuilt.push((value, block, result));
            result
        })
    }
}
