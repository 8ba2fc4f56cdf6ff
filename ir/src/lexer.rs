//! Tokens, and a faster way to pass over text whose tokens do not matter.

use crate::Text;
use memchr::{memchr, memchr2, memchr2_iter};
use std::ops::Range;

/// The kinds of token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Token {
    Global,
    Local,
    Comdat,
    /// `!7`.
    Node,
    /// `!dbg` or `!DILocation`.
    MetadataName,
    /// `#7`.
    Group,
    /// `^7`.
    Summary,
    Word,
    /// An integer or a float, in any base.
    Number,
    String,
    Ellipsis,
    Mark(u8),
    Comment,
    Invalid,
    End,
}

// The classes of bytes.
const DIGIT: u8 = 1;
const IN_WORD: u8 = 2;
const IN_NAME: u8 = 4;
const IN_METADATA_NAME: u8 = 8;
const STARTS_WORD: u8 = 16;
const MARK: u8 = 32;

const CLASSES: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0u8);
    while byte < 128 {
        const NAME: u8 = IN_NAME | IN_METADATA_NAME;
        table[byte as usize] = match byte {
            b'0'..=b'9' => DIGIT | IN_WORD | NAME,
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => STARTS_WORD | IN_WORD | NAME,
            b'.' => IN_WORD | NAME,
            b'-' | b'$' => NAME,
            b'\\' => IN_METADATA_NAME,
            b'=' | b',' | b'*' | b':' | b'|' | b'(' | b')' | b'{' | b'}' | b'[' | b']' | b'<' | b'>' => MARK,
            _ => 0,
        };
        byte += 1;
    }
    table
};

#[inline(always)]
fn is_at(class: u8, text: &[u8], at: usize) -> bool {
    text.get(at).is_some_and(|&byte| CLASSES[usize::from(byte)] & class != 0)
}

/// Where the bytes of `class` from `at` on end.
#[inline(always)]
fn end_of(class: u8, text: &[u8], mut at: usize) -> usize {
    // Most tokens end within a few bytes, which one check of the bounds covers.
    while let Some(ahead) = text.get(at..).and_then(<[u8]>::first_chunk::<8>) {
        for (distance, &byte) in ahead.iter().enumerate() {
            if CLASSES[usize::from(byte)] & class == 0 {
                return at + distance;
            }
        }
        at += ahead.len();
    }
    while is_at(class, text, at) {
        at += 1;
    }
    at
}

/// The token at `start` and its end, if it is of a common kind. Tokens are a third of the cost of reading a body.
#[inline(always)]
pub(crate) fn usual_token_at(text: &[u8], start: usize) -> Option<(Token, usize)> {
    let first = *text.get(start)?;
    let (class, next) = (CLASSES[usize::from(first)], start + 1);
    if class & STARTS_WORD != 0 {
        Some((Token::Word, end_of(IN_WORD, text, next)))
    } else if class & MARK != 0 {
        Some((Token::Mark(first), next))
    } else if first == b'%' && is_at(IN_NAME, text, next) {
        Some((Token::Local, end_of(IN_NAME, text, next + 1)))
    } else {
        (class & DIGIT != 0).then(|| (Token::Number, end_of_number(text, next)))
    }
}

#[inline(always)]
fn end_of_number(text: &[u8], mut at: usize) -> usize {
    loop {
        at = end_of(IN_WORD, text, at);
        if !matches!(text.get(at), Some(b'-' | b'+')) || !matches!(text[at - 1], b'e' | b'E') {
            return at;
        }
        at += 1;
    }
}

