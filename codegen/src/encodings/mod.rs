//! Turns formats, codings and lists of opcodes into the tables' encodings.

mod abbreviations;
mod check;
mod phrases;

pub use check::{Misfits, check, report};

use crate::description::{Description, Record, RecordId};
use crate::diagnostics::{Fallible, Reported, Span};
use crate::resolve::Resolved;
use crate::term::{Kind, Term};
use phrases::{Phrases, Use};
use rustc_hash::FxHashMap;
use tinsel_tables::OpcodeKind;
use tinsel_tables::encoding::*;

/// Where each row of each column was written.
pub type Places = Vec<Vec<Span>>;

/// The classes whose records are numbered in order, and how many each may have.
const NUMBERED: [&str; 4] = ["Format", "Coding", "Constants", "Numbering"];
const MAX_RECORDS: usize = 4096;
const MAX_EXTRAS: usize = 64;

/// Fills in the encodings of `resolved`, whose instructions must be there.
pub fn compile(d: &Description, resolved: &mut Resolved) -> Places {
    let mut compiler = Compiler { d, r: resolved, phrases: Phrases::default(), ids: FxHashMap::default() };
    let (encodings, places) = compiler.all().unwrap_or_default();
    resolved.tables.encodings = encodings.into();
    places
}

struct Compiler<'a> {
    d: &'a Description,
    r: &'a mut Resolved,
    phrases: Phrases,
    ids: FxHashMap<RecordId, u16>,
}

impl<'a> Compiler<'a> {
    fn all(&mut self) -> Fallible<(Encodings, Places)> {
        let d = self.d;
        for class in NUMBERED {
            for (index, (id, record)) in d.records_of(class).enumerate() {
                d.check_size(index + 1, MAX_RECORDS, &format!("records of class `{class}`"), record.span)?;
                self.ids.insert(id, index as u16);
            }
        }
        let formats = self.each("Format", Self::format);
        let codings = self.each("Coding", |own, record| own.guarded(d.field(record, "codes")?, Self::code));
        let constants = self.each("Constants", Self::constants);
        let numberings = self.each("Numbering", |own, record| {
            Ok(Numbering { guard: own.guard(record)?, respelled: own.respelled(record)?.into() })
        });
        let (columns, places) = self.each("Opcodes", Self::columns)?.into_iter().flatten().unzip();
        let (operands_of, operand_lists) = self.operand_lists()?;
        let abbreviations = abbreviations::add(d, self.r)?;
        let (phrases, names) = std::mem::take(&mut self.phrases).finish();
        let (mut formats, codings, constants, numberings) = (formats?, codings?, constants?, numberings?);
        for partner in formats.iter().flat_map(|format| format.partners.clone()).collect::<Vec<_>>() {
            formats[usize::from(partner.0)].is_partner = true;
        }
        Ok((
            Encodings {
                formats,
                codings: codings.into_iter().map(Into::into).collect(),
                constants,
                numberings,
                columns,
                phrases: phrases.into(),
                names,
                abbreviations: abbreviations.into(),
                operands_of,
                operand_lists: operand_lists.into_iter().map(Into::into).collect(),
            },
            places,
        ))
    }

