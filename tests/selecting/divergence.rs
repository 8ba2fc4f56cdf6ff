//! Whatever can give lanes different results from equal inputs must say so, or a scalar register would hold one lane's.

use crate::common::{Folder, tables};
use std::collections::HashSet;
use std::process::Command;
use tinsel::engine::tables::semantics::{Primitive, Term};
use tinsel::engine::tables::{Divergence, Opcode, OpcodeInfo, OpcodeKind, RuleSetId, Traits};

/// The instructions with results that are taken for uniform whenever their inputs are.
fn inheriting() -> impl Iterator<Item = (Opcode, &'static OpcodeInfo)> {
    let has_rule = |opcode| tables()[RuleSetId::DIVERGENT].matchers.iter().any(|(own, _)| *own == opcode);
    (0..).map(Opcode).zip(&tables().opcodes).filter(move |&(opcode, info)| {
        info.divergence == Divergence::Inherited
            && tables().signature(opcode).results > 0
            && !has_rule(opcode)
    })
}

fn result_depends_on_lane(opcode: Opcode) -> bool {
    let semantics = tables().semantics.get();
    let (mut open, mut seen) = (Vec::from_iter(semantics.meanings[opcode.index()].results), HashSet::new());
    while let Some(id) = open.pop() {
        match &semantics.terms[id.0 as usize] {
            Term::Call(Primitive::LaneId | Primitive::Update, _) => return true,
            term => open.extend(term.children().into_iter().filter(|&child| seen.insert(child))),
        }
    }
    false
}

#[test]
fn atomics_private_loads_and_what_reads_its_lane_are_sources() {
    let is_source = |&(opcode, info): &(Opcode, &OpcodeInfo)| {
        let may_be_private =
            ["FLAT_LOAD", "SCRATCH_LOAD", "BUFFER_LOAD"].iter().any(|it| info.name.starts_with(it));
        may_be_private
            || info.name.to_uppercase().contains("ATOMIC_") && info.traits.contains(Traits::MAY_STORE)
            || result_depends_on_lane(opcode)
    };
    // A descriptor may add the lane's number. llc ignores that, and leaves branches on these loads unstructured.
    let is_generic_buffer_load = |info: &OpcodeInfo| {
        info.is_generic() && info.name.to_uppercase().replace('.', "_").contains("BUFFER_LOAD")
    };
    let unmarked: Vec<_> = inheriting()
        .filter(|it| !is_generic_buffer_load(it.1))
        .filter(is_source)
        .map(|(_, info)| &info.name)
        .collect();
    assert!(unmarked.is_empty(), "these need `divergent` or `uniform`: {unmarked:?}");
    assert!(result_depends_on_lane(tables().opcode_named("V_WRITELANE_B32").unwrap()));
}

#[test]
#[ignore = "needs llc-22"]
fn llc_knows_no_other_intrinsic_as_a_source() {
    let has_results = |&(opcode, _): &(Opcode, &OpcodeInfo)| tables().signature(opcode).results > 0;
    let never = (0..)
        .map(Opcode)
        .zip(&tables().opcodes)
        .filter(|it| it.1.divergence == Divergence::Never && has_results(it));
    let control = tables().opcodes.iter().filter(|info| info.name == "llvm.amdgcn.ds.swizzle");
    let intrinsics = inheriting()
        .chain(never)
        .map(|(_, info)| info)
        .chain(control)
        .filter(|info| info.kind == OpcodeKind::Intrinsic);
    // llc does not count an intrinsic's operands.
    let line = |(number, info): (usize, &OpcodeInfo)| {
        let convergent = if info.traits.contains(Traits::CONVERGENT) { "_CONVERGENT" } else { "" };
        let has_effects = info.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE | Traits::SIDE_EFFECTS);
        let name = info.name.split('/').next().unwrap();
        let effects = if has_effects { "_W_SIDE_EFFECTS" } else { "" };
        format!("%{number}:_(s32) = G_INTRINSIC{convergent}{effects} intrinsic(@{name})\n")
    };
    let folder = Folder::with(&[(
        "all.mir",
        &crate::common::mir(&intrinsics.enumerate().map(line).collect::<String>()),
    )]);
    let flags = [
        "-mtriple=amdgcn",
        "-mcpu=gfx1201",
        "-run-pass=print-machine-uniformity",
        "-filetype=null",
        "all.mir",
    ];
    let output = Command::new("llc-22").args(flags).current_dir(&folder.0).output().unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{report}");
    let sources = report.lines().filter(|line| line.contains("DIVERGENT"));
    assert_eq!(
        sources.filter_map(|line| line.split_once('@')).map(|it| it.1).collect::<Vec<_>>(),
        ["llvm.amdgcn.ds.swizzle)"]
    );
}
