//! What the rules say about translation. The records are explained in `rules/generic/ir.tin`.

use crate::Built;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tinsel_tables::{Export, Opcode, Subtarget, Tables, Ty};

#[derive(Deserialize)]
pub struct Limits {
    pub stack_space: u32,
    pub stack_alignment: u64,
    pub constant_spaces: Vec<u32>,
    pub separate_spaces: Vec<u32>,
    pub descriptor_space: u32,
    pub offset_spaces: Vec<u32>,
    pub volatile_policy: i64,
    pub widest_access: u64,
    pub longest_unrolled: u64,
    pub widest_integer: u32,
    pub widest_conversion: u32,
    pub scopes: Vec<String>,
    pub memory_flags: Vec<(String, String)>,
}

#[derive(Deserialize)]
pub struct Approximation {
    pub exact: Opcode,
    pub ty: Ty,
    pub tenths: u32,
    pub rough: Opcode,
}

/// What a call of an intrinsic becomes.
#[derive(Deserialize)]
#[expect(clippy::enum_variant_names, reason = "they are the names of classes in the rules")]
pub enum Meaning {
    IrOperation { name: String, opcode: Opcode, if_flag: Option<Opcode> },
    IrAtomic { name: String, opcode: Opcode, scope: String, on_bfloats: bool },
    IrActiveLanes { name: String, vote: Opcode, first: i64 },
    IrConstant { name: String, value: i64 },
    IrIdentity { name: String },
    IrHint { name: String },
}

/// Declares the generic opcodes that the translator builds and that have no fixed id.
macro_rules! named_opcodes {
    ($($name:ident)*) => {
        #[allow(non_snake_case)]
        pub struct Generic { $(pub $name: Opcode),* }

        impl Generic {
            fn bind(tables: &Tables) -> Built<Generic> {
                let find = |name| tables.opcode_named(name).ok_or_else(|| format!("the rules lack `{name}`"));
                Ok(Generic { $($name: find(stringify!($name))?),* })
            }
        }
    };
}

named_opcodes! {
    G_SDIV G_SREM G_FADD G_FSUB G_FMUL G_FDIV G_FREM G_FMA G_FNEG G_FABS G_FCOPYSIGN G_FLDEXP G_FFREXP G_INTRINSIC_TRUNC
    G_FPEXT G_FPTRUNC G_FPTOSI G_FPTOUI G_SITOFP G_UITOFP G_ADDRSPACE_CAST G_PTRMASK G_ABS G_USUBSAT
    G_FMINNUM G_FMAXNUM G_FMINIMUM G_FMAXIMUM G_FENCE G_DYN_STACKALLOC G_STACKSAVE G_STACKRESTORE G_ATOMIC_CMPXCHG
    G_ATOMICRMW_XCHG G_ATOMICRMW_ADD G_ATOMICRMW_SUB G_ATOMICRMW_AND G_ATOMICRMW_NAND G_ATOMICRMW_OR G_ATOMICRMW_XOR
    G_ATOMICRMW_MIN G_ATOMICRMW_MAX G_ATOMICRMW_UMIN G_ATOMICRMW_UMAX G_ATOMICRMW_UINC_WRAP G_ATOMICRMW_UDEC_WRAP
    G_ATOMICRMW_USUB_COND G_ATOMICRMW_USUB_SAT G_ATOMICRMW_FADD G_ATOMICRMW_FSUB G_ATOMICRMW_FMIN G_ATOMICRMW_FMAX
    G_ATOMICRMW_FMINIMUM G_ATOMICRMW_FMAXIMUM
}

/// All of it, for one chip.
pub struct Rules {
    pub generic: Generic,
    pub limits: Limits,
    pub approximations: Vec<Approximation>,
    /// By the name after `llvm.`.
    pub intrinsics: FxHashMap<String, Meaning>,
}

impl Rules {
    pub fn read(tables: &Tables, chip: &Subtarget) -> Built<Rules> {
        fn all<T: DeserializeOwned>(tables: &Tables, chip: &Subtarget, class: &str) -> Built<Vec<T>> {
            let Some(Export::Data(data)) = tables.export(class) else {
                return Err("the rules do not include `generic/ir.tin`".into());
            };
            tables.read(data, chip).map_err(|error| error.to_string())
        }
        let by_name = |meaning: Meaning| {
            let (Meaning::IrOperation { name, .. }
            | Meaning::IrAtomic { name, .. }
            | Meaning::IrActiveLanes { name, .. }
            | Meaning::IrConstant { name, .. }
            | Meaning::IrIdentity { name }
            | Meaning::IrHint { name }) = &meaning;
            (name.clone(), meaning)
        };
        Ok(Rules {
            generic: Generic::bind(tables)?,
            limits: all(tables, chip, "IrTarget")?.pop().ok_or("the rules have no `IrTarget`")?,
            approximations: all(tables, chip, "IrApproximation")?,
            intrinsics: all(tables, chip, "IrIntrinsic")?.into_iter().map(by_name).collect(),
        })
    }
}
