//! The tokens and the structure of one file, for tools that work on its text.

use crate::diagnostics::{Diagnostics, Reporter, Source};
use crate::parse::{self, Pair, Syntax};
use crate::scan;
use std::ops::Range;

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A name, a keyword or digits.
    Word,
    /// `$x`.
    Variable,
    /// A string, with its quotes.
    String,
    /// A comment of either kind.
    Comment,
    /// An operator, a bracket or any other character.
    Sign,
}

/// A piece of text that space may not split.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    /// What it is.
    pub kind: TokenKind,
    /// The offset of its first byte.
    pub start: usize,
    /// Its spelling.
    pub text: &'a str,
}

impl Token<'_> {
    /// Its bytes.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// The tokens of any text, comments included. `<<` and `>>` are two each, since they may be brackets.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    const SIGNS: [&str; 10] = ["..=", "..", "=>", "->", "==", "!=", "<=", ">=", "&&", "||"];
    let (bytes, mut tokens) = (text.as_bytes(), Vec::new());
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}']);
        let start = text.len() - rest.len();
        let (kind, length) = match rest.as_bytes() {
            [] => return tokens,
            [b'/', b'/', ..] => (TokenKind::Comment, rest.find('\n').unwrap_or(rest.len())),
            [b'/', b'*', ..] => {
                (TokenKind::Comment, scan::comment_end(bytes, start).unwrap_or(text.len()) - start)
            }
            [b'"', ..] => (TokenKind::String, scan::string_end(bytes, start) - start),
            [b'$', ..] => (TokenKind::Variable, scan::first_token(rest).len()),
            [first, ..] if scan::is_letter(*first) => (TokenKind::Word, scan::first_token(rest).len()),
            // A closing bracket before `=>` or `==`.
            [b'>', b'=', b'>' | b'=', ..] => (TokenKind::Sign, 1),
            _ => {
                let sign = SIGNS.iter().find(|sign| rest.starts_with(*sign));
                (TokenKind::Sign, sign.map_or(rest.ceil_char_boundary(1), |sign| sign.len()))
            }
        };
        tokens.push(Token { kind, start, text: &rest[..length] });
        rest = &rest[length..];
    }
}

/// A name that means something only in part of a file: a parameter, a field, a loop variable or a `let`.
#[derive(Clone, Debug)]
pub struct Local {
    /// Where it is declared.
    pub name: Range<usize>,
    /// Where it can be used.
    pub scope: Range<usize>,
}

/// The structure of a file. Places are byte offsets. Statements with a syntax error are left out.
#[derive(Debug, Default)]
pub struct Outline {
    /// Each statement and arm with all that it holds, inner ones first.
    pub statements: Vec<Range<usize>>,
    /// Where each statement, arm, field and step of a block starts, in order.
    pub items: Vec<usize>,
    /// The `{` of each block that is a value, in order.
    pub blocks: Vec<usize>,
    /// Each `<` and `>` that is a bracket, in order.
    pub angles: Vec<usize>,
    /// The local names.
    pub locals: Vec<Local>,
    /// The syntax errors, if there are any.
    pub errors: Option<Diagnostics>,
    /// Every node of the parse, and its length without space.
    shape: Vec<(Syntax, u32)>,
}

impl Outline {
    /// Parses `text`, which messages call `path`.
    pub fn new(path: &str, text: &str) -> Outline {
        let run = || {
            let mut builder = Builder::new(text);
            let reporter = Reporter::default();
            parse::parse_watched(text, 0, &reporter, &mut Vec::new(), &mut |pair, whole| {
                builder.statement(pair, whole)
            });
            let mut outline = builder.outline;
            for places in [&mut outline.items, &mut outline.blocks, &mut outline.angles] {
                places.sort_unstable();
            }
            outline.errors = (!reporter.is_clean())
                .then(|| reporter.finish(vec![Source::new(path.into(), path.into(), text, 0)]));
            outline
        };
        crate::threads::on_large_stack(run)
            .unwrap_or_else(|error| Outline { errors: Some(error), ..Outline::default() })
    }

    /// Whether two texts that differ only in space are read in the same way.
    pub fn reads_like(&self, other: &Outline) -> bool {
        self.errors.is_none() && other.errors.is_none() && self.shape == other.shape
    }
}

struct Builder {
    outline: Outline,
    /// For each offset, how many bytes before it are neither space nor comment.
    solid_before: Vec<u32>,
    /// The `const`s and `fn`s that are local if a statement turns out to be around them.
    pending: Vec<Range<usize>>,
    /// Where the current statement starts.
    offset: usize,
}

impl Builder {
    fn new(text: &str) -> Builder {
        let mut solid_before = vec![0];
        let mut count = 0;
        for byte in scan::clean(text).unwrap_or_default().bytes() {
            count += u32::from(!matches!(byte, b' ' | b'\n'));
            solid_before.push(count);
        }
        Builder { outline: Outline::default(), solid_before, pending: Vec::new(), offset: 0 }
    }

    fn range(&self, pair: &Pair) -> Range<usize> {
        self.offset + pair.as_span().start()..self.offset + pair.as_span().end()
    }

    fn statement(&mut self, pair: Pair, whole: Range<usize>) {
        self.offset = whole.start;
        self.outline.items.push(whole.start);
        let first = pair.clone().into_inner().next();
        match (pair.as_rule(), first) {
            (Syntax::constant | Syntax::function, Some(name)) => self.pending.extend(self.names(name)),
            (Syntax::foreach | Syntax::multiclass | Syntax::arms | Syntax::pattern, _) => {
                while let Some(name) = self.pending.pop_if(|name| name.start > whole.start) {
                    self.outline.locals.push(Local { scope: name.start..whole.end, name });
                }
            }
            _ => {}
        }
        self.node(pair, &whole);
        self.outline.statements.push(whole);
    }

    /// The names in a word, a binder or a list of words.
    fn names(&self, pair: Pair) -> Vec<Range<usize>> {
        if pair.as_rule() == Syntax::word {
            return vec![self.range(&pair)];
        }
        pair.into_inner().flat_map(|part| self.names(part)).collect()
    }

    /// `scope` is the statement, block or list that is nearest around `pair`.
    fn node(&mut self, pair: Pair, scope: &Range<usize>) {
        let (syntax, range) = (pair.as_rule(), self.range(&pair));
        self.outline.shape.push((syntax, self.solid_before[range.end] - self.solid_before[range.start]));
        let child = |wanted| pair.clone().into_inner().find(|part| part.as_rule() == wanted);
        let declared = match syntax {
            Syntax::foreach | Syntax::mapped | Syntax::local => child(Syntax::binder),
            Syntax::function => child(Syntax::words),
            Syntax::parameter | Syntax::field => child(Syntax::field_type).and(child(Syntax::word)),
            _ => None,
        };
        for name in declared.map(|part| self.names(part)).unwrap_or_default() {
            let start = if syntax == Syntax::local { range.end } else { scope.start };
            self.outline.locals.push(Local { name, scope: start..scope.end });
        }
        match syntax {
            Syntax::field | Syntax::local | Syntax::step => self.outline.items.push(range.start),
            Syntax::block => self.outline.blocks.push(range.start),
            Syntax::parent | Syntax::instance | Syntax::parameters | Syntax::field_type | Syntax::vector => {
                if let Some(open) = pair.as_str().find('<') {
                    self.outline.angles.extend([range.start + open, range.end - 1]);
                }
            }
            _ => {}
        }
        let scope = if matches!(syntax, Syntax::block | Syntax::list) { &range } else { scope };
        pair.into_inner().for_each(|part| self.node(part, scope));
    }
}
