//! What orders the instructions of one block, and how many words of registers an order keeps live.

use crate::rules::Exports;
use std::ops::Range;
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, Cycles, InstId, MemFlags, MemOperand, Operand, Reg, RegFlags};
use tinsel_engine::tables::{SetId, Traits, op};
use tinsel_regalloc::Registers;

/// Words of scalar registers, and of vector ones.
pub type Pressure = [i32; 2];
pub const VECTOR: usize = 1;
pub const NONE: u32 = u32::MAX;
/// How many earlier stores a load is compared with, before it is taken to follow the next.
const STORES_PASSED: usize = 32;

/// The kinds of load, from the quickest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speed {
    Scalar,
    Local,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Only its operands order it.
    Pure,
    Load(Speed),
    /// It keeps its order with all others of this kind.
    Effect,
    /// Nothing passes it.
    Wall,
}

/// An instruction, or several between which SCC is live.
pub struct Node {
    insts: Range<u32>,
    reads: Range<u32>,
    writes: Range<u32>,
    pub kind: Kind,
    /// How many instructions after it its results are ready.
    pub delay: u8,
    /// The latest effect or wall that it must follow, or [`NONE`].
    pub floor: u32,
    /// Whether the next effect must follow it.
    pub precedes_effects: bool,
}

#[derive(Clone, Copy)]
pub struct Word {
    /// The node that writes it, or [`NONE`].
    pub maker: u32,
    /// How many reads the block has, and one more if it lives on.
    pub uses: u32,
    pub lives_on: bool,
    pub file: u8,
}

#[derive(Default)]
pub struct Graph {
    pub insts: Vec<InstId>,
    pub nodes: Vec<Node>,
    pub words: Vec<Word>,
    reads: Vec<u32>,
    writes: Vec<u32>,
    at_exit: Pressure,
    pub has_loads: bool,
    pub has_delays: bool,
    /// Whether helper lanes may yet be switched on or off, which a read of EXEC by name must not pass.
    pub switches_modes: bool,
}

#[derive(Clone, Copy)]
struct Life {
    /// The place of the last block that it is live out of, plus 1.
    leaves: u32,
    /// The block that last mentioned it, and its first word in that one's graph.
    seen_in: u32,
    first: u32,
}

/// Where registers are live, taking each to live in all blocks from its first to its last.
pub struct Lives<'r> {
    files: &'r Registers,
    regs: Vec<Life>,
    pub live_in: Vec<Pressure>,
}

impl<'r> Lives<'r> {
    pub fn new(cx: &Context, files: &'r Registers, cycles: &Cycles) -> Lives<'r> {
        let (function, count) = (&*cx.function, cycles.order().len());
        let mut lives = Lives {
            files,
            regs: vec![Life { leaves: 0, seen_in: NONE, first: 0 }; function.reg_count()],
            live_in: vec![[0; 2]; count + 1],
        };
        let mut far = Vec::new();
        for inst in cycles.order().iter().filter(|_| count > 1).flat_map(|&block| function.insts(block)) {
            let (inputs, is_phi) = (function.inputs(inst), function[inst].opcode == op::PHI);
            for (index, input) in inputs.iter().enumerate() {
                let Some((reg, Some(def))) = input.reg().map(|reg| (reg, function[reg].def())) else {
                    continue;
                };
                let (home, block) = (
                    function[def].block(),
                    inputs
                        .get(index + 1)
                        .and_then(|it| it.block())
                        .filter(|_| is_phi)
                        .unwrap_or(function[inst].block()),
                );
                if home == block && !is_phi || function[def].opcode == op::IMPLICIT_DEF {
                    continue;
                }
                // What a loop reads from outside lives through all of it.
                let around =
                    cycles.left_between(block, home).last().and_then(|cycle| cycles.blocks(cycle).last());
                let leaves =
                    around.map_or(cycles.place(block) + u32::from(is_phi), |&last| cycles.place(last) + 1);
                let life = &mut lives.regs[reg.index()];
                far.extend((life.leaves == 0).then_some((reg, cycles.place(home))));
                life.leaves = life.leaves.max(leaves);
            }
        }
        for (reg, home) in far {
            let (file, width) = lives.size(cx, reg);
            let end = (lives.regs[reg.index()].leaves as usize + 1).min(count);
            lives.live_in[(home as usize + 1).min(end)][usize::from(file)] += i32::from(width);
            lives.live_in[end][usize::from(file)] -= i32::from(width);
        }
        (1..count).for_each(|place| {
            lives.live_in[place] =
                [0, 1].map(|file| lives.live_in[place][file] + lives.live_in[place - 1][file])
        });
        lives
    }

    /// Its index in a [`Pressure`], and its words.
    #[inline]
    fn size(&self, cx: &Context, reg: Reg) -> (u8, u8) {
        let shape = cx.function[reg].class.and_then(|class| self.files.shape(class));
        shape.map_or((0, 0), |shape| (self.files.files[usize::from(shape.file)].per_lane.into(), shape.width))
    }
}

impl Graph {
    pub fn insts_of(&self, node: u32) -> &[InstId] {
        let insts = &self.nodes[node as usize].insts;
        &self.insts[insts.start as usize..insts.end as usize]
    }

