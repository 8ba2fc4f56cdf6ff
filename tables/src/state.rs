//! What a target keeps about each function: the fields of MIR's `machineFunctionInfo`.

use crate::ClassId;
use serde::{Deserialize, Serialize};

/// A target's function state.
#[derive(Debug, Serialize, Deserialize)]
pub struct FunctionState {
    /// The fields, in their written order.
    pub fields: Vec<StateField>,
    /// The calling conventions whose functions start with the `implied` values of [`StateKind::Group`]s.
    pub conventions: Vec<String>,
}

/// One key of a mapping.
#[derive(Debug, Serialize, Deserialize)]
pub struct StateField {
    /// The key.
    pub key: String,
    /// What it holds.
    pub kind: StateKind,
    /// The text that stands for it where a function gives none. Without one, it is then left out.
    pub default: Option<String>,
    /// Whether `-simplify-mir` writes it even if it has its default.
    pub always_written: bool,
}

/// What a field holds.
#[derive(Debug, Serialize, Deserialize)]
pub enum StateKind {
    /// `true` or `false`.
    Flag,
    /// A number from 0 to this.
    Number(u64),
    /// A power of two.
    Alignment,
    /// A physical register in one of these classes, or any if there are none. The default is always allowed,
    /// and an empty one means no register.
    Register(Vec<ClassId>),
    /// A stack object.
    StackObject,
    /// Any text.
    Text,
    /// A list.
    List(Box<StateField>),
    /// A mapping.
    Group {
        /// Its fields.
        fields: Vec<StateField>,
        /// Keys and texts for a function that leaves the group out. See [`FunctionState::conventions`].
        implied: Vec<(String, String)>,
    },
}
