//! The expressions that rules work out while matching and rewriting.
//!
//! The rule compiler checks their types, so at run time every value is an `i64`: see [`ValueKind`].

use crate::{Builtin, FeatureId, Place, Subtarget, Tables, table_id};
use serde::{Deserialize, Serialize};

table_id!(
    /// A Rust function that rules call.
    HookId(u16) => hooks: HookSignature
);

/// The type of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ValueKind {
    /// `int`: 64 bits, wrapping.
    Int,
    /// `bool`: 0 or 1.
    Bool,
    /// `type`: [`Ty::raw`](crate::Ty::raw).
    Type,
    /// `string`: an index into [`Tables::strings`]. Only hooks take one.
    Text,
    /// `Reg`: a virtual register.
    Reg,
    /// `Inst`: an instruction.
    Inst,
}

/// The declaration of a hook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookSignature {
    /// Its name in the rules and in Rust.
    pub name: String,
    /// Its parameters.
    pub parameters: Vec<ValueKind>,
    /// Its result.
    pub result: ValueKind,
}

/// An operator with two operands. `/`, `%`, `>>` and the comparisons are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl BinaryOp {
    /// The result. It is total: division by zero gives 0, and a shift by 64 or more shifts everything out.
    #[inline]
    pub fn apply(self, a: i64, b: i64) -> i64 {
        let count = u32::try_from(b).unwrap_or(u32::MAX);
        match self {
            BinaryOp::Add => a.wrapping_add(b),
            BinaryOp::Sub => a.wrapping_sub(b),
            BinaryOp::Mul => a.wrapping_mul(b),
            BinaryOp::Div | BinaryOp::Rem if b == 0 => 0,
            BinaryOp::Div => a.wrapping_div(b),
            BinaryOp::Rem => a.wrapping_rem(b),
            BinaryOp::And => a & b,
            BinaryOp::Or => a | b,
            BinaryOp::Xor => a ^ b,
            BinaryOp::Shl => a.unbounded_shl(count),
            BinaryOp::Shr => a.unbounded_shr(count),
            BinaryOp::Eq => (a == b).into(),
            BinaryOp::Ne => (a != b).into(),
            BinaryOp::Lt => (a < b).into(),
            BinaryOp::Le => (a <= b).into(),
            BinaryOp::Gt => (a > b).into(),
            BinaryOp::Ge => (a >= b).into(),
        }
    }
}

/// An expression. `!`, `-`, `&&`, `||` and `in` are written with [`Expr::Binary`] and [`Expr::If`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Expr {
    /// An integer, a boolean or a type.
    Literal(i64),
    /// Whether the chip has a feature.
    Feature(FeatureId),
    /// The chip's value for one of [`Tables::chip_fields`].
    ChipField(u16),
    /// The value of an immediate, predicate, frame index or constant operand.
    Immediate(Place),
    /// The value, sign-extended, of a register that [`Test::IsConstant`](crate::Test::IsConstant) has passed.
    Constant(Place),
    /// A register operand.
    Reg(Place),
    /// The [shape](crate::Ty::shape) of a register operand's type.
    TypeOf(Place),
    /// The matched instruction in this slot.
    Inst(u8),
    /// `$root`: the instruction being rewritten, also inside an operand pattern.
    Root,
    /// `$to`: the type that a strategy was given.
    Argument,
    /// An operator.
    Binary(BinaryOp, Box<[Expr; 2]>),
    /// A condition and two values, of which only the chosen one is worked out.
    If(Box<[Expr; 3]>),
    /// A built-in function.
    Builtin(Builtin, Vec<Expr>),
    /// A hook.
    Hook(HookId, Vec<Expr>),
}

impl Expr {
    /// The value, if it depends on nothing but the chip.
    pub fn on_chip(&self, tables: &Tables, subtarget: &Subtarget) -> Option<i64> {
        let value = |expr: &Expr| expr.on_chip(tables, subtarget);
        match self {
            Expr::Literal(value) => Some(*value),
            Expr::Feature(feature) => Some(subtarget.has(*feature).into()),
            Expr::ChipField(field) => Some(tables[subtarget.chip()].fields[*field as usize]),
            Expr::Binary(op, both) => Some(op.apply(value(&both[0])?, value(&both[1])?)),
            Expr::If(parts) => value(&parts[if value(&parts[0])? != 0 { 1 } else { 2 }]),
            Expr::Builtin(Builtin::Pure(function), arguments) => {
                Some(function.apply(&arguments.iter().map(value).collect::<Option<Vec<_>>>()?))
            }
            _ => None,
        }
    }

    /// The expressions directly inside this one.
    pub fn children(&self) -> &[Expr] {
        match self {
            Expr::Binary(_, both) => &both[..],
            Expr::If(parts) => &parts[..],
            Expr::Builtin(_, arguments) | Expr::Hook(_, arguments) => arguments,
            _ => &[],
        }
    }

    /// Whether `test` holds for this expression or one inside it.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }
}
