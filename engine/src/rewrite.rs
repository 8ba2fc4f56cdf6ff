//! Builds what a matched rule says, in place of its root.

mod arguments;

use crate::matcher::{Frame, Match};
use crate::{Context, Refusal, Stage};
use tinsel_mir::{InstId, MemList, Operand, Point, Reg, RegFlags};
use tinsel_tables::{
    Action, Arg, InstFlags, Opcode, OpcodeInfo, OpcodeKind, PhysReg, Rewrite, Step, Temp, Traits, Ty, op,
};

/// A temporary that no step has defined yet.
const UNDEFINED: Reg = Reg(u32::MAX);

/// Stacks that rewrites share, so that none allocates.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The operands of the instruction being built.
    operands: Vec<Operand>,
    /// Instructions that may have died.
    pub unread: Vec<InstId>,
    /// The uniform register that the instruction being built reads without a copy.
    pub shared: Option<Reg>,
    temps: Vec<Reg>,
    /// What new instructions take from the matched ones.
    flags: InstFlags,
    /// The flags that they must not have, whatever their records say.
    withheld: InstFlags,
    memory: MemList,
    /// The implicit writes of this rewrite, which count as dead until one of its instructions reads them.
    writes: Vec<(InstId, usize, PhysReg)>,
}

/// Where the slots and the temporaries of a rule or an arm start.
#[derive(Clone, Copy)]
struct Scope {
    frame: Frame,
    temps: u16,
}

/// What else than a new instruction a step may come to.
#[derive(Clone, Copy, PartialEq)]
enum Saving {
    None,
    /// The root becomes it.
    Root,
    /// One that a later instruction has had built serves for both.
    Twin,
}

impl<'a> Context<'a> {
    /// Replaces the root of `found`, which is the latest match and whose action is `rewrite`.
    pub fn rewrite(&mut self, found: Match<'a>, rewrite: &'a Rewrite) -> Result<(), Refusal> {
        let mut operands = std::mem::take(&mut self.scratch.operands);
        let outcome = self.rewrite_with(found, rewrite, &mut operands);
        std::mem::swap(&mut self.scratch.operands, &mut operands);
        outcome
    }

    #[inline(always)]
    fn rewrite_with(
        &mut self,
        found: Match<'a>,
        rewrite: &'a Rewrite,
        operands: &mut Vec<Operand>,
    ) -> Result<(), Refusal> {
        let root = self.matches.root();
        let (data, first) = (self.function[root], (self.function.inst_count(), self.function.reg_count()));
        self.build_for(root);
        // Only a float instruction with side effects has exceptions that the program can see.
        let may_raise = self.tables[data.opcode()].traits.contains(Traits::FLOAT | Traits::SIDE_EFFECTS);
        let scratch = &mut self.scratch;
        scratch.withheld = if may_raise { InstFlags::NO_FP_EXCEPT - data.flags } else { InstFlags::empty() };
        (scratch.flags, scratch.memory) = (data.flags & InstFlags::FAST_MATH, data.memory);
        scratch.temps.clear();
        scratch.writes.clear();
        let accessor =
            rewrite.memory.map(|slot| self.matches.inst(found.frame, slot)).filter(|&it| it != root);
        if let Some(accessor) = accessor {
            (self.at, self.scratch.memory) = (Point::Before(accessor), self.function[accessor].memory);
        }

        let scope = self.open_scope(found, rewrite, operands)?;
        let results = self.function.operands_in(self.matches.root_operands());
        let mut are_defined = rewrite.values.len() <= results.len();
        for pair in rewrite.values.iter().zip(results) {
            // The step that makes a result defines it directly.
            match pair {
                (Arg::Temp(temp), Operand::Reg { reg, .. })
                    if let temp @ &mut UNDEFINED = self.scratch.temp(scope, *temp) =>
                {
                    *temp = *reg;
                }
                _ => are_defined = false,
            }
        }
        // The selector has no need to come to its own result again, so the root itself may become that.
        let is_own = self.stage == Stage::Select && !self.came_with_banks;
        let may_reuse = is_own && are_defined && self.at == Point::Before(root);
        for (index, step) in rewrite.steps.iter().enumerate() {
            let saving =
                if may_reuse && index + 1 == rewrite.steps.len() { Saving::Root } else { Saving::None };
            if self.take_step(step, rewrite, scope, operands, saving)? == root {
                self.erase_unread();
                if self.is_dead(root) {
                    self.erase(root);
                }
                return Ok(());
            }
        }
        if !are_defined {
            self.copy_values(root, rewrite, scope)?;
        }
        if self.came_with_banks && self.stage == Stage::Select {
            self.mark_ends_of_masks(first);
        }
        self.erase(root);
        if let Some(accessor) = accessor.filter(|&it| !self.function[it].is_erased()) {
            self.erase(accessor);
        }
        Ok(())
    }

