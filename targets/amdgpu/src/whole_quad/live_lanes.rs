//! The mask of the lanes that are live, and the instructions that read it or take lanes out of it.
//!
//! It is built as one register that each kill writes again. A function in SSA form then gets a new one for each write.

use super::Shader;
use super::code::Code;
use super::needs::{Modes, Needs};
use super::switches::State;
use tinsel_engine::mir::{BlockId, Edge, InstId, Operand, Point, Properties, Reg};
use tinsel_engine::tables::{Traits, op};

impl Shader<'_, '_> {
    /// Copies EXEC at the start, if it will not always be the live lanes. Gives what holds them.
    pub(super) fn save_live_lanes(&mut self, code: &Code, needs: &Needs) -> Operand {
        let is_queried = || code.insts.iter().any(|&inst| self.is(self.rules.live_queries, inst));
        let is_needed = needs.anywhere.contains(Modes::QUADS) && needs.anywhere != Modes::QUADS
            || !(needs.anywhere - Modes::EXACT).is_empty() && is_queried()
            || code.insts.iter().any(|&inst| self.is_kill_or_demote(inst));
        if !is_needed {
            return self.exec();
        }
        let entry = self.cx.function.layout[0];
        self.cx.at = code.point(entry, code.span(entry).start);
        Operand::read(self.define(op::COPY, self.rules.masks.any_class, &[self.exec()]))
    }

    pub(super) fn lower_kills(&mut self, code: &Code, states: &[State], live: Operand) {
        let is_ssa = !self.cx.function.info.properties.contains(Properties::NOT_SSA);
        let mut has_changed = false;
        for (&inst, state) in code.insts.iter().zip(states) {
            if self.is(self.rules.live_queries, inst) {
                self.cx.function.set_opcode(inst, op::COPY);
                self.cx.function.set_operands(inst, &[self.cx.function.operands(inst)[0], live]);
            } else if let Some(live) = live.reg().filter(|_| self.is_kill_or_demote(inst)) {
                self.cx.build_for(inst);
                self.lower_kill(inst, state.plain == Modes::QUADS, live, is_ssa);
                has_changed = true;
            }
        }
        if let Some(live) = live.reg().filter(|_| has_changed && is_ssa) {
            self.rename(code, live);
        }
    }

    fn lower_kill(&mut self, inst: InstId, has_helpers: bool, live: Reg, is_ssa: bool) {
        let (masks, exec, block) = (&self.rules.masks, self.exec(), self.cx.function[inst].block());
        let &[condition, inverted, ..] = self.cx.function.operands(inst) else { return };
        let (is_inverted, is_last) =
            (inverted != Operand::Imm(0), self.cx.traits(inst).contains(Traits::TERMINATOR));
        let ending = match condition {
            Operand::Imm(value) if (value != 0) != is_inverted => {
                if let (true, None, &[Edge { to, .. }]) =
                    (is_last, self.cx.function[inst].next(), &self.cx.function[block].successors[..])
                {
                    self.cx.emit(self.names.S_BRANCH, &[Operand::Block(to)]);
                }
                return self.cx.function.erase(inst);
            }
            Operand::Imm(_) => exec,
            // Outside our own code, an inverted condition has no bits for inactive lanes.
            _ if is_inverted => condition,
            _ => Operand::read(self.define(masks.and_not, masks.any_class, &[exec, condition])),
        };
        self.cx.emit(masks.and_not, &[Operand::write(live), Operand::read(live), ending]);
        // A geometry shader has a message to send at its end.
        if self.cx.ir_function().is_none_or(|it| it.convention != "amdgpu_gs") {
            self.cx.emit(self.names.SI_EARLY_TERMINATE_SCC0, &[]);
        }

        // Outside SSA it ends its block, so that no later pass moves code across it.
        let ends_block = is_last || !is_ssa;
        let [mov, and, and_not] = match ends_block {
            true => [masks.mov_at_end, masks.and_at_end, masks.and_not_at_end],
            false => [masks.mov, masks.and, masks.and_not],
        };
        let narrowing = if has_helpers && self.cx.function[inst].opcode() == self.names.SI_DEMOTE_I1 {
            let quads = self.define(masks.quads, masks.any_class, &[Operand::read(live)]);
            self.set_exec(and, &[exec, Operand::read(quads)])
        } else if let Operand::Imm(_) = condition {
            self.set_exec(mov, &[Operand::Imm(0)])
        } else if has_helpers {
            self.set_exec(if is_inverted { and_not } else { and }, &[exec, condition])
        } else {
            self.set_exec(and, &[exec, Operand::read(live)])
        };
        self.cx.function.erase(inst);
        let next = self.cx.function[narrowing].next();
        if let Some(next) = next.filter(|&next| {
            ends_block && (self.is_kill_or_demote(next) || !self.cx.traits(next).contains(Traits::TERMINATOR))
        }) {
            self.split_before(next);
        }
    }

