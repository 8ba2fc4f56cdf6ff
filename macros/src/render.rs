//! Writes Rust tokens as text for the one grammar, and maps places in that text back to tokens.
//!
//! The language tells `f(x)` from `f (x)`, so tokens touch in the text where they touch in the source.
//! Line numbers are kept too, since the tables record them.

use proc_macro::{Delimiter, Spacing, Span, TokenStream, TokenTree};
use std::ops::Range;

pub struct Rendered {
    pub text: String,
    tokens: Vec<(Range<usize>, Span)>,
    line: usize,
    /// Whether the last token is part of an operator that goes on.
    is_joint: bool,
}

fn position(span: Span) -> (usize, usize) {
    (span.line(), span.column())
}

/// Whether `tree` is what a doc comment has become, after its `#`.
fn is_doc(tree: Option<&TokenTree>) -> bool {
    matches!(tree, Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Bracket
        && matches!(group.stream().into_iter().next(), Some(TokenTree::Ident(word)) if word.to_string() == "doc"))
}

impl Rendered {
    pub fn new(input: TokenStream) -> Rendered {
        let mut rendered = Rendered { text: String::new(), tokens: Vec::new(), line: 1, is_joint: false };
        rendered.stream(input);
        rendered
    }

    fn stream(&mut self, stream: TokenStream) {
        let mut trees = stream.into_iter().peekable();
        while let Some(tree) = trees.next() {
            match &tree {
                TokenTree::Punct(punct) if *punct == '#' && is_doc(trees.peek()) => drop(trees.next()),
                TokenTree::Punct(punct) => {
                    self.token(&punct.to_string(), punct.span());
                    self.is_joint = punct.spacing() == Spacing::Joint;
                }
                TokenTree::Group(group) => {
                    let (open, close) = match group.delimiter() {
                        Delimiter::Parenthesis => ("(", ")"),
                        Delimiter::Brace => ("{", "}"),
                        Delimiter::Bracket => ("[", "]"),
                        Delimiter::None => {
                            self.stream(group.stream());
                            continue;
                        }
                    };
                    self.token(open, group.span_open());
                    self.stream(group.stream());
                    self.token(close, group.span_close());
                }
                _ => self.token(&tree.to_string(), tree.span()),
            }
        }
    }

    fn token(&mut self, text: &str, span: Span) {
        let touches =
            self.tokens.last().is_some_and(|(_, last)| position(last.end()) == position(span.start()));
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let would_merge = self.text.ends_with(is_word) && text.starts_with(is_word);
        if !std::mem::take(&mut self.is_joint) && (!touches || would_merge) {
            self.text.push(' ');
            self.text.extend((self.line..span.line()).map(|_| '\n'));
            self.line = self.line.max(span.line());
        }
        self.tokens.push((self.text.len()..self.text.len() + text.len(), span));
        self.text.push_str(text);
    }

    /// Stand-ins for the first and the last token in `range`, or for the nearest if it is empty.
    pub fn tokens_at(&self, range: Range<usize>) -> Option<proc_macro2::TokenStream> {
        let first = self
            .tokens
            .partition_point(|(own, _)| own.end <= range.start)
            .min(self.tokens.len().checked_sub(1)?);
        let last = self.tokens.partition_point(|(own, _)| own.start < range.end).saturating_sub(1).max(first);
        let stand_in = |index: usize| {
            proc_macro2::TokenTree::from(proc_macro2::Ident::new("_", self.tokens[index].1.into()))
        };
        Some([first, last].into_iter().map(stand_in).collect())
    }
}
