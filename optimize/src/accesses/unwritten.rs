//! Finds the loads of global memory that no store can have come before, since the function was entered.
//!
//! The stores that matter are sorted into a few areas, and a set of those flows forward through the graph. Other waves run
//! the same code, so what may be written before any barrier or fence may be written before each.

use super::{Aliasing, Area, Effect};
use crate::graph::Walk;
use crate::machine::plain_access;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, MemOperand, Ordering};
use tinsel_engine::tables::op;

/// A bit for each area. The first stands for all memory.
type Written = u64;
const ANYTHING: Written = 1;

enum Event {
    Load(InstId, Area),
    Write(Written),
    Synchronize,
}

pub(super) fn mark(cx: &mut Context, aliasing: &Aliasing, flag: u8) {
    let (flow, machine) = (cx.flow(), aliasing.machine);
    let (mut areas, mut events, mut spans) = (Vec::new(), Vec::new(), vec![0..0; cx.function.block_count()]);
    for &block in flow.cfg.order() {
        let (start, mut walk) = (events.len(), Walk::new(cx.function, block));
        while let Some(inst) = walk.next(cx.function) {
            match aliasing.effect(cx, inst) {
                Effect::Reads(area)
                    if area.space == machine.global && cx.function[inst].opcode() == op::G_LOAD =>
                {
                    events.push(Event::Load(inst, area));
                }
                Effect::Writes(area) if machine.may_overlap(area.space, machine.global) => {
                    let index = areas.iter().position(|&known| known == area).unwrap_or(areas.len());
                    let bit = (2 as Written).checked_shl(index as u32).filter(|&bit| bit != 0);
                    areas.extend((index == areas.len() && bit.is_some()).then_some(area));
                    events.push(Event::Write(bit.unwrap_or(ANYTHING)));
                }
                Effect::Orders if cx.tables.is_in(machine.synchronizing, cx.function[inst].opcode()) => {
                    events.push(Event::Synchronize)
                }
                Effect::Unknown => {
                    // An atomic elsewhere may be how a wave learns of the stores of another in its group.
                    let is_elsewhere =
                        |it: &MemOperand| !machine.may_overlap(it.address_space, machine.global);
                    match cx.function.memory(inst) {
                        [access] if is_elsewhere(access) && access.ordering == Ordering::NotAtomic => {}
                        [access] if is_elsewhere(access) => events.push(Event::Synchronize),
                        _ => events.push(Event::Write(ANYTHING)),
                    }
                }
                _ => {}
            }
        }
        spans[block.index()] = start..events.len();
    }
    if !events.iter().any(|event| matches!(event, Event::Load(..))) {
        return;
    }

    let (mut at_entry, mut published) = (vec![0 as Written; spans.len()], 0);
    let step = |written: Written, event: &Event, published: &mut Written| match *event {
        Event::Load(..) => written,
        Event::Write(bit) => written | bit,
        Event::Synchronize => {
            *published |= written;
            *published
        }
    };
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        let before = published;
        for &block in flow.cycles.order() {
            let events = events[spans[block.index()].clone()].iter();
            let written =
                events.fold(at_entry[block.index()], |written, event| step(written, event, &mut published));
            for edge in &cx.function[block].successors {
                let known = &mut at_entry[edge.to.index()];
                is_settled &= written & !*known == 0 || flow.cycles.place(edge.to) > flow.cycles.place(block);
                *known |= written;
            }
        }
        is_settled &= published == before;
    }

    for &block in flow.cfg.order() {
        let mut written = at_entry[block.index()];
        for event in &events[spans[block.index()].clone()] {
            if let Event::Load(load, area) = *event
                && (written & ANYTHING == 0 || area.is_unwritten())
                && !areas
                    .iter()
                    .zip(1..)
                    .any(|(&other, bit)| written >> bit & 1 != 0 && aliasing.may_overlap(area, other))
                && let Some(access) = plain_access(cx, load)
            {
                cx.function[load].memory = cx
                    .function
                    .add_memory(&[MemOperand { target_flags: access.target_flags | flag, ..access }]);
            }
            written = step(written, event, &mut published);
        }
    }
}
