//! The instructions that touch memory.

use super::{Body, Trailer};
use crate::build::Update;
use crate::{Atomic, Leaf, Regs};
use tinsel_ir::{Layout, Metadata, Parsed, Text};
use tinsel_mir::{MemFlags, MemOperand, Operand, Ordering, Reg};
use tinsel_tables::{Element, Opcode, Ty};

/// With the numbers that a fence gives them by.
const ORDERINGS: [(&str, Ordering, i64); 6] = [
    ("unordered", Ordering::Unordered, 1),
    ("monotonic", Ordering::Monotonic, 2),
    ("acquire", Ordering::Acquire, 4),
    ("release", Ordering::Release, 5),
    ("acq_rel", Ordering::AcquireRelease, 6),
    ("seq_cst", Ordering::SequentiallyConsistent, 7),
];

/// How an access is ordered among those of other threads.
#[derive(Default)]
pub struct Order<'m> {
    pub is_volatile: bool,
    pub scope: Text<'m>,
    pub success: Ordering,
    pub failure: Ordering,
}

impl<'m> Body<'_, '_, 'm> {
    fn scope(&mut self) -> Parsed<Text<'m>> {
        if !self.p.eat_word("syncscope") {
            return Ok("".into());
        }
        self.p.expect("'('")?;
        let (start, name) = (self.p.offset(), self.p.string()?);
        if !name.is_empty() && !self.b.rules.limits.scopes.iter().any(|known| *known == name) {
            self.start = start;
            return self.refuse(format!("the target has no synchronization scope \"{name}\""));
        }
        self.p.expect("')'").map(|()| name)
    }

    fn ordering(&mut self) -> Parsed<(Ordering, i64)> {
        let found = ORDERINGS.iter().find(|known| self.p.eat_word(known.0));
        found.map_or_else(|| self.p.expected("an atomic ordering"), |found| Ok((found.1, found.2)))
    }

    fn order(&mut self, is_atomic: bool, is_volatile: bool) -> Parsed<Order<'m>> {
        let mut order = Order { is_volatile, ..Order::default() };
        if is_atomic {
            (order.scope, order.success) = (self.scope()?, self.ordering()?.0);
        }
        Ok(order)
    }

    /// Takes a pointer with its type.
    fn address(&mut self) -> Parsed<Reg> {
        let (ty, pointer) = self.typed()?;
        if ty.is_pointer() { Ok(pointer) } else { self.refuse("an address must be a pointer") }
    }

    fn access(&mut self, pointer: Reg, align: u64, order: &Order, trailer: &Trailer) -> MemOperand {
        let mut access = self.b.access(pointer, align);
        access.flags.set(MemFlags::VOLATILE, order.is_volatile);
        (access.ordering, access.failure_ordering) = (order.success, order.failure);
        access.scope = (!order.scope.is_empty()).then(|| self.b.function.add_text(&order.scope));
        for (kind, _) in &trailer.metadata.0 {
            match *kind {
                "invariant.load" => access.flags |= MemFlags::INVARIANT,
                "nontemporal" => access.flags |= MemFlags::NON_TEMPORAL,
                _ => {
                    let flag = self.b.rules.limits.memory_flags.iter().find(|pair| pair.0 == *kind);
                    let bit = flag
                        .and_then(|pair| self.b.tables.memory_flags.iter().position(|name| *name == pair.1));
                    access.target_flags |= bit.map_or(0, |bit| 1 << bit);
                }
            }
        }
        access
    }

    /// Takes the rest of a load or store whose type is written at `type_offset`.
    fn plain_access(
        &mut self,
        type_offset: usize,
        is_atomic: bool,
        is_volatile: bool,
    ) -> Parsed<(Reg, MemOperand)> {
        self.comma()?;
        let (pointer, mut order, trailer) =
            (self.address()?, self.order(is_atomic, is_volatile)?, self.trailer()?);
        let align =
            trailer.align.map_or_else(|| self.layout_at(type_offset).map(|layout| layout.align), Ok)?;
        if is_atomic && align < self.layout_at(type_offset)?.size {
            return self.refuse("an atomic access must be aligned to its size");
        } else if self.b.ty(pointer).address_space() == Some(self.b.rules.limits.stack_space) {
            order = Order { is_volatile, ..Order::default() };
        }
        Ok((pointer, self.access(pointer, align, &order, &trailer)))
    }

    pub(super) fn load(&mut self) -> Parsed<Regs> {
        let (is_atomic, is_volatile) = (self.p.eat_word("atomic"), self.p.eat_word("volatile"));
        let (type_offset, ty) = (self.p.offset(), self.ty()?);
        let (pointer, access) = self.plain_access(type_offset, is_atomic, is_volatile)?;
        Ok(ty.leaves().iter().map(|&leaf| self.b.load(pointer, &access, leaf)).collect())
    }

    pub(super) fn store(&mut self) -> Parsed<()> {
        let (is_atomic, is_volatile) = (self.p.eat_word("atomic"), self.p.eat_word("volatile"));
        let (type_offset, ty) = (self.p.offset(), self.ty()?);
        let value = self.value(&ty)?;
        let (pointer, mut access) = self.plain_access(type_offset, is_atomic, is_volatile)?;
        access.flags -= MemFlags::INVARIANT;
        ty.leaves()
            .iter()
            .zip(value)
            .for_each(|(leaf, value)| self.b.store(value, pointer, &access, leaf.offset));
        Ok(())
    }

    pub(super) fn alloca(&mut self) -> Parsed<Reg> {
        let ty = self.p.ty()?;
        let (mut count, mut trailer) = (self.b.constant(Ty::S32, 1), Trailer::default());
        while self.p.eat(b',') {
            if self.p.is_at_type() {
                count = self.typed()?.1;
            } else {
                self.property(&mut trailer)?;
            }
        }
        let (layout, space) = (self.layout_of(&ty)?, self.b.rules.limits.stack_space);
        if trailer.address_space.unwrap_or(0) != space {
            return self
                .refuse(format!("an `alloca` must be in the target's stack: write `addrspace({space})`"));
        } else if !self.b.ty(count).is_scalar() {
            return self.refuse("the count of an `alloca` must be an integer");
        }
        let each = Layout { align: trailer.align.unwrap_or(layout.align), ..layout };
        let address = match self.b.number_in(count).filter(|&count| self.is_in_entry && count >= 0) {
            Some(count) => self.b.local(Layout { size: each.size.saturating_mul(count as u64), ..each }),
            None => self.b.grow_stack(count, each),
        };
        self.placed(address)
    }

    pub(super) fn fence(&mut self) -> Parsed<()> {
        let (scope, (_, ordering), trailer) = (self.scope()?, self.ordering()?, self.trailer()?);
        let Some(scope) = self.module.scope_number(&scope) else {
            return self.refuse("the module names too many scopes");
        };
        let inst =
            self.b.emit(self.b.rules.generic.G_FENCE, &[Operand::Imm(ordering), Operand::Imm(scope as i64)]);
        if let Some(Metadata::Node(node)) = trailer.metadata.get("mmra") {
            self.b.function[inst].source.notes = Some(self.b.function.add_text(&format!("mmra !{node}")));
        }
        Ok(())
    }

    pub(super) fn read_modify_write(&mut self) -> Parsed<Reg> {
        let (g, is_volatile) = (&self.b.rules.generic, self.p.eat_word("volatile"));
        let operation = self.p.word();
        let opcode = match operation {
            "xchg" => g.G_ATOMICRMW_XCHG,
            "add" => g.G_ATOMICRMW_ADD,
            "sub" => g.G_ATOMICRMW_SUB,
            "and" => g.G_ATOMICRMW_AND,
            "nand" => g.G_ATOMICRMW_NAND,
            "or" => g.G_ATOMICRMW_OR,
            "xor" => g.G_ATOMICRMW_XOR,
            "min" => g.G_ATOMICRMW_MIN,
            "max" => g.G_ATOMICRMW_MAX,
            "umin" => g.G_ATOMICRMW_UMIN,
            "umax" => g.G_ATOMICRMW_UMAX,
            "uinc_wrap" => g.G_ATOMICRMW_UINC_WRAP,
            "udec_wrap" => g.G_ATOMICRMW_UDEC_WRAP,
            "usub_cond" => g.G_ATOMICRMW_USUB_COND,
            "usub_sat" => g.G_ATOMICRMW_USUB_SAT,
            "fadd" => g.G_ATOMICRMW_FADD,
            "fsub" => g.G_ATOMICRMW_FSUB,
            "fmin" => g.G_ATOMICRMW_FMIN,
            "fmax" => g.G_ATOMICRMW_FMAX,
            "fminimum" => g.G_ATOMICRMW_FMINIMUM,
            "fmaximum" => g.G_ATOMICRMW_FMAXIMUM,
            _ => return self.p.expected("an atomic operation"),
        };
        self.p.advance();
        let (pointer, (ty, value)) = (self.address()?, self.next_typed()?);
        let is_float = matches!(ty.kind(), Element::Float | Element::BFloat);
        if operation != "xchg" && operation.starts_with('f') != is_float {
            return self.refuse("this operation does not take values of this type");
        }
        let (order, trailer) = (self.order(true, is_volatile)?, self.trailer()?);
        self.atomic(opcode, [pointer, value], None, (&order, &trailer), false)
    }

    pub(super) fn compare_and_swap(&mut self) -> Parsed<Regs> {
        self.p.eat_word("weak");
        let is_volatile = self.p.eat_word("volatile");
        let (pointer, (_, expected), (_, value)) = (self.address()?, self.next_typed()?, self.next_typed()?);
        let mut order = self.order(true, is_volatile)?;
        order.failure = self.ordering()?.0;
        let (opcode, trailer) = (self.b.rules.generic.G_ATOMIC_CMPXCHG, self.trailer()?);
        let old = self.atomic(opcode, [pointer, value], Some(expected), (&order, &trailer), false)?;
        Ok(Regs::from_slice(&[old, self.b.compare("eq", old, expected)]))
    }

    /// Builds an atomic update in the way that the target chooses, and gives the old value.
    pub(super) fn atomic(
        &mut self,
        opcode: Opcode,
        [pointer, value]: [Reg; 2],
        expected: Option<Reg>,
        (order, trailer): (&Order, &Trailer),
        is_demanded: bool,
    ) -> Parsed<Reg> {
        let ty = self.b.ty(value);
        let size = u64::from(ty.bits() / 8);
        if !matches!(ty.bits(), 8 | 16 | 32 | 64) || trailer.align.is_some_and(|align| align < size) {
            return self
                .refuse("an atomic update must have 8, 16, 32 or 64 bits, and be aligned to its size");
        }
        let access = self.access(pointer, trailer.align.unwrap_or(size), order, trailer);
        let g = &self.b.rules.generic;
        let changes_nothing = match self.b.number_in(value) {
            Some(0) => {
                [g.G_ATOMICRMW_ADD, g.G_ATOMICRMW_SUB, g.G_ATOMICRMW_OR, g.G_ATOMICRMW_XOR].contains(&opcode)
            }
            number => number == Some(-1) && opcode == g.G_ATOMICRMW_AND,
        };
        // As in llc, such an update is a load unless it also releases.
        if changes_nothing
            && !order.is_volatile
            && matches!(order.success, Ordering::Monotonic | Ordering::Acquire)
            && access.address_space != self.b.rules.limits.stack_space
        {
            return Ok(self.b.load(pointer, &access, Leaf { ty, offset: 0 }));
        }
        let (address_space, metadata) = (access.address_space, &trailer.metadata);
        let atomic = Atomic { opcode, ty, address_space, scope: &order.scope, metadata, is_demanded };
        let exception =
            self.abi.exception_to(&atomic).map(|(test, space)| Ok((test, self.b.pointer(space)?)));
        let (way, exception) = (self.abi.way_of(&atomic), self.placed(exception.transpose())?);
        Ok(self.b.update(Update { opcode, pointer, value, expected, access }, way, exception))
    }
}
