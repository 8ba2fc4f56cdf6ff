//! The walk that the combiner, the legalizer and bank selection share.
//!
//! It goes once through the function, definitions before uses, and settles what a rewrite builds
//! before it moves on. So a rule always sees inputs that are settled already, and no worklist or use
//! list is needed. Where a result is an existing value, that value supersedes it, and each user learns of
//! this when its own turn comes.

use crate::banks::Moved;
use crate::matcher::Match;
use crate::reshape::is_merge;
use crate::{Context, PassResult, Refusal, Stage};
use tinsel_mir::{BlockId, InstId};
use tinsel_tables::{Action, Divergence, Expr, Opcode, OpcodeKind, Reshape, Rule, RuleSetId, Traits, op};

/// How deep rewrites of rewrites may go before the rules are taken to loop.
const MAX_DEPTH: usize = 200;

/// How many instructions a sweep may build: so many, and so many more for each that it found.
const MAX_BUILT: (usize, usize) = (1 << 21, 64);

/// What settling an instruction came to.
enum Outcome<'a> {
    Kept,
    /// Replaced, by this rule if a rule did it.
    Replaced(Option<&'a Rule>),
}

/// One walk through a function.
pub(crate) struct Sweep<'a, 'c> {
    cx: &'c mut Context<'a>,
    /// Whether `combine` rules run.
    combining: bool,
    /// Whether the instructions that bank selection finds may not be legal.
    legalizing: bool,
    /// Instructions from this index on were built in this sweep.
    first_new: usize,
    /// The new instructions that wait for the sweep to come to them.
    waiting: Vec<bool>,
    finished_blocks: Vec<bool>,
    /// Merges and constants that are not legal, but will probably die unread.
    postponed: Vec<InstId>,
    /// The rules whose results are being settled.
    trail: Vec<Option<&'a Rule>>,
    /// Phis with their banks. Their inputs are moved last, when all have been placed.
    mapped_phis: Vec<(InstId, &'a Action)>,
    moved: Vec<Moved>,
}

/// Entry `index` of a side table that grows with the function.
#[inline]
pub(crate) fn entry<T: Clone + Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if table.len() <= index {
        table.resize(2 * index + 1, T::default());
    }
    &mut table[index]
}

impl<'a, 'c> Sweep<'a, 'c> {
    pub fn new(cx: &'c mut Context<'a>, combining: bool) -> Self {
        Sweep {
            combining,
            legalizing: cx.stage == Stage::Legalize,
            first_new: cx.function.inst_count(),
            waiting: Vec::new(),
            finished_blocks: vec![false; cx.function.block_count()],
            postponed: Vec::new(),
            trail: Vec::new(),
            mapped_phis: Vec::new(),
            moved: Vec::new(),
            cx,
        }
    }

    /// Makes bank selection legalize as it goes.
    pub fn legalizing(self) -> Self {
        Sweep { legalizing: true, ..self }
    }

    pub fn run(&mut self) -> PassResult {
        let flow = self.cx.flow.clone();
        for &block in &flow.order {
            self.cx.users_are_ahead = flow.cfg.is_reachable(block);
            self.sweep_block(block)?;
        }
        self.cx.users_are_ahead = false;
        for &block in &flow.order {
            let mut next = self.cx.function[block].first();
            while let Some(phi) =
                next.filter(|&inst| matches!(self.cx.function[inst].opcode(), op::G_PHI | op::PHI))
            {
                self.cx.function.update_inputs(phi);
                next = self.cx.function[phi].next();
            }
        }
        // From the last, so that lowering a user can still leave what it read unread.
        while let Some(inst) = self.postponed.pop() {
            if !self.cx.function[inst].is_erased() {
                self.settle(inst, true)?;
            }
        }
        for (phi, mapping) in std::mem::take(&mut self.mapped_phis) {
            if !self.cx.function[phi].is_erased() {
                self.cx
                    .meet_banks(phi, Some(mapping), &mut self.moved)
                    .or_else(|why| self.cx.fail(Stage::Banks, phi, why))?;
            }
        }
        Ok(())
    }

