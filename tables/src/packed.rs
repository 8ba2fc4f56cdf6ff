//! Long lists as records of one size, since each start of a program reads all of them.

/// The opcodes, with one string of their names.
pub mod opcodes {
    use crate::text::text_of;
    use crate::{ConditionId, Divergence, InstFlags, OpcodeInfo, OpcodeKind, SignatureId, Text, Traits};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    const KINDS: [OpcodeKind; 4] =
        [OpcodeKind::Pseudo, OpcodeKind::Generic, OpcodeKind::Intrinsic, OpcodeKind::Target];
    const DIVERGENCES: [Divergence; 4] =
        [Divergence::Inherited, Divergence::Always, Divergence::Never, Divergence::Never];

    /// The bits of each field in the upper half of a record, from the lowest. The lower half holds the traits and the flags.
    const FIELDS: [u32; 8] = [16, 16, 16, 8, 2, 2, 1, 1];

    pub fn serialize<S: Serializer>(all: &[OpcodeInfo], serializer: S) -> Result<S::Ok, S::Error> {
        let record = |it: &OpcodeInfo| {
            let values = [
                it.name.len() as u16,
                it.signature.0,
                it.guard.map_or(0, |guard| guard.0),
                it.stem.unwrap_or(0).into(),
                it.kind as u16,
                it.divergence as u16,
                it.guard.is_some().into(),
                it.stem.is_some().into(),
            ];
            let fields = values.into_iter().zip(FIELDS).rev();
            let upper = fields.fold(0, |record, (value, bits)| record << bits | u128::from(value));
            (upper << 64 | u128::from(it.flags.bits()) << 32 | u128::from(it.traits.bits())).to_le_bytes()
        };
        let names: String = all.iter().map(|it| it.name.as_str()).collect();
        (names, all.iter().flat_map(record).collect::<Vec<u8>>()).serialize(serializer)
    }

    pub fn deserialize<'de: 'static, D: Deserializer<'de>>(from: D) -> Result<Vec<OpcodeInfo>, D::Error> {
        let (names, records) = <(&[u8], &[u8])>::deserialize(from)?;
        let mut names = text_of(names).unwrap_or_default();
        let opcode = |&record| {
            let record = u128::from_le_bytes(record);
            let mut rest = (record >> 64) as u64;
            let [length, signature, guard, stem, kind, divergence, has_guard, has_stem] =
                FIELDS.map(|bits| {
                    let value = rest & !(u64::MAX << bits);
                    rest >>= bits;
                    value as u16
                });
            let name;
            (name, names) = names.split_at_checked(length.into()).unwrap_or_default();
            OpcodeInfo {
                name: Text::from(name),
                kind: KINDS[usize::from(kind)],
                traits: Traits::from_bits_retain(record as u32),
                divergence: DIVERGENCES[usize::from(divergence)],
                signature: SignatureId(signature),
                flags: InstFlags::from_bits_retain((record >> 32) as u32),
                guard: (has_guard != 0).then_some(ConditionId(guard)),
                stem: (has_stem != 0).then_some(stem as u8),
            }
        };
        let all: Vec<_> = records.as_chunks().0.iter().map(opcode).collect();
        // Once one name is missing, all later ones are.
        let is_whole = names.is_empty() && all.last().is_none_or(|last| !last.name.is_empty());
        if is_whole { Ok(all) } else { Err(D::Error::custom("a broken opcode")) }
    }
}

/// Positions in a table, each of which may be missing.
pub mod positions {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(all: &[Option<u16>], serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = all.iter().flat_map(|it| it.map_or(0, |it| it + 1).to_le_bytes());
        bytes.collect::<Vec<_>>().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Option<u16>>, D::Error> {
        let all = <&[u8]>::deserialize(from)?.as_chunks().0.iter();
        Ok(all.map(|&bytes| u16::from_le_bytes(bytes).checked_sub(1)).collect())
    }
}
