//! Passes that change which code runs, or in which lanes. Most tests compare results on the interpreter.

#[path = "../common/mod.rs"]
mod common;
mod optimizing;
mod optimizing_cases;
mod random_graphs;
mod random_shaders;
mod structure;
mod whole_quad;

use tinsel::engine::mir::{Function, InstId, Operand, Point};
use tinsel::engine::tables::{Subtarget, Traits, Ty, op};
use tinsel::{Options, Passes};

/// A GFX11 chip with waves of `lanes`.
fn chip(lanes: u32) -> Subtarget {
    let tables = common::tables();
    let feature = tables.feature_flagged(&format!("wavefrontsize{lanes}")).unwrap();
    Subtarget::new(tables, tables.chip_named("gfx1100").unwrap(), &[(feature, true)])
}

/// What `passes` make of the MIR file `text` on that chip.
fn after(passes: &[&str], text: &str, lanes: u32) -> String {
    let options = Options {
        passes: Passes::only(passes.iter().copied()),
        features: format!("+wavefrontsize{lanes}"),
        simplify: true,
        ..common::options("gfx1100")
    };
    common::compile(text, &options).mir()
}

/// A MIR file whose function has this calling `convention`.
fn function_of(convention: &str, body: &str) -> String {
    format!("--- |\n  define {convention} void @f() {{\n    ret void\n  }}\n...\n{}", common::mir(body))
}

/// How many seeds a property test takes: `usual`, or as many as `TINSEL_SEEDS` says.
fn rounds(usual: u64) -> u64 {
    std::env::var("TINSEL_SEEDS").map_or(usual, |it| it.parse().unwrap())
}

/// Makes each per-lane phi of selected code copies at the ends of its predecessors, where the lanes that take the edge are on.
fn lower_lane_phis(function: &mut Function) {
    let tables = common::tables();
    let class_of = |function: &Function, phi| function[function.operands(phi)[0].reg().unwrap()].class;
    let is_lane_phi = |&it: &InstId| {
        function[it].opcode() == op::PHI
            && tables[tables[class_of(function, it).unwrap()].bank.unwrap()].is_per_lane()
    };
    for phi in function.all_insts().filter(is_lane_phi).collect::<Vec<_>>() {
        let (operands, block) = (function.operands(phi).to_vec(), function[phi].block());
        let mut written = operands[0];
        if operands.iter().any(|it| it.block() >= Some(block)) {
            // The lanes that leave a loop keep the value of their last round.
            let next = function.add_reg(Ty::NONE);
            (function[next].class, written) = (class_of(function, phi), Operand::write(next));
            let top = function.insts(block).find(|&it| function[it].opcode() != op::PHI);
            function.insert(
                top.map_or(Point::End(block), Point::Before),
                op::COPY,
                &[operands[0], Operand::read(next)],
            );
        }
        function.erase(phi);
        for pair in operands[1..].chunks(2) {
            let pred = pair[1].block().unwrap();
            let end = function
                .insts(pred)
                .find(|&it| tables[function[it].opcode()].traits.contains(Traits::TERMINATOR));
            function.insert(end.map_or(Point::End(pred), Point::Before), op::COPY, &[written, pair[0]]);
        }
    }
}