    #[inline]
    pub fn reads(&self, node: u32) -> &[u32] {
        let reads = &self.nodes[node as usize].reads;
        &self.reads[reads.start as usize..reads.end as usize]
    }

    #[inline]
    pub fn writes(&self, node: u32) -> &[u32] {
        let writes = &self.nodes[node as usize].writes;
        &self.writes[writes.start as usize..writes.end as usize]
    }

    /// The other nodes whose results `node` reads, some more than once.
    #[inline]
    pub fn makers(&self, node: u32) -> impl DoubleEndedIterator<Item = u32> {
        self.reads(node)
            .iter()
            .map(|&word| self.words[word as usize].maker)
            .filter(move |&maker| maker != NONE && maker != node)
    }

    /// What is live after each node of `order`.
    pub fn pressure(&self, order: &[u32]) -> Vec<Pressure> {
        // Going backwards, a word is live from the first read that is met until its definition.
        let (mut is_live, mut live) = (Vec::with_capacity(self.words.len()), self.at_exit);
        is_live.extend(self.words.iter().map(|word| word.lives_on));
        let mut all = vec![[0; 2]; order.len()];
        for (after, &node) in all.iter_mut().zip(order).rev() {
            *after = live;
            for &word in self.reads(node) {
                let was_live = std::mem::replace(&mut is_live[word as usize], true);
                live[usize::from(self.words[word as usize].file & 1)] += i32::from(!was_live);
            }
            for &word in self.writes(node) {
                live[usize::from(self.words[word as usize].file & 1)] -= i32::from(is_live[word as usize]);
            }
        }
        all
    }

    /// The words that `operand` names.
    #[inline(always)]
    fn words_of(&mut self, cx: &Context, lives: &mut Lives, operand: Operand, place: u32) -> Range<u32> {
        let (Some(reg), Some((_, words))) = (operand.reg(), lives.files.words_of(cx.function, operand))
        else {
            return 0..0;
        };
        if lives.regs[reg.index()].seen_in != place {
            let ((file, width), life) = (lives.size(cx, reg), &mut lives.regs[reg.index()]);
            (life.seen_in, life.first) = (place, self.words.len() as u32);
            let lives_on = life.leaves > place;
            (0..width)
                .for_each(|_| self.words.push(Word { maker: NONE, uses: lives_on.into(), lives_on, file }));
        }
        let first = lives.regs[reg.index()].first;
        first + words.start as u32..first + words.end as u32
    }

