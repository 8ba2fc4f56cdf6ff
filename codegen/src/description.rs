//! A description after expansion: its records, names and rules, and typed ways to read them.

use crate::ast::{self, FieldType, Word};
use crate::diagnostics::{Diagnostic, Fallible, Reported, Reporter, Source, Span};
use crate::scope::Scope;
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;
use tinsel_tables::{HookSignature, TargetInfo, Ty};

/// An index into [`Description::records`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(pub u32);

pub struct Record {
    /// Empty if it has none.
    pub name: Name,
    pub span: Span,
    /// Every class that it derives from, bases first.
    pub classes: Vec<Name>,
    /// Every `def` that it derives from.
    pub bases: Vec<Name>,
    pub slots: Vec<Slot>,
    pub fields: Rc<Fields>,
    /// The conditions on the chip under which it exists.
    pub guards: Vec<Thunk>,
    /// A bank and a register may have one name, and then each points at the other.
    pub namesake: Option<RecordId>,
    /// How it was made, for records that derive from it.
    pub recipe: Option<Rc<crate::instantiate::Recipe>>,
}

/// The slot of each field. Other slots are parameters that a subclass hides. Records that agree in them share one.
#[derive(Default)]
pub struct Fields {
    pub by_name: FxHashMap<Name, usize>,
    pub by_text: FxHashMap<&'static str, usize>,
}

pub struct Slot {
    pub name: Name,
    pub ty: Arc<FieldType>,
    pub value: Thunk,
}

/// A value that is worked out when first read, so that it sees final fields and later definitions.
/// After expansion each is `Done` or `Failed`.
#[derive(Clone)]
pub enum Thunk {
    Waiting(ast::Expr, Scope),
    Running(Span),
    Done(Term),
    Failed,
}

impl Thunk {
    pub fn get(&self) -> Fallible<&Term> {
        match self {
            Thunk::Done(term) => Ok(term),
            _ => Err(Reported),
        }
    }
}

impl Record {
    pub fn is_a(&self, class: &str) -> bool {
        self.classes.iter().any(|name| **name == *class)
    }

    /// The value of a field, unless there is no such field or its mistake has been reported.
    pub fn field(&self, name: &str) -> Option<&Term> {
        self.slots[*self.fields.by_text.get(name)?].value.get().ok()
    }

    pub fn slot_of(&self, field: &Name) -> Option<usize> {
        self.fields.by_name.get(field).copied()
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.by_name.keys().map(|name| &**name)
    }
}

/// What a name at the top level stands for.
pub enum Global {
    Record(RecordId),
    /// A `const` or a `fn`.
    Value(Thunk),
    /// An index into [`Description::hooks`].
    Hook(usize),
    /// An index into [`Description::patterns`].
    Pattern(usize),
}

/// An operand pattern's name and outputs. Its arms are among the rules.
pub struct Pattern {
    pub name: Name,
    pub outputs: Vec<Name>,
}

/// A rule or an arm.
pub struct Rule {
    pub name: Name,
    pub span: Span,
    pub head: Head,
    /// Its own, after those of the `if`s around it.
    pub conditions: Vec<Term>,
    pub result: Option<Term>,
    pub priority: i64,
    /// Whether it may tie with another such rule, so that the earlier wins.
    pub is_ordered: bool,
    pub tolerance: tinsel_tables::Tolerance,
    /// How many records were defined before it.
    pub order: usize,
}

/// What a [`Rule`] matches.
pub enum Head {
    Rule { keyword: Name, strategy: Option<Term>, pattern: Term },
    Arm { keyword: Name, opcodes: Vec<Term>, uniform: bool, types: Vec<Term>, argument: Option<Term> },
    Alternative { of: usize, pattern: Term },
}

