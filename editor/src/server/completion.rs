//! The words that can be typed at a position. The editor narrows them down.

use lsp_types::{CompletionItem, CompletionItemKind as Kind};
use std::collections::HashSet;
use tinsel_codegen::index::{self, Index, Sort};
use tinsel_codegen::outline::{Outline, TokenKind, tokens};

const COMMON_TYPES: [&str; 7] = ["s1", "s8", "s16", "s32", "s64", "s128", "p0"];

/// `text` may be newer than `index`.
pub fn complete(index: Option<&Index>, text: &str, offset: usize) -> Vec<CompletionItem> {
    let tokens = tokens(text);
    let at = tokens.partition_point(|token| token.start < offset);
    let typed = tokens[..at].last().filter(|token| offset <= token.range().end);
    if typed.is_some_and(|token| !matches!(token.kind, TokenKind::Word | TokenKind::Sign)) {
        return Vec::new();
    }
    let (mut items, mut seen) = (Vec::new(), HashSet::new());
    let mut add = |label: &str, kind, detail: &str| {
        if seen.insert(label.to_owned()) {
            let (label, kind, detail) = (label.into(), Some(kind), Some(detail.into()));
            items.push(CompletionItem { label, kind, detail, ..CompletionItem::default() });
        }
    };
    for local in Outline::new("", text).locals.iter().filter(|local| local.scope.contains(&offset)) {
        add(&text[local.name.clone()], Kind::VARIABLE, "local");
    }
    for definition in index.iter().flat_map(|index| &index.definitions) {
        let (kind, detail) = match definition.sort {
            Sort::Record => (Kind::STRUCT, "def"),
            Sort::Class => (Kind::CLASS, "class"),
            Sort::Multiclass => (Kind::MODULE, "multiclass"),
            Sort::Constant => (Kind::CONSTANT, "const"),
            Sort::Function => (Kind::FUNCTION, "fn"),
            Sort::Hook => (Kind::FUNCTION, "extern fn"),
            Sort::Pattern => (Kind::INTERFACE, "pattern"),
        };
        add(&definition.name, kind, detail);
    }
    index::KEYWORDS.iter().for_each(|word| add(word, Kind::KEYWORD, "keyword"));
    index::TYPES.iter().chain(&COMMON_TYPES).for_each(|word| add(word, Kind::TYPE_PARAMETER, "type"));
    index::functions().for_each(|function| add(function.name, Kind::FUNCTION, &function.summary));
    index::reserved_words().for_each(|word| add(word, Kind::KEYWORD, "built in"));
    items
}
