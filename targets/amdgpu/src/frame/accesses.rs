//! Folds the place of a stack object into the operands of a load or store.

use super::layout::Place;
use super::{Frame, Site};
use crate::wave::read;
use smallvec::SmallVec;
use tinsel_engine::PassResult;
use tinsel_engine::mir::{InstId, Operand, Operand::Imm};
use tinsel_engine::tables::Opcode;

/// The opcodes of one access: with a scalar register, with a vector register in its place, and with neither.
pub type Forms = (Opcode, Option<Opcode>, Option<Opcode>);

/// What the operands of one kind of access are called.
#[derive(Clone, Copy)]
struct Operands {
    scalar: &'static str,
    vector: &'static str,
}

const BUFFER: Operands = Operands { scalar: "soffset", vector: "voffset" };
const SCRATCH: Operands = Operands { scalar: "saddr", vector: "vaddr" };
const OFFSET: &str = "offset";

impl Frame<'_, '_> {
    /// Rewrites `inst` if it is an access whose address is operand `index`, and says whether it was.
    pub(super) fn fold_into_access(
        &mut self,
        inst: InstId,
        index: usize,
        place: Place,
        site: &mut Site,
    ) -> PassResult<bool> {
        let (opcode, facts) = (self.cx.function[inst].opcode(), &self.facts);
        let (all, called, reach) = match self.is_flat {
            true => (&facts.scratch_accesses, SCRATCH, facts.scratch_reach),
            false => (&facts.buffer_accesses, BUFFER, facts.buffer_reach),
        };
        let Some(role) = self.cx.tables.signature(opcode).operands.get(index).map(|it| &*it.name) else {
            return Ok(false);
        };
        let is_it = |it: &&Forms| {
            role == called.scalar && it.0 == opcode || role == called.vector && it.1 == Some(opcode)
        };
        let (Some(&(by_scalar, by_vector, by_constant)), Some(Imm(own))) =
            (all.iter().find(is_it), self.operand_called(inst, OFFSET))
        else {
            return Ok(false);
        };
        let by_constant = by_constant.filter(|&it| self.cx.subtarget.allows(self.cx.tables[it].guard));
        let total = place.offset + own;
        if !self.is_flat
            && (role == called.scalar || self.operand_called(inst, called.scalar) != Some(Imm(0)))
            || total < 0
        {
            return Ok(false);
        }

        let near = total % (reach + 1);
        let far = (total - near) * self.scale;
        let base = place.base.or(self.zero.filter(|_| by_constant.is_none()));
        let (opcode, address) = if far == 0
            && let Some(base) = base
        {
            (by_scalar, (called.scalar, read(base)))
        } else if far == 0
            && let Some(by_constant) = by_constant
        {
            (by_constant, (called.scalar, Imm(0)))
        } else if let Some(free) = site.take(self.chip.sgprs, 1) {
            match place.base {
                Some(base) => self.add(free, base, far, site.scc_before),
                None => self.copy(free, Imm(far)),
            }
            (by_scalar, (called.scalar, read(free)))
        } else if let Some(base) = base.filter(|&base| self.may_displace(inst, base, site)) {
            self.add(base, base, far, site.scc_before);
            self.after(inst, |this| this.take_back(base, far, site.scc_after));
            (by_scalar, (called.scalar, read(base)))
        } else if let Some(by_vector) = by_vector {
            let register = self.vgpr_for(inst, site)?;
            self.vector_address(register, Place { offset: total - near, ..place });
            (by_vector, (called.vector, read(register)))
        } else {
            return Ok(false);
        };
        self.change_form(inst, opcode, &[address, (OFFSET, Imm(near))]);
        Ok(true)
    }

    fn operand_called(&self, inst: InstId, name: &str) -> Option<Operand> {
        let signature = self.cx.tables.signature(self.cx.function[inst].opcode());
        Some(self.cx.function.operands(inst)[signature.operands.iter().position(|it| it.name == name)?])
    }

    /// Gives `inst` another opcode. Operands keep their values by name, unless they are among `changed`.
    fn change_form(&mut self, inst: InstId, opcode: Opcode, changed: &[(&str, Operand)]) {
        let tables = self.cx.tables;
        let value = |name: &str| {
            changed.iter().find(|it| it.0 == name).map(|it| it.1).or_else(|| self.operand_called(inst, name))
        };
        let explicit = tables.signature(opcode).operands.iter().map(|it| value(&it.name).unwrap_or(Imm(0)));
        let implicit = &self.cx.function.operands(inst)
            [tables.signature(self.cx.function[inst].opcode()).operands.len()..];
        let operands: SmallVec<[Operand; 12]> = explicit.chain(implicit.iter().copied()).collect();
        self.cx.function.set_opcode(inst, opcode);
        self.cx.function.set_operands(inst, &operands);
    }
}
