//! Turns a trie into probes, and its conditions into jumps.

use super::makers::Makers;
use super::{ASK, Ask, CHECK, Cell, Check, OTHERWISE, PLACE, Program, TARGET, VALUE, home};
use crate::{BinaryOp, Builtin, Expr, Node, Place, Pure, Query, Question, Test};
use rustc_hash::FxHashMap;

/// A position that may not be known yet.
#[derive(Clone, Copy)]
struct Label(usize);

/// For probes that look at no operand.
const NOWHERE: Place = Place { slot: 0, operand: 0 };

#[derive(Default)]
struct Writer<'a> {
    cells: Vec<Cell>,
    positions: Vec<u32>,
    /// The bytes that are to hold the position of a label.
    references: Vec<(usize, Label)>,
    conditions: Vec<&'a Expr>,
    numbers: FxHashMap<&'a Expr, usize>,
    /// What the probes on the way to the next one have found to hold.
    known: Vec<Makers>,
}

pub(super) fn flatten(trie: &Node) -> Program {
    let mut writer = Writer::default();
    let end = writer.label();
    writer.node(trie, end);
    writer.place(end);
    writer.probe(Ask::Reject, NOWHERE, Check::Equal, 0, end);
    let Writer { mut cells, positions, references, conditions, .. } = writer;
    for (at, label) in references {
        cells.as_flattened_mut()[at..at + 4].copy_from_slice(&positions[label.0].to_le_bytes());
    }
    Program { cells: cells.into(), conditions: conditions.into_iter().map(|it| it.clone().into()).collect() }
}

/// The bits of a probe's value that hold its target.
fn target(target: u8) -> i64 {
    i64::from(target) << (8 * (TARGET - VALUE))
}

/// The probe that finds the number `expr`.
fn number(expr: &Expr) -> Option<(Ask, Place)> {
    Some(match expr {
        Expr::Constant(place) => (Ask::Constant, *place),
        Expr::Builtin(function, arguments) => match (function, &arguments[..]) {
            (Builtin::Pure(Pure::Bits), [Expr::TypeOf(place)]) => (Ask::Bits, *place),
            (Builtin::Query(Query::MemoryBits), [Expr::Root]) => (Ask::MemoryBits, NOWHERE),
            (Builtin::Query(Query::Alignment), [Expr::Root]) => (Ask::Alignment, NOWHERE),
            (Builtin::Query(Query::Ordering), [Expr::Root]) => (Ask::Ordering, NOWHERE),
            _ => return None,
        },
        _ => return None,
    })
}

/// The probe that passes if the comparison of `left` with `right` is `wanted`.
fn comparison(op: BinaryOp, left: &Expr, right: i64, wanted: bool) -> Option<((Ask, Place), Check, i64)> {
    let either = |yes, no, is_yes: bool| if is_yes == wanted { yes } else { no };
    let (asked, check, value) = match (op, left) {
        (BinaryOp::Eq | BinaryOp::Ne, Expr::Binary(BinaryOp::Rem, both))
            if let [dividend, Expr::Literal(divisor @ 1..)] = &**both
                && (right, divisor.count_ones()) == (0, 1) =>
        {
            (dividend, either(Check::Clear, Check::Overlapping, op == BinaryOp::Eq), divisor - 1)
        }
        (BinaryOp::Eq | BinaryOp::Ne, _) => {
            (left, either(Check::Equal, Check::Unequal, op == BinaryOp::Eq), right)
        }
        (BinaryOp::Lt | BinaryOp::Ge, _) => {
            (left, either(Check::Below, Check::AtLeast, op == BinaryOp::Lt), right)
        }
        (BinaryOp::Le | BinaryOp::Gt, _) => {
            (left, either(Check::Below, Check::AtLeast, op == BinaryOp::Le), right.checked_add(1)?)
        }
        _ => return None,
    };
    Some((number(asked)?, check, value))
}

impl<'a> Writer<'a> {
    fn label(&mut self) -> Label {
        self.positions.push(0);
        Label(self.positions.len() - 1)
    }

    fn place(&mut self, label: Label) {
        self.positions[label.0] = self.cells.len() as u32;
    }

    fn probe(&mut self, ask: Ask, place: Place, check: Check, value: i64, otherwise: Label) {
        let mut cell = Cell::default();
        (cell[ASK], cell[CHECK]) = (ask as u8, check as u8);
        (cell[PLACE], cell[PLACE + 1]) = (place.slot, place.index());
        cell[VALUE..].copy_from_slice(&value.to_le_bytes());
        self.references.push((size_of_val(&self.cells[..]) + OTHERWISE, otherwise));
        self.cells.push(cell);
    }

