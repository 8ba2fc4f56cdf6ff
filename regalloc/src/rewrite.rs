//! Writes the places of bundles into the code, and builds the moves that are left.

use crate::occupancy::Occupancy;
use crate::program::{Access, Mention, Move, NONE, NodeId, Part, Program};
use crate::{Machine, Place};
use tinsel_mir::{Function, Operand, Point, RegFlags};
use tinsel_tables::op;

struct Rewriter<'r, 'a> {
    program: &'r Program<'a>,
    function: &'r mut Function,
    machine: &'r mut dyn Machine,
}

impl Program<'_> {
    pub fn rewrite(&mut self, function: &mut Function, machine: &mut dyn Machine, taken: &[(u8, Occupancy)]) {
        self.mark_needed_words();
        let mut rewriter = Rewriter { program: self, function, machine };
        let (mut moves, mut needless, mut next) = (&self.moves[..], Vec::new(), 0);
        while let Some(mention) = self.mentions.get(next) {
            if rewriter.give_plainly(mention) {
                next += 1;
                continue;
            }
            // The others build code, which must follow that of earlier moves.
            let is_own = |it: &&Mention| it.position == mention.position;
            let first = next - self.mentions[..next].iter().rev().take_while(is_own).count();
            let operands =
                &self.mentions[first..next + self.mentions[next..].iter().take_while(is_own).count()];
            while let [it, later @ ..] = moves
                && it.position < mention.position
            {
                rewriter.make_move(it);
                moves = later;
            }
            if !rewriter.operation(operands, next - first) {
                needless.push(mention.inst);
            }
            next = first + operands.len();
        }
        moves.iter().for_each(|it| rewriter.make_move(it));
        for &(before, index) in &self.early_reloads {
            let mention = &self.mentions[index];
            rewriter.fetch(Point::Before(before), rewriter.place_for(mention), mention.part, |_| true);
        }
        self.replaced.iter().chain(&needless).for_each(|&inst| function.erase(inst));
        self.terminators.iter().for_each(|&inst| machine.loosen(function, inst));

        let longest = machine.longest_live_in();
        for span in self.blocks.iter().skip(1) {
            let live_ins = &mut function[span.block].live_ins;
            live_ins.clear();
            for (file, taken) in taken {
                let live = taken.taken(span.gaps.start..span.gaps.start + 1);
                let named = self.registers.extras(*file);
                let runs = (live & !named).runs().flat_map(|run| {
                    run.clone().step_by(longest).map(move |first| first..run.end.min(first + longest))
                });
                let all = runs.chain((live & named).iter().map(|index| index..index + 1));
                all.for_each(|words| live_ins.push((self.registers.register(*file, words), None)));
            }
        }
        function.info.live_ins.iter_mut().for_each(|live_in| live_in.1 = None);
    }
}

impl Program<'_> {
    /// Scanning has marked those that instructions read. This adds those that moves do.
    fn mark_needed_words(&mut self) {
        // A phi's own words are read by a move that may come earlier, and all others by later ones.
        for it in &self.moves {
            let words = self.words_of(it.from);
            if self.words[words.start].is_of_phi {
                self.words[words].iter_mut().for_each(|word| word.is_needed = true);
            }
        }
        for it in self.moves.iter().rev() {
            let to = self.place_of(it.to);
            let is_made_anew =
                to != self.place_of(it.from) && (it.temporary != NONE || matches!(to, Place::Register(_)));
            for (to, from) in self.words_of(it.to).zip(self.words_of(it.from)) {
                self.words[from].is_needed |=
                    self.words[to].is_needed && (!is_made_anew || self.constant(from).is_none());
            }
        }
    }

    #[inline]
    fn place_of(&self, part: Part) -> Place {
        let root = self.in_root(part);
        self.node(root.node).place.expect("each bundle has been placed").advanced(root.offset.into())
    }
}

impl Place {
    fn advanced(self, words: usize) -> Place {
        match self {
            Place::Register(first) => Place::Register(first + words),
            Place::Slot(first) => Place::Slot(first + words),
            constant => constant,
        }
    }
}

impl Rewriter<'_, '_> {
    fn place_of_temporary(&self, node: NodeId) -> Place {
        self.program.place_of(Part { node, offset: 0, width: 1 })
    }

    /// Where the instruction finds or leaves the operand.
    #[inline]
    fn place_for(&self, mention: &Mention) -> Place {
        if mention.temporary == NONE {
            self.program.place_of(mention.part)
        } else {
            self.place_of_temporary(mention.temporary)
        }
    }

    /// Gives an operand its register, if it has one and nothing more is to be done. Most are like that.
    #[inline(always)]
    fn give_plainly(&mut self, mention: &Mention) -> bool {
        let (program, part) = (self.program, mention.part);
        let node = program.node(part.node);
        let is_plain = match mention.access {
            Access::Read => mention.is_defined,
            Access::Write => program.words[node.first as usize].is_needed,
            Access::EarlyWrite | Access::Tied(_) => false,
        };
        let (true, Some(Place::Register(first))) = (is_plain, program.node(node.parent).place) else {
            return false;
        };
        self.give(mention, node.file, first + usize::from(node.offset + part.offset), RegFlags::empty());
        true
    }

