//! Building instructions at [`Context::at`], and erasing those that nothing needs.

use crate::{Context, Stage};
use smallvec::SmallVec;
use tinsel_mir::{InstId, MemOperand, Operand, Point, Properties, Reg, RegFlags};
use tinsel_tables::{Opcode, OpcodeKind, PhysReg, Traits, Ty, op, sign_extend};

/// The operands of one instruction, on the stack for all but the widest.
pub(crate) type Operands = SmallVec<[Operand; 16]>;
/// A few registers.
pub(crate) type Regs = SmallVec<[Reg; 16]>;

impl Context<'_> {
    /// Builds an instruction from its explicit operands, and adds the implicit ones of its signature.
    #[inline]
    pub fn emit(&mut self, opcode: Opcode, operands: &[Operand]) -> InstId {
        let info = &self.tables[opcode];
        if info.kind != OpcodeKind::Target {
            return self.function.insert_with(self.at, opcode, operands, info.flags, self.source);
        }
        let signature = &self.tables[info.signature];
        let inst = self.function.insert_with(self.at, opcode, operands, info.flags, self.source);
        for &reg in &signature.implicit_defs {
            self.function.add_implicit(inst, reg, RegFlags::DEF);
        }
        for &reg in &signature.implicit_uses {
            self.function.add_implicit(inst, reg, RegFlags::empty());
        }
        if !self.function.info.properties.contains(Properties::SELECTED) {
            self.by_rust.push(inst);
        }
        inst
    }

    /// Builds an instruction with one result, of type `ty`, from registers.
    #[inline]
    pub fn build(&mut self, opcode: Opcode, ty: Ty, inputs: &[Reg]) -> Reg {
        let result = self.function.add_reg(ty);
        self.build_into(opcode, result, inputs);
        result
    }

    /// Builds an instruction that defines `result` from registers.
    #[inline]
    pub fn build_into(&mut self, opcode: Opcode, result: Reg, inputs: &[Reg]) -> InstId {
        if let [only] = inputs {
            return self.emit(opcode, &[Operand::write(result), Operand::read(*only)]);
        }
        let mut operands = Operands::new();
        operands.push(Operand::write(result));
        inputs.iter().for_each(|&input| operands.push(Operand::read(input)));
        self.emit(opcode, &operands)
    }

    /// Runs `build` with new instructions going to `point`.
    pub fn building_at<T>(&mut self, point: Point, build: impl FnOnce(&mut Self) -> T) -> T {
        let resume = std::mem::replace(&mut self.at, point);
        let built = build(self);
        self.at = resume;
        built
    }

    /// A register of type `ty` that holds `value`, in each lane if it is a vector.
    pub fn constant(&mut self, ty: Ty, value: i64) -> Reg {
        if ty.is_vector() {
            let lane = self.constant(ty.element(), value);
            return self.build(op::G_BUILD_VECTOR, ty, &Regs::from_elem(lane, ty.lanes() as usize));
        }
        let value = sign_extend(value, ty.bits());
        if self.stage == Stage::Select {
            return self.local_constant(ty, value);
        }
        let is_intact = |reg: &&Reg| self.function[**reg].def().is_some();
        if let Some(&reg) = self.constants.get(&(ty, value)).filter(is_intact) {
            return reg;
        }
        let entry = self.function.layout[0];
        let top = self.function[entry].first().map_or(Point::End(entry), Point::Before);
        let reg = self.building_at(top, |cx| cx.local_constant(ty, value));
        self.constants.insert((ty, value), reg);
        reg
    }

    /// A register of type `ty` that holds what `register` held when the function was entered.
    pub fn live_in(&mut self, register: PhysReg, ty: Ty) -> Reg {
        let entry = self.function.layout[0];
        let listed = self.function.info.live_ins.iter().position(|live_in| live_in.0 == register);
        let known = listed.and_then(|index| self.function.info.live_ins[index].1);
        if let Some(reg) =
            known.filter(|&reg| self.function[reg].def().is_some() && self.ty(reg).bits() == ty.bits())
        {
            return self.cast(reg, ty);
        }
        let reg = self.function.add_reg(ty);
        let top = self.function[entry].first().map_or(Point::End(entry), Point::Before);
        let operands = [Operand::write(reg), Operand::physical(register, RegFlags::empty())];
        self.building_at(top, |cx| cx.emit(op::COPY, &operands));
        // The shared constants now stand below something that may need them.
        self.constants.clear();
        match listed {
            Some(index) => self.function.info.live_ins[index].1 = Some(reg),
            None => self.function.info.live_ins.push((register, Some(reg))),
        }
        if self.function[entry].live_ins.iter().all(|live_in| live_in.0 != register) {
            self.function[entry].live_ins.push((register, None));
        }
        reg
    }

    /// A constant of its own, right here.
    pub(crate) fn local_constant(&mut self, ty: Ty, value: i64) -> Reg {
        let reg = self.function.add_reg(ty);
        self.function[reg].uniform = true;
        self.emit(op::G_CONSTANT, &[Operand::write(reg), Operand::Int { value, bits: ty.bits() }]);
        reg
    }

    /// Whether `inst` does nothing but give results that nothing reads.
    #[inline(always)]
    pub(crate) fn is_dead(&self, inst: InstId) -> bool {
        let first = self.function.operand(self.function.operand_span(inst), 0);
        matches!(first, Some(Operand::Reg { reg, .. }) if self.function[*reg].uses() == 0)
            && self.is_wholly_dead(inst)
    }

    fn is_wholly_dead(&self, inst: InstId) -> bool {
        let is_unread = |result: &Operand| result.reg().is_some_and(|reg| self.function[reg].uses() == 0);
        let writes_more =
            |operand: &Operand| operand.flags() & (RegFlags::DEF | RegFlags::DEAD) == RegFlags::DEF;
        let (results, inputs) = self.function.operands(inst).split_at(self.function[inst].result_count());
        !results.is_empty()
            && results.iter().all(is_unread)
            && self.only_writes_registers(inst)
            && !inputs.iter().any(writes_more)
    }

    /// Whether `inst` does nothing but write the registers among its operands.
    #[inline]
    pub fn only_writes_registers(&self, inst: InstId) -> bool {
        let (traits, memory) = (self.traits(inst), || self.function.memory(inst));
        let is_plain_load = || !memory().is_empty() && memory().iter().all(MemOperand::is_plain);
        !traits.intersects(Traits::MAY_STORE | Traits::SIDE_EFFECTS | Traits::TERMINATOR)
            && (!traits.contains(Traits::MAY_LOAD) || is_plain_load())
    }

    /// Erases `inst`, and whatever only it kept alive.
    pub fn erase(&mut self, inst: InstId) {
        let mut next = Some(inst);
        while let Some(inst) = next {
            self.function.erase_noting(inst, |def| self.scratch.unread.push(def));
            next = self.next_dead();
        }
    }

    /// Erases whatever has died of losing its last use.
    #[inline(always)]
    pub(crate) fn erase_unread(&mut self) {
        self.next_dead().into_iter().for_each(|inst| self.erase(inst));
    }

    #[inline(always)]
    fn next_dead(&mut self) -> Option<InstId> {
        while let Some(def) = self.scratch.unread.pop() {
            if !self.function[def].is_erased() && self.is_dead(def) {
                return Some(def);
            }
        }
        None
    }

    /// Erases the definition of `reg`, if that is dead.
    #[inline]
    pub(crate) fn erase_if_unread(&mut self, reg: Reg) {
        let info = &self.function[reg];
        if let Some(def) = info.def().filter(|&def| info.uses() == 0 && self.is_dead(def)) {
            self.erase(def);
        }
    }

    /// Makes `value` the value of `result`, whose definition is about to be erased.
    #[inline]
    pub(crate) fn replace(&mut self, result: Reg, value: Reg) {
        if self.may_supersede(result, value) {
            self.function.supersede(result, value);
        } else {
            self.emit(op::COPY, &[Operand::write(result), Operand::read(value)]);
        }
    }

    /// Whether the users of `old` may read `new`, which is equal to it at [`Context::at`].
    #[inline]
    pub(crate) fn may_supersede(&self, old: Reg, new: Reg) -> bool {
        let (old, new) = (&self.function[old], &self.function[new]);
        // A user outside a loop could not see a uniform value of the round in which its lane left.
        let is_in_loop = || self.flow.cycles.innermost(self.function.block_at(self.at)).is_some();
        self.users_are_ahead
            && old.ty.shape() == new.ty.shape()
            && !old.ty.is_none()
            && old.bank.is_none()
            && old.class.is_none()
            && (self.stage < Stage::Banks || old.uniform == new.uniform || new.uniform && !is_in_loop())
    }
}
