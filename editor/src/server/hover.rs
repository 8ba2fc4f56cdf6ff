//! The Markdown that explains a name.

use super::cursor::Meaning;
use std::ops::Range;
use tinsel_codegen::index::{self, Definition, Index, Place, Sort};
use tinsel_codegen::outline::{Outline, TokenKind, tokens};

/// How much is shown of a long statement, and of the many names that one stands for.
const MAX_LINES: usize = 40;
const MAX_NAMES: usize = 24;

pub fn explain(index: &Index, word: &str, meaning: &Meaning) -> Option<String> {
    let all = match meaning {
        Meaning::File(source) => return Some(code(&index.sources[*source].0)),
        Meaning::Local(place) => {
            let text = &index.sources[place.source].1;
            return Some(code(text[line_start(text, place.range.start)..].lines().next()?.trim()));
        }
        Meaning::Definitions(all) => all,
    };
    let Some(first) = all.first() else {
        let summaries: Vec<_> =
            index::functions().filter(|it| it.name == word).map(|it| it.summary).collect();
        return (!summaries.is_empty()).then(|| code(&summaries.join("\n")));
    };
    let (shown, others): (Vec<&Definition>, Vec<_>) = all.iter().partition(|it| it.name == first.name);
    let mut parts: Vec<_> = shown.iter().map(|it| definition(index, it)).collect();
    if !others.is_empty() {
        let names: Vec<_> = others.iter().take(MAX_NAMES).map(|it| it.name.as_str()).collect();
        parts.push(format!("And {} more:\n{}", others.len(), code(&names.join("\n"))));
    }
    Some(parts.join("\n\n---\n\n"))
}

fn definition(index: &Index, definition: &Definition) -> String {
    let (written, comment) = statement(index, &definition.place);
    let shown = match &definition.expanded {
        Some(record) if definition.sort == Sort::Record => record.clone(),
        Some(value) if !written.ends_with(&format!("= {value};")) => format!("{written}\n// = {value}"),
        _ => written,
    };
    format!("{}\n\n{comment}", code(&shown)).trim_end().into()
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |at| at + 1)
}

/// The text of the statement at `place`, and the comments right above and behind it.
fn statement(index: &Index, place: &Place) -> (String, String) {
    let (path, text) = &index.sources[place.source];
    let outline = Outline::new(path, text);
    let range = outline.statements.iter().find(|it| it.contains(&place.range.start)).unwrap_or(&place.range);
    let indent = range.start - line_start(text, range.start);
    let mut lines: Vec<_> = text[range.clone()].trim_end().lines().collect();
    for line in &mut lines {
        *line = &line[indent.min(line.len() - line.trim_start_matches([' ', '\t']).len())..];
    }
    if lines.len() > MAX_LINES {
        lines.splice(MAX_LINES.., ["  ..."]);
    }
    (lines.join("\n"), comments(text, range))
}

fn comments(text: &str, statement: &Range<usize>) -> String {
    let tokens = tokens(text);
    let breaks = |from: usize, to: usize| text[from..to].matches('\n').count();
    let (mut found, mut start) = (Vec::new(), statement.start);
    for token in tokens[..tokens.partition_point(|it| it.start < start)].iter().rev() {
        let starts_line = text[line_start(text, token.start)..token.start].trim().is_empty();
        if token.kind != TokenKind::Comment || !starts_line || breaks(token.range().end, start) > 1 {
            break;
        }
        found.push(token.text);
        start = token.start;
    }
    found.reverse();
    let behind =
        tokens.iter().find(|it| it.start >= statement.end).filter(|it| it.kind == TokenKind::Comment);
    found.extend(behind.filter(|it| breaks(statement.end, it.start) == 0).map(|it| it.text));
    let bare = found.iter().map(|comment| match comment.strip_prefix("/*") {
        Some(block) => block.trim_end_matches("*/").trim(),
        None => comment.trim_start_matches('/').trim(),
    });
    bare.map(without_markup).collect::<Vec<_>>().join("\n")
}

/// Comments use `code` as Markdown does. Outside it, what could be HTML, a link or an image stays text.
fn without_markup(comment: &str) -> String {
    let (mut text, mut in_code) = (String::new(), false);
    let pairs_up = comment.matches('`').count().is_multiple_of(2) && !comment.contains("``");
    for character in comment.chars() {
        in_code ^= character == '`' && pairs_up;
        text.extend((!in_code && "\\<[".contains(character)).then_some('\\'));
        text.push(character);
    }
    text
}

/// A fenced block that nothing in `text` can close.
fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}tin\n{text}\n{fence}")
}
