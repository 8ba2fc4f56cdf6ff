//! What orders the instructions of one block, and how many words of registers an order keeps live.

use super::kinds::{self, Kind, Kinds};
use super::lives::Lives;
use crate::rules::Exports;
use std::ops::Range;
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, InstId, Operand, Reg, RegFlags};
use tinsel_engine::tables::{PhysReg, op};

/// Words of scalar registers, and of vector ones.
pub type Pressure = [i32; 2];
pub const SCALAR: usize = 0;
pub const VECTOR: usize = 1;
pub const NONE: u32 = u32::MAX;

/// An instruction, or several between which SCC is live.
pub struct Node {
    insts: Range<u32>,
    reads: Range<u32>,
    /// The words that it writes, if anything reads them.
    pub made: Pressure,
    pub kind: Kind,
    /// How many instructions after it its results are ready.
    pub delay: u8,
    /// The latest effect or wall that it must follow, or [`NONE`].
    pub floor: u32,
    /// Whether the next effect must follow it.
    pub precedes_effects: bool,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub word: u32,
    /// The other node that writes it, or [`NONE`].
    pub maker: u32,
}

#[derive(Clone, Copy)]
pub struct Word {
    maker: u32,
    /// How many reads the block has, and one more if it lives on.
    pub uses: u32,
    lives_on: bool,
    is_vector: bool,
}

impl Word {
    #[inline]
    pub fn file(self) -> usize {
        self.is_vector.into()
    }
}

/// An order of the nodes, with what is live after each, and the most that is.
pub struct Order {
    pub nodes: Vec<u32>,
    pub live: Vec<Pressure>,
    pub peak: Pressure,
}

#[derive(Default)]
pub struct Graph {
    pub insts: Vec<InstId>,
    pub nodes: Vec<Node>,
    pub words: Vec<Word>,
    reads: Vec<Read>,
    /// How many times it has been built, by which a register knows whether it has words here.
    stamp: u32,
    at_exit: Pressure,
    pub has_loads: bool,
    pub has_delays: bool,
    /// Whether an instruction reads EXEC by name.
    pub sees_lanes: bool,
    /// Whether helper lanes may yet be switched on or off, which such a read must not pass.
    pub switches_modes: bool,
}

/// What the physical operands of an instruction do.
#[derive(Default)]
struct Named {
    reads_flag: bool,
    writes_flag: bool,
    reads_other: bool,
}

/// A pressure as one number, so that it takes one addition.
#[inline]
fn packed([scalar, vector]: Pressure) -> i64 {
    i64::from(scalar) + (i64::from(vector) << 32)
}

impl Graph {
    pub fn with_capacity(size: usize) -> Graph {
        Graph {
            insts: Vec::with_capacity(size),
            nodes: Vec::with_capacity(size),
            words: Vec::with_capacity(2 * size),
            reads: Vec::with_capacity(3 * size),
            ..Graph::default()
        }
    }

    #[inline]
    pub fn insts_of(&self, node: u32) -> &[InstId] {
        let insts = &self.nodes[node as usize].insts;
        &self.insts[insts.start as usize..insts.end as usize]
    }

    #[inline]
    pub fn reads_of(&self, node: &Node) -> &[Read] {
        &self.reads[node.reads.start as usize..node.reads.end as usize]
    }

    #[inline]
    pub fn reads(&self, node: u32) -> &[Read] {
        self.reads_of(&self.nodes[node as usize])
    }

    /// The other nodes whose results `node` reads, some more than once.
    #[inline]
    pub fn makers(&self, node: u32) -> impl DoubleEndedIterator<Item = u32> {
        self.reads(node).iter().map(|read| read.maker).filter(|&maker| maker != NONE)
    }

    pub fn measure(&self, nodes: Vec<u32>) -> Order {
        // Going backwards, a word is live from the first read that is met until its definition.
        let weight = |word: &Word| i64::from(!word.lives_on) << (32 * word.file());
        let mut unmet: Vec<i64> = self.words.iter().map(weight).collect();
        let (mut all, mut live, mut peak) = (vec![[0; 2]; nodes.len()], packed(self.at_exit), [0; 2]);
        for (after, &node) in all.iter_mut().zip(&nodes).rev() {
            *after = [live as i32, (live >> 32) as i32];
            peak = [peak[0].max(after[0]), peak[1].max(after[1])];
            let node = &self.nodes[node as usize];
            for read in self.reads_of(node) {
                live += std::mem::take(&mut unmet[read.word as usize]);
            }
            live -= packed(node.made);
        }
        Order { nodes, live: all, peak }
    }

    /// Gives `reg` its words.
    #[inline(always)]
    fn enter(&mut self, cx: &Context, lives: &mut Lives, reg: Reg, maker: u32, place: u32) {
        let (is_vector, width) = lives.size(cx, reg);
        let life = &mut lives.regs[reg.index()];
        (life.stamp, life.first, life.width) = (self.stamp, self.words.len() as u32, width);
        let lives_on = life.leaves > place;
        let word = Word { maker, uses: lives_on.into(), lives_on, is_vector };
        if width == 1 { self.words.push(word) } else { self.words.extend((0..width).map(|_| word)) }
    }

    #[inline(always)]
    fn add_read(&mut self, word: u32) {
        let entry = &mut self.words[word as usize];
        entry.uses += 1;
        self.reads.push(Read { word, maker: entry.maker });
    }

