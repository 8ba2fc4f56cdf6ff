//! Turns copies between physical registers into moves.

use crate::registers;
use crate::rules::Exports;
use crate::wave::{build, physical, read, write};
use serde::Deserialize;
use std::sync::Arc;
use tinsel_engine::mir::{InstId, Operand, RegFlags};
use tinsel_engine::tables::{BankId, Opcode, PhysKind, PhysReg, Tables, op};
use tinsel_engine::{Context, PassResult};

#[derive(Deserialize)]
struct WordMove {
    to: BankId,
    from: BankId,
    single: Opcode,
    pair: Option<Opcode>,
}

/// The moves of one chip, and the bank of each register file.
pub struct Moves {
    ways: Arc<Vec<WordMove>>,
    banks: Vec<Option<BankId>>,
}

/// Word `index` of `register`. Some named pairs can only be read whole.
pub fn word(tables: &Tables, register: PhysReg, index: usize) -> Option<PhysReg> {
    match register.kind() {
        PhysKind::Run { file, first, .. } => {
            Some(PhysReg::new(PhysKind::Run { file, first: first + index as u16, count: 1 }))
        }
        PhysKind::Named(at) => match &tables.registers[usize::from(at)] {
            named if named.bits == 32 => Some(register),
            named => named.parts.get(index).copied().filter(|_| named.parts.len() as u32 * 32 == named.bits),
        },
        _ => None,
    }
}

/// The aligned pair that `low` and `high` are.
fn pair(low: PhysReg, high: PhysReg) -> Option<PhysReg> {
    let PhysKind::Run { file, first, count: 1 } = low.kind() else { return None };
    let is_next = high.kind() == PhysKind::Run { file, first: first + 1, count: 1 };
    (is_next && first % 2 == 0).then(|| PhysReg::new(PhysKind::Run { file, first, count: 2 }))
}

impl Moves {
    pub fn of(cx: &Context<'_>, names: &Exports) -> PassResult<Arc<Moves>> {
        let bank = |file| cx.tables.bank_of(PhysReg::new(PhysKind::Run { file, first: 0, count: 1 }));
        cx.subtarget.derived(|| {
            Ok(Moves {
                ways: cx.read(names.WordMove)?,
                banks: (0..cx.tables.register_files.len() as u8).map(bank).collect(),
            })
        })
    }

    fn way(&self, names: &Exports, to: PhysReg, from: PhysReg) -> Option<&WordMove> {
        let bank = |register: PhysReg| match register.kind() {
            PhysKind::Run { file, .. } => self.banks[usize::from(file)],
            PhysKind::Named(_) => Some(names.sgpr),
            _ => None,
        };
        let (to, from) = (bank(to)?, bank(from)?);
        self.ways.iter().find(|way| (way.to, way.from) == (to, from))
    }

    /// Builds the moves for `copy`, and erases the next instruction if that copies the other half of a pair.
    pub fn expand(&self, cx: &mut Context, names: &Exports, copy: InstId) -> PassResult {
        let ends = |cx: &Context, inst: InstId| match *cx.function.operands(inst) {
            [to, from, ..]
                if cx.function[inst].opcode() == op::COPY && !from.flags().contains(RegFlags::UNDEF) =>
            {
                physical(to).zip(physical(from))
            }
            _ => None,
        };
        let Some((mut to, mut from)) = ends(cx, copy).filter(|(to, from)| to != from) else { return Ok(()) };
        let bits = |register| cx.tables.register_bits(register);
        if to == names.scc {
            build(
                cx,
                if bits(from) == 64 { names.S_CMP_LG_U64 } else { names.S_CMP_LG_U32 },
                &[read(from), Operand::Imm(0)],
            );
            return Ok(());
        } else if from == names.scc {
            build(
                cx,
                if bits(to) == 64 { names.S_CSELECT_B64 } else { names.S_CSELECT_B32 },
                &[write(to), Operand::Imm(1), Operand::Imm(0)],
            );
            return Ok(());
        } else if bits(to) != bits(from) {
            return cx.give_up(copy, "its registers differ in size");
        }
        if let Some(next) = cx.function[copy].next()
            && let Some((high_to, high_from)) = ends(cx, next)
            && let Some(both) = pair(to, high_to).zip(pair(from, high_from))
        {
            (to, from) = both;
            cx.function.erase(next);
        }
        self.copy(cx, names, copy, to, from)
    }

