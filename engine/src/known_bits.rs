//! What is certain about the bits of a scalar: which are zero, and how many repeat the sign.

use crate::Context;
use tinsel_mir::{InstId, Reg};
use tinsel_tables::op;

/// How many definitions deep one question looks. Answers are kept, so chains still build up.
const DEPTH: u32 = 6;

/// Facts about a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownBits {
    /// The bits that are zero. Those above the type's size are set.
    pub zeros: u64,
    /// How many of the top bits equal the sign bit, itself included.
    pub sign_bits: u32,
}

/// What the cache has before the first question. No answer is like it.
const NOT_ASKED: KnownBits = KnownBits { zeros: 0, sign_bits: 0 };

/// The lowest `bits` bits.
fn low(bits: u32) -> u64 {
    !u64::MAX.unbounded_shl(bits)
}

impl KnownBits {
    /// The greatest value, read as unsigned.
    fn max(self) -> u64 {
        !self.zeros
    }

    fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// What holds for both.
    fn either(self, other: KnownBits) -> (u64, u32) {
        (self.zeros & other.zeros, self.sign_bits.min(other.sign_bits))
    }
}

/// The zero bits of a value of `bits` that is at most `max`, where that did not overflow.
fn at_most(max: Option<u64>, bits: u32) -> u64 {
    max.filter(|&max| max <= low(bits)).map_or(0, |max| !low(64 - max.leading_zeros()))
}

