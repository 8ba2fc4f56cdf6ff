//! Integer and boolean operations. Each guards its operands against undefined behaviour and poison.

use super::values::Want;
use super::writer::{Writer, value};

const INTEGER_TESTS: [&str; 10] = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];
const FLOAT_TESTS: [&str; 14] =
    ["oeq", "one", "olt", "ole", "ogt", "oge", "ord", "uno", "ueq", "une", "ult", "ule", "ugt", "uge"];

impl Writer {
    pub fn integer(&mut self, want: Want) -> String {
        let ty = want.ty;
        match self.rng.u8(..100) {
            0..30 => {
                let how = self.pick(&["add", "add", "sub", "mul", "and", "or", "xor"]);
                let (a, b) = (self.operand(want), self.operand_or_constant(want));
                let (a, b) = if self.chance(20) { (b, a) } else { (a, b) };
                value!(self, "{how} {ty} {a}, {b}")
            }
            30..42 => self.shift(want),
            42..47 => self.division(want),
            47..59 => {
                let from = self.type_where(ty.lanes, |it| !it.is_float && it.bits != ty.bits);
                let (how, a) = (self.pick(&["zext", "sext"]), self.operand(want.of(from)));
                self.resize(how, from, &a, ty)
            }
            59..65 => self.float_to_integer(want),
            65..73 => {
                let how = self
                    .pick(&["smin", "smax", "umin", "umax", "uadd.sat", "usub.sat", "sadd.sat", "ssub.sat"]);
                let (a, b) = (self.operand(want), self.operand_or_constant(want));
                self.intrinsic(how, ty, &[&a, &b])
            }
            73..80 => self.unary(want),
            80..83 => {
                let (how, a) = (self.pick(&["fshl", "fshr"]), self.operand(want));
                let b = if self.chance(40) { a.clone() } else { self.operand(want) };
                let amount = self.operand_or_constant(want);
                self.intrinsic(how, ty, &[&a, &b, &amount])
            }
            83..86 => {
                let [result, overflow] = self.with_overflow(want);
                let other = self.operand_or_constant(want);
                self.choose(&overflow, ty, &other, &result)
            }
            86 if ty.bits > 1 => {
                let (how, from) =
                    (self.pick(&["scmp", "ucmp"]), self.type_where(ty.lanes, |it| !it.is_float));
                let (a, b) = (self.operand(want.of(from)), self.operand_or_constant(want.of(from)));
                value!(self, "call {ty} @llvm.{how}({from} {a}, {from} {b})")
            }
            _ => self.idiom(want),
        }
    }

    fn shift(&mut self, want: Want) -> String {
        let (ty, a) = (want.ty, self.operand(want));
        let amount = if self.chance(55) {
            ty.constant(self.rng.u32(..ty.bits).into())
        } else {
            let any = self.operand(want);
            self.reduced(ty, &any, ty.bits)
        };
        if self.chance(8) {
            let how = self.pick(&["ushl.sat", "sshl.sat"]);
            return self.intrinsic(how, ty, &[&a, &amount]);
        }
        value!(self, "{} {ty} {a}, {amount}", self.pick(&["shl", "lshr", "ashr"]))
    }

    fn division(&mut self, want: Want) -> String {
        let (ty, how) = (want.ty, self.pick(&["udiv", "urem", "sdiv", "srem"]));
        let (mut a, b) = (self.narrowed_or_not(want), self.operand_or_constant(want));
        // Small divisors give long quotients.
        let b = value!(self, "ashr {ty} {b}, {}", ty.constant(self.rng.u32(..ty.bits).into()));
        let is_zero = value!(self, "icmp eq {ty} {b}, zeroinitializer");
        let b = self.choose(&is_zero, ty, &ty.constant(1), &b);
        if how.starts_with('s') {
            let is_least = value!(self, "icmp eq {ty} {a}, {}", ty.constant(1 << (ty.bits - 1)));
            let is_minus_one = value!(self, "icmp eq {ty} {b}, {}", ty.constant(u128::MAX));
            let overflows = value!(self, "and {} {is_least}, {is_minus_one}", ty.with_ints(1));
            a = self.choose(&overflows, ty, "zeroinitializer", &a);
        }
        value!(self, "{how} {ty} {a}, {b}")
    }

    fn unary(&mut self, want: Want) -> String {
        let (ty, a) = (want.ty, self.operand(want));
        match self.pick(&["ctpop", "ctlz", "cttz", "abs", "bswap", "bitreverse"]) {
            how @ ("ctlz" | "cttz") if self.chance(40) => {
                let count = value!(self, "call {ty} @llvm.{how}({ty} {a}, i1 true)");
                let is_zero = value!(self, "icmp eq {ty} {a}, zeroinitializer");
                // With -1 for zero, llc counts in 32 bits whatever the type.
                self.choose(&is_zero, ty, &ty.constant(u128::MAX - u128::from(ty.bits < 32)), &count)
            }
            how @ ("ctlz" | "cttz" | "abs") => value!(self, "call {ty} @llvm.{how}({ty} {a}, i1 false)"),
            "bswap" if !ty.bits.is_multiple_of(16) => self.intrinsic("bitreverse", ty, &[&a]),
            how => self.intrinsic(how, ty, &[&a]),
        }
    }

