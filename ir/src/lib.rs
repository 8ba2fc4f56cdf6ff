//! The reader of LLVM IR text, for `.ll` files and the IR embedded in MIR.
//!
//! [`Module::parse`] reads what stands outside functions. It skips function bodies and metadata nodes and
//! keeps their places, so that they cost nothing until something asks for them, on whichever thread.

mod attributes;
mod body;
mod data;
mod error;
mod float;
mod layout;
mod lexer;
mod literal;
mod metadata;
mod module;
mod parser;
mod top_level;
mod types;

pub use attributes::{Attribute, Attributes};
pub use body::BodyNames;
pub use data::{Data, Relocation};
pub use error::{Error, ErrorKind};
pub use float::FloatFormat;
pub use layout::{DataLayout, Layout, Placed};
pub use lexer::{Token, is_name_byte, unquote};
pub use literal::integer_words;
pub use metadata::{Attachments, Metadata};
pub use module::*;
pub use parser::{Parsed, Parser};
pub use types::Type;

/// A name or string without its quotes. It borrows from the text unless it has escapes.
pub type Text<'a> = std::borrow::Cow<'a, str>;

/// How deeply types and metadata may nest.
pub const MAX_NESTING: u32 = 128;
