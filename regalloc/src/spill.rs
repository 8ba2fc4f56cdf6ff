//! Chooses bundles to live in slots. Each operand of one then gets a register just for its instruction.

use crate::excess::Excess;
use crate::occupancy::Occupancy;
use crate::program::{Access, NONE, Node, NodeId, Part, Program};
use crate::{Mask, Place};
use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use tinsel_mir::InstId;

/// How much more often the code in a loop is taken to run, and the depth past which that is not counted.
const LOOP_WEIGHT: f32 = 8.0;
const DEEPEST: u8 = 6;
/// What making a constant again costs, against a load.
const CONSTANT_WEIGHT: f32 = 0.05;
/// The same for a store, which nothing waits for, and for one that must itself wait for a slow result.
const STORE_WEIGHT: f32 = 0.5;
const SLOW_WEIGHT: f32 = 4.0;
/// How many per-lane words one load or store moves.
const WORDS_AT_ONCE: u8 = 4;

pub struct Spiller {
    file: u8,
    /// For each gap: how many words may be in registers.
    room: Vec<i32>,
    /// By how much that shrinks once values need more slots than the quick ones.
    spare: i32,
    quick_slots: usize,
    /// The bundles that may be spilled, the best for it first.
    candidates: Vec<NodeId>,
}

impl Spiller {
    pub fn new(program: &Program, file: u8, room: Vec<i32>, (spare, quick_slots): (i32, usize)) -> Spiller {
        let mut costs = vec![0.0; program.nodes.len()];
        let per_access = if program.registers.files[usize::from(file)].per_lane { WORDS_AT_ONCE } else { 1 };
        let mut charge = |part: Part, depth: u8, weight: f32| {
            costs[program.in_root(part).node as usize] += weight
                * f32::from(part.width.div_ceil(per_access))
                * LOOP_WEIGHT.powi(depth.min(DEEPEST).into());
        };
        for mention in &program.mentions {
            let weight = match mention.access {
                _ if mention.is_slow => SLOW_WEIGHT,
                Access::Write | Access::EarlyWrite => STORE_WEIGHT,
                Access::Read | Access::Tied(_) => 1.0,
            };
            charge(mention.part, mention.depth, weight);
        }
        for it in program.moves.iter().filter(|it| program.in_root(it.to) != program.in_root(it.from)) {
            charge(it.to, it.depth, STORE_WEIGHT);
            charge(it.from, it.depth, 1.0);
        }
        let density = |(id, node): (NodeId, &Node)| {
            let length: u32 = program.segments(node).map(|(_, it)| it.end - it.start).sum();
            let weight = if is_constant(program, node) { CONSTANT_WEIGHT } else { 1.0 };
            // One that lives no longer than its stand-ins would gives nothing.
            (node.may_spill && length > u32::from(node.width))
                .then(|| (weight * costs[id as usize] / length as f32, id))
        };
        let mut candidates: Vec<(f32, NodeId)> = program.bundles(file).filter_map(density).collect();
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        Spiller {
            file,
            room,
            spare,
            quick_slots,
            candidates: candidates.into_iter().map(|it| it.1).collect(),
        }
    }

    fn excess(&self, program: &Program) -> Excess {
        let mut excess = vec![0; self.room.len() + 1];
        for (_, node) in program.bundles(self.file).filter(|it| !it.1.is_spilled() && !it.1.is_exclusive) {
            for (_, segment) in program.segments(node) {
                excess[segment.start as usize] += 1;
                excess[segment.end as usize] -= 1;
            }
        }
        (1..excess.len()).for_each(|gap| excess[gap] += excess[gap - 1]);
        excess.iter_mut().zip(&self.room).for_each(|(live, room)| *live -= room);
        Excess::new(&excess)
    }

    /// Spills until no gap has more words live than it has room for. Where a bundle `failed` although there was room,
    /// the free registers lay badly, and less may be live from now on.
    pub fn make_room(&mut self, program: &mut Program, failed: &[NodeId]) {
        let mut excess = self.excess(program);
        for node in failed.iter().map(|&node| program.node(node)) {
            let fullest =
                gaps_of(program, node).map(|gaps| (excess.highest(gaps.clone()), gaps)).max_by_key(|it| it.0);
            if let Some((words @ ..=0, gaps)) = fullest
                && let Some(gap) = excess.last_over(gaps, words - 1)
            {
                let less = i32::from(node.width) - words;
                self.room[gap as usize] -= less;
                excess.add(gap..gap + 1, less);
            }
        }
        let needs_slow_slots = excess.highest(0..program.gaps()).max(0) as usize > self.quick_slots;
        let mut chosen = self.choose(program, excess);
        if self.spare > 0
            && needs_slow_slots
            && chosen.iter().any(|&id| !is_constant(program, program.node(id)))
        {
            let spare = std::mem::take(&mut self.spare);
            // What lives through a call has few registers, and no reload passes there.
            self.room.iter_mut().filter(|room| **room > 4 * spare).for_each(|room| *room -= spare);
            chosen = self.choose(program, self.excess(program));
        }
        self.spill(program, &chosen);
    }

    /// The best bundles to spill so that no gap has an `excess` of words.
    fn choose(&self, program: &Program, mut excess: Excess) -> Vec<NodeId> {
        let mut chosen = Vec::new();
        for &id in &self.candidates {
            let node = program.node(id);
            if !node.is_spilled() && gaps_of(program, node).any(|gaps| excess.last_over(gaps, 0).is_some()) {
                gaps_of(program, node).for_each(|gaps| excess.add(gaps, -1));
                chosen.push(id);
            }
        }
        chosen
    }

