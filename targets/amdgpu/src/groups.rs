//! The sizes of a function's work-groups, and how many waves of them one SIMD can hold.

use crate::rules::Exports;
use serde::Deserialize;
use tinsel_engine::ir::{Function, Module};
use tinsel_engine::mir::{FunctionInfo, Yaml};
use tinsel_engine::tables::{Subtarget, Tables};

/// The most work-items of any group.
pub const LARGEST: usize = 1024;
const OCCUPANCY: &str = "occupancy";

/// The fewest and the most work-items that a group has, where `function` gives a range that there can be.
pub fn sizes(function: &Function) -> Option<(usize, usize)> {
    let (least, most) = function.attributes.get("amdgpu-flat-work-group-size")?.split_once(',')?;
    let (least, most) = (least.trim().parse().ok()?, most.trim().parse().ok()?);
    (1 <= least && least <= most && most <= LARGEST).then_some((least, most))
}

/// The size of a group on `axis`, where `function` fixes that.
pub fn required_extent(module: &Module, function: &Function, axis: usize) -> Option<usize> {
    let extents = module.integers(function.symbol.metadata.get("reqd_work_group_size")?)?;
    usize::try_from(*extents.get(axis)?).ok().filter(|extent| (1..=LARGEST).contains(extent))
}

/// The most work-items that `function` lets a dispatch put in a group, where it says.
pub fn largest_launch(module: &Module, function: &Function) -> Option<usize> {
    let required: Option<usize> = (0..3).map(|axis| required_extent(module, function, axis)).product();
    required.filter(|&it| it <= LARGEST).into_iter().chain(sizes(function).map(|it| it.1)).min()
}

/// `GroupRoom` of `rules/amdgpu/register_use.tin`.
#[derive(Deserialize)]
struct Room {
    waves: usize,
    lanes: usize,
    simds: usize,
    lds_bytes: usize,
    barriers: usize,
}

/// Sets `occupancy` to what LDS and the size of the groups allow, unless the function states it.
pub fn declare_occupancy(
    info: &mut FunctionInfo,
    ir: Option<&Function>,
    tables: &Tables,
    chip: &Subtarget,
    names: &Exports,
) {
    let stated = |key| info.target.get(key).and_then(Yaml::text)?.parse::<usize>().ok();
    if stated(OCCUPANCY).is_some_and(|waves| waves != 0) {
        return;
    }
    let Ok(room) = chip.derived(|| tables.read::<Room>(names.GroupRoom, chip)) else { return };
    let groups_in_lds = stated("ldsSize").and_then(|size| room.lds_bytes.checked_div(size));
    let waves_with = |items: usize| {
        let waves = items.div_ceil(room.lanes);
        let barriers = if waves == 1 { usize::MAX } else { room.barriers };
        waves * (room.waves * room.simds / waves).min(barriers).min(groups_in_lds.unwrap_or(usize::MAX))
    };
    let (least, most) = ir.and_then(sizes).unwrap_or((1, LARGEST));
    let waves = waves_with(least).max(waves_with(most));
    info.target.set(OCCUPANCY, waves.div_ceil(room.simds).min(room.waves).max(1));
}
