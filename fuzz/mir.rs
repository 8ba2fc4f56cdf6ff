//! MIR through the selector, or on to an object.
#![no_main]

use tinsel::{FileType, Language, Options};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (language, file_type) = (Some(Language::Mir), [FileType::Mir, FileType::Object][text.len() % 2]);
    _ = tinsel::compile(
        text,
        &Options { language, cpu: Some("gfx1100".into()), file_type, ..Options::default() },
    );
});
