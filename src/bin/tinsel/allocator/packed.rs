//! The heap, with small blocks cut from larger ones and kept for reuse. That saves a twentieth of the
//! time of a compilation. They are never given back, so this suits only a process that soon ends.

use super::Heap;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;

/// A small block has up to `MOST_STEPS` times `STEP` bytes, and is aligned to a step.
const STEP: usize = 16;
const MOST_STEPS: usize = 64;
/// With what the heap adds, it stays within a round size.
const CHUNK: Layout = match Layout::from_size_align((32 << 10) - 2 * STEP, STEP) {
    Ok(layout) => layout,
    Err(_) => panic!("a step is a power of two"),
};

/// One thread's blocks.
struct Lists {
    /// By steps, a free block, which starts with the address of the next.
    free: [Cell<*mut u8>; MOST_STEPS + 1],
    /// The rest of the latest chunk, and its size.
    rest: Cell<(*mut u8, usize)>,
}

thread_local! {
    static LISTS: Lists =
        const { Lists { free: [const { Cell::new(null_mut()) }; MOST_STEPS + 1], rest: Cell::new((null_mut(), 0)) } };
}

/// The steps of a small block.
#[inline]
fn steps(layout: Layout) -> Option<usize> {
    (layout.size() <= STEP * MOST_STEPS && layout.align() <= STEP).then(|| layout.size().div_ceil(STEP))
}

#[inline]
pub fn is_small(layout: Layout) -> bool {
    steps(layout).is_some()
}

impl Lists {
    #[inline]
    fn take(&self, steps: usize) -> *mut u8 {
        let (block, size) = (self.free[steps].get(), steps * STEP);
        if !block.is_null() {
            // SAFETY: `dealloc` wrote this address, and nothing has had the block since.
            self.free[steps].set(unsafe { block.cast::<*mut u8>().read() });
            return block;
        }
        let (block, left) = match self.rest.get() {
            (block, left) if left >= size => (block, left),
            // SAFETY: the size is not zero.
            _ => (unsafe { Heap.alloc(CHUNK) }, CHUNK.size()),
        };
        if !block.is_null() {
            self.rest.set((block.wrapping_add(size), left - size));
        }
        block
    }
}

/// Has this thread cut its next blocks from a new chunk.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn leave_chunk() {
    LISTS.with(|lists| lists.rest.set((null_mut(), 0)));
}

pub struct Packed;

// SAFETY: a block's layout tells whether it is small. A small one has at least one whole step, lies in a chunk that is
// never freed, and is on at most one list.
unsafe impl GlobalAlloc for Packed {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match steps(layout) {
            Some(steps) => LISTS.with(|lists| lists.take(steps)),
            None => unsafe { Heap.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(steps) = steps(layout) else { return unsafe { Heap.alloc_zeroed(layout) } };
        let block = LISTS.with(|lists| lists.take(steps));
        if !block.is_null() {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match steps(layout) {
            Some(steps) => {
                LISTS.with(|lists| unsafe { block.cast::<*mut u8>().write(lists.free[steps].replace(block)) })
            }
            None => unsafe { Heap.dealloc(block, layout) },
        }
    }
}
