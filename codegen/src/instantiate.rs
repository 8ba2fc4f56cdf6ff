//! Makes records from classes, and works out their fields.

use crate::ast::{Expr, Field, FieldType, Form, Parent, Template, Word};
use crate::description::{Description, Fields, Global, Record, RecordId, Slot, Thunk};
use crate::diagnostics::{Diagnostic, Fallible, Reported, Span};
use crate::fold::predicate_named;
use crate::scope::{Binding, Scope};
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

const MAX_RECORDS: usize = 200_000;

/// A field that a `let` or the body of a `defm` sets on the records that have it.
pub struct Setting {
    pub field: Arc<Field>,
    pub scope: Scope,
    /// Whether there was a record or a rule to set it on, and whether one had the field.
    pub offered: Cell<bool>,
    pub taken: Cell<bool>,
}

impl Setting {
    pub fn new(field: Arc<Field>, scope: Scope) -> Rc<Setting> {
        Rc::new(Setting { field, scope, offered: Cell::new(false), taken: Cell::new(false) })
    }
}

/// A `def` with all that stands around it.
pub struct Recipe {
    pub template: Arc<Template>,
    pub scope: Scope,
    pub before: Vec<Rc<Setting>>,
    pub after: Vec<Rc<Setting>>,
    pub guards: Vec<Term>,
}

/// The record that is being made. Its memory serves for the next.
#[derive(Default)]
pub struct Draft {
    slots: Vec<Slot>,
    fields: FxHashMap<Name, usize>,
    /// Each entry that `fields` was given, in order.
    history: Vec<(Name, usize)>,
    /// The fields of earlier records, by their history.
    shared: FxHashMap<Vec<(Name, usize)>, Rc<Fields>>,
    /// What a record has until it is finished.
    no_fields: Rc<Fields>,
}

impl Draft {
    fn name(&mut self, name: Name, slot: usize) {
        self.history.push((name.clone(), slot));
        self.fields.insert(name, slot);
    }

    fn add(&mut self, slot: Slot) {
        self.name(slot.name.clone(), self.slots.len());
        self.slots.push(slot);
    }

    fn finish(&mut self, record: &mut Record) {
        record.slots = self.slots.drain(..).collect();
        record.fields = self.shared.get(&self.history).cloned().unwrap_or_else(|| {
            let by_text = self.fields.iter().map(|(name, slot)| (name.as_str(), *slot)).collect();
            let fields = Rc::new(Fields { by_name: self.fields.clone(), by_text });
            self.shared.insert(self.history.clone(), fields.clone());
            fields
        });
        self.fields.clear();
        self.history.clear();
    }
}

/// Whether `term` is a value of `ty` as it stands. It may miss that.
fn is_plainly_of(term: &Term, ty: &FieldType) -> bool {
    match (ty, term.kind()) {
        (FieldType::Code, _) | (_, Kind::Unset) => true,
        (FieldType::Bool, Kind::Bool(_)) | (FieldType::Int, Kind::Int(_)) => true,
        (FieldType::String, Kind::Str(_)) | (FieldType::Type, Kind::Type(_)) => true,
        (FieldType::List(element), Kind::List(all)) => all.is_empty() || matches!(**element, FieldType::Code),
        _ => false,
    }
}

/// `value` for a slot of type `ty`. Most are defaults that need no work.
fn thunk(value: &Expr, scope: &Scope, ty: &FieldType) -> Thunk {
    match &value.form {
        Form::Literal(term) if is_plainly_of(term, ty) => Thunk::Done(term.clone()),
        _ => Thunk::Waiting(value.clone(), scope.clone()),
    }
}

impl Description {
    pub fn mark_broken(&mut self, name: Name) {
        if !self.broken.contains(&name) {
            self.broken.push(name);
        }
    }

    pub fn defined_twice<T>(&self, word: &Word, earlier: Span) -> Fallible<T> {
        let error = Diagnostic::new(word.span, format!("`{}` is defined twice", word.name));
        self.report(if earlier == word.span { error } else { error.related(earlier, "first defined here") })
    }

