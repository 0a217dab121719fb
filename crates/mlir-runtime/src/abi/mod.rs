//! The names and layouts that the runtime and generated code agree on.

mod deferred;
mod memref;
mod product;

pub use deferred::Deferred;
pub(crate) use deferred::resolve;
pub(crate) use memref::Unranked;
pub use memref::{Origin, RawArgument, RawMemRef};
pub use product::{BLOCK_ROWS, Loop, MOST_DEPTH, Patch, Product, TILE_ROWS, Tile};

/// A loop of fewer estimated cycles stays on the calling thread.
pub const PARALLEL_CYCLES: u64 = 24_000;

/// A function may have stack buffers of up to this many bytes each without asking.
pub const SMALL_STACK_BUFFER: u64 = 4 << 10;

/// Scratch memory of up to this many bytes is on the stack.
pub const STACK_SCRATCH: usize = 32 << 10;

/// The names under which generated code reaches the runtime.
pub mod names {
    /// `(ok: i1, site: i64, a: i64, b: i64)`: ends the call unless `ok`.
    pub const REQUIRE: &str = "mlir_exec_require";
    /// `(site: i64)`: the source of the allocation or callback that follows.
    pub const AT: &str = "mlir_exec_at";
    pub const FAIL: &str = "mlir_exec_fail";
    pub const FAILED: &str = "mlir_exec_failed";
    pub const MALLOC: &str = "mlir_exec_malloc";
    pub const ALIGNED_ALLOC: &str = "mlir_exec_aligned_alloc";
    pub const FREE: &str = "mlir_exec_free";
    /// `() -> i64`: a moment in this thread's allocations.
    pub const MARK: &str = "mlir_exec_mark";
    /// `(allocated: ptr)`: spares a block from the next sweep.
    pub const KEEP: &str = "mlir_exec_keep";
    /// `(mark: i64)`: frees what this thread has allocated for the call since `mark`.
    pub const SWEEP: &str = "mlir_exec_sweep";
    /// `(mark: i64)`: as `SWEEP`, and gives what is kept to the caller. Only object files have it.
    pub const LEAVE: &str = "mlir_exec_leave";
    /// `() -> i64`: the lowest address that a stack buffer of this thread may have.
    pub const STACK_LIMIT: &str = "mlir_exec_stack_limit";
    /// `() -> i8`: whether a recursive function may go on.
    pub const DESCEND: &str = "mlir_exec_descend";
    /// An `i32` that changes when loops should call `POLL`.
    pub const TICK: &str = "mlir_exec_tick";
    /// `() -> i8`: whether the call should end.
    pub const POLL: &str = "mlir_exec_poll";
    /// `() -> i64`: a time in nanoseconds.
    pub const CLOCK: &str = "mlir_exec_clock";
    /// `(kernel: i64, start: i64, operations: i64, bytes: i64)`: adds a kernel's run to the profile.
    pub const TALLY: &str = "mlir_exec_tally";
    pub const COPY: &str = "memrefCopy";
    pub const CALLBACK: &str = "mlir_exec_callback";
    /// `(body: ptr, captures: ptr, count: i64, cycles: i64)`: runs a loop on the threads.
    pub const PARALLEL: &str = "mlir_exec_parallel_for";
    /// `(deferred: ptr) -> ptr`: the code of a [`Deferred`](super::Deferred), or null on failure.
    pub const RESOLVE: &str = "mlir_exec_resolve";
    /// `(product: ptr)`: runs a [`Product`](super::Product).
    pub const PRODUCT: &str = "mlir_exec_product";
}
