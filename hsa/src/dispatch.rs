//! Runs a grid of groups, one after another.

use crate::arguments::{Argument, Segment, put};
use crate::chip::{Chip, Facts, identify};
use crate::descriptor::Descriptor;
use crate::error::{Error, LoadError, within};
use crate::image::CodeObject;
use crate::launch::{Launch, Pointers, places};
use crate::metadata::Kernel;
use crate::text::Text;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use tinsel_sim::machine::{DEFAULT_STEP_LIMIT, Group, INSTRUCTION_ALIGNMENT, Machine, Memory, Traced};
use tinsel_tables::{ChipId, Tables};

const MAX_GROUP_SIZE: u32 = 1024;

/// The most scratch that a lane may have. No chip gives more.
const MAX_SCRATCH_BYTES: u32 = 2 << 20;

/// What to run, and how much of it.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The kernel's name.
    pub kernel: String,
    /// How many groups there are along each axis.
    pub groups: [u32; 3],
    /// How many work-items a group has along each axis.
    pub group_size: [u32; 3],
    /// The bytes of LDS that follow the kernel's own, for an array that it declares without a size.
    pub dynamic_lds: u32,
    /// The bytes of scratch that each lane gets on top, if the kernel cannot tell how much stack it needs.
    pub dynamic_stack: u32,
    /// How many instructions may run, in all waves together.
    pub step_limit: u64,
    /// Decides the junk in what has not been written.
    pub seed: u64,
}

impl Dispatch {
    /// The default of [`Dispatch::dynamic_stack`].
    pub const DYNAMIC_STACK: u32 = 64 << 10;

    /// A dispatch with the default limits.
    pub fn new(kernel: impl Into<String>, groups: [u32; 3], group_size: [u32; 3]) -> Dispatch {
        let (dynamic_stack, step_limit) = (Dispatch::DYNAMIC_STACK, DEFAULT_STEP_LIMIT);
        Dispatch {
            kernel: kernel.into(),
            groups,
            group_size,
            dynamic_lds: 0,
            dynamic_stack,
            step_limit,
            seed: 0,
        }
    }

    pub(crate) fn dimensions(&self) -> u16 {
        (1..3).rfind(|&axis| self.groups[axis] > 1 || self.group_size[axis] > 1).unwrap_or(0) as u16 + 1
    }

    /// Checks the sizes, and gives the number of waves.
    fn waves(&self, kernel: &Kernel, facts: &Facts) -> Result<u64, Error> {
        let volume = |size: [u32; 3]| size.map(u128::from).iter().product::<u128>();
        if volume(self.groups) == 0 || volume(self.group_size) == 0 {
            return Err(Error::Empty);
        }
        if let Some(required) = kernel.required_group_size.filter(|&required| required != self.group_size) {
            return Err(Error::GroupSize(required));
        }
        let most = kernel.max_group_size.unwrap_or(MAX_GROUP_SIZE).min(MAX_GROUP_SIZE);
        let items = within("the work-items in a group of this kernel", volume(self.group_size), most)?;
        for axis in 0..3 {
            within(
                "the work-items along an axis",
                u64::from(self.groups[axis]) * u64::from(self.group_size[axis]),
                u32::MAX,
            )?;
            if axis > 0 && facts.has_group_ids_in_ttmps {
                within("the groups along Y or Z", self.groups[axis], 1u32 << 16)?;
            }
        }
        let waves = volume(self.groups) * u128::from(items.div_ceil(facts.lanes.into()));
        within("the steps, at only one for each wave,", waves, self.step_limit)
    }

    /// The kernel dispatch packet of HSA.
    fn packet(&self, scratch: u32, lds: u32, descriptor: u64, arguments: u64) -> Vec<u8> {
        const KERNEL_DISPATCH: u16 = 2;
        let [x, y, z] = self.group_size.map(|size| size as u16);
        let grid = (0..3).map(|axis| self.groups[axis] * self.group_size[axis]);
        let mut packet: Vec<u8> =
            [KERNEL_DISPATCH, self.dimensions(), x, y, z, 0].map(u16::to_le_bytes).concat();
        packet.extend(grid.chain([scratch, lds]).flat_map(u32::to_le_bytes));
        packet.extend([descriptor, arguments, 0, 0].map(u64::to_le_bytes).concat());
        packet
    }
}

/// AMD's queue, of which code reads only where the apertures are.
fn queue(facts: &Facts) -> Vec<u8> {
    let mut queue = vec![0; 256];
    queue[0x40..0x48]
        .copy_from_slice(&[facts.shared_base, facts.private_base].map(u32::to_le_bytes).concat());
    queue
}

/// What a dispatch took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// How many instructions ran, each for a whole wave.
    pub instructions: u64,
    /// How many waves there were.
    pub waves: u64,
    /// How many lanes a wave has.
    pub lanes: u32,
}