    fn with_overflow(&mut self, want: Want) -> [String; 2] {
        let (ty, how) = (want.ty, self.pick(&["uadd", "usub", "sadd", "ssub", "umul", "smul"]));
        let (a, b) = (self.operand(want), self.operand_or_constant(want));
        let pair = format!("{{{ty}, {}}}", ty.with_ints(1));
        let both = value!(self, "call {pair} @llvm.{how}.with.overflow({ty} {a}, {ty} {b})");
        [0, 1].map(|index| value!(self, "extractvalue {pair} {both}, {index}"))
    }

    /// An operand of which compilers often know the high bits.
    fn narrowed_or_not(&mut self, want: Want) -> String {
        let (ty, a) = (want.ty, self.operand(want));
        let bits = self.pick(&[8, 16, 23, 24, 25, 31, 32, 33, 128, 128]);
        if bits >= ty.bits {
            return a;
        }
        if self.chance(50) {
            return value!(self, "and {ty} {a}, {}", ty.constant((1 << bits) - 1));
        }
        let spare = ty.constant((ty.bits - bits).into());
        let raised = value!(self, "shl {ty} {a}, {spare}");
        value!(self, "ashr {ty} {raised}, {spare}")
    }

    /// Shapes that one instruction covers, and near misses of them.
    fn idiom(&mut self, want: Want) -> String {
        let ty = want.ty;
        let (a, b) = (self.narrowed_or_not(want), self.narrowed_or_not(want));
        let amount = ty.constant(self.rng.u32(..ty.bits).into());
        match self.rng.u8(..7) {
            0 if ty.bits <= 64 && (ty.lanes == 1 || ty.with_ints(2 * ty.bits).suits_vectors()) => {
                let (wide, how) = (ty.with_ints(2 * ty.bits), self.pick(&["zext", "sext"]));
                let [a, b] = [a, b].map(|it| self.cast(how, ty, &it, wide));
                let product = value!(self, "mul {wide} {a}, {b}");
                let high = value!(self, "lshr {wide} {product}, {}", wide.constant(ty.bits.into()));
                self.cast("trunc", wide, &high, ty)
            }
            1 => {
                let moved = value!(self, "{} {ty} {a}, {amount}", self.pick(&["lshr", "ashr"]));
                value!(
                    self,
                    "and {ty} {moved}, {}",
                    ty.constant(u128::MAX >> (127 - self.rng.u32(..ty.bits)))
                )
            }
            2 => {
                let [first, second] =
                    self.pick(&[["smin", "smax"], ["smax", "smin"], ["umin", "umax"], ["umax", "umax"]]);
                let limit = self.constant(ty);
                let (inner, limit) =
                    (self.intrinsic(first, ty, &[&a, &limit]), self.operand_or_constant(want));
                self.intrinsic(second, ty, &[&inner, &limit])
            }
            3 => {
                let mask = self.operand_or_constant(want);
                let rest = value!(self, "xor {ty} {mask}, {}", ty.constant(u128::MAX));
                let (a, b) = (value!(self, "and {ty} {a}, {mask}"), value!(self, "and {ty} {b}, {rest}"));
                value!(self, "or {ty} {a}, {b}")
            }
            4 => {
                let moved = value!(self, "shl {ty} {a}, {amount}");
                value!(self, "{} {ty} {moved}, {b}", self.pick(&["add", "or"]))
            }
            _ => {
                let inner = value!(self, "{} {ty} {a}, {b}", self.pick(&["mul", "mul", "add", "xor", "and"]));
                let c = self.operand_or_constant(want);
                value!(self, "{} {ty} {inner}, {c}", self.pick(&["add", "add", "or", "xor"]))
            }
        }
    }

    /// Booleans that come from other types.
    pub fn test(&mut self, want: Want) -> String {
        let ty = want.ty;
        if self.chance(20) {
            let (a, b) = (self.operand(want), self.operand_or_constant(want));
            return value!(self, "{} {ty} {a}, {b}", self.pick(&["and", "or", "xor"]));
        }
        let from = self.type_where(ty.lanes, |it| it.bits > 1);
        let want = want.of(from);
        if !from.is_float && self.chance(10) {
            let [_, overflow] = self.with_overflow(want);
            return overflow;
        }
        let a = self.operand(want);
        if from.is_float && self.chance(20) {
            // The lowest two classes are the kinds of NaN.
            let classes = self.rng.u32(..256) << 2 | self.pick(&[0, 3]);
            return value!(self, "call {ty} @llvm.is.fpclass({from} {a}, i32 {classes})");
        }
        if !from.is_float && self.chance(25) {
            let bit = value!(self, "and {from} {a}, {}", from.constant(1 << self.rng.u32(..from.bits)));
            return value!(self, "icmp {} {from} {bit}, zeroinitializer", self.pick(&["eq", "ne"]));
        }
        let b = self.operand_or_constant(want);
        match from.is_float {
            true => value!(self, "fcmp {} {from} {a}, {b}", self.pick(&FLOAT_TESTS)),
            false => value!(self, "icmp {} {from} {a}, {b}", self.pick(&INTEGER_TESTS)),
        }
    }
}
