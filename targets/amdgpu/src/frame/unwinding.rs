//! The CFI directives that say where a function keeps its caller's registers. Only MIR carries them.

use super::Frame;
use super::build::flag;
use super::called::Shelter;
use crate::rules::Exports;
use std::fmt::{Arguments, Display};
use tinsel_engine::Context;
use tinsel_engine::mir::{Operand, Point, StackSlot, Units};
use tinsel_engine::tables::{InstFlags, PhysReg};

/// DWARF's number for the private memory of a whole wave, in which frames lie.
const WAVE_MEMORY: u8 = 6;
/// DWARF's number for the first SGPR. Those from the 64th on are elsewhere.
const FIRST_SGPR: usize = 32;
const LATER_SGPRS: usize = 1024;

const DEFINE_FRAME: u8 = 0x0f;
const REGISTER: u8 = 0x90;
const READ_WORD: [u8; 2] = [0x94, 4];
const LITERAL: u8 = 0x30;
const SHIFT_LEFT: u8 = 0x24;
const IN_ADDRESS_SPACE: [u8; 2] = [0xe9, 2];

fn directive(cx: &mut Context<'_>, names: &Exports, flags: InstFlags, text: Arguments) {
    if cx.writes_mir {
        let text = cx.function.add_text(&text.to_string());
        cx.function.insert_with(cx.at, names.CFI_INSTRUCTION, &[Operand::Text(text)], flags, cx.source);
    }
}

/// The directive for a frame whose address in the wave's memory `expression` computes.
fn frame_at(expression: &[u8]) -> String {
    let whole = [expression, &[LITERAL + WAVE_MEMORY], &IN_ADDRESS_SPACE].concat();
    let bytes = [DEFINE_FRAME, whole.len() as u8].into_iter().chain(whole);
    format!("escape {}", bytes.map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", "))
}

/// A kernel's frame starts at 0, and it has no caller.
pub fn describe_entry(cx: &mut Context<'_>, names: &Exports) {
    if cx.writes_mir {
        let entry = cx.function.layout[0];
        cx.at = cx.function[entry].first().map_or(Point::End(entry), Point::Before);
        directive(cx, names, flag("frame-setup"), format_args!("{}", frame_at(&[LITERAL])));
        directive(cx, names, flag("frame-setup"), format_args!("undefined $pc_reg"));
    }
}

impl<'a> Frame<'_, 'a> {
    fn describe(&mut self, text: Arguments) {
        directive(self.cx, self.names, self.flags, text);
    }

    fn name(&self, register: PhysReg) -> impl Display + use<'a> {
        self.cx.tables.register_name(register)
    }

    /// Where the frame and the return address are on entry, and which of the `unsaved` registers are lost.
    pub(super) fn describe_start(&mut self, stack_pointer: PhysReg, unsaved: &Units) {
        if !self.cx.writes_mir {
            return;
        } else if self.is_flat {
            self.describe_base(stack_pointer);
        } else {
            self.describe(format_args!(
                "llvm_def_aspace_cfa ${}, 0, {WAVE_MEMORY}",
                self.name(stack_pointer)
            ));
        }
        if let [low, high] = self.words(self.chip.stack.return_address)[..] {
            self.describe(format_args!(
                "llvm_register_pair $pc_reg, ${}, 32, ${}, 32",
                self.name(low),
                self.name(high)
            ));
        }
        let mut lost = self.survey.written;
        lost |= &self.survey.clobbered;
        lost &= unsaved;
        for file in [self.chip.vgprs, self.chip.sgprs] {
            for number in (0..file.count).filter(|number| lost.contains(file.first_unit + number)) {
                self.describe(format_args!("undefined ${}", self.name(file.run(number, 1))));
            }
        }
    }

    /// The frame is now where `pointer` says.
    pub(super) fn describe_base(&mut self, pointer: PhysReg) {
        if !self.is_flat {
            self.describe(format_args!("def_cfa_register ${}", self.name(pointer)));
        } else if self.cx.writes_mir {
            // The pointer counts the bytes of one lane.
            let index = self.chip.units.of(pointer).start - self.chip.sgprs.first_unit;
            let number = index + if index < 64 { FIRST_SGPR } else { LATER_SGPRS };
            let number = if number < 0x80 {
                vec![number as u8]
            } else {
                vec![number as u8 | 0x80, (number >> 7) as u8]
            };
            let scaling = [LITERAL + self.chip.limits.lanes.ilog2() as u8, SHIFT_LEFT];
            self.describe(format_args!(
                "{}",
                frame_at(&[&[REGISTER][..], &number, &READ_WORD, &scaling].concat())
            ));
        }
    }

    pub(super) fn describe_copy(&mut self, register: PhysReg, holder: PhysReg) {
        self.describe(format_args!("register ${}, ${}", self.name(register), self.name(holder)));
    }

    pub(super) fn describe_parked(&mut self, register: PhysReg, place: PhysReg) {
        let [name, place, mask] = [register, place, self.facts.mask].map(|it| self.name(it));
        let lanes = self.chip.limits.lanes;
        self.describe(format_args!("llvm_vector_register_mask ${name}, ${place}, 32, ${mask}, {lanes}"));
    }

    pub(super) fn describe_vector(&mut self, register: PhysReg, slot: StackSlot, has_all_lanes: bool) {
        let (name, lanes) = (self.name(register), self.chip.limits.lanes as i64);
        let offset = self.place(slot).offset * lanes;
        match has_all_lanes {
            true => self.describe(format_args!("offset ${name}, {offset}")),
            false => {
                let mask = self.name(self.facts.mask);
                self.describe(format_args!("llvm_vector_offset ${name}, 32, ${mask}, {lanes}, {offset}"))
            }
        }
    }

    pub(super) fn describe_scalars(&mut self, words: &[PhysReg], shelter: Shelter) {
        if !self.cx.writes_mir {
            return;
        }
        let first_half = self.words(self.chip.stack.return_address)[0];
        for (&word, lane) in words.iter().zip(0..) {
            let (name, is_return_address) =
                (self.name(word), word == first_half && lane + 1 < words.len() as i64);
            match shelter {
                Shelter::Lanes(lanes) => {
                    let lanes = self.name(lanes);
                    self.describe(format_args!("llvm_vector_registers ${name}, ${lanes}, {lane}, 32"));
                    if is_return_address {
                        let next = lane + 1;
                        self.describe(format_args!(
                            "llvm_vector_registers $pc_reg, ${lanes}, {lane}, 32, ${lanes}, {next}, 32"
                        ));
                    }
                }
                Shelter::Memory(slot) => {
                    let offset =
                        self.place(slot).offset * self.chip.limits.lanes as i64 + lane * super::layout::WORD;
                    self.describe(format_args!("offset ${name}, {offset}"));
                    if is_return_address {
                        self.describe(format_args!("offset $pc_reg, {offset}"));
                    }
                }
            }
        }
    }
}
