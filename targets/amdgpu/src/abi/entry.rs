//! The start of a function: its arguments, its implicit inputs, and what `machineFunctionInfo` says of them.

use super::FunctionAbi;
use super::described::{Input, Kind};
use super::places::{Place, Places, WORD_BYTES};
use super::segment;
use crate::groups;
use crate::inputs::{self, ARGUMENTS};
use tinsel_engine::ir::Placed;
use tinsel_engine::mir::{MemBase, MemFlags, MemOperand, Reg, Yaml};
use tinsel_engine::tables::{PhysReg, Tables, Ty};
use tinsel_translate::{Builder, Built, Leaf, Regs, Signature, Slot};

/// The runtime aligns a kernel's arguments to this.
const ARGUMENTS_ALIGNMENT: u64 = 16;

/// A pixel shader must take a pair of weights: the hardware hangs otherwise. With a position's `w`, it must be a
/// pair for perspective. These are the bits of those inputs.
const WEIGHTS: u32 = 0x7f;
const PERSPECTIVE_WEIGHTS: u32 = 0xf;
const POSITION_W: u32 = 1 << 11;

fn lacks_weights(inputs: u32) -> bool {
    inputs & WEIGHTS == 0 || inputs & PERSPECTIVE_WEIGHTS == 0 && inputs & POSITION_W != 0
}

/// How many words reach to the end of `leaf`.
fn end_word(leaf: Leaf) -> u64 {
    (leaf.offset + u64::from(leaf.ty.bits().div_ceil(8))).div_ceil(WORD_BYTES)
}

/// The entries of `argumentInfo`.
struct Declared<'t>(&'t Tables, Vec<(String, Yaml)>);

impl Declared<'_> {
    fn add(&mut self, input: &Input, register: PhysReg, mask: Option<u32>) {
        self.add_named(&input.name, register, mask);
    }

    fn add_named(&mut self, name: &str, register: PhysReg, mask: Option<u32>) {
        let mut entry = Yaml::default();
        entry.set("reg", format_args!("${}", self.0.register_name(register)));
        mask.into_iter().for_each(|mask| entry.set("mask", mask));
        self.1.push((name.into(), entry));
    }
}