    pub fn define(&mut self, word: &Word, global: Global) -> Fallible<()> {
        let name = &word.name;
        if let Some((_, earlier)) = self.globals.get(name) {
            return self.defined_twice(word, *earlier);
        }
        if let (Global::Value(_), Some(used)) = (&global, self.compared.get(name)) {
            let error = Diagnostic::new(*used, format!("`{name}` is used before it is defined"));
            self.reporter.report(error.related(word.span, "defined here"));
        }
        self.globals.insert(name.clone(), (global, word.span));
        Ok(())
    }

    pub fn declare_class(&mut self, name: &Word, template: &Arc<Template>, scope: &Scope) -> Fallible<()> {
        if let Some((_, _, earlier)) = self.classes.get(&name.name) {
            return self.defined_twice(name, earlier.span);
        }
        // Parents are defined first, so no class derives from itself.
        let unknown = |parent: &&Parent| {
            !self.classes.contains_key(&parent.name.name) && self.parent_def(parent).is_none()
        };
        if let Some(parent) = template.parents.iter().find(unknown) {
            let failure = self.unknown(parent.name.span, "class", &parent.name.name, self.classes.keys());
            self.mark_broken(name.name.clone());
            return failure;
        }
        self.classes.insert(name.name.clone(), (template.clone(), scope.clone(), name.clone()));
        Ok(())
    }

    fn parent_def(&self, parent: &Parent) -> Option<Rc<Recipe>> {
        match self.globals.get(&parent.name.name)? {
            (Global::Record(id), _) => self[*id].recipe.clone(),
            _ => None,
        }
    }

    /// Adds a record, and keeps it only if `fill` succeeds.
    fn new_record(
        &mut self,
        name: Name,
        span: Span,
        fill: impl FnOnce(&mut Self, RecordId) -> Fallible<()>,
    ) -> Fallible<RecordId> {
        if self.records.len() == MAX_RECORDS {
            return self.stop(span, format!("the description expands to more than {MAX_RECORDS} records"));
        }
        let id = RecordId(self.records.len() as u32);
        let ((classes, bases, slots, guards), fields) = (Default::default(), self.draft.no_fields.clone());
        self.records.push(Record {
            name,
            span,
            classes,
            bases,
            slots,
            fields,
            guards,
            namesake: None,
            recipe: None,
        });
        // Filling evaluates nothing, so no other record comes after this one.
        let outcome = fill(self, id);
        self.draft.finish(&mut self.records[id.0 as usize]);
        outcome.inspect_err(|_| drop(self.records.pop()))?;
        for class in &self.records[id.0 as usize].classes {
            let members = self.by_class.entry(class.as_str()).or_default();
            members.extend((members.last() != Some(&id)).then_some(id));
        }
        self.effects += 1;
        Ok(id)
    }

    pub fn define_record(&mut self, name: Option<Name>, recipe: Recipe, span: Span) -> Fallible<()> {
        let name = name.unwrap_or_default();
        let made = self.new_record(name.clone(), span, |d, id| d.follow(&recipe, id));
        let id = made.inspect_err(|_| self.broken.extend((!name.is_empty()).then(|| name.clone())))?;
        self.records[id.0 as usize].recipe = Some(Rc::new(recipe));
        if self[id].is_a("Target") && self.target.pointer_bits.is_empty() {
            self.read_pointer_sizes(id).inspect_err(|_| self.target.pointer_bits = vec![64])?;
        }
        let are_namesakes = |a: RecordId, b: RecordId| self[a].is_a("Bank") && self[b].is_a("Register");
        match self.globals.get(&name) {
            Some(&(Global::Record(other), _))
                if self[other].namesake.is_none()
                    && (are_namesakes(id, other) || are_namesakes(other, id)) =>
            {
                self.records[id.0 as usize].namesake = Some(other);
                self.records[other.0 as usize].namesake = Some(id);
                Ok(())
            }
            _ if name.is_empty() => Ok(()),
            _ => self.define(&Word { name, span }, Global::Record(id)).inspect_err(|_| {
                // It is of no class now, so nothing reports it again.
                for class in std::mem::take(&mut self.records[id.0 as usize].classes) {
                    self.by_class.entry(class.as_str()).or_default().retain(|member| *member != id);
                }
            }),
        }
    }