    /// Builds moves that give `to` the value of `from`, which may overlap it.
    pub fn copy(
        &self,
        cx: &mut Context,
        names: &Exports,
        user: InstId,
        to: PhysReg,
        from: PhysReg,
    ) -> PassResult {
        let (tables, count) = (cx.tables, cx.tables.register_bits(to) as usize / 32);
        let Some(way) = self.way(names, to, from) else {
            return self.copy_by_detour(cx, names, user, to, from);
        };
        let is_even =
            |register: PhysReg| !matches!(register.kind(), PhysKind::Run { first, .. } if first % 2 != 0);
        if let (Some(opcode), 2, true) = (way.pair, count, is_even(to) && is_even(from)) {
            build(cx, opcode, &[write(to), read(from)]);
            return Ok(());
        }
        let words = |index| word(tables, to, index).zip(word(tables, from, index));
        let mut moves = Vec::with_capacity(count);
        let mut index = 0;
        while index < count {
            let Some(low) = words(index) else {
                return cx.give_up(user, "no instruction copies these registers");
            };
            let both = || words(index + 1).and_then(|high| pair(low.0, high.0).zip(pair(low.1, high.1)));
            let wide = way.pair.filter(|_| index + 1 < count).and_then(|opcode| Some((opcode, both()?)));
            index += if wide.is_some() { 2 } else { 1 };
            moves.push(wide.unwrap_or((way.single, low)));
        }
        if to > from && tables.overlap(to, from) {
            moves.reverse();
        }
        for (opcode, (to, from)) in moves {
            build(cx, opcode, &[write(to), read(from)]);
        }
        Ok(())
    }

    /// Some chips can write an accumulator only from a vector register.
    fn copy_by_detour(
        &self,
        cx: &mut Context,
        names: &Exports,
        user: InstId,
        to: PhysReg,
        from: PhysReg,
    ) -> PassResult {
        let is_on_the_way =
            |&between: &PhysReg| self.way(names, to, between).and(self.way(names, between, from)).is_some();
        let Some(between) = registers::stated(cx, "vgprForAGPRCopy").filter(is_on_the_way) else {
            return cx.give_up(user, "no instruction copies these registers");
        };
        let mut order: Vec<usize> = (0..cx.tables.register_bits(to) as usize / 32).collect();
        if to > from {
            order.reverse();
        }
        for (to, from) in order
            .into_iter()
            .filter_map(|index| word(cx.tables, to, index).zip(word(cx.tables, from, index)))
            .collect::<Vec<_>>()
        {
            self.copy(cx, names, user, between, from)?;
            self.copy(cx, names, user, to, between)?;
        }
        Ok(())
    }

    /// Joins two moves of constants to the halves of a pair, if one free constant gives both.
    pub fn join_constants(&self, cx: &mut Context, inst: InstId) {
        let function = &mut *cx.function;
        if let Some(next) =
            function[inst].next().filter(|&next| function[next].opcode() == function[inst].opcode())
            && let (&[low, Operand::Imm(value), ..], &[high, Operand::Imm(top), ..]) =
                (function.operands(inst), function.operands(next))
            && cx.tables.target.free_immediates.contains(&value)
            && top == value >> 32
            && let Some(both) = physical(low).zip(physical(high)).and_then(|(low, high)| pair(low, high))
            && let Some(wide) =
                self.ways.iter().find(|way| way.single == function[inst].opcode()).and_then(|way| way.pair)
        {
            function.set_opcode(inst, wide);
            function.set_operand(inst, 0, write(both));
            function.erase(next);
        }
    }
}
