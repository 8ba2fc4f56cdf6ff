//! LLVM IR through the whole pipeline.
#![no_main]

use tinsel::{FileType, Language, Options};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (language, cpu) = (Some(Language::Ir), Some(["gfx1100", "gfx942"][text.len() % 2].into()));
    _ = tinsel::compile(
        text,
        &Options { language, cpu, file_type: FileType::CodeObject, ..Options::default() },
    );
});
