//! The formatter. It changes space only, and keeps the author's line breaks and columns.

mod align;
mod files;
mod indent;
mod spacing;

pub use files::{format_file, rule_files};

use std::path::PathBuf;
use tinsel_codegen::Diagnostics;
use tinsel_codegen::outline::{Outline, Token, TokenKind, tokens};

const TAB_STOP: usize = 4;

/// Why something was not formatted.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// The text has syntax errors.
    #[error("{0}")]
    Syntax(Diagnostics),
    /// The result would be read differently, which is a fault of the formatter.
    #[error("{0} is left alone, since formatting it would change how it is read")]
    Meaning(String),
    /// A file or a folder could not be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, std::io::Error),
    /// A file could not be replaced.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, std::io::Error),
}

/// A token in its line.
struct Piece<'a> {
    token: Token<'a>,
    /// Whether it is a `<` or `>` that is a bracket.
    is_angle: bool,
    /// Its column as written.
    column: usize,
    /// The space before it as written.
    written_gap: usize,
    /// The space that it gets. That of the first in a line is the indent.
    gap: usize,
}

impl Piece<'_> {
    fn is_comment(&self) -> bool {
        self.token.kind == TokenKind::Comment
    }

    fn opens(&self) -> bool {
        matches!(self.token.text, "(" | "[" | "{") || self.is_angle && self.token.text == "<"
    }

    fn closes(&self) -> bool {
        matches!(self.token.text, ")" | "]" | "}") || self.is_angle && self.token.text == ">"
    }

    fn width(&self) -> usize {
        self.token.text.chars().count()
    }
}

/// A line with at least one token.
struct Line<'a> {
    pieces: Vec<Piece<'a>>,
    follows_blank: bool,
}

impl Line<'_> {
    fn indent(&self) -> usize {
        self.pieces[0].gap
    }

    fn is_comment(&self) -> bool {
        self.pieces.iter().all(Piece::is_comment)
    }
}

/// `text` formatted. Messages call it `name`.
pub fn format(name: &str, text: &str) -> Result<String, FormatError> {
    let mut outline = Outline::new(name, text);
    if let Some(errors) = outline.errors.take() {
        return Err(FormatError::Syntax(errors));
    }
    let mut lines = lines(text, &outline);
    lines.iter_mut().for_each(spacing::space);
    indent::indent(&mut lines, &outline);
    align::align(&mut lines);
    let formatted = print(&lines);
    if formatted == text || Outline::new(name, &formatted).reads_like(&outline) {
        Ok(formatted)
    } else {
        Err(FormatError::Meaning(name.into()))
    }
}

fn lines<'a>(text: &'a str, outline: &Outline) -> Vec<Line<'a>> {
    let mut lines: Vec<Line> = Vec::new();
    let (mut end, mut column) = (0, 0);
    for token in tokens(text) {
        let space = &text[end..token.start];
        let breaks = space.matches('\n').count();
        if breaks > 0 || lines.is_empty() {
            lines.push(Line { pieces: Vec::new(), follows_blank: breaks > 1 && !lines.is_empty() });
            column = 0;
        }
        let before = column;
        for character in space.rsplit('\n').next().unwrap_or_default().chars() {
            column += match character {
                '\t' => TAB_STOP - column % TAB_STOP,
                '\u{feff}' => 0,
                _ => 1,
            };
        }
        let is_angle = token.text.len() == 1 && outline.angles.binary_search(&token.start).is_ok();
        let piece = Piece { token, is_angle, column, written_gap: column - before, gap: 0 };
        (end, column) = (token.range().end, column + piece.width());
        lines.last_mut().expect("the first token starts a line").pieces.push(piece);
    }
    lines
}

fn print(lines: &[Line]) -> String {
    let mut text = String::new();
    for line in lines {
        text.extend(line.follows_blank.then_some('\n'));
        for piece in &line.pieces {
            text.extend(std::iter::repeat_n(' ', piece.gap));
            // Only a comment holds line breaks, or ends in space.
            for (index, part) in piece.token.text.split('\n').enumerate() {
                text.extend((index > 0).then_some('\n'));
                text.push_str(part.trim_end_matches([' ', '\t', '\r']));
            }
        }
        text.push('\n');
    }
    text
}
