//! Merges the loads, and the stores, that lie side by side.
//!
//! A walk through each block gathers accesses with one base into a group. A merged load stands where the first of its parts
//! did, and a merged store where the last did. So a group is closed at the first instruction that its members must not pass.

use super::{Aliasing, Area, Effect};
use crate::graph::Walk;
use crate::machine::plain_access;
use crate::pointers::base_and_offset;
use smallvec::SmallVec;
use std::ops::Range;
use tinsel_engine::Context;
use tinsel_engine::mir::{InstId, MemBase, MemFlags, MemOperand, Operand, Reg};
use tinsel_engine::tables::{InstFlags, Opcode, OpcodeKind, Traits, Ty, op};

/// These bound the time that each access takes.
const MOST_GROUPS: usize = 32;
const MOST_MEMBERS: usize = 256;

/// What the members of a group have in common.
#[derive(Clone, Copy, PartialEq)]
struct Key {
    opcode: Opcode,
    /// A pointer, or the descriptor of a buffer.
    base: Reg,
    buffer: Option<InBuffer>,
    flags: MemFlags,
    target_flags: u8,
}

#[derive(Clone, Copy, PartialEq)]
struct InBuffer {
    /// Which operand is the offset, and the part of that which is not known.
    offset: (usize, Option<Reg>),
    /// Its row of [`Machine::word_formats`](crate::Machine::word_formats).
    formats: Option<usize>,
    others: [Option<Operand>; 3],
    is_constant: bool,
}

#[derive(Clone)]
struct Member {
    inst: InstId,
    /// Its place among those of its block.
    rank: usize,
    bytes: Range<i64>,
    align: u64,
}

struct Group {
    key: Key,
    /// Unless it never changes.
    area: Option<Area>,
    members: SmallVec<[Member; 4]>,
    /// What has been stored from the same base since the first load, and so cannot be loaded as early.
    stored: SmallVec<[Range<i64>; 2]>,
}

struct Merger<'m, 'a> {
    cx: &'m mut Context<'a>,
    aliasing: &'m Aliasing<'m>,
    unwritten: u8,
    groups: Vec<Group>,
}

fn overlap(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start < b.end && b.start < a.end
}

pub(super) fn merge(cx: &mut Context, aliasing: &Aliasing, unwritten: u8) {
    let mut merger = Merger { cx, aliasing, unwritten, groups: Vec::new() };
    for position in 0..merger.cx.function.layout.len() {
        let (mut walk, mut rank) = (Walk::new(merger.cx.function, merger.cx.function.layout[position]), 0);
        while let Some(inst) = walk.next(merger.cx.function) {
            // Most are arithmetic.
            let touches = merger
                .cx
                .traits(inst)
                .intersects(Traits::MAY_LOAD | Traits::MAY_STORE | Traits::SIDE_EFFECTS);
            if touches || merger.cx.tables[merger.cx.function[inst].opcode()].kind == OpcodeKind::Intrinsic {
                merger.visit(inst, rank);
            }
            rank += 1;
        }
        merger.close(|_| true);
    }
}

impl Merger<'_, '_> {
    #[inline(never)]
    fn visit(&mut self, inst: InstId, rank: usize) {
        let (aliasing, effect, found) =
            (self.aliasing, self.aliasing.effect(self.cx, inst), self.member(inst, rank));
        let area = match effect {
            Effect::None => None,
            Effect::Reads(area) | Effect::Writes(area) => Some(area),
            Effect::Orders | Effect::Unknown => return self.close(|_| true),
        };
        if let Some(area) = area {
            let writes = matches!(effect, Effect::Writes(_));
            // Earlier stores of its group may come down to here.
            let reach = found.as_ref().filter(|_| writes).map(|(key, member)| {
                let earlier =
                    self.groups.iter().filter(|group| group.key == *key).flat_map(|group| &group.members);
                earlier.fold(member.bytes.clone(), |all, it| {
                    all.start.min(it.bytes.start)..all.end.max(it.bytes.end)
                })
            });
            self.close(|group| {
                let is_of_stores = group.key.opcode == op::G_STORE;
                if !(writes || is_of_stores)
                    || group.area.is_none_or(|other| !aliasing.may_overlap(area, other))
                {
                    return false;
                }
                let Some((_, Member { bytes, .. })) = found.as_ref().filter(|it| {
                    it.0.base == group.key.base && it.0.buffer.is_none() && group.key.buffer.is_none()
                }) else {
                    return true;
                };
                group.stored.extend(reach.clone().filter(|_| !is_of_stores));
                is_of_stores && group.members.iter().any(|it| overlap(&it.bytes, bytes))
                    || group.stored.len() > MOST_MEMBERS
            });
        }
        let Some((key, member)) = found else { return };
        let is_full = |group: &Group| {
            group.members.len() == MOST_MEMBERS || group.stored.iter().any(|it| overlap(it, &member.bytes))
        };
        self.close(|group| group.key == key && is_full(group));
        match self.groups.iter_mut().find(|group| group.key == key) {
            Some(group) => group.members.push(member),
            None => self.groups.push(Group {
                key,
                area,
                members: [member].into_iter().collect(),
                stored: SmallVec::new(),
            }),
        }
        if self.groups.len() > MOST_GROUPS {
            let oldest = self.groups.remove(0);
            self.merge_group(oldest);
        }
    }

