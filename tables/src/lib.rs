//! The table format: all that the rule compiler and the run time share.
//!
//! Tables are plain data, so the macro, a build script and loading at run time all give the same
//! thing. Ids are indices into the vectors of [`Tables`]. Only the opcodes in [`op`] have fixed ids;
//! everything else that Rust names is bound by name when the tables load.

mod builtin;
mod chip;
mod data;
pub mod encoding;
mod expr;
mod index;
mod lazy;
mod opcode;
mod packed;
mod program;
mod register;
mod rule;
pub mod semantics;
mod set;
mod spelling;
mod state;
mod text;
mod ty;
mod wording;

pub use builtin::*;
pub use chip::*;
pub use data::*;
pub use expr::*;
pub use lazy::{ByOpcode, Chunked, Lazy};
pub use opcode::*;
pub use program::{Ask, Check, Probe, Probes, Program};
pub use register::*;
pub use rule::*;
pub use set::*;
pub use spelling::nearest;
pub use state::*;
pub use text::Text;
pub use ty::*;
pub use wording::Wording;

use index::OpcodeIndex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;

/// Declares a typed index into one of the vectors of [`Tables`].
macro_rules! table_id {
    ($(#[$doc:meta])* $name:ident($int:ty) => $field:ident: $item:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $int);

        impl $name {
            /// The position in its table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::ops::Index<$name> for $crate::Tables {
            type Output = $item;

            #[inline]
            fn index(&self, id: $name) -> &$item {
                &self.$field[id.index()]
            }
        }
    };
}
pub(crate) use table_id;

/// A compiled target description.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Tables {
    /// What holds for the whole target.
    pub target: TargetInfo,
    /// The features that chips may have.
    pub features: Vec<Feature>,
    /// The chips.
    pub chips: Vec<Chip>,
    /// The names of the values in [`Chip::fields`].
    pub chip_fields: Vec<String>,
    /// Conditions that depend on the chip alone, worked out once for each [`Subtarget`].
    pub conditions: Vec<Expr>,
    /// Rows of numbered registers.
    pub register_files: Vec<RegisterFile>,
    /// Registers with names of their own.
    pub registers: Vec<NamedRegister>,
    /// Subregister indices.
    pub subregs: Vec<SubRegInfo>,
    /// Register classes.
    pub classes: Vec<Class>,
    /// Register banks.
    pub banks: Vec<Bank>,
    /// How values move between banks, where a `COPY` does not do.
    pub transfers: Vec<Transfer>,
    /// Instructions and intrinsics. The first are those of [`op`].
    #[serde(with = "packed::opcodes")]
    pub opcodes: Vec<OpcodeInfo>,
    /// The operands that are part of a name.
    pub stems: Vec<Stem>,
    /// Names that depend on the chip.
    pub renamings: Vec<Renaming>,
    /// Operand lists, shared between opcodes.
    pub signatures: Vec<Lazy<Signature>>,
    /// The target's flags on memory operands, as MIR spells them. Flag `i` is bit `i`.
    pub memory_flags: Vec<String>,
    /// The target's flags on symbol operands, as MIR spells them. Flag `i` has the value `i + 1`.
    pub operand_flags: Vec<String>,
    /// The rules of each stage and strategy. The first are the constants of [`RuleSetId`].
    pub rule_sets: Vec<RuleSet>,
    /// Reusable operand patterns.
    pub patterns: Vec<OperandPattern>,
    /// The Rust functions that rules call.
    pub hooks: Vec<HookSignature>,
    /// The strings that rules pass to them.
    pub strings: Vec<String>,
    /// The records that Rust may name.
    pub exports: Vec<(Text, Export)>,
    /// The sets of instructions that Rust passes ask about.
    pub sets: Vec<InstructionSet>,
    /// The exports that are more than an id or a number.
    pub data: Vec<EncodedData>,
    /// The files that [`Origin`]s point into.
    pub files: Vec<String>,
    /// What the instructions compute.
    pub semantics: Lazy<semantics::Semantics>,
    /// How they are written as bytes and as assembly.
    pub encodings: Lazy<encoding::Encodings>,
    /// Lookup by name, built on first use.
    #[serde(skip)]
    pub names: NameIndex,
}

/// What holds for every chip of a target.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TargetInfo {
    /// The name of the target's record.
    pub name: String,
    /// What the first part of a triple starts with for this target.
    pub architectures: Vec<String>,
    /// The size of the smallest register. Wider values are sequences of such words.
    pub word_bits: u32,
    /// The size of a pointer into each address space, from 0. Others are like address space 0.
    pub pointer_bits: Vec<u32>,
    /// The numbers that cost nothing in place of a register, where an operand takes an immediate.
    pub free_immediates: std::ops::Range<i64>,
    /// The register that says which lanes are active.
    pub execution_mask: Option<PhysReg>,
    /// The data layout of a module that states none, or empty.
    pub data_layout: String,
    /// The fields of `machineFunctionInfo`. Without them, any are kept as they are.
    pub state: Option<FunctionState>,
}

