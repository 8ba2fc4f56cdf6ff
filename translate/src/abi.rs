//! What a target tells the translator in Rust: how values cross calls, and where things lie.

use crate::Builder;
use smallvec::SmallVec;
use tinsel_ir::{Attachments, Attributes, Function, Global, Layout};
use tinsel_mir::{Operand, Reg};
use tinsel_tables::{Opcode, Ty};

/// The outcome of building something, or why it cannot be built. The translator adds the place.
pub type Built<T = ()> = Result<T, String>;

/// A few registers.
pub type Regs = SmallVec<[Reg; 4]>;

/// A number, pointer or vector within a value. Each has a register of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// Its type, which tells integers from floats.
    pub ty: Ty,
    /// Where it starts when the whole is in memory, in bytes.
    pub offset: u64,
}

/// A parameter, an argument or a result.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// Its parts.
    pub leaves: SmallVec<[Leaf; 1]>,
    /// `inreg`.
    pub in_register: bool,
    /// `G_ZEXT` for `zeroext`, and `G_SEXT` for `signext`.
    pub extension: Option<Opcode>,
    /// What a `byval` pointer points to. The callee gets a copy.
    pub by_value: Option<Layout>,
}

/// What a function takes and gives.
#[derive(Clone, Debug, Default)]
pub struct Signature<'m> {
    /// The calling convention, as IR writes it.
    pub convention: &'m str,
    /// The parameters. Further arguments lie in memory, and a last parameter then points to them.
    pub parameters: Vec<Slot>,
    /// The result.
    pub result: Slot,
}

/// A call of anything but an intrinsic.
pub struct Call<'c> {
    /// How values are passed.
    pub signature: Signature<'c>,
    /// The leaves of all arguments.
    pub arguments: &'c [Reg],
    /// The callee's address.
    pub address: Reg,
    /// The callee, unless it is computed.
    pub callee: Option<&'c Function<'c>>,
    /// The attributes of the call itself.
    pub attributes: Attributes<'c>,
}

/// An `atomicrmw` or a `cmpxchg`.
#[derive(Clone, Copy)]
pub struct Atomic<'c> {
    /// Its generic instruction.
    pub opcode: Opcode,
    /// The type of its value.
    pub ty: Ty,
    /// The address space of its pointer.
    pub address_space: u32,
    /// The name of its scope. The system's is empty.
    pub scope: &'c str,
    /// Its metadata.
    pub metadata: &'c Attachments<'c>,
    /// Whether it comes from an intrinsic, which asks for the instruction on any memory.
    pub is_demanded: bool,
}

/// How an atomic is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// With its own instruction.
    Native,
    /// With a loop around a compare-and-swap.
    Loop,
    /// With a load and a store, in memory that no other thread sees.
    Plain,
}

/// A target's side of translating one function.
pub trait Abi {
    /// Starts the function, and gives the leaves of all its parameters.
    fn enter(&mut self, builder: &mut Builder, signature: &Signature) -> Built<Regs>;

    /// Ends a block by returning `values`.
    fn leave(&mut self, builder: &mut Builder, signature: &Signature, values: &[Reg]) -> Built;

    /// Makes a call, and gives the leaves of its result.
    fn call(&mut self, builder: &mut Builder, call: &Call) -> Built<Regs>;

    /// The address of `global`, of type `ty`, if it is the target that places it.
    fn address_of(&mut self, builder: &mut Builder, global: &Global, ty: Ty) -> Built<Option<Reg>>;

    /// How `atomic` is done.
    fn way_of(&self, atomic: &Atomic) -> Way;

    /// The instruction that says whether `atomic`'s pointer leads to memory in which it must be [`Way::Plain`],
    /// and that memory's address space.
    fn exception_to(&self, atomic: &Atomic) -> Option<(Opcode, u32)>;

    /// For an intrinsic that has no opcode: its name without types, if the target knows it, and whether it touches
    /// memory. The target turns those `inputs` that must be immediates into such.
    fn open_intrinsic<'n>(
        &self,
        builder: &Builder,
        name: &'n str,
        inputs: &mut [Operand],
    ) -> Option<(&'n str, bool)>;
}
