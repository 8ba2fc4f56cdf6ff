//! Calls and returns.

use super::FunctionAbi;
use super::described::{Convention, Input, Kind};
use super::places::{Place, Places, WORD_BYTES};
use crate::inputs::ARGUMENTS;
use tinsel_engine::ir::{Attributes, Layout};
use tinsel_engine::mir::{MemOperand, Operand, Reg, RegFlags};
use tinsel_engine::tables::{PhysReg, Ty, op};
use tinsel_translate::{Builder, Built, Call, Regs, Slot};

/// Values on their way out of the function.
#[derive(Default)]
struct Outgoing {
    registers: Vec<(PhysReg, Reg)>,
    top_of_stack: Option<Reg>,
}

impl Outgoing {
    fn stack(&mut self, b: &mut Builder) -> Built<Reg> {
        let top = self.top_of_stack.map_or_else(|| b.top_of_stack(), Ok)?;
        Ok(*self.top_of_stack.insert(top))
    }

    /// Sets the registers, and gives the operands that read them. Nothing else may come between.
    fn set_registers(self, b: &mut Builder) -> Vec<Operand> {
        let set = |(register, value)| {
            b.emit(op::COPY, &[Operand::physical(register, RegFlags::DEF), Operand::read(value)]);
            Operand::physical(register, RegFlags::IMPLICIT)
        };
        self.registers.into_iter().map(set).collect()
    }
}

/// The memory that a result takes.
fn layout_of(result: &Slot) -> Layout {
    let ends = result.leaves.iter().map(|leaf| leaf.offset + u64::from(leaf.ty.bits().div_ceil(8)));
    Layout { size: ends.max().unwrap_or(0).next_multiple_of(WORD_BYTES), align: 16 }
}

/// How a result in memory is accessed. Its leaves are aligned as their types are, up to the stack's own alignment.
fn result_access(b: &Builder, address: Reg, result: &Slot) -> MemOperand {
    let least = result
        .leaves
        .iter()
        .map(|leaf| u64::from(leaf.ty.element_bits().div_ceil(8)).next_power_of_two())
        .min();
    b.access(address, least.unwrap_or(1).min(WORD_BYTES))
}

