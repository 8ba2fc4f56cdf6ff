//! The encodings of the shipped description of AMDGPU.

mod cases;
mod llvm_mc;
mod samples;

use std::collections::HashSet;
use std::sync::LazyLock;
use tinsel_code::Codec;
use tinsel_tables::{Subtarget, Tables};

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let rules = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../rules");
    let files = tinsel_codegen::Disk::new().library(&rules);
    tinsel_codegen::compile(rules.join("amdgpu/amdgpu.tin"), &files)
        .unwrap_or_else(|errors| panic!("{}", errors.render(false)))
        .tables
});

/// A chip, and a feature to switch on.
#[derive(Clone, Copy, Debug)]
struct Machine(&'static str, &'static str);

impl Machine {
    /// A chip for each set of instructions and encodings, and one for each generation's other wave size.
    fn all() -> Vec<Machine> {
        let wave32 = TABLES.feature_flagged("wavefrontsize32").unwrap();
        let sizes = |chip: &'static tinsel_tables::Chip| {
            let own = chip.features.contains(&wave32).then_some(Machine(&chip.name, "wavefrontsize32"));
            own.into_iter().chain([Machine(&chip.name, "wavefrontsize64")])
        };
        let mut seen = HashSet::new();
        let is_new = |machine: &Machine| {
            let subtarget = machine.subtarget();
            let is_usual = subtarget.has(wave32) == TABLES[subtarget.chip()].features.contains(&wave32);
            let opcodes = TABLES.opcodes.iter().filter(|_| is_usual).map(|opcode| opcode.guard);
            let formats = TABLES.encodings.get().formats.iter().map(|format| format.guard);
            seen.insert(opcodes.chain(formats).map(|guard| subtarget.allows(guard)).collect::<Vec<_>>())
        };
        TABLES
            .chips
            .iter()
            .filter(|chip| chip.default_for.is_empty())
            .flat_map(sizes)
            .filter(is_new)
            .collect()
    }

    fn subtarget(self) -> Subtarget {
        let switches = [(TABLES.feature_flagged(self.1).unwrap(), true)];
        Subtarget::new(&TABLES, TABLES.chip_named(self.0).unwrap(), &switches)
    }

    fn codec(self) -> Codec<'static> {
        Codec::new(&TABLES, &self.subtarget())
    }
}
