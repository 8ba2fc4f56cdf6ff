//! What expansion leaves of an expression.
//!
//! Whatever is known is folded into a value. The rest stays as a graph: `fn` and `let` substitute the
//! same [`Term`] at each use, so whoever builds something from a term remembers it by [`Term::identity`].

use crate::ast::Function;
use crate::description::RecordId;
use crate::diagnostics::{Fallible, Reported, Span};
use crate::scope::Scope;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use tinsel_tables::semantics::TermId;
use tinsel_tables::{BinaryOp, Ty};

pub use crate::name::Name;

/// A shared value or unresolved expression, with the place where it was written.
#[derive(Clone)]
pub struct Term(Arc<Node>);

struct Node {
    kind: Kind,
    span: Span,
    depth: u32,
    acts: bool,
    writes: bool,
    /// A [`TermId`], or one of the two values below.
    meaning: AtomicU32,
}

const NOT_LOWERED: u32 = u32::MAX;
const MISTAKEN: u32 = u32::MAX - 1;

/// The forms of a [`Term`].
pub enum Kind {
    /// `?`.
    Unset,
    Int(i64),
    Float(f64),
    Bool(bool),
    Str(Name),
    Type(Ty),
    List(Vec<Term>),
    /// `a..b`, or `a..=b` if the flag is set.
    Range(Term, Term, bool),
    Record(RecordId),
    /// A `fn`, with the variables around it.
    Function(Arc<Function>, Scope),
    /// A name without a value: a predicate, a flag, an operand pattern, `chip`, a keyword or a mistake.
    Name(Name),
    /// `$x`, without the `$`.
    Variable(Name),
    /// `_`.
    Wildcard,
    /// `!x`: logical on a `bool` and bitwise otherwise.
    Not(Term),
    /// `-x`.
    Negate(Term),
    Binary(BinaryOp, Term, Term),
    /// `a && b`.
    And(Term, Term),
    /// `a || b`.
    Or(Term, Term),
    /// `x in list`, `x in a..b`.
    In(Term, Term),
    /// A condition that is not known, and both branches. A missing `else` is an empty block.
    If(Term, Term, Term),
    /// `x.name`, where `x` is no record.
    Field(Term, Name),
    /// `x[i]` and `x[a..b]`, where `x` is no list or the index is not known.
    Index(Term, Term),
    /// `x.1`, or one name of `let [a, b] = x;`, which also says how many there are.
    Result {
        of: Term,
        index: usize,
        count: Option<usize>,
    },
    /// A call of anything but a `fn`: a built-in function, a hook or a primitive. `<n x t>` calls `vector`.
    Call(Name, Vec<Term>),
    /// `vcc(vgpr)`, `[vgpr, vcc](vgpr)`: a record or a list, called.
    Mapping(Term, Vec<Term>),
    Instruction(Box<Instruction>),
    /// `qualifier:x`. Chains nest to the right. In `(OP a):$x` the qualifier is an instruction.
    Qualified(Term, Term),
    /// `once x`.
    Once(Term),
    /// Statements in order, and the value. A block that only names plain values is folded to its value.
    Block(Vec<Statement>, Option<Term>),
}

/// `(OP:qualifier a, b, name = c)`.
pub struct Instruction {
    /// A record, or a name or string that [`Description::record`](crate::description::Description::record) looks up.
    pub operator: Term,
    pub qualifiers: Vec<Term>,
    /// Lists among them have been spliced.
    pub operands: Vec<Term>,
    pub named: Vec<(Name, Term)>,
}

/// One statement of a block.
pub enum Statement {
    /// The value of a `let`, to be worked out here. Its uses are this same term.
    Let(Term),
    /// `target = value;`.
    Assign(Term, Term),
    /// `value;`.
    Do(Term),
}

impl Term {
    pub fn new(kind: Kind, span: Span) -> Term {
        let mut acts = match &kind {
            Kind::Instruction(_) | Kind::Block(..) => true,
            Kind::Call(name, _) => &**name != "type" && crate::fold::builtin_named(name).is_none(),
            _ => false,
        };
        let (mut depth, mut writes) = (0, matches!(kind, Kind::Block(..)));
        kind.each_child(&mut |child| {
            depth = depth.max(child.0.depth + 1);
            acts |= child.0.acts;
            writes |= child.0.writes;
        });
        Term(Arc::new(Node { kind, span, depth, acts, writes, meaning: NOT_LOWERED.into() }))
    }