    /// Becomes the graph of `block`, without its phis.
    pub fn read(
        &mut self,
        cx: &Context,
        names: &Exports,
        delays: &[(SetId, u8)],
        lives: &mut Lives,
        block: BlockId,
        place: u32,
    ) {
        let function = &*cx.function;
        self.insts.clear();
        self.nodes.clear();
        self.words.clear();
        self.reads.clear();
        self.writes.clear();
        (self.at_exit, self.has_loads) = (lives.live_in[place as usize], false);
        let (mut effects, mut wall, mut flag_from) = (Vec::new(), NONE, None);
        for inst in function.insts(block) {
            let opcode = function[inst].opcode;
            if opcode == op::PHI {
                let (file, width) =
                    function.operands(inst)[0].reg().map_or((0, 0), |reg| lives.size(cx, reg));
                self.at_exit[usize::from(file)] += i32::from(width);
                continue;
            }
            let (index, reads, writes) =
                (self.nodes.len() as u32, self.reads.len() as u32, self.writes.len() as u32);
            let (mut kind, mut reads_flag, mut writes_flag, mut reads_other) =
                (kind_of(cx, names, inst), false, false, false);
            for &operand in function.operands(inst) {
                match operand {
                    Operand::Reg { flags, .. } => {
                        for word in self.words_of(cx, lives, operand, place) {
                            if flags.contains(RegFlags::DEF) {
                                self.words[word as usize].maker = index;
                                self.writes.push(word);
                            } else {
                                self.words[word as usize].uses += 1;
                                self.reads.push(word);
                            }
                        }
                    }
                    Operand::Phys { reg, .. } if reg == names.scc => {
                        *(if operand.is_def() { &mut writes_flag } else { &mut reads_flag }) = true
                    }
                    Operand::Phys { reg, .. } if cx.tables.is_reserved(reg) => {
                        let sees_lanes = self.switches_modes
                            && !operand.flags().contains(RegFlags::IMPLICIT)
                            && cx.tables.overlap(reg, names.exec);
                        kind = if operand.is_def() || sees_lanes { Kind::Wall } else { kind }
                    }
                    // The registers of arguments are taken for as long as the copies stand apart from their place.
                    Operand::Phys { reg, .. }
                        if opcode == op::COPY && reg != names.m0 && !cx.tables.overlap(reg, names.vcc_lo) =>
                    {
                        kind = Kind::Wall
                    }
                    Operand::Phys { .. } if operand.is_def() && kind != Kind::Wall => kind = Kind::Effect,
                    Operand::Phys { .. } => reads_other = true,
                    _ => {}
                }
            }
            self.insts.push(inst);
            let floor = match kind {
                _ if reads_other => effects.last().map_or(wall, |it: &(u32, InstId)| it.0),
                Kind::Load(_) => floor_of_load(cx, names, inst, &effects).unwrap_or(wall),
                _ => wall,
            };
            let precedes_effects = reads_other || matches!(kind, Kind::Load(_)) && !is_constant(cx, inst);
            let (end, insts) =
                (self.insts.len() as u32, self.insts.len() as u32 - 1..self.insts.len() as u32);
            self.nodes.push(Node {
                insts,
                reads: reads..self.reads.len() as u32,
                writes: writes..self.writes.len() as u32,
                kind,
                delay: delays.iter().find(|it| cx.tables.is_in(it.0, opcode)).map_or(1, |it| it.1),
                floor,
                precedes_effects,
            });
            if reads_flag {
                let first = flag_from.unwrap_or(index);
                kind = self.glue(first, end);
                effects.retain(|it| it.0 < first);
            }
            let index = self.nodes.len() as u32 - 1;
            flag_from = if writes_flag || reads_flag { Some(index) } else { flag_from };
            match kind {
                Kind::Wall => (wall, effects) = (index, Vec::new()),
                Kind::Effect => effects.push((index, inst)),
                _ => self.has_loads |= kind != Kind::Pure,
            }
        }
        self.has_delays = self.nodes.iter().any(|node| node.delay > 1);
        // So far that is what comes in.
        for word in &self.words {
            self.at_exit[usize::from(word.file & 1)] +=
                i32::from(word.lives_on) - i32::from(word.maker == NONE);
        }
    }

