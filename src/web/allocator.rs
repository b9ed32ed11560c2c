//! The system's allocator, kept out of line in the SDK's builds.
//!
//! It reads a header before each block. Once `dealloc` is inlined beside the allocation, LLVM takes that for a read
//! outside a fresh block, and puts a constant in its place.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::alloc::{GlobalAlloc, Layout, System};

struct OutOfLine;

#[global_allocator]
static ALLOCATOR: OutOfLine = OutOfLine;

// SAFETY: every call is passed on as it is.
unsafe impl GlobalAlloc for OutOfLine {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        System.alloc(layout)
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        System.alloc_zeroed(layout)
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        System.realloc(block, layout, size)
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout);
    }
}
