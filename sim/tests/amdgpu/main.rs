//! The shipped description of AMDGPU, run and held against llc.

mod cases;
mod division;
mod every;
mod instances;
mod llc;

use std::sync::LazyLock;
use tinsel_mir::{Function, MirFile};
use tinsel_sim::{Value, Wave};
use tinsel_tables::{Subtarget, Tables};

/// Between them, these have every instruction.
const CHIPS: [&str; 14] = [
    "gfx600", "gfx700", "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1011",
    "gfx1030", "gfx1100", "gfx1150", "gfx1201",
];

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let rules = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../rules");
    let files = tinsel_codegen::Disk::new().library(&rules);
    tinsel_codegen::compile(rules.join("amdgpu/amdgpu.tin"), &files)
        .unwrap_or_else(|errors| panic!("{}", errors.render(false)))
        .tables
});

fn subtarget(chip: &str) -> Subtarget {
    Subtarget::new(&TABLES, TABLES.chip_named(chip).unwrap(), &[])
}

/// The MIR document of a function whose first block starts with `body`.
fn document(name: &str, body: &str) -> String {
    let lines: String = body.lines().map(|line| format!("    {}\n", line.trim())).collect();
    format!("---\nname: {name}\nbody: |\n    bb.0:\n{lines}...\n")
}

fn parse(body: &str) -> Function {
    let (text, mut function) = (document("f", body), Function::default());
    let file = MirFile::split(&text).unwrap();
    file.documents[0].read(&TABLES, None, &mut function).unwrap_or_else(|error| panic!("{error}\n{text}"));
    function
}

/// The results of the last instruction that has any, each in every lane.
fn last_results<'w>(function: &Function, wave: &'w Wave) -> Vec<&'w [Value]> {
    let last = function.all_insts().filter(|&inst| function[inst].result_count() > 0).last();
    last.map_or(&[][..], |inst| function.results(inst))
        .iter()
        .map(|result| wave.get(result.reg().unwrap()))
        .collect()
}
