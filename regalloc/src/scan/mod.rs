//! Reads a function into a [`Program`], in one walk that comes to definitions before their uses.

mod lanes;
mod loads;
mod operands;
mod phis;
mod physical;

use crate::liveness::FarUses;
use crate::program::{Access, Mention, Move, NONE, NodeId, Part, Program, Segment, Span, Starts, Word};
use crate::{Error, Facts, Machine, Registers};
use phis::{Incoming, phi_inputs};
use physical::Named;
use tinsel_mir::{BlockId, Cfg, Cycles, Function, InstId, Operand, Point, Reg, RegFlags};
use tinsel_tables::{Tables, Traits, Ty, op};

/// What a virtual register has become.
#[derive(Clone, Copy)]
struct Value {
    node: NodeId,
    /// The node in which the inputs of its phi meet.
    web: NodeId,
    /// Those of its node, which each read needs.
    first: u32,
    width: u8,
}

impl Value {
    const UNKNOWN: Value = Value { node: NONE, web: NONE, first: NONE, width: u8::MAX };

    fn node(self) -> Option<NodeId> {
        (self.node != NONE).then_some(self.node)
    }
}

struct Scan<'s, 'a> {
    program: Program<'a>,
    machine: &'s mut dyn Machine,
    values: Vec<Value>,
    far: FarUses,
    position: u32,
    block: u32,
    depth: u8,
    named: Named,
    /// The words that phis of successors meet in. They live to the end of the block.
    leaving: Vec<usize>,
    /// The nodes that are written in all lanes, each with its block, and those that are read there.
    in_all_lanes: Vec<(NodeId, u32, bool)>,
    /// The nodes that strict instructions write.
    strict: Vec<NodeId>,
    /// The blocks that switch lanes off.
    narrowing: Vec<BlockId>,
    /// The nodes in which the inputs of phis meet, in blocks where lanes do.
    rejoined: Vec<NodeId>,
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
            mentions: Vec::with_capacity(3 * size),
            other_starts: Vec::new(),
            ties: Vec::new(),
            early_reloads: Vec::new(),
            roots: Vec::new(),
            has_exclusive: false,
            moves: Vec::with_capacity(size / 2),
            fixed: Vec::new(),
            replaced: Vec::new(),
            terminators: Vec::new(),
        };
        let incoming = phi_inputs(function, cycles);
        let mut scan = Scan {
            program,
            values: vec![Value::UNKNOWN; function.reg_count()],
            machine,
            far: FarUses::default(),
            position: 0,
            block: 0,
            depth: 0,
            named: Named::new(registers.files.len()),
            rejoined: Vec::new(),
            leaving: Vec::new(),
            in_all_lanes: Vec::new(),
            strict: Vec::new(),
            narrowing: Vec::new(),
            slow: Vec::new(),
            replayed: 0..0,
        };
        let mut rest = &incoming[..];
        for (&block, place) in cycles.order().iter().zip(0..) {
            let own = rest.split_off(..rest.iter().take_while(|input| input.from == place).count());
            (scan.block, scan.depth) = (place, cycles.depth(block).min(u8::MAX.into()) as u8);
            scan.block(function, block, own.unwrap_or_default())?;
        }
        scan.guard_other_lanes(function, cycles);
        scan.extend_physical(cfg, cycles);
        std::mem::take(&mut scan.far).extend_lives(&mut scan.program, cfg, cycles);
        scan.keep_unread_words();
        Ok(scan.program)
    }
}

