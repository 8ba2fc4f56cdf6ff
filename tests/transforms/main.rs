//! Passes that change which code runs, or in which lanes. Most tests compare results on the interpreter.

#[path = "../common/mod.rs"]
mod common;
mod random_shaders;
mod whole_quad;

use tinsel::engine::tables::Subtarget;
use tinsel::{Options, Passes};

/// A GFX11 chip with waves of `lanes`.
fn chip(lanes: u32) -> Subtarget {
    let tables = common::tables();
    let feature = tables.feature_flagged(&format!("wavefrontsize{lanes}")).unwrap();
    Subtarget::new(tables, tables.chip_named("gfx1100").unwrap(), &[(feature, true)])
}

/// What `passes` make of the MIR file `text` on that chip.
fn after(passes: &[&str], text: &str, lanes: u32) -> String {
    let options = Options {
        passes: Passes::only(passes.iter().copied()),
        features: format!("+wavefrontsize{lanes}"),
        simplify: true,
        ..common::options("gfx1100")
    };
    common::compile(text, &options).mir()
}

/// A MIR file whose function has this calling `convention`.
fn function_of(convention: &str, body: &str) -> String {
    format!("--- |\n  define {convention} void @f() {{\n    ret void\n  }}\n...\n{}", common::mir(body))
}

/// How many seeds a property test takes: `usual`, or as many as `TINSEL_SEEDS` says.
fn rounds(usual: u64) -> u64 {
    std::env::var("TINSEL_SEEDS").map_or(usual, |it| it.parse().unwrap())
}
