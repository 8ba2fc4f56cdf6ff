//! Which registers of a file are taken when: a tree over the gaps between instructions, with a mask in each node.

use crate::Mask;
use std::ops::Range;

/// The logarithm of how many children a node has.
const FAN: usize = 4;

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

/// The whole nodes of the level above that lie within `range`, and what is left on each side.
#[inline(always)]
fn split(range: Range<usize>) -> (Range<usize>, [Range<usize>; 2]) {
    let above = range.start.div_ceil(1 << FAN)..range.end >> FAN;
    if above.is_empty() {
        (above, [range, 0..0])
    } else {
        (above.clone(), [range.start..above.start << FAN, above.end << FAN..range.end])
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
        let (mut whole, [before, after]) = split(first..last + 1);
        self.gaps[before].iter_mut().for_each(|gap| *gap |= registers);
        self.gaps[after].iter_mut().for_each(|gap| *gap |= registers);
        for level in &mut self.levels {
            (first, last) = (first >> FAN, last >> FAN);
            level[first].somewhere |= registers;
            level[last].somewhere |= registers;
            if !whole.is_empty() {
                let sides;
                (whole, sides) = split(whole);
                for side in sides {
                    for node in &mut level[side] {
                        node.throughout |= registers;
                        node.somewhere |= registers;
                    }
                }
            }
        }
    }

    /// The registers that are taken anywhere in `range`, which is not empty.
    #[inline]
    pub fn taken(&self, range: Range<u32>) -> Mask {
        let (mut first, mut last, mut taken) = (range.start as usize, range.end as usize - 1, Mask::NONE);
        let (mut whole, [before, after]) = split(first..last + 1);
        self.gaps[before].iter().for_each(|gap| taken |= *gap);
        self.gaps[after].iter().for_each(|gap| taken |= *gap);
        for level in &self.levels {
            (first, last) = (first >> FAN, last >> FAN);
            taken |= level[first].throughout | level[last].throughout;
            if !whole.is_empty() {
                let sides;
                (whole, sides) = split(whole);
                sides
                    .into_iter()
                    .for_each(|side| level[side].iter().for_each(|node| taken |= node.somewhere));
            }
        }
        taken
    }
}
