//! Moves computations into the branches that need them.

use crate::graph;
use crate::machine::{is_pure, words_of};
use tinsel_engine::mir::{BlockId, InstId, Operand, Point, Reg};
use tinsel_engine::tables::{Divergence, Traits, op};
use tinsel_engine::uniformity::{incoming, is_constant, is_undefined};
use tinsel_engine::{Context, Flow};

/// How many dominators up it looks for the block that two uses have in common.
const REACH: usize = 16;

/// It also removes what is dead.
pub fn move_code(cx: &mut Context<'_>) {
    let flow = cx.flow();
    if flow.cfg.order().len() < flow.order.len() {
        return;
    }
    sink(cx, &flow);
}

/// Moves what only one branch reads into that, unless more registers would be live on the way.
fn sink(cx: &mut Context, flow: &Flow) {
    let Flow { cfg, cycles, .. } = flow;
    // For each instruction, a block that dominates the uses of its results.
    let mut needed_in: Vec<Option<BlockId>> = vec![None; cx.function.inst_count()];
    let note = |needed_in: &mut [Option<BlockId>], cx: &Context, reg: Reg, block: BlockId| {
        let Some(def) = cx.function[reg].def() else { return };
        let home = cx.function[def].block();
        let common = match needed_in[def.index()] {
            None => Some(block),
            Some(known) if known == home || block == home => None,
            Some(known) => std::iter::successors(Some(known), |&it| cfg.idom(it))
                .take(REACH)
                .find(|&it| cfg.dominates(it, block)),
        };
        needed_in[def.index()] = common.or(Some(home));
    };
    for &block in cfg.order() {
        for phi in graph::phi_list(cx.function, block) {
            incoming(cx.function, phi).for_each(|(_, value, from)| note(&mut needed_in, cx, value, from));
        }
    }
    for &block in cfg.order().iter().rev() {
        let mut next = cx.function[block].last();
        while let Some(inst) = next.filter(|&it| cx.function[it].opcode != op::G_PHI) {
            next = cx.function[inst].prev();
            let mut place = block;
            if is_pure(cx, inst) || cx.copied(inst).is_some() {
                if cx
                    .function
                    .results(inst)
                    .iter()
                    .filter_map(|it| it.reg())
                    .all(|reg| cx.function[reg].uses() == 0)
                {
                    cx.function.erase(inst);
                    continue;
                }
                let mut above = std::iter::successors(needed_in[inst.index()], |&it| cfg.idom(it))
                    .take(REACH)
                    .take_while(|&it| it != block);
                let target = above.find(|&it| cycles.innermost(it) == cycles.innermost(block));
                if let Some(target) = target.filter(|_| pays_to_sink(cx, inst)) {
                    let first = cx.function.insts(target).find(|&it| {
                        cx.function[it].opcode != op::G_PHI && !cx.traits(it).contains(Traits::PROLOGUE)
                    });
                    cx.function.move_to(inst, first.map_or(Point::End(target), Point::Before));
                    place = target;
                }
            }
            // Nothing can sink to above a block's prologue.
            let is_prologue = cx.traits(inst).contains(Traits::PROLOGUE);
            for reg in cx.function.inputs(inst).iter().filter_map(|it| it.reg()) {
                let home = cx.function[reg].def().filter(|_| is_prologue).map(|def| cx.function[def].block());
                note(&mut needed_in, cx, reg, home.unwrap_or(place));
            }
        }
    }
}

fn pays_to_sink(cx: &Context, inst: InstId) -> bool {
    let (function, info) = (&*cx.function, &cx.tables[cx.function[inst].opcode]);
    let words = |operands: &[Operand], only_own: bool| -> u32 {
        let regs = operands
            .iter()
            .filter_map(|it| it.reg())
            .filter(|&it| !is_constant(function, it) && !is_undefined(function, it));
        regs.filter(|&it| !only_own || function[it].uses() == 1).map(|it| words_of(cx, it)).sum()
    };
    // What reads a lane's own state may depend on where it stands.
    info.divergence != Divergence::Always
        && function.inputs(inst).iter().any(|it| it.number().is_none())
        && words(function.inputs(inst), true) <= words(function.results(inst), false)
}
