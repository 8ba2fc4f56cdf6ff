//! Moves computations into the branches that need them.

use crate::graph;
use crate::machine::{Machine, is_pure, plain_access, words_of};
use tinsel_engine::mir::{BlockId, InstId, MemOperand, Operand, Point, Reg};
use tinsel_engine::tables::{Divergence, Traits, op};
use tinsel_engine::uniformity::{incoming, is_constant, is_undefined};
use tinsel_engine::{Context, Flow};

/// How many dominators up it looks for the block that two uses have in common.
const REACH: usize = 16;

/// In a function that branches, it also removes what is dead.
pub fn move_code(cx: &mut Context<'_>, machine: &Machine) {
    if cx.function.layout.len() == 1 {
        return;
    }
    let flow = cx.flow();
    if flow.cfg.order().len() < flow.order.len() {
        return;
    }
    sink(cx, machine, &flow);
}

/// Moves what only one branch reads into that, unless more registers would be live on the way.
fn sink(cx: &mut Context, machine: &Machine, flow: &Flow) {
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
    // The place of the next block in which quick memory may change. A load from that may sink as far as its top.
    let mut changed_in = u32::MAX;
    for &block in cycles.order().iter().rev() {
        let mut next = cx.function[block].last();
        while let Some(inst) = next.filter(|&it| cx.function[it].opcode() != op::G_PHI) {
            next = cx.function[inst].prev();
            let mut place = block;
            let mut furthest = (is_pure(cx, inst) || cx.copied(inst).is_some()).then_some(u32::MAX);
            if furthest.is_none() {
                let is_quick = |space| machine.space(space).is_quick;
                if may_change_quick_memory(cx, machine, inst) {
                    changed_in = cycles.place(block);
                } else if plain_access(cx, inst).is_some_and(|it| is_quick(it.address_space)) {
                    furthest = Some(changed_in);
                }
            }
            if let Some(furthest) = furthest {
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
                let target = above.find(|&it| {
                    cycles.innermost(it) == cycles.innermost(block) && cycles.place(it) <= furthest
                });
                if let Some(target) = target.filter(|_| pays_to_sink(cx, inst)) {
                    let first = cx.function.insts(target).find(|&it| {
                        cx.function[it].opcode() != op::G_PHI && !cx.traits(it).contains(Traits::PROLOGUE)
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

fn may_change_quick_memory(cx: &Context, machine: &Machine, inst: InstId) -> bool {
    let is_elsewhere = |it: MemOperand| {
        let space = machine.space(it.address_space);
        !space.is_quick && space.memory >= 0
    };
    let is_ordered = || !cx.function.memory(inst).iter().all(MemOperand::is_plain);
    let writes = cx.traits(inst).intersects(Traits::MAY_STORE | Traits::SIDE_EFFECTS);
    if writes { !plain_access(cx, inst).is_some_and(is_elsewhere) } else { is_ordered() }
}

fn pays_to_sink(cx: &Context, inst: InstId) -> bool {
    let (function, info) = (&*cx.function, &cx.tables[cx.function[inst].opcode()]);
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
