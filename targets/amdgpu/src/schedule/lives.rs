//! Which registers are live from one block to another.

use super::graph::Pressure;
use tinsel_engine::Context;
use tinsel_engine::mir::{Cycles, Reg};
use tinsel_engine::tables::op;
use tinsel_regalloc::Registers;

#[derive(Clone, Copy, Default)]
pub struct Life {
    /// The place of the last block that it is live out of, plus 1.
    pub leaves: u32,
    /// The stamp of the graph that last mentioned it, and its words there.
    pub stamp: u32,
    pub first: u32,
    pub width: u8,
}

/// Where registers are live, taking each to live in all blocks from its first to its last.
pub struct Lives<'r> {
    pub files: &'r Registers,
    pub regs: Vec<Life>,
    pub live_in: Vec<Pressure>,
}

impl<'r> Lives<'r> {
    pub fn new(cx: &Context, files: &'r Registers, cycles: &Cycles) -> Lives<'r> {
        let (function, count) = (&*cx.function, cycles.order().len());
        let mut lives = Lives {
            files,
            regs: vec![Life::default(); function.reg_count()],
            live_in: vec![[0; 2]; count + 1],
        };
        let mut far = Vec::new();
        for inst in cycles.order().iter().filter(|_| count > 1).flat_map(|&block| function.insts(block)) {
            let (inputs, is_phi) = (function.inputs(inst), function[inst].opcode() == op::PHI);
            for (index, input) in inputs.iter().enumerate() {
                let Some((reg, Some(def))) = input.reg().map(|reg| (reg, function[reg].def())) else {
                    continue;
                };
                let (home, block) = (
                    function[def].block(),
                    inputs
                        .get(index + 1)
                        .and_then(|it| it.block())
                        .filter(|_| is_phi)
                        .unwrap_or(function[inst].block()),
                );
                if home == block && !is_phi || function[def].opcode() == op::IMPLICIT_DEF {
                    continue;
                }
                // What a loop reads from outside lives through all of it.
                let around =
                    cycles.left_between(block, home).last().and_then(|cycle| cycles.blocks(cycle).last());
                let leaves =
                    around.map_or(cycles.place(block) + u32::from(is_phi), |&last| cycles.place(last) + 1);
                let life = &mut lives.regs[reg.index()];
                far.extend((life.leaves == 0).then_some((reg, cycles.place(home))));
                life.leaves = life.leaves.max(leaves);
            }
        }
        for (reg, home) in far {
            let (file, width) = lives.size(cx, reg);
            let end = (lives.regs[reg.index()].leaves as usize + 1).min(count);
            lives.live_in[(home as usize + 1).min(end)][usize::from(file)] += i32::from(width);
            lives.live_in[end][usize::from(file)] -= i32::from(width);
        }
        (1..count).for_each(|place| {
            lives.live_in[place] =
                [0, 1].map(|file| lives.live_in[place][file] + lives.live_in[place - 1][file])
        });
        lives
    }

    /// Whether it is a vector register, and its words.
    #[inline(always)]
    pub fn size(&self, cx: &Context, reg: Reg) -> (bool, u8) {
        let shape = cx.function[reg].class.and_then(|class| self.files.shape(class));
        shape.map_or((false, 0), |shape| (self.files.files[usize::from(shape.file)].per_lane, shape.width))
    }
}