/// All that expansion gives.
#[derive(Default)]
pub struct Description {
    pub sources: Vec<Source>,
    pub reporter: Reporter,
    pub records: Vec<Record>,
    /// The records of each class, in order.
    pub by_class: FxHashMap<&'static str, Vec<RecordId>>,
    pub draft: crate::instantiate::Draft,
    /// There while fields are worked out for good.
    pub calls: Option<crate::calls::Calls>,
    /// How many records and effects there have been. A call that makes one must be made again each time.
    pub effects: usize,
    pub globals: FxHashMap<Name, (Global, Span)>,
    pub classes: FxHashMap<Name, (Arc<ast::Template>, Scope, Word)>,
    pub target: TargetInfo,
    pub hooks: Vec<HookSignature>,
    /// The source that declares each hook.
    pub hook_sources: Vec<usize>,
    pub patterns: Vec<Pattern>,
    pub exports: Vec<(Name, Term)>,
    pub rules: Vec<Rule>,
    /// The conditions of `if` statements that expansion left open.
    pub open_conditions: Vec<Term>,
    /// Parts of names whose definitions failed. An unknown name that holds one is not reported again.
    pub broken: Vec<Name>,
    /// Names without a value that were compared by their spelling, and where.
    pub compared: FxHashMap<Name, Span>,
    pub trail: crate::index::Trail,
    /// The size of all sources.
    pub bytes: usize,
    /// How much has been expanded, and how deep expansion is now.
    pub work: usize,
    pub depth: usize,
}

/// The functions that the compiler handles itself, since they have no one signature.
pub const SPECIAL_FUNCTIONS: [&str; 7] = ["type", "imm", "reg", "symbol", "len", "join", "exists"];

/// Whether `name` could have been pasted from `part`. The empty part is in every name.
fn is_part_of(part: &str, name: &str) -> bool {
    let joins = |left: &str, right: &str| {
        left.ends_with(char::is_alphabetic) && right.starts_with(char::is_alphabetic)
    };
    name.match_indices(part)
        .any(|(at, _)| !joins(&name[..at], part) && !joins(part, &name[at + part.len()..]))
}

impl std::ops::Index<RecordId> for Description {
    type Output = Record;

    fn index(&self, id: RecordId) -> &Record {
        &self.records[id.0 as usize]
    }
}

impl Description {
    pub fn report<T>(&self, diagnostic: Diagnostic) -> Fallible<T> {
        Err(self.reporter.report(diagnostic))
    }

    pub fn error<T>(&self, span: Span, message: impl Into<String>) -> Fallible<T> {
        self.report(Diagnostic::new(span, message))
    }

