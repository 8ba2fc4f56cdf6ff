//! How Rust binds to a description: hooks that rules call, and records that Rust names.
//!
//! Both go by name, so an edited description can never shift an opcode under a Rust pass.

use crate::{Context, Refusal};
use tinsel_mir::{InstId, Reg};
use tinsel_tables::{
    BankId, ClassId, ConditionId, DataId, Export, FeatureId, Opcode, PhysReg, SetId, SubReg, Tables, Ty,
    ValueKind,
};

/// A hook's code, with its values in the form of [`HookValue::into_raw`].
pub type HookFn = fn(&mut Context<'_>, &[i64]) -> Result<i64, Refusal>;

/// A Rust function that rules may call. Generated code makes these from a `Hooks` implementation.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    /// Its name in the rules.
    pub name: &'static str,
    /// What it takes.
    pub parameters: &'static [ValueKind],
    /// What it gives.
    pub result: ValueKind,
    /// Its code.
    pub call: HookFn,
}

/// Tables and Rust code that do not fit together.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum BindError {
    #[error("the rules declare the hook `{0}`, but no Rust function is given for it")]
    MissingHook(String),
    #[error("the rules declare the hook `{0}` with another signature than its Rust function has")]
    HookSignature(String),
    #[error("the rules must export `{0}`, which the target's Rust code names")]
    MissingExport(String),
    #[error("the rules export `{0}` as another kind of record than the target's Rust code expects")]
    ExportKind(String),
}

/// A value that passes between rules and hooks.
pub trait HookValue {
    /// The value that an expression's `raw` stands for.
    fn from_raw(raw: i64) -> Self;
    /// The value as expressions carry it.
    fn into_raw(self) -> i64;
}

macro_rules! hook_values {
    ($($ty:ty: $from:expr, $into:expr;)*) => {$(
        impl HookValue for $ty {
            #[inline]
            fn from_raw(raw: i64) -> Self {
                ($from as fn(i64) -> $ty)(raw)
            }

            #[inline]
            fn into_raw(self) -> i64 {
                ($into as fn($ty) -> i64)(self)
            }
        }
    )*};
}

hook_values! {
    i64: |raw| raw, |value| value;
    bool: |raw| raw != 0, i64::from;
    Ty: Ty::from_raw, Ty::raw;
    Reg: |raw| Reg(raw as u32), |reg| reg.0.into();
    InstId: |raw| InstId::new(raw as usize), |inst| inst.index() as i64;
}

/// A kind of record that a description can export.
pub trait Exported: Sized {
    /// The record, if it is of this kind.
    fn from_export(export: Export) -> Option<Self>;
}

macro_rules! exported {
    ($($variant:ident($ty:ty)),*) => {$(
        impl Exported for $ty {
            fn from_export(export: Export) -> Option<Self> {
                if let Export::$variant(value) = export { Some(value) } else { None }
            }
        }
    )*};
}

exported!(
    Opcode(Opcode),
    Feature(FeatureId),
    Bank(BankId),
    Class(ClassId),
    Register(PhysReg),
    SubReg(SubReg),
    Int(i64),
    Value(ConditionId),
    Set(SetId),
    Data(DataId)
);

/// The record that `tables` export as `name`. It is at `place` among the exports, unless the description has been edited.
pub fn export<T: Exported>(tables: &Tables, place: usize, name: &str) -> Result<T, BindError> {
    let expected = tables.exports.get(place).filter(|it| it.0 == name).map(|it| it.1);
    let export =
        expected.or_else(|| tables.export(name)).ok_or_else(|| BindError::MissingExport(name.into()))?;
    T::from_export(export).ok_or_else(|| BindError::ExportKind(name.into()))
}
