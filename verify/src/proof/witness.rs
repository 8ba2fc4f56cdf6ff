//! Turns a solver's model into a function and values, so that the engine and the interpreter can confirm it.

use super::claim::Claim;
use super::pattern::Holder;
use super::term::{Model, Term, mask};
use super::word::Formula;
use crate::instance::{Input, Instance};
use tinsel_engine::mir::{Function, Operand, Point, Reg};
use tinsel_engine::tables::{Opcode, Predicate, op};
use tinsel_sim::{Bits, Value, Wave, Word};

/// An instance, and values on which a rule should go wrong.
pub struct Witness {
    pub instance: Instance,
    pub lanes: u32,
    active: u64,
    values: Vec<(Reg, Vec<Value>)>,
    /// The space, address and contents of each byte that the pattern loads.
    bytes: Vec<[u128; 3]>,
}

/// A register like `reg`, which a new instruction at `at` defines.
fn define(function: &mut Function, at: Point, like: Reg, opcode: Opcode, inputs: &[Operand]) -> Reg {
    let (info, reg) = (function[like], function.add_reg(function[like].ty));
    (function[reg].bank, function[reg].uniform) = (info.bank, info.uniform);
    function.insert(at, opcode, &[&[Operand::write(reg)], inputs].concat());
    reg
}

impl Witness {
    /// `instance` with the numbers of `model`, and with inputs of which the engine knows what `model` says.
    pub fn new(mut instance: Instance, claim: &Claim, model: &Model) -> Witness {
        let (function, mut values) = (&mut instance.function, Vec::new());
        let at = Point::Before(claim.instructions[0]);
        let number = |term: Term| term.under(model) as i64;
        let constant = |function: &mut Function, like: Reg, value: i64| {
            let bits = function[like].ty.bits();
            let value = tinsel_engine::tables::sign_extend(value, bits);
            define(function, at, like, op::G_CONSTANT, &[Operand::Int { value, bits }])
        };
        instance.inputs.clear();
        for (old, formulas) in &claim.inputs {
            let matched = claim.numbers.iter().find(|number| number.holder == Holder::Constant(*old));
            let mut reg = match matched {
                Some(matched) => constant(function, *old, number(matched.value)),
                None => {
                    let reg = define(function, at, *old, op::IMPLICIT_DEF, &[]);
                    instance.scaffolding.extend(function[reg].def());
                    instance.inputs.push(Input { reg, ty: function[reg].ty, uniform: formulas.len() == 1 });
                    values.push((reg, formulas.iter().map(|value| value_under(value, model)).collect()));
                    reg
                }
            };
            if let Some((_, facts)) = claim.facts.iter().find(|facts| facts.0 == *old && matched.is_none()) {
                let bits = function[reg].ty.bits();
                let kept = i64::from(bits) + 1 - number(facts.sign_bits);
                if kept < bits.into() {
                    reg = define(
                        function,
                        at,
                        reg,
                        op::G_SEXT_INREG,
                        &[Operand::read(reg), Operand::Imm(kept)],
                    );
                }
                let mut zeros = number(facts.zeros) & mask(bits) as i64;
                if zeros != 0 {
                    // The mask must not hide the copies of the sign.
                    zeros |= if zeros >> (kept - 1) == 0 { 0 } else { -1 << (kept - 1) };
                    let mask = constant(function, reg, !zeros);
                    reg = define(function, at, reg, op::G_AND, &[Operand::read(reg), Operand::read(mask)]);
                }
            }
            for &inst in &claim.instructions {
                for index in 0..function.operands(inst).len() {
                    if function.operands(inst)[index].reg() == Some(*old) {
                        function.set_reg(inst, index, reg);
                    }
                }
            }
        }
        for matched in &claim.numbers {
            let (Holder::Immediate((inst, index)), value) = (matched.holder, number(matched.value)) else {
                continue;
            };
            let operand = match function.operands(inst)[index] {
                Operand::Int { bits, .. } => Operand::Int { value, bits },
                Operand::Float { format, .. } => Operand::Float { value, format },
                Operand::Predicate(_) => Operand::Predicate(Predicate(value as u8)),
                _ => Operand::Imm(value),
            };
            function.set_operand(inst, index, operand);
        }
        instance.drop_unread(&claim.instructions);
        let bytes = claim
            .loads
            .iter()
            .map(|it| [it.space, it.address(), it.value.bits].map(|term| term.under(model)));
        Witness {
            instance,
            lanes: claim.lanes,
            active: claim.active.under(model) as u64,
            values,
            bytes: bytes.collect(),
        }
    }

    /// Puts the values in `wave`, which has [`Witness::lanes`].
    pub fn set_up(&self, wave: &mut Wave) {
        wave.set_active(self.active);
        self.values.iter().for_each(|(reg, values)| wave.set(*reg, values));
        for &[space, address, byte] in &self.bytes {
            if let Ok(place) = wave.place(space.into(), address.into(), 0) {
                wave.memory.write(place, 1, byte.into());
            }
        }
    }
}

fn value_under(value: &Bits<Formula>, model: &Model) -> Value {
    Value::from_fn(value.width(), |at, size| {
        let word = value.word(at, size);
        Word { bits: word.bits.under(model), undefined: 0, poison: word.poison.under(model) }
    })
}
