//! The input of a compilation: a MIR file, or a module of LLVM IR.

use crate::machine::has_architecture;
use crate::{Error, Language, Options};
use tinsel_engine::ir::{DataLayout, Linkage, Module};
use tinsel_engine::mir::{Document, MirFile};
use tinsel_engine::tables::Tables;

/// A file whose functions are found, and not yet read.
pub(crate) struct Input<'a> {
    file: MirFile<'a>,
    is_ir: bool,
}

/// One function of it.
#[derive(Clone, Copy)]
pub(crate) enum Piece<'i> {
    Mir(&'i Document<'i>),
    /// The function at this position of the module.
    Ir(&'i Module<'i>, usize),
}

/// Whether `text` is MIR: its first line that is no comment starts a document, or one of its fields.
fn looks_like_mir(text: &str) -> bool {
    let mut lines =
        text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    lines.next().is_none_or(|line| {
        let key = line.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        line.starts_with(['#', '-']) || line.starts_with("...") || key.trim_start().starts_with(':')
    })
}

/// The text in the bytes of a file.
pub fn text_of(bytes: Vec<u8>) -> Result<String, Error> {
    if bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b") {
        return Err(Error::Bitcode);
    }
    Ok(String::from_utf8(bytes)?)
}

impl<'a> Input<'a> {
    pub fn split(text: &'a str, options: &Options) -> Result<Self, Error> {
        let is_alone = |&at: &usize| text.as_bytes().get(at + 1).is_some_and(|next| !b"\r\n".contains(next));
        if let Some(at) = memchr::memchr_iter(b'\r', text.as_bytes()).find(is_alone) {
            return Err(Error::CarriageReturn { line: text[..=at].lines().count() as u32 });
        }
        let is_ir =
            options.language.map_or_else(|| !looks_like_mir(text), |language| language == Language::Ir);
        let file = match is_ir {
            true => MirFile { module: Some(Module::parse(text)?), documents: Vec::new() },
            false => MirFile::split(text)?,
        };
        Ok(Input { file, is_ir })
    }

    pub fn is_ir(&self) -> bool {
        self.is_ir
    }

    pub fn module(&self) -> Option<&Module<'a>> {
        self.file.module.as_ref()
    }

    /// Makes it ready for the target of `tables`.
    pub fn prepare(&mut self, tables: &Tables) -> Result<(), Error> {
        let Some(module) = self.file.module.as_mut().filter(|_| self.is_ir) else {
            return Ok(self.file.assume_data_layout(tables)?);
        };
        let is_foreign = |triple: &&str| !triple.is_empty() && !has_architecture(tables, triple);
        if let Some(triple) = module.triple.as_deref().filter(is_foreign) {
            return Err(Error::ForeignIr {
                triple: triple.into(),
                architecture: tables.target.architectures.first().cloned().unwrap_or_default(),
            });
        } else if module.assembly.iter().any(|text| !text.trim().is_empty()) {
            return Err(Error::ModuleAssembly);
        }
        match DataLayout::parse(&tables.target.data_layout) {
            Ok(layout) if !tables.target.data_layout.is_empty() => Ok(module.impose_data_layout(layout)?),
            _ => Ok(()),
        }
    }

    /// The functions to compile, in their written order.
    pub fn pieces(&self) -> Vec<Piece<'_>> {
        let Some(module) = self.module().filter(|_| self.is_ir) else {
            return self.file.documents.iter().map(Piece::Mir).collect();
        };
        let functions = module.functions().iter().enumerate();
        let defined = functions
            .filter(|(_, it)| it.body.is_some() && it.symbol.linkage != Linkage::AvailableExternally);
        defined.map(|(index, _)| Piece::Ir(module, index)).collect()
    }

    /// Appends the document of a MIR file that holds the IR, if there is any.
    pub fn write_module(&self, options: &Options, out: &mut String) {
        let Some(module) = self.module().filter(|_| self.is_ir) else { return self.file.write_module(out) };
        out.push_str("--- |\n");
        if let (None, Some(triple)) = (&module.triple, &options.triple) {
            out.extend(["  target triple = \"", &triple.replace(['"', '\n', '\\'], "_"), "\"\n"]);
        }
        module.text().trim_start().lines().for_each(|line| out.extend(["  ", line, "\n"]));
        out.push_str("...\n");
    }
}

impl<'i> Piece<'i> {
    pub fn name(self) -> &'i str {
        match self {
            Piece::Mir(document) => document.name(),
            Piece::Ir(module, index) => &module.functions()[index].symbol.name,
        }
    }

    /// The size of its body in bytes, as a measure of the work in it.
    pub fn size(self) -> usize {
        match self {
            Piece::Mir(document) => document.size(),
            Piece::Ir(module, index) => module.functions()[index].body.as_ref().map_or(0, |body| body.len()),
        }
    }

    /// Appends a document that is marked `failedISel`.
    pub fn write_as_failed(self, out: &mut String) {
        match self {
            Piece::Mir(document) => document.write_as_failed(out),
            Piece::Ir(..) => {
                let name = self.name().replace('\'', "''");
                out.extend([
                    "---\nname:            '",
                    &name,
                    "'\nfailedISel:      true\nbody:             |\n  bb.0:\n...\n",
                ]);
            }
        }
    }
}
