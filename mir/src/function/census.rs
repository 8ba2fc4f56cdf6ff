//! Which opcodes a function has had. Most passes look for a few rare ones, and need not walk a function that has none.

use super::Function;
use crate::Operand;
use tinsel_tables::{InstructionSet, Opcode};

const BYTES: usize = 1024;

/// A bit for each opcode, laid out as in an [`InstructionSet`]. Past its size, opcodes share bits.
#[derive(Clone, Debug)]
pub(super) struct Census([u8; BYTES]);

impl Default for Census {
    fn default() -> Self {
        Census([0; BYTES])
    }
}

#[inline(always)]
fn place(opcode: Opcode) -> (usize, u8) {
    (opcode.index() / 8 % BYTES, 1 << (opcode.index() % 8))
}

impl Census {
    #[inline(always)]
    pub fn note(&mut self, opcode: Opcode) {
        let (byte, bit) = place(opcode);
        self.0[byte] |= bit;
    }
}

impl Function {
    /// False only if no instruction is an `opcode`.
    #[inline]
    pub fn may_have(&self, opcode: Opcode) -> bool {
        let (byte, bit) = place(opcode);
        self.census.0[byte] & bit != 0
    }

    /// False only if no instruction is in `set`.
    pub fn may_have_any(&self, set: &InstructionSet) -> bool {
        let common = |part: &[u8]| part.iter().zip(&self.census.0).fold(0, |all, (a, b)| all | a & b);
        set.bits().chunks(BYTES).any(|part| common(part) != 0)
    }

    /// False only if no operand passes `test`.
    #[inline]
    pub fn may_have_operand(&self, test: impl Fn(&Operand) -> bool) -> bool {
        // Without a way out, the loop has no branch to guess.
        self.operands.iter().fold(false, |found, operand| found | test(operand))
    }

    /// How many instructions have an opcode that passes `test`.
    #[inline]
    pub fn count_of(&self, test: impl Fn(Opcode) -> bool) -> usize {
        self.insts.iter().map(|inst| usize::from(!inst.erased & test(inst.opcode))).sum()
    }

    /// The instructions that are an `opcode`, in the order of the layout.
    pub fn all_of(&self, opcode: Opcode) -> Vec<crate::InstId> {
        let all = self.may_have(opcode).then(|| self.all_insts().filter(|&it| self[it].opcode == opcode));
        all.map_or(Vec::new(), Iterator::collect)
    }
}
