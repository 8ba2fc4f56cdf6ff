//! The names that a function's body defines and mentions, found without reading its instructions.

use crate::lexer::{Token, find_marks, for_each_mark, is_name_byte, unquote};
use crate::parser::{Parsed, Parser};
use crate::{Function, Module, Text, Type};
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
enum Definition {
    Parameter(u32),
    /// An instruction, by the offset in the body of what follows its `=`.
    Instruction(u32),
    Block,
}

/// The values and blocks of a function: what MIR's `%ir.x` and `%ir-block.x` may name.
///
/// An instruction that is written without `%N =` is not among them.
#[derive(Debug)]
pub struct BodyNames<'m> {
    module: &'m Module<'m>,
    function: &'m Function<'m>,
    named: FxHashMap<Text<'m>, Definition>,
    /// Most names are small numbers, which need no hashing.
    numbered: Vec<Option<Definition>>,
}

impl<'m> Module<'m> {
    /// Finds the names in one of this module's functions.
    pub fn names_in(&'m self, function: &'m Function<'m>) -> BodyNames<'m> {
        let body = &self.text()[function.body.clone().unwrap_or_default()];
        let mut names =
            BodyNames { module: self, function, named: FxHashMap::default(), numbered: Vec::new() };
        let mut entry_number = 0;
        for (parameter, index) in function.parameters.iter().zip(0..) {
            entry_number = small_number(&parameter.name).map_or(entry_number, |number| number + 1);
            names.define(parameter.name.as_ref().into(), Definition::Parameter(index));
        }
        let mut is_first = true;
        for mark in find_marks(body.as_bytes(), 0, b'=', b':') {
            let (before, name) = split_last_name(body[..mark].trim_ascii_end());
            let is_label = body.as_bytes()[mark] == b':';
            if std::mem::take(&mut is_first) && !is_label {
                names.define(entry_number.to_string().into(), Definition::Block);
            }
            if !is_label && before.ends_with('%') {
                names.define(unquote(name), Definition::Instruction(mark as u32 + 1));
            } else if is_label && !before.trim_ascii_end().ends_with(['(', ',']) {
                names.define(unquote(name), Definition::Block);
            }
        }
        if is_first && function.body.is_some() {
            names.define(entry_number.to_string().into(), Definition::Block);
        }
        names
    }
}

impl<'a> Module<'a> {
    /// Each name after `sigil` in a part of [`Module::text`], and whether it is called there.
    pub fn mentions(&self, part: Range<usize>, sigil: u8) -> impl Iterator<Item = (Text<'a>, bool)> {
        let text = &self.text()[..part.end];
        find_marks(text.as_bytes(), part.start, sigil, sigil).map(move |mark| {
            let rest = &text[mark + 1..];
            let name = first_name(rest);
            (unquote(name), rest[name.len()..].trim_ascii_start().starts_with('('))
        })
    }

    /// For each parameter of `function`, whether its body names it.
    pub fn parameters_read(&self, function: &Function) -> Vec<bool> {
        let (body, parameters) =
            (&self.text()[function.body.clone().unwrap_or_default()], &function.parameters);
        let mut unread: FxHashMap<&str, usize> = parameters.iter().map(|it| &*it.name).zip(0..).collect();
        // By their first byte, how long the names of parameters are at most.
        let mut longest = [0_u8; 256];
        for name in unread.keys() {
            let own = &mut longest[usize::from(name.bytes().next().unwrap_or(b'"'))];
            *own = (*own).max(name.len().min(255) as u8);
        }
        let mut is_read = vec![false; parameters.len()];
        let note = |mark: usize| {
            let rest = &body[mark + 1..];
            let is_longer = |&first: &u8| match usize::from(longest[usize::from(first)]) {
                255 => false,
                most => rest.as_bytes().get(..=most).is_some_and(|it| it.iter().copied().all(is_name_byte)),
            };
            if !rest.as_bytes().first().is_some_and(is_longer)
                && let Some(index) = unread.remove(&*unquote(first_name(rest)))
            {
                is_read[index] = true;
            }
        };
        for_each_mark(body.as_bytes(), b'%', note);
        is_read
    }

    /// The name of the synchronization scope that a fence in MIR gives by `number`. The system's is empty.
    pub fn scope_name(&self, number: usize) -> Option<&str> {
        self.scopes().get(number).map(String::as_str)
    }

    /// The inverse of [`Module::scope_name`].
    pub fn scope_number(&self, name: &str) -> Option<usize> {
        self.scopes().iter().position(|known| known == name)
    }

