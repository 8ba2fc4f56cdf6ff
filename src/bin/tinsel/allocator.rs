//! The command's memory.
//!
//! A compilation is short, and page faults take a quarter of its time. The system's allocator packs its blocks into a
//! few huge pages, where mimalloc spreads them over several times as many. The rule compiler makes millions of small
//! values, and on the system's allocator it spends a third of its time.
#![allow(unsafe_code)]

mod packed;

use libmimalloc_sys as mi;
use packed::Packed;
use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// [`Packed`], until mimalloc takes over.
struct Allocator {
    uses_mimalloc: AtomicBool,
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator { uses_mimalloc: AtomicBool::new(false) };

impl Allocator {
    #[inline]
    fn is_for_mimalloc(&self) -> bool {
        self.uses_mimalloc.load(Relaxed)
    }

    #[inline]
    fn is_of_mimalloc(&self, block: *mut u8) -> bool {
        // SAFETY: this only looks the address up.
        self.is_for_mimalloc() && unsafe { mi::mi_is_in_heap_region(block.cast()) }
    }
}

/// mimalloc aligns each block to a word. Asking it for an alignment takes a slow path.
fn is_plain(layout: Layout) -> bool {
    layout.align() <= size_of::<usize>()
}

// SAFETY: a block goes back to the allocator that it came from, because `uses_mimalloc` is never cleared.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.is_for_mimalloc() {
            true if is_plain(layout) => unsafe { mi::mi_malloc(layout.size()).cast() },
            true => unsafe { mi::mi_malloc_aligned(layout.size(), layout.align()).cast() },
            false => unsafe { Packed.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match self.is_for_mimalloc() {
            true => unsafe { mi::mi_zalloc_aligned(layout.size(), layout.align()).cast() },
            false => unsafe { Packed.alloc_zeroed(layout) },
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.is_of_mimalloc(block) {
            true => unsafe { mi::mi_free(block.cast()) },
            false => unsafe { Packed.dealloc(block, layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match self.is_of_mimalloc(block) {
            true if is_plain(layout) => unsafe { mi::mi_realloc(block.cast(), size).cast() },
            true => unsafe { mi::mi_realloc_aligned(block.cast(), size, layout.align()).cast() },
            false => unsafe { Packed.realloc(block, layout, size) },
        }
    }
}

/// Sets the heap up for work on rules.
pub fn prepare_for_rules() {
    #[cfg(tuned_start)]
    crate::start::start_mimalloc();
    ALLOCATOR.uses_mimalloc.store(true, Relaxed);
}

/// Has the next part of the heap backed with huge pages, which saves a seventh of the time of a compilation.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn prepare_for_code() {
    const HUGE_PAGE: usize = 2 << 20;
    /// The greatest size that glibc lets a block in its heap have.
    const SIZE: usize = 32 << 20;
    // SAFETY: these options only say when the heap is given back, and when it is passed over.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, SIZE as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
    }
    let mut block = Vec::<u8>::with_capacity(SIZE - HUGE_PAGE);
    let ahead = block.as_ptr().align_offset(HUGE_PAGE);
    // SAFETY: this advice changes no contents, and where it cannot be taken it is only refused.
    unsafe {
        libc::madvise(
            block.as_mut_ptr().wrapping_add(ahead).cast(),
            SIZE - 2 * HUGE_PAGE,
            libc::MADV_HUGEPAGE,
        )
    };
    // What lies before the first huge page stays taken, and the rest is where the heap goes on.
    block.shrink_to(ahead.max(1));
    std::mem::forget(block);
}

/// Other systems keep their heap as it is.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn prepare_for_code() {}
