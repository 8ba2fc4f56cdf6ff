//! Which registers of a file are taken when: a tree over the gaps between instructions, with a mask in each node.

use crate::Mask;
use std::ops::Range;

/// The logarithm of how many children a node has.
const FAN: usize = 3;

#[derive(Clone, Copy, Default)]
struct Summary {
    /// Taken in all of the node's gaps.
    throughout: Mask,
    /// Taken in some of them.
    somewhere: Mask,
}

#[derive(Clone, Default)]
pub struct Occupancy {
    gaps: Vec<Mask>,
    levels: Vec<Vec<Summary>>,
}

/// Calls `visit` with the fewest runs of nodes that make up `range`, each with its height. Gaps have height 0.
#[inline(always)]
fn cover(range: Range<u32>, mut visit: impl FnMut(usize, Range<usize>)) {
    let (mut start, mut end, mut height) = (range.start as usize, range.end as usize, 0);
    loop {
        let (first, last) = (start.div_ceil(1 << FAN), end >> FAN);
        if first >= last {
            return visit(height, start..end);
        }
        visit(height, start..first << FAN);
        visit(height, last << FAN..end);
        (start, end, height) = (first, last, height + 1);
    }
}

impl Occupancy {
    pub fn new(gaps: u32) -> Occupancy {
        let sizes = (1..).map(|height| gaps as usize >> (FAN * height)).take_while(|&size| size > 0);
        let levels = sizes.map(|size| vec![Summary::default(); size + 1]).collect();
        Occupancy { gaps: vec![Mask::NONE; gaps as usize], levels }
    }

    /// Marks `registers` as taken in `range`, which is not empty.
    #[inline]
    pub fn take(&mut self, range: Range<u32>, registers: Mask) {
        let (mut first, mut last) = (range.start as usize, range.end as usize - 1);
        cover(range, |height, run| match height.checked_sub(1) {
            None => self.gaps[run].iter_mut().for_each(|gap| *gap |= registers),
            Some(level) => self.levels[level][run].iter_mut().for_each(|node| {
                node.throughout |= registers;
                node.somewhere |= registers;
            }),
        });
        for level in &mut self.levels {
            (first, last) = (first >> FAN, last >> FAN);
            level[first].somewhere |= registers;
            level[last].somewhere |= registers;
        }
    }

    /// The registers that are taken anywhere in `range`, which is not empty.
    #[inline]
    pub fn taken(&self, range: Range<u32>) -> Mask {
        let (mut first, mut last, mut taken) = (range.start as usize, range.end as usize - 1, Mask::NONE);
        cover(range, |height, run| match height.checked_sub(1) {
            None => self.gaps[run].iter().for_each(|gap| taken |= *gap),
            Some(level) => self.levels[level][run].iter().for_each(|node| taken |= node.somewhere),
        });
        for level in &self.levels {
            (first, last) = (first >> FAN, last >> FAN);
            taken |= level[first].throughout | level[last].throughout;
        }
        taken
    }
}
