//! Names that are bound and never used.

use crate::ast::{self, Binder, Expr, Form, Statement, StatementKind, Step};
use crate::description::{Description, Head};
use crate::diagnostics::{Diagnostic, Span};
use crate::load::Loaded;
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub fn check(d: &Description, loaded: &Loaded) {
    // A name in a loop or a `fn` is used if any expansion uses it.
    let mut bound = BTreeMap::<Span, (Name, bool)>::new();
    let (mut visits, mut names, mut counts) = (FxHashMap::default(), Vec::new(), FxHashMap::default());
    for rule in &d.rules {
        let (Head::Rule { pattern, .. } | Head::Alternative { pattern, .. }) = &rule.head else { continue };
        visits.clear();
        names.clear();
        counts.clear();
        variables(pattern, &mut visits, &mut names);
        let in_pattern = names.len();
        rule.conditions.iter().chain(&rule.result).for_each(|term| variables(term, &mut visits, &mut names));
        names.iter().for_each(|(name, _)| *counts.entry(name.clone()).or_insert(0) += 1);
        for (name, span) in &names[..in_pattern] {
            bound.entry(*span).or_insert((name.clone(), false)).1 |= counts[name] > 1;
        }
    }
    for (span, (name, _)) in bound.into_iter().filter(|(_, (_, is_used))| !is_used) {
        let error = Diagnostic::new(span, format!("`${name}` is never used"));
        d.reporter.report(error.help("write `_` for an operand that does not matter"));
    }
    loaded
        .statements
        .iter()
        .flatten()
        .for_each(|statement| each_expression(statement, &mut |expr| lets(d, expr)));
}

/// Lists each `$name` in `term`. What is shared is listed twice at most.
fn variables(term: &Term, visits: &mut FxHashMap<usize, u8>, names: &mut Vec<(Name, Span)>) {
    if let Kind::Int(_) | Kind::Type(_) | Kind::Record(_) | Kind::Name(_) = term.kind() {
        return;
    }
    let count = visits.entry(term.identity()).or_default();
    if *count < 2 {
        *count += 1;
        if let Kind::Variable(name) = term.kind() {
            names.push((name.clone(), term.span()));
        }
        term.kind().each_child(&mut |child| variables(child, visits, names));
    }
}

fn lets(d: &Description, expr: &Expr) {
    if let Form::Block(steps, value) = &expr.form {
        let mut later = rustc_hash::FxHashSet::default();
        value.iter().for_each(|value| mentions(value, &mut later));
        for step in steps.iter().rev() {
            if let Step::Let(binder, value) = step
                && let Some(name) = binder.names().iter().find(|name| !later.contains(*name))
            {
                let span = if let Binder::Each(_, span) = binder { *span } else { value.span };
                let error = Diagnostic::new(span, format!("`{name}` is never used"));
                d.reporter.report(error.help("write `_` for a value that does not matter"));
            }
            parts_of(step).for_each(|part| mentions(part, &mut later));
        }
    }
    each_child(expr, &mut |child| lets(d, child));
}

fn mentions(expr: &Expr, names: &mut rustc_hash::FxHashSet<Name>) {
    // A field may be a subregister index that a `let` names.
    if let Form::Name(name) | Form::Field(_, ast::Word { name, .. }) = &expr.form {
        names.insert(name.clone());
    }
    each_child(expr, &mut |child| mentions(child, names));
}

fn parts_of(step: &Step) -> impl Iterator<Item = &Expr> {
    let (first, second) = match step {
        Step::Let(_, value) | Step::Do(value) => (value, None),
        Step::Assign(target, value) => (target, Some(value)),
    };
    std::iter::once(first).chain(second)
}

fn values(arguments: &[ast::Argument]) -> impl Iterator<Item = &Expr> {
    arguments.iter().map(|argument| &argument.value)
}

fn each_child(expr: &Expr, visit: &mut dyn FnMut(&Expr)) {
    match &expr.form {
        Form::Literal(_) | Form::Name(_) => {}
        Form::Prefix(_, a) | Form::Field(a, _) | Form::Result(a, _) => visit(a),
        Form::Vector(a, b) | Form::Infix(_, a, b) | Form::Index(a, b) => [a, b].into_iter().for_each(visit),
        Form::If(a, b, c) | Form::Comprehension { element: a, list: b, filter: c, .. } => {
            [a, b].into_iter().chain(c).for_each(visit)
        }
        Form::List(all) | Form::Paste(all) => all.iter().for_each(visit),
        Form::Instance(parent) => values(&parent.arguments).for_each(visit),
        Form::Call(head, all) => [head].into_iter().chain(all).for_each(visit),
        Form::Round(head, all) => [head].into_iter().chain(values(all)).for_each(visit),
        Form::Block(steps, value) => steps.iter().flat_map(parts_of).chain(value).for_each(visit),
    }
}

/// Visits the expressions of `statement` that may hold a block.
fn each_expression(statement: &Statement, visit: &mut dyn FnMut(&Expr)) {
    use StatementKind::*;
    match &statement.kind {
        Class(_, template) | Def(_, template) => in_template(template, visit),
        Defm(_, template) => in_template(template, visit),
        Const(_, value) => visit(value),
        Function(function) => visit(&function.body),
        Rule(rule) => rule.condition.iter().chain(&rule.result).chain([&rule.pattern]).for_each(visit),
        Arm(arm) => arm.conditions.iter().chain(&arm.patterns).chain([&arm.action]).for_each(visit),
        If(_, then, otherwise) => {
            then.iter().chain(otherwise).for_each(|inner| each_expression(inner, visit))
        }
        Multiclass(_, ast::Multiclass { body, .. })
        | Let(_, body)
        | Foreach(_, _, body)
        | Arms(_, _, body)
        | Pattern(_, _, body) => body.iter().for_each(|inner| each_expression(inner, visit)),
        Include(_) | Hook(..) | Export(_) => {}
    }
}

fn in_template(template: &ast::Template, visit: &mut dyn FnMut(&Expr)) {
    let arguments = template.parents.iter().flat_map(|parent| values(&parent.arguments));
    template.fields.iter().filter_map(|field| field.value.as_ref()).chain(arguments).for_each(visit)
}
