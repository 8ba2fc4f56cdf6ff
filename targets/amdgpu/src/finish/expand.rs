//! Replaces the instructions that have stood in for others until registers were allocated.

use super::copies::{Moves, word};
use crate::registers::ChipRegisters;
use crate::rules::Exports;
use crate::wave::{self, Wave, build, connect, physical, read, write};
use serde::Deserialize;
use tinsel_engine::mir::{BlockId, InstId, Operand, Point, RegFlags};
use tinsel_engine::tables::{Opcode, PhysReg, op};
use tinsel_engine::{Context, PassResult};

/// An instruction whose operands are registers, and then numbers.
#[derive(PartialEq, Deserialize)]
pub struct Step {
    opcode: Opcode,
    registers: Vec<PhysReg>,
    numbers: Vec<i64>,
}

/// Builds each of `steps`, in order.
pub fn build_all(cx: &mut Context, steps: &[Step]) {
    for step in steps {
        step.build(cx);
    }
}

impl Step {
    pub fn build(&self, cx: &mut Context) -> InstId {
        let results = usize::from(cx.tables.signature(self.opcode).results);
        let registers = self
            .registers
            .iter()
            .enumerate()
            .map(|(index, &it)| if index < results { write(it) } else { read(it) });
        cx.emit(
            self.opcode,
            &registers.chain(self.numbers.iter().copied().map(Operand::Imm)).collect::<Vec<_>>(),
        )
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct TrapSteps(Vec<Step>);

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (wave, moves) = (Wave::of(cx, names)?, Moves::of(cx, names)?);
    let mut traps = Vec::new();
    for position in 0..cx.function.layout.len() {
        let mut next = cx.function[cx.function.layout[position]].first();
        while let Some(inst) = next {
            let opcode = cx.function[inst].opcode();
            if opcode == names.S_MOV_B32 || opcode == names.V_MOV_B32_e32 {
                moves.join_constants(cx, inst);
                shorten_constant(cx, names, inst);
            } else if opcode == names.ENDPGM_TRAP || opcode == names.SIMULATED_TRAP {
                traps.push(inst);
            } else if cx.tables.is_in(names.LatePseudos, opcode) {
                cx.build_for(inst);
                expand(cx, names, &wave, &moves, inst)?;
                cx.function.erase(inst);
            } else if let (&[_, mask], Some(nowhere)) = (cx.function.results(inst), wave.nowhere)
                && mask.flags().contains(RegFlags::DEAD)
                && cx.tables.is_in(names.CarryOps, opcode)
            {
                cx.function.set_operand(inst, 1, Operand::physical(nowhere, mask.flags()));
            }
            next = cx.function[inst].next();
        }
    }
    let mut endings: Vec<(Opcode, BlockId)> = Vec::new();
    for trap in traps.into_iter().rev() {
        let opcode = cx.function[trap].opcode();
        if !endings.iter().any(|ending| ending.0 == opcode) {
            endings.push((opcode, build_ending(cx, names, opcode)?));
        }
        let (block, ending) = (
            cx.function[trap].block(),
            endings.iter().find(|ending| ending.0 == opcode).map_or(endings[0].1, |it| it.1),
        );
        let rest = wave::split_block(cx.function, Point::Before(trap));
        cx.function.erase(trap);
        cx.at = Point::End(block);
        build(cx, names.S_CBRANCH_EXECNZ, &[Operand::Block(ending)]);
        [ending, rest].into_iter().for_each(|to| connect(cx.function, block, to));
    }
    Ok(())
}

/// A scalar constant of 16 bits needs no word of its own.
fn shorten_constant(cx: &mut Context, names: &Exports, inst: InstId) {
    if cx.function[inst].opcode() == names.S_MOV_B32
        && let Operand::Imm(value) = cx.function.operands(inst)[1]
        && let Ok(short) = i16::try_from(value as i32)
        && !cx.tables.target.free_immediates.contains(&short.into())
    {
        cx.function.set_opcode(inst, names.S_MOVK_I32);
        cx.function.set_operand(inst, 1, Operand::Imm(short.into()));
    }
}

/// The block where a wave goes in place of `trap`.
fn build_ending(cx: &mut Context, names: &Exports, trap: Opcode) -> PassResult<BlockId> {
    let block = cx.function.add_block();
    cx.at = Point::End(block);
    if trap == names.ENDPGM_TRAP {
        build(cx, names.S_ENDPGM, &[Operand::Imm(0)]);
        return Ok(block);
    }
    let steps = cx.read::<TrapSteps>(names.SIMULATED_TRAP_STEPS)?;
    build_all(cx, &steps.0);
    // A wave that is woken halts again.
    let halt = cx.function.split_block(cx.function[block].last().map_or(Point::End(block), Point::Before));
    cx.at = Point::End(halt);
    build(cx, names.S_BRANCH, &[Operand::Block(halt)]);
    [block, halt].into_iter().for_each(|from| connect(cx.function, from, halt));
    Ok(block)
}

fn expand(cx: &mut Context, names: &Exports, wave: &Wave, moves: &Moves, inst: InstId) -> PassResult {
    let opcode = cx.function[inst].opcode();
    if opcode == op::COPY {
        return moves.expand(cx, names, inst);
    } else if cx.tables.is_in(names.OrderingMarks, opcode) {
        return Ok(());
    }
    let operands = cx.function.operands(inst).to_vec();
    let explicit =
        &operands[..operands.iter().take_while(|it| !it.flags().contains(RegFlags::IMPLICIT)).count()];
    match *explicit {
        _ if opcode == names.SI_RETURN => {
            // No block lists it as live.
            let address =
                Operand::physical(ChipRegisters::of(cx, names)?.stack.return_address, RegFlags::UNDEF);
            cx.emit(names.S_SETPC_B64_return, &[&[address], &operands[..]].concat());
        }
        _ if opcode == names.SI_SPILL_S32_TO_VGPR => _ = cx.emit(names.V_WRITELANE_B32, explicit),
        _ if opcode == names.SI_RESTORE_S32_FROM_VGPR => _ = cx.emit(names.V_READLANE_B32, explicit),
        [result, _, active, _, inactive, mask] if opcode == names.V_SET_INACTIVE_B32 => {
            let is_shared = |it: &Operand| {
                physical(*it).map_or(
                    it.number().is_some_and(|it| !cx.tables.target.free_immediates.contains(&it)),
                    |it| cx.tables.bank_of(it) != Some(names.vgpr),
                )
            };
            if [active, inactive].iter().filter(|it| is_shared(it)).count() as i64
                >= cx.subtarget.value(names.CONSTANT_BUS)
            {
                return cx.give_up(inst, "it reads more scalar registers than the chip can");
            }
            build(cx, names.V_CNDMASK_B32_e64, &[result, inactive, active, mask]);
        }
        [saved, _] if opcode == names.ENTER_STRICT_WWM => {
            build(cx, wave.or_saving, &[saved, Operand::Imm(-1)]);
        }
        [saved, _] if opcode == names.ENTER_STRICT_WQM => {
            build(cx, wave.mov, &[saved, read(wave.exec)]);
            build(cx, wave.quads, &[write(wave.exec), read(wave.exec)]);
        }
        [_, _] if cx.tables.is_in(names.StrictExits, opcode) => _ = build(cx, wave.mov, explicit),
        [Operand::Phys { reg: to, .. }, Operand::Phys { reg: from, .. }]
            if opcode == names.V_MOV_B64_PSEUDO =>
        {
            moves.copy(cx, names, inst, to, from)?
        }
        [Operand::Phys { reg, .. }] if opcode == names.S_GETPC_B64_pseudo => read_counter(cx, names, reg),
        _ => return cx.give_up(inst, "it cannot be expanded with these operands"),
    }
    Ok(())
}

fn read_counter(cx: &mut Context, names: &Exports, pair: PhysReg) {
    build(cx, names.S_GETPC_B64, &[write(pair)]);
    if let Some(high) = word(cx.tables, pair, 1).filter(|_| cx.subtarget.has(names.EXTENDS_PC)) {
        build(cx, names.S_SEXT_I32_I16, &[write(high), read(high)]);
    }
}
