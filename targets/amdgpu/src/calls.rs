//! Selects calls. No rule can, because their operands, which the calling convention has laid out, pass through.
//!
//! A callee that differs between lanes is called once for each value, in a waterfall loop.

use crate::rules::Exports;
use tinsel_engine::mir::{Function, InstId, Operand, Point};
use tinsel_engine::tables::op;

/// Turns the `G_SI_CALL` `call` into `SI_CALL`, and records that the function needs a frame for calls.
pub fn select(function: &mut Function, call: InstId, exports: &Exports) {
    function.set_opcode(call, exports.SI_CALL);
    function.info.frame.info.set("hasCalls", true);
}

/// Brings the copies of `call`'s arguments and results next to it, and gives the first and last of them all.
/// A loop around the call must repeat these, and nothing else.
pub fn gather(function: &mut Function, call: InstId, exports: &Exports) -> (InstId, InstId) {
    let copies = |function: &Function, backwards: bool| -> Vec<InstId> {
        let step = |&inst: &InstId| if backwards { function[inst].prev() } else { function[inst].next() };
        let is_within = |&inst: &InstId| {
            ![exports.ADJCALLSTACKUP, exports.ADJCALLSTACKDOWN].contains(&function[inst].opcode())
        };
        // An argument is a register that the call reads and a copy writes, and a result the other way round.
        let is_passed = |&inst: &InstId| {
            match function.operands(inst).get(usize::from(!backwards)) {
            Some(&Operand::Phys { reg: passed, .. }) if function[inst].opcode() == op::COPY => function
                .inputs(call)
                .iter()
                .any(|it| matches!(*it, Operand::Phys { reg, .. } if reg == passed && it.is_def() != backwards)),
            _ => false,
        }
        };
        std::iter::successors(step(&call), step).take_while(is_within).filter(is_passed).collect()
    };
    let (mut first, mut last) = (call, call);
    for copy in copies(function, true) {
        first = move_to(function, copy, Point::Before(first));
    }
    for copy in copies(function, false) {
        last = move_to(function, copy, function.after(last));
    }
    (first, last)
}

fn move_to(function: &mut Function, inst: InstId, at: Point) -> InstId {
    if at != Point::Before(inst) {
        function.move_to(inst, at);
    }
    inst
}
