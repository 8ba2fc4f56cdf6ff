//! Takes over code whose banks were chosen elsewhere.
//!
//! LLVM calls more forms legal than the rules do, and keeps booleans in any bank. So one sweep legalizes
//! what the selector would not take, and the banks that the input gave stand in for uniformity analysis.

use crate::sweep::Sweep;
use crate::{Context, PassResult, Refusal, Stage};
use tinsel_mir::{InstId, Reg};
use tinsel_tables::{Ty, op};

impl Context<'_> {
    /// Leaves the function as this engine's own bank selection would.
    pub(crate) fn adopt_banks(&mut self) -> PassResult {
        self.came_with_banks = true;
        self.enter(Stage::Banks);
        self.place_by_class();
        let flow = self.flow.clone();
        for &block in flow.order.iter().rev() {
            for inst in self.function.insts_reversed(block).collect::<Vec<_>>() {
                if !self.function[inst].is_erased() && self.is_dead(inst) {
                    self.erase(inst);
                }
            }
        }
        let lane_masks = self.tables.lane_mask_bank();
        if let Some(inst) = lane_masks.and(self.function.all_insts().find(|&it| self.needs_merged_mask(it))) {
            let reason = "a boolean in a per-lane register goes through a phi or out of a loop";
            return self.fail(Stage::Select, inst, Refusal::new(reason));
        }
        for reg in (0..self.function.reg_count() as u32).map(Reg) {
            let Some(bank) = self.function[reg].bank else { continue };
            self.function[reg].uniform = self.tables[bank].uniform;
            if self.is_boolean_in_lanes(reg) {
                self.function[reg].bank = lane_masks.or(Some(bank));
            } else if self.is_copy_into_lanes(reg) {
                self.function[reg].bank = None;
            }
        }
        Sweep::new(self, false).legalizing().run()?;
        self.widen_booleans();
        self.enter(Stage::Select);
        Ok(())
    }

    /// Takes each boolean out of a per-lane bank that the input gave it, before banks are chosen.
    pub(crate) fn free_booleans(&mut self) {
        for reg in (0..self.function.reg_count() as u32).map(Reg) {
            if self.is_boolean_in_lanes(reg) {
                self.function[reg].bank = None;
            }
        }
    }

    /// Gives the results of generic instructions the types that the verifier took them to have.
    pub(crate) fn type_unread_carries(&mut self) {
        let mut from = 0;
        while let Some(reg) = self.next_reg(&mut from, |info| info.ty.is_none()) {
            if self.function[reg]
                .def()
                .is_some_and(|def| self.tables[self.function[def].opcode()].is_generic())
            {
                let ty = self.function.shape_for_passes(reg);
                if !ty.is_none() {
                    (self.function[reg].ty, self.function[reg].class) = (ty, None);
                }
            }
        }
    }

    fn is_boolean_in_lanes(&self, reg: Reg) -> bool {
        let info = &self.function[reg];
        info.ty.shape() == Ty::S1
            && info.class.is_none()
            && info.bank.is_some_and(|bank| !self.is_shared(bank))
    }

    /// Whether `inst` reads such a boolean where a lane mask would have lost the lanes that are waiting.
    fn needs_merged_mask(&self, inst: InstId) -> bool {
        let mut regs = self.function.operands(inst).iter().filter_map(|operand| operand.reg());
        let is_hidden = |def| !self.sees_inputs_of(def, self.function[inst].block());
        regs.any(|reg| {
            self.is_boolean_in_lanes(reg)
                && (self.function[inst].opcode() == op::G_PHI
                    || self.function[reg].def().is_some_and(is_hidden))
        })
    }

    /// Whether `reg` only brings a uniform value to the lanes. Without a bank it gives way to that
    /// value, which patterns then see, and the selector copies where it must.
    fn is_copy_into_lanes(&self, reg: Reg) -> bool {
        let info = &self.function[reg];
        let source =
            info.def().and_then(|def| self.copied(def)).and_then(|source| self.function[source].bank);
        let (Some(from), Some(to)) = (source, info.bank) else { return false };
        info.class.is_none() && self.tables[from].uniform && !self.is_shared(to)
    }
}
