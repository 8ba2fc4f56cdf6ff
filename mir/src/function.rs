//! A function's code, in flat arenas that [`Function::clear`] keeps for the next function.
//!
//! Instructions are linked lists through an arena, and an erased instruction stays readable, so an
//! id is never reused within a function. Each virtual register knows its definition and how many
//! operands read it. All changes go through [`Function`]'s methods, which keep both true.

mod entries;

pub use entries::*;

use crate::{FunctionInfo, ListId, MemOperand, Operand, Reg, RegFlags};
use std::ops::{Index, IndexMut, Range};
use tinsel_tables::{InstFlags, Opcode, PhysReg, Ty, op};

/// A machine function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Everything but the code.
    pub info: FunctionInfo,
    /// The blocks in their written order. The first is the entry.
    pub layout: Vec<BlockId>,
    blocks: Vec<Block>,
    insts: Vec<Inst>,
    operands: Vec<Operand>,
    regs: Vec<RegInfo>,
    memory: Vec<MemOperand>,
    text: String,
    names: Vec<Range<u32>>,
    numbers: Vec<i64>,
    lists: Vec<Range<u32>>,
}

impl Function {
    /// An empty function with room for about so many instructions, erased ones included.
    pub fn with_capacity(insts: usize) -> Function {
        let (operands, regs) = (Vec::with_capacity(4 * insts), Vec::with_capacity(insts));
        Function { insts: Vec::with_capacity(insts), operands, regs, ..Function::default() }
    }

    /// Empties the function and keeps its allocations.
    pub fn clear(&mut self) {
        self.info = FunctionInfo::default();
        self.layout.clear();
        self.blocks.clear();
        self.insts.clear();
        self.operands.clear();
        self.regs.clear();
        self.memory.clear();
        self.text.clear();
        self.names.clear();
        self.numbers.clear();
        self.lists.clear();
    }

    /// One more than the highest block index.
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// One more than the highest instruction index, erased instructions included.
    #[inline]
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    /// One more than the highest virtual register.
    #[inline]
    pub fn reg_count(&self) -> usize {
        self.regs.len()
    }

    /// Every virtual register's entry, by number.
    #[inline]
    pub fn regs(&self) -> &[RegInfo] {
        &self.regs
    }

    /// The same, to change them.
    #[inline]
    pub fn regs_mut(&mut self) -> &mut [RegInfo] {
        &mut self.regs
    }

    /// Adds an empty block at the end of the layout.
    pub fn add_block(&mut self) -> BlockId {
        let block = BlockId::new(self.blocks.len());
        self.blocks.push(Block::default());
        self.layout.push(block);
        block
    }

    /// Moves what follows `at` in its block to a new block, which comes next in the layout and
    /// takes over the successors. The caller mends their phis, and gives the old block its new successors.
    pub fn split_block(&mut self, at: Point) -> BlockId {
        let (old, new) = (self.block_at(at), self.add_block());
        let position = self.layout.iter().rposition(|&block| block == old).map_or(0, |position| position + 1);
        self.layout[position..].rotate_right(1);
        self[new].successors = std::mem::take(&mut self[old].successors);
        if let Point::Before(first) = at {
            (self[new].first, self[new].last) = (Some(first), self[old].last);
            let before = self[first].prev.take();
            self.link(old, before, None);
            let mut next = Some(first);
            while let Some(inst) = next {
                (self[inst].block, next) = (new, self[inst].next);
            }
        }
        new
    }

    /// Adds a virtual register.
    #[inline]
    pub fn add_reg(&mut self, ty: Ty) -> Reg {
        self.regs.push(RegInfo { ty, ..RegInfo::default() });
        Reg(self.regs.len() as u32 - 1)
    }

    /// The shape of a generic instruction's operand `reg`. llc gives some carries that nothing reads no type.
    #[inline]
    pub fn shape_for_passes(&self, reg: Reg) -> Ty {
        let info = &self[reg];
        let is_second = |def: InstId| self.results(def).get(1).is_some_and(|it| it.reg() == Some(reg));
        let is_unread_carry = info.ty.is_none() && info.uses == 0 && info.def.is_some_and(is_second);
        if is_unread_carry { Ty::S1 } else { info.ty.shape() }
    }

    /// Keeps `text`. Equal texts get different names.
    pub fn add_text(&mut self, text: &str) -> Name {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        self.names.push(start..self.text.len() as u32);
        Name::new(self.names.len() - 1)
    }