    fn sweep_block(&mut self, block: BlockId) -> PassResult {
        let mut next = self.cx.function[block].first();
        while let Some(inst) = next {
            let is_phi = self.cx.function[inst].opcode() == op::G_PHI;
            next = self.cx.function[inst].next();
            if inst.index() >= self.first_new
                && !self.waiting.get_mut(inst.index()).is_some_and(std::mem::take)
            {
                continue;
            }
            self.settle(inst, false)?;
            // Only a phi builds anything further on.
            if is_phi {
                let mut anchor = Some(inst);
                while let Some(gone) = anchor.filter(|&inst| self.cx.function[inst].is_erased()) {
                    anchor = self.cx.function[gone].prev();
                }
                next =
                    anchor.map_or(self.cx.function[block].first(), |anchor| self.cx.function[anchor].next());
            }
            while let Some(gone) = next.filter(|&inst| self.cx.function[inst].is_erased()) {
                next = self.cx.function[gone].next();
            }
        }
        self.finished_blocks[block.index()] = true;
        Ok(())
    }

    /// Rewrites `inst`, and then what that builds, until no rule has more to do.
    fn settle(&mut self, inst: InstId, is_overdue: bool) -> PassResult {
        let (cx, is_new) = (&mut *self.cx, inst.index() >= self.first_new);
        let opcode = cx.function[inst].opcode();
        let is_generic = cx.tables[opcode].is_generic();
        // Like llc's, the plain legalizer leaves alone what is not generic.
        if (is_new || cx.stage != Stage::Banks && (is_generic || self.combining)) && cx.is_dead(inst) {
            cx.erase(inst);
            return Ok(());
        }
        cx.function.update_inputs(inst);
        let first = (cx.function.inst_count(), cx.function.reg_count());
        match if is_generic {
            self.step(inst, opcode, is_new, is_overdue)
        } else {
            self.keep_selected(inst, opcode)
        } {
            Ok(Outcome::Kept) => Ok(()),
            Ok(Outcome::Replaced(rule)) => self.settle_built(inst, rule, first),
            Err(reason) => self.cx.fail(self.cx.stage, inst, reason),
        }
    }

    /// Settles what `rule` has built in place of `inst`: the instructions and the registers from `first` on.
    #[inline(never)]
    fn settle_built(&mut self, inst: InstId, rule: Option<&'a Rule>, first: (usize, usize)) -> PassResult {
        let (first_inst, first_reg) = first;
        if first_inst == self.cx.function.inst_count() {
            return Ok(());
        } else if self.trail.len() == MAX_DEPTH {
            return self.cx.fail(self.cx.stage, inst, self.loop_of_rules());
        } else if first_inst - self.first_new > MAX_BUILT.0 + MAX_BUILT.1 * self.first_new {
            let (count, remedy) = (first_inst - self.first_new, "work on such wide values in loops");
            let reason = format!("the function has grown by over {count} instructions: {remedy}");
            return self.cx.fail(self.cx.stage, inst, Refusal::new(reason));
        }

        self.trail.push(rule);
        let built = (first_inst..self.cx.function.inst_count()).map(InstId::new);
        if self.cx.stage == Stage::Banks {
            built.clone().try_for_each(|new| self.infer_uniformity(new, first_reg))?;
        }
        let is_phi = self.cx.function[inst].opcode() == op::G_PHI;
        for new in built {
            let new_inst = &self.cx.function[new];
            // What a phi builds in a block that is still to come waits for its inputs to be settled.
            let waits =
                is_phi && new_inst.opcode() != op::G_PHI && !self.finished_blocks[new_inst.block().index()];
            if waits {
                *entry(&mut self.waiting, new.index()) = true;
            } else if !new_inst.is_erased() {
                self.settle(new, false)?;
            }
        }
        self.trail.pop();
        Ok(())
    }

