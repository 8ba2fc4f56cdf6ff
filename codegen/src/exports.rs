//! What a description exports to Rust: ids, numbers that depend on the chip, sets of instructions, and data.

use crate::description::{Description, Record, RecordId};
use crate::diagnostics::{Diagnostic, Fallible, Reported};
use crate::expression::depends_on_chip_alone;
use crate::lowering::Lowering;
use crate::resolve::Resolved;
use crate::term::{Kind, Term};
use tinsel_tables::*;

/// How deep lists, records and sets may stand within each other. It also ends a record that holds itself.
const MAX_DEPTH: usize = 32;

/// It must follow the encodings, which add opcodes.
pub fn compile(d: &Description, r: &mut Resolved) {
    let mut exporter = Exporter { d, r, depth: 0 };
    for (id, _) in d.records_of("InstructionSet").filter(|(_, record)| !record.name.is_empty()) {
        let _ = exporter.set(id);
    }
    for (name, term) in &d.exports {
        if exporter.r.tables.export(name).is_none()
            && let Ok(export) = exporter.export(name, term)
        {
            exporter.r.tables.exports.push((name.to_string(), export));
        }
    }
}

struct Exporter<'a> {
    d: &'a Description,
    r: &'a mut Resolved,
    depth: usize,
}

impl Exporter<'_> {
    fn export(&mut self, name: &str, term: &Term) -> Fallible<Export> {
        let d = self.d;
        if d.any_record(term).is_some_and(|record| d[record].namesake.is_some()) {
            let error = Diagnostic::new(term.span(), format!("`{name}` is both a bank and a register"));
            return d.report(error.help("give one of the records another name, and set its `name` field"));
        }
        let data = match term.kind() {
            _ if d.classes.contains_key(name) && d.globals.contains_key(name) => {
                let error = Diagnostic::new(term.span(), format!("`{name}` is both a class and a value"));
                return d.report(error.help("rename one of them, so that the export has one meaning"));
            }
            Kind::Name(class) if d.classes.contains_key(class) => {
                let records = d.records_of(class).map(|(id, _)| self.record(id));
                Data::List(records.collect::<Fallible<_>>()?)
            }
            _ => self.data(term)?,
        };
        if let Data::One(export) = data {
            return Ok(export);
        }
        let all = &mut self.r.tables.data;
        d.check_size(all.len() + 1, u16::MAX.into(), "exported lists and records", term.span())?;
        all.push(data.into());
        Ok(Export::Data(DataId(all.len() as u16 - 1)))
    }

    fn nested<T>(&mut self, term: &Term, work: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        if self.depth == MAX_DEPTH {
            return self
                .d
                .error(term.span(), format!("this holds itself, or lies more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    fn data(&mut self, term: &Term) -> Fallible<Data> {
        let d = self.d;
        self.nested(term, |this| {
            Ok(match term.kind() {
                Kind::Unset => Data::Unset,
                Kind::Int(value) => Data::One(Export::Int(*value)),
                Kind::Bool(value) => Data::One(Export::Int((*value).into())),
                Kind::Str(text) => Data::Text(text.to_string().into()),
                Kind::Type(ty) => Data::Type(*ty),
                Kind::List(all) => Data::List(all.iter().map(|it| this.data(it)).collect::<Fallible<_>>()?),
                Kind::If(condition, then, otherwise) => this.choice(term, condition, [then, otherwise])?,
                Kind::Block(statements, None) if statements.is_empty() => Data::Unset,
                _ if let Some(register) = this.r.as_register(d, term) => {
                    Data::One(Export::Register(register))
                }
                _ if let Some(value) = d.constant_named(term) => this.data(value)?,
                _ if let Some(id) = d.any_record(term) => this.record(id)?,
                Kind::Name(_) => return d.expected("a value that Rust can read", term),
                _ => Data::One(Export::Value(this.chip_value(term)?)),
            })
        })
    }

    fn choice(&mut self, whole: &Term, condition: &Term, branches: [&Term; 2]) -> Fallible<Data> {
        let both = [self.data(branches[0])?, self.data(branches[1])?];
        let is_number = |it: &Data| matches!(it, Data::One(Export::Int(_) | Export::Value(_)));
        Ok(match both.iter().all(is_number) {
            true => Data::One(Export::Value(self.chip_value(whole)?)),
            false => Data::Choice(self.chip_value(condition)?, Box::new(both.map(Into::into))),
        })
    }

    fn chip_value(&mut self, term: &Term) -> Fallible<ConditionId> {
        let (expr, _) = Lowering::new(self.d, self.r).infer(term, None).map_err(|_| Reported)?;
        if !depends_on_chip_alone(&expr) {
            return self.d.error(term.span(), "an exported value may depend only on the chip");
        }
        self.r.intern(self.d, expr)
    }

    fn record(&mut self, id: RecordId) -> Fallible<Data> {
        let (d, record) = (self.d, &self.d[id]);
        if record.is_a("InstructionSet") {
            return Ok(Data::One(Export::Set(self.set(id)?)));
        } else if let Some(export) = self.r.id(id) {
            return Ok(Data::One(export));
        }
        let mut names: Vec<_> = record.fields.iter().collect();
        names.sort_by_key(|&(_, slot)| slot);
        let mut fields = Vec::new();
        for (name, _) in names {
            let value = record.field(name).map_or(Ok(Data::Unset), |value| self.data(value))?;
            fields.push((name.to_string().into(), value));
        }
        let data = Data::Record(
            record.classes.last().map_or(String::new(), |class| class.to_string()).into(),
            fields,
        );
        let guards = self.r.guards(d, record)?;
        Ok(match self.r.guard(d, guards)? {
            Some(guard) => Data::Choice(guard, Box::new([data, Data::Unset].map(Into::into))),
            None => data,
        })
    }

    fn set(&mut self, id: RecordId) -> Fallible<SetId> {
        if let Some(Export::Set(set)) = self.r.id(id) {
            return Ok(set);
        }
        let (d, record) = (self.d, &self.d[id]);
        let mut chosen = self.union(record, "members")?;
        let (except, within) = (self.union(record, "except")?, self.union(record, "within")?);
        let is_limited = !d.list(record, "within")?.is_empty();
        (0..chosen.len()).for_each(|at| chosen[at] &= !except[at] && (within[at] || !is_limited));
        let sets = &mut self.r.tables.sets;
        d.check_size(sets.len() + 1, u16::MAX.into(), "sets of instructions", record.span)?;
        sets.push((0..).map(Opcode).zip(chosen).filter(|it| it.1).map(|it| it.0).collect());
        let set = SetId(sets.len() as u16 - 1);
        self.r.ids.insert(id, Export::Set(set));
        Ok(set)
    }

    /// For each opcode, whether anything in the list `field` names it.
    fn union(&mut self, record: &Record, field: &str) -> Fallible<Vec<bool>> {
        let mut chosen = vec![false; self.r.tables.opcodes.len()];
        self.choose(self.d.field(record, field)?, &mut chosen)?;
        Ok(chosen)
    }

    fn choose(&mut self, term: &Term, chosen: &mut [bool]) -> Fallible<()> {
        let d = self.d;
        if let Kind::List(all) = d.constant_named(term).unwrap_or(term).kind() {
            return self.nested(term, |this| all.iter().try_for_each(|it| this.choose(it, chosen)));
        } else if let Some(id) = d.as_record(term, "InstructionSet") {
            let set = self.nested(term, |this| this.set(id))?;
            self.r.tables[set].iter().for_each(|opcode| chosen[opcode.index()] = true);
            return Ok(());
        }
        let r = &*self.r;
        let by_record = |test: &dyn Fn(&Record) -> bool| -> Vec<bool> {
            r.instructions
                .iter()
                .map(|info| info.as_ref().is_some_and(|info| test(&d[info.record])))
                .collect()
        };
        let mut found = match term.kind() {
            Kind::Str(pattern) => {
                let is_match = wildmatch::WildMatch::new(pattern);
                let start = pattern.split(['*', '?']).next().unwrap_or("");
                r.tables
                    .opcodes
                    .iter()
                    .map(|it| it.name.starts_with(start) && is_match.matches(&it.name))
                    .collect()
            }
            Kind::Name(class) if d.classes.contains_key(class) => by_record(&|it| it.is_a(class)),
            _ if let Some(id) = d.as_record(term, "Having") => {
                let (field, item) =
                    (d.string(&d[id], "field")?, d[id].field("item").and_then(|it| d.as_text(it)));
                by_record(&|it| match it.field(&field).map(Term::kind) {
                    Some(Kind::List(all)) => all.iter().any(|it| item.is_none() || d.as_text(it) == item),
                    Some(kind) => !matches!(kind, Kind::Bool(false) | Kind::Unset),
                    None => false,
                })
            }
            _ => {
                let opcode = r.opcode(d, term)?;
                (0..=opcode.index()).map(|index| index == opcode.index()).collect()
            }
        };
        if !found.contains(&true) && d.broken.is_empty() {
            return d.error(term.span(), "this stands for no instruction");
        }
        // A second opcode of an instruction is in the same sets.
        found.resize(chosen.len(), false);
        let encodings = r.tables.encodings.get();
        for (index, chosen) in chosen.iter_mut().enumerate() {
            let long = encodings.abbreviation(Opcode(index as u16)).map(|it| it.long.index());
            *chosen |= found[index] || long.is_some_and(|long| found[long]);
        }
        Ok(())
    }
}
