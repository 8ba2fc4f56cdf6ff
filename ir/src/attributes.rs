//! The attributes of functions, parameters and globals.

use crate::Text;
use crate::lexer::Token;
use crate::parser::{Parsed, Parser};
use std::sync::Arc;

/// One attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute<'a> {
    /// Its keyword, or its first string.
    pub key: Text<'a>,
    /// Its argument as it was written, without brackets, or its second string. Empty if it has none.
    pub value: Text<'a>,
    /// Whether it is written as strings, as in `"target-cpu"="gfx1100"`.
    pub is_string: bool,
}

/// A list of attributes. Functions that name the same group share one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes<'a>(Arc<[Attribute<'a>]>);

impl<'a> From<Vec<Attribute<'a>>> for Attributes<'a> {
    fn from(list: Vec<Attribute<'a>>) -> Self {
        if list.is_empty() { Attributes::default() } else { Attributes(list.into()) }
    }
}

impl<'a> Attributes<'a> {
    /// All of them.
    pub fn list(&self) -> &[Attribute<'a>] {
        &self.0
    }

    /// Whether `key` is there, as a keyword such as `inreg` or as a string.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The value for `key`: `4` for `align 4`, `argmem: read` for `memory(argmem: read)`, `b` for `"a"="b"`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|attribute| attribute.key == key).map(|attribute| attribute.value.as_ref())
    }

    /// The value for `key`, if it is a number.
    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }
}

impl<'a> Parser<'a> {
    /// Takes an attribute, if the current token can start one.
    pub fn attribute(&mut self) -> Parsed<Option<Attribute<'a>>> {
        if self.token == Token::String {
            let key = self.string()?;
            let value = if self.eat(b'=') { self.string()? } else { "".into() };
            return Ok(Some(Attribute { key, value, is_string: true }));
        }
        if self.token != Token::Word || self.is_at_type() {
            return Ok(None);
        }
        let key = self.advance();
        let value = if self.is(b'(') {
            self.bracketed()?
        } else if self.eat(b'=') || key == "align" {
            let digits = self.text();
            self.alignment().map(|_| digits)?
        } else {
            ""
        };
        Ok(Some(Attribute { key: key.into(), value: value.into(), is_string: false }))
    }

    /// Takes attributes up to a type, or to anything else that is none.
    pub fn attributes(&mut self) -> Parsed<Attributes<'a>> {
        let list: Parsed<Vec<_>> = std::iter::from_fn(|| self.attribute().transpose()).collect();
        Ok(list?.into())
    }
}
