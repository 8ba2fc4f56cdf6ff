//! Takes a file of LLVM IR or MIR through the stages, function by function.

use crate::input::{Input, Piece};
use crate::inspect::Observed;
use crate::machine::{Machines, has_architecture, triple_of};
use crate::passes::{Plan, Step};
use crate::{Error, FileType, OnFailure, Options, Resources, Stage, Statistics};
use rayon::prelude::*;
use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tinsel_aarch64::AArch64;
use tinsel_amdgpu::Amdgpu;
use tinsel_engine::ir::Module;
use tinsel_engine::mir::{self, Function, Properties, Rigour, WriteOptions};
use tinsel_engine::tables::Subtarget;
use tinsel_engine::{Context, Emitter, Order, Target, Translator};

/// Below this much code, in bytes, one thread needs at most a tenth of a second, and more would add a sixth to the work.
const PARALLEL_FROM: usize = 1 << 21;

/// The bytes of input for each instruction that the passes build, at most, and the most that room is made for at first.
const BYTES_FOR_INSTRUCTION: usize = 24;
const MOST_RESERVED: usize = 1 << 20;

/// What a compilation gave.
#[derive(Debug, Default)]
pub struct Output {
    /// Why each function that is marked `failedISel` failed. See [`OnFailure::Mark`].
    pub failures: Vec<Error>,
    /// Counts and times.
    pub statistics: Statistics,
    /// What each function takes of the chip, unless MIR was written.
    pub resources: Vec<Resources>,
    documents: Vec<String>,
    file: Vec<u8>,
    trace: String,
}

impl Output {
    /// The MIR file, if that is what [`Options::file_type`] asked for.
    pub fn mir(&self) -> String {
        self.documents.concat()
    }

    /// The file, of any type.
    pub fn into_bytes(self) -> Vec<u8> {
        if self.documents.is_empty() { self.file } else { self.mir().into_bytes() }
    }

