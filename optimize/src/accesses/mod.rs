//! Improves loads and stores by what is known of their addresses.

mod merging;
mod unwritten;

use crate::machine::Machine;
use crate::pointers::{Origins, Says, base_and_offset, origins};
use tinsel_engine::mir::{InstId, MemFlags, Operand, StackSlot};
use tinsel_engine::tables::{Traits, op};
use tinsel_engine::{Context, Stage};

/// What is known of a function that the hardware starts, so that no caller has written anything before it.
pub struct Entry {
    /// The kernel's `noalias` pointers, by their offsets among its arguments, in order.
    pub unaliased: Vec<(i64, Sharing)>,
}

/// What else reaches the memory that a pointer argument does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// Any pointer may.
    Shared,
    /// Only those that are derived from it, if one of them writes.
    Exclusive,
    /// The same, and none of them writes.
    Unwritten,
}

/// What an address lies in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Object {
    /// What the kernel argument at this offset points to.
    Argument {
        offset: i64,
        sharing: Sharing,
    },
    Stack(StackSlot),
}

/// Some memory that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Area {
    space: u32,
    object: Option<Object>,
}

impl Area {
    fn is_unwritten(self) -> bool {
        matches!(self.object, Some(Object::Argument { sharing: Sharing::Unwritten, .. }))
    }
}

/// What an instruction does to memory.
#[derive(Clone, Copy)]
enum Effect {
    None,
    Reads(Area),
    /// It may read there too.
    Writes(Area),
    /// It writes nothing that a load can see, but no access may pass it.
    Orders,
    /// It may do anything.
    Unknown,
}

struct Aliasing<'m> {
    machine: &'m Machine,
    objects: Origins<Object>,
}

/// Marks the loads of what nothing has written since an `entry` began, and merges accesses that lie side by side.
pub fn improve_accesses(cx: &mut Context<'_>, machine: &Machine, entry: Option<&Entry>) {
    let touches_memory = |it: InstId| {
        matches!(cx.function[it].opcode(), op::G_LOAD | op::G_STORE) || machine.buffer_load(cx, it).is_some()
    };
    if !cx.function.all_insts().any(touches_memory) {
        return;
    }
    cx.enter(Stage::Combine);
    let objects = origins(cx, |inst| match (cx.function[inst].opcode(), cx.function.inputs(inst)) {
        (op::G_FRAME_INDEX, &[Operand::Stack(slot @ StackSlot::Local(_))]) => {
            Says::Origin(Object::Stack(slot))
        }
        (op::G_LOAD, &[Operand::Reg { reg, .. }]) => {
            let (base, offset) = base_and_offset(cx, reg);
            let is_argument = cx.function[base].maker() == Some(machine.kernel_arguments);
            match entry.filter(|_| is_argument) {
                Some(entry) => {
                    let found = entry.unaliased.binary_search_by_key(&offset, |it| it.0);
                    let sharing = found.map_or(Sharing::Shared, |index| entry.unaliased[index].1);
                    Says::Origin(Object::Argument { offset, sharing })
                }
                None => Says::Unknown,
            }
        }
        (opcode, _) if opcode == machine.space_cast => Says::Inherited,
        _ => Says::Unknown,
    });
    let aliasing = Aliasing { machine, objects };
    let unwritten = cx
        .tables
        .memory_flags
        .iter()
        .position(|name| *name == machine.unwritten_flag)
        .map_or(0, |bit| 1 << bit);
    if entry.is_some() {
        unwritten::mark(cx, &aliasing, unwritten);
    }
    merging::merge(cx, &aliasing, unwritten);
}

impl Aliasing<'_> {
    fn may_overlap(&self, a: Area, b: Area) -> bool {
        self.machine.may_overlap(a.space, b.space)
            && !a.is_unwritten()
            && !b.is_unwritten()
            && match a.object.zip(b.object) {
                Some((
                    Object::Argument { sharing: Sharing::Shared, .. },
                    Object::Argument { sharing: Sharing::Shared, .. },
                ))
                | None => true,
                Some((a, b)) => a == b,
            }
    }

    #[inline(always)]
    fn effect(&self, cx: &Context, inst: InstId) -> Effect {
        let has_some =
            cx.traits(inst).intersects(Traits::MAY_LOAD | Traits::MAY_STORE | Traits::SIDE_EFFECTS);
        if has_some { self.some_effect(cx, inst) } else { Effect::None }
    }

    fn some_effect(&self, cx: &Context, inst: InstId) -> Effect {
        let (traits, opcode) = (cx.traits(inst), cx.function[inst].opcode());
        match cx.function.memory(inst) {
            _ if !traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE)
                || cx.tables.is_in(self.machine.harmless, opcode) =>
            {
                Effect::Orders
            }
            // What both reads and writes may be a copy, whose operand tells of only one end.
            [access] if access.is_plain() && !access.flags.contains(MemFlags::LOAD | MemFlags::STORE) => {
                let is_plain = cx.tables.is_in(self.machine.accesses, opcode);
                let object = is_plain
                    .then(|| self.objects.of(cx.reg_at(inst, cx.function[inst].result_count().max(1))))
                    .flatten();
                let area = Area { space: access.address_space, object };
                match access.flags.contains(MemFlags::STORE) {
                    true => Effect::Writes(area),
                    false if self.machine.is_invariant(access) => Effect::None,
                    false => Effect::Reads(area),
                }
            }
            [] if self.machine.buffer_load(cx, inst).is_some() => {
                Effect::Reads(Area { space: self.machine.global, object: None })
            }
            [] if !traits.contains(Traits::MAY_STORE) => Effect::Orders,
            _ => Effect::Unknown,
        }
    }
}