    /// Keeps the text of `first` followed by `separator` and `text`.
    pub(crate) fn add_text_after(&mut self, first: Name, separator: &str, text: &str) -> Name {
        let Range { mut start, end } = self.names[first.index()];
        if end as usize != self.text.len() {
            let earlier = start as usize..end as usize;
            start = self.text.len() as u32;
            self.text.extend_from_within(earlier);
        }
        self.text.extend([separator, text]);
        self.names.push(start..self.text.len() as u32);
        Name::new(self.names.len() - 1)
    }

    /// The text behind `name`.
    pub fn text(&self, name: Name) -> &str {
        let range = &self.names[name.index()];
        &self.text[range.start as usize..range.end as usize]
    }

    /// Keeps a list of numbers.
    pub fn add_list(&mut self, numbers: impl IntoIterator<Item = i64>) -> ListId {
        let start = self.numbers.len() as u32;
        self.numbers.extend(numbers);
        self.lists.push(start..self.numbers.len() as u32);
        ListId(self.lists.len() as u32 - 1)
    }

    /// The numbers behind `list`.
    pub fn list(&self, list: ListId) -> &[i64] {
        let range = &self.lists[list.0 as usize];
        &self.numbers[range.start as usize..range.end as usize]
    }

    /// Keeps memory operands, for [`Inst::memory`].
    pub fn add_memory(&mut self, operands: &[MemOperand]) -> MemList {
        let start = self.memory.len() as u32;
        self.memory.extend_from_slice(operands);
        MemList { start, len: operands.len() as u32 }
    }

    /// The memory operands of `inst`.
    #[inline]
    pub fn memory(&self, inst: InstId) -> &[MemOperand] {
        let list = self[inst].memory;
        &self.memory[list.start as usize..][..list.len as usize]
    }

    /// The instructions of `block`, in order.
    #[inline]
    pub fn insts(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        std::iter::successors(self[block].first, |&inst| self[inst].next)
    }

    /// The instructions of `block`, from the last.
    #[inline]
    pub fn insts_reversed(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        std::iter::successors(self[block].last, |&inst| self[inst].prev)
    }

    /// Every instruction, in the order of the layout.
    #[inline]
    pub fn all_insts(&self) -> impl Iterator<Item = InstId> {
        let (mut blocks, mut next) = (self.layout.iter(), None);
        std::iter::from_fn(move || {
            let inst = loop {
                match next {
                    Some(inst) => break inst,
                    None => next = self[*blocks.next()?].first,
                }
            };
            next = self[inst].next;
            Some(inst)
        })
    }

    /// The phis at the start of `block`, generic or not.
    #[inline]
    pub fn phis(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        self.insts(block).take_while(|&inst| matches!(self[inst].opcode, op::G_PHI | op::PHI))
    }

    /// The operands of `inst`: results, explicit inputs, then implicit operands.
    #[inline]
    pub fn operands(&self, inst: InstId) -> &[Operand] {
        &self.operands[self[inst].operand_range()]
    }

    /// The operands of `inst`, and every virtual register's entry, to change those.
    #[inline]
    pub fn operands_and_regs(&mut self, inst: InstId) -> (&[Operand], &mut [RegInfo]) {
        (&self.operands[self.insts[inst.index()].operand_range()], &mut self.regs)
    }

    /// Where the operands of `inst` lie, for [`Function::operand`].
    #[inline]
    pub fn operand_span(&self, inst: InstId) -> OperandSpan {
        OperandSpan { start: self[inst].operand_start, count: self[inst].operand_count }
    }

    /// Operand `index` of those in `span`.
    #[inline]
    pub fn operand(&self, span: OperandSpan, index: u32) -> Option<&Operand> {
        if index < span.count { self.operands.get(span.start as usize + index as usize) } else { None }
    }

    /// The operands of `inst` before the `=`.
    #[inline]
    pub fn results(&self, inst: InstId) -> &[Operand] {
        &self.operands[self[inst].operand_start as usize..self[inst].input_range().start]
    }

    /// The operands of `inst` after the opcode.
    #[inline]
    pub fn inputs(&self, inst: InstId) -> &[Operand] {
        &self.operands[self[inst].input_range()]
    }

    /// The point just after `inst`.
    #[inline]
    pub fn after(&self, inst: InstId) -> Point {
        self[inst].next.map_or(Point::End(self[inst].block), Point::Before)
    }

