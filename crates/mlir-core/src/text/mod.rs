//! Text and bytecode, in and out.

mod encoding;
pub(crate) mod nesting;
mod parse;
pub(crate) mod print;
mod traps;

pub use encoding::decode_source;
pub use print::{PrintOptions, Printer};
