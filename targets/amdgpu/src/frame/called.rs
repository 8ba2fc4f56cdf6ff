//! The prologue and the epilogues of a function that is called.
//!
//! It gives back the active lanes of callee-saved VGPRs, the inactive lanes of all VGPRs, and callee-saved SGPRs. Those
//! wait in the lanes of a VGPR that the code leaves alone, or in memory where there is none.

use super::build::flag;
use super::spills::Way;
use super::{Frame, Site, layout, pointers};
use crate::registers::{self, is_set};
use crate::wave::{read, write};
use tinsel_engine::PassResult;
use tinsel_engine::mir::{InstId, Operand, Operand::Imm, Point, RegFlags, StackSlot, Units};
use tinsel_engine::tables::PhysReg;

/// Where some scalar registers wait, each in a lane.
#[derive(Clone, Copy)]
pub enum Shelter {
    Lanes(PhysReg),
    Memory(StackSlot),
}

/// What the prologue does.
struct Plan {
    stack_pointer: PhysReg,
    frame_pointer: Option<PhysReg>,
    base_pointer: Option<PhysReg>,
    /// The alignment of a frame that needs more than the stack has.
    realignment: Option<i64>,
    /// Whether the caller's stack may be aligned only to a word, and that of a callee must be aligned as the frame is.
    is_forced: bool,
    whole_wave: Vec<(PhysReg, StackSlot, i64)>,
    vectors: Vec<(PhysReg, StackSlot)>,
    /// The VGPRs that wait in an accumulator instead.
    parked: Vec<(PhysReg, PhysReg)>,
    scalars: Vec<(Vec<PhysReg>, Shelter)>,
    /// The registers that a prologue or an epilogue may write.
    temporaries: Units,
}

impl Frame<'_, '_> {
    pub(super) fn lower_called(&mut self) -> PassResult {
        let state = &self.cx.function.info.target;
        if let Some(kind) =
            ["isChainFunction", "isWholeWaveFunction"].into_iter().find(|key| is_set(state, key))
        {
            return self
                .cx
                .give_up_on_function(format!("the frame of a function with `{kind}` is not supported"));
        }
        let (plan, pool) = self.plan()?;
        self.local_base = plan.frame_pointer.or(Some(plan.stack_pointer));
        self.fixed_base = plan.base_pointer.or(self.local_base);
        self.lay_out()?;
        self.rewrite_body(&pool)?;
        if plan.scalars.iter().any(|it| matches!(it.1, Shelter::Memory(_))) {
            self.spare(0);
        }
        self.close(plan.frame_pointer.is_some());
        self.prologue(&plan)?;
        std::mem::take(&mut self.survey.exits).into_iter().try_for_each(|exit| self.epilogue(&plan, exit))
    }