    /// Gives the results of `root` those values that no step has defined them with.
    #[inline(never)]
    fn copy_values(&mut self, root: InstId, rewrite: &'a Rewrite, scope: Scope) -> Result<(), Refusal> {
        for (index, value) in rewrite.values.iter().enumerate() {
            match (self.function.operands(root)[index], self.argument(value, scope)?) {
                (Operand::Reg { reg: result, .. }, Operand::Reg { reg, subreg: None, .. })
                    if result == reg => {}
                (Operand::Reg { reg: result, .. }, Operand::Reg { reg, subreg: None, .. })
                    if self.stage != Stage::Select =>
                {
                    self.replace(result, reg);
                }
                (result, value) => drop(self.emit(op::COPY, &[result, value])),
            }
        }
        Ok(())
    }

    /// Starts on the rewrite of `found`, by taking the steps of its operand patterns.
    #[inline(always)]
    fn open_scope(
        &mut self,
        found: Match<'a>,
        rewrite: &Rewrite,
        operands: &mut Vec<Operand>,
    ) -> Result<Scope, Refusal> {
        let scope = Scope { frame: found.frame, temps: self.scratch.temps.len() as u16 };
        rewrite.temps.iter().for_each(|_| self.scratch.temps.push(UNDEFINED));
        for call in 0..rewrite.calls {
            if let Some(arm) = self.matches.arm(scope.frame, call)
                && let Action::Rewrite(rewrite) = &arm.rule.action
                && (rewrite.calls > 0 || !rewrite.steps.is_empty())
            {
                *self.matches.temps(scope.frame, call) = self.build_arm(arm, rewrite, operands)?.temps;
            }
        }
        Ok(scope)
    }

    #[inline(never)]
    fn build_arm(
        &mut self,
        arm: Match<'a>,
        rewrite: &'a Rewrite,
        operands: &mut Vec<Operand>,
    ) -> Result<Scope, Refusal> {
        let scope = self.open_scope(arm, rewrite, operands)?;
        let first_new = self.function.inst_count();
        for step in &rewrite.steps {
            let saving = if self.stage == Stage::Select { Saving::Twin } else { Saving::None };
            let inst = self.take_step(step, rewrite, scope, operands, saving)?;
            if let [Arg::Temp(temp)] = step.results[..]
                && inst.index() < first_new
            {
                *self.scratch.temp(scope, temp) = self.reg_at(inst, 0);
            }
        }
        Ok(scope)
    }

