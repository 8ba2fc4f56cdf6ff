//! The open documents, and the descriptions that they are part of.

use super::Library;
use super::text::{identity, uri_of};
use lsp_types::Uri;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use tinsel_codegen::index::{self, Index, Problem};
use tinsel_codegen::{Disk, File, Files};

pub struct Document {
    pub uri: Uri,
    pub version: i32,
    pub text: String,
    /// The root through which it was last analysed.
    pub root: Option<PathBuf>,
}

/// A compiled description.
pub struct Analysis {
    pub index: Index,
    /// The identity of each source.
    pub paths: Vec<PathBuf>,
}

impl Analysis {
    pub fn source_of(&self, path: &Path) -> Option<usize> {
        self.paths.iter().position(|it| it == path)
    }
}

pub struct Workspace {
    library: Library,
    pub documents: BTreeMap<PathBuf, Document>,
    /// By root.
    pub analyses: BTreeMap<PathBuf, Analysis>,
    /// The roots that must be compiled again.
    outdated: BTreeSet<PathBuf>,
    /// Holds copies of the built-in files, for the editor to show.
    copies: Option<TempDir>,
}

/// The files on disk, as the editor has them.
struct Buffers<'a> {
    documents: &'a BTreeMap<PathBuf, Document>,
    disk: Disk,
}

impl Files for Buffers<'_> {
    fn read(&self, path: &Path) -> io::Result<File> {
        let identity = identity(path);
        match self.documents.get(&identity) {
            Some(open) => Ok(File { path: path.into(), identity, text: open.text.clone(), on_disk: true }),
            None => self.disk.read(path),
        }
    }

    fn read_library(&self, name: &str) -> io::Result<File> {
        self.read(&self.disk.read_library(name)?.path)
    }
}

impl Workspace {
    pub fn new(library: Library) -> Workspace {
        let (documents, analyses, outdated) = Default::default();
        Workspace { library, documents, analyses, outdated, copies: None }
    }

    /// Notes that the text of a file has changed. With none, any may have.
    pub fn invalidate(&mut self, path: Option<&Path>) {
        // A mistake may be an `include` of this very file, from before it existed.
        let is_affected = |it: &Analysis| {
            path.is_none_or(|path| it.source_of(path).is_some()) || !it.index.problems.is_empty()
        };
        self.outdated
            .extend(self.analyses.iter().filter(|(_, it)| is_affected(it)).map(|(root, _)| root.clone()));
    }

    /// The description that a document is part of.
    pub fn analysis_of(&self, path: &Path) -> Option<&Analysis> {
        self.analyses.get(self.documents.get(path)?.root.as_ref()?)
    }

    /// Brings the analysis of each open document up to date, and drops the others.
    pub fn refresh(&mut self) {
        let is_copy =
            |path: &Path| self.copies.as_ref().is_some_and(|it| path.starts_with(identity(it.path())));
        let paths: Vec<_> = self.documents.keys().filter(|path| !is_copy(path)).cloned().collect();
        for path in paths {
            let root = self.root_of(&path);
            self.documents.entry(path).and_modify(|document| document.root = Some(root));
        }
        let roots: BTreeSet<_> = self.documents.values().filter_map(|it| it.root.clone()).collect();
        self.analyses.retain(|root, _| roots.contains(root));
        self.outdated.clear();
    }

    fn root_of(&mut self, path: &Path) -> PathBuf {
        if let Some(root) = self.documents[path].root.clone() {
            let analysis = self.analyse(&root);
            let holds = analysis.index.has_target && analysis.source_of(path).is_some();
            // A mistake such as an open comment hides every `include` for the moment.
            let is_unreadable = analysis.index.includes.is_empty() && analysis.index.has_mistake_in_root();
            if holds || root != path && is_unreadable {
                return root;
            }
        }
        let mut root =
            path.ancestors().skip(1).fold(path.to_owned(), |root, folder| self.outermost(folder, root));
        // A library, such as `generic`, is included from a folder beside its own.
        let mut beside = path.ancestors().nth(2).into_iter().flat_map(entries);
        while !self.analyse(&root).index.has_target
            && let Some(folder) = beside.next()
        {
            root = self.outermost(&folder, root);
        }
        root
    }

    /// The file in `folder` that includes `inner` and that no other there includes, or else `inner`.
    fn outermost(&self, folder: &Path, inner: PathBuf) -> PathBuf {
        let candidates =
            entries(folder).into_iter().filter(|it| crate::is_rule_file(it)).map(|it| identity(&it));
        candidates.fold(inner, |inner, it| if it != inner && self.reaches(&it, &inner) { it } else { inner })
    }

    fn buffers(&self, root: &Path) -> Buffers<'_> {
        Buffers { documents: &self.documents, disk: (self.library)(root) }
    }

    fn reaches(&self, from: &Path, to: &Path) -> bool {
        if let Some(known) = self.analyses.get(from).filter(|_| !self.outdated.contains(from)) {
            return known.source_of(to).is_some();
        }
        let files = self.buffers(from);
        files.read(from).is_ok_and(|file| index::reach(file, &files).iter().any(|it| it == to))
    }

    fn analyse(&mut self, root: &Path) -> &Analysis {
        if self.outdated.remove(root) || !self.analyses.contains_key(root) {
            let files = self.buffers(root);
            let index = match files.read(root) {
                Ok(file) => Index::new(file, &files),
                Err(error) => failure(format!("cannot read {}: {error}", root.display())),
            };
            let paths = index.sources.iter().map(|(path, _)| identity(Path::new(path))).collect();
            self.analyses.insert(root.into(), Analysis { index, paths });
        }
        &self.analyses[root]
    }

    /// What the editor calls a file on disk.
    pub fn uri(&self, path: &Path) -> Option<Uri> {
        match self.documents.get(path) {
            Some(document) => Some(document.uri.clone()),
            None => uri_of(path).filter(|_| path.is_absolute()),
        }
    }

    /// Writes a built-in file, such as `<prelude>`, where the editor can read it while the server runs.
    pub fn copy(&mut self, path: &Path, text: &str) -> Option<Uri> {
        if self.copies.is_none() {
            self.copies = TempDir::with_prefix("tinsel-built-in-").ok();
        }
        let name = path.to_str()?.replace(['<', '>'], "").replace("..", "");
        let copy = self.copies.as_ref()?.path().join(name).with_extension("tin");
        std::fs::create_dir_all(copy.parent()?).and_then(|()| std::fs::write(&copy, text)).ok()?;
        uri_of(&copy)
    }
}

fn failure(message: String) -> Index {
    Index { problems: vec![Problem { place: None, message, related: None }], ..Index::default() }
}

/// What a folder holds, in order.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    all.sort();
    all
}
