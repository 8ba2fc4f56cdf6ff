//! Reads a function into a [`Program`], in one walk that comes to definitions before their uses.

mod loads;
mod phis;

use crate::liveness::FarUses;
use crate::program::{Access, Mention, Move, NONE, NodeId, Part, Program, Segment, Span, Starts};
use crate::{Error, Facts, Machine, Mask, Registers};
use phis::{Incoming, phi_inputs, phis};
use tinsel_mir::{BlockId, Cfg, Cycles, Function, InstId, Operand, Point, Reg, RegFlags};
use tinsel_tables::{OpcodeKind, PhysReg, Tables, Traits, Ty, op};

struct Scan<'s, 'a> {
    program: Program<'a>,
    function: &'s mut Function,
    machine: &'s mut dyn Machine,
    /// For each register: its node, and that of the phi which defines it.
    nodes: Vec<(NodeId, NodeId)>,
    far: FarUses,
    position: u32,
    block: u32,
    depth: u8,
    /// For each file: the gap since which each physical register holds what it does.
    written: Vec<[u32; Mask::SIZE]>,
    /// The words that phis of successors meet in. They live to the end of the block.
    leaving: Vec<usize>,
    /// The nodes that are written in all lanes, each with its block, and those that are read there.
    in_all_lanes: Vec<(NodeId, u32, bool)>,
    /// The blocks that switch lanes off.
    narrowing: Vec<BlockId>,
    /// The tuples that slow instructions of this block have written.
    slow: Vec<Part>,
    /// The mentions of the run of replayed instructions that has just been scanned.
    replayed: std::ops::Range<usize>,
}

impl<'a> Program<'a> {
    pub fn scan(
        function: &mut Function,
        tables: &'a Tables,
        registers: &'a Registers,
        machine: &mut dyn Machine,
        (cfg, cycles): (&Cfg, &Cycles),
    ) -> Result<Program<'a>, Error> {
        let size = function.inst_count() / 2;
        let program = Program {
            tables,
            registers,
            blocks: Vec::with_capacity(cycles.order().len()),
            words: Vec::with_capacity(size),
            nodes: Vec::with_capacity(size),
            mentions: Vec::with_capacity(2 * size),
            other_starts: Vec::new(),
            moves: Vec::with_capacity(size / 2),
            fixed: Vec::new(),
            replaced: Vec::new(),
            terminators: Vec::new(),
        };
        let incoming = phi_inputs(function, cycles);
        let mut scan = Scan {
            program,
            nodes: vec![(NONE, NONE); function.reg_count()],
            function,
            machine,
            far: FarUses::default(),
            position: 0,
            block: 0,
            depth: 0,
            written: vec![[0; Mask::SIZE]; registers.files.len()],
            leaving: Vec::new(),
            in_all_lanes: Vec::new(),
            narrowing: Vec::new(),
            slow: Vec::new(),
            replayed: 0..0,
        };
        let mut rest = &incoming[..];
        for (&block, place) in cycles.order().iter().zip(0..) {
            let own = rest.split_off(..rest.iter().take_while(|input| input.from == place).count());
            (scan.block, scan.depth) = (place, cycles.depth(block).min(u8::MAX.into()) as u8);
            scan.block(block, own.unwrap_or_default())?;
        }
        scan.mark_exclusive(cycles);
        for reg in scan.machine.pinned() {
            if let Some(node) = scan.program.nodes.get_mut(scan.nodes[reg.index()].0 as usize) {
                node.may_spill = false;
            }
        }
        let gaps = scan.program.gaps();
        scan.program.fixed.iter_mut().for_each(|fixed| fixed.1.end = fixed.1.end.min(gaps));
        std::mem::take(&mut scan.far).extend_lives(&mut scan.program, cfg, cycles);
        scan.keep_unread_words();
        Ok(scan.program)
    }
}