    /// Builds one instruction.
    #[inline(always)]
    fn take_step(
        &mut self,
        step: &'a Step,
        rewrite: &Rewrite,
        scope: Scope,
        operands: &mut Vec<Operand>,
        saving: Saving,
    ) -> Result<InstId, Refusal> {
        let info = &self.tables[step.opcode];
        operands.clear();
        for result in &step.results {
            match result {
                Arg::Temp(temp) => operands.push(Operand::write(self.define(rewrite, *temp, scope))),
                Arg::Physical(reg) => operands.push(Operand::physical(*reg, RegFlags::DEF)),
                _ => return Err(Refusal::new("a rule writes to something that is no register")),
            }
        }
        self.add_inputs(operands, &step.inputs, (step.opcode, info.kind), scope)?;
        self.unless_refused(())?;

        let inherits = info.traits.contains(Traits::FLOAT) && (step.inherit || self.stage == Stage::Select);
        let flags = (info.flags - self.scratch.withheld)
            | step.flags
            | if inherits { self.scratch.flags } else { InstFlags::empty() };
        let inst = if info.kind == OpcodeKind::Target {
            self.build_target(step.opcode, info, operands, flags, saving)?
        } else {
            if let Some(&Operand::Phys { reg, .. }) = operands.get(1) {
                self.note_read(reg);
            }
            self.function.insert_with(
                self.at,
                self.resizing(step.opcode, operands),
                operands,
                flags,
                self.source,
            )
        };
        if info.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE) {
            self.function[inst].memory = self.scratch.memory;
            if info.is_generic()
                && rewrite.memory.is_none()
                && !self.traits(self.matches.root()).intersects(Traits::MAY_LOAD | Traits::MAY_STORE)
            {
                self.describe_constant_load(inst);
            }
        }
        Ok(inst)
    }

    /// Builds a target instruction from its explicit `operands`.
    #[inline(always)]
    fn build_target(
        &mut self,
        opcode: Opcode,
        info: &OpcodeInfo,
        operands: &mut Vec<Operand>,
        flags: InstFlags,
        saving: Saving,
    ) -> Result<InstId, Refusal> {
        let (signature, is_final) = (&self.tables[info.signature], self.stage == Stage::Select);
        let copies_operands = is_final && self.constrain_new_operands(operands, info, signature)?;
        if !self.scratch.writes.is_empty() {
            signature.implicit_uses.iter().for_each(|&reg| self.note_read(reg));
        }
        let saving = if copies_operands { Saving::None } else { saving };
        let reuses = saving == Saving::Root;
        let inst = if reuses { self.matches.root() } else { InstId::new(self.function.inst_count()) };
        for &reg in &signature.implicit_defs {
            let mut flags = RegFlags::IMPLICIT | RegFlags::DEF;
            if is_final && !self.tables.is_reserved(reg) {
                self.scratch.writes.push((inst, operands.len(), reg));
                flags |= RegFlags::DEAD;
            }
            operands.push(Operand::physical(reg, flags));
        }
        signature
            .implicit_uses
            .iter()
            .for_each(|&reg| operands.push(Operand::physical(reg, RegFlags::IMPLICIT)));
        if reuses {
            self.function.rebuild(inst, opcode, operands, |def| self.scratch.unread.push(def));
            let data = &mut self.function[inst];
            (data.flags, data.memory) = (flags, MemList::default());
        } else if saving == Saving::Twin {
            return Ok(self.build_or_share(opcode, operands, flags));
        } else {
            self.function.insert_with(self.at, opcode, operands, flags, self.source);
        }
        if copies_operands {
            self.constrain_selected(inst)?;
        }
        Ok(inst)
    }

    /// Builds a step of an operand pattern, unless the selector has just built the same.
    #[inline(never)]
    fn build_or_share(&mut self, opcode: Opcode, operands: &[Operand], flags: InstFlags) -> InstId {
        if let [Operand::Reg { reg, .. }, inputs @ ..] = operands
            && let Some(twin) = self.twin_below(opcode, flags, inputs, *reg)
        {
            let unbuilt = InstId::new(self.function.inst_count());
            self.scratch
                .writes
                .iter_mut()
                .filter(|write| write.0 == unbuilt)
                .for_each(|write| write.0 = twin);
            self.raise(twin);
            return twin;
        }
        let inst = self.function.insert_with(self.at, opcode, operands, flags, self.source);
        self.offer(inst);
        inst
    }

    /// Brings the latest implicit write of `read` in this rewrite back to life.
    fn note_read(&mut self, read: PhysReg) {
        if let Some(&(inst, index, reg)) =
            self.scratch.writes.iter().rfind(|write| self.tables.overlap(write.2, read))
        {
            self.function.set_operand(
                inst,
                index,
                Operand::physical(reg, RegFlags::IMPLICIT | RegFlags::DEF),
            );
        }
    }

    /// An extension to a type that is no wider truncates or copies, so that one rule serves all sizes.
    #[inline(always)]
    fn resizing(&self, opcode: Opcode, operands: &[Operand]) -> Opcode {
        if !matches!(opcode, op::G_ANYEXT | op::G_ZEXT | op::G_SEXT | op::G_TRUNC | op::G_BITCAST) {
            return opcode;
        }
        let [to, from] = [0, 1].map(|index| operands[index].reg().map_or(Ty::NONE, |reg| self.ty(reg)));
        match to.bits() < from.bits() {
            _ if to == from => op::COPY,
            true if opcode != op::G_BITCAST => op::G_TRUNC,
            _ => opcode,
        }
    }

    #[inline(always)]
    fn define(&mut self, rewrite: &Rewrite, temp: u8, scope: Scope) -> Reg {
        let declared = &rewrite.temps[usize::from(temp)];
        let reg = match *self.scratch.temp(scope, temp) {
            UNDEFINED => self.add_temp(declared, temp, scope),
            reg => reg,
        };
        if let Some(class) = declared.class {
            self.function[reg].class.get_or_insert(class);
        }
        reg
    }

    #[inline(never)]
    fn add_temp(&mut self, declared: &Temp, temp: u8, scope: Scope) -> Reg {
        let ty = self.evaluate_type(&declared.ty, scope.frame);
        let reg = self.function.add_reg(ty);
        self.function[reg].bank = declared.bank;
        self.bank_like_root(reg);
        *self.scratch.temp(scope, temp) = reg;
        reg
    }

    /// Says where the lane masks end that never leave a rewrite, as LLVM's selector does. That began at `first`.
    #[cold]
    fn mark_ends_of_masks(&mut self, first: (usize, usize)) {
        for inst in (first.0..self.function.inst_count()).map(InstId::new) {
            for index in 0..self.function.operands(inst).len() {
                let mut operand = self.function.operands(inst)[index];
                let Operand::Reg { reg, flags, .. } = &mut operand else { continue };
                let info = &self.function[*reg];
                if reg.index() >= first.1 && info.bank.is_some_and(|bank| self.tables[bank].lane_mask) {
                    match (flags.contains(RegFlags::DEF), info.uses()) {
                        (true, 0) => *flags |= RegFlags::DEAD,
                        (false, 1)
                            if self.tables[self.function[inst].opcode()].kind == OpcodeKind::Target =>
                        {
                            *flags |= RegFlags::KILLED
                        }
                        _ => continue,
                    }
                    self.function.set_operand(inst, index, operand);
                }
            }
        }
    }

    /// In the selector every register needs a bank. Where the rule gives none, it is the root's.
    #[inline]
    fn bank_like_root(&mut self, reg: Reg) {
        if self.stage == Stage::Select && self.function[reg].bank.is_none() {
            let first = self.function.operands(self.matches.root()).iter().find_map(|operand| operand.reg());
            self.function[reg].bank = first.and_then(|first| self.function[first].bank);
        }
    }
}

impl Scratch {
    #[inline(always)]
    fn temp(&mut self, scope: Scope, temp: u8) -> &mut Reg {
        &mut self.temps[usize::from(scope.temps) + usize::from(temp)]
    }
}
