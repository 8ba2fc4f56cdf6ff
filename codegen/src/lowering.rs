//! The state of lowering one variant of one rule.
//!
//! A written rule has a variant for each way to commute it, each choice among `|` and each branch of an
//! `if` between instructions. Lowering runs once for each, and [`Choices`] steers it.

use crate::description::Description;
use crate::diagnostics::{Fallible, Reported, Span};
use crate::expression::{conjuncts, depends_on_chip_alone, not};
use crate::infer::Types;
use crate::instructions::InstructionInfo;
use crate::resolve::Resolved;
use crate::rewrite::Built;
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use tinsel_tables::*;

/// An odometer over the choices that lowering meets.
#[derive(Default)]
pub struct Choices {
    /// What to take at each choice, and of how many.
    taken: Vec<(usize, usize)>,
    at: usize,
}

impl Choices {
    pub fn choose(&mut self, count: usize) -> usize {
        if self.at == self.taken.len() {
            self.taken.push((0, count));
        }
        self.at += 1;
        self.taken[self.at - 1].0
    }

    pub fn is_last(&self) -> bool {
        self.taken.iter().all(|(taken, count)| taken + 1 >= *count)
    }

    /// Moves on to the next variant, if there is one.
    pub fn advance(&mut self) -> bool {
        self.at = 0;
        while let Some((taken, count)) = self.taken.pop() {
            if taken + 1 < count {
                self.taken.push((taken + 1, count));
                return true;
            }
        }
        false
    }
}

/// Why lowering a variant ended early.
pub enum Stop {
    Reported,
    /// A condition is false for this variant.
    Excluded,
    /// Its pattern contradicts itself. That is a mistake if no variant is left.
    Impossible(Span, String),
}

impl From<Reported> for Stop {
    fn from(_: Reported) -> Stop {
        Stop::Reported
    }
}

pub type Outcome<T> = Result<T, Stop>;

/// What sort of operand was matched.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Register,
    /// A register that holds a constant.
    Constant,
    Number,
    Block,
    Any,
}

/// What a `$name` stands for.
#[derive(Clone, Copy)]
pub struct Binding {
    /// Missing for a root without results.
    pub place: Option<Place>,
    pub sort: Sort,
    /// The instruction that it names.
    pub slot: Option<u8>,
    /// The operand pattern that was applied to it, and the number of that call.
    pub call: Option<(PatternId, u8)>,
}

/// A matched instruction.
pub struct Matched {
    pub slot: u8,
    pub info: Rc<InstructionInfo>,
    pub results: usize,
    /// The operand that reads it, and which result that is.
    pub user: Option<(Place, usize)>,
    pub span: Span,
}

/// An output of an operand pattern that is given or wanted as a number or as a register.
pub struct OutputUse {
    pub pattern: PatternId,
    pub index: u8,
    pub is_number: bool,
    pub span: Span,
}

pub struct Lowering<'a> {
    pub d: &'a Description,
    pub r: &'a Resolved,
    pub choices: Choices,
    /// The slots of the matcher that the rule goes into: slot `i + 1` is what defines place `i`.
    pub paths: Vec<Place>,
    /// The rule set, unless this is an arm of an operand pattern.
    pub set: Option<RuleSetId>,
    pub bindings: Vec<(Name, Binding)>,
    pub matched: Vec<Matched>,
    pub tests: Vec<Test>,
    /// Numbers in the pattern, which wait until its types and names are known.
    pub numbers: Vec<(Place, Sort, Term)>,
    /// The instruction terms of the pattern, by identity.
    pub seen: FxHashMap<usize, Place>,
    /// The result being built, once its turn has come.
    pub result: Option<Term>,
    pub rewrite: Rewrite,
    pub built: Built,
    pub types: Types,
    pub output_uses: Vec<OutputUse>,
    work: usize,
}

/// How many values one variant of a rule may hold, counting those of a `let` at each use.
const MAX_WORK: usize = 20_000;

