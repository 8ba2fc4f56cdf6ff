//! The verifier. Passes index operands without checks, so what they assume is checked here, in one walk.

mod known;
mod operands;
mod problem;
mod shapes;

pub use problem::Problem;

use crate::{BlockId, Cfg, Function, InstId, Operand, Properties, Reg, RegFlags, display_inst, syntax};
use known::Known;
use std::fmt;
use tinsel_tables::{OpcodeInfo, Subtarget, Tables, Traits, op};

/// Code that breaks a rule of machine IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct VerifyError {
    /// The function's name.
    pub function: String,
    /// The line that the instruction came from, or else that of the function.
    /// [`Document::locate`](crate::Document::locate) adds the column.
    pub line: u32,
    /// The text of the instruction, or the name of the block, if the problem lies in one.
    pub subject: Option<String>,
    /// What is wrong.
    pub problem: Problem,
    /// What the input calls the register that `problem` gives by number.
    pub register_name: Option<Box<str>>,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut problem = self.problem.to_string();
        if let Some((reg, name)) = self.problem.register().zip(self.register_name.as_ref()) {
            problem = problem.replacen(&format!("%{}", reg.0), &format!("%{name}"), 1);
        }
        write!(f, "in function '{}': {problem}", self.function)?;
        self.subject.iter().try_for_each(|subject| write!(f, ": {subject}"))
    }
}

/// How much the verifier asks. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rigour {
    /// Operands fit their instructions. That is enough to write or analyze a function, and not to change it.
    Operands,
    /// The chip has each generic instruction, definitions dominate their uses, and atomics describe their memory. One pass can run on such a function,
    /// as on a handwritten test, but it need not mean anything: never make a program of it.
    Values,
    /// The chip has each instruction, and successors match branches.
    Full,
}

/// Checks `function` against its opcodes' signatures, its properties, its graph and the rules of SSA.
pub fn verify(function: &Function, tables: &Tables, subtarget: &Subtarget) -> Result<(), VerifyError> {
    verify_to(Rigour::Full, function, tables, subtarget)
}

/// Does as much of what [`verify`] does as `rigour` asks.
pub fn verify_to(
    rigour: Rigour,
    function: &Function,
    tables: &Tables,
    subtarget: &Subtarget,
) -> Result<(), VerifyError> {
    let cfg = &Cfg::new(function);
    let mut properties = function.info.properties;
    if properties.contains(Properties::FAILED) {
        properties -= Properties::BANKS_SELECTED | Properties::SELECTED;
    }
    let mut verifier = Verifier {
        function,
        tables,
        subtarget,
        cfg,
        properties,
        rigour,
        written: vec![None; function.reg_count()],
        marks: vec![Mark::default(); function.block_count()],
        stamp: 0,
        known: Known::default(),
    };
    if function.layout.is_empty() {
        return Err(verifier.error(None, None, Problem::NoBlocks));
    }
    for (block, number) in function.layout.iter().zip(0..) {
        verifier.marks[block.index()].number = Some(number);
    }
    let mut blocks = function.layout.iter().enumerate();
    blocks.try_for_each(|(index, &block)| verifier.block(block, function.layout.get(index + 1).copied()))
}

type Checked = Result<(), Problem>;

#[inline]
fn require(holds: bool, problem: Problem) -> Checked {
    if holds { Ok(()) } else { Err(problem) }
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The block's place in the layout.
    number: Option<u32>,
    /// Compared with [`Verifier::stamp`], this makes sets of blocks that need no clearing.
    stamp: usize,
    /// What the current phi takes from the block.
    incoming: Option<Operand>,
}

struct Verifier<'a> {
    function: &'a Function,
    tables: &'a Tables,
    subtarget: &'a Subtarget,
    cfg: &'a Cfg,
    properties: Properties,
    rigour: Rigour,
    /// For each register, the block in which the walk has passed its definition.
    written: Vec<Option<BlockId>>,
    marks: Vec<Mark>,
    stamp: usize,
    known: Known,
}

/// The parts of a block, in their order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Part {
    Phis,
    Body,
    Terminators,
}

