//! Puts in the instructions that change modes.
//!
//! Between the last instruction that needs the old mode and the first that needs the new one, a switch may stand
//! anywhere. It goes where the fewest lanes run, unless SCC is live there and not elsewhere.

use super::Shader;
use super::code::Code;
use super::needs::{Modes, Needs};
use std::ops::RangeInclusive;
use tinsel_engine::mir::{BlockId, InstId, Operand, Reg, RegFlags};
use tinsel_engine::tables::{Traits, op};

/// How EXEC is set at some point.
#[derive(Clone, Copy)]
pub struct State {
    /// `EXACT` or `QUADS`.
    pub plain: Modes,
    /// The strict region within that, with the register that holds the lanes from before it.
    pub strict: Option<(Modes, Reg)>,
}

impl State {
    fn mode(self) -> Modes {
        self.strict.map_or(self.plain, |strict| strict.0)
    }
}

/// One block on its way.
struct Walk<'w> {
    code: &'w Code,
    block: BlockId,
    is_entry: bool,
    live: Operand,
    state: State,
    /// The lanes to come back to from an exact stretch.
    saved_quads: Option<Reg>,
    /// For each point of the block, once a switch has asked.
    flag_is_live: Vec<bool>,
}

impl Shader<'_, '_> {
    /// Gives the state in which each instruction runs, by place.
    pub(super) fn switch_modes(&mut self, code: &Code, needs: &Needs, live: Operand) -> Vec<State> {
        let mut states = Vec::with_capacity(code.insts.len());
        for position in 0..self.cx.function.layout.len() {
            let (block, is_entry) = (self.cx.function.layout[position], position == 0);
            let has_quads = !is_entry && needs.blocks[block.index()].entry.contains(Modes::QUADS);
            let state = State { plain: if has_quads { Modes::QUADS } else { Modes::EXACT }, strict: None };
            let mut walk =
                Walk { code, block, is_entry, live, state, saved_quads: None, flag_is_live: Vec::new() };
            if is_entry && needs.anywhere == Modes::QUADS {
                self.switch(&mut walk, code.span(block).start, Modes::QUADS, false);
            }
            self.walk_block(&mut walk, needs, &mut states);
        }
        states
    }

    fn walk_block(&mut self, walk: &mut Walk, needs: &Needs, states: &mut Vec<State>) {
        let (code, of_block) = (walk.code, needs.blocks[walk.block.index()]);
        let span = code.span(walk.block);
        let at_exit = match of_block.exit {
            exit if exit.contains(Modes::QUADS) => Modes::QUADS,
            Modes::EXACT => Modes::EXACT,
            _ => Modes::PLAIN,
        };
        let is_phi = |&place: &usize| self.cx.function[code.insts[place]].opcode() == op::PHI;
        let first = span.clone().find(|place| !is_phi(place)).unwrap_or(span.end);
        // The earliest places for a switch between the plain modes, and for any other.
        let (mut plain_from, mut strict_from) = (first, first);
        for place in first..=span.end {
            let allowed = if place == span.end { at_exit } else { self.allowed(code, needs, place, at_exit) };
            if !allowed.contains(walk.state.mode()) {
                let to = if allowed.contains(walk.state.plain) { walk.state.plain } else { allowed };
                let comes_back = place < of_block.quads_until || at_exit == Modes::QUADS;
                let from =
                    if (walk.state.mode() | to).intersects(Modes::STRICT) { strict_from } else { plain_from };
                let at = self.choose_place(walk, from..=place, to, allowed == Modes::QUADS, comes_back);
                states.resize(at, walk.state);
                self.switch(walk, at, to, comes_back);
            }
            if allowed != Modes::all() {
                strict_from = place + 1;
            }
            if !allowed.contains(Modes::PLAIN) {
                plain_from = place + 1;
            }
        }
        states.resize(span.end, walk.state);
    }

    /// The modes in which the instruction at `place` may run.
    fn allowed(&self, code: &Code, needs: &Needs, place: usize, at_exit: Modes) -> Modes {
        let (inst, need) = (code.insts[place], needs.insts[place]);
        let fills = self.cx.function[inst].opcode() == self.names.V_SET_INACTIVE_B32
            && need.asked.intersects(Modes::STRICT)
            && self.fills_inactive(inst);
        let wanted = (need.asked - need.barred) | need.own;
        if self.cx.traits(inst).contains(Traits::TERMINATOR) {
            if at_exit == Modes::PLAIN { at_exit - need.barred } else { at_exit }
        } else if self.is_indifferent(inst) {
            Modes::all()
        } else if fills || wanted.contains(Modes::STRICT_WAVE) {
            Modes::STRICT_WAVE
        } else if wanted.contains(Modes::STRICT_QUADS) {
            Modes::STRICT_QUADS
        } else if wanted.contains(Modes::QUADS) {
            Modes::QUADS
        } else {
            Modes::PLAIN - need.barred
        }
    }

    fn is_indifferent(&self, inst: InstId) -> bool {
        let (opcode, operands) = (self.cx.function[inst].opcode(), self.cx.function.operands(inst));
        if self.is(self.rules.live_queries, inst) {
            return true;
        }
        let is_scalar = match opcode {
            op::COPY => !self.is_per_lane(operands[0]),
            _ => self.is(self.rules.indifferent, inst),
        };
        is_scalar && !operands.iter().any(|&operand| self.is_exec(operand))
    }

