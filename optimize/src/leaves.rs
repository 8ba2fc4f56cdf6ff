//! Constants and undefined values, shared from the top of the entry block.

use rustc_hash::FxHashMap;
use tinsel_engine::mir::{Function, Operand, Reg};
use tinsel_engine::tables::{Ty, op, sign_extend};

/// Those that one pass has built.
#[derive(Default)]
pub struct Leaves(FxHashMap<(Ty, Option<i64>), Reg>);

impl Leaves {
    /// A scalar constant.
    pub fn constant(&mut self, function: &mut Function, ty: Ty, value: i64) -> Reg {
        self.get(function, ty, Some(sign_extend(value, ty.bits())))
    }

    pub fn undefined(&mut self, function: &mut Function, ty: Ty) -> Reg {
        self.get(function, ty, None)
    }

    /// Makes `reg` the one for its type and `value`. It must be defined in the entry block, above all that will read it.
    pub fn adopt(&mut self, function: &Function, reg: Reg, value: Option<i64>) -> Reg {
        let known = self.0.entry((function[reg].ty, value)).or_insert(reg);
        if function[*known].def().is_none() {
            *known = reg;
        }
        *known
    }

    pub fn get(&mut self, function: &mut Function, ty: Ty, value: Option<i64>) -> Reg {
        if let Some(&reg) = self.0.get(&(ty, value)).filter(|&&reg| function[reg].def().is_some()) {
            return reg;
        }
        let (reg, top) = (function.add_reg(ty), crate::graph::top_of(function, function.layout[0]));
        match value {
            Some(value) => function.insert(
                top,
                op::G_CONSTANT,
                &[Operand::write(reg), Operand::Int { value, bits: ty.bits() }],
            ),
            None => function.insert(top, op::G_IMPLICIT_DEF, &[Operand::write(reg)]),
        };
        self.0.insert((ty, value), reg);
        reg
    }
}