    /// Reports that `name` is no `what`, and suggests the nearest of `known`.
    pub fn unknown<T, S: AsRef<str>>(
        &self,
        span: Span,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Fallible<T> {
        if self.reporter.has_reported(span) || self.broken.iter().any(|part| is_part_of(part, name)) {
            return Err(Reported);
        }
        self.report(Diagnostic::new(span, format!("there is no {what} `{name}`")).suggest(name, known))
    }

    /// Reports that `term` is not what was `wanted`, as in "a number".
    pub fn expected<T>(&self, wanted: &str, term: &Term) -> Fallible<T> {
        match term.kind() {
            Kind::Name(name) if !self.globals.contains_key(name) && !crate::fold::is_reserved(name) => {
                let known = self.globals.keys().map(|name| &**name).chain(crate::fold::reserved_words());
                self.unknown(term.span(), "definition of", name, known)
            }
            _ => self.error(term.span(), format!("expected {wanted}, found {}", self.describe(term))),
        }
    }

    /// Reports that nothing that can be called has this name.
    pub fn unknown_function<T>(&self, name: &str, span: Span) -> Fallible<T> {
        let builtins = tinsel_tables::Builtin::all().map(|builtin| builtin.declaration().name);
        let builtins = builtins.chain(SPECIAL_FUNCTIONS).map(|name| name as &str);
        self.unknown(span, "function", name, self.globals.keys().map(|name| &**name).chain(builtins))
    }

    /// Refuses more than `most` of something.
    pub fn check_size(&self, size: usize, most: usize, what: &str, span: Span) -> Fallible<()> {
        if size > most { self.error(span, format!("there may be at most {most} {what}")) } else { Ok(()) }
    }

    /// The `const` that `term` names, where it was written before that was defined.
    pub fn constant_named(&self, term: &Term) -> Option<&Term> {
        let (Kind::Name(name) | Kind::Str(name)) = term.kind() else { return None };
        let (Global::Value(Thunk::Done(value)), _) = self.globals.get(name)? else { return None };
        Some(value).filter(|value| !matches!(value.kind(), Kind::Name(_) | Kind::Str(_) | Kind::Function(..)))
    }

    /// What `term` is, for a message.
    pub fn describe(&self, term: &Term) -> String {
        match term.kind() {
            Kind::Unset => "an unset value".into(),
            Kind::Int(value) => format!("the number {value}"),
            Kind::Float(value) => format!("the float {value:?}"),
            Kind::Bool(value) => format!("`{value}`"),
            Kind::Str(text) => format!("the string {text:?}"),
            Kind::Type(ty) => format!("the type `{ty}`"),
            Kind::List(all) => format!("a list of {}", all.len()),
            Kind::Range(..) => "a range".into(),
            Kind::Record(id) => match (&*self[*id].name, self[*id].classes.last()) {
                (name, None) => format!("the record `{name}`"),
                ("", Some(class)) => format!("a record of class `{class}`"),
                (name, Some(class)) => format!("the `{class}` record `{name}`"),
            },
            Kind::Function(function, _) => format!("the function `{}`", function.name.name),
            Kind::Name(name) => format!("`{name}`"),
            Kind::Variable(name) => format!("`${name}`"),
            Kind::Wildcard => "`_`".into(),
            Kind::Instruction(_) | Kind::Result { .. } => "an instruction".into(),
            Kind::Block(..) => "a block".into(),
            Kind::Qualified(..) | Kind::Once(_) => "a qualified value".into(),
            Kind::Mapping(..) => "a mapping to banks".into(),
            Kind::Call(name, _) => format!("a call of `{name}`"),
            _ => "a value that is not known while expanding".into(),
        }
    }

    /// Every record of `class`, in order of definition.
    pub fn records_of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = (RecordId, &'a Record)> {
        self.by_class.get(class).into_iter().flatten().map(|&id| (id, &self[id]))
    }

    /// The record that `term` is, or that it names as a name or a string.
    pub fn any_record(&self, term: &Term) -> Option<RecordId> {
        match term.kind() {
            Kind::Record(id) => Some(*id),
            Kind::Name(name) | Kind::Str(name) => match self.globals.get(name)? {
                (Global::Record(id), _) => Some(*id),
                (Global::Value(Thunk::Done(value)), _) if matches!(value.kind(), Kind::Record(_)) => {
                    self.any_record(value)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The record of `class` that `term` is or names, if any.
    pub fn as_record(&self, term: &Term, class: &str) -> Option<RecordId> {
        let id = self.any_record(term)?;
        [Some(id), self[id].namesake].into_iter().flatten().find(|&id| self[id].is_a(class))
    }

    /// The record of `class` that `term` is or names. Anything else is reported.
    pub fn record(&self, term: &Term, class: &str) -> Fallible<RecordId> {
        match (self.as_record(term, class), term.kind()) {
            (Some(id), _) => Ok(id),
            (None, Kind::Name(name) | Kind::Str(name)) if !self.globals.contains_key(name) => {
                let known = self.records_of(class).map(|(_, record)| &record.name);
                self.unknown(term.span(), &format!("`{class}` called"), name, known)
            }
            _ => self.expected(&format!("a record of class `{class}`"), term),
        }
    }

    /// The type spelled `name`, such as `s32`. Pointer types exist once the target does.
    pub fn type_named(&self, name: &str) -> Option<Ty> {
        let (letter, digits) = name.split_at_checked(1)?;
        if !matches!(letter, "s" | "p") || !digits.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let number = digits.parse().ok()?;
        if letter == "s" {
            Ty::number(tinsel_tables::Element::Bits, number)
        } else {
            self.target.pointer(number)
        }
    }

    /// The type that `term` is or names, if any.
    pub fn as_type(&self, term: &Term) -> Option<Ty> {
        match term.kind() {
            Kind::Type(ty) => Some(*ty),
            Kind::Name(name) | Kind::Str(name) => self.type_named(name),
            _ => None,
        }
    }

    /// The value of a field that must be set.
    pub fn field<'a>(&self, record: &'a Record, name: &str) -> Fallible<&'a Term> {
        match record.field(name) {
            Some(term) if term.is_unset() => {
                self.error(record.span, format!("the field `{name}` is not set"))
            }
            found => found.ok_or(Reported),
        }
    }

    /// A `bool` field.
    pub fn flag(&self, record: &Record, name: &str) -> Fallible<bool> {
        let term = self.field(record, name)?;
        if let Kind::Bool(value) = term.kind() {
            Ok(*value)
        } else {
            self.expected("`true` or `false`", term)
        }
    }

    /// An `int` field, which must be in `range`.
    pub fn number(&self, record: &Record, name: &str, range: std::ops::RangeInclusive<i64>) -> Fallible<i64> {
        let term = self.field(record, name)?;
        match self.int(term)? {
            value if range.contains(&value) => Ok(value),
            value => self.error(term.span(), format!("`{name}` is {value}, but must be in {range:?}")),
        }
    }

    /// A `string` field.
    pub fn string(&self, record: &Record, name: &str) -> Fallible<String> {
        Ok(self.text(self.field(record, name)?)?.to_string())
    }

    /// A `list<string>` field.
    pub fn strings(&self, record: &Record, name: &str) -> Fallible<Vec<String>> {
        self.list(record, name)?.iter().map(|term| Ok(self.text(term)?.to_string())).collect()
    }

    /// A `type` field that need not be set.
    pub fn optional_type(&self, record: &Record, name: &str) -> Fallible<Option<Ty>> {
        record.field(name).filter(|term| !term.is_unset()).map(|term| self.known_type(term)).transpose()
    }

    pub fn known_type(&self, term: &Term) -> Fallible<Ty> {
        self.as_type(term).map_or_else(|| self.expected("a type", term), Ok)
    }

    /// A `list` field.
    pub fn list<'a>(&self, record: &'a Record, name: &str) -> Fallible<&'a [Term]> {
        let term = self.field(record, name)?;
        if let Kind::List(all) = term.kind() { Ok(all) } else { self.expected("a list", term) }
    }

    pub fn int(&self, term: &Term) -> Fallible<i64> {
        if let Kind::Int(value) = term.kind() { Ok(*value) } else { self.expected("a number", term) }
    }

    /// How `term` is spelled when it is pasted, if it can be.
    pub fn as_text(&self, term: &Term) -> Option<Name> {
        Some(match term.kind() {
            Kind::Str(text) | Kind::Name(text) | Kind::Variable(text) => text.clone(),
            Kind::Record(id) if !self[*id].name.is_empty() => self[*id].name.clone(),
            Kind::Function(function, _) => function.name.name.clone(),
            Kind::Int(value) => value.to_string().into(),
            Kind::Bool(value) => value.to_string().into(),
            Kind::Type(ty) if ty.is_vector() => format!("v{}{}", ty.lanes(), ty.element()).into(),
            Kind::Type(ty) => ty.to_string().into(),
            Kind::Wildcard => "_".into(),
            _ => return None,
        })
    }

    pub fn text(&self, term: &Term) -> Fallible<Name> {
        self.as_text(term).map_or_else(|| self.expected("a name, a string, a number or a type", term), Ok)
    }
}
