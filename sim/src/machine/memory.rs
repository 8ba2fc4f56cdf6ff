//! Global memory as separate buffers, a group's memory, and each lane's own.

use super::error::{Fault, Outside};
use std::ops::Range;

/// Each buffer lies alone in a slot of this many address bits.
const SLOT_BITS: u32 = 34;

/// Where a buffer starts in its slot: just below a multiple of 4 GiB, so that a lost carry shows.
const SLOT_OFFSET: u64 = (1 << 32) - 4096;

/// The most that a load may be widened to. Compilers round an aligned load up, and ignore the extra bytes.
const PADDING: usize = 16;

struct Buffer {
    name: String,
    /// The contents, and then padding.
    bytes: Vec<u8>,
    size: usize,
    writable: Range<usize>,
}

/// Global memory. Nothing lies between its buffers.
pub struct Memory {
    buffers: Vec<Buffer>,
    random: fastrand::Rng,
}

impl Memory {
    /// Memory without buffers. `seed` decides the junk past their ends.
    pub fn new(seed: u64) -> Memory {
        Memory { buffers: Vec::new(), random: fastrand::Rng::with_seed(!seed) }
    }

    /// The address that the next buffer will get. It is a multiple of 4096.
    pub fn next_address(&self) -> u64 {
        start_of(self.buffers.len())
    }

    /// Adds a buffer, of which code may store to the bytes `writable`, and gives its address.
    /// Messages call it `name`.
    pub fn add(&mut self, name: impl Into<String>, mut bytes: Vec<u8>, writable: Range<usize>) -> u64 {
        let (address, size) = (self.next_address(), bytes.len());
        bytes.reserve_exact(size.next_multiple_of(PADDING) - size);
        bytes.resize_with(size.next_multiple_of(PADDING), || self.random.u8(..));
        let writable = writable.start..writable.end.min(size);
        self.buffers.push(Buffer { name: name.into(), bytes, size, writable });
        address
    }

    /// The buffer that starts at `address`.
    pub fn get(&self, address: u64) -> Option<&[u8]> {
        let buffer = self.buffers.get(slot_of(address)).filter(|_| offset_of(address) == 0)?;
        Some(&buffer.bytes[..buffer.size])
    }

    /// Takes the contents out of the buffer that starts at `address`.
    pub fn take(&mut self, address: u64) -> Option<Vec<u8>> {
        let buffer = self.buffers.get_mut(slot_of(address)).filter(|_| offset_of(address) == 0)?;
        buffer.writable = 0..0;
        buffer.bytes.truncate(std::mem::take(&mut buffer.size));
        Some(std::mem::take(&mut buffer.bytes))
    }

    #[inline(always)]
    fn bytes(&mut self, access: Access) -> Option<&mut [u8]> {
        let buffer = self.buffers.get_mut(slot_of(access.address))?;
        let allowed = if access.is_store { buffer.writable.clone() } else { 0..buffer.size };
        buffer.bytes.get_mut(access.within(offset_of(access.address) as u64, allowed)?)
    }

    fn miss(&self, access: Access) -> Outside {
        let (offset, Some(buffer)) = (offset_of(access.address), self.buffers.get(slot_of(access.address)))
        else {
            return Outside::Buffers;
        };
        let (buffer, size) = (buffer.name.clone(), buffer.size);
        match access.within(offset as u64, 0..size) {
            Some(_) => Outside::Writable { buffer },
            None => Outside::Buffer { buffer, size, offset },
        }
    }
}

fn start_of(slot: usize) -> u64 {
    ((slot as u64 + 1) << SLOT_BITS) + SLOT_OFFSET
}

#[inline(always)]
fn slot_of(address: u64) -> usize {
    ((address >> SLOT_BITS) as usize).wrapping_sub(1)
}

#[inline(always)]
fn offset_of(address: u64) -> i64 {
    (address & ((1 << SLOT_BITS) - 1)) as i64 - SLOT_OFFSET as i64
}

/// What the number of an address space stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Space {
    Global,
    Group,
    Lane,
    /// Loads give 0, and stores vanish.
    Void,
    Invalid,
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub address: u64,
    pub bytes: u32,
    pub is_store: bool,
    /// The size up to which an aligned load may end past what it starts in.
    pub widened: u32,
}

impl Access {
    #[inline(always)]
    fn within(self, offset: u64, allowed: Range<usize>) -> Option<Range<usize>> {
        let start = usize::try_from(offset).ok().filter(|start| allowed.contains(start))?;
        let end = start + self.bytes as usize;
        let is_widened =
            || self.bytes <= self.widened && start.is_multiple_of(self.bytes.next_power_of_two() as usize);
        (end <= allowed.end || is_widened()).then_some(start..end)
    }
}

/// Memory that starts as junk, which is made when it is first reached.
#[derive(Default)]
pub(super) struct Lazy(Vec<u8>);

impl Lazy {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    fn bytes(
        &mut self,
        access: Access,
        offset: u64,
        size: u32,
        random: &mut fastrand::Rng,
    ) -> Option<&mut [u8]> {
        let range = access.within(offset, 0..size as usize)?;
        if range.end > self.0.len() {
            let old = self.0.len();
            self.0.resize(range.end.next_multiple_of(64), 0);
            random.fill(&mut self.0[old..]);
        }
        Some(&mut self.0[range])
    }
}

/// All that the running wave can reach.
pub(super) struct Memories {
    pub global: Memory,
    pub group: Lazy,
    pub group_bytes: u32,
    pub lanes: Vec<Lazy>,
    pub lane_bytes: u32,
}

impl Memories {
    pub fn new(global: Memory) -> Memories {
        Memories { global, group: Lazy::default(), group_bytes: 0, lanes: Vec::new(), lane_bytes: 0 }
    }

    /// The bytes that `access` is to, unless it may not be made. Group and lane addresses have 32 bits.
    #[inline(always)]
    pub fn bytes(&mut self, space: Space, lane: usize, access: Access) -> Option<&mut [u8]> {
        let offset = u64::from(access.address as u32);
        match space {
            Space::Global => self.global.bytes(access),
            Space::Group => self.group.bytes(access, offset, self.group_bytes, &mut self.global.random),
            Space::Lane => self.lanes[lane].bytes(access, offset, self.lane_bytes, &mut self.global.random),
            Space::Void | Space::Invalid => None,
        }
    }

    /// Why [`Memories::bytes`] gave nothing.
    #[cold]
    pub fn fault(&self, space: Space, access: Access) -> Fault {
        let short = u64::from(access.address as u32);
        let (address, outside) = match space {
            Space::Global => (access.address, self.global.miss(access)),
            Space::Group => (short, Outside::Group { size: self.group_bytes }),
            Space::Lane => (short, Outside::Scratch { size: self.lane_bytes }),
            Space::Void | Space::Invalid => (access.address, Outside::Addressing),
        };
        Fault::Access { address, bytes: access.bytes, is_store: access.is_store, outside }
    }
}
