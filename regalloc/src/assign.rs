//! Places bundles in the lowest registers that are free for their whole lives.

use crate::occupancy::Occupancy;
use crate::program::{Node, NodeId, Program, Segment};
use crate::spill::Spiller;
use crate::{Error, Machine, Mask, Place};
use std::ops::Range;
use tinsel_mir::Function;

/// For so many rounds a failure only makes room where it happened. From then on what cannot be spilled chooses first,
/// and whatever else fails is spilled, which must come to an end.
const PATIENT_ROUNDS: usize = 5;
/// Once values go to slow slots, one in so many registers is kept free to load them early.
const SHARE_FOR_RELOADS: u32 = 14;
/// A small file keeps up to so many, and one in so many.
const FEW_FOR_RELOADS: u32 = 8;
/// How many bits a time or a node has in a [`turn`].
const TURN_BITS: u32 = 29;

/// What the bundles of one file choose from.
struct Choice {
    usable: Mask,
    /// Those that cost nothing to use, and then all but the named ones.
    tiers: [Mask; 2],
}

/// The life of a word as runs of gaps, whatever values they hold.
fn runs(life: &[Segment]) -> impl Iterator<Item = Range<u32>> {
    life.chunk_by(|a, b| a.end == b.start).map(|run| run[0].start..run[run.len() - 1].end)
}

/// A number by which the widest come first, and among those the earliest.
#[inline]
fn turn(width: u8, time: u32, node: NodeId) -> u64 {
    (u64::from(64 - width) << TURN_BITS | u64::from(time)) << TURN_BITS | u64::from(node)
}

fn in_turn(mut turns: Vec<u64>) -> impl Iterator<Item = NodeId> {
    turns.sort_unstable();
    turns.into_iter().map(|turn| (turn % (1 << TURN_BITS)) as NodeId)
}

