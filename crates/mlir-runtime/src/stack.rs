//! How much of the thread's stack generated code may use.

// The compiler may call a kernel on a stack that it has made itself, which only `stacker` knows of.
#[cfg(feature = "compiler")]
use stacker::remaining_stack;

use crate::abi::names;
use crate::{interrupt, symbols};

/// What is kept for the frames that nothing checks: the runtime's, kernels' and the C library's.
const RESERVE: usize = 96 << 10;

/// Asks the system, since `stacker` would need a C compiler for each target.
#[cfg(not(feature = "compiler"))]
fn remaining_stack() -> Option<usize> {
    thread_local!(static STACK: std::ops::Range<usize> = own_stack());
    let here = 0_u8;
    let here = (&raw const here).addr();
    // A coroutine runs outside its thread's stack.
    STACK.with(|stack| stack.contains(&here).then(|| here - stack.start))
}

#[cfg(not(feature = "compiler"))]
fn own_stack() -> std::ops::Range<usize> {
    let (mut start, mut size) = (std::ptr::null_mut::<libc::c_void>(), 0);
    // SAFETY: the attributes are read and destroyed only if they were filled in.
    #[cfg(target_os = "linux")]
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start.addr()..start.addr() + size
}

/// The lowest address that a stack buffer may have.
extern "C" fn stack_limit() -> usize {
    let here = 0_u8;
    // A stack that the system cannot describe is not limited.
    remaining_stack().map_or(0, |left| (&raw const here).addr() - left + RESERVE)
}

/// Whether a recursive function may go on. Such a function need have no loop, so it polls too.
extern "C" fn descend() -> u8 {
    (interrupt::poll() == 0 && remaining_stack().is_none_or(|left| left > RESERVE)).into()
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    symbols![names::STACK_LIMIT => stack_limit, names::DESCEND => descend]
}
