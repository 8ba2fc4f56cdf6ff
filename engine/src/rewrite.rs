//! Builds what a matched rule says, in place of its root.

use crate::builder::{Operands, Regs};
use crate::matcher::{Frame, Match};
use crate::{Context, HookValue, Refusal, Stage};
use smallvec::SmallVec;
use tinsel_mir::{FloatFormat, InstId, MemList, Operand, Point, Reg, RegFlags};
use tinsel_tables::{
    Action, Arg, InstFlags, Opcode, OperandKind, Predicate, Rewrite, Step, Test, Traits, Ty, op, sign_extend,
};

/// A temporary that no step has defined yet.
const UNDEFINED: Reg = Reg(u32::MAX);

/// What one rewrite has made so far.
struct Scope {
    frame: Frame,
    temps: Regs,
    /// The outputs of the operand patterns, and where each pattern's start.
    outputs: SmallVec<[Operand; 8]>,
    starts: SmallVec<[u8; 8]>,
}

/// What new instructions take from the matched ones.
#[derive(Clone, Copy)]
struct Inherited {
    flags: InstFlags,
    memory: MemList,
    root: InstId,
}

impl<'a> Context<'a> {
    /// Replaces the root of `found`, which is the latest match and whose action is `rewrite`.
    pub fn rewrite(&mut self, found: Match<'a>, rewrite: &'a Rewrite) -> Result<(), Refusal> {
        let root = self.matches.root();
        let accessor = rewrite.memory.map_or(root, |slot| self.matches.inst(found.frame, slot));
        let flags = self.function[root].flags & InstFlags::FAST_MATH;
        let inherited = Inherited { flags, memory: self.function[accessor].memory, root };
        let first_new = self.function.inst_count();
        self.build_for(root);
        if accessor != root {
            self.at = Point::Before(accessor);
        }

        let mut scope = self.open_scope(found, rewrite, inherited)?;
        for (index, value) in rewrite.values.iter().enumerate() {
            // The step that makes a result defines it directly.
            if let (Arg::Temp(temp), Some(result)) = (value, self.function.operands(root)[index].reg())
                && scope.temps[usize::from(*temp)] == UNDEFINED
            {
                scope.temps[usize::from(*temp)] = result;
            }
        }
        self.take_steps(rewrite, &mut scope, inherited)?;
        for (index, value) in rewrite.values.iter().enumerate() {
            let (result, value) = (self.function.operands(root)[index], self.argument(value, &scope)?);
            if value.reg().is_none() || value.reg() != result.reg() {
                self.emit(op::COPY, &[result, value]);
            }
        }

        if self.stage == Stage::Select {
            self.mark_dead_writes(first_new);
        }
        self.erase(root);
        if !self.function[accessor].is_erased() {
            self.erase(accessor);
        }
        Ok(())
    }

    /// Starts on the rewrite of `found`, by building what its operand patterns give.
    #[inline]
    fn open_scope(
        &mut self,
        found: Match<'a>,
        rewrite: &Rewrite,
        inherited: Inherited,
    ) -> Result<Scope, Refusal> {
        let temps = Regs::from_elem(UNDEFINED, rewrite.temps.len());
        let mut scope =
            Scope { frame: found.frame, temps, outputs: SmallVec::new(), starts: SmallVec::new() };
        let calls = found.rule.tests.iter().filter(|test| matches!(test, Test::Pattern { .. })).count();
        for call in 0..calls {
            scope.starts.push(scope.outputs.len() as u8);
            let arm = self.matches.calls[found.frame.calls as usize + call];
            if let Some((arm, Action::Rewrite(rewrite))) = arm.map(|arm| (arm, &arm.rule.action)) {
                self.give_outputs(arm, rewrite, inherited, &mut scope.outputs)?;
            }
        }
        Ok(scope)
    }

    fn give_outputs(
        &mut self,
        arm: Match<'a>,
        rewrite: &Rewrite,
        inherited: Inherited,
        outputs: &mut SmallVec<[Operand; 8]>,
    ) -> Result<(), Refusal> {
        let mut scope = self.open_scope(arm, rewrite, inherited)?;
        self.take_steps(rewrite, &mut scope, inherited)?;
        for value in &rewrite.values {
            outputs.push(self.argument(value, &scope)?);
        }
        Ok(())
    }

