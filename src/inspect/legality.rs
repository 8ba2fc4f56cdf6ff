//! What the legalizer does on one chip.

use super::{WrittenRule, on_chip, opcode_named, subtarget};
use crate::{Error, Options};
use std::fmt;
use tinsel_engine::Target;
use tinsel_engine::tables::{
    BinaryOp, Builtin, Element, Expr, Matcher, Opcode, OperandKind, Place, Pure, Question, Rule, RuleSetId,
    Subtarget, Tables, Test, Traits, Ty, Wording,
};

/// The `legalize` arms that apply on a chip: for each opcode by name, its rows in the order they are tried.
#[derive(Debug)]
pub struct Legality(pub Vec<(String, Vec<LegalityRow>)>);

/// One arm, as far as it applies on the chip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LegalityRow {
    /// For each type variable of the opcode, the type patterns that the arm lists. None means any.
    pub types: Vec<Vec<String>>,
    /// What else must hold.
    pub conditions: Vec<String>,
    /// What happens then.
    pub action: String,
    /// The arm.
    pub rule: WrittenRule,
}

/// The legality table of `chip`, for one opcode or for all. Of `options` the triple and the features count.
pub fn legality(
    target: &dyn Target,
    chip: &str,
    options: &Options,
    opcode: Option<&str>,
) -> Result<Legality, Error> {
    let (tables, subtarget) = (target.engine().tables(), subtarget(target, chip, options)?);
    let only = opcode.map(|name| opcode_named(tables, name)).transpose()?;
    let mut all: Vec<_> = (tables[RuleSetId::LEGALIZE].matchers.iter())
        .filter(|(opcode, _)| only.is_none_or(|only| only == *opcode))
        .map(|(opcode, arms)| (tables[*opcode].name.to_string(), rows(tables, &subtarget, *opcode, arms)))
        .collect();
    if let (Some(name), []) = (opcode, &all[..]) {
        all.push((name.into(), Vec::new()));
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Legality(all))
}

fn rows(tables: &Tables, subtarget: &Subtarget, opcode: Opcode, arms: &Matcher) -> Vec<LegalityRow> {
    let mut rows = Vec::new();
    for (arm, tests) in on_chip(tables, arms, subtarget) {
        rows.push(row(tables, subtarget, opcode, arm, &tests));
        while let [.., first, second] = &mut rows[..]
            && absorb(first, second)
        {
            rows.pop();
        }
    }
    rows
}

fn row(tables: &Tables, subtarget: &Subtarget, opcode: Opcode, arm: &Rule, tests: &[&Test]) -> LegalityRow {
    let words = Wording::of_rule(tables, Some(opcode), arm).on(subtarget);
    let operands = &tables.signature(opcode).operands;
    let variable = |index: usize| match operands.get(index)?.kind {
        OperandKind::Variable(number) => Some(usize::from(number)),
        _ => None,
    };
    let columns = (0..operands.len()).filter_map(variable).max().map_or(0, |last| last + 1);
    // With any number of results, a position does not tell which operand is meant.
    let is_fixed = !tables[opcode].traits.contains(Traits::VARIADIC_RESULTS);
    let (mut types, mut conditions) = (vec![Vec::new(); columns], Vec::new());
    let column =
        |at: Place| variable(at.operand.into()).filter(|_| at.slot == 0 && (is_fixed || at.operand == 0));
    for test in tests {
        match test {
            Test::Is(question @ Question::Type(place), ty) if let Some(column) = column(*place) => {
                types[column] = vec![words.answer(*question, *ty)]
            }
            Test::Holds(condition)
                if let Some((place, part)) = type_pattern(condition)
                    && let Some(column) = column(place)
                    && let Some(pattern) = part.added_to(&types[column]) =>
            {
                types[column] = vec![pattern]
            }
            _ => conditions.push(words.test(test)),
        }
    }
    let rule = WrittenRule::new(tables, &tables[RuleSetId::LEGALIZE].name, arm);
    LegalityRow { types, conditions, action: words.action(&arm.action), rule }
}

