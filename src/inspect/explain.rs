//! Follows one line of the input through the stages.

use super::{Observed, WrittenRule, pattern_kind};
use crate::compile::compile_file;
use crate::{Error, OnFailure, Options, Stage};
use std::fmt;
use std::sync::Mutex;
use tinsel_engine::mir::{self, MirFile};
use tinsel_engine::tables::{RuleSetId, Tables, Wording};
use tinsel_engine::{Context, Decision, Failure, Focus, Target};

/// What became of the instruction on one line.
#[derive(Debug)]
pub struct Explanation {
    /// The line, from 1.
    pub line: u32,
    /// The function that it is in.
    pub function: String,
    /// The stages that ran while anything of it was left.
    pub stages: Vec<StageReport>,
    /// Why its function was not compiled. That may be for another line.
    pub failure: Option<Box<Failure>>,
}

/// What one stage did with the instructions that come from the line.
#[derive(Debug)]
pub struct StageReport {
    /// The stage.
    pub stage: Stage,
    /// Each search for a rule, in order.
    pub choices: Vec<Choice>,
    /// Those instructions afterwards, as MIR.
    pub left: Vec<String>,
}

/// One search for a rule.
#[derive(Debug)]
pub struct Choice {
    /// The instruction, as MIR.
    pub instruction: String,
    /// Its line. If that is another line, the rule looked through an instruction of ours.
    pub line: u32,
    /// The keyword or strategy of the rules that were tried.
    pub kind: String,
    /// The rule that matched, and what it does.
    pub rule: Option<(WrittenRule, String)>,
    /// The arms of operand patterns that it used.
    pub arms: Vec<WrittenRule>,
    /// The nearest of the rules that would have gone first, each with its first test that failed.
    pub misses: Vec<(WrittenRule, String)>,
}

/// Compiles `input`, and tells which rules the instruction on `focus.line`, and all built from it, met.
pub fn explain(
    target: &dyn Target,
    input: &str,
    options: &Options,
    focus: Focus,
) -> Result<Explanation, Error> {
    let (tables, line) = (target.engine().tables(), focus.line);
    let function = function_at(tables, input, line)?;
    let stages = Mutex::new(Vec::<StageReport>::new());
    let listener = |stage, cx: &Context<'_>, seen: &[Decision<'_>]| {
        let mut stages = stages.lock().expect("no listener panics");
        if cx.function.info.name != function || stages.last().is_some_and(|last| last.left.is_empty()) {
            return;
        }
        let ours = cx.function.all_insts().filter(|&inst| cx.function[inst].source.line == line);
        let left = ours.map(|inst| mir::display_inst(cx.function, tables, inst).to_string()).collect();
        let choices = seen.iter().filter_map(|decision| choice(tables, decision)).collect();
        stages.push(StageReport { stage, choices, left });
    };
    let options = Options { on_failure: OnFailure::Mark, ..options.clone() };
    let output = compile_file(&Observed::new(target, &options, Some(focus), &listener)?, input, &options)?;
    let failure = output.failures.into_iter().find_map(|error| match error {
        Error::Unsupported(failure) if failure.function == function => Some(failure),
        _ => None,
    });
    Ok(Explanation { line, stages: stages.into_inner().expect("no listener panics"), function, failure })
}

/// The name of the function that has an instruction on `line`.
fn function_at(tables: &Tables, input: &str, line: u32) -> Result<String, Error> {
    let (file, mut function) = (MirFile::split(input)?, mir::Function::default());
    for document in &file.documents {
        document.read(tables, file.module.as_ref(), &mut function)?;
        if function.all_insts().any(|inst| function[inst].source.line == line) {
            return Ok(function.info.name);
        }
    }
    Err(Error::NoInstruction(line))
}

fn choice(tables: &Tables, decision: &Decision) -> Option<Choice> {
    let (detail, kind) = (decision.detail.as_ref()?, &tables[decision.set].name);
    let written = |rule| WrittenRule::new(tables, kind, rule);
    let with_action = |rule| match decision.set {
        RuleSetId::DIVERGENT => (written(rule), "its results differ between lanes".into()),
        _ => (written(rule), Wording::of_rule(tables, Some(decision.opcode), rule).action(&rule.action)),
    };
    let arm = |&(pattern, arm): &(tinsel_engine::tables::PatternId, _)| {
        WrittenRule::new(tables, &pattern_kind(&tables[pattern].name), arm)
    };
    Some(Choice {
        instruction: detail.instruction.clone(),
        line: detail.line,
        kind: kind.clone(),
        rule: decision.rule.map(with_action),
        arms: decision.arms.iter().map(arm).collect(),
        misses: detail.misses.iter().map(|miss| (written(miss.rule), miss.reason.clone())).collect(),
    })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "line {} in function `{}`", self.line, self.function)?;
        for StageReport { stage, choices, left } in &self.stages {
            writeln!(f, "\n{}", stage.name())?;
            let mut previous = None;
            for Choice { instruction, line, kind, rule, arms, misses } in choices {
                match previous.replace(instruction) {
                    Some(same) if same == instruction => {}
                    _ if *line == self.line => writeln!(f, "  {instruction}")?,
                    _ => writeln!(f, "  as part of line {line}: {instruction}")?,
                }
                match rule {
                    Some((rule, action)) => writeln!(f, "    {kind}: {rule} => {action}")?,
                    None => writeln!(f, "    {kind}: no rule matches")?,
                }
                arms.iter().try_for_each(|arm| writeln!(f, "      with {}: {arm}", arm.kind))?;
                misses.iter().try_for_each(|(rule, why)| writeln!(f, "      near miss: {rule}: {why}"))?;
            }
            match &self.failure {
                Some(failure) if failure.stage == Some(*stage) => {}
                _ if left.is_empty() => writeln!(f, "  leaves nothing")?,
                _ => writeln!(f, "  leaves\n    {}", left.join("\n    "))?,
            }
        }
        match &self.failure {
            Some(failure) => writeln!(f, "\nstopped at line {}: {failure}", failure.line),
            None if self.stages.is_empty() => writeln!(f, "\nno stage has anything to do with the function"),
            None => Ok(()),
        }
    }
}
