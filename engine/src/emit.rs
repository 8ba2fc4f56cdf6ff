//! What a driver needs from a target to make a file of its finished functions.

use crate::{Context, PassResult};
use tinsel_tables::Subtarget;

/// What a compilation writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileType {
    /// Machine IR.
    #[default]
    Mir,
    /// Assembly.
    Assembly,
    /// Assembly with the bytes of each instruction in a comment.
    AssemblyWithEncodings,
    /// A relocatable object.
    Object,
    /// A linked object, which a runtime can load.
    CodeObject,
}

/// The file that an [`Emitter`] is to make.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    /// Its kind, which is not MIR.
    pub file_type: FileType,
    /// The target triple.
    pub triple: &'a str,
    /// The features that are switched for all functions, such as `+xnack`.
    pub features: &'a str,
    /// The IR, for its symbols and data.
    pub module: Option<&'a tinsel_ir::Module<'a>>,
    /// The chips of the functions. There is at least one.
    pub subtargets: &'a [Subtarget],
    /// For each function, its place in `subtargets`.
    pub choices: &'a [usize],
}

/// What a function takes of the chip, with all that it calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resources {
    /// The function.
    pub name: String,
    /// The scalar registers of a wave, with those that the hardware keeps above the numbered ones.
    pub scalar_registers: usize,
    /// The vector registers of a wave, without accumulators.
    pub vector_registers: usize,
    /// The vector registers that are for matrix instructions.
    pub accumulators: usize,
    /// How many times its own code saves a scalar register.
    pub spilled_scalars: usize,
    /// The same for vector registers.
    pub spilled_vectors: usize,
    /// For a kernel or shader, how many waves one SIMD can hold.
    pub occupancy: Option<usize>,
    /// The LDS of a group, without what a dispatch adds.
    pub lds_bytes: u64,
    /// The stack of a lane.
    pub scratch_bytes: u64,
    /// Whether the stack may grow past that.
    pub has_dynamic_stack: bool,
    /// The size of its own code.
    pub code_bytes: usize,
}

/// Why finished functions make no file.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct EmitError {
    /// The cause.
    pub message: String,
    /// The line and column of the symbol that it is about, if there is one.
    pub place: Option<(u32, u32)>,
}

/// Collects functions, from any threads and in any order, and makes one file of them.
pub trait Emitter: Sync {
    /// Encodes function number `index`, which has been through all passes.
    fn add(&self, index: usize, cx: &mut Context<'_>) -> PassResult;

    /// The file, and what each function in it needs.
    fn finish(self: Box<Self>) -> Result<(Vec<u8>, Vec<Resources>), EmitError>;
}
