//! The ways from LLVM IR to a code object.

use crate::tools::Folder;
use crate::{Bench, Error};
use regex::Regex;
use std::fmt;
use std::sync::LazyLock;

pub const TRIPLE: &str = "target triple = \"amdgcn-amd-amdhsa\"\n";

/// What llc compiles in place of `gpu.ll`, if a folder has it.
pub const FOR_LLC: &str = "reducible.ll";

/// A chip with one of its wave sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chip {
    /// Its name for `-mcpu`.
    pub name: &'static str,
    /// The lanes of a wave.
    pub lanes: u32,
}

impl Chip {
    fn has(self, bench: &Bench, flag: &str) -> bool {
        let tables = bench.target.engine().tables();
        let both = tables.chip_named(self.name).zip(tables.feature_flagged(flag));
        both.is_some_and(|(chip, feature)| tables[chip].features.contains(&feature))
    }
}

/// The usual chips: one of each generation that the simulator runs.
pub const CHIPS: [Chip; 8] = [
    Chip { name: "gfx900", lanes: 64 },
    Chip { name: "gfx942", lanes: 64 },
    Chip { name: "gfx1030", lanes: 32 },
    Chip { name: "gfx1030", lanes: 64 },
    Chip { name: "gfx1101", lanes: 32 },
    Chip { name: "gfx1101", lanes: 64 },
    Chip { name: "gfx1201", lanes: 32 },
    Chip { name: "gfx1201", lanes: 64 },
];

/// Who compiles a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    /// `llc -O2` does everything.
    Llc,
    /// Tinsel does everything.
    Tinsel,
    /// The same, with so few registers that most kernels spill.
    Cramped,
    /// llc translates, Tinsel selects, and llc finishes.
    Selector,
}

/// A chip and a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Setup {
    pub chip: Chip,
    pub route: Route,
}

/// What llc 22 writes in MIR and cannot read back, or gets wrong, and what to put in its place.
static MENDS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        (r"(?m), mmra !\d+|^ +LIFETIME_(START|END) .*\n", ""),
        (r"(implicit(?:-def)? (?:dead |killed |undef )*)\$vcc_lo", "$1$$vcc"),
        // A pointer goes on the stack in two halves, each of which claims the size of the whole.
        (r"(:_\(s32\) = G_LOAD .*load )\(p[014]\)( from %fixed-stack)", "$1(s32)$2"),
        (r"(G_STORE %\d+\(s32\), .*store )\(p[014]\)( into (?:stack|%fixed-stack))", "$1(s32)$2"),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).expect("a valid pattern"), replacement))
});

fn mended(mir: String) -> String {
    MENDS
        .iter()
        .fold(mir, |text, (pattern, replacement)| pattern.replace_all(&text, *replacement).into_owned())
}

/// `module`, with a limit on the registers of each kernel. One that calls needs those of the calling convention.
fn cramped(module: &str) -> String {
    let limited = |function: &str| {
        let Some((before, rest)) = function.split_once("define amdgpu_kernel ") else {
            return function.to_owned();
        };
        let calls = rest.lines().any(|line| line.contains("call ") && !line.contains("@llvm."));
        let (vgprs, sgprs) = if calls { (48, 56) } else { (24, 40) };
        let limits = format!(r#" "amdgpu-num-vgpr"="{vgprs}" "amdgpu-num-sgpr"="{sgprs}" {{"#);
        format!("{before}define amdgpu_kernel {}", rest.replacen(" {\n", &(limits + "\n"), 1))
    };
    module.split_inclusive("\n}\n").map(limited).collect()
}

impl Setup {
    /// Each of `chips` by each of `routes`.
    pub fn all(chips: &[Chip], routes: &[Route]) -> Vec<Setup> {
        chips.iter().flat_map(|&chip| routes.iter().map(move |&route| Setup { chip, route })).collect()
    }

    /// The flags of the command that choose it.
    pub(crate) fn flags(self, bench: &Bench) -> String {
        let plain = if bench.optimize { "" } else { " --no-combine" };
        format!("--chip {} --wave {} --route {}{plain}", self.chip.name, self.chip.lanes, self.route)
    }

    /// Compiles `gpu.ll` in `folder`, and leaves each step's file beside it.
    pub(crate) fn build(self, bench: &Bench, folder: &Folder) -> Result<Vec<u8>, Error> {
        let Chip { name, lanes } = self.chip;
        let (stem, features) =
            (format!("{name}-{lanes}-{}", self.route), format!("-real-true16,+wavefrontsize{lanes}"));
        let llc = format!("llc-22 -O2 -mcpu={name} -mattr={features}");
        let options = tinsel::Options {
            cpu: Some(name.into()),
            features,
            optimize: bench.optimize,
            verify_each: true,
            jobs: 1,
            ..Default::default()
        };
        if let Route::Tinsel | Route::Cramped = self.route {
            let source = folder.read_text("gpu.ll")?;
            let source = if self.route == Route::Cramped { cramped(&source) } else { source };
            folder.write(&format!("{stem}.ll"), &source)?;
            let options = tinsel::Options { file_type: tinsel::FileType::CodeObject, ..options };
            let object = tinsel::compile_with(bench.target, &source, &options)?.into_bytes();
            folder.write(&format!("{stem}.hsaco"), &object)?;
            return Ok(object);
        }
        let mut source = folder.read_text(if folder.has(FOR_LLC) { FOR_LLC } else { "gpu.ll" })?;
        if !self.chip.has(bench, "architected-flat-scratch") {
            // llc's caller puts these in the registers of the scratch descriptor, and its callee looks further on.
            source = source.replace(" inreg ", " ");
        }
        if self.route == Route::Llc {
            folder.write(&format!("{stem}.ll"), source)?;
            folder.run(&format!("{llc} {stem}.ll -filetype=obj -o {stem}.o"))?;
        } else {
            let (generic, selected) = (format!("{stem}.generic.mir"), format!("{stem}.mir"));
            // llc writes no MIR for an internal function whose calls it has removed, and crashes without it.
            folder.write("visible.ll", source.replace("define internal ", "define hidden "))?;
            folder.run(&format!("{llc} -global-isel -stop-after=irtranslator visible.ll -o {generic}"))?;
            let text = mended(folder.read_text(&generic)?);
            folder.write(&generic, &text)?;
            folder.write(&selected, mended(tinsel::compile_with(bench.target, &text, &options)?.mir()))?;
            // llc verifies the MIR that it reads.
            folder.run(&format!(
                "{llc} -global-isel -start-after=instruction-select {selected} -filetype=obj -o {stem}.o"
            ))?;
        }
        folder.run(&format!("ld.lld-22 -shared --no-undefined --threads=1 {stem}.o -o {stem}.hsaco"))?;
        folder.read(&format!("{stem}.hsaco"))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} wave{} by {}", self.chip.name, self.chip.lanes, self.route)
    }
}
