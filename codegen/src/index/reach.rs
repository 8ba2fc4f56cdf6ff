//! Which files a root includes, at a fraction of the cost of parsing them.

use crate::description::Description;
use crate::files::{File, Files};
use crate::outline::{TokenKind, tokens};
use std::io;
use std::path::{Path, PathBuf};

/// The files on disk that `root` includes, directly or not, and itself. Syntax errors do not matter.
pub fn reach(root: File, files: &dyn Files) -> Vec<PathBuf> {
    crate::load::load(includes_of(root), &Includes(files), &mut Description::default()).paths
}

/// Files with nothing left but their `include`s.
struct Includes<'a>(&'a dyn Files);

impl Files for Includes<'_> {
    fn read(&self, path: &Path) -> io::Result<File> {
        self.0.read(path).map(includes_of)
    }

    fn read_library(&self, name: &str) -> io::Result<File> {
        self.0.read_library(name).map(includes_of)
    }
}

fn includes_of(file: File) -> File {
    let mut tokens = if file.text.contains("include") { tokens(&file.text) } else { Vec::new() };
    tokens.retain(|token| token.kind != TokenKind::Comment);
    let includes =
        tokens.windows(2).filter(|pair| pair[0].text == "include" && pair[1].kind == TokenKind::String);
    File { text: includes.map(|pair| format!("include {};\n", pair[1].text)).collect(), ..file }
}
