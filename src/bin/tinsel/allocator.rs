//! The command's memory.
//!
//! A compilation is short, and page faults take a quarter of its time. The system's allocator packs its blocks into a
//! few huge pages, where mimalloc spreads them over several times as many. Work on rules takes a hundred times the memory,
//! on several threads, and only mimalloc has huge pages for those.
#![allow(unsafe_code)]

mod packed;

use libmimalloc_sys as mi;
use packed::Packed;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The system's allocator, until mimalloc takes over.
struct Heap;

/// [`Packed`] on the [`Heap`], until that takes over.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
static USES_MIMALLOC: AtomicBool = AtomicBool::new(false);
static PACKS: AtomicBool = AtomicBool::new(true);

#[inline]
fn is_of_mimalloc(block: *mut u8) -> bool {
    // SAFETY: this only looks the address up.
    USES_MIMALLOC.load(Relaxed) && unsafe { mi::mi_is_in_heap_region(block.cast()) }
}

/// mimalloc aligns each block to a word. Asking it for an alignment takes a slow path.
fn is_plain(layout: Layout) -> bool {
    layout.align() <= size_of::<usize>()
}

// SAFETY: a block goes back to the allocator that it came from, because `USES_MIMALLOC` is never cleared.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match USES_MIMALLOC.load(Relaxed) {
            true if is_plain(layout) => unsafe { mi::mi_malloc(layout.size()).cast() },
            true => unsafe { mi::mi_malloc_aligned(layout.size(), layout.align()).cast() },
            false => unsafe { System.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match USES_MIMALLOC.load(Relaxed) {
            true => unsafe { mi::mi_zalloc_aligned(layout.size(), layout.align()).cast() },
            false => unsafe { System.alloc_zeroed(layout) },
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match is_of_mimalloc(block) {
            true => unsafe { mi::mi_free(block.cast()) },
            false => unsafe { System.dealloc(block, layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match is_of_mimalloc(block) {
            true if is_plain(layout) => unsafe { mi::mi_realloc(block.cast(), size).cast() },
            true => unsafe { mi::mi_realloc_aligned(block.cast(), size, layout.align()).cast() },
            false => unsafe { System.realloc(block, layout, size) },
        }
    }
}

/// Whether [`Packed`] gave `block`.
#[inline]
fn is_packed(block: *mut u8) -> bool {
    PACKS.load(Relaxed) || !is_of_mimalloc(block)
}

// SAFETY: where `PACKS` is cleared, that is before mimalloc has given anything, and it then gives every block.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { if PACKS.load(Relaxed) { Packed.alloc(layout) } else { Heap.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { if PACKS.load(Relaxed) { Packed.alloc_zeroed(layout) } else { Heap.alloc_zeroed(layout) } }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { if is_packed(block) { Packed.dealloc(block, layout) } else { Heap.dealloc(block, layout) } }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if !(is_packed(block) && (packed::is_small(layout) || packed::is_small(wanted))) {
                return Heap.realloc(block, layout, size);
            }
            let moved = self.alloc(wanted);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Sets the heap up for work on rules.
pub fn prepare_for_rules() {
    #[cfg(tuned_start)]
    crate::start::start_mimalloc();
    USES_MIMALLOC.store(true, Relaxed);
}

/// Sets the heap up for a process that goes on for long, and so must be able to give memory back. It comes before all else.
pub fn prepare_to_last() {
    PACKS.store(USES_MIMALLOC.load(Relaxed), Relaxed);
    prepare_for_rules();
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
    packed::leave_chunk();
}

/// Lets a few threads share each heap, since only the first has huge pages. Most blocks never wait for its lock.
pub fn prepare_for_threads() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let Ok(cores) = std::thread::available_parallelism() {
        const THREADS_IN_A_HEAP: usize = 4;
        // SAFETY: this option only says when a thread gets a new heap.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, cores.get().div_ceil(THREADS_IN_A_HEAP) as i32) };
    }
}

/// Other systems keep their heap as it is.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn prepare_for_code() {}