    #[inline]
    fn take_steps(
        &mut self,
        rewrite: &Rewrite,
        scope: &mut Scope,
        inherited: Inherited,
    ) -> Result<(), Refusal> {
        for step in &rewrite.steps {
            let mut operands = Operands::new();
            for result in &step.results {
                operands.push(match result {
                    Arg::Physical(reg) => Operand::physical(*reg, RegFlags::DEF),
                    Arg::Temp(temp) => {
                        Operand::write(self.define(rewrite, usize::from(*temp), scope, inherited.root))
                    }
                    _ => return Err(Refusal::new("a rule writes to something that is no register")),
                });
            }
            for input in &step.inputs {
                let operand = self.argument(input, scope)?;
                operands.push(self.fit(operand, step, &operands));
            }
            self.unless_refused(())?;

            let inst = self.emit(self.resizing(step.opcode, &operands), &operands);
            let traits = self.tables[step.opcode].traits;
            self.function[inst].flags |= step.flags;
            if traits.contains(Traits::FLOAT) && (step.inherit || self.stage == Stage::Select) {
                self.function[inst].flags |= inherited.flags;
            }
            if traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE) {
                self.function[inst].memory = inherited.memory;
            }
            if self.by_rule.len() <= inst.index() {
                self.by_rule.resize(2 * inst.index() + 1, false);
            }
            self.by_rule[inst.index()] = true;
        }
        Ok(())
    }

    /// An extension to a type that is no wider truncates or copies, so that one rule serves all sizes.
    #[inline]
    fn resizing(&self, opcode: Opcode, operands: &[Operand]) -> Opcode {
        if !matches!(opcode, op::G_ANYEXT | op::G_ZEXT | op::G_SEXT | op::G_TRUNC | op::G_BITCAST) {
            return opcode;
        }
        let [to, from] = [0, 1].map(|index| operands[index].reg().map_or(Ty::NONE, |reg| self.ty(reg)));
        match to.bits() < from.bits() {
            _ if to == from => op::COPY,
            true if opcode != op::G_BITCAST => op::G_TRUNC,
            _ => opcode,
        }
    }

    #[inline]
    fn define(&mut self, rewrite: &Rewrite, temp: usize, scope: &mut Scope, root: InstId) -> Reg {
        if scope.temps[temp] == UNDEFINED {
            let ty = self.evaluate_type(&rewrite.temps[temp].ty, scope.frame);
            let reg = self.function.add_reg(ty);
            self.function[reg].bank = rewrite.temps[temp].bank;
            self.bank_like_root(reg, root);
            scope.temps[temp] = reg;
        }
        scope.temps[temp]
    }

    /// In the selector every register needs a bank. Where the rule gives none, it is the root's.
    #[inline]
    fn bank_like_root(&mut self, reg: Reg, root: InstId) {
        if self.stage == Stage::Select && self.function[reg].bank.is_none() {
            let first = self.function.operands(root).iter().find_map(|operand| operand.reg());
            self.function[reg].bank = first.and_then(|first| self.function[first].bank);
        }
    }

    #[inline(always)]
    fn argument(&mut self, arg: &Arg, scope: &Scope) -> Result<Operand, Refusal> {
        Ok(match arg {
            Arg::Temp(temp) => Operand::read(scope.temps[usize::from(*temp)]),
            Arg::Number(number) => Operand::Imm(self.evaluate(number, scope.frame)),
            Arg::Output { call, index } => {
                scope.outputs[usize::from(scope.starts[usize::from(*call)] + index)]
            }
            Arg::Matched(place) => match self.operand(scope.frame, *place) {
                Some(&Operand::Reg { reg, subreg, .. }) => {
                    Operand::Reg { reg, subreg, flags: RegFlags::empty(), tied: None }
                }
                Some(&operand) => operand,
                None => return Err(Refusal::new("a rule reads an operand that the instruction lacks")),
            },
            _ => return self.rare_argument(arg, scope),
        })
    }

    fn rare_argument(&mut self, arg: &Arg, scope: &Scope) -> Result<Operand, Refusal> {
        let frame = scope.frame;
        let operand = match arg {
            Arg::Constant(value, ty) => {
                let (value, ty) = (self.evaluate(value, frame), self.evaluate_type(ty, frame));
                let reg = self.constant(ty, value);
                self.bank_like_root(reg, self.matches.root());
                Operand::read(reg)
            }
            Arg::Reg(hook) => Operand::read(Reg::from_raw(self.evaluate(hook, frame))),
            Arg::Physical(reg) => Operand::physical(*reg, RegFlags::empty()),
            Arg::SubRegIndex(subreg) => Operand::SubRegIndex(*subreg),
            Arg::Part(whole, subreg) => {
                let whole = self.argument(whole, scope)?;
                let reg = self.whole_register(whole).reg();
                let reg =
                    reg.ok_or_else(|| Refusal::new("a rule takes a part of something that is no register"))?;
                Operand::Reg { reg, subreg: Some(*subreg), flags: RegFlags::empty(), tied: None }
            }
            Arg::Symbol(place, flag, more) => match self.operand(frame, *place).copied() {
                Some(Operand::Global { name, offset, .. }) => Operand::Global {
                    name,
                    offset: offset.wrapping_add(self.evaluate(more, frame)),
                    flag: *flag,
                },
                _ => return Err(Refusal::new("a rule takes the symbol of something that is no global")),
            },
            _ => self.argument(arg, scope)?,
        };
        self.unless_refused(operand)
    }

    /// Gives `operand` the form that it needs as the next of `step`'s operands, after `earlier`.
    #[inline(always)]
    fn fit(&mut self, operand: Operand, step: &Step, earlier: &[Operand]) -> Operand {
        let value = match operand {
            Operand::Reg { subreg: Some(_), .. } if !matches!(step.opcode, op::COPY | op::REG_SEQUENCE) => {
                return self.whole_register(operand);
            }
            Operand::Imm(value) | Operand::Int { value, .. } | Operand::Float { value, .. } => value,
            _ => return operand,
        };
        if !self.tables[step.opcode].is_generic() {
            return Operand::Imm(value);
        }
        let bits = || earlier[0].reg().map_or(0, |result| self.ty(result).bits());
        match self.tables.signature(step.opcode).operands.get(earlier.len()).map(|info| info.kind) {
            Some(OperandKind::Predicate) => Operand::Predicate(Predicate(value as u8)),
            Some(OperandKind::Constant) if step.opcode == op::G_FCONSTANT => {
                let format = match bits() {
                    16 => FloatFormat::Half,
                    32 => FloatFormat::Single,
                    _ => FloatFormat::Double,
                };
                Operand::Float { value: sign_extend(value, bits()), format }
            }
            Some(OperandKind::Constant) => Operand::Int { value: sign_extend(value, bits()), bits: bits() },
            _ => Operand::Imm(value),
        }
    }

    /// `operand`, copied to a register of its own if it is a part of one.
    fn whole_register(&mut self, operand: Operand) -> Operand {
        let Operand::Reg { reg, subreg: Some(subreg), .. } = operand else { return operand };
        let part = self.function.add_reg(Ty::scalar(self.tables[subreg].bits));
        self.function[part].bank = self.function[reg].bank;
        self.emit(op::COPY, &[Operand::write(part), operand]);
        Operand::read(part)
    }

    /// Marks the implicit writes of the instructions from `first` on that none of them reads.
    fn mark_dead_writes(&mut self, first: usize) {
        let end = self.function.inst_count();
        for inst in (first..end).map(InstId::new) {
            let signature = self.tables.signature(self.function[inst].opcode);
            for &written in signature.implicit_defs.iter().filter(|&&reg| !self.tables.is_reserved(reg)) {
                let reads = |operand: &Operand| matches!(operand, Operand::Phys { reg, .. } if !operand.is_def() && self.tables.overlap(*reg, written));
                let write = Operand::physical(written, RegFlags::IMPLICIT | RegFlags::DEF);
                let later = (inst.index() + 1..end).map(|index| self.function.operands(InstId::new(index)));
                let is_read = later
                    .map(|operands| (operands.iter().any(reads), operands.contains(&write)))
                    .find(|&(reads, writes)| reads || writes)
                    .is_some_and(|(reads, _)| reads);
                let position = self.function.operands(inst).iter().position(|operand| *operand == write);
                if let Some(position) = position.filter(|_| !is_read) {
                    let dead =
                        Operand::physical(written, RegFlags::IMPLICIT | RegFlags::DEF | RegFlags::DEAD);
                    self.function.set_operand(inst, position, dead);
                }
            }
        }
    }
}
