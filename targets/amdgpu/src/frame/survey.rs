//! One walk that finds all that frame lowering needs to know about the code.

use super::pointers;
use crate::registers::{self, ChipRegisters};
use crate::rules::Exports;
use tinsel_engine::mir::{BlockId, InstId, Operand, RegFlags, StackSlot, Units};
use tinsel_engine::tables::Traits;
use tinsel_engine::{Context, PassResult};

#[derive(Default)]
pub struct Survey {
    /// The registers that an operand names.
    pub named: Units,
    pub written: Units,
    /// Those that a call which returns does not preserve.
    pub clobbered: Units,
    /// Those whose inactive lanes may be written.
    pub whole_wave: Units,
    /// The blocks with something to rewrite.
    pub blocks: Vec<BlockId>,
    /// Returns and tail calls.
    pub exits: Vec<InstId>,
    /// For each local object, whether an operand names it.
    pub is_used: Vec<bool>,
    pub uses_arguments: bool,
    pub has_calls: bool,
    /// The most bytes that a call passes on the stack.
    pub passed_bytes: i64,
    pub moves_stack_pointer: bool,
    pub reads_frame_pointer: bool,
    pub entry_has_predecessors: bool,
}

pub fn needs_rewriting(cx: &Context<'_>, names: &Exports, inst: InstId) -> bool {
    cx.tables.is_in(names.FrameOps, cx.function[inst].opcode())
        || cx.function.operands(inst).iter().any(|operand| matches!(operand, Operand::Stack(_)))
}

impl Survey {
    pub fn of(cx: &Context<'_>, names: &Exports, chip: &ChipRegisters) -> PassResult<Survey> {
        let (function, tables) = (&*cx.function, cx.tables);
        let mut survey =
            Survey { is_used: vec![false; function.info.frame.locals.len()], ..Survey::default() };
        survey.whole_wave = chip.units.set_of(registers::whole_wave_registers(cx));
        let [stack_pointer, frame_pointer] =
            [pointers::STACK_POINTER, pointers::FRAME_POINTER].map(|key| registers::stated(cx, key));
        for &block in &function.layout {
            survey.entry_has_predecessors |=
                function[block].successors.iter().any(|it| it.to == function.layout[0]);
            let mut has_work = false;
            for inst in function.insts(block) {
                let opcode = function[inst].opcode();
                let mut has_text = false;
                for operand in function.operands(inst) {
                    match *operand {
                        Operand::Phys { reg, flags, .. } => {
                            let (units, is_explicit) =
                                (chip.units.of(reg), !flags.contains(RegFlags::IMPLICIT));
                            survey.named.insert(units.clone());
                            if flags.contains(RegFlags::DEF) {
                                survey.written.insert(units);
                                survey.moves_stack_pointer |= is_explicit && Some(reg) == stack_pointer;
                            } else {
                                survey.reads_frame_pointer |= is_explicit && Some(reg) == frame_pointer;
                            }
                        }
                        Operand::Stack(slot) => {
                            has_work = true;
                            match slot {
                                StackSlot::Local(index) => survey.is_used[index as usize] = true,
                                StackSlot::Fixed(_) => survey.uses_arguments = true,
                            }
                        }
                        Operand::Text(_) => has_text = true,
                        Operand::Reg { .. } if !cx.traits(inst).contains(Traits::DEBUG) => {
                            return cx
                                .give_up(inst, "a frame is laid out only after all registers are allocated");
                        }
                        _ => {}
                    }
                }
                if tables.is_in(names.LeavingOps, opcode) {
                    survey.exits.push(inst);
                } else if has_text || opcode == names.SI_CALL {
                    survey.note_call(cx, names, chip, inst);
                } else if tables.is_in(names.FrameOps, opcode) {
                    has_work = true;
                    if tables.is_in(names.CallFrameOps, opcode) {
                        let amounts = function.operands(inst).iter().filter_map(|it| it.number());
                        survey.passed_bytes = amounts.fold(survey.passed_bytes, i64::max);
                    }
                }
                if tables.is_in(names.WholeWaveSpillOps, opcode)
                    && let [Operand::Phys { reg, .. }] = function.results(inst)
                {
                    survey.whole_wave.insert(chip.units.of(*reg));
                }
            }
            if has_work {
                survey.blocks.push(block);
            }
        }
        Ok(survey)
    }

    fn note_call(&mut self, cx: &Context<'_>, names: &Exports, chip: &ChipRegisters, inst: InstId) {
        let preserved = chip.preserved_by(cx.tables, cx.function, inst);
        if preserved.is_some() || cx.function[inst].opcode() == names.SI_CALL {
            let mut clobbered = Units::default();
            clobbered.insert(0..chip.units.count());
            clobbered -= &preserved.unwrap_or(chip.special);
            self.clobbered |= &clobbered;
            self.has_calls = true;
        }
    }
}
