//! Keeps branches to distances that they can go.
//!
//! A long branch hops through *islands* of plain branches, which lie along the code and which other code jumps over.
//! That takes no register and leaves SCC alone, so it works anywhere, and after waits and hazards are settled.

use super::code::{Draft, Encoder};
use rustc_hash::FxHashMap;
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, InstId, Operand, Point, RegFlags};

/// If a branch is out of reach, sends all that would pass two islands through them, and says so.
pub fn add_islands(cx: &mut Context<'_>, encoder: &Encoder, draft: &Draft) -> bool {
    let (names, reach) = (&encoder.names, encoder.encoding.branch_reach);
    // Some room is left for what avoids bad distances.
    if draft.branches.iter().all(|&branch| draft.distance(branch).abs() <= reach - reach / 16) {
        return false;
    }
    // A direct branch passes at most two stretches of code, and has a quarter of its reach for the island between them.
    let mut cuts: Vec<(InstId, usize)> = Vec::new();
    for (index, &(inst, _)) in draft.ends.iter().enumerate() {
        let start = draft.start_of(index);
        if start >= cuts.last().map_or(0, |cut| cut.1) + reach as usize * 3 / 8
            && may_cut_before(cx, encoder, inst)
        {
            cuts.push((inst, start));
        }
    }
    let mut after_islands = FxHashMap::default();
    for (island, &(inst, _)) in cuts.iter().enumerate() {
        let before = cx.function[inst].block();
        let after = cx.function.split_block(Point::Before(inst));
        after_islands.insert(after, island);
        cx.at = Point::End(before);
        if let Some(wait) = encoder.encoding.wait_before_branch {
            cx.emit(wait, &[Operand::physical(names.sgpr_null, RegFlags::empty()), Operand::Imm(0)]);
        }
        cx.emit(names.S_BRANCH, &[Operand::Block(after)]);
    }

    let layout = cx.function.layout.clone();
    let mut stretch_of = vec![0; cx.function.block_count()];
    layout.iter().fold(0, |stretch, block| {
        stretch_of[block.index()] = after_islands.get(block).map_or(stretch, |island| island + 1);
        stretch_of[block.index()]
    });
    let (mut islands, mut hops) =
        (vec![Vec::new(); cuts.len()], FxHashMap::<(usize, BlockId), BlockId>::default());
    for &(index, target) in &draft.branches {
        let branch = draft.ends[index].0;
        let (from, to) = (stretch_of[cx.function[branch].block().index()], stretch_of[target.index()]);
        if from.abs_diff(to) < 2 {
            continue;
        }
        // From the target back to the branch.
        let mut next = target;
        for island in (0..from.abs_diff(to)).map(|step| if from < to { to - 1 - step } else { to + step }) {
            next = *hops.entry((island, target)).or_insert_with(|| {
                let hop = cx.function.add_block();
                cx.at = Point::End(hop);
                cx.emit(names.S_BRANCH, &[Operand::Block(next)]);
                islands[island].push(hop);
                hop
            });
        }
        let operand = cx.function.operands(branch).iter().position(|it| it.block().is_some());
        cx.function.set_operand(branch, operand.expect("a branch names a block"), Operand::Block(next));
    }
    let with_island = |block: &BlockId| {
        after_islands.get(block).map_or(&[][..], |&it| &islands[it]).iter().copied().chain([*block])
    };
    cx.function.layout = layout.iter().flat_map(with_island).collect();
    true
}

/// Not within a clause of memory instructions, nor between a read of the program counter and what is added to it.
fn may_cut_before(cx: &Context<'_>, encoder: &Encoder, inst: InstId) -> bool {
    let (function, names) = (&*cx.function, &encoder.names);
    let has_symbol =
        |inst: InstId| function.operands(inst).iter().any(|it| matches!(it, Operand::Global { .. }));
    [names.ScalarAluOps, names.VectorAluOps].iter().any(|&set| cx.tables.is_in(set, function[inst].opcode()))
        && !function[inst].bundled
        && !std::iter::successors(Some(inst), |&inst| function[inst].next()).take(3).any(has_symbol)
}

/// Lengthens each branch that would go astray, and says whether there was one.
pub fn avoid_bad_distances(cx: &mut Context<'_>, encoder: &Encoder, draft: &Draft) -> bool {
    let mut has_changed = false;
    for &branch in
        draft.branches.iter().filter(|&&it| Some(draft.distance(it)) == encoder.encoding.bad_distance)
    {
        cx.at = cx.function.after(draft.ends[branch.0].0);
        cx.emit(encoder.names.S_NOP, &[Operand::Imm(0)]);
        has_changed = true;
    }
    has_changed
}
