//! Code objects through the loader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(tinsel::run::CodeObject::load(bytes)));