impl Scan<'_, '_> {
    fn block(&mut self, block: BlockId, incoming: &[Incoming]) -> Result<(), Error> {
        let start = self.position;
        self.program.blocks.push(Span { block, gaps: start..start });
        let function = &*self.function;
        let phis: Vec<InstId> = phis(function, block).collect();
        let mut next = phis.last().map_or(function[block].first(), |&last| function[last].next());
        // A move of lanes must happen while the block's own lanes are on. For the wave's registers that does not matter.
        let mut arrivals = [next, if phis.is_empty() { next } else { self.after_rejoining(next) }].map(Some);
        let mut departures = [Traits::BRANCH | Traits::BARRIER, Traits::TERMINATOR].map(|ending| {
            let traits = |inst: InstId| self.program.tables[function[inst].opcode].traits;
            let terminators =
                function.insts_reversed(block).take_while(|&inst| traits(inst).contains(Traits::TERMINATOR));
            Some(terminators.filter(|&inst| traits(inst).intersects(ending)).last())
        });
        loop {
            let at = next.map_or(Point::End(block), Point::Before);
            for per_lane in [false, true] {
                if arrivals[usize::from(per_lane)].take_if(|before| *before == next).is_some() {
                    phis.iter().try_for_each(|&phi| self.arrive(phi, per_lane, at))?;
                }
            }
            for per_lane in [true, false] {
                if departures[usize::from(per_lane)].take_if(|before| *before == next).is_some()
                    && !incoming.is_empty()
                {
                    self.depart(incoming, per_lane, at)?;
                }
            }
            let Some(inst) = next else { break };
            next = self.function[inst].next();
            self.inst(inst)?;
        }
        self.position += 1;
        self.program.blocks[self.block as usize].gaps.end = self.position;
        for word in self.leaving.drain(..) {
            self.program.words[word].life.last_mut().into_iter().for_each(|last| last.end = self.position);
        }
        self.program.replaced.extend(phis);
        self.replayed = 0..0;
        Ok(())
    }

    fn is_per_lane(&self, part: Part) -> bool {
        self.program.registers.files[usize::from(self.program.node(part.node).file)].per_lane
    }

    /// A node for the result `operand` of `inst`.
    #[inline]
    fn new_node(&mut self, inst: InstId, operand: Operand) -> Result<Part, Error> {
        let class = operand.reg().and_then(|reg| self.function[reg].class).ok_or(Error::NoClass(inst))?;
        let shape = self.program.registers.shape(class).ok_or(Error::NoClass(inst))?;
        Ok(self.program.add_node(shape.file, shape.width, Starts::Class(class), inst))
    }

    #[inline(always)]
    fn result(&mut self, inst: InstId, operand: Operand) -> Result<Part, Error> {
        let Operand::Reg { reg, subreg: None, .. } = operand else { return Err(Error::NotSsa(inst)) };
        let part = self.new_node(inst, operand)?;
        let earlier = std::mem::replace(&mut self.nodes[reg.index()].0, part.node);
        if earlier == NONE { Ok(part) } else { Err(Error::NotSsa(inst)) }
    }

    #[inline(always)]
    fn input(&mut self, inst: InstId, operand: Operand) -> Result<Part, Error> {
        let Operand::Reg { reg, flags, subreg, .. } = operand else { return Err(Error::NoClass(inst)) };
        let node = match self.nodes[reg.index()].0 {
            _ if flags.contains(RegFlags::UNDEF) => self.new_node(inst, operand)?.node,
            NONE => return Err(Error::NotSsa(inst)),
            node => node,
        };
        let width = self.program.node(node).width;
        let Some(subreg) = subreg else { return Ok(Part { node, offset: 0, width }) };
        let words = self.program.registers.words_at(subreg).filter(|it| it.end <= width.into());
        words
            .map(|it| Part { node, offset: it.start as u8, width: it.len() as u8 })
            .ok_or(Error::NoClass(inst))
    }

