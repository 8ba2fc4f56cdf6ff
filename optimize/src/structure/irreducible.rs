//! Gives a cycle with several ways in one header, which sends each lane on to where it was going.

use crate::graph::{self, End, Inputs};
use crate::leaves::Leaves;
use rustc_hash::FxHashMap;
use tinsel_engine::mir::{BlockId, CycleId, Function, Operand, Point};
use tinsel_engine::tables::{Predicate, Ty, op};
use tinsel_engine::uniformity::incoming;
use tinsel_engine::{Context, Flow};

/// Each round mends the outermost such cycles.
pub fn make_reducible(cx: &mut Context, ends: &mut Vec<End>) {
    let mut leaves = Leaves::default();
    loop {
        let flow = cx.flow();
        let mut is_covered = vec![false; flow.cycles.count()];
        for cycle in flow.cycles.all() {
            if flow.cycles.parent(cycle).is_some_and(|parent| is_covered[parent.index()]) {
                is_covered[cycle.index()] = true;
            } else if !flow.cycles.is_reducible(cycle) {
                is_covered[cycle.index()] = true;
                add_header(cx.function, &flow, cycle, ends, &mut leaves);
            }
        }
        if !is_covered.contains(&true) {
            return;
        }
        graph::set_ends(cx.function, ends);
        cx.flow_has_changed();
        graph::tidy_layout(cx);
    }
}

fn add_header(
    function: &mut Function,
    flow: &Flow,
    cycle: CycleId,
    ends: &mut Vec<End>,
    leaves: &mut Leaves,
) {
    let is_entry =
        |&block: &BlockId| flow.cfg.preds(block).iter().any(|&pred| !flow.cycles.contains(cycle, pred));
    let entries: Vec<BlockId> = flow.cycles.blocks(cycle).iter().copied().filter(is_entry).collect();
    let header = add_block(function, ends, End::Stop);

    // Each edge to an entry gets a block, which stands for it in the header's phis.
    let mut edges = Vec::new();
    for (&entry, number) in entries.iter().zip(0..) {
        for &pred in flow.cfg.preds(entry) {
            let edge = add_block(function, ends, End::Jump(header));
            ends[pred.index()].targets_mut().iter_mut().filter(|to| **to == entry).for_each(|to| *to = edge);
            edges.push((edge, pred, entry, number));
        }
    }
    for &entry in &entries {
        for phi in graph::phi_list(function, entry) {
            let result = graph::result_of(function, phi);
            let given: FxHashMap<_, _> =
                incoming(function, phi).map(|(_, value, from)| ((from, entry), value)).collect();
            let undefined = leaves.undefined(function, function[result].ty);
            let inputs: Inputs = edges
                .iter()
                .map(|&(edge, pred, to, _)| (*given.get(&(pred, to)).unwrap_or(&undefined), edge))
                .collect();
            function.erase(phi);
            graph::add_phi(function, header, result, &inputs);
        }
    }
    let (goal, mut test) = (function.add_reg(Ty::S32), header);
    let numbers: Inputs =
        edges.iter().map(|&(edge, .., number)| (leaves.constant(function, Ty::S32, number), edge)).collect();
    graph::add_phi(function, header, goal, &numbers);

    for (index, pair) in entries.windows(2).enumerate() {
        let next = if index + 2 == entries.len() { pair[1] } else { add_block(function, ends, End::Stop) };
        let (is_goal, number) = (function.add_reg(Ty::S1), leaves.constant(function, Ty::S32, index as i64));
        let operands = [
            Operand::write(is_goal),
            Operand::Predicate(Predicate::EQUAL),
            Operand::read(goal),
            Operand::read(number),
        ];
        function.insert(Point::End(test), op::G_ICMP, &operands);
        ends[test.index()] = End::Branch(is_goal, [pair[0], next]);
        test = next;
    }
}

fn add_block(function: &mut Function, ends: &mut Vec<End>, end: End) -> BlockId {
    ends.push(end);
    function.add_block()
}
