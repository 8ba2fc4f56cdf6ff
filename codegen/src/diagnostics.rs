//! Mistakes, and how they are shown.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use rustc_hash::FxHashSet;
use std::cell::RefCell;
use std::fmt;
use std::ops::Range;

/// Some bytes of one source file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub(crate) file: u16,
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    pub(crate) fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A file that has been read.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// Its path from the library or from the root's folder.
    pub name: String,
    /// Its path as messages show it.
    pub path: String,
    pub text: String,
    /// How many includes it is from the root.
    pub distance: u32,
    line_breaks: Vec<u32>,
}

impl Source {
    pub const PRELUDE: u16 = 0;
    pub const ROOT: u16 = 1;

    pub fn new(name: String, path: String, text: &str, distance: u32) -> Source {
        let line_breaks = text.match_indices('\n').map(|(at, _)| at as u32).collect();
        Source { name, path, text: text.into(), distance, line_breaks }
    }

    /// The line that `span` starts on, from 1.
    pub fn line(&self, span: Span) -> u32 {
        self.line_breaks.partition_point(|&at| at < span.start) as u32 + 1
    }
}

/// Proof that a mistake has been reported. Whoever gets one gives up quietly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reported;

pub(crate) type Fallible<T> = Result<T, Reported>;

/// One mistake.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub(crate) span: Option<Span>,
    message: String,
    help: Option<String>,
    pub(crate) related: Option<(Span, String)>,
}

impl Diagnostic {
    pub(crate) fn new(span: impl Into<Option<Span>>, message: impl Into<String>) -> Diagnostic {
        Diagnostic { span: span.into(), message: message.into(), help: None, related: None }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }

    pub(crate) fn related(self, span: Span, label: impl Into<String>) -> Diagnostic {
        Diagnostic { related: Some((span, label.into())), ..self }
    }

    /// Adds "did you mean" if one of `known` is close to `name`.
    pub(crate) fn suggest<S: AsRef<str>>(self, name: &str, known: impl IntoIterator<Item = S>) -> Diagnostic {
        match tinsel_tables::nearest(name, known) {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None => self,
        }
    }

    /// What is wrong, and any advice on a second line.
    pub fn message(&self) -> String {
        match &self.help {
            Some(help) => format!("{}\nhelp: {help}", self.message),
            None => self.message.clone(),
        }
    }

    /// The bytes of the root file that it points at, if it is about that file.
    pub fn range_in_root(&self) -> Option<Range<usize>> {
        self.span.filter(|span| span.file == Source::ROOT).map(Span::range)
    }
}

/// Collects mistakes: one for each place, however often that place is expanded.
#[derive(Default)]
pub(crate) struct Reporter(RefCell<(Vec<Diagnostic>, FxHashSet<Span>)>);

impl Reporter {
    pub fn report(&self, diagnostic: Diagnostic) -> Reported {
        let (all, places) = &mut *self.0.borrow_mut();
        if diagnostic.span.is_none_or(|span| places.insert(span)) {
            all.push(diagnostic);
        }
        Reported
    }

    /// Reports what `other` holds.
    pub fn absorb(&self, other: Reporter) {
        for diagnostic in other.0.into_inner().0 {
            self.report(diagnostic);
        }
    }

    pub fn has_reported(&self, span: Span) -> bool {
        self.0.borrow().1.contains(&span)
    }

    pub fn is_clean(&self) -> bool {
        self.0.borrow().0.is_empty()
    }

    pub fn finish(self, sources: Vec<Source>) -> Diagnostics {
        let mut errors = self.0.into_inner().0;
        errors.sort_by_key(|error| error.span);
        Diagnostics { errors, sources }
    }
}

/// Every mistake in a description. `Display` shows them without colour.
pub struct Diagnostics {
    errors: Vec<Diagnostic>,
    sources: Vec<Source>,
}

impl Diagnostics {
    pub(crate) fn single(message: String) -> Diagnostics {
        Diagnostics { errors: vec![Diagnostic::new(None, message)], sources: Vec::new() }
    }

    /// The mistakes, by file and position.
    pub fn errors(&self) -> &[Diagnostic] {
        &self.errors
    }

    /// All of them, each with a snippet of its source.
    pub fn render(&self, coloured: bool) -> String {
        let each: Vec<_> = self.errors.iter().map(|error| self.render_one(error, coloured)).collect();
        each.join("\n\n")
    }

    /// One of [`Diagnostics::errors`], with a snippet of its source.
    pub fn render_one(&self, error: &Diagnostic, coloured: bool) -> String {
        let snippet = |span: Span| {
            let source = &self.sources[span.file as usize];
            Snippet::source(&*source.text).path(&source.path)
        };
        let mut snippets = Vec::new();
        if let Some(span) = error.span {
            let mut main = snippet(span).annotation(AnnotationKind::Primary.span(span.range()));
            if let Some((other, label)) = &error.related {
                let note = AnnotationKind::Context.span(other.range()).label(label);
                if other.file == span.file {
                    main = main.annotation(note);
                } else {
                    snippets.push(snippet(*other).annotation(note));
                }
            }
            snippets.insert(0, main);
        }
        let help = error.help.iter().map(|help| Level::HELP.message(help));
        let group = Level::ERROR.primary_title(&error.message).elements(snippets).elements(help);
        if coloured { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

// `unwrap` and `main` print this, and there too people want to read the messages.
impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Diagnostics {}
