//! The code that loads a kernel's preloaded arguments where the firmware does not.

use super::code::Encoder;
use crate::finish::expand::Step;
use crate::inputs;
use crate::wave::{connect, read, write};
use serde::Deserialize;
use tinsel_engine::mir::{Operand, Point};
use tinsel_engine::tables::{Opcode, PhysKind, PhysReg};
use tinsel_engine::{Context, PassResult};

/// `PreloadFallback` of `rules/amdgpu/output.tin`.
#[derive(Deserialize)]
pub struct Fallback {
    bytes: usize,
    loads: Vec<(Opcode, u8, u16)>,
    wait: Step,
}

/// Puts the fallback for so many `words` before the function's code.
pub fn add_fallback(cx: &mut Context<'_>, encoder: &Encoder, words: u64) -> PassResult {
    let input = |name| inputs::place(cx, name);
    let (Some(fallback), Some(pointer), Some(PhysKind::Run { file, first, .. }), ..=16) = (
        &encoder.facts.preload_fallback,
        input("kernargSegmentPtr"),
        input(inputs::FIRST_PRELOADED).map(|it| it.kind()),
        words,
    ) else {
        return cx.give_up_on_function(
            "preloaded arguments need `amdhsa`, `kernargSegmentPtr` and `firstKernArgPreloadReg`, and at most 16 registers",
        );
    };
    let (entry, block) = (cx.function.layout[0], cx.function.add_block());
    cx.function.layout.retain(|&it| it != block);
    cx.function.layout.insert(0, block);
    connect(cx.function, block, entry);
    cx.at = Point::End(block);

    let (mut next, end) = (first, first + words as u16);
    while next < end {
        let fits = |load: &&(Opcode, u8, u16)| next + u16::from(load.1) <= end && next.is_multiple_of(load.2);
        let Some(&(opcode, count, _)) = fallback.loads.iter().find(fits) else {
            return cx.give_up_on_function("the rules have no load for a preloaded argument");
        };
        let (result, offset) =
            (PhysReg::new(PhysKind::Run { file, first: next, count }), 4 * i64::from(next - first));
        cx.emit(opcode, &[write(result), read(pointer), Operand::Imm(offset), Operand::Imm(0)]);
        next += u16::from(count);
    }
    fallback.wait.build(cx);
    cx.emit(encoder.names.S_BRANCH, &[Operand::Block(entry)]);
    let mut size = cx.function.insts(block).map(|id| encoder.size(cx, id)).sum::<PassResult<usize>>()?;
    while size < fallback.bytes {
        let filler = cx.emit(encoder.names.S_NOP, &[Operand::Imm(0)]);
        size += encoder.size(cx, filler)?;
    }
    Ok(())
}
