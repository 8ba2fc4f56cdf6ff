//! The passes that are AMDGPU's own, in their order.

use crate::rules::Exports;
use tinsel_engine::{Context, Pass, PassResult};

type Run = fn(&mut Context<'_>, &Exports) -> PassResult;

pub const PIPELINE: &[(Pass, Run)] = &[
    (Pass::early(&["separate-bfloats"]), |cx, _| cx.forget_bfloats()),
    (Pass::early(&["structurizecfg"]), crate::optimizing::structurize),
    (Pass::late(&["finalize-isel"]), crate::frame::choose_registers),
    (Pass::late(&["si-wqm"]), crate::whole_quad::run),
    (Pass::late(&["prologepilog", "prolog-epilog"]), crate::frame::lower),
    (Pass::late(&["si-late-branch-lowering"]), crate::whole_quad::lower_early_exits),
];
