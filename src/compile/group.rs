//! Takes a group of functions through the passes. Each pass runs on all of them before the next starts.
//!
//! All passes together do not fit the processor's caches and branch predictors. A small function that went through them
//! alone would find each one cold, and take a sixth longer.

use super::{Output, timed};
use crate::input::Piece;
use crate::passes::{Plan, Step};
use crate::{Error, OnFailure, Options, Stage, Statistics};
use std::ops::Range;
use std::time::Duration;
use tinsel_engine::mir::{self, Function, Properties, Rigour, WriteOptions};
use tinsel_engine::tables::Subtarget;
use tinsel_engine::{Context, Emitter, Order, Target, Translator};

/// The most input in a group of several functions, in bytes. More would cost memory, and save little time.
const GROUP_SIZE: usize = 1 << 17;
/// What a function counts for besides its text.
const FUNCTION_SIZE: usize = 1 << 9;

/// The bytes of input for each instruction that the passes build, at most, and the most that room is made for at first.
const BYTES_FOR_INSTRUCTION: usize = 20;
const MOST_RESERVED: usize = 1 << 20;

/// What the functions of a file are compiled with.
pub struct Job<'a> {
    pub target: &'a dyn Target,
    pub order: Order<'a>,
    pub pieces: &'a [Piece<'a>],
    pub translator: Option<&'a dyn Translator>,
    /// What takes the functions, unless MIR is written.
    pub emitter: Option<&'a dyn Emitter>,
    pub options: &'a Options,
    pub plan: &'a Plan,
}

/// How far a function of the group has come.
struct Member {
    /// Its place in the file.
    index: usize,
    /// The properties that it came with.
    done: Properties,
    trace: String,
    outcome: Result<(), Error>,
}

impl Member {
    /// Does `work`, unless something has failed.
    fn attempt(&mut self, work: impl FnOnce(&mut Member) -> Result<(), Error>) {
        if self.outcome.is_ok() {
            self.outcome = work(self);
        }
    }
}