/// Any other token, whose `first` byte is at `start`.
#[inline]
pub(crate) fn rarer_token_at(text: &[u8], start: usize, first: u8) -> (Token, usize) {
    let (next, rest) = (start + 1, &text[start + 1..]);
    let quoted = |token, inside: usize| {
        memchr(b'"', &text[inside..]).map_or((Token::Invalid, inside), |length| (token, inside + length + 1))
    };
    let name = |token| match rest.first() {
        Some(b'"') => quoted(token, next + 1),
        _ if is_at(IN_NAME, text, next) => (token, end_of(IN_NAME, text, next)),
        _ => (Token::Invalid, next),
    };
    let has_digit = is_at(DIGIT, text, next);
    match first {
        b'!' if has_digit => (Token::Node, end_of(DIGIT, text, next)),
        b'!' if is_at(IN_METADATA_NAME, text, next) => {
            (Token::MetadataName, end_of(IN_METADATA_NAME, text, next))
        }
        b'@' => name(Token::Global),
        b'%' => name(Token::Local),
        b'$' => name(Token::Comdat),
        b'#' if has_digit => (Token::Group, end_of(DIGIT, text, next)),
        b'^' if has_digit => (Token::Summary, end_of(DIGIT, text, next)),
        b'-' | b'+' if has_digit => (Token::Number, end_of_number(text, next)),
        b'!' | b'#' | b'-' | b'+' => (Token::Mark(first), next),
        b'"' => quoted(Token::String, next),
        b'.' if rest.starts_with(b"..") => (Token::Ellipsis, start + 3),
        b';' => (Token::Comment, next + memchr(b'\n', rest).unwrap_or(rest.len())),
        b'/' if rest.starts_with(b"*")
            && let Some(length) = memchr::memmem::find(&rest[1..], b"*/") =>
        {
            (Token::Comment, start + length + 4)
        }
        // All of a character.
        _ => (Token::Invalid, next + rest.iter().take_while(|&&byte| byte & 0xc0 == 0x80).count()),
    }
}

/// Whether `byte` may stand in a name without quotes.
#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    CLASSES[usize::from(byte)] & IN_NAME != 0
}

/// What a name or string means: `text` without its quotes, if it has any, and with `\\` and `\XX` decoded.
#[inline]
pub fn unquote(text: &str) -> Text<'_> {
    if text.as_bytes().first() != Some(&b'"') {
        return text.into();
    }
    without_quotes(text)
}

fn without_quotes(text: &str) -> Text<'_> {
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

/// The parts of `text` from `start` on that lie outside strings and `;` comments.
fn plain_parts(text: &[u8], mut start: usize) -> impl Iterator<Item = Range<usize>> {
    // The next string or comment may be many marks away, and even many functions.
    const LOOKAHEAD: usize = 1024;
    std::iter::from_fn(move || {
        let ahead = text.get(start..text.len().min(start + LOOKAHEAD)).filter(|it| !it.is_empty())?;
        let part = start..start + memchr2(b'"', b';', ahead).unwrap_or(ahead.len());
        let past = |closer| memchr(closer, &text[part.end + 1..]).map_or(text.len(), |at| part.end + at + 2);
        start = match text.get(part.end) {
            Some(b'"') => past(b'"'),
            Some(b';') => past(b'\n'),
            _ => part.end,
        };
        Some(part)
    })
}

/// The offsets of the bytes `a` and `b` in `text` from `start` on, outside strings and `;` comments.
pub(crate) fn find_marks(text: &[u8], start: usize, a: u8, b: u8) -> impl Iterator<Item = usize> {
    plain_parts(text, start)
        .flat_map(move |part| memchr2_iter(a, b, &text[part.clone()]).map(move |at| part.start + at))
}

/// Calls `found` with each offset that [`find_marks`] would give, for a `mark` that is too frequent to search for.
pub(crate) fn for_each_mark(text: &[u8], mark: u8, mut found: impl FnMut(usize)) {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    for part in plain_parts(text, 0) {
        let (words, rest) = text[part.clone()].as_chunks();
        for (&word, start) in words.iter().zip((part.start..).step_by(8)) {
            let differences = u64::from_le_bytes(word) ^ u64::from_ne_bytes([mark; 8]);
            // The top bit of each byte that is 0.
            let mut matches = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
            while matches != 0 {
                found(start + matches.trailing_zeros() as usize / 8);
                matches &= matches - 1;
            }
        }
        (part.end - rest.len()..part.end).filter(|&at| text[at] == mark).for_each(&mut found);
    }
}
