//! The steps of legalization that take any number of pieces, and so cannot be rules.

mod memory;
mod pieces;
mod regroup;
mod split;

pub(crate) use pieces::is_merge;

use crate::{Context, Refusal};
use tinsel_mir::InstId;
use tinsel_tables::{Reshape, Traits, Ty, op};

/// The widest value that is taken apart.
const MAX_BITS: u32 = 1 << 18;

impl Context<'_> {
    /// Replaces `inst` by taking `step`.
    pub fn reshape(&mut self, inst: InstId, step: Reshape, argument: Option<i64>) -> Result<(), Refusal> {
        let opcode = self.function[inst].opcode();
        let amount = argument.unwrap_or(1).clamp(1, Ty::MAX_BITS.into()) as u32;
        let ty = Ty::from_raw(argument.unwrap_or(0));
        let is_access = matches!(opcode, op::G_LOAD | op::G_ZEXTLOAD | op::G_SEXTLOAD | op::G_STORE);
        let only_carries = matches!(opcode, op::G_PHI | op::G_SELECT | op::G_IMPLICIT_DEF | op::G_FREEZE);
        let is_bitwise = matches!(opcode, op::G_AND | op::G_OR | op::G_XOR);
        if self
            .function
            .operands(inst)
            .iter()
            .any(|it| it.reg().is_some_and(|it| self.ty(it).bits() > MAX_BITS))
        {
            return Err(Refusal::new(format!(
                "a value has at most {MAX_BITS} bits: keep a larger one in memory"
            )));
        }
        self.build_for(inst);
        match step {
            Reshape::Split if is_access && self.resize_lanes(inst)? => {}
            Reshape::Split if is_access => {
                let lane = self.ty(self.reg_at(inst, 0)).element_bits();
                self.chop_access(inst, amount.saturating_mul(lane))?;
            }
            Reshape::Split if only_carries || self.traits(inst).contains(Traits::ELEMENTWISE) => {
                self.split(inst, amount)?
            }
            Reshape::Chop if is_access => self.chop_access(inst, amount)?,
            Reshape::Chop if only_carries || is_bitwise => self.chop(inst, amount)?,
            Reshape::Retype if is_access => self.retype_access(inst, ty)?,
            Reshape::Retype if only_carries || is_bitwise => self.retype(inst, ty)?,
            Reshape::Regroup => self.regroup(inst)?,
            Reshape::Unroll if matches!(opcode, op::G_MEMCPY | op::G_MEMMOVE | op::G_MEMSET) => {
                self.unroll(inst, amount)?
            }
            _ => return Err(does_not_apply(step)),
        }
        self.erase(inst);
        Ok(())
    }
}

fn does_not_apply(step: Reshape) -> Refusal {
    let keyword = Reshape::ALL.iter().find(|entry| entry.0 == step).map_or("", |entry| entry.1);
    Refusal::new(format!("the rules say `{keyword}`, which does not apply to it"))
}
