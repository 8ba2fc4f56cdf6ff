//! A description as it was written.

use crate::diagnostics::Span;
use crate::term::{Name, Term};
use std::sync::Arc;
use tinsel_tables::{BinaryOp, HookSignature};

/// An identifier and its place.
#[derive(Clone)]
pub struct Word {
    pub name: Name,
    pub span: Span,
}

pub type Expr = Arc<Node>;

pub struct Node {
    pub form: Form,
    pub span: Span,
}

pub enum Form {
    /// A number, a string, a `bool`, `?`, `_`, `[]` or `$x`.
    Literal(Term),
    Name(Name),
    List(Vec<Expr>),
    Comprehension {
        element: Expr,
        binder: Binder,
        list: Expr,
        filter: Option<Expr>,
    },
    Paste(Vec<Expr>),
    /// `C<1>`.
    Instance(Parent),
    Vector(Expr, Expr),
    Prefix(Prefix, Expr),
    Infix(Infix, Expr, Expr),
    Field(Expr, Word),
    Result(Expr, usize),
    Index(Expr, Expr),
    Call(Expr, Vec<Expr>),
    If(Expr, Expr, Option<Expr>),
    Block(Vec<Step>, Option<Expr>),
    /// `(head operands)`. Without operands it may also be a value in brackets.
    Round(Expr, Vec<Argument>),
}

#[derive(Clone, Copy)]
pub enum Prefix {
    Not,
    Negate,
    Once,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Infix {
    Binary(BinaryOp),
    And,
    Or,
    In,
    Range { inclusive: bool },
    Qualify,
    Paste,
}

/// A statement in a block.
pub enum Step {
    Let(Binder, Expr),
    Assign(Expr, Expr),
    Do(Expr),
}

/// What `let`, `foreach` and `for` name.
pub enum Binder {
    One(Name),
    Each(Vec<Binder>, Span),
}

pub struct Argument {
    pub name: Option<Word>,
    pub value: Expr,
}

/// A class, a `def` or a multiclass, with arguments.
pub struct Parent {
    pub name: Word,
    pub arguments: Vec<Argument>,
}

pub enum FieldType {
    Bool,
    Int,
    String,
    Type,
    Code,
    List(Arc<FieldType>),
    Record(Word),
}

/// A parameter, the declaration of a field, or without a type the setting of one.
pub struct Field {
    pub ty: Option<Arc<FieldType>>,
    pub name: Word,
    pub value: Option<Expr>,
}

/// What follows the name in `class`, `def` and `defm`.
pub struct Template {
    pub parameters: Vec<Arc<Field>>,
    pub parents: Vec<Parent>,
    pub guard: Option<Expr>,
    pub fields: Vec<Arc<Field>>,
}

pub struct Multiclass {
    pub parameters: Vec<Arc<Field>>,
    pub body: Vec<Statement>,
}

pub struct Function {
    pub name: Word,
    pub parameters: Vec<Name>,
    pub body: Expr,
}

pub struct Rule {
    pub keyword: Word,
    pub strategy: Option<Expr>,
    pub name: Option<Expr>,
    pub pattern: Expr,
    pub condition: Option<Expr>,
    pub result: Option<Expr>,
}

/// An arm of `legalize`, `banks` or `pattern`.
pub struct Arm {
    pub uniform: bool,
    pub patterns: Vec<Expr>,
    pub conditions: Vec<Expr>,
    pub action: Expr,
    pub argument: Option<Expr>,
}

pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

pub enum StatementKind {
    Include(Name),
    Class(Word, Arc<Template>),
    Def(Option<Expr>, Arc<Template>),
    Multiclass(Word, Multiclass),
    Defm(Option<Expr>, Template),
    Let(Vec<Arc<Field>>, Vec<Statement>),
    Foreach(Binder, Expr, Vec<Statement>),
    If(Expr, Vec<Statement>, Vec<Statement>),
    Const(Binder, Expr),
    Function(Arc<Function>),
    Hook(Word, HookSignature),
    Export(Vec<Expr>),
    Rule(Rule),
    /// `legalize` or `banks`, with opcodes and arms.
    Arms(Word, Vec<Expr>, Vec<Statement>),
    Pattern(Expr, Vec<Word>, Vec<Statement>),
    Arm(Arm),
}
