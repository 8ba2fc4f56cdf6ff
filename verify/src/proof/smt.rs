//! Writes a term as a question in SMT-LIB's logic of bit vectors.

use super::term::{Kind, Node, Term};
use rustc_hash::FxHashMap;
use std::fmt::Write;

/// Products and quotients of more bits than this are slow to take apart into gates.
const EASY_BITS: u32 = 8;
/// The most calls and products in one question. Each two need a lemma.
const MOST_UNKNOWN_FUNCTIONS: usize = 48;

/// Whether a formula can be true. Formulas that differ only in the names of their variables have one text.
pub struct Question {
    pub text: String,
    /// What `v0`, `v1` and so on stand for.
    pub unknowns: Vec<Term>,
}

/// Whether `term` multiplies or divides at a size that solvers find hard.
pub fn is_hard(term: Term) -> bool {
    multiplies(term) && term.width() > EASY_BITS
}

fn multiplies(term: Term) -> bool {
    matches!(term.node().kind, Kind::Mul | Kind::Udiv | Kind::Urem)
}

fn is_call(term: Term) -> bool {
    matches!(term.node().kind, Kind::Call(_))
}

/// What is true of `term` alone, if it is a product or a quotient.
pub fn property(term: Term) -> Term {
    let Node { kind, width, arguments: [a, b, ..], .. } = term.node();
    let half = width / 2;
    match kind {
        // Long multiplication, in halves.
        Kind::Mul if width >= 64 && width % 2 == 0 && a.significant().max(b.significant()) > half => {
            let ([a0, a1], [b0, b1]) =
                ([0, half].map(|at| a.bits(at, half)), [0, half].map(|at| b.bits(at, half)));
            let low = a0.zext(width) * b0.zext(width);
            term.equals(low.zext(half).then(low.bits(half, half) + a0 * b1 + a1 * b0))
        }
        Kind::Udiv => !b.any() | !a.below(term),
        Kind::Urem => !b.any() | term.below(b) & term.equals(a - a.divide(Kind::Udiv, b) * b),
        _ => Term::truth(true),
    }
}

/// That `a` and `b` agree where their arguments do, if they are of one function.
pub fn congruence(a: Term, b: Term) -> Term {
    let (x, y) = (a.node(), b.node());
    let (narrow, wide) = (x.width.min(y.width), x.width.max(y.width));
    let same = |a: Term, b: Term, width: u32| a.zext(width).equals(b.zext(width));
    let ([p, q, ..], [r, s, ..]) = (x.arguments, y.arguments);
    let sizes = |node: Node| (node.width, node.arguments.map(Term::width));
    match x.kind {
        _ if x.kind != y.kind => Term::truth(true),
        Kind::Mul => {
            let alike = same(p, r, narrow) & same(q, s, narrow) | same(p, s, narrow) & same(q, r, narrow);
            !alike | same(a, b, narrow)
        }
        Kind::Udiv | Kind::Urem => !(q.any() & same(p, r, wide) & same(q, s, wide)) | same(a, b, wide),
        _ if sizes(x) != sizes(y) => Term::truth(true),
        _ => a.arguments().zip(b.arguments()).fold(a.equals(b), |all, (p, q)| all | !p.equals(q)),
    }
}

impl Question {
    /// Asks whether `goal` can hold. With `blurs`, the solver is told of products and quotients only a few of their laws,
    /// so a no still counts, but a yes may not. There is none if it would be too long.
    pub fn new(mut goal: Term, blurs: bool) -> Option<Question> {
        let is_unknown_function = |term: &Term| is_call(*term) || blurs && multiplies(*term);
        let functions =
            |goal: Term| goal.in_order().into_iter().filter(is_unknown_function).collect::<Vec<_>>();
        goal = functions(goal).into_iter().fold(goal, |all, term| all & property(term));
        let all = functions(goal);
        if all.len() > MOST_UNKNOWN_FUNCTIONS {
            return None;
        }
        for (index, &a) in all.iter().enumerate() {
            goal = all[..index].iter().fold(goal, |goal, &b| goal & congruence(a, b));
        }

        let (mut text, mut body, mut unknowns) = (String::new(), String::new(), Vec::new());
        let (mut names, mut lets) = (FxHashMap::<Term, String>::default(), 0);
        for term in goal.in_order() {
            let Node { kind, width, arguments, .. } = term.node();
            let name = match kind {
                Kind::Constant(value) => format!("(_ bv{value} {width})"),
                _ if matches!(kind, Kind::Variable(_)) || is_unknown_function(&term) => {
                    let _ = write!(text, "(declare-const v{} (_ BitVec {width}))", unknowns.len());
                    unknowns.push(term);
                    format!("v{}", unknowns.len() - 1)
                }
                _ => {
                    let arguments = arguments.map(|it| names.get(&it).map_or("", String::as_str));
                    lets += 1;
                    let _ = writeln!(body, "(let ((t{lets} {}))", application(kind, width, arguments));
                    format!("t{lets}")
                }
            };
            names.insert(term, name);
        }
        let _ = write!(text, "(assert {body}(= {} #b1){})", names[&goal], ")".repeat(lets));
        Some(Question { text, unknowns })
    }
}

fn application(kind: Kind, width: u32, [a, b, c, _]: [&str; 4]) -> String {
    let operator = match kind {
        Kind::Equal => return format!("(ite (= {a} {b}) #b1 #b0)"),
        Kind::Below => return format!("(ite (bvult {a} {b}) #b1 #b0)"),
        Kind::Choose => return format!("(ite (= {a} #b1) {b} {c})"),
        Kind::Extract(at) => return format!("((_ extract {} {at}) {a})", at + width - 1),
        Kind::Concat => return format!("(concat {b} {a})"),
        Kind::Fill => return format!("((_ repeat {width}) {a})"),
        Kind::Not => "bvnot",
        Kind::And => "bvand",
        Kind::Or => "bvor",
        Kind::Xor => "bvxor",
        Kind::Add => "bvadd",
        Kind::Sub => "bvsub",
        Kind::Mul => "bvmul",
        Kind::Udiv => "bvudiv",
        Kind::Urem => "bvurem",
        Kind::Shl => "bvshl",
        Kind::Lshr => "bvlshr",
        Kind::Ashr => "bvashr",
        Kind::Constant(_) | Kind::Variable(_) | Kind::Call(_) => unreachable!("it has a name"),
    };
    format!("({operator} {a} {b})")
}
