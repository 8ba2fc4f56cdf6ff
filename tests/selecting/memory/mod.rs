//! Memory and graphics on every generation of AMDGPU.

mod accesses;
mod cases;
mod forms;

use tinsel::Options;

/// The options for a machine that is written as a chip, and perhaps a space and the text of `-mattr`.
fn options(machine: &str) -> Options {
    let (chip, features) = machine.split_once(' ').unwrap_or((machine, ""));
    Options { triple: Some("amdgcn--".into()), features: features.into(), ..crate::common::options(chip) }
}
