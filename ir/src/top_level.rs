//! The grammar of a module's top level.

use crate::lexer::{Token, find_marks};
use crate::module::{NamedType, SymbolIndex};
use crate::parser::{Parsed, Parser, Source};
use crate::{
    Alias, Attributes, DataLayout, Error, ErrorKind, Function, Global, Linkage, MAX_NESTING, Metadata,
    Module, Parameter, Symbol, Type, Visibility,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

impl<'a> Module<'a> {
    /// Reads a whole file.
    pub fn parse(text: &'a str) -> Result<Module<'a>, Error> {
        Module::parse_embedded(text.strip_prefix('\u{feff}').unwrap_or(text), 1)
    }

    /// Reads text that starts at the beginning of line `first_line` of a file.
    pub fn parse_embedded(text: &'a str, first_line: u32) -> Result<Module<'a>, Error> {
        Module::read(Source { text, first_line })
    }

    /// Gives the module its target's data layout, unless it states one. The sizes of globals follow.
    pub fn assume_data_layout(&mut self, data_layout: DataLayout) -> Result<(), Error> {
        if self.states_data_layout { Ok(()) } else { self.lay_out_with(data_layout) }
    }

    /// Gives the module its target's data layout whatever it states, as llc does.
    pub fn impose_data_layout(&mut self, data_layout: DataLayout) -> Result<(), Error> {
        if self.data_layout.agrees_with(&data_layout) { Ok(()) } else { self.lay_out_with(data_layout) }
    }

    /// Works out the layouts of the named types and the globals.
    fn lay_out_with(&mut self, data_layout: DataLayout) -> Parsed<()> {
        let source = self.source;
        self.data_layout = data_layout;
        self.named_types.values_mut().for_each(|named| named.layout = None);
        for (name, offset) in self.type_order.clone() {
            lay_out_named(self, &Type::Named(name), 0).map_err(|kind| source.error(offset, kind))?;
        }
        for index in 0..self.globals.len() {
            let (ty, offset) = (self.globals[index].ty.clone(), self.globals[index].symbol.offset);
            lay_out_named(self, &ty, 0).map_err(|kind| source.error(offset, kind))?;
            let (layout, global) = (self.layout_of(&ty), &mut self.globals[index]);
            if layout.is_none() && global.initializer.is_some() {
                return Err(source.error(offset, ErrorKind::Unsized(global.symbol.name.to_string())));
            }
            global.size = layout.map_or(0, |layout| layout.size);
            global.align = global.stated_align.or(layout.map(|layout| layout.align)).unwrap_or(1);
        }
        Ok(())
    }

    fn read(source: Source<'a>) -> Result<Module<'a>, Error> {
        let mut reader = Reader {
            parser: Parser::at(source, 0),
            module: Module { source, ..Module::default() },
            groups: FxHashMap::default(),
            group_uses: Vec::new(),
        };
        while reader.parser.token != Token::End {
            reader.entity()?;
        }
        reader.finish()
    }
}

struct Reader<'a> {
    parser: Parser<'a>,
    module: Module<'a>,
    groups: FxHashMap<u32, Attributes<'a>>,
    /// Each function's index with a group that it names.
    group_uses: Vec<(usize, u32)>,
}

const ENTITY_WORDS: [&str; 8] = [
    "define",
    "declare",
    "attributes",
    "target",
    "source_filename",
    "module",
    "uselistorder",
    "uselistorder_bb",
];

impl<'a> Reader<'a> {
    fn entity(&mut self) -> Parsed<()> {
        let (parser, module) = (&mut self.parser, &mut self.module);
        let (start, written) = (parser.offset(), parser.text());
        let mut is_new = true;
        match (parser.token, written) {
            (Token::Word, "define" | "declare") => self.function()?,
            (Token::Global, _) => self.global()?,
            (Token::Word, "target") => self.target()?,
            (Token::Word, "source_filename") => {
                parser.advance();
                parser.expect("'='")?;
                module.source_filename = Some(parser.string()?);
            }
            (Token::Word, "module") => {
                parser.advance();
                parser.eat_word("asm");
                module.assembly.push(parser.string()?);
            }
            (Token::Word, "attributes") => {
                parser.advance();
                let id = if parser.token == Token::Group {
                    parser.number_after(1)
                } else {
                    parser.expected("'#'")
                }?;
                parser.expect("'='")?;
                parser.expect("'{'")?;
                let more = parser.attributes()?;
                let group = self.groups.entry(id).or_default();
                *group = joined(group, &more);
                parser.expect("'}'")?;
            }
            (Token::Word, "uselistorder" | "uselistorder_bb") => {
                while !parser.is(b'{') && parser.token != Token::End {
                    parser.advance();
                }
                parser.bracketed()?;
            }
            (Token::Local, _) => {
                let name = parser.name();
                parser.expect("'='")?;
                let ty = if parser.eat_word("type") { parser.ty() } else { parser.expected("'type'") }?;
                module.type_order.push((name.clone(), start));
                is_new = module.named_types.insert(name, NamedType { ty, layout: None }).is_none();
            }
            (Token::Node, _) => {
                let id = parser.number_after(1)?;
                parser.expect("'='")?;
                parser.eat_word("distinct");
                is_new = module.nodes.insert(id, parser.offset()).is_none();
                if !matches!(parser.token, Token::Mark(b'!') | Token::MetadataName) {
                    return parser.expected("a metadata node");
                }
                match parser.advance() {
                    "!" => parser.skip_between(b'{', b'}')?,
                    _ => parser.skip_between(b'(', b')')?,
                };
            }
            (Token::MetadataName, _) => {
                parser.advance();
                parser.expect("'='")?;
                let Metadata::Tuple(elements) = parser.metadata(0)? else {
                    return parser.expected("a tuple");
                };
                module.named_metadata.entry(&written[1..]).or_default().extend(elements);
            }
            (Token::Comdat | Token::Summary, _) => {
                parser.advance();
                parser.expect("'='")?;
                parser.advance();
                parser.eat(b':');
                if parser.is(b'(') {
                    parser.bracketed()?
                } else {
                    parser.advance()
                };
            }
            _ => return parser.expected("a definition or a declaration"),
        }
        if is_new {
            Ok(())
        } else {
            Err(self.parser.source.error(start, ErrorKind::Redefined(written.into())))
        }
    }

    fn target(&mut self) -> Parsed<()> {
        let parser = &mut self.parser;
        parser.advance();
        let is_triple = parser.eat_word("triple");
        if !is_triple && !parser.eat_word("datalayout") {
            return parser.expected("'triple' or 'datalayout'");
        }
        parser.expect("'='")?;
        let start = parser.offset();
        let text = parser.string()?;
        if is_triple {
            self.module.triple = Some(text);
        } else if !text.is_empty() {
            let wrong = |part: &str| parser.source.error(start, ErrorKind::BadLayout(part.into()));
            self.module.data_layout = DataLayout::parse(&text).map_err(wrong)?;
            self.module.states_data_layout = true;
        }
        Ok(())
    }

    /// Takes the words about linking, and says whether one of them marks a declaration.
    fn linking(&mut self, symbol: &mut Symbol<'a>) -> Parsed<bool> {
        let parser = &mut self.parser;
        let mut is_external = false;
        loop {
            match parser.word() {
                "external" => is_external = true,
                "extern_weak" => (symbol.linkage, is_external) = (Linkage::ExternWeak, true),
                "private" => symbol.linkage = Linkage::Private,
                "internal" => symbol.linkage = Linkage::Internal,
                "available_externally" => symbol.linkage = Linkage::AvailableExternally,
                "linkonce" => symbol.linkage = Linkage::LinkOnce,
                "linkonce_odr" => symbol.linkage = Linkage::LinkOnceOdr,
                "weak" => symbol.linkage = Linkage::Weak,
                "weak_odr" => symbol.linkage = Linkage::WeakOdr,
                "common" => symbol.linkage = Linkage::Common,
                "appending" => symbol.linkage = Linkage::Appending,
                "hidden" => symbol.visibility = Visibility::Hidden,
                "protected" => symbol.visibility = Visibility::Protected,
                "dso_local" => symbol.dso_local = true,
                "thread_local" => symbol.thread_local = true,
                "default"
                | "dso_preemptable"
                | "dllimport"
                | "dllexport"
                | "unnamed_addr"
                | "local_unnamed_addr"
                | "externally_initialized" => {}
                _ => match parser.address_space()? {
                    Some(space) => {
                        symbol.address_space = space;
                        continue;
                    }
                    None => break,
                },
            }
            if parser.advance() == "thread_local" && parser.is(b'(') {
                parser.bracketed()?;
            }
        }
        symbol.dso_local |= symbol.linkage.is_local()
            || symbol.visibility != Visibility::Default && symbol.linkage != Linkage::ExternWeak;
        Ok(is_external)
    }

    fn declare(&mut self, symbol: &Symbol<'a>, index: SymbolIndex) -> Parsed<()> {
        match self.module.symbols.insert(symbol.name.clone(), index) {
            None => Ok(()),
            Some(_) => Err(self
                .parser
                .source
                .error(symbol.offset, ErrorKind::Redefined(format!("@{}", symbol.name)))),
        }
    }

    fn global(&mut self) -> Parsed<()> {
        let mut symbol =
            Symbol { offset: self.parser.offset(), name: self.parser.name(), ..Symbol::default() };
        self.parser.expect("'='")?;
        let is_external = self.linking(&mut symbol)?;
        let parser = &mut self.parser;
        let kind = parser.word();
        if !matches!(kind, "global" | "constant" | "alias" | "ifunc") {
            return parser.expected("'global', 'constant' or 'alias'");
        }
        parser.advance();
        let ty = parser.ty()?;
        if matches!(kind, "alias" | "ifunc") {
            parser.expect("','")?;
            if parser.is_at_type() {
                symbol.address_space = parser.ty()?.address_space().unwrap_or(0);
            }
            let target = parser.value()?;
            self.global_properties(&mut symbol)?;
            self.declare(&symbol, SymbolIndex::Alias(self.module.aliases.len()))?;
            self.module.aliases.push(Alias { symbol, ty, target, is_indirect: kind == "ifunc" });
            return Ok(());
        }
        let initializer = if is_external { None } else { Some(parser.initializer()?) };
        let stated_align = self.global_properties(&mut symbol)?;
        self.declare(&symbol, SymbolIndex::Global(self.module.globals.len()))?;
        let is_constant = kind == "constant";
        let global = Global {
            symbol,
            is_constant,
            ty,
            size: 0,
            align: 1,
            stated_align,
            initializer,
            absolute_symbol: None,
        };
        self.module.globals.push(global);
        Ok(())
    }

    /// Takes what follows a global's value, and gives its alignment.
    fn global_properties(&mut self, symbol: &mut Symbol<'a>) -> Parsed<Option<u64>> {
        let parser = &mut self.parser;
        let mut align = None;
        while parser.eat(b',') {
            if parser.eat_word("align") {
                align = Some(parser.alignment()?);
            } else if parser.eat_word("section") {
                symbol.section = Some(parser.string()?);
            } else if parser.eat_word("partition") || parser.eat_word("code_model") {
                parser.string()?;
            } else if !parser.attachment(&mut symbol.metadata)? && parser.attribute()?.is_none() {
                return parser.expected("a property of a global");
            }
        }
        while matches!(parser.token, Token::Group | Token::String | Token::Mark(b'=')) {
            parser.advance();
        }
        Ok(align)
    }

    fn function(&mut self) -> Parsed<()> {
        let mut symbol = Symbol { offset: self.parser.offset(), ..Symbol::default() };
        let is_defined = self.parser.advance() == "define";
        while self.parser.attachment(&mut symbol.metadata)? {}
        self.linking(&mut symbol)?;
        let parser = &mut self.parser;
        let convention = parser.convention()?;
        let result_attributes = parser.attributes()?;
        let result = parser.ty()?;
        symbol.name =
            if parser.token == Token::Global { parser.name() } else { parser.expected("a name")? };
        let (parameters, is_variadic) = parser.parameters()?;
        let attributes = self.function_properties(&mut symbol)?;
        let body = if is_defined { Some(self.parser.skip_between(b'{', b'}')?) } else { None };
        self.declare(&symbol, SymbolIndex::Function(self.module.functions.len()))?;
        self.module.functions.push(Function {
            symbol,
            convention,
            result,
            result_attributes,
            parameters,
            is_variadic,
            attributes,
            body,
        });
        Ok(())
    }

    fn function_properties(&mut self, symbol: &mut Symbol<'a>) -> Parsed<Attributes<'a>> {
        let parser = &mut self.parser;
        let mut attributes = Vec::new();
        while !ENTITY_WORDS.contains(&parser.word()) {
            if parser.token == Token::Group {
                self.group_uses.push((self.module.functions.len(), parser.number_after(1)?));
            } else if let Some(space) = parser.address_space()? {
                symbol.address_space = space;
            } else if parser.eat_word("section") {
                symbol.section = Some(parser.string()?);
            } else if parser.eat_word("partition") || parser.eat_word("gc") {
                parser.string()?;
            } else if matches!(parser.word(), "prefix" | "prologue" | "personality") {
                let key = parser.advance().into();
                let start = parser.offset();
                parser.ty().and_then(|_| parser.value())?;
                attributes.push(crate::Attribute {
                    key,
                    value: parser.text_since(start).into(),
                    is_string: false,
                });
            } else if parser.eat_word("unnamed_addr") || parser.eat_word("local_unnamed_addr") {
                // Nothing here merges functions, so their addresses stay distinct.
            } else if let Some(attribute) = parser.attribute()? {
                attributes.push(attribute);
            } else if !parser.attachment(&mut symbol.metadata)? {
                break;
            }
        }
        Ok(attributes.into())
    }

    /// Settles what may be defined after its use: attribute groups, named types and metadata.
    fn finish(self) -> Parsed<Module<'a>> {
        let Reader { mut module, groups, group_uses, .. } = self;
        let source = module.source;
        // LLVM reads a group that is never defined as empty.
        for (index, group) in group_uses.iter().filter_map(|(index, id)| Some((*index, groups.get(id)?))) {
            let attributes = &mut module.functions[index].attributes;
            *attributes = joined(attributes, group);
        }
        let data_layout = std::mem::take(&mut module.data_layout);
        module.lay_out_with(data_layout)?;
        let mut globals = std::mem::take(&mut module.globals);
        for global in &mut globals {
            let symbol = &global.symbol;
            if let Some(node) = symbol.metadata.get("absolute_symbol") {
                let Some(&[start, end]) = module.integers(node).as_deref() else {
                    return Err(
                        source.error(symbol.offset, ErrorKind::Expected("two integers in !absolute_symbol"))
                    );
                };
                global.absolute_symbol = Some(start..end);
            }
        }
        Ok(Module { globals, groups, ..module })
    }
}

fn joined<'a>(first: &Attributes<'a>, second: &Attributes<'a>) -> Attributes<'a> {
    if first.list().is_empty() { second.clone() } else { [first.list(), second.list()].concat().into() }
}

/// Works out the layout of each named type within `ty`, once.
fn lay_out_named<'a>(module: &mut Module<'a>, ty: &Type<'a>, depth: u32) -> Result<(), ErrorKind> {
    if depth > 2 * MAX_NESTING {
        return Err(ErrorKind::TooDeep);
    }
    let Type::Named(name) = ty else {
        return ty.parts().iter().try_for_each(|part| lay_out_named(module, part, depth + 1));
    };
    let named = module.named_types.get(name).ok_or_else(|| ErrorKind::Undefined(format!("%{name}")))?;
    if named.layout.is_none() {
        let ty = named.ty.clone();
        lay_out_named(module, &ty, depth + 1)?;
        let layout = Some(module.layout_of(&ty));
        module.named_types.insert(name.clone(), NamedType { ty, layout });
    }
    Ok(())
}

impl<'a> Parser<'a> {
    /// Takes a calling convention, if one is there. The default is `ccc`.
    pub fn convention(&mut self) -> Parsed<&'a str> {
        const FAMILIES: [&str; 8] = ["amdgpu_", "spir_", "ptx_", "aarch64_", "riscv_", "cc", "x86_", "arm_"];
        let (start, word) = (self.offset(), self.word());
        if self.is_at_type()
            || !word.ends_with("cc") && !FAMILIES.iter().any(|family| word.starts_with(family))
        {
            return Ok("ccc");
        }
        if self.advance() == "cc" {
            self.number::<u32>()?;
        }
        Ok(self.text_since(start))
    }

    fn parameters(&mut self) -> Parsed<(Vec<Parameter<'a>>, bool)> {
        self.expect("'('")?;
        let mut next_number = 0u64;
        let listed = self.list("')'", |parser| {
            if parser.token == Token::Ellipsis {
                parser.advance();
                return Ok(None);
            }
            let (ty, attributes) = (parser.ty()?, parser.attributes()?);
            let name =
                if parser.token == Token::Local { parser.name() } else { next_number.to_string().into() };
            next_number = name.parse::<u32>().map_or(next_number, |number| u64::from(number) + 1);
            Ok(Some(Parameter { name, ty, attributes }))
        })?;
        let is_variadic = matches!(listed.last(), Some(None));
        Ok((listed.into_iter().flatten().collect(), is_variadic))
    }

    /// Does what [`Parser::value`] does, and is quick with large tables.
    fn initializer(&mut self) -> Parsed<&'a str> {
        let start = self.offset();
        match self.token {
            Token::Mark(b'[') => self.skip_between(b'[', b']').map(|_| self.text_since(start)),
            _ => self.value(),
        }
    }

    /// Takes the current `opener` and all up to its `closer` without making tokens of it, and gives what is between them.
    fn skip_between(&mut self, opener: u8, closer: u8) -> Parsed<Range<usize>> {
        if !self.is(opener) {
            return self.expected(if opener == b'{' { "'{'" } else { "'('" });
        }
        let (start, text) = (self.offset(), self.source.text.as_bytes());
        let mut depth = 0isize;
        let closes = |&bracket: &usize| {
            depth += if text[bracket] == opener { 1 } else { -1 };
            depth == 0
        };
        let Some(end) = find_marks(text, start, opener, closer).find(closes) else {
            return self.fail(ErrorKind::Unclosed(opener.into()));
        };
        self.jump(end + 1);
        Ok(start + 1..end)
    }
}
