//! Types.

use crate::lexer::Token;
use crate::parser::{Parsed, Parser, Source};
use crate::{ErrorKind, FloatFormat, MAX_NESTING, Text};

/// A type. It is a plain tree, so threads can read types without sharing a table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type<'a> {
    /// `void`.
    Void,
    /// An integer of so many bits.
    Int(u32),
    /// `half`.
    Half,
    /// `bfloat`.
    BFloat,
    /// `float`.
    Float,
    /// `double`.
    Double,
    /// `x86_fp80`, `fp128` or `ppc_fp128`, with its bits.
    WideFloat(u32),
    /// A pointer into this address space.
    Pointer(u32),
    /// So many lanes of a type.
    Vector(u32, Box<Type<'a>>),
    /// So many elements of a type.
    Array(u64, Box<Type<'a>>),
    /// A structure.
    Struct {
        /// Its fields.
        fields: Vec<Type<'a>>,
        /// Whether it has no padding.
        packed: bool,
    },
    /// `%name`: see [`Module::named_type`](crate::Module::named_type).
    Named(Text<'a>),
    /// A type without a size, as it was written: a label, token, function, scalable vector and the like.
    Other(&'a str),
}

impl<'a> Type<'a> {
    /// The type that `text` starts with.
    pub fn at_start_of(text: &'a str) -> Option<Type<'a>> {
        Parser::at(Source { text, first_line: 1 }, 0).ty().ok()
    }

    /// The address space of a pointer, or of a vector's pointers.
    pub fn address_space(&self) -> Option<u32> {
        match self {
            Type::Pointer(space) => Some(*space),
            Type::Vector(_, lane) => lane.address_space(),
            _ => None,
        }
    }

    /// Its format, if it is a float that targets compute with.
    pub fn float_format(&self) -> Option<FloatFormat> {
        Some(match self {
            Type::Half => FloatFormat::Half,
            Type::BFloat => FloatFormat::BFloat,
            Type::Float => FloatFormat::Single,
            Type::Double => FloatFormat::Double,
            _ => return None,
        })
    }

    /// The types that this one is directly made of.
    pub(crate) fn parts(&self) -> &[Type<'a>] {
        match self {
            Type::Vector(_, part) | Type::Array(_, part) => std::slice::from_ref(part),
            Type::Struct { fields, .. } => fields,
            _ => &[],
        }
    }
}

fn keyword_type(word: &str) -> Option<Type<'_>> {
    Some(match word {
        "void" => Type::Void,
        "half" => Type::Half,
        "bfloat" => Type::BFloat,
        "float" => Type::Float,
        "double" => Type::Double,
        "x86_fp80" => Type::WideFloat(80),
        "fp128" | "ppc_fp128" => Type::WideFloat(128),
        "ptr" => Type::Pointer(0),
        "label" | "token" | "metadata" | "opaque" | "x86_amx" | "target" => Type::Other(word),
        _ => return None,
    })
}

fn is_integer_type(word: &str) -> bool {
    matches!(word.as_bytes(), [b'i', b'0'..=b'9', ..])
}

impl<'a> Parser<'a> {
    /// Whether a type may start at the current token.
    pub fn is_at_type(&self) -> bool {
        matches!(self.token, Token::Local | Token::Mark(b'[' | b'{' | b'<'))
            || is_integer_type(self.word())
            || keyword_type(self.word()).is_some()
    }

    /// Takes a type.
    pub fn ty(&mut self) -> Parsed<Type<'a>> {
        self.nested_type(0)
    }

    /// Takes a type, but no list of parameters after it.
    pub fn result_type(&mut self) -> Parsed<Type<'a>> {
        let mut ty = self.bare_type(0)?;
        while self.is(b'*') || self.word() == "addrspace" {
            ty = self.old_pointer()?;
        }
        Ok(ty)
    }

    /// Typed pointers are old syntax, which LLVM still reads as `ptr`.
    fn old_pointer(&mut self) -> Parsed<Type<'a>> {
        let space = self.address_space()?.unwrap_or(0);
        self.expect("'*'").map(|()| Type::Pointer(space))
    }

    fn nested_type(&mut self, depth: u32) -> Parsed<Type<'a>> {
        if depth > MAX_NESTING {
            return self.fail(ErrorKind::TooDeep);
        }
        let start = self.offset();
        let mut ty = self.bare_type(depth)?;
        loop {
            if self.is(b'(') {
                self.bracketed()?;
                ty = Type::Other(self.text_since(start));
            } else if self.is(b'*') || self.word() == "addrspace" {
                ty = self.old_pointer()?;
            } else {
                return Ok(ty);
            }
        }
    }

    fn bare_type(&mut self, depth: u32) -> Parsed<Type<'a>> {
        let start = self.offset();
        let fields = |parser: &mut Self| parser.list("'}'", |parser| parser.nested_type(depth + 1));
        let element = |parser: &mut Self, closer| {
            if !parser.eat_word("x") {
                return parser.expected("'x'");
            }
            let element = parser.nested_type(depth + 1)?;
            parser.expect(closer).map(|()| Box::new(element))
        };
        if is_integer_type(self.word()) {
            match self.number_after(1)? {
                bits @ 1..=0x80_0000 => Ok(Type::Int(bits)),
                _ => Err(self.source.error(start, ErrorKind::OutOfRange)),
            }
        } else if let Some(ty) = keyword_type(self.word()) {
            Ok(match self.advance() {
                "ptr" => Type::Pointer(self.address_space()?.unwrap_or(0)),
                _ => ty,
            })
        } else if self.token == Token::Local {
            Ok(Type::Named(self.name()))
        } else if self.eat(b'[') {
            Ok(Type::Array(self.number()?, element(self, "']'")?))
        } else if self.eat(b'{') {
            Ok(Type::Struct { fields: fields(self)?, packed: false })
        } else if !self.eat(b'<') {
            self.expected("a type")
        } else if self.eat(b'{') {
            let fields = fields(self)?;
            self.expect("'>'").map(|()| Type::Struct { fields, packed: true })
        } else {
            let is_scalable = self.eat_word("vscale") && self.eat_word("x");
            let vector = Type::Vector(self.number()?, element(self, "'>'")?);
            Ok(if is_scalable { Type::Other(self.text_since(start)) } else { vector })
        }
    }
}
