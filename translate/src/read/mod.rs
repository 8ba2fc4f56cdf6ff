//! Reading a body: its blocks, and the instructions that end them. The modules below read the others.

mod arithmetic;
mod calls;
mod constants;
mod intrinsics;
mod memory;
mod names;
mod phis;
mod types;

use crate::{Abi, Builder, Built, Regs, Signature, Unit, newlines};
use names::Names;
use phis::Phis;
use rustc_hash::FxHashMap;
use tinsel_ir::{Attachments, ErrorKind, Module, Parsed, Parser, Text, Token};
use tinsel_mir::{BlockId, Reg, Source};
use tinsel_tables::{Ty, op};
use types::Ir;

/// Translates the function at `index`.
pub fn function(unit: &Unit, index: usize, builder: &mut Builder, abi: &mut dyn Abi) -> Parsed<()> {
    let mut body = Body::new(unit, index, builder, abi, None);
    let signature = body.own_signature()?;
    let entered = body.abi.enter(body.b, &signature);
    let arguments = body.placed(entered)?;
    // The values of several returns meet, so that only one block sets the registers of the result.
    let leaves_at_once = signature.result.leaves.is_empty();
    let ends = body.read(&arguments, leaves_at_once.then_some(&signature))?;
    if ends.is_empty() {
        return Ok(());
    }
    let values = body.b.join(&ends);
    let left = body.abi.leave(body.b, &signature, &values);
    body.placed(left)
}

/// The functions whose calls a body is being put in place of, innermost first.
struct Callers<'c> {
    index: usize,
    outer: Option<&'c Callers<'c>>,
}

/// One reading of a body, as a function or in place of a call.
struct Body<'b, 'a, 'm> {
    b: &'b mut Builder<'a>,
    abi: &'b mut dyn Abi,
    unit: &'m Unit<'m>,
    module: &'m Module<'m>,
    p: Parser<'m>,
    callers: Callers<'b>,
    names: Names<'m>,
    phis: Phis<'m>,
    /// The aggregate types, by their text.
    aggregates: FxHashMap<&'m str, Ir<'m>>,
    /// The intrinsics that it has called, by their names and how many results they have.
    intrinsics: FxHashMap<(Text<'m>, usize), Option<intrinsics::Known<'a>>>,
    /// The line on which the body starts.
    first_line: u32,
    /// Where the current instruction starts.
    start: usize,
    /// How deep within constants the reader is.
    depth: u32,
    /// Whether the current block is the first, whose `alloca`s run once.
    is_in_entry: bool,
    /// Where the arguments lie that follow the parameters.
    more_arguments: Option<Reg>,
}

/// What follows the operands of an instruction.
#[derive(Default)]
struct Trailer<'m> {
    align: Option<u64>,
    address_space: Option<u32>,
    metadata: Attachments<'m>,
}

impl<'b, 'a, 'm> Body<'b, 'a, 'm> {
    fn new(
        unit: &'m Unit<'m>,
        index: usize,
        b: &'b mut Builder<'a>,
        abi: &'b mut dyn Abi,
        outer: Option<&'b Callers<'b>>,
    ) -> Self {
        let (module, function) = (unit.module, &unit.module.functions()[index]);
        let text = function.body.clone().unwrap_or_default();
        b.source = Source { line: unit.lines[index], notes: None };
        Body {
            b,
            abi,
            unit,
            module,
            p: module.parser_at(text.start),
            callers: Callers { index, outer },
            names: Names::new(text.len() + function.parameters.len()),
            phis: Phis::default(),
            aggregates: FxHashMap::default(),
            intrinsics: FxHashMap::default(),
            first_line: unit.lines[index]
                + newlines(module.text().get(function.symbol.offset..text.start).unwrap_or_default()),
            start: function.symbol.offset,
            depth: 0,
            is_in_entry: true,
            more_arguments: None,
        }
    }

    /// Gives a refusal the place of the current instruction.
    fn placed<T>(&self, outcome: Built<T>) -> Parsed<T> {
        outcome.map_err(|why| self.p.error_at(self.start, ErrorKind::Refused(why)))
    }

