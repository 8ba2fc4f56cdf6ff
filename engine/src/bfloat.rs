//! Arithmetic on `bf16`, which rules see as `s16` and would take for a half.
//!
//! It is done in 32 bits, between conversions that have opcodes of their own, as `rules/generic/bfloat.tin` says.

use crate::builder::Operands;
use crate::{Context, PassResult, Refusal};
use serde::Deserialize;
use tinsel_mir::{InstId, Point, Reg};
use tinsel_tables::{Element, Export, Opcode, SetId, Traits, Ty};

/// The record `BFloats`.
#[derive(Deserialize)]
struct Plan {
    kept: SetId,
    in_singles: SetId,
    own: Vec<(Opcode, Opcode)>,
    extend: Opcode,
    round: Opcode,
}

impl Context<'_> {
    /// Leaves no instruction that reads or writes a `bf16` as a float.
    pub(crate) fn separate_bfloats(&mut self) -> PassResult {
        if !self.function.regs().iter().any(|info| info.ty.kind() == Element::BFloat) {
            return Ok(());
        }
        let plan = match self.tables.export("BFloats") {
            Some(Export::Data(plan)) => Some(self.read::<Plan>(plan)?),
            _ => None,
        };
        for inst in self.function.all_insts().collect::<Vec<_>>() {
            let mut regs = self.function.operands(inst).iter().filter_map(|operand| operand.reg());
            let is_atomic = self.traits(inst).contains(Traits::MAY_LOAD | Traits::MAY_STORE);
            if (is_atomic || self.traits(inst).contains(Traits::FLOAT))
                && regs.any(|reg| self.is_bfloat(reg))
                && plan.as_ref().and_then(|plan| self.separate(inst, plan)).is_none()
            {
                return self.fail(self.stage, inst, Refusal::new("it is not supported on bf16"));
            }
        }
        Ok(())
    }

    /// Does the same, and then makes them plain bits, so that passes may take one register for another of its size.
    pub fn forget_bfloats(&mut self) -> PassResult {
        self.separate_bfloats()?;
        self.function.regs_mut().iter_mut().for_each(|info| info.ty = info.ty.shape());
        Ok(())
    }

    fn is_bfloat(&self, reg: Reg) -> bool {
        self.function[reg].ty.kind() == Element::BFloat
    }

    fn separate(&mut self, inst: InstId, plan: &Plan) -> Option<()> {
        let opcode = self.function[inst].opcode();
        if self.tables.is_in(plan.in_singles, opcode) {
            self.in_singles(inst, plan);
        } else if !self.tables.is_in(plan.kept, opcode) {
            let &(_, own) = plan.own.iter().find(|(usual, _)| *usual == opcode)?;
            self.function.set_opcode(inst, own);
            self.function[inst].flags = Default::default();
        }
        Some(())
    }

    fn in_singles(&mut self, inst: InstId, &Plan { extend, round, .. }: &Plan) {
        self.source = self.function[inst].source;
        for (index, operand) in Operands::from_slice(self.function.operands(inst)).into_iter().enumerate() {
            let Some(reg) = operand.reg().filter(|&reg| self.is_bfloat(reg)) else { continue };
            let single = self.function.add_reg(Ty::scalar(32).with_lanes(self.ty(reg).lanes()));
            self.function.set_reg(inst, index, single);
            if operand.is_def() {
                self.building_at(self.after(inst), |cx| cx.build_into(round, reg, &[single]));
            } else {
                self.building_at(Point::Before(inst), |cx| cx.build_into(extend, single, &[reg]));
            }
        }
    }
}
