//! The command's allocator. On the system's, the rule compiler spends a third of its time.
#![allow(unsafe_code)]

use libmimalloc_sys::{
    mi_free, mi_malloc, mi_malloc_aligned, mi_realloc, mi_realloc_aligned, mi_zalloc, mi_zalloc_aligned,
};
use std::alloc::{GlobalAlloc, Layout};

/// mimalloc, asked for an alignment only where it would not give that anyway. Asking takes most sizes down a slow
/// path that also pads them, which costs the rule compiler 5% of its time and memory.
struct Mimalloc;

#[global_allocator]
static ALLOCATOR: Mimalloc = Mimalloc;

/// Every block is aligned to a word.
fn is_plain(layout: Layout) -> bool {
    layout.align() <= size_of::<usize>()
}

// SAFETY: each function gives a block of the size and alignment that was asked for, and is given only mimalloc's.
unsafe impl GlobalAlloc for Mimalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        unsafe { if is_plain(layout) { mi_malloc(size) } else { mi_malloc_aligned(size, layout.align()) } }
            .cast()
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        unsafe { if is_plain(layout) { mi_zalloc(size) } else { mi_zalloc_aligned(size, layout.align()) } }
            .cast()
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        unsafe { mi_free(block.cast()) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let block = block.cast();
        unsafe {
            if is_plain(layout) {
                mi_realloc(block, size)
            } else {
                mi_realloc_aligned(block, size, layout.align())
            }
        }
        .cast()
    }
}

/// Has Linux back about the next `bytes` of the heap with huge pages. That saves a tenth of the time of work that
/// fills them, and would double the memory of a small compilation.
pub fn prefer_huge_pages(bytes: usize) {
    // Small enough to come from the arenas that later blocks come from.
    const PIECE: usize = 15 << 20;
    let pieces: Vec<Vec<u8>> = (0..bytes.div_ceil(PIECE)).map(|_| Vec::with_capacity(PIECE)).collect();
    #[cfg(target_os = "linux")]
    for piece in &pieces {
        // SAFETY: this advice changes no contents, and a range that it does not suit is only refused.
        unsafe { libc::madvise(piece.as_ptr().cast_mut().cast(), PIECE, libc::MADV_HUGEPAGE) };
    }
}
