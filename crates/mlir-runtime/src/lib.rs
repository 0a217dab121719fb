//! What code compiled by `mlir-exec` needs while it runs. It needs neither LLVM nor MLIR.
//!
//! An application whose `build.rs` compiles its kernels depends on this crate alone. It meets the
//! types here as the arguments, results and errors of the generated functions. `mlir-exec` passes the
//! same types on.
//!
//! The hidden items are the thread pool, the driver of matrix products, memory, failures and MLIR's
//! runner utilities. Their interface is that of one release of `mlir-exec`.

#![allow(missing_docs)]

#[doc(hidden)]
pub mod abi;
mod arithmetic;
mod call;
mod error;
mod fault;
pub mod float8;
mod float_format;
mod float_mode;
#[doc(hidden)]
pub mod interrupt;
#[doc(hidden)]
pub mod library;
mod memory;
mod pool;
mod print;
mod product;
#[doc(hidden)]
pub mod profile;
mod signature;
#[doc(hidden)]
pub mod sparse;
mod stack;
mod state;
#[doc(hidden)]
pub mod strided;
mod utilities;
mod verify;
mod workers;

use std::collections::HashMap;
use std::sync::LazyLock;

#[doc(hidden)]
pub use arithmetic::round_to_odd;
pub use call::{
    Argument, Arguments, AsArgument, Buffer, DynBuffer, DynValue, Foreign, ForeignArray,
    FromResult, Number, Results, Scalar,
};
#[doc(hidden)]
pub use call::{Entry, Surroundings, array_fits, memref_in};
pub use error::{Error, Result};
#[doc(hidden)]
pub use fault::Fault;
pub use fault::{BoxError, ErrorKind};
#[doc(hidden)]
pub use float_format::{FloatFormat, Special};
#[doc(hidden)]
pub use memory::{Block, GlobalMemory};
#[doc(hidden)]
pub use signature::{Access, Container, comma_separated};
pub use signature::{Element, ElementType, Layout, Parameter, Signature, ValueType};
use state::CallHandle;
#[doc(hidden)]
pub use state::{CallState, Failure, Site, report};
#[doc(hidden)]
pub use workers::{Core, wanted_threads};
pub use {half, ndarray, num_complex};

/// Lists functions with the names that they are linked under.
macro_rules! symbols {
    ($($name:expr => $function:expr),* $(,)?) => {
        vec![$(($name, $function as *const () as usize)),*]
    };
}
use symbols;

/// The address of the runtime's function `name`.
#[doc(hidden)]
pub fn lookup(name: &str) -> Option<usize> {
    static TABLE: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| {
        [
            state::symbols(),
            pool::symbols(),
            interrupt::symbols(),
            profile::symbols(),
            stack::symbols(),
            print::symbols(),
            sparse::symbols(),
            verify::symbols(),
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
#[doc(hidden)]
pub fn only_reads(name: &str) -> bool {
    let name = name.trim_start_matches("_mlir_ciface_");
    name.starts_with("printMemref") || name.starts_with("verifyMemRef")
}
