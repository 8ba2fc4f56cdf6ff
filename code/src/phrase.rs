//! Works out the phrases of a format as numbers.

use crate::{Codec, Operand};
use smallvec::SmallVec;
use tinsel_tables::encoding::{NameId, Phrase, PhraseId};
use tinsel_tables::{BinaryOp, PhysKind};

/// An operand that formats can name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Named {
    pub name: NameId,
    pub index: u8,
    /// The size of a register operand's type.
    pub width: u32,
}

/// What a phrase is about. Without `values` it is about any instance of an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a, 't> {
    pub codec: &'a Codec<'t>,
    pub number: u32,
    pub operands: &'a [Named],
    pub values: &'a [Operand],
}

impl Subject<'_, '_> {
    pub fn find(&self, name: NameId) -> Option<Named> {
        self.operands.iter().copied().find(|operand| operand.name == name)
    }

    fn value(&self, name: NameId) -> Option<Operand> {
        self.values.get(usize::from(self.find(name)?.index)).copied()
    }

    pub fn holds(&self, conditions: &[(PhraseId, bool)]) -> bool {
        conditions.iter().all(|&(condition, truth)| (self.number(condition) != 0) == truth)
    }

    pub fn chosen(&self, index: PhraseId, all: &[PhraseId]) -> PhraseId {
        all[(self.number(index) as usize).min(all.len() - 1)]
    }

    /// Whether `id` is true whatever the operands are. It may miss that.
    pub fn always_holds(&self, id: PhraseId) -> bool {
        match &self.codec.encodings[id] {
            Phrase::Binary(BinaryOp::Or, a, b) => self.always_holds(*a) || self.always_holds(*b),
            Phrase::Choice(index, all) if self.is_fixed(*index) => {
                self.always_holds(self.chosen(*index, all))
            }
            _ => self.is_fixed(id) && self.number(id) != 0,
        }
    }

    /// Whether `id` looks at no operand's value.
    fn is_fixed(&self, id: PhraseId) -> bool {
        match &self.codec.encodings[id] {
            Phrase::Operand(name)
            | Phrase::IsRegister(name)
            | Phrase::IsPerLane(name)
            | Phrase::IsHigh(name) => self.find(*name).is_none(),
            Phrase::Not(x) => self.is_fixed(*x),
            Phrase::Binary(_, a, b) => self.is_fixed(*a) && self.is_fixed(*b),
            Phrase::Pure(_, all) => all.iter().all(|&each| self.is_fixed(each)),
            Phrase::Choice(index, all) => self.is_fixed(*index) && self.is_fixed(self.chosen(*index, all)),
            _ => true,
        }
    }

    /// Adds to `read` the index of each operand whose value `id` may look at.
    pub fn list_reads(&self, id: PhraseId, read: &mut SmallVec<[u8; 8]>) {
        match &self.codec.encodings[id] {
            Phrase::Operand(name)
            | Phrase::IsRegister(name)
            | Phrase::IsPerLane(name)
            | Phrase::IsHigh(name) => {
                read.extend(self.find(*name).map(|it| it.index).filter(|it| !read.contains(it)))
            }
            Phrase::Not(x) => self.list_reads(*x, read),
            Phrase::Binary(_, a, b) => [*a, *b].into_iter().for_each(|each| self.list_reads(each, read)),
            Phrase::Pure(_, all) => all.iter().for_each(|&each| self.list_reads(each, read)),
            Phrase::Choice(index, all) if self.is_fixed(*index) => {
                self.list_reads(self.chosen(*index, all), read)
            }
            Phrase::Choice(index, all) => all.iter().chain([index]).for_each(|&it| self.list_reads(it, read)),
            _ => {}
        }
    }

    pub fn number(&self, id: PhraseId) -> i64 {
        let tables = self.codec.tables;
        match &self.codec.encodings[id] {
            Phrase::Int(value) => *value,
            Phrase::Operand(name) => match self.value(*name) {
                Some(Operand::Number(value)) => value,
                _ => 0,
            },
            Phrase::Has(name) => self.find(*name).is_some().into(),
            Phrase::Width(name) => self.find(*name).map_or(0, |operand| operand.width.into()),
            Phrase::IsRegister(name) => matches!(self.value(*name), Some(Operand::Register(_))).into(),
            Phrase::IsPerLane(name) => match self.value(*name) {
                Some(Operand::Register(register)) => {
                    tables.bank_of(register).is_some_and(|bank| tables[bank].is_per_lane()).into()
                }
                _ => 0,
            },
            Phrase::IsHigh(name) => match self.value(*name) {
                Some(Operand::Register(register)) => {
                    matches!(register.kind(), PhysKind::Half { high: true, .. }).into()
                }
                _ => 0,
            },
            Phrase::Number => self.number.into(),
            Phrase::Feature(feature) => self.codec.subtarget.has(*feature).into(),
            Phrase::Not(x) => (self.number(*x) == 0).into(),
            Phrase::Binary(op, a, b) => op.apply(self.number(*a), self.number(*b)),
            Phrase::Pure(function, all) => {
                function.apply(&all.iter().map(|&each| self.number(each)).collect::<SmallVec<[_; 4]>>())
            }
            Phrase::Choice(index, all) => self.number(self.chosen(*index, all)),
            // The rule compiler lets no text stand where a number is needed.
            Phrase::Text(_) | Phrase::Mnemonic | Phrase::Hex(_) | Phrase::Joined(..) => 0,
        }
    }
}
