//! A cursor over tokens, with what every part of the grammar needs.

use crate::lexer::{Token, is_name_byte, rarer_token_at, unquote, usual_token_at};
use crate::{Error, ErrorKind, Text};
use std::str::FromStr;

/// What was read, or the mistake in it.
pub type Parsed<T> = Result<T, Error>;

/// IR text that starts at the beginning of line `first_line` of its file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Source<'a> {
    pub text: &'a str,
    pub first_line: u32,
}

impl Source<'_> {
    pub fn place_of(&self, offset: usize) -> (u32, u32) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.first_line + memchr::memchr_iter(b'\n', before.as_bytes()).count() as u32;
        (line, before[line_start..].chars().count() as u32 + 1)
    }

    #[cold]
    pub fn error(&self, offset: usize, kind: ErrorKind) -> Error {
        let (line, column) = self.place_of(offset);
        Error { line, column, kind }
    }
}

/// A cursor over the tokens of a module. See [`Module::parser_at`](crate::Module::parser_at).
#[derive(Clone)]
pub struct Parser<'a> {
    pub(crate) source: Source<'a>,
    /// The current token.
    pub token: Token,
    text: &'a str,
    start: usize,
    /// How many lines have ended so far, and the offset up to which they are counted.
    lines: u32,
    counted_to: usize,
    /// Where the token before the current one ends.
    previous_end: usize,
}

impl<'a> Parser<'a> {
    /// A parser whose current token is the first from `offset` on.
    pub(crate) fn at(source: Source<'a>, offset: usize) -> Parser<'a> {
        let mut parser = Parser {
            source,
            token: Token::End,
            text: "",
            start: offset,
            lines: 0,
            counted_to: offset,
            previous_end: offset,
        };
        parser.jump(offset);
        parser
    }

    /// Where the current token starts.
    #[inline]
    pub fn offset(&self) -> usize {
        self.start
    }

    /// The text of the current token.
    #[inline]
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// The text from `start` to the end of the last token taken.
    pub fn text_since(&self, start: usize) -> &'a str {
        &self.source.text[start..self.previous_end.max(start)]
    }

    /// How many ends of lines lie between where the parser began and the current token, except in text that it jumped over.
    #[inline]
    pub fn lines_passed(&self) -> u32 {
        self.lines
    }

