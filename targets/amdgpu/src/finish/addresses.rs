//! Works out the addresses of symbols from the program counter. This comes last, because each step's offset counts the bytes before it.

use super::copies::word;
use super::expand::Step;
use crate::rules::Exports;
use crate::wave::{build, physical, read, write};
use serde::Deserialize;
use tinsel_engine::mir::Operand;
use tinsel_engine::{Context, PassResult};

/// The size of a scalar instruction, and of its literal.
const WORD_BYTES: i64 = 4;

#[derive(Deserialize)]
#[serde(transparent)]
struct Between(Vec<Step>);

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    for inst in cx.function.all_of(names.SI_PC_ADD_REL_OFFSET) {
        let between = cx.read::<Between>(names.BETWEEN_ADDRESS_STEPS)?;
        let [result, low_symbol, high_symbol] = [0, 1, 2].map(|index| cx.function.operands(inst)[index]);
        let halves = physical(result).and_then(|pair| word(cx.tables, pair, 0).zip(word(cx.tables, pair, 1)));
        let Some((low, high)) = halves else { return cx.give_up(inst, "its result is no pair of registers") };
        cx.build_for(inst);
        // The counter holds the address of what follows the instruction that reads it.
        build(cx, names.S_GETPC_B64, &[result]);
        let pause =
            |cx: &mut Context| between.0.iter().map(|step| step.build(cx)).count() as i64 * WORD_BYTES;
        let mut distance = pause(cx);
        if cx.subtarget.has(names.EXTENDS_PC) {
            build(cx, names.S_SEXT_I32_I16, &[write(high), read(high)]);
            distance += WORD_BYTES + pause(cx);
        }
        for (opcode, half, mut symbol) in
            [(names.S_ADD_U32, low, low_symbol), (names.S_ADDC_U32, high, high_symbol)]
        {
            if let Operand::Global { offset, .. } = &mut symbol {
                *offset += distance + WORD_BYTES;
            }
            build(cx, opcode, &[write(half), read(half), symbol]);
            distance += 2 * WORD_BYTES;
        }
        cx.function.erase(inst);
    }
    Ok(())
}
