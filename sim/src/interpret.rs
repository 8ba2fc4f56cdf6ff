//! Runs machine IR, one instruction's program at a time.

use crate::evaluate::evaluate;
use crate::operands::{Form, Sharing};
use crate::{Bits, Domain, Effect, Fault, Flow, Stop, Wave};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use tinsel_mir::{BlockId, Function, InstId, Operand, RegFlags};
use tinsel_tables::semantics::{Instance, Program, Semantics, Shape};
use tinsel_tables::{BinaryOp, OpcodeKind, OperandKind, Subtarget, Tables, Traits, Ty, op};

/// An immediate of a target instruction with more values than this is an input of its program.
/// Smaller ones, such as modifiers, get a program for each value, with the choices made.
const FEW_VALUES: u64 = 64;

/// Runs functions for one chip. It keeps the programs that it has built, so reuse it.
pub struct Interpreter<'t> {
    /// How many instructions one [`Interpreter::run`] may take.
    pub step_limit: u64,
    tables: &'t Tables,
    subtarget: Subtarget,
    keeps_errors: bool,
    programs: FxHashMap<Instance, Program>,
}

/// How an instruction takes or gives one operand.
enum Passing {
    Value(Form),
    Known(Shape),
}

impl<'t> Interpreter<'t> {
    /// An interpreter for `subtarget`.
    pub fn new(tables: &'t Tables, subtarget: &Subtarget) -> Interpreter<'t> {
        Interpreter {
            step_limit: 1_000_000,
            tables,
            subtarget: subtarget.clone(),
            keeps_errors: false,
            programs: FxHashMap::default(),
        }
    }

    /// One in which an approximate instruction is off by as much as its semantics allow, as the seed decides.
    pub fn with_errors(tables: &'t Tables, subtarget: &Subtarget) -> Interpreter<'t> {
        Interpreter { keeps_errors: true, ..Interpreter::new(tables, subtarget) }
    }

    /// Runs `function` from its entry until it exits or runs off its last block, and says how many instructions ran.
    ///
    /// A virtual register that is read before it is written has what [`Wave::set`] gave it, or else undefined bits.
    pub fn run(&mut self, function: &Function, wave: &mut Wave) -> Result<u64, Stop> {
        let mut following = vec![None; function.block_count()];
        function.layout.windows(2).for_each(|pair| following[pair[0].index()] = Some(pair[1]));
        let (mut steps, mut from, mut next) = (0, None, function.layout.first().copied());
        while let Some(block) = next {
            next = following[block.index()];
            let mut insts = function.insts(block).peekable();
            let is_phi = |&inst: &InstId| matches!(function[inst].opcode(), op::PHI | op::G_PHI);
            phis(function, std::iter::from_fn(|| insts.next_if(is_phi)), from, wave)?;
            for inst in insts {
                steps += 1;
                let flow = if steps > self.step_limit {
                    Err(Fault::StepLimit)
                } else {
                    self.execute(function, inst, wave)
                };
                match flow.map_err(|fault| Stop { inst, fault })? {
                    Flow::Next => continue,
                    Flow::Jump(target) if target < following.len() => next = Some(BlockId::new(target)),
                    Flow::Jump(_) => {
                        return Err(Stop { inst, fault: Fault::Malformed("a jump leads to no block") });
                    }
                    Flow::Exit => next = None,
                }
                break;
            }
            from = Some(block);
        }
        Ok(steps)
    }

    /// Runs one instruction that is no phi, and gives the block that it jumps to, if it does.
    pub fn step<W: Domain>(
        &mut self,
        function: &Function,
        inst: InstId,
        wave: &mut Wave<W>,
    ) -> Result<Option<BlockId>, Fault> {
        Ok(match self.execute(function, inst, wave)? {
            Flow::Jump(target) => Some(BlockId::new(target)),
            _ => None,
        })
    }

    fn execute<W: Domain>(
        &mut self,
        function: &Function,
        inst: InstId,
        wave: &mut Wave<W>,
    ) -> Result<Flow, Fault> {
        let (opcode, results) = (function[inst].opcode(), function[inst].result_count());
        let all = function.operands(inst);
        let (operands, implicit) =
            all.split_at(all.iter().take_while(|each| !each.flags().contains(RegFlags::IMPLICIT)).count());
        let (semantics, signature) = (self.tables.semantics.get(), self.tables.signature(opcode));
        if let (op::COPY, &[to, from]) = (opcode, operands) {
            let (values, sharing) = copied(function, to, from, wave)?;
            return wave
                .write(function, to, values, sharing, is_scalar_move(function, to, wave))
                .map(|()| Flow::Next);
        }
        let named = implicit.iter().filter_map(|each| {
            if let Operand::Phys { reg, .. } = *each { each.is_def().then_some(reg) } else { None }
        });
        let mut clobbered: Vec<_> = signature.implicit_defs.iter().copied().chain(named).collect();
        let mut flow = Flow::Next;
        if semantics.meanings[opcode.index()].is_opaque() {
            wave.log.push(Effect::Opaque(opcode));
            for &result in &operands[..results] {
                let width = wave.form(function, result).map_or(0, |form| form.ty.bits());
                let values = vec![wave.undefined(width); wave.lanes() as usize];
                wave.write(function, result, values, Sharing::Separate, false)?;
            }
        } else {
            let passing: Vec<_> =
                (0..operands.len()).map(|index| self.passing(function, inst, index, wave)).collect();
            let is_target = self.tables[opcode].kind == OpcodeKind::Target;
            let mut inputs = vec![Vec::new(); operands.len()];
            for (index, how) in passing.iter().enumerate().skip(results) {
                let Passing::Value(form) = how else { continue };
                inputs[index] = wave.read(function, operands[index], *form)?;
                if is_target {
                    inputs[index].iter_mut().for_each(|value| *value = value.frozen());
                }
            }
            let spreads_poison = wave.spreads_poison
                && self.tables[opcode].traits.contains(Traits::ELEMENTWISE)
                && !matches!(opcode, op::G_SELECT | op::G_FREEZE);
            let program = self.program(function, inst, &passing)?;
            let mut outcome = evaluate(wave, program, &inputs)?;
            if spreads_poison {
                spread_poison(&passing, &inputs, &mut outcome.results);
            }
            flow = outcome.flow;
            // Results go to the lanes that were active before, and so are written first.
            for ((&result, how), values) in operands.iter().zip(&passing).zip(outcome.results) {
                let Passing::Value(form) = how else { continue };
                let all_lanes = program.whole_wave
                    || is_target && form.sharing == Sharing::Mask
                    || opcode == op::IMPLICIT_DEF;
                wave.write(function, result, values, form.sharing, all_lanes)?;
            }
            for (register, values) in outcome.writes {
                clobbered.retain(|&other| !wave.tables.overlap(register, other));
                wave.set_physical(register, &values);
            }
        }
        // Reserved state that an instruction does not say it changes is taken to stay.
        for register in clobbered.into_iter().filter(|&register| !self.tables.is_reserved(register)) {
            let junk = wave.undefined(self.tables.register_bits(register));
            wave.set_physical(register, &[junk]);
        }
        Ok(flow)
    }

    fn program(&mut self, function: &Function, inst: InstId, passing: &[Passing]) -> Result<&Program, Fault> {
        let shape = |how: &Passing| match how {
            Passing::Value(form) => Shape::Value(form.ty),
            Passing::Known(shape) => shape.clone(),
        };
        let instance = Instance {
            opcode: function[inst].opcode(),
            format: None,
            flags: function[inst].flags,
            results: function[inst].result_count(),
            operands: passing.iter().map(shape).collect(),
            access: function.memory(inst).first().map(|access| (access.ty.bits(), access.align())),
        };
        Ok(match self.programs.entry(instance) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let elaborate =
                    if self.keeps_errors { Semantics::program_with_errors } else { Semantics::program };
                let program =
                    elaborate(self.tables.semantics.get(), self.tables, &self.subtarget, new.key())?;
                new.insert(program)
            }
        })
    }

