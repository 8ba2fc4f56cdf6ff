//! The list of opcodes as records of one size and one string of names, since each start of a program reads all of it.

use crate::{ConditionId, Divergence, InstFlags, OpcodeInfo, OpcodeKind, SignatureId, Text, Traits};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const KINDS: [OpcodeKind; 4] =
    [OpcodeKind::Pseudo, OpcodeKind::Generic, OpcodeKind::Intrinsic, OpcodeKind::Target];
const DIVERGENCES: [Divergence; 3] = [Divergence::Inherited, Divergence::Always, Divergence::Never];

/// The bits of each field of a record, from the lowest. An optional one is 0, or one more than its value.
const FIELDS: [u32; 8] = [16, 2, 2, 32, 32, 16, 17, 9];

pub fn serialize<S: Serializer>(all: &[OpcodeInfo], serializer: S) -> Result<S::Ok, S::Error> {
    let record = |it: &OpcodeInfo| {
        let values = [
            it.name.len() as u32,
            it.kind as u32,
            it.divergence as u32,
            it.traits.bits(),
            it.flags.bits(),
            it.signature.0.into(),
            it.guard.map_or(0, |guard| u32::from(guard.0) + 1),
            it.stem.map_or(0, |stem| u32::from(stem) + 1),
        ];
        let fields = values.into_iter().zip(FIELDS).rev();
        fields.fold(0, |record, (value, bits)| record << bits | u128::from(value)).to_le_bytes()
    };
    let names: String = all.iter().map(|it| it.name.as_str()).collect();
    (names, all.iter().flat_map(record).collect::<Vec<u8>>()).serialize(serializer)
}

pub fn deserialize<'de: 'static, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<OpcodeInfo>, D::Error> {
    let (mut names, records) = <(&str, &[u8])>::deserialize(deserializer)?;
    let records = records.as_chunks().0;
    let mut all = Vec::with_capacity(records.len());
    for &record in records {
        let mut rest = u128::from_le_bytes(record);
        let [length, kind, divergence, traits, flags, signature, guard, stem] = FIELDS.map(|bits| {
            let value = rest as u32 & u32::MAX >> (32 - bits);
            rest >>= bits;
            value
        });
        let found = names.split_at_checked(length as usize).zip(DIVERGENCES.get(divergence as usize));
        let ((name, others), &divergence) = found.ok_or_else(|| D::Error::custom("a broken opcode"))?;
        names = others;
        all.push(OpcodeInfo {
            name: Text::from(name),
            kind: KINDS[kind as usize],
            traits: Traits::from_bits_retain(traits),
            divergence,
            signature: SignatureId(signature as u16),
            flags: InstFlags::from_bits_retain(flags),
            guard: guard.checked_sub(1).map(|guard| ConditionId(guard as u16)),
            stem: stem.checked_sub(1).map(|stem| stem as u8),
        });
    }
    Ok(all)
}