impl TargetInfo {
    /// The type of a pointer into `address_space`, if that space is within [`Ty`]'s limits.
    pub fn pointer(&self, address_space: u32) -> Option<Ty> {
        let sizes = &self.pointer_bits;
        Ty::pointer(address_space, *sizes.get(address_space as usize).or(sizes.first())?)
    }
}

/// A record that a description exports to Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Export {
    Opcode(Opcode),
    Feature(FeatureId),
    Bank(BankId),
    Class(ClassId),
    Register(PhysReg),
    SubReg(SubReg),
    Int(i64),
    /// A number or a condition that depends on the chip.
    Value(ConditionId),
    Set(SetId),
    Data(DataId),
}

/// Maps from names to ids, and other answers that would take a search.
#[derive(Debug, Default)]
pub struct NameIndex {
    opcodes: OnceLock<OpcodeIndex>,
    classes: OnceLock<FxHashMap<Box<str>, ClassId>>,
    subregs: OnceLock<FxHashMap<Box<str>, SubReg>>,
    parts: OnceLock<FxHashMap<(u32, u32), SubReg>>,
    /// A row for each register file, and one for the named registers.
    banks: OnceLock<Vec<Vec<OnceLock<Option<BankId>>>>>,
}

fn index_by_name<'a, I>(names: impl Iterator<Item = &'a str>, id: fn(u16) -> I) -> FxHashMap<Box<str>, I> {
    names.zip(0..).map(|(name, i)| (name.into(), id(i))).collect()
}

/// Bytes that are not tables written by this version of the rule compiler.
#[derive(Debug, thiserror::Error)]
#[error("the tables were not written by this version of Tinsel: {0}")]
pub struct DecodeError(postcard::Error);

impl Tables {
    /// The tables as the bytes that generated code embeds.
    pub fn to_bytes(&self) -> Vec<u8> {
        lazy::encode(&(self, &OpcodeIndex::new(&self.opcodes).0))
    }

    /// Reads what [`Tables::to_bytes`] wrote. Matchers are decoded on first use.
    pub fn from_bytes(bytes: &'static [u8]) -> Result<Tables, DecodeError> {
        let (mut tables, index): (Tables, &[u8]) = lazy::decode(bytes).map_err(DecodeError)?;
        tables.names.opcodes = OpcodeIndex(index.into()).into();
        Ok(tables)
    }

    /// The opcode that MIR calls `name`. Intrinsics go by their IR name, such as `llvm.amdgcn.rcp`.
    pub fn opcode_named(&self, name: &str) -> Option<Opcode> {
        self.names.opcodes.get_or_init(|| OpcodeIndex::new(&self.opcodes)).find(&self.opcodes, name)
    }

    /// The opcode that MIR calls `name` where the value that this also gives is its last operand.
    pub fn opcode_with_stem(&self, name: &str) -> Option<(Opcode, i64)> {
        self.stems.iter().find_map(|stem| {
            stem.words.iter().zip(0..).filter(|(word, _)| !word.is_empty()).find_map(|(word, value)| {
                let rest = name.strip_prefix(word.as_str())?;
                Some((self.opcode_named(&format!("{}{rest}", stem.name))?, value))
            })
        })
    }

    /// The register class called `name`.
    pub fn class_named(&self, name: &str) -> Option<ClassId> {
        let build = || index_by_name(self.classes.iter().map(|c| &*c.name), ClassId);
        self.names.classes.get_or_init(build).get(name).copied()
    }

    /// The subregister index called `name`.
    pub fn subreg_named(&self, name: &str) -> Option<SubReg> {
        let build = || index_by_name(self.subregs.iter().map(|s| &*s.name), SubReg);
        self.names.subregs.get_or_init(build).get(name).copied()
    }

    /// The bank called `name`.
    pub fn bank_named(&self, name: &str) -> Option<BankId> {
        self.banks.iter().position(|bank| bank.name == name).map(|i| BankId(i as u8))
    }

    /// The bank that holds a boolean as one bit for each lane.
    pub fn lane_mask_bank(&self) -> Option<BankId> {
        self.banks.iter().position(|bank| bank.lane_mask).map(|i| BankId(i as u8))
    }

    /// The exported record called `name`.
    pub fn export(&self, name: &str) -> Option<Export> {
        self.exports.iter().find(|(exported, _)| exported == name).map(|(_, export)| *export)
    }

    /// The operand list of `opcode`.
    #[inline]
    pub fn signature(&self, opcode: Opcode) -> &Signature {
        &self[self[opcode].signature]
    }

    /// A rule's name and place, for messages.
    pub fn describe(&self, rule: &Rule) -> String {
        match rule.name.as_str() {
            "" => format!("the rule at {}", self.place_of(rule.origin)),
            name => format!("`{name}` at {}", self.place_of(rule.origin)),
        }
    }

    /// Where a rule was written, as `file:line`.
    pub fn place_of(&self, origin: Origin) -> String {
        format!("{}:{}", self.files[origin.file as usize], origin.line)
    }
}
