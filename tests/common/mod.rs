//! What the tests of the whole selector share.

#![allow(dead_code, reason = "each test file uses some of this")]

mod folder;
pub mod random;

#[allow(unused_imports, reason = "not every test file runs the command")]
pub use folder::Folder;

use std::process::Command;
use tinsel::engine::mir::{Function, MirFile};
use tinsel::engine::tables::{Subtarget, Tables};
use tinsel::{Options, Output};

pub const CHIPS: [&str; 4] = ["gfx1100", "gfx1201", "gfx942", "gfx950"];

/// A chip of each generation, and of each family that selects in its own way.
pub const GENERATIONS: [&str; 11] = [
    "gfx600", "gfx700", "gfx803", "gfx900", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1100", "gfx1150",
    "gfx1201",
];

pub fn tables() -> &'static Tables {
    tinsel_amdgpu::rules::tables()
}

pub fn subtarget(chip: &str) -> Subtarget {
    Subtarget::new(tables(), tables().chip_named(chip).unwrap(), &[])
}

/// A MIR file with one function, whose `body` has a line for each label and instruction.
pub fn mir(body: &str) -> String {
    let lines = body.lines().map(str::trim).filter(|line| !line.is_empty());
    let indented: String = lines
        .map(|line| format!("{}{line}\n", if line.starts_with("bb.") { "  " } else { "    " }))
        .collect();
    let entry = if indented.starts_with("  bb.") { "" } else { "  bb.0:\n" };
    format!("---\nname: f\ntracksRegLiveness: true\nbody: |\n{entry}{indented}")
}

/// Every stage on `chip`, with the verifier after each.
pub fn options(chip: &str) -> Options {
    Options {
        triple: Some("amdgcn-amd-amdhsa".into()),
        cpu: Some(chip.into()),
        verify_each: true,
        ..Options::default()
    }
}

pub fn compile(text: &str, options: &Options) -> Output {
    tinsel::compile(text, options).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The first function of a MIR file.
pub fn read(text: &str) -> Function {
    let (file, mut function) = (MirFile::split(text).unwrap(), Function::default());
    file.documents[0]
        .read(tables(), file.module.as_ref(), &mut function)
        .unwrap_or_else(|error| panic!("{error}\n{text}"));
    function
}

/// The assembly that llc makes of selected MIR, with its verifier on after each pass.
pub fn finish(selected: &str, chip: &str) -> String {
    let file = tempfile::Builder::new().suffix(".mir").tempfile().unwrap();
    // llc 22 writes `$vcc_lo` as an implicit operand in a wave of 32, but reads only `$vcc`.
    std::fs::write(&file, selected.replace("implicit $vcc_lo", "implicit $vcc")).unwrap();
    let output = Command::new("llc-22")
        .args(["-mtriple=amdgcn-amd-amdhsa", "-mattr=-real-true16", "-mcpu", chip, "-o", "-"])
        .args(["-global-isel", "-start-after=instruction-select", "-verify-machineinstrs"])
        .arg(file.path())
        .output()
        .expect("llc-22 is on PATH");
    assert!(output.status.success(), "{}\n{selected}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
