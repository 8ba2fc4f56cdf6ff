//! Phis. They get their operands last, since a block of IR may have become several, and an edge none.

use super::Body;
use super::types::Ir;
use crate::Regs;
use crate::build::Operands;
use std::ops::Range;
use tinsel_ir::{ErrorKind, Parsed, Token};
use tinsel_mir::{BlockId, InstId, Operand, Point};
use tinsel_tables::op;

struct Phi<'m> {
    block: BlockId,
    ty: Ir<'m>,
    /// The instruction for the first leaf. Those for the others follow it.
    first: InstId,
    incoming: Range<usize>,
    offset: usize,
}

enum Incoming {
    Value(Regs),
    /// A constant that takes instructions, by its offset. They go at the end of the block that it comes from.
    Later(usize),
}

/// An edge of the finished code, and the first block of what its source was in IR.
struct Exit {
    to: BlockId,
    from: BlockId,
    head: BlockId,
}

#[derive(Default)]
pub struct Phis<'m> {
    all: Vec<Phi<'m>>,
    incoming: Vec<(BlockId, Incoming)>,
    exits: Vec<Exit>,
}

impl Body<'_, '_, '_> {
    pub(super) fn phi(&mut self) -> Parsed<Regs> {
        let (flags, ty, start) = (self.flags()?, self.ty()?, self.phis.incoming.len());
        let mut has_more = self.p.is(b'[');
        while has_more {
            self.p.expect("'['")?;
            let incoming = match self.p.token {
                Token::Local | Token::Number => Incoming::Value(self.value(&ty)?),
                _ => {
                    let offset = self.p.offset();
                    self.p.value().map(|_| Incoming::Later(offset))?
                }
            };
            self.comma()?;
            let from = self.any_block_named()?;
            self.p.expect("']'")?;
            self.phis.incoming.push((from, incoming));
            has_more = self.has_more();
        }
        let first = InstId::new(self.b.function.inst_count());
        let value: Regs =
            ty.leaves().iter().map(|leaf| self.b.build_with(op::G_PHI, flags, leaf.ty, &[])).collect();
        let incoming = start..self.phis.incoming.len();
        self.phis.all.push(Phi { block: self.b.block(), ty, first, incoming, offset: self.start });
        Ok(value)
    }

    /// Notes the edges of the blocks that were started from position `first` on, which stand for the IR's `head`.
    pub(super) fn note_exits(&mut self, head: BlockId, first: usize) {
        let started = &self.b.started()[first..];
        // A body that stands in place of a call goes on in a block that was started earlier.
        for &from in started.iter().chain((!started.contains(&head)).then_some(&head)) {
            let edges = self.b.function[from].successors.iter();
            self.phis.exits.extend(edges.map(|edge| Exit { to: edge.to, from, head }));
        }
    }

    pub(super) fn complete_phis(&mut self) -> Parsed<()> {
        let Phis { all, incoming, mut exits } = std::mem::take(&mut self.phis);
        if all.is_empty() {
            return Ok(());
        }
        exits.sort_by_key(|exit| exit.to);
        let count = self.b.function.block_count();
        self.b.marks.resize(count, 0);
        let mut values = Vec::new();
        for Phi { block, ty, first, incoming: own, offset } in all {
            (self.start, self.b.source.line) = (offset, 0);
            own.clone().for_each(|index| self.b.marks[incoming[index].0.index()] = index as u32);
            let edges = &exits[exits.partition_point(|exit| exit.to < block)..];
            let edges = &edges[..edges.partition_point(|exit| exit.to == block)];
            values.clear();
            for &Exit { from, head, .. } in edges {
                let index = self.b.marks[head.index()] as usize;
                match incoming.get(index).filter(|entry| own.contains(&index) && entry.0 == head) {
                    Some((_, Incoming::Value(value))) => values.extend_from_slice(value),
                    Some(&(_, Incoming::Later(constant))) => {
                        let function = &*self.b.function;
                        let is_branch =
                            |&inst: &InstId| matches!(function[inst].opcode(), op::G_BR | op::G_BRCOND);
                        let branch = function.insts_reversed(from).take_while(is_branch).last();
                        self.b.at = branch.map_or(Point::End(from), Point::Before);
                        self.p.jump(constant);
                        values.extend(self.value(&ty)?);
                    }
                    None => {
                        let missing = "this phi has no value for a block that branches to it".into();
                        return Err(self.p.error_at(offset, ErrorKind::Refused(missing)));
                    }
                }
            }
            let leaves = ty.leaves().len();
            for leaf in 0..leaves {
                let inst = InstId::new(first.index() + leaf);
                let mut operands = Operands::from_slice(self.b.function.results(inst));
                for (index, edge) in edges.iter().enumerate() {
                    operands
                        .extend([Operand::read(values[index * leaves + leaf]), Operand::Block(edge.from)]);
                }
                self.b.function.set_operands(inst, &operands);
            }
        }
        self.check_names()
    }
}