    /// Also gives the registers that the body may use where they are dead.
    fn plan(&mut self) -> PassResult<(Plan, Units)> {
        let (chip, frame) = (self.chip.clone(), &self.cx.function.info.frame);
        let stated =
            |key, usual| registers::stated(self.cx, key).filter(|&it| chip.sgprs.holds(it)).unwrap_or(usual);
        let stack_pointer = stated(pointers::STACK_POINTER, chip.stack.stack_pointer);
        let forced = registers::forced_alignment(self.cx, self.names);
        let realignment = Some(self.alignment()).filter(|&it| it > self.names.STACK_ALIGNMENT).max(forced);
        let is_dynamic = self.survey.moves_stack_pointer || frame.locals.iter().any(layout::is_dynamic);
        let is_asked = is_set(&frame.info, "isFrameAddressTaken")
            || self.cx.ir_function().is_some_and(|ir| ir.attributes.get("frame-pointer") == Some("all"));
        let needs_pointer = self.survey.has_calls
            || is_dynamic
            || is_asked
            || realignment.is_some()
            || self.survey.reads_frame_pointer;
        let frame_pointer = needs_pointer.then(|| stated(pointers::FRAME_POINTER, chip.stack.frame_pointer));
        let has_own_scalar_saves = is_set(&frame.info, "isCalleeSavedInfoValid");

        let mut temporaries = self.allocatable();
        temporaries -= &self.registers.callee_saved;
        let mut untouched = Site { free: self.allocatable(), ..Site::default() };
        untouched.free -= &self.survey.named;
        untouched.free -= &self.survey.clobbered;
        let base_pointer =
            match realignment.is_some() && (is_dynamic || self.survey.uses_arguments || forced.is_some()) {
                true => Some(self.base_pointer(&mut untouched)?),
                false => None,
            };
        temporaries -= &chip.units.set_of(base_pointer);

        let mut saved = self.survey.written;
        saved |= &self.survey.clobbered;
        saved &= &self.registers.callee_saved;
        if has_own_scalar_saves {
            saved.remove(chip.sgprs.units(0..chip.sgprs.count));
        }
        saved -= &self.results();
        saved -= &self.survey.whole_wave;
        saved |= &chip.units.set_of(frame_pointer.into_iter().chain(base_pointer));
        saved.remove(chip.units.of(stack_pointer));
        let mut whole_wave = self.survey.whole_wave;
        whole_wave &= &self.survey.written;
        if self.survey.exits.is_empty() {
            (saved, whole_wave) = Default::default();
        }

        let tables = self.cx.tables;
        let list =
            |set: &Units| set.iter().filter_map(|unit| chip.units.register(tables, unit)).collect::<Vec<_>>();
        let (scalars, mut vectors): (Vec<_>, Vec<_>) =
            list(&saved).into_iter().partition(|&it| chip.sgprs.holds(it));
        let mut shelter = |words: &[PhysReg]| match untouched.take(chip.vgprs, 1) {
            Some(lanes) => {
                whole_wave.insert(chip.units.of(lanes));
                temporaries.remove(chip.units.of(lanes));
                registers::add_whole_wave_register(self.cx, lanes);
                (words.to_vec(), Shelter::Lanes(lanes))
            }
            None => (words.to_vec(), Shelter::Memory(self.add_slot())),
        };
        let scalars = scalars.chunks(chip.limits.lanes).map(&mut shelter).collect();
        let whole_wave = list(&whole_wave).into_iter().map(|it| (it, self.add_slot(), 0)).collect();
        let mut parked = Vec::new();
        if is_set(&self.cx.function.info.target, "hasSpilledVGPRs") {
            untouched.free.insert(chip.agprs.units(0..self.registers.budget.agprs));
            for taken in [&self.registers.callee_saved, &self.survey.named, &self.survey.clobbered] {
                untouched.free -= taken;
            }
            vectors.retain(|&it| {
                let place = chip.vgprs.holds(it).then(|| untouched.take(chip.agprs, 1)).flatten();
                parked.extend(place.map(|place| (it, place)));
                place.is_none()
            });
        }
        let vectors = vectors.into_iter().map(|it| (it, self.add_slot())).collect();

        let mut pool = saved;
        pool &= &self.allocatable();
        pool -= &chip.units.set_of(frame_pointer.into_iter().chain(base_pointer));
        pool |= &temporaries;
        let plan = Plan {
            stack_pointer,
            frame_pointer,
            base_pointer,
            realignment,
            is_forced: forced.is_some(),
            whole_wave,
            vectors,
            parked,
            scalars,
            temporaries,
        };
        Ok((plan, pool))
    }

    fn base_pointer(&self, untouched: &mut Site) -> PassResult<PhysReg> {
        let usual = self.chip.stack.base_pointer;
        let is_usable = !self.has(&self.survey.named, usual) && !self.has(&self.survey.clobbered, usual);
        match if is_usable { Some(usual) } else { untouched.take(self.chip.sgprs, 1) } {
            Some(register) => Ok(register),
            None => self.cx.give_up_on_function(
                "no scalar register is left to reach the arguments of a realigned frame",
            ),
        }
    }

