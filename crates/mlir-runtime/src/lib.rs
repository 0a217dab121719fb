//! The functions that code compiled by `mlir-exec` calls: the thread pool, the driver of matrix
//! products, memory, failures and MLIR's runner utilities. It needs neither LLVM nor MLIR.
//!
//! Its interface is that of one release of `mlir-exec`, and is not for applications.

#![allow(missing_docs)]

pub mod abi;
mod arithmetic;
mod fault;
mod float_mode;
pub mod interrupt;
mod memory;
mod pool;
mod print;
mod product;
mod stack;
mod state;
pub mod strided;
mod utilities;
mod workers;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use arithmetic::round_to_odd;
pub use fault::{BoxError, ErrorKind, Fault};
pub use memory::{Block, GlobalMemory};
use state::CallHandle;
pub use state::{CallState, Failure, Site, report};
pub use workers::{Core, wanted_threads};

/// Lists functions with the names that they are linked under.
macro_rules! symbols {
    ($($name:expr => $function:expr),* $(,)?) => {
        vec![$(($name, $function as *const () as usize)),*]
    };
}
use symbols;

/// The address of the runtime's function `name`.
pub fn lookup(name: &str) -> Option<usize> {
    static TABLE: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| {
        [
            state::symbols(),
            pool::symbols(),
            interrupt::symbols(),
            stack::symbols(),
            print::symbols(),
            utilities::symbols(),
            arithmetic::symbols(),
            symbols![abi::names::RESOLVE => abi::resolve, abi::names::PRODUCT => product::run],
        ]
        .into_iter()
        .flatten()
        .collect()
    });
    TABLE.get(name).copied()
}

/// Whether `name` is one of the runtime's functions that only read the memrefs they are given.
pub fn only_reads(name: &str) -> bool {
    name.trim_start_matches("_mlir_ciface_")
        .starts_with("printMemref")
}
