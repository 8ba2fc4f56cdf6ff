//! Runs the statements of a description.
//!
//! Fields and constants wait until they are read, and rules until every record exists, so only `foreach`,
//! `if`, `defm` and parents need what they name to be defined above them.

use crate::ast::{self, Binder, Expr, Form, Multiclass, Statement, StatementKind, Template, Word};
use crate::description::{Description, Global, Head, Pattern, Rule, Thunk};
use crate::diagnostics::{Diagnostic, Fallible, Reported, Source, Span};
use crate::instantiate::{Recipe, Setting};
use crate::load::Loaded;
use crate::scope::Scope;
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;

pub fn expand(loaded: &Loaded, description: &mut Description) -> Fallible<()> {
    let mut expander = Expander {
        d: description,
        loaded,
        entered: vec![false; loaded.statements.len()],
        multiclasses: FxHashMap::default(),
        postponed: Some(Vec::new()),
        settings: Vec::new(),
    };
    expander.file(Source::PRELUDE, &Context::default());
    expander.file(Source::ROOT, &Context::default());
    expander.d.settle_constants();
    for (statement, mut context) in expander.postponed.take().unwrap_or_default() {
        let _ = expander.statement(statement, &mut context);
    }
    expander.d.settle_records();
    expander.d.spend(0, Span::default())?;
    expander.check_settings();
    Ok(())
}

/// What the statements around one statement have set up.
#[derive(Clone, Default)]
struct Context {
    scope: Scope,
    /// Whether a `const` or a `fn` here lasts only to the end of its block.
    is_local: bool,
    /// The name of the enclosing `defm`.
    prefix: Option<Name>,
    /// Set before a record's own body: the `let`s around it.
    before: Vec<Rc<Setting>>,
    /// Set after it, innermost first: the bodies of `defm`s and the `let`s around those.
    after: Vec<Rc<Setting>>,
    guards: Vec<Term>,
    block: Option<Block>,
    /// For a rule: how many records were defined before it.
    order: usize,
}

/// What the arms here belong to.
#[derive(Clone)]
enum Block {
    Opcodes(Name, Vec<Term>),
    Pattern(usize),
}