    #[cold]
    fn refuse<T>(&self, why: impl Into<String>) -> Parsed<T> {
        self.placed(Err(why.into()))
    }

    /// Reads all blocks. With `leaving` each `ret` returns, and otherwise this gives their blocks and values.
    fn read(&mut self, mut arguments: &[Reg], leaving: Option<&Signature>) -> Parsed<Vec<(BlockId, Regs)>> {
        let function = &self.module.functions()[self.callers.index];
        for parameter in &function.parameters {
            let count = self.classify(&parameter.ty)?.leaves().len();
            let own = arguments.split_off(..count).unwrap_or_default();
            self.define(Some(parameter.name.clone()), Regs::from_slice(own))?;
        }
        self.more_arguments = arguments.first().copied();
        let (result, mut ends) = (self.classify(&function.result)?, Vec::new());
        while self.is_in_entry || !self.p.is(b'}') {
            if self.p.word().starts_with("uselistorder") {
                break;
            }
            self.begin_statement();
            let (label, first) = (self.p.label(), self.b.started().len() - usize::from(self.is_in_entry));
            let entry = self.is_in_entry.then(|| self.b.block());
            let head = self.define_block(label, entry)?;
            if entry.is_none() {
                self.b.start(head);
            }
            while self.instruction()? {}
            if self.p.eat_word("ret") {
                let ty = self.ty()?;
                if ty.leaves() != result.leaves() {
                    return self.refuse("this is not the type that the function returns");
                }
                let values = if let Ir::Void = ty { Regs::new() } else { self.value(&ty)? };
                match leaving {
                    Some(signature) => {
                        self.abi.leave(self.b, signature, &values).or_else(|why| self.refuse(why))?
                    }
                    None => ends.push((self.b.block(), values)),
                }
            } else {
                self.terminator()?;
            }
            self.trailer()?;
            self.note_exits(head, first);
            self.is_in_entry = false;
        }
        self.check_names()?;
        self.complete_phis()?;
        Ok(ends)
    }

    fn begin_statement(&mut self) {
        (self.start, self.b.source.line) = (self.p.offset(), self.first_line + self.p.lines_passed());
    }

    /// Takes an instruction, unless it is one that ends its block.
    fn instruction(&mut self) -> Parsed<bool> {
        self.begin_statement();
        let (mut name, mut number) = (None, None);
        if matches!(self.p.token, Token::Local) {
            number = self.p.small_number(1);
            name = Some(self.p.name());
            self.p.expect("'='")?;
        } else if self.p.eat(b'#') {
            // A record of debug information.
            self.p.advance();
            return self.p.bracketed().map(|_| true);
        }
        let word = self.p.word();
        if name.is_none() && matches!(word, "br" | "ret" | "switch" | "unreachable" | "resume") {
            return Ok(false);
        } else if word.is_empty() {
            return self.p.expected("an instruction");
        }
        self.p.advance();
        let value = match word {
            "load" => Some(self.load()?),
            "store" => self.store().map(|()| None)?,
            "call" => self.call()?,
            "tail" | "notail" if self.p.eat_word("call") => self.call()?,
            "phi" => Some(self.phi()?),
            "alloca" => Some(one(self.alloca()?)),
            "atomicrmw" => Some(one(self.read_modify_write()?)),
            "cmpxchg" => Some(self.compare_and_swap()?),
            "fence" => self.fence().map(|()| None)?,
            "va_arg" => Some(self.next_argument()?),
            "musttail" => return self.refuse("`musttail` calls are not supported"),
            // Nothing unwinds, so this is a call, and its handler is dead code.
            "invoke" => self.call()?,
            "landingpad" => Some(self.landing_pad()?),
            "catchswitch" | "catchret" | "catchpad" | "cleanuppad" | "cleanupret" => {
                return self.refuse(format!("`{word}` is not supported: compile without exceptions"));
            }
            "indirectbr" | "callbr" => return self.refuse(format!("`{word}` is not supported")),
            _ => Some(self.operation(word)?),
        };
        if self.p.is(b',') || self.p.token == Token::MetadataName {
            self.trailer()?;
        }
        match value {
            Some(value) if self.names.define_quickly(number, &value) => {}
            Some(value) => self.define(name, value)?,
            None if name.is_some() => {
                return self.refuse("an instruction without a result cannot have a name");
            }
            None => {}
        }
        match word {
            "invoke" if self.p.word() == "to" => Ok(false),
            "invoke" => self.p.expected("'to'"),
            _ => Ok(true),
        }
    }

