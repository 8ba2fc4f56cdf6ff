//! `tinsel compile`.

use crate::arguments::{Compile, FileType};
use crate::{Stop, print, report, rules};
use std::path::Path;
use std::{fs, io};
use tinsel::{Edge, Error, Language, OnFailure, Options, Passes};

const STANDARD_STREAM: &str = "-";
const VERIFIER: &str = "machineverifier";
const UNIFORMITY: &str = "print-machine-uniformity";
/// From this size on, counting the cores is no noticeable part of the work.
const LARGE_INPUT: usize = 1 << 20;

pub fn run(arguments: Compile) -> Result<(), Stop> {
    let options = options(&arguments)?;
    let (name, input) = read(&arguments)?;
    let located = |error: &Error| located(&name, &input, error);
    if input.len() >= LARGE_INPUT {
        crate::allocator::prepare_for_threads();
    }

    let description = arguments.rules.as_deref().map(rules::load).transpose()?;
    let output = match &description {
        Some(description) => tinsel::compile_with(&*rules::target(Some(description))?, &input, &options),
        None => tinsel::compile(&input, &options),
    };
    let output = output.map_err(|error| match error {
        Error::UnknownPass { .. } | Error::StopBeforeStart => Stop::Usage(error.to_string()),
        _ => Stop::Failed(located(&error)),
    })?;

    report(output.trace());
    for failure in &output.failures {
        let remark = if let Error::Unsupported(failure) = failure { Some(failure.remark()) } else { None };
        let is_asked_for = |pass| arguments.pass_remarks_missed.as_ref().is_some_and(|it| it.is_match(pass));
        match &remark {
            // MIR has no source location for llc to put first.
            Some((pass, text)) if is_asked_for(pass) => {
                report(format_args!("remark: <unknown>:0:0: {text}: {}\n", located(failure)))
            }
            _ if arguments.global_isel_abort == 2 || is_asked_for("gisel-legalize") && remark.is_none() => {
                report(format_args!("warning: {}\n", located(failure)))
            }
            _ => {}
        }
    }
    if arguments.stats == Some(true) {
        report(output.statistics.counts());
    }
    if arguments.time_passes == Some(true) {
        report(output.statistics.times());
    }
    match arguments.output.as_path() {
        _ if arguments.filetype == FileType::Null => Ok(()),
        path if path == Path::new(STANDARD_STREAM) => print(|out| output.write_to(out)),
        path => save(path, |file| output.write_to(file))
            .map_err(|error| Stop::Failed(format!("{}: {error}", path.display()))),
    }
}

/// `error` with its place in `input`, which is called `name`.
pub fn located(name: impl std::fmt::Display, input: &str, error: &Error) -> String {
    match error.place(input) {
        Some((line, column)) => format!("{name}:{line}:{column}: {error}"),
        None => format!("{name}: {error}"),
    }
}

fn options(arguments: &Compile) -> Result<Options, Stop> {
    if arguments.global_isel == Some(false) {
        return Err(Stop::Usage("-global-isel=0 asks for SelectionDAG, which Tinsel does not have".into()));
    }
    let stops =
        !arguments.run_pass.is_empty() || arguments.stop_before.is_some() || arguments.stop_after.is_some();
    let file_type = match arguments.filetype {
        FileType::Obj | FileType::Hsaco if stops => {
            return Err(Stop::Usage(
                "a run that stops at a pass writes MIR, and no object: leave out one or the other".into(),
            ));
        }
        _ if stops => tinsel::FileType::Mir,
        FileType::Null if arguments.global_isel_abort != 1 => tinsel::FileType::Mir,
        FileType::Asm if arguments.show_mc_encoding == Some(true) => tinsel::FileType::AssemblyWithEncodings,
        FileType::Asm => tinsel::FileType::Assembly,
        FileType::Obj | FileType::Null => tinsel::FileType::Object,
        FileType::Hsaco => tinsel::FileType::CodeObject,
    };
    let rest_of_triple = arguments.mtriple.as_deref().and_then(|triple| Some(&triple[triple.find('-')?..]));
    let with_march = |march: &String| format!("{march}{}", rest_of_triple.unwrap_or(""));
    let by_name = match arguments.input.extension().and_then(|extension| extension.to_str()) {
        Some("ll") => Some(Language::Ir),
        Some("mir") => Some(Language::Mir),
        _ => None,
    };
    Ok(Options {
        language: arguments.language.or(by_name),
        triple: arguments.march.as_ref().map(with_march).or(arguments.mtriple.clone()),
        cpu: arguments.mcpu.clone(),
        features: arguments.mattr.join(","),
        file_type,
        passes: passes(arguments),
        optimize: arguments.level > 0,
        disabled_rules: arguments.disable_rule.clone(),
        on_failure: if arguments.global_isel_abort == 1 { OnFailure::Stop } else { OnFailure::Mark },
        verify_each: arguments.verify_machineinstrs == Some(true)
            || arguments.run_pass.iter().any(|name| name == VERIFIER),
        simplify: arguments.simplify_mir == Some(true),
        trace: arguments.print_after_all == Some(true),
        jobs: arguments.jobs.map_or(0, usize::from),
    })
}

fn passes(arguments: &Compile) -> Passes {
    if !arguments.run_pass.is_empty() {
        let is_pass = |name: &&String| !["none", UNIFORMITY, VERIFIER].contains(&name.as_str());
        let mut passes = Passes::only(arguments.run_pass.iter().filter(is_pass));
        passes.reports_uniformity = arguments.run_pass.iter().any(|name| name == UNIFORMITY);
        return passes;
    }
    let edge = |before: &Option<String>, after: &Option<String>| {
        before.clone().map(Edge::Before).or(after.clone().map(Edge::After))
    };
    Passes::between(
        edge(&arguments.start_before, &arguments.start_after),
        edge(&arguments.stop_before, &arguments.stop_after),
    )
}

/// The input's name for messages, and its text.
fn read(arguments: &Compile) -> Result<(String, String), Stop> {
    let path = &arguments.input;
    let is_standard = path == Path::new(STANDARD_STREAM);
    let name = if is_standard { "<stdin>".into() } else { path.display().to_string() };
    let failed = |error: &dyn std::fmt::Display| Stop::Failed(format!("{name}: {error}"));
    let mut bytes = Vec::new();
    let read = if is_standard {
        io::Read::read_to_end(&mut io::stdin(), &mut bytes).map(|_| bytes)
    } else {
        fs::read(path)
    };
    let text = tinsel::text_of(read.map_err(|error| failed(&error))?).map_err(|error| failed(&error))?;
    Ok((name, text))
}

/// Writes the whole file or none of it. The old one stays until the new one is written.
pub fn save(path: &Path, write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> io::Result<()> {
    // Through a link, the file that it names is replaced. A device or a pipe cannot be.
    let is_plain = fs::symlink_metadata(path).ok().is_none_or(|it| it.is_file());
    let path = if is_plain { path.into() } else { fs::canonicalize(path).unwrap_or(path.into()) };
    if !is_plain && path.exists() && !path.is_file() {
        return write(&mut fs::File::create(path)?);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    write(&mut file)?;
    // Renaming over a file makes some file systems write the new one out at once, which takes a twentieth of a small job's time.
    _ = fs::remove_file(&path);
    file.persist(path)?;
    Ok(())
}