    /// Applies the first rule that has something to do with `inst`.
    #[inline(always)]
    fn step(
        &mut self,
        inst: InstId,
        opcode: Opcode,
        is_new: bool,
        is_overdue: bool,
    ) -> Result<Outcome<'a>, Refusal> {
        let stage = self.cx.stage;
        if (opcode == op::G_UNMERGE_VALUES || is_merge(opcode)) && self.cancel_pieces(inst)? {
            return Ok(Outcome::Replaced(None));
        }
        if self.combining
            && (is_new || stage != Stage::Banks)
            && let Some(found) = self.cx.find_for(RuleSetId::COMBINE, inst, opcode)?
        {
            return self.act(found, inst);
        }
        if self.legalizing || stage == Stage::Banks && is_new {
            let found = self.cx.find_for(RuleSetId::LEGALIZE, inst, opcode)?;
            let found = found.ok_or_else(|| {
                self.cx.unmatched(RuleSetId::LEGALIZE, inst, "no `legalize` rule covers it")
            })?;
            if !matches!(found.rule.action, Action::Keep) {
                if !is_overdue && stage != Stage::Banks && (is_merge(opcode) || opcode == op::G_CONSTANT) {
                    self.postponed.push(inst);
                    return Ok(Outcome::Kept);
                }
                return self.act(found, inst);
            }
        }
        if stage == Stage::Banks { self.choose_banks(inst, opcode, true) } else { Ok(Outcome::Kept) }
    }

    /// Passes over an instruction that is not generic, unless it is a needless copy.
    #[inline(never)]
    fn keep_selected(&mut self, inst: InstId, opcode: Opcode) -> Result<Outcome<'a>, Refusal> {
        let cx = &mut *self.cx;
        if let Some(source) = cx.copied(inst) {
            cx.build_for(inst);
            if cx.may_supersede(cx.reg_at(inst, 0), source) {
                cx.function.supersede(cx.reg_at(inst, 0), source);
                cx.erase(inst);
                return Ok(Outcome::Replaced(None));
            }
        }
        match (cx.stage, cx.tables[opcode].kind) {
            (Stage::Banks, OpcodeKind::Pseudo) => return self.choose_banks(inst, opcode, false),
            (Stage::Banks, _) => {
                cx.place_target_results(inst);
                cx.meet_banks(inst, None, &mut self.moved)?;
            }
            _ => {}
        }
        Ok(Outcome::Kept)
    }

    /// Removes an unmerge of what was merged, and a merge of what was unmerged.
    #[inline(never)]
    fn cancel_pieces(&mut self, inst: InstId) -> Result<bool, Refusal> {
        let cx = &mut *self.cx;
        if cx.function[inst].opcode() == op::G_UNMERGE_VALUES {
            cx.build_for(inst);
            if cx.is_made_of_parts(cx.reg_at(inst, cx.function[inst].result_count())) {
                return cx.reshape(inst, Reshape::Regroup, None).map(|()| true);
            }
        } else if let Some(whole) = cx.reunited(inst) {
            cx.build_for(inst);
            let value = cx.cast(whole, cx.ty(cx.reg_at(inst, 0)));
            cx.replace_result(inst, 0, value);
            cx.erase(inst);
            return Ok(true);
        }
        Ok(false)
    }

    #[inline(never)]
    fn choose_banks(
        &mut self,
        inst: InstId,
        opcode: Opcode,
        is_needed: bool,
    ) -> Result<Outcome<'a>, Refusal> {
        let is_phi = opcode == op::G_PHI;
        if is_phi {
            self.cx.follow_back_edges(inst)?;
        }
        match self.cx.find_for(RuleSetId::BANKS, inst, opcode)? {
            Some(Match { rule: Rule { action: action @ Action::Map { results, inputs }, .. }, .. }) => {
                // Leaving a uniform load's result in the lanes is an improvement, like any combine.
                if !self.combining && self.cx.traits(inst).contains(Traits::MAY_LOAD) {
                    self.cx.keep_result_uniform(inst);
                }
                if matches!((&results[..], &inputs[..]), (&[bank], &[same]) if bank == same && !is_phi && self.cx.place_wholly(inst, bank))
                {
                    return Ok(Outcome::Kept);
                }
                self.cx.place_results(inst, results);
                match is_phi {
                    true => self.mapped_phis.push((inst, action)),
                    false => self.cx.meet_banks(inst, Some(action), &mut self.moved)?,
                }
                Ok(Outcome::Kept)
            }
            Some(found) => self.act(found, inst),
            None if is_needed => Err(self.cx.unmatched(RuleSetId::BANKS, inst, "no `banks` rule covers it")),
            None => self.cx.meet_banks(inst, None, &mut self.moved).map(|()| Outcome::Kept),
        }
    }

    fn act(&mut self, found: Match<'a>, inst: InstId) -> Result<Outcome<'a>, Refusal> {
        Ok(self.cx.apply(found, inst)?.map_or(Outcome::Kept, |rule| Outcome::Replaced(Some(rule))))
    }

    /// Works out whether the results of the new instruction `inst` are uniform, from register `first` on.
    fn infer_uniformity(&mut self, inst: InstId, first: usize) -> PassResult {
        let cx = &mut *self.cx;
        let opcode = cx.function[inst].opcode();
        let uniform = match cx.tables[opcode].divergence {
            Divergence::Inherited if opcode != op::G_PHI => {
                cx.function
                    .inputs(inst)
                    .iter()
                    .all(|input| input.reg().is_none_or(|reg| cx.function[reg].uniform))
                    && !cx.is_divergence_source(inst).or_else(|reason| cx.fail(cx.stage, inst, reason))?
            }
            divergence => divergence == Divergence::Never,
        };
        for index in 0..cx.function[inst].result_count() {
            if let Some(result) = cx.function.operands(inst)[index].reg().filter(|reg| reg.index() >= first) {
                cx.function[result].uniform = uniform;
            }
        }
        Ok(())
    }

    #[cold]
    fn loop_of_rules(&self) -> Refusal {
        let latest = self.trail[MAX_DEPTH / 2..].iter().flatten();
        let mut names: Vec<String> = latest.map(|rule| self.cx.tables.describe(rule)).collect();
        names.sort();
        names.dedup();
        Refusal::new(format!("these rules undo each other without end: {}", names.join(", ")))
    }
}

