//! Expressions of any type: their leaves, choices, casts and vector operations.

use super::ty::{BOOL, Ty, WORD};
use super::writer::{Spread, Variable, Writer, value};
use crate::numbers;

/// What an expression must be.
#[derive(Clone, Copy)]
pub struct Want {
    pub ty: Ty,
    pub spread: Spread,
    /// How many levels of operations it may have.
    pub depth: u32,
}

impl Want {
    pub fn of(self, ty: Ty) -> Want {
        Want { ty, ..self }
    }
}

impl Writer {
    pub fn expression(&mut self, ty: Ty, spread: Spread) -> String {
        let depth = self.pick(&[1, 1, 2, 2, 3]);
        self.operation(Want { ty, spread, depth })
    }

    pub fn operand(&mut self, want: Want) -> String {
        let spread = if self.chance(25) { want.spread.min(Spread::Seldom) } else { want.spread };
        if want.depth == 0 || self.chance(30) {
            self.leaf(want.ty, spread)
        } else {
            self.operation(Want { spread, ..want })
        }
    }

    pub fn operand_or_constant(&mut self, want: Want) -> String {
        if self.chance(30) { self.constant(want.ty) } else { self.operand(want) }
    }

    fn operation(&mut self, want: Want) -> String {
        let (ty, want) = (want.ty, Want { depth: want.depth - 1, ..want });
        match self.rng.u8(..100) {
            0..8 => {
                let tests = if self.chance(70) { ty.with_ints(1) } else { BOOL };
                let test = self.operand(want.of(tests));
                let (a, b) = (self.operand_or_constant(want), self.operand_or_constant(want));
                value!(self, "select {tests} {test}, {ty} {a}, {ty} {b}")
            }
            8..11 => self.reinterpreted(want),
            11 => {
                let a = self.operand(want);
                value!(self, "freeze {ty} {a}")
            }
            12..18 if want.spread == Spread::Freely && ty == ty.stored() => self.load(want),
            18..36 if ty.lanes > 1 => self.rearranged(want),
            18..22 if ty.suits_vectors() => self.out_of_vector(want),
            _ if ty.is_float => self.float(want),
            36.. if ty.bits == 1 => self.test(want),
            _ => self.integer(want),
        }
    }

    pub fn constant(&mut self, ty: Ty) -> String {
        if ty.lanes > 1 && self.chance(60) {
            let lane = |_| format!("{} {}", ty.element(), self.constant(ty.element()));
            return format!("<{}>", (0..ty.lanes).map(lane).collect::<Vec<_>>().join(", "));
        }
        match ty.is_float {
            true if self.chance(40) => ty.number(self.pick(&[0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -4.0])),
            true => ty.constant(numbers::float(&mut self.rng, ty.bits).into()),
            false => ty.constant(numbers::integer(&mut self.rng, ty.bits)),
        }
    }

    fn leaf(&mut self, ty: Ty, spread: Spread) -> String {
        let suits = |it: &&Variable| it.ty == ty && it.spread <= spread;
        let variables: Vec<_> = self.scope.variables.iter().filter(suits).cloned().collect();
        if variables.is_empty() || self.chance(15) {
            return self.input(ty, spread);
        }
        // Of two, the one that is more as asked.
        let (a, b) = (self.pick(&variables), self.pick(&variables));
        self.read(if a.spread > b.spread { &a } else { &b })
    }

    /// A value that depends on no variable.
    pub fn input(&mut self, ty: Ty, spread: Spread) -> String {
        let suits = |it: &&(Ty, String, Spread)| it.0 == ty && it.2 <= spread;
        let arguments: Vec<_> = self.scope.arguments.iter().filter(suits).map(|it| it.1.clone()).collect();
        if !arguments.is_empty() && self.chance(30) {
            self.pick(&arguments)
        } else {
            self.load_input(ty, spread)
        }
    }

    /// A number below `count`.
    pub fn index(&mut self, count: u32, want: Want) -> String {
        if count == 1 || self.chance(30) {
            return self.rng.u32(..count).to_string();
        }
        let any = self.operand(Want { depth: 0, ..want.of(WORD) });
        self.reduced(WORD, &any, count)
    }

    /// `value` modulo `count`.
    pub fn reduced(&mut self, ty: Ty, value: &str, count: u32) -> String {
        match count.is_power_of_two() {
            true => value!(self, "and {ty} {value}, {}", ty.constant((count - 1).into())),
            false => value!(self, "urem {ty} {value}, {}", ty.constant(count.into())),
        }
    }

