//! Atomic updates: the instruction itself, a loop around a compare-and-swap, or a load and a store.

use super::{Builder, Operands};
use crate::{Leaf, Regs, Way};
use tinsel_mir::{MemFlags, MemOperand, Operand, Ordering, Reg};
use tinsel_tables::{Opcode, Ty, op};

/// An `atomicrmw`, or with `expected` a `cmpxchg`.
#[derive(Clone, Copy)]
pub struct Update {
    pub opcode: Opcode,
    pub pointer: Reg,
    pub value: Reg,
    pub expected: Option<Reg>,
    pub access: MemOperand,
}

impl Builder<'_> {
    /// Does `update`, and gives the old value. Where the instruction in `exception` holds of the pointer, it is done
    /// plainly in that address space.
    pub(crate) fn update(&mut self, update: Update, way: Way, exception: Option<(Opcode, Ty)>) -> Reg {
        if let Some((test, ty)) = exception {
            let is_exception = self.build(test, Ty::S1, &[update.pointer]);
            return self.choose(is_exception, |builder, holds| {
                if !holds {
                    return Regs::from_elem(builder.update(update, way, None), 1);
                }
                let pointer = builder.build(builder.rules.generic.G_ADDRSPACE_CAST, ty, &[update.pointer]);
                Regs::from_elem(builder.update_plainly(Update { pointer, ..update }), 1)
            })[0];
        }
        match way {
            Way::Plain => self.update_plainly(update),
            _ if self.ty(update.value).bits() < self.tables.target.word_bits => {
                self.update_part_of_word(update)
            }
            Way::Loop if self.only_reads(update) => {
                self.load(update.pointer, &update.access, Leaf { ty: self.ty(update.value), offset: 0 })
            }
            Way::Loop if update.expected.is_none() => {
                let (ty, bits) = (self.ty(update.value), Ty::scalar(self.ty(update.value).bits()));
                let old = self.swap_until_done(update, bits, |builder, old| {
                    let old = builder.reinterpret(old, ty);
                    let new = builder.updated(update, old);
                    builder.reinterpret(new, bits)
                });
                self.reinterpret(old, ty)
            }
            _ => self.update_natively(update),
        }
    }

    /// Whether `update` leaves memory as it is, and releases nothing.
    fn only_reads(&self, Update { opcode, value, access, .. }: Update) -> bool {
        let g = &self.rules.generic;
        [g.G_ATOMICRMW_ADD, g.G_ATOMICRMW_SUB, g.G_ATOMICRMW_OR, g.G_ATOMICRMW_XOR].contains(&opcode)
            && self.number_in(value) == Some(0)
            && matches!(access.ordering, Ordering::Monotonic | Ordering::Acquire)
            && !access.flags.contains(MemFlags::VOLATILE)
    }

    fn update_natively(&mut self, Update { opcode, pointer, value, expected, access }: Update) -> Reg {
        let ty = self.ty(value);
        let old = self.reg(ty);
        let inputs = [pointer].into_iter().chain(expected).chain([value]).map(Operand::read);
        let inst = self.emit(opcode, &[Operand::write(old)].into_iter().chain(inputs).collect::<Operands>());
        let flags = access.flags | MemFlags::LOAD | MemFlags::STORE;
        self.describe(inst, MemOperand { ty: ty.shape(), flags, ..access });
        old
    }

    fn update_plainly(&mut self, update: Update) -> Reg {
        let access =
            MemOperand { flags: update.access.flags, ..self.access(update.pointer, update.access.align()) };
        let old = self.load(update.pointer, &access, Leaf { ty: self.ty(update.value), offset: 0 });
        let new = self.updated(update, old);
        self.store(new, update.pointer, &access, 0);
        old
    }

    /// Swaps in what `change` makes of the `ty` in memory, until nothing has come between. Gives the old value.
    fn swap_until_done(&mut self, update: Update, ty: Ty, change: impl FnOnce(&mut Self, Reg) -> Reg) -> Reg {
        let Update { pointer, access, .. } = update;
        // A stale first guess only costs a round.
        let guess = self.load(pointer, &self.access(pointer, access.align()), Leaf { ty, offset: 0 });
        let guess = self.apply(op::G_FREEZE, &[guess]);
        let failure_ordering = match access.ordering {
            _ if access.failure_ordering != Ordering::NotAtomic => access.failure_ordering,
            Ordering::Release => Ordering::Monotonic,
            Ordering::AcquireRelease => Ordering::Acquire,
            ordering => ordering,
        };
        let [old] = self.repeat([guess], |builder, [guess]| {
            let (value, opcode) = (change(builder, guess), builder.rules.generic.G_ATOMIC_CMPXCHG);
            let access = MemOperand { failure_ordering, ..access };
            let found =
                builder.update_natively(Update { opcode, pointer, value, expected: Some(guess), access });
            ([found], builder.compare("ne", found, guess))
        });
        old
    }

    /// Updates a value within the aligned word that holds it.
    fn update_part_of_word(&mut self, update: Update) -> Reg {
        let (ty, word) = (self.ty(update.value), Ty::scalar(self.tables.target.word_bits));
        let (word_bytes, mut whole) = (i64::from(word.bits() / 8), update);
        let mut shift = self.constant(word, 0);
        if update.access.align() < word_bytes as u64 {
            let address_ty = Ty::scalar(self.ty(update.pointer).bits());
            let (address, mask) =
                (self.reinterpret(update.pointer, address_ty), self.constant(address_ty, -word_bytes));
            whole.pointer = self.apply(self.rules.generic.G_PTRMASK, &[update.pointer, mask]);
            whole.access.base_align_log2 = word_bytes.ilog2() as u8;
            let low = self.resize(address, word.bits(), op::G_ZEXT);
            let byte = self.apply_number(op::G_AND, low, word_bytes - 1);
            shift = self.apply_number(op::G_SHL, byte, 3);
        }
        let part_of = |builder: &mut Self, whole: Reg| {
            let low = builder.apply(op::G_LSHR, &[whole, shift]);
            let bits = builder.resize(low, ty.bits(), op::G_ZEXT);
            builder.reinterpret(bits, ty)
        };
        let old = self.swap_until_done(whole, word, |builder, whole| {
            let old = part_of(builder, whole);
            let [old, new] =
                [old, builder.updated(update, old)].map(|it| builder.reinterpret(it, Ty::scalar(ty.bits())));
            let flipped = builder.apply(op::G_XOR, &[old, new]);
            let flipped = builder.resize(flipped, word.bits(), op::G_ZEXT);
            let flipped = builder.apply(op::G_SHL, &[flipped, shift]);
            builder.apply(op::G_XOR, &[whole, flipped])
        });
        part_of(self, old)
    }

    /// What `update` stores where it finds `old`.
    fn updated(&mut self, Update { opcode, value, expected, .. }: Update, old: Reg) -> Reg {
        let g = &self.rules.generic;
        let plain = [
            (g.G_ATOMICRMW_ADD, op::G_ADD),
            (g.G_ATOMICRMW_SUB, op::G_SUB),
            (g.G_ATOMICRMW_AND, op::G_AND),
            (g.G_ATOMICRMW_OR, op::G_OR),
            (g.G_ATOMICRMW_XOR, op::G_XOR),
            (g.G_ATOMICRMW_MIN, op::G_SMIN),
            (g.G_ATOMICRMW_MAX, op::G_SMAX),
            (g.G_ATOMICRMW_UMIN, op::G_UMIN),
            (g.G_ATOMICRMW_UMAX, op::G_UMAX),
            (g.G_ATOMICRMW_USUB_SAT, g.G_USUBSAT),
            (g.G_ATOMICRMW_FADD, g.G_FADD),
            (g.G_ATOMICRMW_FSUB, g.G_FSUB),
            (g.G_ATOMICRMW_FMIN, g.G_FMINNUM),
            (g.G_ATOMICRMW_FMAX, g.G_FMAXNUM),
            (g.G_ATOMICRMW_FMINIMUM, g.G_FMINIMUM),
            (g.G_ATOMICRMW_FMAXIMUM, g.G_FMAXIMUM),
        ];
        if let Some(&(_, operation)) = plain.iter().find(|pair| pair.0 == opcode) {
            return self.apply(operation, &[old, value]);
        } else if opcode == g.G_ATOMICRMW_NAND {
            let both = self.apply(op::G_AND, &[old, value]);
            return self.apply_number(op::G_XOR, both, -1);
        }
        let (condition, then, otherwise) = if let Some(expected) = expected {
            (self.compare("eq", old, expected), value, old)
        } else if opcode == g.G_ATOMICRMW_UINC_WRAP {
            (
                self.compare("ult", old, value),
                self.apply_number(op::G_ADD, old, 1),
                self.constant(self.ty(old), 0),
            )
        } else if opcode == g.G_ATOMICRMW_UDEC_WRAP {
            // Zero wraps to the greatest number, which is below no value.
            let less = self.apply_number(op::G_SUB, old, 1);
            (self.compare("ult", less, value), less, value)
        } else if opcode == g.G_ATOMICRMW_USUB_COND {
            (self.compare("uge", old, value), self.apply(op::G_SUB, &[old, value]), old)
        } else {
            return value;
        };
        self.select(condition, then, otherwise)
    }
}