impl FunctionAbi<'_> {
    /// Gives the leaves of all parameters.
    pub(super) fn receive(&mut self, b: &mut Builder, signature: &Signature) -> Built<Regs> {
        let kind = self.convention.kind;
        if kind != Kind::Function && self.ir.is_variadic {
            return Err("only a function that is called can take further arguments".into());
        }
        let mut declared = Declared(self.translator.tables, Vec::new());
        let places = Places::of_arguments(self.described, self.convention);
        let arguments = match kind {
            Kind::Kernel => self.enter_kernel(b, signature, places, &mut declared)?,
            Kind::Shader => self.enter_shader(b, signature, places, &mut declared)?,
            Kind::Function => self.enter_function(b, signature, places, &mut declared)?,
        };
        let state = &mut b.function.info.target;
        state.insert(ARGUMENTS, Yaml::Map(declared.1));
        state.set("isEntryFunction", kind != Kind::Function);
        state.set("returnsVoid", signature.result.leaves.is_empty());
        Ok(arguments)
    }

    pub(super) fn wants(&self, input: &Input) -> bool {
        !input.is_declined(&[&self.ir.attributes]) || input.holds_arguments && !self.ir.parameters.is_empty()
    }

    /// Gives each of `inputs` that the function wants the next scalar registers.
    fn take_inputs(&self, inputs: &[Input], places: &mut Places, declared: &mut Declared) {
        for input in inputs.iter().filter(|input| self.wants(input)) {
            declared.add(input, places.take(input.at.unwrap_or(places.next_scalar()), input.words), None);
        }
    }

    /// The alignment of the hidden arguments, unless the function goes without them.
    fn hidden_alignment(&self) -> Option<u64> {
        segment::has_hidden(self.ir).then_some(self.described.facts.hidden_alignment)
    }

    /// Whether the work-items of a group may differ in their id on this axis.
    pub(super) fn spans(&self, axis: usize) -> bool {
        let extent = groups::required_extent(self.translator.module, self.ir, axis);
        extent.or_else(|| Some(groups::sizes(self.ir)?.1)) != Some(1)
    }

    pub(super) fn item_mask(&self, axis: usize) -> u32 {
        let bits = self.described.facts.item_bits;
        ((1 << bits) - 1) << (bits * axis as u32)
    }

    fn enter_kernel(
        &self,
        b: &mut Builder,
        signature: &Signature,
        mut places: Places,
        declared: &mut Declared,
    ) -> Built<Regs> {
        let (convention, facts) = (self.convention, &self.described.facts);
        if !signature.result.leaves.is_empty() {
            return Err("a kernel cannot return a value".into());
        } else if signature.parameters.iter().any(|slot| slot.by_value.is_some()) {
            return Err(
                "a kernel cannot take `byval` arguments: write `byref`, with a pointer into address space 4"
                    .into(),
            );
        }
        let mut leaves = signature.parameters.iter().flat_map(|slot| &slot.leaves);
        if leaves.any(|leaf| leaf.ty.address_space() == Some(self.translator.names.BUFFER as u32)) {
            return Err(
                "a kernel cannot take a pointer into address space 7: pass its descriptor, and cast that"
                    .into(),
            );
        }
        let (placed, explicit) =
            segment::place_parameters(self.translator.module, self.ir, facts.hidden_alignment)?;
        self.take_inputs(&convention.first, &mut places, declared);
        let preloaded = self.preload(b, signature, &placed, &mut places, declared);
        let last = convention.last.iter().filter(|input| self.wants(input)).count() as u16;
        places.take(0, facts.fewest_scalars.saturating_sub(last));
        self.take_inputs(&convention.last, &mut places, declared);
        // The hardware gives the first id, the first two, or all three.
        let last = (0..convention.items.len())
            .rfind(|&axis| self.wants(&convention.items[axis]) && self.spans(axis));
        for (axis, input) in convention.items.iter().enumerate().take(last.unwrap_or(0) + 1) {
            let mask = (facts.packs_items && last > Some(0)).then(|| self.item_mask(axis));
            declared.add(input, self.described.vector(if facts.packs_items { 0 } else { axis as u16 }), mask);
        }

        let aligns = placed.iter().map(|it| it.align).chain(self.hidden_alignment());
        b.function.info.target.set("explicitKernArgSize", segment::end_of(&placed[..explicit]));
        b.function.info.target.set("maxKernArgAlign", aligns.max().unwrap_or(1));
        let mut arguments = Regs::new();
        if placed.is_empty() {
            return Ok(arguments);
        }
        let names = self.translator.names;
        let base = b.build(names.int_amdgcn_kernarg_segment_ptr, b.pointer(names.CONSTANT as u32)?, &[]);
        let access = MemOperand { flags: MemFlags::DEREFERENCEABLE, ..b.access(base, ARGUMENTS_ALIGNMENT) };
        for ((slot, place), parameter) in signature.parameters.iter().zip(placed).zip(&self.ir.parameters) {
            let start = facts.arguments_offset + place.offset;
            for &Leaf { ty, offset } in &slot.leaves {
                let leaf = Leaf { ty, offset: start + offset };
                arguments.push(if !parameter.attributes.has("byref") {
                    match end_word(leaf) <= preloaded.len() as u64 && !preloaded.is_empty() {
                        true => b.pick_from_words(&preloaded, leaf),
                        false => b.load_in_words(base, &access, leaf),
                    }
                } else if ty == b.ty(base) {
                    b.offset(base, start)
                } else {
                    let address = b.offset(base, start);
                    b.build(names.G_ADDRSPACE_CAST, ty, &[address])
                });
            }
        }
        Ok(arguments)
    }

    /// Gives the words of a kernel's leading `inreg` arguments, as far as the hardware can put them in registers.
    fn preload(
        &self,
        b: &mut Builder,
        signature: &Signature,
        placed: &[Placed],
        places: &mut Places,
        declared: &mut Declared,
    ) -> Regs {
        let first = places.next_scalar();
        let room = self.described.facts.preload_limit.saturating_sub(first);
        let parameters = signature.parameters.iter().zip(placed).zip(&self.ir.parameters);
        let leading = parameters
            .take_while(|((slot, _), parameter)| slot.in_register && !parameter.attributes.has("byref"));
        let ends = leading.flat_map(|((slot, place), _)| {
            slot.leaves.iter().map(|leaf| end_word(Leaf { ty: leaf.ty, offset: place.offset + leaf.offset }))
        });
        let count = ends.take_while(|&end| end <= room.into()).last().unwrap_or(0) as u16;
        if count > 0 {
            declared.add_named(inputs::FIRST_PRELOADED, self.described.scalars(first, 1), None);
            b.function.info.target.set(inputs::PRELOADED_COUNT, count);
        }
        (first..first + count).map(|number| b.live_in(places.take(number, 1), Ty::S32)).collect()
    }

    fn enter_shader(
        &self,
        b: &mut Builder,
        signature: &Signature,
        mut places: Places,
        declared: &mut Declared,
    ) -> Built<Regs> {
        self.take_inputs(&self.convention.first, &mut places, declared);
        let given = self.choose_interpolants(signature, &mut places, &mut b.function.info.target);
        let (mut arguments, mut number) = (Regs::new(), 0);
        for slot in &signature.parameters {
            if slot.by_value.is_some() {
                return Err("a shader cannot take `byval` arguments".into());
            }
            for leaf in &slot.leaves {
                let is_left_out =
                    !slot.in_register && number < self.convention.interpolants && given >> number & 1 == 0;
                number += usize::from(!slot.in_register);
                arguments.push(if is_left_out {
                    b.undefined(leaf.ty)
                } else {
                    self.argument(b, slot, leaf.ty, &mut places)?
                });
            }
        }
        b.function.info.target.set("maxKernArgAlign", self.hidden_alignment().unwrap_or(1));
        b.function.info.target.set("numWaveDispatchSGPRs", places.next_scalar());
        b.function.info.target.set("numWaveDispatchVGPRs", places.vectors.0);
        self.take_inputs(&self.convention.last, &mut places, declared);
        Ok(arguments)
    }

    /// Gives a bit for each of a pixel shader's inputs that gets its registers. Those are the ones that it reads
    /// or that the driver asks for.
    fn choose_interpolants(&self, signature: &Signature, places: &mut Places, state: &mut Yaml) -> u32 {
        if self.convention.interpolants == 0 {
            return 0;
        }
        let is_read = self.translator.module.parameters_read(self.ir);
        let vectors = signature.parameters.iter().zip(is_read).filter(|(slot, _)| !slot.in_register);
        let is_read = vectors.flat_map(|(slot, is_read)| slot.leaves.iter().map(move |_| is_read));
        let mut enabled: u32 = is_read
            .take(self.convention.interpolants)
            .zip(0..)
            .map(|(is_read, bit)| u32::from(is_read) << bit)
            .sum();
        let asked =
            self.ir.attributes.get("InitialPSInputAddr").and_then(inputs::parse_number).unwrap_or(0) as u32;
        let (given, mut addressed) = (asked | enabled, asked | enabled);
        if lacks_weights(addressed) {
            places.vectors.0 += 2;
            (addressed, enabled) = (addressed | 1, enabled | 1);
        }
        if self.described.facts.enables_interpolant && lacks_weights(addressed & enabled) {
            enabled |= 1 << addressed.trailing_zeros();
        }
        state.set("psInputAddr", addressed);
        state.set("psInputEnable", enabled);
        given
    }

    fn enter_function(
        &mut self,
        b: &mut Builder,
        signature: &Signature,
        mut places: Places,
        declared: &mut Declared,
    ) -> Built<Regs> {
        let passed = places.take_passed(&[&self.ir.attributes]);
        // LLVM lists all the inputs of such a convention, whether or not the function gets them.
        if self.convention.items.is_empty() {
            passed.into_iter().for_each(|(input, register)| declared.add(input, register, None));
        } else {
            declared.1.clone_from(&self.described.implied);
        }
        if places.is_too_large(&signature.result) {
            let ty = b.pointer(self.translator.names.PRIVATE as u32)?;
            self.result_address = Some(self.argument(b, &Slot::default(), ty, &mut places)?);
        }
        let mut arguments = Regs::new();
        for slot in &signature.parameters {
            for leaf in &slot.leaves {
                arguments.push(match slot.by_value {
                    Some(layout) => {
                        let (address, _) = b.incoming(places.object(layout)?, layout.size.max(1), false)?;
                        let cast = self.translator.names.G_ADDRSPACE_CAST;
                        if b.ty(address) == leaf.ty { address } else { b.build(cast, leaf.ty, &[address]) }
                    }
                    None => self.argument(b, slot, leaf.ty, &mut places)?,
                });
            }
        }
        let (state, stack) = (&mut b.function.info.target, &self.described.stack);
        state.set("bytesInStackArgArea", places.stack);
        if !self.chip.holds(self.translator.names.SCRATCH_IS_FLAT) {
            state.set("scratchRSrcReg", format_args!("${}", stack.descriptor));
        }
        state.set("frameOffsetReg", format_args!("${}", stack.frame_pointer));
        state.set("stackPtrOffsetReg", format_args!("${}", stack.stack_pointer));
        Ok(arguments)
    }

    /// The next leaf of `slot`.
    fn argument(&self, b: &mut Builder, slot: &Slot, ty: Ty, places: &mut Places) -> Built<Reg> {
        let (has_pairs, mut extension, mut words) =
            (self.described.facts.has_pairs, slot.extension, Regs::new());
        for _ in 0..Builder::word_count(ty, has_pairs) {
            words.push(match places.word(slot.in_register)? {
                Place::Scalar(register) | Place::Vector(register) => b.live_in(register, Ty::S32),
                Place::Stack(offset) => {
                    // A caller may store no more than the value's own bytes.
                    extension = None;
                    let (address, object) = b.incoming(offset, WORD_BYTES, true)?;
                    let (flags, base) = (MemFlags::INVARIANT, MemBase::Stack(object));
                    b.load(
                        address,
                        &MemOperand { flags, base, ..b.access(address, WORD_BYTES) },
                        Leaf { ty: Ty::S32, offset: 0 },
                    )
                }
            });
        }
        Ok(b.of_words(&words, ty, extension, has_pairs))
    }
}
