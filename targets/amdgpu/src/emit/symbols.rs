//! The symbols of a file, and the data behind those that are no functions.

use super::code::Code;
use super::{Emitted, image};
use crate::rules::Exports;
use object::elf;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use tinsel_engine::EmitError;
use tinsel_engine::ir::{self, Linkage, Module, Visibility};

#[derive(Clone)]
pub struct Symbol<'c> {
    /// Its name in IR.
    pub name: Cow<'c, str>,
    /// ELF's `STT_`, `STB_` and `STV_` numbers.
    pub kind: u8,
    pub binding: u8,
    pub visibility: u8,
    pub is_defined: bool,
    /// The symbol that it is another name for.
    pub alias_of: Option<usize>,
}

impl Symbol<'_> {
    /// Its name in an object. IR marks with a first byte of 1 those that no system's prefix goes before.
    pub fn written(&self) -> &str {
        self.name.trim_start_matches('\x01')
    }
}

/// A global variable or constant.
pub struct Datum<'c> {
    pub symbol: usize,
    pub section: &'c str,
    pub is_writable: bool,
    pub size: u64,
    pub align: u64,
    pub data: ir::Data<'c>,
}

/// The functions come first, in their order.
pub struct Symbols<'c> {
    pub module: Option<&'c Module<'c>>,
    pub all: Vec<Symbol<'c>>,
    by_name: FxHashMap<Cow<'c, str>, usize>,
    functions: usize,
}

pub fn descriptor_name(kernel: &str) -> String {
    format!("{kernel}.kd")
}

