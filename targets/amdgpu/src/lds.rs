//! Lays out the LDS variables of a kernel.
//!
//! Most come with their address. The others follow what `ldsSize` already counts, and all arrays of
//! unknown size share the end, where the dispatch adds their room.

use crate::hooks::global_of;
use crate::{inputs, registers};
use std::collections::HashMap;
use tinsel_engine::ir::Global;
use tinsel_engine::tables::op;
use tinsel_engine::{Context, Refusal};

/// The addresses that this pass has given out.
#[derive(Default)]
struct Layout(Option<HashMap<String, i64>>);

/// The address of the variable `name`, in an LDS of `capacity` bytes.
pub fn address(cx: &mut Context<'_>, name: &str, capacity: i64) -> Result<i64, Refusal> {
    let global = cx.module.and_then(|module| module.global(name));
    let global = global.ok_or_else(|| Refusal::new(format!("`@{name}` is no variable of the module")))?;
    if global.is_initialized() {
        return Err(Refusal::new(format!("`@{name}` has an initializer, and LDS cannot be initialized")));
    }
    if let Some(address) = global.absolute_address() {
        return Ok(address);
    }
    if !registers::is_entry(cx) {
        return Err(Refusal::new(format!("`@{name}` has no fixed address, so only a kernel can use it")));
    }
    if cx.state::<Layout>().0.is_none() {
        cx.state::<Layout>().0 = Some(lay_out(cx, global.symbol.address_space, capacity)?);
    }
    let address = cx.state::<Layout>().0.as_ref().and_then(|addresses| addresses.get(name).copied());
    address.ok_or_else(|| Refusal::new(format!("`@{name}` is not in the address space of LDS")))
}

fn lay_out(cx: &mut Context<'_>, address_space: u32, capacity: i64) -> Result<HashMap<String, i64>, Refusal> {
    let uses = cx.function.all_insts().filter(|&inst| cx.function[inst].opcode() == op::G_GLOBAL_VALUE);
    let is_unplaced = |global: &&Global| {
        global.symbol.address_space == address_space && global.absolute_address().is_none()
    };
    let globals = uses.filter_map(|inst| cx.module?.global(global_of(cx, inst).ok()?.0)).filter(is_unplaced);
    let (dynamic, fixed): (Vec<&Global>, Vec<&Global>) = globals.partition(|global| global.size == 0);

    let mut addresses = HashMap::new();
    let mut end = i128::from(inputs::number(cx, ["ldsSize"])?.unwrap_or(0));
    let aligned = |offset: i128, align: u64| (offset + i128::from(align) - 1) & -i128::from(align);
    for global in fixed {
        addresses.entry(global.symbol.name.to_string()).or_insert_with(|| {
            end = aligned(end, global.align) + i128::from(global.size);
            (end - i128::from(global.size)) as i64
        });
    }
    if let Some(align) = dynamic.iter().map(|global| global.align).max() {
        end = aligned(end, align);
        addresses.extend(dynamic.iter().map(|global| (global.symbol.name.to_string(), end as i64)));
        cx.function.info.target.set("dynLDSAlign", align);
    }
    if end > capacity.into() {
        return Err(Refusal::new(format!(
            "the kernel needs {end} bytes of LDS, and the chip has {capacity}"
        )));
    }
    cx.function.info.target.set("ldsSize", end);
    Ok(addresses)
}
