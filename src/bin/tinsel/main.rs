//! The `tinsel` command.
#![cfg_attr(tuned_start, no_main)]

mod allocator;
mod arguments;
mod compile;
mod editor;
mod inspect;
mod rules;
mod run;
#[cfg(tuned_start)]
mod start;

use arguments::Command;
use std::io::{self, Write};

/// How a run ends when it does not succeed.
enum Stop {
    /// Bad input or a failed check, with the message that follows `error: `.
    Failed(String),
    /// The same, and the messages are already printed.
    Reported,
    /// Bad usage.
    Usage(String),
}

#[cfg(not(tuned_start))]
fn main() -> std::process::ExitCode {
    status().into()
}

/// Does what the command line says.
fn status() -> u8 {
    // This comes before the command line is parsed, which already takes memory.
    match std::env::args_os().nth(1) {
        Some(word) if word == "compile" || word == "run" => allocator::prepare_for_code(),
        Some(word) if word == "check" => allocator::prepare_for_rules(),
        _ => allocator::prepare_to_last(),
    }
    let outcome = match arguments::parse() {
        Command::Compile(arguments) => compile::run(*arguments),
        Command::Check { file } => rules::check(&file),
        Command::Verify(arguments) => rules::verify(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Explain(arguments) => inspect::explain(&arguments),
        Command::Coverage(arguments) => inspect::coverage(&arguments),
        Command::Legality(arguments) => inspect::legality(&arguments),
        Command::Diff(arguments) => inspect::diff(&arguments),
        Command::Matcher(arguments) => inspect::matcher(&arguments),
        Command::Fmt(arguments) => editor::format(&arguments),
        Command::Lsp { .. } => editor::serve(),
        Command::Completions { shell } => print(|out| out.write_all(&arguments::completions(shell))),
    };
    let (status, message) = match outcome {
        Ok(()) => (0, None),
        Err(Stop::Reported) => (1, None),
        Err(Stop::Failed(message)) => (1, Some(message)),
        Err(Stop::Usage(message)) => (2, Some(message)),
    };
    if let Some(message) = message {
        report(format_args!("error: {message}\n"));
    }
    status
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
fn report(text: impl std::fmt::Display) {
    let _ = write!(io::stderr().lock(), "{text}");
}

/// Writes to standard output. A reader that has seen enough is no failure.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Stop> {
    let mut out = io::stdout().lock();
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Stop::Failed(format!("standard output: {error}")))
        }
        _ => Ok(()),
    }
}
