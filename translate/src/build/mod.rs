//! Building generic MIR: single instructions here, and what takes several in the modules below.

mod atomics;
mod blocks;
mod flow;
mod numbers;
mod words;

pub(crate) use atomics::Update;
pub(crate) use blocks::Place;

use crate::rules::Rules;
use crate::{Built, Regs};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tinsel_ir::Layout;
use tinsel_mir::{
    BlockId, Function, InstId, MemFlags, MemOperand, Operand, Point, Reg, RegFlags, Source, StackObject,
    StackSlot, Yaml,
};
use tinsel_tables::{Element, InstFlags, Opcode, PhysReg, Predicate, Tables, Ty, op, sign_extend};

pub(crate) type Operands = SmallVec<[Operand; 12]>;

/// Adds code at the end of a function that is being translated.
pub struct Builder<'a> {
    /// The description.
    pub tables: &'a Tables,
    /// The function.
    pub function: &'a mut Function,
    pub(crate) rules: &'a Rules,
    pub(crate) at: Point,
    pub(crate) source: Source,
    /// The blocks in the order in which they were started.
    order: Vec<BlockId>,
    /// What the top of the entry block defines, by type and value.
    shared: FxHashMap<(Ty, Option<Operand>), Reg>,
    /// Whether instructions may still name registers that stood for values defined later.
    pub(crate) has_superseded: bool,
    /// A number for each block, which whoever uses it must set first.
    pub(crate) marks: Vec<u32>,
}

/// The type of a register that holds a `ty`. Only `bf16` stays apart from plain bits.
#[inline]
pub(crate) fn held_as(ty: Ty) -> Ty {
    if ty.kind() == Element::BFloat { ty } else { ty.shape() }
}

impl<'a> Builder<'a> {
    pub(crate) fn new(tables: &'a Tables, rules: &'a Rules, function: &'a mut Function) -> Self {
        let entry = function.add_block();
        Builder {
            tables,
            function,
            rules,
            at: Point::End(entry),
            source: Source::default(),
            order: vec![entry],
            shared: FxHashMap::with_capacity_and_hasher(56, Default::default()),
            has_superseded: false,
            marks: Vec::new(),
        }
    }

    /// The type of `reg`.
    #[inline]
    pub fn ty(&self, reg: Reg) -> Ty {
        self.function[reg].ty
    }

    /// A new register for a `ty`.
    #[inline]
    pub fn reg(&mut self, ty: Ty) -> Reg {
        self.function.add_reg(held_as(ty))
    }

    /// Adds an instruction.
    #[inline]
    pub fn emit(&mut self, opcode: Opcode, operands: &[Operand]) -> InstId {
        self.function.insert_with(self.at, opcode, operands, InstFlags::empty(), self.source)
    }

    /// Adds an instruction with one result.
    #[inline]
    pub fn build(&mut self, opcode: Opcode, ty: Ty, inputs: &[Reg]) -> Reg {
        self.build_with(opcode, InstFlags::empty(), ty, inputs)
    }

    #[inline]
    pub(crate) fn build_with(&mut self, opcode: Opcode, flags: InstFlags, ty: Ty, inputs: &[Reg]) -> Reg {
        let result = self.reg(ty);
        let (write, read) = (Operand::write(result), Operand::read);
        let mut insert =
            |operands: &[Operand]| self.function.insert_with(self.at, opcode, operands, flags, self.source);
        match *inputs {
            [a] => insert(&[write, read(a)]),
            [a, b] => insert(&[write, read(a), read(b)]),
            [a, b, c] => insert(&[write, read(a), read(b), read(c)]),
            _ => insert(&[write].into_iter().chain(inputs.iter().copied().map(read)).collect::<Operands>()),
        };
        result
    }

    /// Adds an instruction with one result, and one input that is no virtual register.
    pub fn build_from(&mut self, opcode: Opcode, ty: Ty, input: Operand) -> Reg {
        let result = self.reg(ty);
        self.emit(opcode, &[Operand::write(result), input]);
        result
    }

    /// An operation whose result has the type of its first input.
    pub fn apply(&mut self, opcode: Opcode, inputs: &[Reg]) -> Reg {
        self.build(opcode, self.ty(inputs[0]), inputs)
    }

    /// An operation on `value` and a number of its type.
    pub fn apply_number(&mut self, opcode: Opcode, value: Reg, number: i64) -> Reg {
        let number = self.constant(self.ty(value), number);
        self.apply(opcode, &[value, number])
    }

    pub(crate) fn compare_with(&mut self, predicate: Predicate, flags: InstFlags, a: Reg, b: Reg) -> Reg {
        let opcode = if predicate.is_float() { op::G_FCMP } else { op::G_ICMP };
        let result = self.reg(Ty::S1.with_lanes(self.ty(a).lanes()));
        let operands =
            [Operand::write(result), Operand::Predicate(predicate), Operand::read(a), Operand::read(b)];
        self.function.insert_with(self.at, opcode, &operands, flags, self.source);
        result
    }

