//! The instructions that move words to and from slots, and what the checker must know of them.

use super::{Gpu, WORD_BYTES};
use crate::frame::slot_access;
use crate::wave::{physical, read, write};
use tinsel_engine::mir::{Function, InstId, MemFlags, Operand, Point, RegFlags, StackSlot};
use tinsel_engine::tables::{Opcode, PhysReg, op};
use tinsel_regalloc::{Cell, Machine, Transfer};

impl Gpu<'_> {
    pub(super) fn register(&self, file: u8, first: usize, width: usize) -> PhysReg {
        self.files.register(file, first..first + width)
    }

    pub(super) fn insert(
        &self,
        function: &mut Function,
        at: Point,
        opcode: Opcode,
        operands: &[Operand],
    ) -> InstId {
        let reads = self
            .tables
            .signature(opcode)
            .implicit_uses
            .iter()
            .map(|&reg| Operand::physical(reg, RegFlags::IMPLICIT));
        function.insert(at, opcode, &operands.iter().copied().chain(reads).collect::<Vec<_>>())
    }

    pub(super) fn move_scalar(
        &self,
        function: &mut Function,
        at: Point,
        register: usize,
        slot: usize,
        is_store: bool,
    ) {
        let carrier = self.chip.vgprs.run(self.carriers[slot / self.lanes()], 1);
        let (word, lane) =
            (self.register(self.chip.sgprs.index, register, 1), Operand::Imm((slot % self.lanes()) as i64));
        if is_store {
            self.insert(
                function,
                at,
                self.names.SI_SPILL_S32_TO_VGPR,
                &[write(carrier), read(word), lane, read(carrier)],
            );
        } else {
            self.insert(
                function,
                at,
                self.names.SI_RESTORE_S32_FROM_VGPR,
                &[write(word), read(carrier), lane],
            );
        }
    }

    /// Moves up to `most` words, and tells how many it did.
    pub(super) fn move_vector(
        &self,
        function: &mut Function,
        at: Point,
        (file, register): (u8, usize),
        slot: usize,
        most: usize,
        is_store: bool,
    ) -> usize {
        let is_vgpr = file == self.chip.vgprs.index;
        let spare = if is_vgpr { self.spare_accumulators.clone() } else { 0..0 };
        if slot < spare.len() {
            let (word, home) = (self.register(file, register, 1), self.chip.agprs.run(spare.start + slot, 1));
            function.insert(
                at,
                op::COPY,
                &if is_store { [write(home), read(word)] } else { [write(word), read(home)] },
            );
            return 1;
        }
        let is_misaligned = register % 2 != 0 && self.subtarget.has(self.names.AlignedVGPRs);
        let width = if is_misaligned { 1 } else { most.min(self.spills.0.len()) };
        let ((store, load), data) = (self.spills.0[width - 1], self.register(file, register, width));
        let (area, offset) = (
            StackSlot::Local(self.area),
            (WORD_BYTES * (self.area_starts[usize::from(is_vgpr)] + slot - spare.len())) as i64,
        );
        let (opcode, data, flags) =
            if is_store { (store, read(data), MemFlags::STORE) } else { (load, write(data), MemFlags::LOAD) };
        let inst = self.insert(
            function,
            at,
            opcode,
            &[data, Operand::Stack(area), read(self.stack_pointer), Operand::Imm(offset)],
        );
        function[inst].memory = function.add_memory(&[slot_access(self.names, flags, area, offset, width)]);
        width
    }

    /// What the checker must know of `inst`, read from the code alone.
    pub(super) fn effect(&self, function: &Function, inst: InstId) -> Transfer {
        let (opcode, operands) = (function[inst].opcode(), function.operands(inst));
        let words = |index: usize| {
            let position = operands.get(index).and_then(|&it| self.files.position(physical(it)?));
            position.into_iter().flat_map(|(file, words)| words.map(move |word| Cell::Register(file, word)))
        };
        let lane = |index: usize| {
            let in_lane = move |cell| {
                if let Cell::Register(file, at) = cell {
                    Cell::Lane(file, at, operands[2].number().unwrap_or(-1))
                } else {
                    cell
                }
            };
            words(index).map(in_lane)
        };
        let stack = || (operands[3].number().unwrap_or(0)..).step_by(WORD_BYTES).map(Cell::Stack);
        let moved = operands.get(1).and_then(|it| it.number()).filter(|_| self.is_move(opcode));
        Transfer::Moves(match moved.map(|number| i64::from(number as i32)) {
            // A virtual register has no cell.
            Some(number) => vec![(words(0).next().unwrap_or(Cell::Constant(number)), Cell::Constant(number))],
            _ if opcode == self.names.SI_SPILL_S32_TO_VGPR => lane(0).zip(words(1)).collect(),
            _ if opcode == self.names.SI_RESTORE_S32_FROM_VGPR => words(0).zip(lane(1)).collect(),
            _ if self.spills.0.iter().any(|it| it.0 == opcode) => stack().zip(words(0)).collect(),
            _ if self.spills.0.iter().any(|it| it.1 == opcode) => words(0).zip(stack()).collect(),
            _ if opcode != self.names.SI_CALL => return Transfer::None,
            _ => {
                return Transfer::Clobbers(
                    (0..self.files.files.len() as u8)
                        .map(|file| self.clobbers(function, inst, file))
                        .collect(),
                );
            }
        })
    }
}
