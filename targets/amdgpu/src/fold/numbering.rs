//! Finds instructions that compute what an earlier one has.

use super::Folder;
use super::origin::Words;
use crate::wave::physical;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use tinsel_engine::mir::{Function, InstId, Operand, RegFlags};
use tinsel_engine::tables::{Traits, op};

/// A move is made again if the same one lies more instructions back than this, since it would hold a register all the way.
const MOVE_REACH: u32 = 64;

pub struct Numbering {
    /// By a hash of what it computes: the latest instruction, and its place in the walk.
    seen: FxHashMap<u64, (InstId, u32)>,
    /// For each register, whether what defines it is among those.
    is_seen: Vec<bool>,
    place: u32,
    /// The place of the latest write to MODE, or to anything else that instructions read without naming it.
    changed_at: u32,
    changes_mode: bool,
}

impl Numbering {
    pub fn new(function: &Function) -> Numbering {
        let seen = FxHashMap::with_capacity_and_hasher(function.inst_count() / 3, FxBuildHasher);
        Numbering {
            seen,
            is_seen: vec![false; function.reg_count()],
            place: 0,
            changed_at: 0,
            changes_mode: false,
        }
    }
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[inline(never)]
fn rarer_word(operand: &Operand) -> Option<u64> {
    matches!(operand, Operand::Stack(_) | Operand::Global { .. }).then(|| FxBuildHasher.hash_one(operand))
}

impl Folder<'_, '_> {
    /// Turns `inst` into a copy of an earlier instruction that is the same, or else remembers it.
    pub fn reuse(&mut self, inst: InstId) {
        let (function, names) = (&*self.cx.function, self.names);
        let (opcode, operands) = (function[inst].opcode(), function.operands(inst));
        self.numbering.place += 1;
        let effects = Traits::MAY_LOAD
            | Traits::MAY_STORE
            | Traits::SIDE_EFFECTS
            | Traits::CONVERGENT
            | Traits::TERMINATOR;
        let mut is_pure = !self.cx.traits(inst).intersects(effects) && function[inst].result_count() > 0;
        let (regs, mut reads_mode, mut hash) = (function.regs(), false, u64::from(opcode.0));
        for operand in operands {
            let (reg, flags) = if let Operand::Imm(value) = *operand {
                hash = mix(hash, value as u64);
                continue;
            } else if let Operand::Reg { reg, flags, subreg, .. } = *operand {
                if !flags.contains(RegFlags::DEF) {
                    // Another instruction can only be the same if it reads this too, or a twin of it.
                    is_pure = is_pure
                        && (regs[reg.index()].uses() > 1
                            || self.numbering.is_seen.get(reg.index()) == Some(&true));
                    hash = mix(hash, u64::from(reg.0) << 16 | subreg.map_or(0, |it| u64::from(it.0) + 1));
                }
                continue;
            } else if let Operand::Phys { reg, flags, .. } = *operand {
                (reg, flags)
            } else {
                hash = rarer_word(operand).map_or(hash, |word| mix(hash, word));
                continue;
            };
            if flags == RegFlags::IMPLICIT && reg == names.exec {
                continue;
            } else if !flags.contains(RegFlags::DEF) {
                is_pure &= flags.contains(RegFlags::IMPLICIT) && (reg == names.exec || reg == names.mode);
                reads_mode |= reg == names.mode;
                continue;
            }
            is_pure &= reg == names.scc && flags.contains(RegFlags::DEAD);
            if reg == names.mode {
                (self.numbering.changed_at, self.numbering.changes_mode) = (self.numbering.place, true);
            } else if reg == names.m0 {
                let is_move =
                    [op::COPY, names.S_MOV_B32].contains(&opcode) && physical(operands[1]).is_none();
                let moved = is_move.then(|| operands[1]);
                if moved.is_some() && std::mem::replace(&mut self.in_m0, moved) == moved {
                    return self.cx.function.erase(inst);
                }
                self.in_m0 = moved;
            }
        }
        self.in_m0.take_if(|_| opcode == names.SI_CALL);
        let Some(result) = operands.first().filter(|_| is_pure).and_then(|&result| self.words(result)) else {
            return;
        };
        let is_plain_copy =
            opcode == op::COPY && self.words(operands[1]).is_none_or(|from| from.file == result.file);
        if opcode == op::IMPLICIT_DEF || is_plain_copy {
            return;
        }
        let place = self.numbering.place;
        if self.numbering.is_seen.len() < function.reg_count() {
            self.numbering.is_seen.resize(function.reg_count(), false);
        }
        self.numbering.is_seen[result.reg.index()] = true;
        for reg in operands[1..function[inst].result_count()].iter().filter_map(|it| it.reg()) {
            self.numbering.is_seen[reg.index()] = true;
        }
        if let Some(earlier) = self.numbering.seen.insert(hash, (inst, place))
            && self.may_reuse(earlier, inst, result, reads_mode)
        {
            self.numbering.seen.insert(hash, earlier);
            self.copy_results(earlier.0, inst);
        }
    }

    /// Whether `earlier`, at the place `then`, can stand for `inst`, which has the first `result`.
    #[inline(never)]
    fn may_reuse(
        &self,
        (earlier, then): (InstId, u32),
        inst: InstId,
        result: Words,
        reads_mode: bool,
    ) -> bool {
        let (function, names, place) = (&*self.cx.function, self.names, self.numbering.place);
        let opcode = function[inst].opcode();
        let home = function[earlier].block();
        let is_move = [op::COPY, op::REG_SEQUENCE, names.V_MOV_B32_e32].contains(&opcode)
            && result.file != self.forms.sgprs;
        // A mask is good only for the lanes that made it, and is cheap to make again.
        let gives_mask = self.cx.tables.is_in(names.VectorAluOps, opcode)
            && function
                .results(inst)
                .iter()
                .any(|&it| self.words(it).is_some_and(|it| it.file == self.forms.sgprs));
        let is_within_reach = match home == self.block {
            true => {
                (!is_move || place - then <= MOVE_REACH) && (!reads_mode || then > self.numbering.changed_at)
            }
            false => {
                // The walk has not yet seen the rest of a loop, which may change MODE too.
                let is_deeper = || self.cycles.innermost(self.block) != self.cycles.innermost(home);
                !(is_move || gives_mask || reads_mode && (self.numbering.changes_mode || is_deeper()))
                    && self.cfg.dominates(home, self.block)
                    && self.cycles.innermost(home).is_none_or(|cycle| self.cycles.contains(cycle, self.block))
            }
        };
        let is_alike = |(&a, &b): (&Operand, &Operand)| {
            self.words(a).zip(self.words(b)).is_some_and(|(a, b)| (a.file, a.count) == (b.file, b.count))
        };
        let is_same = function[earlier].opcode() == opcode
            && function.inputs(earlier) == function.inputs(inst)
            && function.results(earlier).iter().zip(function.results(inst)).all(is_alike);
        is_within_reach && is_same
    }

    #[inline(never)]
    fn copy_results(&mut self, earlier: InstId, inst: InstId) {
        self.cx.build_for(inst);
        for index in 0..self.cx.function[inst].result_count() {
            let [result, value] = [inst, earlier].map(|it| self.cx.function.operands(it)[index]);
            self.cx.emit(op::COPY, &[result, value.reg().map_or(value, Operand::read)]);
        }
        self.cx.function.erase(inst);
    }
}
