//! Instructions: their operands and what passes need to know about them.

use crate::{BankId, ClassId, ConditionId, Lazy, PhysReg, Text, Ty, table_id};
use bitflags::bitflags;
use serde::{Deserialize, Serialize};

table_id!(
    /// A generic instruction, an intrinsic or a target instruction.
    Opcode(u16) => opcodes: OpcodeInfo
);
table_id!(
    /// A [`Signature`].
    SignatureId(u16) => signatures: Signature
);

/// The opcodes that the engine names. Every description defines them, through `generic/generic.tin`,
/// and they take the first ids in this order.
#[allow(missing_docs)]
pub mod op {
    macro_rules! fixed_opcodes {
        ($($name:ident)*) => {
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Position { $($name),* }
            $(pub const $name: super::Opcode = super::Opcode(Position::$name as u16);)*
            /// The name of each, by id.
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        };
    }

    fixed_opcodes! {
        COPY PHI IMPLICIT_DEF REG_SEQUENCE
        G_PHI G_IMPLICIT_DEF G_FREEZE G_CONSTANT G_FCONSTANT G_FRAME_INDEX G_GLOBAL_VALUE
        G_BR G_BRCOND G_LANE_MERGE
        G_MERGE_VALUES G_BUILD_VECTOR G_CONCAT_VECTORS G_UNMERGE_VALUES G_EXTRACT G_INSERT
        G_EXTRACT_VECTOR_ELT G_INSERT_VECTOR_ELT G_SHUFFLE_VECTOR
        G_BITCAST G_INTTOPTR G_PTRTOINT G_TRUNC G_ANYEXT G_ZEXT G_SEXT G_SEXT_INREG G_ASSERT_ZEXT G_ASSERT_SEXT
        G_LOAD G_ZEXTLOAD G_SEXTLOAD G_STORE G_PTR_ADD G_MEMCPY G_MEMMOVE G_MEMSET
        G_ADD G_SUB G_MUL G_UDIV G_UREM G_AND G_OR G_XOR G_SHL G_LSHR G_ASHR G_UBFX G_SBFX
        G_UMIN G_UMAX G_SMIN G_SMAX G_ICMP G_FCMP G_SELECT
        G_CTLZ G_CTTZ G_CTLZ_ZERO_UNDEF G_CTTZ_ZERO_UNDEF G_CTPOP
        G_INTRINSIC G_INTRINSIC_W_SIDE_EFFECTS G_INTRINSIC_CONVERGENT G_INTRINSIC_CONVERGENT_W_SIDE_EFFECTS
    }
}

/// Which family an opcode is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OpcodeKind {
    /// `COPY`, `PHI` and the like, which exist before and after selection.
    Pseudo,
    /// A `G_` instruction.
    Generic,
    /// An intrinsic. In memory it is an opcode of its own; MIR text wraps it in a `G_INTRINSIC`.
    Intrinsic,
    /// An instruction of the target.
    Target,
}

/// Whether the results of an instruction may differ between lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Divergence {
    /// They do if an input does, or if a `divergent` rule matches.
    Inherited,
    /// They may, whatever the inputs. For a branch: lanes may go different ways.
    Always,
    /// They never do.
    Never,
}

bitflags! {
    /// What an opcode is like. In a description each is a `bool` field with the name in lower case.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Traits: u32 {
        /// It reads memory.
        const MAY_LOAD = 1 << 0;
        /// It writes memory.
        const MAY_STORE = 1 << 1;
        /// It has an effect that its operands do not show.
        const SIDE_EFFECTS = 1 << 2;
        /// Its result depends on which lanes run it, so it stays in its block.
        const CONVERGENT = 1 << 3;
        /// It belongs at the end of a block.
        const TERMINATOR = 1 << 4;
        /// It may jump to a block.
        const BRANCH = 1 << 5;
        /// Control never goes on to the next instruction.
        const BARRIER = 1 << 6;
        /// Its first two inputs may be swapped.
        const COMMUTATIVE = 1 << 7;
        /// On vectors it works on each lane apart.
        const ELEMENTWISE = 1 << 8;
        /// It reads its operands as floats, and takes fast-math flags.
        const FLOAT = 1 << 9;
        /// Its results describe the wave's control flow, and keep their meaning outside a divergent loop.
        const WAVE_STATE = 1 << 10;
        /// Its last result may repeat.
        const VARIADIC_RESULTS = 1 << 11;
        /// Its last input stands for any number of inputs, none included.
        const VARIADIC_INPUTS = 1 << 12;
        /// It only annotates the code, and its uses of registers keep nothing alive.
        const DEBUG = 1 << 13;
        /// It runs before anything else in its block but phis, as what restores an execution mask does.
        const PROLOGUE = 1 << 14;
        /// Where it needs a uniform register, it may be given any. The target then runs it once for each value.
        const WATERFALL = 1 << 15;
        /// It takes pointers, which other elementwise instructions do not.
        const POINTERS = 1 << 16;
    }
}

bitflags! {
    /// The flags that MIR writes before an opcode, in its order. See [`InstFlags::WORDS`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct InstFlags: u32 {
        /// The fast-math flags.
        const FAST_MATH = 0x7f << 2;
        /// `nuw`.
        const NUW = 1 << 9;
        /// `nsw`.
        const NSW = 1 << 10;
        /// `nofpexcept`.
        const NO_FP_EXCEPT = 1 << 12;
        /// `nneg`.
        const NNEG = 1 << 16;
        /// `disjoint`.
        const DISJOINT = 1 << 17;
        /// `nusw`.
        const NUSW = 1 << 18;
        /// `inbounds`.
        const INBOUNDS = 1 << 20;
        const _ = !0;
    }
}

