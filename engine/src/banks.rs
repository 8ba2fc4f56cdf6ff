//! Bank selection.
//!
//! Uniformity analysis says which values *may* sit in a uniform bank, and the `banks` rules where each
//! does. Each input is then moved to the bank that its user wants, once in each block. Where a plain copy
//! would do, that is left to the selector, which can often read the value where it is.

use crate::builder::{Operands, Regs};
use crate::reshape::is_merge;
use crate::sweep::{Sweep, entry};
use crate::{Context, PassResult, Refusal, uniformity};
use tinsel_mir::{BlockId, InstId, Operand, Reg, RegFlags, RegInfo};
use tinsel_tables::{Action, BankId, OperandKind, RuleSetId, Tables, Traits, Ty, op};

/// The latest copy of a register in another bank.
pub(crate) type Moved = Option<(BlockId, BankId, Reg)>;

/// How many definitions back a phi looks to see where its loop computes.
const LOOK_AHEAD: u32 = 5;

/// Entry `index` of a list whose last entry repeats.
fn nth_or_last(banks: &[BankId], index: usize) -> Option<BankId> {
    banks.get(index).or(banks.last()).copied()
}

/// Whether the selector can bring the register of `info` from one bank to the other, or read it where it is.
#[inline]
fn is_left_to_selector(tables: &Tables, info: &RegInfo, from: BankId, to: BankId) -> bool {
    tables[from].uniform
        && info.maker() != Some(op::G_IMPLICIT_DEF)
        && !tables.transfers.iter().any(|transfer| (transfer.from, transfer.to) == (from, to))
}

