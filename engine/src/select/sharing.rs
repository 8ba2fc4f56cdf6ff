//! Builds once what several instructions of a block need, just before the first of them: uniform constants, and the
//! steps of operand patterns.
//!
//! The selector comes to the first reader last, so what is shared moves up from reader to reader.

use crate::Context;
use rustc_hash::FxHashMap;
use tinsel_mir::{InstId, Operand, Point, Reg, RegFlags};
use tinsel_tables::{BankId, InstFlags, Opcode, Traits, Ty};

/// How many offers stand at a time.
const OFFERS: usize = 4;
/// For how many instructions one stands, since its result takes a register all the way.
const REACH: u32 = 32;

const BOUND_TO_PLACE: Traits = Traits::MAY_LOAD
    .union(Traits::MAY_STORE)
    .union(Traits::SIDE_EFFECTS)
    .union(Traits::CONVERGENT)
    .union(Traits::WATERFALL);

/// What may be shared.
#[derive(Default)]
pub(crate) struct Placed {
    /// The latest constant of each type and value.
    latest: FxHashMap<(Ty, i64), InstId>,
    /// The latest other instructions, each with the `clock` until which it stands.
    offers: [Option<(InstId, u32)>; OFFERS],
    /// How many instructions of the input the selector has come to.
    pub clock: u32,
    /// Those that are new or have moved up, and that the selector has not passed since.
    above: Vec<InstId>,
}

impl Placed {
    /// Takes note that the selector has come to `inst`.
    #[inline]
    pub fn pass(&mut self, inst: InstId) {
        if let Some(index) = self.above.iter().rposition(|&it| it == inst) {
            self.above.swap_remove(index);
        }
    }
}

impl Context<'_> {
    /// A register like `reg` that holds `value` further down in this block, and the one instruction that makes it from nothing.
    #[inline]
    pub(crate) fn constant_below(&self, reg: Reg, value: i64) -> Option<(Reg, InstId)> {
        let &def = self.placed.latest.get(&(self.ty(reg), value))?;
        // Until the selector has passed it, it is generic.
        let &[Operand::Reg { reg: kept, .. }, Operand::Imm(_)] = self.function.operands(def) else {
            return None;
        };
        let is_free_to_move = self.is_below(def) && !self.traits(def).intersects(BOUND_TO_PLACE);
        (is_free_to_move && self.function[kept].bank == self.function[reg].bank).then_some((kept, def))
    }

    /// Whether `def` stands further down in this block.
    fn is_below(&self, def: InstId) -> bool {
        !self.function[def].is_erased()
            && self.function[def].block() == self.function.block_at(self.at)
            && self.at != Point::Before(def)
            && !self.placed.above.contains(&def)
    }

    /// Moves `def` to here, and gives its result.
    pub(crate) fn raise(&mut self, def: InstId) -> Reg {
        self.function.move_to(def, self.at);
        self.note_above(def);
        self.reg_at(def, 0)
    }

    fn note_above(&mut self, inst: InstId) {
        // The selector never passes what has died.
        self.placed.above.retain(|&it| !self.function[it].is_erased());
        self.placed.above.push(inst);
    }

    /// Lets the instructions just before the new `inst` read its result too, if that depends on its inputs alone.
    pub(crate) fn offer(&mut self, inst: InstId) {
        let is_hidden = |operand: &Operand| match *operand {
            Operand::Phys { flags, .. } if flags.contains(RegFlags::DEF) => !flags.contains(RegFlags::DEAD),
            Operand::Phys { reg, .. } => Some(reg) != self.tables.target.execution_mask,
            _ => false,
        };
        let is_no_mask = |reg: Reg| self.function[reg].bank.is_some_and(|bank| !self.tables[bank].lane_mask);
        if !self.came_with_banks
            && matches!(*self.function.results(inst), [Operand::Reg { reg, .. }] if is_no_mask(reg))
            && !self.traits(inst).intersects(BOUND_TO_PLACE)
            && !self.function.inputs(inst).iter().any(is_hidden)
        {
            self.placed.offers.rotate_right(1);
            self.placed.offers[0] = Some((inst, self.placed.clock + REACH));
            self.note_above(inst);
        }
    }

    /// An offer further down that is an `opcode` of `inputs`, and whose result is of the same kind as `like`.
    pub(crate) fn twin_below(
        &self,
        opcode: Opcode,
        flags: InstFlags,
        inputs: &[Operand],
        like: Reg,
    ) -> Option<InstId> {
        let standing = self.placed.offers.iter().flatten().filter(|offer| self.placed.clock <= offer.1);
        let kind = |reg: Reg| (self.function[reg].ty, self.function[reg].bank, self.function[reg].class);
        standing.map(|offer| offer.0).find(|&twin| {
            (self.function[twin].opcode(), self.function[twin].flags) == (opcode, flags)
                && self.function.inputs(twin) == inputs
                && kind(self.reg_at(twin, 0)) == kind(like)
                && self.is_below(twin)
        })
    }

    /// Builds a constant here, in `bank`. If it `is_for_all`, earlier instructions of the block may read it too.
    pub(crate) fn new_constant(&mut self, ty: Ty, value: i64, bank: Option<BankId>, is_for_all: bool) -> Reg {
        if is_for_all && !self.came_with_banks {
            self.placed.latest.insert((ty, value), InstId::new(self.function.inst_count()));
        }
        let reg = self.local_constant(ty, value);
        self.function[reg].bank = bank;
        reg
    }
}
