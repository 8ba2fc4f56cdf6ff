//! Keeps the stack objects that only loads and stores reach in registers.
//!
//! An object is cut wherever an access starts or ends, and each piece becomes a variable in SSA form. If some access has an
//! index that is not known, the pieces are words, and that access selects among them.

use crate::graph::{self, Inputs, Walk, result_of};
use crate::leaves::Leaves;
use crate::machine::{Machine, plain_access};
use smallvec::SmallVec;
use std::ops::Range;
use tinsel_engine::mir::{BlockId, InstId, Operand, Reg, StackSlot};
use tinsel_engine::tables::{Ty, op};
use tinsel_engine::uniformity::Lists;
use tinsel_engine::{Context, Flow, Stage};

/// How many steps placing the phis may take for each instruction of the function. Each input of a phi is one.
const GROWTH: usize = 64;

/// An address within a stack object.
#[derive(Clone, Copy)]
struct Place {
    object: usize,
    /// Unless it is known only when the code runs.
    offset: Option<i64>,
}

#[derive(Default)]
struct Object {
    escapes: bool,
    is_indexed: bool,
    /// The bytes at which pieces start or end.
    cuts: Vec<u32>,
    /// The number of its first piece.
    first: usize,
}

impl Object {
    /// The pieces that make up `bytes`.
    fn pieces(&self, bytes: Range<u32>) -> Range<usize> {
        let piece_at = |byte| self.first + self.cuts.partition_point(|&cut| cut < byte);
        piece_at(bytes.start)..piece_at(bytes.end)
    }

    fn all_pieces(&self) -> Range<usize> {
        self.first..self.first + self.cuts.len() - 1
    }
}

/// A load or store of a stack object.
#[derive(Clone, Copy)]
struct Access {
    place: Place,
    ty: Ty,
}

struct Promotion<'p, 'a> {
    cx: &'p mut Context<'a>,
    machine: &'p Machine,
    places: Vec<Option<Place>>,
    objects: Vec<Object>,
    /// The type of each piece.
    types: Vec<Ty>,
    /// The value of each piece where the walk is, and the earlier values to go back to.
    current: Vec<Option<Reg>>,
    undo: Vec<(usize, Option<Reg>)>,
    leaves: Leaves,
}

/// The objects that it empties keep their numbers, and take no room.
pub fn promote(cx: &mut Context<'_>, machine: &Machine) {
    let (count, flow) = (cx.function.info.frame.locals.len(), cx.flow());
    if count == 0
        || flow.cfg.order().len() < flow.order.len()
        || !flow.cfg.preds(cx.function.layout[0]).is_empty()
    {
        return;
    }
    cx.enter(Stage::Combine);
    let (places, objects) =
        (vec![None; cx.function.reg_count()], (0..count).map(|_| Object::default()).collect());
    let mut promotion = Promotion {
        cx,
        machine,
        places,
        objects,
        types: Vec::new(),
        current: Vec::new(),
        undo: Vec::new(),
        leaves: Leaves::default(),
    };
    let accesses = promotion.survey(&flow);
    if promotion.objects.iter().all(|object| object.escapes) {
        return;
    }
    promotion.cut(&accesses);
    let Some(phis) = promotion.place_phis(&flow, &accesses) else { return };
    promotion.rename(&flow, &phis);
    for (object, local) in promotion.objects.iter().zip(&mut promotion.cx.function.info.frame.locals) {
        if !object.escapes {
            (local.size, local.align) = (0, 1);
        }
    }
    crate::dead::remove(cx);
}

impl Promotion<'_, '_> {
    fn place_of(&self, operand: Operand) -> Option<Place> {
        match operand {
            Operand::Stack(StackSlot::Local(object)) => {
                Some(Place { object: object as usize, offset: Some(0) })
            }
            _ => *self.places.get(operand.reg()?.index())?,
        }
    }

    /// The access that `inst` is, if it is of an object that may yet go.
    fn access(&self, inst: InstId) -> Option<Access> {
        plain_access(self.cx, inst)?;
        let place = self
            .place_of(self.cx.function.operands(inst)[1])
            .filter(|place| !self.objects[place.object].escapes)?;
        Some(Access { place, ty: self.cx.ty(self.cx.reg_at(inst, 0)) })
    }

