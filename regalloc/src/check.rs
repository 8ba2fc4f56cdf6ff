//! Checks allocated code against the code that it was made from. It shares nothing with the allocator but the registers.
//!
//! Each operand asks for a value in a cell. The question goes backwards through the allocated code, following moves and phis,
//! and must end at the instruction that defined the value, writing that very cell.

use crate::{Mask, Registers};
use rustc_hash::FxHashSet;
use tinsel_mir::{BlockId, Cfg, Function, InstId, Operand, Reg, RegFlags};
use tinsel_tables::{Tables, op};

/// A place for one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    /// A register, by its file and number.
    Register(u8, usize),
    /// One lane of such a register.
    Lane(u8, usize, i64),
    /// A word of the stack, by its offset.
    Stack(i64),
    /// It holds this number.
    Constant(i64),
}

/// What an instruction does besides what its operands say.
pub enum Transfer {
    /// Nothing.
    None,
    /// It only moves words, each to the first cell from the second.
    Moves(Vec<(Cell, Cell)>),
    /// It overwrites these registers of each file.
    Clobbers(Vec<Mask>),
}

/// An operand that does not get its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mistake {
    /// The instruction overwrites a value that is still needed, or the function starts there without it.
    #[error("word {} of %{} is not where it is read", .2, .1.0)]
    Lost(InstId, Reg, usize),
    /// The instruction's registers break its constraints.
    #[error("operand {1} has a register that its class, its tie or an early write forbids")]
    Unfit(InstId, usize),
}

/// One word of what an instruction or a phi defines.
type Value = (Reg, usize);
type Question = (Cell, Value);

struct Checker<'a> {
    before: &'a Function,
    after: &'a Function,
    tables: &'a Tables,
    registers: &'a Registers,
    transfer: &'a dyn Fn(&Function, InstId) -> Transfer,
}

/// Checks that `after`, whose instructions have kept their ids, computes what `before` does.
pub fn check(
    [before, after]: [&Function; 2],
    tables: &Tables,
    registers: &Registers,
    transfer: &dyn Fn(&Function, InstId) -> Transfer,
) -> Result<(), Mistake> {
    let (checker, cfg) = (Checker { before, after, tables, registers, transfer }, Cfg::new(after));
    let mut asked: FxHashSet<(BlockId, Question)> = FxHashSet::default();
    let mut waiting: Vec<Vec<Question>> = vec![Vec::new(); after.block_count()];
    let (mut is_first, mut is_settled) = (true, false);
    while !std::mem::replace(&mut is_settled, true) {
        for &block in cfg.order().iter().rev() {
            let mut open = std::mem::take(&mut waiting[block.index()]);
            if !is_first && open.is_empty() {
                continue;
            }
            for inst in after.insts_reversed(block) {
                checker.step_back(inst, &mut open)?;
                if is_first {
                    checker.ask(inst, &mut open)?;
                }
            }
            if let (Some(&(_, (reg, word))), [], Some(first)) =
                (open.first(), cfg.preds(block), after[block].first())
            {
                return Err(Mistake::Lost(first, reg, word));
            }
            for (&pred, &(cell, value)) in
                cfg.preds(block).iter().flat_map(|pred| open.iter().map(move |it| (pred, it)))
            {
                if let Some(value) =
                    checker.across(value, pred, block).filter(|&value| asked.insert((pred, (cell, value))))
                {
                    waiting[pred.index()].push((cell, value));
                    is_settled = false;
                }
            }
        }
        is_first = false;
    }
    Ok(())
}

