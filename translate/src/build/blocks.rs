//! Copies and fills of memory: loads and stores in a row where they are short, and loops otherwise.

use super::Builder;
use crate::Leaf;
use tinsel_ir::Layout;
use tinsel_mir::{MemOperand, Reg};
use tinsel_tables::{Ty, op};

/// A pointer, and what is known of accesses through it.
#[derive(Clone, Copy)]
pub struct Place {
    pub pointer: Reg,
    pub access: MemOperand,
}

/// Where the bytes come from.
#[derive(Clone, Copy)]
enum Supply {
    Memory(Place),
    /// A word with the same byte four times.
    Word(Reg),
}

#[derive(Clone, Copy)]
struct Transfer {
    to: Place,
    from: Supply,
    size: Reg,
}

impl Builder<'_> {
    /// Copies an object to one that it does not overlap.
    pub fn copy_object(&mut self, to: Reg, from: Reg, Layout { size, align }: Layout) {
        let [to, from] = [to, from].map(|pointer| Place { pointer, access: self.access(pointer, align) });
        let size = self.constant(Ty::S64, size as i64);
        self.copy_bytes(to, from, size);
    }

    /// Does what [`Builder::copy_object`] does without a loop, as is needed while a call's frame is open.
    pub fn copy_in_line(&mut self, to: Reg, from: Reg, Layout { size, align }: Layout) {
        let step = self.rules.limits.longest_unrolled;
        let [to, from] = [to, from].map(|pointer| Place { pointer, access: self.access(pointer, align) });
        let transfer = Transfer { to, from: Supply::Memory(from), size: self.constant(Ty::S64, size as i64) };
        (0..size)
            .step_by(step as usize)
            .for_each(|start| self.move_pieces(transfer, start, size.min(start + step)));
    }

    pub(crate) fn copy_bytes(&mut self, to: Place, from: Place, size: Reg) {
        let transfer = self.transfer(to, Supply::Memory(from), size);
        self.run(transfer, false);
    }

    pub(crate) fn fill_bytes(&mut self, to: Place, byte: Reg, size: Reg) {
        const EACH_BYTE: i64 = 0x0101_0101;
        let word = match self.number_in(byte) {
            Some(byte) => self.constant(Ty::S32, (byte & 0xff) * EACH_BYTE),
            None => {
                let byte = self.resize(byte, 32, op::G_ZEXT);
                self.apply_number(op::G_MUL, byte, EACH_BYTE)
            }
        };
        let transfer = self.transfer(to, Supply::Word(word), size);
        self.run(transfer, false);
    }

    /// Copies bytes to where they may overlap.
    pub(crate) fn move_bytes(&mut self, to: Place, from: Place, size: Reg) {
        let transfer = self.transfer(to, Supply::Memory(from), size);
        let (spaces, limits) = ([to, from].map(|place| place.access.address_space), &self.rules.limits);
        let is_apart = |space| limits.separate_spaces.contains(space);
        let is_disjoint = spaces[0] != spaces[1] && !spaces.contains(&0) && spaces.iter().any(is_apart);
        if is_disjoint || self.unrolled_size(transfer).is_some() {
            return self.run(transfer, false);
        }
        // Pointers of two address spaces can only be compared as generic ones, into the first.
        let is_mixed = self.ty(to.pointer) != self.ty(from.pointer);
        let generic = self.tables.target.pointer(0).filter(|_| is_mixed);
        let [a, b] = [to.pointer, from.pointer].map(|pointer| match generic {
            Some(ty) if ty != self.ty(pointer) => {
                self.build(self.rules.generic.G_ADDRSPACE_CAST, ty, &[pointer])
            }
            _ => pointer,
        });
        let is_above = self.compare("ugt", a, b);
        self.choose(is_above, |builder, backwards| {
            builder.run(transfer, backwards);
            Default::default()
        });
    }

    /// Sizes need be no wider than the narrower pointer.
    fn transfer(&mut self, to: Place, from: Supply, size: Reg) -> Transfer {
        let other = if let Supply::Memory(from) = from { from.pointer } else { to.pointer };
        let bits = self.ty(to.pointer).bits().min(self.ty(other).bits()).min(64);
        Transfer { to, from, size: self.resize(size, bits, op::G_ZEXT) }
    }

    fn unrolled_size(&self, transfer: Transfer) -> Option<u64> {
        let size = u64::try_from(self.number_in(transfer.size)?).ok();
        size.filter(|&size| size <= self.rules.limits.longest_unrolled)
    }

    fn run(&mut self, transfer: Transfer, backwards: bool) {
        if let Some(size) = self.unrolled_size(transfer) {
            return self.move_pieces(transfer, 0, size);
        }
        let (step, ty) = (self.rules.limits.widest_access, self.ty(transfer.size));
        let known = self.number_in(transfer.size).filter(|&size| size > 0).map(|size| size as u64);
        let bulk = match known {
            Some(size) => self.constant(ty, (size - size % step) as i64),
            None => self.apply_number(op::G_AND, transfer.size, -(step as i64)),
        };
        let zero = self.constant(ty, 0);
        for is_bulk in [!backwards, backwards] {
            match known {
                _ if is_bulk => self.sweep(transfer, [zero, bulk], step, backwards),
                Some(size) => self.move_pieces(transfer, size - size % step, size),
                None => self.sweep(transfer, [bulk, transfer.size], 1, backwards),
            }
        }
    }

    /// A loop over the offsets from `start` to `end`, which are multiples of `step`.
    fn sweep(&mut self, transfer: Transfer, [start, end]: [Reg; 2], step: u64, backwards: bool) {
        let has_any = match self.number_in(start).zip(self.number_in(end)) {
            Some((start, end)) => self.constant(Ty::S1, (start != end).into()),
            None => self.compare("ne", start, end),
        };
        let (first, last) = if backwards { (end, start) } else { (start, end) };
        self.when(has_any, |builder| {
            builder.repeat([first], |builder, [done]| {
                let next =
                    builder.apply_number(if backwards { op::G_SUB } else { op::G_ADD }, done, step as i64);
                let mut moved = |Place { pointer, access }| {
                    let offset = builder.resize(
                        if backwards { next } else { done },
                        builder.ty(pointer).bits(),
                        op::G_ZEXT,
                    );
                    Place {
                        pointer: builder.advance(pointer, offset),
                        access: access.piece(step as i64, Ty::NONE),
                    }
                };
                let from = if let Supply::Memory(from) = transfer.from {
                    Supply::Memory(moved(from))
                } else {
                    transfer.from
                };
                let here = Transfer { to: moved(transfer.to), from, ..transfer };
                builder.move_pieces(here, 0, step);
                ([next], builder.compare("ne", next, last))
            });
        });
    }

    /// Moves the bytes from `start` to `end`. All are read before any is written.
    fn move_pieces(&mut self, Transfer { to, from, .. }: Transfer, mut start: u64, end: u64) {
        let mut values = Vec::new();
        while start < end {
            let bytes = 1 << (end - start).min(self.rules.limits.widest_access).ilog2();
            let ty = if bytes < 4 { Ty::scalar(8 * bytes) } else { Ty::S32.with_lanes(bytes / 4) };
            let value = match from {
                Supply::Memory(from) => self.load(from.pointer, &from.access, Leaf { ty, offset: start }),
                Supply::Word(word) => {
                    let lane = self.resize(word, ty.element_bits(), op::G_ZEXT);
                    self.splat(lane, ty.lanes())
                }
            };
            values.push((value, start));
            start += u64::from(bytes);
        }
        values.into_iter().for_each(|(value, offset)| self.store(value, to.pointer, &to.access, offset));
    }
}
