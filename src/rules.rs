//! Descriptions that are loaded at run time.

use crate::{Diagnostics, Effort, Report};
use std::fmt;
use std::path::Path;
use tinsel_aarch64::AArch64;
use tinsel_amdgpu::Amdgpu;
use tinsel_codegen::{Disk, Files};
use tinsel_engine::ir::Module;
use tinsel_engine::mir::Yaml;
use tinsel_engine::tables::{Rule, Tables};
use tinsel_engine::{BindError, Engine, Hook, Setting, Target};
use tinsel_verify::{Edit, Scene, Verifier};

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

/// Checks each form of a rule in `tables` for which `wanted` holds.
/// `progress` is told how many are done, and of how many.
pub fn verify(
    tables: &Tables,
    effort: Effort,
    wanted: impl Fn(&Rule) -> bool,
    progress: impl Fn(usize, usize) + Sync,
) -> Report {
    let engine = &Engine::with_available_hooks(tables, &builtin_hooks());
    Verifier { engine, scenes: &scenes(tables), effort, edit: None }.run(wanted, progress)
}

/// Checks one changed form. It counts as proved if it does only what the original did.
pub fn verify_edit(tables: &Tables, effort: Effort, edit: Edit) -> Report {
    let engine = &Engine::with_available_hooks(tables, &builtin_hooks());
    let verifier = Verifier { engine, scenes: &scenes(tables), effort, edit: Some(edit) };
    verifier.run(|rule| std::ptr::eq(rule, edit.edited), |_, _| {})
}

fn builtin_hooks() -> Vec<Hook> {
    [tinsel_amdgpu::hooks(), tinsel_aarch64::hooks()].concat()
}

/// A kernel with a local symbol, and a single row of work-items.
const KERNEL: &str = r#"
@g = dso_local addrspace(1) global i32 0
declare !reqd_work_group_size !0 void @f()
!0 = !{i32 256, i32 1, i32 1}
"#;
/// A function whose caller decides about denormals, with a symbol of another code object.
const CALLEE: &str = r#"
@g = external addrspace(1) global i32
declare void @f() #0
attributes #0 = { "denormal-fp-math-f32"="dynamic" }
"#;
/// A function with a variable in LDS.
const SHARING: &str = r#"
@g = addrspace(3) global i32 poison, !absolute_symbol !0
declare void @f()
!0 = !{i32 64, i32 65}
"#;
/// The registers in which a function is handed its inputs.
const INPUTS: [(&str, &str); 11] = [
    ("dispatchPtr", "$sgpr0_sgpr1"),
    ("queuePtr", "$sgpr2_sgpr3"),
    ("kernargSegmentPtr", "$sgpr4_sgpr5"),
    ("dispatchID", "$sgpr6_sgpr7"),
    ("implicitArgPtr", "$sgpr8_sgpr9"),
    ("workGroupIDX", "$sgpr12"),
    ("workGroupIDY", "$sgpr13"),
    ("workGroupIDZ", "$sgpr14"),
    ("workItemIDX", "$vgpr0"),
    ("workItemIDY", "$vgpr1"),
    ("workItemIDZ", "$vgpr2"),
];

/// Each of AMDGPU's settings alone, and then surroundings in which each of its hooks gives each kind of answer.
fn scenes(tables: &Tables) -> Vec<Scene<'static>> {
    let settings = tinsel_amdgpu::settings(tables);
    let mut inputs = Yaml::default();
    for (name, register) in INPUTS {
        let mut input = Yaml::default();
        input.set("reg", register);
        inputs.insert(name, input);
    }
    let within = |text: &'static str, setting: &Setting| {
        let mut info = Yaml::Map(vec![("argumentInfo".into(), inputs.clone())]);
        info.set("isEntryFunction", text == KERNEL);
        let module = Module::parse(text).expect("these modules are well formed");
        Scene { setting: Setting { info, ..setting.clone() }, module: Some(module) }
    };
    let alone = settings.iter().map(|setting| Scene { setting: setting.clone(), module: None });
    let called = settings.iter().map(|setting| within(CALLEE, setting));
    alone.chain(called).chain([KERNEL, SHARING].map(|text| within(text, &settings[0]))).collect()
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
