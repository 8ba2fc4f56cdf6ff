//! An invented chip, `aurora`, added to the AMDGPU description from outside the library.

use tinsel::{Error, Options};
use tinsel_amdgpu::Amdgpu;
use tinsel_engine::{BindError, Context, Refusal};

mod aurora {
    tinsel_macros::target!("rules/aurora.tin");
}

/// The first part, which is rules alone.
pub fn aurora() -> Result<Amdgpu<'static>, BindError> {
    Amdgpu::new(aurora::tables(), &[])
}

mod low_power {
    tinsel_macros::target!("rules/low_power.tin");
}

struct Hooks;

// The trait has only the hooks that this crate's rules declare. `Amdgpu::new` adds those of AMDGPU.
impl low_power::Hooks for Hooks {
    fn has_attribute(cx: &mut Context<'_>, name: &str) -> Result<bool, Refusal> {
        Ok(cx.ir_function().is_some_and(|function| function.attributes.get(name).is_some()))
    }
}

/// The second part, which adds a hook.
pub fn aurora_with_hook() -> Result<Amdgpu<'static>, BindError> {
    Amdgpu::new(low_power::tables(), &low_power::hooks::<Hooks>())
}

/// A function in generic MIR that shows what is new.
pub const HASH: &str = include_str!("../hash.mir");

/// Selects instructions for `mir` on `chip`.
pub fn select(target: &Amdgpu<'_>, chip: &str, mir: &str) -> Result<String, Error> {
    let options = Options { cpu: Some(chip.into()), simplify: true, ..Options::default() };
    Ok(tinsel::compile_with(target, mir, &options)?.mir())
}
