//! Arithmetic that rules cannot lower, because it takes a loop or any number of words.

use super::Builder;
use crate::Regs;
use tinsel_ir::FloatFormat;
use tinsel_mir::{Operand, Reg};
use tinsel_tables::{Opcode, Ty, op};

impl Builder<'_> {
    /// Does `work` on each lane of `inputs`.
    pub(crate) fn by_lane<const N: usize>(
        &mut self,
        inputs: [Reg; N],
        mut work: impl FnMut(&mut Self, [Reg; N]) -> Reg,
    ) -> Reg {
        let lanes = inputs.map(|input| self.lanes(input));
        let results: Regs = (0..lanes[0].len())
            .map(|lane| work(self, std::array::from_fn(|input| lanes[input][lane])))
            .collect();
        self.gather(&results)
    }

    /// `frem`, which is exact. Each round takes as many bits of the quotient as a float holds with room to spare.
    pub(crate) fn float_remainder(&mut self, x: Reg, y: Reg) -> Reg {
        let (g, ty) = (&self.rules.generic, self.ty(x));
        if ty.bits() == 16 {
            let [x, y] = [x, y].map(|narrow| self.build(g.G_FPEXT, Ty::S32, &[narrow]));
            let rest = self.float_remainder(x, y);
            return self.build(g.G_FPTRUNC, ty, &[rest]);
        }
        let (format, bits_a_round) =
            if ty.bits() == 32 { (FloatFormat::Single, 20) } else { (FloatFormat::Double, 48) };
        let [zero, infinity, nan] = [0.0, f64::INFINITY, f64::NAN]
            .map(|value| self.constant(ty, format.narrow(value.to_bits()) as i64));
        let [dividend, divisor] = [x, y].map(|value| self.apply(g.G_FABS, &[value]));
        let [(fraction, exponent), (unit, unit_exponent)] =
            [dividend, divisor].map(|size| self.split_float(size));
        let tests = [("oge", dividend, divisor), ("olt", dividend, infinity), ("ogt", divisor, zero)];
        let [is_larger, is_finite, is_positive] =
            tests.map(|(predicate, a, b)| self.compare(predicate, a, b));
        let is_usual = self.apply(op::G_AND, &[is_larger, is_finite]);
        let is_usual = self.apply(op::G_AND, &[is_usual, is_positive]);
        let (distance, none) = (self.apply(op::G_SUB, &[exponent, unit_exponent]), self.constant(Ty::S32, 0));
        let distance = self.select(is_usual, distance, none);
        let minus_unit = self.apply(g.G_FNEG, &[unit]);

        let [rest, _] = self.repeat([fraction, distance], |builder, [rest, distance]| {
            let step = builder.apply_number(op::G_UMIN, distance, bits_a_round);
            let scaled = builder.apply(g.G_FLDEXP, &[rest, step]);
            let quotient = builder.apply(g.G_FDIV, &[scaled, unit]);
            // Rounding may have made it one too many.
            let quotient = builder.apply(g.G_INTRINSIC_TRUNC, &[quotient]);
            let rest = builder.apply(g.G_FMA, &[quotient, minus_unit, scaled]);
            let (is_short, mended) =
                (builder.compare("olt", rest, zero), builder.apply(g.G_FADD, &[rest, unit]));
            let distance = builder.apply(op::G_SUB, &[distance, step]);
            ([builder.select(is_short, mended, rest), distance], builder.compare("ne", distance, none))
        });
        let size = self.apply(g.G_FLDEXP, &[rest, unit_exponent]);
        let usual = self.apply(g.G_FCOPYSIGN, &[size, x]);
        let is_smaller = self.compare("olt", dividend, divisor);
        let unusual = self.select(is_smaller, x, nan);
        self.select(is_usual, usual, unusual)
    }

    /// `frem` as fast-math allows it.
    pub(crate) fn rough_float_remainder(&mut self, flags: tinsel_tables::InstFlags, x: Reg, y: Reg) -> Reg {
        let (g, ty) = (&self.rules.generic, self.ty(x));
        let quotient = self.build_with(g.G_FDIV, flags, ty, &[x, y]);
        let whole = self.apply(g.G_INTRINSIC_TRUNC, &[quotient]);
        let minus = self.apply(g.G_FNEG, &[whole]);
        self.build_with(g.G_FMA, flags, ty, &[minus, y, x])
    }

    /// Any of the four divisions, a bit at a time.
    pub(crate) fn long_division(&mut self, opcode: Opcode, a: Reg, b: Reg) -> Reg {
        let (g, ty) = (&self.rules.generic, self.ty(a));
        if opcode == g.G_SDIV || opcode == g.G_SREM {
            let [dividend, divisor] = [a, b].map(|value| self.apply(g.G_ABS, &[value]));
            let size = self.long_division(
                if opcode == g.G_SDIV { op::G_UDIV } else { op::G_UREM },
                dividend,
                divisor,
            );
            let signs = if opcode == g.G_SDIV { self.apply(op::G_XOR, &[a, b]) } else { a };
            let zero = self.constant(ty, 0);
            let (is_negative, negated) =
                (self.compare("slt", signs, zero), self.apply(op::G_SUB, &[zero, size]));
            return self.select(is_negative, negated, size);
        }
        let first = [a, self.constant(ty, 0), self.constant(Ty::S32, ty.bits().into())];
        // The dividend leaves `bits` at the top, and the quotient enters at the bottom.
        let [quotient, rest, _] = self.repeat(first, |builder, [bits, rest, rounds]| {
            let [top, overflows] = [bits, rest].map(|value| builder.compare_number("slt", value, 0));
            let shifted_in = |builder: &mut Self, value, bit| {
                let (doubled, bit) =
                    (builder.apply(op::G_ADD, &[value, value]), builder.build(op::G_ZEXT, ty, &[bit]));
                builder.apply(op::G_OR, &[doubled, bit])
            };
            let rest = shifted_in(builder, rest, top);
            let fits = builder.compare("uge", rest, b);
            let fits = builder.apply(op::G_OR, &[fits, overflows]);
            let (less, rounds) =
                (builder.apply(op::G_SUB, &[rest, b]), builder.apply_number(op::G_SUB, rounds, 1));
            let next = [shifted_in(builder, bits, fits), builder.select(fits, less, rest), rounds];
            (next, builder.compare_number("ne", rounds, 0))
        });
        if opcode == op::G_UDIV { quotient } else { rest }
    }

    /// The float `ty` that is nearest to an integer which is too wide for the rules.
    pub(crate) fn long_to_float(&mut self, value: Reg, ty: Ty, is_signed: bool) -> Reg {
        let (g, kept) = (&self.rules.generic, self.rules.limits.widest_conversion);
        let size = if is_signed { self.apply(g.G_ABS, &[value]) } else { value };
        let size = self.resize(size, self.ty(value).bits().max(kept), op::G_ZEXT);
        let zeros = self.build(op::G_CTLZ, Ty::S32, &[size]);
        let spare = self.constant(Ty::S32, (self.ty(size).bits() - kept).into());
        let dropped = self.apply(g.G_USUBSAT, &[spare, zeros]);
        let top = self.apply(op::G_LSHR, &[size, dropped]);
        // A last bit that tells of all that was dropped keeps the rounding right.
        let restored = self.apply(op::G_SHL, &[top, dropped]);
        let is_inexact = self.compare("ne", restored, size);
        let [top, sticky] = [top, is_inexact].map(|part| self.resize(part, kept, op::G_ZEXT));
        let mut top = self.apply(op::G_OR, &[top, sticky]);
        if ty.bits() == 16 {
            // The same again for a float, which then holds it exactly.
            top = self.round_to_odd(top, 24);
        }
        let near = self.build(g.G_UITOFP, Ty::scalar(ty.bits().max(32)), &[top]);
        let mut float = self.apply(g.G_FLDEXP, &[near, dropped]);
        if is_signed {
            let (is_negative, negated) =
                (self.compare_number("slt", value, 0), self.apply(g.G_FNEG, &[float]));
            float = self.select(is_negative, negated, float);
        }
        if ty.bits() == 16 { self.build(g.G_FPTRUNC, ty, &[float]) } else { float }
    }

    /// The whole part of `float`, as an integer `ty` that is too wide for the rules.
    pub(crate) fn float_to_long(&mut self, mut float: Reg, ty: Ty) -> Reg {
        let g = &self.rules.generic;
        if self.ty(float).bits() == 16 {
            float = self.build(g.G_FPEXT, Ty::S32, &[float]);
        }
        let (_, exponent) = self.split_float(float);
        let beyond = self.apply_number(op::G_SUB, exponent, 62);
        let shift = self.apply_number(op::G_SMAX, beyond, 0);
        let none = self.constant(Ty::S32, 0);
        let back = self.apply(op::G_SUB, &[none, shift]);
        let scaled = self.apply(g.G_FLDEXP, &[float, back]);
        let top = self.build(g.G_FPTOSI, Ty::S64, &[scaled]);
        let top = self.resize(top, ty.bits(), op::G_SEXT);
        self.apply(op::G_SHL, &[top, shift])
    }

    /// The fraction and the exponent.
    fn split_float(&mut self, float: Reg) -> (Reg, Reg) {
        let parts = (self.reg(self.ty(float)), self.reg(Ty::S32));
        let operands = [Operand::write(parts.0), Operand::write(parts.1), Operand::read(float)];
        self.emit(self.rules.generic.G_FFREXP, &operands);
        parts
    }

    /// `value` with at most so many significant `bits`, of which the last is set if any below it was.
    fn round_to_odd(&mut self, value: Reg, bits: u32) -> Reg {
        let ty = self.ty(value);
        let (zeros, spare) =
            (self.build(op::G_CTLZ, Ty::S32, &[value]), self.constant(Ty::S32, (ty.bits() - bits).into()));
        let (dropped, all) =
            (self.apply(self.rules.generic.G_USUBSAT, &[spare, zeros]), self.constant(ty, -1));
        let high = self.apply(op::G_SHL, &[all, dropped]);
        let low = self.apply(op::G_XOR, &[high, all]);
        let lost = self.apply(op::G_AND, &[value, low]);
        let carry = self.apply(op::G_ADD, &[lost, low]);
        let marked = self.apply(op::G_OR, &[value, carry]);
        self.apply(op::G_AND, &[marked, high])
    }
}
