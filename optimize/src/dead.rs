//! Removes what nothing with an effect depends on, cycles of phis included.

use crate::graph::Walk;
use crate::machine::{is_pure, plain_access};
use tinsel_engine::Context;
use tinsel_engine::mir::InstId;
use tinsel_engine::tables::op;

pub fn remove(cx: &mut Context) {
    let may_go = |inst: InstId| match cx.function[inst].opcode() {
        op::G_PHI => true,
        op::G_LOAD => plain_access(cx, inst).is_some(),
        _ => is_pure(cx, inst) || cx.copied(inst).is_some(),
    };
    let mut open: Vec<InstId> = cx.function.all_insts().filter(|&inst| !may_go(inst)).collect();
    let (mut is_needed, function) = (vec![false; cx.function.inst_count()], &mut *cx.function);
    open.iter().for_each(|inst| is_needed[inst.index()] = true);
    while let Some(inst) = open.pop() {
        let defs = function.inputs(inst).iter().filter_map(|input| function[input.reg()?].def());
        open.extend(defs.filter(|def| !std::mem::replace(&mut is_needed[def.index()], true)));
    }
    for position in 0..function.layout.len() {
        let mut walk = Walk::new(function, function.layout[position]);
        while let Some(inst) = walk.next(function) {
            if !is_needed[inst.index()] {
                function.erase(inst);
            }
        }
    }
}
