//! Tinsel's rule compiler and its build-script API.
#![allow(dead_code)]

mod ast;
mod description;
mod diagnostics;
mod evaluate;
mod expand;
mod files;
mod fold;
mod instantiate;
mod load;
mod parse;
mod scan;
mod scope;
mod syntax;
mod term;

/// "1 operand", "2 operands".
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
