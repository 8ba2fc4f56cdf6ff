//! The words of the language itself.

use crate::parse::VALUE_KINDS;
use tinsel_tables::semantics::Primitive;
use tinsel_tables::{Builtin, Reshape, ValueKind};

/// The words that the grammar reads.
#[rustfmt::skip]
pub const KEYWORDS: &[&str] = &[
    "banks", "class", "combine", "const", "def", "defm", "divergent", "else", "export", "extern", "false", "fn",
    "for", "foreach", "if", "in", "include", "legalize", "let", "lower", "multiclass", "once", "pattern", "select",
    "true", "uniform",
];

/// The types of fields and of hooks.
pub const TYPES: &[&str] = &["bool", "code", "int", "list", "string", "type", "Inst", "Reg"];

/// The words that mean something without a definition: actions, predicates, flags and kinds of type.
pub fn reserved_words() -> impl Iterator<Item = &'static str> {
    let actions = Reshape::ALL.iter().map(|(_, name, _)| *name);
    crate::fold::reserved_words().chain(actions).chain(["refuse", "NAME"])
}

/// A function that needs no definition.
#[derive(Debug)]
pub struct Function {
    /// What rules call it.
    pub name: &'static str,
    /// How it is called, or where.
    pub summary: String,
}

/// The built-in functions, then the primitives of semantics. A name may be among both.
pub fn functions() -> impl Iterator<Item = Function> {
    let spelled = |kind: &ValueKind| VALUE_KINDS.iter().find(|it| it.1 == *kind).map_or("?", |it| it.0);
    let declared = Builtin::all().map(move |builtin| {
        let it = builtin.declaration();
        let parameters: Vec<_> = it.parameters.iter().map(spelled).collect();
        let summary = format!("fn {}({}) -> {}", it.name, parameters.join(", "), spelled(&it.result));
        Function { name: it.name, summary }
    });
    let special = crate::description::SPECIAL_FUNCTIONS
        .map(|name| Function { name, summary: format!("fn {name}(...)") });
    let primitives = Primitive::ALL.iter().map(|it| Function {
        name: it.name(),
        summary: format!("fn {}(...) // a primitive of semantics", it.name()),
    });
    declared.chain(special).chain(primitives)
}
