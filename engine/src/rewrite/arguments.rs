//! Works out the operands that a rewrite names.

use super::Scope;
use crate::{Context, HookValue, Refusal};
use tinsel_mir::{FloatFormat, Operand, Reg, RegFlags};
use tinsel_tables::{Action, Arg, Expr, Opcode, OpcodeKind, OperandKind, Predicate, Ty, op, sign_extend};

impl<'a> Context<'a> {
    /// Adds `inputs` to the `operands` of an `opcode`.
    #[inline(always)]
    pub(super) fn add_inputs(
        &mut self,
        operands: &mut Vec<Operand>,
        inputs: &'a [Arg],
        (opcode, kind): (Opcode, OpcodeKind),
        outer: Scope,
    ) -> Result<(), Refusal> {
        for input in inputs {
            let (input, scope) = self.behind_outputs(input, outer);
            if let Arg::Matched(place) = input
                && let Some(reg) = self.register(scope.frame, *place)
            {
                operands.push(Operand::read(reg));
            } else if let (Arg::Number(Expr::Literal(value)), OpcodeKind::Target) = (input, kind) {
                operands.push(Operand::Imm(*value));
            } else if let Arg::Temp(temp) = input {
                operands.push(Operand::read(*self.scratch.temp(scope, *temp)));
            } else {
                self.add_other_input(operands, input, opcode, scope)?;
            }
        }
        Ok(())
    }

    /// What `arg` stands for, with the scope of that. An operand pattern's output is worked out where it is used.
    #[inline(always)]
    fn behind_outputs(&mut self, mut arg: &'a Arg, mut scope: Scope) -> (&'a Arg, Scope) {
        while let Arg::Output { call, index } = *arg
            && let Some(arm) = self.matches.arm(scope.frame, call)
            && let Action::Rewrite(rewrite) = &arm.rule.action
        {
            arg = &rewrite.values[usize::from(index)];
            scope = Scope { frame: arm.frame, temps: *self.matches.temps(scope.frame, call) };
        }
        (arg, scope)
    }

    #[inline(never)]
    fn add_other_input(
        &mut self,
        operands: &mut Vec<Operand>,
        input: &'a Arg,
        opcode: Opcode,
        scope: Scope,
    ) -> Result<(), Refusal> {
        let operand = match self.argument(input, scope)? {
            plain @ Operand::Reg { subreg: None, .. } => plain,
            number @ Operand::Imm(_) if self.tables[opcode].kind == OpcodeKind::Target => number,
            other => self.fit(other, opcode, operands),
        };
        operands.push(operand);
        Ok(())
    }

    pub(super) fn argument(&mut self, arg: &'a Arg, scope: Scope) -> Result<Operand, Refusal> {
        let (arg, scope) = self.behind_outputs(arg, scope);
        let frame = scope.frame;
        let operand = match arg {
            Arg::Temp(temp) => Operand::read(*self.scratch.temp(scope, *temp)),
            Arg::Number(number) => Operand::Imm(self.evaluate(number, frame)),
            Arg::Output { .. } => return Err(Refusal::new("a rule reads an output that no pattern gave")),
            Arg::Matched(place) => match self.operand(frame, *place) {
                Some(&Operand::Reg { reg, subreg, .. }) => {
                    Operand::Reg { reg, subreg, flags: RegFlags::empty(), tied: None }
                }
                Some(&operand) => operand,
                None => return Err(Refusal::new("a rule reads an operand that the instruction lacks")),
            },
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
        };
        self.unless_refused(operand)
    }

    /// Gives `operand` the form that it needs as the operand of an `opcode` that follows `earlier`.
    fn fit(&mut self, operand: Operand, opcode: Opcode, earlier: &[Operand]) -> Operand {
        let value = match operand {
            Operand::Reg { .. } if !matches!(opcode, op::COPY | op::REG_SEQUENCE) => {
                return self.whole_register(operand);
            }
            Operand::Imm(value) | Operand::Int { value, .. } | Operand::Float { value, .. } => value,
            _ => return operand,
        };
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
