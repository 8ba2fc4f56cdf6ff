//! Turns structured control flow into writes to EXEC and plain branches. The code stays in SSA form.
//!
//! A region is skipped when no lane enters it. The lanes that wait are switched on again at the top of the block where they rejoin.

use crate::rules::Exports;
use crate::wave::{self, Wave, build, define, read, write};
use crate::whole_quad;
use rustc_hash::FxHashSet;
use tinsel_engine::mir::{InstId, Operand, Point, Reg, RegFlags};
use tinsel_engine::tables::Traits;
use tinsel_engine::{Context, PassResult};

/// The instructions that switch on all the lanes that an `if` started with, and not only those that waited.
#[derive(Default)]
pub struct FullRestores(pub FxHashSet<InstId>);

pub fn lower(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    if !cx.function.may_have_any(&cx.tables[names.StructuredFlow]) {
        return Ok(());
    }
    let (wave, function) = (Wave::of(cx, names)?, &*cx.function);
    let (mut masking, mut loses_lanes) = (Vec::new(), false);
    for inst in function.all_insts() {
        let opcode = function[inst].opcode();
        masking.extend(cx.tables.is_in(names.StructuredFlow, opcode).then_some(inst));
        loses_lanes |= cx.tables.is_in(names.LosesLanes, opcode);
    }
    let has_breaks = masking.iter().any(|&inst| function[inst].opcode() == names.SI_IF_BREAK);
    let switches_modes = has_breaks && whole_quad::switches_modes(cx, names)?;
    let function = &*cx.function;
    // Where only its end reads what an `if` saves, that may as well be all lanes, unless some of them end on the way.
    let saved_by_if = |&inst: &InstId| {
        let saved =
            function.operands(inst).first()?.reg().filter(|_| function[inst].opcode() == names.SI_END_CF)?;
        (function[saved].uses() == 1
            && function[function[saved].def()?].opcode() == names.SI_IF
            && !loses_lanes)
            .then_some(saved)
    };
    let saves_all: FxHashSet<Reg> = masking.iter().filter_map(saved_by_if).collect();
    let is_all = |saved: Operand| saved.reg().is_some_and(|saved| saves_all.contains(&saved));
    let [exec, new_exec] = [read(wave.exec), write(wave.exec)];

    for inst in masking {
        let operand =
            |index: usize| cx.function.operands(inst).get(index).copied().unwrap_or(Operand::Imm(0));
        let ([first, second, third], opcode) = ([0, 1, 2].map(operand), cx.function[inst].opcode());
        cx.build_for(inst);
        if opcode == names.SI_IF {
            if is_all(first) {
                build(cx, wave.and_saving_at_end, &[first, second]);
            } else {
                let before = define(cx, wave.and_saving_at_end, wave.masks, &[second]);
                build(cx, wave.xor_at_end, &[first, exec, before]);
            }
            build(cx, names.S_CBRANCH_EXECZ, &[third]);
        } else if opcode == names.SI_ELSE {
            let (top, end) = (top_for(cx, inst, second), cx.end_of(cx.function[inst].block()));
            let [done, were_on] = if loses_lanes {
                wave::new_register(cx.function, wave.masks)
            } else {
                [first, as_input(first)]
            };
            cx.building_at(top, |cx| build(cx, wave.or_saving, &[done, second]));
            if loses_lanes {
                cx.building_at(end, |cx| build(cx, wave.and, &[first, exec, were_on]));
            }
            build(cx, wave.xor_at_end, &[new_exec, exec, as_input(first)]);
            build(cx, names.S_CBRANCH_EXECZ, &[third]);
        } else if opcode == names.SI_IF_BREAK {
            let leaving = if !switches_modes && is_of_active_lanes(cx, names, &wave, second, inst) {
                second
            } else {
                define(cx, wave.and, wave.masks, &[exec, second])
            };
            build(cx, wave.or, &[first, leaving, third]);
        } else if opcode == names.SI_LOOP {
            build(cx, wave.and_not_at_end, &[new_exec, exec, first]);
            build(cx, names.S_CBRANCH_EXECNZ, &[second]);
        } else if opcode == names.SI_END_CF {
            cx.at = top_for(cx, inst, first);
            let restore = build(cx, wave.or, &[new_exec, exec, first]);
            cx.state::<FullRestores>().0.extend(is_all(first).then_some(restore));
        } else {
            build(cx, names.S_CBRANCH_EXECNZ, &[first]);
        }
        cx.function.erase(inst);
    }
    Ok(())
}

fn as_input(result: Operand) -> Operand {
    result.reg().map_or(result, Operand::read)
}

/// The earliest point in the block of `inst` at which `saved` can be read.
fn top_for(cx: &Context, inst: InstId, saved: Operand) -> Point {
    let (function, block) = (&*cx.function, cx.function[inst].block());
    let last_phi = function.phis(block).last();
    let def = saved.reg().and_then(|saved| function[saved].def());
    let is_in_the_way = |&def: &InstId| {
        function[def].block() == block
            && !function.phis(block).any(|phi| phi == def)
            && !cx.traits(def).contains(Traits::TERMINATOR)
    };
    match def.filter(is_in_the_way).or(last_phi) {
        Some(last) => function.after(last),
        None => function[block].first().map_or(Point::End(block), Point::Before),
    }
}

/// How far back the comparison may lie, which keeps the search linear.
const REACH: usize = 64;

/// Whether `mask` has no bit for a lane that is off at `user`: a comparison made it, under the same EXEC.
/// That tells nothing in a function that switches modes, where the comparison may yet run with more lanes.
pub fn is_of_active_lanes(cx: &Context, names: &Exports, wave: &Wave, mask: Operand, user: InstId) -> bool {
    let function = &*cx.function;
    let Operand::Reg { reg, subreg: None, flags, .. } = mask else { return false };
    let def =
        function[reg].def().filter(|&def| cx.tables.is_in(names.VectorCompares, function[def].opcode()));
    let earlier = std::iter::successors(function[user].prev(), |&inst| function[inst].prev());
    let mut alike = earlier.take(REACH).take_while(|&inst| !wave.is_switched_by(names, function, inst));
    def.is_some() && !flags.contains(RegFlags::UNDEF) && alike.any(|inst| Some(inst) == def)
}
