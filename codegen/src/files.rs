//! Where descriptions come from.

use std::io;
use std::path::{Path, PathBuf};

/// A file that a [`Files`] found.
#[derive(Clone, Debug)]
pub struct File {
    /// What messages call it, and what its own includes are relative to.
    pub path: PathBuf,
    /// The same for every path that leads to this file.
    pub identity: PathBuf,
    /// Its contents.
    pub text: String,
    /// Whether a build tool can watch it at `identity`.
    pub on_disk: bool,
}

/// Finds the files of a description. An error of kind [`io::ErrorKind::NotFound`] means "look elsewhere".
pub trait Files: Sync {
    /// The root, or a file beside one that has been read.
    fn read(&self, path: &Path) -> io::Result<File>;

    /// The library's file `name`, such as `generic/generic.tin`.
    fn read_library(&self, name: &str) -> io::Result<File>;
}

/// Files on disk, with libraries in folders or in memory.
#[derive(Clone, Debug, Default)]
pub struct Disk {
    folders: Vec<PathBuf>,
    embedded: Option<fn(&str) -> Option<&'static str>>,
}

/// What stands for the folder of an embedded library in paths.
const EMBEDDED: &str = "<library>";

impl Disk {
    /// Files on disk, and no library.
    pub fn new() -> Disk {
        Disk::default()
    }

    /// Adds a library folder. They are searched in order.
    pub fn library(mut self, folder: impl Into<PathBuf>) -> Disk {
        self.folders.push(folder.into());
        self
    }

    /// Adds a library in memory, such as `tinsel_rules::file`, which is searched after the folders.
    pub fn embedded(self, library: fn(&str) -> Option<&'static str>) -> Disk {
        Disk { embedded: Some(library), ..self }
    }

    fn read_embedded(&self, name: &str) -> io::Result<File> {
        let text = self.embedded.and_then(|library| library(name)).ok_or(io::ErrorKind::NotFound)?;
        let path = Path::new(EMBEDDED).join(name);
        Ok(File { identity: path.clone(), path, text: text.into(), on_disk: false })
    }
}

impl Files for Disk {
    fn read(&self, path: &Path) -> io::Result<File> {
        if let Ok(name) = path.strip_prefix(EMBEDDED) {
            return self.read_embedded(&normalize(name));
        }
        let text = std::fs::read_to_string(path)?;
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        Ok(File { path: path.into(), identity, text, on_disk: true })
    }

    fn read_library(&self, name: &str) -> io::Result<File> {
        let mut attempts = self.folders.iter().map(|folder| self.read(&folder.join(name)));
        attempts.find(|attempt| !is_missing(attempt)).unwrap_or_else(|| self.read_embedded(name))
    }
}

pub(crate) fn is_missing(attempt: &io::Result<File>) -> bool {
    matches!(attempt, Err(error) if error.kind() == io::ErrorKind::NotFound)
}

/// `path` with `/` between its parts, and without `.` or a `..` that can be undone.
pub(crate) fn normalize(path: &Path) -> String {
    use std::path::Component::*;
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Normal(part) => parts.push(part.to_string_lossy()),
            ParentDir if parts.pop_if(|last| last != "..").is_none() => parts.push("..".into()),
            _ => {}
        }
    }
    parts.join("/")
}
