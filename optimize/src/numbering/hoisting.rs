//! Moves cheap computations up: out of loops, and above a branch if they are needed again after it.

use super::Numbering;
use tinsel_engine::Flow;
use tinsel_engine::mir::{BlockId, InstId};

/// How many loops an instruction may leave, and how many latches a loop may have for that.
const REACH: usize = 16;

/// Whether `block` is in a loop, and runs in each round of it.
pub(super) fn is_in_each_round(Flow { cfg, cycles, .. }: &Flow, block: BlockId) -> bool {
    cycles.innermost(block).is_some_and(|cycle| {
        let preds = cfg.preds(cycles.header(cycle));
        preds.len() <= REACH
            && preds.iter().all(|&it| !cycles.contains(cycle, it) || cfg.dominates(block, it))
    })
}

impl Numbering<'_, '_> {
    /// The blocks in which the inputs of `inst` are defined.
    fn homes(&self, inst: InstId) -> impl Iterator<Item = BlockId> {
        let function = &*self.cx.function;
        function.inputs(inst).iter().filter_map(|it| Some(function[function[it.reg()?].def()?].block()))
    }

    /// Moves `inst` to before the loops in which it is always the same.
    pub(super) fn leave_loops(&mut self, inst: InstId) {
        let (Flow { cfg, cycles, .. }, block) = (self.flow, self.cx.function[inst].block());
        let left = cycles.around(block).take(REACH).take_while(|&it| {
            cycles.is_reducible(it) && !self.homes(inst).any(|home| cycles.contains(it, home))
        });
        // The block above a loop may lie in another that it follows.
        let outside = left
            .filter_map(|it| cfg.idom(cycles.header(it)))
            .filter(|&it| cycles.left_between(it, block).next().is_none());
        if let Some(outside) =
            outside.last().filter(|_| self.machine.cost_of_speculating(self.cx, inst).is_some())
        {
            self.cx.function.move_to(inst, self.cx.end_of(outside));
        }
    }

    /// Moves `earlier` out of its branch, if it then serves `block` too.
    pub(super) fn leave_branch(&mut self, earlier: InstId, block: BlockId) -> bool {
        let (Flow { cfg, cycles, .. }, home) = (self.flow, self.cx.function[earlier].block());
        let serves = |&above: &BlockId| {
            cfg.dominates(above, block)
                && [home, block].iter().all(|&it| cycles.innermost(it) == cycles.innermost(above))
                && self.homes(earlier).all(|it| it != home)
                && self.machine.cost_of_speculating(self.cx, earlier).is_some()
        };
        let Some(above) = cfg.idom(home).filter(serves) else { return false };
        self.cx.function.move_to(earlier, self.cx.end_of(above));
        true
    }
}
