//! Works around an erratum of exports: a shader must run at a raised priority, and drop that for a moment after it exports.

use crate::finish::expand::{Step, build_all};
use crate::rules::Exports;
use serde::Deserialize;
use tinsel_engine::mir::{InstId, Operand, Point};
use tinsel_engine::tables::{Opcode, SetId};
use tinsel_engine::{Context, PassResult};

/// `ExportPriority` of `rules/amdgpu/late/hazards.tin`.
#[derive(Deserialize)]
struct Workaround {
    exports: SetId,
    spared_conventions: Vec<String>,
    called_conventions: Vec<String>,
    set: Opcode,
    usual: i64,
    highest: i64,
    at_start: Vec<Step>,
    after_exports: Vec<Step>,
    end: SetId,
    before_end: Vec<Step>,
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    if !cx.subtarget.has(names.ExportPriorityBug) {
        return Ok(());
    }
    let (facts, tables) = (cx.read::<Workaround>(names.ExportPriority)?, cx.tables);
    let convention = cx.ir_function().map_or("ccc", |it| it.convention);
    if facts.spared_conventions.iter().any(|it| it == convention) {
        return Ok(());
    }
    let is_called = facts.called_conventions.iter().any(|it| it == convention);
    let mut is_raised = false;
    for inst in cx.function.all_insts().collect::<Vec<_>>() {
        let (opcode, next) = (cx.function[inst].opcode(), cx.function[inst].next());
        let is_in =
            |set, inst: Option<InstId>| inst.is_some_and(|it| tables.is_in(set, cx.function[it].opcode()));
        if opcode == facts.set {
            let asked = cx.function.operands(inst)[0].number().unwrap_or(0);
            cx.function.set_operand(inst, 0, Operand::Imm((asked + facts.usual).min(facts.highest)));
        } else if is_in(facts.exports, Some(inst)) && !is_in(facts.exports, next) {
            let steps = if is_in(facts.end, next) { &facts.before_end } else { &facts.after_exports };
            (cx.at, is_raised) = (cx.function.after(inst), true);
            build_all(cx, steps);
        }
        // A callee may export.
        is_raised |= opcode == names.SI_CALL;
    }
    if is_raised && !is_called {
        let entry = cx.function.layout[0];
        cx.at = cx.function[entry].first().map_or(Point::End(entry), Point::Before);
        build_all(cx, &facts.at_start);
    }
    Ok(())
}
