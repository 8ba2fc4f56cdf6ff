//! Turns records into tables: everything but the rules.

use crate::ast::FieldType;
use crate::description::{Description, Record, RecordId};
use crate::diagnostics::{Diagnostic, Fallible};
use crate::instructions::InstructionInfo;
use crate::lowering::Lowering;
use crate::term::{Kind, Name, Term};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use tinsel_tables::*;

/// The tables so far, and how records relate to them.
#[derive(Default)]
pub struct Resolved {
    pub tables: Tables,
    /// The id of each record that has one. Flags are numbers.
    pub ids: FxHashMap<RecordId, Export>,
    pub strategies: FxHashMap<RecordId, RuleSetId>,
    /// What rules need to know of each opcode, or nothing if its record has a mistake.
    pub instructions: Vec<Option<std::rc::Rc<InstructionInfo>>>,
    /// An operand of each kind that has been met.
    pub operand_kinds: FxHashMap<RecordId, crate::instructions::Operand>,
    /// For each chip field: its kind, and a chip that lacks it.
    pub chip_fields: Vec<(ValueKind, Option<Name>)>,
    interned: RefCell<Interned>,
}

/// What lowering adds to the tables. It waits here for [`Resolved::publish`], so that other threads can read them.
#[derive(Default)]
struct Interned {
    ids: FxHashMap<Expr, ConditionId>,
    conditions: Vec<Expr>,
    strings: Vec<String>,
}

/// Fails only where nothing could follow but more reports of the same mistake.
pub fn resolve(d: &Description) -> Fallible<Resolved> {
    let mut r = Resolved::default();
    r.tables.files = d.sources.iter().map(|source| source.name.clone()).collect();
    r.tables.hooks = d.hooks.clone();
    r.number_records(d)?;
    r.tables.target.word_bits = 32;
    r.features_and_chips(d);
    for condition in &d.open_conditions {
        let _ = Lowering::new(d, &r).chip_conditions(condition);
    }
    r.registers(d);
    let _ = r.target(d);
    let _ = r.function_state(d);
    r.instructions(d);
    r.transfers(d);
    Ok(r)
}

/// The outcome of `read` for each record of `class`, or a stand-in where it has reported a mistake.
pub fn each<T>(
    d: &Description,
    class: &str,
    stand_in: impl Fn() -> T,
    mut read: impl FnMut(&Record) -> Fallible<T>,
) -> Vec<T> {
    d.records_of(class).map(|(_, record)| read(record).unwrap_or_else(|_| stand_in())).collect()
}

/// Reports records of `class` that go by one name outside the description.
pub fn check_unique<'a>(d: &Description, what: &str, names: impl IntoIterator<Item = (&'a Record, &'a str)>) {
    let mut seen = FxHashMap::default();
    for (record, name) in names.into_iter().filter(|(_, name)| !name.is_empty()) {
        if let Some(earlier) = seen.insert(name, record.span) {
            let error = Diagnostic::new(record.span, format!("two {what} are called `{name}`"));
            d.reporter.report(if earlier == record.span {
                error
            } else {
                error.related(earlier, "the other one")
            });
        }
    }
}

impl Resolved {
    pub fn id(&self, record: RecordId) -> Option<Export> {
        self.ids.get(&record).copied()
    }

    /// The id of the record of `class` that `term` is or names, if any.
    pub fn find(&self, d: &Description, term: &Term, class: &str) -> Option<Export> {
        self.id(d.as_record(term, class)?)
    }

    pub fn as_bank(&self, d: &Description, term: &Term) -> Option<BankId> {
        if let Export::Bank(id) = self.find(d, term, "Bank")? { Some(id) } else { None }
    }

    pub fn as_subreg(&self, d: &Description, term: &Term) -> Option<SubReg> {
        if let Export::SubReg(id) = self.find(d, term, "SubRegister")? { Some(id) } else { None }
    }

    /// A `Register`, or a numbered one by its name in MIR.
    pub fn as_register(&self, d: &Description, term: &Term) -> Option<PhysReg> {
        match (self.find(d, term, "Register"), term.kind()) {
            (Some(Export::Register(register)), _) => Some(register),
            (_, Kind::Name(name) | Kind::Str(name)) => self.tables.register_named(name),
            _ => None,
        }
    }

    /// `found`, or a report that `term` is no record of `class`.
    fn require<T>(d: &Description, term: &Term, class: &str, found: Option<T>) -> Fallible<T> {
        match found {
            Some(id) => Ok(id),
            None => d
                .record(term, class)
                .and_then(|_| d.error(term.span(), format!("this is more than a `{class}`"))),
        }
    }

    pub fn bank(&self, d: &Description, term: &Term) -> Fallible<BankId> {
        Self::require(d, term, "Bank", self.as_bank(d, term))
    }

    pub fn subreg(&self, d: &Description, term: &Term) -> Fallible<SubReg> {
        Self::require(d, term, "SubRegister", self.as_subreg(d, term))
    }

    pub fn register(&self, d: &Description, term: &Term) -> Fallible<PhysReg> {
        Self::require(d, term, "Register", self.as_register(d, term))
    }

