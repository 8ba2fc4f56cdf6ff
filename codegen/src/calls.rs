//! The results of calls, kept so that the records of one family share what they have in common.

use crate::diagnostics::Span;
use crate::term::{Kind, Name, Term};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use tinsel_tables::Ty;

/// It may be used only once every name is defined, since a result holds the names that were not.
#[derive(Default)]
pub struct Calls(FxHashMap<u64, Call>);

struct Call {
    function: Term,
    arguments: Vec<Term>,
    result: Term,
}

/// What two arguments must share to give the same result, and the same places in messages.
#[derive(PartialEq, Hash)]
enum Likeness<'a> {
    Number(i64, Span),
    Bool(bool, Span),
    Type(Ty, Span),
    Record(u32, Span),
    Name(&'a Name, Span),
    Identity(usize),
}

fn likeness(term: &Term) -> Likeness<'_> {
    match term.kind() {
        Kind::Int(value) => Likeness::Number(*value, term.span()),
        Kind::Bool(value) => Likeness::Bool(*value, term.span()),
        Kind::Type(ty) => Likeness::Type(*ty, term.span()),
        Kind::Record(id) => Likeness::Record(id.0, term.span()),
        Kind::Name(name) => Likeness::Name(name, term.span()),
        _ => Likeness::Identity(term.identity()),
    }
}

impl Calls {
    pub fn key(function: &Term, arguments: &[Term]) -> u64 {
        let first = FxBuildHasher.hash_one(function.identity());
        arguments.iter().fold(first, |hash, argument| FxBuildHasher.hash_one((hash, likeness(argument))))
    }

    pub fn result(&self, key: u64, function: &Term, arguments: &[Term]) -> Option<Term> {
        let call = self.0.get(&key)?;
        let is_same = call.function.identity() == function.identity()
            && call.arguments.iter().map(likeness).eq(arguments.iter().map(likeness));
        is_same.then(|| call.result.clone())
    }

    pub fn keep(&mut self, key: u64, function: Term, arguments: Vec<Term>, result: Term) {
        self.0.insert(key, Call { function, arguments, result });
    }
}
