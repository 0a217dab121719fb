//! What the other modules share for working with the interpreter.

use pyo3::{ffi, prelude::*};

pub type Any<'py> = Bound<'py, PyAny>;

/// As `function.call1((argument,))`, which makes a tuple under the stable ABI.
pub fn call_with<'py>(function: &Any<'py>, argument: &Any<'py>) -> PyResult<Any<'py>> {
    let (py, end) = (function.py(), std::ptr::null_mut::<ffi::PyObject>());
    // SAFETY: both objects are live, and null ends the list. The result is a new reference, or null.
    unsafe {
        let result = ffi::PyObject_CallFunctionObjArgs(function.as_ptr(), argument.as_ptr(), end);
        Bound::from_owned_ptr_or_err(py, result)
    }
}

/// Whether the interpreter has begun to exit, after which only this thread runs.
pub fn is_finalizing() -> bool {
    // SAFETY: this may be asked at any time.
    unsafe { ffi::Py_IsInitialized() == 0 }
}
