//! Calls of intrinsics. Most become one instruction, which the rules name.

use super::calls::{Argument, Site};
use super::memory::Order;
use super::{Body, Trailer, one};
use crate::build::{Operands, Place};
use crate::rules::Meaning;
use crate::{Leaf, Regs};
use tinsel_ir::{ErrorKind, Metadata, Parsed, Text};
use tinsel_mir::{InstId, MemFlags, MemOperand, Operand, Ordering, Reg};
use tinsel_tables::{Element, InstFlags, Opcode, OpcodeKind, OperandKind, Traits, Ty, op};

/// `name` without its last part, if that spells a type, as `v4f32`, `p1` and `sl_f32i32s` do.
fn without_type(name: &str) -> Option<&str> {
    if let Some(start) = name.as_bytes().windows(3).position(|it| it == b".s_") {
        return Some(&name[..start]);
    }
    let (rest, last) = name.rsplit_once('.')?;
    let digits = last.strip_prefix("bf").unwrap_or(last).trim_start_matches(['i', 'f', 'p', 'v', 'a']);
    (digits.len() < last.len() && digits.starts_with(|c: char| c.is_ascii_digit()) || last.starts_with("sl_"))
        .then_some(rest)
}

/// `name`, and then what is left of it as each type at its end goes.
fn stems(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| without_type(name))
}

/// What the rules know an intrinsic as.
#[derive(Clone, Copy)]
pub enum Known<'a> {
    Meant(&'a Meaning),
    Instruction(Opcode),
}

