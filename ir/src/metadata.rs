//! Metadata. Nodes are read each time that they are asked for.

use crate::lexer::Token;
use crate::parser::{Parsed, Parser, Source};
use crate::{ErrorKind, FloatFormat, MAX_NESTING, Module, Text, Type};

/// A metadata value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Metadata<'a> {
    /// `!7`: see [`Module::node`].
    Node(u32),
    /// `!{...}`.
    Tuple(Vec<Metadata<'a>>),
    /// `!"text"`.
    String(Text<'a>),
    /// An integer of at most 64 bits.
    Int {
        /// Its value, sign-extended.
        value: i64,
        /// The size of its type.
        bits: u32,
    },
    /// Anything else, as it was written: `null`, another constant, or debug information.
    Other(&'a str),
}

/// The metadata attached to a function or a global.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachments<'a>(pub Vec<(&'a str, Metadata<'a>)>);

impl<'a> Attachments<'a> {
    /// What is attached as `!kind`.
    pub fn get(&self, kind: &str) -> Option<&Metadata<'a>> {
        self.0.iter().find(|(known, _)| *known == kind).map(|(_, metadata)| metadata)
    }
}

impl<'a> Metadata<'a> {
    /// The metadata that `text` starts with, such as the `!7` after a memory operand's `!range`.
    pub fn at_start_of(text: &'a str) -> Option<Metadata<'a>> {
        Parser::at(Source { text, first_line: 1 }, 0).metadata(0).ok()
    }

    /// The value, if this is an integer.
    pub fn integer(&self) -> Option<i64> {
        let Metadata::Int { value, .. } = self else { return None };
        Some(*value)
    }
}

impl<'a> Module<'a> {
    /// Whether the module defines `!id`.
    pub fn has_node(&self, id: u32) -> bool {
        self.nodes.contains_key(&id)
    }

    /// What `!id` is defined as, unless it is undefined or malformed.
    pub fn node(&self, id: u32) -> Option<Metadata<'a>> {
        Parser::at(self.source, *self.nodes.get(&id)?).metadata(0).ok()
    }

    /// The elements of a tuple, or of the node that `metadata` names.
    pub fn tuple(&self, metadata: &Metadata<'a>) -> Option<Vec<Metadata<'a>>> {
        let node = if let Metadata::Node(id) = metadata { self.node(*id)? } else { metadata.clone() };
        let Metadata::Tuple(elements) = node else { return None };
        Some(elements)
    }

    /// The values in a tuple of integers, such as `!range` and `!reqd_work_group_size` take.
    pub fn integers(&self, metadata: &Metadata<'a>) -> Option<Vec<i64>> {
        self.tuple(metadata)?.iter().map(Metadata::integer).collect()
    }

    /// The value in a tuple of one `float`, such as `!fpmath` takes.
    pub fn float_in(&self, metadata: &Metadata<'a>) -> Option<f32> {
        let [Metadata::Other(text)] = self.tuple(metadata)?[..] else { return None };
        let mut parser = Parser::at(Source { text: text.strip_prefix("float")?, first_line: 1 }, 0);
        parser.float(FloatFormat::Single).ok().map(|bits| f32::from_bits(bits as u32))
    }

    /// The elements of `!name = !{...}`.
    pub fn named_metadata(&self, name: &str) -> &[Metadata<'a>] {
        self.named_metadata.get(name).map_or(&[], Vec::as_slice)
    }

    /// The value of a module flag, such as `amdhsa_code_object_version`.
    pub fn flag(&self, name: &str) -> Option<Metadata<'a>> {
        self.named_metadata("llvm.module.flags").iter().find_map(|flag| match self.tuple(flag)?.as_slice() {
            [_, Metadata::String(key), value] if key == name => Some(value.clone()),
            _ => None,
        })
    }
}

impl<'a> Parser<'a> {
    /// Takes metadata that stands within `depth` tuples.
    pub fn metadata(&mut self, depth: u32) -> Parsed<Metadata<'a>> {
        if depth > MAX_NESTING {
            return self.fail(ErrorKind::TooDeep);
        }
        let start = self.offset();
        if self.token == Token::Node {
            return Ok(Metadata::Node(self.number_after(1)?));
        }
        if self.eat(b'!') {
            if self.token == Token::String {
                return Ok(Metadata::String(self.string()?));
            }
            self.expect("'{'")?;
            return Ok(Metadata::Tuple(self.list("'}'", |parser| parser.metadata(depth + 1))?));
        }
        if self.token == Token::MetadataName {
            self.advance();
            self.bracketed()?;
        } else if !self.eat_word("null") {
            let ty = self.ty()?;
            let number = match self.value()? {
                "true" => Some(1),
                "false" => Some(0),
                text => text.parse::<i128>().ok(),
            };
            if let (Type::Int(bits @ ..=64), Some(number)) = (ty, number) {
                return Ok(Metadata::Int { value: (number as i64) << (64 - bits) >> (64 - bits), bits });
            }
        }
        Ok(Metadata::Other(self.text_since(start)))
    }

    /// Takes `!kind !node`, if it is there.
    pub fn attachment(&mut self, attachments: &mut Attachments<'a>) -> Parsed<bool> {
        let is_there = self.token == Token::MetadataName && self.peek() != Token::Mark(b'=');
        if is_there {
            attachments.0.push((&self.advance()[1..], self.metadata(0)?));
        }
        Ok(is_there)
    }
}
