//! Makes control flow fit for a wave whose lanes may disagree.
//!
//! A wave takes one edge at a time. So a divergent branch must become an `if` whose region has one way in and ends
//! where the waiting lanes are, and a loop that lanes leave at different times must have one latch that is its only
//! way out. Uniform branches stay as they are. [`regions`] reshapes the graph, with plain branches, and the target's
//! intrinsics go in last.

mod flags;
mod irreducible;
mod regions;
mod repair;
mod returns;

use crate::graph::{self, End};
use crate::leaves::Leaves;
use regions::{Kind, Region};
use serde::Deserialize;
use tinsel_engine::mir::{BlockId, Function, InstId, Operand, Point};
use tinsel_engine::tables::{Opcode, Ty, op};
use tinsel_engine::uniformity::{incoming, is_undefined};
use tinsel_engine::{Context, PassResult};

/// The instructions that switch lanes off and on. They have the operands of AMDGPU's intrinsics.
#[derive(Debug, Deserialize)]
pub struct ControlIntrinsics {
    /// Keeps the lanes in which a condition holds. Gives whether there are any, and the others.
    pub branch: Opcode,
    /// Swaps the active lanes for those that `branch` set aside.
    pub otherwise: Opcode,
    /// Adds the lanes in which a condition holds to those that have left a loop.
    pub leave: Opcode,
    /// Switches those off, and gives whether no lane remains.
    pub repeat: Opcode,
    /// Switches lanes on again.
    pub restore: Opcode,
    /// The type of a set of lanes.
    pub mask: Ty,
}

/// After so many tries in which new phis made more branches divergent, all are taken to be.
const TRIES: usize = 4;

/// Structures each branch that bank selection could find divergent. It also removes unreachable blocks, makes every
/// cycle a natural loop, and lays the blocks out in reverse post-order with each loop in one run.
pub fn structurize(cx: &mut Context<'_>, control: &ControlIntrinsics) -> PassResult {
    let entry = cx.function.layout[0];
    if cx.function.layout.len() == 1 && cx.function[entry].successors.is_empty() {
        return Ok(());
    } else if !cx.flow().cfg.preds(entry).is_empty() {
        return cx.give_up_on_function("its entry block is the target of a branch");
    }
    let mut ends = match graph::ends(cx.function) {
        Ok(ends) => ends,
        Err(block) => return refuse(cx, block, "only plain branches can be structured"),
    };
    graph::set_ends(cx.function, &ends);
    graph::tidy_layout(cx);
    irreducible::make_reducible(cx, &mut ends);

    let mut is_divergent = find_divergent(cx, &ends, &[])?;
    if !is_divergent.contains(&true) {
        return Ok(());
    }
    let way_out = returns::unify(cx, &mut ends);
    for tries in 1.. {
        is_divergent.resize(ends.len(), false);
        let is_uniform =
            |block: &BlockId| matches!(ends[block.index()], End::Branch(..)) && !is_divergent[block.index()];
        let uniform: Vec<BlockId> = cx.function.layout.iter().copied().filter(is_uniform).collect();
        let before = (!uniform.is_empty()).then(|| cx.function.clone());
        let mut leaves = Leaves::default();
        let (regions, new_ends) = match regions::build(cx, &ends, &is_divergent, way_out, &mut leaves) {
            Ok(built) => built,
            Err(block) => {
                return refuse(cx, block, "only some lanes come here, and the others would never return");
            }
        };
        cx.flow_has_changed();
        graph::tidy_layout(cx);
        repair::restore_dominance(cx, &mut leaves);

        if let Some(before) = before {
            let mut parts_lanes = vec![false; new_ends.len()];
            regions.iter().for_each(|region| parts_lanes[region.block.index()] = true);
            let now = find_divergent(cx, &new_ends, &parts_lanes)?;
            if uniform.iter().any(|block| now[block.index()]) {
                uniform
                    .iter()
                    .for_each(|block| is_divergent[block.index()] = now[block.index()] || tries >= TRIES);
                *cx.function = before;
                cx.flow_has_changed();
                continue;
            }
        }
        annotate(cx, control, &regions, &mut leaves);
        break;
    }
    Ok(())
}

fn refuse(cx: &Context, block: BlockId, why: &str) -> PassResult {
    cx.function[block].last().map_or_else(|| cx.give_up_on_function(why), |inst| cx.give_up(inst, why))
}

/// For each block, whether lanes may part at its end, given that they do in those that are `known`.
fn find_divergent(cx: &mut Context, ends: &[End], known: &[bool]) -> PassResult<Vec<bool>> {
    if !ends.iter().any(|end| matches!(end, End::Branch(..))) {
        return Ok(vec![false; ends.len()]);
    }
    let word = cx.tables.target.word_bits;
    cx.find_divergent_branches(|function, inst| match function[inst].opcode() {
        op::G_BRCOND => known.get(function[inst].block().index()) == Some(&true),
        op::G_PHI => is_fragile(function, inst, word),
        _ => false,
    })
}

/// A phi of one value, or of one beside undefined ones, is uniform wherever it stands. But once the legalizer has
/// widened or cut up each input, they no longer look the same.
fn is_fragile(function: &Function, phi: InstId, word: u32) -> bool {
    let ty = function[graph::result_of(function, phi)].ty;
    let mut defined = incoming(function, phi).map(|it| it.1).filter(|&value| !is_undefined(function, value));
    let first = defined.next();
    (ty.is_vector() || ![1, word, 2 * word].contains(&ty.bits())) && defined.all(|value| Some(value) == first)
}

/// Puts the intrinsics in.
fn annotate(cx: &mut Context, control: &ControlIntrinsics, regions: &[Region], leaves: &mut Leaves) {
    let (flow, mut masks) = (cx.flow(), Vec::with_capacity(regions.len()));
    for region in regions {
        let Some(branch) = graph::branches(cx.function, region.block)[0] else { continue };
        (cx.at, cx.source) = (Point::Before(branch), cx.function[branch].source);
        let (condition, [taken, mask]) =
            (cx.reg_at(branch, 0), [Ty::S1, control.mask].map(|ty| cx.function.add_reg(ty)));
        let both = |input| [Operand::write(taken), Operand::write(mask), Operand::read(input)];
        match region.kind {
            Kind::If => cx.emit(control.branch, &both(condition)),
            Kind::Else { of } => cx.emit(control.otherwise, &both(masks[of])),
            Kind::Loop { header } => {
                let (gone, nobody) =
                    (cx.function.add_reg(control.mask), leaves.constant(cx.function, control.mask, 0));
                let from = |&pred: &BlockId| (if pred == region.block { mask } else { nobody }, pred);
                graph::add_phi(
                    cx.function,
                    header,
                    gone,
                    &flow.cfg.preds(header).iter().map(from).collect::<graph::Inputs>(),
                );
                cx.build_into(control.leave, mask, &[condition, gone]);
                cx.build_into(control.repeat, taken, &[mask])
            }
        };
        cx.function.set_reg(branch, 0, taken);
        masks.push(mask);
        if !region.has_else {
            cx.at = cx.start_of(region.join);
            cx.emit(control.restore, &[Operand::read(mask)]);
        }
    }
}
