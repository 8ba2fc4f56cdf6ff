//! Gives a function one return, for all lanes to reach together.

use crate::graph::{self, End, Inputs};
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, Function, InstId, Operand, Point, RegFlags};
use tinsel_engine::tables::{PhysReg, Traits, op};

/// Merges the returns that are like the last, and gives the block that then has it.
pub fn unify(cx: &mut Context, ends: &mut Vec<End>) -> Option<BlockId> {
    let function = &*cx.function;
    let stops = function.layout.iter().filter(|block| ends[block.index()] == End::Stop);
    let mut returns: Vec<InstId> = stops
        .filter_map(|&block| function[block].last())
        .filter(|&it| cx.traits(it).contains(Traits::TERMINATOR))
        .collect();
    let model = *returns.last()?;
    let (opcode, operands, source) =
        (function[model].opcode(), function.operands(model).to_vec(), function[model].source);
    let results: Vec<PhysReg> = (operands.iter())
        .filter_map(|it| if let Operand::Phys { reg, .. } = *it { Some(reg) } else { None })
        .filter(|&reg| copy_to(function, model, reg).is_some())
        .collect();
    returns.retain(|&it| {
        function[it].opcode() == opcode
            && function.operands(it) == operands
            && results.iter().all(|&reg| copy_to(function, it, reg).is_some())
    });
    // A call in its place also has its arguments on the stack.
    if returns.len() == 1 || cx.traits(model).contains(Traits::MAY_STORE) {
        return Some(function[model].block());
    }

    let function = &mut *cx.function;
    let shared = function.add_block();
    ends.push(End::Stop);
    for register in results {
        let copies: Vec<InstId> = returns.iter().filter_map(|&it| copy_to(function, it, register)).collect();
        let inputs: Inputs = copies
            .iter()
            .filter_map(|&it| Some((function.inputs(it)[0].reg()?, function[it].block())))
            .collect();
        let value = function.add_reg(function[inputs[0].0].ty);
        graph::add_phi(function, shared, value, &inputs);
        let operands = [Operand::physical(register, RegFlags::DEF), Operand::read(value)];
        function.insert_with(Point::End(shared), op::COPY, &operands, Default::default(), source);
        copies.into_iter().for_each(|copy| function.erase(copy));
    }
    function.insert_with(Point::End(shared), opcode, &operands, Default::default(), source);
    for inst in returns {
        let block = function[inst].block();
        function.erase(inst);
        ends[block.index()] = End::Jump(shared);
        graph::set_end(function, block, End::Jump(shared));
    }
    cx.flow_has_changed();
    Some(shared)
}

/// The copy of a virtual register that puts a result in `register` for the return `inst`.
fn copy_to(function: &Function, inst: InstId, register: PhysReg) -> Option<InstId> {
    let writes =
        |&it: &InstId| matches!(function.results(it), &[Operand::Phys { reg, .. }] if reg == register);
    let last = function.insts_reversed(function[inst].block()).find(writes)?;
    (function[last].opcode() == op::COPY && function.inputs(last)[0].reg().is_some()).then_some(last)
}
