//! Builds a rule's result, with formulas for its numbers. Each of those stands in a register of its own.

use super::Obstacle;
use super::pattern::{Frame, Holder, Pattern, is_within, splat, valid_range};
use super::term::Term;
use super::word::Formula;
use tinsel_engine::mir::{InstId, MemList, Operand, Reg, RegFlags};
use tinsel_engine::tables::{
    Action, Arg, BankId, Expr, InstFlags, Opcode, OperandKind, Rewrite, Step, Traits, Ty, op,
};
use tinsel_sim::Bits;

/// What a step may take.
#[derive(Clone, Copy)]
enum Value {
    Operand(Operand),
    Number(Term),
}

/// The result of a rule, as it is being built behind the pattern.
pub struct Replacement<'p, 'a, 'c> {
    pattern: &'p mut Pattern<'a, 'c>,
    /// The registers that stand for numbers and constants.
    pub presets: Vec<(Reg, Bits<Formula>)>,
    /// That each immediate is one that its instruction can have.
    pub is_well_formed: Term,
    /// The bank of new registers that name none, in a `select` rule.
    home: Option<BankId>,
    selects: bool,
    flags: InstFlags,
    memory: MemList,
}

fn unsupported(what: &str) -> Obstacle {
    Obstacle::Unsupported(what.into())
}

fn rewrite_of<'c>(frame: &Frame<'c>) -> Result<&'c Rewrite, Obstacle> {
    let Action::Rewrite(rewrite) = &frame.found.rule.action else {
        return Err(unsupported("it builds nothing"));
    };
    Ok(rewrite)
}

impl<'p, 'a, 'c> Replacement<'p, 'a, 'c> {
    /// Builds what replaces the root of `frame`.
    pub fn build(
        pattern: &'p mut Pattern<'a, 'c>,
        frame: &Frame<'c>,
        selects: bool,
    ) -> Result<Self, Obstacle> {
        let (root, rewrite, function) = (frame.slots[&0], rewrite_of(frame)?, &*pattern.cx.function);
        let results = function.results(root).to_vec();
        let first = function.operands(root).iter().find_map(|operand| operand.reg());
        let mut this = Replacement {
            presets: Vec::new(),
            is_well_formed: Term::truth(true),
            home: first.filter(|_| selects).and_then(|reg| function[reg].bank),
            selects,
            flags: function[root].flags & InstFlags::FAST_MATH,
            memory: function[rewrite.memory.map_or(root, |slot| frame.slots[&slot])].memory,
            pattern,
        };
        this.pattern.cx.build_for(root);
        let mut temps = vec![None; rewrite.temps.len()];
        for (value, result) in rewrite.values.iter().zip(&results) {
            if let Arg::Temp(temp) = value {
                temps[usize::from(*temp)].get_or_insert(result.reg().ok_or(unsupported("it has no result"))?);
            }
        }
        for (value, &result) in this.rewrite(frame, temps)?.into_iter().zip(&results) {
            let value = this.operand(value, 64);
            if value.reg() != result.reg() {
                this.pattern.cx.emit(op::COPY, &[result, value]);
            }
        }
        Ok(this)
    }

    /// Puts formulas in place of the pattern's own immediates. Nothing can be built after that.
    pub fn finish(&mut self) {
        for number in self.pattern.numbers.clone() {
            if let Holder::Immediate((inst, index)) = number.holder {
                let first = self.pattern.operand((inst, 0));
                let operand = self.operand(Value::Number(number.value), self.type_of(first).bits());
                self.pattern.cx.function.set_operand(inst, index, operand);
            }
        }
    }

    /// Builds the steps of `frame`, after those of its arms, and gives its values.
    fn rewrite(&mut self, frame: &Frame<'c>, mut temps: Vec<Option<Reg>>) -> Result<Vec<Value>, Obstacle> {
        let (rewrite, mut outputs) = (rewrite_of(frame)?, Vec::new());
        for arm in &frame.arms {
            outputs.push(self.rewrite(arm, vec![None; rewrite_of(arm)?.temps.len()])?);
        }
        for step in &rewrite.steps {
            for result in &step.results {
                if let Arg::Temp(temp) = *result
                    && temps[usize::from(temp)].is_none()
                {
                    let declared = &rewrite.temps[usize::from(temp)];
                    let ty = self.ty(&declared.ty, frame)?;
                    temps[usize::from(temp)] = Some(self.register(ty, declared.bank.or(self.home)));
                }
            }
            let all =
                step.results.iter().chain(&step.inputs).map(|arg| self.value(arg, frame, &temps, &outputs));
            let values = all.collect::<Result<Vec<_>, _>>()?;
            self.take_step(step, &values);
        }
        rewrite.values.iter().map(|arg| self.value(arg, frame, &temps, &outputs)).collect()
    }