impl Program<'_> {
    /// Gives each bundle a place, and tells for each file what is then taken when.
    pub fn assign(
        &mut self,
        function: &Function,
        machine: &mut dyn Machine,
    ) -> Result<Vec<(u8, Occupancy)>, Error> {
        let files = machine.files();
        let mut strays = self.roots.iter().zip(0..).filter(|it| !files.contains(&it.1));
        if let Some(&stray) = strays.find_map(|it| it.0.first()) {
            return Err(Error::NoClass(self.node(stray).origin));
        }
        let mut all = Vec::with_capacity(files.len());
        for file in files {
            if self.bundles(file).next().is_some()
                || machine.carriers_wanted(file) > 0
                || self.fixed.iter().any(|it| it.0 == file)
            {
                all.push((file, self.assign_file(function, file, machine)?));
            }
        }
        Ok(all)
    }

    fn assign_file(
        &mut self,
        function: &Function,
        file: u8,
        machine: &mut dyn Machine,
    ) -> Result<Occupancy, Error> {
        let usable = machine.usable(file);
        let numbered = usable & !self.registers.extras(file);
        let choice = Choice { usable, tiers: [numbered & !machine.costly(file), numbered] };
        let [carriers, exclusive] = self.set_aside(file, &choice, machine.carriers_wanted(file))?;
        let (mut spiller, mut round) = (None, 0);
        loop {
            let mut taken = self.fixed_occupancy(file);
            taken.take(0..self.gaps(), carriers | exclusive);
            let is_waiting = |node: &Node| !node.is_exclusive && !node.is_spilled();
            let failed = self.place_all(file, &choice, &mut taken, is_waiting, round);
            if failed.is_empty() {
                let slots = spiller.map_or(0, |spiller: Spiller| {
                    let slots = spiller.give_slots(self);
                    let allowed = choice.tiers[0] | numbered & taken.taken(0..self.gaps());
                    self.improve_reloads(function, machine, file, allowed, &mut taken);
                    slots
                });
                let has_values = self.bundles(file).next().is_some();
                let used = if has_values { taken.taken(0..self.gaps()) } else { carriers };
                machine.allocated(file, carriers, exclusive, used, slots);
                return Ok(taken);
            }
            let spiller = spiller.get_or_insert_with(|| {
                let (fixed, free) = (self.fixed_occupancy(file), numbered & !(carriers | exclusive));
                let room =
                    (0..self.gaps()).map(|gap| (free & !fixed.taken(gap..gap + 1)).count() as i32).collect();
                let spare = (free.count() / SHARE_FOR_RELOADS)
                    .max(FEW_FOR_RELOADS.min(free.count() / FEW_FOR_RELOADS));
                Spiller::new(self, file, room, (spare as i32, machine.quick_slots(file)))
            });
            if round < PATIENT_ROUNDS {
                spiller.make_room(self, &failed);
            } else if let Some(&stuck) = failed.iter().find(|&&node| !self.node(node).may_spill) {
                return Err(Error::OutOfRegisters(self.node(stuck).origin));
            } else {
                spiller.spill(self, &failed);
            }
            round += 1;
        }
    }

    fn fixed_occupancy(&self, file: u8) -> Occupancy {
        let mut taken = Occupancy::new(self.gaps());
        self.fixed
            .iter()
            .filter(|it| it.0 == file)
            .for_each(|(_, gaps, registers)| taken.take(gaps.clone(), *registers));
        taken
    }

    /// Chooses the registers that the target wants, and those of exclusive bundles. Nothing else has them at any time.
    fn set_aside(&mut self, file: u8, choice: &Choice, wanted: usize) -> Result<[Mask; 2], Error> {
        if wanted == 0 && !(self.has_exclusive && self.bundles(file).any(|it| it.1.is_exclusive)) {
            return Ok([Mask::NONE; 2]);
        }
        let named = self.fixed.iter().filter(|it| it.0 == file).fold(Mask::NONE, |all, it| all | it.2);
        let [cheap, all] = choice.tiers.map(|tier| tier & !named);
        let carriers: Mask = cheap.iter().chain((all & !cheap).iter()).take(wanted).collect();
        let mut taken = Occupancy::new(self.gaps());
        taken.take(0..self.gaps(), named | carriers);
        let failed = self.place_all(file, choice, &mut taken, |node| node.is_exclusive, 0);
        if let Some(&stuck) = failed.first().or(((carriers.count() as usize) < wanted).then_some(&0)) {
            return Err(Error::OutOfRegisters(self.node(stuck).origin));
        }
        Ok([carriers, taken.taken(0..self.gaps()) & !(named | carriers)])
    }

    /// Places the `chosen` bundles of `file`, and lists those that found no room.
    fn place_all(
        &mut self,
        file: u8,
        choice: &Choice,
        taken: &mut Occupancy,
        chosen: impl Fn(&Node) -> bool,
        round: usize,
    ) -> Vec<NodeId> {
        let (mut urgent, mut wishing, mut wide) = (Vec::new(), Vec::new(), Vec::new());
        let mut single = Vec::with_capacity(self.roots[usize::from(file)].len());
        for (id, node) in self.bundles(file).filter(|it| chosen(it.1)) {
            if round >= PATIENT_ROUNDS && !node.may_spill {
                urgent.push(turn(node.width, 0, id));
            } else if node.hint.is_some() {
                // The earliest to end leads, so that as many as can get their wish.
                let end = self.words[node.first as usize].life.last().map_or(0, |last| last.end);
                wishing.push(turn(1, end, id));
            } else {
                (if node.width == 1 { &mut single } else { &mut wide })
                    .push(self.usual_turn(id, node, round));
            }
        }
        let mut failed: Vec<NodeId> =
            in_turn(urgent).filter(|&id| !self.place_anywhere(id, choice, taken)).collect();
        for id in in_turn(wishing) {
            let node = self.node(id);
            match node.hint.map(usize::from).filter(|&hint| self.fits_at(node, hint, choice.usable, taken)) {
                Some(start) => self.settle(id, start, taken),
                None => (if node.width == 1 { &mut single } else { &mut wide })
                    .push(self.usual_turn(id, node, round)),
            }
        }
        for turns in [wide, single] {
            for id in in_turn(turns) {
                if !self.place(id, choice, taken) {
                    failed.push(id);
                }
            }
        }
        failed
    }

    #[inline(always)]
    fn usual_turn(&self, id: NodeId, root: &Node, round: usize) -> u64 {
        // Until something is spilled, nodes are numbered in the order of their definitions, so these need no sorting.
        if root.width == 1 && round == 0 {
            return turn(1, 0, id);
        }
        turn(root.width, self.words[root.first as usize].life.first().map_or(0, |first| first.start), id)
    }

    /// Gives the bundle of `root` the first registers that are free, if there are any.
    #[inline(always)]
    fn place(&mut self, root: NodeId, choice: &Choice, taken: &mut Occupancy) -> bool {
        let node = self.node(root);
        // Most are one word that is live once, and fit in the first page.
        if let (1, [life]) = (node.width, &self.words[node.first as usize].life[..]) {
            let allowed = self.starts(node.bundle_starts).page(0) & choice.tiers[0].page(0);
            let free = allowed & !taken.taken_in(0, life.start..life.end);
            if free != 0 {
                taken.take_in(0, life.start..life.end, free & free.wrapping_neg());
                self.node_mut(root).place = Some(Place::Register(free.trailing_zeros() as usize));
                return true;
            }
        }
        self.place_anywhere(root, choice, taken)
    }

    fn place_anywhere(&mut self, root: NodeId, choice: &Choice, taken: &mut Occupancy) -> bool {
        let node = self.node(root);
        let free = self.free_starts(node, taken);
        let start =
            choice.tiers.iter().find_map(|tier| (free & tier.starts_of_runs(node.width.into())).lowest());
        match start {
            Some(start) => self.settle(root, start, taken),
            None => self.node_mut(root).place = None,
        }
        start.is_some()
    }

    fn settle(&mut self, root: NodeId, start: usize, taken: &mut Occupancy) {
        self.occupy(self.node(root), start, taken);
        self.node_mut(root).place = Some(Place::Register(start));
    }

    /// Whether the bundle of `root` could start at `start`.
    fn fits_at(&self, root: &Node, start: usize, usable: Mask, taken: &Occupancy) -> bool {
        self.starts(root.bundle_starts).contains(start)
            && self.words[root.words()].iter().zip(start..).all(|(word, register)| {
                usable.contains(register)
                    && runs(&word.life)
                        .all(|gaps| taken.taken_in(register / 64, gaps) >> (register % 64) & 1 == 0)
            })
    }

    /// Where the bundle of `root` could start.
    pub fn free_starts(&self, root: &Node, taken: &Occupancy) -> Mask {
        let (mut free, mut blocked, mut known) = (self.starts(root.bundle_starts), Mask::NONE, &[][..]);
        for (offset, word) in self.words[root.words()].iter().enumerate() {
            let is_alike = |(a, b): (&Segment, &Segment)| (a.start, a.end) == (b.start, b.end);
            if word.life.len() != known.len() || !word.life.iter().zip(known).all(is_alike) {
                blocked = runs(&word.life).fold(Mask::NONE, |all, gaps| all | taken.taken(gaps));
                known = &word.life;
            }
            free = free & !if offset == 0 { blocked } else { blocked >> offset };
        }
        free
    }

    pub fn occupy(&self, root: &Node, start: usize, taken: &mut Occupancy) {
        for (word, register) in self.words[root.words()].iter().zip(start..) {
            for gaps in runs(&word.life) {
                taken.take_in(register / 64, gaps, 1 << (register % 64));
            }
        }
    }
}