    pub fn class(&self, d: &Description, term: &Term) -> Fallible<ClassId> {
        let id =
            if let Some(Export::Class(id)) = self.find(d, term, "RegisterClass") { Some(id) } else { None };
        Self::require(d, term, "RegisterClass", id)
    }

    pub fn opcode(&self, d: &Description, term: &Term) -> Fallible<Opcode> {
        let id =
            if let Some(Export::Opcode(id)) = self.find(d, term, "Instruction") { Some(id) } else { None };
        Self::require(d, term, "Instruction", id)
    }

    fn feature(&self, d: &Description, term: &Term) -> Fallible<FeatureId> {
        let id = if let Some(Export::Feature(id)) = self.find(d, term, "Feature") { Some(id) } else { None };
        Self::require(d, term, "Feature", id)
    }

    /// The one id of `condition`.
    pub fn intern(&self, d: &Description, condition: Expr) -> Fallible<ConditionId> {
        let Interned { ids, conditions, .. } = &mut *self.interned.borrow_mut();
        if let Some(&id) = ids.get(&condition) {
            return Ok(id);
        }
        let Ok(id) = ids.len().try_into().map(ConditionId) else {
            return d.error(Default::default(), "a description may have 65536 conditions on the chip");
        };
        conditions.push(condition.clone());
        ids.insert(condition, id);
        Ok(id)
    }

    /// The place of `text` in [`Tables::strings`].
    pub fn string(&self, text: &str) -> usize {
        let strings = &mut self.interned.borrow_mut().strings;
        strings.iter().position(|known| known == text).unwrap_or_else(|| {
            strings.push(text.into());
            strings.len() - 1
        })
    }

    /// Brings the conditions and strings of the tables up to date.
    pub fn publish(&mut self) {
        let interned = self.interned.get_mut();
        self.tables.conditions.append(&mut interned.conditions);
        self.tables.strings.clone_from(&interned.strings);
    }

    /// The conditions that must all hold for `record` to exist.
    pub fn guards(&self, d: &Description, record: &Record) -> Fallible<Vec<Expr>> {
        let mut all = Vec::new();
        for guard in &record.guards {
            all.extend(Lowering::new(d, self).chip_conditions(guard.get()?)?);
        }
        Ok(all)
    }

    /// `conditions` as one.
    pub fn guard(&self, d: &Description, conditions: Vec<Expr>) -> Fallible<Option<ConditionId>> {
        conditions.into_iter().reduce(crate::expression::and).map(|all| self.intern(d, all)).transpose()
    }

