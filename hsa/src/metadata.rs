//! What a code object's note says of its kernels.

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    pub kernels: Vec<Kernel>,
    #[serde(rename = "amdhsa.target")]
    pub target: Option<String>,
}

/// A kernel of a code object.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Kernel {
    /// Its name.
    #[serde(rename = ".name")]
    pub name: String,
    /// The name of its descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    /// The most work-items that a group may have.
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_group_size: Option<u32>,
    /// The one size that a group may have.
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_group_size: Option<[u32; 3]>,
    /// Its arguments, the hidden ones included.
    #[serde(rename = ".args", default)]
    pub parameters: Vec<Parameter>,
    /// Whether it has a descriptor but no metadata, as hand-written assembly may. It then takes any arguments.
    #[serde(skip)]
    pub is_bare: bool,
}

/// An argument that a kernel takes.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Parameter {
    /// Its name, if it has one.
    #[serde(rename = ".name")]
    pub name: Option<String>,
    /// Such as `global_buffer`, `by_value` or `hidden_group_size_x`.
    #[serde(rename = ".value_kind")]
    pub kind: String,
    /// Where it is among the arguments, in bytes.
    #[serde(rename = ".offset")]
    pub offset: u32,
    /// Its size in bytes.
    #[serde(rename = ".size")]
    pub size: u32,
    /// For a pointer to LDS, the alignment of what it points to.
    #[serde(rename = ".pointee_align")]
    pub pointee_alignment: Option<u32>,
}

impl Parameter {
    /// Whether the runtime supplies it.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }

    /// Whether it points to global memory.
    pub fn is_buffer(&self) -> bool {
        self.kind == "global_buffer"
    }

    /// Whether it points to LDS whose size the dispatch gives.
    pub fn is_local(&self) -> bool {
        self.kind == "dynamic_shared_pointer"
    }
}
