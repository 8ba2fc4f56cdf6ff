//! The stages from generic MIR to selected MIR.

use crate::sweep::Sweep;
use crate::{Context, PassResult, Refusal};
use tinsel_mir::{Properties, Reg};
use tinsel_tables::{Element, OpcodeKind, Traits};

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
        // A target may have built instructions before the legalizer. A later stage looks only if it is the first.
        if matches!(stage, Stage::Combine | Stage::Legalize) || self.function.inst_count() == self.input_count
        {
            self.separate_bfloats()?;
        }
        match stage {
            Stage::Combine => Sweep::new(self, true).run()?,
            Stage::Legalize => Sweep::new(self, combining).run()?,
            Stage::Banks => self.select_banks(combining)?,
            Stage::Select => self.select()?,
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

    /// Rules see `bf16` as `s16`, so they would take it for a half. Its conversions to and from a float
    /// get opcodes of their own, and any other arithmetic is refused.
    fn separate_bfloats(&mut self) -> PassResult {
        let is_bfloat = |cx: &Self, reg: Reg| cx.function[reg].ty.kind() == Element::BFloat;
        if !(0..self.function.reg_count() as u32).any(|reg| is_bfloat(self, Reg(reg))) {
            return Ok(());
        }
        for inst in self.function.all_insts().collect::<Vec<_>>() {
            let mut regs = self.function.operands(inst).iter().filter_map(|operand| operand.reg());
            if !self.traits(inst).contains(Traits::FLOAT) || !regs.any(|reg| is_bfloat(self, reg)) {
                continue;
            }
            let own = match self.tables[self.function[inst].opcode].name.as_str() {
                "G_FPTRUNC" => self.tables.opcode_named("G_BFLOAT_TRUNC"),
                "G_FPEXT" => self.tables.opcode_named("G_BFLOAT_EXT"),
                _ => None,
            };
            let Some(own) = own else {
                return self.fail(self.stage, inst, Refusal::new("arithmetic on bf16 is not supported"));
            };
            (self.function[inst].opcode, self.function[inst].flags) = (own, Default::default());
        }
        Ok(())
    }

    /// Who built the target instructions that the function did not come with.
    pub fn authorship(&self) -> Authorship {
        let built = self.function.all_insts().filter(|inst| inst.index() >= self.input_count);
        let all =
            built.filter(|&inst| self.tables[self.function[inst].opcode].kind == OpcodeKind::Target).count();
        let by_rust = self.by_rust.iter().filter(|&&inst| !self.function[inst].is_erased()).count();
        Authorship { by_rules: all - by_rust, by_rust }
    }
}
