//! The state of the generator, and its variables.
//!
//! Every variable is an `alloca` that starts as zero, and no statement reads another's registers. So the
//! text needs no phis, and any statement can be left out. `opt` makes SSA of it for the GPU.

use super::calls::Signature;
use super::ty::{BOOL, Ty, WORD};
use fastrand::Rng;
use std::ops::Range;

/// Writes an instruction, and gives the name of its result.
macro_rules! value {
    ($writer:expr, $($format:tt)*) => {{
        let instruction = format!($($format)*);
        $writer.define(&instruction)
    }};
}

/// Writes a line.
macro_rules! put {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.lines.push(line)
    }};
}
pub(super) use {put, value};

/// How far a value may differ between lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// It never does, as an `inreg` argument needs.
    Never,
    /// It is made of variables that are meant to be uniform.
    Seldom,
    Freely,
}

#[derive(Clone)]
pub struct Variable {
    pub slot: String,
    pub ty: Ty,
    pub spread: Spread,
    /// How many divergent branches enclose its declaration. A write under more makes it divergent.
    pub divergence: u32,
}

/// Where `continue` and `break` go.
#[derive(Clone)]
pub struct Loop {
    pub targets: [String; 2],
    /// How far the conditions of those jumps may differ.
    pub spread: Spread,
}

/// What is known within one function.
#[derive(Default)]
pub struct Scope {
    /// The line that collects the `alloca`s.
    pub entry: usize,
    /// Its arguments that are numbers.
    pub arguments: Vec<(Ty, String, Spread)>,
    pub variables: Vec<Variable>,
    /// Private arrays: the address, the element and the length.
    pub arrays: Vec<(String, Ty, u32)>,
    pub loops: Vec<Loop>,
    pub nesting: u32,
    pub divergence: u32,
    /// The result, unless it is a kernel.
    pub result: Option<Ty>,
    /// Whether some lanes may have ended, and would miss a barrier.
    pub may_have_left: bool,
}

pub struct Writer {
    pub rng: Rng,
    /// The kernel's name, with which those of its functions and LDS variables start.
    pub name: String,
    pub lines: Vec<String>,
    /// The lines of each statement that can be left out.
    pub statements: Vec<Range<usize>>,
    /// The few types that this kernel favours, so that its values meet.
    pub palette: Vec<Ty>,
    /// Of 100 free choices, how many are uniform.
    pub uniform_share: u8,
    /// The functions that can be called: each signature with the names that have it.
    pub functions: Vec<(Signature, Vec<String>)>,
    pub scope: Scope,
    names: u32,
}

impl Writer {
    pub fn new(seed: u64) -> Writer {
        let mut rng = Rng::with_seed(seed);
        let mut palette = vec![BOOL, WORD];
        palette.extend((0..rng.u8(1..=4)).map(|_| Ty::random(&mut rng)));
        Writer {
            uniform_share: rng.u8(15..80),
            rng,
            name: format!("k{seed}"),
            lines: Vec::new(),
            statements: Vec::new(),
            palette,
            functions: Vec::new(),
            scope: Scope::default(),
            names: 0,
        }
    }

    pub fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn define(&mut self, instruction: &str) -> String {
        let name = self.fresh("%v");
        put!(self, "  {name} = {instruction}");
        name
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn any_type(&mut self) -> Ty {
        match self.chance(90) {
            true => self.palette[self.rng.usize(..self.palette.len())],
            false => Ty::random(&mut self.rng),
        }
    }

    /// A type of `lanes` lanes, whose element passes `test`.
    pub fn type_where(&mut self, lanes: u32, test: impl Fn(Ty) -> bool) -> Ty {
        loop {
            let element = self.any_type().element();
            if test(element) && (lanes == 1 || element.suits_vectors()) {
                return element.times(lanes);
            }
        }
    }

    pub fn any_spread(&mut self) -> Spread {
        if self.chance(self.uniform_share) { Spread::Seldom } else { Spread::Freely }
    }

    /// Marks what `write` writes as a statement.
    pub fn optional(&mut self, write: impl FnOnce(&mut Writer)) {
        let start = self.lines.len();
        write(self);
        self.statements.push(start..self.lines.len());
    }

    /// Room on the stack for a `ty`.
    pub fn slot(&mut self, ty: &str) -> String {
        let slot = self.fresh("%s");
        self.lines[self.scope.entry] += &format!(
            "\n  {slot} = alloca {ty}, addrspace(5)\n  store {ty} zeroinitializer, ptr addrspace(5) {slot}"
        );
        slot
    }

    /// A variable that statements neither read nor write.
    pub fn hidden_variable(&mut self, ty: Ty, spread: Spread) -> Variable {
        Variable { slot: self.slot(&ty.to_string()), ty, spread, divergence: self.scope.divergence }
    }

    pub fn declare(&mut self, ty: Ty, spread: Spread) -> Variable {
        let variable = self.hidden_variable(ty, spread);
        self.optional(|writer| {
            let first = writer.input(ty, spread);
            writer.write(&variable, &first);
        });
        self.scope.variables.push(variable.clone());
        variable
    }

    pub fn read(&mut self, variable: &Variable) -> String {
        value!(self, "load {}, ptr addrspace(5) {}", variable.ty, variable.slot)
    }

    pub fn write(&mut self, variable: &Variable, value: &str) {
        put!(self, "  store {} {value}, ptr addrspace(5) {}", variable.ty, variable.slot);
    }

    /// Makes the function's result depend on every bit of `value`.
    pub fn observe(&mut self, ty: Ty, value: &str) {
        let bits = self.bits_of(ty, value);
        let whole = self.cast("bitcast", ty.with_ints(ty.bits), &bits, Ty::int(ty.size()));
        let words = ty.size().div_ceil(32);
        let padded = self.resize("zext", Ty::int(ty.size()), &whole, Ty::int(32 * words));
        let vector = self.cast("bitcast", Ty::int(32 * words), &padded, WORD.times(words));
        let mut hash = value!(self, "load i32, ptr addrspace(5) %hash");
        for index in 0..words {
            let word = self.lane_of(WORD.times(words), &vector, &index.to_string());
            let scaled = value!(self, "mul i32 {hash}, 1000003");
            hash = value!(self, "add i32 {scaled}, {word}");
        }
        put!(self, "  store i32 {hash}, ptr addrspace(5) %hash");
    }

    pub fn observe_variable(&mut self, variable: &Variable) {
        self.optional(|writer| {
            let value = writer.read(variable);
            writer.observe(variable.ty, &value);
        });
    }
}