impl<'a, 'm> Body<'_, 'a, 'm> {
    fn look_up(&self, full_name: &str, results: usize) -> Option<Known<'a>> {
        let (tables, rules) = (self.b.tables, self.b.rules);
        stems(full_name).find_map(|name| {
            let meaning = rules.intrinsics.get(name.strip_prefix("llvm.")?);
            meaning.map(Known::Meant).or_else(|| {
                let with_more = (results > 1).then(|| tables.opcode_named(&format!("{name}/{results}")));
                with_more.flatten().or_else(|| tables.opcode_named(name)).map(Known::Instruction)
            })
        })
    }

    #[cold]
    fn unknown<T>(&self, full_name: &str, offset: usize) -> Parsed<T> {
        let stem = stems(full_name).last().and_then(|stem| stem.strip_prefix("llvm.")).unwrap_or_default();
        let own = self.b.tables.opcodes.iter().filter_map(|info| info.name.strip_prefix("llvm."));
        let all = own.chain(self.b.rules.intrinsics.keys().map(String::as_str));
        let remedy = match tinsel_tables::nearest(stem, all) {
            Some(near) => format!("did you mean `@llvm.{near}`?"),
            _ => "docs/ir.md and docs/intrinsics.md list those that are supported".into(),
        };
        Err(self
            .p
            .error_at(offset, ErrorKind::Refused(format!("unknown intrinsic `@{full_name}`; {remedy}"))))
    }

    /// Builds a call of the intrinsic `full_name`, which is written at `offset`.
    pub(super) fn intrinsic(&mut self, full_name: &Text<'m>, offset: usize, site: &Site<'m>) -> Parsed<Regs> {
        let (trailer, key) = (self.trailer()?, (full_name.clone(), site.result.leaves().len()));
        let known = match self.intrinsics.get(&key) {
            Some(&known) => known,
            None => {
                let known = self.look_up(full_name, key.1);
                *self.intrinsics.entry(key).or_insert(known)
            }
        };
        match (known, &site.arguments[..]) {
            // A vector of one lane is that lane.
            (Some(_), [only])
                if full_name.starts_with("llvm.vector.reduce.")
                    && only.slot.leaves[..] == *site.result.leaves() =>
            {
                return Ok(only.value.clone());
            }
            (Some(Known::Meant(meaning)), _) => return self.as_meant(meaning, site, &trailer),
            (Some(Known::Instruction(opcode)), _) => return self.one_instruction(opcode, site),
            (None, _) => {}
        }
        for name in stems(full_name).filter_map(|name| name.strip_prefix("llvm.")) {
            if let Some(value) = self.expansion(name, site)? {
                return Ok(value);
            }
        }
        let mut inputs: Operands =
            site.arguments.iter().flat_map(|it| &it.value).map(|&reg| Operand::read(reg)).collect();
        let Some((name, touches_memory)) = self.abi.open_intrinsic(self.b, full_name, &mut inputs) else {
            return self.unknown(full_name, offset);
        };
        inputs.insert(0, Operand::Intrinsic(self.b.function.add_text(name)));
        let opcode = if touches_memory { op::G_INTRINSIC_W_SIDE_EFFECTS } else { op::G_INTRINSIC };
        let (inst, value) = self.with_results(opcode, site, &inputs);
        if touches_memory {
            let kind = match (value.is_empty(), name.contains(".atomic.")) {
                (_, true) => MemFlags::LOAD | MemFlags::STORE,
                (true, _) => MemFlags::STORE,
                _ => MemFlags::LOAD,
            };
            self.describe_access(inst, kind, site);
        }
        Ok(value)
    }

    fn as_meant(&mut self, meaning: &Meaning, site: &Site<'m>, trailer: &Trailer<'m>) -> Parsed<Regs> {
        let leaves = site.result.leaves();
        match meaning {
            &Meaning::IrOperation { opcode, if_flag, .. } => {
                let is_set = |flag: &Argument| {
                    flag.value.first().and_then(|&reg| self.b.number_in(reg)).is_some_and(|it| it != 0)
                };
                let opcode = if_flag.filter(|_| site.arguments.last().is_some_and(is_set)).unwrap_or(opcode);
                let loosened =
                    leaves.first().map(|leaf| self.loosened(opcode, site.flags, leaf.ty, &trailer.metadata));
                self.one_instruction(loosened.unwrap_or(opcode), site)
            }
            Meaning::IrAtomic { opcode, scope, on_bfloats, .. } => {
                let [pointer, mut value] = self.leading(site)?;
                let written = self.b.ty(value);
                if let Some(lane) =
                    Ty::number(Element::BFloat, 16).filter(|_| *on_bfloats && written.element_bits() == 16)
                {
                    value = self.b.reinterpret(value, lane.with_lanes(written.lanes()));
                }
                let order = Order {
                    scope: scope.as_str().into(),
                    success: Ordering::SequentiallyConsistent,
                    ..Order::default()
                };
                let old = self.atomic(*opcode, [pointer, value], None, (&order, trailer), true)?;
                Ok(one(self.b.reinterpret(old, written)))
            }
            &Meaning::IrActiveLanes { vote, first, .. } => {
                let [Leaf { ty, .. }] = leaves else { return self.refuse("a register holds one integer") };
                let all = self.b.constant(Ty::S1, 1);
                let lanes = self.b.build(vote, Ty::S64, &[all]);
                let own = self.b.apply_number(op::G_LSHR, lanes, first);
                Ok(one(self.b.resize(own, ty.bits(), op::G_ZEXT)))
            }
            &Meaning::IrConstant { value, .. } => {
                Ok(leaves.iter().map(|leaf| self.b.constant(leaf.ty, value)).collect())
            }
            Meaning::IrIdentity { .. } => self.leading(site).map(|[value]| one(value)),
            Meaning::IrHint { .. } => Ok(leaves.iter().map(|leaf| self.b.undefined(leaf.ty)).collect()),
        }
    }

    /// The first arguments, which must have one leaf each.
    fn leading<const N: usize>(&self, site: &Site) -> Parsed<[Reg; N]> {
        match site.arguments.first_chunk::<N>().filter(|all| all.iter().all(|it| it.value.len() == 1)) {
            Some(all) => Ok(all.each_ref().map(|argument| argument.value[0])),
            None => self.refuse("these are not the arguments of this intrinsic"),
        }
    }

    fn with_results(&mut self, opcode: Opcode, site: &Site, inputs: &[Operand]) -> (InstId, Regs) {
        let (mut value, mut operands) = (Regs::new(), Operands::new());
        for leaf in site.result.leaves() {
            let reg = self.b.reg(leaf.ty);
            value.push(reg);
            operands.push(Operand::write(reg));
        }
        inputs.iter().for_each(|&input| operands.push(input));
        let inst = self.b.emit(opcode, &operands);
        self.b.function[inst].flags = site.flags;
        (inst, value)
    }

    fn one_instruction(&mut self, opcode: Opcode, site: &Site) -> Parsed<Regs> {
        let (info, signature) = (&self.b.tables[opcode], self.b.tables.signature(opcode));
        let wanted = &signature.operands[signature.results.into()..];
        let mut inputs = Operands::new();
        for (index, &reg) in site.arguments.iter().flat_map(|argument| &argument.value).enumerate() {
            inputs.push(match wanted.get(index).map(|operand| operand.kind) {
                Some(OperandKind::Immediate { min, .. }) => {
                    let Some(number) = self.b.number_in(reg) else {
                        return self
                            .refuse(format!("argument {} of this intrinsic must be a constant", index + 1));
                    };
                    let unsigned = (number as u64 & u64::MAX >> (64 - self.b.ty(reg).bits())) as i64;
                    Operand::Imm(if number < min { unsigned } else { number })
                }
                // LLVM's own intrinsics may end in flags that only promise something.
                None if info.kind != OpcodeKind::Intrinsic => break,
                _ => Operand::read(reg),
            });
        }
        let (inst, value) = self.with_results(opcode, site, &inputs);
        let mut kind = MemFlags::empty();
        kind.set(MemFlags::LOAD, info.traits.contains(Traits::MAY_LOAD));
        kind.set(MemFlags::STORE, info.traits.contains(Traits::MAY_STORE));
        if !kind.is_empty() {
            kind.set(
                MemFlags::VOLATILE,
                kind == MemFlags::LOAD && info.traits.contains(Traits::SIDE_EFFECTS),
            );
            self.describe_access(inst, kind, site);
        }
        if site.arguments.iter().any(|argument| argument.metadata == Some("!\"fpexcept.ignore\"")) {
            self.b.function[inst].flags |= InstFlags::NO_FP_EXCEPT;
        }
        Ok(value)
    }

    /// Gives an intrinsic its memory operand. It reaches memory through its last pointer, or else through a descriptor.
    fn describe_access(&mut self, inst: InstId, mut flags: MemFlags, site: &Site) {
        let (function, limits) = (&*self.b.function, &self.b.rules.limits);
        let types =
            || function.operands(inst).iter().filter_map(|operand| Some(function[operand.reg()?].ty.shape()));
        let has_data = function[inst].result_count() > 0 || !flags.contains(MemFlags::LOAD);
        let ty = types().next().filter(|_| has_data).unwrap_or(Ty::NONE);
        let pointers = types().skip(has_data.into()).filter(|ty| ty.is_pointer());
        let address_space = pointers.last().and_then(Ty::address_space).unwrap_or(limits.descriptor_space);
        if address_space == limits.descriptor_space {
            let is_volatile = matches!(function.inputs(inst), [.., Operand::Imm(policy)] if policy & limits.volatile_policy != 0);
            flags |= if is_volatile { MemFlags::VOLATILE } else { MemFlags::DEREFERENCEABLE };
        }
        let reads_nothing = site.attributes.get("memory") == Some("none") || site.attributes.has("readnone");
        if reads_nothing && !flags.intersects(MemFlags::STORE | MemFlags::VOLATILE) {
            flags |= MemFlags::INVARIANT;
        }
        self.b.describe(inst, MemOperand { flags, ty, address_space, ..MemOperand::default() });
    }

    /// Builds an intrinsic that takes several instructions, if `name` is one.
    fn expansion(&mut self, name: &str, site: &Site<'m>) -> Parsed<Option<Regs>> {
        match name {
            "memcpy" | "memcpy.inline" | "memmove" | "memset" | "memset.inline" => {
                self.block_operation(name, site)?
            }
            "masked.load" | "masked.gather" | "masked.store" | "masked.scatter" => {
                return self.masked(name, site).map(Some);
            }
            "va_start" | "va_copy" => {
                let [list] = self.leading(site)?;
                let start = match (name, self.more_arguments) {
                    ("va_start", Some(start)) => start,
                    ("va_start", None) => return self.refuse("this function takes no further arguments"),
                    _ => {
                        let ([_, other], ty) =
                            (self.leading(site)?, self.b.pointer(self.b.rules.limits.stack_space));
                        self.b.load(other, &self.b.access(other, 4), Leaf { ty: self.placed(ty)?, offset: 0 })
                    }
                };
                self.b.store(start, list, &self.b.access(list, 4), 0);
            }
            "read_register" | "read_volatile_register" => {
                let node = site.arguments.first().and_then(|it| Metadata::at_start_of(it.metadata?));
                let Some([Metadata::String(register)]) =
                    node.and_then(|it| self.module.tuple(&it)).and_then(|it| <[_; 1]>::try_from(it).ok())
                else {
                    return self.refuse("this intrinsic takes the name of a register");
                };
                return match self.b.rules.intrinsics.get(&format!("read_register.{register}")) {
                    Some(meaning) => self.as_meant(meaning, site, &Trailer::default()).map(Some),
                    None => self.refuse(format!("the register `{register}` cannot be read")),
                };
            }
            "objectsize" => {
                let ([_, wants_least], leaves) = (self.leading(site)?, site.result.leaves());
                let unknown = if self.b.number_in(wants_least) == Some(0) { -1 } else { 0 };
                return Ok(Some(leaves.iter().map(|leaf| self.b.constant(leaf.ty, unknown)).collect()));
            }
            "vector.reverse" | "experimental.vector.reverse" => {
                let [vector] = self.leading(site)?;
                let mut lanes = self.b.lanes(vector);
                lanes.reverse();
                return Ok(Some(one(self.b.gather(&lanes))));
            }
            _ => return Ok(None),
        }
        Ok(Some(Regs::new()))
    }

    fn place(&self, argument: &Argument, is_volatile: bool) -> Parsed<Place> {
        let pointer = argument.value[0];
        let mut access = self.b.access(pointer, argument.align.unwrap_or(1));
        access.flags.set(MemFlags::VOLATILE, is_volatile);
        if self.b.ty(pointer).is_pointer() {
            Ok(Place { pointer, access })
        } else {
            self.refuse("an address must be a pointer")
        }
    }

    fn block_operation(&mut self, name: &str, site: &Site) -> Parsed<()> {
        let [_, source, size, volatility] = self.leading(site)?;
        let (is_volatile, fills) = (self.b.number_in(volatility) != Some(0), name.starts_with("memset"));
        if !self.b.ty(size).is_scalar() || fills && self.b.ty(source) != Ty::S8 {
            return self.refuse("these are not the arguments of this intrinsic");
        }
        let to = self.place(&site.arguments[0], is_volatile)?;
        match name {
            _ if fills => self.b.fill_bytes(to, source, size),
            "memmove" => self.b.move_bytes(to, self.place(&site.arguments[1], is_volatile)?, size),
            _ => self.b.copy_bytes(to, self.place(&site.arguments[1], is_volatile)?, size),
        }
        Ok(())
    }

    /// An access of only some lanes of a vector.
    fn masked(&mut self, name: &str, site: &Site) -> Parsed<Regs> {
        // The alignment is an argument up to LLVM 21, and then an attribute.
        let loads = matches!(name, "masked.load" | "masked.gather");
        let (mut arguments, place): (Vec<_>, _) = (site.arguments.iter().collect(), usize::from(!loads));
        let stated =
            (arguments.len() == 4).then(|| arguments.remove(place + 1).value.first().copied()).flatten();
        let stated = stated.and_then(|reg| self.b.number_in(reg)).map(|align| align as u64);
        let regs: Vec<_> = arguments.iter().flat_map(|argument| argument.value.iter().copied()).collect();
        let (pointer, mask, value) = match (loads, &regs[..]) {
            (true, &[pointer, mask, value]) | (false, &[value, pointer, mask]) if arguments.len() == 3 => {
                (pointer, mask, value)
            }
            _ => return self.refuse("these are not the arguments of this intrinsic"),
        };
        let (ty, is_spread) = (self.b.ty(value), !matches!(name, "masked.load" | "masked.store"));
        let align = stated.or(arguments[place].align).filter(|align| align.is_power_of_two()).unwrap_or(1);
        let pointers = if is_spread { ty.lanes() } else { 1 };
        if self.b.ty(mask) != Ty::S1.with_lanes(ty.lanes())
            || self.b.ty(pointer).lanes() != pointers
            || !ty.element_bits().is_multiple_of(8)
        {
            return self.refuse("a masked access needs a bit for each lane, and lanes of whole bytes");
        }
        let (access, pointers) = (self.b.access(pointer, align), self.b.lanes(pointer));
        let (conditions, mut lanes) = (self.b.lanes(mask), self.b.lanes(value));
        for (index, (lane, condition)) in lanes.iter_mut().zip(conditions).enumerate() {
            let (pointer, offset) = if is_spread {
                (pointers[index], 0)
            } else {
                (pointers[0], index as u64 * u64::from(ty.element_bits() / 8))
            };
            if loads {
                let leaf = Leaf { ty: ty.element(), offset };
                *lane = self.b.choose(condition, |b, holds| {
                    one(if holds { b.load(pointer, &access, leaf) } else { *lane })
                })[0];
            } else {
                self.b.when(condition, |b| b.store(*lane, pointer, &access, offset));
            }
        }
        Ok(if loads { one(self.b.gather(&lanes)) } else { Regs::new() })
    }
}