impl Context<'_> {
    /// Whether `inst` may run once for the whole wave, and that needs no value read back from the lanes.
    #[inline]
    pub(crate) fn runs_once_for_wave(&self, inst: InstId) -> bool {
        if self.function[inst].opcode() == op::G_PHI && self.is_partly_undefined(inst) {
            return self.function[self.reg_at(inst, 0)].uniform;
        }
        let has_results = self.function[inst].result_count() > 0;
        self.function.operands(inst).iter().all(|&operand| {
            operand.reg().is_none_or(|reg| {
                (self.function[reg].uniform || has_results && !operand.is_def())
                    && (self.per_lane_bank(reg).is_none() || self.is_rebuilt(reg))
            })
        })
    }

    /// Such a phi is uniform only in a uniform bank. In the lanes, those that came by the undefined input
    /// would keep junk, which could then be read for all.
    fn is_partly_undefined(&self, phi: InstId) -> bool {
        uniformity::incoming(self.function, phi)
            .any(|(_, value, _)| uniformity::is_undefined(self.function, value))
    }

    #[inline]
    fn per_lane_bank(&self, reg: Reg) -> Option<BankId> {
        self.function[reg].bank.filter(|&bank| !self.tables[bank].uniform)
    }

    /// Puts a uniform phi where its loop will compute the next value, if that is in the lanes.
    pub(crate) fn follow_back_edges(&mut self, phi: InstId) -> Result<(), Refusal> {
        let result = self.reg_at(phi, 0);
        if self.function[result].uniform
            && self.function[result].bank.is_none()
            && !self.is_partly_undefined(phi)
            && self.will_be_in_lanes(result, LOOK_AHEAD)?
        {
            self.function[result].uniform = false;
            let found = self.find(RuleSetId::BANKS, phi)?;
            self.function[result].uniform = true;
            if let Some(Action::Map { results, .. }) = found.map(|found| &found.rule.action) {
                self.place_results(phi, results);
            }
        }
        Ok(())
    }

    /// A guess from at most `depth` definitions. A wrong one costs a transfer, and nothing else.
    fn will_be_in_lanes(&mut self, reg: Reg, depth: u32) -> Result<bool, Refusal> {
        let info = self.function[reg];
        let Some(def) = info.def().filter(|_| info.bank.is_none() && depth > 0) else {
            return Ok(self.per_lane_bank(reg).is_some() && !self.is_rebuilt(reg));
        };
        if let Some(Action::Map { results, .. }) =
            self.find(RuleSetId::BANKS, def)?.map(|found| &found.rule.action)
            && (self.is_rebuilt(reg) || results.first().is_some_and(|&bank| !self.tables[bank].uniform))
        {
            return Ok(!self.is_rebuilt(reg));
        }
        let inputs: Regs = self.function.inputs(def).iter().filter_map(|input| input.reg()).take(4).collect();
        // What makes one value of many, as a ballot does, has a uniform result wherever its inputs are.
        if inputs.iter().any(|&input| !self.function[input].uniform) {
            return Ok(false);
        }
        inputs
            .into_iter()
            .try_fold(false, |found, input| Ok(found || self.will_be_in_lanes(input, depth - 1)?))
    }

    /// Puts those results of `inst` that have no bank yet in `banks`.
    #[inline]
    pub(crate) fn place_results(&mut self, inst: InstId, banks: &[BankId]) {
        let operands = self.function.operand_span(inst);
        for index in 0..self.function[inst].result_count() {
            if let Some(&Operand::Reg { reg, .. }) = self.function.operand(operands, index as u32) {
                let info = &mut self.function[reg];
                info.bank = info.bank.or(nth_or_last(banks, index));
            }
        }
    }

    /// Gives the uniform result of `inst` the bank of its inputs, if they share a uniform one. Should the lanes
    /// compute it, it is then read back at once.
    pub(crate) fn keep_result_uniform(&mut self, inst: InstId) {
        let bank = self.function.inputs(inst).iter().find_map(|input| self.function[input.reg()?].bank);
        if let [Operand::Reg { reg, .. }] = *self.function.results(inst)
            && self.function[reg].bank.is_none()
            && self.runs_once_for_wave(inst)
        {
            self.function[reg].bank = bank.filter(|&bank| self.tables[bank].uniform);
        }
    }

    /// Puts the results of `inst` in `bank`, and tells whether it can then read all its registers where they are.
    /// That is the usual case, and much quicker to tell than which must move.
    #[inline]
    pub(crate) fn place_wholly(&mut self, inst: InstId, bank: BankId) -> bool {
        let (opcode, results) = (self.function[inst].opcode(), self.function[inst].result_count());
        let (tables, (operands, regs)) = (self.tables, self.function.operands_and_regs(inst));
        let (results, inputs) = operands.split_at(results);
        let mut are_there = opcode != op::COPY && !is_merge(opcode);
        for reg in results.iter().filter_map(|result| result.reg()) {
            are_there &= *regs[reg.index()].bank.get_or_insert(bank) == bank;
        }
        let is_content = |input: &Operand| {
            let Operand::Reg { reg, flags, .. } = *input else { return true };
            let info = &regs[reg.index()];
            info.bank.is_some_and(|from| {
                from == bank
                    || !flags.contains(RegFlags::DEF) && is_left_to_selector(tables, info, from, bank)
            })
        };
        are_there && inputs.iter().all(is_content)
    }

    /// The bank that a value of type `ty` is in, given that its registers are in `bank`.
    /// Lane masks and uniform values share registers, and only the type tells them apart.
    pub(crate) fn bank_for(&self, bank: BankId, ty: Ty) -> BankId {
        let info = &self.tables[bank];
        let other = match ty.shape() == Ty::S1 {
            true if info.uniform => self.tables.lane_mask_bank(),
            false if info.lane_mask => {
                self.tables.banks.iter().position(|bank| bank.uniform).map(|index| BankId(index as u8))
            }
            _ => None,
        };
        other.unwrap_or(bank)
    }

    /// Gives each register that has a class the bank of that class.
    pub(crate) fn place_by_class(&mut self) {
        let mut from = 0;
        while let Some(reg) = self.next_reg(&mut from, |info| info.class.is_some() && info.bank.is_none()) {
            let info = self.function[reg];
            self.function[reg].bank = info.class.and_then(|class| {
                let (home, bits) = (self.tables[class].bank?, self.tables[class].bits);
                let bank = self.bank_for(home, info.ty);
                let usual = self.tables.default_class(self.subtarget, bank, 1);
                // Only a register with a bit for each lane holds a mask.
                let is_misfit =
                    self.tables[bank].lane_mask && usual.is_some_and(|it| self.tables[it].bits != bits);
                Some(if is_misfit { self.bank_for(bank, Ty::NONE) } else { bank })
            });
        }
    }

    pub(crate) fn select_banks(&mut self, combining: bool, is_first: bool) -> PassResult {
        if is_first {
            self.free_booleans();
        }
        self.analyze_uniformity()?;
        self.place_by_class();
        let sweep = Sweep::new(self, combining);
        if is_first { sweep.legalizing() } else { sweep }.run()?;
        self.widen_booleans();
        Ok(())
    }

    /// Places the results of a target instruction, which needs no rule.
    pub(crate) fn place_target_results(&mut self, inst: InstId) {
        for index in 0..self.function[inst].result_count() {
            if let Some(result) = self.function.operands(inst)[index].reg() {
                self.function[result].bank =
                    self.function[result].bank.or(self.declared_bank(inst, index, result));
            }
        }
    }

    fn declared_bank(&self, inst: InstId, index: usize, reg: Reg) -> Option<BankId> {
        match self.tables.signature(self.function[inst].opcode()).operands.get(index)?.kind {
            OperandKind::Register { bank, .. } if !self.ty(reg).is_none() => {
                Some(self.bank_for(bank, self.ty(reg)))
            }
            _ => None,
        }
    }

    /// Moves the operands of `inst` that are not in the banks that it needs.
    #[inline]
    pub(crate) fn meet_banks(
        &mut self,
        inst: InstId,
        mapping: Option<&Action>,
        moved: &mut Vec<Moved>,
    ) -> Result<(), Refusal> {
        let (opcode, result_count) = (self.function[inst].opcode(), self.function[inst].result_count());
        if opcode == op::COPY {
            return self.meet_banks_of_copy(inst, moved);
        }
        let (only_carries, mut position) = (opcode == op::G_PHI || is_merge(opcode), 0);
        for index in 0..self.function.operands(inst).len() {
            let Operand::Reg { reg, subreg: None, .. } = self.function.operands(inst)[index] else {
                continue;
            };
            let wanted = match mapping {
                Some(Action::Map { results, .. }) if index < result_count => nth_or_last(results, index),
                Some(Action::Map { inputs, .. }) => {
                    position += 1;
                    nth_or_last(inputs, position - 1).filter(|&bank| !self.stays_for_loop(inst, reg, bank))
                }
                _ if !self.function[reg].uniform && self.traits(inst).contains(Traits::WATERFALL) => None,
                _ => self.declared_bank(inst, index, reg),
            };
            let is_elsewhere = self.function[reg].bank != wanted;
            match wanted {
                Some(bank) if index >= result_count && (is_elsewhere || only_carries) => {
                    self.move_input(inst, index, bank, only_carries, moved)?
                }
                Some(bank) if is_elsewhere && !self.is_rebuilt(reg) => self.move_result(inst, index, bank)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether `inst` takes `reg` from the lanes one value at a time, although it wants it in `bank`.
    #[inline]
    fn stays_for_loop(&self, inst: InstId, reg: Reg, bank: BankId) -> bool {
        self.tables[bank].uniform
            && !self.function[reg].uniform
            && self.traits(inst).contains(Traits::WATERFALL)
    }

    /// A `COPY` can cross banks itself, but only where no transfer is needed.
    fn meet_banks_of_copy(&mut self, copy: InstId, moved: &mut Vec<Moved>) -> Result<(), Refusal> {
        let (to, from) = (self.function.operands(copy)[0], self.function.operands(copy)[1]);
        let ty = to.reg().or(from.reg()).map_or(Ty::NONE, |reg| self.ty(reg));
        let bank_of = |operand| match operand {
            Operand::Phys { reg, .. } => self.tables.bank_of(reg).map(|bank| self.bank_for(bank, ty)),
            _ => self.function[operand.reg()?].bank,
        };
        let (Some(wanted), Some(present)) = (bank_of(to), bank_of(from)) else { return Ok(()) };
        let needs_transfer =
            wanted != present && self.tables.transfers.iter().any(|t| (t.from, t.to) == (present, wanted));
        match from.reg() {
            Some(source) if needs_transfer || self.is_rebuilt(source) => {
                // Whoever asks for a value in a uniform register vouches that it is uniform.
                self.function[source].uniform |= needs_transfer && self.tables[wanted].uniform;
                self.move_input(copy, 1, wanted, true, moved)
            }
            None if needs_transfer && to.reg().is_some() => self.move_result(copy, 0, present),
            _ => Ok(()),
        }
    }

    /// Whether `reg` is cheaper to make again than to keep or to move.
    #[inline]
    fn is_rebuilt(&self, reg: Reg) -> bool {
        let opcode = self.function[reg].maker();
        matches!(opcode, Some(op::G_CONSTANT | op::G_FCONSTANT | op::G_IMPLICIT_DEF))
    }

    /// Gives `inst` its operand `index` in `bank`. An instruction that `only_carries` values has no way to read them elsewhere.
    fn move_input(
        &mut self,
        inst: InstId,
        index: usize,
        bank: BankId,
        only_carries: bool,
        moved: &mut Vec<Moved>,
    ) -> Result<(), Refusal> {
        let reg = self.reg_at(inst, index);
        let is_rebuilt = self.is_rebuilt(reg);
        match self.function[reg].bank {
            Some(from) if from == bank && !is_rebuilt => return Ok(()),
            Some(from)
                if !only_carries && is_left_to_selector(self.tables, &self.function[reg], from, bank) =>
            {
                return Ok(());
            }
            _ => {}
        }
        let point = self.point_of_use(inst, index);
        let block = self.function.block_at(point);
        let copy = match *entry(moved, reg.index()) {
            Some((in_block, in_bank, copy))
                if (in_block, in_bank) == (block, bank) && self.function[copy].def().is_some() =>
            {
                copy
            }
            _ => {
                (self.at, self.source) = (point, self.function[inst].source);
                let copy = if is_rebuilt { self.rebuild(reg, bank) } else { self.transfer(reg, bank)? };
                self.function[copy].uniform = self.function[reg].uniform;
                // A copy for a phi is at the end of its block, too late for that block's own instructions.
                if self.function[inst].opcode() != op::G_PHI {
                    moved[reg.index()] = Some((block, bank, copy));
                }
                copy
            }
        };
        self.function.set_reg(inst, index, copy);
        self.erase_if_unread(reg);
        Ok(())
    }

    /// Lets `inst` write a register of `bank`, and moves that to the bank that the input gave its result.
    fn move_result(&mut self, inst: InstId, index: usize, bank: BankId) -> Result<(), Refusal> {
        if self.traits(inst).contains(Traits::TERMINATOR) {
            return Err(Refusal::new("its result is in a bank that it cannot write"));
        }
        let result = self.reg_at(inst, index);
        let Some(wanted) = self.function[result].bank else { return Ok(()) };
        let written = self.add_placed(self.ty(result), bank);
        self.function[written].uniform = self.function[result].uniform || self.tables[wanted].uniform;
        self.function.set_reg(inst, index, written);
        (self.at, self.source) = (self.after(inst), self.function[inst].source);
        let copy = self.transfer(written, wanted)?;
        self.build_into(op::COPY, result, &[copy]);
        Ok(())
    }

    fn add_placed(&mut self, ty: Ty, bank: BankId) -> Reg {
        let reg = self.function.add_reg(ty);
        self.function[reg].bank = Some(bank);
        reg
    }

    /// Makes the constant or undefined `reg` again, here.
    fn rebuild(&mut self, reg: Reg, bank: BankId) -> Reg {
        let copy = self.add_placed(self.ty(reg), bank);
        if let Some(def) = self.function[reg].def() {
            let mut operands = Operands::from_slice(self.function.operands(def));
            operands[0] = Operand::write(copy);
            self.emit(self.function[def].opcode(), &operands);
        }
        copy
    }

    fn transfer(&mut self, reg: Reg, to: BankId) -> Result<Reg, Refusal> {
        let (ty, word) = (self.ty(reg), self.tables.target.word_bits);
        let from = self.function[reg].bank.ok_or_else(|| Refusal::new("one of its inputs is in no bank"))?;
        if self.tables[to].uniform && !self.tables[from].uniform && !self.function[reg].uniform {
            let bank = &self.tables[to].name;
            return Err(Refusal::new(format!(
                "it needs %{} in `{bank}`, but that value may differ between lanes",
                reg.0
            )));
        }
        let transfer =
            self.tables.transfers.iter().find(|transfer| (transfer.from, transfer.to) == (from, to));
        let opcode = transfer.map_or(op::COPY, |transfer| transfer.opcode);
        let result = self.add_placed(ty, to);
        if transfer.is_none_or(|transfer| !transfer.by_word) || ty.bits() <= word {
            self.build_into(opcode, result, &[reg]);
            return Ok(result);
        }

        let first = self.function.reg_count() as u32;
        let whole = Ty::scalar(ty.bits().next_multiple_of(word));
        let padded = self.resize(reg, whole, op::G_ANYEXT);
        let unmerge = self.unmerge(padded, word);
        self.place_from(first, from);
        let first = self.function.reg_count() as u32;
        let move_word = |index| match self.word_in(reg, index as u32 * word, to) {
            Some(there) if self.is_rebuilt(there) => self.rebuild(there, to),
            Some(there) => there,
            None => self.build(opcode, Ty::scalar(word), &[self.reg_at(unmerge, index)]),
        };
        let words: Regs = (0..(whole.bits() / word) as usize).map(move_word).collect();
        let merged = self.build(op::G_MERGE_VALUES, whole, &words);
        let value = self.resize(merged, ty, op::G_ANYEXT);
        self.place_from(first, to);
        Ok(value)
    }

    /// The word of `reg` from bit `offset`, if it was put there from `bank` or is a constant.
    fn word_in(&self, mut reg: Reg, mut offset: u32, bank: BankId) -> Option<Reg> {
        let word = Ty::scalar(self.tables.target.word_bits);
        while self.ty(reg) != word || self.function[reg].bank != Some(bank) && !self.is_rebuilt(reg) {
            let def = self.visible_definition(reg)?;
            if is_merge(self.function[def].opcode()) {
                let part = Some(self.ty(self.reg_at(def, 1)).bits()).filter(|it| it % word.bits() == 0)?;
                (reg, offset) = (self.reg_at(def, 1 + (offset / part) as usize), offset % part);
            } else {
                reg = self.cast_source(def)?;
            }
        }
        Some(reg)
    }

    /// Puts every register from `first` on in `bank`.
    fn place_from(&mut self, first: u32, bank: BankId) {
        (first..self.function.reg_count() as u32).for_each(|reg| self.function[Reg(reg)].bank = Some(bank));
    }

    /// Gives the booleans of banks that hold them as 0 or 1 their real type.
    pub fn widen_booleans(&mut self) {
        let mut from = 0;
        while let Some(reg) = self.next_reg(&mut from, |info| info.ty.shape() == Ty::S1) {
            let info = self.function[reg];
            let Some(ty) = info.bank.and_then(|bank| self.tables[bank].booleans) else { continue };
            let value = self.constant_value(reg);
            self.function[reg].ty = ty;
            // Even an undefined boolean must be 0 or 1.
            if let Some(def) = info.def().filter(|_| self.is_rebuilt(reg)) {
                self.function.set_opcode(def, op::G_CONSTANT);
                let value = Operand::Int { value: value.unwrap_or(0) & 1, bits: ty.bits() };
                self.function.set_operands(def, &[Operand::write(reg), value]);
            }
        }
    }
}
