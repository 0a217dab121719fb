//! Text and bytecode, in and out.

mod bytecode;
mod cursor;
mod encoding;
mod linalg;
pub(crate) mod nesting;
mod parse;
pub(crate) mod print;
#[cfg(target_os = "linux")]
mod quarantine;
mod traps;

pub use encoding::decode_source;
pub use print::{PrintOptions, Printer};
