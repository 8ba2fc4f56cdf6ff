//! Rules, and the tries that find them. One representation serves every stage.
//!
//! Matching binds no names. It only fills *slots* with instructions: slot 0 is the root, and
//! [`Question::Definition`] fills the others. Everything else is a [`Place`] within a slot.
//!
//! The enums that the engine dispatches on are `repr(u8)`: a plain tag is quicker to read than a niche.

use crate::{BankId, ConditionId, Expr, InstFlags, Lazy, Opcode, PhysReg, Program, SubReg, table_id};
use serde::{Deserialize, Serialize};

table_id!(
    /// A [`RuleSet`].
    RuleSetId(u8) => rule_sets: RuleSet
);
table_id!(
    /// An [`OperandPattern`].
    PatternId(u16) => patterns: OperandPattern
);

#[allow(missing_docs)]
impl RuleSetId {
    pub const COMBINE: RuleSetId = RuleSetId(0);
    pub const LEGALIZE: RuleSetId = RuleSetId(1);
    pub const LOWER: RuleSetId = RuleSetId(2);
    pub const DIVERGENT: RuleSetId = RuleSetId(3);
    pub const BANKS: RuleSetId = RuleSetId(4);
    pub const SELECT: RuleSetId = RuleSetId(5);
    /// The keyword of each set above. A description's strategies follow them.
    pub const KEYWORDS: [&str; 6] = ["combine", "legalize", "lower", "divergent", "banks", "select"];
}

/// The rules of one stage or strategy.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct RuleSet {
    /// The stage's keyword or the strategy's name.
    pub name: String,
    /// A matcher for each opcode that has rules, in order of opcode.
    pub matchers: Vec<(Opcode, Lazy<Matcher>)>,
}

/// Alternatives that match one operand of another rule and hand it values.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct OperandPattern {
    /// Its name.
    pub name: String,
    /// The names of the values that each alternative gives.
    pub outputs: Vec<String>,
    /// The alternatives. Their tests start at [`Place::SUBJECT`], and their actions are rewrites.
    pub matcher: Lazy<Matcher>,
}

/// Rules in order of preference, and a trie that finds the first that matches.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Matcher {
    /// The rules. A written rule stands once for each way to commute it and each choice among `|`.
    pub rules: Vec<Lazy<Rule>>,
    /// The trie.
    pub trie: Lazy<Node>,
    /// The trie as the engine runs it.
    pub program: Program,
    /// How many slots the rules use.
    pub slots: u8,
    /// The most [`Test::Pattern`]s that one rule has.
    pub calls: u8,
}

impl Matcher {
    /// The matcher that finds one of `rules` with `trie`.
    pub fn new(rules: Vec<Rule>, trie: Node, slots: u8, calls: u8) -> Matcher {
        let rules = rules.into_iter().map(Lazy::from).collect();
        Matcher { rules, program: Program::new(&trie), trie: trie.into(), slots, calls }
    }
}

/// A node of a backtracking trie.
#[derive(Debug, Serialize, Deserialize)]
pub enum Node {
    /// The rule with this index matches.
    Accept(u16),
    /// The first of these that matches.
    First(Vec<Node>),
    /// If the test passes, the node.
    Check(Test, Box<Node>),
    /// The node for the answer. Cases are sorted by answer.
    Switch(Question, Vec<(i64, Node)>),
}

/// An explicit operand of a matched instruction, counting results first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Place {
    pub slot: u8,
    pub operand: u8,
}

impl Place {
    /// In an operand pattern: the operand that it was applied to. Slot 0 is then that operand's instruction.
    pub const SUBJECT: Place = Place { slot: 0, operand: u8::MAX };

    /// Its position among the operands that the engine keeps for its slot. It keeps a subject alone.
    #[inline(always)]
    pub fn index(self) -> u8 {
        if self.operand == Place::SUBJECT.operand { 0 } else { self.operand }
    }
}

/// Something that has at most one answer for an input, so that a trie can switch on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Question {
    /// What defines this register, if that may be folded into the root: see [`Question::definition`].
    Definition {
        /// The register.
        of: Place,
        /// The slot that the instruction goes into.
        into: u8,
    },
    /// How many explicit operands the variadic instruction in this slot has.
    OperandCount(u8),
    /// The [shape](crate::Ty::shape) of a register's type.
    Type(Place),
    /// A register's bank.
    Bank(Place),
    /// The value of an immediate, predicate or constant operand.
    Immediate(Place),
    /// The value of a register that holds a constant of at most 64 bits, sign-extended.
    Constant(Place),
    /// The size of the memory that the root touches.
    MemoryBits,
    /// 1 if the root may run once for the whole wave, else 0.
    Uniform,
}

impl Question {
    /// The answer to [`Question::Definition`] for result number `result` of an `opcode`.
    #[inline]
    pub fn definition(opcode: Opcode, result: usize) -> i64 {
        i64::from(opcode.0) | (result as i64) << 16
    }
}

/// One thing that must hold for a rule to match.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Test {
    /// The question has this answer.
    Is(Question, i64),
    /// [`Question::Constant`] has an answer.
    IsConstant(Place),
    /// Two operands are the same value.
    Same(Place, Place),
    /// Exactly one operand reads this register.
    OneUse(Place),
    /// The instruction in this slot has all these flags.
    Flags(u8, InstFlags),
    /// The chip meets a condition.
    Chip(ConditionId),
    /// An expression is true.
    Holds(Expr),
    /// An operand pattern matches.
    Pattern {
        /// Which.
        pattern: PatternId,
        /// The operand that it is applied to.
        at: Place,
        /// Counts this rule's operand patterns from 0.
        call: u8,
    },
}