    /// Writes the file, of any type.
    pub fn write_to(&self, out: &mut (impl io::Write + ?Sized)) -> io::Result<()> {
        self.documents.iter().try_for_each(|document| out.write_all(document.as_bytes()))?;
        out.write_all(&self.file)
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

/// Compiles LLVM IR or MIR for the built-in target that the triple names: AArch64, or else AMDGPU.
pub fn compile(input: &str, options: &Options) -> Result<Output, Error> {
    // A target keeps what it works out for each chip, which is most of the time of a first small kernel.
    static AMDGPU: LazyLock<Amdgpu> = LazyLock::new(Amdgpu::builtin);
    static AARCH64: LazyLock<AArch64> = LazyLock::new(AArch64::builtin);
    let split = Split::new(input, options)?;
    // Only the tables that may be needed are decoded.
    let triple = triple_of(split.file.module(), options);
    let is_usual = triple.is_empty() || has_architecture(tinsel_amdgpu::rules::tables(), triple);
    if !is_usual && has_architecture(tinsel_aarch64::rules::tables(), triple) {
        compile_observed(&*AARCH64, split, options)
    } else {
        compile_observed(&*AMDGPU, split, options)
    }
}

/// Compiles LLVM IR to a linked HSA code object for `chip`, such as `gfx1100`. [`compile`] has more options.
pub fn code_object(ir: &str, chip: &str) -> Result<Vec<u8>, Error> {
    let (triple, cpu) = (Some("amdgcn-amd-amdhsa".into()), Some(chip.into()));
    compile(ir, &Options { triple, cpu, file_type: FileType::CodeObject, ..Options::default() })
        .map(Output::into_bytes)
}

/// Compiles LLVM IR or MIR for any target. If several functions fail, the error is the first's.
pub fn compile_with(target: &dyn Target, input: &str, options: &Options) -> Result<Output, Error> {
    compile_observed(target, Split::new(input, options)?, options)
}

/// [`compile_with`], for a target that already passes over the disabled rules.
pub(crate) fn compile_file(target: &dyn Target, input: &str, options: &Options) -> Result<Output, Error> {
    compile_functions(target, Split::new(input, options)?, options)
}

/// A file whose functions are found, and the time that this took.
struct Split<'a> {
    file: Input<'a>,
    time: Duration,
}

impl<'a> Split<'a> {
    fn new(input: &'a str, options: &Options) -> Result<Self, Error> {
        let mut time = Duration::ZERO;
        Ok(Split { file: timed(&mut time, || Input::split(input, options))?, time })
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
    file.prepare(target.engine().tables())?;
    let (module, pieces) = (file.module(), file.pieces());
    let writes_mir = options.file_type == FileType::Mir;
    let passes = if writes_mir { options.passes.clone() } else { options.passes.without_stop() };
    let plan = &passes.plan(&target.passes(), file.is_ir())?;
    let mut machines = Machines::new(target, module, options)?;
    let choices = pieces.iter().map(|piece| machines.choose(piece.name()));
    let choices = choices.collect::<Result<Vec<_>, _>>()?;
    if choices.is_empty() && !writes_mir {
        // Even a file of data is for some chip.
        machines.choose("")?;
    }
    let (file_type, triple, features) = (options.file_type, triple_of(module, options), &*options.features);
    let order =
        Order { file_type, triple, features, module, subtargets: &machines.subtargets, choices: &choices };
    let emitter =
        timed(&mut output.statistics.writing, || (!writes_mir).then(|| target.emitter(order)).transpose())?;
    let translator = module.filter(|_| file.is_ir()).and_then(|module| target.translator(module));

    // Only the first failure is reported, so what comes after one need not be compiled.
    let first_failure = AtomicUsize::new(usize::MAX);
    let compile_one = |function: &mut Function, index: usize| {
        if first_failure.load(Relaxed) < index {
            return Ok(Output::default());
        }
        let (translator, subtarget) = (translator.as_deref(), &machines.subtargets[choices[index]]);
        let job =
            Job { target, module, translator, options, plan, subtarget, emitter: emitter.as_deref(), index };
        job.run(pieces[index], function).inspect_err(|_| _ = first_failure.fetch_min(index, Relaxed))
    };
    let (all, size) = (0..choices.len(), pieces.iter().map(|piece| piece.size()).sum::<usize>());
    // Growing copies to fresh memory, but in huge pages room that is never used takes memory too.
    let largest = pieces.iter().map(|piece| piece.size()).max().unwrap_or(0);
    let empty = || Function::with_capacity((largest / BYTES_FOR_INSTRUCTION).min(MOST_RESERVED));
    let results: Vec<_> = if options.jobs == 1 || all.len() == 1 || options.jobs == 0 && size < PARALLEL_FROM
    {
        let mut function = empty();
        all.map(|index| compile_one(&mut function, index)).collect()
    } else {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(options.jobs.min(all.len())).build()?;
        threads.install(|| all.into_par_iter().map_init(empty, compile_one).collect())
    };

    if writes_mir {
        let mut head = String::new();
        timed(&mut output.statistics.writing, || file.write_module(options, &mut head));
        output.documents.push(head);
    }
    results.into_iter().try_for_each(|result| result.map(|more| output.append(more)))?;
    if let Some(emitter) = emitter {
        (output.file, output.resources) = timed(&mut output.statistics.writing, || emitter.finish())?;
    }
    Ok(output)
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

/// The stage that the function must go through before `step`, and has not.
fn missing_before(step: Step, cx: &Context) -> Option<Stage> {
    let lacks = |stage: &Stage| !cx.function.info.properties.contains(stage.gives());
    // Handwritten MIR for a late pass does not say that it is selected.
    let is_generic = |inst: mir::InstId| cx.tables[cx.function[inst].opcode].is_generic();
    match step {
        Step::Stage(stage) => stage.follows().filter(lacks),
        Step::Own(_, pass) => Some(Stage::Select)
            .filter(|stage| !pass.early && lacks(stage) && cx.function.all_insts().any(is_generic)),
    }
}

/// What one function is compiled with.
struct Job<'a> {
    target: &'a dyn Target,
    module: Option<&'a Module<'a>>,
    translator: Option<&'a dyn Translator>,
    subtarget: &'a Subtarget,
    options: &'a Options,
    plan: &'a Plan,
    /// What takes the function, unless MIR is written, and its place in the file.
    emitter: Option<&'a dyn Emitter>,
    index: usize,
}

impl Job<'_> {
    fn run(&self, piece: Piece, function: &mut Function) -> Result<Output, Error> {
        let mut output = Output::default();
        if self.emitter.is_some() {
            self.read(piece, function, &mut output)?;
            return self.run_steps(function, &mut output).map(|()| output);
        }
        let mut text = String::with_capacity(2 * piece.size());
        let marks_failures = self.options.on_failure == OnFailure::Mark && !self.plan.steps.is_empty();
        match self.read(piece, function, &mut output).and_then(|()| self.run_steps(function, &mut output)) {
            Ok(()) => {
                self.report_uniformity(function, &mut output)?;
                timed(&mut output.statistics.writing, || self.write(function, &mut text));
            }
            Err(failure) if marks_failures && failure.is_of_one_function() => {
                piece.write_as_failed(&mut text);
                output.failures.push(failure);
            }
            Err(error) => return Err(error),
        }
        output.documents.push(text);
        Ok(output)
    }

