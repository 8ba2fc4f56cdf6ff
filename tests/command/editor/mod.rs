//! `tinsel fmt` and `tinsel lsp`, through the built command.

mod client;
mod format;
mod server;

use std::process::Command;
use tempfile::TempDir;

fn tinsel() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tinsel"))
}

/// A new folder with these files. Its name needs escapes in a URI.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::with_prefix("règles #1 ").unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}
