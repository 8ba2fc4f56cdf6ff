//! Cleans selected code up, in one walk from definitions to uses and one back.
//!
//! Each input is traced through copies and `REG_SEQUENCE`s to where its words were made, and becomes a constant or a scalar
//! register where the instruction has room for that. An instruction that repeats an earlier one becomes a copy of it.
//! Then whatever nothing reads is erased.

mod forms;
mod numbering;
mod operands;
mod origin;
mod pairs;
mod unread;

pub use forms::is_free;

pub use forms::MultiplyAdd;

use crate::rules::Exports;
use crate::wave::{self, Wave, physical};
use crate::{allocate, masking, whole_quad};
use forms::Forms;
use numbering::Numbering;
use origin::Words;
use smallvec::SmallVec;
use tinsel_engine::mir::{BlockId, Cfg, Cycles, InstId, Operand, Reg, RegFlags};
use tinsel_engine::tables::{Opcode, OpcodeKind, OperandKind, op};
use tinsel_engine::{Context, Flow, PassResult};
use tinsel_regalloc::Registers;

bitflags::bitflags! {
    /// The kinds of definition that something may be folded out of.
    #[derive(Clone, Copy)]
    struct Origin: u8 {
        const PIECES = 1;
        const MOVE = 2;
    }
}

struct Folder<'f, 'a> {
    cx: &'f mut Context<'a>,
    names: &'f Exports,
    wave: &'f Wave,
    files: &'f Registers,
    forms: &'f Forms,
    cfg: &'f Cfg,
    cycles: &'f Cycles,
    numbering: Numbering,
    block: BlockId,
    /// What this block last moved to M0.
    in_m0: Option<Operand>,
    bases: Vec<pairs::Base>,
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (wave, files, forms) = (Wave::of(cx, names)?, allocate::files(cx, names)?, Forms::of(cx, names)?);
    let Flow { cfg, cycles, .. } = &*cx.current_flow();
    let (block, numbering) = (cx.function.layout[0], Numbering::new(cx.function));
    let mut folder = Folder {
        cx,
        names,
        wave: &wave,
        files: &files,
        forms: &forms,
        cfg,
        cycles,
        numbering,
        block,
        in_m0: None,
        bases: Vec::new(),
    };
    let mut phis = Vec::new();
    for &block in cfg.order() {
        (folder.block, folder.in_m0) = (block, None);
        let mut local_accesses = 0;
        folder.walk(|folder, inst, opcode| {
            local_accesses += usize::from(folder.cx.tables.is_in(names.LocalMemoryOps, opcode));
            if opcode == op::PHI { phis.push(inst) } else { folder.fold(inst) }
        });
        if local_accesses > 1 && folder.join_accesses() {
            folder.walk(|folder, inst, opcode| {
                folder.skip_copies(inst, folder.cx.tables[opcode].kind == OpcodeKind::Target)
            });
        }
    }
    phis.into_iter().for_each(|phi| folder.skip_copies(phi, false));
    cfg.order().iter().rev().for_each(|&block| unread::erase(cx, names, block));
    Ok(())
}

impl Folder<'_, '_> {
    /// Visits the instructions of the current block. Each visit may erase its own.
    #[inline]
    fn walk(&mut self, mut visit: impl FnMut(&mut Self, InstId, Opcode)) {
        let mut next = self.cx.function[self.block].first();
        while let Some(inst) = next {
            next = self.cx.function[inst].next();
            visit(self, inst, self.cx.function[inst].opcode());
        }
    }

