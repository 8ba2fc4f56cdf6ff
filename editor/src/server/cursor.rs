//! What the text at a position refers to.

use std::ops::Range;
use tinsel_codegen::index::{Definition, Index, Place, Sort};
use tinsel_codegen::outline::{Outline, Token, TokenKind, tokens};

/// What a token stands for.
pub enum Meaning<'a> {
    /// The source that an `include` names.
    File(usize),
    /// The declaration of a local name.
    Local(Place),
    /// There may be several, as for a pasted name, or none.
    Definitions(Vec<&'a Definition>),
}

/// The token at `offset` of a source, and what it stands for.
pub fn meaning(index: &Index, source: usize, offset: usize) -> Option<(Token<'_>, Meaning<'_>)> {
    let (path, text) = &index.sources[source];
    let mut tokens = tokens(text);
    tokens.retain(|token| token.kind != TokenKind::Comment);
    let touches =
        |token: &Token| token.kind != TokenKind::Sign && (token.start..=token.range().end).contains(&offset);
    let at = tokens.iter().position(touches)?;
    let token = tokens[at];
    let is_here = |place: &Place| place.source == source && place.range.contains(&token.start);
    if let Some((_, file)) = index.includes.iter().find(|(place, _)| is_here(place)) {
        return Some((token, Meaning::File(*file)));
    }
    // A member belongs to what stands before it.
    if token.kind == TokenKind::Variable || at > 0 && tokens[at - 1].text == "." {
        return None;
    }
    let outline = Outline::new(path, text);
    if let Some(range) = local(&outline, text, &token) {
        return Some((token, Meaning::Local(Place { source, range })));
    }
    let pieces = pasted(&tokens, at);
    let first = &tokens[pieces.start];
    let keyword = pieces.start.checked_sub(1).map_or("", |before| tokens[before].text);
    let all = index.definitions.iter();
    let mut found: Vec<_> = if matches!(keyword, "def" | "defm") {
        let is_made_here = |place: &Place| place.source == source && place.range.start == first.start;
        all.filter(|it| is_made_here(&it.place) || it.template.as_ref().is_some_and(is_made_here)).collect()
    } else if pieces.len() > 1 {
        let pattern = pattern(&tokens[pieces], |token| local(&outline, text, token).is_some(), index);
        all.filter(|it| fits(&it.name, &pattern)).collect()
    } else {
        index.named(token.text.trim_matches('"')).iter().collect()
    };
    // A class and a multiclass may share a name, and only a `defm` names the multiclass.
    let item = outline.items.iter().rfind(|&&start| start <= token.start);
    let in_defm = item.is_some_and(|&start| text[start..].starts_with("defm")) || keyword == "multiclass";
    if found.iter().any(|it| (it.sort == Sort::Multiclass) == in_defm) {
        found.retain(|it| (it.sort == Sort::Multiclass) == in_defm);
    }
    Some((token, Meaning::Definitions(found)))
}

/// The innermost local declaration that `token` names.
fn local(outline: &Outline, text: &str, token: &Token) -> Option<Range<usize>> {
    let named = outline.locals.iter().filter(|local| text[local.name.clone()] == *token.text);
    let visible = named.filter(|local| local.scope.contains(&token.start) || local.name.start == token.start);
    visible
        .max_by_key(|local| (local.name.start == token.start, local.scope.start))
        .map(|local| local.name.clone())
}

/// The tokens around `at` that `#` joins. One in brackets ends the run at its bracket.
fn pasted(tokens: &[Token], at: usize) -> Range<usize> {
    let (mut first, mut last) = (at, at);
    while first >= 2 && tokens[first - 1].text == "#" {
        first -= 2;
    }
    while last + 2 < tokens.len() && tokens[last + 1].text == "#" {
        last += 2;
    }
    first..last + 1
}

/// The text of each piece of a pasted name, or none for one that varies.
fn pattern<'a>(
    pieces: &[Token<'a>],
    is_local: impl Fn(&Token) -> bool,
    index: &Index,
) -> Vec<Option<&'a str>> {
    let is_constant = |name| index.named(name).iter().any(|it| it.sort == Sort::Constant);
    let fixed = pieces.iter().step_by(2).map(|token| match token.kind {
        TokenKind::String => Some(token.text.trim_matches('"')),
        TokenKind::Word if token.text != "NAME" && !is_local(token) && !is_constant(token.text) => {
            Some(token.text)
        }
        _ => None,
    });
    fixed.collect()
}

fn fits(name: &str, pattern: &[Option<&str>]) -> bool {
    let parts: Vec<String> =
        pattern.split(Option::is_none).map(|run| run.iter().flatten().copied().collect()).collect();
    match &parts[..] {
        [first, middle @ .., last] => {
            let inner = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
            inner
                .and_then(|inner| middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)))
                .is_some()
        }
        _ => parts.concat() == name,
    }
}
