//! Runs LLVM's tools and the host's compiler, on files in one folder.

use crate::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A folder that is removed, unless it is kept.
pub struct Folder(TempDir);

impl Folder {
    pub fn new(parent: &Path, name: &str) -> Result<Folder, Error> {
        fs::create_dir_all(parent)?;
        Ok(Folder(tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(parent)?))
    }

    pub fn keep(&mut self) -> PathBuf {
        self.0.disable_cleanup(true);
        self.0.path().to_owned()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<(), Error> {
        Ok(fs::write(self.0.path().join(name), contents)?)
    }

    /// Gives `file` a name in this folder.
    pub fn link(&self, name: &str, file: &Path) -> Result<(), Error> {
        Ok(std::os::unix::fs::symlink(std::path::absolute(file)?, self.0.path().join(name))?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        Ok(fs::read(self.0.path().join(name))?)
    }

    pub fn read_text(&self, name: &str) -> Result<String, Error> {
        Ok(fs::read_to_string(self.0.path().join(name))?)
    }

    /// Runs a command whose words have no spaces, and gives its output.
    pub fn run(&self, command: &str) -> Result<Vec<u8>, Error> {
        let mut words = command.split_whitespace();
        let tool = words.next().unwrap_or_default();
        let output = Command::new(tool)
            .args(words)
            .current_dir(&self.0)
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .output()
            .map_err(|cause| Error::NoTool { tool: tool.into(), cause })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        // Before a complaint, llc's verifier prints the whole function.
        let said = String::from_utf8_lossy(&output.stderr);
        let gist = &said[said.find("*** Bad machine code").unwrap_or(0)..];
        let lines: Vec<String> = gist.lines().take(5).map(|line| line.chars().take(300).collect()).collect();
        Err(Error::Tool {
            command: command.into(),
            message: format!("{}\n{}", output.status, lines.join("\n")),
        })
    }
}
