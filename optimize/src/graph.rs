//! Reading and changing how blocks end, and their phis.

use smallvec::SmallVec;
use tinsel_engine::Context;
use tinsel_engine::mir::{BlockId, Cfg, Edge, Function, InstId, Operand, Point, Reg, Source};
use tinsel_engine::tables::{Ty, op};
use tinsel_engine::uniformity::{Lists, incoming};

/// How a block ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Jump(BlockId),
    /// To the first if the condition holds. The two differ.
    Branch(Reg, [BlockId; 2]),
    /// It returns, or control never gets to its end.
    Stop,
}

impl End {
    pub fn targets(&self) -> &[BlockId] {
        match self {
            End::Jump(to) => std::slice::from_ref(to),
            End::Branch(_, both) => both,
            End::Stop => &[],
        }
    }

    pub fn targets_mut(&mut self) -> &mut [BlockId] {
        match self {
            End::Jump(to) => std::slice::from_mut(to),
            End::Branch(_, both) => both,
            End::Stop => &mut [],
        }
    }
}

/// The `G_BRCOND` and the `G_BR` at the end of `block`.
pub fn branches(function: &Function, block: BlockId) -> [Option<InstId>; 2] {
    let jump = function[block].last().filter(|&it| function[it].opcode() == op::G_BR);
    let before = jump.map_or(function[block].last(), |it| function[it].prev());
    [before.filter(|&it| function[it].opcode() == op::G_BRCOND), jump]
}

/// How each block ends, by its index. The error is a block that ends in some other way.
pub fn ends(function: &Function) -> Result<Vec<End>, BlockId> {
    let mut ends = vec![End::Stop; function.block_count()];
    for (position, &block) in function.layout.iter().enumerate() {
        let successors = &function[block].successors;
        if successors.is_empty() {
            continue;
        }
        let [test, jump] = branches(function, block);
        let other =
            jump.map_or(function.layout.get(position + 1).copied(), |it| function.operands(it)[0].block());
        let end = match (test.map(|it| function.operands(it)), other.ok_or(block)?) {
            (Some(&[Operand::Reg { reg, .. }, Operand::Block(taken)]), other) if taken != other => {
                if function[reg].ty.shape() != Ty::S1 {
                    return Err(block);
                }
                End::Branch(reg, [taken, other])
            }
            (_, other) => End::Jump(other),
        };
        if !successors.iter().all(|edge| end.targets().contains(&edge.to)) {
            return Err(block);
        }
        ends[block.index()] = end;
    }
    Ok(ends)
}

/// Gives `block` the branches and the successors for `end`. None of them falls through.
pub fn set_end(function: &mut Function, block: BlockId, end: End) {
    let old = branches(function, block);
    let operands = old.map(|it| it.map(|it| function.operands(it)));
    let is_there = match (end, operands) {
        (End::Jump(to), [None, Some(jump)]) => jump == [Operand::Block(to)],
        (End::Branch(condition, [taken, other]), [Some(test), Some(jump)]) => {
            test == [Operand::read(condition), Operand::Block(taken)] && jump == [Operand::Block(other)]
        }
        (End::Stop, [None, None]) => true,
        _ => false,
    };
    if is_there {
        return;
    }
    let source = old.iter().flatten().next().map_or(Source::default(), |&it| function[it].source);
    old.into_iter().flatten().for_each(|it| function.erase(it));
    let mut add = |opcode, operands: &[Operand]| {
        function.insert_with(Point::End(block), opcode, operands, Default::default(), source);
    };
    if let End::Branch(condition, [taken, _]) = end {
        add(op::G_BRCOND, &[Operand::read(condition), Operand::Block(taken)]);
    }
    if let Some(&other) = end.targets().last() {
        add(op::G_BR, &[Operand::Block(other)]);
    }
    let successors = &mut function[block].successors;
    successors.clear();
    successors.extend(end.targets().iter().map(|&to| Edge { to, probability: None }));
}

/// Does [`set_end`] for each block.
pub fn set_ends(function: &mut Function, ends: &[End]) {
    for position in 0..function.layout.len() {
        let block = function.layout[position];
        set_end(function, block, ends[block.index()]);
    }
}

