//! Register allocation for AMDGPU: what the allocator asks, and where spills go.
//!
//! Scalar registers spill to the lanes of vector registers. Those spill to accumulators that the budget leaves free, and
//! then to the stack.

mod transfers;

use crate::fold::MultiplyAdd;
use crate::per_opcode::PerOpcode;
use crate::registers::{self, ChipRegisters};
use crate::rules::Exports;
use crate::wave::{Wave, read, write};
use serde::Deserialize;
use std::sync::Arc;
use tinsel_engine::mir::{Function, InstId, Operand, Point, Reg, StackObject, Yaml};
use tinsel_engine::tables::{Opcode, OperandKind, PhysReg, Subtarget, Tables, Traits, op};
use tinsel_engine::{Context, PassResult};
use tinsel_regalloc::{Facts, Machine, Mask, Place, Registers};

const WORD_BYTES: usize = 4;
/// Beside the [`Facts`] of an opcode: whether an instruction of it can change how the next ones run.
const HAS_EFFECTS: u16 = 1 << 14;

struct Known(PerOpcode);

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
    known: &'a Known,
    plain_forms: &'a PlainForms,
    spills: &'a VectorSpills,
    multiply_adds: &'a [MultiplyAdd],
    stack_pointer: PhysReg,
    is_entry: bool,
    writes_mir: bool,
    is_strict: bool,
    pinned: Vec<Reg>,
    /// How many words of scalar registers are spilled, and the registers whose lanes hold them.
    scalar_slots: usize,
    carriers: Vec<usize>,
    /// Whether a copy between accumulators must go through a vector register, and the one for that.
    needs_go_between: bool,
    go_between: Option<usize>,
    whole_wave: Mask,
    /// Whether a move needs all lanes, and the scalar registers in which the words of EXEC wait meanwhile.
    needs_all_lanes: bool,
    exec_shelter: Mask,
    /// Whether callee-saved vector registers are used, and could wait in accumulators.
    saves_vectors: bool,
    /// The accumulators that stand for the first slots of vector registers.
    spare_accumulators: std::ops::Range<usize>,
    slots_in_accumulators: usize,
    /// The stack object for all other slots, and for each file where its part starts, in words.
    area: u32,
    area_starts: [usize; 2],
    area_words: usize,
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    crate::early_writes::constrain(cx, names);
    let (files, wave, own) = (files(cx, names)?, Wave::of(cx, names)?, registers::Registers::of(cx, names)?);
    let (plain_forms, spills) = (cx.read(names.PLAIN_FORMS)?, cx.read(names.VECTOR_SPILLS)?);
    let multiply_adds = cx.read::<Vec<MultiplyAdd>>(names.MultiplyAdd)?;
    let is_entry = registers::is_entry(cx);
    let known = cx.subtarget.derived(|| PassResult::Ok(Known(PerOpcode::new(cx.tables))))?;
    let has_room = cx.subtarget.has(names.Matrix) && !registers::has_calls(cx.function);
    let pinned = crate::whole_quad::pinned(cx, names)?;
    let flow = cx.current_flow();
    let mut gpu = Gpu {
        tables: cx.tables,
        subtarget: cx.subtarget,
        names,
        wave: &wave,
        files: &files,
        own: &own,
        chip: &own.chip,
        known: &known,
        plain_forms: &plain_forms,
        spills: &spills,
        multiply_adds: &multiply_adds,
        stack_pointer: registers::stated(cx, "stackPtrOffsetReg").unwrap_or(own.chip.stack.stack_pointer),
        is_entry,
        writes_mir: cx.writes_mir,
        is_strict: false,
        pinned,
        scalar_slots: 0,
        carriers: Vec::new(),
        needs_go_between: false,
        go_between: None,
        whole_wave: Mask::NONE,
        needs_all_lanes: false,
        exec_shelter: Mask::NONE,
        saves_vectors: false,
        spare_accumulators: 0..if has_room { own.budget.agprs } else { 0 },
        area: cx.function.info.frame.locals.len() as u32,
        slots_in_accumulators: 0,
        area_starts: [0; 2],
        area_words: 0,
    };
    let before = cx.checks_itself.then(|| cx.function.clone());
    if let Err(error) =
        tinsel_regalloc::allocate(cx.function, (&flow.cfg, &flow.cycles), cx.tables, &files, &mut gpu)
    {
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

    fn facts_of(&self, opcode: Opcode) -> u16 {
        let (tables, names, mut facts) = (self.tables, self.names, Facts::stated(self.tables, opcode));
        facts.set(Facts::MOVE, self.is_move(opcode));
        facts.set(Facts::CALL, opcode == names.SI_CALL);
        if tables.is_in(names.VectorAluOps, opcode) {
            let is_mask = |kind| matches!(kind, OperandKind::Register { bank, .. } if tables[bank].lane_mask);
            let signature = tables.signature(opcode);
            let results = &signature.operands[..signature.results.min(2).into()];
            facts.set(Facts::PREFERS_EXTRA, results.last().is_some_and(|it| is_mask(it.kind)));
            facts.set(Facts::ALL_LANES, tables.is_in(names.AllLanesOps, opcode));
        } else if tables.is_in(names.Loads, opcode) {
            facts.set(Facts::SLOW, true);
            facts.set(
                Facts::REPLAYED,
                tables.is_in(names.ReplayedLoads, opcode) && self.subtarget.has(names.Xnack),
            );
        } else if tables[opcode].traits.intersects(Traits::SIDE_EFFECTS | Traits::TERMINATOR) {
            return facts.bits() | HAS_EFFECTS;
        }
        facts.bits()
    }

    /// Says in the function's state what allocation has set aside.
    fn record(&self, function: &mut Function) {
        let name = |index| format!("${}", self.tables.register_name(self.chip.vgprs.run(index, 1)));
        for index in (1..function.layout.len()).filter(|_| self.slots_in_accumulators > 0) {
            let (block, slots) =
                (function.layout[index], self.spare_accumulators.clone().take(self.slots_in_accumulators));
            function[block].live_ins.extend(slots.map(|number| (self.chip.agprs.run(number, 1), None)));
        }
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
        if self.area_words > 0 || self.saves_vectors {
            info.target.set("hasSpilledVGPRs", true);
        }
        if self.area_words > 0 {
            let mut area = StackObject {
                size: (WORD_BYTES * self.area_words) as u64,
                align: WORD_BYTES as u64,
                ..Default::default()
            };
            area.rest.set("type", "spill-slot");
            info.frame.locals.push(area);
        }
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
        let (tables, names, opcode) = (self.tables, self.names, function[inst].opcode());
        let bits = self.known.0.get(opcode, || self.facts_of(opcode));
        let mut facts = Facts::from_bits_retain(bits & !HAS_EFFECTS);
        // An undefined value writes no lane wherever it stands, and may be the input of a phi in which lanes wait.
        if self.is_strict && opcode != op::IMPLICIT_DEF {
            // A move that is made anew elsewhere would not write all lanes.
            facts = (facts | Facts::ALL_LANES | Facts::STRICT) - Facts::MOVE;
            // A called function does not know which lanes its caller has switched off.
            facts.set(Facts::EXCLUSIVE, !self.is_entry);
        }
        if bits & HAS_EFFECTS != 0 {
            let narrows =
                facts.contains(Facts::TERMINATOR) && self.wave.is_switched_by(names, function, inst);
            facts.set(Facts::NARROWS, narrows);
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
        [self.wave.or, self.wave.or_saving].contains(&function[inst].opcode())
            && self.wave.is_switched_by(self.names, function, inst)
    }

    fn switches_lanes(&self, function: &Function, inst: InstId) -> bool {
        let (names, opcode) = (self.names, function[inst].opcode());
        opcode == names.SI_CALL
            || [names.StrictEntries, names.StrictExits].iter().any(|&set| self.tables.is_in(set, opcode))
            || self.wave.is_switched_by(names, function, inst)
    }

    fn quick_slots(&self, file: u8) -> usize {
        match file {
            _ if file == self.chip.sgprs.index => usize::MAX,
            _ if file == self.chip.vgprs.index => self.spare_accumulators.len(),
            _ => 0,
        }
    }

    fn untie(&self, function: &mut Function, inst: InstId) -> bool {
        let forms = self.multiply_adds.iter().find(|it| it.tied == function[inst].opcode());
        forms.inspect(|forms| forms.untie(self.tables, function, inst)).is_some()
    }

    fn carriers_wanted(&self, file: u8) -> usize {
        if file == self.chip.vgprs.index {
            self.scalar_slots.div_ceil(self.lanes()) + usize::from(self.needs_go_between)
        } else if file == self.chip.sgprs.index && self.needs_all_lanes {
            self.lanes() / (8 * WORD_BYTES)
        } else {
            0
        }
    }

    fn allocated(&mut self, file: u8, carriers: Mask, exclusive: Mask, used: Mask, slots: usize) {
        if file == self.chip.sgprs.index {
            (self.scalar_slots, self.exec_shelter) = (slots, carriers);
        } else if file == self.chip.agprs.index {
            self.spare_accumulators.start = used.end().min(self.spare_accumulators.end);
            self.needs_go_between = used != Mask::NONE && !self.chip.limits.unified;
            (self.area_starts[1], self.area_words) = (slots, slots);
        } else {
            self.carriers = carriers.iter().collect();
            self.go_between = self.carriers.pop_if(|_| self.needs_go_between);
            self.whole_wave = exclusive | self.carriers.iter().copied().collect();
            self.saves_vectors =
                !self.spare_accumulators.is_empty() && used & self.costly(file) != Mask::NONE;
            self.slots_in_accumulators = slots.min(self.spare_accumulators.len());
            self.area_words += slots - self.slots_in_accumulators;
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

    fn expect_all_lanes(&mut self) {
        self.needs_all_lanes = true;
    }

    fn switch_all_lanes(&self, function: &mut Function, at: Point, is_on: bool) {
        for (shelter, half) in self.exec_shelter.iter().zip([self.names.exec_lo, self.names.exec_hi]) {
            let shelter = self.chip.sgprs.run(shelter, 1);
            if is_on {
                self.insert(function, at, self.names.S_MOV_B32, &[write(shelter), read(half)]);
            }
            let lanes = if is_on { Operand::Imm(-1) } else { read(shelter) };
            self.insert(function, at, self.names.S_MOV_B32, &[write(half), lanes]);
        }
    }

    fn longest_live_in(&self) -> usize {
        // llc has no name for most runs.
        if self.writes_mir { 1 } else { 32 }
    }

    fn loosen(&self, function: &mut Function, terminator: InstId) {
        if let Some(&(_, plain)) = self.plain_forms.0.iter().find(|it| it.0 == function[terminator].opcode())
        {
            function.set_opcode(terminator, plain);
        }
    }
}