    /// What it has become in the tables' semantics. A map beside so many terms would miss the cache at each look.
    pub fn meaning(&self) -> Option<Fallible<TermId>> {
        match self.0.meaning.load(Ordering::Relaxed) {
            NOT_LOWERED => None,
            MISTAKEN => Some(Err(Reported)),
            id => Some(Ok(TermId(id))),
        }
    }

    pub fn set_meaning(&self, meaning: Fallible<TermId>) {
        self.0.meaning.store(meaning.map_or(MISTAKEN, |id| id.0), Ordering::Relaxed);
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub fn span(&self) -> Span {
        self.0.span
    }

    /// The same for all uses of one `let` or argument, for as long as the term lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The longest way from here to a leaf.
    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// Whether it holds an instruction, a block or a call of something unknown, so that order may matter.
    pub fn acts(&self) -> bool {
        self.0.acts
    }

    /// Whether it holds a block, and so perhaps an assignment.
    pub fn writes(&self) -> bool {
        self.0.writes
    }

    pub fn is_unset(&self) -> bool {
        matches!(self.kind(), Kind::Unset)
    }

    /// Whether this is the bare name `word`.
    pub fn is_word(&self, word: &str) -> bool {
        matches!(self.kind(), Kind::Name(name) if &**name == word)
    }

    /// The value that a block ends in, or else the term itself.
    pub fn outcome(&self) -> &Term {
        match self.kind() {
            Kind::Block(_, Some(value)) => value.outcome(),
            _ => self,
        }
    }

    /// `a:b:x` as `[a, b]` and `x`.
    pub fn unqualified(&self) -> (Vec<&Term>, &Term) {
        let (mut qualifiers, mut rest) = (Vec::new(), self);
        while let Kind::Qualified(qualifier, inner) = rest.kind() {
            qualifiers.push(qualifier);
            rest = inner;
        }
        (qualifiers, rest)
    }
}

impl Kind {
    /// Whether it is known what sort of thing this is. The elements of a list may still be unknown.
    pub fn is_value(&self) -> bool {
        use Kind::*;
        matches!(
            self,
            Unset
                | Int(_)
                | Float(_)
                | Bool(_)
                | Str(_)
                | Type(_)
                | List(_)
                | Range(..)
                | Record(_)
                | Function(..)
        )
    }

    /// Whether it is a name, or something that a name may stand for in a comparison.
    pub fn is_spelled(&self) -> bool {
        matches!(self, Kind::Name(_) | Kind::Str(_) | Kind::Record(_) | Kind::Function(..) | Kind::Type(_))
    }

    /// Calls `visit` on each term directly inside.
    pub fn each_child(&self, visit: &mut dyn FnMut(&Term)) {
        match self {
            Kind::Unset | Kind::Int(_) | Kind::Float(_) | Kind::Bool(_) | Kind::Str(_) | Kind::Type(_) => {}
            Kind::Record(_) | Kind::Function(..) | Kind::Name(_) | Kind::Variable(_) | Kind::Wildcard => {}
            Kind::Not(a) | Kind::Negate(a) | Kind::Field(a, _) | Kind::Once(a) => visit(a),
            Kind::Result { of, .. } => visit(of),
            Kind::Range(a, b, _)
            | Kind::Binary(_, a, b)
            | Kind::And(a, b)
            | Kind::Or(a, b)
            | Kind::In(a, b)
            | Kind::Index(a, b)
            | Kind::Qualified(a, b) => [a, b].into_iter().for_each(visit),
            Kind::If(a, b, c) => [a, b, c].into_iter().for_each(visit),
            Kind::List(all) | Kind::Call(_, all) => all.iter().for_each(visit),
            Kind::Mapping(first, rest) => [first].into_iter().chain(rest).for_each(visit),
            Kind::Instruction(instruction) => {
                let Instruction { operator, qualifiers, operands, named } = &**instruction;
                let named = named.iter().map(|(_, value)| value);
                [operator].into_iter().chain(qualifiers).chain(operands).chain(named).for_each(visit)
            }
            Kind::Block(statements, value) => {
                for statement in statements {
                    match statement {
                        Statement::Let(a) | Statement::Do(a) => visit(a),
                        Statement::Assign(a, b) => [a, b].into_iter().for_each(&mut *visit),
                    }
                }
                value.iter().for_each(visit)
            }
        }
    }
}
