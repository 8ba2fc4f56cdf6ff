//! A quick look at the text before and around the grammar: comments, nesting, and where to go on after
//! a mistake.

use std::ops::Range;

/// How deep brackets may nest.
pub const MAX_NESTING: usize = 200;

pub fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Where the string that starts at `start` ends. One that is not closed ends with its line.
pub fn string_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        match text.get(at..).unwrap_or_default() {
            [] | [b'\n', ..] => return at,
            [b'"', ..] => return at + 1,
            [b'\\', b'"' | b'\\', ..] => at += 2,
            _ => at += 1,
        }
    }
}

pub fn comment_end(text: &[u8], start: usize) -> Option<usize> {
    let (mut at, mut depth) = (start, 0);
    loop {
        match text.get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
}

/// `source` with spaces in place of comments, tabs, carriage returns and a byte order mark.
///
/// It also refuses nesting that would take the parser too deep. `<` and `if` nest without a bracket, so
/// they count until their `>` or `{`, or the end of the statement.
pub fn clean(source: &str) -> Result<String, (Range<usize>, String)> {
    let is_alone = |&at: &usize| source.as_bytes().get(at + 1).is_some_and(|next| !b"\r\n".contains(next));
    if let Some(at) = source.match_indices('\r').map(|found| found.0).find(is_alone) {
        let why = "this line ends in a carriage return alone: save the file with LF or CRLF line ends";
        return Err((at..at + 1, why.into()));
    }
    let mut text = source.as_bytes().to_vec();
    let mut at = if source.starts_with('\u{feff}') { 3 } else { 0 };
    text[..at].fill(b' ');
    let mut open: Vec<u8> = Vec::new();
    while at < text.len() {
        let start = at;
        at += 1;
        let after_letter = start > 0 && is_letter(text[start - 1]);
        let next = text.get(at).copied().unwrap_or(b' ');
        match text[start] {
            b'\t' | b'\r' => text[start] = b' ',
            b'"' => at = string_end(&text, start),
            b'/' if next == b'/' || next == b'*' => {
                at = if next == b'/' {
                    source[start..].find('\n').map_or(text.len(), |length| start + length)
                } else {
                    comment_end(&text, start)
                        .ok_or((start..start + 2, "this comment never ends".to_owned()))?
                };
                text[start..at].fill(b' ');
            }
            b'i' if next == b'f' && !after_letter && !text.get(at + 1).copied().is_some_and(is_letter) => {
                open.push(b'i');
            }
            b'<' if after_letter || !next.is_ascii_whitespace() => open.push(b'<'),
            b'>' => drop(open.pop_if(|last| *last == b'<')),
            bracket @ (b'(' | b'[' | b'{') => {
                open.pop_if(|last| bracket == b'{' && *last == b'i');
                open.push(bracket);
            }
            b')' | b']' | b'}' => while let Some(b'<' | b'i') = open.pop() {},
            b';' => while open.pop_if(|last| *last != b'{').is_some() {},
            _ => {}
        }
        if open.len() > MAX_NESTING {
            return Err((start..at, format!("this is nested more than {MAX_NESTING} deep")));
        }
    }
    Ok(String::from_utf8(text).expect("only whole characters were replaced"))
}

const DEFINERS: [&str; 7] = ["def", "defm", "class", "multiclass", "const", "fn", "pattern"];
const OTHER_KEYWORDS: [&str; 10] = [
    "select",
    "combine",
    "lower",
    "divergent",
    "legalize",
    "banks",
    "foreach",
    "include",
    "export",
    "extern",
];

/// The word or the sign at the start of `text`.
pub fn first_token(text: &str) -> &str {
    let sign = usize::from(text.starts_with('$'));
    let letters = text.bytes().skip(sign).take_while(|&byte| is_letter(byte)).count();
    let least = if text.starts_with("=>") { 2 } else { 1 };
    &text[..text.ceil_char_boundary(least.max(sign + letters))]
}

/// Where the statement ends that starts at `start` and has a mistake at `mistake`.
pub fn statement_end(text: &str, start: usize, mistake: usize) -> usize {
    let bytes = text.as_bytes();
    let (mut at, mut depth) = (start, 0);
    while at < bytes.len() {
        if at == mistake && at > start && depth == 0 {
            // A keyword at the start of a line: only the `;` before it is missing.
            let word = first_token(&text[at..]);
            let is_keyword = DEFINERS.contains(&word) || OTHER_KEYWORDS.contains(&word);
            if is_keyword && text[..at].trim_end_matches(' ').ends_with('\n') {
                return at;
            }
        }
        match bytes[at] {
            b'"' => at = string_end(bytes, at) - 1,
            b';' if depth == 0 => return at + 1,
            b'{' => depth += 1,
            b'}' if depth == 0 => return at,
            b'}' => {
                depth -= 1;
                let rest = text[at + 1..].trim_start();
                let goes_on = first_token(rest) == "else" || rest.starts_with(|c: char| ",)]=".contains(c));
                if depth == 0 && at >= mistake && !goes_on {
                    return at + 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}

/// The names that `text`, which did not parse, seems to define. The empty name stands for any.
pub fn names_defined(text: &str) -> Vec<&str> {
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii() || !is_letter(c as u8)).filter(|w| !w.is_empty()).collect();
    let defined = |pair: &[&'_ str]| DEFINERS.contains(&pair[0]);
    let mut names: Vec<_> = words.windows(2).filter(|pair| defined(pair)).map(|pair| pair[1]).collect();
    match words.as_slice() {
        ["include", ..] => names.push(""),
        [first, second, ..] if !OTHER_KEYWORDS.contains(first) && text.starts_with(first) => {
            names.push(second)
        }
        _ => {}
    }
    names
}
