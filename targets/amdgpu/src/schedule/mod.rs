//! Orders the instructions of each block three times: so that few registers are live, so that loads start early, and so that
//! arithmetic overlaps.
//!
//! Loads go up only as far as leaves the function the waves that it could have anyway.

mod early;
mod finishing;
mod graph;
mod kinds;
mod lazy;
mod lives;
mod overlap;

use crate::allocate;
use crate::registers::{self, Registers};
use crate::rules::Exports;
use graph::{Graph, Order, Pressure, SCALAR, VECTOR};
use kinds::Kinds;
use lazy::Lazy;
use lives::Lives;
use tinsel_engine::mir::{BlockId, Function, Point};
use tinsel_engine::{Context, PassResult};
use tinsel_regalloc::Mask;

/// With no more vector registers live than this, no order is worth looking for.
const FEW: i32 = 12;
/// With more than this, further ones are. A called function soon has to save the registers that it takes.
const MANY: i32 = 56;
const MANY_IF_CALLED: i32 = 36;
/// One in so many registers is left free, since allocation cannot fill every gap.
const SLACK: i32 = 8;
/// How many more vector registers than the function has needed so far overlapping may take.
const FOR_OVERLAP: i32 = 2;
/// The same for loads from LDS.
const FOR_LOCAL_LOADS: i32 = 6;

/// What the function's blocks have shown so far.
struct Demand {
    /// Most small functions never ask.
    own: Option<Registers>,
    /// How many vector registers it needs in any order, and how many the orders take.
    needed: i32,
    taken: i32,
    /// What may be live, given what it needs.
    most: Option<Pressure>,
}

impl Demand {
    fn own(&mut self, cx: &Context, names: &Exports) -> PassResult<&Registers> {
        Ok(match &mut self.own {
            Some(own) => own,
            unknown => unknown.insert(Registers::of(cx, names)?),
        })
    }

    fn most(&mut self, cx: &Context, names: &Exports) -> PassResult<Pressure> {
        let needed = self.needed;
        Ok(match self.most {
            Some(most) => most,
            None => {
                let most = limits(cx, self.own(cx, names)?, needed);
                *self.most.insert(most)
            }
        })
    }
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (files, kinds) = (allocate::files(cx, names)?, Kinds::new(cx, names)?);
    let flow = cx.current_flow();
    let cycles = &flow.cycles;
    let mut lives = Lives::new(cx, &files, cycles);
    let needed = lives.live_in.iter().map(|it| it[VECTOR]).max().unwrap_or(0);
    let mut demand = Demand { own: None, needed, taken: needed, most: None };
    let (mut graph, mut knows_modes) = (Graph::with_capacity(cx.function.inst_count() / 3), false);
    for (&block, place) in cycles.order().iter().zip(0..) {
        graph.read(cx, &kinds, &mut lives, block, place);
        if graph.sees_lanes && !std::mem::replace(&mut knows_modes, true) {
            graph.switches_modes = crate::whole_quad::switches_modes(cx, names)?;
            if graph.switches_modes {
                graph.read(cx, &kinds, &mut lives, block, place);
            }
        }
        if graph.nodes.len() >= 3 {
            let order = choose_order(cx, names, &graph, &mut demand)?;
            rearrange(cx.function, block, &graph, &order);
        }
    }
    Ok(())
}

fn choose_order(cx: &Context, names: &Exports, graph: &Graph, demand: &mut Demand) -> PassResult<Vec<u32>> {
    let mut order = graph.measure((0..graph.nodes.len() as u32).collect());
    if order.peak[VECTOR] > FEW {
        // In a kernel the finishing order leaves few loads to batch, so there it is only for avoiding spills.
        let (scalars, budget) = (demand.most(cx, names)?[SCALAR], demand.own(cx, names)?.budget.vgprs as i32);
        let crowded = if registers::is_entry(cx) { budget - budget / SLACK } else { MANY_IF_CALLED };
        order = lighten(graph, order, demand.needed, [scalars, crowded]);
    }
    if order.peak[VECTOR] > demand.needed {
        (demand.needed, demand.most) = (order.peak[VECTOR], None);
    }
    if graph.has_loads {
        // LDS answers too soon to be worth many more registers.
        let most = demand.most(cx, names)?;
        let for_local = [most[SCALAR], most[VECTOR].min(demand.taken.max(demand.needed) + FOR_LOCAL_LOADS)];
        if let Some(other) = early::order(graph, &order.nodes, &order.live, [most, for_local, most]) {
            order = graph.measure(other);
        }
    }
    demand.taken = demand.taken.max(order.peak[VECTOR]);
    if !graph.has_delays {
        return Ok(order.nodes);
    }
    let wanted = demand.taken + FOR_OVERLAP + demand.taken / SLACK;
    let most = if wanted > FEW { demand.most(cx, names)?[VECTOR].min(wanted) } else { wanted };
    Ok(overlap::order(graph, &order.nodes, &order.live, most))
}

/// The order with the fewest registers of those that are worth trying, in a function that has `needed` vector registers
/// anyway and `scalars` to spare, and is `crowded` past so many vector registers.
fn lighten(graph: &Graph, mut best: Order, needed: i32, [scalars, crowded]: Pressure) -> Order {
    let excess = |order: &Order| (order.peak[SCALAR] - scalars).max(0);
    let cost = |order: &Order| 2 * order.peak[VECTOR].max(needed) + excess(order);
    let tries: [(i32, &dyn Fn() -> Vec<u32>); 3] = [
        (FEW, &|| Lazy::new(graph, ()).run(0..graph.nodes.len() as u32)),
        (crowded, &|| finishing::order(graph)),
        (MANY, &|| Lazy::new(graph, ()).run(lazy::in_step(graph))),
    ];
    for (enough, make) in tries {
        if best.peak[VECTOR] > enough.max(needed) || excess(&best) > 0 {
            let other = graph.measure(make());
            if (cost(&other), other.peak[VECTOR]) < (cost(&best), best.peak[VECTOR]) {
                best = other;
            }
        }
    }
    best
}

fn rearrange(function: &mut Function, block: BlockId, graph: &Graph, order: &[u32]) {
    // What is in its place already stays there.
    let mut next = graph.insts.first().copied();
    for &node in order {
        for &inst in graph.insts_of(node) {
            match next {
                Some(first) if first == inst => next = function[inst].next(),
                _ => function.move_to(inst, next.map_or(Point::End(block), Point::Before)),
            }
        }
    }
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
            let saved = Mask::of_pages(|page| own.callee_saved.word(file.first_unit / 64 + page));
            (Mask::run(0..most.min(file.count)) & !saved).count() as usize
        };
        most = [(most[0], own.chip.sgprs), (most[1], own.chip.vgprs)].map(unsaved);
    }
    most.map(|most| most as i32 - most as i32 / SLACK)
}
