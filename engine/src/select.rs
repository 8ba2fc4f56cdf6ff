//! The selector.
//!
//! It goes from uses to definitions, so a pattern sees inputs that are still generic, and what it folds
//! dies before its turn. What a rule builds is visited next, and only then gets its register classes.

use crate::builder::Operands;
use crate::reshape::is_merge;
use crate::{Context, PassResult, Refusal, Stage};
use tinsel_mir::{InstId, Operand, Point, Reg, RegFlags};
use tinsel_tables::{BankId, ClassId, OpcodeKind, OperandKind, PhysReg, RuleSetId, SubReg, Traits, Ty, op};

/// How many rewrites one instruction of the input may take before the rules are taken to loop.
const FUEL: u32 = 1000;

impl Context<'_> {
    pub(crate) fn select(&mut self) -> PassResult {
        self.place_by_class();
        let (flow, first_new) = (self.flow.clone(), self.function.inst_count());
        for &block in flow.order.iter().rev() {
            let (mut next, mut rewrites) = (self.function[block].last(), 0);
            while let Some(inst) = next {
                if !self.function[inst].is_erased() {
                    rewrites = if inst.index() < first_new { 0 } else { rewrites };
                    self.select_one(inst, &mut rewrites)
                        .or_else(|why| self.fail(Stage::Select, inst, why))?;
                }
                next = self.function[inst].prev();
            }
        }
        self.give_classes()
    }

    #[inline]
    fn select_one(&mut self, inst: InstId, rewrites: &mut u32) -> Result<(), Refusal> {
        if self.is_dead(inst) {
            self.erase(inst);
            return Ok(());
        }
        match self.tables[self.function[inst].opcode].kind {
            OpcodeKind::Target | OpcodeKind::Pseudo => self.constrain(inst),
            OpcodeKind::Generic | OpcodeKind::Intrinsic => {
                let Some(found) = self.find(RuleSetId::SELECT, inst)? else {
                    return self.select_structure(inst);
                };
                *rewrites += 1;
                if *rewrites > FUEL {
                    return Err(Refusal::new(format!(
                        "{} applies without end",
                        self.tables.describe(found.rule)
                    )));
                }
                self.apply(found, inst).map(drop)
            }
        }
    }

    /// Gives the registers of a selected instruction the classes that it needs, with copies if need be.
    #[inline]
    pub fn constrain(&mut self, inst: InstId) -> Result<(), Refusal> {
        match self.function[inst].opcode {
            _ if self.function[inst].is_erased() => Ok(()),
            op::COPY => self.check_copy(inst),
            _ => self.constrain_operands(inst),
        }
    }

    /// Selects what is the same on every target: phis, and whole registers side by side.
    fn select_structure(&mut self, inst: InstId) -> Result<(), Refusal> {
        let operands = Operands::from_slice(self.function.operands(inst));
        let result_count = self.function[inst].result_count();
        let bits = |cx: &Self, index| cx.ty(cx.reg_at(inst, index)).bits();
        match self.function[inst].opcode {
            op::G_PHI => self.function[inst].opcode = op::PHI,
            opcode if is_merge(opcode) => {
                let mut sequence = Operands::from_slice(&operands[..1]);
                for (index, &part) in operands[1..].iter().enumerate() {
                    sequence.extend([part, Operand::SubRegIndex(self.nth_part(index, bits(self, 1))?)]);
                }
                self.function[inst].opcode = op::REG_SEQUENCE;
                self.function.set_operands(inst, &sequence);
            }
            op::G_UNMERGE_VALUES => {
                self.build_for(inst);
                let reg = self.reg_at(inst, result_count);
                for (index, &result) in operands[..result_count].iter().enumerate() {
                    let subreg = Some(self.nth_part(index, bits(self, 0))?);
                    if self.function[self.reg_at(inst, index)].uses() > 0 {
                        self.emit(
                            op::COPY,
                            &[result, Operand::Reg { reg, subreg, flags: RegFlags::empty(), tied: None }],
                        );
                    }
                }
                self.function.erase(inst);
            }
            _ => return Err(Refusal::new("no `select` rule matches it")),
        }
        Ok(())
    }

    fn nth_part(&self, index: usize, bits: u32) -> Result<SubReg, Refusal> {
        let is_whole_words = bits.is_multiple_of(self.tables.target.word_bits);
        let subreg = self.tables.subreg_at(index as u32 * bits, bits).filter(|_| is_whole_words);
        subreg.ok_or_else(|| Refusal::new("no `select` rule matches it, and its parts are not subregisters"))
    }

    /// Refuses a copy that would keep one lane's value for all, and ties a per-lane copy to the execution mask.
    fn check_copy(&mut self, copy: InstId) -> Result<(), Refusal> {
        let operands = self.function.operands(copy);
        if let (Some(to), Some(from)) = (operands[0].reg(), operands[1].reg()) {
            self.check_direction(self.function[from].bank, self.function[to].bank)?;
            self.function[to].class = self.class_of(to);
        }
        let operands = self.function.operands(copy);
        if let [to, from, Operand::Phys { reg: PhysReg::NONE, flags, .. }] = *operands {
            let mask = self
                .tables
                .target
                .execution_mask
                .ok_or_else(|| Refusal::new("the target has no execution mask"))?;
            self.function.set_operands(copy, &[to, from, Operand::physical(mask, flags)]);
        }
        Ok(())
    }

    #[inline]
    fn check_direction(&self, from: Option<BankId>, to: Option<BankId>) -> Result<(), Refusal> {
        let is_shared = |bank: BankId| self.tables[bank].uniform || self.tables[bank].lane_mask;
        match from.zip(to) {
            Some((from, to)) if is_shared(to) && !is_shared(from) => {
                let (from, to) = (&self.tables[from].name, &self.tables[to].name);
                Err(Refusal::new(format!("it would copy from `{from}`, a value for each lane, to `{to}`")))
            }
            _ => Ok(()),
        }
    }

    /// The class that `reg` has so far.
    #[inline]
    fn class_of(&self, reg: Reg) -> Option<ClassId> {
        let info = &self.function[reg];
        info.class.or_else(|| self.tables.default_class(self.subtarget, info.bank?, info.ty.bits()))
    }

    /// Narrows the class of each register of `inst` to what its operand allows, or else copies it.
    fn constrain_operands(&mut self, inst: InstId) -> Result<(), Refusal> {
        let tables = self.tables;
        let shared = (inst.index() >= self.input_count).then(|| self.shared_input(inst)).flatten();
        for (index, info) in tables.signature(self.function[inst].opcode).operands.iter().enumerate() {
            let OperandKind::Register { bank, ty, class, immediate } = info.kind else { continue };
            let Some(&Operand::Reg { reg, subreg: None, .. }) = self.function.operands(inst).get(index)
            else {
                continue;
            };
            if let Some(source) = shared.filter(|_| immediate && shared == self.uniform_source(reg, inst)) {
                self.function.set_reg(inst, index, source);
                self.dead_definition(Some(reg)).into_iter().for_each(|copy| self.function.erase(copy));
                continue;
            }
            let usual = tables.default_class(self.subtarget, bank, ty.bits());
            let allowed =
                class.zip(usual).and_then(|(a, b)| tables.common_subclass(a, b)).or(class).or(usual);
            let (Some(allowed), Some(present)) = (allowed, self.class_of(reg)) else {
                return Err(Refusal::new(format!("no register class holds its operand ${}", info.name)));
            };
            match tables.common_subclass(present, class.unwrap_or(allowed)) {
                Some(common) => self.function[reg].class = Some(common),
                // What the input has selected itself may use any freedom that the instruction has.
                None if inst.index() < self.input_count && self.function[reg].ty.is_none() => {}
                None if tables[bank].uniform && self.traits(inst).contains(Traits::WATERFALL) => {
                    self.waterfalls.push((inst, index));
                }
                None if tables[present].bits == tables[allowed].bits => {
                    self.copy_operand(inst, index, bank, allowed)?
                }
                None => return Err(Refusal::new(format!("its operand ${} has the wrong size", info.name))),
            }
        }
        Ok(())
    }

    /// The register of a uniform bank that `reg` is, or is a copy of for `user`.
    #[inline]
    fn uniform_source(&self, reg: Reg, user: InstId) -> Option<Reg> {
        let is_shared = |reg: &Reg| self.function[*reg].bank.is_some_and(|bank| self.tables[bank].uniform);
        let copied = || {
            self.function[reg].def().and_then(|def| {
                self.copied(def).filter(|_| self.sees_inputs_of(def, self.function[user].block()))
            })
        };
        Some(reg).filter(is_shared).or_else(|| copied().filter(is_shared))
    }

    /// The one uniform register that `inst`, which runs in each lane, can read without a copy.
    /// There is none if it reads anything else that all lanes share.
    #[inline]
    fn shared_input(&self, inst: InstId) -> Option<Reg> {
        let signature = self.tables.signature(self.function[inst].opcode);
        let mut first = None;
        for (info, operand) in
            signature.operands.iter().zip(self.function.operands(inst)).skip(signature.results.into())
        {
            let OperandKind::Register { bank, immediate, .. } = info.kind else { continue };
            match operand.reg() {
                _ if self.tables[bank].uniform || self.tables[bank].lane_mask => return None,
                Some(reg) if immediate => first = first.or_else(|| self.uniform_source(reg, inst)),
                _ => {}
            }
        }
        first.filter(|_| signature.implicit_uses.iter().all(|&reg| self.tables.is_reserved(reg)))
    }

    fn copy_operand(
        &mut self,
        inst: InstId,
        index: usize,
        bank: BankId,
        class: ClassId,
    ) -> Result<(), Refusal> {
        let reg = self.reg_at(inst, index);
        let copy = self.function.add_reg(self.ty(reg));
        (self.function[copy].bank, self.function[copy].class) = (Some(bank), Some(class));
        self.source = self.function[inst].source;
        let is_result = index < self.function[inst].result_count();
        if is_result && self.traits(inst).contains(Traits::TERMINATOR) {
            return Err(Refusal::new("its result is in a class that it cannot write"));
        }
        let (to, from) = if is_result { (reg, copy) } else { (copy, reg) };
        self.check_direction(self.function[from].bank, self.function[to].bank)?;
        self.function.set_reg(inst, index, copy);
        self.at = if is_result { self.function.after(inst) } else { Point::Before(inst) };
        self.build_into(op::COPY, to, &[from]);
        Ok(())
    }

    /// Turns each register's type and bank into a class.
    fn give_classes(&mut self) -> PassResult {
        for reg in (0..self.function.reg_count() as u32).map(Reg) {
            let info = self.function[reg];
            if info.def().is_none() && info.uses() == 0 && info.class.is_none() {
                continue;
            }
            let class = self.class_of(reg);
            if let (None, Some(def)) = (class, info.def()) {
                return self.fail(Stage::Select, def, Refusal::new("no register class holds its result"));
            }
            let info = &mut self.function[reg];
            (info.ty, info.bank, info.class) = (Ty::NONE, None, class);
        }
        Ok(())
    }
}
