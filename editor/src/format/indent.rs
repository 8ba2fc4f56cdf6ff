//! Indents lines: statements by their level, and what continues one at least a level deeper than it.

use super::{Line, Piece};
use std::collections::HashMap;
use tinsel_codegen::outline::Outline;

const LEVEL: usize = 2;

/// The indent of a line, as written and as it becomes.
#[derive(Clone, Copy, Default)]
struct Margin {
    written: usize,
    new: usize,
}

impl Margin {
    /// The indent of a line that continues this one, and so moves along with it.
    fn continued(self, written: usize, least: usize) -> usize {
        self.new + written.saturating_sub(self.written).max(least)
    }
}

/// What an open bracket holds.
#[derive(Default)]
struct Frame {
    /// Where the closing bracket goes.
    outer: Margin,
    /// The line on which the current statement started, or else `outer`.
    item: Margin,
    /// The indent of statements, unless the first shares the bracket's line.
    level: Option<usize>,
}

pub fn indent(lines: &mut [Line], outline: &Outline) {
    let closers = leading_closers(lines);
    let is_item = |piece: &Piece| outline.items.binary_search(&piece.token.start).is_ok();
    let mut frames = vec![Frame { level: Some(0), ..Frame::default() }];
    let mut previous = "";
    // The first of the lines of comment that wait for the code which they are about.
    let mut comments = 0;
    for index in 0..lines.len() {
        let pieces = &lines[index].pieces;
        let Some(first) = pieces.iter().find(|piece| !piece.is_comment()) else { continue };
        let (frame, written) = (&frames[frames.len() - 1], pieces[0].column);
        let new = match first.token.text {
            _ if first.closes() => frame.outer.new,
            // The one statement of a `let` without braces.
            _ if is_item(first) && previous == "in" => frame.item.continued(written, 0),
            _ if is_item(first) => frame.level.unwrap_or(frame.outer.continued(written, LEVEL)),
            "else" | "{" if frame.level.is_some() => frame.item.continued(written, 0),
            _ => frame.item.continued(written, LEVEL),
        };
        let of_comments = if first.closes() { new + LEVEL } else { new };
        let margin = Margin { written, new };
        let last = pieces.iter().rposition(|piece| !piece.is_comment());
        for (at, piece) in pieces.iter().enumerate().filter(|(_, piece)| !piece.is_comment()) {
            let frame = frames.last_mut().expect("brackets pair up in what parses");
            if is_item(piece) {
                frame.item = margin;
            }
            if piece.opens() {
                let is_brace = piece.token.text == "{";
                let is_value = outline.blocks.binary_search(&piece.token.start).is_ok();
                // On a continued line, the closing bracket shows what the author has hung the contents from.
                let hangs_from_line = match closers.get(&piece.token.start) {
                    _ if is_brace && !is_value => false,
                    Some(&closer) => closer > frame.item.written,
                    None => is_brace,
                };
                let outer = if hangs_from_line { margin } else { frame.item };
                let level = (is_brace && Some(at) == last).then_some(outer.new + LEVEL);
                frames.push(Frame { outer, item: outer, level });
            } else if piece.closes() {
                frames.pop();
            }
            previous = piece.token.text;
        }
        lines[comments..index].iter_mut().for_each(|line| line.pieces[0].gap = of_comments);
        lines[index].pieces[0].gap = new;
        comments = index + 1;
    }
}

/// For each bracket whose partner starts a line: the indent of that line.
fn leading_closers(lines: &[Line]) -> HashMap<usize, usize> {
    let (mut open, mut closers) = (Vec::new(), HashMap::new());
    for line in lines {
        for (at, piece) in line.pieces.iter().filter(|piece| !piece.is_comment()).enumerate() {
            if piece.opens() {
                open.push(piece.token.start);
            } else if piece.closes() {
                closers.extend(open.pop().filter(|_| at == 0).map(|opener| (opener, line.pieces[0].column)));
            }
        }
    }
    closers
}
