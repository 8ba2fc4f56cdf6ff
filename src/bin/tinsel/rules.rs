//! `tinsel check` and `tinsel verify`.

use crate::arguments::Verify;
use crate::{Stop, print, report};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal};
use std::path::Path;
use tinsel::engine::Target;
use tinsel::{Description, Effort};
use tinsel_amdgpu::Amdgpu;

pub fn load(file: &Path) -> Result<Description, Stop> {
    tinsel_codegen::leave_memory();
    crate::allocator::prepare_for_rules();
    tinsel::check(file).map_err(|mistakes| {
        let coloured =
            io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        report(format_args!("{}\n", mistakes.render(coloured)));
        Stop::Reported
    })
}

/// The target that `--rules` describes, or else the built-in one.
pub fn target(description: Option<&Description>) -> Result<Box<dyn Target + '_>, Stop> {
    let Some(description) = description else { return Ok(Box::new(Amdgpu::builtin())) };
    description.target().map_err(|error| Stop::Failed(error.to_string()))
}

pub fn check(file: &Path) -> Result<(), Stop> {
    let description = std::mem::ManuallyDrop::new(load(file)?);
    print(|out| writeln!(out, "{}", *description))
}

pub fn verify(arguments: &Verify) -> Result<(), Stop> {
    let mut effort =
        Effort { seed: arguments.seed, ..if arguments.quick { Effort::QUICK } else { Effort::FULL } };
    effort.instances = arguments.instances.map_or(effort.instances, usize::from);
    effort.solver_limit =
        arguments.solver_limit.map(u64::from).or(effort.solver_limit).filter(|_| !arguments.no_proofs);
    let description = load(&arguments.file)?;
    let tables = description.tables();
    // It draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("verifying {wide_bar} {pos}/{len} forms, {elapsed}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is well formed"));
    let progress = |_, forms: usize| {
        bar.set_length(forms as u64);
        bar.inc(1);
    };
    let found = tinsel::verify(tables, effort, |rule| description.mentions(rule, &arguments.only), progress);
    bar.finish_and_clear();
    if found.findings.is_empty() && !arguments.only.is_empty() {
        return Err(Stop::Failed(format!(
            "no rule that builds anything has `{}` in its name or place",
            arguments.only
        )));
    }
    print(|out| write!(out, "{found}"))?;
    if found.wrong().next().is_some() { Err(Stop::Reported) } else { Ok(()) }
}