impl<'a> Job<'a> {
    /// The functions, in runs that have at most `size` bytes, or only one function.
    pub fn groups(&self, size: usize) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let mut total = 0;
            let fits = |piece: &&Piece| {
                total += piece.size() + FUNCTION_SIZE;
                total <= size.min(GROUP_SIZE)
            };
            let rest = self.pieces.get(start..).filter(|rest| !rest.is_empty())?;
            let group = start..start + rest.iter().take_while(fits).count().max(1);
            start = group.end;
            Some(group)
        })
    }

    /// Compiles the functions of `group`. If several fail, the error is the first's.
    pub fn run(&self, group: Range<usize>) -> Result<Output, Error> {
        let mut output = Output::default();
        let statistics = &mut output.statistics;
        let (mut members, mut functions): (Vec<_>, Vec<_>) =
            timed(&mut statistics.reading, || group.map(|index| self.read(index)).unzip());
        timed(&mut statistics.verifying, || {
            for (member, function) in members.iter_mut().zip(&functions) {
                member.attempt(|member| self.verify(member.index, function, None));
            }
        });
        self.run_steps(&mut members, &mut functions, statistics);
        members
            .into_iter()
            .zip(&mut functions)
            .try_for_each(|(member, function)| self.finish(member, function, &mut output))?;
        Ok(output)
    }

    fn subtarget(&self, index: usize) -> &'a Subtarget {
        &self.order.subtargets[self.order.choices[index]]
    }

    fn context<'f>(&self, index: usize, function: &'f mut Function) -> Context<'f>
    where
        'a: 'f,
    {
        let mut cx = Context::new(self.target.engine(), self.subtarget(index), function);
        (cx.module, cx.checks_itself) = (self.order.module, self.options.verify_each);
        cx.writes_mir = self.emitter.is_none();
        cx
    }

    fn read(&self, index: usize) -> (Member, Function) {
        let (tables, module) = (self.target.engine().tables(), self.order.module);
        let (piece, subtarget) = (self.pieces[index], self.subtarget(index));
        // Growing copies to fresh memory, but in huge pages room that is never used takes memory too.
        let mut function = Function::with_capacity(
            ((piece.size() + FUNCTION_SIZE) / BYTES_FOR_INSTRUCTION).min(MOST_RESERVED),
        );
        let outcome = match (piece, self.translator) {
            (Piece::Mir(document), _) => document.read(tables, module, &mut function).map_err(Error::from),
            (Piece::Ir(_, number), Some(translator)) => {
                translator.translate(number, subtarget, &mut function).map_err(Error::from)
            }
            (Piece::Ir(..), None) => Err(Error::NoTranslator(tables.target.name.clone())),
        };
        if outcome.is_ok() {
            let ir = module.and_then(|module| module.function(piece.name()));
            self.target.complete_state(&mut function.info, ir, subtarget);
        }
        (Member { index, done: function.info.properties, trace: String::new(), outcome }, function)
    }

    fn run_steps(&self, members: &mut [Member], functions: &mut [Function], statistics: &mut Statistics) {
        let (steps, mut running, mut starting) =
            (&self.plan.steps, Vec::with_capacity(members.len()), Duration::ZERO);
        timed(&mut starting, || {
            for (member, function) in members.iter_mut().zip(functions).filter(|it| it.0.outcome.is_ok()) {
                if function.layout.is_empty() || member.done.contains(Properties::FAILED) {
                    member.outcome = self
                        .emitter
                        .map_or(Ok(()), |_| Err(Error::MarkedAsFailed(function.info.name.clone())));
                } else if self.emitter.is_some()
                    || steps.iter().any(|&step| self.is_wanted(step, member.done))
                {
                    statistics.generic += function.inst_count();
                    let cx = self.context(member.index, function);
                    running.push((member, cx));
                }
            }
        });
        for &step in steps {
            let is_wanted = |it: &&mut (&mut Member, Context)| self.is_wanted(step, it.0.done);
            let mut time = Duration::ZERO;
            if running.iter_mut().any(|it| is_wanted(&it)) {
                // The first pass pays for the contexts.
                time = std::mem::take(&mut starting);
                timed(&mut time, || {
                    for (member, cx) in running.iter_mut().filter(is_wanted) {
                        member.attempt(|_| self.run_step(step, cx));
                    }
                });
            }
            statistics.passes.push((step.name(), time));
            for (member, cx) in running.iter_mut().filter(is_wanted) {
                member.attempt(|member| self.look_after(step, member, cx, statistics));
            }
        }
        if let Some(emitter) = self.emitter {
            statistics.encoding += starting;
            timed(&mut statistics.encoding, || {
                for (member, mut cx) in running {
                    member.attempt(|member| Ok(emitter.add(member.index, &mut cx)?));
                }
            });
        }
    }

    fn run_step(&self, step: Step, cx: &mut Context) -> Result<(), Error> {
        if let Some(missing) = missing_before(step, cx) {
            return Err(Error::NotReady {
                function: cx.function.info.name.clone(),
                pass: step.name(),
                missing,
            });
        }
        Ok(match step {
            Step::Stage(stage) => {
                self.target.run(stage, self.options.optimize && !self.plan.in_isolation, cx)
            }
            Step::Own(position, _) => self.target.run_pass(position, cx),
        }?)
    }

    /// Counts, traces and verifies what `step` has left.
    fn look_after(
        &self,
        step: Step,
        member: &mut Member,
        cx: &Context,
        statistics: &mut Statistics,
    ) -> Result<(), Error> {
        if let Step::Stage(Stage::Select) = step {
            statistics.selected += cx.authorship();
        }
        if self.options.trace {
            member.trace += &format!("# After {}\n", step.name());
            self.write(cx.function, &mut member.trace);
        }
        if self.options.verify_each {
            timed(&mut statistics.verifying, || self.verify(member.index, cx.function, Some(step.name())))?;
        }
        Ok(())
    }

    /// Adds what became of a function to `output`.
    fn finish(&self, member: Member, function: &mut Function, output: &mut Output) -> Result<(), Error> {
        output.trace += &member.trace;
        if self.emitter.is_some() {
            return member.outcome;
        }
        let piece = self.pieces[member.index];
        let mut text = String::with_capacity(2 * piece.size());
        let marks_failures = self.options.on_failure == OnFailure::Mark && !self.plan.steps.is_empty();
        match member.outcome {
            Ok(()) => {
                self.report_uniformity(member.index, function, output)?;
                timed(&mut output.statistics.writing, || self.write(function, &mut text));
            }
            Err(failure) if marks_failures && failure.is_of_one_function() => {
                piece.write_as_failed(&mut text);
                output.failures.push(failure);
            }
            Err(error) => return Err(error),
        }
        output.documents.push(text);
        Ok(())
    }

    fn report_uniformity(
        &self,
        index: usize,
        function: &mut Function,
        output: &mut Output,
    ) -> Result<(), Error> {
        if !self.options.passes.reports_uniformity {
            return Ok(());
        } else if function.info.properties.contains(Properties::NOT_SSA) {
            return Err(Error::NotSsa(function.info.name.clone()));
        }
        output.trace += &self.context(index, function).uniformity_report()?;
        Ok(())
    }

    /// Whether `step` has anything to do for a function that came with the properties `done`.
    fn is_wanted(&self, step: Step, done: Properties) -> bool {
        let (Plan { steps, in_isolation }, optimize) = (self.plan, self.options.optimize);
        let is_past = |stage: Stage| {
            Stage::ALL.into_iter().any(|later| later >= stage && done.intersects(later.gives()))
        };
        let legalizes = || steps.iter().any(|step| matches!(step, Step::Stage(Stage::Legalize)));
        match step {
            Step::Own(_, pass) => *in_isolation || optimize || !pass.optimizes,
            // The legalizer combines as it goes, which saves a walk.
            Step::Stage(Stage::Combine) => {
                *in_isolation || optimize && !is_past(Stage::Combine) && !legalizes()
            }
            Step::Stage(stage) => *in_isolation && !done.contains(Properties::SELECTED) || !is_past(stage),
        }
    }

    fn verify(&self, index: usize, function: &Function, after: Option<&'static str>) -> Result<(), Error> {
        let verify_each = &self.options.verify_each;
        // Handwritten tests of one pass are often no programs, and llc takes them.
        let rigour = match (self.plan.in_isolation, self.plan.steps.is_empty()) {
            (false, _) => Rigour::Full,
            (true, false) => Rigour::Values,
            _ if *verify_each && function.info.properties.contains(Properties::TRACKS_LIVENESS) => {
                Rigour::Full
            }
            _ => Rigour::Operands,
        };
        mir::verify_to(rigour, function, self.target.engine().tables(), self.subtarget(index))
            .map_err(|error| Error::Invalid { error, after })
    }

    fn write(&self, function: &Function, out: &mut String) {
        let options = WriteOptions { simplify: self.options.simplify };
        mir::write_function(function, self.target.engine().tables(), options, out);
    }
}

/// The stage that the function must go through before `step`, and has not.
fn missing_before(step: Step, cx: &Context) -> Option<Stage> {
    let lacks = |stage: &Stage| !cx.function.info.properties.contains(stage.gives());
    // Handwritten MIR for a late pass does not say that it is selected.
    let is_generic = |inst: mir::InstId| cx.tables[cx.function[inst].opcode()].is_generic();
    match step {
        Step::Stage(stage) => stage.follows().filter(lacks),
        Step::Own(_, pass) => Some(Stage::Select)
            .filter(|stage| !pass.early && lacks(stage) && cx.function.all_insts().any(is_generic)),
    }
}
