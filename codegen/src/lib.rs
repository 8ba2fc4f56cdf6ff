//! Tinsel's rule compiler and its build-script API.
//!
//! [`compile`] turns a description into [`Tables`]. [`Build`] does that in a build script, and the macro in
//! `tinsel-macros` does it while a crate compiles.

mod ast;
mod calls;
mod check;
mod derive;
mod description;
mod diagnostics;
mod emit;
mod encodings;
mod evaluate;
mod expand;
mod exports;
mod expression;
mod files;
mod finish;
mod fold;
pub mod index;
mod infer;
mod instantiate;
mod instructions;
mod load;
mod lowering;
mod name;
mod operands;
mod order;
pub mod outline;
mod parse;
mod pattern;
mod registers;
mod resolve;
mod rewrite;
mod rules;
mod scan;
mod scope;
mod script;
mod semantics;
mod state;
mod steps;
mod syntax;
mod term;
mod threads;
mod trie;

pub use diagnostics::{Diagnostic, Diagnostics};
pub use files::{Disk, File, Files};
pub use script::{Build, BuildError};

use description::Description;
use diagnostics::Fallible;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use tinsel_tables::{ChipId, HookSignature, Opcode, Subtarget, Tables};

/// A description without mistakes.
#[derive(Debug)]
pub struct Compiled {
    /// Its tables.
    pub tables: Tables,
    /// The files on disk that it was read from.
    pub files: Vec<PathBuf>,
    /// The text of each of [`Tables::files`].
    pub sources: Vec<String>,
    /// The hooks that no library declares. A library's own crate implements the others.
    own_hooks: Vec<HookSignature>,
}

impl Compiled {
    /// The items that give a crate these tables: `tables()`, `Exports`, `Hooks` and `hooks()`.
    pub fn to_rust(&self) -> proc_macro2::TokenStream {
        emit::items(&self.tables, &self.own_hooks)
    }
}

/// Compiles the description whose root is the file `path`, or if there is none, the library's of that name.
pub fn compile(path: impl AsRef<Path>, files: &dyn Files) -> Result<Compiled, Diagnostics> {
    let path = path.as_ref();
    let mut root = files.read(path);
    if files::is_missing(&root) && path.is_relative() {
        root = files.read_library(&files::normalize(path)).or(root);
    }
    let root =
        root.map_err(|error| Diagnostics::single(format!("cannot read {}: {error}", path.display())))?;
    compile_file(root, files, check::run)
}

/// Compiles `text` as if it were the file `path`.
pub fn compile_text(path: impl AsRef<Path>, text: &str, files: &dyn Files) -> Result<Compiled, Diagnostics> {
    compile_file(in_memory(path.as_ref(), text), files, check::run)
}

/// [`compile_text`] without the checks in `docs/checks.md`, for tests that need rules which fail them.
pub fn compile_unchecked(
    path: impl AsRef<Path>,
    text: &str,
    files: &dyn Files,
) -> Result<Compiled, Diagnostics> {
    compile_file(in_memory(path.as_ref(), text), files, |_, _, _, _| {})
}

fn in_memory(path: &Path, text: &str) -> File {
    File { identity: path.into(), path: path.into(), text: text.into(), on_disk: false }
}

/// What looks at the finished tables of a description whose rules have no mistakes.
type Checks = fn(&Description, &load::Loaded, &mut Tables, &order::Stored);

static LEAVES_MEMORY: AtomicBool = AtomicBool::new(false);

/// Makes compilations leave their working memory to the system, which saves a tenth of their time.
/// It is for a process that compiles once and ends.
pub fn leave_memory() {
    LEAVES_MEMORY.store(true, Ordering::Relaxed);
}

fn leave<T>(memory: T) {
    if LEAVES_MEMORY.load(Ordering::Relaxed) {
        std::mem::forget(memory);
    }
}

fn compile_file(root: File, files: &dyn Files, checks: Checks) -> Result<Compiled, Diagnostics> {
    let run = || {
        let mut description = Description::default();
        match stages(root, files, checks, &mut description) {
            Ok(compiled) if description.reporter.is_clean() => {
                leave(description);
                Ok(compiled)
            }
            _ => Err(description.reporter.finish(description.sources)),
        }
    };
    threads::on_large_stack(run)?
}

/// A check of instructions.
enum Job {
    Encodings,
    Semantics(usize, Opcode),
}

enum Finding {
    Encodings(encodings::Misfits),
    Fault(usize, semantics::Fault),
}

/// Each stage goes on past mistakes, so that one run reports them all.
fn stages(root: File, files: &dyn Files, checks: Checks, d: &mut Description) -> Fallible<Compiled> {
    let mut loaded = load::load(root, files, d);
    expand::expand(&loaded, d)?;
    let mut resolved = resolve::resolve(d)?;
    let places = encodings::compile(d, &mut resolved);
    exports::compile(d, &mut resolved);
    let (meanings, to_check) = semantics::compile(d, &resolved.tables);
    resolved.tables.semantics = meanings.into();
    let to_check = semantics::distinct(&resolved.tables, to_check);
    resolved.publish();

    // Instructions do not depend on rules, so other threads check them while this one lowers those.
    let (t, is_whole) = (&resolved.tables, d.reporter.is_clean());
    let chips: Vec<_> = (0..t.chips.len() as u16).map(|chip| Subtarget::new(t, ChipId(chip), &[])).collect();
    let jobs: Vec<_> = (is_whole.then_some(Job::Encodings).into_iter())
        .chain(to_check.iter().enumerate().map(|(index, (opcode, _))| Job::Semantics(index, *opcode)))
        .collect();
    let worker = || {
        let (mut inspector, chips, places) = (semantics::Inspector::new(t, &chips), &chips, &places);
        move |job: &Job| match *job {
            Job::Encodings => Some(Finding::Encodings(encodings::check(t, chips, places))),
            Job::Semantics(index, opcode) => {
                inspector.check(opcode).err().map(|it| Finding::Fault(index, it))
            }
        }
    };
    let ((matchers, stored), findings) =
        threads::share(&jobs, worker, || order::store(d, rules::lower(d, &resolved)));
    let are_rules_whole = d.reporter.is_clean();
    let mut misfits = encodings::Misfits::default();
    for finding in findings.into_iter().flatten() {
        match finding {
            Finding::Encodings(found) => misfits = found,
            Finding::Fault(index, fault) => {
                semantics::report(d, t, to_check[index].0, to_check[index].1, fault)
            }
        }
    }
    if d.reporter.is_clean() {
        encodings::report(d, &resolved, misfits);
    }

    resolved.publish();
    let mut tables = std::mem::take(&mut resolved.tables);
    matchers.add_to(&mut tables);
    if are_rules_whole {
        checks(d, &loaded, &mut tables, &stored);
    }
    let sources = d.sources.iter().map(|source| source.text.to_string()).collect();
    let declared = tables.hooks.iter().zip(&d.hook_sources);
    let own = declared.filter(|(_, source)| !loaded.from_library.contains(source));
    let own_hooks = own.map(|(hook, _)| hook.clone()).collect();
    let files = std::mem::take(&mut loaded.paths);
    leave((loaded, resolved, stored));
    Ok(Compiled { tables, files, sources, own_hooks })
}

/// "1 operand", "2 operands".
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