    fn truth(&mut self, ask: Ask, place: Place, value: i64, wanted: bool, otherwise: Label) {
        self.probe(ask, place, if wanted { Check::Equal } else { Check::Unequal }, value, otherwise);
    }

    /// Writes probes that accept a rule, or else lead to `otherwise`.
    fn node(&mut self, node: &'a Node, otherwise: Label) {
        self.screened(Makers::of(node), otherwise, |this| match node {
            Node::Accept(rule) => this.truth(Ask::Accept, NOWHERE, (*rule).into(), true, otherwise),
            Node::First(choices) => {
                let needs: Vec<_> = choices.iter().map(|choice| (choice, Makers::of(choice))).collect();
                let runs: Vec<_> = needs.chunk_by(|a, b| a.1.is_some() && b.1.is_some()).collect();
                this.first(&runs, otherwise, |this, run, next| {
                    let all = run.iter().try_fold(Makers::default(), |all, it| Some(all.or(it.1.as_ref()?)));
                    this.screened(all, next, |this| {
                        this.first(run, next, |this, it, next| this.node(it.0, next))
                    });
                });
            }
            Node::Check(test, then) => {
                this.test(test, otherwise);
                this.node(then, otherwise);
            }
            Node::Switch(question, cases) => this.switch(*question, cases, otherwise),
        });
    }

    /// Has each of `choices` written so that it fails into the next.
    fn first<T>(&mut self, choices: &[T], otherwise: Label, write: impl Fn(&mut Self, &T, Label)) {
        let Some((last, earlier)) = choices.split_last() else {
            return self.truth(Ask::Jump, NOWHERE, 0, true, otherwise);
        };
        for choice in earlier {
            let next = self.label();
            write(self, choice, next);
            self.place(next);
        }
        write(self, last, otherwise);
    }

    /// Has `write` write what is reached only if `needs` may hold.
    fn screened(&mut self, needs: Option<Makers>, otherwise: Label, write: impl FnOnce(&mut Self)) {
        let depth = self.known.len();
        if let Some(needs) = needs.filter(|needs| !self.known.iter().any(|known| known.implies(needs))) {
            let end = self.label();
            for (index, &(place, opcodes)) in needs.0.iter().enumerate() {
                let (admitted, exit) =
                    if index + 1 == needs.0.len() { (opcodes, otherwise) } else { (!opcodes, end) };
                self.truth(Ask::Maker, place, admitted as i64, true, exit);
            }
            self.place(end);
            self.known.push(needs);
        }
        write(self);
        self.known.truncate(depth);
    }

    fn ask(&mut self, question: Question, check: Check, value: i64, otherwise: Label) {
        let (ask, place, more) = match question {
            Question::Definition { of, into } => (Ask::Definition, of, target(into)),
            Question::OperandCount(slot) => (Ask::OperandCount, Place { slot, operand: 0 }, 0),
            Question::Type(place) => (Ask::Type, place, 0),
            Question::Bank(place) => (Ask::Bank, place, 0),
            Question::Immediate(place) => (Ask::Immediate, place, 0),
            Question::Constant(place) => (Ask::Constant, place, 0),
            Question::MemoryBits => (Ask::MemoryBits, NOWHERE, 0),
            Question::Uniform => (Ask::Uniform, NOWHERE, 0),
        };
        self.probe(ask, place, check, value | more, otherwise);
    }