impl FunctionAbi<'_> {
    fn send(&self, b: &mut Builder, out: &mut Outgoing, place: Place, word: Reg) -> Built {
        match place {
            Place::Scalar(register) => {
                let uniform = b.apply(self.translator.names.int_amdgcn_readfirstlane, &[word]);
                out.registers.push((register, uniform));
            }
            Place::Vector(register) => out.registers.push((register, word)),
            Place::Stack(offset) => {
                let top = out.stack(b)?;
                b.store(word, top, &b.access(top, WORD_BYTES), offset);
            }
        }
        Ok(())
    }

    pub(super) fn give_back(&self, b: &mut Builder, result: &Slot, values: &[Reg]) -> Built {
        let (names, mut out) = (self.translator.names, Outgoing::default());
        let mut places = Places::of_results(self.described, self.convention);
        for (leaf, &value) in result.leaves.iter().zip(values) {
            if let Some(address) = self.result_address {
                b.store(value, address, &result_access(b, address, result), leaf.offset);
                continue;
            }
            for word in b.to_words(value, leaf.ty, result.extension, self.described.facts.has_pairs) {
                let place = places.word(places.is_scalar_result(leaf.ty))?;
                self.send(b, &mut out, place, word)?;
            }
        }
        let read = out.set_registers(b);
        match self.convention.kind {
            Kind::Function => b.emit(names.SI_RETURN, &read),
            _ if values.is_empty() => b.emit(names.S_ENDPGM, &[Operand::Imm(0)]),
            _ => b.emit(names.SI_RETURN_TO_EPILOG, &read),
        };
        Ok(())
    }

    pub(super) fn make_call(&self, b: &mut Builder, call: &Call) -> Built<Regs> {
        let (names, signature, has_pairs) =
            (self.translator.names, &call.signature, self.described.facts.has_pairs);
        let convention = self.described.convention(signature.convention)?;
        let is_entry = |name| !self.described.convention(name).is_ok_and(|it| it.kind == Kind::Function);
        let mask = self
            .described
            .mask(signature.convention)
            .filter(|_| !call.callee.is_some_and(|it| is_entry(it.convention)));
        let mask = mask
            .filter(|_| convention.kind == Kind::Function)
            .ok_or("a kernel or a shader cannot be called")?;
        let frame_marker = |b: &mut Builder, opcode, bytes: u64| {
            let flag = Operand::physical(names.scc, RegFlags::IMPLICIT | RegFlags::DEF);
            b.emit(opcode, &[Operand::Imm(0), Operand::Imm(bytes as i64), flag]);
        };
        frame_marker(b, names.ADJCALLSTACKUP, 0);

        let (mut places, mut out) = (Places::of_arguments(self.described, convention), Outgoing::default());
        let attributes =
            [&call.attributes, call.callee.map_or(&call.attributes, |callee| &callee.attributes)];
        let kept = self.pass_inputs(b, convention, &attributes, &mut places, &mut out);
        let result_address = places
            .is_too_large(&signature.result)
            .then(|| b.local(layout_of(&signature.result)))
            .transpose()?;
        if let Some(address) = result_address {
            self.send(b, &mut out, places.word(false)?, address)?;
        }
        let leaves =
            signature.parameters.iter().flat_map(|slot| slot.leaves.iter().map(move |leaf| (slot, leaf.ty)));
        for ((slot, ty), &value) in leaves.zip(call.arguments) {
            if let Some(layout) = slot.by_value {
                let (top, offset) = (out.stack(b)?, places.object(layout)?);
                let copy = b.offset(top, offset);
                b.copy_in_line(copy, value, Layout { align: layout.align.min(16), ..layout });
                continue;
            }
            for word in b.to_words(value, ty, slot.extension, has_pairs) {
                self.send(b, &mut out, places.word(slot.in_register)?, word)?;
            }
        }

        let (mut returned, mut results) = (Vec::new(), Places::of_results(self.described, convention));
        for leaf in signature.result.leaves.iter().filter(|_| result_address.is_none()) {
            for _ in 0..Builder::word_count(leaf.ty, has_pairs) {
                returned.extend(if let Place::Vector(register) = results.word(false)? {
                    Some(register)
                } else {
                    None
                });
            }
        }
        let symbol = |callee: &tinsel_engine::ir::Function| Operand::Global {
            name: b.function.add_text(&callee.symbol.name),
            offset: 0,
            flag: 0,
        };
        let symbol = call.callee.map_or(Operand::Imm(0), symbol);
        let link = Operand::physical(self.described.return_address, RegFlags::DEF);
        let mut operands =
            vec![link, Operand::read(call.address), symbol, Operand::Text(b.function.add_text(mask))];
        operands.extend(out.set_registers(b));
        operands.extend(kept.map(|register| Operand::physical(register, RegFlags::IMPLICIT)));
        operands.extend(
            returned.iter().map(|&register| Operand::physical(register, RegFlags::IMPLICIT | RegFlags::DEF)),
        );
        b.emit(names.G_SI_CALL, &operands);
        let copy = |&register: &PhysReg| {
            b.build_from(op::COPY, Ty::S32, Operand::physical(register, RegFlags::empty()))
        };
        let words: Vec<Reg> = returned.iter().map(copy).collect();
        frame_marker(b, names.ADJCALLSTACKDOWN, places.stack);
        b.function.info.frame.info.set("hasCalls", true);

        let mut words = &words[..];
        let value = signature.result.leaves.iter().map(|&leaf| match result_address {
            Some(address) => b.load(address, &result_access(b, address, &signature.result), leaf),
            None => {
                let own = words.split_off(..Builder::word_count(leaf.ty, has_pairs)).unwrap_or_default();
                b.of_words(own, leaf.ty, signature.result.extension, has_pairs)
            }
        });
        Ok(value.collect())
    }

    /// Hands on the inputs that the callee wants and this function has. Gives the register of one that is in place already.
    fn pass_inputs(
        &self,
        b: &mut Builder,
        convention: &Convention,
        attributes: &[&Attributes],
        places: &mut Places,
        out: &mut Outgoing,
    ) -> Option<PhysReg> {
        let (names, mut kept) = (self.translator.names, None);
        let has = |b: &Builder, input: &Input| {
            let is_passed = self.convention.kind != Kind::Function || self.wants(input);
            let declared = b.function.info.target.get(ARGUMENTS).filter(|_| is_passed);
            declared.is_some_and(|all| all.get(&input.name).is_some() || all.get(&input.from).is_some())
        };
        for (input, register) in places.take_passed(attributes) {
            let is_descriptor =
                b.tables.register_bits(register) == b.tables.register_bits(names.private_rsrc_reg);
            if is_descriptor && self.convention.kind == Kind::Function {
                kept = Some(register);
            } else if is_descriptor {
                let descriptor = Operand::physical(names.private_rsrc_reg, RegFlags::empty());
                out.registers.push((
                    register,
                    b.build_from(op::COPY, Ty::S32.with_lanes(input.words.into()), descriptor),
                ));
            } else if let Some(source) = input.source.filter(|_| has(b, input)) {
                out.registers.push((register, b.build(source, input.ty, &[])));
            }
        }
        let mut packed = None;
        for (axis, input) in convention.items.iter().enumerate() {
            let (Some(source), Some(register)) = (input.source, input.passed_in) else { continue };
            if input.is_declined(attributes) {
                continue;
            }
            let so_far = packed.map(|(_, ids)| ids);
            let ids = match self.convention.kind {
                Kind::Function if has(b, input) => b.live_in(register, input.ty),
                Kind::Kernel if has(b, input) && self.spans(axis) => {
                    let id = b.build(source, input.ty, &[]);
                    let placed = b.apply_number(op::G_SHL, id, self.item_mask(axis).trailing_zeros().into());
                    so_far.map_or(placed, |others| b.apply(op::G_OR, &[others, placed]))
                }
                _ => so_far.unwrap_or_else(|| b.constant(input.ty, 0)),
            };
            packed = Some((register, ids));
        }
        out.registers.extend(packed);
        kept
    }
}
