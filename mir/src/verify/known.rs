//! Most instructions have the opcode and the types of an earlier one, and so fit their signature as that did.

use crate::{Function, InstId, MemList, Operand, RegFlags};

const MOST_OPERANDS: usize = 4;
const PLACES: usize = 64;

/// The opcode with the kind of each operand, and a word for each.
type Key = (u32, u128);

/// Some of the instructions that the verifier has met.
pub struct Known([Key; PLACES]);

impl Default for Known {
    fn default() -> Self {
        Known([Key::default(); PLACES])
    }
}

impl Known {
    /// Whether `inst` is like one of those in all that signatures and shapes ask about. If not, it becomes one.
    #[inline(always)]
    pub fn is_repeat(&mut self, function: &Function, inst: InstId) -> bool {
        let (operands, regs) = (function.operands(inst), function.regs());
        if !(1..=MOST_OPERANDS).contains(&operands.len()) || function[inst].memory != MemList::default() {
            return false;
        }
        let (mut kinds, mut words) = (0_u32, 0_u128);
        for operand in operands {
            let (kind, word) = if let Operand::Reg { reg, flags, subreg, .. } = *operand {
                let info = &regs[reg.index()];
                let is_placed = info.class.is_some() || info.bank.is_some();
                if is_placed || info.ty.is_none() || subreg.is_some() || !RegFlags::DEF.contains(flags) {
                    return false;
                }
                (1 + u32::from(flags.bits()), info.ty.raw() as u32)
            } else {
                std::hint::cold_path();
                match *operand {
                    Operand::Predicate(predicate) => (3, predicate.0.into()),
                    Operand::Int { bits, .. } => (4, bits),
                    Operand::Float { format, .. } => (5, format.bits()),
                    _ => return false,
                }
            };
            (kinds, words) = (kinds << 4 | kind, words << 32 | u128::from(word));
        }
        let key = (kinds << 16 | u32::from(function[inst].opcode().0), words);
        let folded = (words >> 64) as u64 ^ (words as u64).rotate_left(13) ^ u64::from(key.0) << 7;
        let place = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACES.ilog2());
        std::mem::replace(&mut self.0[place as usize], key) == key
    }
}