    /// `inst` as a member of a group, if it can be one.
    #[inline]
    fn member(&self, inst: InstId, rank: usize) -> Option<(Key, Member)> {
        let opcode = self.cx.function[inst].opcode();
        let (key, offset, align) = if let Some(access) = plain_access(self.cx, inst) {
            let (base, offset) = base_and_offset(self.cx, self.cx.reg_at(inst, 1));
            let key =
                Key { opcode, base, buffer: None, flags: access.flags, target_flags: access.target_flags };
            (key, offset, access.align())
        } else {
            let (buffer, offset) = self.place_in_buffer(inst)?;
            let (base, flags) = (self.cx.reg_at(inst, 1), MemFlags::empty());
            (Key { opcode, base, buffer: Some(buffer), flags, target_flags: 0 }, offset, 4)
        };
        let bytes = offset..offset + i64::from(self.cx.ty(self.cx.reg_at(inst, 0)).bits() / 8);
        Some((key, Member { inst, rank, bytes, align }))
    }

    fn place_in_buffer(&self, inst: InstId) -> Option<(InBuffer, i64)> {
        let (cx, machine) = (&*self.cx, self.aliasing.machine);
        let (load, operands) = (machine.buffer_load(cx, inst)?, cx.function.operands(inst));
        let (ty, (variable, offset)) =
            (cx.ty(cx.reg_at(inst, 0)), self.buffer_offset(cx.reg_at(inst, load.offset)));
        let format_at = load.has_format.then(|| operands.len() - 2);
        let formats = match format_at {
            Some(at) if ty.element_bits() == 32 => Some(
                machine
                    .word_formats
                    .iter()
                    .position(|row| row.get(ty.lanes() as usize - 1).copied() == operands[at].number())?,
            ),
            Some(_) => return None,
            None => None,
        };
        let mut others = (2..operands.len())
            .filter(|&it| it != load.offset && Some(it) != format_at)
            .map(|it| operands[it]);
        let buffer = InBuffer {
            offset: (load.offset, variable),
            formats,
            is_constant: load.is_constant,
            others: std::array::from_fn(|_| others.next()),
        };
        (ty.bits().is_multiple_of(32) && offset % 4 == 0).then_some((buffer, offset))
    }

    /// An offset into a buffer, as a part that is not known and a small one that is.
    fn buffer_offset(&self, offset: Reg) -> (Option<Reg>, i64) {
        let cx = &*self.cx;
        let small = |reg| cx.constant_value(reg).filter(|it| (0..1 << 24).contains(it));
        // A sum that wrapped would be in range where a longer load is not.
        let is_sum = |&def: &InstId| {
            let flags = cx.function[def].flags;
            match cx.function[def].opcode() {
                op::G_ADD => flags.contains(InstFlags::NUW),
                opcode => opcode == op::G_OR && flags.contains(InstFlags::DISJOINT),
            }
        };
        let sum = || {
            cx.function[offset]
                .def()
                .filter(is_sum)
                .and_then(|def| Some((Some(cx.reg_at(def, 1)), small(cx.reg_at(def, 2))?)))
        };
        small(offset).map(|it| (None, it)).or_else(sum).unwrap_or((Some(offset), 0))
    }

    fn close(&mut self, mut must: impl FnMut(&mut Group) -> bool) {
        let mut index = 0;
        while let Some(group) = self.groups.get_mut(index) {
            if must(group) {
                let group = self.groups.remove(index);
                self.merge_group(group);
            } else {
                index += 1;
            }
        }
    }