    fn landing_pad(&mut self) -> Parsed<Regs> {
        let ty = self.ty()?;
        self.p.eat_word("cleanup");
        while self.p.eat_word("catch") || self.p.eat_word("filter") {
            self.p.ty().and_then(|_| self.p.value())?;
        }
        Ok(ty.leaves().iter().map(|leaf| self.b.undefined(leaf.ty)).collect())
    }

    fn terminator(&mut self) -> Parsed<()> {
        match self.p.advance() {
            "br" if self.p.word() == "label" => {
                let to = self.label()?;
                self.b.jump(to);
            }
            "br" => {
                let (ty, condition) = self.typed()?;
                if ty.shape() != Ty::S1 {
                    return self.refuse("a branch needs an `i1`");
                }
                let (then, otherwise) = (self.next_label()?, self.next_label()?);
                self.b.branch(condition, then, otherwise);
            }
            "to" => {
                let to = self.label()?;
                self.keyword("'unwind'")?;
                self.label()?;
                self.b.jump(to);
            }
            "resume" => {
                self.ty().and_then(|ty| self.value(&ty))?;
            }
            "switch" => {
                let ((ty, value), default) = (self.typed()?, self.next_label()?);
                self.p.expect("'['")?;
                let mut cases = Vec::new();
                while !self.p.eat(b']') {
                    let (_, case) = self.typed()?;
                    let is_constant = self.b.function[case].maker() == Some(op::G_CONSTANT);
                    if !is_constant || self.b.ty(case) != ty.shape() || !ty.is_scalar() {
                        return self.refuse("each case must be an integer constant of the value's type");
                    }
                    cases.push((case, self.next_label()?));
                }
                self.b.switch(value, &cases, default);
            }
            _ => {}
        }
        Ok(())
    }

    fn label(&mut self) -> Parsed<BlockId> {
        self.keyword("'label'")?;
        self.block_named()
    }

    fn next_label(&mut self) -> Parsed<BlockId> {
        self.comma()?;
        self.label()
    }

    /// Takes the word that `quoted` shows between quotes.
    fn keyword(&mut self, quoted: &'static str) -> Parsed<()> {
        if self.p.eat_word(&quoted[1..quoted.len() - 1]) { Ok(()) } else { self.p.expected(quoted) }
    }

    #[inline]
    fn comma(&mut self) -> Parsed<()> {
        self.p.expect("','")
    }

    /// Takes a comma, and says whether an operand follows it.
    fn has_more(&mut self) -> bool {
        self.p.eat(b',') && self.p.token != Token::MetadataName
    }

    /// Takes the rest of an instruction. The comma before it may have been taken.
    fn trailer(&mut self) -> Parsed<Trailer<'m>> {
        let mut trailer = Trailer::default();
        let mut has_more = self.p.eat(b',') || self.p.token == Token::MetadataName;
        while has_more {
            self.property(&mut trailer)?;
            has_more = self.p.eat(b',');
        }
        Ok(trailer)
    }

    fn property(&mut self, trailer: &mut Trailer<'m>) -> Parsed<()> {
        if self.p.token == Token::MetadataName {
            let kind = &self.p.advance()[1..];
            if matches!(self.p.token, Token::Node)
                && matches!(kind, "dbg" | "tbaa" | "noalias" | "alias.scope")
            {
                self.p.advance();
            } else {
                trailer.metadata.0.push((kind, self.p.metadata(0)?));
            }
        } else if self.p.eat_word("align") {
            trailer.align = Some(self.p.alignment()?);
        } else if let Some(space) = self.p.address_space()? {
            trailer.address_space = Some(space);
        } else {
            return self.p.expected("'align' or metadata");
        }
        Ok(())
    }
}

/// The value that has only this leaf.
#[inline]
fn one(reg: Reg) -> Regs {
    Regs::from_buf_and_len([reg; 4], 1)
}