    /// Gives one instruction its registers, but for those that are `done`. Tells whether it is still needed.
    fn operation(&mut self, operands: &[Mention], done: usize) -> bool {
        let (program, inst) = (self.program, operands[0].inst);
        for (at, mention) in operands.iter().enumerate().skip(done) {
            if self.give_plainly(mention) {
                continue;
            }
            let (part, is_spilled) = (mention.part, mention.temporary != NONE);
            let words = &program.words[program.words_of(part)];
            let place = match mention.access {
                Access::Tied(distance) => self.place_for(&operands[at - usize::from(distance)]),
                _ => self.place_for(mention),
            };
            // A constant that has no register is made wherever it is needed.
            let Place::Register(first) = place else { return false };
            let (file, width) = (program.node(part.node).file, usize::from(part.width));
            let mut more = RegFlags::empty();
            match mention.access {
                Access::Write | Access::EarlyWrite if !words.iter().any(|word| word.is_needed) => {
                    if words[0].constant.is_some() {
                        return false;
                    }
                    more = RegFlags::DEAD
                }
                Access::Write | Access::EarlyWrite if is_spilled => {
                    let (after, home) = (self.function.after(inst), self.program.place_of(part));
                    self.machine.transfer(self.function, after, file, home, place, width);
                }
                Access::Write | Access::EarlyWrite => {}
                _ if words.iter().all(|word| word.value == NONE) => more = RegFlags::UNDEF,
                Access::Read
                    if !is_spilled
                        || mention.is_loaded
                        || operands[..at].iter().any(|it| it.temporary == mention.temporary) => {}
                Access::Read | Access::Tied(_) => self.fetch(Point::Before(inst), place, part, |_| true),
            }
            self.give(mention, file, first, more);
        }
        true
    }

    /// Makes an operand the registers from `first`.
    #[inline(always)]
    fn give(&mut self, mention: &Mention, file: u8, first: usize, more: RegFlags) {
        let reg = self.program.registers.register(file, first..first + usize::from(mention.part.width));
        self.function.make_physical(mention.inst, mention.index.into(), reg, more);
    }

    fn make_move(&mut self, it: &Move) {
        let (program, to) = (self.program, self.program.place_of(it.to));
        let words = &program.words[program.words_of(it.to)];
        if it.in_all_lanes && to != program.place_of(it.from) {
            self.machine.switch_all_lanes(self.function, it.at, true);
            self.fetch(it.at, to, it.from, |offset| words[offset].is_needed);
            return self.machine.switch_all_lanes(self.function, it.at, false);
        } else if it.temporary == NONE {
            return self.fetch(it.at, to, it.from, |offset| words[offset].is_needed);
        }
        let (between, file) = (self.place_of_temporary(it.temporary), program.node(it.to.node).file);
        for (offset, word) in program.words_of(it.from).enumerate() {
            if words[offset].is_needed && program.words[word].value != NONE {
                self.fetch(
                    it.at,
                    between,
                    Part { offset: it.from.offset + offset as u8, width: 1, ..it.from },
                    |_| true,
                );
                self.machine.transfer(self.function, it.at, file, to.advanced(offset), between, 1);
            }
        }
    }

    /// Brings the words of `part` that are defined and `wanted` to `to`. If that is a slot, they must be in registers.
    fn fetch(&mut self, at: Point, to: Place, part: Part, wanted: impl Fn(usize) -> bool) {
        let (program, from) = (self.program, self.program.place_of(part));
        if from == to || matches!(to, Place::Constant(_)) {
            return;
        }
        let (words, file) = (program.words_of(part), program.node(part.node).file);
        let is_moved = |offset: usize| {
            offset < words.len() && program.words[words.start + offset].value != NONE && wanted(offset)
        };
        let constant = |offset: usize| {
            program.constant(words.start + offset).filter(|_| matches!(to, Place::Register(_)))
        };
        let mut offset = 0;
        while offset < words.len() {
            let (to, from) = (to.advanced(offset), from.advanced(offset));
            let mut width =
                (offset..).take_while(|&offset| is_moved(offset) && constant(offset).is_none()).count();
            match (to, from, constant(offset)) {
                (.., Some(value)) if is_moved(offset) => {
                    self.machine.transfer(self.function, at, file, to, Place::Constant(value), 1)
                }
                _ if width == 0 => {}
                (Place::Register(to), Place::Register(from), _) => {
                    // Only aligned pairs have names in every file.
                    width = if width > 1 && (to | from) % 2 == 0 { 2 } else { 1 };
                    let operand = |first, flags| {
                        Operand::physical(program.registers.register(file, first..first + width), flags)
                    };
                    self.function.insert(
                        at,
                        op::COPY,
                        &[operand(to, RegFlags::DEF), operand(from, RegFlags::empty())],
                    );
                }
                _ => self.machine.transfer(self.function, at, file, to, from, width),
            }
            offset += width.max(1);
        }
    }
}
