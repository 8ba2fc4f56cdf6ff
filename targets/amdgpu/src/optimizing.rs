//! The passes of `tinsel-optimize`, with what the rules tell them.

use crate::rules::Exports;
use tinsel_engine::{Context, PassResult};
use tinsel_optimize::{Entry, Machine, Sharing};

pub fn structurize(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let control = cx.read(names.StructuredControl)?;
    tinsel_optimize::structurize(cx, &control)
}

/// Whether float operations may be shared and moved. Under `strictfp` even a plain intrinsic depends on the mode where it stands.
fn may_move_floats(cx: &Context<'_>) -> bool {
    cx.ir_function().is_none_or(|it| !it.attributes.has("strictfp"))
}

macro_rules! with_machine {
    ($($pass:ident $(if $may:ident)?),*) => {$(
        pub fn $pass(cx: &mut Context<'_>, names: &Exports) -> PassResult {
            $(if !$may(cx) {
                return Ok(());
            })?
            let machine = cx.read::<Machine>(names.Optimizing)?;
            tinsel_optimize::$pass(cx, &machine);
            Ok(())
        }
    )*};
}

with_machine!(resolve_pointers, promote, simplify_branches, move_code if may_move_floats);

pub fn number_values(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    if !may_move_floats(cx) {
        return Ok(());
    }
    let machine = cx.read::<Machine>(names.Optimizing)?;
    tinsel_optimize::number_values(cx, &machine)
}

pub fn combine_atomics(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    // A pixel shader has helper lanes, which count as active and store nothing. So has what it calls.
    if cx.ir_function().is_none_or(|it| matches!(it.convention, "amdgpu_ps" | "amdgpu_gfx")) {
        return Ok(());
    }
    let (machine, wave) = (cx.read::<Machine>(names.Optimizing)?, cx.read(names.AcrossLanes)?);
    tinsel_optimize::combine_atomics(cx, &machine, &wave)
}

pub fn improve_accesses(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let machine = cx.read::<Machine>(names.Optimizing)?;
    let entry = crate::registers::is_entry(cx)
        .then(|| Entry { unaliased: unaliased(cx, &machine).unwrap_or_default() });
    tinsel_optimize::improve_accesses(cx, &machine, entry.as_ref());
    Ok(())
}

/// The `noalias` pointers among a kernel's arguments. That of a `byref` one is about the argument's own bytes.
fn unaliased(cx: &Context, machine: &Machine) -> Option<Vec<(i64, Sharing)>> {
    let ir = cx.ir_function().filter(|ir| ir.parameters.iter().any(|it| it.attributes.has("noalias")))?;
    let placed = ir.parameters.iter().map(|it| &it.attributes).zip(cx.module?.packed_parameters(ir)?);
    let found = placed.filter(|(says, _)| says.has("noalias") && !says.has("byref")).map(|(says, place)| {
        let sharing = if says.has("readonly") { Sharing::Unwritten } else { Sharing::Exclusive };
        (machine.arguments_offset + place.offset as i64, sharing)
    });
    Some(found.collect())
}
