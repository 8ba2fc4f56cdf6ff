//! Where a value is wanted, for targets whose banks go by what is done with a value and not by its type.
//!
//! Phis, copies and selects tie the values that they carry into webs. Every other instruction votes for the banks
//! of its registers, as its `banks` arm has them, unless that arm itself asks where a value is wanted.
//! The answers are advice: a wrong one costs a copy.

use crate::{Context, PassResult, Stage};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use tinsel_mir::{InstId, Operand, Reg};
use tinsel_tables::{Action, BankId, RuleSetId, op};

#[derive(Default)]
struct Affinity {
    /// For each register, the bank with most votes in its web.
    wanted: Vec<Option<BankId>>,
    /// Whether the latest search for an arm asked.
    was_asked: bool,
}

/// Sets of registers, each known by one of its members.
struct Webs(Vec<Reg>);

impl Webs {
    fn find(&mut self, mut reg: Reg) -> Reg {
        while self.0[reg.index()] != reg {
            self.0[reg.index()] = self.0[self.0[reg.index()].index()];
            reg = self.0[reg.index()];
        }
        reg
    }

    fn join(&mut self, a: Reg, b: Reg) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b).index()] = a.min(b);
    }
}

impl Context<'_> {
    /// The bank that most of the instructions which make and read `value` want it in.
    /// There is none before [`Context::find_wanted_banks`], nor for registers added since.
    pub fn wanted_bank(&mut self, value: Reg) -> Option<BankId> {
        let affinity = self.state::<Affinity>();
        affinity.was_asked = true;
        affinity.wanted.get(value.index()).copied().flatten()
    }

    /// Takes the votes. A target whose hooks call [`Context::wanted_bank`] runs this before [`Stage::Banks`].
    pub fn find_wanted_banks(&mut self) -> PassResult {
        let regs = || (0..self.function.reg_count() as u32).map(Reg);
        let (mut webs, mut votes) = (Webs(regs().collect()), Vec::new());
        for inst in self.function.all_insts().collect::<Vec<_>>() {
            match self.function[inst].opcode() {
                op::COPY | op::G_PHI | op::G_SELECT => self.carry(inst, &mut webs, &mut votes),
                op::G_CONSTANT | op::G_FCONSTANT | op::G_IMPLICIT_DEF => {}
                _ => self.vote(inst, &mut votes)?,
            }
        }
        let mut counts = FxHashMap::<_, u32>::default();
        votes.into_iter().for_each(|(reg, bank)| *counts.entry((webs.find(reg), bank)).or_default() += 1);
        // Of banks with as many votes, the first wins.
        let mut best = vec![None; webs.0.len()];
        for ((web, bank), count) in counts {
            best[web.index()] = best[web.index()].max(Some((count, Reverse(bank))));
        }
        let wanted =
            (0..best.len() as u32).map(|reg| best[webs.find(Reg(reg)).index()].map(|(_, bank)| bank.0));
        self.state::<Affinity>().wanted = wanted.collect();
        Ok(())
    }

    fn carry(&self, inst: InstId, webs: &mut Webs, votes: &mut Vec<(Reg, BankId)>) {
        let operands = self.function.operands(inst);
        let first_value = if self.function[inst].opcode() == op::G_SELECT { 2 } else { 1 };
        // Each user gets its own copy of a constant, so one ties nothing together.
        let is_shared = |reg| self.constant_value(reg).is_some();
        for &value in &operands[first_value..] {
            match (operands[0], value) {
                (Operand::Reg { reg: to, .. }, Operand::Reg { reg, .. }) if !is_shared(reg) => {
                    webs.join(to, reg)
                }
                (Operand::Reg { reg, .. }, Operand::Phys { reg: fixed, .. })
                | (Operand::Phys { reg: fixed, .. }, Operand::Reg { reg, .. }) => {
                    votes.extend(self.tables.bank_of(fixed).map(|bank| (reg, bank)))
                }
                _ => {}
            }
        }
    }

    fn vote(&mut self, inst: InstId, votes: &mut Vec<(Reg, BankId)>) -> PassResult {
        self.state::<Affinity>().was_asked = false;
        let found = self.find(RuleSetId::BANKS, inst).or_else(|why| self.fail(Stage::Banks, inst, why))?;
        if let Some(Action::Map { results, inputs }) = found.map(|found| &found.rule.action)
            && !self.state::<Affinity>().was_asked
        {
            for (operands, banks) in
                [(self.function.results(inst), results), (self.function.inputs(inst), inputs)]
            {
                let banks = banks.iter().chain(banks.last().into_iter().cycle()).copied();
                votes.extend(operands.iter().filter_map(|operand| operand.reg()).zip(banks));
            }
        }
        Ok(())
    }
}