    fn read(&self, piece: Piece, function: &mut Function, output: &mut Output) -> Result<(), Error> {
        let tables = self.target.engine().tables();
        timed(&mut output.statistics.reading, || match (piece, self.translator) {
            (Piece::Mir(document), _) => document.read(tables, self.module, function).map_err(Error::from),
            (Piece::Ir(_, index), Some(translator)) => {
                Ok(translator.translate(index, self.subtarget, function)?)
            }
            (Piece::Ir(..), None) => Err(Error::NoTranslator(tables.target.name.clone())),
        })?;
        let ir = self.module.and_then(|module| module.function(piece.name()));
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

    fn run_steps(&self, function: &mut Function, output: &mut Output) -> Result<(), Error> {
        let done = function.info.properties;
        if function.layout.is_empty() || done.contains(Properties::FAILED) {
            return self.emitter.map_or(Ok(()), |_| Err(Error::MarkedAsFailed(function.info.name.clone())));
        }
        let statistics = &mut output.statistics;
        statistics.passes = self.plan.steps.iter().map(|step| (step.name(), Duration::ZERO)).collect();
        let mut steps =
            self.plan.steps.iter().enumerate().filter(|it| self.is_wanted(*it.1, done)).peekable();
        let time = match steps.peek() {
            Some(&(first, _)) => &mut statistics.passes[first].1,
            None if self.emitter.is_some() => &mut statistics.encoding,
            None => return Ok(()),
        };

        statistics.generic += function.inst_count();
        let mut cx = timed(time, || Context::new(self.target.engine(), self.subtarget, function));
        (cx.module, cx.checks_itself) = (self.module, self.options.verify_each);
        cx.writes_mir = self.emitter.is_none();
        // Each pass starts at the reading of the clock that ends the one before.
        let mut clock = Instant::now();
        for (position, &step) in steps {
            if let Some(missing) = missing_before(step, &cx) {
                return Err(Error::NotReady {
                    function: cx.function.info.name.clone(),
                    pass: step.name(),
                    missing,
                });
            }
            let combining = self.options.optimize && !self.plan.in_isolation;
            match step {
                Step::Stage(stage) => self.target.run(stage, combining, &mut cx),
                Step::Own(position, _) => self.target.run_pass(position, &mut cx),
            }?;
            let start = std::mem::replace(&mut clock, Instant::now());
            statistics.passes[position].1 += clock - start;
            if let Step::Stage(Stage::Select) = step {
                statistics.selected += cx.authorship();
            }
            if self.options.trace {
                output.trace += &format!("# After {}\n", step.name());
                self.write(cx.function, &mut output.trace);
            }
            if self.options.verify_each {
                timed(&mut statistics.verifying, || self.verify(cx.function, Some(step.name())))?;
            }
            if self.options.trace || self.options.verify_each {
                clock = Instant::now();
            }
        }
        if let Some(emitter) = self.emitter {
            timed(&mut statistics.encoding, || emitter.add(self.index, &mut cx))?;
        }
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

    fn verify(&self, function: &Function, after: Option<&'static str>) -> Result<(), Error> {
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