    /// `operand` as the source of a move to `to`. One of another file is first copied by an instruction.
    fn input_for(&mut self, to: Part, user: InstId, operand: Operand, at: Point) -> Result<Part, Error> {
        let from = self.input(user, operand)?;
        let file = self.program.node(to.node).file;
        if self.program.node(from.node).file == file {
            return if from.width == to.width { Ok(from) } else { Err(Error::NoClass(user)) };
        }
        let (tables, registers) = (self.program.tables, self.program.registers);
        let fits = |class| registers.shape(class).is_some_and(|it| (it.file, it.width) == (file, from.width));
        let class =
            tables.banks.iter().flat_map(|bank| &bank.classes).map(|it| it.0).find(|&class| fits(class));
        let reg: Reg = self.function.add_reg(Ty::NONE);
        self.function[reg].class = Some(class.ok_or(Error::NoClass(user))?);
        self.nodes.push((NONE, NONE));
        let copy = self.function.insert(at, op::COPY, &[Operand::write(reg), operand]);
        self.operation(copy, Facts::empty())?;
        self.input(copy, Operand::read(reg))
    }

    #[inline(always)]
    fn read(&mut self, part: Part) {
        for index in self.program.words_of(part) {
            let word = &mut self.program.words[index];
            word.is_read = true;
            match word.life.last_mut() {
                _ if word.value == NONE => {}
                Some(last) if word.block == self.block => last.end = last.end.max(self.position),
                Some(_) => self.far.add(index, self.block, self.position),
                None => {}
            }
        }
    }

    /// Takes registers for the undefined words of an input, which an early result may not overlap either.
    fn hold_undefined(&mut self, part: Part) {
        let (start, end) = (self.position - 1, self.position);
        for index in self.program.words_of(part) {
            let word = &mut self.program.words[index];
            if word.value == NONE && word.life.last().is_none_or(|last| last.end < end) {
                word.life.push(Segment { start, end, value: index as u32 });
            }
        }
    }

    /// Starts the life of `part`, with new values or with those of `from`.
    #[inline(always)]
    fn write(&mut self, part: Part, start: u32, from: Option<Part>) {
        let from = from.map(|from| self.program.words_of(from).start);
        for (offset, index) in self.program.words_of(part).enumerate() {
            let value = from.map_or(index as u32, |from| self.program.words[from + offset].value);
            let word = &mut self.program.words[index];
            (word.value, word.block) = (value, self.block);
            if value != NONE {
                word.life.push(Segment { start, end: self.position + 1, value });
            }
        }
    }

    /// A move that is one of several at its position must not overwrite what the others read.
    fn copy(&mut self, at: Point, to: Part, from: Part, is_one_of_several: bool) {
        self.read(from);
        self.write(to, self.position - u32::from(is_one_of_several), Some(from));
        self.program.moves.push(Move {
            at,
            position: self.position,
            to,
            from,
            temporary: NONE,
            depth: self.depth,
        });
    }

    #[inline]
    fn inst(&mut self, inst: InstId) -> Result<(), Error> {
        let facts = self.machine.facts(self.function, inst);
        let (nodes, mentions) = (self.program.nodes.len(), self.program.mentions.len());
        let info = &self.program.tables[self.function[inst].opcode];
        if info.kind == OpcodeKind::Pseudo && self.replace_by_moves(inst)? {
            self.program.replaced.push(inst);
        } else {
            self.operation(inst, facts)?;
            if facts.contains(Facts::SLOW) {
                let written =
                    self.program.mentions[mentions..].iter().filter(|it| it.access == Access::Write);
                self.slow.extend(written.map(|it| it.part).filter(|part| part.width > 1));
            }
            if facts.contains(Facts::REPLAYED) { self.keep_inputs(mentions) } else { self.replayed = 0..0 }
        }
        if info.traits.contains(Traits::TERMINATOR) {
            self.program.terminators.push(inst);
        }
        if facts.contains(Facts::NARROWS) {
            self.narrowing.push(self.function[inst].block());
        }
        if facts.intersects(Facts::ALL_LANES | Facts::EXCLUSIVE) {
            let block = if facts.contains(Facts::EXCLUSIVE) { NONE } else { self.block };
            self.in_all_lanes
                .extend((nodes..self.program.nodes.len()).map(|node| (node as NodeId, block, true)));
            self.in_all_lanes
                .extend(self.program.mentions[mentions..].iter().map(|it| (it.part.node, block, false)));
        }
        Ok(())
    }