    /// LLVM numbers scopes in the order in which it meets them, up to a byte's range.
    fn scopes(&self) -> &[String] {
        self.scopes.get_or_init(|| {
            const KEYWORD: &str = "syncscope";
            let (text, mut scopes) = (self.text(), vec!["singlethread".to_owned(), String::new()]);
            for start in memchr::memmem::find_iter(text.as_bytes(), KEYWORD) {
                let mut parser = self.parser_at(start + KEYWORD.len());
                let is_comment = || {
                    let line = text[..start].rsplit('\n').next().unwrap_or_default();
                    line.split('"').step_by(2).any(|outside| outside.contains(';'))
                };
                if parser.eat(b'(')
                    && let Ok(name) = parser.string()
                    && scopes.len() < 256
                    && !scopes.iter().any(|known| *known == name)
                    && !is_comment()
                {
                    scopes.push(name.into_owned());
                }
            }
            scopes
        })
    }
}

/// The name that `text` starts with, in its quotes if it has any.
fn first_name(text: &str) -> &str {
    &text[..match text.strip_prefix('"') {
        Some(inside) => inside.find('"').map_or(0, |end| end + 2),
        None => text.bytes().take_while(|&byte| is_name_byte(byte)).count(),
    }]
}

fn split_last_name(text: &str) -> (&str, &str) {
    let start = match text.strip_suffix('"') {
        Some(inside) => inside.rfind('"').unwrap_or(0),
        None => text.len() - text.bytes().rev().take_while(|&byte| is_name_byte(byte)).count(),
    };
    text.split_at(start)
}

fn small_number(name: &str) -> Option<usize> {
    let digit =
        |number: usize, byte: u8| byte.is_ascii_digit().then(|| number * 10 + usize::from(byte - b'0'));
    if (1..=6).contains(&name.len()) { name.bytes().try_fold(0, digit) } else { None }
}

impl<'m> BodyNames<'m> {
    /// Whether `name` is a parameter or an instruction.
    pub fn has_value(&self, name: &str) -> bool {
        matches!(self.find(name), Some(Definition::Parameter(_) | Definition::Instruction(_)))
    }

    /// Whether `name` is a block.
    pub fn has_block(&self, name: &str) -> bool {
        matches!(self.find(name), Some(Definition::Block))
    }

    /// The address space that the value `name` points into, if it is a pointer.
    pub fn address_space(&self, name: &str) -> Option<u32> {
        match self.find(name)? {
            Definition::Parameter(index) => self.function.parameters[index as usize].ty.address_space(),
            Definition::Instruction(offset) => {
                let start = self.function.body.as_ref()?.start + offset as usize;
                self.pointer_result(&mut Parser::at(self.module.source, start)).ok()?
            }
            Definition::Block => None,
        }
    }

    fn define(&mut self, name: Text<'m>, definition: Definition) {
        match small_number(&name) {
            Some(number) => {
                if number >= self.numbered.len() {
                    self.numbered.resize(number + 64, None);
                }
                self.numbered[number] = Some(definition);
            }
            None => {
                self.named.insert(name, definition);
            }
        }
    }

    fn find(&self, name: &str) -> Option<Definition> {
        match small_number(name) {
            Some(number) => *self.numbered.get(number)?,
            None => self.named.get(name).copied(),
        }
    }

    /// Reads as much of an instruction as shows the address space of its result.
    fn pointer_result(&self, parser: &mut Parser<'m>) -> Parsed<Option<u32>> {
        let opcode = parser.advance();
        // Flags, orderings and calling conventions look like attributes, and say nothing of the type.
        parser.attributes()?;
        let first = parser.ty()?;
        let ty = match opcode {
            "getelementptr" => parser.expect("','").and_then(|()| parser.ty())?,
            "addrspacecast" | "bitcast" | "inttoptr" | "select" | "atomicrmw" | "va_arg" => {
                parser.value()?;
                parser.advance();
                parser.ty()?
            }
            "alloca" => {
                while parser.eat(b',') && parser.token != Token::MetadataName {
                    if let Some(space) = parser.address_space()? {
                        return Ok(Some(space));
                    }
                    if parser.attribute()?.is_none() {
                        parser.ty().and_then(|_| parser.value())?;
                    }
                }
                Type::Pointer(0)
            }
            "extractvalue" => {
                parser.value()?;
                let mut part = Some(&first);
                while parser.eat(b',') && parser.token == Token::Number {
                    let index: usize = parser.number()?;
                    part = part.and_then(|whole| match self.module.resolve(whole)? {
                        Type::Array(_, element) => Some(&**element),
                        whole => whole.parts().get(index),
                    });
                }
                return Ok(part.and_then(Type::address_space));
            }
            _ => first,
        };
        Ok(ty.address_space())
    }
}
