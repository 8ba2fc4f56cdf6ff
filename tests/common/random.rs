//! Seeded random programs in generic MIR: one block that loads values of many types, some uniform and
//! some not, computes with them, and stores what it gets.

use fastrand::Rng;
use tinsel::engine::tables::Ty;

/// Each lane stores from its own address in `$vgpr0_vgpr1` on, and no further than this.
pub const LANE_BYTES: i64 = 1 << 16;
/// Loads come from this far on, so that no store changes them.
const INPUTS: i64 = LANE_BYTES / 2;

/// A register and its type.
type Value = (usize, Ty);

pub struct Program {
    rng: Rng,
    text: String,
    values: Vec<Value>,
    registers: usize,
    stored: i64,
}

/// The body of a random function. `$sgpr0_sgpr1` points to constant memory.
pub fn body(seed: u64) -> String {
    let text =
        "liveins: $vgpr0_vgpr1, $sgpr0_sgpr1\n%0:_(p1) = COPY $vgpr0_vgpr1\n%1:_(p4) = COPY $sgpr0_sgpr1\n"
            .into();
    let mut program =
        Program { rng: Rng::with_seed(seed), text, values: Vec::new(), registers: 2, stored: 0 };
    let favourite = program.any_type();
    for _ in 0..program.rng.usize(2..14) {
        let ty = if program.rng.u8(..3) > 0 { favourite } else { program.any_type() };
        let value = program.operation(ty);
        program.values.push(value);
        if program.rng.u8(..3) == 0 {
            program.store(value);
        }
    }
    program.store(*program.values.last().unwrap());
    program.text
}

impl Program {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn any_type(&mut self) -> Ty {
        match self.rng.u8(..4) {
            0 => Ty::scalar(self.pick(&[8, 16, 16, 32, 32, 64, 1, 128]))
                .with_lanes(self.pick(&[2, 2, 3, 4, 5, 8])),
            1 => Ty::scalar(self.pick(&[1, 2, 7, 8, 16, 24, 33, 48, 65, 96, 128])),
            _ => Ty::scalar(self.pick(&[32, 32, 64, 16])),
        }
    }

    /// Adds `%new = operation`, where `operation` has `inputs` as its last operands.
    fn define(&mut self, ty: Ty, operation: &str, inputs: &[Value]) -> Value {
        let inputs: Vec<String> = inputs.iter().map(|input| format!("%{}", input.0)).collect();
        self.text += &format!("%{}:_({ty}) = {operation} {}\n", self.registers, inputs.join(", "));
        self.registers += 1;
        (self.registers - 1, ty)
    }

    fn constant(&mut self, ty: Ty, value: i64) -> Value {
        let bits = ty.element_bits();
        let lane = self.define(
            ty.element(),
            &format!("G_CONSTANT i{bits} {}", tinsel::engine::tables::sign_extend(value, bits)),
            &[],
        );
        if ty.is_vector() {
            self.define(ty, "G_BUILD_VECTOR", &vec![lane; ty.lanes() as usize])
        } else {
            lane
        }
    }

    /// A pointer `offset` bytes on from the register `base`, and the text of an access of `ty` there.
    fn access(&mut self, base: usize, offset: i64, ty: Ty) -> (usize, String) {
        let space = [1, 4][base];
        let distance = self.constant(Ty::S64, offset);
        let pointer =
            self.define(Ty::pointer(space, 64).unwrap(), &format!("G_PTR_ADD %{base},"), &[distance]);
        (pointer.0, format!("({ty}), align {}, addrspace {space})", 1 << offset.trailing_zeros().min(6)))
    }

    fn misalignment(&mut self) -> i64 {
        self.pick(&[0, 0, 0, 0, 4, 8, 2, 1])
    }