/// What one test says of a type pattern.
enum Part {
    /// `scalar`, `pointer` or `vector`.
    Kind(&'static str),
    /// `< s32`.
    Size(BinaryOp, Ty),
    /// `<_ x s16>`.
    Element(Ty),
}

/// The part of a type pattern that `condition` was made from, and the operand that it is about.
fn type_pattern(condition: &Expr) -> Option<(Place, Part)> {
    let call = |expr: &Expr| match (expr, expr.children()) {
        (Expr::Builtin(Builtin::Pure(function), _), [Expr::TypeOf(place)]) => Some((*function, *place)),
        _ => None,
    };
    if let (Expr::Binary(op, _), [left, Expr::Literal(value)]) = (condition, condition.children()) {
        return match call(left)? {
            (Pure::Bits, place) => {
                Some((place, Part::Size(*op, Ty::number(Element::Bits, (*value).try_into().ok()?)?)))
            }
            (Pure::Element, place) if *op == BinaryOp::Eq => {
                Some((place, Part::Element(Ty::from_raw(*value))))
            }
            _ => None,
        };
    }
    match call(condition)? {
        (Pure::IsScalar, place) => Some((place, Part::Kind("scalar"))),
        (Pure::IsPointer, place) => Some((place, Part::Kind("pointer"))),
        (Pure::IsVector, place) => Some((place, Part::Kind("vector"))),
        _ => None,
    }
}

impl Part {
    /// The type pattern that says this as well as `so_far`, if there is one.
    fn added_to(&self, so_far: &[String]) -> Option<String> {
        match (self, so_far.first().map(String::as_str)) {
            (Part::Kind(kind), None) => Some((*kind).into()),
            (Part::Size(op, size), Some(kind @ ("scalar" | "pointer" | "vector"))) => {
                use BinaryOp::*;
                let symbols = [(Eq, "=="), (Ne, "!="), (Lt, "<"), (Le, "<="), (Gt, ">"), (Ge, ">=")];
                symbols
                    .iter()
                    .find(|(known, _)| known == op)
                    .map(|(_, symbol)| format!("{kind} {symbol} {size}"))
            }
            (Part::Element(element), Some("vector")) => Some(format!("<_ x {element}>")),
            _ => None,
        }
    }
}

/// Adds the types of `second` to `first`, if the two are one arm and differ in one column only.
fn absorb(first: &mut LegalityRow, second: &LegalityRow) -> bool {
    if (&first.rule, &first.conditions, &first.action) != (&second.rule, &second.conditions, &second.action) {
        return false;
    }
    let mut differing = first.types.iter_mut().zip(&second.types).filter(|(ours, theirs)| ours != theirs);
    match (differing.next(), differing.next()) {
        (Some((ours, theirs)), None) if !ours.is_empty() && !theirs.is_empty() => {
            ours.extend_from_slice(theirs);
            true
        }
        _ => false,
    }
}

impl LegalityRow {
    /// What stands before `=>`.
    fn pattern(&self) -> String {
        let column = |types: &Vec<String>| if types.is_empty() { "_".into() } else { types.join(" | ") };
        let listed = self.types.iter().rposition(|types| !types.is_empty()).map_or(0, |last| last + 1);
        let types = self.types[..listed].iter().map(column).collect::<Vec<_>>().join(", ");
        let types = if types.is_empty() { "_" } else { &types };
        match &self.conditions[..] {
            [] => types.into(),
            conditions => format!("{types} if {}", conditions.join(" && ")),
        }
    }
}

impl fmt::Display for Legality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Longer cells stick out, so that they do not push all others aside.
        const WIDEST: usize = 40;
        let fitting = |cells: &mut dyn Iterator<Item = usize>| cells.filter(|&width| width <= WIDEST).max();
        for (opcode, rows) in &self.0 {
            writeln!(f, "{opcode}")?;
            if rows.is_empty() {
                writeln!(f, "  no `legalize` arm applies")?;
            }
            let left = fitting(&mut rows.iter().map(|row| row.pattern().len())).unwrap_or(0);
            let right = fitting(&mut rows.iter().map(|row| row.action.len())).unwrap_or(0);
            for row in rows {
                writeln!(f, "  {:left$} => {:right$}  // {}", row.pattern(), row.action, row.rule)?;
            }
        }
        Ok(())
    }
}
