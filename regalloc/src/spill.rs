//! Chooses bundles to live in slots. Each operand of one then gets a register just for its instruction.

use crate::occupancy::Occupancy;
use crate::program::{Access, NONE, Node, NodeId, Part, Program};
use crate::{Mask, Place};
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
    /// The bundles that may be spilled, the best for it first.
    candidates: Vec<NodeId>,
}

impl Spiller {
    pub fn new(program: &Program, file: u8, room: Vec<i32>) -> Spiller {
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
        Spiller { file, room, candidates: candidates.into_iter().map(|it| it.1).collect() }
    }

    /// Spills until no gap has more words live than it has room for. Where a bundle `failed` although there was room,
    /// the free registers lay badly, and less may be live from now on.
    pub fn make_room(&mut self, program: &mut Program, failed: &[NodeId]) {
        let mut excess = vec![0; self.room.len() + 1];
        for (_, node) in program.bundles(self.file).filter(|it| !it.1.is_spilled() && !it.1.is_exclusive) {
            for (_, segment) in program.segments(node) {
                excess[segment.start as usize] += 1;
                excess[segment.end as usize] -= 1;
            }
        }
        (1..excess.len()).for_each(|gap| excess[gap] += excess[gap - 1]);
        excess.iter_mut().zip(&self.room).for_each(|(live, room)| *live -= room);

        for node in failed.iter().map(|&node| program.node(node)) {
            if let Some(gap) =
                gaps_of(program, node).max_by_key(|&gap| excess[gap]).filter(|&gap| excess[gap] <= 0)
            {
                let less = i32::from(node.width) - excess[gap];
                (self.room[gap], excess[gap]) = (self.room[gap] - less, excess[gap] + less);
            }
        }
        let mut chosen = Vec::new();
        for &id in &self.candidates {
            let node = program.node(id);
            if !node.is_spilled() && gaps_of(program, node).any(|gap| excess[gap] > 0) {
                gaps_of(program, node).for_each(|gap| excess[gap] -= 1);
                chosen.push(id);
            }
        }
        self.spill(program, &chosen);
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
        let mut pages: Vec<Occupancy> = Vec::new();
        let mut spilled: Vec<NodeId> = self.candidates.iter().rev().copied().collect();
        spilled.extend(program.bundles(self.file).map(|it| it.0));
        let (mut size, mut is_done) = (0, vec![false; program.nodes.len()]);
        for id in spilled {
            if std::mem::replace(&mut is_done[id as usize], true)
                || program.node(id).place != Some(Place::Slot(0))
            {
                continue;
            }
            let width = usize::from(program.node(id).width);
            program.node_mut(id).bundle_starts = program.keep_starts((!Mask::NONE).starts_of_runs(width));
            let node = program.node(id);
            let free = pages
                .iter()
                .enumerate()
                .find_map(|(page, taken)| Some((page, program.free_starts(node, taken).lowest()?)));
            let (page, start) = free.unwrap_or_else(|| {
                pages.push(Occupancy::new(program.gaps()));
                (pages.len() - 1, 0)
            });
            program.occupy(node, start, &mut pages[page]);
            program.node_mut(id).place = Some(Place::Slot(page * Mask::SIZE + start));
            size = size.max(page * Mask::SIZE + start + width);
        }
        size
    }
}

/// The gaps in which the words of a root are live, each once for each word.
fn gaps_of(program: &Program, root: &Node) -> impl Iterator<Item = usize> {
    program.segments(root).flat_map(|(_, segment)| segment.start as usize..segment.end as usize)
}

fn is_constant(program: &Program, root: &Node) -> bool {
    program.segments(root).all(|(_, segment)| program.words[segment.value as usize].constant.is_some())
}
