//! The TextMate grammar and the list of keywords, against the parser's own grammar.

use serde_json::Value;
use std::collections::BTreeSet;
use tinsel_codegen::index::{KEYWORDS, TYPES};

#[test]
fn keywords_are_those_of_the_parser() {
    let grammar = include_str!("../../codegen/src/grammar.pest");
    let is_word = |text: &&str| text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_lowercase());
    let code = grammar.lines().filter(|line| !line.starts_with("//"));
    let read: BTreeSet<_> = code.flat_map(|line| line.split('"')).filter(is_word).collect();
    // The parser reads the two constants as names, and `list` is a type.
    let listed = KEYWORDS.iter().copied().filter(|word| !["true", "false"].contains(word));
    assert_eq!(read, listed.chain(["list"]).collect());
}

#[test]
fn textmate_grammar_lists_every_keyword() {
    let grammar: Value = serde_json::from_str(include_str!("../tin.tmLanguage.json")).unwrap();
    assert_eq!(grammar["scopeName"], "source.tin");
    let expressions = grammar["patterns"].as_array().unwrap().iter().filter_map(|it| it["match"].as_str());
    let lists = expressions.filter_map(|it| it.strip_prefix(r"\b(?:")?.strip_suffix(r")\b"));
    let words: BTreeSet<_> = lists.flat_map(|list| list.split('|')).collect();
    for word in KEYWORDS.iter().chain(TYPES) {
        assert!(words.contains(word), "`{word}` is missing");
    }
}
