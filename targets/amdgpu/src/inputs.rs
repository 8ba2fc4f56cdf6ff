//! Reads what `machineFunctionInfo` and the IR's attributes say about a function.

use tinsel_engine::mir::Yaml;
use tinsel_engine::tables::{PhysReg, Ty};
use tinsel_engine::{Context, Refusal, ir};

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

/// The number or truth value at `path`, if that field is there.
pub fn number<'p>(
    cx: &Context<'_>,
    path: impl IntoIterator<Item = &'p str> + Clone,
) -> Result<Option<i64>, Refusal> {
    let Some(field) = field(cx, path.clone()) else { return Ok(None) };
    let value = field.text().and_then(|text| match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok().or_else(|| text.parse::<bool>().ok().map(i64::from)),
    });
    let name = || path.into_iter().collect::<Vec<_>>().join(".");
    value.map(Some).ok_or_else(|| Refusal::new(format!("`{}` in `machineFunctionInfo` is no number", name())))
}

/// The register that holds the input `name`, which has type `ty`.
pub fn register(cx: &Context<'_>, name: &str, ty: Ty) -> Result<PhysReg, Refusal> {
    let written = field(cx, [ARGUMENTS, name, "reg"]).and_then(Yaml::text);
    let written = written
        .ok_or_else(|| Refusal::new(format!("the function's `{ARGUMENTS}` has no register for `{name}`")))?;
    let register = written.strip_prefix('$').and_then(|name| cx.tables.register_named(name));
    register.filter(|&register| cx.tables.register_bits(register) == ty.bits()).ok_or_else(|| {
        Refusal::new(format!(
            "`{written}`, which `{ARGUMENTS}` gives for `{name}`, is no register of {} bits",
            ty.bits()
        ))
    })
}

/// The most work-items that a group has, where the function limits that.
pub fn largest_work_group(cx: &Context<'_>) -> Option<i64> {
    Some(work_group_sizes(cx.ir_function()?)?.1)
}

/// The fewest and the most work-items that a group has, where `function` says.
pub fn work_group_sizes(function: &ir::Function) -> Option<(i64, i64)> {
    let (least, most) = function.attributes.get("amdgpu-flat-work-group-size")?.split_once(',')?;
    Some((least.trim().parse().ok()?, most.trim().parse().ok()?))
}

/// The size of a group in `dimension`, where the function fixes that.
pub fn required_extent(cx: &Context<'_>, dimension: usize) -> Option<i64> {
    let sizes = cx.ir_function()?.symbol.metadata.get("reqd_work_group_size")?;
    cx.module?.integers(sizes)?.get(dimension).copied()
}
