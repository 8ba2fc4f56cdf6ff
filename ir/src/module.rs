//! What a module holds. Names have no sigil and no quotes.

use crate::parser::{Parser, Source};
use crate::{Attachments, Attributes, DataLayout, Layout, Metadata, Text, Type};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::OnceLock;

/// How a symbol links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Linkage {
    #[default]
    External,
    Private,
    Internal,
    AvailableExternally,
    LinkOnce,
    LinkOnceOdr,
    Weak,
    WeakOdr,
    Common,
    Appending,
    ExternWeak,
}

impl Linkage {
    /// Whether only this module sees the symbol.
    pub fn is_local(self) -> bool {
        matches!(self, Linkage::Private | Linkage::Internal)
    }
}

/// Who sees a symbol at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Visibility {
    #[default]
    Default,
    Hidden,
    Protected,
}

/// What globals, aliases and functions have in common.
#[derive(Clone, Debug, Default)]
pub struct Symbol<'a> {
    /// Its name.
    pub name: Text<'a>,
    /// How it links.
    pub linkage: Linkage,
    /// Who sees it.
    pub visibility: Visibility,
    /// Whether it resolves within its own linked unit: it says so, or its linkage or visibility implies it.
    pub dso_local: bool,
    /// Whether each thread has its own.
    pub thread_local: bool,
    /// The address space that it is in.
    pub address_space: u32,
    /// The section that it asks for.
    pub section: Option<Text<'a>>,
    /// Its attached metadata.
    pub metadata: Attachments<'a>,
    /// Where its definition starts in [`Module::text`].
    pub offset: usize,
}

/// A global variable or constant.
#[derive(Clone, Debug)]
pub struct Global<'a> {
    /// Its name and linkage.
    pub symbol: Symbol<'a>,
    /// Whether it never changes.
    pub is_constant: bool,
    /// The type of its value.
    pub ty: Type<'a>,
    /// Its size in bytes. It is 0 for a declaration of an opaque type.
    pub size: u64,
    /// The alignment that it states, or else that of its type.
    pub align: u64,
    pub(crate) stated_align: Option<u64>,
    /// Its first value as it was written. A declaration has none.
    pub initializer: Option<&'a str>,
    /// The range of addresses that `!absolute_symbol` gives it.
    pub absolute_symbol: Option<Range<i64>>,
}

impl Global<'_> {
    /// Whether it has an initializer other than `undef` or `poison`.
    pub fn is_initialized(&self) -> bool {
        !matches!(self.initializer, None | Some("undef" | "poison"))
    }

    /// Its address, if `!absolute_symbol` allows only one.
    pub fn absolute_address(&self) -> Option<i64> {
        let range = self.absolute_symbol.as_ref()?;
        (range.start.wrapping_add(1) == range.end).then_some(range.start)
    }
}

/// An `alias` or `ifunc`.
#[derive(Clone, Debug)]
pub struct Alias<'a> {
    /// Its name and linkage.
    pub symbol: Symbol<'a>,
    /// The type of what it points to.
    pub ty: Type<'a>,
    /// The constant that it stands for, as it was written, such as `@f`. For an `ifunc`, the resolver.
    pub target: &'a str,
    /// Whether it is an `ifunc`.
    pub is_indirect: bool,
}

/// A parameter of a function.
#[derive(Clone, Debug)]
pub struct Parameter<'a> {
    /// Its name. One that has none gets the next number, as in LLVM.
    pub name: Text<'a>,
    /// Its type.
    pub ty: Type<'a>,
    /// Its attributes.
    pub attributes: Attributes<'a>,
}