    fn merge_group(&mut self, Group { key, area, mut members, .. }: Group) {
        if members.len() == 1 {
            return;
        }
        let (machine, word) = (self.aliasing.machine, i64::from(self.cx.tables.target.word_bits / 8));
        let space = self.cx.ty(key.base).address_space().filter(|_| key.buffer.is_none());
        let space = machine.space(space.unwrap_or(machine.global));
        let is_unwritten =
            key.opcode != op::G_STORE && (area.is_none() || key.target_flags & self.unwritten != 0);
        let is_wide = is_unwritten
            && key.buffer.is_none_or(|it| it.is_constant)
            && space.widest > 0
            && space.memory == machine.space(machine.global).memory;
        let widest = if is_wide { machine.widest_unwritten } else { space.widest };
        // What lies between two arguments of a kernel can be read too, and a buffer checks the range of each word.
        let is_constant_buffer = key.buffer.is_some_and(|it| it.is_constant);
        let has_gaps = is_constant_buffer || area.is_none() && key.flags.contains(MemFlags::DEREFERENCEABLE);
        let gap = if has_gaps { 2 * word } else { 0 };
        // What is wider than the lanes can load is of use only if the scalar unit takes it.
        let may_be_unaligned = |size: u64| space.takes_unaligned && size * 8 <= space.widest.into();
        members.sort_by_key(|it| (it.bytes.start, it.rank));
        let known =
            if key.buffer.is_none() { self.cx.known_bits(key.base).zeros.trailing_ones().min(8) } else { 0 };

        let mut rest = &members[..];
        while let [first, ..] = rest {
            let start = first.bytes.start;
            let seen_from =
                |align: u64, offset: i64| align.min(1 << (start - offset).trailing_zeros().min(8));
            let near = rest.iter().take(16).map(|it| seen_from(it.align, it.bytes.start));
            let align = near.fold(seen_from(1 << known, 0), u64::max);
            let (mut end, mut best) = (first.bytes.end, (1, 0));
            for (member, count) in rest[1..].iter().zip(2..) {
                if member.bytes.start > end + gap || end.max(member.bytes.end) - start > i64::from(widest / 8)
                {
                    break;
                }
                end = end.max(member.bytes.end);
                let size = match key.buffer {
                    Some(InBuffer { offset: (_, None), .. }) if is_constant_buffer => {
                        ((end - start) as u64).next_power_of_two()
                    }
                    _ => (end - start) as u64,
                };
                if (size.is_power_of_two() || size == 3 * word as u64 && !is_constant_buffer)
                    && (may_be_unaligned(size) || align >= size.min(word as u64))
                {
                    best = (count, size);
                }
            }
            let (run, later) = rest.split_at(best.0);
            if run.len() > 1 {
                self.merge_run(key, run, best.1 as u32 * 8, align);
            }
            rest = later;
        }
    }

    /// Makes one access of `bits` out of `run`, which is in the order of addresses.
    fn merge_run(&mut self, key: Key, run: &[Member], bits: u32, align: u64) {
        let (cx, lowest, is_store) = (&mut *self.cx, &run[0], key.opcode == op::G_STORE);
        let word = cx.tables.target.word_bits;
        let ty = Ty::scalar(bits.min(word)).with_lanes(bits.div_ceil(word));
        let by_rank = || run.iter().map(|it| (it.rank, it.inst));
        let Some((_, anchor)) = (if is_store { by_rank().max() } else { by_rank().min() }) else { return };
        cx.build_for(anchor);

        let data = match is_store {
            true => {
                cx.assemble(&run.iter().map(|it| cx.reg_at(it.inst, 0)).collect::<SmallVec<[Reg; 8]>>(), ty)
            }
            false => cx.function.add_reg(ty),
        };
        let mut operands: SmallVec<[Operand; 4]> = cx.function.operands(lowest.inst).into();
        operands[0] = if is_store { Operand::read(data) } else { Operand::write(data) };
        // A load goes up, perhaps above its own address.
        if !is_store && anchor != lowest.inst {
            let (index, opcode, from) = key
                .buffer
                .map_or((1, op::G_PTR_ADD, Some(key.base)), |it| (it.offset.0, op::G_ADD, it.offset.1));
            let old = cx.reg_at(lowest.inst, index);
            let mut address = cx.constant(Ty::scalar(cx.ty(old).bits()), lowest.bytes.start);
            if let Some(from) = from {
                let step = std::mem::replace(&mut address, cx.function.add_reg(cx.ty(old)));
                let sum = cx.build_into(opcode, address, &[from, step]);
                let like = cx.function[old]
                    .def()
                    .filter(|&def| cx.function[def].opcode() == opcode && cx.reg_at(def, 1) == from);
                cx.function[sum].flags = like.map_or(InstFlags::empty(), |def| cx.function[def].flags);
            }
            operands[index] = Operand::read(address);
        }
        if let Some(row) = key.buffer.and_then(|it| it.formats) {
            let at = operands.len() - 2;
            operands[at] = Operand::Imm(self.aliasing.machine.word_formats[row][ty.lanes() as usize - 1]);
        }
        let merged = cx.emit(key.opcode, &operands);
        if let &[access] = cx.function.memory(lowest.inst) {
            let base_align_log2 = align.ilog2() as u8;
            let access = MemOperand {
                ty,
                base: MemBase::Unknown,
                offset: 0,
                base_align_log2,
                aliasing: None,
                range: None,
                ..access
            };
            cx.function[merged].memory = cx.function.add_memory(&[access]);
        }
        for member in run {
            if !is_store {
                cx.build_for(member.inst);
                let result = cx.reg_at(member.inst, 0);
                let part =
                    cx.slice(data, 8 * (member.bytes.start - lowest.bytes.start) as u32, cx.ty(result));
                cx.build_into(op::COPY, result, &[part]);
            }
            cx.function.erase(member.inst);
        }
    }
}
