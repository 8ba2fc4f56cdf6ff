//! The dispatch that every random kernel runs in, and its buffers.

use super::ty::Ty;
use crate::numbers;
use fastrand::Rng;

/// It leaves the last wave of either size partly empty.
pub const GROUP_SIZE: u32 = 72;
pub const GROUPS: u32 = 2;

/// The input table has a section for integers, and one for each size of float.
pub const SECTION_BYTES: u32 = 4096;
pub const TABLE_BYTES: u32 = 4 * SECTION_BYTES;

/// How much a lane has to itself in each kind of memory.
pub const OWN_BYTES: u32 = 32;
/// A lane's output: its bytes of each memory, its hash, and its variables, each in [`OWN_BYTES`].
pub const RECORD_BYTES: u32 = 512;
pub const HASH_OFFSET: u32 = 3 * OWN_BYTES;
/// After the records come the cells that all lanes change atomically.
pub const CELLS_OFFSET: u32 = GROUPS * GROUP_SIZE * RECORD_BYTES;
pub const OUTPUT_BYTES: u32 = CELLS_OFFSET + 128;

/// Where the section for `ty` starts.
pub fn section_of(ty: Ty) -> u32 {
    if ty.is_float { (ty.bits.ilog2() - 3) * SECTION_BYTES } else { 0 }
}

/// The input table. Its first bytes are also the kernel's scalar arguments.
pub fn table(seed: u64) -> Vec<u8> {
    let (mut rng, mut table) = (Rng::with_seed(!seed), Vec::new());
    for _ in 0..SECTION_BYTES / 16 {
        let bytes = [1, 2, 4, 4, 4, 8, 8, 16][rng.usize(..8)];
        (0..16 / bytes)
            .for_each(|_| table.extend(&numbers::integer(&mut rng, 8 * bytes as u32).to_le_bytes()[..bytes]));
    }
    for bytes in [2, 4, 8] {
        for _ in 0..SECTION_BYTES / bytes {
            table.extend(&numbers::float(&mut rng, 8 * bytes).to_le_bytes()[..bytes as usize]);
        }
    }
    table
}

/// What the output holds at first.
pub fn first_output(table: &[u8]) -> Vec<u8> {
    table.iter().copied().cycle().take(OUTPUT_BYTES as usize).collect()
}

/// Where two outputs first differ, and in how many words.
pub fn difference(found: &[u8], expected: &[u8]) -> Option<String> {
    let words = |bytes: &'_ [u8]| {
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect::<Vec<_>>()
    };
    let pairs = words(found).into_iter().zip(words(expected)).zip((0u32..).step_by(4));
    let mut wrong = pairs.filter(|((found, expected), _)| found != expected);
    let ((found, expected), at) = wrong.next()?;
    let place = match at.checked_sub(CELLS_OFFSET) {
        Some(offset) => format!("byte {offset} of the shared cells"),
        None => format!("byte {} of work-item {}", at % RECORD_BYTES, at / RECORD_BYTES),
    };
    Some(format!(
        "{place} is {found:#010x}, and on the host {expected:#010x} ({} words differ)",
        wrong.count() + 1
    ))
}