    fn fold(&mut self, inst: InstId) {
        let (tables, opcode) = (self.cx.tables, self.cx.function[inst].opcode());
        let inputs = self.survey(inst);
        if inputs.contains(Origin::PIECES) {
            self.skip_copies(inst, tables[opcode].kind == OpcodeKind::Target);
        }
        if opcode == op::COPY {
            self.fold_copy(inst);
        } else if opcode == op::REG_SEQUENCE {
            self.undo_sequence(inst);
        } else if tables.is_in(self.names.TakesFolds, opcode) {
            if inputs.intersects(Origin::PIECES | Origin::MOVE) {
                self.fold_sources(inst);
            } else {
                self.commute(inst, self.forms.form(self.cx, self.names, opcode));
            }
            if opcode == self.wave.and {
                self.drop_masking(inst);
            }
        } else if tables.is_in(self.names.TakesFrameIndex, opcode) {
            self.fold_frame_index(inst);
        }
        self.reuse(inst);
    }

    /// What made the inputs of `inst`.
    #[inline]
    fn survey(&self, inst: InstId) -> Origin {
        let (regs, mut all) = (self.cx.function.regs(), Origin::empty());
        for operand in self.cx.function.operands(inst) {
            if let Operand::Reg { reg, flags, .. } = *operand
                && !flags.contains(RegFlags::DEF)
            {
                match regs[reg.index()].maker() {
                    Some(op::COPY | op::REG_SEQUENCE) => all |= Origin::PIECES,
                    Some(opcode) if self.is_move(opcode) => all |= Origin::MOVE,
                    _ => {}
                }
            }
        }
        all
    }

    /// Makes the inputs of `inst` name the registers that made their words.
    #[inline]
    fn skip_copies(&mut self, inst: InstId, heeds_classes: bool) {
        let (span, mut index) = (self.cx.function.operand_span(inst), self.cx.function[inst].result_count());
        while let Some(&operand) = self.cx.function.operand(span, index as u32) {
            if let Operand::Reg { reg, tied: None, flags, .. } = operand
                && !flags.intersects(RegFlags::DEF | RegFlags::UNDEF)
                && self.is_made_of_others(reg)
                && let Some(words) = self.words(operand)
                && let source = self.source(words)
                && source.reg != reg
                && (!heeds_classes || self.suits(source, words))
                && let Some(mut new) = self.operand(source)
            {
                if let Operand::Reg { flags: own, .. } = &mut new {
                    *own = flags - RegFlags::KILLED;
                }
                self.cx.function.set_operand(inst, index, new);
                if heeds_classes {
                    self.narrow_class(inst, index, source.reg);
                }
            }
            index += 1;
        }
    }

    /// Takes the named registers that operand `index` cannot be out of the class of `reg`.
    fn narrow_class(&mut self, inst: InstId, index: usize, reg: Reg) {
        let (tables, function) = (self.cx.tables, &mut *self.cx.function);
        let declared = tables.signature(function[inst].opcode()).operands.get(index).map(|it| it.kind);
        if let Some(OperandKind::Register { class: Some(wanted), .. }) = declared
            && let Some(both) = function[reg].class.and_then(|own| tables.common_subclass(own, wanted))
        {
            function[reg].class = Some(both);
        }
    }

    fn fold_copy(&mut self, copy: InstId) {
        let function = &*self.cx.function;
        let &[result, input, ..] = function.operands(copy) else { return };
        let Some(from) = self.words(input) else { return };
        let is_scalar = match (result, self.words(result)) {
            (_, Some(to)) if to.file == from.file => return,
            (_, Some(to)) if to.file == self.forms.vgprs && from.count > 1 => {
                return self.copy_by_words(copy, from);
            }
            (_, Some(to)) if to.file == self.forms.vgprs => false,
            (Operand::Phys { reg, .. }, _) if from.count == 1 => match self.files.position(reg) {
                Some((file, _)) if file == self.forms.vgprs => false,
                Some((file, _)) if file == from.file && file != self.forms.agprs => true,
                _ if reg == self.names.m0 => true,
                _ => return,
            },
            _ => return,
        };
        if self.is_undefined(from) && result.reg().is_some() {
            self.cx.function.set_opcode(copy, op::IMPLICIT_DEF);
            self.cx.function.set_operands(copy, &[result]);
        } else if let Some(value) = self.constant(from) {
            let opcode = if is_scalar { self.names.S_MOV_B32 } else { self.names.V_MOV_B32_e32 };
            let lanes = Operand::physical(self.names.exec, RegFlags::IMPLICIT);
            self.cx.function.set_opcode(copy, opcode);
            self.cx
                .function
                .set_operands(copy, &[result, Operand::Imm(value), lanes][..if is_scalar { 2 } else { 3 }]);
        }
    }

