//! Works out the phrases of a format as numbers.

use crate::{Codec, Operand};
use smallvec::SmallVec;
use std::cell::RefCell;
use tinsel_tables::encoding::{NameId, Phrase, PhraseId};
use tinsel_tables::{PhysKind, Tables};

/// An operand that formats can name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Named {
    pub name: NameId,
    pub index: u8,
    /// The size of a register operand's type.
    pub width: u32,
}

/// What a phrase can see of an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aspect {
    Number,
    IsRegister,
    IsPerLane,
    IsHigh,
}

/// What a phrase has seen of the operand at `index`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sighting {
    pub index: u8,
    pub aspect: Aspect,
    pub value: i64,
}

impl Aspect {
    #[inline]
    pub fn of(self, tables: &Tables, operand: Option<&Operand>) -> i64 {
        match (self, operand) {
            (Aspect::Number, Some(&Operand::Number(value))) => value,
            (Aspect::IsRegister, Some(Operand::Register(_))) => 1,
            (Aspect::IsPerLane, Some(&Operand::Register(register))) => {
                tables.bank_of(register).is_some_and(|bank| tables[bank].is_per_lane()).into()
            }
            (Aspect::IsHigh, Some(Operand::Register(register))) => {
                matches!(register.kind(), PhysKind::Half { high: true, .. }).into()
            }
            _ => 0,
        }
    }
}

/// What a phrase is about. Without `values` it is about any instance of an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a, 't> {
    pub codec: &'a Codec<'t>,
    pub number: u32,
    pub operands: &'a [Named],
    pub values: &'a [Operand],
    /// Where to list what is seen of them.
    pub seen: Option<&'a RefCell<Vec<Sighting>>>,
}

impl Subject<'_, '_> {
    pub fn find(&self, name: NameId) -> Option<Named> {
        self.operands.iter().copied().find(|operand| operand.name == name)
    }

    fn see(&self, name: NameId, aspect: Aspect) -> i64 {
        let Some(Named { index, .. }) = self.find(name) else { return 0 };
        let value = aspect.of(self.codec.tables, self.values.get(usize::from(index)));
        let sighting = Sighting { index, aspect, value };
        if let Some(mut seen) = self.seen.map(RefCell::borrow_mut).filter(|seen| !seen.contains(&sighting)) {
            seen.push(sighting);
        }
        value
    }

    pub fn holds(&self, conditions: &[(PhraseId, bool)]) -> bool {
        conditions.iter().all(|&(condition, truth)| (self.number(condition) != 0) == truth)
    }

    pub fn chosen(&self, index: PhraseId, all: &[PhraseId]) -> PhraseId {
        all[(self.number(index) as usize).min(all.len() - 1)]
    }

    pub fn number(&self, id: PhraseId) -> i64 {
        match &self.codec.encodings[id] {
            Phrase::Int(value) => *value,
            Phrase::Operand(name) => self.see(*name, Aspect::Number),
            Phrase::Has(name) => self.find(*name).is_some().into(),
            Phrase::Width(name) => self.find(*name).map_or(0, |operand| operand.width.into()),
            Phrase::IsRegister(name) => self.see(*name, Aspect::IsRegister),
            Phrase::IsPerLane(name) => self.see(*name, Aspect::IsPerLane),
            Phrase::IsHigh(name) => self.see(*name, Aspect::IsHigh),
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
