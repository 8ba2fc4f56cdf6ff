//! Takes a MIR file through the stages, function by function.

use crate::inspect::Observed;
use crate::machine::{Machines, has_architecture, triple_of};
use crate::{Error, OnFailure, Options, Stage, Statistics};
use rayon::prelude::*;
use std::io;
use std::time::{Duration, Instant};
use tinsel_aarch64::AArch64;
use tinsel_amdgpu::Amdgpu;
use tinsel_engine::ir::Module;
use tinsel_engine::mir::{self, Document, Function, MirFile, Properties, Rigour, WriteOptions};
use tinsel_engine::tables::Subtarget;
use tinsel_engine::{Context, Target};

/// Below this much code, in bytes, starting threads takes longer than they save.
const PARALLEL_FROM: usize = 1 << 16;

/// What a compilation gave.
#[derive(Debug, Default)]
pub struct Output {
    /// Why each function that is marked `failedISel` failed. See [`OnFailure::Mark`].
    pub failures: Vec<Error>,
    /// Counts and times.
    pub statistics: Statistics,
    documents: Vec<String>,
    trace: String,
}

impl Output {
    /// The MIR file.
    pub fn mir(&self) -> String {
        self.documents.concat()
    }

    /// Writes the MIR file.
    pub fn write_to(&self, out: &mut (impl io::Write + ?Sized)) -> io::Result<()> {
        self.documents.iter().try_for_each(|document| out.write_all(document.as_bytes()))
    }

    /// Each function after each stage, if [`Options::trace`] asked for that, and any uniformity reports.
    pub fn trace(&self) -> &str {
        &self.trace
    }

    fn append(&mut self, more: Output) {
        self.failures.extend(more.failures);
        self.statistics += more.statistics;
        self.documents.extend(more.documents);
        self.trace += &more.trace;
    }
}

/// Compiles the text of a MIR file for the built-in target that the triple names: AArch64, or else AMDGPU.
pub fn compile(input: &str, options: &Options) -> Result<Output, Error> {
    let split = Split::new(input)?;
    if has_architecture(tinsel_aarch64::rules::tables(), triple_of(split.file.module.as_ref(), options)) {
        compile_observed(&AArch64::builtin(), split, options)
    } else {
        compile_observed(&Amdgpu::builtin(), split, options)
    }
}

/// Compiles the text of a MIR file for any target. If several functions fail, the error is the first's.
pub fn compile_with(target: &dyn Target, input: &str, options: &Options) -> Result<Output, Error> {
    compile_observed(target, Split::new(input)?, options)
}

/// [`compile_with`], for a target that already passes over the disabled rules.
pub(crate) fn compile_file(target: &dyn Target, input: &str, options: &Options) -> Result<Output, Error> {
    compile_functions(target, Split::new(input)?, options)
}

/// A file whose functions are found, and the time that this took.
struct Split<'a> {
    file: MirFile<'a>,
    time: Duration,
}

impl Split<'_> {
    fn new(input: &str) -> Result<Split<'_>, Error> {
        let mut time = Duration::ZERO;
        Ok(Split { file: timed(&mut time, || MirFile::split(input))?, time })
    }
}

fn compile_observed(target: &dyn Target, split: Split, options: &Options) -> Result<Output, Error> {
    if options.disabled_rules.is_empty() {
        return compile_functions(target, split, options);
    }
    compile_functions(&Observed::new(target, options, None, &|_, _, _| {})?, split, options)
}

fn compile_functions(target: &dyn Target, split: Split, options: &Options) -> Result<Output, Error> {
    let (mut output, mut file) = (Output::default(), split.file);
    output.statistics.reading = split.time;
    file.assume_data_layout(target.engine().tables())?;
    let module = file.module.as_ref();
    let mut machines = Machines::new(target, module, options)?;
    let choices = file.documents.iter().map(|document| machines.choose(document.name()));
    let choices = choices.collect::<Result<Vec<_>, _>>()?;

    let compile_one = |function: &mut Function, index: usize| {
        let job = Job { target, module, options, subtarget: &machines.subtargets[choices[index]] };
        job.run(&file.documents[index], function)
    };
    let (all, size) = (0..choices.len(), file.documents.iter().map(Document::size).sum::<usize>());
    let results: Vec<_> = if options.jobs == 1 || all.len() == 1 || size < PARALLEL_FROM {
        let mut function = Function::default();
        all.map(|index| compile_one(&mut function, index)).collect()
    } else {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(options.jobs.min(all.len())).build()?;
        threads.install(|| all.into_par_iter().map_init(Function::default, compile_one).collect())
    };

    let mut head = String::new();
    timed(&mut output.statistics.writing, || file.write_module(&mut head));
    output.documents.push(head);
    results.into_iter().try_for_each(|result| result.map(|more| output.append(more)))?;
    Ok(output)
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

/// What one function is compiled with.
struct Job<'a> {
    target: &'a dyn Target,
    module: Option<&'a Module<'a>>,
    subtarget: &'a Subtarget,
    options: &'a Options,
}

