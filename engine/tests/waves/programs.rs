//! Random programs in SSA, on structured and on arbitrary graphs.

use fastrand::Rng;
use tinsel_mir::{BlockId, Cfg, Edge, Function, Operand, Point, Reg, RegFlags};
use tinsel_tables::{Opcode, Tables, Ty, op};

fn link(function: &mut Function, from: BlockId, targets: &[BlockId]) {
    function[from].successors.extend(targets.iter().map(|&to| Edge { to, probability: None }));
}

/// Adds ifs and loops after `block`, and gives the block where they end.
fn region(function: &mut Function, rng: &mut Rng, mut block: BlockId, depth: u32) -> BlockId {
    for _ in 0..rng.u32(u32::from(depth == 3)..=depth.min(2)) {
        let first = function.add_block();
        let last = region(function, rng, first, depth - 1);
        let end = function.add_block();
        match rng.u32(..8) {
            0..=3 => {
                link(function, block, &[first, end]);
                link(function, last, &[end]);
            }
            4 => {
                // Only a uniform condition keeps a diamond structured.
                let other = function.add_block();
                link(function, block, &[first, other]);
                link(function, last, &[end]);
                link(function, other, &[end]);
            }
            _ => {
                link(function, block, &[first]);
                link(function, last, &[first, end]);
            }
        }
        block = end;
    }
    block
}

fn graph(rng: &mut Rng) -> Function {
    let mut function = Function::default();
    let entry = function.add_block();
    if rng.bool() {
        region(&mut function, rng, entry, 3);
        return function;
    }
    let count = rng.usize(3..9);
    for index in 1..count {
        let (from, to) = (BlockId::new(index - 1), function.add_block());
        let mut targets = vec![to, BlockId::new(rng.usize(1..count))];
        targets.drain(..usize::from(rng.u32(..6) == 0));
        targets.truncate(rng.usize(1..5));
        targets.dedup();
        link(&mut function, from, &targets);
    }
    function
}

struct Builder<'a> {
    function: Function,
    rng: &'a mut Rng,
    /// The values that are there at the end of each block, so far.
    available: Vec<Vec<Reg>>,
    /// The values that make everything divergent or undefined, so they are picked seldom.
    rare: Vec<Reg>,
}

impl Builder<'_> {
    fn pick(&mut self, block: BlockId, ty: Ty, rarity: u32) -> Operand {
        let values = if self.rng.u32(..rarity) == 0 { &self.rare } else { &self.available[block.index()] };
        let fitting: Vec<_> = values.iter().copied().filter(|&reg| self.function[reg].ty == ty).collect();
        let recent = fitting.len().saturating_sub([2, 6, 100][self.rng.usize(..3)]);
        Operand::read(fitting[self.rng.usize(recent..fitting.len())])
    }

    fn add(&mut self, block: BlockId, opcode: Opcode, ty: Ty, inputs: &[Operand]) -> Reg {
        let result = self.function.add_reg(ty);
        self.function.insert(Point::End(block), opcode, &[&[Operand::write(result)], inputs].concat());
        self.available[block.index()].push(result);
        result
    }

    fn compute(&mut self, block: BlockId, ty: Ty) -> Reg {
        let (number, boolean) = (self.pick(block, Ty::S32, 40), self.pick(block, Ty::S1, 40));
        let other = self.pick(block, ty, 40);
        match (ty == Ty::S1, self.rng.u32(..3) == 0) {
            (true, true) => self.add(block, op::G_XOR, ty, &[boolean, other]),
            (true, false) => self.add(block, op::G_TRUNC, ty, &[number]),
            (false, true) => self.add(block, op::G_SELECT, ty, &[boolean, number, other]),
            (false, false) => self.add(block, op::G_ADD, ty, &[number, other]),
        }
    }

    fn any_type(&mut self) -> Ty {
        if self.rng.bool() { Ty::S1 } else { Ty::S32 }
    }
}

/// A function whose `OBSERVE` instructions show its values. It may run for ever.
pub fn random(tables: &Tables, seed: u64) -> Function {
    let rng = &mut Rng::with_seed(seed);
    let function = graph(rng);
    let (cfg, entry) = (Cfg::new(&function), BlockId::new(0));
    let mut builder =
        Builder { available: vec![Vec::new(); function.block_count()], function, rng, rare: Vec::new() };
    let argument = |name| [Operand::physical(tables.register_named(name).unwrap(), RegFlags::empty())];
    let lane = builder.add(entry, op::COPY, Ty::S32, &argument("v0"));
    builder.add(entry, op::G_IMPLICIT_DEF, Ty::S32, &[]);
    builder.add(entry, op::G_IMPLICIT_DEF, Ty::S1, &[]);
    builder.rare = std::mem::take(&mut builder.available[0]);
    builder.add(entry, op::COPY, Ty::S32, &argument("s0"));
    builder.add(entry, op::G_CONSTANT, Ty::S1, &[Operand::Int { value: -1, bits: 1 }]);
    let mut phis = Vec::new();
    let unreachable: Vec<_> =
        builder.function.layout.iter().copied().filter(|&b| !cfg.is_reachable(b)).collect();
    for &block in cfg.order().iter().chain(&unreachable) {
        builder.available[block.index()] =
            builder.available[cfg.idom(block).unwrap_or(entry).index()].clone();
        for _ in 0..builder.rng.usize(..=2 * cfg.preds(block).len().min(2)) {
            let ty = builder.any_type();
            phis.push((block, builder.add(block, op::G_PHI, ty, &[])));
        }
        for _ in 0..builder.rng.u32(1..4) {
            let ty = builder.any_type();
            builder.compute(block, ty);
            let shown = builder.pick(block, ty, u32::MAX);
            builder.function.insert(Point::End(block), tables.opcode_named("OBSERVE").unwrap(), &[shown]);
        }
        let targets: Vec<_> =
            builder.function[block].successors.iter().map(|edge| Operand::Block(edge.to)).collect();
        if let [taken, _] = targets[..] {
            if builder.rng.bool() {
                let number = builder.pick(block, Ty::S32, u32::MAX);
                let mixed = builder.add(block, op::G_ADD, Ty::S32, &[number, Operand::read(lane)]);
                builder.available[block.index()].pop();
                builder.add(block, op::G_TRUNC, Ty::S1, &[Operand::read(mixed)]);
            } else {
                builder.compute(block, Ty::S1);
            }
            let condition = Operand::read(*builder.available[block.index()].last().unwrap());
            builder.function.insert(Point::End(block), op::G_BRCOND, &[condition, taken]);
        }
        if let Some(&target) = targets.last() {
            builder.function.insert(Point::End(block), op::G_BR, &[target]);
        }
    }
    for (block, result) in phis {
        let mut operands = vec![Operand::write(result)];
        for &pred in cfg.preds(block) {
            operands.extend([builder.pick(pred, builder.function[result].ty, 8), Operand::Block(pred)]);
        }
        builder.function.set_operands(builder.function[result].def().unwrap(), &operands);
    }
    builder.function
}
