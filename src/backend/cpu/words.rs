//! The CPU's memory for tensors and workspaces.

use std::alloc::{Layout, alloc_zeroed, dealloc};

use super::SLACK;
use crate::error::{Result, error};
use crate::memory;

/// The words of a cache line.
const LINE: usize = 16;

/// Zeroed words on a cache line, with slack after them.
pub(super) struct Words {
    pub start: *mut f32,
    allocation: *mut f32,
    layout: Layout,
}

/// Each growth of wasm memory is slow and may start a garbage collection, and a long sequence has thousands
/// of small buffers. So when one of those makes the memory grow, it grows by enough for many more.
#[cfg(target_arch = "wasm32")]
fn growing_ahead<T>(bytes: usize, allocate: impl FnOnce() -> T) -> T {
    const PAGE_BYTES: usize = 1 << 16;
    const MOST_BYTES_AHEAD: usize = 8 << 20;
    let pages = std::arch::wasm32::memory_size::<0>();
    let allocated = allocate();
    let ahead = (pages / 8 * PAGE_BYTES).min(MOST_BYTES_AHEAD);
    if bytes < ahead && std::arch::wasm32::memory_size::<0>() > pages {
        // Freed at once, for the allocator to keep. A failure does no harm.
        let mut room = Vec::<u8>::new();
        std::hint::black_box((room.try_reserve_exact(ahead).is_ok(), room));
    }
    allocated
}

#[cfg(not(target_arch = "wasm32"))]
fn growing_ahead<T>(_bytes: usize, allocate: impl FnOnce() -> T) -> T {
    allocate()
}

impl Words {
    pub fn new(len: usize) -> Result<Self> {
        let refusal = || error!(Limit, "cpu: out of memory for {} more bytes", len as u64 * 4);
        // Aligned by hand: wasm's allocator cannot put an aligned block in the hole that an equal one has left.
        let layout = Layout::array::<f32>(len.saturating_add(SLACK + LINE)).map_err(|_| refusal())?;
        let allocate = || {
            // SAFETY: the layout is not empty.
            let allocation = growing_ahead(layout.size(), || unsafe { alloc_zeroed(layout) }).cast::<f32>();
            let start = allocation.map_addr(|address| address.next_multiple_of(4 * LINE));
            (!allocation.is_null()).then(|| Self { start, allocation, layout }).filter(|_| memory::has_room(0))
        };
        memory::with_retry(allocate).ok_or_else(refusal)
    }

    pub fn len(&self) -> usize {
        self.layout.size() / 4 - SLACK - LINE
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.allocation.cast(), self.layout) }
    }
}
