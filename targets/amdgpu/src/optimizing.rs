//! The passes of `tinsel-optimize`, with what the rules tell them.

use crate::rules::Exports;
use tinsel_engine::{Context, PassResult};

pub fn structurize(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let control = cx.read(names.StructuredControl)?;
    tinsel_optimize::structurize(cx, &control)
}
