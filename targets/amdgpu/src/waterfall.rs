//! Waterfall loops, for instructions that need in a scalar register what differs between lanes.
//!
//! Each round takes the first active lane's value, runs the instruction for the lanes that share it, and
//! switches those off. A result keeps what earlier rounds wrote, since each writes only its own lanes.

use crate::calls;
use crate::rules::Exports;
use crate::wave::{self, Wave, define, read, write};
use tinsel_engine::mir::{BlockId, InstId, Operand, Point, RegFlags};
use tinsel_engine::tables::{OperandKind, op};
use tinsel_engine::{Context, PassResult};

/// Puts each of the selector's [`Context::waterfalls`] in its loop.
pub fn build_loops(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    if cx.waterfalls.is_empty() {
        return Ok(());
    }
    let wave = Wave::of(cx, names)?;
    // They are listed from the last, so each split moves only the code up to the previous one.
    for operands in std::mem::take(&mut cx.waterfalls).chunk_by(|a, b| a.0 == b.0) {
        build_loop(cx, names, &wave, operands[0].0, operands.iter().map(|operand| operand.1));
    }
    Ok(())
}

fn build_loop(
    cx: &mut Context,
    names: &Exports,
    wave: &Wave,
    inst: InstId,
    operands: impl Iterator<Item = usize>,
) {
    let (read_exec, write_exec) = (read(wave.exec), write(wave.exec));
    let is_call = cx.function[inst].opcode() == names.SI_CALL;
    let (first, last) = if is_call { calls::gather(cx.function, inst, names) } else { (inst, inst) };
    let [before, head, body, rest] = split_around(cx, first, last);
    cx.source = cx.function[inst].source;
    cx.at = Point::End(before);
    let all_lanes = define(cx, wave.mov, wave.masks, &[read_exec]);

    cx.at = Point::End(head);
    let mut agreeing = None;
    for index in operands {
        let (varying, mut sequence) = (cx.reg_at(inst, index), Vec::new());
        let OperandKind::Register { bank, ty, .. } =
            cx.tables.signature(cx.function[inst].opcode()).operands[index].kind
        else {
            continue;
        };
        let part = |offset, bits| {
            let subreg = cx.tables.subreg_at(offset, bits).filter(|_| ty.bits() > bits);
            (Operand::Reg { reg: varying, subreg, flags: RegFlags::empty(), tied: None }, subreg)
        };
        let words: Vec<_> = (0..ty.bits()).step_by(32).map(|offset| part(offset, 32)).collect();
        let pairs: Vec<_> = (0..ty.bits()).step_by(64).map(|offset| part(offset, 64).0).collect();
        for (words_of_pair, pair) in words.chunks(2).zip(pairs) {
            let mut firsts = Vec::new();
            for (&(word, subreg), &(_, in_pair)) in words_of_pair.iter().zip(&words) {
                let first = define(cx, names.V_READFIRSTLANE_B32, names.sreg_32_xm0, &[word]);
                firsts.extend([first].into_iter().chain(in_pair.map(Operand::SubRegIndex)));
                sequence.extend([first].into_iter().chain(subreg.map(Operand::SubRegIndex)));
            }
            let equal = if let [(word, _)] = *words_of_pair {
                define(cx, names.V_CMP_EQ_U32_e64, wave.masks, &[firsts[0], word])
            } else {
                let both = define(cx, op::REG_SEQUENCE, names.sreg_64_xexec, &firsts);
                define(cx, names.V_CMP_EQ_U64_e64, wave.masks, &[both, pair])
            };
            agreeing =
                Some(agreeing.map_or(equal, |so_far| define(cx, wave.and, wave.masks, &[so_far, equal])));
        }
        let class = cx.tables.default_class(cx.subtarget, bank, ty.bits()).unwrap_or(names.sreg_32_xm0);
        let uniform = define(cx, if ty.bits() > 32 { op::REG_SEQUENCE } else { op::COPY }, class, &sequence);
        cx.function.set_operand(inst, index, uniform);
    }
    let remaining = define(cx, wave.and_saving, wave.masks, agreeing.as_slice());

    cx.at = Point::End(body);
    cx.emit(wave.xor_at_end, &[write_exec, read_exec, remaining]);
    cx.emit(names.SI_WATERFALL_LOOP, &[Operand::Block(head)]);
    cx.at = cx.function[rest].first().map_or(Point::End(rest), Point::Before);
    cx.emit(wave.mov, &[write_exec, all_lanes]);
}

/// Makes the blocks of a loop from `first` to `last`: what precedes them, an empty head, their own, and what follows.
fn split_around(cx: &mut Context, first: InstId, last: InstId) -> [BlockId; 4] {
    let function = &mut *cx.function;
    let before = function[first].block();
    let rest = wave::split_block(function, function.after(last));
    let body = function.split_block(Point::Before(first));
    let head = function.split_block(Point::End(before));
    for (from, to) in [(before, head), (head, body), (body, head), (body, rest)] {
        wave::connect(function, from, to);
    }
    [before, head, body, rest]
}
