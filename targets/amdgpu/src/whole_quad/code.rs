//! A function's instructions in one row, so that analyses can count and compare places.

use std::ops::Range;
use std::sync::Arc;
use tinsel_engine::mir::{BlockId, InstId, Point};
use tinsel_engine::{Context, Flow};

/// The instructions as they were when it was made. Those that are added later have no place.
pub struct Code {
    pub flow: Arc<Flow>,
    pub insts: Vec<InstId>,
    spans: Vec<Range<usize>>,
}

impl Code {
    /// It leaves out what the entry block has before `start`.
    pub fn new(cx: &mut Context, start: Option<Point>) -> Code {
        let (flow, function) = (cx.current_flow(), &*cx.function);
        let mut insts = Vec::with_capacity(function.inst_count() / 2);
        let mut spans = vec![0..0; function.block_count()];
        for &block in &function.layout {
            let first = insts.len();
            let start = start.filter(|&start| function.block_at(start) == block);
            insts.extend(
                function.insts(block).skip_while(|&it| start.is_some_and(|start| start != Point::Before(it))),
            );
            spans[block.index()] = first..insts.len();
        }
        Code { flow, insts, spans }
    }

    /// The places of the instructions of `block`.
    pub fn span(&self, block: BlockId) -> Range<usize> {
        self.spans[block.index()].clone()
    }

    /// The point just before `place`, which may be the end of `block`.
    pub fn point(&self, block: BlockId, place: usize) -> Point {
        if place < self.span(block).end { Point::Before(self.insts[place]) } else { Point::End(block) }
    }
}
