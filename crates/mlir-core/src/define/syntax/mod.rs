//! Custom syntax, from a format string in the style of MLIR's `assemblyFormat`.

mod check;
mod format;
mod parse;
mod parser;
mod print;

pub(super) use format::Format;
pub(super) use parse::{parse_op, parse_parametric};
pub(super) use parser::Parser;
pub(super) use print::{Printer, print_op, print_parametric};