    /// Finds what becomes of each object's address, and gives the accesses.
    fn survey(&mut self, flow: &Flow) -> Vec<InstId> {
        let (function, word) = (&*self.cx.function, self.cx.tables.target.word_bits / 8);
        let all = || flow.cfg.order().iter().flat_map(|&block| function.insts(block));
        for inst in all().filter(|&it| {
            matches!(function[it].opcode(), op::G_FRAME_INDEX | op::G_PTR_ADD) || self.cx.copied(it).is_some()
        }) {
            let Some(mut place) = self.place_of(function.operands(inst)[1]) else { continue };
            if function[inst].opcode() == op::G_PTR_ADD {
                let step = self.cx.constant_value(self.cx.reg_at(inst, 2));
                place.offset = place.offset.zip(step).map(|(offset, step)| offset.saturating_add(step));
            }
            self.places[result_of(function, inst).index()] = Some(place);
        }
        let mut accesses = Vec::new();
        for inst in
            all().filter(|&it| !self.cx.tables.is_in(self.machine.lifetime_markers, function[it].opcode()))
        {
            let operands = function.operands(inst);
            let derives = function[inst].result_count() == 1 && self.place_of(operands[0]).is_some();
            for (index, &operand) in operands.iter().enumerate().filter(|_| !derives) {
                let Some(place) = self.place_of(operand) else { continue };
                let size = function.info.frame.locals[place.object].size;
                let fits = plain_access(self.cx, inst).filter(|_| index == 1).is_some_and(|access| {
                    let bytes = u64::from(access.ty.bits() / 8);
                    match place.offset {
                        Some(offset) => offset >= 0 && offset as u64 + bytes <= size.min(u32::MAX.into()),
                        None => {
                            let word = u64::from(word);
                            [size, bytes, access.align(), function.info.frame.locals[place.object].align]
                                .iter()
                                .all(|it| it % word == 0)
                                && (bytes.max(2 * word)..=word * u64::from(self.machine.most_indexed_words))
                                    .contains(&size)
                        }
                    }
                });
                self.objects[place.object].escapes |= !fits;
                self.objects[place.object].is_indexed |= place.offset.is_none();
                accesses.extend(fits.then_some(inst));
            }
        }
        accesses
    }

    /// Divides the objects into pieces.
    fn cut(&mut self, accesses: &[InstId]) {
        let word = self.cx.tables.target.word_bits / 8;
        let known: Vec<_> = accesses
            .iter()
            .filter_map(|&it| self.access(it))
            .filter_map(|it| Some((it, bytes_of(it)?)))
            .collect();
        known.iter().for_each(|(access, bytes)| {
            self.objects[access.place.object].cuts.extend([bytes.start, bytes.end])
        });
        for (object, local) in
            self.objects.iter_mut().zip(&self.cx.function.info.frame.locals).filter(|it| !it.0.escapes)
        {
            if object.is_indexed {
                object.cuts.extend((0..=local.size as u32).step_by(word as usize));
            }
            object.cuts.sort_unstable();
            object.cuts.dedup();
            object.first = self.types.len();
            // The gaps between accesses get a type too, which nothing uses.
            self.types.extend(
                object.cuts.windows(2).map(|pair| Ty::scalar((pair[1] - pair[0]).min(Ty::MAX_BITS / 8) * 8)),
            );
        }
        // A pointer or a vector stays one.
        for (access, bytes) in known {
            let pieces = self.objects[access.place.object].pieces(bytes);
            if pieces.len() == 1 {
                self.types[pieces.start] = access.ty;
            }
        }
        self.current = vec![None; self.types.len()];
    }

    fn pieces_of(&self, access: Access) -> Range<usize> {
        let object = &self.objects[access.place.object];
        bytes_of(access).map_or_else(|| object.all_pieces(), |bytes| object.pieces(bytes))
    }

