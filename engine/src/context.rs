//! One function on its way through the passes: what passes and hooks work on.

use crate::known_bits::KnownBits;
use crate::matcher::Matches;
use crate::rewrite::Scratch;
use crate::select::Placed;
use crate::{Engine, Failure, Flow, PassResult, Refusal, Stage};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use std::any::Any;
use std::cell::OnceCell;
use std::sync::Arc;
use tinsel_mir::{BlockId, Function, InstId, Operand, Point, Reg, RegInfo, Source, UnitMap};
use tinsel_tables::{DataId, Subtarget, Tables, Traits, Ty, op};

/// A function being compiled, with all that passes and hooks need to read and change it.
pub struct Context<'a> {
    /// The description.
    pub tables: &'a Tables,
    /// The chip.
    pub subtarget: &'a Subtarget,
    /// The code.
    pub function: &'a mut Function,
    /// The IR that the function came from.
    pub module: Option<&'a tinsel_ir::Module<'a>>,
    /// Where new instructions go.
    pub at: Point,
    /// What new instructions inherit.
    pub source: Source,
    /// The operands that need a uniform register and have none, each by its instruction and index.
    /// The selector lists them, for a target's pass to put each such instruction in a loop.
    pub waterfalls: Vec<(InstId, usize)>,
    /// What watches the search for rules, and switches some off.
    pub observer: Option<Box<crate::Observer<'a>>>,
    pub(crate) engine: &'a Engine<'a>,
    pub(crate) flow: Arc<Flow>,
    pub(crate) stage: Stage,
    pub(crate) matches: Matches<'a>,
    pub(crate) known: Vec<KnownBits>,
    /// Constants are shared from the entry block until banks are chosen.
    pub(crate) constants: FxHashMap<(Ty, i64), Reg>,
    /// The instruction that takes a register apart into pieces of a size.
    pub(crate) unmerged: FxHashMap<(Reg, u32), InstId>,
    /// The target instructions that Rust code built.
    pub(crate) by_rust: Vec<InstId>,
    /// Those that the function came with.
    pub(crate) came_selected: Vec<InstId>,
    pub(crate) placed: Placed,
    pub(crate) scratch: Scratch,
    /// Whether a sweep will still come to every user of the current instruction, so that its results may be superseded.
    pub(crate) users_are_ahead: bool,
    /// How many instructions the function came with.
    pub(crate) input_count: usize,
    /// Whether the function had its banks when it was read.
    pub came_with_banks: bool,
    /// Whether the result is written as MIR, the only output that keeps annotations such as CFI.
    pub writes_mir: bool,
    /// Whether passes that have a checker of their own run it.
    pub checks_itself: bool,
    /// Whether a stage has run.
    pub has_started: bool,
    states: Vec<Box<dyn Any>>,
    ir_function: OnceCell<Option<&'a tinsel_ir::Function<'a>>>,
}

impl<'a> Context<'a> {
    /// Starts on `function`, which must have passed the verifier and have a block.
    pub fn new(engine: &'a Engine<'a>, subtarget: &'a Subtarget, function: &'a mut Function) -> Self {
        Context {
            tables: engine.tables(),
            subtarget,
            module: None,
            at: Point::End(function.layout[0]),
            source: Source::default(),
            waterfalls: Vec::new(),
            observer: None,
            engine,
            flow: Arc::new(Flow::of(function)),
            stage: Stage::Combine,
            matches: Matches::default(),
            known: Vec::new(),
            constants: FxHashMap::default(),
            unmerged: FxHashMap::default(),
            by_rust: Vec::new(),
            came_selected: Vec::new(),
            placed: Placed::default(),
            scratch: Scratch::default(),
            users_are_ahead: false,
            input_count: function.inst_count(),
            came_with_banks: false,
            writes_mir: true,
            checks_itself: false,
            has_started: false,
            states: Vec::new(),
            ir_function: OnceCell::new(),
            function,
        }
    }

    /// The control flow, as it was at the start or at the last [`Context::flow_has_changed`].
    pub fn flow(&self) -> Arc<Flow> {
        self.flow.clone()
    }

