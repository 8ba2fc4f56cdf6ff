//! From an instruction's programs and operands to one graph, with the writes that follow it.

use super::arithmetic::Sized;
use super::code::{Operand, Operation};
use super::error::Fault;
use super::graph::{Graph, Id, Node, Words, ZERO, low_mask};
use super::registers::{Location, Registers, Unit, units};
use super::rounding::{heeds_mode, rounds};
use super::simulator::{Derived, Simulator};
use super::step::{Action, Compiled};
use super::waits::Queue;
use super::word::WordOp;
use smallvec::{SmallVec, smallvec};
use tinsel_tables::semantics::{self, Instance, NodeId, Op, Primitive, Program, Shape};
use tinsel_tables::{PhysKind, PhysReg, Ty};

/// Some bits of a register's word get a value.
pub(super) struct Write {
    pub location: Location,
    pub value: Id,
    pub bits: u32,
    /// Whether inactive lanes get it too.
    pub whole_wave: bool,
}

pub(super) struct Lowering<'a, 't> {
    pub simulator: &'a mut Simulator<'t>,
    pub registers: &'a mut Registers<'t>,
    /// How many registers of some files a wave has.
    pub limits: &'a [(u8, u16)],
    pub mode: u32,
    pub graph: Graph,
    pub writes: Vec<Write>,
    /// The offset of each operand that has one, in order.
    pub displacements: Vec<Id>,
    pub code: Compiled,
}

impl Lowering<'_, '_> {
    /// Adds `operation`. Its registers are displaced by the first of `offsets`, if there are any.
    pub fn operation(
        &mut self,
        operation: &Operation,
        offsets: &mut impl Iterator<Item = i32>,
    ) -> Result<(), Fault> {
        match *operation {
            Operation::End => drop(self.graph.call(Action::Exit, Vec::new(), 0, true)),
            Operation::Copy { to, from } => {
                let mut words = self.read(from)?;
                if self.simulator.tables.register_bits(to) == 1 {
                    let any = self.graph.any(&words);
                    words = smallvec![self.graph.binary(WordOp::Below, ZERO, any)];
                }
                words.resize(units(self.simulator.tables, to).len(), ZERO);
                self.write(to, &words, false)?;
            }
            Operation::Described(ref instance, ref operands) => {
                let (program, mut operands) = (self.simulator.program(instance)?, operands.clone());
                for (&(index, _), offset) in program.displacements.iter().zip(offsets) {
                    operands[index] = self.displaced(operands[index], offset);
                }
                self.program(&program, instance, &operands)?;
            }
        }
        Ok(())
    }

    fn limit(&self, file: u8) -> u16 {
        let limit = self.limits.iter().find(|limit| limit.0 == file);
        limit.map_or(self.simulator.tables.register_files[file as usize].count, |limit| limit.1)
    }

    /// An index out of range only makes poison, so past the last register reads give junk and writes vanish.
    fn displaced(&mut self, operand: Operand, offset: i32) -> Operand {
        let Operand::Register(register) = operand else { return operand };
        let moved = |file, first: u16, count: u8| {
            u16::try_from(i32::from(first) + offset)
                .ok()
                .filter(|first| first + u16::from(count) <= self.limit(file))
        };
        let kind = match register.kind() {
            _ if offset == 0 => return operand,
            PhysKind::Run { file, first, count } => {
                moved(file, first, count).map(|first| PhysKind::Run { file, first, count })
            }
            PhysKind::Half { file, number, high } => {
                moved(file, number, 1).map(|number| PhysKind::Half { file, number, high })
            }
            _ => return operand,
        };
        kind.map_or_else(
            || Operand::Number(self.registers.junk_word().into()),
            |kind| Operand::Register(PhysReg::new(kind)),
        )
    }

    fn junk(&mut self, bits: u32) -> Words {
        (0..bits)
            .step_by(32)
            .map(|at| self.graph.constant(self.registers.junk_word() & low_mask(bits - at)))
            .collect()
    }

    fn next_address(&mut self) -> Words {
        self.graph.number(self.code.next.into(), 64)
    }

    fn derived(&self, register: PhysReg) -> Option<Derived> {
        self.simulator
            .derived
            .iter()
            .find(|(known, _)| *known == register)
            .map(|(_, derived)| derived.clone())
    }

    fn locate(&mut self, unit: Unit) -> Result<Location, Fault> {
        match unit.register.kind() {
            PhysKind::Run { file, first, .. } if first >= self.limit(file) => {
                let register = self.simulator.tables.register_name(unit.register).to_string();
                Err(Fault::Unallocated { register, count: self.limit(file) })
            }
            _ => Ok(self.registers.locate(unit)),
        }
    }