impl Scan<'_, '_> {
    fn block(&mut self, function: &mut Function, block: BlockId, incoming: &[Incoming]) -> Result<(), Error> {
        let start = self.position;
        self.program.blocks.push(Span { block, gaps: start..start });
        let phis: Vec<InstId> = function.phis(block).collect();
        let mut next = phis.last().map_or(function[block].first(), |&last| function[last].next());
        // A move of lanes must happen while the block's own lanes are on. For the wave's registers that does not matter.
        let mut arrivals = [None; 2];
        if !phis.is_empty() {
            arrivals = [next, self.after_rejoining(function, next)].map(Some);
        }
        let rejoins = arrivals[0] != arrivals[1];
        let mut departures = [Traits::BRANCH | Traits::BARRIER, Traits::TERMINATOR].map(|ending| {
            let traits = |inst: InstId| self.program.tables[function[inst].opcode()].traits;
            let terminators =
                function.insts_reversed(block).take_while(|&inst| traits(inst).contains(Traits::TERMINATOR));
            (!incoming.is_empty()).then(|| terminators.filter(|&inst| traits(inst).intersects(ending)).last())
        });
        loop {
            let at = next.map_or(Point::End(block), Point::Before);
            for per_lane in [false, true] {
                if arrivals[usize::from(per_lane)].take_if(|before| *before == next).is_some() {
                    phis.iter().try_for_each(|&phi| self.arrive(function, phi, (per_lane, rejoins), at))?;
                }
            }
            for per_lane in [true, false] {
                if departures[usize::from(per_lane)].take_if(|before| *before == next).is_some() {
                    self.depart(function, incoming, per_lane, at)?;
                }
            }
            if next.is_none() {
                break;
            }
            let stops = [arrivals[1], departures[0], departures[1]].map(Option::flatten);
            while let Some(inst) = next {
                next = function[inst].next();
                self.inst(function, inst)?;
                if next == stops[0] || next == stops[1] || next == stops[2] {
                    break;
                }
            }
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
    fn new_node(&mut self, function: &Function, inst: InstId, operand: Operand) -> Result<Part, Error> {
        let class = operand.reg().and_then(|reg| function[reg].class).ok_or(Error::NoClass(inst))?;
        let shape = self.program.registers.shape(class).ok_or(Error::NoClass(inst))?;
        Ok(self.program.add_node(shape.file, shape.width, Starts::Class(class), inst))
    }

    #[inline(always)]
    fn result(&mut self, function: &Function, inst: InstId, operand: Operand) -> Result<Part, Error> {
        let Operand::Reg { reg, subreg: None, .. } = operand else { return Err(Error::NotSsa(inst)) };
        let part = self.new_node(function, inst, operand)?;
        self.name(inst, reg, part)
    }

    /// Lets `reg`, which `inst` defines, stand for the newest node.
    #[inline(always)]
    fn name(&mut self, inst: InstId, reg: Reg, part: Part) -> Result<Part, Error> {
        let value = &mut self.values[reg.index()];
        (value.first, value.width) = (self.program.words.len() as u32 - u32::from(part.width), part.width);
        let earlier = std::mem::replace(&mut value.node, part.node);
        if earlier == NONE { Ok(part) } else { Err(Error::NotSsa(inst)) }
    }

    #[inline(always)]
    fn input(&mut self, function: &Function, inst: InstId, operand: Operand) -> Result<Part, Error> {
        let Operand::Reg { reg, flags, subreg, .. } = operand else { return Err(Error::NoClass(inst)) };
        let node = match self.values[reg.index()].node {
            _ if flags.contains(RegFlags::UNDEF) => self.new_node(function, inst, operand)?.node,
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
    fn input_for(
        &mut self,
        function: &mut Function,
        to: Part,
        user: InstId,
        operand: Operand,
        at: Point,
    ) -> Result<Part, Error> {
        let from = self.input(function, user, operand)?;
        let file = self.program.node(to.node).file;
        if self.program.node(from.node).file == file {
            return if from.width == to.width { Ok(from) } else { Err(Error::NoClass(user)) };
        }
        let (tables, registers) = (self.program.tables, self.program.registers);
        let fits = |class| registers.shape(class).is_some_and(|it| (it.file, it.width) == (file, from.width));
        let class =
            tables.banks.iter().flat_map(|bank| &bank.classes).map(|it| it.0).find(|&class| fits(class));
        let reg: Reg = function.add_reg(Ty::NONE);
        function[reg].class = Some(class.ok_or(Error::NoClass(user))?);
        self.values.push(Value::UNKNOWN);
        let copy = function.insert(at, op::COPY, &[Operand::write(reg), operand]);
        self.operation(function, copy, Facts::empty())?;
        self.input(function, copy, Operand::read(reg))
    }

    fn read(&mut self, part: Part) {
        self.program.words_of(part).for_each(|index| _ = self.read_word(index));
    }

    #[inline(always)]
    fn read_word(&mut self, index: usize) -> &mut Word {
        let word = &mut self.program.words[index];
        word.is_read = true;
        match word.life.last_mut() {
            _ if word.value == NONE => {}
            Some(last) if word.block == self.block => last.end = last.end.max(self.position),
            Some(_) => self.far.add(index, self.block, self.position),
            None => {}
        }
        word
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
        self.program.moves.push(Move::new(at, self.position, to, from, self.depth));
    }

    #[inline(always)]
    fn inst(&mut self, function: &mut Function, inst: InstId) -> Result<(), Error> {
        let facts = self.machine.facts(function, inst);
        let (nodes, mentions) = (self.program.nodes.len(), self.program.mentions.len());
        if facts.contains(Facts::PSEUDO) && self.replace_by_moves(function, inst)? {
            self.program.replaced.push(inst);
        } else {
            self.operation(function, inst, facts)?;
            if facts.contains(Facts::REPLAYED) { self.keep_inputs(mentions) } else { self.replayed = 0..0 }
        }
        if !(facts - Facts::CONSTRAINED).is_empty() {
            self.heed(function, inst, facts, (nodes, mentions));
        }
        Ok(())
    }

    /// Draws the consequences of the `facts` about `inst`, whose nodes and mentions start at these.
    fn heed(&mut self, function: &Function, inst: InstId, facts: Facts, (nodes, mentions): (usize, usize)) {
        let is_result = |it: &&Mention| matches!(it.access, Access::Write | Access::EarlyWrite);
        let own = &self.program.mentions[mentions..];
        if facts.contains(Facts::SLOW) {
            let written = own.iter().filter(|it| it.access == Access::Write);
            self.slow.extend(written.map(|it| it.part).filter(|part| part.width > 1));
        }
        if let (true, [result]) = (facts.contains(Facts::MOVE), own)
            && let (Access::Write, Some(&Operand::Imm(value))) =
                (result.access, function.inputs(inst).first())
        {
            let word = self.program.node(result.part.node).first as usize;
            self.program.words[word].constant = Some(value as i32);
        }
        if facts.contains(Facts::PREFERS_EXTRA) {
            for mention in own.iter().filter(is_result) {
                let node = &mut self.program.nodes[mention.part.node as usize];
                node.hint = self.program.registers.extras(node.file).lowest().map(|index| index as u8);
            }
        }
        if facts.contains(Facts::CALL) {
            let gaps = self.position..self.position + 1;
            let clobbers = |file| (file, gaps.clone(), self.machine.clobbers(function, inst, file));
            self.program.fixed.extend(self.machine.files().into_iter().map(clobbers));
        }
        if facts.contains(Facts::TERMINATOR) {
            self.program.terminators.push(inst);
        }
        if facts.contains(Facts::NARROWS) {
            self.narrowing.push(function[inst].block());
        }
        if facts.contains(Facts::STRICT) {
            self.strict.extend(nodes as NodeId..self.program.nodes.len() as NodeId);
        }
        if facts.intersects(Facts::ALL_LANES | Facts::EXCLUSIVE) {
            let block = if facts.contains(Facts::EXCLUSIVE) { NONE } else { self.block };
            self.in_all_lanes
                .extend((nodes..self.program.nodes.len()).map(|node| (node as NodeId, block, true)));
            self.in_all_lanes
                .extend(self.program.mentions[mentions..].iter().map(|it| (it.part.node, block, false)));
        }
    }

    /// Tells whether `inst` only puts words together or takes them apart.
    fn replace_by_moves(&mut self, function: &mut Function, inst: InstId) -> Result<bool, Error> {
        let (tables, registers, at) = (self.program.tables, self.program.registers, Point::Before(inst));
        let info = &tables[function[inst].opcode()];
        let file_of =
            |operand| registers.words_of(function, operand).map(|(shape, it)| (shape.file, it.len()));
        match (function[inst].opcode(), function.operands(inst)) {
            _ if info.traits.contains(Traits::DEBUG) => {}
            (op::IMPLICIT_DEF, &[result @ Operand::Reg { .. }]) => _ = self.result(function, inst, result)?,
            (op::COPY, &[to, from, ..]) if file_of(to).is_some() && file_of(to) == file_of(from) => {
                let (from, to) = (self.input(function, inst, from)?, self.result(function, inst, to)?);
                self.position += 1;
                self.copy(at, to, from, to.width > 1);
            }
            (op::REG_SEQUENCE, &[result, ..]) => {
                let (whole, mut moves) =
                    (self.result(function, inst, result)?, smallvec::SmallVec::<[_; 8]>::new());
                for index in (1..function.operands(inst).len()).step_by(2) {
                    let &[input, Operand::SubRegIndex(subreg), ..] = &function.operands(inst)[index..] else {
                        break;
                    };
                    let words = registers.words_at(subreg).filter(|it| it.end <= whole.width.into());
                    let words = words.ok_or(Error::NoClass(inst))?;
                    let to = Part { offset: words.start as u8, width: words.len() as u8, ..whole };
                    moves.push((to, self.input_for(function, to, inst, input, at)?));
                }
                self.position += 1;
                moves.into_iter().for_each(|(to, from)| self.copy(at, to, from, true));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
