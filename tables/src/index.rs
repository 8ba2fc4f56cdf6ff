//! Finds an opcode by its name. The table is part of the encoded tables, so no start of a program builds it.

use crate::{Opcode, OpcodeInfo};
use std::borrow::Cow;

/// Open addressing. A place has two bytes, which are 0 or one more than an opcode.
#[derive(Debug)]
pub(crate) struct OpcodeIndex(pub Cow<'static, [u8]>);

/// The places where `name` may be, among `count`. They are the same on the host that builds the table and on any other.
fn places(name: &str, count: usize) -> impl Iterator<Item = usize> {
    let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (words, rest) = name.as_bytes().as_chunks();
    let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let first =
        (words.iter().map(|&word| u64::from_le_bytes(word)).chain([last]).fold(0, mix) >> 40) as usize;
    (first..first + count).map(move |place| place & (count - 1))
}

impl OpcodeIndex {
    pub fn new(opcodes: &[OpcodeInfo]) -> OpcodeIndex {
        let mut table = vec![0_u16; (2 * opcodes.len()).next_power_of_two()];
        for (info, entry) in opcodes.iter().zip(1..=u16::MAX) {
            let free = places(&info.name, table.len()).find(|&place| table[place] == 0);
            table[free.expect("half the places stay free")] = entry;
        }
        OpcodeIndex(table.into_iter().flat_map(u16::to_le_bytes).collect())
    }

    #[inline]
    pub fn find(&self, opcodes: &[OpcodeInfo], name: &str) -> Option<Opcode> {
        let table = self.0.as_chunks().0;
        let near =
            places(name, table.len()).map_while(|place| u16::from_le_bytes(table[place]).checked_sub(1));
        near.map(Opcode).find(|opcode| opcodes[opcode.index()].name == name)
    }
}
