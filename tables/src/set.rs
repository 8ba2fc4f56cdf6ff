//! The sets of instructions that a description hands to Rust passes.

use crate::{Opcode, Tables, table_id};
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;

table_id!(
    /// An [`InstructionSet`].
    SetId(u16) => sets: InstructionSet
);

/// Some opcodes, with a bit for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct InstructionSet(Cow<'static, [u8]>);

impl<'de: 'static> Deserialize<'de> for InstructionSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| InstructionSet(Cow::Borrowed(bytes)))
    }
}

impl InstructionSet {
    /// Whether `opcode` is a member.
    #[inline]
    pub fn contains(&self, opcode: Opcode) -> bool {
        self.0.get(opcode.index() / 8).is_some_and(|byte| byte >> (opcode.index() % 8) & 1 != 0)
    }

    /// A bit for each opcode up to the last member, from the lowest of the first byte.
    #[inline]
    pub fn bits(&self) -> &[u8] {
        &self.0
    }

    /// Whether it has a member in common with `other`.
    pub fn meets(&self, other: &InstructionSet) -> bool {
        self.0.iter().zip(&*other.0).any(|(own, other)| own & other != 0)
    }

    /// The members, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Opcode> {
        let near = self
            .0
            .iter()
            .zip(0..)
            .filter(|it| *it.0 != 0)
            .flat_map(|(_, index): (_, usize)| 8 * index..8 * index + 8);
        near.map(|index| Opcode(index as u16)).filter(|&opcode| self.contains(opcode))
    }
}

impl std::ops::BitOrAssign<&InstructionSet> for InstructionSet {
    fn bitor_assign(&mut self, other: &InstructionSet) {
        let bytes = self.0.to_mut();
        bytes.resize(bytes.len().max(other.0.len()), 0);
        bytes.iter_mut().zip(&*other.0).for_each(|(own, other)| *own |= other);
    }
}

impl FromIterator<Opcode> for InstructionSet {
    fn from_iter<I: IntoIterator<Item = Opcode>>(members: I) -> Self {
        let mut bytes = Vec::new();
        for opcode in members {
            bytes.resize(bytes.len().max(opcode.index() / 8 + 1), 0);
            bytes[opcode.index() / 8] |= 1 << (opcode.index() % 8);
        }
        InstructionSet(bytes.into())
    }
}

impl Tables {
    /// Whether `opcode` is in `set`.
    #[inline]
    pub fn is_in(&self, set: SetId, opcode: Opcode) -> bool {
        self[set].contains(opcode)
    }
}
