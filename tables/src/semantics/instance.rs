//! The ways to ask for the program of an instance.

use super::elaborate::{Elaborator, Outermost, Purpose};
use super::value::{Builder, Value};
use super::{Failure, Instance, Op, Program, Semantics, Shape};
use crate::{Subtarget, Tables, Ty};

impl Tables {
    /// How much of its register a target instruction sees in an operand of type `ty`.
    pub fn operand_bits(&self, ty: Ty) -> u32 {
        if ty.bits() == 1 { 1 } else { ty.bits().next_multiple_of(self.target.word_bits) }
    }
}

impl Semantics {
    /// What `instance` does on a chip.
    pub fn program(
        &self,
        tables: &Tables,
        subtarget: &Subtarget,
        instance: &Instance,
    ) -> Result<Program, Failure> {
        self.elaborate(tables, subtarget, instance, Purpose::Running)
    }

    /// The same with each `approximate` left in, for a verifier to make those errors.
    pub fn program_with_errors(
        &self,
        tables: &Tables,
        subtarget: &Subtarget,
        instance: &Instance,
    ) -> Result<Program, Failure> {
        self.elaborate(tables, subtarget, instance, Purpose::Verifying)
    }

    /// Whether `instance` has a program. Of each `map` it looks only at the first and the last item, which is
    /// far quicker for an instruction on matrices.
    pub fn check(&self, tables: &Tables, subtarget: &Subtarget, instance: &Instance) -> Result<(), Failure> {
        self.elaborate(tables, subtarget, instance, Purpose::Checking).map(drop)
    }

    fn elaborate(
        &self,
        tables: &Tables,
        subtarget: &Subtarget,
        instance: &Instance,
        purpose: Purpose,
    ) -> Result<Program, Failure> {
        let mut builder = Builder::new(purpose == Purpose::Checking);
        let mut operand = |(index, shape): (usize, &Shape)| match shape {
            Shape::Value(ty) if index < instance.results => Value::Type(*ty),
            Shape::Value(ty) => {
                Value::Bits(builder.wide(*ty, |b, at, size| b.add(Op::Input(index, at), size, &[])))
            }
            Shape::Number(value) => Value::Int(*value),
            Shape::Numbers(all) => Value::List(all.iter().copied().map(Value::Int).collect()),
        };
        let mut operands: Vec<_> = instance.operands.iter().enumerate().map(&mut operand).collect();
        let wrapping = instance.format.map(|format| &self.wrappings[usize::from(format.0)]);
        let extras = wrapping.map_or(&[][..], |wrapping| &wrapping.extras);
        let added = operands.split_off(operands.len().saturating_sub(extras.len()));
        let outermost = Some(Outermost {
            extras: extras.iter().map(String::as_str).zip(added).collect(),
            wrappers: wrapping.map_or(&[], |wrapping| &wrapping.wrappers),
        });
        let inputs = operands.split_off(instance.results.min(operands.len()));
        let types = operands.iter().map(Value::known_ty).collect::<Result<Vec<_>, _>>()?;
        let mut elaborator = Elaborator {
            tables,
            semantics: self,
            subtarget,
            instance,
            builder,
            choices: 0,
            purpose,
            depth: 0,
            spare: Vec::new(),
            outermost,
        };
        let results = elaborator.instruction(instance.opcode, instance.flags, &types, inputs)?;
        let mut program = elaborator.builder.program;
        program.results = results.into_iter().map(|result| result.parts.to_vec()).collect();
        program.whole_wave = self.meanings[instance.opcode.index()].whole_wave;
        if purpose != Purpose::Checking {
            program.prune();
        }
        Ok(program)
    }
}
