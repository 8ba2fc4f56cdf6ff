//! Runs machine code, or allocated machine IR, quickly and strictly.
//!
//! Each instruction is compiled when it is first met. Its program from the description, with the
//! operands and the mode register put in, becomes a graph of 32-bit words (`lower`, `arithmetic`), which
//! folds as it is built (`graph`). What is left becomes steps on single words and on rows of lanes
//! (`emit`, `execute`). Nothing here knows an opcode.

mod arithmetic;
mod cache;
mod code;
mod emit;
mod error;
mod execute;
mod function;
mod graph;
mod group;
mod lower;
mod memory;
mod registers;
mod rounding;
mod simulator;
mod step;
#[cfg(test)]
mod tests;
mod waits;
mod wave;
mod word;

pub use code::{Code, Fetched, INSTRUCTION_ALIGNMENT, Operand, Operation};
pub use error::{Fault, Halt, Outside, Site};
pub use function::Allocated;
pub use memory::Memory;
pub use registers::Registers;
pub use simulator::{MissingExport, Simulator, exported_register};

use std::fmt;

/// How many instructions a run may take, unless it is told otherwise.
pub const DEFAULT_STEP_LIMIT: u64 = 500_000_000;

/// A work-group to run.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    /// Its place in the grid, for messages.
    pub id: [u32; 3],
    /// How many waves it has.
    pub waves: usize,
    /// Where each starts.
    pub entry: u64,
}

/// An instruction that has run. `Display` gives one line.
#[derive(Clone, Debug)]
pub struct Traced {
    /// The group.
    pub group: [u32; 3],
    /// The wave, within its group.
    pub wave: usize,
    /// The instruction.
    pub site: Site,
    /// Each word that it wrote, with its value for the wave or in each active lane.
    pub written: Vec<(String, Vec<u32>)>,
}

impl fmt::Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.group;
        write!(f, "{x},{y},{z}/{} {}", self.wave, self.site)?;
        self.written.iter().try_for_each(|(name, values)| match &values[..] {
            [first, rest @ ..] if rest.iter().all(|value| value == first) => {
                write!(f, " ; {name} = {first:x}")
            }
            _ => write!(f, " ; {name} = {values:x?}"),
        })
    }
}

/// Some [`Code`], the memory that it works on, and one wave's registers.
pub struct Machine<'a, 't> {
    /// How many instructions may run in all.
    pub step_limit: u64,
    /// Whether using a register before its load has been waited for is a fault. It is on at first.
    pub checks_waits: bool,
    /// What to tell of each instruction.
    pub trace: Option<&'a mut dyn FnMut(&Traced)>,
    steps: u64,
    cache: cache::Cache<'a, 't>,
    core: execute::Core<'t>,
    /// The indices of the words of the execution mask, and of the mode.
    active: [usize; 2],
    mode: usize,
    /// What is running, and the address of the instruction that it ran last.
    group: [u32; 3],
    wave: usize,
    previous: u64,
    /// Kept from group to group for their allocations.
    parked: Vec<group::Parked>,
}

impl<'a, 't> Machine<'a, 't> {
    /// A machine with no LDS or scratch, and a wave whose lanes are all active. `seed` decides all junk.
    pub fn new(
        simulator: &'a mut Simulator<'t>,
        code: &'a dyn Code,
        memory: Memory,
        seed: u64,
    ) -> Machine<'a, 't> {
        let mut registers = Registers::new(simulator.tables, simulator.lanes, seed);
        let mut index = |register, word: usize| {
            let units = registers::units(simulator.tables, register);
            registers.locate(units[word.min(units.len() - 1)]).index as usize
        };
        let (active, mode) =
            ([index(simulator.active, 0), index(simulator.active, 1)], index(simulator.mode, 0));
        let memories = memory::Memories::new(memory);
        let (waits, progress, spaces) = (Default::default(), Default::default(), simulator.spaces.clone());
        let mut machine = Machine {
            step_limit: DEFAULT_STEP_LIMIT,
            checks_waits: true,
            trace: None,
            steps: 0,
            cache: cache::Cache::new(simulator, code),
            core: execute::Core { registers, memories, waits, progress, spaces },
            active,
            mode,
            group: [0; 3],
            wave: 0,
            previous: 0,
            parked: Vec::new(),
        };
        machine.reset_wave();
        machine
    }

    /// Gives each group so many bytes of LDS, and each lane so many of scratch.
    pub fn set_sizes(&mut self, lds: u32, scratch: u32) {
        (self.core.memories.group_bytes, self.core.memories.lane_bytes) = (lds, scratch);
    }

    /// Gives a wave only `count` registers of a file, so that naming another is a fault. Do so before it runs.
    pub fn limit_registers(&mut self, file: u8, count: u16) {
        let most = self.cache.simulator.tables.register_files[file as usize].count;
        self.cache.limits.push((file, count.min(most)));
    }

    /// The registers of the wave that [`Machine::run`] runs, or of the one that ran last.
    pub fn registers(&mut self) -> &mut Registers<'t> {
        &mut self.core.registers
    }

    /// Global memory.
    pub fn memory(&mut self) -> &mut Memory {
        &mut self.core.memories.global
    }

    /// How many instructions have run. A dual issue is one.
    pub fn steps(&self) -> u64 {
        self.steps
    }
}