    /// The registers that hold what the function returns, which are not restored.
    fn results(&self) -> Units {
        let function = &*self.cx.function;
        let returns = self.survey.exits.iter().filter(|&&exit| !self.is_tail_call(exit));
        self.chip.units.set_of(returns.flat_map(|&exit| function.inputs(exit)).filter_map(|operand| {
            match *operand {
                Operand::Phys { reg, flags, .. } if flags.contains(RegFlags::IMPLICIT) => Some(reg),
                _ => None,
            }
        }))
    }

    fn is_tail_call(&self, exit: InstId) -> bool {
        self.chip.preserved_by(self.cx.tables, self.cx.function, exit).is_some()
    }

    /// A register for the caller's frame pointer, while ours is needed to reach the place where that is saved.
    fn stand_in(&self, plan: &Plan, site: &mut Site) -> PassResult<Option<(PhysReg, PhysReg)>> {
        let Some(pointer) = plan.frame_pointer.filter(|_| !plan.scalars.is_empty()) else { return Ok(None) };
        let vcc = Some(self.names.vcc_lo).filter(|&it| !self.has(&site.live, it));
        match site.take(self.chip.sgprs, 1).or(vcc) {
            Some(free) => Ok(Some((pointer, free))),
            None => {
                self.cx.give_up_on_function("no scalar register is free to save the frame pointer through")
            }
        }
    }

    fn transfer_saved_scalars(
        &mut self,
        way: Way,
        plan: &Plan,
        stand_in: Option<(PhysReg, PhysReg)>,
        site: &Site,
    ) -> PassResult {
        for (words, shelter) in &plan.scalars {
            let holder = |&word: &PhysReg| stand_in.filter(|it| it.0 == word).map_or(word, |it| it.1);
            let holders: Vec<_> = words.iter().map(holder).collect();
            match *shelter {
                Shelter::Lanes(lanes) => self.transfer_to_lanes(way, &holders, lanes, site),
                Shelter::Memory(slot) => self.transfer_scalars(way, &holders, slot, *site)?,
            }
            if way == Way::Save {
                self.describe_scalars(words, *shelter);
            }
        }
        Ok(())
    }

    /// By how much the stack pointer rises.
    fn rise(&self, plan: &Plan) -> i64 {
        (self.size + plan.realignment.unwrap_or(0)) * self.scale
    }

    fn prologue(&mut self, plan: &Plan) -> PassResult {
        let mut site = self.start_prologue(&plan.temporaries);
        self.describe_start(plan.stack_pointer, &plan.temporaries);
        let vectors = plan.whole_wave.iter().map(|it| it.0).chain(plan.vectors.iter().map(|it| it.0));
        let vectors = vectors.chain(plan.parked.iter().map(|it| it.0));
        for register in vectors.chain(plan.scalars.iter().flat_map(|it| &it.0).copied()) {
            self.add_live_in(register);
            site.live.insert(self.chip.units.of(register));
        }
        let stand_in = self.stand_in(plan, &mut site)?;
        if let Some((pointer, holder)) = stand_in {
            self.copy(holder, read(pointer));
            self.describe_copy(pointer, holder);
            site.live.insert(self.chip.units.of(holder));
        }
        if let Some(pointer) = plan.frame_pointer {
            self.set_frame_pointer(plan, pointer, &site);
        }
        self.transfer_all_lanes(Way::Save, &plan.whole_wave, site)?;
        plan.whole_wave.iter().for_each(|it| self.describe_vector(it.0, it.1, true));
        self.transfer_saved_scalars(Way::Save, plan, stand_in, &site)?;
        if let Some(pointer) = plan.base_pointer {
            self.copy(pointer, read(plan.stack_pointer));
        }
        if let Some(pointer) = plan.frame_pointer {
            self.describe_base(pointer);
            match plan.is_forced {
                true => self.add(plan.stack_pointer, pointer, self.size * self.scale, site.scc_before),
                false => self.add(plan.stack_pointer, plan.stack_pointer, self.rise(plan), site.scc_before),
            }
        }
        for &(register, place) in &plan.parked {
            self.emit(self.names.V_ACCVGPR_WRITE_B32_e64, &[write(place), read(register)]);
            self.describe_parked(register, place);
            for index in 1..self.cx.function.layout.len() {
                let block = self.cx.function.layout[index];
                self.cx.function[block].live_ins.push((place, None));
            }
        }
        for &(register, slot) in &plan.vectors {
            self.transfer(Way::Save, register, slot, 0, site)?;
            self.describe_vector(register, slot, false);
        }
        Ok(())
    }