/// Drops unreachable blocks, and lays the others out so that only a loop goes backwards. No block may fall through.
pub fn tidy_layout(cx: &mut Context) {
    let (flow, function) = (cx.flow(), &mut *cx.function);
    let unreachable = &flow.order[flow.cfg.order().len()..];
    let mut entered: Vec<BlockId> = Vec::new();
    for &block in unreachable {
        entered.extend(
            function[block].successors.drain(..).map(|edge| edge.to).filter(|&to| flow.cfg.is_reachable(to)),
        );
        while let Some(inst) = function[block].last() {
            function.erase(inst);
        }
    }
    entered.sort_unstable();
    entered.dedup();
    for block in entered {
        keep_phi_inputs(function, block, |from| flow.cfg.is_reachable(from).then_some(from));
    }
    function.layout.clear();
    function.layout.extend_from_slice(flow.cycles.order());
    if !unreachable.is_empty() {
        cx.flow_has_changed();
    }
}

/// Makes the phis of `block` name the predecessors that `renamed` gives, and drop those for which it gives none.
pub fn keep_phi_inputs(
    function: &mut Function,
    block: BlockId,
    renamed: impl Fn(BlockId) -> Option<BlockId>,
) {
    for phi in phi_list(function, block) {
        let inputs: Inputs =
            incoming(function, phi).filter_map(|(_, value, from)| Some((value, renamed(from)?))).collect();
        set_phi_inputs(function, phi, &inputs);
    }
}

/// The inputs of a phi.
pub type Inputs = SmallVec<[(Reg, BlockId); 4]>;

pub fn phi_list(function: &Function, block: BlockId) -> SmallVec<[InstId; 8]> {
    function.phis(block).collect()
}

/// The first result of `inst`.
#[inline]
pub fn result_of(function: &Function, inst: InstId) -> Reg {
    function.operands(inst)[0].reg().expect("a generic result is a virtual register")
}

fn phi_operands(result: Reg, inputs: &[(Reg, BlockId)]) -> SmallVec<[Operand; 9]> {
    let pairs = inputs.iter().flat_map(|&(value, from)| [Operand::read(value), Operand::Block(from)]);
    std::iter::once(Operand::write(result)).chain(pairs).collect()
}

pub fn set_phi_inputs(function: &mut Function, phi: InstId, inputs: &[(Reg, BlockId)]) {
    let operands = phi_operands(result_of(function, phi), inputs);
    if function.operands(phi) != &operands[..] {
        function.set_operands(phi, &operands);
    }
}

pub fn add_phi(function: &mut Function, block: BlockId, result: Reg, inputs: &[(Reg, BlockId)]) -> InstId {
    function.insert(top_of(function, block), op::G_PHI, &phi_operands(result, inputs))
}

/// The point before all of `block`.
pub fn top_of(function: &Function, block: BlockId) -> Point {
    function[block].first().map_or(Point::End(block), Point::Before)
}

/// The point before the branches of `block`.
pub fn bottom_of(function: &Function, block: BlockId) -> Point {
    branches(function, block).into_iter().flatten().next().map_or(Point::End(block), Point::Before)
}

/// The reachable blocks, each before those that it dominates and with its depth among them.
pub fn dominator_order(function: &Function, cfg: &Cfg) -> Vec<(BlockId, usize)> {
    let mut children = Lists::new(function.block_count());
    cfg.order()
        .iter()
        .filter_map(|&block| Some((cfg.idom(block)?, block)))
        .for_each(|(idom, block)| children.push(idom.index(), block));
    let (mut order, mut open) = (Vec::with_capacity(cfg.order().len()), vec![(function.layout[0], 0)]);
    while let Some((block, depth)) = open.pop() {
        order.push((block, depth));
        open.extend(children.get(block.index()).map(|child| (child, depth + 1)));
    }
    order
}

/// A walk through a block that may erase the current instruction, and add others before it.
pub struct Walk(Option<InstId>);

impl Walk {
    pub fn new(function: &Function, block: BlockId) -> Walk {
        Walk(function[block].first())
    }

    #[inline]
    pub fn next(&mut self, function: &Function) -> Option<InstId> {
        let mut inst = self.0?;
        while function[inst].is_erased() {
            inst = function[inst].next()?;
        }
        self.0 = function[inst].next();
        Some(inst)
    }
}

/// Makes every instruction name the registers that have superseded its inputs.
pub fn update_all_inputs(function: &mut Function) {
    for position in 0..function.layout.len() {
        let mut walk = Walk::new(function, function.layout[position]);
        while let Some(inst) = walk.next(function) {
            function.update_inputs(inst);
        }
    }
}
