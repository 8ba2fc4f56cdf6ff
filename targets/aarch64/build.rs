//! Compiles the AArch64 description.

fn main() -> Result<(), tinsel_codegen::BuildError> {
    tinsel_codegen::Build::new("aarch64/aarch64.tin").library(tinsel_rules::DIR).write("aarch64.rs")
}