struct Expander<'a> {
    d: &'a mut Description,
    loaded: &'a Loaded,
    entered: Vec<bool>,
    multiclasses: FxHashMap<Name, (&'a Multiclass, Scope, Span)>,
    /// The statements that wait for all records, until their turn has come.
    postponed: Option<Vec<(&'a Statement, Context)>>,
    settings: Vec<Rc<Setting>>,
}

impl<'a> Expander<'a> {
    fn file(&mut self, file: u16, context: &Context) {
        if !std::mem::replace(&mut self.entered[file as usize], true) {
            self.statements(&self.loaded.statements[file as usize], context.clone());
        }
    }

    fn statements(&mut self, statements: &'a [Statement], mut context: Context) {
        for statement in statements {
            if self.d.enter(statement.span).is_err() {
                return;
            }
            if self.statement(statement, &mut context).is_err() {
                self.give_up(std::slice::from_ref(statement));
            }
            self.d.leave();
        }
    }

    /// Notes what `statements` would have defined, so that its uses are not reported too.
    fn give_up(&mut self, statements: &[Statement]) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Def(Some(name), _) | StatementKind::Defm(Some(name), _) => {
                    let Form::Paste(pieces) = &name.form else { continue };
                    let spelling = |piece: &Expr| {
                        if let Form::Name(name) = &piece.form { Some(name.clone()) } else { None }
                    };
                    pieces.iter().filter_map(spelling).for_each(|name| self.d.mark_broken(name));
                }
                StatementKind::Const(binder, _) => {
                    binder.names().into_iter().for_each(|name| self.d.mark_broken(name))
                }
                StatementKind::Foreach(_, _, body) | StatementKind::Let(_, body) => self.give_up(body),
                StatementKind::If(_, then, otherwise) => {
                    [then, otherwise].into_iter().for_each(|b| self.give_up(b))
                }
                _ => {}
            }
        }
    }

    fn statement(&mut self, statement: &'a Statement, context: &mut Context) -> Fallible<()> {
        let (d, scope, span) = (&mut *self.d, &context.scope, statement.span);
        match (&statement.kind, &mut self.postponed) {
            (StatementKind::Pattern(name, outputs, _), Some(postponed)) => {
                let block = Some(Block::Pattern(d.declare_pattern(name, outputs, scope)?));
                postponed.push((statement, Context { block, order: d.records.len(), ..context.clone() }));
            }
            (
                StatementKind::Rule(_) | StatementKind::Arms(..) | StatementKind::Export(_),
                Some(postponed),
            ) => {
                postponed.push((statement, Context { order: d.records.len(), ..context.clone() }));
            }
            (StatementKind::Include(_), _) => {
                self.file(*self.loaded.included.get(&span).ok_or(Reported)?, context)
            }
            (StatementKind::Class(name, template), _) => d.declare_class(name, template, scope)?,
            (StatementKind::Def(name, template), _) => {
                let own = name.as_ref().map(|name| self.full_name(name, context)).transpose()?;
                let Context { scope, before, after, guards, .. } = context.clone();
                let recipe = Recipe { template: template.clone(), scope, before, after, guards };
                self.d.define_record(own, recipe, name.as_ref().map_or(span, |name| name.span))?;
            }
            (StatementKind::Multiclass(name, multiclass), _) => {
                if let Some((_, _, earlier)) = self.multiclasses.get(&name.name) {
                    return d.defined_twice(name, *earlier);
                }
                self.multiclasses.insert(name.name.clone(), (multiclass, scope.clone(), name.span));
                d.trail.multiclasses.push(name.clone());
            }
            (StatementKind::Defm(name, template), _) => {
                let (first, outcome) = (d.records.len(), self.defm(name.as_ref(), template, context));
                self.d
                    .trail
                    .defms
                    .push((name.as_ref().map_or(span, |name| name.span), first..self.d.records.len()));
                outcome?
            }
            (StatementKind::Let(fields, body), _) => {
                let mut inner = context.clone();
                inner.before.extend(self.new_settings(fields, &context.scope));
                self.statements(body, inner);
            }
            (StatementKind::Foreach(binder, list, body), _) => {
                let list = d.evaluate(list, scope)?;
                for element in d.elements(&list)? {
                    let mut inner = Context { is_local: true, ..context.clone() };
                    self.d.spend(1, span)?;
                    self.d.bind(binder, element, &mut inner.scope)?;
                    self.statements(body, inner);
                }
            }
            (StatementKind::If(condition, then, otherwise), _) => {
                let condition = d.evaluate(condition, scope)?;
                if let Some(holds) = d.truth(&condition)? {
                    self.statements(if holds { then } else { otherwise }, context.clone());
                    return Ok(());
                }
                if context.block.is_none() {
                    d.open_conditions.push(condition.clone());
                }
                let negated = Term::new(Kind::Not(condition.clone()), condition.span());
                for (guard, body) in [(condition, then), (negated, otherwise)] {
                    let mut inner = context.clone();
                    inner.guards.push(guard);
                    self.statements(body, inner);
                }
            }
            (StatementKind::Const(Binder::One(name), value), _) if !context.is_local => {
                let thunk = Thunk::Waiting(value.clone(), scope.clone());
                d.define(&Word { name: name.clone(), span }, Global::Value(thunk))?;
            }
            (StatementKind::Const(binder, value), _) => {
                let (value, mut inner) = (d.evaluate(value, scope)?, scope.clone());
                d.bind(binder, value, &mut inner)?;
                if context.is_local {
                    context.scope = inner;
                    return Ok(());
                }
                for name in binder.names() {
                    let value = d.look_up(&name, span, &inner)?;
                    d.define(&Word { name, span }, Global::Value(Thunk::Done(value)))?;
                }
            }
            (StatementKind::Function(function), _) => {
                let value = Term::new(Kind::Function(function.clone(), scope.clone()), function.name.span);
                if context.is_local {
                    context.scope.set(function.name.name.clone(), value);
                } else {
                    d.define(&function.name, Global::Value(Thunk::Done(value)))?;
                }
            }
            (StatementKind::Hook(name, signature), _) => {
                d.check_rust_name(&name.name, name.span)?;
                d.check_size(d.hooks.len() + 1, u16::MAX.into(), "hooks", span)?;
                d.define(name, Global::Hook(d.hooks.len()))?;
                d.hooks.push(signature.clone());
                d.hook_sources.push(span.file.into());
            }
            (StatementKind::Export(names), None) => {
                for name in names {
                    let text = d.spell(name, scope)?;
                    let value = d
                        .check_rust_name(&text, name.span)
                        .and_then(|()| d.look_up(&text, name.span, &Scope::default()));
                    d.exports.extend(value.map(|value| (text, value)));
                }
            }
            (StatementKind::Arms(keyword, opcodes, body), None) => {
                let block = Some(Block::Opcodes(keyword.name.clone(), d.spliced(opcodes, scope)?));
                self.statements(body, Context { block, is_local: true, ..context.clone() });
            }
            (StatementKind::Pattern(_, _, body), None) => {
                self.statements(body, Context { is_local: true, ..context.clone() });
            }
            (StatementKind::Rule(rule), None) => self.rule(rule, span, context)?,
            (StatementKind::Arm(arm), _) => self.arm(arm, span, context)?,
        }
        Ok(())
    }

    fn new_settings(&mut self, fields: &[Arc<ast::Field>], scope: &Scope) -> Vec<Rc<Setting>> {
        let settings: Vec<_> =
            fields.iter().map(|field| Setting::new(field.clone(), scope.clone())).collect();
        self.settings.extend(settings.iter().cloned());
        settings
    }

    /// A setting must reach something, in one of the times that it is expanded.
    fn check_settings(&self) {
        let taken = self.settings.iter().filter(|setting| setting.taken.get());
        let taken: rustc_hash::FxHashSet<_> = taken.map(|setting| setting.field.name.span).collect();
        for setting in self.settings.iter().filter(|setting| setting.offered.get()) {
            let Word { name, span } = &setting.field.name;
            if !taken.contains(span) {
                let fields = self.d.records.iter().flat_map(|record| record.field_names());
                let error = Diagnostic::new(*span, format!("no record or rule inside has a field `{name}`"));
                self.d.reporter.report(
                    error.suggest(name, fields.chain(["priority", "tolerance", "absolute_tolerance"])),
                );
            }
        }
    }

    /// The name of a `def` or a `defm`, with that of the enclosing `defm` in front.
    fn full_name(&mut self, name: &Expr, context: &Context) -> Fallible<Name> {
        let own = self.d.spell(name, &context.scope)?;
        let is_name = |piece: &Expr| matches!(&piece.form, Form::Name(word) if &**word == "NAME");
        let mentions_name = matches!(&name.form, Form::Paste(pieces) if pieces.iter().any(is_name));
        Ok(match &context.prefix {
            Some(prefix) if !mentions_name => format!("{prefix}{own}").into(),
            _ => own,
        })
    }

    fn defm(&mut self, name: Option<&Expr>, template: &Template, context: &Context) -> Fallible<()> {
        let prefix = match name {
            Some(name) => self.full_name(name, context)?,
            None => context.prefix.clone().unwrap_or_default(),
        };
        let mut after = self.new_settings(&template.fields, &context.scope);
        after.splice(..0, context.before.iter().cloned());
        after.extend(context.after.iter().cloned());
        let mut guards = context.guards.clone();
        if let Some(guard) = &template.guard {
            guards.push(self.d.evaluate(guard, &context.scope)?);
        }
        for parent in &template.parents {
            let Word { name, span } = &parent.name;
            let Some((multiclass, scope, _)) = self.multiclasses.get(name) else {
                return self.d.unknown(*span, "multiclass", name, self.multiclasses.keys());
            };
            let (multiclass, mut scope) = (*multiclass, scope.clone());
            scope.set("NAME".into(), Term::new(Kind::Str(prefix.clone()), *span));
            let arguments = self.d.match_arguments(&multiclass.parameters, parent)?;
            for (parameter, (argument, is_given)) in multiclass.parameters.iter().zip(arguments) {
                let value = self.d.evaluate(argument, if is_given { &context.scope } else { &scope })?;
                let ty = parameter.ty.as_ref().expect("parameters have types");
                self.d.check_field_type(ty)?;
                scope.set(parameter.name.name.clone(), self.d.coerce(value, ty, false)?);
            }
            let (prefix, after, guards) = (Some(prefix.clone()), after.clone(), guards.clone());
            self.statements(
                &multiclass.body,
                Context { scope, is_local: true, prefix, after, guards, ..Context::default() },
            );
        }
        Ok(())
    }

    /// The value that the settings around a rule give to `priority` or `tolerance`.
    fn property(&mut self, name: &str, least: i64, context: &Context) -> Fallible<i64> {
        let mut number = 0;
        for setting in context.before.iter().chain(&context.after) {
            setting.offered.set(true);
            if let Some(value) = setting.field.value.as_ref().filter(|_| *setting.field.name.name == *name) {
                setting.taken.set(true);
                let value = self.d.evaluate(value, &setting.scope)?;
                number = self.d.int(&value)?;
                if !(least..=i32::MAX.into()).contains(&number) {
                    return self.d.error(value.span(), format!("a {name} must be in {least}..={}", i32::MAX));
                }
            }
        }
        Ok(number)
    }

    /// The value that the settings around a rule give to `ordered`.
    fn is_ordered(&mut self, context: &Context) -> Fallible<bool> {
        let mut is_ordered = false;
        for setting in context.before.iter().chain(&context.after) {
            if let Some(value) =
                setting.field.value.as_ref().filter(|_| &*setting.field.name.name == "ordered")
            {
                setting.taken.set(true);
                let value = self.d.evaluate(value, &setting.scope)?;
                let Kind::Bool(holds) = *value.kind() else {
                    return self.d.expected("`true` or `false`", &value);
                };
                is_ordered = holds;
            }
        }
        Ok(is_ordered)
    }

    /// The conditions around and on a rule, unless one is known to be false.
    fn conditions<'e>(
        &mut self,
        own: impl IntoIterator<Item = &'e Expr>,
        context: &Context,
    ) -> Fallible<Option<Vec<Term>>> {
        let mut conditions = context.guards.clone();
        for condition in own {
            conditions.push(self.d.evaluate(condition, &context.scope)?);
        }
        Ok((!conditions.iter().any(|condition| matches!(condition.kind(), Kind::Bool(false))))
            .then_some(conditions))
    }

    fn rule(&mut self, rule: &ast::Rule, span: Span, context: &Context) -> Fallible<()> {
        let scope = &context.scope;
        let (priority, tolerance) = self.properties(context)?;
        let is_ordered = self.is_ordered(context)?;
        let Some(conditions) = self.conditions(&rule.condition, context)? else { return Ok(()) };
        let name = rule.name.as_ref().map(|name| self.d.spell(name, scope)).transpose()?.unwrap_or_default();
        let strategy = self.d.evaluate_some(&rule.strategy, scope)?;
        let (pattern, result) =
            (self.d.evaluate(&rule.pattern, scope), self.d.evaluate_some(&rule.result, scope));
        let head = Head::Rule { keyword: rule.keyword.name.clone(), strategy, pattern: pattern? };
        self.d.rules.push(Rule {
            name,
            span,
            head,
            conditions,
            result: result?,
            priority,
            is_ordered,
            tolerance,
            order: context.order,
        });
        Ok(())
    }

    fn properties(&mut self, context: &Context) -> Fallible<(i64, tinsel_tables::Tolerance)> {
        Ok((
            self.property("priority", i32::MIN.into(), context)?,
            tinsel_tables::Tolerance {
                relative: self.property("tolerance", 0, context)? as u32,
                absolute: self.property("absolute_tolerance", 0, context)? as u32,
            },
        ))
    }

    fn arm(&mut self, arm: &ast::Arm, span: Span, context: &Context) -> Fallible<()> {
        let (priority, tolerance) = self.properties(context)?;
        let Some(conditions) = self.conditions(&arm.conditions, context)? else { return Ok(()) };
        let (d, scope) = (&mut *self.d, &context.scope);
        let (patterns, argument) =
            (d.evaluate_all(&arm.patterns, scope)?, d.evaluate_some(&arm.argument, scope)?);
        let result = Some(d.evaluate(&arm.action, scope)?);
        let head = match (&context.block, &patterns[..]) {
            (Some(Block::Opcodes(keyword, opcodes)), _) => {
                let (keyword, opcodes) = (keyword.clone(), opcodes.clone());
                Head::Arm { keyword, opcodes, uniform: arm.uniform, types: patterns, argument }
            }
            (Some(Block::Pattern(of)), [pattern]) if !arm.uniform && argument.is_none() => {
                Head::Alternative { of: *of, pattern: pattern.clone() }
            }
            _ => return d.error(span, "an arm of an operand pattern is one pattern, `=>` and one result"),
        };
        d.rules.push(Rule {
            name: Name::default(),
            span,
            head,
            conditions,
            result,
            priority,
            is_ordered: true,
            tolerance,
            order: context.order,
        });
        Ok(())
    }
}