    fn load(&mut self, ty: Ty) -> Value {
        let (base, offset) = (self.rng.usize(..2), INPUTS + 256 * self.rng.i64(0..32) + self.misalignment());
        let (pointer, access) = self.access(base, offset, ty);
        self.define(ty, &format!("G_LOAD %{pointer} :: (load {access}"), &[])
    }

    fn store(&mut self, value: Value) {
        let offset = self.stored + self.misalignment();
        self.stored += 256;
        let (pointer, access) = self.access(0, offset, value.1);
        self.text += &format!("G_STORE %{}, %{pointer} :: (store {access}\n", value.0);
    }

    /// An earlier value of type `ty`, or a new constant or load.
    fn operand(&mut self, ty: Ty) -> Value {
        let earlier: Vec<Value> =
            self.values.iter().rev().filter(|value| value.1 == ty).take(3).copied().collect();
        let (power, random) = (1i64 << self.rng.u32(..ty.element_bits().min(64)), self.rng.i64(..));
        match self.rng.u8(..8) {
            0..5 if !earlier.is_empty() => self.pick(&earlier),
            5 | 6 => {
                let value = self.pick(&[
                    0,
                    1,
                    -1,
                    3,
                    7,
                    10,
                    -12,
                    power,
                    power.wrapping_sub(1),
                    power.wrapping_neg(),
                    random,
                ]);
                self.constant(ty, value)
            }
            _ => {
                let value = self.load(ty);
                self.values.push(value);
                value
            }
        }
    }

    fn apply(&mut self, ty: Ty, operations: &[&str], types: &[Ty]) -> Value {
        let inputs: Vec<Value> = types.iter().map(|&ty| self.operand(ty)).collect();
        let operation = self.pick(operations);
        self.define(ty, operation, &inputs)
    }

    /// A number of type `ty` below `limit`.
    fn below(&mut self, ty: Ty, limit: u32) -> Value {
        let known = self.rng.u32(..limit);
        if self.rng.bool() {
            return self.constant(ty, known.into());
        }
        let inputs = [self.operand(ty), self.constant(ty, (1 << limit.ilog2()) - 1)];
        self.define(ty, "G_AND", &inputs)
    }

    fn comparison(&mut self, lanes: u32) -> Value {
        let of = self.values.last().map_or(Ty::S32, |last| last.1).with_lanes(lanes);
        let predicate = self.pick(&["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"]);
        self.apply(Ty::S1.with_lanes(lanes), &[&format!("G_ICMP intpred({predicate}),")], &[of, of])
    }