    fn set_frame_pointer(&mut self, plan: &Plan, pointer: PhysReg, site: &Site) {
        let Some(alignment) = plan.realignment else {
            self.copy(pointer, read(plan.stack_pointer));
            return;
        };
        let given = if plan.is_forced { layout::WORD } else { self.names.STACK_ALIGNMENT };
        self.add(pointer, plan.stack_pointer, (alignment - given) * self.scale, site.scc_before);
        let step = alignment * self.scale;
        if site.scc_before {
            let first = (given * self.scale).ilog2();
            for bit in first..step.ilog2() {
                self.emit(self.names.S_BITSET0_B32, &[write(pointer), Imm(bit.into()), read(pointer)]);
            }
        } else {
            self.emit(self.names.S_AND_B32, &[write(pointer), read(pointer), Imm(-step)]);
        }
    }

    fn epilogue(&mut self, plan: &Plan, exit: InstId) -> PassResult {
        let mut live = Units::default();
        self.chip.units.step_back(&mut live, self.cx.function, exit);
        let mut site = self.site(&plan.temporaries, live, exit);
        (self.cx.at, self.cx.source) = (Point::Before(exit), self.cx.function[exit].source);
        self.flags = flag("frame-destroy");
        self.keep_callee(plan, exit, &mut site)?;
        for &(register, place) in &plan.parked {
            self.emit(self.names.V_ACCVGPR_READ_B32_e64, &[write(register), read(place)]);
        }
        for &(register, slot) in &plan.vectors {
            self.transfer(Way::Restore, register, slot, 0, site)?;
        }
        match (plan.base_pointer, plan.frame_pointer, plan.realignment) {
            (Some(pointer), ..) | (None, Some(pointer), None) => self.copy(plan.stack_pointer, read(pointer)),
            (None, Some(_), _) => self.take_back(plan.stack_pointer, self.rise(plan), site.scc_before),
            (None, None, _) => {}
        }
        let stand_in = self.stand_in(plan, &mut site)?;
        self.transfer_saved_scalars(Way::Restore, plan, stand_in, &site)?;
        let (results, others): (Vec<_>, Vec<_>) =
            plan.whole_wave.iter().partition(|it| self.has(&live, it.0));
        self.transfer_all_lanes(Way::Restore, &others, site)?;
        if !results.is_empty() {
            let site = site.in_other_lanes(self.chip.vgprs);
            self.flip_lanes(&site)?;
            results
                .iter()
                .try_for_each(|&(register, slot, _)| self.transfer(Way::Restore, register, slot, 0, site))?;
            self.flip_lanes(&site)?;
        }
        if plan.frame_pointer.is_some() {
            self.describe_base(plan.stack_pointer);
        }
        if let Some((pointer, holder)) = stand_in {
            self.copy(pointer, read(holder));
        }
        Ok(())
    }

    /// Moves the address of a tail call's callee out of registers that are about to be restored.
    fn keep_callee(&mut self, plan: &Plan, exit: InstId, site: &mut Site) -> PassResult {
        let Some(&Operand::Phys { reg: callee, .. }) = self.cx.function.operands(exit).first() else {
            return Ok(());
        };
        let is_restored =
            plan.scalars.iter().flat_map(|it| &it.0).any(|&word| self.cx.tables.overlap(word, callee));
        if is_restored && self.is_tail_call(exit) {
            let Some(free) = site.take(self.chip.sgprs, 2) else {
                return self.cx.give_up(exit, "no scalar registers are free for the address of the callee");
            };
            self.emit(self.names.S_MOV_B64, &[write(free), read(callee)]);
            self.cx.function.set_operand(exit, 0, read(free));
        }
        Ok(())
    }
}
