//! The passes that are AMDGPU's own, in their order.

use crate::rules::Exports;
use tinsel_engine::{Context, Pass, PassResult};

type Run = fn(&mut Context<'_>, &Exports) -> PassResult;

pub const PIPELINE: &[(Pass, Run)] = &[
    (Pass::early(&["separate-bfloats"]), |cx, _| cx.forget_bfloats()),
    (Pass::early(&["infer-address-spaces"]).optimizing(), crate::optimizing::resolve_pointers),
    (Pass::early(&["amdgpu-promote-alloca"]).optimizing(), crate::optimizing::promote),
    (Pass::early(&["simplifycfg"]).optimizing(), crate::optimizing::simplify_branches),
    (Pass::early(&["gvn"]).optimizing(), crate::optimizing::number_values),
    (Pass::early(&["load-store-vectorizer"]).optimizing(), crate::optimizing::improve_accesses),
    (Pass::early(&["code-motion"]).optimizing(), crate::optimizing::move_code),
    (Pass::early(&["amdgpu-atomic-optimizer"]).optimizing(), crate::optimizing::combine_atomics),
    (Pass::early(&["structurizecfg"]), crate::optimizing::structurize),
    (Pass::late(&["finalize-isel"]), crate::frame::choose_registers),
    (Pass::late(&["expand-isel-pseudos"]), crate::pseudos::expand),
    (Pass::late(&["si-fold-operands"]).optimizing(), crate::fold::run),
    (Pass::late(&["machine-scheduler"]).optimizing(), crate::schedule::run),
    (Pass::late(&["si-lower-control-flow"]), crate::masking::lower),
    (Pass::late(&["si-wqm"]), crate::whole_quad::run),
    (Pass::late(&["regalloc"]), crate::allocate::run),
    (Pass::late(&["prologepilog", "prolog-epilog"]), crate::frame::lower),
    (Pass::late(&["postrapseudos"]), crate::finish::expand::run),
    (Pass::late(&["si-late-branch-lowering"]), crate::whole_quad::lower_early_exits),
    (Pass::late(&["branch-folder"]), crate::finish::branches::run),
    (Pass::late(&["si-memory-legalizer"]), crate::timing::memory_model::run),
    (Pass::late(&["si-insert-waitcnts"]), crate::timing::waits::run),
    (Pass::late(&["gcn-create-vopd"]).optimizing(), crate::timing::pairs::run),
    (Pass::late(&["export-priority"]), crate::timing::priority::run),
    (Pass::late(&["post-RA-hazard-rec"]), crate::timing::hazards::run),
    (Pass::late(&["si-insert-hard-clauses"]).optimizing(), crate::timing::clauses::run),
    (Pass::late(&["amdgpu-insert-delay-alu"]).optimizing(), crate::timing::delays::run),
    (Pass::late(&["expand-addresses"]), crate::finish::addresses::run),
];
