//! Builds what a matched rule says, in place of its root.

use crate::matcher::{Frame, Match};
use crate::{Context, HookValue, Refusal, Stage};
use tinsel_mir::{FloatFormat, InstId, MemList, Operand, Point, Reg, RegFlags};
use tinsel_tables::{
    Action, Arg, Expr, InstFlags, Opcode, OpcodeInfo, OpcodeKind, OperandKind, PhysReg, Predicate, Rewrite,
    Step, Traits, Ty, op, sign_extend,
};

/// A temporary that no step has defined yet.
const UNDEFINED: Reg = Reg(u32::MAX);

/// Stacks that rewrites share, so that none allocates.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The operands of the instruction being built.
    pub operands: Vec<Operand>,
    /// Instructions that may have died.
    pub unread: Vec<InstId>,
    /// The uniform register that the instruction being built reads without a copy.
    pub shared: Option<Reg>,
    temps: Vec<Reg>,
    /// What operand patterns gave, and where each pattern's outputs start.
    outputs: Vec<Operand>,
    starts: Vec<u32>,
    /// What new instructions take from the matched ones.
    flags: InstFlags,
    /// The flags that they must not have, whatever their records say.
    withheld: InstFlags,
    memory: MemList,
    /// The implicit writes of this rewrite, which count as dead until one of its instructions reads them.
    writes: Vec<(InstId, usize, PhysReg)>,
}

/// Where one rewrite's entries start in the stacks.
#[derive(Clone, Copy)]
struct Scope {
    frame: Frame,
    temps: u32,
    starts: u32,
}

/// What most arguments come to. Unlike an [`Operand`], it stays in the processor's registers.
enum Usual {
    Reg(Reg),
    Number(i64),
    Other,
}

impl<'a> Context<'a> {
    /// Replaces the root of `found`, which is the latest match and whose action is `rewrite`.
    pub fn rewrite(&mut self, found: Match<'a>, rewrite: &'a Rewrite) -> Result<(), Refusal> {
        let root = self.matches.root();
        let accessor = rewrite.memory.map_or(root, |slot| self.matches.inst(found.frame, slot));
        self.build_for(root);
        if accessor != root {
            self.at = Point::Before(accessor);
        }
        let first = (self.function.inst_count(), self.function.reg_count());
        // Only a float instruction with side effects has exceptions that the program can see.
        let may_raise = self.traits(root).contains(Traits::FLOAT | Traits::SIDE_EFFECTS);
        let scratch = &mut self.scratch;
        scratch.withheld =
            if may_raise { InstFlags::NO_FP_EXCEPT - self.function[root].flags } else { InstFlags::empty() };
        (scratch.flags, scratch.memory) =
            (self.function[root].flags & InstFlags::FAST_MATH, self.function[accessor].memory);
        scratch.temps.clear();
        scratch.outputs.clear();
        scratch.starts.clear();
        scratch.writes.clear();

        let (scope, results) = (self.open_scope(found, rewrite)?, self.function.operand_span(root));
        let mut are_defined = true;
        for (value, index) in rewrite.values.iter().zip(0..) {
            // The step that makes a result defines it directly.
            match (value, self.function.operand(results, index)) {
                (Arg::Temp(temp), Some(Operand::Reg { reg, .. }))
                    if *self.scratch.temp(scope, *temp) == UNDEFINED =>
                {
                    *self.scratch.temp(scope, *temp) = *reg;
                }
                _ => are_defined = false,
            }
        }
        rewrite.steps.iter().try_for_each(|step| self.take_step(step, rewrite, scope))?;
        if !are_defined {
            self.copy_values(root, rewrite, scope)?;
        }
        if self.came_with_banks && self.stage == Stage::Select {
            self.mark_ends_of_masks(first);
        }
        self.erase(root);
        if accessor != root && !self.function[accessor].is_erased() {
            self.erase(accessor);
        }
        Ok(())
    }