    /// Where within `window` to switch `to` a mode.
    fn choose_place(
        &self,
        walk: &mut Walk,
        window: RangeInclusive<usize>,
        to: Modes,
        mut is_late: bool,
        comes_back: bool,
    ) -> usize {
        let (code, (mut first, mut last)) = (walk.code, window.into_inner());
        let needs_a_lane = |&place: &usize| self.is(self.rules.need_a_lane, code.insts[place]);
        match (walk.state.mode(), to) {
            // An exact stretch within a branch may have no lane at all.
            (Modes::QUADS, Modes::EXACT) if comes_back => {
                if let Some(place) = (first..last).rfind(needs_a_lane) {
                    (first, is_late) = (place + 1, true);
                }
            }
            (Modes::EXACT, Modes::QUADS) => {
                if let Some(place) = (first..last).find(needs_a_lane) {
                    (last, is_late) = (place, false);
                }
            }
            // Nothing that follows was computed for the helpers, so it must not see them.
            (Modes::QUADS, Modes::EXACT) => {
                let sees_lanes = |place: &usize| {
                    let operands = self.cx.function.operands(code.insts[*place]);
                    let is_named =
                        |it: &Operand| !it.flags().contains(RegFlags::IMPLICIT) && self.is_exec(*it);
                    needs_a_lane(place)
                        || self.changes_exec(code.insts[*place])
                        || operands.iter().any(is_named)
                };
                last = (first..last).find(sees_lanes).unwrap_or(last);
            }
            _ => {}
        }
        let must_keep_flag = spoils_flag(walk, to);
        let mut is_free = |&place: &usize| !must_keep_flag || !self.flag_is_live(walk, place);
        match is_late {
            true => (first..=last).rfind(&mut is_free).unwrap_or(last),
            false => (first..=last).find(&mut is_free).unwrap_or(first),
        }
    }

    fn flag_is_live(&self, walk: &mut Walk, place: usize) -> bool {
        let (function, span) = (&*self.cx.function, walk.code.span(walk.block));
        if walk.flag_is_live.is_empty() {
            let mut live_ins =
                function[walk.block].successors.iter().flat_map(|edge| &function[edge.to].live_ins);
            let mut is_live = live_ins.any(|live_in| live_in.0 == self.rules.flag);
            walk.flag_is_live.push(is_live);
            for &inst in walk.code.insts[span.clone()].iter().rev() {
                let is_flag =
                    |it: &&Operand| matches!(it, Operand::Phys { reg, .. } if *reg == self.rules.flag);
                let uses = || function.operands(inst).iter().filter(is_flag);
                is_live = uses().any(|it| !it.flags().intersects(RegFlags::DEF | RegFlags::UNDEF))
                    || is_live && !uses().any(|it| it.is_def());
                walk.flag_is_live.push(is_live);
            }
        }
        walk.flag_is_live[span.end - place]
    }

    /// Builds the switch `to` a mode just before `place`.
    fn switch(&mut self, walk: &mut Walk, place: usize, to: Modes, comes_back: bool) {
        let (rules, names, masks) = (self.rules, self.names, &self.rules.masks);
        self.cx.at = walk.code.point(walk.block, place);
        let kept_flag = (spoils_flag(walk, to) && self.flag_is_live(walk, place)).then(|| {
            self.define(op::COPY, rules.flag_class, &[Operand::physical(rules.flag, RegFlags::empty())])
        });

        if let Some((mode, saved)) = walk.state.strict.take() {
            let exit = if mode == Modes::STRICT_WAVE { names.EXIT_STRICT_WWM } else { names.EXIT_STRICT_WQM };
            self.set_exec(exit, &[Operand::read(saved)]);
        }
        if to.intersects(Modes::STRICT) {
            let enter =
                if to == Modes::STRICT_WAVE { names.ENTER_STRICT_WWM } else { names.ENTER_STRICT_WQM };
            walk.state.strict = Some((to, self.define(enter, masks.any_class, &[Operand::Imm(-1)])));
        } else if std::mem::replace(&mut walk.state.plain, to) != to {
            // In the entry block no branch has parted a quad yet, so its helpers can be found again.
            match (to, walk.saved_quads.take()) {
                (Modes::QUADS, Some(saved)) => _ = self.set_exec(op::COPY, &[Operand::read(saved)]),
                (Modes::QUADS, None) => _ = self.set_exec(masks.quads, &[self.exec()]),
                _ if comes_back && !walk.is_entry => {
                    walk.saved_quads = Some(self.define(masks.narrow, masks.any_class, &[walk.live]));
                }
                _ => _ = self.set_exec(masks.and, &[self.exec(), walk.live]),
            }
        }

        if let Some(kept) = kept_flag {
            self.cx.emit(op::COPY, &[Operand::physical(rules.flag, RegFlags::DEF), Operand::read(kept)]);
        }
    }
}

/// Whether a switch `to` a mode writes SCC. One that only puts a saved mask back does not.
fn spoils_flag(walk: &Walk, to: Modes) -> bool {
    to != walk.state.plain && !(to == Modes::QUADS && walk.saved_quads.is_some())
}