    fn take_step(&mut self, step: &Step, values: &[Value]) -> InstId {
        let tables = self.pattern.cx.tables;
        let mut operands: Vec<Operand> = Vec::new();
        for (index, &value) in values.iter().enumerate() {
            let first = operands.first().map_or(Ty::NONE, |&first| self.type_of(first));
            if let Value::Number(number) = value {
                let range = valid_range(tables, step.opcode, index, first);
                self.is_well_formed = self.is_well_formed & is_within(number, range);
            }
            let kind = tables.signature(step.opcode).operands.get(index).map(|operand| operand.kind);
            operands.push(
                match self.operand(value, if kind == Some(OperandKind::Constant) { first.bits() } else { 64 })
                {
                    Operand::Reg { reg, .. } if index < step.results.len() => Operand::write(reg),
                    Operand::Phys { reg, .. } if index < step.results.len() => {
                        Operand::physical(reg, RegFlags::DEF)
                    }
                    operand => operand,
                },
            );
        }
        let opcode = self.resizing(step.opcode, &operands);
        let inst = self.pattern.cx.emit(opcode, &operands);
        let inherits = tables[opcode].traits.contains(Traits::FLOAT) && (step.inherit || self.selects);
        let built = &mut self.pattern.cx.function[inst];
        built.flags |= step.flags | if inherits { self.flags } else { InstFlags::empty() };
        if tables[opcode].traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE) {
            built.memory = self.memory;
        }
        inst
    }

    /// An extension to a type that is no wider is a truncation or a copy.
    fn resizing(&self, opcode: Opcode, operands: &[Operand]) -> Opcode {
        match (opcode, operands) {
            (op::G_ANYEXT | op::G_ZEXT | op::G_SEXT, &[to, from])
                if self.type_of(to).bits() <= self.type_of(from).bits() =>
            {
                op::G_TRUNC
            }
            _ => opcode,
        }
    }

    fn value(
        &mut self,
        arg: &Arg,
        frame: &Frame<'c>,
        temps: &[Option<Reg>],
        outputs: &[Vec<Value>],
    ) -> Result<Value, Obstacle> {
        let missing = || unsupported("it reads something that is not there");
        Ok(Value::Operand(match arg {
            Arg::Number(expr) => return self.pattern.evaluate(expr, frame).map(Value::Number),
            Arg::Output { call, index } => return Ok(outputs[usize::from(*call)][usize::from(*index)]),
            Arg::Matched(place) => match self.pattern.number_in(Holder::Immediate(frame.site(*place))) {
                Some(number) => return Ok(Value::Number(number)),
                None => {
                    let operand = self.pattern.operand(frame.site(*place));
                    operand.reg().map_or(operand, Operand::read)
                }
            },
            Arg::Temp(temp) => Operand::read(temps[usize::from(*temp)].ok_or_else(missing)?),
            Arg::Constant(value, ty) => {
                let (value, ty) = (self.pattern.evaluate(value, frame)?, self.ty(ty, frame)?);
                self.preset(value, ty, self.home)
            }
            Arg::Reg(hook) => {
                Operand::read(Reg(self.pattern.evaluate(hook, frame)?.value().ok_or_else(missing)? as u32))
            }
            Arg::Physical(reg) => Operand::physical(*reg, RegFlags::empty()),
            Arg::SubRegIndex(part) => Operand::SubRegIndex(*part),
            Arg::Part(whole, part) => {
                let whole = self.value(whole, frame, temps, outputs)?;
                let reg = self.operand(whole, 64).reg().ok_or_else(missing)?;
                let cx = &self.pattern.cx;
                let copy = self.register(Ty::scalar(cx.tables[*part].bits), cx.function[reg].bank);
                let part = Operand::Reg { reg, subreg: Some(*part), flags: RegFlags::empty(), tied: None };
                self.pattern.cx.emit(op::COPY, &[Operand::write(copy), part]);
                Operand::read(copy)
            }
            Arg::Symbol(place, flag, more) => {
                let more = self.pattern.evaluate(more, frame)?.value().ok_or(Obstacle::NeedsNumbers)?;
                let Operand::Global { name, offset, .. } = self.pattern.operand(frame.site(*place)) else {
                    return Err(missing());
                };
                Operand::Global { name, offset: offset.wrapping_add(more as i64), flag: *flag }
            }
        }))
    }

    /// `value` as an operand. A number that is not known gets a register of at least 64 and `bits` bits.
    fn operand(&mut self, value: Value, bits: u32) -> Operand {
        match value {
            Value::Operand(operand) => operand,
            Value::Number(number) => match number.value() {
                Some(known) => Operand::Imm(known as i64),
                None => self.preset(number, Ty::scalar(bits.max(64)), None),
            },
        }
    }

    fn preset(&mut self, value: Term, ty: Ty, bank: Option<BankId>) -> Operand {
        let reg = self.register(ty, bank);
        self.presets.push((reg, splat(value, ty)));
        Operand::read(reg)
    }

    fn register(&mut self, ty: Ty, bank: Option<BankId>) -> Reg {
        let reg = self.pattern.cx.function.add_reg(ty);
        self.pattern.cx.function[reg].bank = bank;
        reg
    }

    fn ty(&mut self, expr: &Expr, frame: &Frame<'c>) -> Result<Ty, Obstacle> {
        Ok(Ty::from_raw(self.pattern.evaluate(expr, frame)?.value().ok_or(Obstacle::NeedsNumbers)? as i64))
    }

    fn type_of(&self, operand: Operand) -> Ty {
        operand.reg().map_or(Ty::NONE, |reg| self.pattern.cx.ty(reg))
    }
}
