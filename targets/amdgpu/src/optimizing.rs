//! The passes of `tinsel-optimize`, with what the rules tell them.

use crate::rules::Exports;
use tinsel_engine::{Context, PassResult};
use tinsel_optimize::{Entry, Machine};

pub fn structurize(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let control = cx.read(names.StructuredControl)?;
    tinsel_optimize::structurize(cx, &control)
}

macro_rules! with_machine {
    ($($pass:ident),*) => {$(
        pub fn $pass(cx: &mut Context<'_>, names: &Exports) -> PassResult {
            let machine = cx.read::<Machine>(names.Optimizing)?;
            tinsel_optimize::$pass(cx, &machine);
            Ok(())
        }
    )*};
}

with_machine!(resolve_pointers, promote, simplify_branches, number_values, move_code);

pub fn improve_accesses(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let machine = cx.read::<Machine>(names.Optimizing)?;
    let is_entry = cx.function.info.target.get("isEntryFunction").and_then(|it| it.text()) == Some("true");
    let entry = is_entry.then(|| Entry { unaliased: Vec::new() });
    tinsel_optimize::improve_accesses(cx, &machine, entry.as_ref());
    Ok(())
}