    /// It goes on past a mistake, to report the others too.
    fn each<T>(
        &mut self,
        class: &'a str,
        read: impl Fn(&mut Self, &'a Record) -> Fallible<T>,
    ) -> Fallible<Vec<T>> {
        self.d
            .records_of(class)
            .map(|(_, record)| read(self, record))
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    }

    fn id(&self, term: &Term, class: &str) -> Fallible<u16> {
        Ok(self.ids[&self.d.record(term, class)?])
    }

    fn formats(&self, record: &Record, field: &str) -> Fallible<Vec<FormatId>> {
        self.d.list(record, field)?.iter().map(|term| self.id(term, "Format").map(FormatId)).collect()
    }

    fn optional_id(&self, record: &Record, field: &str, class: &str) -> Fallible<Option<u16>> {
        record.field(field).filter(|term| !term.is_unset()).map(|term| self.id(term, class)).transpose()
    }

    fn guard(&mut self, record: &Record) -> Fallible<Option<tinsel_tables::ConditionId>> {
        let guards = self.r.guards(self.d, record)?;
        self.r.guard(self.d, guards)
    }

    fn phrase(&mut self, term: &Term, used: Use) -> Fallible<PhraseId> {
        self.phrases.lower(self.d, self.r, term, used)
    }

    /// The records in `term`, through lists and `if`s.
    fn guarded<T: Clone>(
        &mut self,
        term: &Term,
        read: fn(&mut Self, &Term) -> Fallible<T>,
    ) -> Fallible<Vec<Guarded<T>>> {
        let (mut all, mut waiting) = (Vec::new(), vec![(term, Vec::new())]);
        let mut is_whole = true;
        while let Some((term, conditions)) = waiting.pop() {
            self.d.check_size(
                all.len() + waiting.len(),
                MAX_RECORDS,
                "fields or codes in a list",
                term.span(),
            )?;
            match term.kind() {
                Kind::List(each) => waiting.extend(each.iter().rev().map(|term| (term, conditions.clone()))),
                Kind::If(condition, then, otherwise) => {
                    let condition = self.phrase(condition, Use::Layout)?;
                    let with = |truth| conditions.iter().copied().chain([(condition, truth)]).collect();
                    waiting.extend([(otherwise, with(false)), (then, with(true))]);
                }
                Kind::Block(statements, None) if statements.is_empty() => {}
                _ => match read(self, term) {
                    Ok(item) => all.push(Guarded { conditions, item }),
                    Err(Reported) => is_whole = false,
                },
            }
        }
        if is_whole { Ok(all) } else { Err(Reported) }
    }

    fn format(&mut self, record: &Record) -> Fallible<Format> {
        let d = self.d;
        let bytes = d.number(record, "bytes", 1..=i64::from(MAX_BITS / 8))? as u8;
        let fields = self.guarded(d.field(record, "fields")?, Self::field)?;
        let is_past =
            |field: &Field| field.at + field.bits > 8 * bytes && !matches!(field.content, Content::Literal);
        if let Some(Guarded { item, .. }) = fields.iter().find(|field| is_past(&field.item)) {
            let (first, end) = (item.at, item.at + item.bits);
            return d.error(
                record.span,
                format!("a format of {} has no bits {first}..{end}", crate::count(bytes.into(), "byte")),
            );
        }
        let extras = d.list(record, "extras")?;
        d.check_size(extras.len(), MAX_EXTRAS, "extras", record.span)?;
        let mut extra = |term: &Term| {
            let Kind::Qualified(kind, name) = term.kind() else {
                return d.expected("an operand, as in `Kind:$name`", term);
            };
            let kind = &d[d.record(kind, "Immediate")?];
            let bound = |field| d.int(d.field(kind, field)?);
            Ok((self.phrases.name(d, name)?, bound("min")?, bound("max")?))
        };
        Ok(Format {
            extras: extras.iter().map(&mut extra).collect::<Fallible<_>>()?,
            name: record.name.to_string().into(),
            holds: d.string(record, "holds")?.into(),
            guard: self.guard(record)?,
            bytes,
            fields: fields.into(),
            suits: self.phrase(d.field(record, "suits")?, Use::Layout)?,
            requires: self.phrase(d.field(record, "requires")?, Use::Number)?,
            syntax: self.phrase(d.field(record, "syntax")?, Use::Text)?,
            partners: self.formats(record, "partners")?,
            is_partner: false,
        })
    }

    fn field(&mut self, term: &Term) -> Fallible<Field> {
        let d = self.d;
        let record = &d[d.record(term, "Field")?];
        let bits = d.number(record, "bits", 0..=32)?;
        let at = d.number(record, "at", 0..=i64::from(MAX_BITS) - bits.max(1))? as u8;
        let value = || Ok(d.number(record, "value", 0..=(1 << bits) - 1)? as u64);
        let content = if record.is_a("Bits") {
            Content::Operand {
                name: self.phrases.name(d, d.field(record, "operand")?)?,
                from: d.number(record, "from", 0..=31)? as u8,
                coding: self.optional_id(record, "coding", "Coding")?.map(CodingId),
                signed: d.flag(record, "signed")? && bits > 0,
                inverted: d.flag(record, "inverted")?,
            }
        } else if record.is_a("Fixed") {
            Content::Fixed(value()?)
        } else if record.is_a("Filler") {
            Content::Filler(value()?)
        } else if record.is_a("Number") {
            Content::Number { first: d.number(record, "least", 0..=u32::MAX.into())? as u32 }
        } else if record.is_a("Literal") && at.is_multiple_of(8) {
            Content::Literal
        } else {
            return d.error(
                term.span(),
                "a field is `Fixed`, `Filler`, `Number`, `Bits`, `Coded`, or a `Literal` at a whole byte",
            );
        };
        Ok(Field { at, bits: bits as u8, content })
    }

    fn code(&mut self, term: &Term) -> Fallible<Code> {
        let d = self.d;
        let record = &d[d.record(term, "Code")?];
        let meaning = if record.is_a("Numbered") {
            let file = d.record(d.field(record, "file")?, "RegisterFile")?;
            CodeMeaning::Numbered {
                file: d.records_of("RegisterFile").take_while(|&(id, _)| id != file).count() as u8,
                count: d.number(record, "count", 1..=1024)? as u16,
                half: record.is_a("Halves").then(|| d.flag(record, "high")).transpose()?,
                prefix: d.string(record, "prefix")?,
            }
        } else if record.is_a("Named") {
            CodeMeaning::Named {
                register: self.r.register(d, d.field(record, "register")?)?,
                text: d.string(record, "text")?,
            }
        } else if record.is_a("Integers") {
            let from = d.number(record, "from", i32::MIN.into()..=i32::MAX.into())?;
            CodeMeaning::Integers { from, to: d.number(record, "to", from - 1024..=from + 1024)? }
        } else if record.is_a("Floats") {
            CodeMeaning::Floats { count: d.number(record, "count", 1..=1024)? as u16 }
        } else if record.is_a("FromLiteral") {
            CodeMeaning::Literal
        } else {
            return d.error(term.span(), "a code must derive from one of the kinds in the prelude");
        };
        Ok(Code { first: d.number(record, "first", 0..=0xffff)? as u32, meaning })
    }

    fn pairs<T>(
        &self,
        record: &Record,
        field: &str,
        what: &str,
        read: impl Fn(&Term) -> Fallible<T>,
    ) -> Fallible<Vec<(T, String)>> {
        let pair = |term: &Term| match term.kind() {
            Kind::List(both) if both.len() == 2 => Ok((read(&both[0])?, self.d.text(&both[1])?.to_string())),
            _ => self.d.expected(what, term),
        };
        self.d.list(record, field)?.iter().map(pair).collect()
    }

    fn respelled(&self, record: &Record) -> Fallible<Vec<(String, String)>> {
        self.pairs(record, "respelled", "a pair of strings", |term| Ok(self.d.text(term)?.to_string()))
    }

    fn constants(&mut self, record: &Record) -> Fallible<Constants> {
        Ok(Constants {
            floats: self
                .pairs(record, "floats", "the bits of a float and its text", |term| self.d.int(term))?,
            literal_shift: self.d.number(record, "literal_shift", 0..=32)? as u8,
            signed: self.d.flag(record, "signed")?,
            repeats: self.d.number(record, "repeats", 0..=64)? as u8,
        })
    }

    fn columns(&mut self, record: &Record) -> Fallible<Vec<(Column, Vec<Span>)>> {
        let d = self.d;

        let (formats, respelled) = (self.formats(record, "formats")?, self.respelled(record)?);
        let empty = |term| {
            let numbering = NumberingId(self.id(term, "Numbering")?);
            Ok((
                Column {
                    numbering,
                    formats: formats.clone(),
                    respelled: respelled.clone().into(),
                    rows: Default::default(),
                },
                Vec::new(),
            ))
        };
        let mut columns = d.list(record, "columns")?.iter().map(empty).collect::<Fallible<Vec<_>>>()?;
        let rows: Vec<_> = d.list(record, "rows")?.iter().map(|row| self.row(row, &mut columns)).collect();
        rows.into_iter().collect::<Fallible<()>>().map(|()| columns)
    }

    fn row(&self, row: &Term, columns: &mut [(Column, Vec<Span>)]) -> Fallible<()> {
        let d = self.d;
        let (instruction, cells) = match row.kind() {
            Kind::List(all) if all.len() == columns.len() + 1 => (&all[0], &all[1..]),
            _ => {
                return d
                    .expected(&format!("an instruction and {}", crate::count(columns.len(), "cell")), row);
            }
        };
        let opcode = self.r.opcode(d, instruction)?;
        for (cell, (column, places)) in cells.iter().zip(columns) {
            let (number, mnemonic) = match cell.kind() {
                Kind::List(both) if both.len() == 2 => (&both[0], Some(d.text(&both[1])?.to_string())),
                _ => (cell, None),
            };
            if matches!(number.kind(), Kind::Wildcard) {
                continue;
            }
            let Ok(number) = d.int(number)?.try_into() else {
                return d.expected("a number of 32 bits", number);
            };
            column.rows.push(Row { opcode, number, mnemonic: mnemonic.map(Into::into) });
            places.push(row.span());
        }
        Ok(())
    }

    #[allow(clippy::type_complexity)]
    fn operand_lists(&self) -> Fallible<(Vec<Option<u16>>, Vec<Vec<OperandTraits>>)> {
        let (d, mut known, mut lists) = (self.d, FxHashMap::default(), Vec::new());
        let traits = |operand: &crate::instructions::Operand| {
            let constants = operand.record.map(|kind| self.optional_id(&d[kind], "constants", "Constants"));
            let default = operand.default.as_ref().map(|default| d.int(default)).transpose()?;
            let known_bits = operand
                .record
                .and_then(|kind| d[kind].field("known_bits"))
                .map_or(Ok(-1), |bits| d.int(bits))?;
            let immediate = operand.record.map(|kind| &d[kind]).filter(|kind| kind.is_a("Immediate"));
            Ok(OperandTraits {
                is_hint: immediate.map_or(Ok(false), |kind| d.flag(kind, "encoded").map(|is| !is))?,
                default,
                unknown_bits: !known_bits,
                constants: constants.transpose()?.flatten().map(ConstantsId),
            })
        };
        let mut by_kind = FxHashMap::default();
        let mut traits = |operand: &crate::instructions::Operand| {
            *by_kind.entry(operand.record).or_insert_with(|| traits(operand))
        };
        let mut of = Vec::new();
        for info in &self.r.instructions {
            let info = info.as_ref().ok_or(Reported)?;
            of.push(if info.kind == OpcodeKind::Target && d.flag(&d[info.record], "encoded")? {
                let list = info.operands.iter().map(&mut traits).collect::<Fallible<Vec<_>>>()?;
                Some(*known.entry(list).or_insert_with_key(|list| {
                    lists.push(list.clone());
                    lists.len() as u16 - 1
                }))
            } else {
                None
            });
        }
        Ok((of, lists))
    }
}
