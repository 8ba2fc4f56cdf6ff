//! Uses the registers that placement has left free to spare reloads, and to start the others in batches.
//!
//! The stand-in of a spilled operand keeps its own register to fall back on, so nothing here can fail.

use crate::occupancy::Occupancy;
use crate::program::{Access, Mention, NONE, Program};
use crate::{Machine, Mask, Place};
use std::ops::Range;
use tinsel_mir::{Function, InstId};

/// A register that was given a value in one run, and is taken for it up to a gap.
#[derive(Clone, Copy, Default)]
struct Holder {
    register: usize,
    run: u32,
    until: u32,
}

struct Reloader<'r, 'a> {
    program: &'r mut Program<'a>,
    taken: &'r mut Occupancy,
    allowed: Mask,
    /// Counts the runs of instructions in which the same lanes are on. A register serves only within one.
    run: u32,
    /// For each value.
    holders: Vec<Holder>,
    /// For each word of a root: the position that last stored to it.
    stored: Vec<u32>,
    /// The instruction in this run that last had to wait for a reload, and its position.
    batch: Option<(InstId, u32)>,
    /// Registers are used in turn from here, so that each keeps its value as long as it can.
    turn: usize,
}

impl Program<'_> {
    /// Improves the reloads of `file`, with the `allowed` registers where they are not `taken`.
    pub fn improve_reloads(
        &mut self,
        function: &Function,
        machine: &dyn Machine,
        file: u8,
        allowed: Mask,
        taken: &mut Occupancy,
    ) {
        let (holders, stored) = (vec![Holder::default(); self.words.len()], vec![0; self.words.len()]);
        let mut this =
            Reloader { program: self, taken, allowed, run: 0, holders, stored, batch: None, turn: 0 };
        let (mut last, mut moves, quick) = (None, 0, machine.quick_slots(file));
        for index in 0..this.program.mentions.len() {
            let mention = this.program.mentions[index];
            if mention.temporary == NONE || this.program.node(mention.temporary).file != file {
                continue;
            }
            if last.is_none_or(|last| is_broken(function, machine, last, mention.inst)) {
                (this.run, this.batch) = (this.run + 1, None);
            }
            last = Some(mention.inst);
            while let Some(it) = this.program.moves.get(moves).filter(|it| it.position < mention.position) {
                let to = this.program.in_root(it.to);
                if to != this.program.in_root(it.from) {
                    this.stored[this.program.words_of(to)].fill(it.position);
                }
                moves += 1;
            }
            if mention.access == Access::Read { this.read(index, quick) } else { this.write(mention) }
        }
    }
}

/// Whether other lanes may be on at `to` than at `from`, which comes earlier or is the same.
fn is_broken(function: &Function, machine: &dyn Machine, from: InstId, to: InstId) -> bool {
    let mut between = std::iter::successors(Some(from), |&it| function[it].next().filter(|_| it != to));
    function[from].block() != function[to].block() || between.any(|it| machine.switches_lanes(function, it))
}

impl Reloader<'_, '_> {
    fn write(&mut self, mention: Mention) {
        let program = &*self.program;
        self.stored[program.words_of(program.in_root(mention.part))].fill(mention.position);
        // An instruction whose result nothing reads in place may yet be dropped.
        if program.words[program.words_of(mention.part)].iter().any(|word| word.is_needed) {
            let life = program.words[program.node(mention.temporary).first as usize].life[0];
            self.relocate(mention, life.start..life.end);
            self.hold(mention, life.end);
        }
    }

    fn read(&mut self, index: usize, quick_slots: usize) {
        let (program, mention) = (&*self.program, self.program.mentions[index]);
        let mut earlier =
            program.mentions[..index].iter().rev().take_while(|it| it.position == mention.position);
        let has_twin = earlier.any(|it| it.temporary == mention.temporary);
        if has_twin || program.words[program.words_of(mention.part)].iter().any(|word| word.value == NONE) {
            return;
        }
        let home = program.in_root(mention.part);
        let waits = matches!(program.node(home.node).place, Some(Place::Slot(slot)) if slot >= quick_slots);
        let stored = self.stored[program.words_of(home)].iter().fold(0, |latest, &it| it.max(latest));
        if self.share(mention) {
            self.program.mentions[index].is_loaded = true;
        } else if let Some((before, position)) = self.batch.filter(|it| waits && it.1 > stored)
            && self.relocate(mention, position - 1..mention.position)
        {
            self.program.mentions[index].is_loaded = true;
            self.program.early_reloads.push((before, index));
        } else {
            self.relocate(mention, mention.position - 1..mention.position);
            self.batch = if waits { Some((mention.inst, mention.position)) } else { self.batch };
        }
        self.hold(mention, mention.position);
    }

    fn register_of(&self, mention: Mention) -> usize {
        let Some(Place::Register(first)) = self.program.node(mention.temporary).place else {
            unreachable!("a stand-in is never spilled")
        };
        first
    }

    fn hold(&mut self, mention: Mention, until: u32) {
        for (word, register) in self.program.words_of(mention.part).zip(self.register_of(mention)..) {
            self.holders[self.program.words[word].value as usize] = Holder { register, run: self.run, until };
        }
    }

    /// Lets an input be the registers that hold its values already, if nothing has had them since.
    fn share(&mut self, mention: Mention) -> bool {
        let (program, own) = (&*self.program, self.register_of(mention));
        let holders =
            || program.words[program.words_of(mention.part)].iter().map(|it| self.holders[it.value as usize]);
        let first = holders().next().map_or(0, |it| it.register);
        // The stand-in has its own registers in the last gap.
        let gaps = |holder: Holder| holder.until..mention.position - u32::from(first == own);
        let is_kept = |(holder, register): (Holder, usize)| {
            (holder.run, holder.register) == (self.run, register)
                && (gaps(holder).is_empty() || !self.taken.taken(gaps(holder)).contains(register))
        };
        let fits = program.starts(program.node(mention.temporary).starts).contains(first);
        if !fits || !holders().zip(first..).all(is_kept) {
            return false;
        }
        for holder in holders().filter(|&it| !gaps(it).is_empty()) {
            self.taken.take(gaps(holder), Mask::one(holder.register));
        }
        self.program.node_mut(mention.temporary).place = Some(Place::Register(first));
        true
    }

    /// Gives a stand-in other registers, if some are free in all `gaps`.
    fn relocate(&mut self, mention: Mention, gaps: Range<u32>) -> bool {
        let (starts, width) = (self.program.node(mention.temporary).starts, usize::from(mention.part.width));
        let free = (self.allowed & !self.taken.taken(gaps.clone())).starts_of_runs(width)
            & self.program.starts(starts);
        let Some(first) = (free & !Mask::run(0..self.turn)).lowest().or(free.lowest()) else { return false };
        self.turn = first + width;
        self.taken.take(gaps, Mask::run(first..first + width));
        self.program.node_mut(mention.temporary).place = Some(Place::Register(first));
        true
    }
}
