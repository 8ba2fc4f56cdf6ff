//! The stages from generic MIR to selected MIR.

use crate::sweep::Sweep;
use crate::{Context, PassResult};
use tinsel_mir::{InstId, Properties};
use tinsel_tables::OpcodeKind;

/// A stage of instruction selection, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Simplifies generic instructions.
    Combine,
    /// Leaves only instructions that are legal.
    Legalize,
    /// Finds uniform values, and puts registers in banks.
    Banks,
    /// Replaces generic instructions with the target's.
    Select,
}

impl Stage {
    /// Every stage, in order.
    pub const ALL: [Stage; 4] = [Stage::Combine, Stage::Legalize, Stage::Banks, Stage::Select];

    /// Its name in `-run-pass` and the like.
    pub fn name(self) -> &'static str {
        ["combiner", "legalizer", "regbankselect", "instruction-select"][self as usize]
    }

    pub(crate) fn verb(self) -> &'static str {
        ["combine", "legalize", "choose banks for", "select"][self as usize]
    }

    /// The stage that must come before it.
    pub fn follows(self) -> Option<Stage> {
        [None, None, Some(Stage::Legalize), Some(Stage::Banks)][self as usize]
    }

    /// What a function has after this stage.
    pub fn gives(self) -> Properties {
        [Properties::empty(), Properties::LEGALIZED, Properties::BANKS_SELECTED, Properties::SELECTED]
            [self as usize]
    }
}

/// Who built the instructions of selected code. `COPY`, `PHI` and their like do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Authorship {
    /// Built by rules.
    pub by_rules: usize,
    /// Built by hooks and other Rust code.
    pub by_rust: usize,
}

impl std::ops::AddAssign for Authorship {
    fn add_assign(&mut self, more: Authorship) {
        self.by_rules += more.by_rules;
        self.by_rust += more.by_rust;
    }
}

impl Context<'_> {
    /// Runs `stage`. With `combining`, the legalizer does the combiner's work too, and what bank
    /// selection builds is combined.
    pub fn run(&mut self, stage: Stage, combining: bool) -> PassResult {
        self.enter(stage);
        // Another compiler may have run the stages before this one.
        let is_first = !std::mem::replace(&mut self.has_started, true);
        if is_first {
            self.type_unread_carries();
            self.separate_bfloats()?;
        }
        match stage {
            Stage::Combine => Sweep::new(self, true).run()?,
            Stage::Legalize => Sweep::new(self, combining).run()?,
            Stage::Banks => self.select_banks(combining, is_first)?,
            Stage::Select => {
                if is_first {
                    self.adopt_banks()?;
                }
                self.select()?
            }
        }
        // A live-in that nothing copies has neither a type nor a class to write.
        let mut live_ins = std::mem::take(&mut self.function.info.live_ins);
        live_ins
            .iter_mut()
            .for_each(|(_, copy)| *copy = copy.filter(|&reg| self.function[reg].def().is_some()));
        self.function.info.live_ins = live_ins;
        self.function.info.properties |= stage.gives();
        Ok(())
    }

    /// Takes generic code all the way through the selector.
    pub fn run_all(&mut self) -> PassResult {
        Stage::ALL[1..].iter().copied().try_for_each(|stage| self.run(stage, true))
    }

    /// Makes rules and hooks build as they do in `stage`.
    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.known.clear();
        self.constants.clear();
        self.unmerged.clear();
    }

    /// After the selector: who built the target instructions that the function did not come with.
    pub fn authorship(&self) -> Authorship {
        let is_selected = |opcode: tinsel_tables::Opcode| self.tables[opcode].kind == OpcodeKind::Target;
        let left =
            |listed: &[InstId]| listed.iter().filter(|&&inst| !self.function[inst].is_erased()).count();
        let built = self.function.count_of(is_selected) - left(&self.came_selected);
        Authorship { by_rules: built - left(&self.by_rust), by_rust: left(&self.by_rust) }
    }
}