    /// Takes `bundles` out of registers.
    pub fn spill(&self, program: &mut Program, bundles: &[NodeId]) {
        for &id in bundles {
            let place =
                if is_constant(program, program.node(id)) { Place::Constant(0) } else { Place::Slot(0) };
            program.node_mut(id).place = Some(place);
        }
        let place = |program: &Program, part: Part| {
            let root = program.node(program.in_root(part).node);
            root.place.filter(|_| root.file == self.file && root.is_spilled())
        };
        for index in 0..program.mentions.len() {
            let mention = program.mentions[index];
            let (position, part) = (mention.position, mention.part);
            let Some(home) = place(program, part).filter(|_| mention.temporary == NONE) else { continue };
            let others = |it: &&crate::program::Mention| it.position == position;
            let has_tie = || {
                program.mentions[index..]
                    .iter()
                    .take_while(others)
                    .any(|it| matches!(it.access, Access::Tied(_)))
            };
            let gaps = match mention.access {
                Access::Tied(_) => continue,
                Access::Write if matches!(home, Place::Constant(_)) => continue,
                Access::Read => position - 1..position,
                Access::Write if !has_tie() => position..position + 1,
                Access::Write | Access::EarlyWrite => position - 1..position + 1,
            };
            // Some instructions need two inputs to be one register.
            let mut earlier = program.mentions[..index].iter().rev().take_while(others);
            let twin = earlier.find(|it| (it.part, it.access) == (part, Access::Read)).map(|it| it.temporary);
            let starts = program.starts(program.node(part.node).starts) << part.offset.into();
            program.mentions[index].temporary =
                twin.unwrap_or_else(|| self.temporary(program, part.width, starts, gaps, mention.inst));
        }
        for index in 0..program.moves.len() {
            let it = program.moves[index];
            if it.temporary == NONE
                && matches!(place(program, it.to), Some(Place::Slot(_)))
                && place(program, it.from).is_some()
                && program.in_root(it.to) != program.in_root(it.from)
            {
                let origin = program.node(it.to.node).origin;
                program.moves[index].temporary =
                    self.temporary(program, 1, !Mask::NONE, it.position - 1..it.position, origin);
            }
        }
    }

    fn temporary(
        &self,
        program: &mut Program,
        width: u8,
        starts: Mask,
        gaps: Range<u32>,
        origin: InstId,
    ) -> NodeId {
        let starts = program.keep_starts(starts);
        let part = program.add_bare_node(self.file, width, starts, origin);
        (0..width).for_each(|_| program.add_word(gaps.clone(), NONE));
        program.node_mut(part.node).may_spill = false;
        program.roots[usize::from(self.file)].push(part.node);
        part.node
    }

    /// Gives each spilled bundle the lowest slots that are free, the most used first. Tells how many words that takes.
    pub fn give_slots(self, program: &mut Program) -> usize {
        let mut spilled: Vec<NodeId> = self.candidates.iter().rev().copied().collect();
        spilled.extend(program.bundles(self.file).map(|it| it.0));
        let (mut size, mut is_done) = (0, vec![false; program.nodes.len()]);
        let (mut taken, mut left) = (Occupancy::new(program.gaps()), Vec::new());
        for id in spilled {
            if std::mem::replace(&mut is_done[id as usize], true)
                || program.node(id).place != Some(Place::Slot(0))
            {
                continue;
            }
            let width = usize::from(program.node(id).width);
            program.node_mut(id).bundle_starts = program.keep_starts((!Mask::NONE).starts_of_runs(width));
            let node = program.node(id);
            let is_hopeless = left.len() > Mask::SIZE;
            match (!is_hopeless).then(|| program.free_starts(node, &taken).lowest()).flatten() {
                Some(start) => {
                    program.occupy(node, start, &mut taken);
                    program.node_mut(id).place = Some(Place::Slot(start));
                    size = size.max(start + width);
                }
                None => left.push(id),
            }
        }
        give_later_slots(program, &left, size)
    }
}

/// Gives `bundles` slots from `size` on, each from its first gap to its last. Tells where those end.
fn give_later_slots(program: &mut Program, bundles: &[NodeId], mut size: usize) -> usize {
    let extent = |&id: &NodeId| {
        let gaps = || gaps_of(program, program.node(id));
        (gaps().map(|it| it.start).min().unwrap_or(0), gaps().map(|it| it.end).max().unwrap_or(0), id)
    };
    let mut extents: Vec<_> = bundles.iter().map(extent).collect();
    extents.sort_unstable();
    // For each width: the slots, by the gap from which they are free.
    let mut slots = BTreeMap::<u8, BinaryHeap<Reverse<(u32, usize)>>>::new();
    for (start, end, id) in extents {
        let width = program.node(id).width;
        let alike = slots.entry(width).or_default();
        let free = alike.peek_mut().filter(|it| it.0.0 <= start).map(PeekMut::pop);
        let slot = free.map_or(size, |it| it.0.1);
        size = size.max(slot + usize::from(width));
        alike.push(Reverse((end, slot)));
        program.node_mut(id).place = Some(Place::Slot(slot));
    }
    size
}

/// The gaps in which the words of a root are live, word by word.
fn gaps_of(program: &Program, root: &Node) -> impl Iterator<Item = Range<u32>> {
    program.segments(root).map(|(_, segment)| segment.start..segment.end)
}

fn is_constant(program: &Program, root: &Node) -> bool {
    program.segments(root).all(|(_, segment)| program.words[segment.value as usize].constant.is_some())
}