    fn read(&mut self, register: PhysReg) -> Result<Words, Fault> {
        let tables = self.simulator.tables;
        Ok(match self.derived(register) {
            _ if Some(register) == self.simulator.model.program_counter => self.next_address(),
            _ if register == self.simulator.mode => {
                self.code.mode = Some(self.mode);
                smallvec![self.graph.constant(self.mode)]
            }
            Some(Derived::Zero) => Words::new(),
            Some(Derived::Copy(other)) => self.read(other)?,
            Some(Derived::IsEmpty([low, high])) => {
                let words = [self.read(low)?[0], self.read(high)?[0]];
                let any = self.graph.any(&words[..self.graph.rows]);
                smallvec![self.graph.binary(WordOp::Eq, any, ZERO)]
            }
            None => {
                let word = |unit: Unit| {
                    let location = self.locate(unit)?;
                    Ok(self.graph.register(location, tables.register_bits(unit.register)))
                };
                let words =
                    units(tables, register).into_iter().map(word).collect::<Result<Words, Fault>>()?;
                match register.kind() {
                    PhysKind::Half { high, .. } => self.graph.slice(&words, 16 * u32::from(high), 16),
                    _ => words,
                }
            }
        })
    }

    /// `value` without the `kept` bits, if it only copies those from `old`.
    fn without(&mut self, value: Id, old: Id, kept: u32) -> Option<Id> {
        if self.graph.by_constant(value) == Some((WordOp::And, old, kept)) {
            return Some(ZERO);
        }
        let Node::Word(WordOp::Or, [a, b, _]) = self.graph.nodes[value] else { return None };
        let (with, other) =
            [(a, b), (b, a)].into_iter().find(|&(_, other)| self.graph.ones(other) & kept == 0)?;
        let rest = self.without(with, old, kept)?;
        Some(self.graph.binary(WordOp::Or, rest, other))
    }

    /// Writes as many words of `register` as there are.
    fn write(&mut self, register: PhysReg, words: &[Id], whole_wave: bool) -> Result<(), Fault> {
        let tables = self.simulator.tables;
        if Some(register) == self.simulator.model.program_counter {
            let always = self.graph.constant(1);
            self.jump(always, words);
            return Ok(());
        } else if self.derived(register).is_some() {
            return Ok(());
        }
        for (unit, &word) in units(tables, register).into_iter().zip(words) {
            let location = self.locate(unit)?;
            let (value, bits) = if let PhysKind::Half { high, .. } = register.kind() {
                let at = 16 * u32::from(high);
                (self.graph.with_constant(WordOp::Shl, word, at), 0xffff << at)
            } else {
                // A half that stays as it is may still be waiting for a load of its own.
                let old = self.graph.register(location, tables.register_bits(unit.register));
                let half = |kept: u32| Some((self.without(word, old, kept)?, !kept));
                [0xffff, 0xffff_0000].into_iter().find_map(half).unwrap_or((word, u32::MAX))
            };
            let value = if location.per_lane { value } else { self.graph.first(value) };
            self.writes.push(Write { location, value, bits, whole_wave });
        }
        Ok(())
    }

    fn jump(&mut self, condition: Id, address: &[Id]) {
        let inputs = [condition, address[0], address[1]].map(|word| self.graph.first(word));
        if condition != ZERO {
            self.graph.call(Action::Jump, inputs.into(), 0, true);
        }
    }

    fn lane_bits(&mut self, mask: &[Id]) -> Words {
        let mask = self.graph.slice(mask, 0, 64);
        smallvec![self.graph.expand([mask[0], mask[1]])]
    }

    fn input(&mut self, operand: Operand, shape: &Shape, at: u32, bits: u32) -> Result<Words, Fault> {
        let words = match operand {
            Operand::Register(register) => self.read(register)?,
            Operand::Number(number) => self.graph.number(i128::from(number) as u128, 128),
        };
        Ok(if *shape == Shape::Value(Ty::S1) {
            self.lane_bits(&words)
        } else {
            self.graph.slice(&words, at, bits)
        })
    }

    fn program(&mut self, program: &Program, instance: &Instance, operands: &[Operand]) -> Result<(), Fault> {
        self.code.whole_wave |= program.whole_wave;
        self.code.takes_turns |= program.takes_turns && !program.whole_wave;
        let heeds_mode = heeds_mode(program, self.simulator.tables, instance, self.simulator.mode);
        let mut values: Vec<Words> = Vec::with_capacity(program.nodes.len());
        for node in &program.nodes {
            let sized = |id: &NodeId| (&values[id.index()][..], program.nodes[id.index()].bits);
            let inputs: SmallVec<[Sized; 4]> = node.inputs.iter().map(sized).collect();
            let value = match node.op {
                Op::Input(index, at) => {
                    self.input(operands[index], &instance.operands[index], at, node.bits)?
                }
                Op::Select if let Some(chosen) = self.unless_poison(program, node) => {
                    values[chosen.index()].clone()
                }
                _ if heeds_mode && rounds(node, &inputs) => self.rounded(program, node, &inputs)?,
                _ => self.node(node, &inputs, program.whole_wave)?,
            };
            drop(inputs);
            values.push(value);
        }
        let sized = |id: &NodeId| (&values[id.index()][..], program.nodes[id.index()].bits);
        for ((parts, shape), &operand) in program.results.iter().zip(&instance.operands).zip(operands) {
            let Operand::Register(register) = operand else { continue };
            let mut parts: Vec<Sized> = parts.iter().map(sized).collect();
            let words = if *shape == Shape::Value(Ty::S1) {
                (0..self.graph.rows).map(|row| self.graph.ballot(parts[0].0[0], row)).collect()
            } else {
                let bits: u32 = parts.iter().map(|part| part.1).sum();
                let spare = bits.next_multiple_of(32) - bits;
                let junk = self.junk(spare);
                parts.push((&junk, spare));
                self.graph.concat(&parts)
            };
            self.write(register, &words, program.whole_wave)?;
        }
        for (register, parts) in &program.writes {
            let words = self.graph.concat(&parts.iter().map(sized).collect::<Vec<_>>());
            self.write(*register, &words, program.whole_wave)?;
        }
        self.displacements.extend(program.displacements.iter().map(|(_, node)| values[node.index()][0]));
        Ok(())
    }