    /// Moves `first` and what follows it to a block that control falls into.
    pub(super) fn split_before(&mut self, first: InstId) -> BlockId {
        let function = &mut *self.cx.function;
        let old = function[first].block();
        let new = function.split_block(Point::Before(first));
        function[old].successors.push(Edge { to: new, probability: None });
        for edge in function[new].successors.clone() {
            for phi in
                function.insts(edge.to).take_while(|&it| function[it].opcode() == op::PHI).collect::<Vec<_>>()
            {
                if let Some(index) = function.operands(phi).iter().position(|it| it.block() == Some(old)) {
                    function.set_operand(phi, index, Operand::Block(new));
                }
            }
        }
        new
    }

    /// Gives each write of `live` a register of its own, with phis where different ones meet.
    fn rename(&mut self, code: &Code, live: Reg) {
        let (cfg, class) = (&code.flow.cfg, self.rules.masks.any_class);
        let follows_kill = self.blocks_after_writes(live);
        let mut at_exit: Vec<Option<Reg>> = vec![None; self.cx.function.block_count()];
        let mut phis = Vec::new();
        let unreachable = self.cx.function.layout.iter().filter(|&&block| !cfg.is_reachable(block));
        let order: Vec<BlockId> = cfg.order().iter().chain(unreachable).copied().collect();
        for &block in &order {
            let mut incoming = cfg.preds(block).iter().map(|pred| at_exit[pred.index()]);
            let first = incoming.next().flatten();
            let mut current = match first.filter(|_| incoming.all(|it| it == first)) {
                Some(same) => same,
                None if block == order[0] => live,
                None if !follows_kill[block.index()] => at_exit[order[0].index()].unwrap_or(live),
                None => {
                    let phi = self.new_reg(class);
                    phis.push((block, phi));
                    phi
                }
            };
            let mut next = self.cx.function[block].first();
            while let Some(inst) = next {
                // Backwards, so that an instruction reads the old value before it writes the new.
                for index in (0..self.cx.function.operands(inst).len()).rev() {
                    let operand = self.cx.function.operands(inst)[index];
                    if operand.reg() == Some(live) {
                        current = if operand.is_def() { self.new_reg(class) } else { current };
                        self.cx.function.set_reg(inst, index, current);
                    }
                }
                next = self.cx.function[inst].next();
            }
            at_exit[block.index()] = Some(current);
        }

        let function = &mut *self.cx.function;
        for &(block, phi) in &phis {
            let pair = |&pred: &BlockId| {
                [Operand::read(at_exit[pred.index()].unwrap_or(live)), Operand::Block(pred)]
            };
            let operands: Vec<_> =
                std::iter::once(Operand::write(phi)).chain(cfg.preds(block).iter().flat_map(pair)).collect();
            function.insert(
                function[block].first().map_or(Point::End(block), Point::Before),
                op::PHI,
                &operands,
            );
        }
        for &(_, phi) in phis.iter().rev() {
            if let Some(def) = function[phi].def().filter(|_| function[phi].uses() == 0) {
                function.erase(def);
            }
        }
    }

    /// For each block, whether a path leads to it from a write of `live` outside the entry block.
    fn blocks_after_writes(&self, live: Reg) -> Vec<bool> {
        let function = &*self.cx.function;
        let writes =
            |&block: &BlockId| function.insts(block).any(|it| function.results(it) == [Operand::write(live)]);
        let mut open: Vec<BlockId> = function.layout[1..].iter().copied().filter(writes).collect();
        let mut follows = vec![false; function.block_count()];
        while let Some(block) = open.pop() {
            let successors = function[block].successors.iter().map(|edge| edge.to);
            open.extend(successors.filter(|to| !std::mem::replace(&mut follows[to.index()], true)));
        }
        follows
    }
}
