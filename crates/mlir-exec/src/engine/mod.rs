//! From the LLVM dialect to machine code in this process.

mod code;
mod glue;
mod library;
mod llvm;
mod plain;
mod unit;

pub(crate) use code::Code;
pub(crate) use glue::entry_name;
pub(crate) use library::Libraries;
pub(crate) use llvm::Host;
pub use llvm::{LoweredKind, LoweredType};
pub use plain::{Engine, EngineBuilder, Function};
pub(crate) use unit::Unit;
