//! Orders the instructions of each block three times: so that few registers are live, so that loads start early, and so that
//! arithmetic overlaps.
//!
//! Loads go up only as far as leaves the function the waves that it could have anyway.

mod early;
mod graph;
mod lazy;
mod overlap;

use crate::allocate;
use crate::registers::{self, Registers};
use crate::rules::Exports;
use graph::{Graph, Lives, Pressure, VECTOR};
use serde::Deserialize;
use tinsel_engine::mir::{Cfg, Cycles, Point};
use tinsel_engine::tables::SetId;
use tinsel_engine::{Context, PassResult};

/// With no more vector registers live than this, no order is worth looking for.
const FEW: i32 = 12;
/// With more than this, a second one is.
const MANY: i32 = 56;
/// One in so many registers is left free, since allocation cannot fill every gap.
const SLACK: i32 = 8;
/// How many more vector registers than the function has needed so far overlapping may take.
const FOR_OVERLAP: i32 = 2;
/// The same for loads from LDS.
const FOR_LOCAL_LOADS: i32 = 6;

#[derive(Deserialize)]
#[serde(transparent)]
struct Delays(Vec<(SetId, u8)>);

fn highest(live: &[Pressure]) -> i32 {
    live.iter().map(|it| it[VECTOR]).max().unwrap_or(0)
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (files, own) = (allocate::files(cx, names)?, Registers::of(cx, names)?);
    let delays = cx.read::<Delays>(names.RESULT_DELAYS)?;
    let cycles = Cycles::new(cx.function, &Cfg::new(cx.function));
    let mut lives = Lives::new(cx, &files, &cycles);
    // What the function needs in any order, as far as that is known, and what the orders so far take.
    let mut needed = highest(&lives.live_in);
    let (mut taken, mut most) = (needed, limits(cx, &own, needed));
    let mut graph = Graph::default();
    graph.switches_modes = crate::whole_quad::switches_modes(cx, names)?;
    for (&block, place) in cycles.order().iter().zip(0..) {
        graph.read(cx, names, &delays.0, &mut lives, block, place);
        if graph.nodes.len() < 3 {
            continue;
        }
        let mut order: Vec<u32> = (0..graph.nodes.len() as u32).collect();
        let mut live = graph.pressure(&order);
        for (enough, is_in_step) in [(FEW, false), (MANY, true)] {
            if highest(&live) > enough.max(needed) {
                let other =
                    lazy::order(&graph, &if is_in_step { lazy::in_step(&graph) } else { order.clone() });
                let then = graph.pressure(&other);
                if highest(&then) < highest(&live) {
                    (order, live) = (other, then);
                }
            }
        }
        if highest(&live) > needed {
            needed = highest(&live);
            most = limits(cx, &own, needed);
        }
        // LDS answers too soon to be worth many more registers.
        let for_local = [most[0], most[VECTOR].min(taken.max(needed) + FOR_LOCAL_LOADS)];
        if graph.has_loads
            && let Some(other) = early::order(&graph, &order, &live, [most, for_local, most])
        {
            (live, order) = (graph.pressure(&other), other);
        }
        taken = taken.max(highest(&live));
        if graph.has_delays {
            order =
                overlap::order(&graph, &order, &live, most[VECTOR].min(taken + FOR_OVERLAP + taken / SLACK));
        }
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

/// How many registers may be live in a function that cannot do with fewer than `needed` vector registers.
fn limits(cx: &Context, own: &Registers, needed: i32) -> Pressure {
    let limits = &own.chip.limits;
    let possible = crate::inputs::number(cx, ["occupancy"]).ok().flatten().filter(|&it| it > 0);
    let waves = limits.waves_with(0, (needed + needed / SLACK) as usize);
    let waves = possible.map_or(waves, |it| waves.min(it as usize));
    let mut most =
        [limits.sgprs_for(waves).min(own.budget.sgprs), limits.vgprs_for(waves).min(own.budget.vgprs)];
    if !registers::is_entry(cx) {
        // A called function would have to save the others.
        let unsaved = |(most, file): (usize, registers::File)| {
            (0..most.min(file.count))
                .filter(|number| !own.callee_saved.contains(file.first_unit + number))
                .count()
        };
        most = [(most[0], own.chip.sgprs), (most[1], own.chip.vgprs)].map(unsaved);
    }
    most.map(|most| most as i32 - most as i32 / SLACK)
}