    pub fn cast(&mut self, how: &str, from: Ty, value: &str, to: Ty) -> String {
        if from == to { value.to_owned() } else { value!(self, "{how} {from} {value} to {to}") }
    }

    pub fn resize(&mut self, extension: &str, from: Ty, value: &str, to: Ty) -> String {
        self.cast(if from.bits < to.bits { extension } else { "trunc" }, from, value, to)
    }

    /// Calls an intrinsic whose result and operands are all of one type.
    pub fn intrinsic(&mut self, name: &str, ty: Ty, operands: &[&str]) -> String {
        let operands: Vec<_> = operands.iter().map(|operand| format!("{ty} {operand}")).collect();
        value!(self, "call {ty} @llvm.{name}({})", operands.join(", "))
    }

    pub fn choose(&mut self, test: &str, ty: Ty, a: &str, b: &str) -> String {
        value!(self, "select {} {test}, {ty} {a}, {ty} {b}", ty.with_ints(1))
    }

    pub fn lane_of(&mut self, ty: Ty, vector: &str, index: &str) -> String {
        if ty.lanes == 1 {
            vector.to_owned()
        } else {
            value!(self, "extractelement {ty} {vector}, i32 {index}")
        }
    }

    /// `value`, with a number for each NaN. Which NaN an operation gives is open, and must never be seen.
    pub fn settled(&mut self, ty: Ty, value: &str) -> String {
        if !ty.is_float {
            return value.to_owned();
        }
        // Given a NaN here, llc may drop the choice.
        self.without_nan(ty, value, -777.0)
    }

    pub fn without_nan(&mut self, ty: Ty, value: &str, instead: f64) -> String {
        let is_nan = value!(self, "fcmp uno {ty} {value}, zeroinitializer");
        self.choose(&is_nan, ty, &ty.number(instead), value)
    }

    /// The bits of the settled `value`.
    pub fn bits_of(&mut self, ty: Ty, value: &str) -> String {
        let value = self.settled(ty, value);
        self.cast("bitcast", ty, &value, ty.with_ints(ty.bits))
    }

    fn reinterpreted(&mut self, want: Want) -> String {
        let size = want.ty.size();
        let elements =
            [8, 16, 32, 64, size.min(128)].map(Ty::int).into_iter().chain([16, 32, 64].map(Ty::float));
        let fits = |it: &Ty| {
            it.bits == size || it.suits_vectors() && size.is_multiple_of(it.bits) && size / it.bits <= 8
        };
        let element = self.pick(&elements.chain([BOOL]).filter(fits).collect::<Vec<_>>());
        let from = element.times(size / element.bits);
        let value = self.operand(want.of(from));
        let bits = self.bits_of(from, &value);
        self.cast("bitcast", from.with_ints(from.bits), &bits, want.ty)
    }

    fn rearranged(&mut self, want: Want) -> String {
        let (ty, element) = (want.ty, want.ty.element());
        if self.chance(50) {
            let (vector, lane) = (self.operand_or_constant(want), self.operand(want.of(element)));
            let index = self.index(ty.lanes, want);
            return value!(self, "insertelement {ty} {vector}, {element} {lane}, i32 {index}");
        }
        let from = if self.chance(70) { ty } else { ty.times(self.rng.u32(2..=4)) };
        let (a, b) = (self.operand(want.of(from)), self.operand_or_constant(want.of(from)));
        let mask: Vec<_> = (0..ty.lanes).map(|_| format!("i32 {}", self.rng.u32(..2 * from.lanes))).collect();
        value!(self, "shufflevector {from} {a}, {from} {b}, {} <{}>", ty.with_ints(32), mask.join(", "))
    }

    fn out_of_vector(&mut self, want: Want) -> String {
        let ty = want.ty;
        let favoured = self.palette.iter().copied().find(|it| it.lanes > 1 && it.element() == ty);
        let from = favoured.unwrap_or(ty.times(self.rng.u32(2..=4)));
        let vector = self.operand(want.of(from));
        if self.chance(75) {
            let index = self.index(from.lanes, want);
            self.lane_of(from, &vector, &index)
        } else if ty.is_float {
            let (how, start) = (self.pick(&["fadd", "fmul"]), self.operand_or_constant(want));
            value!(self, "call {ty} @llvm.vector.reduce.{how}({ty} {start}, {from} {vector})")
        } else {
            let how = self.pick(&["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"]);
            value!(self, "call {ty} @llvm.vector.reduce.{how}({from} {vector})")
        }
    }
}
