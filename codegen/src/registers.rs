//! Resolves registers, classes and banks.

use crate::description::{Description, Record, RecordId};
use crate::diagnostics::Fallible;
use crate::expression::not;
use crate::lowering::Lowering;
use crate::resolve::{Resolved, check_unique, each};
use crate::term::{Kind, Term};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use tinsel_tables::*;

const SIZES: std::ops::RangeInclusive<i64> = 1..=Ty::MAX_BITS as i64;

fn size(d: &Description, record: &Record) -> u32 {
    d.number(record, "bits", SIZES).unwrap_or(1) as u32
}

fn file_of(members: Members) -> Option<u8> {
    match members {
        Members::Runs { file, .. } => Some(file),
        Members::One(register) => match register.kind() {
            PhysKind::Run { file, .. } | PhysKind::Half { file, .. } => Some(file),
            _ => None,
        },
    }
}

fn registers_of(class: &Class) -> FxHashSet<PhysReg> {
    let mut all = FxHashSet::default();
    for members in &class.members {
        match *members {
            Members::One(register) => all.extend([register]),
            Members::Runs { file, count, align, limit } => {
                let starts =
                    (0..limit).step_by(align.into()).filter(|first| first + u16::from(count) <= limit);
                all.extend(starts.map(|first| PhysReg::new(PhysKind::Run { file, first, count })));
            }
        }
    }
    all
}

impl Resolved {
    pub fn registers(&mut self, d: &Description) {
        let records = |class| d.records_of(class).map(|(_, record)| record);
        let name = |record, field| d.string(record, field).unwrap_or_default();
        for record in records("RegisterFile") {
            let count = d.number(record, "count", 1..=1024).unwrap_or(1024) as u16;
            self.tables.register_files.push(RegisterFile {
                prefix: name(record, "prefix"),
                count,
                bits: size(d, record),
            });
        }
        for record in records("Register") {
            let (bits, reserved) = (size(d, record), d.flag(record, "reserved").unwrap_or_default());
            self.tables.registers.push(NamedRegister {
                name: name(record, "name"),
                bits,
                parts: Vec::new(),
                reserved,
            });
        }
        let parts = each(d, "Register", Vec::new, |record| {
            let part = |term: &Term| match self.register(d, term)? {
                part if self.tables.register_bits(part) < size(d, record) => Ok(part),
                _ => d.error(term.span(), "a part must be smaller than its register"),
            };
            d.list(record, "parts")?.iter().map(part).collect()
        });
        self.tables.registers.iter_mut().zip(parts).for_each(|(register, parts)| register.parts = parts);
        for record in records("SubRegister") {
            let offset = d.number(record, "offset", 0..=*SIZES.end()).unwrap_or(0) as u32;
            self.tables.subregs.push(SubRegInfo {
                name: record.name.to_string().into(),
                offset,
                bits: size(d, record),
            });
        }
        for (id, record) in d.records_of("RegisterClass") {
            let mut members = Vec::new();
            let _ = self.members(d, record, &mut FxHashSet::from_iter([id]), &mut members);
            let _ = self.guards(d, record);
            let name = record.name.to_string();
            self.tables.classes.push(Class {
                name,
                bits: size(d, record),
                bank: None,
                members,
                subclasses: Vec::new(),
            });
        }
        for record in records("Bank") {
            let mut classes = Vec::new();
            for entry in d.list(record, "classes").unwrap_or_default() {
                let _ = self.bank_entry(d, entry, Vec::new(), &mut classes);
            }
            self.tables.banks.push(Bank {
                name: name(record, "name"),
                uniform: d.flag(record, "uniform").unwrap_or_default(),
                lane_mask: d.flag(record, "lane_mask").unwrap_or_default(),
                booleans: d.optional_type(record, "booleans").unwrap_or_default(),
                classes,
            });
        }
        check_unique(d, "registers", records("Register").zip(self.tables.registers.iter().map(|r| &*r.name)));
        check_unique(d, "banks", records("Bank").zip(self.tables.banks.iter().map(|bank| &*bank.name)));
        self.relate_classes();
    }