    /// Gives the results of `root` those values that no step has defined them with.
    fn copy_values(&mut self, root: InstId, rewrite: &Rewrite, scope: Scope) -> Result<(), Refusal> {
        for (index, value) in rewrite.values.iter().enumerate() {
            match (self.function.operands(root)[index], self.argument(value, scope)?) {
                (Operand::Reg { reg: result, .. }, Operand::Reg { reg, subreg: None, .. })
                    if result == reg => {}
                (Operand::Reg { reg: result, .. }, Operand::Reg { reg, subreg: None, .. })
                    if self.stage != Stage::Select =>
                {
                    self.replace(result, reg);
                }
                (result, value) => drop(self.emit(op::COPY, &[result, value])),
            }
        }
        Ok(())
    }

    /// Starts on the rewrite of `found`, by building what its operand patterns give.
    #[inline(always)]
    fn open_scope(&mut self, found: Match<'a>, rewrite: &Rewrite) -> Result<Scope, Refusal> {
        let scratch = &mut self.scratch;
        let scope = Scope {
            frame: found.frame,
            temps: scratch.temps.len() as u32,
            starts: scratch.starts.len() as u32,
        };
        rewrite.temps.iter().for_each(|_| scratch.temps.push(UNDEFINED));
        if rewrite.calls > 0 {
            self.build_patterns(scope, rewrite.calls)?;
        }
        Ok(scope)
    }

    fn build_patterns(&mut self, outer: Scope, calls: u8) -> Result<(), Refusal> {
        (0..calls).for_each(|_| self.scratch.starts.push(0));
        for call in 0..calls {
            let Some(arm) = self.matches.arm(outer.frame, call) else { continue };
            let Action::Rewrite(rewrite) = &arm.rule.action else { continue };
            let scope = self.open_scope(arm, rewrite)?;
            rewrite.steps.iter().try_for_each(|step| self.take_step(step, rewrite, scope))?;
            self.scratch.starts[outer.starts as usize + usize::from(call)] =
                self.scratch.outputs.len() as u32;
            for value in &rewrite.values {
                let output = match self.usual_argument(value, scope) {
                    Usual::Reg(reg) => Operand::read(reg),
                    Usual::Number(value) => Operand::Imm(value),
                    Usual::Other => self.argument(value, scope)?,
                };
                self.scratch.outputs.push(output);
            }
        }
        Ok(())
    }

