//! A cursor over tokens, with what every part of the grammar needs.

use crate::lexer::{Token, is_name_byte, unquote};
use crate::{Error, ErrorKind, Text};
use logos::{Lexer, Logos};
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
    lexer: Lexer<'a, Token>,
    /// Where the token before the current one ends.
    previous_end: usize,
}

impl<'a> Parser<'a> {
    /// A parser whose current token is the first from `offset` on.
    pub(crate) fn at(source: Source<'a>, offset: usize) -> Parser<'a> {
        let mut lexer = Token::lexer(source.text);
        lexer.bump(offset);
        let mut parser = Parser { source, token: Token::End, lexer, previous_end: offset };
        parser.advance();
        parser
    }

    /// Where the current token starts.
    #[inline]
    pub fn offset(&self) -> usize {
        self.lexer.span().start
    }

    /// The text of the current token.
    #[inline]
    pub fn text(&self) -> &'a str {
        self.lexer.slice()
    }

    /// The text from `start` to the end of the last token taken.
    pub fn text_since(&self, start: usize) -> &'a str {
        &self.source.text[start..self.previous_end.max(start)]
    }

    /// Takes the current token, and gives its text.
    pub fn advance(&mut self) -> &'a str {
        let text = self.text();
        self.previous_end = self.lexer.span().end;
        self.token = Token::Comment;
        while self.token == Token::Comment {
            self.token = self.lexer.next().map_or(Token::End, |token| token.unwrap_or(Token::Invalid));
        }
        text
    }

    /// Makes the first token from `offset` on the current one.
    pub fn jump(&mut self, offset: usize) {
        *self = Parser::at(self.source, offset);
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
        if self.token == Token::Word { self.text() } else { "" }
    }

    /// Whether the current token is `mark`.
    #[inline]
    pub fn is(&self, mark: u8) -> bool {
        self.token == Token::Mark(mark)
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

    /// Takes a power of two.
    pub fn alignment(&mut self) -> Parsed<u64> {
        let start = self.offset();
        let align: u64 = self.number()?;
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
    pub fn name(&mut self) -> Text<'a> {
        unquote(&self.advance()[1..])
    }

    /// Takes `addrspace(N)`, if it is there.
    pub fn address_space(&mut self) -> Parsed<Option<u32>> {
        if !self.eat_word("addrspace") {
            return Ok(None);
        }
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