    /// Compares as IR's predicate `name` does. Floats have only the ordered ones.
    pub(crate) fn compare(&mut self, name: &str, a: Reg, b: Reg) -> Reg {
        let predicate = Predicate::integer(name).or_else(|| Predicate::float(name));
        self.compare_with(predicate.expect("callers name a predicate"), InstFlags::empty(), a, b)
    }

    pub(crate) fn compare_number(&mut self, name: &str, a: Reg, number: i64) -> Reg {
        let number = self.constant(self.ty(a), number);
        self.compare(name, a, number)
    }

    pub(crate) fn select(&mut self, condition: Reg, a: Reg, b: Reg) -> Reg {
        self.build(op::G_SELECT, self.ty(a), &[condition, a, b])
    }

    /// A value that the top of the entry block defines, once.
    pub(crate) fn shared(&mut self, opcode: Opcode, ty: Ty, input: Option<Operand>) -> Reg {
        let (function, entry) = (&mut *self.function, self.order[0]);
        *self.shared.entry((held_as(ty), input)).or_insert_with(|| {
            let reg = function.add_reg(held_as(ty));
            let top = function[entry].first().map_or(Point::End(entry), Point::Before);
            let operands = [Operand::write(reg), input.unwrap_or(Operand::Imm(0))];
            function.insert(top, opcode, &operands[..1 + usize::from(input.is_some())]);
            reg
        })
    }

    /// The bits `value`, in each lane if `ty` is a vector.
    pub fn constant(&mut self, ty: Ty, value: i64) -> Reg {
        let bits = ty.element_bits();
        let lane = self.shared(
            op::G_CONSTANT,
            ty.element(),
            Some(Operand::Int { value: sign_extend(value, bits), bits }),
        );
        self.splat(lane, ty.lanes())
    }

    /// `value` in each of so many lanes, unless it is a vector already.
    #[inline]
    pub(crate) fn splat(&mut self, value: Reg, lanes: u32) -> Reg {
        if lanes == 1 || self.ty(value).is_vector() {
            return value;
        }
        self.gather(&Regs::from_elem(value, lanes as usize))
    }

    /// An undefined value.
    pub fn undefined(&mut self, ty: Ty) -> Reg {
        self.shared(op::G_IMPLICIT_DEF, ty, None)
    }

    /// What `register` holds when the function starts.
    pub fn live_in(&mut self, register: PhysReg, ty: Ty) -> Reg {
        let live_ins = &mut self.function[self.order[0]].live_ins;
        if live_ins.iter().all(|known| known.0 != register) {
            live_ins.push((register, None));
        }
        self.shared(op::COPY, ty, Some(Operand::physical(register, RegFlags::empty())))
    }

    /// The value of `reg`, sign-extended, if it is a constant of at most 64 bits.
    #[inline]
    pub fn number_in(&self, reg: Reg) -> Option<i64> {
        let def = self.function[reg].def_if(op::G_CONSTANT)?;
        let Operand::Int { value, bits: ..=64 } = self.function.operands(def)[1] else { return None };
        Some(value)
    }

    /// `value` with lanes of `bits` bits. If those are wider, `extension` makes them.
    pub fn resize(&mut self, value: Reg, bits: u32, extension: Opcode) -> Reg {
        let from = self.ty(value);
        let ty = Ty::scalar(bits).with_lanes(from.lanes());
        match self.number_in(value) {
            _ if bits == from.element_bits() => value,
            Some(number) if extension != op::G_ZEXT || number >= 0 => self.constant(ty, number),
            _ => self.build(if bits < from.element_bits() { op::G_TRUNC } else { extension }, ty, &[value]),
        }
    }

    /// The bits of `value` as a `ty` of the same size.
    pub fn reinterpret(&mut self, mut value: Reg, ty: Ty) -> Reg {
        let numbers = |ty: Ty| Ty::scalar(ty.element_bits()).with_lanes(ty.lanes());
        if self.ty(value) == held_as(ty) {
            return value;
        } else if self.ty(value).element().is_pointer() {
            value = self.build(op::G_PTRTOINT, numbers(self.ty(value)), &[value]);
        }
        let wanted = if ty.element().is_pointer() { numbers(ty) } else { held_as(ty) };
        if self.ty(value) != wanted {
            value = self.build(op::G_BITCAST, wanted, &[value]);
        }
        if ty.element().is_pointer() { self.build(op::G_INTTOPTR, ty, &[value]) } else { value }
    }

    /// The type of a pointer into `address_space`.
    pub fn pointer(&self, address_space: u32) -> Built<Ty> {
        let too_high = || format!("address spaces go up to {}", Ty::MAX_ADDRESS_SPACE);
        self.tables.target.pointer(address_space).ok_or_else(too_high)
    }

    /// `pointer` moved by so many bytes within its object.
    pub fn offset(&mut self, pointer: Reg, bytes: u64) -> Reg {
        if bytes == 0 {
            return pointer;
        }
        let bytes = self.constant(Ty::scalar(self.ty(pointer).bits()), bytes as i64);
        self.advance(pointer, bytes)
    }

