//! Building instructions at [`Context::at`], and erasing those that nothing needs.

use crate::{Context, Stage};
use smallvec::SmallVec;
use tinsel_mir::{InstId, MemFlags, Operand, Ordering, Point, Reg, RegFlags};
use tinsel_tables::{Opcode, PhysReg, Traits, Ty, op, sign_extend};

/// The operands of one instruction, on the stack for all but the widest.
pub(crate) type Operands = SmallVec<[Operand; 16]>;
/// A few registers.
pub(crate) type Regs = SmallVec<[Reg; 16]>;

impl Context<'_> {
    /// Builds an instruction from its explicit operands, and adds the implicit ones of its signature.
    #[inline]
    pub fn emit(&mut self, opcode: Opcode, operands: &[Operand]) -> InstId {
        let (tables, info) = (self.tables, &self.tables[opcode]);
        let signature = &tables[info.signature];
        let inst = if signature.implicit_defs.is_empty() && signature.implicit_uses.is_empty() {
            self.function.insert(self.at, opcode, operands)
        } else {
            let mut all = Operands::from_slice(operands);
            for &reg in &signature.implicit_defs {
                all.push(Operand::physical(reg, RegFlags::IMPLICIT | RegFlags::DEF));
            }
            for &reg in &signature.implicit_uses {
                all.push(Operand::physical(reg, RegFlags::IMPLICIT));
            }
            self.function.insert(self.at, opcode, &all)
        };
        self.function[inst].flags = info.flags;
        self.function[inst].source = self.source;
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
        let mut operands = Operands::new();
        operands.push(Operand::write(result));
        operands.extend(inputs.iter().map(|&input| Operand::read(input)));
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
    #[inline]
    pub(crate) fn is_dead(&self, inst: InstId) -> bool {
        let function = &*self.function;
        let is_unread = |result: &Operand| result.reg().is_some_and(|reg| function[reg].uses() == 0);
        let results = function.results(inst);
        results.first().is_some_and(is_unread)
            && results[1..].iter().all(is_unread)
            && self.is_effect_free(inst)
    }

    fn is_effect_free(&self, inst: InstId) -> bool {
        let traits = self.traits(inst);
        let is_plain_load = || {
            let memory = self.function.memory(inst);
            !memory.is_empty()
                && memory
                    .iter()
                    .all(|m| !m.flags.contains(MemFlags::VOLATILE) && m.ordering == Ordering::NotAtomic)
        };
        let writes_more = |operand: &Operand| operand.is_def() && !operand.flags().contains(RegFlags::DEAD);
        !traits.intersects(Traits::MAY_STORE | Traits::SIDE_EFFECTS | Traits::TERMINATOR)
            && (!traits.contains(Traits::MAY_LOAD) || is_plain_load())
            && !self.function.inputs(inst).iter().any(writes_more)
    }

    /// Erases `inst`, and whatever only it kept alive.
    pub fn erase(&mut self, inst: InstId) {
        let mut pending = SmallVec::<[InstId; 8]>::new();
        let mut next = Some(inst);
        self.function.erase(inst);
        while let Some(erased) = next {
            for index in 0..self.function.inputs(erased).len() {
                if let Some(def) = self.dead_definition(self.function.inputs(erased)[index].reg()) {
                    self.function.erase(def);
                    pending.push(def);
                }
            }
            next = pending.pop();
        }
    }

    /// The instruction that defines `reg`, if it is dead.
    #[inline]
    pub(crate) fn dead_definition(&self, reg: Option<Reg>) -> Option<InstId> {
        let info = &self.function[reg?];
        info.def().filter(|&def| info.uses() == 0 && self.is_dead(def))
    }
}