/// Runs kernels. It keeps what it works out for each chip, so reuse it.
pub struct Runner<'t> {
    tables: &'t Tables,
    /// By chip, and by whether waves have 32 lanes.
    chips: HashMap<(ChipId, bool), Chip<'t>>,
}

impl<'t> Runner<'t> {
    /// A runner for the chips of a description.
    pub fn new(tables: &'t Tables) -> Runner<'t> {
        Runner { tables, chips: HashMap::new() }
    }

    /// Runs a kernel of `object` with one argument for each explicit parameter. The buffers among them
    /// are changed in place, also by a run that is stopped.
    pub fn run(
        &mut self,
        object: &CodeObject,
        dispatch: &Dispatch,
        arguments: &mut [Argument],
    ) -> Result<Outcome, Error> {
        self.run_traced(object, dispatch, arguments, None)
    }

    /// The same, and tells `trace` of each instruction.
    pub fn run_traced(
        &mut self,
        object: &CodeObject,
        dispatch: &Dispatch,
        arguments: &mut [Argument],
        trace: Option<&mut dyn FnMut(&Traced)>,
    ) -> Result<Outcome, Error> {
        let chip = identify(self.tables, object)?;
        let kernel =
            object.kernels().iter().find(|kernel| kernel.name == dispatch.kernel).ok_or_else(|| {
                let known = object.kernels().iter().map(|kernel| kernel.name.clone()).collect();
                Error::UnknownKernel { name: dispatch.kernel.clone(), known }
            })?;
        let descriptor = Descriptor::of(object, kernel)?;
        let entry = descriptor.entry();
        if !object.executable.contains(&(entry as usize)) || !entry.is_multiple_of(INSTRUCTION_ALIGNMENT) {
            return Err(LoadError::Damaged("a kernel's entry is at no instruction").into());
        }
        let Chip { facts, codec, simulator } = match self.chips.entry((chip, descriptor.is_wave32())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Chip::new(self.tables, chip, descriptor.is_wave32())?),
        };
        descriptor.check(facts)?;
        let waves = dispatch.waves(kernel, facts)?;
        let stack = if descriptor.has_dynamic_stack() { dispatch.dynamic_stack } else { 0 };
        let scratch = (u64::from(descriptor.scratch_bytes()) + u64::from(stack)).next_multiple_of(4);
        let scratch = within("the bytes of a lane's scratch", scratch, MAX_SCRATCH_BYTES)? as u32;

        let mut memory = Memory::new(dispatch.seed);
        let base = memory.next_address();
        let image = object.placed_at(base);
        let text = Text { object, codec, base, bytes: image[object.executable.clone()].to_vec() };
        memory.add("the code object", image, object.writable.clone());
        let queue = memory.add("the queue", queue(facts), 0..0);
        let mut segment = Segment::new(kernel, &descriptor, facts, dispatch, arguments, queue)?;
        let mut addresses = Vec::new();
        for (index, bytes) in buffers_of(arguments) {
            let address = memory.add(format!("argument {}", index + 1), std::mem::take(bytes), 0..usize::MAX);
            put(&mut segment.bytes, &segment.explicit[index], &address.to_le_bytes());
            addresses.push(address);
        }
        let segment_address = memory.add("the kernel's arguments", segment.bytes.clone(), 0..0);
        let packet = dispatch.packet(scratch, segment.lds_bytes, base + descriptor.address, segment_address);
        let pointers = Pointers {
            packet: memory.add("the dispatch packet", packet, 0..0),
            queue,
            arguments: segment_address,
        };
        let launch = Launch::new(&descriptor, facts, dispatch.group_size, &pointers, &segment.bytes, scratch);

        let mut machine = Machine::new(simulator, &text, memory, dispatch.seed);
        machine.step_limit = dispatch.step_limit;
        machine.trace = trace.map(|trace| trace as _);
        machine.set_sizes(segment.lds_bytes, if descriptor.has_scratch() { scratch } else { 0 });
        launch.limit_registers(&mut machine);
        let ran = places(dispatch.groups).try_for_each(|id| {
            let group = Group { id, waves: launch.waves(), entry: base + entry };
            machine.run_group(group, |wave, registers| launch.start(id, wave, registers))
        });
        for ((_, bytes), address) in buffers_of(arguments).zip(addresses) {
            *bytes = machine.memory().take(address).unwrap_or_default();
        }
        ran?;
        Ok(Outcome { instructions: machine.steps(), waves, lanes: facts.lanes })
    }
}

/// Each buffer, with its index.
fn buffers_of(arguments: &mut [Argument]) -> impl Iterator<Item = (usize, &mut Vec<u8>)> {
    arguments.iter_mut().enumerate().filter_map(|(index, argument)| match argument {
        Argument::Buffer(bytes) => Some((index, bytes)),
        _ => None,
    })
}
