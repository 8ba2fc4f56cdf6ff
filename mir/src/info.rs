//! What a function carries besides its code.

use crate::Reg;
use bitflags::bitflags;
use tinsel_tables::PhysReg;

bitflags! {
    /// The properties of a function that passes read or set.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Properties: u8 {
        /// `legalized`.
        const LEGALIZED = 1 << 0;
        /// `regBankSelected`.
        const BANKS_SELECTED = 1 << 1;
        /// `selected`.
        const SELECTED = 1 << 2;
        /// `failedISel`.
        const FAILED = 1 << 3;
        /// `tracksRegLiveness`.
        const TRACKS_LIVENESS = 1 << 4;
        /// `isSSA: false`, stated or seen: a virtual register may be written twice, or in parts.
        const NOT_SSA = 1 << 5;
    }
}

/// A place in a source file, both parts from 1. Line 0 means that there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// YAML that is kept as it was read, such as a target's `machineFunctionInfo`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Yaml {
    /// A scalar without its quotes, and where its text starts.
    Scalar(String, Position),
    /// A sequence.
    List(Vec<Yaml>),
    /// A mapping, in its written order.
    Map(Vec<(String, Yaml)>),
}

impl Default for Yaml {
    fn default() -> Yaml {
        Yaml::Map(Vec::new())
    }
}

impl Yaml {
    /// The value for `key`, if this is a mapping that has it.
    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.entries().iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// The entries, if this is a mapping.
    pub fn entries(&self) -> &[(String, Yaml)] {
        if let Yaml::Map(entries) = self { entries } else { &[] }
    }

    /// The text, if this is a scalar.
    pub fn text(&self) -> Option<&str> {
        let Yaml::Scalar(text, _) = self else { return None };
        Some(text)
    }

    /// Sets `key` to a scalar, if this is a mapping.
    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.insert(key, Yaml::Scalar(value.to_string(), Position::default()));
    }

    /// Sets `key` to `value`, if this is a mapping.
    pub fn insert(&mut self, key: &str, value: Yaml) {
        let Yaml::Map(entries) = self else { return };
        match entries.iter_mut().find(|(known, _)| known == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key.to_owned(), value)),
        }
    }
}

/// An object in a function's frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackObject {
    /// The name of the `alloca` behind it, or empty.
    pub name: String,
    /// Its offset in bytes.
    pub offset: i64,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment in bytes.
    pub align: u64,
    /// Its other fields.
    pub rest: Yaml,
}

/// A function's frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// `stack`.
    pub locals: Vec<StackObject>,
    /// `fixedStack`.
    pub fixed: Vec<StackObject>,
    /// `frameInfo`.
    pub info: Yaml,
}

/// Everything about a function but its code.
#[derive(Clone, Debug, Default)]
pub struct FunctionInfo {
    /// Its name.
    pub name: String,
    /// Where its document starts.
    pub position: Position,
    /// How far it has been compiled.
    pub properties: Properties,
    /// The registers that hold its arguments, each with the virtual register that copies it.
    pub live_ins: Vec<(PhysReg, Option<Reg>)>,
    /// Its stack objects.
    pub frame: Frame,
    /// `machineFunctionInfo`: the target's own state.
    pub target: Yaml,
    /// The registers that have a `preferred-register` or `flags`, in rising order, each with those fields.
    pub register_fields: Vec<(Reg, Yaml)>,
    /// The registers that the input calls by a name, in rising order.
    pub register_names: Vec<(Reg, String)>,
    /// How many registers the input declared and never used.
    pub idle_registers: usize,
    /// The fields that no pass looks into. In all YAML here, `%bb.N` names the block with index `N`.
    pub rest: Yaml,
}

impl FunctionInfo {
    /// What the input calls `reg`, if that is no number.
    #[inline]
    pub fn register_name(&self, reg: Reg) -> Option<&str> {
        let index = self.register_names.binary_search_by_key(&reg, |(named, _)| *named).ok()?;
        Some(&self.register_names[index].1)
    }
}
