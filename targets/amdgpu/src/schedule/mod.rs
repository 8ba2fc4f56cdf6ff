//! Orders the instructions of each block: first so that few registers are live, and then so that loads start early.
//!
//! Loads go up only as far as leaves the function the waves that it could have anyway.

mod early;
mod graph;
mod lazy;

use crate::allocate;
use crate::registers::{self, Registers};
use crate::rules::Exports;
use graph::{Graph, Lives, Pressure, VECTOR};
use tinsel_engine::mir::{Cfg, Cycles, Point};
use tinsel_engine::{Context, PassResult};

/// With no more vector registers live than this, no order is worth looking for.
const FEW: i32 = 12;
/// One in so many registers is left free, since allocation cannot fill every gap.
const SLACK: i32 = 8;

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (files, own) = (allocate::files(cx, names)?, Registers::of(cx, names)?);
    let cycles = Cycles::new(cx.function, &Cfg::new(cx.function));
    let mut lives = Lives::new(cx, &files, &cycles);
    let (mut blocks, mut peak) = (Vec::new(), 0);
    let mut graph = Graph::default();
    for (&block, place) in cycles.order().iter().zip(0..) {
        graph.read(cx, names, &mut lives, block, place);
        let mut order: Vec<u32> = (0..graph.nodes.len() as u32).collect();
        let mut live = graph.pressure(&order);
        let highest = |live: &[Pressure]| live.iter().map(|it| it[VECTOR]).max().unwrap_or(0);
        let mut is_changed = false;
        if highest(&live) > FEW.max(peak) {
            let other = lazy::order(&graph);
            let then = graph.pressure(&other);
            if highest(&then) < highest(&live) {
                (order, live, is_changed) = (other, then, true);
            }
        }
        peak = peak.max(highest(&live));
        if is_changed || graph.has_loads {
            blocks.push((block, std::mem::take(&mut graph), order, live));
        }
    }

    let limits = &own.chip.limits;
    let possible = crate::inputs::number(cx, ["occupancy"])
        .ok()
        .flatten()
        .filter(|&it| it > 0)
        .map_or(usize::MAX, |it| it as usize);
    let waves = limits.waves_with(0, (peak + peak / SLACK) as usize).min(possible);
    let mut most =
        [limits.sgprs_for(waves).min(own.budget.sgprs), limits.vgprs_for(waves).min(own.budget.vgprs)];
    if !registers::is_entry(cx) {
        // Past these, a called function would have to save registers.
        let first_saved = |file: registers::File| {
            (0..file.count).find(|number| own.callee_saved.contains(file.first_unit + number))
        };
        most = [(most[0], own.chip.sgprs), (most[1], own.chip.vgprs)]
            .map(|(most, file)| first_saved(file).map_or(most, |first| first.min(most)));
    }
    let most = most.map(|most| most as i32 - most as i32 / SLACK);
    for (block, graph, order, live) in blocks {
        let order = if graph.has_loads { early::order(&graph, &order, live, most) } else { order };
        // What is in its place already stays there.
        let mut next = graph.insts.first().copied();
        for &inst in order.iter().flat_map(|&node| graph.insts_of(node)) {
            match next {
                Some(first) if first == inst => next = cx.function[inst].next(),
                _ => cx.function.move_to(inst, next.map_or(Point::End(block), Point::Before)),
            }
        }
    }
    Ok(())
}
