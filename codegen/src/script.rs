//! The door for build scripts.

use crate::{Diagnostics, Disk};
use std::path::{Path, PathBuf};

/// Compiles a description in a build script.
///
/// ```no_run
/// # fn main() -> Result<(), tinsel_codegen::BuildError> {
/// # mod tinsel_rules { pub const DIR: &str = ""; }
/// tinsel_codegen::Build::new("toy.tin").library(tinsel_rules::DIR).write("toy.rs")?;
/// # Ok(()) }
/// ```
///
/// The crate then says `include!(concat!(env!("OUT_DIR"), "/toy.rs"));`.
#[derive(Clone, Debug)]
pub struct Build {
    root: PathBuf,
    files: Disk,
}

/// Why [`Build::write`] failed.
#[derive(thiserror::Error)]
pub enum BuildError {
    /// The description has mistakes.
    #[error("{0}")]
    Rules(#[from] Diagnostics),
    /// The path is relative, and this is no build script.
    #[error("OUT_DIR is not set: outside a build script, give an absolute path")]
    NoOutDir,
    /// The file could not be written.
    #[error("cannot write {}: {source}", path.display())]
    #[allow(missing_docs)]
    Write { path: PathBuf, source: std::io::Error },
}

// `main` prints this.
impl std::fmt::Debug for BuildError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n{self}")
    }
}

impl Build {
    /// Starts from the file `root`: a path from the crate's folder, or else a file of the library.
    pub fn new(root: impl Into<PathBuf>) -> Build {
        Build { root: root.into(), files: Disk::new() }
    }

    /// Adds a folder in which `include` looks.
    pub fn library(self, folder: impl Into<PathBuf>) -> Build {
        Build { files: self.files.library(folder), ..self }
    }

    /// Writes the Rust code to `name` in `OUT_DIR`, and has cargo watch every file that was read.
    pub fn write(&self, name: impl AsRef<Path>) -> Result<(), BuildError> {
        let folder = std::env::var_os("OUT_DIR").or(name.as_ref().is_absolute().then(Default::default));
        let path = Path::new(&folder.ok_or(BuildError::NoOutDir)?).join(name);
        let compiled = crate::compile(&self.root, &self.files)?;
        for file in &compiled.files {
            println!("cargo:rerun-if-changed={}", file.display());
        }
        let draft = path.with_added_extension("new");
        let written = std::fs::write(&draft, compiled.to_rust().to_string())
            .and_then(|()| std::fs::rename(&draft, &path));
        written.map_err(|source| BuildError::Write { path, source })
    }
}