    /// Copies each word apart, so that those which fold or are not needed cost nothing.
    fn copy_by_words(&mut self, copy: InstId, from: Words) {
        let operands: SmallVec<[Operand; 4]> = self.cx.function.operands(copy).into();
        let mut sequence: SmallVec<[Operand; 9]> = operands[..1].into();
        for offset in 0..from.count {
            let word = self.operand(Words { first: from.first + offset, count: 1, ..from });
            let (Some(word), Some(place)) = (word, self.forms.subreg(offset, 1)) else { return };
            let [result, value] = wave::new_register(self.cx.function, self.forms.vgpr_word);
            let mut own = operands.clone();
            (own[0], own[1]) = (result, word);
            self.cx.build_for(copy);
            let part = self.cx.emit(op::COPY, &own);
            self.fold(part);
            sequence.extend([value, Operand::SubRegIndex(place)]);
        }
        self.cx.function.set_opcode(copy, op::REG_SEQUENCE);
        self.cx.function.set_operands(copy, &sequence);
        self.skip_copies(copy, false);
    }

    /// Turns a `REG_SEQUENCE` that puts words together as they were into a copy.
    fn undo_sequence(&mut self, inst: InstId) {
        let &[result, first, ..] = self.cx.function.operands(inst) else { return };
        let (Some(whole), Some(first)) = (self.words(result), self.words(first)) else { return };
        let mut next = 0;
        let is_in_order = self.cx.function.inputs(inst).chunks_exact(2).all(|pair| {
            let is_next = |part: &Words| (part.reg, part.first) == (first.reg, first.first + next);
            let part = self.words(pair[0]).filter(is_next);
            let is_placed = part.is_some_and(|part| {
                self.forms.subreg(next, part.count).map(Operand::SubRegIndex) == Some(pair[1])
            });
            next += part.map_or(0, |part| part.count);
            is_placed
        });
        if is_in_order
            && next == whole.count
            && whole.file == first.file
            && let Some(source) = self.operand(Words { count: whole.count, ..first })
        {
            self.become_copy(inst, source);
        }
    }

    fn become_copy(&mut self, inst: InstId, source: Operand) {
        let result = self.cx.function.operands(inst)[0];
        self.cx.function.set_opcode(inst, op::COPY);
        self.cx.function[inst].flags = Default::default();
        self.cx.function.set_operands(inst, &[result, source]);
    }

    /// A comparison has already cleared the lanes that are off.
    fn drop_masking(&mut self, and: InstId) {
        let &[_, a, b, flag] = self.cx.function.operands(and) else { return };
        let mask = if physical(a) == Some(self.wave.exec) { b } else { a };
        if [a, b].map(physical).contains(&Some(self.wave.exec))
            && flag.flags().contains(RegFlags::DEAD)
            && masking::is_of_active_lanes(self.cx, self.names, self.wave, mask, and)
            && !whole_quad::switches_modes(self.cx, self.names).unwrap_or(true)
        {
            self.become_copy(and, mask);
        }
    }

    fn fold_frame_index(&mut self, access: InstId) {
        let function = &mut *self.cx.function;
        let slot_in = |(index, operand): (usize, &Operand)| {
            let def = function[operand.reg()?]
                .def()
                .filter(|&def| function[def].opcode() == self.names.S_MOV_B32)?;
            Some((index, function.operands(def)[1])).filter(|it| matches!(it.1, Operand::Stack(_)))
        };
        if let Some((index, slot)) = function.operands(access).iter().enumerate().skip(1).find_map(slot_in) {
            function.set_operand(access, index, slot);
        }
    }
}
