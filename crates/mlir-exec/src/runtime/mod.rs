//! The functions that compiled code calls.

mod arithmetic;
mod float_mode;
pub(crate) mod interrupt;
mod memory;
pub(crate) mod pool;
mod print;
mod stack;
mod state;
mod utilities;
mod workers;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use arithmetic::round_to_odd;
pub(crate) use memory::{Block, GlobalMemory};
pub(crate) use stack::SMALL_STACK_BUFFER;
pub(crate) use state::{CallHandle, CallState, Failure, Origin, Site, report};

/// The names under which generated code reaches the call's state.
pub(crate) mod names {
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
    pub const COPY: &str = "memrefCopy";
    pub const CALLBACK: &str = "mlir_exec_callback";
    /// The start of the name of every function that runs a parallel loop.
    pub const PARALLEL: &str = "mlir_exec_parallel";
}

/// Lists functions with the names that they are linked under.
macro_rules! symbols {
    ($($name:expr => $function:expr),* $(,)?) => {
        vec![$(($name, $function as *const () as usize)),*]
    };
}
use symbols;

/// The address of the runtime's function `name`.
pub(crate) fn lookup(name: &str) -> Option<usize> {
    static TABLE: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| {
        let callbacks = symbols![names::CALLBACK => crate::call::dispatch_callback];
        [
            state::symbols(),
            pool::symbols(),
            interrupt::symbols(),
            stack::symbols(),
            print::symbols(),
            utilities::symbols(),
            arithmetic::symbols(),
            callbacks,
        ]
        .into_iter()
        .flatten()
        .collect()
    });
    TABLE.get(name).copied()
}

/// Whether `name` is one of the runtime's functions that only read the memrefs they are given.
pub(crate) fn only_reads(name: &str) -> bool {
    name.trim_start_matches("_mlir_ciface_")
        .starts_with("printMemref")
}