    fn number_records(&mut self, d: &Description) -> Fallible<()> {
        type Numbering = (&'static str, usize, fn(u16) -> Export);
        let kinds: [Numbering; 7] = [
            ("Feature", 1 << 16, |i| Export::Feature(FeatureId(i))),
            ("Bank", 255, |i| Export::Bank(BankId(i as u8))),
            ("RegisterClass", 4096, |i| Export::Class(ClassId(i))),
            ("Register", 1 << 16, |i| Export::Register(PhysReg::new(PhysKind::Named(i)))),
            ("SubRegister", 4096, |i| Export::SubReg(SubReg(i))),
            ("MemoryFlag", 8, |i| Export::Int(1 << i)),
            ("OperandFlag", 255, |i| Export::Int(i64::from(i) + 1)),
        ];
        let others = [("Instruction", 65535), ("Chip", 65535), ("RegisterFile", 255), ("Strategy", 250)];
        for (class, most) in kinds.iter().map(|&(class, most, _)| (class, most)).chain(others) {
            if let Some((_, record)) = d.records_of(class).nth(most) {
                return d
                    .error(record.span, format!("a description may have {most} records of class `{class}`"));
            }
        }
        for (class, _, id) in kinds {
            self.ids.extend(d.records_of(class).enumerate().map(|(i, (record, _))| (record, id(i as u16))));
        }
        let named = |name: &str| RuleSet { name: name.into(), matchers: Vec::new() };
        self.tables.rule_sets = RuleSetId::KEYWORDS.map(named).into();
        for (id, record) in d.records_of("Strategy") {
            self.strategies.insert(id, RuleSetId(self.tables.rule_sets.len() as u8));
            self.tables.rule_sets.push(named(&record.name));
        }
        self.tables.memory_flags = each(d, "MemoryFlag", String::new, |flag| d.string(flag, "name"));
        self.tables.operand_flags = each(d, "OperandFlag", String::new, |flag| d.string(flag, "name"));
        Ok(())
    }

    fn target(&mut self, d: &Description) -> Fallible<()> {
        let mut targets = d.records_of("Target").map(|(_, record)| record);
        let Some(target) = targets.next() else {
            let error = Diagnostic::new(None, "the description has no target");
            return if d.broken.is_empty() {
                d.report(error.help("add one, as in `def Toy : Target<[\"toy\"]>;`"))
            } else {
                Ok(())
            };
        };
        if let Some(second) = targets.next() {
            return d.report(
                Diagnostic::new(second.span, "a description has only one target")
                    .related(target.span, "the first"),
            );
        }
        let mask = target.field("execution_mask").filter(|mask| !mask.is_unset());
        self.tables.target = TargetInfo {
            name: target.name.to_string(),
            architectures: d.strings(target, "architectures")?,
            word_bits: d.number(target, "word_bits", 1..=Ty::MAX_BITS.into())? as u32,
            pointer_bits: d.target.pointer_bits.clone(),
            free_immediates: d.number(target, "least_free", i32::MIN.into()..=0)?
                ..d.number(target, "greatest_free", -1..=i32::MAX.into())? + 1,
            execution_mask: mask.map(|mask| self.register(d, mask)).transpose()?,
            data_layout: d.string(target, "data_layout")?,
            state: None,
        };
        Ok(())
    }

    fn features_and_chips(&mut self, d: &Description) {
        let listed = |record: &Record, field| {
            d.list(record, field)?.iter().map(|term| self.feature(d, term)).collect()
        };
        let direct: Vec<Vec<FeatureId>> = each(d, "Feature", Vec::new, |record| listed(record, "implies"));
        let mut needed: Vec<Vec<FeatureId>> = each(d, "Feature", Vec::new, |record| listed(record, "needs"));
        let own: Vec<Vec<FeatureId>> = each(d, "Chip", Vec::new, |record| listed(record, "features"));
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<_> = direct.iter().map(|_| graph.add_node(())).collect();
        for (&from, implied) in nodes.iter().zip(&direct) {
            graph.extend_with_edges(implied.iter().map(|to| (from, nodes[to.index()])));
        }
        let closure = |roots: &[FeatureId]| {
            let mut search = Dfs::empty(&graph);
            search.stack.extend(roots.iter().map(|root| NodeIndex::new(root.index())));
            let mut all: Vec<_> = search.iter(&graph).map(|node| FeatureId(node.index() as u16)).collect();
            all.sort();
            all
        };
        let groups = each(d, "Feature", String::new, |record| d.string(record, "group"));
        for (index, (_, record)) in d.records_of("Feature").enumerate() {
            let (implies, group) = (closure(&direct[index]), &groups[index]);
            if implies.contains(&FeatureId(index as u16)) {
                let _ = d.error::<()>(record.span, format!("the feature `{}` implies itself", record.name));
            }
            let rivals = (0..groups.len())
                .take_while(|_| !group.is_empty())
                .filter(|&i| i != index && groups[i] == *group);
            let (flag, excludes) =
                (d.string(record, "flag").unwrap_or_default(), rivals.map(|i| FeatureId(i as u16)).collect());
            let (name, needs) = (record.name.to_string(), std::mem::take(&mut needed[index]));
            self.tables.features.push(Feature {
                name: name.into(),
                flag: flag.into(),
                implies,
                excludes,
                needs,
            });
        }
        let flags = self.tables.features.iter().map(|feature| &*feature.flag);
        check_unique(d, "feature flags", d.records_of("Feature").map(|(_, record)| record).zip(flags));

        let chips: Vec<_> = d.records_of("Chip").map(|(_, record)| record).collect();
        for slot in chips.iter().flat_map(|chip| &chip.slots) {
            let kind = match *slot.ty {
                FieldType::Int => ValueKind::Int,
                FieldType::Bool => ValueKind::Bool,
                _ => continue,
            };
            if !self.tables.chip_fields.iter().any(|name| **name == *slot.name) {
                self.tables.chip_fields.push(slot.name.to_string());
                self.chip_fields.push((kind, None));
            }
        }
        for (chip, features) in chips.iter().zip(own) {
            let value = |(name, (_, lacking)): (&String, &mut (ValueKind, Option<Name>))| match chip
                .field(name)
                .map(Term::kind)
            {
                Some(Kind::Int(value)) => *value,
                Some(Kind::Bool(value)) => (*value).into(),
                None if chip.fields.by_text.contains_key(&**name) => 0,
                _ => {
                    lacking.get_or_insert_with(|| chip.name.clone());
                    0
                }
            };
            let fields: Vec<_> =
                self.tables.chip_fields.iter().zip(&mut self.chip_fields).map(value).collect();
            let (name, aliases) =
                (d.string(chip, "name").unwrap_or_default(), d.strings(chip, "aliases").unwrap_or_default());
            let default_for = d.strings(chip, "default_for").unwrap_or_default();
            self.tables.chips.push(Chip {
                name,
                aliases,
                default_for,
                features: closure(&features).into(),
                fields: fields.into(),
            });
        }
        let names = chips.iter().zip(&self.tables.chips);
        check_unique(
            d,
            "chips",
            names.flat_map(|(record, chip)| {
                chip.aliases.iter().chain([&chip.name]).map(|name| (*record, &**name))
            }),
        );
    }

    fn transfers(&mut self, d: &Description) {
        let read = |record: &Record| {
            Ok(Some(Transfer {
                from: self.bank(d, d.field(record, "from")?)?,
                to: self.bank(d, d.field(record, "to")?)?,
                opcode: self.opcode(d, d.field(record, "opcode")?)?,
                by_word: d.flag(record, "by_word")?,
            }))
        };
        self.tables.transfers = each(d, "Transfer", || None, read).into_iter().flatten().collect();
    }
}