    /// The block that `point` is in.
    #[inline]
    pub fn block_at(&self, point: Point) -> BlockId {
        match point {
            Point::Before(inst) => self[inst].block,
            Point::End(block) => block,
        }
    }

    /// Adds an instruction. Its leading explicit writes are its results.
    #[inline]
    pub fn insert(&mut self, at: Point, opcode: Opcode, operands: &[Operand]) -> InstId {
        self.insert_with(at, opcode, operands, InstFlags::empty(), Source::default())
    }

    /// Does what [`Function::insert`] does, and gives the instruction `flags` and a `source`.
    pub fn insert_with(
        &mut self,
        at: Point,
        opcode: Opcode,
        operands: &[Operand],
        flags: InstFlags,
        source: Source,
    ) -> InstId {
        let id = InstId::new(self.insts.len());
        let (block, prev, next) = match at {
            Point::Before(next) => (self[next].block, self[next].prev.replace(id), Some(next)),
            Point::End(block) => (block, self[block].last.replace(id), None),
        };
        match prev {
            Some(prev) => self[prev].next = Some(id),
            None => self[block].first = Some(id),
        }
        let (operand_start, operand_count) = (self.operands.len() as u32, operands.len() as u32);
        let results = self.add_operands(id, operands);
        let (memory, bundled, erased) = (MemList::default(), false, false);
        self.insts.push(Inst {
            opcode,
            flags,
            memory,
            source,
            bundled,
            erased,
            results,
            operand_start,
            operand_count,
            block,
            prev,
            next,
        });
        id
    }

    /// Gives `inst`, which was the last to get its operands, one more that is implicit.
    #[inline]
    pub fn add_implicit(&mut self, inst: InstId, reg: PhysReg, flags: RegFlags) {
        debug_assert_eq!(self[inst].operand_range().end, self.operands.len());
        self.operands.push(Operand::physical(reg, flags | RegFlags::IMPLICIT));
        self[inst].operand_count += 1;
    }

    /// Moves `inst` to `at`, which is not just before itself. It keeps its id.
    #[inline]
    pub fn move_to(&mut self, inst: InstId, at: Point) {
        self.link(self[inst].block, self[inst].prev, self[inst].next);
        let (block, prev, next) = match at {
            Point::Before(next) => (self[next].block, self[next].prev, Some(next)),
            Point::End(block) => (block, self[block].last, None),
        };
        self[inst].block = block;
        self.link(block, prev, Some(inst));
        self.link(block, Some(inst), next);
    }

    /// Takes `inst` out of its block.
    #[inline]
    pub fn erase(&mut self, inst: InstId) {
        self.erase_noting(inst, |_| {});
    }

    /// Takes `inst` out of its block, and calls `unread` with the definition of each input that has lost its last use.
    #[inline]
    pub fn erase_noting(&mut self, inst: InstId, mut unread: impl FnMut(InstId)) {
        let data = &mut self[inst];
        debug_assert!(!data.erased);
        data.erased = true;
        let (block, prev, next, operands) = (data.block, data.prev, data.next, data.operand_range());
        self.link(block, prev, next);
        for operand in &self.operands[operands] {
            release(&mut self.regs, inst, operand).into_iter().for_each(&mut unread);
        }
    }

    /// Lets `new` take the place of `old`, whose definition must then be erased.
    /// An instruction that reads `old` goes on naming it until [`Function::update_inputs`] is called for it.
    #[inline]
    pub fn supersede(&mut self, old: Reg, new: Reg) {
        let new = current(&self.regs, new);
        self[new].uses += std::mem::take(&mut self[old].uses);
        self[old].successor = Some(Successor::new(new));
    }

    /// Makes `inst` name the registers that have superseded its inputs.
    #[inline]
    pub fn update_inputs(&mut self, inst: InstId) {
        let data = &self.insts[inst.index()];
        for operand in self.operands[data.operand_range()].iter_mut().skip(data.result_count()) {
            if let Operand::Reg { reg, flags, .. } = operand
                && let Some(successor) = self.regs[reg.index()].successor
            {
                (*reg, *flags) = (current(&self.regs, successor.reg()), *flags - RegFlags::KILLED);
            }
        }
    }

    /// Replaces one operand. Results stay results, and inputs inputs.
    #[inline]
    pub fn set_operand(&mut self, inst: InstId, index: usize, operand: Operand) {
        let range = self[inst].operand_range();
        let old = std::mem::replace(&mut self.operands[range][index], operand);
        release(&mut self.regs, inst, &old);
        acquire(&mut self.regs, inst, &operand);
    }

