//! Descriptions through the rule compiler and its messages.
#![no_main]

use std::io;
use std::path::Path;
use tinsel_codegen::{File, Files};

/// No file but the shipped ones.
struct Shipped;

impl Files for Shipped {
    fn read(&self, path: &Path) -> io::Result<File> {
        self.read_library(&path.to_string_lossy())
    }

    fn read_library(&self, name: &str) -> io::Result<File> {
        let text = tinsel_rules::file(name).ok_or(io::ErrorKind::NotFound)?.into();
        Ok(File { path: name.into(), identity: name.into(), text, on_disk: false })
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(mistakes) = tinsel_codegen::compile_text("fuzzed.tin", text, &Shipped) {
        mistakes.render(false);
    }
});