    /// Adds the members of `class`, and of each class that it lists and that is not yet `seen`.
    fn members(
        &self,
        d: &Description,
        class: &Record,
        seen: &mut FxHashSet<RecordId>,
        all: &mut Vec<Members>,
    ) -> Fallible<()> {
        for term in d.list(class, "members")? {
            let members = if let Some(inner) = d.as_record(term, "RegisterClass") {
                if seen.insert(inner) {
                    self.members(d, &d[inner], seen, all)?;
                }
                continue;
            } else if let Some(runs) = d.as_record(term, "Runs") {
                self.runs(d, &d[runs])?
            } else {
                Members::One(self.register(d, term)?)
            };
            if !all.contains(&members) {
                all.push(members);
            }
        }
        Ok(())
    }

    fn runs(&self, d: &Description, runs: &Record) -> Fallible<Members> {
        let record = d.record(d.field(runs, "file")?, "RegisterFile")?;
        let file = d.records_of("RegisterFile").take_while(|(id, _)| *id != record).count();
        let length = i64::from(self.tables.register_files[file].count);
        let limit = if runs.field("limit").is_none_or(Term::is_unset) {
            length
        } else {
            d.number(runs, "limit", 1..=length)?
        };
        let (count, align) = (d.number(runs, "count", 1..=limit.min(63))?, d.number(runs, "align", 1..=255)?);
        Ok(Members::Runs { file: file as u8, count: count as u8, align: align as u8, limit: limit as u16 })
    }

    /// Adds a class to a bank, or those of both branches of an `if` on the chip.
    fn bank_entry(
        &mut self,
        d: &Description,
        entry: &Term,
        mut conditions: Vec<Expr>,
        classes: &mut Vec<(ClassId, Option<ConditionId>)>,
    ) -> Fallible<()> {
        match entry.kind() {
            Kind::Block(statements, None) if statements.is_empty() => {}
            Kind::If(condition, then, otherwise) => {
                let all = Lowering::new(d, self).chip_conditions(condition)?;
                let holds = all.into_iter().fold(Expr::Literal(1), crate::expression::and);
                for (branch, condition) in [(then, holds.clone()), (otherwise, not(holds))] {
                    d.check_size(classes.len(), 4096, "classes in a bank", entry.span())?;
                    self.bank_entry(d, branch, [&conditions[..], &[condition]].concat(), classes)?;
                }
            }
            _ => {
                let class = self.class(d, entry)?;
                conditions.extend(self.guards(d, &d[d.record(entry, "RegisterClass")?])?);
                classes.push((class, self.guard(d, conditions)?));
            }
        }
        Ok(())
    }

    /// Finds the bank and the subclasses of each class.
    fn relate_classes(&mut self) {
        let tables = &self.tables;
        let claimant = |members: &Members| {
            let shares = |other: &Members| {
                other == members || file_of(*other).is_some_and(|file| file_of(*members) == Some(file))
            };
            let lists =
                |bank: &Bank| bank.classes.iter().any(|&(class, _)| tables[class].members.iter().any(shares));
            tables.banks.iter().position(|bank| !bank.lane_mask && lists(bank))
        };
        let sets: Vec<_> = tables.classes.iter().map(registers_of).collect();
        let relate = |(own, class): (usize, &Class)| {
            let mut banks = class.members.iter().filter_map(claimant);
            let bank = banks.next().filter(|&first| banks.all(|other| other == first));
            let is_within = |&other: &usize| {
                other == own
                    || tables.classes[other].bits == class.bits
                        && !sets[other].is_empty()
                        && sets[other].is_subset(&sets[own])
            };
            let mut within: Vec<_> = (0..sets.len()).filter(is_within).collect();
            within.sort_by_key(|&other| (other != own, Reverse(sets[other].len())));
            (
                bank.map(|bank| BankId(bank as u8)),
                within.into_iter().map(|other| ClassId(other as u16)).collect(),
            )
        };
        let relations: Vec<_> = tables.classes.iter().enumerate().map(relate).collect();
        for (class, relation) in self.tables.classes.iter_mut().zip(relations) {
            (class.bank, class.subclasses) = relation;
        }
    }
}
