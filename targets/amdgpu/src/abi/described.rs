//! What `rules/amdgpu/conventions.tin` and `translation.tin` say, for one chip. They explain the fields.

use crate::inputs::ARGUMENTS;
use crate::registers::StackRegisters;
use crate::rules::Exports;
use serde::Deserialize;
use tinsel_engine::ir::Attributes;
use tinsel_engine::mir::Yaml;
use tinsel_engine::tables::{Opcode, PhysKind, PhysReg, StateField, StateKind, Subtarget, Tables, Ty};
use tinsel_translate::Built;

#[derive(Deserialize)]
pub struct Input {
    pub name: String,
    pub words: u16,
    unless: Vec<String>,
    pub source: Option<Opcode>,
    pub ty: Ty,
    pub from: String,
    pub holds_arguments: bool,
    pub at: Option<u16>,
    /// Where a called function gets it.
    #[serde(skip)]
    pub passed_in: Option<PhysReg>,
}

impl Input {
    /// Whether a function goes without it, where any of these lists may hold the function's attributes.
    pub fn is_declined(&self, lists: &[&Attributes]) -> bool {
        let all =
            || lists.iter().flat_map(|list| list.list()).filter_map(|it| it.key.strip_prefix("amdgpu-no-"));
        !self.unless.is_empty() && self.unless.iter().all(|word| all().any(|declined| declined == word))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Kernel,
    Shader,
    Function,
}

#[derive(Deserialize)]
pub struct Convention {
    names: Vec<String>,
    pub kind: Kind,
    pub scalars: (u16, u16),
    pub vectors: (u16, u16),
    pub scalars_overflow: bool,
    pub scalar_results: (u16, u16),
    pub vector_results: (u16, u16),
    pub first: Vec<Input>,
    pub last: Vec<Input>,
    pub items: Vec<Input>,
    pub interpolants: usize,
}

#[derive(Deserialize)]
pub struct Facts {
    pub has_pairs: bool,
    pub arguments_offset: u64,
    pub hidden_alignment: u64,
    pub fewest_scalars: u16,
    pub preload_limit: u16,
    pub packs_items: bool,
    pub item_bits: u32,
    pub enables_interpolant: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Needs {
    Nothing,
    Near,
    Coarse,
}

#[derive(Deserialize)]
pub struct NativeAtomic {
    pub operations: Vec<Opcode>,
    pub types: Vec<Ty>,
    pub spaces: Vec<u32>,
    pub needs: Needs,
    pub flushes: bool,
}

#[derive(Deserialize)]
struct Mask {
    mask: String,
    conventions: Vec<String>,
}

#[derive(Deserialize)]
struct RegisterUse {
    stack: StackRegisters<String>,
    files: [String; 3],
}

pub struct Described {
    pub facts: Facts,
    pub atomics: Vec<NativeAtomic>,
    pub stack: StackRegisters<String>,
    pub return_address: PhysReg,
    /// Where a called function finds each input, if it gets that.
    pub implied: Vec<(String, Yaml)>,
    conventions: Vec<Convention>,
    masks: Vec<Mask>,
    /// The files of scalar and of vector registers.
    files: [u8; 2],
}

impl Described {
    pub fn read(tables: &Tables, chip: &Subtarget, names: &Exports) -> Built<Described> {
        let message = |error: tinsel_engine::tables::DataError| error.to_string();
        let RegisterUse { stack, files } = tables.read(names.RegisterUse, chip).map_err(message)?;
        let file = |prefix: &String| {
            tables.register_files.iter().position(|file| file.prefix == *prefix).unwrap_or(0) as u8
        };
        let mut conventions: Vec<Convention> = tables.read(names.Convention, chip).map_err(message)?;
        let implied = implied_inputs(tables).unwrap_or_default();
        let register_of = |input: &String| {
            let (_, entry) = implied.iter().find(|(name, _)| name == input)?;
            tables.register_named(entry.get("reg")?.text()?.strip_prefix('$')?)
        };
        for convention in conventions.iter_mut().filter(|it| it.kind == Kind::Function) {
            for input in convention.first.iter_mut().chain(&mut convention.items) {
                let missing = || format!("the rules do not say where a function gets `{}`", input.name);
                input.passed_in = Some(register_of(&input.name).ok_or_else(missing)?);
            }
        }
        Ok(Described {
            facts: tables.read(names.Calls, chip).map_err(message)?,
            atomics: tables.read(names.NativeAtomic, chip).map_err(message)?,
            masks: tables.read(names.Preserved, chip).map_err(message)?,
            return_address: tables
                .register_named(&stack.return_address)
                .ok_or("the rules name no return address")?,
            files: [file(&files[0]), file(&files[1])],
            implied,
            stack,
            conventions,
        })
    }

    pub fn convention(&self, name: &str) -> Built<&Convention> {
        let found = self.conventions.iter().find(|it| it.names.iter().any(|known| known == name));
        found.ok_or_else(|| format!("the calling convention `{name}` is not supported"))
    }

    /// MIR's name for the registers that a call of this convention preserves.
    pub fn mask(&self, convention: &str) -> Option<&str> {
        self.masks
            .iter()
            .find(|it| it.conventions.iter().any(|known| known == convention))
            .map(|it| &*it.mask)
    }

    pub fn scalars(&self, first: u16, count: u16) -> PhysReg {
        PhysReg::new(PhysKind::Run { file: self.files[0], first, count: count as u8 })
    }

    pub fn vector(&self, number: u16) -> PhysReg {
        PhysReg::new(PhysKind::Run { file: self.files[1], first: number, count: 1 })
    }
}

/// The `argumentInfo` of a function that states none.
fn implied_inputs(tables: &Tables) -> Option<Vec<(String, Yaml)>> {
    let arguments = tables.target.state.as_ref()?.fields.iter().find(|field| field.key == ARGUMENTS)?;
    let StateKind::Group { fields, .. } = &arguments.kind else { return None };
    let entry = |field: &StateField| {
        let (StateKind::Group { implied, .. }, mut entry) = (&field.kind, Yaml::default()) else {
            return None;
        };
        implied.iter().for_each(|(key, text)| entry.set(key, text));
        (!implied.is_empty()).then(|| (field.key.clone(), entry))
    };
    Some(fields.iter().filter_map(entry).collect())
}
