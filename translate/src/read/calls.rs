//! Calls, and the bodies that stand in their place.

use super::arithmetic::is_operation;
use super::types::Ir;
use super::{Body, Callers, one};
use crate::{Call, Leaf, Regs, Signature, Slot};
use smallvec::SmallVec;
use tinsel_ir::{Attribute, Attributes, Function, Layout, Linkage, Parsed, Token};
use tinsel_mir::Reg;
use tinsel_tables::{InstFlags, op};

/// Attributes that ask the back end for code or data around a function's body, or for another contract with its callers.
const UNSUPPORTED: [&str; 15] = [
    "prefix",
    "prologue",
    "naked",
    "returns_twice",
    "safestack",
    "split-stack",
    "probe-stack",
    "fentry-call",
    "function-instrument",
    "instrument-function-entry-inlined",
    "instrument-function-exit-inlined",
    "patchable-function-entry",
    "patchable-function-prefix",
    "zero-call-used-regs",
    "no_caller_saved_registers",
];
/// The values with which those ask for nothing.
const SWITCHED_OFF: [&str; 4] = ["0", "false", "skip", "xray-never"];

/// How deeply `alwaysinline` bodies may stand within each other, and how large they may make a function.
/// Past these, calls stay calls.
const MAX_INLINED_DEPTH: usize = 32;
const MAX_INLINED_SIZE: usize = 1 << 20;

const MAX_BY_VALUE: u64 = 1 << 20;

/// Arguments that follow the parameters lie in memory, each at a multiple of this.
const LOOSE_ALIGNMENT: u64 = 4;

/// The words that may start the instruction after a call, and so are no attributes of it.
const NEXT_INSTRUCTIONS: [&str; 18] = [
    "br",
    "ret",
    "store",
    "call",
    "tail",
    "switch",
    "unreachable",
    "fence",
    "load",
    "atomicrmw",
    "cmpxchg",
    "notail",
    "musttail",
    "invoke",
    "to",
    "resume",
    "indirectbr",
    "callbr",
];

pub struct Argument<'m> {
    pub slot: Slot,
    pub value: Regs,
    /// Where its type is written.
    pub offset: usize,
    pub align: Option<u64>,
    /// The text of an argument that is metadata.
    pub metadata: Option<&'m str>,
}

/// All of a call but its callee.
pub struct Site<'m> {
    pub flags: InstFlags,
    pub result: Ir<'m>,
    pub arguments: SmallVec<[Argument<'m>; 4]>,
    pub attributes: Attributes<'m>,
}

impl<'m> Body<'_, '_, 'm> {
    fn slot(&self, ty: &Ir, attributes: &[Attribute]) -> Parsed<Slot> {
        let mut slot = Slot { leaves: SmallVec::from_slice(ty.leaves()), ..Slot::default() };
        for Attribute { key, value, .. } in attributes {
            match &**key {
                "inreg" => slot.in_register = true,
                "zeroext" => slot.extension = Some(op::G_ZEXT),
                "signext" => slot.extension = Some(op::G_SEXT),
                "byval" => {
                    let is_pointer = matches!(ty.leaves(), [leaf] if leaf.ty.is_pointer());
                    slot.by_value = self
                        .module
                        .pointee_layout(value, alignment(attributes))
                        .filter(|it| is_pointer && it.size <= MAX_BY_VALUE);
                    if slot.by_value.is_none() {
                        return self.refuse(format!(
                            "`byval` needs a pointer, and a type of at most {MAX_BY_VALUE} bytes"
                        ));
                    }
                }
                "inalloca" | "preallocated" | "swifterror" => {
                    return self.refuse(format!("`{key}` is not supported"));
                }
                _ => {}
            }
        }
        Ok(slot)
    }

    /// The slot of the pointer to the arguments that follow the parameters.
    fn loose_slot(&self) -> Parsed<Slot> {
        self.slot(&Ir::of(self.placed(self.b.pointer(self.b.rules.limits.stack_space))?), &[])
    }

