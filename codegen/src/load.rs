//! Reads and parses a root and all that it includes.

use crate::ast::{Statement, StatementKind};
use crate::description::Description;
use crate::diagnostics::{Diagnostic, Fallible, Reporter, Source, Span};
use crate::files::{File, Files, is_missing, normalize};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::{Path, PathBuf};

const MAX_INCLUDE_DEPTH: u32 = 64;
const MAX_FILES: usize = 4096;
const MAX_FILE_BYTES: usize = 64 << 20;

/// The syntax of a whole description.
#[derive(Default)]
pub struct Loaded {
    /// The statements of each source.
    pub statements: Vec<Vec<Statement>>,
    /// The file that each `include` names.
    pub included: FxHashMap<Span, u16>,
    /// The files on disk.
    pub paths: Vec<PathBuf>,
    /// The sources that were found in a library, and those that they include.
    pub from_library: FxHashSet<usize>,
}

/// Files are read breadth first, so each is found by its shortest way from the root.
pub fn load(root: File, files: &dyn Files, description: &mut Description) -> Loaded {
    let mut loader =
        Loader { files, description, queue: Vec::new(), graph: DiGraph::new(), loaded: Loaded::default() };
    let text = include_str!("prelude.tin").into();
    let prelude = File { path: "<prelude>".into(), identity: PathBuf::new(), text, on_disk: false };
    loader.add(prelude, "<prelude>".into(), 0);
    let name = normalize(Path::new(root.path.file_name().unwrap_or_default()));
    loader.add(root, name, 0);
    while loader.loaded.statements.len() < loader.queue.len() {
        let files: Vec<_> = (loader.loaded.statements.len()..loader.queue.len()).collect();
        let sources = &loader.description.sources;
        let parse = |&file: &usize| {
            let (reporter, mut broken) = (Reporter::default(), Vec::new());
            (crate::parse::parse(&sources[file].text, file as u16, &reporter, &mut broken), reporter, broken)
        };
        for (statements, reporter, broken) in crate::threads::share(&files, || parse, || ()).1 {
            loader.description.reporter.absorb(reporter);
            loader.description.broken.extend(broken);
            loader.follow(&statements);
            loader.loaded.statements.push(statements);
        }
    }
    loader.description.trail.includes.clone_from(&loader.loaded.included);
    loader.loaded
}

struct Loader<'a> {
    files: &'a dyn Files,
    description: &'a mut Description,
    /// The path and identity of each source.
    queue: Vec<(PathBuf, PathBuf)>,
    graph: DiGraph<(), ()>,
    loaded: Loaded,
}

impl Loader<'_> {
    fn add(&mut self, mut file: File, name: String, distance: u32) -> usize {
        let path = file.path.display().to_string();
        if file.text.len() > MAX_FILE_BYTES {
            let message = format!("{path} is larger than {} MB", MAX_FILE_BYTES >> 20);
            self.description.reporter.report(Diagnostic::new(None, message));
            self.description.broken.push("".into());
            file.text.clear();
        }
        self.description.bytes += file.text.len();
        self.description.sources.push(Source::new(name, path, &file.text, distance));
        self.loaded.paths.extend(file.on_disk.then(|| file.identity.clone()));
        self.queue.push((file.path, file.identity));
        self.graph.add_node(()).index()
    }

    fn follow(&mut self, statements: &[Statement]) {
        for Statement { kind, span } in statements {
            match kind {
                StatementKind::Include(path) => match self.include(path, *span) {
                    Ok(file) => drop(self.loaded.included.insert(*span, file as u16)),
                    Err(_) => self.description.broken.push("".into()),
                },
                StatementKind::Let(_, body) | StatementKind::Foreach(_, _, body) => self.follow(body),
                StatementKind::Multiclass(_, multiclass) => self.follow(&multiclass.body),
                StatementKind::If(_, then, otherwise) => {
                    self.follow(then);
                    self.follow(otherwise);
                }
                _ => {}
            }
        }
    }

    fn include(&mut self, path: &str, span: Span) -> Fallible<usize> {
        let from = span.file as usize;
        let includer = &self.description.sources[from];
        let distance = includer.distance + 1;
        let mut name = normalize(&Path::new(&includer.name).with_file_name(path));
        let mut found = self.files.read(&self.queue[from].0.with_file_name(path));
        let in_library = is_missing(&found) || self.loaded.from_library.contains(&from);
        if is_missing(&found) {
            name = normalize(Path::new(path));
            found = self.files.read_library(&name);
        } else if Path::new(path).is_absolute() {
            name = normalize(Path::new(Path::new(path).file_name().unwrap_or_default()));
        }
        if is_missing(&found) {
            return self
                .description
                .error(span, format!("there is no file `{path}` beside this one or in the library"));
        }
        let file =
            found.or_else(|error| self.description.error(span, format!("cannot read `{path}`: {error}")))?;
        let to = match self.queue.iter().position(|(_, identity)| *identity == file.identity) {
            Some(known) => known,
            None if distance > MAX_INCLUDE_DEPTH || self.queue.len() > MAX_FILES => {
                let message = format!(
                    "a description may have {MAX_FILES} files, up to {MAX_INCLUDE_DEPTH} includes from the root"
                );
                return self.description.error(span, message);
            }
            None => {
                self.loaded.from_library.extend(in_library.then_some(self.queue.len()));
                self.add(file, name, distance)
            }
        };
        let (from, target) = (NodeIndex::new(from), NodeIndex::new(to));
        if let Some((_, way)) = petgraph::algo::astar(&self.graph, target, |node| node == from, |_| 1, |_| 0)
        {
            let name = |node: &NodeIndex| self.description.sources[node.index()].name.as_str();
            let names: Vec<_> = way.iter().chain([&target]).map(name).collect();
            return self
                .description
                .error(span, format!("these files include each other: {}", names.join(" -> ")));
        }
        self.graph.add_edge(from, target, ());
        Ok(to)
    }
}
