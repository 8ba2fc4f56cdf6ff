//! The selector.
//!
//! It goes from uses to definitions, so a pattern sees inputs that are still generic, and what it folds
//! dies before its turn. What a rule builds is visited next, so a rule may build generic instructions too.

use crate::builder::Operands;
use crate::reshape::is_merge;
use crate::{Context, PassResult, Refusal, Stage};
use tinsel_mir::{InstId, Operand, Reg, RegFlags};
use tinsel_tables::{OpcodeKind, RuleSetId, SubReg, Ty, op};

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
                    self.select_one(inst, first_new, &mut rewrites)
                        .or_else(|why| self.fail(Stage::Select, inst, why))?;
                }
                next = self.function[inst].prev();
            }
        }
        self.rename();
        self.give_classes()
    }

    /// Gives instructions the opcodes that MIR has for them on this chip.
    fn rename(&mut self) {
        for renaming in self.tables.renamings.iter().filter(|renaming| self.subtarget.allows(renaming.guard))
        {
            for inst in (0..self.function.inst_count()).map(InstId::new) {
                let opcode = &mut self.function[inst].opcode;
                if let Ok(index) = renaming.pairs.binary_search_by_key(&opcode.0, |pair| pair.0.0) {
                    *opcode = renaming.pairs[index].1;
                }
            }
        }
    }

    #[inline]
    fn select_one(&mut self, inst: InstId, first_new: usize, rewrites: &mut u32) -> Result<(), Refusal> {
        if self.is_dead(inst) {
            self.erase(inst);
            return Ok(());
        }
        match self.tables[self.function[inst].opcode].kind {
            OpcodeKind::Target if inst.index() < first_new => self.constrain_selected(inst),
            OpcodeKind::Pseudo if self.function[inst].opcode == op::COPY => self.constrain_copy(inst),
            OpcodeKind::Target | OpcodeKind::Pseudo => Ok(()),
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
            _ => return Err(self.unmatched(RuleSetId::SELECT, inst, "no `select` rule matches it")),
        }
        Ok(())
    }

    fn nth_part(&self, index: usize, bits: u32) -> Result<SubReg, Refusal> {
        let is_whole_words = bits.is_multiple_of(self.tables.target.word_bits);
        let subreg = self.tables.subreg_at(index as u32 * bits, bits).filter(|_| is_whole_words);
        subreg.ok_or_else(|| Refusal::new("no `select` rule matches it, and its parts are not subregisters"))
    }

    /// Turns each register's type and bank into a class.
    fn give_classes(&mut self) -> PassResult {
        // Neighbours are mostly alike.
        let mut latest = (None, Ty::NONE, None);
        for reg in (0..self.function.reg_count() as u32).map(Reg) {
            let info = &self.function[reg];
            if info.def().is_none() && info.uses() == 0 && info.class.is_none() {
                continue;
            }
            if info.class.is_none() && (info.bank, info.ty) != (latest.0, latest.1) {
                latest = (info.bank, info.ty, self.class_of(reg));
            }
            let class = info.class.or(latest.2);
            if let (None, Some(def)) = (class, info.def()) {
                return self.fail(Stage::Select, def, Refusal::new("no register class holds its result"));
            }
            let info = &mut self.function[reg];
            (info.ty, info.bank, info.class) = (Ty::NONE, None, class);
        }
        Ok(())
    }
}
