//! Whether a space stands between two tokens. Where the grammar looks at space, the author's choice stays.

use super::{Line, Piece};
use tinsel_codegen::outline::TokenKind;

pub fn space(line: &mut Line) {
    for index in 1..line.pieces.len() {
        let (left, right) = (&line.pieces[index - 1], &line.pieces[index]);
        let is_trailing_comment = right.is_comment() && index + 1 == line.pieces.len();
        line.pieces[index].gap = if is_trailing_comment {
            right.written_gap.clamp(1, 2)
        } else {
            usize::from(is_spaced(left, right).unwrap_or(right.written_gap > 0))
        };
    }
}

fn is_spaced(left: &Piece, right: &Piece) -> Option<bool> {
    match (left.token.text, right.token.text) {
        _ if left.is_comment() || right.is_comment() => None,
        (_, "," | ";") | ("{", "}") => Some(false),
        ("{", _) | (_, "}") => Some(true),
        // Together these may be read as a shift.
        ("<", "<") => None,
        _ if left.opens() || right.closes() => Some(false),
        ("," | ";" | "=" | "=>" | "->", _) | (_, "=" | "=>" | "->") | ("}", "else") => Some(true),
        (_, "{") if left.token.kind != TokenKind::Sign || left.closes() => Some(true),
        _ => None,
    }
}