    fn passing<W: Domain>(&self, function: &Function, inst: InstId, index: usize, wave: &Wave<W>) -> Passing {
        let (opcode, operand) = (function[inst].opcode(), function.operands(inst)[index]);
        let declared = self.tables.signature(opcode).operands.get(index).map(|declared| declared.kind);
        let separate = |ty| Passing::Value(Form { ty, sharing: Sharing::Separate });
        match (self.tables[opcode].kind, declared, operand) {
            (_, Some(OperandKind::Register { bank, ty, .. }), _) => {
                let sharing = match &self.tables[bank] {
                    bank if bank.lane_mask => Sharing::Mask,
                    bank if bank.uniform => Sharing::Uniform,
                    _ => Sharing::Separate,
                };
                Passing::Value(Form { ty: Ty::scalar(self.tables.operand_bits(ty)), sharing })
            }
            (OpcodeKind::Target, Some(OperandKind::Immediate { min, max }), _)
                if min.abs_diff(max) > FEW_VALUES =>
            {
                separate(Ty::S64)
            }
            (_, Some(OperandKind::Constant), _) => {
                separate(wave.form(function, function.operands(inst)[0]).map_or(Ty::S64, |form| form.ty))
            }
            (_, _, Operand::Block(block)) => Passing::Known(Shape::Number(block.index() as i64)),
            (_, _, Operand::ShuffleMask(mask)) => {
                Passing::Known(Shape::Numbers(function.list(mask).to_vec()))
            }
            (_, _, Operand::SubRegIndex(part)) => Passing::Known(Shape::Numbers(vec![
                self.tables[part].offset.into(),
                self.tables[part].bits.into(),
            ])),
            (_, _, Operand::Global { .. } | Operand::Stack(_)) => separate(Ty::S64),
            _ => match wave.form(function, operand) {
                // A mask in a tuple is a whole word.
                Some(Form { sharing: Sharing::Mask, .. }) if matches!(opcode, op::REG_SEQUENCE) => {
                    Passing::Value(Form { ty: Ty::S64, sharing: Sharing::Uniform })
                }
                Some(form) => separate(form.ty),
                None => Passing::Known(Shape::Number(operand.number().unwrap_or(0))),
            },
        }
    }
}

