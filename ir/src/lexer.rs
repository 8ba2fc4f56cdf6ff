//! Tokens, and a faster way to pass over text whose tokens do not matter.

use crate::Text;
use logos::{Lexer, Logos};
use memchr::{memchr, memchr2};

/// The kinds of token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[allow(missing_docs)]
#[logos(skip r"[ \t\r\n]+")]
pub enum Token {
    #[regex(r"@[-a-zA-Z$._0-9]+")]
    #[token("@\"", rest_of_string)]
    Global,
    #[regex(r"%[-a-zA-Z$._0-9]+")]
    #[token("%\"", rest_of_string)]
    Local,
    #[regex(r"\$[-a-zA-Z$._0-9]+")]
    #[token("$\"", rest_of_string)]
    Comdat,
    /// `!7`.
    #[regex(r"![0-9]+")]
    Node,
    /// `!dbg` or `!DILocation`.
    #[regex(r"![-a-zA-Z$._\\][-a-zA-Z$._0-9\\]*")]
    MetadataName,
    /// `#7`.
    #[regex(r"#[0-9]+")]
    Group,
    /// `^7`.
    #[regex(r"\^[0-9]+")]
    Summary,
    #[regex(r"[a-zA-Z_][a-zA-Z_0-9.]*")]
    Word,
    /// An integer or a float, in any base.
    #[regex(r"[-+]?[0-9]([0-9a-zA-Z.]|[eE][-+])*")]
    Number,
    #[token("\"", rest_of_string)]
    String,
    #[token("...")]
    Ellipsis,
    #[regex(r"[-+=,*:|!#(){}\[\]<>]", |lexer| lexer.slice().as_bytes()[0])]
    Mark(u8),
    #[token(";", rest_of_line)]
    #[token("/*", rest_of_comment)]
    Comment,
    Invalid,
    End,
}

fn rest_of_string(lexer: &mut Lexer<Token>) -> bool {
    memchr(b'"', lexer.remainder().as_bytes()).map(|length| lexer.bump(length + 1)).is_some()
}

fn rest_of_line(lexer: &mut Lexer<Token>) {
    lexer.bump(memchr(b'\n', lexer.remainder().as_bytes()).unwrap_or(lexer.remainder().len()));
}

fn rest_of_comment(lexer: &mut Lexer<Token>) -> bool {
    lexer.remainder().find("*/").map(|length| lexer.bump(length + 2)).is_some()
}

/// Whether `byte` may stand in a name without quotes.
#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_');
            byte += 1;
        }
        table
    };
    TABLE[byte as usize]
}

/// What a name or string means: `text` without its quotes, if it has any, and with `\\` and `\XX` decoded.
#[inline]
pub fn unquote(text: &str) -> Text<'_> {
    match text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => {
            String::from_utf8_lossy(&decode_escapes(inner.as_bytes())).into_owned().into()
        }
        inner => inner.unwrap_or(text).into(),
    }
}

pub(crate) fn decode_escapes(mut rest: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(&first) = rest.first() {
        let (byte, length) = match rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] if let Some((high, low)) = digit(high).zip(digit(low)) => {
                ((high << 4 | low) as u8, 3)
            }
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}

/// The offsets of the bytes `a` and `b` in `text` from `start` on, outside strings and `;` comments.
pub(crate) fn find_marks(text: &[u8], start: usize, a: u8, b: u8) -> impl Iterator<Item = usize> {
    let mut at = start;
    std::iter::from_fn(move || {
        'search: loop {
            let mark = at + memchr2(a, b, &text[at..])?;
            while let Some(distance) = memchr2(b'"', b';', &text[at..mark]) {
                let closer = if text[at + distance] == b'"' { b'"' } else { b'\n' };
                at += distance + 1;
                at += memchr(closer, &text[at..])? + 1;
                if at > mark {
                    continue 'search;
                }
            }
            at = mark + 1;
            return Some(mark);
        }
    })
}
