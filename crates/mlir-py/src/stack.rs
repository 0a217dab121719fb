//! Python 3.14 guards against recursion by the bounds of the thread's stack, but `mlir-core` may run a
//! pass or a pattern on another one.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use pyo3::{ffi, prelude::*};

type Set = unsafe extern "C" fn(*mut ffi::PyThreadState, usize, usize) -> c_int;
type Reset = unsafe extern "C" fn(*mut ffi::PyThreadState);

/// They are outside the stable ABI, and older versions of Python lack them.
static FUNCTIONS: LazyLock<Option<(Set, Reset)>> = LazyLock::new(|| {
    let names = [
        c"PyUnstable_ThreadState_SetStackProtection",
        c"PyUnstable_ThreadState_ResetStackProtection",
    ];
    // SAFETY: the names end in a zero.
    let [set, reset] = names.map(|name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) });
    // SAFETY: the functions have these types, and null is `None`.
    unsafe {
        std::mem::transmute::<*mut c_void, Option<Set>>(set)
            .zip(std::mem::transmute::<*mut c_void, Option<Reset>>(reset))
    }
});

thread_local! {
    /// The lowest address and the size that Python was last given. `None` for the thread's own stack.
    static BOUNDS: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Tells Python which stack it runs on, until this is dropped.
pub struct CurrentStack<'py> {
    py: Python<'py>,
    earlier: Option<(usize, usize)>,
}

impl<'py> CurrentStack<'py> {
    pub fn announce(py: Python<'py>) -> Option<Self> {
        FUNCTIONS.as_ref()?;
        let left = stacker::remaining_stack()?;
        let earlier = BOUNDS.get();
        set_bounds(
            py,
            Some(((&raw const left).addr().checked_sub(left)?, left)),
        );
        Some(Self { py, earlier })
    }
}

impl Drop for CurrentStack<'_> {
    fn drop(&mut self) {
        set_bounds(self.py, self.earlier);
    }
}

fn set_bounds(py: Python<'_>, bounds: Option<(usize, usize)>) {
    let Some((set, reset)) = *FUNCTIONS else {
        return;
    };
    BOUNDS.set(bounds);
    // SAFETY: this thread holds the GIL, and the bounds are those of a stack that it is running on.
    unsafe {
        let thread = ffi::PyThreadState_Get();
        match bounds {
            // Python refuses a very small stack, and then keeps the bounds that it had.
            Some((lowest, size)) if set(thread, lowest, size) != 0 => drop(PyErr::take(py)),
            Some(_) => {}
            None => reset(thread),
        }
    }
}
