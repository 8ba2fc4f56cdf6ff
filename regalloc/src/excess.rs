//! How many words too many are live in each gap: a tree that adds to a range, and finds its highest, in logarithmic time.

use std::ops::Range;

#[derive(Clone)]
pub struct Excess {
    /// How many leaves there are. Node `n` has the children `2n` and `2n + 1`.
    leaves: usize,
    /// For each node: what has been added to all its gaps, and their highest without what its ancestors add.
    nodes: Vec<(i32, i32)>,
}

impl Excess {
    pub fn new(gaps: &[i32]) -> Excess {
        let leaves = gaps.len().next_power_of_two();
        let mut nodes = vec![(0, 0); 2 * leaves];
        nodes[leaves..].iter_mut().zip(gaps).for_each(|(leaf, &words)| *leaf = (words, words));
        (1..leaves).rev().for_each(|node| nodes[node].1 = nodes[2 * node].1.max(nodes[2 * node + 1].1));
        Excess { leaves, nodes }
    }

    pub fn add(&mut self, gaps: Range<u32>, words: i32) {
        self.add_below(1, 0..self.leaves as u32, &gaps, words);
    }

    fn add_below(&mut self, node: usize, own: Range<u32>, gaps: &Range<u32>, words: i32) {
        if gaps.start <= own.start && own.end <= gaps.end {
            self.nodes[node] = (self.nodes[node].0 + words, self.nodes[node].1 + words);
        } else if gaps.start < own.end && own.start < gaps.end {
            let middle = own.start.midpoint(own.end);
            self.add_below(2 * node, own.start..middle, gaps, words);
            self.add_below(2 * node + 1, middle..own.end, gaps, words);
            self.nodes[node].1 = self.nodes[node].0 + self.nodes[2 * node].1.max(self.nodes[2 * node + 1].1);
        }
    }

    /// The last of `gaps` whose excess is over `least`.
    pub fn last_over(&self, gaps: Range<u32>, least: i32) -> Option<u32> {
        self.find_below(1, 0..self.leaves as u32, &gaps, least)
    }

    fn find_below(&self, node: usize, own: Range<u32>, gaps: &Range<u32>, least: i32) -> Option<u32> {
        let ((added, highest), middle) = (self.nodes[node], own.start.midpoint(own.end));
        if highest <= least || own.end <= gaps.start || gaps.end <= own.start {
            return None;
        } else if node >= self.leaves {
            return Some(own.start);
        }
        self.find_below(2 * node + 1, middle..own.end, gaps, least - added)
            .or_else(|| self.find_below(2 * node, own.start..middle, gaps, least - added))
    }

    /// The highest excess in `gaps`, which is not empty.
    pub fn highest(&self, gaps: Range<u32>) -> i32 {
        self.highest_below(1, 0..self.leaves as u32, &gaps).unwrap_or(0)
    }

    fn highest_below(&self, node: usize, own: Range<u32>, gaps: &Range<u32>) -> Option<i32> {
        let ((added, highest), middle) = (self.nodes[node], own.start.midpoint(own.end));
        if gaps.start <= own.start && own.end <= gaps.end {
            return Some(highest);
        } else if own.end <= gaps.start || gaps.end <= own.start {
            return None;
        }
        let left = self.highest_below(2 * node, own.start..middle, gaps);
        Some(added + left.max(self.highest_below(2 * node + 1, middle..own.end, gaps))?)
    }
}