    /// Makes the virtual-register operand at `index` name `reg`. It is killed or dead only if `more` says so.
    #[inline]
    pub fn make_physical(&mut self, inst: InstId, index: usize, reg: PhysReg, more: RegFlags) {
        let operand = &mut self.operands[self.insts[inst.index()].operand_start as usize + index];
        if let Operand::Reg { flags, .. } = *operand {
            release(&mut self.regs, inst, operand);
            *operand = Operand::physical(reg, (flags - (RegFlags::KILLED | RegFlags::DEAD)) | more);
        }
    }

    /// Lets two inputs change places.
    #[inline]
    pub fn swap_operands(&mut self, inst: InstId, a: usize, b: usize) {
        let range = self[inst].operand_range();
        self.operands[range].swap(a, b);
    }

    /// Makes the virtual-register operand at `index` name `reg`, and keeps the rest of it.
    #[inline]
    pub fn set_reg(&mut self, inst: InstId, index: usize, reg: Reg) {
        if let Operand::Reg { flags, subreg, tied, .. } = self.operands(inst)[index] {
            self.set_operand(
                inst,
                index,
                Operand::Reg { reg, flags: flags - RegFlags::KILLED, subreg, tied },
            );
        }
    }

    /// Replaces all operands.
    pub fn set_operands(&mut self, inst: InstId, operands: &[Operand]) {
        for index in self[inst].operand_range() {
            release(&mut self.regs, inst, &self.operands[index]);
        }
        self[inst].operand_start = self.operands.len() as u32;
        self[inst].operand_count = operands.len() as u32;
        self[inst].results = self.add_operands(inst, operands);
    }

    /// Appends `operands` to the arena, and counts the results among them.
    #[inline(always)]
    fn add_operands(&mut self, inst: InstId, operands: &[Operand]) -> u16 {
        self.operands.extend_from_slice(operands);
        let regs = &mut self.regs[..];
        operands.iter().for_each(|operand| acquire(regs, inst, operand));
        let is_result = |it: &&Operand| it.flags() & (RegFlags::DEF | RegFlags::IMPLICIT) == RegFlags::DEF;
        operands.iter().take_while(is_result).count() as u16
    }

    #[inline]
    fn link(&mut self, block: BlockId, prev: Option<InstId>, next: Option<InstId>) {
        match prev {
            Some(prev) => self[prev].next = next,
            None => self[block].first = next,
        }
        match next {
            Some(next) => self[next].prev = prev,
            None => self[block].last = prev,
        }
    }
}

/// `reg`, or what has superseded it.
#[inline(always)]
fn current(regs: &[RegInfo], mut reg: Reg) -> Reg {
    while let Some(successor) = regs[reg.index()].successor {
        reg = successor.reg();
    }
    reg
}

/// The entry that counts the uses of `reg`.
#[inline(always)]
fn counted(regs: &mut [RegInfo], reg: Reg) -> &mut RegInfo {
    match regs[reg.index()].successor {
        None => &mut regs[reg.index()],
        Some(successor) => &mut regs[current(regs, successor.reg()).index()],
    }
}

#[inline(always)]
fn acquire(regs: &mut [RegInfo], inst: InstId, operand: &Operand) {
    match *operand {
        Operand::Reg { reg, flags, .. } if flags.contains(RegFlags::DEF) => {
            regs[reg.index()].def = Some(inst)
        }
        Operand::Reg { reg, .. } => counted(regs, reg).uses += 1,
        _ => {}
    }
}

/// Gives the definition of an input that has lost its last use.
#[inline(always)]
fn release(regs: &mut [RegInfo], inst: InstId, operand: &Operand) -> Option<InstId> {
    let Operand::Reg { reg, flags, .. } = *operand else { return None };
    if flags.contains(RegFlags::DEF) {
        // A replacement may already have taken the register over.
        regs[reg.index()].def.take_if(|def| *def == inst);
        return None;
    }
    let info = counted(regs, reg);
    info.uses -= 1;
    info.def.filter(|_| info.uses == 0)
}

macro_rules! indexed_by {
    ($($id:ty => $field:ident: $item:ty),*) => {$(
        impl Index<$id> for Function {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$id> for Function {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }
    )*};
}

indexed_by!(InstId => insts: Inst, BlockId => blocks: Block, Reg => regs: RegInfo);
