//! A kernel's arguments, and the segment of memory that holds them.

use crate::chip::Facts;
use crate::descriptor::Descriptor;
use crate::dispatch::Dispatch;
use crate::error::{Error, within};
use crate::metadata::{Kernel, Parameter};

/// The most that the buffers of one dispatch may hold together.
pub const MAX_BUFFER_BYTES: u64 = 1 << 32;

/// The most that a kernel's arguments may take, and how many there may be.
const MAX_SEGMENT_BYTES: u32 = 1 << 20;
const MAX_ARGUMENTS: u32 = 4096;

/// Compilers widen loads of arguments, up to the widest scalar load.
const SEGMENT_PADDING: usize = 64;

/// Code assumes that LDS is aligned for its widest access, whatever the metadata says.
const LDS_ALIGNMENT: u32 = 16;

/// What a kernel is given for one of its explicit parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A pointer to these bytes. Afterwards they are as the kernel left them.
    Buffer(Vec<u8>),
    /// A pointer to so many bytes of LDS.
    Local(u32),
    /// These bytes, lowest first.
    Value(Vec<u8>),
}

impl Argument {
    /// The bytes of a buffer or a value.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Argument::Buffer(bytes) | Argument::Value(bytes) => bytes,
            Argument::Local(_) => &[],
        }
    }

    fn size(&self) -> usize {
        match self {
            Argument::Buffer(_) => 8,
            Argument::Local(_) => 4,
            Argument::Value(bytes) => bytes.len(),
        }
    }

    fn describe(&self) -> String {
        match self {
            Argument::Buffer(_) => "a buffer".into(),
            Argument::Local(_) => "local memory".into(),
            Argument::Value(bytes) => value_of(bytes.len()),
        }
    }

    /// A number may stand for a pointer to global memory, such as null, and a buffer for an address.
    fn suits(&self, parameter: &Parameter) -> bool {
        self.size() == parameter.size as usize && matches!(self, Argument::Local(_)) == parameter.is_local()
    }
}

fn value_of(bytes: usize) -> String {
    format!("a value of {bytes} byte{}", if bytes == 1 { "" } else { "s" })
}

fn describe(parameter: &Parameter) -> String {
    let what = match () {
        _ if parameter.is_buffer() => "a buffer".into(),
        _ if parameter.is_local() => "local memory".into(),
        _ => value_of(parameter.size as usize),
    };
    parameter.name.as_ref().map_or(what.clone(), |name| format!("{what} for `{name}`"))
}

/// The parameters of a kernel without metadata: each argument at its natural alignment.
fn assumed(arguments: &[Argument]) -> Vec<Parameter> {
    let mut end = 0u32;
    let parameter = |argument: &Argument| {
        let size = argument.size().min(MAX_SEGMENT_BYTES as usize + 1) as u32;
        let offset = end.next_multiple_of(size.next_power_of_two().min(8));
        end = (offset + size).min(MAX_SEGMENT_BYTES);
        Parameter { offset, size, ..Parameter::default() }
    };
    arguments.iter().map(parameter).collect()
}

/// The memory that a kernel reads its arguments from, but for the addresses of buffers.
pub(crate) struct Segment {
    pub bytes: Vec<u8>,
    /// The parameter for each argument.
    pub explicit: Vec<Parameter>,
    /// How much LDS a group needs.
    pub lds_bytes: u32,
}

impl Segment {
    /// Checks `arguments` and lays them out. The queue is at `queue`.
    pub fn new(
        kernel: &Kernel,
        descriptor: &Descriptor,
        facts: &Facts,
        dispatch: &Dispatch,
        arguments: &[Argument],
        queue: u64,
    ) -> Result<Segment, Error> {
        within("the number of arguments", arguments.len() as u64, MAX_ARGUMENTS)?;
        let total: u128 = arguments.iter().map(|argument| argument.bytes().len() as u128).sum();
        within("the bytes of all buffers", total, MAX_BUFFER_BYTES)?;
        let parameters = if kernel.is_bare { assumed(arguments) } else { kernel.parameters.clone() };
        let ends = parameters.iter().map(|parameter| u64::from(parameter.offset) + u64::from(parameter.size));
        let filled = ends.clone().max().unwrap_or(0);
        if kernel.is_bare && filled.next_multiple_of(8) < descriptor.argument_bytes().into() {
            return Err(Error::ArgumentBytes { wanted: descriptor.argument_bytes(), given: filled });
        }
        let needed =
            ends.chain([descriptor.argument_bytes().into(), descriptor.preloaded().end as u64]).max();
        let size = within("the bytes of the arguments", needed.unwrap_or(0), MAX_SEGMENT_BYTES)? as usize;
        let (hidden, explicit): (Vec<_>, Vec<_>) = parameters.into_iter().partition(Parameter::is_hidden);
        if explicit.len() != arguments.len() {
            return Err(Error::ArgumentCount {
                wanted: explicit.iter().map(describe).collect(),
                given: arguments.len(),
            });
        }
        let mut bytes = vec![0; size.next_multiple_of(SEGMENT_PADDING)];
        let mut lds = u64::from(descriptor.lds_bytes()) + u64::from(dispatch.dynamic_lds);
        for (position, (parameter, argument)) in (1..).zip(explicit.iter().zip(arguments)) {
            if !kernel.is_bare && !argument.suits(parameter) {
                return Err(Error::Argument {
                    position,
                    wanted: describe(parameter),
                    given: argument.describe(),
                });
            }
            match argument {
                Argument::Buffer(_) => {}
                Argument::Value(value) => put(&mut bytes, parameter, value),
                Argument::Local(size) => {
                    lds = lds
                        .next_multiple_of(parameter.pointee_alignment.unwrap_or(1).max(LDS_ALIGNMENT).into());
                    put(&mut bytes, parameter, &lds.to_le_bytes());
                    lds += u64::from(*size);
                }
            }
        }
        let lds_bytes = within("the bytes of a group's LDS", lds, facts.lds_bytes)? as u32;
        for parameter in &hidden {
            let axis = |name: &str| {
                ["x", "y", "z"].iter().position(|&axis| parameter.kind.strip_prefix(name) == Some(axis))
            };
            let value: u64 = match parameter.kind.as_str() {
                _ if let Some(axis) = axis("hidden_block_count_") => dispatch.groups[axis].into(),
                _ if let Some(axis) = axis("hidden_group_size_") => dispatch.group_size[axis].into(),
                "hidden_grid_dims" => dispatch.dimensions().into(),
                "hidden_dynamic_lds_size" => (lds_bytes - descriptor.lds_bytes()).into(),
                "hidden_shared_base" => facts.shared_base.into(),
                "hidden_private_base" => facts.private_base.into(),
                "hidden_queue_ptr" => queue,
                // Offsets and remainders are 0. So are the pointers to the host's services, which fault if used.
                _ => 0,
            };
            put(&mut bytes, parameter, &value.to_le_bytes());
        }
        Ok(Segment { bytes, explicit, lds_bytes })
    }
}

/// Writes as much of `value` as `parameter` holds.
pub(crate) fn put(segment: &mut [u8], parameter: &Parameter, value: &[u8]) {
    let size = value.len().min(parameter.size as usize);
    segment[parameter.offset as usize..][..size].copy_from_slice(&value[..size]);
}
