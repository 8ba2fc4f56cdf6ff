//! Finds the channels that something reads, so that no others are fetched.

use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, Operand, Reg};
use tinsel_engine::tables::op;

const ALL: u8 = u8::MAX;

/// By register, a bit for each of its first lanes that is read. It is worked out for the first image.
#[derive(Default)]
struct Wanted(Vec<u8>);

/// The lanes of `vector`, a register that the function came with, that something reads.
pub fn lanes(cx: &mut Context<'_>, vector: Reg) -> u8 {
    if cx.state::<Wanted>().0.is_empty() {
        // For each register, its lanes that are picked, and how many of its uses pick lanes.
        let mut picked = vec![(0, 0); cx.function.reg_count()];
        let picks = |&inst: &InstId| {
            matches!(cx.function[inst].opcode(), op::G_EXTRACT_VECTOR_ELT | op::G_SHUFFLE_VECTOR)
        };
        for inst in cx.function.all_insts().filter(picks) {
            for (position, input) in cx.function.inputs(inst).iter().enumerate() {
                if let Some(reg) = input.reg() {
                    let (lanes, uses) = &mut picked[reg.index()];
                    (*lanes, *uses) =
                        (*lanes | lanes_read(cx, inst, position, reg).unwrap_or(ALL), *uses + 1);
                }
            }
        }
        let all = picked.into_iter().zip(cx.function.regs());
        let wanted = all.map(|((lanes, uses), info)| if uses == info.uses() { lanes } else { ALL }).collect();
        cx.state::<Wanted>().0 = wanted;
    }
    cx.state::<Wanted>().0[vector.index()]
}

/// What `inst` reads of `reg`, its input at `position`, if that is known.
fn lanes_read(cx: &Context<'_>, inst: InstId, position: usize, reg: Reg) -> Option<u8> {
    let bit = |lane: i64| if (0..8).contains(&lane) { 1 << lane } else { 0 };
    let lanes = i64::from(cx.ty(reg).lanes());
    match (cx.function[inst].opcode(), cx.function.inputs(inst)) {
        (op::G_EXTRACT_VECTOR_ELT, [_, index]) if position == 0 => {
            Some(bit(cx.constant_value(index.reg()?)?))
        }
        (op::G_SHUFFLE_VECTOR, [_, _, Operand::ShuffleMask(mask)]) => {
            let chosen = cx.function.list(*mask).iter().map(|lane| lane - position as i64 * lanes);
            Some(chosen.filter(|&lane| lane < lanes).fold(0, |all, lane| all | bit(lane)))
        }
        _ => None,
    }
}
