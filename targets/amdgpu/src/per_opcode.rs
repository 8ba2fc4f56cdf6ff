//! What a pass knows about each opcode, worked out when it first meets one on a chip.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use tinsel_engine::tables::{Opcode, Tables};

const KNOWN: u16 = 1 << 15;

/// Up to 15 bits for each opcode. Threads that race work out the same ones.
pub struct PerOpcode(Box<[AtomicU16]>);

impl PerOpcode {
    pub fn new(tables: &Tables) -> PerOpcode {
        PerOpcode(tables.opcodes.iter().map(|_| AtomicU16::new(0)).collect())
    }

    #[inline(always)]
    pub fn get(&self, opcode: Opcode, work_out: impl FnOnce() -> u16) -> u16 {
        let entry = &self.0[opcode.index()];
        let bits = entry.load(Relaxed);
        if bits == 0 { learn(entry, work_out) } else { bits & !KNOWN }
    }
}

#[cold]
#[inline(never)]
fn learn(entry: &AtomicU16, work_out: impl FnOnce() -> u16) -> u16 {
    let bits = work_out();
    entry.store(bits | KNOWN, Relaxed);
    bits
}