    /// Becomes the graph of `block`, without its phis.
    pub fn read(&mut self, cx: &Context, kinds: &Kinds, lives: &mut Lives, block: BlockId, place: u32) {
        let (function, names) = (&*cx.function, kinds.names);
        self.insts.clear();
        self.nodes.clear();
        self.words.clear();
        self.reads.clear();
        (self.at_exit, self.stamp) = (lives.live_in[place as usize], self.stamp + 1);
        (self.has_loads, self.has_delays, self.sees_lanes) = (false, false, false);
        let (mut effects, mut wall, mut flag_from) = (Vec::new(), NONE, None);
        for inst in function.insts(block) {
            let opcode = function[inst].opcode();
            if opcode == op::PHI {
                let size = function.operands(inst)[0].reg().map(|reg| lives.size(cx, reg));
                let (is_vector, width) = size.unwrap_or_default();
                self.at_exit[usize::from(is_vector)] += i32::from(width);
                continue;
            }
            let (index, reads, mut named) = (self.nodes.len() as u32, self.reads.len() as u32, None);
            let (mut kind, delay) = kinds.of(cx, inst);
            for operand in function.operands(inst) {
                if let &Operand::Reg { reg, flags, subreg, .. } = operand {
                    if flags.contains(RegFlags::DEF) {
                        self.enter(cx, lives, reg, index, place);
                        continue;
                    } else if lives.regs[reg.index()].stamp != self.stamp {
                        self.enter(cx, lives, reg, NONE, place);
                    }
                    let life = lives.regs[reg.index()];
                    if life.width == 1 {
                        self.add_read(life.first);
                    } else {
                        let words = subreg.and_then(|it| lives.files.words_at(it));
                        let words = words.filter(|it| it.end <= life.width.into());
                        words
                            .unwrap_or(0..life.width.into())
                            .for_each(|at| self.add_read(life.first + at as u32));
                    }
                } else if let &Operand::Phys { reg, flags, .. } = operand
                    && !(flags == RegFlags::IMPLICIT && (reg == names.exec || reg == names.mode))
                {
                    let named = named.get_or_insert_default();
                    kind = self.heed(cx, names, (reg, flags), opcode == op::COPY, kind, named);
                }
            }
            self.insts.push(inst);
            self.has_delays |= delay > 1;
            let end = self.insts.len() as u32;
            self.nodes.push(Node {
                insts: end - 1..end,
                reads: reads..self.reads.len() as u32,
                made: [0; 2],
                kind,
                delay,
                floor: wall,
                precedes_effects: false,
            });
            if kind == Kind::Pure && named.is_none() {
                continue;
            }
            let (Named { reads_flag, writes_flag, reads_other }, node) =
                (named.unwrap_or_default(), &mut self.nodes[index as usize]);
            node.floor = match kind {
                _ if reads_other => effects.last().map_or(wall, |it: &(u32, InstId)| it.0),
                Kind::Load(_) => kinds::floor_of_load(cx, names, inst, &effects).unwrap_or(wall),
                _ => wall,
            };
            node.precedes_effects =
                reads_other || matches!(kind, Kind::Load(_)) && !kinds::is_constant(cx, inst);
            if reads_flag {
                let first = flag_from.unwrap_or(index);
                kind = self.glue(first);
                effects.truncate(effects.partition_point(|it| it.0 < first));
            }
            let index = self.nodes.len() as u32 - 1;
            flag_from = if writes_flag || reads_flag { Some(index) } else { flag_from };
            match kind {
                Kind::Wall => {
                    wall = index;
                    effects.clear();
                }
                Kind::Effect => effects.push((index, inst)),
                _ => self.has_loads |= kind != Kind::Pure,
            }
        }
        // So far that is what comes in.
        for word in &self.words {
            self.at_exit[word.file()] += i32::from(word.lives_on);
            match self.nodes.get_mut(word.maker as usize) {
                Some(maker) => maker.made[word.file()] += i32::from(word.uses > 0),
                None => self.at_exit[word.file()] -= 1,
            }
        }
    }

    /// The kind of an instruction that would be of `kind` without this physical operand.
    fn heed(
        &mut self,
        cx: &Context,
        names: &Exports,
        (reg, flags): (PhysReg, RegFlags),
        is_copy: bool,
        kind: Kind,
        named: &mut Named,
    ) -> Kind {
        let is_written = flags.contains(RegFlags::DEF);
        if reg == names.scc {
            *(if is_written { &mut named.writes_flag } else { &mut named.reads_flag }) = true;
        } else if cx.tables.is_reserved(reg) {
            let sees_lanes =
                !is_written && !flags.contains(RegFlags::IMPLICIT) && cx.tables.overlap(reg, names.exec);
            self.sees_lanes |= sees_lanes;
            if is_written || sees_lanes && self.switches_modes {
                return Kind::Wall;
            }
        } else if is_copy && reg != names.m0 && !cx.tables.overlap(reg, names.vcc_lo) {
            // The registers of arguments are taken for as long as the copies stand apart from their place.
            return Kind::Wall;
        } else if is_written && kind != Kind::Wall {
            return Kind::Effect;
        } else {
            named.reads_other = true;
        }
        kind
    }

    /// Makes one node of those from `first` on, and tells its kind.
    fn glue(&mut self, first: u32) -> Kind {
        let all = &self.nodes[first as usize..];
        let is_pure = all.iter().all(|node| node.kind == Kind::Pure && !node.precedes_effects);
        let new_reads = all[0].reads.end as usize;
        self.nodes.truncate(first as usize + 1);
        let node = &mut self.nodes[first as usize];
        (node.insts.end, node.reads.end) = (self.insts.len() as u32, self.reads.len() as u32);
        node.kind = if is_pure { Kind::Pure } else { Kind::Wall };
        self.reads[new_reads..].iter_mut().filter(|it| it.maker >= first).for_each(|it| it.maker = NONE);
        // Words are in the order of their makers.
        let later = self.words.iter_mut().rev().take_while(|word| word.maker > first);
        later.filter(|word| word.maker != NONE).for_each(|word| word.maker = first);
        node.kind
    }
}
