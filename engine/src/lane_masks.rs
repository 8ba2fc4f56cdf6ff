//! Makes code right for a machine that runs a whole wave along one path, under an execution mask.
//!
//! There a uniform value is held once, so a lane that has left a loop sees it change. A divergent `s1` is
//! one bit for each lane in a scalar register, and each write to that overwrites the inactive lanes too.
//! Afterwards, a divergent `s1` phi takes the whole mask from the edge that the wave comes by.
//!
//! The control flow must be structured, so that the wave only ever follows edges of the graph. An `s1`
//! constant must become a mask that holds its value in all lanes, active or not.

mod variable;

use crate::uniformity::{Uniformity, incoming, is_constant, is_phi, is_undefined};
use rustc_hash::FxHashMap;
use tinsel_mir::{BlockId, Cfg, CycleId, Cycles, Function, InstId, Operand, Point, Reg, RegFlags};
use tinsel_tables::{PhysReg, Tables, Traits, Ty, op};
use variable::{Variable, Write};

/// Keeps each lane's own value where lanes leave a cycle at different times, and where they meet at an `s1` phi.
///
/// A uniform value is kept by `COPY %value, implicit $noreg`, and an `s1` by `G_LANE_MERGE`. No new register
/// is uniform. Blocks and edges stay as they are.
pub fn lower(function: &mut Function, tables: &Tables, cfg: &Cfg, cycles: &Cycles, uniformity: &Uniformity) {
    let is_mask_phi = |&phi: &InstId| {
        let is_mask = |reg: Reg| function[reg].ty.shape() == Ty::S1 && !function[reg].uniform;
        function[phi].opcode() == op::G_PHI && function.operands(phi)[0].reg().is_some_and(is_mask)
    };
    let mask_phis: Vec<_> =
        cfg.order().iter().flat_map(|&block| function.phis(block)).filter(is_mask_phi).collect();
    let mut lowering = Lowering { function, tables, cfg, cycles, uniformity, variable: None };
    if cycles.all().any(|cycle| uniformity.has_divergent_exit(cycle)) {
        lowering.keep_escaping_values();
    }
    for phi in mask_phis {
        lowering.merge_phi(phi);
    }
}

/// A read of a value outside a cycle that defines it and has a divergent exit.
struct Escape {
    value: Reg,
    def: InstId,
    /// The outermost such cycle.
    cycle: CycleId,
    user: InstId,
    index: usize,
}

struct Lowering<'a> {
    function: &'a mut Function,
    tables: &'a Tables,
    cfg: &'a Cfg,
    cycles: &'a Cycles,
    uniformity: &'a Uniformity,
    variable: Option<Variable<'a>>,
}