    pub(super) fn own_signature(&self) -> Parsed<Signature<'m>> {
        let function = &self.module.functions()[self.callers.index];
        let asks = |it: &&Attribute| UNSUPPORTED.contains(&&*it.key) && !SWITCHED_OFF.contains(&&*it.value);
        if let Some(it) = function.attributes.list().iter().find(asks) {
            return self.refuse(format!("`{}` is not supported", it.key));
        }
        let slots =
            function.parameters.iter().map(|it| self.slot(&self.classify(&it.ty)?, it.attributes.list()));
        Ok(Signature {
            convention: function.convention,
            parameters: slots
                .chain(function.is_variadic.then(|| self.loose_slot()))
                .collect::<Parsed<_>>()?,
            result: self.slot(&self.classify(&function.result)?, function.result_attributes.list())?,
        })
    }

    /// Takes the attributes of an argument, up to its value.
    fn argument_attributes(&mut self) -> Parsed<Vec<Attribute<'m>>> {
        let mut attributes = Vec::new();
        while self.p.token == Token::String || self.p.token == Token::Word && !starts_value(self.p.word()) {
            let Some(attribute) = self.p.attribute()? else { break };
            if attribute.key != "noundef" {
                attributes.push(attribute);
            }
        }
        Ok(attributes)
    }

    #[inline(always)]
    fn argument(&mut self) -> Parsed<Argument<'m>> {
        let offset = self.p.offset();
        if self.p.eat_word("metadata") {
            let start = self.p.offset();
            let metadata = self.p.metadata(0).map(|_| Some(self.p.text_since(start)))?;
            return Ok(Argument { slot: Slot::default(), value: Regs::new(), offset, align: None, metadata });
        }
        let ty = self.ty()?;
        if let (Ir::One(leaves), Token::Local | Token::Number) = (&ty, self.p.token) {
            let slot = Slot { leaves: SmallVec::from_slice(leaves), ..Slot::default() };
            let value = one(self.leaf(leaves[0].ty)?);
            return Ok(Argument { slot, value, offset, align: None, metadata: None });
        }
        let attributes = self.argument_attributes()?;
        let (slot, value) = (self.slot(&ty, &attributes)?, self.value(&ty)?);
        Ok(Argument { slot, value, offset, align: alignment(&attributes), metadata: None })
    }

    /// Takes the arguments, the attributes and the operand bundles.
    fn complete(&mut self, site: &mut Site<'m>) -> Parsed<()> {
        self.p.expect("'('")?;
        while !self.p.eat(b')') {
            if !site.arguments.is_empty() {
                self.comma()?;
            }
            site.arguments.push(self.argument()?);
        }
        loop {
            let more = match self.p.token {
                Token::Group => self.module.group(self.p.group_number()?).cloned().unwrap_or_default(),
                Token::Word if self.starts_instruction() => break,
                _ => match self.p.attribute()? {
                    Some(attribute) => vec![attribute].into(),
                    None => break,
                },
            };
            let so_far = site.attributes.list();
            site.attributes = if so_far.is_empty() { more } else { [so_far, more.list()].concat().into() };
        }
        if self.p.is(b'[') {
            self.p.bracketed()?;
        }
        Ok(())
    }

    fn starts_instruction(&self) -> bool {
        let word = self.p.word();
        NEXT_INSTRUCTIONS.contains(&word) || is_operation(word) || matches!(word, "alloca" | "phi" | "va_arg")
    }

    /// Takes what follows `call`, and gives the result unless it is `void`.
    pub(super) fn call(&mut self) -> Parsed<Option<Regs>> {
        let (flags, convention) = (self.flags()?, self.p.convention()?);
        let result_attributes = self.result_attributes()?;
        let result = self.ty()?;
        let mut fixed = None;
        if self.p.eat(b'(') {
            let is_fixed = |parser: &mut tinsel_ir::Parser| match parser.token {
                Token::Ellipsis => Ok(parser.advance().is_empty()),
                _ => parser.ty().map(|_| true),
            };
            fixed = self.p.list("')'", is_fixed)?.iter().position(|is_fixed| !is_fixed);
        }
        let is_void = matches!(result, Ir::Void);
        let mut site = Site { flags, result, arguments: SmallVec::new(), attributes: Attributes::default() };
        let (offset, text) = (self.p.offset(), self.p.text());
        let name = (self.p.token == Token::Global).then(|| tinsel_ir::unquote(&text[1..]));
        if text == "asm" {
            return self.refuse("inline assembly is not supported: use an intrinsic in its place");
        } else if let Some(name) = name.as_ref().filter(|name| name.starts_with("llvm.")) {
            self.p.advance();
            self.complete(&mut site)?;
            return self.intrinsic(name, offset, &site).map(|value| (!is_void).then_some(value));
        }
        let index = name.and_then(|name| self.module.function_index(&name));
        let callee = index.map(|index| &self.module.functions()[index]);
        let stated =
            result_attributes.iter().find(|it| it.key == "addrspace").and_then(|it| it.value.parse().ok());
        let address_ty = self.placed(self.b.pointer(stated.unwrap_or(0)))?;
        let address = self.leaf(address_ty)?;
        self.complete(&mut site)?;
        if let Some(fixed) = fixed.filter(|&fixed| fixed <= site.arguments.len()) {
            let loose: Vec<_> = site.arguments.drain(fixed..).collect();
            let (slot, value) = (self.loose_slot()?, one(self.store_loose(&loose)?));
            site.arguments.push(Argument { slot, value, offset, align: None, metadata: None });
        }
        let arguments: Regs =
            site.arguments.iter().flat_map(|argument| argument.value.iter().copied()).collect();
        let value = match index.filter(|&index| self.inlines(index, &site)) {
            Some(index) => self.inline(index, &arguments, site.result.leaves())?,
            None => {
                let result = self.slot(&site.result, &result_attributes)?;
                let mut parameters: Vec<_> =
                    site.arguments.into_iter().map(|argument| argument.slot).collect();
                self.add_declared(&mut parameters, callee)?;
                let signature = Signature { convention, parameters, result };
                let call =
                    Call { signature, arguments: &arguments, address, callee, attributes: site.attributes };
                self.abi.call(self.b, &call).or_else(|why| self.refuse(why))?
            }
        };
        Ok((!is_void).then_some(value))
    }

    fn result_attributes(&mut self) -> Parsed<Vec<Attribute<'m>>> {
        let mut attributes = Vec::new();
        while let Some(attribute) = self.p.attribute()? {
            if matches!(&*attribute.key, "inreg" | "zeroext" | "signext" | "addrspace") {
                attributes.push(attribute);
            }
        }
        Ok(attributes)
    }

    /// An argument has the attributes of its parameter too.
    fn add_declared(&self, slots: &mut [Slot], callee: Option<&Function<'m>>) -> Parsed<()> {
        for (slot, parameter) in slots.iter_mut().zip(callee.map_or(&[][..], |callee| &callee.parameters)) {
            let declared = self.slot(&self.classify(&parameter.ty)?, parameter.attributes.list())?;
            if declared.leaves == slot.leaves {
                slot.in_register |= declared.in_register;
                slot.extension = slot.extension.or(declared.extension);
                slot.by_value = slot.by_value.or(declared.by_value);
            }
        }
        Ok(())
    }

    /// Puts the arguments that follow the parameters in memory, and gives their address.
    fn store_loose(&mut self, arguments: &[Argument]) -> Parsed<Reg> {
        let (mut offsets, mut size) = (Vec::new(), 0u64);
        for argument in arguments {
            offsets.push(size);
            let layout = argument.slot.by_value.map_or_else(|| self.layout_at(argument.offset), Ok)?;
            size += layout.size.next_multiple_of(LOOSE_ALIGNMENT);
        }
        let area = self.b.local(Layout { size, align: LOOSE_ALIGNMENT }).or_else(|why| self.refuse(why))?;
        let access = self.b.access(area, LOOSE_ALIGNMENT);
        for (argument, offset) in arguments.iter().zip(offsets) {
            if let Some(layout) = argument.slot.by_value {
                let place = self.b.offset(area, offset);
                self.b.copy_object(
                    place,
                    argument.value[0],
                    Layout { align: layout.align.min(LOOSE_ALIGNMENT), ..layout },
                );
                continue;
            }
            for (leaf, &value) in argument.slot.leaves.iter().zip(&argument.value) {
                self.b.store(value, area, &access, offset + leaf.offset);
            }
        }
        Ok(area)
    }

    /// Takes what follows `va_arg`.
    pub(super) fn next_argument(&mut self) -> Parsed<Regs> {
        let (_, list) = self.typed()?;
        self.comma()?;
        let (offset, ty) = (self.p.offset(), self.ty()?);
        let size = self.layout_at(offset)?.size.next_multiple_of(LOOSE_ALIGNMENT);
        let (in_list, cursor) = (self.b.access(list, LOOSE_ALIGNMENT), self.loose_slot()?.leaves[0]);
        let place = self.b.load(list, &in_list, cursor);
        let next = self.b.offset(place, size);
        self.b.store(next, list, &in_list, 0);
        let access = self.b.access(place, LOOSE_ALIGNMENT);
        Ok(ty.leaves().iter().map(|&leaf| self.b.load(place, &access, leaf)).collect())
    }

    /// Whether the body of the function at `index` should and can stand in place of this call.
    fn inlines(&self, index: usize, site: &Site<'m>) -> bool {
        let callee = &self.module.functions()[index];
        let is_asked = site.attributes.has("alwaysinline")
            || callee.attributes.has("alwaysinline") && !site.attributes.has("noinline");
        let may_be_replaced = matches!(callee.symbol.linkage, Linkage::Weak | Linkage::LinkOnce);
        if !is_asked || callee.body.is_none() || may_be_replaced || callee.is_variadic {
            return false;
        }
        let callers = || std::iter::successors(Some(&self.callers), |callers: &&Callers| callers.outer);
        let has_leaves = |ty, leaves: &[Leaf]| self.classify(ty).is_ok_and(|ty| ty.leaves() == leaves);
        let mut pairs = callee.parameters.iter().zip(&site.arguments);
        callers().all(|caller| caller.index != index)
            && callers().count() <= MAX_INLINED_DEPTH
            && self.b.function.inst_count() <= MAX_INLINED_SIZE
            && has_leaves(&callee.result, site.result.leaves())
            && callee.parameters.len() == site.arguments.len()
            && pairs.all(|(parameter, argument)| has_leaves(&parameter.ty, &argument.slot.leaves))
    }

    fn inline(&mut self, index: usize, arguments: &[Reg], result: &[Leaf]) -> Parsed<Regs> {
        let (source, objects) = (self.b.source, self.b.function.info.frame.locals.len());
        let top = self.b.top_of_stack().or_else(|why| self.refuse(why))?;
        let mut callee = Body::new(self.unit, index, self.b, self.abi, Some(&self.callers));
        let (mut arguments, mut position) = (Regs::from_slice(arguments), 0);
        for slot in callee.own_signature()?.parameters {
            if let Some(layout) = slot.by_value {
                let copy = callee.b.local(layout).or_else(|why| callee.refuse(why))?;
                callee.b.copy_object(copy, arguments[position], layout);
                arguments[position] = copy;
            }
            position += slot.leaves.len();
        }
        let ends = callee.read(&arguments, None)?;
        self.b.source = source;
        let mut value = self.b.join(&ends);
        if ends.is_empty() {
            value = result.iter().map(|leaf| self.b.undefined(leaf.ty)).collect();
        }
        // What the body took from the stack goes back.
        if self.b.function.info.frame.locals[objects..].iter().any(|object| object.size == 0) {
            self.b.emit(self.b.rules.generic.G_STACKRESTORE, &[tinsel_mir::Operand::read(top)]);
        } else if let Some(unused) = self.b.function[top].def() {
            self.b.function.erase(unused);
        }
        Ok(value)
    }
}

fn alignment(attributes: &[Attribute]) -> Option<u64> {
    attributes.iter().find(|attribute| attribute.key == "align")?.value.parse().ok()
}

/// Whether `word` starts a constant, and so is no attribute.
fn starts_value(word: &str) -> bool {
    const CONSTANTS: [&str; 12] = [
        "undef",
        "poison",
        "true",
        "false",
        "null",
        "zeroinitializer",
        "splat",
        "none",
        "c",
        "no_cfi",
        "dso_local_equivalent",
        "blockaddress",
    ];
    word != "noundef" && (CONSTANTS.contains(&word) || word.get(1..3) == Some("0x") || is_operation(word))
}
