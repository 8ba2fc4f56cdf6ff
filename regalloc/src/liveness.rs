//! Extends the lives of words from uses in other blocks back to their definitions, one word at a time.
//!
//! The walk goes backwards through the order of blocks. It passes a whole loop, or a whole run of branches that meet
//! again, in one step, so a long life costs no more than a short one.

use crate::program::{Program, Segment, Span};
use std::collections::BinaryHeap;
use tinsel_mir::{Cfg, Cycles};

/// The reads of words outside the blocks that define them: the word, the block's place, and the position.
#[derive(Default)]
pub struct FarUses(Vec<(u32, u32, u32)>);

impl FarUses {
    #[inline]
    pub fn add(&mut self, word: usize, block: u32, position: u32) {
        self.0.push((word as u32, block, position));
    }

    pub fn extend_lives(mut self, program: &mut Program, cfg: &Cfg, cycles: &Cycles) {
        if self.0.is_empty() {
            return;
        }
        self.0.sort_unstable_by_key(|read| read.0);
        let (blocks, run_starts) = (&program.blocks[..], run_starts(cfg, cycles));
        let out_of = |place: u32| (place, blocks[place as usize].gaps.end);
        // The blocks that the word is live in, each with how far it lives there. And its segments, from the last.
        let (mut live, mut segments) = (BinaryHeap::new(), Vec::<Segment>::new());
        for reads in self.0.chunk_by(|a, b| a.0 == b.0) {
            let word = &mut program.words[reads[0].0 as usize];
            let (home, mut done_from) = (blocks[word.block as usize].block, u32::MAX);
            live.extend(reads.iter().map(|&(_, place, position)| (place, position)));
            while let Some((place, mut end)) = live.pop() {
                if place <= word.block {
                    word.life[0].end = blocks[word.block as usize].gaps.end;
                    break;
                } else if place >= done_from {
                    continue;
                }
                let Span { block, .. } = &blocks[place as usize];
                let mut entries = std::slice::from_ref(block);
                if let Some(cycle) = cycles.left_between(*block, home).last() {
                    let all = cycles.blocks(cycle);
                    end = out_of(cycles.place(all[all.len() - 1])).1;
                    entries = if cycles.is_reducible(cycle) { &all[..1] } else { all };
                }
                let first = cycles.place(entries[0]);
                let run_start = run_starts[first as usize].max(word.block);
                done_from = first;
                if run_start < first {
                    (done_from, entries) = (run_start + 1, &entries[1..]);
                    live.push(out_of(run_start));
                }
                let preds =
                    entries.iter().flat_map(|&entry| cfg.preds(entry)).map(|&pred| cycles.place(pred));
                live.extend(preds.filter(|&pred| pred < done_from).map(out_of));
                let start = blocks[done_from as usize].gaps.start;
                match segments.last_mut() {
                    Some(next) if next.start <= end => next.start = start,
                    _ => segments.push(Segment { start, end, value: word.value }),
                }
            }
            live.clear();
            for segment in segments.drain(..).rev() {
                match word.life.last_mut() {
                    Some(last) if last.end == segment.start => last.end = segment.end,
                    _ => word.life.push(segment),
                }
            }
        }
    }
}

/// For each block, the place of a dominator such that all blocks between the two lead to it. A value from there or
/// from earlier that is live into the block is live throughout them.
fn run_starts(cfg: &Cfg, cycles: &Cycles) -> Vec<u32> {
    let order = cycles.order();
    let mut nearest_successors = vec![u32::MAX; order.len()];
    for (&block, place) in order.iter().zip(0..order.len() as u32).rev() {
        let preds = cfg.preds(block).iter().map(|&pred| cycles.place(pred));
        preds.filter(|&pred| pred < place).for_each(|pred| nearest_successors[pred as usize] = place);
    }
    // The blocks so far that may lead past the current one.
    let (mut starts, mut passing) = (Vec::<u32>::with_capacity(order.len()), Vec::<u32>::new());
    for (&block, place) in order.iter().zip(0..) {
        while passing.pop_if(|last| nearest_successors[*last as usize] <= place).is_some() {}
        let idom = cfg.idom(block).map(|idom| cycles.place(idom));
        starts.push(
            idom.filter(|idom| passing.last() <= Some(idom)).map_or(place, |idom| starts[idom as usize]),
        );
        passing.push(place);
    }
    starts
}