/// Makes each element of `results` poison for which one of `inputs` has any. A scalar input serves all elements.
fn spread_poison<W: Domain>(passing: &[Passing], inputs: &[Vec<Bits<W>>], results: &mut [Vec<Bits<W>>]) {
    let elements = |index: usize| if let Passing::Value(form) = passing[index] { form.ty.lanes() } else { 1 };
    for (result, lanes) in results.iter_mut().enumerate() {
        for (lane, value) in lanes.iter_mut().enumerate() {
            let (size, mut whole) = (value.width() / elements(result), Bits::default());
            for element in 0..elements(result) {
                let mut cause = W::from(0).slice(0, 1);
                for (index, input) in inputs.iter().enumerate().filter(|input| !input.1.is_empty()) {
                    let size = input[lane].width() / elements(index);
                    let part = input[lane].slice(element % elements(index) * size, size);
                    cause =
                        (0..size).step_by(128).fold(cause, |cause, at| cause.spoilt_by(part.word(at, 128)));
                }
                whole.append(&Bits::from_fn(size, |at, bits| {
                    value.word(element * size + at, bits).spoilt_by(cause)
                }));
            }
            *value = whole;
        }
    }
}

/// Whether a move to `to` runs once for the wave, and so in inactive lanes too.
fn is_scalar_move<W: Domain>(function: &Function, to: Operand, wave: &Wave<W>) -> bool {
    wave.form(function, to).is_some_and(|form| form.sharing != Sharing::Separate)
}

/// What a move from `from` puts in `to`. It cuts or zero-extends, but a flag register gets whether the value is not zero.
fn copied<W: Domain>(
    function: &Function,
    to: Operand,
    from: Operand,
    wave: &mut Wave<W>,
) -> Result<(Vec<Bits<W>>, Sharing), Fault> {
    let form_of =
        |operand| wave.form(function, operand).ok_or(Fault::Malformed("a move needs two registers"));
    let (source, target) = (form_of(from)?, form_of(to)?);
    let mut values = wave.read(function, from, source)?;
    if source.sharing != Sharing::Mask && target.sharing != Sharing::Mask && target.ty.bits() > 0 {
        let is_flag = matches!(to, Operand::Phys { .. }) && target.ty == Ty::S1;
        for value in &mut values {
            *value = if is_flag {
                wave.binary(BinaryOp::Ne, [value.low(), W::default()], value.width().min(128), 1)
            } else {
                value.slice(0, target.ty.bits())
            };
        }
    }
    Ok((values, source.sharing))
}

/// Runs the phis of a block at once.
fn phis(
    function: &Function,
    all: impl Iterator<Item = InstId>,
    from: Option<BlockId>,
    wave: &mut Wave,
) -> Result<(), Stop> {
    let mut moves = Vec::new();
    for inst in all {
        let incoming =
            function.inputs(inst).chunks_exact(2).find(|pair| from.is_some() && pair[1].block() == from);
        let missing = Fault::Malformed("a phi has no value for the block that control came from");
        let mut read =
            |(&to, pair): (&Operand, &[Operand])| Ok((inst, to, copied(function, to, pair[0], wave)?));
        moves.push(
            function
                .results(inst)
                .first()
                .zip(incoming)
                .map_or(Err(missing), &mut read)
                .map_err(|fault| Stop { inst, fault })?,
        );
    }
    moves.into_iter().try_for_each(|(inst, to, (values, sharing))| {
        wave.write(function, to, values, sharing, is_scalar_move(function, to, wave))
            .map_err(|fault| Stop { inst, fault })
    })
}