impl<'a> Lowering<'a> {
    pub fn new(d: &'a Description, r: &'a Resolved) -> Lowering<'a> {
        let (choices, paths, bindings, matched, tests, numbers, seen) = Default::default();
        let (rewrite, built, types, output_uses) = Default::default();
        Lowering {
            d,
            r,
            choices,
            paths,
            set: None,
            bindings,
            matched,
            tests,
            numbers,
            seen,
            result: None,
            rewrite,
            built,
            types,
            output_uses,
            work: 0,
        }
    }

    pub fn spend(&mut self, work: usize, span: Span) -> Fallible<()> {
        self.work += work;
        self.d.check_size(self.work, MAX_WORK, "values in one rule or condition", span)
    }

    pub fn error<T>(&self, span: Span, message: impl Into<String>) -> Outcome<T> {
        Ok(self.d.error(span, message)?)
    }

    pub fn expected<T>(&self, wanted: &str, term: &Term) -> Outcome<T> {
        Ok(self.d.expected(wanted, term)?)
    }

    pub fn find(&self, name: &str) -> Option<Binding> {
        self.bindings.iter().find(|(bound, _)| **bound == *name).map(|(_, binding)| *binding)
    }

    pub fn binding(&self, name: &str, span: Span) -> Outcome<Binding> {
        match self.find(name) {
            Some(binding) => Ok(binding),
            None if name == "to" => {
                self.error(span, "`$to` is a type, and only the rules of a strategy have it")
            }
            None => {
                let names = self.bindings.iter().map(|(name, _)| format!("${name}"));
                Ok(self.d.unknown(span, "matched operand", &format!("${name}"), names)?)
            }
        }
    }

    pub fn in_slot(&self, slot: u8) -> Option<&Matched> {
        self.matched.iter().find(|matched| matched.slot == slot)
    }

    /// The instruction that `operator` names. Among several, each is a variant.
    pub fn instruction(&mut self, operator: &Term) -> Outcome<Rc<InstructionInfo>> {
        let operator = self.pick(operator)?;
        let opcode = self.r.opcode(self.d, &operator)?;
        self.r.instructions[opcode.index()].clone().ok_or(Stop::Reported)
    }

    /// One of the alternatives in a list or between `|`.
    pub fn pick(&mut self, term: &Term) -> Outcome<Term> {
        let term = self.decide(term)?;
        let chosen = match term.kind() {
            Kind::List(all) if all.is_empty() => return Err(Stop::Excluded),
            Kind::List(all) => &all[self.choices.choose(all.len())],
            Kind::Binary(BinaryOp::Or, first, second) => [first, second][self.choices.choose(2)],
            _ => return Ok(term),
        };
        self.pick(chosen)
    }

    /// `term`, or if it is an `if`, the branch that this variant takes.
    pub fn decide(&mut self, term: &Term) -> Outcome<Term> {
        let Kind::If(condition, then, otherwise) = term.kind() else { return Ok(term.clone()) };
        let expr = self.expression(condition, ValueKind::Bool)?;
        let holds = match (&expr, self.built.decided.iter().find(|(known, _)| *known == expr)) {
            (Expr::Literal(value), _) => *value != 0,
            (_, Some((_, holds))) => *holds,
            _ => {
                let holds = self.choices.choose(2) == 0;
                self.built.decided.push((expr.clone(), holds));
                self.require(if holds { expr } else { not(expr) }, condition.span())?;
                holds
            }
        };
        self.decide(if holds { then } else { otherwise })
    }

    /// The answer that the tests so far demand.
    pub fn answer(&self, question: Question) -> Option<i64> {
        self.tests.iter().find_map(|test| match *test {
            Test::Is(asked, answer) if asked == question => Some(answer),
            _ => None,
        })
    }

    pub fn test(&mut self, test: Test) {
        if !self.tests.contains(&test) {
            self.tests.push(test);
        }
    }

    pub fn demand(&mut self, question: Question, answer: i64, span: Span) -> Outcome<()> {
        if self.answer(question).is_some_and(|other| other != answer) {
            return Err(Stop::Impossible(
                span,
                "this contradicts the rest of the rule, which never matches".into(),
            ));
        }
        self.test(Test::Is(question, answer));
        Ok(())
    }

    /// Adds tests for `condition`, as questions where it can.
    pub fn require(&mut self, condition: Expr, span: Span) -> Outcome<()> {
        for part in conjuncts(condition) {
            let question = |expr: &Expr| match *expr {
                Expr::TypeOf(place) => Some(Question::Type(place)),
                Expr::Constant(place) => Some(Question::Constant(place)),
                Expr::Immediate(place) => Some(Question::Immediate(place)),
                Expr::Builtin(Builtin::Query(Query::MemoryBits), ref of) if *of == [Expr::Root] => {
                    Some(Question::MemoryBits)
                }
                _ => None,
            };
            match &part {
                Expr::Literal(0) => return Err(Stop::Excluded),
                Expr::Literal(_) => {}
                Expr::Binary(BinaryOp::Eq, both)
                    if let [asked, Expr::Literal(answer)] | [Expr::Literal(answer), asked] = &**both
                        && let Some(question) = question(asked) =>
                {
                    self.demand(question, *answer, span)?;
                }
                Expr::Builtin(Builtin::Query(Query::OneUse), arguments)
                    if let [Expr::Reg(place)] = arguments[..] =>
                {
                    self.test(Test::OneUse(place));
                }
                _ if depends_on_chip_alone(&part) => {
                    let id = self.r.intern(self.d, part)?;
                    self.test(Test::Chip(id));
                }
                _ => self.test(Test::Holds(part)),
            }
        }
        Ok(())
    }

    /// Adds tests for a written condition. What one part settles, the next knows.
    pub fn condition(&mut self, condition: &Term) -> Outcome<()> {
        if let Kind::And(first, second) = condition.kind() {
            self.spend(1, condition.span())?;
            self.condition(first)?;
            return self.condition(second);
        }
        let expr = self.expression(condition, ValueKind::Bool)?;
        self.require(expr, condition.span())
    }

    /// The parts of a condition outside any rule.
    pub fn chip_conditions(&mut self, condition: &Term) -> Fallible<Vec<Expr>> {
        let expr = self.expression(condition, ValueKind::Bool).map_err(|_| Reported)?;
        if !depends_on_chip_alone(&expr) {
            return self.d.error(condition.span(), "this condition may depend only on the chip");
        }
        Ok(conjuncts(expr).into_iter().filter(|part| *part != Expr::Literal(1)).collect())
    }
}