    fn take_step(&mut self, step: &Step, rewrite: &Rewrite, scope: Scope) -> Result<(), Refusal> {
        let info = &self.tables[step.opcode];
        self.scratch.operands.clear();
        for result in &step.results {
            let operand = match result {
                Arg::Temp(temp) => Operand::write(self.define(rewrite, *temp, scope)),
                Arg::Physical(reg) => Operand::physical(*reg, RegFlags::DEF),
                _ => return Err(Refusal::new("a rule writes to something that is no register")),
            };
            self.scratch.operands.push(operand);
        }
        for input in &step.inputs {
            match self.usual_argument(input, scope) {
                Usual::Reg(reg) => self.scratch.operands.push(Operand::read(reg)),
                Usual::Number(value) if info.kind == OpcodeKind::Target => {
                    self.scratch.operands.push(Operand::Imm(value))
                }
                _ => self.add_input(input, step.opcode, scope)?,
            }
        }
        self.unless_refused(())?;

        let inherits = info.traits.contains(Traits::FLOAT) && (step.inherit || self.stage == Stage::Select);
        let flags = (info.flags - self.scratch.withheld)
            | step.flags
            | if inherits { self.scratch.flags } else { InstFlags::empty() };
        let inst = if info.kind == OpcodeKind::Target {
            self.insert_target(step.opcode, info, flags)?
        } else {
            if let Some(&Operand::Phys { reg, .. }) = self.scratch.operands.get(1) {
                self.note_read(reg);
            }
            self.function.insert_with(
                self.at,
                self.resizing(step.opcode),
                &self.scratch.operands,
                flags,
                self.source,
            )
        };
        if info.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE) {
            self.function[inst].memory = self.scratch.memory;
            if info.is_generic()
                && rewrite.memory.is_none()
                && !self.traits(self.matches.root()).intersects(Traits::MAY_LOAD | Traits::MAY_STORE)
            {
                self.describe_constant_load(inst);
            }
        }
        Ok(())
    }

    /// Adds the next input of an `opcode`, whatever it is.
    fn add_input(&mut self, input: &Arg, opcode: Opcode, scope: Scope) -> Result<(), Refusal> {
        let operand = match self.argument(input, scope)? {
            plain @ Operand::Reg { subreg: None, .. } => plain,
            number @ Operand::Imm(_) if self.tables[opcode].kind == OpcodeKind::Target => number,
            other => self.fit(other, opcode),
        };
        self.scratch.operands.push(operand);
        Ok(())
    }

    /// Builds a target instruction from the explicit operands at hand.
    #[inline(always)]
    fn insert_target(
        &mut self,
        opcode: Opcode,
        info: &OpcodeInfo,
        flags: InstFlags,
    ) -> Result<InstId, Refusal> {
        let (signature, is_final) = (&self.tables[info.signature], self.stage == Stage::Select);
        let copies_results = is_final && self.constrain_new_operands(info, signature)?;
        if !self.scratch.writes.is_empty() {
            signature.implicit_uses.iter().for_each(|&reg| self.note_read(reg));
        }
        let inst = self.function.insert_with(self.at, opcode, &self.scratch.operands, flags, self.source);
        for (&reg, index) in signature.implicit_defs.iter().zip(self.scratch.operands.len()..) {
            let is_dead = is_final && !self.tables.is_reserved(reg);
            if is_dead {
                self.scratch.writes.push((inst, index, reg));
            }
            let dead = if is_dead { RegFlags::DEAD } else { RegFlags::empty() };
            self.function.add_implicit(inst, reg, RegFlags::DEF | dead);
        }
        for &reg in &signature.implicit_uses {
            self.function.add_implicit(inst, reg, RegFlags::empty());
        }
        if copies_results {
            self.constrain_selected(inst)?;
        }
        Ok(inst)
    }

    /// Brings the latest implicit write of `read` in this rewrite back to life.
    fn note_read(&mut self, read: PhysReg) {
        if let Some(&(inst, index, reg)) =
            self.scratch.writes.iter().rfind(|write| self.tables.overlap(write.2, read))
        {
            self.function.set_operand(
                inst,
                index,
                Operand::physical(reg, RegFlags::IMPLICIT | RegFlags::DEF),
            );
        }
    }

    /// An extension to a type that is no wider truncates or copies, so that one rule serves all sizes.
    #[inline(always)]
    fn resizing(&self, opcode: Opcode) -> Opcode {
        if !matches!(opcode, op::G_ANYEXT | op::G_ZEXT | op::G_SEXT | op::G_TRUNC | op::G_BITCAST) {
            return opcode;
        }
        let [to, from] =
            [0, 1].map(|index| self.scratch.operands[index].reg().map_or(Ty::NONE, |reg| self.ty(reg)));
        match to.bits() < from.bits() {
            _ if to == from => op::COPY,
            true if opcode != op::G_BITCAST => op::G_TRUNC,
            _ => opcode,
        }
    }

    #[inline(always)]
    fn define(&mut self, rewrite: &Rewrite, temp: u8, scope: Scope) -> Reg {
        if *self.scratch.temp(scope, temp) == UNDEFINED {
            let declared = &rewrite.temps[usize::from(temp)];
            let ty = self.evaluate_type(&declared.ty, scope.frame);
            let reg = self.function.add_reg(ty);
            self.function[reg].bank = declared.bank;
            self.bank_like_root(reg);
            *self.scratch.temp(scope, temp) = reg;
        }
        let reg = *self.scratch.temp(scope, temp);
        if let Some(class) = rewrite.temps[usize::from(temp)].class {
            self.function[reg].class.get_or_insert(class);
        }
        reg
    }

    /// Says where the lane masks end that never leave a rewrite, as LLVM's selector does. That began at `first`.
    #[cold]
    fn mark_ends_of_masks(&mut self, first: (usize, usize)) {
        for inst in (first.0..self.function.inst_count()).map(InstId::new) {
            for index in 0..self.function.operands(inst).len() {
                let mut operand = self.function.operands(inst)[index];
                let Operand::Reg { reg, flags, .. } = &mut operand else { continue };
                let info = &self.function[*reg];
                if reg.index() >= first.1 && info.bank.is_some_and(|bank| self.tables[bank].lane_mask) {
                    match (flags.contains(RegFlags::DEF), info.uses()) {
                        (true, 0) => *flags |= RegFlags::DEAD,
                        (false, 1) if self.tables[self.function[inst].opcode].kind == OpcodeKind::Target => {
                            *flags |= RegFlags::KILLED
                        }
                        _ => continue,
                    }
                    self.function.set_operand(inst, index, operand);
                }
            }
        }
    }

    /// In the selector every register needs a bank. Where the rule gives none, it is the root's.
    #[inline]
    fn bank_like_root(&mut self, reg: Reg) {
        if self.stage == Stage::Select && self.function[reg].bank.is_none() {
            let first = self.function.operands(self.matches.root()).iter().find_map(|operand| operand.reg());
            self.function[reg].bank = first.and_then(|first| self.function[first].bank);
        }
    }

    /// `arg`, if it is a whole register or a number that is at hand.
    #[inline(always)]
    fn usual_argument(&mut self, arg: &Arg, scope: Scope) -> Usual {
        match arg {
            Arg::Number(Expr::Literal(value)) => Usual::Number(*value),
            Arg::Temp(temp) => Usual::Reg(*self.scratch.temp(scope, *temp)),
            Arg::Matched(place) => self.register(scope.frame, *place).map_or(Usual::Other, Usual::Reg),
            Arg::Output { call, index } => match *self.scratch.output(scope, *call, *index) {
                Operand::Reg { reg, subreg: None, .. } => Usual::Reg(reg),
                Operand::Imm(value) => Usual::Number(value),
                _ => Usual::Other,
            },
            _ => Usual::Other,
        }
    }

    fn argument(&mut self, arg: &Arg, scope: Scope) -> Result<Operand, Refusal> {
        Ok(match arg {
            Arg::Temp(temp) => Operand::read(*self.scratch.temp(scope, *temp)),
            Arg::Number(number) => Operand::Imm(self.evaluate(number, scope.frame)),
            Arg::Output { call, index } => *self.scratch.output(scope, *call, *index),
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

    fn rare_argument(&mut self, arg: &Arg, scope: Scope) -> Result<Operand, Refusal> {
        let frame = scope.frame;
        let operand = match arg {
            Arg::Constant(value, ty) => {
                let (value, ty) = (self.evaluate(value, frame), self.evaluate_type(ty, frame));
                let reg = self.constant(ty, value);
                self.bank_like_root(reg);
                Operand::read(reg)
            }
            Arg::Reg(hook) => Operand::read(Reg::from_raw(self.evaluate(hook, frame))),
            Arg::Physical(reg) => {
                self.note_read(*reg);
                Operand::physical(*reg, RegFlags::empty())
            }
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

    /// Gives `operand` the form that it needs as the next operand of an `opcode`.
    fn fit(&mut self, operand: Operand, opcode: Opcode) -> Operand {
        let value = match operand {
            Operand::Reg { .. } if !matches!(opcode, op::COPY | op::REG_SEQUENCE) => {
                return self.whole_register(operand);
            }
            Operand::Imm(value) | Operand::Int { value, .. } | Operand::Float { value, .. } => value,
            _ => return operand,
        };
        let earlier = &self.scratch.operands;
        let bits = || earlier[0].reg().map_or(0, |result| self.ty(result).bits());
        match self.tables.signature(opcode).operands.get(earlier.len()).map(|info| info.kind) {
            Some(OperandKind::Predicate) => Operand::Predicate(Predicate(value as u8)),
            Some(OperandKind::Constant) if opcode == op::G_FCONSTANT => {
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
}

impl Scratch {
    #[inline(always)]
    fn output(&self, scope: Scope, call: u8, index: u8) -> &Operand {
        &self.outputs[self.starts[scope.starts as usize + usize::from(call)] as usize + usize::from(index)]
    }

    #[inline(always)]
    fn temp(&mut self, scope: Scope, temp: u8) -> &mut Reg {
        &mut self.temps[scope.temps as usize + usize::from(temp)]
    }
}
