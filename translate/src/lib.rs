//! Translates the functions of LLVM IR text into generic MIR. It names no target.
//!
//! A body is read once, and each instruction is built as soon as it is read, so there is no IR in between.
//! What a target decides comes from its rules (`rules/generic/ir.tin`) and from its [`Abi`].

mod abi;
mod build;
mod read;
mod rules;

pub use abi::*;
pub use build::Builder;

use tinsel_ir::{ErrorKind, Module, Parsed};
use tinsel_mir::{Function, Position, Properties};
use tinsel_tables::{Subtarget, Tables};

/// A module whose functions can be translated, on any threads.
pub struct Unit<'m> {
    module: &'m Module<'m>,
    /// The line on which each function starts.
    lines: Vec<u32>,
}

impl<'m> Unit<'m> {
    /// Finds the lines of the functions.
    pub fn new(module: &'m Module<'m>) -> Self {
        let (mut offset, mut line) = (0, module.place_of(0).0);
        let lines = module.functions().iter().map(|function| {
            line += newlines(&module.text()[offset..function.symbol.offset]);
            offset = function.symbol.offset;
            line
        });
        Unit { module, lines: lines.collect() }
    }

    /// Translates the function at `index` of [`Module::functions`], which has a body, into `function`.
    ///
    /// This checks the syntax, the names and their types. [`tinsel_mir::verify`] checks the rest.
    pub fn translate(
        &self,
        index: usize,
        (tables, subtarget): (&Tables, &Subtarget),
        abi: &mut dyn Abi,
        function: &mut Function,
    ) -> Parsed<()> {
        let symbol = &self.module.functions()[index].symbol;
        let rules = subtarget.derived(|| rules::Rules::read(tables, subtarget));
        let rules =
            rules.map_err(|why| self.module.parser_at(0).error_at(symbol.offset, ErrorKind::Refused(why)))?;
        function.clear();
        function.info.name = symbol.name.to_string();
        function.info.position = Position { line: self.lines[index], column: 1 };
        function.info.properties = Properties::TRACKS_LIVENESS;
        let mut builder = Builder::new(tables, &rules, function);
        read::function(self, index, &mut builder, abi)?;
        builder.finish();
        Ok(())
    }
}

fn newlines(text: &str) -> u32 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32
}
