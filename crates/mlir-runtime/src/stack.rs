//! How much of the thread's stack generated code may use.

use crate::abi::names;
use crate::{interrupt, symbols};

/// What is kept for the frames that nothing checks: the runtime's, kernels' and the C library's.
const RESERVE: usize = 96 << 10;

/// The lowest address that a stack buffer may have.
extern "C" fn stack_limit() -> usize {
    let here = 0_u8;
    // A stack that the system cannot describe is not limited.
    stacker::remaining_stack().map_or(0, |left| (&raw const here).addr() - left + RESERVE)
}

/// Whether a recursive function may go on. Such a function need have no loop, so it polls too.
extern "C" fn descend() -> u8 {
    (interrupt::poll() == 0 && stacker::remaining_stack().is_none_or(|left| left > RESERVE)).into()
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    symbols![names::STACK_LIMIT => stack_limit, names::DESCEND => descend]
}
