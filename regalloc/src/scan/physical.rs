//! The physical registers that the code names. No value may have one while it is live.

use super::Scan;
use crate::Mask;
use rustc_hash::FxHashMap;
use std::ops::Range;
use tinsel_mir::{Cfg, Cycles, Function, InstId, Operand, RegFlags};
use tinsel_tables::{PhysReg, op};

/// A physical register's word: its file and its number.
type Cell = (u8, usize);

pub struct Named {
    /// For each file: the gap since which each register holds what it does.
    since: Vec<Vec<u32>>,
    /// The writes, and the reads of what another block has written, each with the place of its block and its position.
    writes: Vec<(Cell, u32, u32)>,
    far_reads: Vec<(Cell, u32)>,
}

impl Named {
    pub fn new(files: usize) -> Named {
        Named { since: vec![Vec::new(); files], writes: Vec::new(), far_reads: Vec::new() }
    }

    fn since(&mut self, file: u8, words: Range<usize>) -> &mut [u32] {
        let since = &mut self.since[usize::from(file)];
        if since.len() < words.end {
            since.resize(words.end.next_multiple_of(32), 0);
        }
        &mut since[words]
    }
}

impl Scan<'_, '_> {
    /// Notes what `inst` reads and writes. If it is a copy, the virtual register would like to be the physical one.
    pub fn name_physical(&mut self, function: &Function, inst: InstId, first_mention: usize) {
        let operands = function.operands(inst);
        for operand in operands {
            if let &Operand::Phys { reg, flags, .. } = operand
                && !flags.intersects(RegFlags::DEF | RegFlags::UNDEF)
                && !self.program.tables.is_reserved(reg)
            {
                self.read_physical(reg);
            }
        }
        for operand in operands {
            let &Operand::Phys { reg, flags, .. } = operand else { continue };
            let Some((file, words)) = self.program.registers.position(reg) else { continue };
            if flags.contains(RegFlags::DEF) {
                self.named.since(file, words.clone()).fill(self.position);
                self.program.fixed.push((file, self.position..self.position + 1, Mask::run(words.clone())));
                self.named.writes.extend(words.clone().map(|word| ((file, word), self.block, self.position)));
            }
            if let (op::COPY, [mention]) = (function[inst].opcode(), &self.program.mentions[first_mention..])
            {
                let node = &mut self.program.nodes[mention.part.node as usize];
                let start =
                    (words.start as u8).checked_sub(mention.part.offset).filter(|_| node.file == file);
                node.hint = node.hint.or(start);
            }
        }
    }

    fn read_physical(&mut self, register: PhysReg) {
        let Some((file, words)) = self.program.registers.position(register) else { return };
        let block_start = self.program.blocks[self.block as usize].gaps.start;
        for word in words {
            let since = std::mem::replace(&mut self.named.since(file, word..word + 1)[0], self.position - 1);
            if since < block_start {
                self.named.far_reads.push(((file, word), self.block));
            }
            self.program.fixed.push((file, since.max(block_start)..self.position, Mask::one(word)));
        }
    }

    /// Keeps each register that a block reads from others on all ways back to its writes.
    pub fn extend_physical(&mut self, cfg: &Cfg, cycles: &Cycles) {
        let (program, Named { writes, far_reads, .. }) = (&mut self.program, &mut self.named);
        if far_reads.is_empty() {
            return;
        }
        let last_writes: FxHashMap<(Cell, u32), u32> = writes.iter().map(|it| ((it.0, it.1), it.2)).collect();
        let (mut reached_by, mut open) = (vec![None; program.blocks.len()], Vec::new());
        far_reads.sort_unstable();
        for &(cell, reader) in &*far_reads {
            open.push(reader);
            while let Some(block) = open.pop() {
                for pred in cfg.preds(program.blocks[block as usize].block).iter().map(|&it| cycles.place(it))
                {
                    if reached_by[pred as usize].replace(cell) != Some(cell) {
                        let (gaps, write) =
                            (&program.blocks[pred as usize].gaps, last_writes.get(&(cell, pred)));
                        program.fixed.push((
                            cell.0,
                            *write.unwrap_or(&gaps.start)..gaps.end,
                            Mask::one(cell.1),
                        ));
                        open.extend(write.is_none().then_some(pred));
                    }
                }
            }
        }
    }
}