/// Where something was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// An index into [`Tables::files`](crate::Tables::files).
    pub file: u16,
    /// The line, from 1.
    pub line: u32,
}

/// The error that a rule on floats may make.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tolerance {
    /// In units in the last place of the result.
    pub relative: u32,
    /// In units in the last place of 1.0. A rule that has this promises it for inputs within ±π.
    pub absolute: u32,
}

/// A rule.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Rule {
    /// Its name, or empty.
    pub name: String,
    /// Where it was written.
    pub origin: Origin,
    /// Whether it was derived from an instruction's semantics.
    pub derived: bool,
    /// How far its result may be from the exact one.
    pub tolerance: Tolerance,
    /// What must hold, in an order in which each test uses only slots that earlier ones filled.
    pub tests: Lazy<Vec<Test>>,
    /// What to do then.
    pub action: Action,
}

/// What a rule does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Action {
    /// Nothing: `legal`, or the match of a `divergent` rule.
    Keep,
    /// Replaces the root.
    Rewrite(Rewrite),
    /// Applies the rules of `lower` or of a strategy, with the value of `$to`.
    Apply(RuleSetId, Option<Expr>),
    /// Takes a step that the engine has built in, with its argument.
    Reshape(Reshape, Option<Expr>),
    /// Puts the root's registers in banks. In each list the last entry repeats; `inputs` counts only registers.
    Map {
        /// A bank for each result.
        results: Vec<BankId>,
        /// A bank for each input register.
        inputs: Vec<BankId>,
    },
    /// Stops with this message.
    Refuse(String),
}

/// The steps that no rule can spell out, because they take any number of pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reshape {
    /// `split N`: does a vector operation `N` lanes at a time, or one at a time without `N`.
    Split,
    /// `chop N`: does a load, store, phi, select or bitwise operation at most `N` bits at a time.
    Chop,
    /// `retype T`: does a phi, select, load or store on `T`, extending or casting the value.
    Retype,
    /// `regroup`: rebuilds an instruction that only moves bits about from the pieces of its inputs.
    Regroup,
    /// `unroll N`: turns a copy or fill of a known size into accesses of at most `N` bits.
    Unroll,
}

impl Reshape {
    /// Each step with its keyword and the type of its argument. Only `split` may omit it.
    pub const ALL: [(Reshape, &str, Option<crate::ValueKind>); 5] = [
        (Reshape::Split, "split", Some(crate::ValueKind::Int)),
        (Reshape::Chop, "chop", Some(crate::ValueKind::Int)),
        (Reshape::Retype, "retype", Some(crate::ValueKind::Type)),
        (Reshape::Regroup, "regroup", None),
        (Reshape::Unroll, "unroll", Some(crate::ValueKind::Int)),
    ];
}

/// Instructions to build, and the values that then stand for the root's results.
///
/// The rewrites of the operand patterns that a rule matched run first, in order of `call`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewrite {
    /// The new registers.
    pub temps: Vec<Temp>,
    /// The instructions, in order.
    pub steps: Vec<Step>,
    /// A value for each result of the root, or for each output of an operand pattern.
    pub values: Vec<Arg>,
    /// How many operand patterns the rule has.
    pub calls: u8,
    /// The slot of the matched instruction that touches memory. New accesses take its memory operands,
    /// and if it is not the root they take its position too, and it goes.
    pub memory: Option<u8>,
}

/// A new register.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Temp {
    /// Its type.
    pub ty: Expr,
    /// Its bank, where the rule or the instruction that defines it says so.
    pub bank: Option<BankId>,
    /// Its class, where the rule says so.
    pub class: Option<crate::ClassId>,
}

/// An instruction to build. Implicit operands come from the signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The opcode.
    pub opcode: Opcode,
    /// Flags to set.
    pub flags: InstFlags,
    /// Whether it also takes the root's fast-math flags.
    pub inherit: bool,
    /// The results: each an [`Arg::Temp`] or an [`Arg::Physical`].
    pub results: Vec<Arg>,
    /// Every explicit input, defaults included.
    pub inputs: Vec<Arg>,
}

/// An operand of a new instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Arg {
    /// A matched operand, as it is.
    Matched(Place),
    /// One of [`Rewrite::temps`].
    Temp(u8),
    /// A number: an immediate, a predicate or a constant's value, as the operand's kind asks.
    Number(Expr),
    /// A register that holds a constant, for generic instructions and a root's results: its value and type.
    Constant(Expr, Expr),
    /// The register that a hook returns.
    Reg(Expr),
    /// A physical register.
    Physical(PhysReg),
    /// A subregister index, for `REG_SEQUENCE`.
    SubRegIndex(SubReg),
    /// A part of a register.
    Part(Box<Arg>, SubReg),
    /// A matched symbol, with one of the target's operand flags and a further offset.
    Symbol(Place, u8, Expr),
    /// What an operand pattern gave.
    Output {
        /// Which [`Test::Pattern`].
        call: u8,
        /// Which of its outputs.
        index: u8,
    },
}