impl<'a> Context<'a> {
    /// Does what `found`, the latest match, says to do with `root`.
    /// Gives the rule that replaced it, which for `lower` or a strategy is one of theirs.
    pub fn apply(&mut self, found: Match<'a>, root: InstId) -> Result<Option<&'a Rule>, Refusal> {
        match &found.rule.action {
            Action::Keep | Action::Map { .. } => return Ok(None),
            Action::Refuse(reason) => return Err(Refusal::new(reason.as_str())),
            Action::Rewrite(rewrite) => self.rewrite(found, rewrite)?,
            Action::Reshape(step, argument) => {
                let argument = self.argument_of(found, argument);
                self.unless_refused(())?;
                self.reshape(root, *step, argument)?;
            }
            Action::Apply(set, argument) => {
                self.matches.argument = self.argument_of(found, argument).unwrap_or(0);
                let Some(inner) = self.find(*set, root)? else {
                    let (by, name) = (self.tables.describe(found.rule), &self.tables[*set].name);
                    let reason = format!("{by} says `{name}`, and no such rule matches it");
                    return Err(self.unmatched(*set, root, &reason));
                };
                return self.apply(inner, root);
            }
        }
        Ok(Some(found.rule))
    }

    /// The value of `argument`, which is part of the action of `found`, the latest match.
    pub fn argument_of(&mut self, found: Match<'a>, argument: &Option<Expr>) -> Option<i64> {
        argument.as_ref().map(|expr| self.evaluate(expr, found.frame))
    }

    /// Whether a `divergent` rule matches `inst`.
    pub(crate) fn is_divergence_source(&mut self, inst: InstId) -> Result<bool, Refusal> {
        Ok(self.find(RuleSetId::DIVERGENT, inst)?.is_some())
    }
}
