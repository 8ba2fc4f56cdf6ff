//! Turns the `semantics` of records into the tables' terms, and checks them.

use crate::description::{Description, Record};
use crate::diagnostics::{Diagnostic, Fallible, Reported, Span};
use crate::fold::{builtin_named, predicate_named};
use crate::term::{Instruction, Kind, Statement, Term as Source};
use rustc_hash::{FxHashMap, FxHashSet};
use tinsel_tables::semantics::{
    Instance, Meaning, Model, OperandMeaning, Primitive, Problem, Semantics, Shape, Term, TermId, Wrapping,
};
use tinsel_tables::{
    BinaryOp, Builtin, ChipId, FeatureId, InstFlags, Opcode, OpcodeKind, OperandKind, PhysReg, Subtarget,
    Tables, Traits, Ty,
};

/// The names that primitives and wrappers bind.
const BOUND_NAMES: [&str; 4] = ["value", "modifiers", "item", "old"];

/// The semantics of the instructions in `tables`, which must be complete but for them and the rules.
pub fn compile(description: &Description, tables: &Tables) -> Semantics {
    let mut lowering = Lowering {
        description,
        tables,
        terms: Vec::new(),
        ids: FxHashMap::default(),
        lowered: FxHashMap::default(),
    };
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
    if is_whole {
        let chips: Vec<_> =
            (0..tables.chips.len()).map(|chip| Subtarget::new(tables, ChipId(chip as u16), &[])).collect();
        let mut seen = FxHashSet::default();
        records.retain(|&(opcode, _)| {
            seen.insert((tables[opcode].signature, &semantics.meanings[opcode.index()]))
        });
        for (opcode, record) in records {
            let _ = lowering.check(&semantics, &chips, opcode, record);
        }
    }
    semantics
}

struct Lowering<'a> {
    description: &'a Description,
    tables: &'a Tables,
    terms: Vec<Term>,
    ids: FxHashMap<Term, TermId>,
    /// By the identity of each term of the description.
    lowered: FxHashMap<usize, Fallible<TermId>>,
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
                let kind = operand.unqualified().0.first().and_then(|kind| description.any_record(kind));
                operands.push(match kind.map(|kind| &description[kind]) {
                    Some(kind) => OperandMeaning {
                        wrapper: self.field(kind, wrapper)?,
                        displacement: None,
                        fallback: set_field(kind, "fallback").and_then(|ty| description.as_type(ty)),
                    },
                    None => OperandMeaning::default(),
                });
            }
        }
        if operands.len() != self.tables.signature(opcode).operands.len() {
            return Err(Reported);
        }
        let signature = self.tables.signature(opcode);
        let names = || signature.operands.iter().map(|operand| &operand.name);
        for (name, amount, span) in self.by_operand(record, "displaced")? {
            match names().position(|known| *known == name) {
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
        let id = if has_effect { next } else { *self.ids.entry(term.clone()).or_insert(next) };
        if id == next {
            self.terms.push(term);
        }
        id
    }

    fn lower(&mut self, source: &Source) -> Fallible<TermId> {
        if let Some(&known) = self.lowered.get(&source.identity()) {
            return known;
        }
        let id = self.term(source).map(|term| self.add(term));
        self.lowered.insert(source.identity(), id);
        id
    }

    /// It goes on past a mistake, to report the others too.
    fn lower_all(&mut self, all: &[Source]) -> Fallible<Vec<TermId>> {
        all.iter().map(|each| self.lower(each)).collect::<Vec<_>>().into_iter().collect()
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

    /// Where `record` writes the innermost of `terms` that it writes at all. Equal terms are one, so only the record can tell.
    fn locate(&self, record: &Record, terms: &[TermId]) -> Option<Span> {
        let mut places = FxHashMap::default();
        let mut waiting: Vec<Source> = ["semantics", "finish", "effects"]
            .iter()
            .filter_map(|name| set_field(record, name).cloned())
            .collect();
        while let Some(source) = waiting.pop() {
            let Some(Ok(id)) = self.lowered.get(&source.identity()) else { continue };
            if places.insert(*id, source.span()).is_none() {
                source.kind().each_child(&mut |child| waiting.push(child.clone()));
            }
        }
        terms.iter().find_map(|id| places.get(id).copied())
    }

    fn complain(&self, record: &Record, terms: &[TermId], message: String) -> Diagnostic {
        match self.locate(record, terms) {
            Some(span) => Diagnostic::new(span, message)
                .related(record.span, format!("in the semantics of `{}`", record.name)),
            None => Diagnostic::new(record.span, format!("in the operands of `{}`: {message}", record.name)),
        }
    }

    /// Checks the names in any instruction's semantics, and the sizes in those of a target instruction.
    fn check(
        &self,
        semantics: &Semantics,
        chips: &[Subtarget],
        opcode: Opcode,
        record: &Record,
    ) -> Fallible<()> {
        let (tables, meaning) = (self.tables, &semantics.meanings[opcode.index()]);
        let signature = tables.signature(opcode);
        let names = || signature.operands.iter().map(|operand| operand.name.as_str());
        let mut waiting: Vec<_> =
            [meaning.results, meaning.finish, meaning.effects].into_iter().flatten().collect();
        let mut seen = FxHashSet::default();
        while let Some(id) = waiting.pop() {
            match &semantics.terms[id.0 as usize] {
                Term::Call(Primitive::Optional | Primitive::Has, _) => {}
                Term::Operand(name) if !names().chain(BOUND_NAMES).any(|known| known == name) => {
                    let error = self.complain(record, &[id], format!("there is no operand `${name}`"));
                    return self.description.report(error.suggest(name, names()));
                }
                term => waiting.extend(term.children().into_iter().filter(|&child| seen.insert(child))),
            }
        }
        let chip = chips.iter().find(|chip| chip.allows(tables[opcode].guard)).or(chips.first());
        let is_typed = tables[opcode].kind == OpcodeKind::Target
            && !tables[opcode].traits.contains(Traits::VARIADIC_INPUTS);
        let Some(chip) = chip.filter(|_| is_typed && !meaning.is_opaque()) else { return Ok(()) };
        // Immediates are left open, so that every choice that depends on one is checked.
        let shape = |kind: OperandKind| match kind {
            OperandKind::Register { ty, .. } => Shape::Value(Ty::scalar(tables.operand_bits(ty))),
            OperandKind::Typed(ty) => Shape::Value(ty),
            OperandKind::Immediate { min, max } if min == max => Shape::Number(min),
            _ => Shape::Value(Ty::S64),
        };
        let operands = signature.operands.iter().map(|operand| shape(operand.kind)).collect();
        let instance = Instance {
            opcode,
            format: None,
            flags: InstFlags::empty(),
            results: signature.results.into(),
            operands,
            access: Some((32, 1)),
        };
        match semantics.check(tables, chip, &instance) {
            // A rule may be derived from an instruction that cannot be run.
            Err(failure) if !matches!(failure.problem, Problem::Opaque(_)) => {
                self.description.report(self.complain(record, &failure.terms, failure.to_string()))
            }
            _ => Ok(()),
        }
    }
}

fn set_field<'a>(record: &'a Record, name: &str) -> Option<&'a Source> {
    record.field(name).filter(|term| !term.is_unset())
}
