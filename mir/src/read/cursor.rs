//! A place in a body, and the smallest pieces of its syntax. No method skips blanks unless it says so.

use super::{Lines, Read, ReadError, ReadErrorKind};
use crate::Position;
use memchr::memchr;
use tinsel_ir::is_name_byte;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    lines: Lines<'a>,
    /// The offset of the next byte. It is always between characters.
    pub at: usize,
    pub line: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(lines: Lines<'a>) -> Cursor<'a> {
        Cursor { lines, at: 0, line: lines.first }
    }

    pub fn text(&self) -> &'a str {
        self.lines.text
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.lines.text.as_bytes()[self.at..]
    }

    /// The text from `start` to here.
    #[inline]
    pub fn since(&self, start: usize) -> &'a str {
        &self.lines.text[start..self.at]
    }

    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.at >= self.lines.text.len()
    }

    /// The next byte. The end of the text looks like the end of a line.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.peek_ahead(0)
    }

    #[inline]
    pub fn peek_ahead(&self, distance: usize) -> u8 {
        self.lines.text.as_bytes().get(self.at + distance).copied().unwrap_or(b'\n')
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let is_there = self.lines.text.as_bytes().get(self.at) == Some(&byte);
        if is_there {
            self.at += 1;
        }
        is_there
    }

    #[inline]
    pub fn eat_text(&mut self, text: &str) -> bool {
        let is_there = self.rest().starts_with(text.as_bytes());
        if is_there {
            self.at += text.len();
        }
        is_there
    }

    /// Takes `word` and the blanks after it, unless it only starts a longer word.
    #[inline(always)]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let is_there = !is_name_byte(self.peek_ahead(word.len())) && self.eat_text(word);
        if is_there {
            self.skip_blanks();
        }
        is_there
    }

    /// Takes `mark` and the blanks after it.
    #[inline(always)]
    pub fn eat_mark(&mut self, mark: u8) -> bool {
        let is_there = self.eat(mark);
        if is_there {
            self.skip_blanks();
        }
        is_there
    }

    /// Takes the mark that `quoted` shows between quotes, and the blanks on both sides.
    #[inline(always)]
    pub fn expect(&mut self, quoted: &'static str) -> Read<()> {
        self.skip_blanks();
        if self.eat_mark(quoted.as_bytes()[1]) { Ok(()) } else { self.expected(quoted) }
    }

    /// Skips blanks and `/* */` comments within the line.
    #[inline(always)]
    pub fn skip_blanks(&mut self) {
        while self.peek() == b' ' {
            self.at += 1;
        }
        if matches!(self.peek(), b'\t' | b'\r' | b'/') {
            self.skip_rare_blanks();
        }
    }

    #[cold]
    fn skip_rare_blanks(&mut self) {
        loop {
            self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'));
            let Some(comment) = self.rest().strip_prefix(b"/*") else { return };
            let Some(length) = comment.windows(2).position(|pair| pair == b"*/" || pair[0] == b'\n') else {
                return;
            };
            if comment[length] == b'\n' {
                return;
            }
            self.at += length + 4;
        }
    }

    /// Whether only a comment is left of the line.
    #[inline]
    pub fn is_at_line_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b';')
    }

    /// Goes to the start of the next line.
    #[inline]
    pub fn next_line(&mut self) {
        if !self.eat(b'\n') {
            self.at += memchr(b'\n', self.rest()).map_or(self.rest().len(), |length| length + 1);
        }
        self.line += 1;
    }

    /// `accept` must treat all bytes outside ASCII alike.
    #[inline]
    pub fn skip_while(&mut self, accept: impl Fn(u8) -> bool) {
        let rest = self.rest();
        self.at += rest.iter().position(|&byte| !accept(byte)).unwrap_or(rest.len());
    }

    /// Takes a name without quotes, which may be empty.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        let start = self.at;
        self.skip_while(is_name_byte);
        self.since(start)
    }

    /// Takes a name that a dot ends, as those of registers are.
    #[inline]
    pub fn undotted_word(&mut self) -> &'a str {
        let start = self.at;
        self.skip_while(|byte| is_name_byte(byte) && byte != b'.');
        self.since(start)
    }

    /// Takes a name, with its quotes if it has any.
    #[inline]
    pub fn name(&mut self) -> Read<&'a str> {
        match self.peek() {
            b'"' => self.quoted(),
            byte if is_name_byte(byte) => Ok(self.word()),
            _ => self.expected("a name"),
        }
    }

    /// Takes the quote that is next and all up to its match, both included.
    pub fn quoted(&mut self) -> Read<&'a str> {
        let (start, quote) = (self.at, self.peek());
        self.at += 1;
        self.skip_while(|byte| byte != quote && byte != b'\n');
        if self.eat(quote) { Ok(self.since(start)) } else { self.expected("a closing quote") }
    }

    /// Takes text up to the end of the line, or up to where `stops` accepts the rest outside brackets and quotes.
    pub fn balanced(&mut self, stops: impl Fn(&[u8]) -> bool) -> Read<&'a str> {
        let (start, mut depth) = (self.at, 0usize);
        while !self.is_at_line_end() && (depth > 0 || !stops(self.rest())) {
            match self.peek() {
                b'"' | b'`' => {
                    self.quoted()?;
                    continue;
                }
                b'(' | b'<' | b'{' => depth += 1,
                b')' | b'>' | b'}' if depth == 0 => break,
                b')' | b'>' | b'}' => depth -= 1,
                _ => {}
            }
            self.at = self.lines.text.ceil_char_boundary(self.at + 1);
        }
        if depth == 0 { Ok(self.since(start).trim_end()) } else { self.expected("a closing bracket") }
    }

    /// Takes decimal digits.
    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Read<T> {
        let (start, mut value) = (self.at, 0u64);
        while let digit @ ..=9 = self.peek().wrapping_sub(b'0') {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            self.at += 1;
        }
        let value = match self.at - start {
            0 => return self.expected("a number"),
            1..=19 => Some(value),
            _ => self.since(start).parse().ok(),
        };
        value
            .and_then(|value| T::try_from(value).ok())
            .ok_or_else(|| self.error_at(start, ReadErrorKind::OutOfRange))
    }

    /// Takes a number that fits 64 bits, signed or not.
    #[inline]
    pub fn signed_number(&mut self) -> Read<i64> {
        let start = self.at;
        if !self.eat(b'-') {
            return Ok(self.number::<u64>()? as i64);
        }
        0i64.checked_sub_unsigned(self.number()?)
            .ok_or_else(|| self.error_at(start, ReadErrorKind::OutOfRange))
    }

    /// Takes hexadecimal digits.
    pub fn hexadecimal<T: TryFrom<u64>>(&mut self) -> Read<T> {
        let start = self.at;
        self.skip_while(|byte| byte.is_ascii_hexdigit());
        if self.at == start {
            return self.expected("a number");
        }
        let value = u64::from_str_radix(self.since(start), 16).ok().and_then(|value| T::try_from(value).ok());
        value.ok_or_else(|| self.error_at(start, ReadErrorKind::OutOfRange))
    }

    pub fn decimal_or_hexadecimal<T: TryFrom<u64>>(&mut self) -> Read<T> {
        if self.eat_text("0x") { self.hexadecimal() } else { self.number() }
    }

    /// Takes blanks and then `+ N` or `- N`, if that is there.
    #[inline]
    pub fn offset(&mut self) -> Read<i64> {
        self.skip_blanks();
        let is_negative = self.peek() == b'-';
        if !self.eat_mark(b'+') && !self.eat_mark(b'-') {
            return Ok(0);
        }
        let offset = self.signed_number()?;
        Ok(if is_negative { offset.wrapping_neg() } else { offset })
    }

    #[cold]
    pub fn error_at(&self, offset: usize, kind: ReadErrorKind) -> ReadError {
        let before = &self.lines.text[..offset];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.lines.first + memchr::memchr_iter(b'\n', before.as_bytes()).count() as u32;
        ReadError::new(Position { line, column: before[line_start..].chars().count() as u32 + 1 }, kind)
    }

    #[inline]
    pub fn fail_at<T>(&self, offset: usize, kind: ReadErrorKind) -> Read<T> {
        Err(self.error_at(offset, kind))
    }

    #[inline]
    pub fn expected<T>(&self, what: &'static str) -> Read<T> {
        self.fail_at(self.at, ReadErrorKind::Expected(what))
    }

    /// The error for the name from `start` to here.
    #[cold]
    pub fn undefined(&self, start: usize, what: &'static str) -> ReadError {
        self.error_at(start, ReadErrorKind::Undefined { what, name: self.since(start).to_owned() })
    }
}