    /// For each block, the pieces of which different stores may reach it, each with a register for its phi.
    /// Gives nothing if they would be out of all proportion to the function.
    fn place_phis(&mut self, flow: &Flow, accesses: &[InstId]) -> Option<Lists<(usize, Reg)>> {
        let (cfg, blocks) = (&flow.cfg, self.cx.function.block_count());
        let (mut frontiers, mut budget) = (Lists::new(blocks), GROWTH * self.cx.function.inst_count());
        for &join in cfg.order() {
            for &pred in cfg.preds(join) {
                let above = std::iter::successors(Some(pred), |&block| cfg.idom(block));
                let new = above.take_while(|&block| {
                    Some(block) != cfg.idom(join) && frontiers.push_new(block.index(), join)
                });
                budget = budget.checked_sub(new.count())?;
            }
        }
        // A piece needs no phi if each block stores it before it loads it.
        let (mut writers, mut crosses) = (Lists::new(self.types.len()), vec![false; self.types.len()]);
        for (inst, access) in
            accesses.iter().filter_map(|&it| Some((&self.cx.function[it], self.access(it)?)))
        {
            for piece in self.pieces_of(access) {
                let reads = inst.opcode() == op::G_LOAD || access.place.offset.is_none();
                crosses[piece] |= reads && writers.get(piece).next() != Some(inst.block());
                if inst.opcode() == op::G_STORE {
                    writers.push_new(piece, inst.block());
                }
            }
        }
        let mut phis: Lists<(usize, Reg)> = Lists::new(blocks);
        for (piece, &ty) in self.types.iter().enumerate().filter(|it| crosses[it.0]) {
            let mut open: Vec<BlockId> = writers.get(piece).collect();
            while let Some(block) = open.pop() {
                for join in frontiers.get(block.index()) {
                    budget = budget.checked_sub(1)?;
                    if phis.get(join.index()).next().is_none_or(|phi| phi.0 != piece) {
                        phis.push(join.index(), (piece, self.cx.function.add_reg(ty)));
                        budget = budget.checked_sub(cfg.preds(join).len())?;
                        open.push(join);
                    }
                }
            }
        }
        Some(phis)
    }

    fn rename(&mut self, flow: &Flow, phis: &Lists<(usize, Reg)>) {
        let (mut marks, mut incoming) = (Vec::new(), Vec::new());
        for (block, depth) in graph::dominator_order(self.cx.function, &flow.cfg) {
            let keep = marks.get(depth).copied().unwrap_or(self.undo.len());
            self.undo.drain(keep..).rev().for_each(|(piece, value)| self.current[piece] = value);
            marks.truncate(depth);
            marks.push(keep);
            phis.get(block.index()).for_each(|(piece, phi)| self.set(piece, phi));
            let mut walk = Walk::new(self.cx.function, block);
            while let Some(inst) = walk.next(self.cx.function) {
                let is_marker =
                    self.cx.tables.is_in(self.machine.lifetime_markers, self.cx.function[inst].opcode());
                let marked = || self.cx.function.operands(inst).first().and_then(|&it| self.place_of(it));
                if let Some(access) = self.access(inst) {
                    self.replace(inst, access);
                } else if is_marker && marked().is_some_and(|place| !self.objects[place.object].escapes) {
                    self.cx.function.erase(inst);
                }
            }
            for index in 0..self.cx.function[block].successors.len() {
                let to = self.cx.function[block].successors[index].to;
                phis.get(to.index())
                    .for_each(|(piece, phi)| incoming.push((phi, to, self.get(piece), block)));
            }
        }
        incoming.sort_by_key(|it| it.0);
        for inputs in incoming.chunk_by(|a, b| a.0 == b.0) {
            graph::add_phi(
                self.cx.function,
                inputs[0].1,
                inputs[0].0,
                &inputs.iter().map(|it| (it.2, it.3)).collect::<Inputs>(),
            );
        }
    }

    fn get(&mut self, piece: usize) -> Reg {
        self.current[piece].unwrap_or_else(|| self.leaves.undefined(self.cx.function, self.types[piece]))
    }

    fn set(&mut self, piece: usize, value: Reg) {
        self.undo.push((piece, self.current[piece].replace(value)));
    }

    fn read(&mut self, pieces: Range<usize>, ty: Ty) -> Reg {
        let parts: SmallVec<[Reg; 8]> = pieces.map(|piece| self.get(piece)).collect();
        self.cx.assemble(&parts, ty)
    }

