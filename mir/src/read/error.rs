//! What can be wrong with MIR text.

use crate::Position;
use tinsel_tables::Ty;

/// A mistake in MIR text. It prints as `LINE:COLUMN: message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}:{}: {}", .0.0.line, .0.0.column, .0.1)]
pub struct ReadError(Box<(Position, ReadErrorKind)>);

impl ReadError {
    #[cold]
    pub(super) fn new(position: Position, kind: ReadErrorKind) -> ReadError {
        ReadError(Box::new((position, kind)))
    }

    /// Where it is.
    pub fn position(&self) -> Position {
        self.0.0
    }

    /// Whether the text may be right, and only names something that the description lacks.
    pub fn is_beyond_description(&self) -> bool {
        let described = [
            "instruction",
            "register name",
            "register class or bank",
            "subregister index",
            "target flag",
            "memory flag",
        ];
        matches!(self.kind(), ReadErrorKind::Unknown { what, .. } if described.contains(what))
    }

    /// What it is.
    pub fn kind(&self) -> &ReadErrorKind {
        &self.0.1
    }
}

impl From<tinsel_ir::Error> for ReadError {
    fn from(tinsel_ir::Error { line, column, kind }: tinsel_ir::Error) -> ReadError {
        ReadError::new(Position { line, column }, ReadErrorKind::Ir(kind))
    }
}

/// The kinds of mistake.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ReadErrorKind {
    #[error("{0}")]
    Ir(tinsel_ir::ErrorKind),
    #[error("{0}")]
    Yaml(String),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("missing required key '{0}'")]
    MissingKey(&'static str),
    #[error("unknown {what} '{name}'{}", suggestion.as_ref().map_or(String::new(), |name| format!("; did you mean '{name}'?")))]
    Unknown { what: &'static str, name: String, suggestion: Option<String> },
    #[error("use of undefined {what} '{name}'")]
    Undefined { what: &'static str, name: String },
    #[error("redefinition of {what} '{name}'")]
    Redefined { what: &'static str, name: String },
    #[error("function '{0}' is not defined in the embedded IR")]
    NoIrFunction(String),
    #[error("this number is out of range")]
    OutOfRange,
    #[error(
        "a type has 1 to {} bits, 2 to {} lanes if it is a vector, and an address space up to {}",
        Ty::MAX_BITS,
        Ty::MAX_LANES,
        Ty::MAX_ADDRESS_SPACE
    )]
    TypeOutOfRange,
    #[error("this register has no class, so it needs a type")]
    MissingType,
    #[error("this register already has the type {0}")]
    ConflictingType(Ty),
    #[error("this register is already in '{0}'")]
    ConflictingClass(String),
    #[error("incorrect register class for field '{key}', which takes {classes}")]
    WrongClass { key: String, classes: String },
    #[error("this constant is not exact in its type")]
    InexactFloat,
    #[error("an alignment must be a power of two, and divide the offset")]
    BadAlignment,
    #[error("{0}")]
    Limit(&'static str),
}

impl ReadErrorKind {
    /// An unknown name, with the nearest of the `known` ones if it is near.
    #[cold]
    pub(super) fn unknown<'a>(
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let suggestion = tinsel_tables::nearest(name, known);
        ReadErrorKind::Unknown { what, name: name.to_owned(), suggestion }
    }
}
