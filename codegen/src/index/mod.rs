//! What a description defines and where, and its mistakes: all that an editor asks of the compiler.

mod reach;
mod show;
mod words;

pub use reach::reach;
pub use words::{Function, KEYWORDS, TYPES, functions, reserved_words};

use crate::ast::Word;
use crate::description::{Description, Global, RecordId, Thunk};
use crate::diagnostics::{Diagnostics, Source, Span};
use crate::files::{File, Files};
use crate::term::Kind;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// What loading and expansion note for the index alone.
#[derive(Default)]
pub(crate) struct Trail {
    pub includes: FxHashMap<Span, u16>,
    pub multiclasses: Vec<Word>,
    /// The name of each `defm` and the records that it made, inner ones first.
    pub defms: Vec<(Span, Range<usize>)>,
}

/// Some bytes of one of [`Index::sources`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Place {
    pub source: usize,
    pub range: Range<usize>,
}

impl From<Span> for Place {
    fn from(span: Span) -> Place {
        Place { source: span.file.into(), range: span.range() }
    }
}

/// What sort of thing a [`Definition`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Sort {
    Record,
    Class,
    Multiclass,
    Constant,
    Function,
    Hook,
    Pattern,
}

/// A name that the whole description can use.
#[derive(Debug)]
pub struct Definition {
    /// The name, after pasting.
    pub name: String,
    /// What it names.
    pub sort: Sort,
    /// Where it is written. For a record out of a multiclass, that is the outermost `defm`.
    pub place: Place,
    /// The `def` of a record out of a multiclass.
    pub template: Option<Place>,
    /// A record with its classes and final fields, or the value of a constant.
    pub expanded: Option<String>,
}

/// A mistake.
#[derive(Debug)]
pub struct Problem {
    /// Where it is, unless it is about the whole description.
    pub place: Option<Place>,
    /// What is wrong, and any advice.
    pub message: String,
    /// Another place that has to do with it, and how.
    pub related: Option<(Place, String)>,
}

/// All that is known of a description, with or without mistakes.
#[derive(Debug, Default)]
pub struct Index {
    /// The path and the text of each file.
    pub sources: Vec<(String, String)>,
    /// Each `include` statement, and the source that it names.
    pub includes: Vec<(Place, usize)>,
    /// The definitions, in order of name.
    pub definitions: Vec<Definition>,
    /// The mistakes.
    pub problems: Vec<Problem>,
    /// Whether it defines a target, and so is more than a part of a description.
    pub has_target: bool,
}

impl Index {
    /// Compiles the description whose root is `root`.
    pub fn new(root: File, files: &dyn Files) -> Index {
        let run = || {
            let mut d = Description::default();
            let _ = crate::stages(root, files, crate::check::run, &mut d);
            Index {
                includes: d.trail.includes.iter().map(|(&span, &file)| (span.into(), file.into())).collect(),
                definitions: definitions(&d),
                has_target: d.records.iter().any(|record| record.is_a("Target")),
                problems: problems(&d.reporter.finish(Vec::new())),
                sources: d.sources.into_iter().map(|source| (source.path, source.text)).collect(),
            }
        };
        crate::threads::on_large_stack(run)
            .unwrap_or_else(|error| Index { problems: problems(&error), ..Index::default() })
    }

    /// Whether a mistake lies in the root file itself.
    pub fn has_mistake_in_root(&self) -> bool {
        self.problems.iter().flat_map(|it| &it.place).any(|place| place.source == usize::from(Source::ROOT))
    }

    /// The definitions of `name`. A class, a multiclass and a value may share one.
    pub fn named(&self, name: &str) -> &[Definition] {
        let from = &self.definitions[self.definitions.partition_point(|it| *it.name < *name)..];
        &from[..from.partition_point(|it| it.name == name)]
    }
}

fn problems(diagnostics: &Diagnostics) -> Vec<Problem> {
    let all = diagnostics.errors().iter().map(|error| Problem {
        place: error.span.map(Place::from),
        message: error.message(),
        related: error.related.clone().map(|(span, label)| (span.into(), label)),
    });
    all.collect()
}

fn definitions(d: &Description) -> Vec<Definition> {
    let plain = |name: &str, sort, span: Span| Definition {
        name: name.into(),
        sort,
        place: span.into(),
        template: None,
        expanded: None,
    };
    let mut makers = vec![None; d.records.len()];
    for (span, records) in &d.trail.defms {
        makers[records.clone()].fill(Some(*span));
    }
    let record = |id: RecordId| {
        let (record, maker) = (&d[id], makers[id.0 as usize]);
        Definition {
            template: maker.map(|_| record.span.into()),
            expanded: Some(show::record(d, record)),
            ..plain(&record.name, Sort::Record, maker.unwrap_or(record.span))
        }
    };
    let mut all = Vec::new();
    for (name, (global, span)) in &d.globals {
        match global {
            Global::Record(id) => all.extend([Some(*id), d[*id].namesake].into_iter().flatten().map(record)),
            Global::Value(Thunk::Done(value)) => all.push(match value.kind() {
                Kind::Function(..) => plain(name, Sort::Function, *span),
                _ => {
                    Definition { expanded: Some(show::value(d, value)), ..plain(name, Sort::Constant, *span) }
                }
            }),
            Global::Value(_) => all.push(plain(name, Sort::Constant, *span)),
            Global::Hook(_) => all.push(plain(name, Sort::Hook, *span)),
            Global::Pattern(_) => all.push(plain(name, Sort::Pattern, *span)),
        }
    }
    all.extend(d.classes.iter().map(|(name, (_, _, word))| plain(name, Sort::Class, word.span)));
    all.extend(d.trail.multiclasses.iter().map(|word| plain(&word.name, Sort::Multiclass, word.span)));
    all.sort_by(|a, b| (&a.name, a.sort).cmp(&(&b.name, b.sort)));
    all
}
