//! The settings that shape generated code.

use crate::Target;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Out-of-bounds accesses and integer division by zero end the call with an error.
    pub checked: bool,
    /// Floating-point operations keep the source's order.
    pub strict: bool,
    /// Without it, a kernel gets MLIR's stock lowering.
    pub optimize: bool,
    /// Loops look for an interrupt.
    pub polls: bool,
    /// Each kernel is timed.
    pub profile: bool,
    /// The code is for an object file, which has no runtime to call.
    pub standalone: bool,
    /// The code has the names and lines of its source, for debuggers and profilers.
    pub debug_info: bool,
    pub target: Target,
}
