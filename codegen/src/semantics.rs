//! Turns the `semantics` of records into the tables' terms.

mod check;

pub use check::{Fault, Inspector, distinct, report};

use crate::description::{Description, Record, RecordId};
use crate::diagnostics::{Diagnostic, Fallible, Reported, Span};
use crate::fold::{builtin_named, predicate_named};
use crate::term::{Instruction, Kind, Statement, Term as Source};
use rustc_hash::FxHashMap;
use tinsel_tables::semantics::{
    Meaning, Model, OperandMeaning, Primitive, Semantics, Term, TermId, Wrapping,
};
use tinsel_tables::{BinaryOp, Builtin, FeatureId, Opcode, PhysReg, Tables, Traits};

/// The semantics of the instructions in `tables`, which must be complete but for them and the rules.
/// With them come the instructions for an [`Inspector`].
pub fn compile<'d>(description: &'d Description, tables: &Tables) -> (Semantics, Vec<(Opcode, &'d Record)>) {
    let (ids, operands) = Default::default();
    let mut lowering = Lowering { description, tables, terms: Vec::new(), ids, operands };
    let model = lowering.model();
    let (mut meanings, mut records) = (vec![Meaning::default(); tables.opcodes.len()], Vec::new());
    let mut is_whole = model.is_ok();
    for (_, record) in description.records_of("Instruction") {
        let opcode = description.string(record, "name").ok().and_then(|name| tables.opcode_named(&name));
        match opcode.map(|opcode| Ok((opcode, lowering.meaning(record, opcode)?))) {
            Some(Ok((opcode, meaning))) => {
                meanings[opcode.index()] = meaning;
                records.push((opcode, record));
            }
            Some(Err(Reported)) | None => is_whole = false,
        }
    }
    let wrappings =
        crate::resolve::each(description, "Format", Wrapping::default, |format| lowering.wrapping(format));
    let semantics = Semantics {
        terms: std::mem::take(&mut lowering.terms),
        meanings,
        wrappings,
        model: model.unwrap_or_default(),
    };
    // Checking follows instructions into those that they name, so one mistake would show many times.
    records.retain(|_| is_whole);
    (semantics, records)
}

struct Lowering<'a> {
    description: &'a Description,
    tables: &'a Tables,
    terms: Vec<Term>,
    ids: FxHashMap<Term, TermId>,
    /// What each kind of operand means, as a result or as an input.
    operands: FxHashMap<(RecordId, &'static str), OperandMeaning>,
}

impl Lowering<'_> {
    fn model(&mut self) -> Fallible<Model> {
        let description = self.description;
        let mut models = description.records_of("ExecutionModel");
        let Some((_, record)) = models.next() else { return Ok(Model::default()) };
        if let Some((_, second)) = models.next() {
            let error = Diagnostic::new(second.span, "a description has at most one `ExecutionModel`");
            return description.report(error.related(record.span, "the first is here"));
        }
        let initial = |pair: &Source| match pair.kind() {
            Kind::List(both) if both.len() == 2 => Ok((self.register(&both[0])?, description.int(&both[1])?)),
            _ => description.expected("a register and a number", pair),
        };
        let spaces =
            description.list(record, "lane_memories")?.iter().map(|space| Ok(description.int(space)? as u32));
        Ok(Model {
            active_lanes: set_field(record, "active_lanes")
                .map(|register| self.register(register))
                .transpose()?,
            program_counter: set_field(record, "program_counter")
                .map(|register| self.register(register))
                .transpose()?,
            void_memory: set_field(record, "void_memory")
                .map(|space| Ok(description.int(space)? as u32))
                .transpose()?,
            lane_memories: spaces.collect::<Fallible<_>>()?,
            initial: description.list(record, "initial")?.iter().map(initial).collect::<Fallible<_>>()?,
            float_input: self.field(record, "float_input")?,
            float_result: self.field(record, "float_result")?,
            memory_of: self.field(record, "memory_of")?,
            is_address: self.field(record, "is_address")?,
            cast_pointer: self.field(record, "cast_pointer")?,
        })
    }

    fn field(&mut self, record: &Record, name: &str) -> Fallible<Option<TermId>> {
        set_field(record, name).map(|term| self.lower(term)).transpose()
    }

    fn meaning(&mut self, record: &Record, opcode: Opcode) -> Fallible<Meaning> {
        let description = self.description;
        let mut operands = Vec::new();
        for (list, wrapper) in [("outs", "write"), ("ins", "read")] {
            for operand in description.list(record, list)? {
                let kind = if let Kind::Qualified(kind, _) = operand.kind() {
                    description.any_record(kind)
                } else {
                    None
                };
                operands
                    .push(kind.map_or(Ok(OperandMeaning::default()), |kind| self.operand(kind, wrapper))?);
            }
        }
        if operands.len() != self.tables.signature(opcode).operands.len() {
            return Err(Reported);
        }
        let signature = self.tables.signature(opcode);
        let names = || signature.operands.iter().map(|operand| &operand.name);
        for (name, amount, span) in self.by_operand(record, "displaced")? {
            match names().position(|known| **known == *name) {
                Some(index) => operands[index].displacement = Some(amount),
                None => return description.unknown(span, "operand", &name, names()),
            }
        }
        Ok(Meaning {
            results: self.field(record, "semantics")?,
            finish: self.field(record, "finish")?,
            effects: self.field(record, "effects")?,
            whole_wave: description.flag(record, "whole_wave")?,
            operands,
        })
    }

    fn operand(&mut self, kind: RecordId, wrapper: &'static str) -> Fallible<OperandMeaning> {
        if let Some(known) = self.operands.get(&(kind, wrapper)) {
            return Ok(*known);
        }
        let (description, record) = (self.description, &self.description[kind]);
        let fallback = set_field(record, "fallback").and_then(|ty| description.as_type(ty));
        let meaning = OperandMeaning { wrapper: self.field(record, wrapper)?, displacement: None, fallback };
        self.operands.insert((kind, wrapper), meaning);
        Ok(meaning)
    }

    /// A field that pairs operands with expressions.
    fn by_operand(&mut self, record: &Record, field: &str) -> Fallible<Vec<(String, TermId, Span)>> {
        let description = self.description;
        let pair = |pair: &Source| match pair.kind() {
            Kind::List(both)
                if let [operand, value] = &both[..]
                    && let Kind::Variable(name) = operand.kind() =>
            {
                Ok((name.to_string(), self.lower(value)?, operand.span()))
            }
            _ => description.expected("an operand and a value, as in `[$src, x]`", pair),
        };
        description.list(record, field)?.iter().map(pair).collect()
    }

    fn wrapping(&mut self, format: &Record) -> Fallible<Wrapping> {
        let description = self.description;
        let extras =
            description.list(format, "extras")?.iter().map(|extra| description.text(extra.unqualified().1));
        Ok(Wrapping {
            extras: extras.map(|name| Ok(name?.to_string())).collect::<Fallible<_>>()?,
            wrappers: self
                .by_operand(format, "wraps")?
                .into_iter()
                .map(|(name, term, _)| (name, term))
                .collect(),
        })
    }

    fn add(&mut self, term: Term) -> TermId {
        let next = TermId(self.terms.len() as u32);
        let has_effect = matches!(term, Term::Call(primitive, _) if primitive.has_effect());
        if !has_effect {
            if let Some(&known) = self.ids.get(&term) {
                return known;
            }
            self.ids.insert(term.clone(), next);
        }
        self.terms.push(term);
        next
    }

    fn lower(&mut self, source: &Source) -> Fallible<TermId> {
        if let Some(known) = source.meaning() {
            return known;
        }
        let id = self.term(source).map(|term| self.add(term));
        source.set_meaning(id);
        id
    }

    /// It goes on past a mistake, to report the others too.
    fn lower_all(&mut self, all: &[Source]) -> Fallible<Vec<TermId>> {
        let ids: Vec<_> = all.iter().filter_map(|each| self.lower(each).ok()).collect();
        if ids.len() == all.len() { Ok(ids) } else { Err(Reported) }
    }

    fn as_register(&self, source: &Source) -> Option<PhysReg> {
        let name = match self.description.as_record(source, "Register") {
            Some(id) => self.description.as_text(self.description[id].field("name")?)?,
            None => self.description.as_text(source).filter(|_| matches!(source.kind(), Kind::Name(_)))?,
        };
        self.tables.register_named(&name)
    }

    fn register(&self, source: &Source) -> Fallible<PhysReg> {
        self.as_register(source).map_or_else(|| self.description.expected("a register", source), Ok)
    }

    fn term(&mut self, source: &Source) -> Fallible<Term> {
        let description = self.description;
        Ok(match source.kind() {
            Kind::Int(value) => Term::Int(*value),
            Kind::Float(value) => Term::Float(value.to_bits()),
            Kind::Bool(value) => Term::Bool(*value),
            Kind::Str(text) => Term::Text(text.to_string()),
            Kind::Variable(name) => Term::Operand(name.to_string()),
            Kind::List(all) => Term::List(self.lower_all(all)?),
            Kind::Result { of, index, .. } => Term::Pick(self.lower(of)?, *index as u32),
            Kind::Not(x) => Term::Not(self.lower(x)?),
            Kind::Negate(x) => Term::Binary(BinaryOp::Sub, self.add(Term::Int(0)), self.lower(x)?),
            Kind::Binary(op, a, b) => Term::Binary(*op, self.lower(a)?, self.lower(b)?),
            Kind::And(a, b) => Term::If(self.lower(a)?, self.lower(b)?, self.add(Term::Bool(false))),
            Kind::Or(a, b) => Term::If(self.lower(a)?, self.add(Term::Bool(true)), self.lower(b)?),
            Kind::If(condition, a, b) => Term::If(self.lower(condition)?, self.lower(a)?, self.lower(b)?),
            Kind::Call(name, arguments) => self.call(name, arguments, source.span())?,
            Kind::Instruction(instruction) => self.instruction(instruction, source.span())?,
            Kind::Field(of, name) if of.is_word("chip") => match self
                .tables
                .chip_fields
                .iter()
                .position(|field| **field == **name)
            {
                Some(index) => Term::ChipField(index as u16),
                None => {
                    return description.unknown(source.span(), "chip field", name, &self.tables.chip_fields);
                }
            },
            Kind::Block(statements, value) => {
                let statements: Vec<_> =
                    statements.iter().map(|statement| self.statement(statement)).collect();
                let value = value.as_ref().map(|value| self.lower(value)).transpose()?;
                Term::Block(statements.into_iter().collect::<Fallible<_>>()?, value)
            }
            _ if let Some(ty) = description.as_type(source) => Term::Type(ty),
            _ if let Some(register) = self.as_register(source) => Term::State(register),
            _ if let Some(id) = description.as_record(source, "Feature") => {
                let index =
                    self.tables.features.iter().position(|feature| *feature.name == *description[id].name);
                Term::Feature(FeatureId(index.ok_or(Reported)? as u16))
            }
            Kind::Name(name) if let Some(predicate) = predicate_named(name) => Term::Int(predicate.0.into()),
            _ => return description.expected("a value that semantics can work with", source),
        })
    }

    fn statement(&mut self, statement: &Statement) -> Fallible<TermId> {
        match statement {
            Statement::Let(value) | Statement::Do(value) => self.lower(value),
            Statement::Assign(target, value) => {
                let term = Term::Assign(self.register(target)?, self.lower(value)?);
                Ok(self.add(term))
            }
        }
    }

    fn call(&mut self, name: &str, arguments: &[Source], span: Span) -> Fallible<Term> {
        let lowered = self.lower_all(arguments);
        let (arity, term) = match (Primitive::named(name), builtin_named(name)) {
            (Some(primitive), _) => (primitive.arity(), Term::Call(primitive, lowered?)),
            (_, Some(builtin @ Builtin::Pure(function))) => {
                let wanted = builtin.declaration().parameters.len();
                (wanted..=wanted, Term::Pure(function, lowered?))
            }
            _ => {
                let known = Primitive::ALL.iter().map(|primitive| primitive.name());
                let defined = self.description.globals.keys().map(|name| &**name);
                return self.description.unknown(span, "function or primitive", name, known.chain(defined));
            }
        };
        if !arity.contains(&arguments.len()) {
            let (least, most) = arity.into_inner();
            let from = if least == most { String::new() } else { format!("{least} to ") };
            let message = format!(
                "`{name}` takes {from}{}, but is given {}",
                crate::count(most, "argument"),
                arguments.len()
            );
            return self.description.error(span, message);
        }
        Ok(term)
    }

    fn instruction(&mut self, instruction: &Instruction, span: Span) -> Fallible<Term> {
        let description = self.description;
        let inputs = self.lower_all(&instruction.operands);
        let name = description
            .string(&description[description.record(&instruction.operator, "Instruction")?], "name")?;
        let opcode = self.tables.opcode_named(&name).ok_or(Reported)?;
        let (info, signature) = (&self.tables[opcode], self.tables.signature(opcode));
        let wanted = signature.operands.len() - usize::from(signature.results);
        let given = instruction.operands.len();
        let is_variadic = info.traits.contains(Traits::VARIADIC_INPUTS) && wanted > 0;
        if !info.is_generic() {
            return description
                .error(span, format!("semantics can name only generic instructions, and `{name}` is none"));
        }
        if !instruction.named.is_empty() || instruction.qualifiers.len() > 1 {
            return description
                .error(span, "in semantics an instruction takes only its inputs in order, and a type");
        }
        if given != wanted && !(is_variadic && given + 1 >= wanted) {
            return description.error(
                span,
                format!("`{name}` takes {}, but is given {given}", crate::count(wanted, "input")),
            );
        }
        Ok(Term::Inst(opcode, self.lower_all(&instruction.qualifiers)?.pop(), inputs?))
    }
}

fn set_field<'a>(record: &'a Record, name: &str) -> Option<&'a Source> {
    record.field(name).filter(|term| !term.is_unset())
}
