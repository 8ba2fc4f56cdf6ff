//! Most instructions have the opcode and the types of an earlier one, and so fit their signature as that did.

use crate::{Function, InstId, Operand, RegFlags};

const MOST_OPERANDS: usize = 4;
const PLACES: usize = 64;

/// The opcode with the kind of each operand, and then a word for each.
type Key = [u32; 1 + MOST_OPERANDS];

/// Some of the instructions that the verifier has met.
pub struct Known([Key; PLACES]);

impl Default for Known {
    fn default() -> Self {
        Known([Key::default(); PLACES])
    }
}

impl Known {
    /// Whether `inst` is like one of those in all that signatures and shapes ask about. If not, it becomes one.
    #[inline]
    pub fn is_repeat(&mut self, function: &Function, inst: InstId) -> bool {
        let operands = function.operands(inst);
        if !(1..=MOST_OPERANDS).contains(&operands.len()) || !function.memory(inst).is_empty() {
            return false;
        }
        let (mut key, mut head, mut hash) = (Key::default(), u32::from(function[inst].opcode.0), 0_u32);
        for (index, operand) in operands.iter().enumerate() {
            let (kind, word) = match *operand {
                Operand::Reg { reg, flags, subreg: None, .. } if RegFlags::DEF.contains(flags) => {
                    let info = &function[reg];
                    if info.ty.is_none() || info.class.is_some() || info.bank.is_some() {
                        return false;
                    }
                    (1 + u32::from(flags.bits()), info.ty.raw() as u32)
                }
                Operand::Predicate(predicate) => (3, predicate.0.into()),
                Operand::Int { bits, .. } => (4, bits),
                Operand::Float { format, .. } => (5, format.bits()),
                _ => return false,
            };
            (key[1 + index], head, hash) =
                (word, head | kind << (16 + 4 * index), hash.rotate_left(7) ^ word);
        }
        key[0] = head;
        let place = (hash ^ head).wrapping_mul(0x9e37_79b9) >> (32 - PLACES.ilog2());
        std::mem::replace(&mut self.0[place as usize], key) == key
    }
}