    fn write(&mut self, pieces: Range<usize>, value: Reg) {
        let mut offset = 0;
        for piece in pieces {
            let part = self.cx.slice(value, offset, self.types[piece]);
            self.set(piece, part);
            offset += self.types[piece].bits();
        }
    }

    /// How many bytes into its object `pointer` is: a value, and a constant to add to that.
    fn offset_of(&mut self, mut pointer: Reg) -> (Reg, i64) {
        let (ty, mut sum, mut constant) = (Ty::scalar(self.cx.ty(pointer).bits()), None, 0i64);
        while let Some(def) =
            self.cx.function[pointer].def().filter(|&it| self.cx.function[it].opcode() != op::G_FRAME_INDEX)
        {
            if self.cx.function[def].opcode() == op::G_PTR_ADD {
                let step = self.cx.reg_at(def, 2);
                if let Some(known) = self.cx.constant_value(step) {
                    constant = constant.wrapping_add(known);
                } else {
                    let step = self.cx.resize(step, ty, op::G_SEXT);
                    sum = Some(sum.map_or(step, |sum| self.cx.build(op::G_ADD, ty, &[step, sum])));
                }
            }
            pointer = self.cx.reg_at(def, 1);
        }
        (sum.unwrap_or_else(|| self.leaves.constant(self.cx.function, ty, 0)), constant)
    }

    fn replace(&mut self, inst: InstId, access: Access) {
        self.cx.build_for(inst);
        let (pieces, data, is_store) =
            (self.pieces_of(access), self.cx.reg_at(inst, 0), self.cx.function[inst].opcode() == op::G_STORE);
        let loaded = match (access.place.offset, is_store) {
            (Some(_), false) => Some(self.read(pieces, access.ty)),
            (Some(_), true) => {
                self.write(pieces, data);
                None
            }
            (None, _) => self.replace_indexed(inst, access),
        };
        self.cx.at = self.cx.function.after(inst);
        self.cx.function.erase(inst);
        if let Some(value) = loaded {
            self.cx.build_into(op::COPY, data, &[value]);
        }
    }

    /// Chooses among the places that the low bits of the index allow. Gives the value of a load.
    fn replace_indexed(&mut self, inst: InstId, access: Access) -> Option<Reg> {
        let (word, is_store) =
            (Ty::scalar(self.cx.tables.target.word_bits), self.cx.function[inst].opcode() == op::G_STORE);
        let (object, step) = (access.place.object, word.bits() / 8);
        let (size, bytes) = (self.cx.function.info.frame.locals[object].size as u32, access.ty.bits() / 8);
        let (index, constant) = self.offset_of(self.cx.reg_at(inst, 1));
        let impossible = self.cx.known_bits(index).zeros & 0xff;
        let mut words = SmallVec::<[Reg; 4]>::new();
        if is_store {
            let data = self.cx.reg_at(inst, 0);
            words.extend((0..bytes / step).map(|it| self.cx.slice(data, it * word.bits(), word)));
        }
        for start in (0..=size - bytes).step_by(step as usize) {
            let wanted = i64::from(start).wrapping_sub(constant);
            if wanted as u64 & impossible != 0 {
                continue;
            }
            let wanted = self.leaves.constant(self.cx.function, self.cx.ty(index), wanted);
            let is_here = self.cx.are_equal(index, wanted);
            for (position, first) in (start..start + bytes).step_by(step as usize).enumerate() {
                let pieces = self.objects[object].pieces(first..first + step);
                let here = self.read(pieces.clone(), word);
                if is_store {
                    let chosen = self.cx.build(op::G_SELECT, word, &[is_here, words[position], here]);
                    self.write(pieces, chosen);
                } else if let Some(so_far) = words.get_mut(position) {
                    *so_far = self.cx.build(op::G_SELECT, word, &[is_here, here, *so_far]);
                } else {
                    words.push(here);
                }
            }
        }
        (!is_store).then(|| match words.is_empty() {
            true => self.leaves.undefined(self.cx.function, access.ty),
            false => self.cx.assemble(&words, access.ty),
        })
    }
}

fn bytes_of(access: Access) -> Option<Range<u32>> {
    access.place.offset.map(|offset| offset as u32..offset as u32 + access.ty.bits() / 8)
}
