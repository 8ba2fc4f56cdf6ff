//! The encodings of the shipped description of AMDGPU.

mod cases;
mod llvm_mc;
mod samples;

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
    /// Every chip, and in the other wave size each that has two.
    fn all() -> Vec<Machine> {
        let wave32 = TABLES.feature_flagged("wavefrontsize32").unwrap();
        let sizes = |chip: &'static tinsel_tables::Chip| {
            let own = chip.features.contains(&wave32).then_some(Machine(&chip.name, "wavefrontsize32"));
            own.into_iter().chain([Machine(&chip.name, "wavefrontsize64")])
        };
        TABLES.chips.iter().flat_map(sizes).collect()
    }

    fn codec(self) -> Codec<'static> {
        let switches = [(TABLES.feature_flagged(self.1).unwrap(), true)];
        Codec::new(&TABLES, &Subtarget::new(&TABLES, TABLES.chip_named(self.0).unwrap(), &switches))
    }
}
