//! The analysis, with the target's `divergent` rules as its sources.

use super::{Uniformity, analyze, analyze_steering, steering};
use crate::{Context, PassResult, Refusal, lane_masks};
use tinsel_mir::{BlockId, Function, InstId};
use tinsel_tables::{RuleSetId, op};

impl Context<'_> {
    /// For each instruction, whether a `divergent` rule matches it.
    pub(super) fn divergence_sources(&mut self) -> PassResult<Vec<bool>> {
        let flow = self.flow.clone();
        let mut is_source = vec![false; self.function.inst_count()];
        for &block in &flow.order {
            let mut next = self.function[block].first();
            while let Some(inst) = next {
                self.note_source(inst, &mut is_source)?;
                next = self.function[inst].next();
            }
        }
        Ok(is_source)
    }

    #[inline(always)]
    fn note_source(&mut self, inst: InstId, is_source: &mut [bool]) -> PassResult {
        if self.engine.matcher(RuleSetId::DIVERGENT, self.function[inst].opcode()).is_some() {
            is_source[inst.index()] =
                self.is_divergence_source(inst).or_else(|why| self.fail(self.stage, inst, why))?;
        }
        Ok(())
    }

    /// Sets `uniform` on each register as bank selection would.
    pub fn find_uniform_values(&mut self) -> PassResult<Uniformity> {
        let (flow, is_source) = (self.flow.clone(), self.divergence_sources()?);
        let is_source = |_: &_, inst: InstId| is_source[inst.index()];
        Ok(analyze(self.function, self.tables, &flow.cfg, &flow.cycles, is_source))
    }

    /// For each block, whether bank selection would find that lanes part at its end, if what `is_assumed` to differ
    /// between lanes did too. It leaves no register marked as `uniform`.
    pub fn find_divergent_branches(
        &mut self,
        is_assumed: impl Fn(&Function, InstId) -> bool,
    ) -> PassResult<Vec<bool>> {
        let (flow, steering) = (self.flow.clone(), steering(self.function, self.tables));
        let mut is_source = vec![false; self.function.inst_count()];
        steering.iter().try_for_each(|&inst| self.note_source(inst, &mut is_source))?;
        let is_source = |function: &_, inst: InstId| is_source[inst.index()] || is_assumed(function, inst);
        let found =
            analyze_steering(self.function, self.tables, (&flow.cfg, &flow.cycles), &steering, is_source);
        self.function.regs_mut().iter_mut().for_each(|info| info.uniform = false);
        Ok((0..self.function.block_count())
            .map(|block| found.has_divergent_branch(BlockId::new(block)))
            .collect())
    }

    /// Finds the uniform values, and makes booleans and loop exits right for a wave.
    pub(crate) fn analyze_uniformity(&mut self) -> PassResult {
        let (flow, found) = (self.flow.clone(), self.find_uniform_values()?);
        let splits_wave = |&block: &BlockId| {
            let mut last = self.function.insts_reversed(block).take(2);
            last.find(|&inst| self.function[inst].opcode() == op::G_BRCOND)
                .filter(|_| found.has_divergent_branch(block))
        };
        if let Some(branch) = flow.order.iter().find_map(splits_wave) {
            let reason = "lanes may go different ways here, so control flow must be structurized first";
            return self.fail(self.stage, branch, Refusal::new(reason));
        }
        lane_masks::lower(self.function, self.tables, &flow.cfg, &flow.cycles, &found);
        Ok(())
    }
}
