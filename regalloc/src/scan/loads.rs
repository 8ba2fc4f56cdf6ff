//! Lives that are made longer than they need be, to spare a load a wait or a pause.

use super::Scan;
use crate::program::{Access, Part};

/// The most per-lane words that are kept for a run of replayed instructions, and the most operands in one.
const MOST_KEPT: u8 = 6;
const LONGEST_RUN: usize = 64;

impl Scan<'_, '_> {
    /// Adds the mentions from `first` on to the run of replayed instructions, whose inputs then outlive its results' start.
    pub fn keep_inputs(&mut self, first: usize) {
        let start = if self.replayed.is_empty() { first } else { self.replayed.start };
        self.replayed = start..self.program.mentions.len();
        if start == first {
            return;
        }
        let mut kept = smallvec::SmallVec::<[Part; 8]>::new();
        for mention in self.program.mentions[start..].iter().filter(|it| it.access == Access::Read) {
            kept.extend((!kept.contains(&mention.part)).then_some(mention.part));
        }
        let per_lane: u8 = kept.iter().filter(|&&it| self.is_per_lane(it)).map(|it| it.width).sum();
        if per_lane > MOST_KEPT || self.replayed.len() > LONGEST_RUN {
            self.replayed.start = first;
            return;
        }
        self.position += 1;
        kept.into_iter().for_each(|part| self.read(part));
    }

    /// Lets the words of slow results that nothing reads live as long as the first of the others to end, within their block.
    pub fn keep_unread_words(&mut self) {
        for part in std::mem::take(&mut self.slow) {
            let words = self.program.words_of(part);
            let words = &mut self.program.words[words];
            let limit = self.program.blocks[words[0].block as usize].gaps.end;
            let ends = words.iter().filter(|word| word.is_read).map(|word| word.life[0].end);
            if let Some(end) = ends.min() {
                words
                    .iter_mut()
                    .filter(|word| !word.is_read)
                    .for_each(|word| word.life[0].end = end.min(limit));
            }
        }
    }
}
