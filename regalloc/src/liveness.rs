//! Extends the lives of words from uses in other blocks back to their definitions, one word at a time.

use crate::program::{Program, Segment};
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
        self.0.sort_unstable_by_key(|read| read.0);
        // For each block that the word is live into: how far it lives there.
        let mut ends = vec![0; program.blocks.len()];
        let mut live = Vec::new();
        for reads in self.0.chunk_by(|a, b| a.0 == b.0) {
            let word = &mut program.words[reads[0].0 as usize];
            let mut reach = |live: &mut Vec<u32>, block: u32, end: u32| {
                let known = &mut ends[block as usize];
                live.extend((*known == 0).then_some(block));
                *known = end.max(*known);
            };
            reads.iter().for_each(|&(_, block, position)| reach(&mut live, block, position));
            let mut done = 0;
            while let Some(&block) = live.get(done) {
                for pred in
                    cfg.preds(program.blocks[block as usize].block).iter().map(|&pred| cycles.place(pred))
                {
                    let end = program.blocks[pred as usize].gaps.end;
                    if pred == word.block { word.life[0].end = end } else { reach(&mut live, pred, end) }
                }
                done += 1;
            }
            live.sort_unstable();
            for block in live.drain(..) {
                let (start, end) =
                    (program.blocks[block as usize].gaps.start, std::mem::take(&mut ends[block as usize]));
                match word.life.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => word.life.push(Segment { start, end, value: word.value }),
                }
            }
        }
    }
}