    /// Takes note that blocks or edges have changed. A pass that changes them before the stages must call it.
    pub fn flow_has_changed(&mut self) {
        if !self.flow.describes(self.function) {
            self.flow = Arc::new(Flow::of(self.function));
        }
    }

    /// The control flow as it is now. It is worked out again only if it has changed.
    pub fn current_flow(&mut self) -> Arc<Flow> {
        self.flow_has_changed();
        self.flow()
    }

    /// What hooks keep about this function: one value of each type, which starts as its default.
    pub fn state<T: Any + Default>(&mut self) -> &mut T {
        let index = self.states.iter().position(|state| state.is::<T>()).unwrap_or_else(|| {
            self.states.push(Box::<T>::default());
            self.states.len() - 1
        });
        self.states[index].downcast_mut().expect("found by its type")
    }

    /// Exported `data` as a `T`. It is read once for each chip, so each `T` must stand for one export.
    pub fn read<T: DeserializeOwned + Any + Send + Sync>(&self, data: DataId) -> PassResult<Arc<T>> {
        let read = self.subtarget.derived(|| self.tables.read(data, self.subtarget));
        read.or_else(|error| self.give_up_on_function(error.to_string()))
    }

    /// The units of the physical registers.
    pub fn units(&self) -> PassResult<Arc<UnitMap>> {
        self.subtarget
            .derived(|| UnitMap::new(self.tables))
            .or_else(|error| self.give_up_on_function(error.to_string()))
    }

    /// The IR function that this one came from.
    pub fn ir_function(&self) -> Option<&'a tinsel_ir::Function<'a>> {
        let module = self.module?;
        *self.ir_function.get_or_init(|| module.function(&self.function.info.name))
    }

    /// The type of `reg`, as rules see it.
    #[inline]
    pub fn ty(&self, reg: Reg) -> Ty {
        self.function[reg].ty.shape()
    }

    /// The first register from number `from` on that is `wanted`. It moves `from` past that.
    #[inline]
    pub(crate) fn next_reg(&self, from: &mut usize, wanted: impl Fn(&RegInfo) -> bool) -> Option<Reg> {
        *from += self.function.regs()[*from..].iter().position(wanted)? + 1;
        Some(Reg(*from as u32 - 1))
    }

    /// The traits of `inst`'s opcode.
    #[inline]
    pub fn traits(&self, inst: InstId) -> Traits {
        self.tables[self.function[inst].opcode()].traits
    }

    /// Operand `index` of a generic instruction, which the verifier has found to be a virtual register.
    #[inline]
    pub fn reg_at(&self, inst: InstId, index: usize) -> Reg {
        let operand = self.function.operand(self.function.operand_span(inst), index as u32);
        operand.and_then(|it| it.reg()).expect("the signature has a register here")
    }

    /// The source of `inst`, if it is a `COPY` of one whole virtual register and nothing more.
    #[inline]
    pub fn copied(&self, inst: InstId) -> Option<Reg> {
        if self.function[inst].opcode() != op::COPY {
            return None;
        }
        match self.function.operands(inst) {
            [Operand::Reg { subreg: None, .. }, Operand::Reg { reg, subreg: None, .. }] => Some(*reg),
            _ => None,
        }
    }

    /// The value of `reg`, sign-extended, if it is a constant of at most 64 bits, or a copy of one.
    #[inline(always)]
    pub fn constant_value(&self, reg: Reg) -> Option<i64> {
        let info = &self.function[reg];
        match info.maker()? {
            op::G_CONSTANT | op::G_FCONSTANT => self.value_of_constant(info.def()?),
            op::COPY => self.copied_constant(info.def()?),
            _ => None,
        }
    }

    #[inline(always)]
    fn value_of_constant(&self, def: InstId) -> Option<i64> {
        match self.function.operand(self.function.operand_span(def), 1)? {
            Operand::Int { value, bits: ..=64 } | Operand::Float { value, .. } => Some(*value),
            _ => None,
        }
    }