    fn switch(&mut self, question: Question, cases: &'a [(i64, Node)], otherwise: Label) {
        let is_long =
            cases.len() > if matches!(question, Question::Type(_) | Question::Bank(_)) { 2 } else { 1 };
        let (listed, apart): (Vec<_>, Vec<_>) =
            cases.iter().partition(|case| is_long && u32::try_from(case.0).is_ok());
        if let (Question::Constant(place), 2.., 1..) = (question, cases.len(), apart.len()) {
            self.truth(Ask::IsConstant, place, 0, true, otherwise);
        }
        for (index, (answer, then)) in apart.iter().enumerate() {
            let next = (index + 1 < cases.len()).then(|| self.label());
            self.ask(question, Check::Equal, *answer, next.unwrap_or(otherwise));
            self.node(then, otherwise);
            next.into_iter().for_each(|next| self.place(next));
        }
        if listed.is_empty() && !apart.is_empty() {
            return;
        }

        // With most entries free, a search seldom takes a second step.
        let mask = (3 * listed.len() + 2).next_power_of_two() - 1;
        self.ask(question, Check::Listed, mask as i64, otherwise);
        let (table, mut is_taken) = (size_of_val(&self.cells[..]), vec![false; mask + 1]);
        self.cells.resize(self.cells.len() + mask.div_ceil(2), Cell::default());
        for (answer, then) in listed {
            let mut index = home(*answer as u32, mask as u32) as usize;
            while std::mem::replace(&mut is_taken[index], true) {
                index = (index + 1) & mask;
            }
            let entry = (self.cells.len() as u64) << 32 | *answer as u64;
            self.cells.as_flattened_mut()[table + 8 * index..][..8].copy_from_slice(&entry.to_le_bytes());
            self.node(then, otherwise);
        }
    }

    fn test(&mut self, test: &'a Test, otherwise: Label) {
        let (ask, place, value) = match test {
            Test::Is(question, answer) => return self.ask(*question, Check::Equal, *answer, otherwise),
            Test::Holds(condition) => return self.condition(condition, true, otherwise),
            Test::IsConstant(place) => (Ask::IsConstant, *place, 0),
            Test::Same(place, other) => {
                (Ask::Same, *place, u16::from_le_bytes([other.slot, other.index()]).into())
            }
            Test::OneUse(place) => (Ask::OneUse, *place, 0),
            Test::Flags(slot, flags) => (Ask::Flags, Place { slot: *slot, operand: 0 }, flags.bits().into()),
            Test::Chip(condition) => (Ask::Chip, NOWHERE, condition.0.into()),
            Test::Pattern { pattern, at, call } => (Ask::Pattern, *at, i64::from(pattern.0) | target(*call)),
        };
        self.truth(ask, place, value, true, otherwise);
    }

    /// Writes probes that lead on if the boolean `expr` is `wanted`.
    fn condition(&mut self, expr: &'a Expr, wanted: bool, otherwise: Label) {
        let (ask, place, value) = match expr {
            Expr::Literal(value) if (*value != 0) == wanted => return,
            Expr::Literal(_) => (Ask::Jump, NOWHERE, 0),
            Expr::Feature(feature) => (Ask::Feature, NOWHERE, feature.0.into()),
            Expr::If(parts) => return self.choice(parts, wanted, otherwise),
            Expr::Binary(BinaryOp::Xor, both) if both[1] == Expr::Literal(1) => {
                return self.condition(&both[0], !wanted, otherwise);
            }
            Expr::Binary(op, both)
                if let Expr::Literal(right) = both[1]
                    && let Some(((ask, place), check, value)) = comparison(*op, &both[0], right, wanted) =>
            {
                return self.probe(ask, place, check, value, otherwise);
            }
            Expr::Builtin(Builtin::Pure(Pure::IsVector), of) if let [Expr::TypeOf(place)] = of[..] => {
                (Ask::IsVector, place, 0)
            }
            Expr::Builtin(Builtin::Pure(Pure::IsScalar), of) if let [Expr::TypeOf(place)] = of[..] => {
                (Ask::IsScalar, place, 0)
            }
            _ => {
                let index = *self.numbers.entry(expr).or_insert_with(|| {
                    self.conditions.push(expr);
                    self.conditions.len() - 1
                });
                (Ask::Holds, NOWHERE, index as i64)
            }
        };
        self.truth(ask, place, value, wanted, otherwise);
    }

    fn choice(&mut self, [test, yes, no]: &'a [Expr; 3], wanted: bool, otherwise: Label) {
        let end = self.label();
        let exit = |value: &i64| if (*value != 0) == wanted { end } else { otherwise };
        match (yes, no) {
            (_, Expr::Literal(value)) => {
                self.condition(test, true, exit(value));
                self.condition(yes, wanted, otherwise);
            }
            (Expr::Literal(value), _) => {
                self.condition(test, false, exit(value));
                self.condition(no, wanted, otherwise);
            }
            _ => {
                let second = self.label();
                self.condition(test, true, second);
                self.condition(yes, wanted, otherwise);
                self.truth(Ask::Jump, NOWHERE, 0, true, end);
                self.place(second);
                self.condition(no, wanted, otherwise);
            }
        }
        self.place(end);
    }
}
