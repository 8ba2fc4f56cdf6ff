//! The closed list of functions that semantics are made of. docs/language.md explains each.

use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

macro_rules! primitives {
    ($($variant:ident $name:literal $least:literal $(..= $most:literal)?,)*) => {
        /// A function of the semantics language.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Primitive { $(#[doc = concat!("`", $name, "`.")] $variant),* }

        impl Primitive {
            /// Every primitive.
            pub const ALL: &[Primitive] = &[$(Primitive::$variant),*];

            /// Its name in a description.
            pub fn name(self) -> &'static str {
                match self { $(Primitive::$variant => $name),* }
            }

            /// How many arguments it takes.
            pub fn arity(self) -> RangeInclusive<usize> {
                match self { $(Primitive::$variant => $least..=*[$least $(, $most)?].last().unwrap_or(&0)),* }
            }

            /// The primitive called `name`.
            pub fn named(name: &str) -> Option<Primitive> {
                match name { $($name => Some(Primitive::$variant),)* _ => None }
            }
        }
    };
}

primitives! {
    // These are gone from a program.
    Width "width" 1, TypeOf "type" 1, Flag "flag" 1, Optional "optional" 1, Has "has" 1,
    AccessBits "access_bits" 0, AccessAlignment "access_alignment" 0,
    Bit "bit" 2, Slice "slice" 3, Concat "concat" 1..=64, Zext "zext" 2, Sext "sext" 2,
    Item "item" 3, WithItem "with_item" 3, Pieces "pieces" 2, Assemble "assemble" 2, Reverse "reverse" 2,
    Map "map" 2, Fold "fold" 2, Update "update" 4,
    FloatInput "float_input" 1, FloatResult "float_result" 1, MemoryOf "memory_of" 2, CastPointer "cast_pointer" 3,
    IsAddress "is_address" 2,

    Undefined "undefined" 1, Poison "poison" 1, Freeze "freeze" 1,
    Lshr "lshr" 2, Below "below" 2, Udiv "udiv" 2, Urem "urem" 2,
    CountOnes "count_ones" 1, LeadingZeros "leading_zeros" 1, TrailingZeros "trailing_zeros" 1,

    Fadd "fadd" 2, Fsub "fsub" 2, Fmul "fmul" 2, Fdiv "fdiv" 2, Frem "frem" 2, Fma "fma" 4, Fsqrt "fsqrt" 1,
    Ffloor "ffloor" 1, Ftrunc "ftrunc" 1, Fround "fround" 1, Frint "frint" 1,
    Fexp "fexp" 1, Fexp2 "fexp2" 1, Flog "flog" 1, Flog2 "flog2" 1, Flog10 "flog10" 1, Fpow "fpow" 2,
    Fsin "fsin" 1, Fcos "fcos" 1, FsinTurns "fsin_turns" 1, FcosTurns "fcos_turns" 1,
    Fcompare "fcompare" 2, Fclass "fclass" 1, Fexponent "fexponent" 1,
    // Only a program with errors has this.
    Approximate "approximate" 3,
    Fconvert "fconvert" 2, FconvertTowardZero "fconvert_toward_zero" 2, ToFloat "to_float" 3, ToInteger "to_integer" 3,

    LaneId "lane_id" 0, Active "active" 0, Lane "lane" 2, Ballot "ballot" 1,

    Load "load" 3, Store "store" 3, CopyBytes "copy_bytes" 5, FillBytes "fill_bytes" 4,
    Require "require" 1, JumpIf "jump_if" 2, Exit "exit" 0, Event "event" 1..=8,
    Issue "issue" 2, Wait "wait" 2,
}

impl Primitive {
    /// Whether it matters when, and how often, it runs.
    pub fn has_effect(self) -> bool {
        use Primitive::*;
        matches!(
            self,
            Load | Store | Update | CopyBytes | FillBytes | Require | JumpIf | Exit | Event | Issue | Wait
        )
    }
}