    fn read_pointer_sizes(&mut self, target: RecordId) -> Fallible<()> {
        let list = self.force(target, self[target].fields.by_text["pointer_bits"])?;
        let sizes = self.elements(&list)?.into_iter().map(|size| match self.int(&size)? {
            bits @ 1..=255 => Ok(bits as u32),
            _ => self.error(size.span(), "a pointer has 1 to 255 bits"),
        });
        self.target.pointer_bits = sizes.collect::<Fallible<_>>()?;
        Ok(())
    }

    /// `C<1>`.
    pub fn instance(&mut self, class: &Parent, scope: &Scope, span: Span) -> Fallible<Term> {
        let id = self.new_record(Name::default(), span, |d, id| d.inherit(class, scope, id))?;
        Ok(Term::new(Kind::Record(id), span))
    }

    fn follow(&mut self, recipe: &Recipe, id: RecordId) -> Fallible<()> {
        let Recipe { template, scope, before, after, guards } = recipe;
        let mut outside = scope.clone();
        static OWN_NAME: LazyLock<Name> = LazyLock::new(|| "NAME".into());
        if scope.get(&OWN_NAME).is_none() {
            outside.set(OWN_NAME.clone(), Term::new(Kind::Str(self[id].name.clone()), self[id].span));
        }
        for parent in &template.parents {
            self.inherit(parent, &outside, id)?;
        }
        self.records[id.0 as usize].guards.extend(guards.iter().cloned().map(Thunk::Done));
        self.apply_settings(before, id);
        self.apply_body(template, &scope.within(id), id);
        self.apply_settings(after, id);
        Ok(())
    }

    fn apply_settings(&mut self, settings: &[Rc<Setting>], id: RecordId) {
        for setting in settings {
            setting.offered.set(true);
            if setting.field.ty.is_some() || self.draft.fields.contains_key(&setting.field.name.name) {
                setting.taken.set(true);
                self.set_field(&setting.field, &setting.scope.within(id), false);
            }
        }
    }

    fn apply_body(&mut self, template: &Template, scope: &Scope, id: RecordId) {
        let guard = template.guard.clone().map(|guard| Thunk::Waiting(guard, scope.clone()));
        self.records[id.0 as usize].guards.extend(guard);
        for field in &template.fields {
            // In `n = n + 1`, the parameter must outlive the field that it started as.
            let is_parameter =
                template.parameters.iter().any(|parameter| parameter.name.name == field.name.name);
            self.set_field(field, scope, is_parameter);
        }
    }

    fn set_field(&mut self, field: &Field, scope: &Scope, keeps_old: bool) {
        let (Word { name, span }, draft) = (&field.name, &mut self.draft);
        let value = |ty: &FieldType| match &field.value {
            Some(value) => thunk(value, scope, ty),
            None => Thunk::Done(Term::new(Kind::Unset, *span)),
        };
        let slot = |ty: &Arc<FieldType>| Slot { name: name.clone(), ty: ty.clone(), value: value(ty) };
        match (draft.fields.get(name), &field.ty) {
            (Some(&index), _) if !keeps_old => draft.slots[index].value = value(&draft.slots[index].ty),
            (Some(&index), _) => draft.add(slot(&draft.slots[index].ty)),
            (None, Some(ty)) => draft.add(slot(ty)),
            (None, None) => {
                let error = Diagnostic::new(*span, format!("there is no field `{name}` to set"));
                let error =
                    error.help("a new field needs a type in front").suggest(name, draft.fields.keys());
                self.reporter.report(error);
            }
        }
    }

