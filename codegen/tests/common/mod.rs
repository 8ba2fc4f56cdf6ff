//! What the tests share.

use tinsel_codegen::{Compiled, Diagnostics, Disk};

/// Cargo runs tests in the crate's folder.
pub fn files() -> Disk {
    Disk::new().library("../rules")
}

/// Compiles `text` for the toy target.
#[allow(dead_code, reason = "not every test uses it")]
pub fn compile(text: &str) -> Result<Compiled, Diagnostics> {
    tinsel_codegen::compile_text("tests/test.tin", &format!("include \"include/toy.tin\";\n{text}"), &files())
}
