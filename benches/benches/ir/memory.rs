//! What a handle costs in memory: the id, and all that mlir-core allocates. MLIR's own IR is not counted.

use crate::{Binding, OPS_PER_FUNCTION, ours::Core};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

struct Counting;

thread_local!(static LIVE_BYTES: Cell<isize> = const { Cell::new(0) });

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    LIVE_BYTES.set(LIVE_BYTES.get() + change);
}

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, size) }
    }
}

/// The larger of the costs before and after the index by address is built.
pub fn bytes_per_handle(ops: usize) -> f64 {
    let mut core = Core::new();
    let before = LIVE_BYTES.get();
    core.build(ops / OPS_PER_FUNCTION);
    let built = LIVE_BYTES.get();
    core.look_up_every_id();
    (built.max(LIVE_BYTES.get()) - before) as f64 / ops as f64
}