impl Checker<'_> {
    fn words(&self, operand: Operand) -> std::ops::Range<usize> {
        self.registers.words_of(self.before, operand).map_or(0..0, |it| it.1)
    }

    /// What word `word` of `operand` is, through copies, unless it is undefined.
    fn value(&self, mut operand: Operand, mut word: usize) -> Option<Value> {
        loop {
            let reg = operand.reg().filter(|_| !operand.flags().contains(RegFlags::UNDEF))?;
            word += self.words(operand).start;
            let def = self.before[reg].def()?;
            match (self.before[def].opcode(), self.before.operands(def)) {
                (op::IMPLICIT_DEF, _) => return None,
                (op::COPY, &[_, from @ Operand::Reg { .. }, ..]) => operand = from,
                (op::REG_SEQUENCE, [_, parts @ ..]) => {
                    let holding = |pair: &[Operand]| {
                        let Operand::SubRegIndex(subreg) = pair[1] else { return None };
                        let words = self.registers.words_at(subreg).filter(|it| it.contains(&word))?;
                        Some((pair[0], word - words.start))
                    };
                    (operand, word) = parts.chunks_exact(2).find_map(holding)?;
                }
                _ => return Some((reg, word)),
            }
        }
    }

    /// What `value`, at the start of `block`, is at the end of `pred`.
    fn across(&self, value: Value, pred: BlockId, block: BlockId) -> Option<Value> {
        let def = self.before[value.0].def()?;
        if self.before[def].opcode() != op::PHI || self.before[def].block() != block {
            return Some(value);
        }
        let pair = self.before.inputs(def).chunks_exact(2).find(|pair| pair[1] == Operand::Block(pred))?;
        self.value(pair[0], value.1)
    }

    fn cells(&self, operand: Operand) -> impl Iterator<Item = Cell> {
        let position =
            if let Operand::Phys { reg, .. } = operand { self.registers.position(reg) } else { None };
        position.into_iter().flat_map(|(file, words)| words.map(move |word| Cell::Register(file, word)))
    }

    /// The operands that `inst` had, or none if it is new.
    fn old_operands(&self, inst: InstId) -> &[Operand] {
        if inst.index() < self.before.inst_count() { self.before.operands(inst) } else { &[] }
    }

    /// Adds the questions that the inputs of `inst` ask.
    fn ask(&self, inst: InstId, open: &mut Vec<Question>) -> Result<(), Mistake> {
        let (new, declared) =
            (self.after.operands(inst), &self.tables.signature(self.after[inst].opcode()).operands);
        for (index, (&old, &operand)) in self.old_operands(inst).iter().zip(new).enumerate() {
            let Some((shape, words)) = self.registers.words_of(self.before, old) else {
                continue;
            };
            let cells: Vec<Cell> = self.cells(operand).collect();
            let is_in_class = matches!(cells[..], [Cell::Register(file, first), ..]
                if file == shape.file && cells.len() == words.len() && (shape.starts << words.start).contains(first));
            let stated = if let Operand::Reg { tied, .. } = old { tied } else { None };
            let tied_to = stated.or(declared.get(index).and_then(|it| it.tied_to)).map(usize::from);
            let is_early = |&result: &usize| {
                let is_marked = new[result].flags().contains(RegFlags::EARLY_CLOBBER);
                (is_marked || declared.get(result).is_some_and(|it| it.early_clobber))
                    && Some(result) != tied_to
            };
            let mut overwritten =
                (0..self.after[inst].result_count()).filter(is_early).flat_map(|it| self.cells(new[it]));
            let is_read = !old.is_def() && !operand.flags().contains(RegFlags::UNDEF);
            let is_fit = match tied_to {
                Some(result) => self.cells(new[result]).eq(cells.iter().copied()),
                None => is_in_class,
            };
            if !is_fit || is_read && overwritten.any(|cell| cells.contains(&cell)) {
                return Err(Mistake::Unfit(inst, index));
            }
            let questions =
                cells.into_iter().enumerate().filter_map(|(word, cell)| Some((cell, self.value(old, word)?)));
            for question in questions.filter(|_| !old.is_def()) {
                open.extend((!open.contains(&question)).then_some(question));
            }
        }
        Ok(())
    }

    /// Turns the questions that are `open` after `inst` into those before it.
    fn step_back(&self, inst: InstId, open: &mut Vec<Question>) -> Result<(), Mistake> {
        let (transfer, mut outcome) = ((self.transfer)(self.after, inst), Ok(()));
        let (old, new) = (self.old_operands(inst), self.after.operands(inst));
        let moves = match (&transfer, self.after[inst].opcode(), new) {
            (Transfer::Moves(moves), ..) => moves.clone(),
            (_, op::COPY, &[to, from, ..]) => self.cells(to).zip(self.cells(from)).collect(),
            _ => Vec::new(),
        };
        open.retain_mut(|(cell, (reg, word))| {
            let defines = |(old, new): (&Operand, &Operand)| old.is_def() && old.reg() == Some(*reg) && self.cells(*new).nth(*word) == Some(*cell);
            if old.iter().zip(new).any(defines) {
                return false;
            }
            let whole = if let Cell::Lane(file, index, _) = *cell { Cell::Register(file, index) } else { *cell };
            let is_lost = match moves.iter().find(|it| it.0 == *cell) {
                Some(&(_, Cell::Constant(number))) if self.constant(*reg) == Some(number) => return false,
                Some(&(_, from)) => {
                    *cell = from;
                    matches!(from, Cell::Constant(_))
                }
                None if !moves.is_empty() => moves.iter().any(|it| it.0 == whole || matches!(it.0, Cell::Lane(file, index, _) if *cell == Cell::Register(file, index))),
                None => {
                    let is_clobbered = matches!((&transfer, whole), (Transfer::Clobbers(files), Cell::Register(file, index))
                        if files[usize::from(file)].contains(index));
                    is_clobbered || new.iter().filter(|it| it.is_def()).any(|&it| self.cells(it).any(|it| it == whole))
                }
            };
            if is_lost {
                outcome = Err(Mistake::Lost(inst, *reg, *word));
            }
            true
        });
        outcome
    }

    /// The number that the definition of `reg` moves to it.
    fn constant(&self, reg: Reg) -> Option<i64> {
        let def = self.before[reg].def()?;
        let Transfer::Moves(moves) = (self.transfer)(self.before, def) else { return None };
        moves.iter().find_map(|it| if let Cell::Constant(number) = it.1 { Some(number) } else { None })
    }
}