    /// Takes the current token, and gives its text.
    #[inline]
    pub fn advance(&mut self) -> &'a str {
        let text = self.text;
        self.jump(self.start + text.len());
        text
    }

    /// Makes the first token from `offset` on the current one.
    #[inline(never)]
    pub fn jump(&mut self, offset: usize) {
        let whole = self.source.text;
        let start = match whole.as_bytes().get(offset) {
            Some(b' ') => offset + 1,
            Some(b'\n') if whole.as_bytes()[offset..].starts_with(b"\n  ") && offset >= self.counted_to => {
                (self.lines, self.counted_to) = (self.lines + 1, offset + 1);
                offset + 3
            }
            _ => offset,
        };
        self.previous_end = offset;
        match usual_token_at(whole.as_bytes(), start)
            .and_then(|(token, end)| Some((token, whole.get(start..end)?)))
        {
            Some((token, text)) => (self.token, self.start, self.text) = (token, start, text),
            None => self.search(start),
        }
    }

    /// Makes the first token from `at` on the current one, of whatever kind it is and whatever comes before it.
    #[inline(never)]
    fn search(&mut self, mut at: usize) {
        let bytes = self.source.text.as_bytes();
        while let Some(&first) = bytes.get(at) {
            if matches!(first, b' ' | b'\n' | b'\r' | b'\t') {
                at += 1;
                if first == b'\n' && at > self.counted_to {
                    (self.lines, self.counted_to) = (self.lines + 1, at);
                }
                continue;
            }
            let (token, end) = usual_token_at(bytes, at).unwrap_or_else(|| rarer_token_at(bytes, at, first));
            if !matches!(token, Token::Comment) {
                (self.token, self.start, self.text) = (token, at, &self.source.text[at..end]);
                return;
            } else if first == b'/' && at >= self.counted_to {
                self.lines += memchr::memchr_iter(b'\n', &bytes[at..end]).count() as u32;
                self.counted_to = end;
            }
            at = end;
        }
        (self.token, self.start, self.text) = (Token::End, bytes.len(), "");
    }

    /// A mistake at `offset`.
    pub fn error_at(&self, offset: usize, kind: ErrorKind) -> Error {
        self.source.error(offset, kind)
    }

    /// Takes a label with its colon, if one is there. Labels may be spelled as no other token is.
    pub fn label(&mut self) -> Option<Text<'a>> {
        let rest = &self.source.text[self.offset()..];
        let length = match self.token {
            Token::String => self.text().len(),
            _ => rest.bytes().take_while(|&byte| is_name_byte(byte)).count(),
        };
        (length > 0 && rest[length..].starts_with(':')).then(|| {
            self.jump(self.offset() + length + 1);
            unquote(&rest[..length])
        })
    }

    /// The token after the current one.
    pub fn peek(&self) -> Token {
        let mut ahead = self.clone();
        ahead.advance();
        ahead.token
    }

    /// A mistake at the current token.
    pub fn fail<T>(&self, kind: ErrorKind) -> Parsed<T> {
        Err(self.source.error(self.offset(), kind))
    }

    /// The mistake that `what` is not here.
    pub fn expected<T>(&self, what: &'static str) -> Parsed<T> {
        self.fail(ErrorKind::Expected(what))
    }

    /// The current token if it is a word, or else nothing.
    #[inline]
    pub fn word(&self) -> &'a str {
        if matches!(self.token, Token::Word) { self.text() } else { "" }
    }

    /// Whether the current token is `mark`.
    #[inline]
    pub fn is(&self, mark: u8) -> bool {
        matches!(self.token, Token::Mark(own) if own == mark)
    }

    /// Takes `mark`, if it is there.
    #[inline]
    pub fn eat(&mut self, mark: u8) -> bool {
        self.is(mark).then(|| self.advance()).is_some()
    }

    /// Takes `word`, if it is there.
    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        (self.word() == word).then(|| self.advance()).is_some()
    }

    /// Takes the mark that `quoted` shows between quotes.
    #[inline]
    pub fn expect(&mut self, quoted: &'static str) -> Parsed<()> {
        if self.eat(quoted.as_bytes()[1]) { Ok(()) } else { self.expected(quoted) }
    }

    /// The value of the current token if it is a few digits after so many bytes, as most numbers and names are.
    #[inline]
    pub fn small_number(&self, prefix: usize) -> Option<u32> {
        let digits = self.text.as_bytes().get(prefix..).filter(|digits| (1..=9).contains(&digits.len()))?;
        digits
            .iter()
            .try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + u32::from(byte - b'0')))
    }

    /// Takes a decimal number.
    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        if self.token != Token::Number {
            return self.expected("a number");
        }
        self.number_after(0)
    }

    /// Takes a token that is a number behind a prefix, as `!7` and `i32` are.
    pub fn number_after<T: FromStr>(&mut self, prefix: usize) -> Parsed<T> {
        let number = self.text()[prefix..].parse().or_else(|_| self.fail(ErrorKind::OutOfRange))?;
        self.advance();
        Ok(number)
    }

    /// Takes a token such as `#7`.
    pub fn group_number(&mut self) -> Parsed<u32> {
        self.small_number(1).inspect(|_| _ = self.advance()).map_or_else(|| self.number_after(1), Ok)
    }

    /// Takes a power of two.
    pub fn alignment(&mut self) -> Parsed<u64> {
        let start = self.offset();
        let small = self.small_number(0).inspect(|_| _ = self.advance());
        let align = small.map_or_else(|| self.number(), |align| Ok(u64::from(align)))?;
        if align.is_power_of_two() {
            Ok(align)
        } else {
            Err(self.source.error(start, ErrorKind::BadAlignment))
        }
    }

    /// Takes a string, and gives what it means.
    pub fn string(&mut self) -> Parsed<Text<'a>> {
        if self.token == Token::String { Ok(unquote(self.advance())) } else { self.expected("a string") }
    }

    /// Takes a name, and gives it without its sigil and quotes.
    #[inline]
    pub fn name(&mut self) -> Text<'a> {
        unquote(&self.advance()[1..])
    }

    /// Takes `addrspace(N)`, if it is there.
    #[inline]
    pub fn address_space(&mut self) -> Parsed<Option<u32>> {
        if self.text != "addrspace" {
            return Ok(None);
        }
        let after = self.start + self.text.len();
        if let [b'(', digit @ b'0'..=b'9', b')', ..] = self.source.text.as_bytes()[after..] {
            self.jump(after + 3);
            return Ok(Some((digit - b'0').into()));
        }
        self.advance();
        self.expect("'('")?;
        let space = self.number()?;
        self.expect("')'")?;
        Ok(Some(space))
    }

    /// Takes items with commas between them, and the mark that `closer` shows between quotes.
    pub fn list<T>(
        &mut self,
        closer: &'static str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.is(closer.as_bytes()[1]) && (items.is_empty() || self.eat(b',')) {
            items.push(item(self)?);
        }
        self.expect(closer)?;
        Ok(items)
    }

    /// Takes the current opening bracket and all up to its match, and gives what is between them.
    pub fn bracketed(&mut self) -> Parsed<&'a str> {
        let (start, mut depth) = (self.offset(), 0usize);
        loop {
            match self.token {
                Token::Mark(b'(' | b'[' | b'{' | b'<') => depth += 1,
                _ if depth == 0 => return self.expected("an opening bracket"),
                Token::Mark(b')' | b']' | b'}' | b'>') => depth -= 1,
                Token::End | Token::Invalid => {
                    let opener = self.source.text.as_bytes()[start].into();
                    return Err(self.source.error(start, ErrorKind::Unclosed(opener)));
                }
                _ => {}
            }
            let end = self.offset();
            self.advance();
            if depth == 0 {
                return Ok(self.source.text[start + 1..end].trim());
            }
        }
    }

    /// Takes a value that follows its type, and gives its text.
    pub fn value(&mut self) -> Parsed<&'a str> {
        let start = self.offset();
        match (self.token, self.word()) {
            (Token::Number | Token::Global | Token::Local, _)
            | (_, "true" | "false" | "null" | "none" | "undef" | "poison" | "zeroinitializer") => {
                self.advance();
            }
            (_, "c" | "dso_local_equivalent" | "no_cfi") => {
                self.advance();
                self.advance();
            }
            (_, word) if word.get(1..3) == Some("0x") => {
                self.advance();
            }
            (Token::Mark(b'+' | b'-'), _) => {
                self.float(crate::FloatFormat::Double)?;
            }
            (Token::Word | Token::Mark(b'[' | b'{' | b'<'), _) => {
                while self.token == Token::Word {
                    if self.advance() == "inrange" {
                        self.bracketed()?;
                    }
                }
                self.bracketed()?;
            }
            _ => return self.expected("a value"),
        }
        Ok(self.text_since(start))
    }
}