/// A function, defined or declared.
#[derive(Clone, Debug)]
pub struct Function<'a> {
    /// Its name, linkage and attached metadata.
    pub symbol: Symbol<'a>,
    /// Its calling convention as it was written, such as `amdgpu_kernel` or `cc 10`. The default is `ccc`.
    pub convention: &'a str,
    /// The type of its result.
    pub result: Type<'a>,
    /// The attributes of its result.
    pub result_attributes: Attributes<'a>,
    /// Its parameters.
    pub parameters: Vec<Parameter<'a>>,
    /// Whether it takes more arguments than it has parameters.
    pub is_variadic: bool,
    /// Its attributes, with those of its groups.
    pub attributes: Attributes<'a>,
    /// Where the text between its braces is in [`Module::text`]. A declaration has none.
    pub body: Option<Range<usize>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SymbolIndex {
    Global(usize),
    Alias(usize),
    Function(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct NamedType<'a> {
    pub ty: Type<'a>,
    /// The outer `None` lasts until the layout is worked out.
    pub layout: Option<Option<Layout>>,
}

/// A module. It borrows its text.
#[derive(Clone, Debug, Default)]
pub struct Module<'a> {
    /// Its `source_filename`.
    pub source_filename: Option<Text<'a>>,
    /// Its `target triple`.
    pub triple: Option<Text<'a>>,
    /// Each `module asm`.
    pub assembly: Vec<Text<'a>>,
    pub(crate) source: Source<'a>,
    pub(crate) data_layout: DataLayout,
    pub(crate) states_data_layout: bool,
    pub(crate) globals: Vec<Global<'a>>,
    pub(crate) aliases: Vec<Alias<'a>>,
    pub(crate) functions: Vec<Function<'a>>,
    pub(crate) symbols: FxHashMap<Text<'a>, SymbolIndex>,
    pub(crate) named_types: FxHashMap<Text<'a>, NamedType<'a>>,
    /// Those with their offsets, as written.
    pub(crate) type_order: Vec<(Text<'a>, usize)>,
    /// Where the value of each numbered node starts.
    pub(crate) nodes: FxHashMap<u32, usize>,
    pub(crate) named_metadata: FxHashMap<&'a str, Vec<Metadata<'a>>>,
    pub(crate) groups: FxHashMap<u32, Attributes<'a>>,
    pub(crate) scopes: OnceLock<Vec<String>>,
}

impl<'a> Module<'a> {
    /// The text that it was read from.
    pub fn text(&self) -> &'a str {
        self.source.text
    }

    /// The line and column in the file of an offset into [`Module::text`].
    pub fn place_of(&self, offset: usize) -> (u32, u32) {
        self.source.place_of(offset)
    }

    /// A parser whose current token is the first from `offset` of [`Module::text`] on.
    pub fn parser_at(&self, offset: usize) -> Parser<'a> {
        Parser::at(self.source, offset)
    }

    /// Where `part`, which the module has borrowed from its text, starts in that.
    pub fn offset_of(&self, part: &'a str) -> usize {
        part.as_ptr().addr() - self.text().as_ptr().addr()
    }

    /// The attributes of the group `#id`.
    pub fn group(&self, id: u32) -> Option<&Attributes<'a>> {
        self.groups.get(&id)
    }

    /// Its data layout.
    pub fn data_layout(&self) -> &DataLayout {
        &self.data_layout
    }

    /// Its globals, in their written order.
    pub fn globals(&self) -> &[Global<'a>] {
        &self.globals
    }

    /// Its aliases, in their written order.
    pub fn aliases(&self) -> &[Alias<'a>] {
        &self.aliases
    }

    /// Its functions, in their written order.
    pub fn functions(&self) -> &[Function<'a>] {
        &self.functions
    }

    /// The global, alias or function called `name`.
    pub fn symbol(&self, name: &str) -> Option<&Symbol<'a>> {
        Some(match *self.symbols.get(name)? {
            SymbolIndex::Global(index) => &self.globals[index].symbol,
            SymbolIndex::Alias(index) => &self.aliases[index].symbol,
            SymbolIndex::Function(index) => &self.functions[index].symbol,
        })
    }

    /// The global called `name`.
    pub fn global(&self, name: &str) -> Option<&Global<'a>> {
        Some(&self.globals[self.global_index(name)?])
    }

    /// The alias called `name`.
    pub fn alias(&self, name: &str) -> Option<&Alias<'a>> {
        let SymbolIndex::Alias(index) = *self.symbols.get(name)? else { return None };
        Some(&self.aliases[index])
    }

    /// The position in [`Module::functions`] of the one called `name`.
    pub fn function_index(&self, name: &str) -> Option<usize> {
        let SymbolIndex::Function(index) = *self.symbols.get(name)? else { return None };
        Some(index)
    }

    /// The position in [`Module::globals`] of the one called `name`.
    pub fn global_index(&self, name: &str) -> Option<usize> {
        let SymbolIndex::Global(index) = *self.symbols.get(name)? else { return None };
        Some(index)
    }

    /// The function called `name`.
    pub fn function(&self, name: &str) -> Option<&Function<'a>> {
        Some(&self.functions[self.function_index(name)?])
    }

    /// What `%name` is defined as.
    pub fn named_type(&self, name: &str) -> Option<&Type<'a>> {
        self.named_types.get(name).map(|named| &named.ty)
    }

    /// `ty`, or what it names.
    pub fn resolve<'t>(&'t self, mut ty: &'t Type<'a>) -> Option<&'t Type<'a>> {
        while let Type::Named(name) = ty {
            ty = self.named_type(name)?;
        }
        Some(ty)
    }
}
