//! The 64 bytes that say how a kernel's waves start.

use crate::chip::Facts;
use crate::error::{Error, LoadError};
use crate::image::CodeObject;
use crate::metadata::Kernel;

/// A kernel that has arguments preloaded starts with this much code for firmware that cannot preload.
const PRELOAD_FALLBACK_BYTES: u64 = 256;

/// What the user SGPRs may hold, in their order.
#[derive(Clone, Copy)]
pub(crate) enum UserData {
    PrivateBuffer,
    DispatchPointer,
    QueuePointer,
    ArgumentPointer,
    DispatchId,
    FlatScratch,
    PrivateSize,
}

impl UserData {
    pub fn words(self) -> usize {
        match self {
            UserData::PrivateBuffer => 4,
            UserData::PrivateSize => 1,
            _ => 2,
        }
    }
}

pub(crate) struct Descriptor {
    /// From the start of the image.
    pub address: u64,
    words: [u32; 16],
}

impl Descriptor {
    pub fn of(object: &CodeObject, kernel: &Kernel) -> Result<Descriptor, LoadError> {
        let symbol = object.symbols.iter().find(|(_, name)| *name == kernel.symbol);
        let address = symbol.ok_or_else(|| LoadError::Undefined(kernel.symbol.clone()))?.0;
        let bytes = object.bytes.get(address..).and_then(|rest| rest.first_chunk::<64>());
        let words =
            bytes.ok_or(LoadError::Damaged("a kernel's descriptor is outside its sections"))?.as_chunks().0;
        Ok(Descriptor {
            address: address as u64,
            words: std::array::from_fn(|index| u32::from_le_bytes(words[index])),
        })
    }

    /// Checks that waves can be started as it says.
    pub fn check(&self, facts: &Facts) -> Result<(), Error> {
        let is_for_scratch = |data| matches!(data, UserData::PrivateBuffer | UserData::FlatScratch);
        if facts.scratch_buffer.is_none() && self.user_data().any(is_for_scratch) {
            Err(Error::Descriptor(
                "asks for the registers to set up scratch with, which the chip does by itself",
            ))
        } else if !facts.can_flush && self.bits(12, 16, 4) != 0xf {
            Err(Error::Descriptor("flushes denormals, which cannot be simulated for this chip"))
        } else if self.user_data().map(UserData::words).sum::<usize>() + self.preloaded().len() / 4
            > self.user_registers()
        {
            Err(Error::Descriptor("enables more user SGPRs than it counts"))
        } else {
            Ok(())
        }
    }

    fn bits(&self, word: usize, at: u32, size: u32) -> u32 {
        self.words[word] >> at & ((1 << size) - 1)
    }

    pub fn lds_bytes(&self) -> u32 {
        self.words[0]
    }

    pub fn scratch_bytes(&self) -> u32 {
        self.words[1]
    }

    pub fn argument_bytes(&self) -> u32 {
        self.words[2]
    }

    /// From the start of the image.
    pub fn entry(&self) -> u64 {
        let skipped = if self.preloaded().is_empty() { 0 } else { PRELOAD_FALLBACK_BYTES };
        (self.address + skipped).wrapping_add(u64::from(self.words[4]) | u64::from(self.words[5]) << 32)
    }

    /// Where the AGPRs start, if they share an allocation with the VGPRs.
    pub fn accumulator_offset(&self) -> u32 {
        4 * (self.bits(11, 0, 6) + 1)
    }

    pub fn register_blocks(&self) -> u32 {
        self.bits(12, 0, 6) + 1
    }

    /// The MODE register: rounding and denormals, DX10 clamping and IEEE mode, and 16-bit overflow.
    pub fn mode(&self, has_ieee_mode: bool) -> u32 {
        let older = if has_ieee_mode { self.bits(12, 21, 1) << 8 | self.bits(12, 23, 1) << 9 } else { 0 };
        self.bits(12, 12, 8) | older | self.bits(12, 26, 1) << 23
    }

    pub fn has_scratch(&self) -> bool {
        self.bits(13, 0, 1) != 0
    }

    pub fn user_registers(&self) -> usize {
        self.bits(13, 1, 5) as usize
    }

    pub fn has_group_id(&self, axis: usize) -> bool {
        self.bits(13, 7 + axis as u32, 1) != 0
    }

    pub fn has_group_info(&self) -> bool {
        self.bits(13, 10, 1) != 0
    }

    /// Along how many axes a work-item is told its place.
    pub fn item_axes(&self) -> usize {
        (self.bits(13, 11, 2) as usize + 1).min(3)
    }

    pub fn user_data(&self) -> impl Iterator<Item = UserData> {
        use UserData::*;
        let all = [
            PrivateBuffer,
            DispatchPointer,
            QueuePointer,
            ArgumentPointer,
            DispatchId,
            FlatScratch,
            PrivateSize,
        ];
        all.into_iter().filter(|&data| self.bits(14, data as u32, 1) != 0)
    }

    pub fn is_wave32(&self) -> bool {
        self.bits(14, 10, 1) != 0
    }

    pub fn has_dynamic_stack(&self) -> bool {
        self.bits(14, 11, 1) != 0
    }

    /// The bytes of the arguments that follow the user data.
    pub fn preloaded(&self) -> std::ops::Range<usize> {
        let start = 4 * self.bits(14, 23, 9) as usize;
        start..start + 4 * self.bits(14, 16, 7) as usize
    }
}
