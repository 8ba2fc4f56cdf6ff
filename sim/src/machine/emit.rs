//! From a graph to steps: drops what nothing needs, and gives the rest temporaries.

use super::graph::{Graph, Id, Node, smeared};
use super::lower::Write;
use super::registers::{Location, Registers};
use super::step::{Action, Call, Compiled, Step, Touch};
use super::word::{ROW_LANES, Row, WordOp, pair};

/// The bits of each node that matter, so that an instruction only waits for the half that it reads.
fn needed_bits(graph: &Graph, writes: &[Write]) -> Vec<u32> {
    use WordOp::*;
    let mut needed = vec![0; graph.nodes.len()];
    writes.iter().for_each(|write| needed[write.value] |= write.bits);
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let bits = needed[id];
        match (node, graph.by_constant(id)) {
            (Node::Call(action, inputs, _), _) if !action.is_pure() => {
                inputs.iter().for_each(|&input| needed[input] = u32::MAX);
            }
            _ if bits == 0 => {}
            (_, Some((And, input, mask))) => needed[input] |= bits & mask,
            (_, Some((Shl, input, amount))) => needed[input] |= bits.unbounded_shr(amount),
            (_, Some((Lshr, input, amount))) => needed[input] |= bits.unbounded_shl(amount),
            (Node::Word(And | Or | Xor, inputs), _) => inputs.iter().for_each(|&input| needed[input] |= bits),
            (Node::Word(Add | Sub | Mul, inputs), _) => {
                inputs.iter().for_each(|&input| needed[input] |= smeared(bits))
            }
            (&Node::Word(Select, [condition, then, otherwise]), _) => {
                needed[condition] = u32::MAX;
                needed[then] |= bits;
                needed[otherwise] |= bits;
            }
            (&Node::Lane([word, index]), _) => {
                needed[word] |= bits;
                needed[index] = u32::MAX;
            }
            _ => node.inputs().iter().for_each(|&input| needed[input] = u32::MAX),
        }
    }
    needed
}

/// The last node that reads each, or none if nothing does. `kept` ones last to the end.
fn last_uses(graph: &Graph, kept: impl Iterator<Item = Id>) -> Vec<Option<Id>> {
    let mut last = vec![None; graph.nodes.len()];
    kept.for_each(|id| last[id] = Some(Id::MAX));
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        if matches!(node, Node::Call(action, ..) if !action.is_pure()) {
            last[id] = Some(id);
        }
        if last[id].is_some() {
            node.inputs().iter().for_each(|&input| last[input] = last[input].or(Some(id)));
        }
    }
    last
}

struct Emitter<'a, 't> {
    graph: &'a Graph,
    registers: &'a mut Registers<'t>,
    steps: Vec<Step>,
    /// By node: the index of its word, and of its first row. A uniform node may have both.
    places: Vec<[Option<u32>; 2]>,
    /// Temporary words and rows that can be used again, and how many there are in all.
    free: [Vec<u32>; 2],
    taken: [usize; 2],
}

/// Finishes `code`, which gives `displacements` if there are any, and else does `writes`.
pub(super) fn emit(
    graph: &Graph,
    writes: &[Write],
    displacements: &[Id],
    registers: &mut Registers,
    code: &mut Compiled,
) {
    let kept = writes.iter().map(|write| write.value).chain(displacements.iter().copied());
    let (mut last, places) = (last_uses(graph, kept), vec![[None; 2]; graph.nodes.len()]);
    let mut emitter =
        Emitter { graph, registers, steps: Vec::new(), places, free: Default::default(), taken: [0; 2] };
    for (id, node) in graph.nodes.iter().enumerate() {
        if last[id].is_some() {
            emitter.node(id, node);
            for &input in node.inputs() {
                if last[input].take_if(|last| *last == id).is_some() {
                    emitter.release(input);
                }
            }
        }
    }
    emitter.writes(writes);
    code.displacements = displacements.iter().map(|&id| emitter.word(id)).collect();
    code.steps = emitter.steps;
    code.writes = writes.iter().map(|write| Touch { location: write.location, bits: write.bits }).collect();
    let read = |(node, bits): (&Node, u32)| match *node {
        Node::Register(location) if bits != 0 => Some(Touch { location, bits }),
        _ => None,
    };
    code.reads = graph.nodes.iter().zip(needed_bits(graph, writes)).filter_map(read).collect();
}

impl Emitter<'_, '_> {
    fn rows(&self) -> std::ops::Range<u32> {
        0..self.graph.rows as u32
    }

    fn temporary(&mut self, per_lane: bool) -> u32 {
        let kind = usize::from(per_lane);
        self.free[kind].pop().unwrap_or_else(|| {
            self.taken[kind] += 1;
            self.registers.temporary(per_lane, self.taken[kind] - 1)
        })
    }

    fn define(&mut self, id: Id) -> u32 {
        let per_lane = !self.graph.is_uniform(id);
        let index = self.temporary(per_lane);
        self.places[id][usize::from(per_lane)] = Some(index);
        index
    }