    /// Tells whether `inst` only puts words together or takes them apart.
    fn replace_by_moves(&mut self, inst: InstId) -> Result<bool, Error> {
        let (tables, registers, at) = (self.program.tables, self.program.registers, Point::Before(inst));
        let info = &tables[self.function[inst].opcode];
        let file_of =
            |operand| registers.words_of(self.function, operand).map(|(shape, it)| (shape.file, it.len()));
        match (self.function[inst].opcode, self.function.operands(inst)) {
            _ if info.traits.contains(Traits::DEBUG) => {}
            (op::IMPLICIT_DEF, &[result @ Operand::Reg { .. }]) => _ = self.result(inst, result)?,
            (op::COPY, &[to, from, ..]) if file_of(to).is_some() && file_of(to) == file_of(from) => {
                let (from, to) = (self.input(inst, from)?, self.result(inst, to)?);
                self.position += 1;
                self.copy(at, to, from, to.width > 1);
            }
            (op::REG_SEQUENCE, &[result, ..]) => {
                let (whole, mut moves) = (self.result(inst, result)?, smallvec::SmallVec::<[_; 8]>::new());
                for index in (1..self.function.operands(inst).len()).step_by(2) {
                    let &[input, Operand::SubRegIndex(subreg), ..] = &self.function.operands(inst)[index..]
                    else {
                        break;
                    };
                    let words = registers.words_at(subreg).filter(|it| it.end <= whole.width.into());
                    let words = words.ok_or(Error::NoClass(inst))?;
                    let to = Part { offset: words.start as u8, width: words.len() as u8, ..whole };
                    moves.push((to, self.input_for(to, inst, input, at)?));
                }
                self.position += 1;
                moves.into_iter().for_each(|(to, from)| self.copy(at, to, from, true));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// An instruction that stays.
    #[inline]
    fn operation(&mut self, inst: InstId, facts: Facts) -> Result<(), Error> {
        self.position += 1;
        let (position, first) = (self.position, self.program.mentions.len());
        let declared = &self.program.tables.signature(self.function[inst].opcode).operands;
        let span = self.function.operand_span(inst);
        let (mut index, mut names_physical, mut writes_early) = (0, false, false);
        while let Some(&operand) = self.function.operand(span, index as u32) {
            let declared = declared.get(index);
            match operand {
                Operand::Reg { flags, tied, .. } => {
                    let (part, access) = if flags.contains(RegFlags::DEF) {
                        let is_early = flags.contains(RegFlags::EARLY_CLOBBER)
                            || declared.is_some_and(|it| it.early_clobber);
                        let part = self.result(inst, operand)?;
                        writes_early |= is_early;
                        self.write(part, position - u32::from(is_early), None);
                        (part, if is_early { Access::EarlyWrite } else { Access::Write })
                    } else {
                        let part = self.input(inst, operand)?;
                        self.read(part);
                        if writes_early && part.width > 1 {
                            self.hold_undefined(part);
                        }
                        let result = tied.or(declared.and_then(|it| it.tied_to)).map(u16::from);
                        let mut earlier = self.program.mentions[first..].iter().rev();
                        let distance = result.and_then(|result| earlier.position(|it| it.index == result));
                        (part, distance.map_or(Access::Read, |distance| Access::Tied(distance as u8 + 1)))
                    };
                    let (index, depth) = (index as u16, self.depth);
                    self.program.mentions.push(Mention {
                        inst,
                        position,
                        part,
                        temporary: NONE,
                        index,
                        access,
                        is_slow: facts.contains(Facts::SLOW) && flags.contains(RegFlags::DEF),
                        depth,
                    });
                }
                Operand::Phys { reg, flags, .. } if !self.program.tables.is_reserved(reg) => {
                    names_physical = true;
                    if !flags.intersects(RegFlags::DEF | RegFlags::UNDEF) {
                        self.read_physical(reg);
                    }
                }
                _ => {}
            }
            index += 1;
        }
        if names_physical {
            self.write_physical(inst, first);
        }
        if let (true, [result]) = (facts.contains(Facts::MOVE), &self.program.mentions[first..])
            && let (Access::Write, Some(&Operand::Imm(value))) =
                (result.access, self.function.inputs(inst).first())
        {
            let word = self.program.node(result.part.node).first as usize;
            self.program.words[word].constant = Some(value as i32);
        }
        if facts.contains(Facts::CALL) {
            let clobbers =
                |file| (file, position..position + 1, self.machine.clobbers(self.function, inst, file));
            self.program.fixed.extend(self.machine.files().into_iter().map(clobbers));
        }
        if facts.contains(Facts::PREFERS_EXTRA) {
            let is_result = |it: &&Mention| matches!(it.access, Access::Write | Access::EarlyWrite);
            for mention in self.program.mentions[first..].iter().filter(is_result) {
                let node = &mut self.program.nodes[mention.part.node as usize];
                node.hint = self.program.registers.extras(node.file).lowest().map(|index| index as u8);
            }
        }
        Ok(())
    }

    fn read_physical(&mut self, register: PhysReg) {
        let Some((file, words)) = self.program.registers.position(register) else { return };
        let block_start = self.program.blocks[self.block as usize].gaps.start;
        for word in words {
            let since = std::mem::replace(&mut self.written[usize::from(file)][word], self.position - 1);
            // One that comes from another block may come from any.
            let gaps = if since < block_start { 0..NONE } else { since..self.position };
            self.program.fixed.push((file, gaps, Mask::one(word)));
        }
    }

    /// Notes what `inst` writes. If it is a copy, the virtual register would like to be the physical one.
    fn write_physical(&mut self, inst: InstId, first_mention: usize) {
        for operand in self.function.operands(inst) {
            let &Operand::Phys { reg, flags, .. } = operand else { continue };
            let Some((file, words)) = self.program.registers.position(reg) else { continue };
            if flags.contains(RegFlags::DEF) {
                self.written[usize::from(file)][words.clone()].fill(self.position);
                self.program.fixed.push((file, self.position..self.position + 1, Mask::run(words.clone())));
            }
            if let (op::COPY, [mention]) =
                (self.function[inst].opcode, &self.program.mentions[first_mention..])
            {
                let node = &mut self.program.nodes[mention.part.node as usize];
                let start =
                    (words.start as u8).checked_sub(mention.part.offset).filter(|_| node.file == file);
                node.hint = node.hint.or(start);
            }
        }
    }

    /// Lanes are off between a block that narrows and its successors, which in the order lie around all such blocks.
    fn mark_exclusive(&mut self, cycles: &Cycles) {
        if self.in_all_lanes.is_empty() {
            return;
        }
        let mut changes = vec![0; self.program.blocks.len() + 1];
        for &block in &self.narrowing {
            for edge in &self.function[block].successors {
                let (from, to) = (cycles.place(block) as usize, cycles.place(edge.to) as usize);
                let within = if to > from { from + 1..to } else { to..from + 1 };
                changes[within.start] += 1;
                changes[within.end] -= 1;
            }
        }
        (1..changes.len()).for_each(|at| changes[at] += changes[at - 1]);
        for &(node, block, is_written) in &self.in_all_lanes {
            let node = &mut self.program.nodes[node as usize];
            if changes.get(block as usize).is_none_or(|&open| open > 0)
                && self.program.registers.files[usize::from(node.file)].per_lane
            {
                // A reload would write all lanes too.
                (node.is_exclusive, node.may_spill) = (node.is_exclusive || is_written, false);
            }
        }
    }
}
