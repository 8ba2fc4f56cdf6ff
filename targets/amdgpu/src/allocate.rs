//! Register allocation for AMDGPU: what the allocator asks, and where spills go.
//!
//! Scalar registers spill to the lanes of vector registers. Those spill to accumulators that the budget leaves free, and
//! then to the stack.

use crate::fold::MultiplyAdd;
use crate::registers::{self, ChipRegisters};
use crate::rules::Exports;
use crate::wave::{Wave, physical, read, write};
use serde::Deserialize;
use std::sync::Arc;
use tinsel_engine::mir::{
    Function, InstId, MemBase, MemFlags, MemOperand, Operand, Point, Reg, RegFlags, StackObject, StackSlot,
    Yaml,
};
use tinsel_engine::tables::{Opcode, OperandKind, PhysReg, Subtarget, Tables, Traits, Ty, op};
use tinsel_engine::{Context, PassResult};
use tinsel_regalloc::{Cell, Facts, Machine, Mask, Place, Registers, Transfer};

const WORD_BYTES: usize = 4;

#[derive(Deserialize)]
#[serde(transparent)]
struct NamedMasks(Vec<PhysReg>);

#[derive(Deserialize)]
#[serde(transparent)]
struct PlainForms(Vec<(Opcode, Opcode)>);

/// A store and a load for each number of words.
#[derive(Deserialize)]
#[serde(transparent)]
struct VectorSpills(Vec<(Opcode, Opcode)>);

/// The register files and classes, as the allocator sees them.
pub fn files(cx: &Context<'_>, names: &Exports) -> PassResult<Arc<Registers>> {
    cx.subtarget.derived(|| Ok(Registers::new(cx.tables, &cx.read::<NamedMasks>(names.NAMED_MASKS)?.0)))
}

struct Gpu<'a> {
    tables: &'a Tables,
    subtarget: &'a Subtarget,
    names: &'a Exports,
    wave: &'a Wave,
    files: &'a Registers,
    own: &'a registers::Registers,
    chip: &'a ChipRegisters,
    plain_forms: &'a PlainForms,
    spills: &'a VectorSpills,
    multiply_adds: &'a [MultiplyAdd],
    stack_pointer: PhysReg,
    is_entry: bool,
    is_strict: bool,
    pinned: Vec<Reg>,
    /// How many words of scalar registers are spilled, and the registers whose lanes hold them.
    scalar_slots: usize,
    carriers: Vec<usize>,
    /// Whether a copy between accumulators must go through a vector register, and the one for that.
    needs_go_between: bool,
    go_between: Option<usize>,
    whole_wave: Mask,
    /// The accumulators that stand for the first slots of vector registers.
    spare_accumulators: std::ops::Range<usize>,
    /// The stack object for all other slots, and for each file where its part starts, in words.
    area: u32,
    area_starts: [usize; 2],
    area_words: usize,
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    crate::products::constrain(cx, names);
    let (files, wave, own) = (files(cx, names)?, Wave::of(cx, names)?, registers::Registers::of(cx, names)?);
    let (plain_forms, spills) = (cx.read(names.PLAIN_FORMS)?, cx.read(names.VECTOR_SPILLS)?);
    let multiply_adds = cx.read::<Vec<MultiplyAdd>>(names.MultiplyAdd)?;
    let is_entry = registers::is_entry(cx);
    let has_room = cx.subtarget.has(names.Matrix) && is_entry && !registers::has_calls(cx.function);
    let pinned = std::mem::take(&mut cx.state::<crate::whole_quad::Pinned>().0);
    let mut gpu = Gpu {
        tables: cx.tables,
        subtarget: cx.subtarget,
        names,
        wave: &wave,
        files: &files,
        own: &own,
        chip: &own.chip,
        plain_forms: &plain_forms,
        spills: &spills,
        multiply_adds: &multiply_adds,
        stack_pointer: registers::stated(cx, "stackPtrOffsetReg").unwrap_or(own.chip.stack.stack_pointer),
        is_entry,
        is_strict: false,
        pinned,
        scalar_slots: 0,
        carriers: Vec::new(),
        needs_go_between: false,
        go_between: None,
        whole_wave: Mask::NONE,
        spare_accumulators: 0..if has_room { own.budget.agprs } else { 0 },
        area: cx.function.info.frame.locals.len() as u32,
        area_starts: [0; 2],
        area_words: 0,
    };
    let before = cx.checks_itself.then(|| cx.function.clone());
    if let Err(error) = tinsel_regalloc::allocate(cx.function, cx.tables, &files, &mut gpu) {
        return cx.give_up(error.inst(), error.to_string());
    }
    gpu.record(cx.function);
    let Some(before) = before else { return Ok(()) };
    match tinsel_regalloc::check([&before, cx.function], cx.tables, &files, &|function, inst| {
        gpu.effect(function, inst)
    }) {
        Ok(()) => Ok(()),
        Err(
            mistake @ (tinsel_regalloc::Mistake::Lost(inst, ..) | tinsel_regalloc::Mistake::Unfit(inst, _)),
        ) => cx.give_up(inst, format!("register allocation went wrong: {mistake}")),
    }
}

