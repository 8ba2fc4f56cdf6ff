//! `tinsel fmt` and `tinsel lsp`.

use crate::{Stop, print, report};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use tinsel_editor::format::{self, FormatError};

#[derive(clap::Args)]
pub struct Format {
    /// Change nothing. Name the files that would change, and fail if there are any.
    #[arg(long)]
    check: bool,
    /// Files, folders to search for `.tin` files, or `-` to format standard input to standard output.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

const STANDARD_INPUT: &str = "<stdin>";

/// Goes on past a file that fails.
pub fn format(Format { check, paths }: &Format) -> Result<(), Stop> {
    let mut is_clean = true;
    let mut conclude = |path: &Path, changes: Result<bool, FormatError>| {
        match changes {
            Ok(true) if *check => print(|out| writeln!(out, "{}", path.display()))?,
            Ok(_) => return Ok(()),
            Err(FormatError::Syntax(errors)) => report(errors.render(io::stderr().is_terminal()) + "\n"),
            Err(error) => report(format_args!("error: {error}\n")),
        }
        is_clean = false;
        Ok(())
    };
    for path in paths {
        if path == Path::new("-") {
            let text = io::read_to_string(io::stdin())
                .map_err(|error| Stop::Failed(format!("standard input: {error}")))?;
            let formatted = format::format(STANDARD_INPUT, &text);
            if let (Ok(formatted), false) = (&formatted, check) {
                print(|out| out.write_all(formatted.as_bytes()))?;
            }
            conclude(Path::new(STANDARD_INPUT), formatted.map(|formatted| formatted != text))?;
            continue;
        }
        match format::rule_files(path) {
            Ok(files) => {
                files.iter().try_for_each(|file| conclude(file, format::format_file(file, !check)))?
            }
            Err(error) => conclude(path, Err(error))?,
        }
    }
    if is_clean { Ok(()) } else { Err(Stop::Reported) }
}

pub fn serve() -> Result<(), Stop> {
    tinsel_editor::server::serve(tinsel::files_of).map_err(|error| Stop::Failed(error.to_string()))
}
