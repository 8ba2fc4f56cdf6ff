//! Gives each stack object its offset.

use super::Frame;
use crate::{inputs, registers};
use tinsel_engine::PassResult;
use tinsel_engine::mir::{StackObject, StackSlot, Yaml};
use tinsel_engine::tables::PhysReg;

/// The bytes of one register in one lane.
pub const WORD: i64 = 4;
/// How many VGPRs may be set aside around one instruction.
pub const SPARES: usize = 2;
/// Offsets stay below this, so that a pointer which counts 64 lanes does not overflow.
pub const LARGEST_OFFSET: i64 = 1 << 24;

/// Where an object is.
#[derive(Clone, Copy)]
pub struct Place {
    pub base: Option<PhysReg>,
    pub offset: i64,
}

fn field<'o>(object: &'o StackObject, key: &str) -> Option<&'o str> {
    object.rest.get(key).and_then(Yaml::text)
}

pub fn is_dynamic(object: &StackObject) -> bool {
    field(object, "type") == Some("variable-sized")
}

/// Its offset within a block of objects, between which the code may already compute distances.
fn offset_in_block(object: &StackObject) -> Option<u64> {
    field(object, "local-offset")?.parse().ok().filter(|_| !is_dynamic(object))
}

/// `offset`, rounded up. Numbers past any frame stay past it.
fn aligned(offset: u64, align: u64) -> u64 {
    offset.checked_next_multiple_of(align.max(1)).unwrap_or(u64::MAX)
}

impl Frame<'_, '_> {
    /// Adds a slot for one register, which has no offset yet.
    pub(super) fn add_slot(&mut self) -> StackSlot {
        let mut rest = Yaml::default();
        rest.set("type", "spill-slot");
        let locals = &mut self.cx.function.info.frame.locals;
        locals.push(StackObject { size: WORD as u64, align: WORD as u64, rest, ..StackObject::default() });
        StackSlot::Local(locals.len() as u32 - 1)
    }

    /// The greatest alignment of an object.
    pub(super) fn alignment(&self) -> i64 {
        let locals = self.cx.function.info.frame.locals.iter();
        locals.map(|it| it.align.min(LARGEST_OFFSET as u64) as i64).fold(1, i64::max)
    }

    /// Places the local objects after the arguments. Small ones go first, where an instruction's own offset reaches them.
    pub(super) fn lay_out(&mut self) -> PassResult {
        let frame = &self.cx.function.info.frame;
        let stated = inputs::number(self.cx, ["bytesInStackArgArea"]).ok().flatten().unwrap_or(0);
        let ends = frame.fixed.iter().map(|it| it.size.saturating_add_signed(it.offset));
        let start = ends.fold(stated.max(0) as u64, u64::max);
        let mut end = self.place_locals(start);
        let reach = if self.is_flat { self.facts.scratch_reach } else { self.facts.buffer_reach };
        if end.saturating_add((SPARES as u64 + 1) * WORD as u64) > reach as u64 {
            // Slots that were added later would need a register to reach them, when none is free.
            end = aligned(start, WORD as u64);
            let first = end;
            end = self.place_locals(end.saturating_add(SPARES as u64 * WORD as u64));
            for index in 0..SPARES {
                self.add_spare((first as i64).saturating_add(index as i64 * WORD));
            }
        }
        let is_within = |it: &StackObject| it.offset > -LARGEST_OFFSET;
        if end >= LARGEST_OFFSET as u64 || !self.cx.function.info.frame.fixed.iter().all(is_within) {
            return self.cx.give_up_on_function(format!(
                "its stack frame of {end} bytes is larger than any chip allows"
            ));
        }
        self.size = aligned(end, WORD as u64) as i64;
        Ok(())
    }

    fn place_locals(&mut self, mut end: u64) -> u64 {
        let locals = &mut self.cx.function.info.frame.locals;
        // Scalar registers that went to lanes left such slots behind.
        let takes_room = |&index: &usize| {
            let is_unused = self.survey.is_used.get(index) == Some(&false);
            !(is_dynamic(&locals[index])
                || is_unused && field(&locals[index], "stack-id") == Some("sgpr-spill"))
        };
        let (block, mut single): (Vec<_>, Vec<_>) = (0..locals.len())
            .filter(takes_room)
            .partition(|&index| offset_in_block(&locals[index]).is_some());
        single.sort_by_key(|&index| locals[index].size);
        for index in single {
            let object = &mut locals[index];
            if field(object, "stack-id") == Some("sgpr-spill") {
                object.rest.set("stack-id", "default");
            }
            let offset = aligned(end, object.align);
            (object.offset, end) = (offset as i64, offset.saturating_add(object.size));
        }
        let start = aligned(end, block.iter().map(|&index| locals[index].align).fold(1, u64::max));
        for index in block {
            let offset = start.saturating_add(offset_in_block(&locals[index]).unwrap_or(0));
            (locals[index].offset, end) = (offset as i64, end.max(offset.saturating_add(locals[index].size)));
        }
        end
    }

    fn add_spare(&mut self, offset: i64) {
        let slot = self.add_slot();
        self.cx.function.info.frame.locals.last_mut().expect("it was just added").offset = offset;
        self.spares.push(slot);
    }

    /// Slot number `index` of those in which a VGPR is set aside for a moment.
    pub(super) fn spare(&mut self, index: usize) -> Option<StackSlot> {
        while self.spares.len() <= index && index < SPARES {
            self.add_spare(self.size);
            self.size += WORD;
        }
        self.spares.get(index).copied()
    }

    pub(super) fn place(&self, slot: StackSlot) -> Place {
        let frame = &self.cx.function.info.frame;
        match slot {
            StackSlot::Local(index) => {
                Place { base: self.local_base, offset: frame.locals[index as usize].offset }
            }
            StackSlot::Fixed(index) => {
                Place { base: self.fixed_base, offset: frame.fixed[index as usize].offset }
            }
        }
    }

    /// Settles the size, and writes it to `frameInfo`.
    pub(super) fn close(&mut self, has_stack_above: bool) {
        if has_stack_above {
            let above =
                registers::forced_alignment(self.cx, self.names).unwrap_or(self.names.STACK_ALIGNMENT);
            self.size = aligned(self.size as u64, above as u64) as i64;
        }
        // The frame may start as much higher as it is aligned, which callers only allow for past the usual alignment.
        let forced =
            registers::forced_alignment(self.cx, self.names).filter(|_| !registers::is_entry(self.cx));
        let alignment = self.alignment().max(forced.map_or(1, |it| it.max(2 * self.names.STACK_ALIGNMENT)));
        let info = &mut self.cx.function.info.frame.info;
        if self.size > 0 {
            info.set("stackSize", self.size);
            info.set("maxAlignment", alignment);
        }
        if self.survey.has_calls {
            info.set("hasCalls", true);
            info.set("maxCallFrameSize", self.survey.passed_bytes);
        }
    }
}
