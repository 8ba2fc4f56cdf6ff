//! Makes assembly, a relocatable object or a linked code object of finished functions.
//!
//! Each function is encoded alone, by the thread that compiled it. What needs them all comes last: the resources that
//! calls add, the records for the runtime or the driver, and the file. Assembly and objects are written from the same
//! [`Contents`], so that an assembler makes the one of the other.

mod assembly;
mod branches;
mod code;
mod descriptor;
mod document;
mod drivers;
mod elf;
mod identity;
mod image;
mod link;
mod metadata;
mod preload;
mod report;
mod symbols;
mod usage;

pub use code::Encoders;

use crate::rules::Exports;
use code::{Code, Encoder};
use descriptor::{Facts, Header, Program};
use document::Value;
use identity::{Identity, System};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use std::sync::{Arc, OnceLock};
use symbols::{Datum, Symbols};
use tinsel_engine::tables::{DataId, Subtarget, Tables};
use tinsel_engine::{Context, EmitError, Emitter, FileType, Order, PassResult, Resources};

type Emitted<T> = Result<T, EmitError>;

fn refuse<T>(message: impl Into<String>) -> Emitted<T> {
    Err(EmitError { message: message.into(), place: None })
}

/// The functions of one file, as they come in.
pub struct Unit<'a, 't> {
    tables: &'a Tables,
    names: &'a Exports,
    order: Order<'a>,
    identity: Identity,
    /// By subtarget.
    encoders: Vec<Arc<Encoder<'t>>>,
    functions: Vec<OnceLock<Code>>,
}

/// A function with what surrounds it.
struct Entry<'c> {
    code: &'c Code,
    /// Its place in [`Symbols`].
    symbol: usize,
    section: &'c str,
    align: u64,
    /// HSA's descriptor, with its symbol.
    descriptor: Option<(usize, Header<'c>)>,
    /// What Mesa's kernels start with.
    header: Option<Header<'c>>,
    /// The addresses and values of the registers that a driver other than PAL sets.
    registers: Vec<u32>,
    resources: Resources,
}

/// All that a file holds.
struct Contents<'c> {
    identity: &'c Identity,
    facts: &'c Facts,
    symbols: Symbols<'c>,
    entries: Vec<Entry<'c>>,
    data: Vec<Datum<'c>>,
    /// The sections with a global that can be written.
    writable_sections: FxHashSet<&'c str>,
    /// For HSA and PAL.
    metadata: Option<Value<'c>>,
}

impl<'a, 't: 'a> Unit<'a, 't> {
    pub fn new(
        tables: &'t Tables,
        names: &'a Exports,
        known: &Encoders<'t>,
        order: Order<'a>,
    ) -> Emitted<Self> {
        let encoders = order.subtargets.iter().map(|chip| known.get(tables, names, chip));
        let encoders = encoders.collect::<Emitted<Vec<_>>>()?;
        let identity = Identity::new(tables, names, &order, &encoders[0].facts)?;
        let functions = order.choices.iter().map(|_| OnceLock::new()).collect();
        Ok(Unit { tables, names, order, identity, encoders, functions })
    }

    fn read<T: DeserializeOwned>(&self, data: DataId) -> Emitted<T> {
        read(self.tables, data, &self.order.subtargets[0])
    }
}

fn read<T: DeserializeOwned>(tables: &Tables, data: DataId, chip: &Subtarget) -> Emitted<T> {
    tables.read(data, chip).or_else(|error| refuse(error.to_string()))
}

impl Emitter for Unit<'_, '_> {
    fn add(&self, index: usize, cx: &mut Context<'_>) -> PassResult {
        let choice = self.order.choices[index];
        let code = self.encoders[choice].encode(cx, index, self.order.file_type)?;
        self.functions[index].get_or_init(|| code);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Emitted<(Vec<u8>, Vec<Resources>)> {
        let (module, system) = (self.order.module, self.identity.system);
        let added = || {
            self.functions
                .iter()
                .zip(self.order.choices)
                .filter_map(|(code, &choice)| Some((code.get()?, choice)))
        };
        let codes: Vec<&Code> = added().map(|it| it.0).collect();
        let mut symbols = Symbols::new(module, &codes)?;
        let data = symbols.define_data(self.names)?;
        let totals = usage::totals(&codes, &symbols, self.identity.assumes_stack());
        let mut programs = Vec::with_capacity(codes.len());
        for ((code, choice), usage) in added().zip(totals) {
            let program = Program::new(code, usage, &self.encoders[choice].facts, &self.identity, module);
            programs.push(program.map_err(|message| symbols.error_at(&code.name, message))?);
        }

        let mesa_fields: Vec<_> =
            if system == System::Mesa { self.read(self.names.MesaField)? } else { Vec::new() };
        let stages: Vec<drivers::Stage> =
            if system == System::Hsa { Vec::new() } else { self.read(self.names.ShaderStage)? };
        let mut entries = Vec::with_capacity(codes.len());
        for (symbol, program) in programs.iter().enumerate() {
            let (code, ir) = (program.code, program.ir.map(|it| &it.symbol));
            let asked = program.ir.and_then(|it| it.attributes.number("align")).unwrap_or(1);
            if asked > image::MAX_ALIGNMENT {
                return Err(symbols.error_at(&code.name, "it is too highly aligned"));
            }
            let mut entry = Entry {
                code,
                symbol,
                section: ir.and_then(|it| it.section.as_deref()).unwrap_or(image::TEXT),
                align: asked.max(if code.start.is_entry { descriptor::ENTRY_ALIGNMENT } else { 4 }),
                descriptor: None,
                header: None,
                registers: Vec::new(),
                resources: report::of(program),
            };
            match system {
                System::Hsa if program.is_kernel => {
                    entry.descriptor = Some((symbols.add_descriptor(symbol)?, program.descriptor()))
                }
                System::Mesa if program.is_kernel => entry.header = Some(program.mesa_header(&mesa_fields)),
                _ => {}
            }
            if matches!(system, System::Mesa | System::None) {
                entry.registers = drivers::registers(program, &stages);
            }
            entries.push(entry);
        }
        let hidden: Vec<_> =
            if system == System::Hsa { self.read(self.names.HiddenArgument)? } else { Vec::new() };
        let metadata = match system {
            System::Hsa => Some(metadata::of(&programs, &self.identity, module, &hidden)),
            System::Pal => Some(drivers::pal_metadata(&programs, &stages, module)?),
            System::Mesa | System::None => None,
        };
        let writable_sections = data.iter().filter(|it| it.is_writable).map(|it| it.section).collect();
        let contents = Contents {
            writable_sections,
            identity: &self.identity,
            facts: &self.encoders[0].facts,
            symbols,
            entries,
            data,
            metadata,
        };
        let file = match self.order.file_type {
            FileType::Object => elf::relocatable(&contents),
            FileType::CodeObject => link::linked(&contents),
            _ => Ok(assembly::of(&contents).into_bytes()),
        }?;
        Ok((file, contents.entries.into_iter().map(|it| it.resources).collect()))
    }
}