impl Lowering<'_> {
    fn keep_escaping_values(&mut self) {
        let (mut escapes, early) = self.find_escapes();
        escapes.sort_by_key(|escape| (escape.value, escape.cycle));
        for uses in escapes.chunk_by(|a, b| a.value == b.value) {
            let Escape { value, def, cycle, .. } = uses[0];
            let function = &mut *self.function;
            let (at, source) =
                (function.after(early.get(&def).copied().unwrap_or(def)), function[def].source);
            let kept = if function[value].ty.shape() == Ty::S1 {
                let variable =
                    self.variable.get_or_insert_with(|| Variable::new(function, self.cfg, self.cycles));
                variable.start(function, &mut [Write { at, value }], source, |block| {
                    self.cycles.contains(cycle, block)
                });
                let kept = variable.at_end(function, function[def].block());
                variable.finish(function);
                kept.unwrap_or(value)
            } else {
                let class = function[value].class.filter(|_| function[value].ty.is_none());
                let kept = function
                    .add_reg(class.map_or(function[value].ty, |class| Ty::scalar(self.tables[class].bits)));
                let lanes = Operand::physical(PhysReg::NONE, RegFlags::IMPLICIT);
                let copy =
                    function.insert(at, op::COPY, &[Operand::write(kept), Operand::read(value), lanes]);
                function[copy].source = source;
                kept
            };
            uses.iter().for_each(|escape| function.set_reg(escape.user, escape.index, kept));
        }
    }

    /// Also gives each instruction that runs before all of its block's lanes are active, with the one after
    /// which they are.
    fn find_escapes(&self) -> (Vec<Escape>, FxHashMap<InstId, InstId>) {
        let (function, cycles) = (&*self.function, self.cycles);
        let (mut escapes, mut early) = (Vec::new(), FxHashMap::default());
        for &block in self.cfg.order() {
            let mut last_opening = None;
            for user in function.insts(block) {
                let (is_phi, traits) =
                    (is_phi(function[user].opcode()), self.tables[function[user].opcode()].traits);
                if is_phi || traits.contains(Traits::PROLOGUE) {
                    last_opening = Some(user);
                }
                let operands = function.operands(user);
                for (index, operand) in operands.iter().enumerate().skip(function[user].result_count()) {
                    let Some((value, Some(def))) = operand.reg().map(|reg| (reg, function[reg].def())) else {
                        continue;
                    };
                    let (home, is_boolean) = (function[def].block(), function[value].ty.shape() == Ty::S1);
                    if home == block
                        || !is_boolean && !function[value].uniform
                        || traits.contains(Traits::DEBUG)
                    {
                        continue;
                    }
                    // A phi of masks sees to the last edge itself.
                    let place = if is_phi && is_boolean {
                        operands[index + 1].block().unwrap_or(block)
                    } else {
                        block
                    };
                    let left = cycles
                        .left_between(home, place)
                        .filter(|&cycle| self.uniformity.has_divergent_exit(cycle));
                    if let Some(cycle) = left.last()
                        && self.cfg.is_reachable(place)
                        && self.uniformity.depends_on_iteration(function, value, user)
                    {
                        escapes.push(Escape { value, def, cycle, user, index });
                    }
                }
            }
            if let Some(last) = last_opening.filter(|_| cycles.innermost(block).is_some()) {
                early.extend(function.insts(block).take_while(|&inst| inst != last).map(|inst| (inst, last)));
            }
        }
        (escapes, early)
    }

    /// The point before the terminators of `block`.
    fn end_of(&self, block: BlockId) -> Point {
        let traits = |inst: InstId| self.tables[self.function[inst].opcode()].traits;
        let tail = self
            .function
            .insts_reversed(block)
            .take_while(|&i| traits(i).intersects(Traits::TERMINATOR | Traits::DEBUG));
        tail.last().map_or(Point::End(block), Point::Before)
    }

    /// Treats `phi` as a variable that each predecessor writes. A write needs keeping only where its lanes
    /// wait while the wave runs on.
    fn merge_phi(&mut self, phi: InstId) {
        let block = self.function[phi].block();
        if self.is_one_lasting_mask(phi) {
            return;
        }
        for goes_back in [false, true] {
            let function = &*self.function;
            let edges = || {
                let is_taken = |from| {
                    self.cfg.is_reachable(from)
                        && (self.cycles.place(from) >= self.cycles.place(block)) == goes_back
                };
                incoming(function, phi).filter(move |&(.., from)| is_taken(from))
            };
            let waits = |value, from: BlockId| {
                self.uniformity.has_divergent_branch(from)
                    && !is_undefined(function, value)
                    && function[from]
                        .successors
                        .iter()
                        .any(|edge| runs_before(self.cycles, edge.to, block, goes_back))
            };
            if !edges().any(|(_, value, from)| waits(value, from)) {
                continue;
            }
            let write = |value, from| Write { at: self.end_of(from), value };
            let mut edges: Vec<_> =
                edges().map(|(index, value, from)| (index, write(value, from), waits(value, from))).collect();
            // A phi may name a predecessor twice, with the same value.
            edges.sort_by_key(|(_, write, _)| function.block_at(write.at));
            let mut writes: Vec<_> =
                edges.iter().filter(|(.., waits)| *waits).map(|&(_, write, _)| write).collect();
            let mut variable =
                self.variable.take().unwrap_or_else(|| Variable::new(function, self.cfg, self.cycles));
            let (source, cycles) = (function[phi].source, self.cycles);
            variable.start(self.function, &mut writes, source, |other| {
                runs_before(cycles, other, block, goes_back)
            });
            for equal in edges.chunk_by(|a, b| a.1.at == b.1.at) {
                let (_, write, waits) = equal[0];
                let from = self.function.block_at(write.at);
                let mask = match variable.at_end(self.function, from) {
                    None => write.value,
                    Some(kept) if waits || is_undefined(self.function, write.value) => kept,
                    Some(kept) => variable.merge(self.function, kept, write),
                };
                equal.iter().for_each(|&(index, ..)| self.function.set_reg(phi, index, mask));
            }
            variable.finish(self.function);
            self.variable = Some(variable);
        }
    }

    /// Whether `phi` takes the same mask from everywhere, and no iteration overwrites that while lanes wait.
    fn is_one_lasting_mask(&self, phi: InstId) -> bool {
        let function = &*self.function;
        let Some((_, first, _)) = incoming(function, phi).next() else { return true };
        let is_outside = |def: InstId| {
            self.cycles.left_between(function[def].block(), function[phi].block()).next().is_none()
        };
        incoming(function, phi).all(|(_, value, _)| value == first)
            && (is_constant(function, first)
                || !function[first].uniform && function[first].def().is_some_and(is_outside))
    }
}

/// Whether the wave may run `other` while lanes wait to enter `block`: from outside its cycle, or if
/// `goes_back`, for the next iteration.
fn runs_before(cycles: &Cycles, other: BlockId, block: BlockId, goes_back: bool) -> bool {
    // Lanes may wait at a side entry of an irreducible cycle while the wave passes its header.
    let is_around = |cycle| cycles.contains(cycle, block) && cycles.is_reducible(cycle);
    let starts_over = other == block || cycles.headed_by(other).is_some_and(is_around);
    let is_within = || cycles.headed_by(block).is_some_and(|cycle| cycles.contains(cycle, other));
    !starts_over && if goes_back { is_within() } else { cycles.place(other) < cycles.place(block) }
}
