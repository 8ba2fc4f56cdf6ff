//! Erases the instructions that do nothing but give results which nothing reads.

use crate::rules::Exports;
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, Function, InstId, Operand};
use tinsel_engine::tables::PhysReg;

/// Whether the flag is live before some instruction, or at the end of the block. Few instructions ask, so it lags behind.
struct Flag {
    register: PhysReg,
    before: Option<InstId>,
    is_live: bool,
}

impl Flag {
    /// Each `inst` must come before those of earlier calls, and nothing after it may be erased later.
    fn is_live_after(&mut self, function: &Function, inst: InstId) -> bool {
        let next = function[inst].next();
        let mut between =
            std::iter::successors(next, |&it| function[it].next()).take_while(|&it| Some(it) != self.before);
        let verdict = |inst| {
            let is_flag = |it: &&Operand| matches!(it, Operand::Phys { reg, .. } if *reg == self.register);
            function.operands(inst).iter().filter(is_flag).map(|it| !it.is_def()).max()
        };
        (self.is_live, self.before) = (between.find_map(verdict).unwrap_or(self.is_live), next);
        self.is_live
    }
}

pub fn erase(cx: &mut Context, names: &Exports, block: BlockId) {
    let mut flag = Flag { register: names.scc, before: None, is_live: false };
    let mut next = cx.function[block].last();
    while let Some(inst) = next {
        let function = &*cx.function;
        next = function[inst].prev();
        let (mut writes, mut writes_flag) = (false, false);
        let is_needed =
            function.operands(inst).iter().filter(|it| it.is_def()).any(|&operand| match operand {
                Operand::Reg { reg, .. } => {
                    writes = true;
                    function[reg].uses() > 0
                }
                Operand::Phys { reg, .. } if reg == names.scc => {
                    writes_flag = true;
                    false
                }
                _ => true,
            });
        if is_needed || !(writes || writes_flag) {
            continue;
        }
        if cx.only_writes_registers(inst) && !(writes_flag && flag.is_live_after(function, inst)) {
            cx.function.erase(inst);
        }
    }
}