    fn release(&mut self, id: Id) {
        let is_temporary = match self.graph.nodes[id] {
            Node::Constant(_) | Node::Pattern(_) => [false, false],
            Node::Register(location) => [false, !location.per_lane],
            _ => [true, true],
        };
        for (kind, is_temporary) in is_temporary.into_iter().enumerate() {
            self.free[kind].extend(self.places[id][kind].filter(|_| is_temporary));
        }
    }

    /// Where a uniform node is.
    fn word(&mut self, id: Id) -> u32 {
        self.places[id][0].unwrap_or_else(|| self.registers.constant_word(self.graph.ones(id)))
    }

    /// Where any node is with a word for each lane.
    fn row(&mut self, id: Id) -> u32 {
        if let Some(known) = self.places[id][1] {
            return known;
        }
        let first = match self.graph.nodes[id] {
            Node::Constant(value) => {
                self.registers.constant_rows(self.rows().map(|_| Row([value; ROW_LANES])).collect())
            }
            _ => {
                let (to, word) = (self.temporary(true), self.word(id));
                self.steps.extend(self.rows().map(|row| Step::Splat { to: to + row, word }));
                to
            }
        };
        *self.places[id][1].insert(first)
    }

    fn location(&mut self, id: Id, per_lane: bool) -> Location {
        Location { per_lane, index: if per_lane { self.row(id) } else { self.word(id) } }
    }

    fn node(&mut self, id: Id, node: &Node) {
        let (graph, rows) = (self.graph, self.rows());
        let step = match *node {
            Node::Constant(_) | Node::Part(_) => return,
            Node::Pattern(ref rows) => {
                return self.places[id][1] = Some(self.registers.constant_rows(rows.clone()));
            }
            Node::Register(Location { per_lane, index }) => {
                return self.places[id][usize::from(per_lane)] = Some(index);
            }
            Node::Word(op, inputs) if graph.is_uniform(id) => {
                Step::Word { op, inputs: inputs.map(|input| self.word(input)), to: self.define(id) }
            }
            Node::Word(op, inputs) => {
                let (inputs, to) = (inputs.map(|input| self.row(input)), self.define(id));
                let step = |row| Step::Row { op, to: to + row, inputs: inputs.map(|input| input + row) };
                return self.steps.extend(rows.map(step));
            }
            Node::Expand(mask) => {
                let (words, to) = (mask.map(|word| self.word(word)), self.define(id));
                return self
                    .steps
                    .extend(rows.zip(words).map(|(row, word)| Step::Expand { to: to + row, word }));
            }
            Node::Ballot(condition, row) => {
                Step::Ballot { from: self.row(condition) + row as u32, to: self.define(id) }
            }
            Node::Lane([word, index]) if graph.is_uniform(id) => {
                Step::ReadLane { from: self.row(word), index: self.word(index), to: self.define(id) }
            }
            Node::Lane([word, index]) => {
                let (from, index, to) = (self.row(word), self.row(index), self.define(id));
                return self.steps.extend(rows.map(|row| Step::Gather {
                    to: to + row,
                    from,
                    index: index + row,
                }));
            }
            Node::First(word) => Step::First { from: self.row(word), to: self.define(id) },
            Node::Call(Action::Jump, ref inputs, _)
                if let (Some(low), Some(high)) = (graph.value(inputs[1]), graph.value(inputs[2])) =>
            {
                Step::Jump { condition: self.word(inputs[0]), to: pair(low, high) }
            }
            Node::Call(ref action, ref inputs, count) => {
                let (takes_rows, per_lane) = (matches!(action, Action::Double(_)), !graph.is_uniform(id));
                let inputs = inputs
                    .iter()
                    .map(|&input| self.location(input, takes_rows || !graph.is_uniform(input)))
                    .collect();
                let outputs = (id + 1..=id + count)
                    .map(|part| Location { per_lane, index: self.define(part) })
                    .collect();
                Step::Call(Box::new(Call { action: action.clone(), inputs, outputs }))
            }
        };
        self.steps.push(step);
    }

    fn set(&mut self, to: Location, from: u32, bits: u32, whole_wave: bool) {
        let (per_lane, to) = (to.per_lane, to.index);
        if per_lane {
            let step = |row: u32| Step::SetRow {
                to: to + row,
                from: from + row,
                bits,
                row: (!whole_wave).then_some(row as u8),
            };
            self.steps.extend(self.rows().map(step));
        } else {
            self.steps.push(Step::SetWord { to, from, bits });
        }
    }

    /// All values are from before the first write, so a register that is written earlier than it is read gets a copy.
    fn writes(&mut self, writes: &[Write]) {
        let source = |(position, write): (usize, &Write)| {
            let from = self.location(write.value, write.location.per_lane);
            if writes[..position].iter().all(|earlier| earlier.location != from) {
                return from.index;
            }
            let copy = Location { index: self.temporary(from.per_lane), ..from };
            self.set(copy, from.index, u32::MAX, true);
            copy.index
        };
        let sources: Vec<u32> = writes.iter().enumerate().map(source).collect();
        for (write, from) in writes.iter().zip(sources) {
            self.set(write.location, from, write.bits, write.whole_wave);
        }
    }
}