impl Context<'_> {
    /// What is certain about `reg`. Of vectors and of scalars over 64 bits, nothing is.
    pub fn known_bits(&mut self, reg: Reg) -> KnownBits {
        self.known_within(reg, DEPTH)
    }

    #[inline(always)]
    fn known_within(&mut self, reg: Reg, depth: u32) -> KnownBits {
        match self.known.get(reg.index()) {
            Some(known) if *known != NOT_ASKED => *known,
            _ => self.find_known(reg, depth),
        }
    }

    fn find_known(&mut self, reg: Reg, depth: u32) -> KnownBits {
        let (ty, bits) = (self.ty(reg), self.ty(reg).bits());
        if ty.is_vector() || !(1..=64).contains(&bits) {
            return KnownBits { zeros: 0, sign_bits: 1 };
        }
        let nothing = KnownBits { zeros: !low(bits), sign_bits: 1 };
        let Some(def) = self.function[reg].def().filter(|_| depth > 0) else { return nothing };
        if self.known.len() <= reg.index() {
            // The legalizer adds about as many registers as it finds.
            self.known.reserve(2 * self.function.reg_count() * usize::from(self.known.is_empty()));
            self.known.resize(self.function.reg_count(), NOT_ASKED);
        }
        // A loop that comes back to this register finds nothing known.
        self.known[reg.index()] = nothing;
        let (zeros, sign_bits) = self.known_result(def, reg, bits, depth - 1).unwrap_or((0, 1));
        let zeros = zeros | nothing.zeros;
        let known =
            KnownBits { zeros, sign_bits: sign_bits.max(zeros.leading_ones() - (64 - bits)).clamp(1, bits) };
        self.known[reg.index()] = known;
        known
    }

    /// The zero bits and sign bits of `reg`, a result of `def`.
    fn known_result(&mut self, def: InstId, reg: Reg, bits: u32, depth: u32) -> Option<(u64, u32)> {
        let input = |cx: &mut Self, index: usize| cx.known_within(cx.reg_at(def, index), depth);
        let size = |cx: &Self, index: usize| cx.ty(cx.reg_at(def, index)).bits();
        let count = |cx: &Self, index: usize| {
            cx.constant_value(cx.reg_at(def, index)).and_then(|n| u32::try_from(n).ok()).filter(|&n| n < bits)
        };
        let width = |cx: &Self| cx.function.operands(def)[2].number().map(|n| n.clamp(1, bits.into()) as u32);
        let memory_bits = |cx: &Self| {
            cx.function.memory(def).first().map(|m| m.ty.bits()).filter(|n| (1..bits).contains(n))
        };
        let opcode = self.function[def].opcode();
        Some(match opcode {
            op::G_CONSTANT | op::G_FCONSTANT => {
                let value = self.constant_value(reg)?;
                (!value as u64, (value ^ value >> 63).leading_zeros().saturating_sub(64 - bits))
            }
            op::COPY | op::G_INTTOPTR | op::G_PTRTOINT | op::G_TRUNC => {
                let source = if opcode == op::COPY { self.copied(def)? } else { self.reg_at(def, 1) };
                let (known, dropped) = (self.known_within(source, depth), size(self, 1).checked_sub(bits)?);
                (known.zeros, known.sign_bits.saturating_sub(dropped))
            }
            op::G_ZEXT => (input(self, 1).zeros, 1),
            op::G_ANYEXT => (input(self, 1).zeros & low(size(self, 1)), 1),
            op::G_SEXT | op::G_SEXT_INREG | op::G_ASSERT_SEXT => {
                let kept = if opcode == op::G_SEXT { size(self, 1) } else { width(self)? };
                let known = input(self, 1);
                let zeros = if known.zeros >> (kept - 1) & 1 == 1 {
                    known.zeros | !low(kept)
                } else {
                    known.zeros & low(kept)
                };
                (zeros, known.sign_bits.saturating_sub(size(self, 1) - kept).max(1) + bits - kept)
            }
            op::G_ASSERT_ZEXT => (input(self, 1).zeros | !low(width(self)?), 1),
            op::G_ZEXTLOAD => (!low(memory_bits(self)?), 1),
            op::G_SEXTLOAD => (0, bits - memory_bits(self)? + 1),
            op::G_AND => {
                let (a, b) = (input(self, 1), input(self, 2));
                (a.zeros | b.zeros, a.either(b).1)
            }
            op::G_OR | op::G_XOR | op::G_UMAX => input(self, 1).either(input(self, 2)),
            op::G_SMAX => {
                let (a, b) = (input(self, 1), input(self, 2));
                (a.either(b).0 | (a.zeros | b.zeros) & 1 << (bits - 1), a.either(b).1)
            }
            op::G_UMIN | op::G_SMIN => {
                let (a, b) = (input(self, 1), input(self, 2));
                let is_unsigned = opcode == op::G_UMIN || a.either(b).0 >> (bits - 1) & 1 == 1;
                (a.either(b).0 | at_most(is_unsigned.then(|| a.max().min(b.max())), bits), a.either(b).1)
            }
            op::G_SELECT => input(self, 2).either(input(self, 3)),
            op::G_PHI if self.function.operands(def).len() == 5 => {
                let step = |index: usize| {
                    let next = self.function[self.reg_at(def, index)].def()?;
                    (self.function[next].opcode() == op::G_ADD && self.reg_at(next, 1) == reg)
                        .then(|| (4 - index, self.reg_at(next, 2)))
                };
                match step(1).or_else(|| step(3)) {
                    // A counter keeps the low zeros that its start and its step share.
                    Some((start, step)) => {
                        let shared = input(self, start).zeros & self.known_within(step, depth).zeros;
                        (low(shared.trailing_ones()), 1)
                    }
                    None => input(self, 1).either(input(self, 3)),
                }
            }
            op::G_ADD | op::G_SUB | op::G_PTR_ADD if size(self, 2) == bits => {
                let (a, b) = (input(self, 1), input(self, 2));
                let high = if opcode == op::G_SUB { 0 } else { at_most(a.max().checked_add(b.max()), bits) };
                (high | low(a.trailing_zeros().min(b.trailing_zeros())), a.either(b).1 - 1)
            }
            op::G_MUL => {
                let (a, b) = (input(self, 1), input(self, 2));
                let zeros = at_most(a.max().checked_mul(b.max()), bits)
                    | low(a.trailing_zeros() + b.trailing_zeros());
                (zeros, (a.sign_bits + b.sign_bits).saturating_sub(bits + 1))
            }
            op::G_UDIV => (at_most(Some(input(self, 1).max()), bits), 1),
            op::G_UREM => (at_most(Some(input(self, 1).max().min(input(self, 2).max())), bits), 1),
            op::G_SHL => match (input(self, 1), count(self, 2)) {
                (a, Some(n)) => (a.zeros << n | low(n), a.sign_bits.saturating_sub(n)),
                (a, None) => (low(a.trailing_zeros()), 1),
            },
            op::G_LSHR => match (input(self, 1), count(self, 2)) {
                (a, Some(n)) => (!(a.max() >> n), 1),
                (a, None) => (at_most(Some(a.max()), bits), 1),
            },
            op::G_ASHR => {
                let (a, n) = (input(self, 1), count(self, 2)?);
                let spare = 64 - bits;
                ((((a.zeros << spare) as i64) >> (spare + n)) as u64, a.sign_bits + n)
            }
            op::G_UBFX => (!low(count(self, 3)?), 1),
            op::G_SBFX => (0, bits - count(self, 3)?.max(1) + 1),
            op::G_CTPOP | op::G_CTLZ | op::G_CTTZ => (at_most(Some(size(self, 1).into()), bits), 1),
            op::G_MERGE_VALUES if self.function.operands(def).len() == 3 => {
                let (half, lo, hi) = (bits / 2, input(self, 1), input(self, 2));
                let extends = self.function[self.reg_at(def, 2)].def().is_some_and(|top| {
                    self.function[top].opcode() == op::G_ASHR
                        && self.reg_at(top, 1) == self.reg_at(def, 1)
                        && self.constant_value(self.reg_at(top, 2)) == Some(i64::from(half) - 1)
                });
                (
                    lo.zeros & low(half) | hi.zeros << half,
                    if extends { half + lo.sign_bits } else { hi.sign_bits },
                )
            }
            op::G_UNMERGE_VALUES if self.function[def].result_count() == 2 => {
                let whole = input(self, 2);
                if self.reg_at(def, 0) == reg {
                    (whole.zeros, whole.sign_bits.saturating_sub(bits))
                } else {
                    (whole.zeros.unbounded_shr(bits), whole.sign_bits)
                }
            }
            _ => return None,
        })
    }
}
