//! Frame lowering: lays the stack out, replaces frame indices and spills, and adds prologues and epilogues.
//!
//! The stack grows upwards. Where it lies in a buffer, its pointers count the bytes of all lanes, and an address is
//! such a pointer divided by the size of the wave. A kernel's frame starts at 0 and needs no pointer.
//!
//! Nothing here relies on kill flags: what is live comes from the live-ins of blocks and a backward walk.

mod accesses;
mod addresses;
mod build;
mod called;
mod entry;
mod layout;
mod pointers;
mod spills;
mod survey;
mod unwinding;

pub use pointers::choose as choose_registers;
pub use spills::slot_access;

use crate::registers::{self, ChipRegisters, Registers};
use crate::rules::Exports;
use serde::Deserialize;
use std::sync::Arc;
use survey::Survey;
use tinsel_engine::mir::{BlockId, InstId, Operand, Point, Properties, RegFlags, StackSlot, Units};
use tinsel_engine::tables::{InstFlags, Opcode, PhysReg, Traits};
use tinsel_engine::{Context, PassResult};

/// What `rules/amdgpu/frames.tin` says about the chip.
#[derive(Deserialize)]
struct Facts {
    buffer_accesses: Vec<accesses::Forms>,
    scratch_accesses: Vec<accesses::Forms>,
    buffer_reach: i64,
    scratch_reach: i64,
    loads: Vec<Opcode>,
    stores: Vec<Opcode>,
    memory_takes_agprs: bool,
    aligns_tuples: bool,
    constant_bus_limit: usize,
    long_forms_take_literals: bool,
    adds_without_carry: bool,
    multiply_high: Option<Opcode>,
    mask: PhysReg,
    move_mask: Opcode,
    flip_mask: Opcode,
}

/// What new code around one instruction must respect, and may use.
#[derive(Clone, Copy, Default)]
struct Site {
    /// The registers that hold nothing that is needed.
    free: Units,
    /// Those that hold a value.
    live: Units,
    /// Those that the instruction or the new code names, which cannot be set aside in memory.
    named: Units,
    scc_before: bool,
    scc_after: bool,
    /// How many slots for setting a VGPR aside are taken.
    spares_taken: usize,
}

/// One function, while its frame is built.
struct Frame<'c, 'a> {
    cx: &'c mut Context<'a>,
    names: &'c Exports,
    facts: Arc<Facts>,
    chip: Arc<ChipRegisters>,
    registers: Registers,
    survey: Survey,
    /// Whether scratch instructions reach the stack, not buffer instructions.
    is_flat: bool,
    /// What a pointer counts for each byte of a lane.
    scale: i64,
    /// What offsets of local objects and of stack arguments count from. None is 0.
    local_base: Option<PhysReg>,
    fixed_base: Option<PhysReg>,
    /// A register that holds 0, for chips whose accesses need one.
    zero: Option<PhysReg>,
    descriptor: PhysReg,
    /// The bytes that are laid out.
    size: i64,
    spares: Vec<StackSlot>,
    /// The flags of new instructions.
    flags: InstFlags,
}

/// The pass `prologepilog`.
pub fn lower(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (frame, is_entry) = (&cx.function.info.frame, registers::is_entry(cx));
    let is_flat = cx.subtarget.holds(names.SCRATCH_IS_FLAT);
    let has_objects = !frame.locals.is_empty() || !frame.fixed.is_empty();
    let has_pointer = registers::stated(cx, pointers::STACK_POINTER).is_some_and(|it| it != names.sp_reg);
    let needs_nothing = !has_objects && !has_pointer && !registers::has_calls(cx.function);
    if is_entry && is_flat && needs_nothing && !cx.subtarget.holds(names.SCRATCH_NEEDS_BASE) {
        unwinding::describe_entry(cx, names);
        return Ok(());
    }
    let chip = ChipRegisters::of(cx, names)?;
    let mut survey = Survey::of(cx, names, &chip)?;
    if survey.named.has_any(chip.units.of(names.private_rsrc_reg))
        || [names.sp_reg, names.fp_reg].iter().any(|&it| survey.named.has_any(chip.units.of(it)))
        || !has_pointer && (!is_entry || survey.has_calls)
        || !is_flat
            && registers::stated(cx, pointers::DESCRIPTOR).is_none_or(|it| it == names.private_rsrc_reg)
    {
        // Handwritten MIR has not been through `finalize-isel`.
        if survey.has_calls {
            cx.function.info.frame.info.set("hasCalls", true);
        }
        pointers::choose(cx, names)?;
        survey = Survey::of(cx, names, &chip)?;
    }
    let needs_agprs = survey.named.has_any(chip.agprs.units(0..chip.agprs.count));
    let mut frame = Frame {
        facts: cx.read(names.Frames)?,
        registers: Registers::new(cx, names, chip.clone(), needs_agprs),
        scale: if is_flat { 1 } else { chip.limits.lanes as i64 },
        descriptor: registers::stated(cx, pointers::DESCRIPTOR).unwrap_or(PhysReg::NONE),
        local_base: None,
        fixed_base: None,
        zero: None,
        size: 0,
        spares: Vec::new(),
        flags: InstFlags::empty(),
        cx,
        names,
        chip,
        survey,
        is_flat,
    };
    if is_entry { frame.lower_entry() } else { frame.lower_called() }
}