impl InstFlags {
    /// How MIR and rules spell each flag, from bit 0.
    pub const WORDS: [&str; 21] = [
        "frame-setup",
        "frame-destroy",
        "nnan",
        "ninf",
        "nsz",
        "arcp",
        "contract",
        "afn",
        "reassoc",
        "nuw",
        "nsw",
        "exact",
        "nofpexcept",
        "nomerge",
        "unpredictable",
        "noconvergent",
        "nneg",
        "disjoint",
        "nusw",
        "samesign",
        "inbounds",
    ];

    /// The flag spelled `word`.
    pub fn named(word: &str) -> Option<InstFlags> {
        Self::WORDS.iter().position(|&known| known == word).map(|bit| Self::from_bits_retain(1 << bit))
    }
}

/// The condition of a comparison, numbered as in LLVM: floats from 0, integers from 32.
///
/// A float predicate is a set of outcomes: equal is 1, greater 2, less 4 and unordered 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate(pub u8);

impl Predicate {
    /// `intpred(eq)`.
    pub const EQUAL: Predicate = Predicate(Self::FIRST_INTEGER);
    const FIRST_INTEGER: u8 = 32;
    const INTEGER: [&str; 10] = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
    const FLOAT: [&str; 16] = [
        "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule",
        "une", "true",
    ];

    /// What MIR writes as `intpred(name)`.
    pub fn integer(name: &str) -> Option<Predicate> {
        Self::INTEGER
            .iter()
            .position(|&known| known == name)
            .map(|i| Predicate(Self::FIRST_INTEGER + i as u8))
    }

    /// What MIR writes as `floatpred(name)`.
    pub fn float(name: &str) -> Option<Predicate> {
        Self::FLOAT.iter().position(|&known| known == name).map(|i| Predicate(i as u8))
    }

    /// Whether it compares floats.
    pub fn is_float(self) -> bool {
        self.0 < Self::FIRST_INTEGER
    }

    /// Its name in MIR, unless the number is no predicate.
    pub fn name(self) -> Option<&'static str> {
        match self.0.checked_sub(Self::FIRST_INTEGER) {
            Some(index) => Self::INTEGER.get(index as usize).copied(),
            None => Self::FLOAT.get(self.0 as usize).copied(),
        }
    }
}

/// One opcode.
#[derive(Debug)]
pub struct OpcodeInfo {
    /// Its name in MIR. For an intrinsic, the IR name without `@`.
    pub name: Text,
    /// Its family.
    pub kind: OpcodeKind,
    /// What it is like.
    pub traits: Traits,
    /// Whether its results may differ between lanes.
    pub divergence: Divergence,
    /// Its operands.
    pub signature: SignatureId,
    /// The flags that each new instance gets.
    pub flags: InstFlags,
    /// The chips that have it.
    pub guard: Option<ConditionId>,
    /// Its entry in [`Tables::stems`](crate::Tables::stems), if MIR writes its last operand as the start of its name.
    pub stem: Option<u8>,
}

/// The words that MIR writes for the values of an operand.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Stem {
    /// What a word replaces at the start of an opcode's name.
    pub name: String,
    /// By value. A value that means nothing has an empty one.
    pub words: Lazy<Vec<String>>,
    /// The opcodes that have the operand.
    pub opcodes: Lazy<Vec<Opcode>>,
}

/// The opcodes that selected code has in place of others, on some chips.
#[derive(Debug, Serialize, Deserialize)]
pub struct Renaming {
    /// Those chips.
    pub guard: Option<ConditionId>,
    /// What rules build and what it becomes, in the order of the first.
    pub pairs: Vec<(Opcode, Opcode)>,
}

impl OpcodeInfo {
    /// Whether the selector must replace it.
    #[inline]
    pub fn is_generic(&self) -> bool {
        matches!(self.kind, OpcodeKind::Generic | OpcodeKind::Intrinsic)
    }
}

/// The operands of an opcode, in MIR's order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Signature {
    /// How many of `operands` are results.
    pub results: u8,
    /// Results, then inputs.
    pub operands: Vec<OperandInfo>,
    /// Registers that it writes without naming them.
    pub implicit_defs: Vec<PhysReg>,
    /// Registers that it reads without naming them.
    pub implicit_uses: Vec<PhysReg>,
}

/// One operand of a [`Signature`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct OperandInfo {
    /// Its name, without the `$`.
    pub name: Text,
    /// What it may be.
    pub kind: OperandKind,
    /// For an input: the result that must get the same register.
    pub tied_to: Option<u8>,
    /// For a result: whether it is written before the inputs are read.
    pub early_clobber: bool,
}

/// What an operand may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum OperandKind {
    /// A register of any type. Operands with the same number have the same type; numbers count from 0
    /// in order of first appearance.
    Variable(u8),
    /// A register of this type, in any bank.
    Typed(Ty),
    /// A register of a target instruction.
    Register {
        /// Where the selector puts the value.
        bank: BankId,
        /// The value's type.
        ty: Ty,
        /// The class, where the bank's own class for this type is too wide.
        class: Option<ClassId>,
        /// Whether an immediate, a symbol or a register of a uniform bank may stand here too.
        immediate: bool,
        /// Whether the selector makes use of that.
        folds: bool,
    },
    /// An integer in this range, or a symbol.
    Immediate {
        /// The least value.
        min: i64,
        /// The greatest value.
        max: i64,
    },
    /// The value of a `G_CONSTANT` or `G_FCONSTANT`.
    Constant,
    /// A [`Predicate`].
    Predicate,
    /// A basic block.
    Block,
    /// Anything: a symbol, a shuffle mask, a subregister index.
    Any,
}