impl Gpu<'_> {
    fn lanes(&self) -> usize {
        self.chip.limits.lanes
    }

    fn is_move(&self, opcode: Opcode) -> bool {
        opcode == self.names.S_MOV_B32 || opcode == self.names.V_MOV_B32_e32
    }

    fn register(&self, file: u8, first: usize, width: usize) -> PhysReg {
        self.files.register(file, first..first + width)
    }

    fn insert(&self, function: &mut Function, at: Point, opcode: Opcode, operands: &[Operand]) -> InstId {
        let reads = self
            .tables
            .signature(opcode)
            .implicit_uses
            .iter()
            .map(|&reg| Operand::physical(reg, RegFlags::IMPLICIT));
        function.insert(at, opcode, &operands.iter().copied().chain(reads).collect::<Vec<_>>())
    }

    /// Says in the function's state what allocation has set aside.
    fn record(&self, function: &mut Function) {
        let name = |index| format!("${}", self.tables.register_name(self.chip.vgprs.run(index, 1)));
        let info = &mut function.info;
        if self.whole_wave != Mask::NONE {
            let listed = self.whole_wave.iter().map(|index| Yaml::Scalar(name(index), Default::default()));
            info.target.insert("wwmReservedRegs", Yaml::List(listed.collect()));
        }
        if let Some(index) = self.go_between {
            info.target.set("vgprForAGPRCopy", name(index));
        }
        if self.scalar_slots > 0 {
            info.target.set("hasSpilledSGPRs", true);
        }
        if self.area_words > 0 {
            info.target.set("hasSpilledVGPRs", true);
            let mut area = StackObject {
                size: (WORD_BYTES * self.area_words) as u64,
                align: WORD_BYTES as u64,
                ..Default::default()
            };
            area.rest.set("type", "spill-slot");
            info.frame.locals.push(area);
        }
    }

    fn move_scalar(&self, function: &mut Function, at: Point, register: usize, slot: usize, is_store: bool) {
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
    fn move_vector(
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
        function[inst].memory = function.add_memory(&[MemOperand {
            flags,
            ty: Ty::scalar(32 * width as u32),
            base: MemBase::Stack(area),
            offset,
            base_align_log2: WORD_BYTES.ilog2() as u8,
            address_space: self.names.PRIVATE as u32,
            ..Default::default()
        }]);
        width
    }

    /// What the checker must know of `inst`, read from the code alone.
    fn effect(&self, function: &Function, inst: InstId) -> Transfer {
        let (opcode, operands) = (function[inst].opcode, function.operands(inst));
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

impl Machine for Gpu<'_> {
    fn files(&self) -> Vec<u8> {
        vec![self.chip.sgprs.index, self.chip.agprs.index, self.chip.vgprs.index]
    }

    fn usable(&self, file: u8) -> Mask {
        let all = Mask::run(0..self.files.files[usize::from(file)].count) | self.files.extras(file);
        let usable = all & !self.files.mask_of(file, &self.chip.units, &self.own.reserved);
        // A shift by the last one would need a register past the budget.
        let spares_last =
            file == self.chip.vgprs.index && self.subtarget.has(self.names.SHIFT_NEEDS_NEXT_BLOCK);
        usable & Mask::run(0..usable.end().saturating_sub(spares_last.into()))
    }

    fn costly(&self, file: u8) -> Mask {
        if self.is_entry {
            Mask::NONE
        } else {
            self.files.mask_of(file, &self.chip.units, &self.own.callee_saved)
        }
    }

    fn facts(&mut self, function: &Function, inst: InstId) -> Facts {
        let (tables, names, opcode) = (self.tables, self.names, function[inst].opcode);
        // It writes no lane wherever it stands, and may be the input of a phi in which lanes wait.
        if opcode == op::IMPLICIT_DEF {
            return Facts::empty();
        }
        let mut facts = if self.is_strict { Facts::ALL_LANES } else { Facts::empty() };
        // A called function does not know which lanes its caller has switched off.
        facts.set(Facts::EXCLUSIVE, self.is_strict && !self.is_entry);
        // Elsewhere it would not write all lanes.
        facts.set(Facts::MOVE, self.is_move(opcode) && !self.is_strict);
        if tables.is_in(names.VectorAluOps, opcode) {
            let is_mask = |kind| matches!(kind, OperandKind::Register { bank, .. } if tables[bank].lane_mask);
            let results = &tables.signature(opcode).operands[..function[inst].result_count().min(2)];
            facts.set(Facts::PREFERS_EXTRA, results.last().is_some_and(|it| is_mask(it.kind)));
            facts |= if tables.is_in(names.AllLanesOps, opcode) { Facts::ALL_LANES } else { Facts::empty() };
        } else if tables.is_in(names.Loads, opcode) {
            facts.set(Facts::SLOW, true);
            facts.set(
                Facts::REPLAYED,
                tables.is_in(names.ReplayedLoads, opcode) && self.subtarget.has(names.Xnack),
            );
        } else if tables[opcode].traits.intersects(Traits::SIDE_EFFECTS | Traits::TERMINATOR) {
            facts.set(Facts::CALL, opcode == names.SI_CALL);
            let is_terminator = tables[opcode].traits.contains(Traits::TERMINATOR);
            facts.set(Facts::NARROWS, is_terminator && self.wave.is_switched_by(names, function, inst));
            self.is_strict = tables.is_in(names.StrictEntries, opcode)
                || self.is_strict && !tables.is_in(names.StrictExits, opcode);
        }
        facts
    }

    fn pinned(&self) -> &[Reg] {
        &self.pinned
    }

    fn clobbers(&self, function: &Function, call: InstId, file: u8) -> Mask {
        let preserved = self.chip.preserved_by(self.tables, function, call).unwrap_or_default();
        let all = Mask::run(0..self.files.files[usize::from(file)].count) | self.files.extras(file);
        all & !self.files.mask_of(file, &self.chip.units, &preserved)
    }

    fn rejoins(&self, function: &Function, inst: InstId) -> bool {
        [self.wave.or, self.wave.or_saving].contains(&function[inst].opcode)
            && self.wave.is_switched_by(self.names, function, inst)
    }

    fn untie(&self, function: &mut Function, inst: InstId) -> bool {
        let forms = self.multiply_adds.iter().find(|it| it.tied == function[inst].opcode);
        forms.inspect(|forms| forms.untie(self.tables, function, inst)).is_some()
    }

    fn carriers_wanted(&self, file: u8) -> usize {
        if file == self.chip.vgprs.index {
            self.scalar_slots.div_ceil(self.lanes()) + usize::from(self.needs_go_between)
        } else {
            0
        }
    }

    fn allocated(&mut self, file: u8, carriers: Mask, exclusive: Mask, used: usize, slots: usize) {
        if file == self.chip.sgprs.index {
            self.scalar_slots = slots;
        } else if file == self.chip.agprs.index {
            self.spare_accumulators.start = used.min(self.spare_accumulators.end);
            self.needs_go_between = used > 0 && !self.chip.limits.unified;
            (self.area_starts[1], self.area_words) = (slots, slots);
        } else {
            self.carriers = carriers.iter().collect();
            self.go_between = self.carriers.pop_if(|_| self.needs_go_between);
            self.whole_wave = exclusive | self.carriers.iter().copied().collect();
            self.area_words += slots.saturating_sub(self.spare_accumulators.len());
        }
    }

    fn transfer(
        &mut self,
        function: &mut Function,
        at: Point,
        file: u8,
        to: Place,
        from: Place,
        width: usize,
    ) {
        let is_scalar = file == self.chip.sgprs.index;
        let (register, slot, is_store) = match (to, from) {
            (Place::Slot(slot), Place::Register(register)) => (register, slot, true),
            (Place::Register(register), Place::Slot(slot)) => (register, slot, false),
            (Place::Register(register), Place::Constant(value)) => {
                let opcode = if is_scalar { self.names.S_MOV_B32 } else { self.names.V_MOV_B32_e32 };
                self.insert(
                    function,
                    at,
                    opcode,
                    &[write(self.register(file, register, 1)), Operand::Imm(value)],
                );
                return;
            }
            _ => unreachable!(
                "the allocator moves between registers itself, and gives other moves a register at one end"
            ),
        };
        let mut done = 0;
        while done < width {
            done += if is_scalar {
                self.move_scalar(function, at, register + done, slot + done, is_store);
                1
            } else {
                self.move_vector(function, at, (file, register + done), slot + done, width - done, is_store)
            };
        }
    }

    fn loosen(&self, function: &mut Function, terminator: InstId) {
        if let Some(&(_, plain)) = self.plain_forms.0.iter().find(|it| it.0 == function[terminator].opcode) {
            function[terminator].opcode = plain;
        }
    }
}
