//! Descriptions that are loaded at run time.

use crate::{Diagnostics, Effort, Report, verify};
use std::fmt;
use std::path::Path;
use tinsel_aarch64::AArch64;
use tinsel_amdgpu::Amdgpu;
use tinsel_codegen::{Disk, Files};
use tinsel_engine::tables::{Rule, Tables};
use tinsel_engine::{BindError, Engine, Target};

/// A rule file without mistakes, compiled to tables. `Display` sums it up in a line.
#[derive(Debug)]
pub struct Description {
    tables: Tables,
    sources: Vec<String>,
}

/// Compiles the description whose root is `path`, or gives every mistake in it.
/// Its includes may name the built-in descriptions, as in `include "amdgpu/amdgpu.tin";`.
///
/// ```
/// let description = tinsel::check("amdgpu/amdgpu.tin")?;
/// assert!(description.tables().chip_named("gfx942").is_some());
/// # Ok::<(), tinsel::Diagnostics>(())
/// ```
pub fn check(path: impl AsRef<Path>) -> Result<Description, Diagnostics> {
    tinsel_codegen::compile(&path, &files_of(path.as_ref()))
        .map(|compiled| Description { tables: compiled.tables, sources: compiled.sources })
}

/// Where the description whose root is `root` finds the files that it includes.
pub fn files_of(root: &Path) -> Disk {
    let mut files = Disk::new();
    // A copy of the library that the root lies in comes first, so that edits to any file of it count.
    let folders = root.ancestors().skip(1).take(2);
    if let Some(library) = folders.into_iter().find(|folder| folder.join("generic/generic.tin").is_file()) {
        files = files.library(library);
    }
    files.embedded(tinsel_rules::file)
}

impl Description {
    /// The AMDGPU description that is built in, compiled anew so that it has its source.
    pub fn builtin() -> Description {
        let files = Disk::new().embedded(tinsel_rules::file);
        let root = files.read_library("amdgpu/amdgpu.tin").expect("the library is embedded");
        let compiled = tinsel_codegen::compile(root.path, &files).expect("the build has compiled it");
        Description { tables: compiled.tables, sources: compiled.sources }
    }

    /// The text of one of [`Tables::files`].
    pub fn source(&self, file: &str) -> Option<&str> {
        self.tables.files.iter().position(|name| name == file).map(|index| self.sources[index].as_str())
    }

    /// A target to compile with. One that describes AMDGPU or AArch64 gets its hooks and Rust passes, by name.
    /// Any other is rules alone.
    pub fn target(&self) -> Result<Box<dyn Target + '_>, BindError> {
        Ok(if self.tables.target.name == tinsel_amdgpu::rules::tables().target.name {
            Box::new(Amdgpu::new(&self.tables, &[])?)
        } else if self.tables.target.name == tinsel_aarch64::rules::tables().target.name {
            Box::new(AArch64::new(&self.tables, &[])?)
        } else {
            Box::new(Engine::new(&self.tables, &[])?)
        })
    }

    /// Its tables, which an [`Engine`] or a target can bind.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// Whether `rule` has `text` in its name or place. A line's number must be whole.
    pub fn mentions(&self, rule: &Rule, text: &str) -> bool {
        let described = self.tables.describe(rule);
        match text.rsplit_once(':') {
            Some((_, line)) if line.parse::<u32>().is_ok() => described.ends_with(text),
            _ => described.contains(text),
        }
    }

    /// Checks each rule that [mentions](Description::mentions) `only`.
    /// The built-in targets' hooks are at hand. A rule that calls any other is reported as unchecked.
    pub fn verify(&self, effort: Effort, only: &str) -> Report {
        verify(&self.tables, effort, |rule| self.mentions(rule, only), |_, _| {})
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tables { target, chips, opcodes, rule_sets, patterns, .. } = &self.tables;
        let of_sets = rule_sets.iter().flat_map(|set| set.matchers.iter().map(|(_, matcher)| matcher));
        let matchers = of_sets.chain(patterns.iter().map(|pattern| &pattern.matcher));
        let rules: Vec<_> = matchers.flat_map(|matcher| &matcher.rules).collect();
        let written: std::collections::HashSet<_> = rules.iter().map(|rule| rule.origin).collect();
        write!(f, "{}: {} chips, {} instructions, ", target.name, chips.len(), opcodes.len())?;
        write!(f, "{} rules in {} forms", written.len(), rules.len())
    }
}
