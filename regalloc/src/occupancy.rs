//! Which registers of a file are taken when. Each page of 64 registers has a word for each gap, and two for each stretch of gaps.

use crate::Mask;
use std::ops::Range;

/// How many gaps a stretch has.
const STRETCH: usize = 32;

#[derive(Clone, Copy, Default)]
struct Stretch {
    /// Taken in all of its gaps, whose own words need not say so.
    throughout: u64,
    /// Taken in some of them.
    somewhere: u64,
}

/// It is empty until one of its registers is taken.
#[derive(Default)]
struct Page {
    gaps: Vec<u64>,
    stretches: Vec<Stretch>,
}

pub struct Occupancy {
    gaps: usize,
    pages: [Page; Mask::PAGES],
}

impl Occupancy {
    pub fn new(gaps: u32) -> Occupancy {
        Occupancy { gaps: gaps as usize, pages: Default::default() }
    }

    /// Marks `registers` as taken in `range`, which is not empty.
    pub fn take(&mut self, range: Range<u32>, registers: Mask) {
        for page in (0..Mask::PAGES).filter(|&page| registers.page(page) != 0) {
            self.take_in(page, range.clone(), registers.page(page));
        }
    }

    /// The registers that are taken anywhere in `range`, which is not empty.
    #[inline]
    pub fn taken(&self, range: Range<u32>) -> Mask {
        Mask::of_pages(|page| self.taken_in(page, range.clone()))
    }

    /// Does what [`Occupancy::take`] does, for the registers of one page.
    #[inline(always)]
    pub fn take_in(&mut self, page: usize, range: Range<u32>, registers: u64) {
        let (page, start, end) = (&mut self.pages[page], range.start as usize, range.end as usize);
        if page.gaps.is_empty() {
            page.open(self.gaps);
        }
        let (first, last) = (start / STRETCH, (end - 1) / STRETCH);
        page.stretches[first].somewhere |= registers;
        page.stretches[last].somewhere |= registers;
        let mark = |gaps: &mut [u64]| gaps.iter_mut().for_each(|gap| *gap |= registers);
        if last <= first + 1 {
            return mark(&mut page.gaps[start..end]);
        }
        mark(&mut page.gaps[start..(first + 1) * STRETCH]);
        mark(&mut page.gaps[last * STRETCH..end]);
        for stretch in &mut page.stretches[first + 1..last] {
            stretch.throughout |= registers;
            stretch.somewhere |= registers;
        }
    }

    /// Does what [`Occupancy::taken`] does, for the registers of one page.
    #[inline(always)]
    pub fn taken_in(&self, page: usize, range: Range<u32>) -> u64 {
        let (page, start, end) = (&self.pages[page], range.start as usize, range.end as usize);
        let (first, last) = (start / STRETCH, (end - 1) / STRETCH);
        let Some(ends) = page.stretches.get(last).map(|it| it.throughout | page.stretches[first].throughout)
        else {
            return 0;
        };
        let any = |gaps: &[u64]| gaps.iter().fold(ends, |all, gap| all | gap);
        if last <= first + 1 {
            return any(&page.gaps[start..end]);
        }
        let sides = any(&page.gaps[start..(first + 1) * STRETCH]) | any(&page.gaps[last * STRETCH..end]);
        page.stretches[first + 1..last].iter().fold(sides, |all, stretch| all | stretch.somewhere)
    }
}

impl Page {
    #[cold]
    fn open(&mut self, gaps: usize) {
        (self.gaps, self.stretches) = (vec![0; gaps], vec![Stretch::default(); gaps.div_ceil(STRETCH)]);
    }
}
