//! What can be wrong with IR text.

use crate::MAX_NESTING;

/// A mistake in IR text, with its place in the file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {kind}")]
#[allow(missing_docs)]
pub struct Error {
    pub line: u32,
    pub column: u32,
    pub kind: ErrorKind,
}

/// The kinds of mistake.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ErrorKind {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("this '{0}' is never closed")]
    Unclosed(char),
    #[error("this number is out of range")]
    OutOfRange,
    #[error("an alignment must be a power of two")]
    BadAlignment,
    #[error("'{0}' is defined twice")]
    Redefined(String),
    #[error("'{0}' is not defined")]
    Undefined(String),
    #[error("this nests more than {MAX_NESTING} levels deep, or contains itself")]
    TooDeep,
    #[error("the type of '@{0}' has no size, or one too large for 64 bits")]
    Unsized(String),
    #[error("'{0}' is not a valid part of a data layout")]
    BadLayout(String),
    #[error("this float is not exact in its type")]
    InexactFloat,
    /// The text is well formed, and cannot be compiled.
    #[error("{0}")]
    Refused(String),
}
