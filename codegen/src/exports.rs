//! What a description exports to Rust: ids, numbers that depend on the chip, sets of instructions, and data.

use crate::description::{Description, Record, RecordId};
use crate::diagnostics::{Diagnostic, Fallible, Reported};
use crate::expression::depends_on_chip_alone;
use crate::lowering::Lowering;
use crate::resolve::Resolved;
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use tinsel_tables::*;

/// How deep lists, records and sets may stand within each other. It also ends a record that holds itself.
const MAX_DEPTH: usize = 32;

/// It must follow the encodings, which add opcodes.
pub fn compile(d: &Description, r: &mut Resolved) {
    let mut by_name: Vec<_> = (0..r.tables.opcodes.len() as u16).map(Opcode).collect();
    by_name.sort_unstable_by_key(|&opcode| &*r.tables[opcode].name);
    let mut exporter = Exporter { d, r, depth: 0, by_name, matching: FxHashMap::default() };
    for (id, _) in d.records_of("InstructionSet").filter(|(_, record)| !record.name.is_empty()) {
        let _ = exporter.set(id);
    }
    for (name, term) in &d.exports {
        if exporter.r.tables.export(name).is_none()
            && let Ok(export) = exporter.export(name, term)
        {
            exporter.r.tables.exports.push((name.to_string().into(), export));
        }
    }
}

struct Exporter<'a> {
    d: &'a Description,
    r: &'a mut Resolved,
    depth: usize,
    /// Every opcode, in the order of their names.
    by_name: Vec<Opcode>,
    /// The opcodes that each pattern so far has matched.
    matching: FxHashMap<Name, InstructionSet>,
}

impl Exporter<'_> {
    fn export(&mut self, name: &Name, term: &Term) -> Fallible<Export> {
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
                Kind::Str(text) => Data::Text(text.to_string()),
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
            false => Data::Choice(self.chip_value(condition)?, Box::new(both)),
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
        let mut names: Vec<_> = record.fields.by_text.iter().collect();
        names.sort_by_key(|&(_, slot)| slot);
        let mut fields = Vec::new();
        for (name, _) in names {
            let value = record.field(name).map_or(Ok(Data::Unset), |value| self.data(value))?;
            fields.push((name.to_string(), value));
        }
        let data =
            Data::Record(record.classes.last().map_or(String::new(), |class| class.to_string()), fields);
        let guards = self.r.guards(d, record)?;
        Ok(match self.r.guard(d, guards)? {
            Some(guard) => Data::Choice(guard, Box::new([data, Data::Unset])),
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
        if is_limited || except != InstructionSet::default() {
            chosen = chosen
                .iter()
                .filter(|&it| !except.contains(it) && (within.contains(it) || !is_limited))
                .collect();
        }
        let sets = &mut self.r.tables.sets;
        d.check_size(sets.len() + 1, u16::MAX.into(), "sets of instructions", record.span)?;
        sets.push(chosen);
        let set = SetId(sets.len() as u16 - 1);
        self.r.ids.insert(id, Export::Set(set));
        Ok(set)
    }

    /// The opcodes that anything in the list `field` names.
    fn union(&mut self, record: &Record, field: &str) -> Fallible<InstructionSet> {
        let (mut in_sets, mut others) = Default::default();
        self.choose(self.d.field(record, field)?, &mut in_sets, &mut others)?;
        if others != InstructionSet::default() {
            // A second opcode of an instruction is in the same sets.
            let encodings = self.r.tables.encodings.get();
            let short =
                (encodings.operands_of.len() as u16..).map(Opcode).zip(encodings.abbreviations.iter());
            in_sets |= &short.filter(|(_, it)| others.contains(it.long)).map(|(opcode, _)| opcode).collect();
            in_sets |= &others;
        }
        Ok(in_sets)
    }

    /// Adds what `term` names: to `in_sets` if it does so through a set, and else to `others`.
    fn choose(
        &mut self,
        term: &Term,
        in_sets: &mut InstructionSet,
        others: &mut InstructionSet,
    ) -> Fallible<()> {
        let d = self.d;
        if let Kind::List(all) = d.constant_named(term).unwrap_or(term).kind() {
            return self.nested(term, |this| all.iter().try_for_each(|it| this.choose(it, in_sets, others)));
        } else if let Some(id) = d.as_record(term, "InstructionSet") {
            let set = self.nested(term, |this| this.set(id))?;
            *in_sets |= &self.r.tables[set];
            return Ok(());
        }
        let r = &*self.r;
        let found: InstructionSet = match term.kind() {
            Kind::Str(pattern) => {
                let find = || matching(&r.tables, &self.by_name, pattern);
                self.matching.entry(pattern.clone()).or_insert_with(find).clone()
            }
            Kind::Name(class) if d.classes.contains_key(class) => {
                let opcode =
                    |(id, _)| if let Export::Opcode(opcode) = r.id(id)? { Some(opcode) } else { None };
                d.records_of(class).filter_map(opcode).collect()
            }
            _ if let Some(id) = d.as_record(term, "Having") => {
                let (field, item) =
                    (d.string(&d[id], "field")?, d[id].field("item").and_then(|it| d.as_text(it)));
                let has = |record: &Record| match record.field(&field).map(Term::kind) {
                    Some(Kind::List(all)) => all.iter().any(|it| item.is_none() || d.as_text(it) == item),
                    Some(kind) => !matches!(kind, Kind::Bool(false) | Kind::Unset),
                    None => false,
                };
                r.instructions.iter().flatten().filter(|it| has(&d[it.record])).map(|it| it.opcode).collect()
            }
            _ => [r.opcode(d, term)?].into_iter().collect(),
        };
        if found == InstructionSet::default() && d.broken.is_empty() {
            return d.error(term.span(), "this stands for no instruction");
        }
        *others |= &found;
        Ok(())
    }
}

/// Those of the opcodes, which are in the order of their names, whose names match `pattern`.
fn matching(tables: &Tables, by_name: &[Opcode], pattern: &str) -> InstructionSet {
    let (whole, name) = (wildmatch::WildMatch::new(pattern), |it: &Opcode| &*tables[*it].name);
    let parts: Vec<_> = pattern.split(['*', '?']).collect();
    let (start, end) = (parts[0], parts[parts.len() - 1]);
    let from = &by_name[by_name.partition_point(|it| name(it) < start)..];
    let near = &from[..from.partition_point(|it| name(it).starts_with(start))];
    if pattern.strip_suffix('*') == Some(start) {
        return near.iter().copied().collect();
    }
    let inner = parts[1..].iter().max_by_key(|part| part.len()).unwrap_or(&"");
    let is_match = |name: &str| name.ends_with(end) && name.contains(inner) && whole.matches(name);
    near.iter().copied().filter(|it| is_match(name(it))).collect()
}