    fn operation(&mut self, ty: Ty) -> Value {
        let (bits, lanes) = (ty.element_bits(), ty.lanes());
        match self.rng.u8(..22) {
            0..3 => self.apply(ty, &["G_ADD", "G_SUB", "G_MUL"], &[ty, ty]),
            3..5 => self.apply(ty, &["G_AND", "G_OR", "G_XOR"], &[ty, ty]),
            5 => self.apply(
                ty,
                &[
                    "G_SMIN",
                    "G_SMAX",
                    "G_UMIN",
                    "G_UMAX",
                    "G_UADDSAT",
                    "G_USUBSAT",
                    "G_SADDSAT",
                    "G_SSUBSAT",
                    "G_UMULH",
                    "G_SMULH",
                ],
                &[ty, ty],
            ),
            6 if bits > 2 && bits <= 64 => {
                let inputs = [self.operand(ty), self.operand(ty)];
                let (two, operation) =
                    (self.constant(ty, 2), self.pick(&["G_UDIV", "G_UREM", "G_SDIV", "G_SREM"]));
                let divisor = self.define(ty, "G_OR", &[inputs[1], two]);
                self.define(ty, operation, &[inputs[0], divisor])
            }
            7..10 => {
                let (inputs, operation) =
                    ([self.operand(ty), self.below(ty, bits)], self.pick(&["G_SHL", "G_LSHR", "G_ASHR"]));
                self.define(ty, operation, &inputs)
            }
            10 if bits > 2 && bits <= 64 => self.apply(ty, &["G_FSHL", "G_FSHR"], &[ty, ty, ty]),
            11 if bits % 16 == 0 && self.rng.u8(..6) == 0 => self.apply(ty, &["G_BSWAP"], &[ty]),
            11 => {
                self.apply(ty, &["G_ABS", "G_CTPOP", "G_CTLZ", "G_CTTZ", "G_BITREVERSE", "G_FREEZE"], &[ty])
            }
            12 | 13 => {
                let condition = self.pick(&[1, lanes]);
                let inputs = [self.comparison(condition), self.operand(ty), self.operand(ty)];
                self.define(ty, "G_SELECT", &inputs)
            }
            14 if [16, 32, 64].contains(&bits) => {
                // Integers that a half can hold give no NaN, whose bits would be anyone's choice.
                let small = Ty::S8.with_lanes(lanes);
                let inputs = [(); 2].map(|()| self.apply(ty, &["G_SITOFP", "G_UITOFP"], &[small]));
                let operation =
                    self.pick(&["G_FADD", "G_FSUB", "G_FMUL", "G_FCOPYSIGN", "G_FMAXIMUM", "G_FMINIMUMNUM"]);
                let value = self.define(ty, operation, &inputs);
                let operation =
                    self.pick(&["G_FNEG", "G_FABS", "G_FFLOOR", "G_FCEIL", "G_FRINT", "G_FCANONICALIZE"]);
                self.define(ty, operation, &[value])
            }
            15 => {
                let lane = self.pick(&[1, 8, 16, 32, 64]);
                let from = if ty.bits().is_multiple_of(lane) {
                    Ty::scalar(lane).with_lanes(ty.bits() / lane)
                } else {
                    Ty::scalar(ty.bits())
                };
                if from == ty || from.lanes() > 32 {
                    self.load(ty)
                } else {
                    self.apply(ty, &["G_BITCAST"], &[from])
                }
            }
            16 | 17 if ty.is_vector() => self.rearrangement(ty),
            16 | 17 => {
                let vector = ty.with_lanes(self.pick(&[2, 3, 4]));
                let inputs = [self.operand(vector), self.below(Ty::S32, vector.lanes())];
                self.define(ty, "G_EXTRACT_VECTOR_ELT", &inputs)
            }
            _ if bits == 1 && self.rng.bool() => self.comparison(lanes),
            _ => {
                let last = self.values.last().map_or(Ty::S32, |last| last.1);
                let other = self.any_type();
                let from = self.pick(&[last, other]).with_lanes(lanes);
                match from.bits().cmp(&ty.bits()) {
                    std::cmp::Ordering::Less => self.apply(ty, &["G_ZEXT", "G_SEXT"], &[from]),
                    std::cmp::Ordering::Greater => self.apply(ty, &["G_TRUNC"], &[from]),
                    std::cmp::Ordering::Equal => self.load(ty),
                }
            }
        }
    }

    fn rearrangement(&mut self, ty: Ty) -> Value {
        match self.rng.u8(..3) {
            0 => self.apply(ty, &["G_BUILD_VECTOR"], &vec![ty.element(); ty.lanes() as usize]),
            1 => {
                let inputs = [self.operand(ty), self.operand(ty.element()), self.below(Ty::S32, ty.lanes())];
                self.define(ty, "G_INSERT_VECTOR_ELT", &inputs)
            }
            _ => {
                let from = ty.with_lanes(self.pick(&[2, 3, 4]));
                let (a, b) = (self.operand(from), self.operand(from));
                let mask: Vec<String> =
                    (0..ty.lanes()).map(|_| self.rng.u32(..2 * from.lanes()).to_string()).collect();
                self.define(
                    ty,
                    &format!("G_SHUFFLE_VECTOR %{}, %{}, shufflemask({})", a.0, b.0, mask.join(", ")),
                    &[],
                )
            }
        }
    }
}
