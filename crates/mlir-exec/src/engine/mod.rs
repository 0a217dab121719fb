//! From the LLVM dialect, and from generated pieces, to object files.

mod glue;
mod llvm;
mod unit;

pub(crate) use glue::{callback_symbol, entry_name, implements, packed_name, quoted};
pub(crate) use llvm::{Effort, Linked, Machine, mlirExecRunLoadHook};
pub use llvm::{LoweredKind, LoweredType};
pub(crate) use unit::{ALLOCATORS, CONSTRUCT, DESTROY, Unit};
