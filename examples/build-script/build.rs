fn main() -> Result<(), tinsel_codegen::BuildError> {
    tinsel_codegen::Build::new("rules/toy.tin").library(tinsel_rules::DIR).write("toy.rs")
}
