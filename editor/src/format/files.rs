//! Formats files on disk.

use super::{FormatError, format};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// `path` itself, or if it is a folder the `.tin` files under it, in order. Links to folders are not followed.
pub fn rule_files(path: &Path) -> Result<Vec<PathBuf>, FormatError> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let unreadable = |error| FormatError::Read(path.into(), error);
    let mut files = Vec::new();
    for entry in path.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if entry.file_type().map_err(unreadable)?.is_dir() {
            files.extend(rule_files(&entry.path())?);
        } else if crate::is_rule_file(&entry.path()) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Whether formatting changes the file. With `rewrite` it is then replaced, whole or not at all.
pub fn format_file(path: &Path, rewrite: bool) -> Result<bool, FormatError> {
    let text = std::fs::read_to_string(path).map_err(|error| FormatError::Read(path.into(), error))?;
    let formatted = format(&path.display().to_string(), &text)?;
    if rewrite && formatted != text {
        replace(path, &formatted).map_err(|error| FormatError::Write(path.into(), error))?;
    }
    Ok(formatted != text)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    // A link stays a link, and the file keeps its permissions.
    let path = path.canonicalize()?;
    let permissions = path.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(permissions)?;
    file.persist(&path)?;
    Ok(())
}
