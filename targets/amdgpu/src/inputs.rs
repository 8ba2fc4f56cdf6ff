//! Reads what `machineFunctionInfo` says about a function.

use tinsel_engine::mir::Yaml;
use tinsel_engine::tables::{PhysReg, Ty};
use tinsel_engine::{Context, Refusal};

/// The field that lists the registers in which a function is handed its implicit inputs.
pub const ARGUMENTS: &str = "argumentInfo";
/// The entry of [`ARGUMENTS`] for the first register that holds a kernel's own arguments.
pub const FIRST_PRELOADED: &str = "firstKernArgPreloadReg";
/// The field that counts those registers.
pub const PRELOADED_COUNT: &str = "numKernargPreloadSGPRs";

/// The part of `machineFunctionInfo` that `path` leads to.
pub fn field<'c, 'p>(cx: &'c Context<'_>, path: impl IntoIterator<Item = &'p str>) -> Option<&'c Yaml> {
    path.into_iter().try_fold(&cx.function.info.target, Yaml::get)
}

/// A number in a field or an attribute, which may be hexadecimal.
pub fn parse_number(text: &str) -> Option<i64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16)).ok()
}

/// The number or truth value at `path`, if that field is there.
pub fn number<'p>(
    cx: &Context<'_>,
    path: impl IntoIterator<Item = &'p str> + Clone,
) -> Result<Option<i64>, Refusal> {
    let Some(field) = field(cx, path.clone()) else { return Ok(None) };
    let value = field.text().and_then(|text| parse_number(text).or(text.parse::<bool>().ok().map(i64::from)));
    let name = || path.into_iter().collect::<Vec<_>>().join(".");
    value.map(Some).ok_or_else(|| Refusal::new(format!("`{}` in `machineFunctionInfo` is no number", name())))
}

/// The register that holds the input `name`, if the function has that.
pub fn place(cx: &Context<'_>, name: &str) -> Option<PhysReg> {
    crate::registers::register_in(cx.tables, field(cx, [ARGUMENTS, name, "reg"])?)
}

/// The register that holds the input `name`, which has type `ty`.
pub fn register(cx: &Context<'_>, name: &str, ty: Ty) -> Result<PhysReg, Refusal> {
    let written = field(cx, [ARGUMENTS, name, "reg"]).and_then(Yaml::text);
    let written = written
        .ok_or_else(|| Refusal::new(format!("the function's `{ARGUMENTS}` has no register for `{name}`")))?;
    place(cx, name).filter(|&register| cx.tables.register_bits(register) == ty.bits()).ok_or_else(|| {
        Refusal::new(format!(
            "`{written}`, which `{ARGUMENTS}` gives for `{name}`, is no register of {} bits",
            ty.bits()
        ))
    })
}
