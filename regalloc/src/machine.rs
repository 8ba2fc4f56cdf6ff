//! What the allocator asks of a target.

use crate::Mask;
use bitflags::bitflags;
use tinsel_mir::{Function, InstId, Point, Reg};
use tinsel_tables::{Opcode, OpcodeKind, Tables, Traits};

bitflags! {
    /// What the allocator must know about an instruction that its operands do not show.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Facts: u16 {
        /// It overwrites the registers of [`Machine::clobbers`].
        const CALL = 1 << 0;
        /// It writes lanes that are off. Where some may be, its results get registers that nothing else ever has.
        const ALL_LANES = 1 << 1;
        /// Its results get such registers wherever it is.
        const EXCLUSIVE = 1 << 2;
        /// It is shorter if its lane mask goes to a named register.
        const PREFERS_EXTRA = 1 << 3;
        /// It ends a block, and switches lanes off.
        const NARROWS = 1 << 4;
        /// It only moves its first input to its result, which is one word. If that is a number, it can be made anew anywhere.
        const MOVE = 1 << 5;
        /// Its results come late, and whatever took the register of one that nothing reads would have to wait for it.
        const SLOW = 1 << 6;
        /// It may run again along with those of its kind just before it, so it had better overwrite none of their inputs.
        const REPLAYED = 1 << 7;
        /// Its signature has a tie or an early write.
        const CONSTRAINED = 1 << 8;
        /// It may only put words together or take them apart.
        const PSEUDO = 1 << 9;
        /// It ends a block.
        const TERMINATOR = 1 << 10;
        /// It runs with more lanes on than its block, so its results have values in lanes that are off elsewhere.
        const STRICT = 1 << 11;
    }
}

impl Facts {
    /// Those that any description states of `opcode`.
    pub fn stated(tables: &Tables, opcode: Opcode) -> Facts {
        let (mut facts, declared) = (Facts::empty(), &tables.signature(opcode).operands);
        facts.set(Facts::CONSTRAINED, declared.iter().any(|it| it.early_clobber || it.tied_to.is_some()));
        facts.set(Facts::PSEUDO, tables[opcode].kind == OpcodeKind::Pseudo);
        facts.set(Facts::TERMINATOR, tables[opcode].traits.contains(Traits::TERMINATOR));
        facts
    }
}

/// Where some words of a value are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the registers of the file, from this one.
    Register(usize),
    /// In the file's spill area, from this word.
    Slot(usize),
    /// Nowhere: it is this number.
    Constant(i64),
}

/// A target, for one function. Files go by the description's numbers.
pub trait Machine {
    /// The files to allocate, in the order in which that is done.
    fn files(&self) -> Vec<u8>;

    /// The registers of `file` that values may have.
    fn usable(&self, file: u8) -> Mask;

    /// Those that are better left alone, because the function would have to save them.
    fn costly(&self, file: u8) -> Mask;

    /// It is asked once for each instruction but phis, block by block and in order. They include the [stated](Facts::stated) ones.
    fn facts(&mut self, function: &Function, inst: InstId) -> Facts;

    /// The values that are read in lanes which are off, and so may not be spilled.
    fn pinned(&self) -> &[Reg];

    /// The registers of `file` that a call overwrites.
    fn clobbers(&self, function: &Function, call: InstId, file: u8) -> Mask;

    /// Whether `inst`, which leads its block, switches on the lanes that come to that block.
    fn rejoins(&self, function: &Function, inst: InstId) -> bool;

    /// Whether `inst` may change which lanes are on.
    fn switches_lanes(&self, function: &Function, inst: InstId) -> bool;

    /// How many of the first slots of `file` a reload need not wait for.
    fn quick_slots(&self, file: u8) -> usize;

    /// Turns `inst` into an instruction with the same operands and no ties, if there is one.
    fn untie(&self, function: &mut Function, inst: InstId) -> bool;

    /// How many registers of `file` the target wants for itself in all lanes, given what earlier files have spilled.
    fn carriers_wanted(&self, file: u8) -> usize;

    /// Tells it which it got, which others hold values in lanes that are off, which are taken at any time if it has values, and how many
    /// words of `file` are spilled.
    fn allocated(&mut self, file: u8, carriers: Mask, exclusive: Mask, used: Mask, slots: usize);

    /// Moves `width` words of `file` between registers and a slot, or one constant to a register.
    fn transfer(
        &mut self,
        function: &mut Function,
        at: Point,
        file: u8,
        to: Place,
        from: Place,
        width: usize,
    );

    /// Warns it, before any file is allocated, that [`Machine::switch_all_lanes`] will be called.
    fn expect_all_lanes(&mut self);

    /// Switches all lanes on, or goes back to those that were. It changes no flag.
    fn switch_all_lanes(&self, function: &mut Function, at: Point, is_on: bool);

    /// How many neighbours one live-in of a block may stand for: from 1 to 63. They need not be a tuple of any class.
    fn longest_live_in(&self) -> usize;

    /// Lets a terminator stand before other instructions, since moves may now follow it.
    fn loosen(&self, function: &mut Function, terminator: InstId);
}