    pub(crate) fn advance(&mut self, pointer: Reg, bytes: Reg) -> Reg {
        let flags = InstFlags::NUW | InstFlags::NUSW | InstFlags::INBOUNDS;
        self.build_with(op::G_PTR_ADD, flags, self.ty(pointer), &[pointer, bytes])
    }

    /// A plain access through `pointer`, which has the alignment `align`.
    pub fn access(&self, pointer: Reg, align: u64) -> MemOperand {
        let address_space = self.ty(pointer).address_space().unwrap_or(0);
        MemOperand { address_space, base_align_log2: align.ilog2() as u8, ..MemOperand::default() }
    }

    pub(crate) fn describe(&mut self, inst: InstId, access: MemOperand) {
        self.function[inst].memory = self.function.add_memory(&[access]);
    }

    /// Loads `leaf` of the value that `whole` accesses at `pointer`.
    pub fn load(&mut self, pointer: Reg, whole: &MemOperand, leaf: crate::Leaf) -> Reg {
        let (address, value) = (self.offset(pointer, leaf.offset), self.reg(leaf.ty));
        let inst = self.emit(op::G_LOAD, &[Operand::write(value), Operand::read(address)]);
        let mut access = whole.piece(leaf.offset as i64, leaf.ty.shape());
        access.flags |= MemFlags::LOAD;
        if self.rules.limits.constant_spaces.contains(&access.address_space)
            && !access.flags.contains(MemFlags::VOLATILE)
        {
            access.flags |= MemFlags::INVARIANT;
        }
        self.describe(inst, access);
        value
    }

    /// Stores `value` at `offset` within what `whole` accesses at `pointer`.
    pub fn store(&mut self, value: Reg, pointer: Reg, whole: &MemOperand, offset: u64) {
        let address = self.offset(pointer, offset);
        let inst = self.emit(op::G_STORE, &[Operand::read(value), Operand::read(address)]);
        let access = whole.piece(offset as i64, self.ty(value).shape());
        self.describe(inst, MemOperand { flags: access.flags | MemFlags::STORE, ..access });
    }

    /// The address of a new object in the frame.
    pub fn local(&mut self, Layout { size, align }: Layout) -> Built<Reg> {
        let ty = self.pointer(self.rules.limits.stack_space)?;
        if size.checked_ilog2() >= Some(ty.bits() - 1) {
            return Err(format!("an object of {size} bytes is too large for the stack"));
        }
        let slot = self.add_local(StackObject { size: size.max(1), align, ..StackObject::default() });
        Ok(self.build_from(op::G_FRAME_INDEX, ty, Operand::Stack(slot)))
    }

    fn add_local(&mut self, object: StackObject) -> StackSlot {
        let frame = &mut self.function.info.frame;
        let so_far = frame.info.get("maxAlignment").and_then(Yaml::text).and_then(|text| text.parse().ok());
        if so_far < Some(object.align) {
            frame.info.set("maxAlignment", object.align);
        }
        frame.locals.push(object);
        StackSlot::Local(frame.locals.len() as u32 - 1)
    }

    /// The address of `count` new values of `each`'s layout, on top of the stack.
    pub(crate) fn grow_stack(&mut self, count: Reg, each: Layout) -> Built<Reg> {
        let (ty, step) = (self.pointer(self.rules.limits.stack_space)?, self.rules.limits.stack_alignment);
        let count = self.resize(count, ty.bits(), op::G_ZEXT);
        let size = self.apply_number(op::G_MUL, count, each.size as i64);
        let size = self.apply_number(op::G_ADD, size, step as i64 - 1);
        let size = self.apply_number(op::G_AND, size, -(step as i64));
        let align = if each.align > step { each.align } else { 1 };
        let mut object = StackObject { align, ..StackObject::default() };
        object.rest.set("type", "variable-sized");
        self.add_local(object);
        let address = self.reg(ty);
        let operands = [Operand::write(address), Operand::read(size), Operand::Imm(align as i64)];
        self.emit(self.rules.generic.G_DYN_STACKALLOC, &operands);
        Ok(address)
    }

    /// The address of the top of the stack, where arguments go.
    pub fn top_of_stack(&mut self) -> Built<Reg> {
        Ok(self.build(self.rules.generic.G_STACKSAVE, self.pointer(self.rules.limits.stack_space)?, &[]))
    }

    /// The address of what the caller has put `offset` bytes up the stack.
    pub fn incoming(&mut self, offset: u64, size: u64, is_immutable: bool) -> Built<(Reg, StackSlot)> {
        let align = 1 << (offset | self.rules.limits.stack_alignment).trailing_zeros();
        let mut object = StackObject { offset: offset as i64, size, align, ..StackObject::default() };
        object.rest.set("isImmutable", is_immutable);
        let slot = StackSlot::Fixed(self.function.info.frame.fixed.len() as u32);
        self.function.info.frame.fixed.push(object);
        Ok((
            self.build_from(
                op::G_FRAME_INDEX,
                self.pointer(self.rules.limits.stack_space)?,
                Operand::Stack(slot),
            ),
            slot,
        ))
    }
}