    #[inline(never)]
    fn copied_constant(&self, copy: InstId) -> Option<i64> {
        let source = &self.function[self.copied(copy)?];
        matches!(source.maker()?, op::G_CONSTANT | op::G_FCONSTANT)
            .then(|| self.value_of_constant(source.def()?))?
    }

    /// Whether code in `block` may read the inputs of `def` in place of its result.
    ///
    /// Once lanes share registers that is wrong outside `def`'s loop: lanes leave in different rounds,
    /// and a uniform input then holds only the last round's value.
    #[inline]
    pub(crate) fn sees_inputs_of(&self, def: InstId, block: BlockId) -> bool {
        let (home, cycles) = (self.function[def].block(), &self.flow.cycles);
        home == block
            || self.stage < Stage::Banks
            || cycles.innermost(home).is_none_or(|cycle| cycles.contains(cycle, block))
    }

    /// The first point in `block` after its phis and its prologue.
    pub fn start_of(&self, block: BlockId) -> Point {
        let is_leading = |&inst: &InstId| {
            matches!(self.function[inst].opcode(), op::G_PHI | op::PHI)
                || self.traits(inst).contains(Traits::PROLOGUE)
        };
        self.function.insts(block).find(|inst| !is_leading(inst)).map_or(Point::End(block), Point::Before)
    }

    /// The last point in `block` before its terminators.
    pub fn end_of(&self, block: BlockId) -> Point {
        let terminators = self
            .function
            .insts_reversed(block)
            .take_while(|&inst| self.traits(inst).contains(Traits::TERMINATOR));
        terminators.last().map_or(Point::End(block), Point::Before)
    }

    /// The first point at which the results of `inst` can be read.
    pub fn after(&self, inst: InstId) -> Point {
        match self.function[inst].opcode() {
            op::G_PHI | op::PHI => self.start_of(self.function[inst].block()),
            _ => self.function.after(inst),
        }
    }

    /// Makes new instructions replace `inst`: they go in its place and inherit its source.
    #[inline]
    pub fn build_for(&mut self, inst: InstId) {
        if matches!(self.function[inst].opcode(), op::G_CONSTANT | op::G_FCONSTANT) {
            // It may stand above the shared constants, which what replaces it then cannot read.
            self.constants.clear();
        }
        self.source = self.function[inst].source;
        self.at =
            if self.function[inst].opcode() == op::G_PHI { self.after(inst) } else { Point::Before(inst) };
    }

    /// The failure of `stage` at `inst`.
    #[cold]
    pub fn fail<T>(&self, stage: Stage, inst: InstId, reason: Refusal) -> PassResult<T> {
        self.fail_in(Some(stage), inst, reason)
    }

    /// The failure of a target's own pass at `inst`.
    #[cold]
    pub fn give_up<T>(&self, inst: InstId, reason: impl Into<Box<str>>) -> PassResult<T> {
        self.fail_in(None, inst, Refusal::new(reason))
    }

    /// The failure of a target's own pass that no one instruction is the cause of.
    #[cold]
    pub fn give_up_on_function<T>(&self, reason: impl Into<Box<str>>) -> PassResult<T> {
        Err(Box::new(self.failure(Refusal::new(reason))))
    }

    fn fail_in<T>(&self, stage: Option<Stage>, inst: InstId, reason: Refusal) -> PassResult<T> {
        Err(Box::new(Failure {
            stage,
            instruction: tinsel_mir::display_inst(self.function, self.tables, inst).to_string(),
            in_full: tinsel_mir::InstDisplay::new(self.function, self.tables).in_full(inst),
            line: self.function[inst].source.line,
            ..self.failure(reason)
        }))
    }

    fn failure(&self, reason: Refusal) -> Failure {
        Failure {
            stage: None,
            instruction: String::new(),
            in_full: String::new(),
            line: self.function.info.position.line,
            function: self.function.info.name.clone(),
            chip: self.tables[self.subtarget.chip()].name.clone(),
            reason,
        }
    }
}