impl Frame<'_, '_> {
    /// Replaces all frame indices and frame pseudo-instructions. Registers of `pool` may be used where they are dead.
    fn rewrite_body(&mut self, pool: &Units) -> PassResult {
        for block in std::mem::take(&mut self.survey.blocks) {
            let (mut live, mut next) = (self.live_out(block), self.cx.function[block].last());
            while let Some(inst) = next {
                next = self.cx.function[inst].prev();
                let scc_after = self.has(&live, self.names.scc);
                self.chip.units.step_back(&mut live, self.cx.function, inst);
                if survey::needs_rewriting(self.cx, self.names, inst) {
                    self.rewrite(inst, Site { scc_after, ..self.site(pool, live, inst) })?;
                }
            }
        }
        Ok(())
    }

    fn live_out(&self, block: BlockId) -> Units {
        let function = &*self.cx.function;
        let mut live = self.chip.units.live_out(function, block);
        if !function.info.properties.contains(Properties::TRACKS_LIVENESS)
            && !function[block].successors.is_empty()
        {
            live |= &self.survey.named;
        }
        live
    }

    /// The site just before `inst`, where `live` is.
    fn site(&self, pool: &Units, live: Units, inst: InstId) -> Site {
        let scc = self.has(&live, self.names.scc);
        let mut site = Site { free: *pool, live, scc_before: scc, scc_after: scc, ..Site::default() };
        site.free -= &live;
        let signature = self.cx.tables.signature(self.cx.function[inst].opcode());
        for (index, operand) in self.cx.function.operands(inst).iter().enumerate() {
            let Operand::Phys { reg, flags, .. } = *operand else { continue };
            site.named.insert(self.chip.units.of(reg));
            let is_early = flags.contains(RegFlags::EARLY_CLOBBER)
                || signature.operands.get(index).is_some_and(|it| it.early_clobber);
            // A result may hold an address until it is written.
            if !flags.contains(RegFlags::DEF) || is_early {
                site.free.remove(self.chip.units.of(reg));
            }
        }
        site
    }

    fn rewrite(&mut self, inst: InstId, site: Site) -> PassResult {
        let (tables, opcode) = (self.cx.tables, self.cx.function[inst].opcode());
        (self.cx.at, self.cx.source) = (Point::Before(inst), self.cx.function[inst].source);
        if self.cx.traits(inst).contains(Traits::DEBUG) {
            while let Some((index, _)) = self.first_slot(inst) {
                self.cx.function.set_operand(inst, index, crate::wave::read(PhysReg::NONE));
            }
        } else if self.cx.function[inst].bundled {
            return self.cx.give_up(inst, "an instruction in a bundle cannot use the stack");
        } else if tables.is_in(self.names.FrameOps, opcode) {
            if tables.is_in(self.names.SpillOps, opcode) {
                self.expand_spill(inst, site)?;
            }
            self.cx.function.erase(inst);
        } else {
            self.eliminate(inst, site)?;
        }
        Ok(())
    }

    /// The first operand of `inst` that is a stack object.
    fn first_slot(&self, inst: InstId) -> Option<(usize, StackSlot)> {
        let slot = |(index, it): (usize, &Operand)| {
            if let Operand::Stack(slot) = *it { Some((index, slot)) } else { None }
        };
        self.cx.function.operands(inst).iter().enumerate().find_map(slot)
    }

    fn has(&self, set: &Units, register: PhysReg) -> bool {
        set.has_any(self.chip.units.of(register))
    }

    /// All numbered SGPRs and VGPRs that are not reserved.
    fn allocatable(&self) -> Units {
        let mut all = Units::default();
        [self.chip.sgprs, self.chip.vgprs].iter().for_each(|file| all.insert(file.units(0..file.count)));
        all -= &self.registers.reserved;
        all -= &self.survey.whole_wave;
        all
    }

    /// Makes new instructions go to the start of the function, where they run once, and gives the site there.
    fn start_prologue(&mut self, pool: &Units) -> Site {
        let function = &mut *self.cx.function;
        let mut entry = function.layout[0];
        if self.survey.entry_has_predecessors {
            let first = function.add_block();
            function.layout.rotate_right(1);
            function[first].live_ins = function[entry].live_ins.clone();
            function[first].successors.push(tinsel_engine::mir::Edge { to: entry, probability: None });
            entry = first;
        }
        self.cx.at = function[entry].first().map_or(Point::End(entry), Point::Before);
        self.cx.source = Default::default();
        self.flags = build::flag("frame-setup");
        let mut live = self.chip.units.set_of(function[entry].live_ins.iter().map(|it| it.0));
        if !function.info.properties.contains(Properties::TRACKS_LIVENESS) {
            live |= &self.survey.named;
            live.remove(self.chip.units.of(self.names.scc));
        }
        let scc = self.has(&live, self.names.scc);
        let mut site = Site { free: *pool, live, scc_before: scc, scc_after: scc, ..Site::default() };
        site.free -= &live;
        site
    }

    /// Says that the function is entered with a value in `register`.
    fn add_live_in(&mut self, register: PhysReg) {
        let (entry, tables) = (self.cx.function.layout[0], self.cx.tables);
        let live_ins = &mut self.cx.function[entry].live_ins;
        if !live_ins.iter().any(|it| tables.overlap(it.0, register)) {
            live_ins.push((register, None));
        }
    }
}
