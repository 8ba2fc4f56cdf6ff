//! The float operations that have one right result, but for which NaN it is.

use super::ty::Ty;
use super::values::Want;
use super::writer::{Writer, value};

impl Writer {
    pub fn float(&mut self, want: Want) -> String {
        let ty = want.ty;
        match self.rng.u8(..100) {
            0..34 => {
                let how = self.pick(&["fadd", "fadd", "fsub", "fsub", "fmul", "fmul", "fmul", "fdiv"]);
                let (a, b) = (self.modified(want), self.modified_or_constant(want));
                let (a, b) = if self.chance(20) { (b, a) } else { (a, b) };
                value!(self, "{how} {ty} {a}, {b}")
            }
            34 if ty.lanes == 1 => {
                let (a, b) = (self.modified(want), self.modified_or_constant(want));
                value!(self, "frem {ty} {a}, {b}")
            }
            34..42 => {
                let (a, b, c) =
                    (self.modified(want), self.modified_or_constant(want), self.modified_or_constant(want));
                self.intrinsic("fma", ty, &[&a, &b, &c])
            }
            42..54 => {
                let how = self.pick(&[
                    "sqrt",
                    "sqrt",
                    "floor",
                    "ceil",
                    "trunc",
                    "rint",
                    "nearbyint",
                    "round",
                    "roundeven",
                    "canonicalize",
                ]);
                let a = self.modified(want);
                self.intrinsic(how, ty, &[&a])
            }
            54..58 => {
                let (a, sign) = (self.operand_or_constant(want), self.modified(want));
                let sign = self.settled(ty, &sign);
                self.intrinsic("copysign", ty, &[&a, &sign])
            }
            58..68 => self.extreme(want),
            68..78 => {
                let from = self.type_where(ty.lanes, |it| it.is_float && it.bits != ty.bits);
                let a = self.modified(want.of(from));
                self.cast(if from.bits < ty.bits { "fpext" } else { "fptrunc" }, from, &a, ty)
            }
            78..90 => {
                let from = self.type_where(ty.lanes, |it| !it.is_float);
                let (how, a) = (self.pick(&["sitofp", "uitofp"]), self.operand(want.of(from)));
                self.cast(how, from, &a, ty)
            }
            90..94 => {
                let ints = ty.with_ints(32);
                let (a, any) = (self.modified(want), self.operand_or_constant(want.of(ints)));
                let exponent =
                    value!(self, "ashr {ints} {any}, {}", ints.constant(self.pick(&[0, 20, 24, 27, 29])));
                value!(self, "call {ty} @llvm.ldexp({ty} {a}, {ints} {exponent})")
            }
            94..96 => self.fraction_and_exponent(want).0,
            _ => self.modified(want),
        }
    }

    /// An operand, often under what the hardware has modifiers for.
    fn modified(&mut self, want: Want) -> String {
        let mut a = self.operand(want);
        if self.chance(15) {
            a = self.intrinsic("fabs", want.ty, &[&a]);
        }
        if self.chance(20) { value!(self, "fneg {} {a}", want.ty) } else { a }
    }

    fn modified_or_constant(&mut self, want: Want) -> String {
        if self.chance(25) { self.constant(want.ty) } else { self.modified(want) }
    }

    /// A minimum or maximum, or a value between two limits.
    fn extreme(&mut self, want: Want) -> String {
        let ty = want.ty;
        let family = self.pick(&[["minnum", "maxnum"], ["minimum", "maximum"], ["minimumnum", "maximumnum"]]);
        // `minnum` leaves open what a signalling NaN gives, and which of two zeros is less.
        let is_loose = family[0] == "minnum";
        let mut result = self.modified(want);
        let limits = match self.rng.u8(..5) {
            0 => vec![(family[1], ty.number(0.0)), (family[0], ty.number(1.0))],
            count => (0..count.div_ceil(3))
                .map(|_| (self.pick(&family), self.modified_or_constant(want)))
                .collect(),
        };
        if is_loose {
            result = self.without_nan(ty, &result, f64::NAN);
        }
        for (how, limit) in limits {
            let limit = if is_loose { self.without_nan(ty, &limit, f64::NAN) } else { limit };
            result = self.intrinsic(how, ty, &[&result, &limit]);
        }
        if is_loose { value!(self, "fadd {ty} {result}, zeroinitializer") } else { result }
    }

    /// `frexp`, with zero for the exponent of what is not finite.
    fn fraction_and_exponent(&mut self, want: Want) -> (String, String) {
        let (ty, ints, a) = (want.ty, want.ty.with_ints(32), self.modified(want));
        let both = value!(self, "call {{{ty}, {ints}}} @llvm.frexp({ty} {a})");
        let [fraction, exponent] =
            [0, 1].map(|index| value!(self, "extractvalue {{{ty}, {ints}}} {both}, {index}"));
        let is_finite = self.is_within(ty, &a, f64::NEG_INFINITY, f64::INFINITY);
        (fraction, self.choose(&is_finite, ints, &exponent, "zeroinitializer"))
    }

    fn is_within(&mut self, ty: Ty, a: &str, low: f64, high: f64) -> String {
        let above = value!(self, "fcmp ogt {ty} {a}, {}", ty.number(low));
        let below = value!(self, "fcmp olt {ty} {a}, {}", ty.number(high));
        value!(self, "and {} {above}, {below}", ty.with_ints(1))
    }

    pub fn float_to_integer(&mut self, want: Want) -> String {
        let (ty, from) = (want.ty, self.type_where(want.ty.lanes, |it| it.is_float));
        if self.chance(10) {
            let (_, exponent) = self.fraction_and_exponent(want.of(from));
            return self.resize("sext", ty.with_ints(32), &exponent, ty);
        }
        let (a, range) = (self.modified(want.of(from)), 2f64.powi(ty.bits as i32));
        let (how, low, high) = self.pick(&[("fptoui", -1.0, range), ("fptosi", -range / 2.0, range / 2.0)]);
        if self.chance(if ty.bits <= 64 { 40 } else { 10 }) {
            return value!(self, "call {ty} @llvm.{how}.sat({from} {a})");
        }
        let fits = self.is_within(from, &a, low, high);
        let a = self.choose(&fits, from, &a, "zeroinitializer");
        // llc makes a boolean by comparing with 1.0.
        let a = if ty.bits == 1 { self.intrinsic("trunc", from, &[&a]) } else { a };
        self.cast(how, from, &a, ty)
    }
}
