//! The selector.
//!
//! It goes from uses to definitions, so a pattern sees inputs that are still generic, and what it folds
//! dies before its turn. What a rule builds is visited next, so a rule may build generic instructions too.

mod sharing;

pub(crate) use sharing::Placed;

use crate::builder::Operands;
use crate::reshape::is_merge;
use crate::{Context, PassResult, Refusal, Stage};
use tinsel_mir::{InstId, Operand, RegFlags};
use tinsel_tables::{Action, OpcodeKind, RuleSetId, SubReg, Ty, op};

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
                    if inst.index() < first_new {
                        (rewrites, self.placed.clock) = (0, self.placed.clock + 1);
                    }
                    self.select_one(inst, first_new, &mut rewrites)
                        .or_else(|why| self.fail(Stage::Select, inst, why))?;
                }
                next = self.function[inst].prev();
            }
        }
        self.placed = Placed::default();
        self.rename();
        self.give_classes()
    }

    /// Gives instructions the opcodes that MIR has for them on this chip.
    fn rename(&mut self) {
        for renaming in self.tables.renamings.iter().filter(|renaming| self.subtarget.allows(renaming.guard))
        {
            if !renaming.pairs.iter().any(|pair| self.function.may_have(pair.0)) {
                continue;
            }
            for inst in (0..self.function.inst_count()).map(InstId::new) {
                let opcode = self.function[inst].opcode();
                if let Ok(index) = renaming.pairs.binary_search_by_key(&opcode.0, |pair| pair.0.0) {
                    self.function.set_opcode(inst, renaming.pairs[index].1);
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
        let opcode = self.function[inst].opcode();
        match self.tables[opcode].kind {
            OpcodeKind::Target if inst.index() < first_new => {
                self.came_selected.extend((inst.index() < self.input_count).then_some(inst));
                self.constrain_selected(inst)
            }
            OpcodeKind::Pseudo if opcode == op::COPY => self.constrain_copy(inst),
            OpcodeKind::Target | OpcodeKind::Pseudo => {
                self.placed.pass(inst);
                Ok(())
            }
            OpcodeKind::Generic | OpcodeKind::Intrinsic => {
                let Some(found) = self.find_for(RuleSetId::SELECT, inst, opcode)? else {
                    return self.select_structure(inst);
                };
                *rewrites += 1;
                if *rewrites > FUEL {
                    return Err(Refusal::new(format!(
                        "{} applies without end",
                        self.tables.describe(found.rule)
                    )));
                }
                match &found.rule.action {
                    Action::Rewrite(rewrite) => self.rewrite(found, rewrite),
                    _ => self.apply(found, inst).map(drop),
                }
            }
        }
    }

    /// Selects what is the same on every target: phis, and whole registers side by side.
    #[inline(never)]
    fn select_structure(&mut self, inst: InstId) -> Result<(), Refusal> {
        let operands = Operands::from_slice(self.function.operands(inst));
        let result_count = self.function[inst].result_count();
        let bits = |cx: &Self, index| cx.ty(cx.reg_at(inst, index)).bits();
        match self.function[inst].opcode() {
            op::G_PHI => self.function.set_opcode(inst, op::PHI),
            opcode if is_merge(opcode) => {
                let mut sequence = Operands::from_slice(&operands[..1]);
                for (index, &part) in operands[1..].iter().enumerate() {
                    sequence.extend([part, Operand::SubRegIndex(self.nth_part(index, bits(self, 1))?)]);
                }
                self.function.set_opcode(inst, op::REG_SEQUENCE);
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
        let (tables, subtarget, mut latest) = (self.tables, self.subtarget, (None, Ty::NONE, None));
        let mut unheld = None;
        for info in self.function.regs_mut() {
            if info.class.is_none() {
                if info.def().is_none() && info.uses() == 0 {
                    continue;
                } else if (info.bank, info.ty) != (latest.0, latest.1) {
                    let class =
                        info.bank.and_then(|bank| tables.default_class(subtarget, bank, info.ty.bits()));
                    latest = (info.bank, info.ty, class);
                }
                if let (None, Some(def)) = (latest.2, info.def()) {
                    unheld = Some(def);
                    break;
                }
                info.class = latest.2;
            }
            (info.ty, info.bank) = (Ty::NONE, None);
        }
        unheld.map_or(Ok(()), |def| {
            self.fail(Stage::Select, def, Refusal::new("no register class holds its result"))
        })
    }
}
