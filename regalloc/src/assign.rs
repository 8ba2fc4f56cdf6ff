//! Places bundles in the lowest registers that are free for their whole lives.

use crate::occupancy::Occupancy;
use crate::program::{Node, NodeId, Program};
use crate::spill::Spiller;
use crate::{Error, Machine, Mask, Place};
use std::ops::Range;

/// For so many rounds a failure only makes room where it happened. From then on what cannot be spilled chooses first,
/// and whatever else fails is spilled, which must come to an end.
const PATIENT_ROUNDS: usize = 5;

/// What the bundles of one file choose from.
struct Choice {
    usable: Mask,
    /// Those that cost nothing to use, and then all but the named ones.
    tiers: [Mask; 2],
}

/// The life of a word as runs of gaps, whatever values they hold.
fn runs(life: &[crate::program::Segment]) -> impl Iterator<Item = Range<u32>> {
    life.chunk_by(|a, b| a.end == b.start).map(|run| run[0].start..run[run.len() - 1].end)
}

impl Program<'_> {
    /// Gives each bundle a place, and tells for each file what is then taken when.
    pub fn assign(&mut self, machine: &mut dyn Machine) -> Result<Vec<(u8, Occupancy)>, Error> {
        let files = machine.files();
        if let Some(stray) = self.nodes.iter().find(|node| !files.contains(&node.file)) {
            return Err(Error::NoClass(stray.origin));
        }
        let mut all = Vec::new();
        for file in files {
            if self.bundles(file).next().is_some()
                || machine.carriers_wanted(file) > 0
                || self.fixed.iter().any(|it| it.0 == file)
            {
                all.push((file, self.assign_file(file, machine)?));
            }
        }
        Ok(all)
    }

    fn assign_file(&mut self, file: u8, machine: &mut dyn Machine) -> Result<Occupancy, Error> {
        let usable = machine.usable(file);
        let numbered = usable & !self.registers.extras(file);
        let choice = Choice { usable, tiers: [numbered & !machine.costly(file), numbered] };
        let [carriers, exclusive] = self.set_aside(file, &choice, machine.carriers_wanted(file))?;
        let (mut spiller, mut round) = (None, 0);
        loop {
            let mut taken = self.fixed_occupancy(file);
            taken.take(0..self.gaps(), carriers | exclusive);
            let is_patient = round < PATIENT_ROUNDS;
            let is_waiting = |node: &Node| !node.is_exclusive && !node.is_spilled();
            let failed = self.place_all(file, &choice, &mut taken, is_waiting, is_patient);
            if failed.is_empty() {
                let slots = spiller.map_or(0, |spiller: Spiller| spiller.give_slots(self));
                let mut used = carriers;
                for (_, node) in self.bundles(file) {
                    if let Some(Place::Register(start)) = node.place {
                        used |= Mask::one(start + usize::from(node.width) - 1);
                    }
                }
                machine.allocated(file, carriers, exclusive, used.end(), slots);
                return Ok(taken);
            }
            let spiller = spiller.get_or_insert_with(|| {
                let (fixed, free) = (self.fixed_occupancy(file), numbered & !(carriers | exclusive));
                let room =
                    (0..self.gaps()).map(|gap| (free & !fixed.taken(gap..gap + 1)).count() as i32).collect();
                Spiller::new(self, file, room)
            });
            if is_patient {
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
        if wanted == 0 && !self.bundles(file).any(|it| it.1.is_exclusive) {
            return Ok([Mask::NONE; 2]);
        }
        let named = self.fixed.iter().filter(|it| it.0 == file).fold(Mask::NONE, |all, it| all | it.2);
        let [cheap, all] = choice.tiers.map(|tier| tier & !named);
        let carriers: Mask = cheap.iter().chain((all & !cheap).iter()).take(wanted).collect();
        let mut taken = Occupancy::new(self.gaps());
        taken.take(0..self.gaps(), named | carriers);
        let failed = self.place_all(file, choice, &mut taken, |node| node.is_exclusive, true);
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
        is_patient: bool,
    ) -> Vec<NodeId> {
        // Those with a wish go first, the earliest to end leading, so that as many as can get theirs.
        let key = |(id, node): (NodeId, &Node)| {
            let life = &self.words[node.first as usize].life;
            let (group, time) = match node.hint {
                _ if !is_patient && !node.may_spill => (1 + 64 - node.width, 0),
                Some(_) => (66, life.last().map_or(0, |last| last.end)),
                None => (66 + 64 - node.width, life.first().map_or(0, |first| first.start)),
            };
            (u64::from(group) << 32 | u64::from(time), id)
        };
        let mut order: Vec<(u64, NodeId)> = self.bundles(file).filter(|it| chosen(it.1)).map(key).collect();
        order.sort_unstable();
        let (mut failed, mut next) = (Vec::new(), 0);
        // One whose wish cannot be met waits for its usual turn.
        let mut disappointed = Vec::new();
        while let Some(&(rank, id)) = order.get(next) {
            next += 1;
            let (node, is_wishing) = (self.node(id), rank >> 32 == 66);
            let free = self.free_starts(node, taken);
            let within = |registers: Mask| free & registers.starts_of_runs(node.width.into());
            let start = match node.hint.map(usize::from) {
                Some(hint) if is_wishing => within(choice.usable).contains(hint).then_some(hint),
                _ => choice.tiers.iter().find_map(|&tier| within(tier).lowest()),
            };
            match start {
                Some(start) => self.occupy(node, start, taken),
                None if is_wishing => {
                    let time = self.words[node.first as usize].life.first().map_or(0, |first| first.start);
                    disappointed.push((u64::from(66 + 64 - node.width) << 32 | u64::from(time), id));
                }
                None => failed.push(id),
            }
            self.node_mut(id).place = start.map(Place::Register);
            if !disappointed.is_empty() && order.get(next).is_none_or(|it| it.0 >> 32 != 66) {
                order.append(&mut disappointed);
                order[next..].sort();
            }
        }
        failed
    }

    /// Where the bundle of `root` could start.
    #[inline]
    pub fn free_starts(&self, root: &Node, taken: &Occupancy) -> Mask {
        let mut free = self.starts(root.bundle_starts);
        for (offset, word) in self.words[root.words()].iter().enumerate() {
            let mut blocked = Mask::NONE;
            for gaps in runs(&word.life) {
                blocked |= taken.taken(gaps);
            }
            free = free & !if offset == 0 { blocked } else { blocked >> offset };
        }
        free
    }

    #[inline]
    pub fn occupy(&self, root: &Node, start: usize, taken: &mut Occupancy) {
        for (word, register) in self.words[root.words()].iter().zip(start..) {
            for gaps in runs(&word.life) {
                taken.take(gaps, Mask::one(register));
            }
        }
    }
}
