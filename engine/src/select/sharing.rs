//! Builds a uniform constant once in each block, just before the first instruction that reads it.
//!
//! The selector comes to that one last, so the constant moves up from reader to reader.

use crate::Context;
use rustc_hash::FxHashMap;
use tinsel_mir::{InstId, Operand, Point, Reg};
use tinsel_tables::{BankId, Traits, Ty};

/// The latest constant of each type and value.
#[derive(Default)]
pub(crate) struct Placed {
    latest: FxHashMap<(Ty, i64), InstId>,
    /// Those that have moved up, and that the selector has not passed since.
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
        let is_free_to_move = !self.function[def].is_erased()
            && !self.traits(def).intersects(Traits::MAY_LOAD | Traits::SIDE_EFFECTS | Traits::CONVERGENT)
            && self.function[def].block() == self.function.block_at(self.at)
            && self.at != Point::Before(def)
            && !self.placed.above.contains(&def);
        (is_free_to_move && self.function[kept].bank == self.function[reg].bank).then_some((kept, def))
    }

    /// Moves `def`, which gives `reg`, to here.
    pub(crate) fn raise_constant(&mut self, def: InstId, reg: Reg) -> Reg {
        self.function.move_to(def, self.at);
        self.placed.above.push(def);
        reg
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
