//! Takes a file of LLVM IR or MIR through the passes, in groups of functions.

mod group;

use crate::input::Input;
use crate::inspect::Observed;
use crate::machine::{Machines, has_architecture, triple_of};
use crate::{Error, FileType, Options, Resources, Statistics};
use group::Job;
use rayon::prelude::*;
use std::io;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tinsel_aarch64::AArch64;
use tinsel_amdgpu::Amdgpu;
use tinsel_engine::{Order, Target};

/// Below this much code, in bytes, one thread needs at most a tenth of a second, and more would add a sixth to the work.
const PARALLEL_FROM: usize = 1 << 21;

/// Each thread gets at least about so many groups, so that all end together.
const GROUPS_FOR_THREAD: usize = 16;

/// What a compilation gave.
#[derive(Debug, Default)]
pub struct Output {
    /// Why each function that is marked `failedISel` failed. See [`OnFailure::Mark`](crate::OnFailure::Mark).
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

    let (translator, emitter_in_use) = (translator.as_deref(), emitter.as_deref());
    let results = Job { target, order, pieces: &pieces, translator, emitter: emitter_in_use, options, plan }
        .run_all()?;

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

impl Job<'_> {
    /// What each group gave, in the order of the file.
    fn run_all(&self) -> Result<Vec<Result<Output, Error>>, Error> {
        // Only the first failure is reported, so what comes after one need not be compiled.
        let first_failure = AtomicUsize::new(usize::MAX);
        let run = |group: Range<usize>| match group.start {
            start if first_failure.load(Relaxed) < start => Ok(Output::default()),
            start => self.run(group).inspect_err(|_| _ = first_failure.fetch_min(start, Relaxed)),
        };
        let (jobs, count, size) = (
            self.options.jobs,
            self.pieces.len(),
            self.pieces.iter().map(|piece| piece.size()).sum::<usize>(),
        );
        if jobs == 1 || count == 1 || jobs == 0 && size < PARALLEL_FROM {
            return Ok(self.groups(size).map(run).collect());
        }
        let threads = rayon::ThreadPoolBuilder::new().num_threads(jobs.min(count)).build()?;
        let groups: Vec<_> =
            self.groups(size / (GROUPS_FOR_THREAD * threads.current_num_threads())).collect();
        // Groups differ widely in their time, so an idle thread must be able to take any one.
        Ok(threads.install(|| groups.into_par_iter().with_max_len(1).map(run).collect()))
    }
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}
