//! How many waves of a function one SIMD can hold, as far as LDS and the size of its groups decide that.

use crate::inputs;
use crate::rules::Exports;
use tinsel_engine::ir;
use tinsel_engine::mir::{FunctionInfo, Yaml};
use tinsel_engine::tables::{Subtarget, Tables};

const KEY: &str = "occupancy";
const SIMDS: i64 = 4;
const LARGEST_GROUP: i64 = 1024;
/// Each group of several waves takes one.
const BARRIERS: i64 = 16;

/// Sets `occupancy`, unless the function states it.
pub fn declare(
    info: &mut FunctionInfo,
    ir: Option<&ir::Function>,
    tables: &Tables,
    subtarget: &Subtarget,
    exports: &Exports,
) {
    let stated = |key| info.target.get(key).and_then(Yaml::text).and_then(|text| text.parse::<i64>().ok());
    if stated(KEY).is_some_and(|waves| waves != 0) {
        return;
    }
    let of_chip = |name| {
        let index = tables.chip_fields.iter().position(|known| known == name)?;
        Some(tables[subtarget.chip()].fields[index]).filter(|&value| value > 0)
    };
    let (Some(most), Some(lds)) = (of_chip("waves_per_simd"), of_chip("lds_bytes")) else { return };
    // Two compute units that work as one have twice the LDS and the barriers, for the same four SIMDs.
    let is_paired = subtarget.has(exports.GFX10Insts) && !subtarget.has(exports.CuMode);
    let units = if is_paired { 2 } else { 1 };
    let simds = if subtarget.has(exports.GFX10Insts) && !is_paired { SIMDS / 2 } else { SIMDS };
    let groups_in_lds =
        stated("ldsSize").and_then(|size| (units * lds).checked_div(size)).unwrap_or(i64::MAX);
    let waves_with = |group_size: i64| {
        let lanes = if subtarget.has(exports.Wave32) { 32 } else { 64 };
        let waves = (group_size.clamp(1, LARGEST_GROUP) + lanes - 1) / lanes;
        let barriers = if waves == 1 { i64::MAX } else { units * BARRIERS };
        waves * (most * simds / waves).min(barriers).min(groups_in_lds)
    };
    let (least, largest) = ir.and_then(inputs::work_group_sizes).unwrap_or((1, LARGEST_GROUP));
    let waves = waves_with(least).max(waves_with(largest));
    info.target.set(KEY, ((waves + simds - 1) / simds).clamp(1, most));
}