impl Binder {
    pub fn names(&self) -> Vec<Name> {
        match self {
            Binder::One(name) => Vec::from_iter((&**name != "_").then(|| name.clone())),
            Binder::Each(all, _) => all.iter().flat_map(Binder::names).collect(),
        }
    }
}

impl Description {
    fn check_rust_name(&self, name: &str, span: Span) -> Fallible<()> {
        if crate::emit::is_rust_name(name) {
            Ok(())
        } else {
            self.error(span, format!("`{name}` cannot be a name in Rust"))
        }
    }

    fn declare_pattern(&mut self, name: &Expr, outputs: &[Word], scope: &Scope) -> Fallible<usize> {
        let name = Word { name: self.spell(name, scope)?, span: name.span };
        let outputs: Vec<_> = outputs.iter().map(|word| word.name.clone()).collect();
        match self.globals.get(&name.name) {
            Some((Global::Pattern(index), _)) if self.patterns[*index].outputs == outputs => Ok(*index),
            Some((Global::Pattern(_), earlier)) => {
                let message = format!("the pattern `{}` has other outputs here than before", name.name);
                self.report(Diagnostic::new(name.span, message).related(*earlier, "first defined here"))
            }
            _ => {
                self.check_size(self.patterns.len() + 1, u16::MAX.into(), "operand patterns", name.span)?;
                self.check_size(outputs.len(), u8::MAX.into(), "outputs", name.span)?;
                self.define(&name, Global::Pattern(self.patterns.len()))?;
                self.patterns.push(Pattern { name: name.name, outputs });
                Ok(self.patterns.len() - 1)
            }
        }
    }

    /// Works out the constants that nothing has read yet, in the order of their places.
    fn settle_constants(&mut self) {
        let waiting = self
            .globals
            .iter()
            .filter(|(_, (global, _))| matches!(global, Global::Value(Thunk::Waiting(..))));
        let mut waiting: Vec<_> = waiting.map(|(name, (_, span))| (*span, name.clone())).collect();
        waiting.sort();
        for (span, name) in waiting {
            let _ = self.look_up(&name, span, &Scope::default());
        }
    }
}
