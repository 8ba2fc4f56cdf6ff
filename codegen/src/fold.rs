//! Operators and built-in functions on values that are known.

use tinsel_tables::{Builtin, InstFlags, Predicate};

pub fn builtin_named(name: &str) -> Option<Builtin> {
    Builtin::all().find(|builtin| builtin.declaration().name == name)
}

/// The predicate that rules spell `name`. An `f` in front picks the float one.
pub fn predicate_named(name: &str) -> Option<Predicate> {
    Predicate::integer(name).or_else(|| Predicate::float(name.strip_prefix('f').unwrap_or(name)))
}

/// The words that mean something without a definition.
pub fn reserved_words<'a>() -> impl Iterator<Item = &'a str> {
    let predicates = (0..=u8::MAX).filter_map(|number| Predicate(number).name());
    let others = ["chip", "const", "inherit", "scalar", "pointer", "vector", "legal", "lower"];
    predicates.chain(InstFlags::WORDS).chain(others).map(|word| word as &str)
}

pub fn is_reserved(name: &str) -> bool {
    reserved_words().any(|word| word == name)
}
