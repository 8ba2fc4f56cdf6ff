//! Arithmetic on `bf16`, which rules see as `s16` and would take for a half.
//!
//! It is done in 32 bits, between conversions that have opcodes of their own. With more than twice the
//! precision, rounding twice changes no sum, product, quotient or root.

use crate::builder::Operands;
use crate::{Context, PassResult, Refusal};
use tinsel_mir::{InstId, Point, Reg};
use tinsel_tables::{Element, Opcode, Traits, Ty};

impl Context<'_> {
    /// Leaves no instruction that reads or writes a `bf16` as a float.
    pub(crate) fn separate_bfloats(&mut self) -> PassResult {
        if !self.function.regs().iter().any(|info| info.ty.kind() == Element::BFloat) {
            return Ok(());
        }
        for inst in self.function.all_insts().collect::<Vec<_>>() {
            let mut regs = self.function.operands(inst).iter().filter_map(|operand| operand.reg());
            let is_atomic = self.traits(inst).contains(Traits::MAY_LOAD | Traits::MAY_STORE);
            if (is_atomic || self.traits(inst).contains(Traits::FLOAT)) && regs.any(|reg| self.is_bfloat(reg))
            {
                self.separate(inst).or_else(|why| self.fail(self.stage, inst, why))?;
            }
        }
        Ok(())
    }

    fn is_bfloat(&self, reg: Reg) -> bool {
        self.function[reg].ty.kind() == Element::BFloat
    }

    fn bfloat_opcode(&self, name: &str) -> Result<Opcode, Refusal> {
        let opcode = self.tables.opcode_named(&format!("G_BFLOAT_{name}"));
        opcode.ok_or_else(|| Refusal::new("it is not supported on bf16"))
    }

    fn separate(&mut self, inst: InstId) -> Result<(), Refusal> {
        let name = &self.tables[self.function[inst].opcode].name;
        match name.strip_prefix("G_").unwrap_or_default() {
            "FNEG" | "FABS" | "FCOPYSIGN" => Ok(()),
            "FADD"
            | "FSUB"
            | "FMUL"
            | "FDIV"
            | "FREM"
            | "FSQRT"
            | "FCMP"
            | "FCANONICALIZE"
            | "FMINNUM"
            | "FMAXNUM"
            | "FMINIMUM"
            | "FMAXIMUM"
            | "FMINIMUMNUM"
            | "FMAXIMUMNUM"
            | "FFLOOR"
            | "FCEIL"
            | "FRINT"
            | "FNEARBYINT"
            | "INTRINSIC_TRUNC"
            | "INTRINSIC_ROUND"
            | "INTRINSIC_ROUNDEVEN"
            | "FPTOSI"
            | "FPTOUI"
            | "FPTOSI_SAT"
            | "FPTOUI_SAT"
            | "IS_FPCLASS"
            | "FFREXP"
            | "FEXP"
            | "FEXP2"
            | "FEXP10"
            | "FLOG"
            | "FLOG2"
            | "FLOG10"
            | "FSIN"
            | "FCOS"
            | "FPOW"
            | "FLDEXP" => self.in_singles(inst),
            // What would round twice has an instruction of its own.
            rest => {
                let own = self.bfloat_opcode(rest.strip_prefix("FP").unwrap_or(rest))?;
                (self.function[inst].opcode, self.function[inst].flags) = (own, Default::default());
                Ok(())
            }
        }
    }

    fn in_singles(&mut self, inst: InstId) -> Result<(), Refusal> {
        let (extend, round) = (self.bfloat_opcode("EXT")?, self.bfloat_opcode("TRUNC")?);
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
        Ok(())
    }
}
