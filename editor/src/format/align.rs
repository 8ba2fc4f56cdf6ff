//! Keeps the columns that the author has lined up over neighbouring lines.

use super::{Line, Piece};
use petgraph::unionfind::UnionFind;
use std::collections::BTreeMap;

/// A token with space before it, which may be part of a column.
struct Cell {
    line: usize,
    piece: usize,
    /// Its column once its line is indented.
    column: usize,
}

pub fn align(lines: &mut [Line]) {
    let (mut cells, mut starts) = (Vec::new(), vec![0]);
    for (line, each) in lines.iter().enumerate() {
        for (piece, it) in each.pieces.iter().enumerate().skip(1) {
            if it.gap > 0 && it.written_gap > 0 {
                cells.push(Cell { line, piece, column: it.column - each.pieces[0].column + each.indent() });
            }
        }
        starts.push(cells.len());
    }
    let piece = |cell: &Cell| &lines[cell.line].pieces[cell.piece];
    let mut sets = UnionFind::new(cells.len());
    for (upper, lower) in neighbours(lines) {
        let above = &cells[starts[upper]..starts[upper + 1]];
        for (index, cell) in cells.iter().enumerate().take(starts[lower + 1]).skip(starts[lower]) {
            if let Ok(at) = above.binary_search_by_key(&cell.column, |other| other.column)
                && role(piece(&above[at])) == role(piece(cell))
            {
                sets.union(starts[upper] + at, index);
            }
        }
    }
    let mut columns: BTreeMap<_, Vec<&Cell>> = BTreeMap::new();
    for (index, cell) in cells.iter().enumerate() {
        columns.entry((cell.column, sets.find_mut(index))).or_default().push(cell);
    }
    columns.retain(|_, all| all.len() > 1 && all.iter().any(|it| piece(it).written_gap > piece(it).gap));

    // From left to right, since a column moves when what stands before it has grown.
    let mut cursors = vec![Cursor::default(); lines.len()];
    for ((written, _), all) in columns {
        let least = all.iter().map(|cell| cursors[cell.line].column_of(cell.piece, &lines[cell.line]));
        let column = least.fold(written, usize::max);
        for cell in all {
            let line = &mut lines[cell.line];
            line.pieces[cell.piece].gap += column - cursors[cell.line].column_of(cell.piece, line);
        }
    }
    continue_comments(lines);
}

/// Measures a line from left to right.
#[derive(Clone, Default)]
struct Cursor {
    pieces: usize,
    width: usize,
}

impl Cursor {
    fn column_of(&mut self, piece: usize, line: &Line) -> usize {
        self.width += line.pieces[self.pieces..piece].iter().map(|it| it.gap + it.width()).sum::<usize>();
        self.pieces = piece;
        self.width + line.pieces[piece].gap
    }
}

/// Tokens of different roles share a column only by chance.
fn role<'a>(piece: &Piece<'a>) -> &'a str {
    match piece.token.text {
        _ if piece.is_comment() => "//",
        separator @ ("=>" | "=" | ":" | "#") => separator,
        _ => "",
    }
}

/// Lines of code that follow each other, or have only deeper lines between them. A blank line parts them.
fn neighbours(lines: &[Line]) -> Vec<(usize, usize)> {
    let (mut pairs, mut above) = (Vec::new(), Vec::<usize>::new());
    for (index, line) in lines.iter().enumerate() {
        if line.follows_blank {
            above.clear();
        }
        if line.is_comment() {
            continue;
        }
        pairs.extend(above.last().map(|&upper| (upper, index)));
        if line.pieces[0].closes() {
            continue;
        }
        while let Some(upper) = above.pop_if(|upper| lines[*upper].indent() >= line.indent()) {
            pairs.push((upper, index));
        }
        above.push(index);
    }
    pairs
}

/// A comment right under one that trails code stays under it.
fn continue_comments(lines: &mut [Line]) {
    let mut trailing = None;
    for line in lines {
        let last = line.pieces.len() - 1;
        match trailing {
            Some((written, new))
                if line.is_comment() && !line.follows_blank && line.pieces[0].column == written =>
            {
                line.pieces[0].gap = new
            }
            _ if line.pieces[last].is_comment() && !line.is_comment() => {
                trailing = Some((line.pieces[last].column, Cursor::default().column_of(last, line)))
            }
            _ => trailing = None,
        }
    }
}