impl<'c> Symbols<'c> {
    /// Those of the functions, and of all that they name.
    pub fn new(module: Option<&'c Module<'c>>, codes: &[&'c Code]) -> Emitted<Symbols<'c>> {
        let mut symbols =
            Symbols { module, all: Vec::new(), by_name: FxHashMap::default(), functions: codes.len() };
        for code in codes {
            if symbols.by_name.contains_key(&*code.name) {
                return Err(symbols.error_at(&code.name, "it is defined twice"));
            }
            symbols.define(&code.name, elf::STT_FUNC);
        }
        codes
            .iter()
            .flat_map(|code| &code.references)
            .for_each(|it| _ = symbols.mention(Cow::Borrowed(&it.symbol)));
        Ok(symbols)
    }

    /// The error that `why` is for the symbol `name`.
    pub fn error_at(&self, name: &str, why: impl std::fmt::Display) -> EmitError {
        let place = self.module.and_then(|module| Some(module.place_of(module.symbol(name)?.offset)));
        EmitError { message: format!("cannot emit `@{name}`: {why}"), place }
    }

    fn mention(&mut self, name: Cow<'c, str>) -> usize {
        if let Some(&known) = self.by_name.get(&name) {
            return known;
        }
        let stated = self.module.and_then(|module| module.symbol(&name));
        let (linkage, visibility) = stated.map_or(Default::default(), |it| (it.linkage, it.visibility));
        let binding = match linkage {
            Linkage::External | Linkage::Appending | Linkage::AvailableExternally => elf::STB_GLOBAL,
            Linkage::Private | Linkage::Internal => elf::STB_LOCAL,
            _ => elf::STB_WEAK,
        };
        let visibility = match visibility {
            Visibility::Default => elf::STV_DEFAULT,
            Visibility::Hidden => elf::STV_HIDDEN,
            Visibility::Protected => elf::STV_PROTECTED,
        };
        self.by_name.insert(name.clone(), self.all.len());
        self.all.push(Symbol {
            name,
            kind: elf::STT_NOTYPE,
            binding,
            visibility,
            is_defined: false,
            alias_of: None,
        });
        self.all.len() - 1
    }

    fn define(&mut self, name: &'c str, kind: u8) -> usize {
        let index = self.mention(name.into());
        (self.all[index].kind, self.all[index].is_defined) = (kind, true);
        index
    }

    /// The place of a symbol that code or data names.
    pub fn index(&self, name: &str) -> usize {
        self.by_name[name]
    }

    /// The function of this file that `name` stands for.
    pub fn function(&self, name: &str) -> Option<usize> {
        let index = *self.by_name.get(name)?;
        Some(self.all[index].alias_of.unwrap_or(index)).filter(|&index| index < self.functions)
    }

    /// Whether code or data names a function of another file.
    pub fn has_foreign_functions(&self) -> bool {
        self.all
            .iter()
            .any(|it| !it.is_defined && self.module.is_some_and(|module| module.function(&it.name).is_some()))
    }

    /// The symbol for the descriptor of `kernel`. Nothing may take the place of the code that it points to.
    pub fn add_descriptor(&mut self, kernel: usize) -> Emitted<usize> {
        let (code, name) = (self.all[kernel].clone(), descriptor_name(&self.all[kernel].name));
        let index = self.mention(name.clone().into());
        if self.all[index].is_defined {
            return Err(
                self.error_at(&name, format_args!("the descriptor of `@{}` has the same name", code.name))
            );
        }
        self.all[index] = Symbol { name: name.into(), kind: elf::STT_OBJECT, ..code };
        if code.visibility == elf::STV_DEFAULT {
            self.all[kernel].visibility = elf::STV_PROTECTED;
        }
        Ok(index)
    }

    /// Adds the module's globals and aliases.
    pub fn define_data(&mut self, names: &Exports) -> Emitted<Vec<Datum<'c>>> {
        let Some(module) = self.module else { return Ok(Vec::new()) };
        if module.assembly.iter().any(|text| !text.trim().is_empty()) {
            return super::refuse(
                "the module has inline assembly, and there is no assembler for it: assemble and link that apart",
            );
        }
        let mut all = Vec::new();
        for global in module.globals().iter().filter(|it| it.initializer.is_some()) {
            let symbol = &global.symbol;
            // Variables in LDS have become addresses.
            let is_elsewhere = [names.LOCAL, names.REGION].contains(&symbol.address_space.into());
            if ["llvm.global_ctors", "llvm.global_dtors"].contains(&&*symbol.name) && global.size > 0 {
                return Err(self.error_at(&symbol.name, "nothing would run these: call them from a kernel"));
            } else if is_elsewhere
                || symbol.name.starts_with("llvm.")
                || symbol.section.as_deref() == Some("llvm.metadata")
                || symbol.linkage == Linkage::AvailableExternally
            {
                continue;
            } else if symbol.thread_local {
                return Err(self.error_at(&symbol.name, "a GPU has no thread-local storage"));
            } else if global.size > image::MAX_BYTES || global.align > image::MAX_ALIGNMENT {
                return Err(self.error_at(&symbol.name, "it is too large, or too highly aligned"));
            }
            let data = module.initializer(global).map_err(|error| self.error_at(&symbol.name, error))?;
            if data.relocations.iter().any(|it| !matches!(it.bytes, 4 | 8)) {
                return Err(self.error_at(&symbol.name, "it holds an address in neither 32 nor 64 bits"));
            }
            data.relocations.iter().for_each(|it| _ = self.mention(it.symbol.clone()));
            let is_writable = !global.is_constant || !data.relocations.is_empty();
            let section = match symbol.section.as_deref() {
                Some(stated) => stated,
                None if !is_writable => image::READ_ONLY,
                None if global.is_constant => ".data.rel.ro",
                None if data.relocations.is_empty() && data.bytes.iter().all(|&byte| byte == 0) => {
                    image::ZEROS
                }
                None => ".data",
            };
            let symbol = self.define(&symbol.name, elf::STT_OBJECT);
            all.push(Datum {
                symbol,
                section,
                is_writable,
                size: global.size,
                align: global.align.max(1),
                data,
            });
        }
        for alias in module.aliases() {
            let target = self.aliased(module, alias).filter(|&it| self.all[it].is_defined);
            let why = "an alias must be another name for a whole function or global of the module";
            let target = target.ok_or_else(|| self.error_at(&alias.symbol.name, why))?;
            let index = self.define(&alias.symbol.name, self.all[target].kind);
            self.all[index].alias_of = Some(target);
        }
        Ok(all)
    }

    /// What a chain of aliases ends in.
    fn aliased(&self, module: &'c Module<'c>, mut alias: &'c ir::Alias<'c>) -> Option<usize> {
        for _ in module.aliases() {
            let name = alias.target.strip_prefix('@').filter(|_| !alias.is_indirect)?.trim_matches('"');
            match module.alias(name) {
                Some(next) => alias = next,
                None => return self.by_name.get(name).copied(),
            }
        }
        None
    }
}
