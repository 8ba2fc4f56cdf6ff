//! The start of the process, where the build script has tuned it.
//!
//! Rust's own start reads the map of the process to find the end of the stack, and mimalloc's looks through the environment
//! and the system's settings. Together they take a tenth of the time of a small job.
#![allow(unsafe_code)]

use std::ffi::c_int;

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    // SAFETY: no handler is involved. A write to a closed pipe then fails, as in any Rust program.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // This flushes standard output.
    std::process::exit(crate::status().into())
}

/// Does what mimalloc otherwise does before `main`. The first call must come from the main thread.
pub fn start_mimalloc() {
    unsafe extern "C" {
        safe static mimalloc_constructor: extern "C" fn();
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // `layout.ld` puts this symbol at mimalloc's one constructor, and keeps that from running.
    ONCE.call_once(|| mimalloc_constructor());
}
