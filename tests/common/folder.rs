//! Runs the `tinsel` command among files.

use std::fs;
use std::process::{Command, Output};
use tempfile::TempDir;

/// A folder with some files in it.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Folder {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Folder(folder)
    }

    pub fn run(&self, words: &str) -> Output {
        Command::new(env!("CARGO_BIN_EXE_tinsel"))
            .args(words.split_whitespace())
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    /// What a run that succeeds prints, on standard output and standard error.
    pub fn prints(&self, words: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.run(words);
        let (out, err) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert!(status.success(), "{words}: {err}");
        (out, err)
    }

    pub fn fails(&self, words: &str, status: i32, parts: &[&str]) {
        let output = self.run(words);
        let message = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{words}: {message}");
        parts.iter().for_each(|part| assert!(message.contains(part), "{words}: no `{part}` in\n{message}"));
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}
