//! Tinsel's rule compiler and its build-script API.
//!
//! The driver that is on its way hands later stages a `description::Description`, which also has
//! `call(&mut self, function: &Term, arguments: Vec<Term>, span) -> Fallible<Term>`, and a
//! `resolve::Resolved` with the `tables` and `id(RecordId) -> Option<Export>`.
#![allow(dead_code)]

mod ast;
mod description;
mod diagnostics;
mod fold;
mod scope;
mod term;