    /// The expression for each of `parameters`, and whether `parent` gave it or it is the default.
    pub fn match_arguments<'a>(
        &self,
        parameters: &'a [Arc<Field>],
        parent: &'a Parent,
    ) -> Fallible<Vec<(&'a Expr, bool)>> {
        let class = &parent.name.name;
        let mut given = vec![None; parameters.len()];
        for (position, argument) in parent.arguments.iter().enumerate() {
            let names = parameters.iter().map(|parameter| &parameter.name.name);
            let index = match &argument.name {
                Some(word) => match names.clone().position(|name| *name == word.name) {
                    Some(index) => index,
                    None => {
                        return self.unknown(
                            word.span,
                            &format!("parameter of `{class}` called"),
                            &word.name,
                            names,
                        );
                    }
                },
                None if position < parameters.len() => position,
                None => {
                    let message = format!("`{class}` takes {}", crate::count(parameters.len(), "argument"));
                    return self.error(argument.value.span, message);
                }
            };
            if given[index].replace(&argument.value).is_some() {
                return self
                    .error(argument.value.span, format!("`{}` is given twice", parameters[index].name.name));
            }
        }
        let choose = |(parameter, given): (&'a Arc<Field>, Option<&'a Expr>)| match given
            .or(parameter.value.as_ref())
        {
            Some(value) => Ok((value, given.is_some())),
            None => {
                self.error(parent.name.span, format!("`{class}` needs a value for `{}`", parameter.name.name))
            }
        };
        parameters.iter().zip(given).map(choose).collect()
    }

    fn inherit(&mut self, parent: &Parent, outside: &Scope, id: RecordId) -> Fallible<()> {
        self.enter(parent.name.span)?;
        let outcome = self.inherit_within_limits(parent, outside, id);
        self.leave();
        outcome
    }

    fn inherit_within_limits(&mut self, parent: &Parent, outside: &Scope, id: RecordId) -> Fallible<()> {
        let Word { name, span } = &parent.name;
        let Some((template, scope, _)) = self.classes.get(name) else {
            // A `def` may also be named by a variable.
            let held =
                if let Some(Binding::Value(term)) = outside.get(name) { self.any_record(term) } else { None };
            return match held.and_then(|held| self[held].recipe.clone()).or_else(|| self.parent_def(parent)) {
                Some(recipe) if parent.arguments.is_empty() => {
                    self.records[id.0 as usize].bases.push(name.clone());
                    self.follow(&recipe, id)
                }
                Some(_) => self.error(*span, format!("`{name}` is a record, so it takes no arguments")),
                None => self.unknown(*span, "class", name, self.classes.keys()),
            };
        };
        if template.parameters.is_empty() && parent.arguments.is_empty() && self[id].classes.contains(name) {
            return Ok(());
        }
        let (template, mut scope) = (template.clone(), scope.within(id));
        self.spend(template.parameters.len() + template.fields.len(), *span)?;
        let arguments = self.match_arguments(&template.parameters, parent)?;
        let first = self.draft.slots.len();
        for (parameter, (value, is_given)) in template.parameters.iter().zip(arguments) {
            let (name, ty) =
                (parameter.name.name.clone(), parameter.ty.clone().expect("parameters have types"));
            let value = thunk(value, if is_given { outside } else { &scope }, &ty);
            scope.bind(name.clone(), Binding::Slot(id, self.draft.slots.len()));
            self.draft.slots.push(Slot { name, ty, value });
        }
        for parent in &template.parents {
            self.inherit(parent, &scope, id)?;
        }
        for (parameter, slot) in template.parameters.iter().zip(first..) {
            self.draft.name(parameter.name.name.clone(), slot);
        }
        self.records[id.0 as usize].classes.push(name.clone());
        self.apply_body(&template, &scope, id);
        Ok(())
    }

    /// Works out the thunk that `place` picks, once. `name` is for messages.
    pub fn force_thunk(
        &mut self,
        name: &str,
        place: impl Fn(&mut Self) -> &mut Thunk,
        finish: impl FnOnce(&mut Self, Term) -> Fallible<Term>,
    ) -> Fallible<Term> {
        let (expr, scope) = match place(self) {
            Thunk::Done(term) => return Ok(term.clone()),
            Thunk::Failed => return Err(Reported),
            &mut Thunk::Running(span) => return self.error(span, format!("`{name}` depends on itself")),
            Thunk::Waiting(expr, scope) => (expr.clone(), std::mem::take(scope)),
        };
        *place(self) = Thunk::Running(expr.span);
        let value = self.evaluate(&expr, &scope).and_then(|value| finish(self, value));
        *place(self) = value.clone().map_or(Thunk::Failed, Thunk::Done);
        value
    }

    /// One of the conditions under which a record exists.
    pub fn force_guard(&mut self, id: RecordId, index: usize) -> Fallible<Term> {
        self.force_thunk("if", |d| &mut d.records[id.0 as usize].guards[index], |_, value| Ok(value))
    }

    /// The value of a slot.
    pub fn force(&mut self, id: RecordId, index: usize) -> Fallible<Term> {
        let Slot { name, ty, value } = &self[id].slots[index];
        if let Thunk::Done(term) = value {
            return Ok(term.clone());
        }
        let (name, ty) = (name.clone(), ty.clone());
        self.force_thunk(
            &name,
            |d| &mut d.records[id.0 as usize].slots[index].value,
            |d, value| d.coerce(value, &ty, false),
        )
    }

    /// Works out and checks every field and guard of every record.
    pub fn settle_records(&mut self) {
        self.calls = Some(Default::default());
        let mut at = 0;
        while at < self.records.len() {
            for index in 0..self.records[at].slots.len() {
                let Slot { ty, value, .. } = &self.records[at].slots[index];
                if value.get().is_ok_and(|term| is_plainly_of(term, ty)) && self.check_field_type(ty).is_ok()
                {
                    continue;
                }
                let ty = ty.clone();
                let value = self.check_field_type(&ty).and_then(|()| self.force(RecordId(at as u32), index));
                let value = value.and_then(|value| self.coerce(value, &ty, true));
                self.records[at].slots[index].value = value.map_or(Thunk::Failed, Thunk::Done);
            }
            for index in 0..self.records[at].guards.len() {
                let _ = self.force_guard(RecordId(at as u32), index);
            }
            at += 1;
        }
    }

    pub fn check_field_type(&self, ty: &FieldType) -> Fallible<()> {
        match ty {
            FieldType::List(element) => self.check_field_type(element),
            FieldType::Record(class) if !self.classes.contains_key(&class.name) => {
                let known =
                    self.classes.keys().map(|name| &**name).chain(["bool", "int", "string", "type", "code"]);
                self.unknown(class.span, "class or field type", &class.name, known)
            }
            _ => Ok(()),
        }
    }

    /// `term` as a value of `ty`. What is not known passes, and so does a bare name unless `is_final`.
    pub fn coerce(&mut self, term: Term, ty: &FieldType, is_final: bool) -> Fallible<Term> {
        let span = term.span();
        let wanted = match (ty, term.kind()) {
            (FieldType::Code, _) => return Ok(term),
            _ if is_plainly_of(&term, ty) => return Ok(term),
            (FieldType::String, Kind::Name(_) | Kind::Record(_) | Kind::Type(_)) => {
                return Ok(Term::new(Kind::Str(self.text(&term)?), span));
            }
            (FieldType::List(element), Kind::List(_) | Kind::Range(..)) => {
                let all: Vec<_> = self
                    .elements(&term)?
                    .into_iter()
                    .map(|each| self.coerce(each, element, is_final))
                    .collect();
                return Ok(Term::new(Kind::List(all.into_iter().collect::<Fallible<_>>()?), span));
            }
            (FieldType::Record(class), kind) => match (self.as_record(&term, &class.name), kind) {
                (Some(id), Kind::Record(same)) if id == *same => return Ok(term),
                (Some(id), _) => return Ok(Term::new(Kind::Record(id), span)),
                (None, Kind::Name(_) | Kind::Str(_)) if !is_final => return Ok(term),
                // Numbered registers have no records.
                (None, Kind::Name(_)) if matches!(&*class.name, "Register" | "Members") => return Ok(term),
                (None, Kind::If(..)) => return Ok(term),
                _ => return self.record(&term, &class.name).map(|_| term),
            },
            (FieldType::Type, _) if let Some(ty) = self.as_type(&term) => {
                return Ok(Term::new(Kind::Type(ty), span));
            }
            (FieldType::Bool, _) if self.as_record(&term, "Feature").is_some() => return Ok(term),
            (FieldType::Int, Kind::Name(name)) if predicate_named(name).is_some() => return Ok(term),
            (_, Kind::Name(_)) if !is_final => return Ok(term),
            (_, Kind::Name(name)) if let Some((Global::Value(_), defined)) = self.globals.get(name) => {
                let error = Diagnostic::new(span, format!("`{name}` is used before it is defined"));
                return self.report(error.related(*defined, "defined here"));
            }
            (_, kind) if !kind.is_value() && !matches!(kind, Kind::Name(_)) => return Ok(term),
            (FieldType::Bool, _) => "a `bool`",
            (FieldType::Int, _) => "a number",
            (FieldType::String, _) => "a string",
            (FieldType::Type, _) => "a type",
            (FieldType::List(_), _) => "a list",
        };
        self.expected(wanted, &term)
    }
}
