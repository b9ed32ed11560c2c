//! Running out of memory as an error. In wasm a failed allocation is fatal, and memory ends at 4 GiB or sooner. So
//! large allocations are fallible, and work that makes many small ones first checks that there is room for it.

use std::cell::Cell;
use std::hint::black_box;

use crate::error::{Error, Result, error};

/// What a node of a graph takes while it is traced, with room to spare.
pub(crate) const NODE_BYTES: usize = 512;
/// What is always left free, for work too small to ask.
const RESERVE: usize = 1 << 20;

thread_local! {
    static RECLAIM: Cell<fn()> = const { Cell::new(|| {}) };
}

/// Names the function that frees what is only cached.
pub(crate) fn on_shortage(reclaim: fn()) {
    RECLAIM.set(reclaim);
}

/// If `attempt` gives nothing, frees the caches and makes it again.
pub(crate) fn with_retry<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    attempt().or_else(|| {
        RECLAIM.get()();
        attempt()
    })
}

/// Whether the reserve and `bytes` more can be allocated now, in pieces of an eighth.
pub(crate) fn has_room(bytes: usize) -> bool {
    let mut pieces: [Vec<u8>; 8] = Default::default();
    let piece = bytes / 8 + RESERVE / 8;
    !cfg!(target_arch = "wasm32") || pieces.iter_mut().all(|room| black_box(room).try_reserve_exact(piece).is_ok())
}

fn shortage(what: &str) -> Error {
    error!(Limit, "out of memory for {what}: dispose of what is no longer used")
}

/// Fails unless there is room to work on `items`, at `bytes_each`.
pub(crate) fn ensure_room(items: usize, bytes_each: usize, what: &str) -> Result<()> {
    with_retry(|| has_room(items.saturating_mul(bytes_each)).then_some(())).ok_or_else(|| shortage(what))
}

pub(crate) fn zeros(len: usize, what: &str) -> Result<Vec<u32>> {
    with_retry(|| bytemuck::allocation::try_zeroed_vec(len).ok().filter(|_| has_room(0))).ok_or_else(|| shortage(what))
}