    /// The one value of a choice that is not poison. Any value may stand for poison.
    fn unless_poison(&self, program: &Program, choice: &semantics::Node) -> Option<NodeId> {
        let is_poison =
            |index: usize| program.nodes[choice.inputs[index].index()].op == Op::Apply(Primitive::Poison);
        [(1, 2), (2, 1)].into_iter().find(|&(one, _)| is_poison(one)).map(|(_, other)| choice.inputs[other])
    }

    fn effect(&mut self, action: Action, inputs: &[Sized], bits: u32, whole_wave: bool) -> Words {
        let mut words: Vec<Id> = inputs.iter().flat_map(|input| input.0).copied().collect();
        if whole_wave {
            words.iter_mut().for_each(|word| *word = self.graph.first(*word));
        }
        self.graph.call(action, words, bits, whole_wave)
    }

    fn node(&mut self, node: &semantics::Node, inputs: &[Sized], whole_wave: bool) -> Result<Words, Fault> {
        let low = |index: usize| (&inputs[index].0[..1], 32);
        Ok(match node.op {
            Op::State(register, at) => {
                let words = self.read(register)?;
                self.graph.slice(&words, at, node.bits)
            }
            Op::Issue(ref counter) => {
                let number = self.graph.value(inputs[0].0[0]);
                let number =
                    number.ok_or(Fault::Unsupported("an instruction whose queue is chosen at run time"))?;
                self.code.issues.push(Queue { counter: self.simulator.counter(counter), number });
                Words::new()
            }
            Op::Wait(ref counter) => {
                let action = Action::Wait(self.simulator.counter(counter));
                self.effect(action, &[low(0)], 0, true)
            }
            Op::Event(ref name) => {
                let actions: &[Action] = match name.as_str() {
                    "barrier" => &[Action::Signal, Action::WaitForSignals],
                    "signal" => &[Action::Signal],
                    "wait for signals" => &[Action::WaitForSignals],
                    "trap" => &[Action::Trap],
                    _ => &[],
                };
                actions.iter().for_each(|action| drop(self.effect(action.clone(), &[], 0, true)));
                Words::new()
            }
            Op::Apply(Primitive::Undefined | Primitive::Poison) => self.junk(node.bits),
            Op::Apply(Primitive::LaneId) => smallvec![self.graph.pattern(|_, lane| lane as u32)],
            Op::Apply(Primitive::Active) => {
                let mask = self.read(self.simulator.active)?;
                self.lane_bits(&mask)
            }
            Op::Apply(Primitive::Ballot) => {
                (0..2).map(|row| self.graph.ballot(inputs[0].0[0], row)).collect()
            }
            Op::Apply(Primitive::Lane) => {
                inputs[0].0.iter().map(|&word| self.graph.lane(word, inputs[1].0[0])).collect()
            }
            Op::Apply(Primitive::Load) => {
                self.effect(Action::Load(node.bits / 8), &[low(0), inputs[1]], node.bits, whole_wave)
            }
            Op::Apply(Primitive::Store) => {
                self.effect(Action::Store(inputs[2].1 / 8), &[low(0), inputs[1], inputs[2]], 0, whole_wave)
            }
            Op::Apply(Primitive::Require) if self.graph.value(inputs[0].0[0]) == Some(1) => Words::new(),
            Op::Apply(Primitive::Require) => self.effect(Action::Require, inputs, 0, whole_wave),
            Op::Apply(Primitive::Exit) => self.effect(Action::Exit, &[], 0, true),
            Op::Apply(Primitive::JumpIf) => {
                let (next, distance) = (self.next_address(), self.graph.slice(inputs[1].0, 0, 64));
                let target = self.graph.sum(WordOp::Add, &next, &distance);
                self.jump(inputs[0].0[0], &target);
                Words::new()
            }
            _ if node.has_effect() => {
                return Err(Fault::Unsupported("a copy or a fill of a block of memory"));
            }
            _ => self.graph.compute(&node.op, inputs, node.bits),
        })
    }
}