impl Verifier<'_> {
    #[cold]
    fn error(&self, block: Option<BlockId>, inst: Option<InstId>, problem: Problem) -> VerifyError {
        let function = self.function;
        let line = inst.map(|inst| function[inst].source.line).filter(|&line| line != 0);
        let text = inst.map(|inst| display_inst(function, self.tables, inst).to_string());
        VerifyError {
            function: function.info.name.clone(),
            line: line.unwrap_or(function.info.position.line),
            subject: text.or_else(|| block.map(|block| format!("%bb.{}", self.number(block)))),
            problem,
            register_name: problem.register().and_then(|reg| function.info.register_name(reg)).map(Box::from),
        }
    }

    fn number(&self, block: BlockId) -> u32 {
        self.marks[block.index()].number.unwrap_or(u32::MAX)
    }

    fn block(&mut self, block: BlockId, next: Option<BlockId>) -> Result<(), VerifyError> {
        let mut part = Part::Phis;
        for inst in self.function.insts(block) {
            self.inst(inst, &mut part).map_err(|problem| self.error(Some(block), Some(inst), problem))?;
        }
        let edges = if self.rigour == Rigour::Full { self.successors(block, next) } else { Ok(()) };
        edges.map_err(|(inst, problem)| self.error(Some(block), inst, problem))
    }

    #[inline(always)]
    fn inst(&mut self, inst: InstId, part: &mut Part) -> Checked {
        let opcode = self.function[inst].opcode();
        let info = &self.tables[opcode];
        let checked_from = if info.is_generic() { Rigour::Values } else { Rigour::Full };
        require(self.subtarget.allows(info.guard) || self.rigour < checked_from, Problem::NotOnChip)?;
        if info.is_generic() {
            require(!self.properties.contains(Properties::SELECTED), Problem::GenericAfterSelection)?;
            require(!self.properties.contains(Properties::NOT_SSA), Problem::GenericOutsideSsa)?;
        }
        // A mistake ends the walk, so whatever is known has passed.
        if !info.is_generic() || !self.known.is_repeat(self.function, inst) {
            self.fit(inst, info)?;
        }
        let (operands, block) = (self.function.operands(inst), self.function[inst].block());
        let (results, inputs) = operands.split_at(self.function[inst].result_count());
        let mut writes = operands;
        if matches!(opcode, op::PHI | op::G_PHI) {
            require(*part == Part::Phis, Problem::LatePhi)?;
            self.phi(inst)?;
        } else if !info.traits.contains(Traits::DEBUG) {
            let here = if info.traits.contains(Traits::TERMINATOR) { Part::Terminators } else { Part::Body };
            require(here >= std::mem::replace(part, here), Problem::AfterTerminator)?;
            writes = results;
            for input in inputs {
                match *input {
                    Operand::Reg { flags, .. } if flags.contains(RegFlags::DEF) => writes = operands,
                    // Most values are from earlier in the block.
                    Operand::Reg { reg, flags, .. } if self.written[reg.index()] != Some(block) => {
                        self.defined(reg, flags, block, false)?
                    }
                    _ => {}
                }
            }
        }
        for operand in writes {
            self.write(operand, inst, block)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn fit(&self, inst: InstId, info: &OpcodeInfo) -> Checked {
        self.operands(inst, info)?;
        self.shape(inst, info)
    }

    /// Checks what the function's properties demand of any register.
    #[inline]
    fn placed(&self, reg: Reg) -> Checked {
        let info = &self.function[reg];
        if info.class.is_some() {
            return Ok(());
        }
        require(
            !info.ty.is_none() && !self.properties.contains(Properties::SELECTED),
            Problem::NoClass(reg),
        )?;
        require(
            info.bank.is_some() || !self.properties.contains(Properties::BANKS_SELECTED),
            Problem::NoBank(reg),
        )
    }

    /// Checks a read of `reg` in `block`, at the place of the walk or at its end.
    #[inline(always)]
    fn defined(&self, reg: Reg, flags: RegFlags, block: BlockId, at_end: bool) -> Checked {
        let info = &self.function[reg];
        let may_be_undefined =
            info.ty.is_none() && (flags.contains(RegFlags::UNDEF) || self.rigour < Rigour::Values);
        if may_be_undefined || self.properties.contains(Properties::NOT_SSA) {
            return self.placed(reg);
        }
        let home = self.function[info.def().ok_or(Problem::NeverDefined(reg))?].block();
        let is_passed = self.written[reg.index()].is_some();
        let is_available = if home == block {
            is_passed || at_end
        } else if self.cfg.is_reachable(block) {
            self.cfg.dominates(home, block)
        } else {
            // Anything dominates dead code, but a pass that follows definitions must not go round in circles.
            is_passed || at_end || self.cfg.is_reachable(home)
        };
        require(is_available || self.rigour < Rigour::Values, Problem::NotDominated(reg))
    }

    #[inline(always)]
    fn write(&mut self, operand: &Operand, inst: InstId, block: BlockId) -> Checked {
        let Operand::Reg { reg, flags, subreg, .. } = *operand else { return Ok(()) };
        if !flags.contains(RegFlags::DEF) {
            return Ok(());
        }
        let is_first = self.written[reg.index()].replace(block).is_none();
        let is_only = is_first && subreg.is_none() && self.function[reg].def() == Some(inst);
        require(is_only || self.properties.contains(Properties::NOT_SSA), Problem::DefinedTwice(reg))?;
        self.placed(reg)
    }

    #[inline(never)]
    fn phi(&mut self, inst: InstId) -> Checked {
        let (function, block) = (self.function, self.function[inst].block());
        require(block != function.layout[0], Problem::Shape("the entry block cannot have phis"))?;
        let (pairs, odd) = function.inputs(inst).as_chunks();
        let not_pairs = Problem::Shape("a phi takes pairs of a virtual register and a block");
        let ty = function.results(inst)[0]
            .reg()
            .filter(|_| odd.is_empty())
            .ok_or(not_pairs)
            .map(|reg| function[reg].ty)?;
        self.stamp += 1;
        for pred in self.cfg.preds(block) {
            let mark = &mut self.marks[pred.index()];
            (mark.stamp, mark.incoming) = (self.stamp, None);
        }
        for &pair in pairs {
            let [value @ Operand::Reg { reg, flags, .. }, Operand::Block(from)] = pair else {
                return Err(not_pairs);
            };
            require(!value.is_def(), not_pairs)?;
            let agrees = function[inst].opcode() == op::PHI || function[reg].ty.shape() == ty.shape();
            require(agrees, Problem::Shape("the values of a phi must have the type of its result"))?;
            require(self.marks[from.index()].stamp == self.stamp, Problem::NoPredecessor(self.number(from)))?;
            let is_alone = *self.marks[from.index()].incoming.get_or_insert(value) == value;
            require(is_alone, Problem::Shape("a phi has two values for one predecessor"))?;
            self.defined(reg, flags, from, true)?;
        }
        let missing = self.cfg.preds(block).iter().find(|pred| self.marks[pred.index()].incoming.is_none());
        missing.map_or(Ok(()), |&pred| Err(Problem::NoIncomingValue(self.number(pred))))
    }

    /// Checks that the successors are just the blocks that the terminators name or fall into.
    fn successors(&mut self, block: BlockId, next: Option<BlockId>) -> Result<(), (Option<InstId>, Problem)> {
        let (function, last) = (self.function, self.function[block].last());
        let edges = &function[block].successors;
        let (listed, named) = (self.stamp + 1, self.stamp + 2);
        self.stamp = named;
        edges.iter().for_each(|edge| self.marks[edge.to.index()].stamp = listed);
        let traits = |inst: InstId| self.tables[function[inst].opcode()].traits;
        let ends_block = |&inst: &InstId| traits(inst).intersects(Traits::TERMINATOR | Traits::DEBUG);
        let (mut has_branch, mut is_indirect) = (false, false);
        for inst in function.insts_reversed(block).take_while(ends_block) {
            let mut has_target = false;
            for target in function.inputs(inst).iter().filter_map(|operand| operand.block()) {
                let is_listed = self.marks[target.index()].stamp >= listed;
                require(is_listed, Problem::NoSuccessor(self.number(target))).map_err(|p| (Some(inst), p))?;
                self.marks[target.index()].stamp = named;
                has_target = true;
            }
            has_branch |= has_target;
            is_indirect |= traits(inst).contains(Traits::BRANCH) && !has_target;
        }
        // A block that runs off its end to no successor stands for `unreachable`.
        if syntax::falls_through(function, self.tables, block) {
            match next {
                Some(next) if self.marks[next.index()].stamp >= listed => {
                    self.marks[next.index()].stamp = named
                }
                Some(next) if has_branch => return Err((last, Problem::NoSuccessor(self.number(next)))),
                None if has_branch => {
                    return Err((last, Problem::Shape("control runs off the end of the function")));
                }
                _ => {}
            }
        }
        let is_stray = |to: &BlockId| {
            let mark = self.marks[to.index()];
            mark.number.is_none() || mark.stamp != named && !is_indirect
        };
        let stray = edges.iter().map(|edge| edge.to).find(is_stray);
        stray.map_or(Ok(()), |to| Err((last, Problem::StraySuccessor(self.number(to)))))
    }
}
