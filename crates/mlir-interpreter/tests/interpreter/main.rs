//! The interpreter against known values, and the compiler against the interpreter.

mod case;
mod differential;
mod generate;
mod known;