    /// Makes one node of those from `first` on, and tells its kind.
    fn glue(&mut self, first: u32, end: u32) -> Kind {
        let is_pure =
            self.nodes[first as usize..].iter().all(|node| node.kind == Kind::Pure && !node.precedes_effects);
        self.nodes.truncate(first as usize + 1);
        let node = &mut self.nodes[first as usize];
        (node.insts.end, node.reads.end, node.writes.end) =
            (end, self.reads.len() as u32, self.writes.len() as u32);
        node.kind = if is_pure { Kind::Pure } else { Kind::Wall };
        self.writes[node.writes.start as usize..]
            .iter()
            .for_each(|&word| self.words[word as usize].maker = first);
        node.kind
    }
}

fn kind_of(cx: &Context, names: &Exports, inst: InstId) -> Kind {
    let (tables, opcode, traits) = (cx.tables, cx.function[inst].opcode, cx.traits(inst));
    if !traits.intersects(Traits::TERMINATOR | Traits::SIDE_EFFECTS | Traits::MAY_STORE | Traits::MAY_LOAD) {
        return Kind::Pure;
    }
    match () {
        _ if traits.contains(Traits::TERMINATOR)
            || traits.contains(Traits::SIDE_EFFECTS) && !tables.is_in(names.OrdersMemory, opcode) =>
        {
            Kind::Wall
        }
        _ if traits.intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE)
            || !cx.function.memory(inst).iter().all(MemOperand::is_plain) =>
        {
            Kind::Effect
        }
        _ if tables.is_in(names.ScalarMemoryOps, opcode) => Kind::Load(Speed::Scalar),
        _ if tables.is_in(names.VectorMemoryOps, opcode) => Kind::Load(Speed::Vector),
        _ => Kind::Load(Speed::Local),
    }
}

fn is_constant(cx: &Context, load: InstId) -> bool {
    let memory = cx.function.memory(load);
    !memory.is_empty() && memory.iter().all(|it| it.flags.contains(MemFlags::INVARIANT))
}

/// The latest of `effects` that may change what `load` reads.
fn floor_of_load(cx: &Context, names: &Exports, load: InstId, effects: &[(u32, InstId)]) -> Option<u32> {
    if is_constant(cx, load) {
        return None;
    }
    let mut earlier = effects.iter().rev().enumerate();
    earlier
        .find(|&(passed, &(_, effect))| passed == STORES_PASSED || may_change(cx, names, effect, load))
        .map(|it| it.1.0)
}

fn may_change(cx: &Context, names: &Exports, effect: InstId, load: InstId) -> bool {
    let function = &*cx.function;
    let ([store], [read]) = (function.memory(effect), function.memory(load)) else {
        return cx.traits(effect).intersects(Traits::SIDE_EFFECTS | Traits::MAY_STORE | Traits::MAY_LOAD);
    };
    if !store.is_plain() {
        return true;
    }
    // Any other address space is a view of global memory.
    let own = [names.FLAT, names.LOCAL, names.REGION, names.PRIVATE];
    let [a, b] =
        [store, read].map(|it| Some(i64::from(it.address_space)).filter(|space| own.contains(space)));
    if a != b {
        return a == Some(names.FLAT) || b == Some(names.FLAT);
    }
    let is_unclobbered = i64::from(read.target_flags) & names.NoClobber != 0;
    let is_apart = || {
        let ((at_store, from_store), (at_load, from_load)) = (address(cx, effect)?, address(cx, load)?);
        let [stored, loaded] = [store, read].map(|it| i64::from(it.ty.bits().div_ceil(8)));
        Some(
            at_store == at_load
                && stored > 0
                && loaded > 0
                && (from_store + stored <= from_load || from_load + loaded <= from_store),
        )
    };
    !is_unclobbered && is_apart() != Some(true)
}

/// The registers of an access's address, and the offset from their sum, if it has no other parts.
fn address(cx: &Context, access: InstId) -> Option<([Option<Operand>; 2], i64)> {
    let (declared, operands) =
        (&cx.tables.signature(cx.function[access].opcode).operands, cx.function.operands(access));
    let named = |name: &str| declared.iter().position(|it| it.name == name).map(|index| operands[index]);
    let offset =
        named("offset").filter(|_| named("srsrc").is_none() && named("soffset").is_none())?.number()?;
    Some(([named("vaddr").or(named("addr")), named("saddr").or(named("sbase"))], offset))
}