impl Job<'_> {
    fn run(&self, document: &Document, function: &mut Function) -> Result<Output, Error> {
        let (mut output, mut text) = (Output::default(), String::with_capacity(2 * document.size()));
        let marks_failures =
            self.options.on_failure == OnFailure::Mark && !self.options.passes.stages.is_empty();
        match self.read(document, function, &mut output).and_then(|()| self.run_stages(function, &mut output))
        {
            Ok(()) => {
                self.report_uniformity(function, &mut output)?;
                timed(&mut output.statistics.writing, || self.write(function, &mut text));
            }
            Err(failure) if marks_failures && failure.is_of_one_function() => {
                document.write_as_failed(&mut text);
                output.failures.push(failure);
            }
            Err(error) => return Err(error),
        }
        output.documents.push(text);
        Ok(output)
    }

    fn read(&self, document: &Document, function: &mut Function, output: &mut Output) -> Result<(), Error> {
        let tables = self.target.engine().tables();
        timed(&mut output.statistics.reading, || document.read(tables, self.module, function))?;
        let ir = self.module.and_then(|module| module.function(document.name()));
        self.target.complete_state(&mut function.info, ir, self.subtarget);
        timed(&mut output.statistics.verifying, || self.verify(function, None))
    }

    fn report_uniformity(&self, function: &mut Function, output: &mut Output) -> Result<(), Error> {
        if !self.options.passes.reports_uniformity {
            return Ok(());
        } else if function.info.properties.contains(Properties::NOT_SSA) {
            return Err(Error::NotSsa(function.info.name.clone()));
        }
        let mut cx = Context::new(self.target.engine(), self.subtarget, function);
        cx.module = self.module;
        output.trace += &cx.uniformity_report()?;
        Ok(())
    }

    fn run_stages(&self, function: &mut Function, output: &mut Output) -> Result<(), Error> {
        let Options { passes, optimize, .. } = self.options;
        let done = function.info.properties;
        if function.layout.is_empty() || done.contains(Properties::FAILED) {
            return Ok(());
        }
        let is_past = |stage: Stage| {
            Stage::ALL.into_iter().any(|later| later >= stage && done.intersects(later.gives()))
        };
        let is_wanted = |&stage: &Stage| match stage {
            // The legalizer combines as it goes, which saves a walk.
            Stage::Combine => {
                passes.in_isolation
                    || *optimize && !is_past(stage) && !passes.stages.contains(&Stage::Legalize)
            }
            _ => passes.in_isolation && !done.contains(Properties::SELECTED) || !is_past(stage),
        };
        let stages: Vec<Stage> = passes.stages.iter().copied().filter(is_wanted).collect();
        let Some(&first) = stages.first() else { return Ok(()) };

        let statistics = &mut output.statistics;
        statistics.generic += function.inst_count();
        let time = &mut statistics.stages[first as usize];
        let mut cx = timed(time, || Context::new(self.target.engine(), self.subtarget, function));
        cx.module = self.module;
        for stage in stages {
            if let Some(missing) =
                stage.follows().filter(|earlier| !cx.function.info.properties.contains(earlier.gives()))
            {
                return Err(Error::NotReady { function: cx.function.info.name.clone(), stage, missing });
            }
            let combining = *optimize && !passes.in_isolation;
            timed(&mut statistics.stages[stage as usize], || self.target.run(stage, combining, &mut cx))?;
            if self.options.trace {
                output.trace += &format!("# After {}\n", stage.name());
                self.write(cx.function, &mut output.trace);
            }
            if self.options.verify_each {
                timed(&mut statistics.verifying, || self.verify(cx.function, Some(stage)))?;
            }
        }
        statistics.selected += cx.authorship();
        Ok(())
    }

    fn verify(&self, function: &Function, after: Option<Stage>) -> Result<(), Error> {
        let Options { passes, verify_each, .. } = self.options;
        // Handwritten tests of one pass are often no programs, and llc takes them.
        let rigour = match (passes.in_isolation, passes.stages.is_empty()) {
            (false, _) => Rigour::Full,
            (true, false) => Rigour::Values,
            _ if *verify_each && function.info.properties.contains(Properties::TRACKS_LIVENESS) => {
                Rigour::Full
            }
            _ => Rigour::Operands,
        };
        mir::verify_to(rigour, function, self.target.engine().tables(), self.subtarget)
            .map_err(|error| Error::Invalid { error, after })
    }

    fn write(&self, function: &Function, out: &mut String) {
        mir::write_function(
            function,
            self.target.engine().tables(),
            WriteOptions { simplify: self.options.simplify },
            out,
        );
    }
}
