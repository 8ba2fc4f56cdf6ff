//! The functions that every description can call in conditions and results.

use crate::{Ty, ValueKind};
use serde::{Deserialize, Serialize};

/// Declares an enum of functions together with their names and signatures in the rule language.
macro_rules! functions {
    ($(#[$doc:meta])* $set:ident {
        $($(#[$each:meta])* $variant:ident = $name:literal ($($parameter:ident),*) -> $result:ident,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $set { $($(#[$each])* $variant),* }

        impl $set {
            const ALL: &[$set] = &[$($set::$variant),*];

            fn declaration(self) -> Declaration {
                match self {
                    $($set::$variant => Declaration {
                        name: $name,
                        parameters: &[$(ValueKind::$parameter),*],
                        result: ValueKind::$result,
                    }),*
                }
            }
        }
    };
}

/// The name and signature of a built-in function.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Declaration {
    pub name: &'static str,
    pub parameters: &'static [ValueKind],
    pub result: ValueKind,
}

functions! {
    /// Functions of their arguments alone. The rule compiler works them out where it can.
    Pure {
        /// The position of the highest set bit, or -1.
        Log2 = "log2"(Int) -> Int,
        /// How many zeros the value ends in.
        TrailingZeros = "trailing_zeros"(Int) -> Int,
        /// How many bits are set.
        CountOnes = "count_ones"(Int) -> Int,
        /// The low bits of a value, as an unsigned number.
        Unsigned = "unsigned"(Int, Int) -> Int,
        /// The low bits of a value, as a signed number.
        Signed = "signed"(Int, Int) -> Int,
        /// Whether the first is less than the second, both read as unsigned.
        Below = "below"(Int, Int) -> Bool,
        /// The quotient, rounded up, of 2 to the first and the second read as unsigned: its low 64 bits.
        Reciprocal = "reciprocal"(Int, Int) -> Int,
        /// The bits of a 64-bit float, rounded to a float of the given size and sign-extended.
        FloatBits = "float_bits"(Int, Int) -> Int,
        /// The bits of a float of the given size, as those of the equal 64-bit float.
        DoubleBits = "double_bits"(Int, Int) -> Int,
        /// The size of a type.
        Bits = "bits"(Type) -> Int,
        /// The lanes of a type: 1 outside vectors.
        Lanes = "lanes"(Type) -> Int,
        /// The type of one lane.
        Element = "element"(Type) -> Type,
        /// The scalar type of this size.
        Scalar = "scalar"(Int) -> Type,
        /// So many lanes of a type.
        Vector = "vector"(Int, Type) -> Type,
        /// Whether a type is one number.
        IsScalar = "is_scalar"(Type) -> Bool,
        /// Whether a type is one pointer.
        IsPointer = "is_pointer"(Type) -> Bool,
        /// Whether a type is a vector.
        IsVector = "is_vector"(Type) -> Bool,
        /// The address space of a pointer type, or -1.
        AddressSpace = "address_space"(Type) -> Int,
    }
}

functions! {
    /// Functions that look at the code being compiled. The engine answers them.
    Query {
        /// Whether exactly one operand reads the register.
        OneUse = "one_use"(Reg) -> Bool,
        /// Whether nothing reads the register.
        Unused = "unused"(Reg) -> Bool,
        /// Whether the register holds a constant of at most 64 bits.
        IsConstant = "is_constant"(Reg) -> Bool,
        /// Whether all lanes have the same value. False before uniformity analysis.
        IsUniform = "is_uniform"(Reg) -> Bool,
        /// The bits that are certainly zero, with all bits above the type's size set.
        KnownZeros = "known_zeros"(Reg) -> Int,
        /// How many of the top bits certainly equal the sign bit, itself included.
        SignBits = "sign_bits"(Reg) -> Int,
        /// Whether two instructions are in one block.
        SameBlock = "same_block"(Inst, Inst) -> Bool,
        /// The size of the memory that an instruction touches, or 0 if it is unknown.
        MemoryBits = "memory_bits"(Inst) -> Int,
        /// The least alignment of that memory in bytes.
        Alignment = "alignment"(Inst) -> Int,
        /// Its atomic ordering: 0 if it is not atomic, then unordered, monotonic, acquire, release, acq_rel, seq_cst.
        Ordering = "ordering"(Inst) -> Int,
        /// Whether the access is volatile, or is not described.
        IsVolatile = "is_volatile"(Inst) -> Bool,
        /// Whether the memory never changes.
        IsInvariant = "is_invariant"(Inst) -> Bool,
        /// Whether the access has one of the target's memory flags.
        HasMemoryFlag = "has_memory_flag"(Inst, Int) -> Bool,
    }
}

/// A built-in function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Builtin {
    Pure(Pure),
    Query(Query),
}

impl Builtin {
    /// Every built-in function.
    pub fn all() -> impl Iterator<Item = Builtin> {
        let pure = Pure::ALL.iter().copied().map(Builtin::Pure);
        pure.chain(Query::ALL.iter().copied().map(Builtin::Query))
    }

    /// Its name and signature.
    pub fn declaration(self) -> Declaration {
        match self {
            Builtin::Pure(function) => function.declaration(),
            Builtin::Query(function) => function.declaration(),
        }
    }
}

/// The low `bits` of `value`, as an unsigned number.
#[inline]
pub fn zero_extend(value: i64, bits: u32) -> i64 {
    value & !(-1i64).unbounded_shl(bits)
}

/// The low `bits` of `value`, as a signed number.
#[inline]
pub fn sign_extend(value: i64, bits: u32) -> i64 {
    let spare = 64u32.saturating_sub(bits);
    value.unbounded_shl(spare).unbounded_shr(spare)
}

impl Pure {
    /// The result for `arguments`, which are as many as the declaration says.
    #[inline]
    pub fn apply(self, arguments: &[i64]) -> i64 {
        let (a, ty) = (arguments[0], Ty::from_raw(arguments[0]));
        let b = || arguments[1];
        let size = |value: i64| value.clamp(0, Ty::MAX_BITS.into()) as u32;
        match self {
            Pure::Log2 => 63 - i64::from(a.leading_zeros()),
            Pure::TrailingZeros => a.trailing_zeros().into(),
            Pure::CountOnes => a.count_ones().into(),
            Pure::Unsigned => zero_extend(a, size(b())),
            Pure::Signed => sign_extend(a, size(b())),
            Pure::Below => ((a as u64) < b() as u64).into(),
            Pure::Reciprocal => {
                let almost = 1u128.unbounded_shl(size(a)).wrapping_sub(1);
                almost.checked_div(u128::from(b() as u64)).map_or(0, |floor| floor.wrapping_add(1) as i64)
            }
            Pure::FloatBits => match (f64::from_bits(a as u64), b()) {
                (value, 16) => (half::f16::from_f64(value).to_bits() as i16).into(),
                (value, 32) => ((value as f32).to_bits() as i32).into(),
                _ => a,
            },
            Pure::DoubleBits => match b() {
                16 => half::f16::from_bits(a as u16).to_f64().to_bits() as i64,
                32 => f64::from(f32::from_bits(a as u32)).to_bits() as i64,
                _ => a,
            },
            Pure::Bits => ty.bits().into(),
            Pure::Lanes => ty.lanes().into(),
            Pure::Element => ty.element().raw(),
            Pure::Scalar => Ty::scalar(size(a)).raw(),
            Pure::Vector => Ty::from_raw(b()).with_lanes(size(a)).raw(),
            Pure::IsScalar => ty.is_scalar().into(),
            Pure::IsPointer => ty.is_pointer().into(),
            Pure::IsVector => ty.is_vector().into(),
            Pure::AddressSpace => ty.address_space().map_or(-1, i64::from),
        }
    }
}
