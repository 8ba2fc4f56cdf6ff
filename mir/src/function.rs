//! A function's code, in flat arenas that [`Function::clear`] keeps for the next function.
//!
//! Instructions are linked lists through an arena, and an erased instruction stays readable, so an
//! id is never reused within a function. Each virtual register knows its definition and how many
//! operands read it. All changes go through [`Function`]'s methods, which keep both true.

mod census;
mod edit;
mod entries;

pub use entries::*;

use crate::{FunctionInfo, ListId, MemOperand, Operand, Reg};
use std::ops::{Index, IndexMut, Range};
use tinsel_tables::{Ty, op};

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
    census: census::Census,
}

impl Function {
    /// An empty function with room for about so many instructions, erased ones included.
    pub fn with_capacity(insts: usize) -> Function {
        let (operands, regs) = (Vec::with_capacity(5 * insts), Vec::with_capacity(insts));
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
        self.census = Default::default();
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

    /// The memory operands of all instructions, and of those that are gone.
    #[inline]
    pub fn all_memory(&self) -> &[MemOperand] {
        &self.memory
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

    /// The operands in `span`.
    #[inline]
    pub fn operands_in(&self, span: OperandSpan) -> &[Operand] {
        &self.operands[span.start as usize..span.start as usize + span.count as usize]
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
