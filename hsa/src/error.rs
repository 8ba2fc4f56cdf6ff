//! Why an object cannot be loaded, or a kernel run.

use tinsel_sim::machine::{Halt, MissingExport};

/// What is wrong with a code object.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum LoadError {
    /// It is something else.
    #[error("this is no ELF file; `llc -filetype=obj` writes a code object")]
    NotElf,
    /// It is cut short, or its tables are broken.
    #[error("the ELF file is truncated or damaged: {0}")]
    Elf(#[from] object::Error),
    /// It is for another processor or runtime.
    #[error("this is no AMDGPU code object for HSA: compile for the triple `amdgcn-amd-amdhsa`")]
    OtherTarget,
    /// Its version is too old or too new.
    #[error("the code object has version {0}, but only 4, 5 and 6 can be loaded")]
    Version(u32),
    /// Its parts do not fit together.
    #[error("the code object is damaged: {0}")]
    Damaged(&'static str),
    /// It is past [`MAX_IMAGE_BYTES`](crate::MAX_IMAGE_BYTES).
    #[error("the code object needs more than the limit of {} bytes of memory", crate::MAX_IMAGE_BYTES)]
    TooLarge,
    /// It uses what it does not define.
    #[error("`{0}` is not defined: link the object that has it, with `ld.lld -shared`")]
    Undefined(String),
    /// It has a relocation that only a linker knows.
    #[error("relocations of type {0} cannot be applied: link the object with `ld.lld -shared`")]
    Relocation(u32),
    /// Its note is not the metadata of kernels.
    #[error("the code object's metadata cannot be read: {0}")]
    Metadata(#[from] rmp_serde::decode::Error),
}

/// Why a dispatch did not run to its end.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Error {
    /// The object is bad.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The description has no chip with the object's number.
    #[error("the code object is for an unknown chip, {name}; the chips are {known}")]
    UnknownChip { name: String, known: String },
    /// The description is not one that can run code.
    #[error(transparent)]
    Description(#[from] MissingExport),
    /// The object has no such kernel.
    #[error("there is no kernel `{name}`; {}", if known.is_empty() { "the object has none".into() } else { format!("the kernels are {}", known.join(", ")) })]
    UnknownKernel { name: String, known: Vec<String> },
    /// The kernel's descriptor asks for what cannot be given.
    #[error("the kernel's descriptor {0}")]
    Descriptor(&'static str),
    /// There are too few or too many arguments.
    #[error("the kernel takes {} argument{}{}, not {given}", wanted.len(), if wanted.len() == 1 { "" } else { "s" }, if wanted.is_empty() { String::new() } else { format!(" ({})", wanted.join(", ")) })]
    ArgumentCount { wanted: Vec<String>, given: usize },
    /// The arguments of a kernel without metadata end before its descriptor says.
    #[error("the kernel takes {wanted} bytes of arguments, not {given}")]
    ArgumentBytes { wanted: u32, given: u64 },
    /// An argument is of the wrong kind or size. The first has the position 1.
    #[error("argument {position} must be {wanted}, not {given}")]
    Argument { position: usize, wanted: String, given: String },
    /// The grid or a group has no work-items.
    #[error("the number of groups and their size must be at least 1 along each axis")]
    Empty,
    /// The kernel was compiled for groups of another size.
    #[error("the kernel requires a group size of {},{},{}", .0[0], .0[1], .0[2])]
    GroupSize([u32; 3]),
    /// Something is past a limit of the kernel, the chip or the simulator.
    #[error("{what} would be {size}, which is past the limit of {limit}")]
    TooLarge { what: &'static str, size: u128, limit: u64 },
    /// The kernel ran, and was stopped.
    #[error(transparent)]
    Halt(#[from] Box<Halt>),
}

/// `size`, unless it is past `limit`.
pub(crate) fn within(what: &'static str, size: impl Into<u128>, limit: impl Into<u64>) -> Result<u64, Error> {
    let (size, limit) = (size.into(), limit.into());
    if size <= limit.into() { Ok(size as u64) } else { Err(Error::TooLarge { what, size, limit }) }
}
