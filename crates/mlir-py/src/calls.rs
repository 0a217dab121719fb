//! Calls into Python code that are safe on a daemon thread while the interpreter exits.
//!
//! Before 3.14, such a thread ends in `pthread_exit` when it next wants the GIL. That unwinds our
//! frames, and MLIR's, without the GIL. These calls stop the thread for good instead, as 3.14 does.

use pyo3::types::{PyString, PyTuple};
use pyo3::{BoundObject, ffi, prelude::*};

pub type Any<'py> = Bound<'py, PyAny>;
type Object = *mut ffi::PyObject;

struct StopThread;

impl Drop for StopThread {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

#[inline(never)]
fn call<'py>(function: &Any<'py>, arguments: &Bound<'py, PyTuple>) -> PyResult<Any<'py>> {
    type Declared = unsafe extern "C" fn(Object, Object) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object, Object) -> Object;
    // Hidden from the optimizer, which would believe PyO3's declaration that it cannot unwind.
    let declared: Declared = std::hint::black_box(ffi::PyObject_CallObject);
    // SAFETY: the two conventions differ only in that.
    let unwinding = unsafe { std::mem::transmute::<Declared, Unwinding>(declared) };
    let stop = StopThread;
    // SAFETY: both objects are live, the second is a tuple, and the GIL is held.
    let result = unsafe { unwinding(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(stop);
    // SAFETY: the result is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// As `function.invoke((argument,))`, without making a tuple.
#[inline(never)]
pub fn call_with<'py>(function: &Any<'py>, argument: &Any<'py>) -> PyResult<Any<'py>> {
    type Declared = unsafe extern "C" fn(Object, ...) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object, ...) -> Object;
    let declared: Declared = std::hint::black_box(ffi::PyObject_CallFunctionObjArgs);
    // SAFETY: as in `call`.
    let unwinding = unsafe { std::mem::transmute::<Declared, Unwinding>(declared) };
    let stop = StopThread;
    // SAFETY: both objects are live, null ends the list, and the GIL is held.
    let result = unsafe { unwinding(function.as_ptr(), argument.as_ptr(), Object::default()) };
    std::mem::forget(stop);
    // SAFETY: the result is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// What this crate uses in place of PyO3's `call1` and `call_method1`.
pub trait Invoke<'py> {
    fn invoke(&self, arguments: impl IntoPyObject<'py, Target = PyTuple>) -> PyResult<Any<'py>>;

    fn invoke_method(
        &self,
        name: impl IntoPyObject<'py, Target = PyString>,
        arguments: impl IntoPyObject<'py, Target = PyTuple>,
    ) -> PyResult<Any<'py>>;
}

impl<'py, T> Invoke<'py> for Bound<'py, T> {
    fn invoke(&self, arguments: impl IntoPyObject<'py, Target = PyTuple>) -> PyResult<Any<'py>> {
        let arguments = arguments.into_pyobject(self.py()).map_err(Into::into)?;
        call(self.as_any(), &arguments.into_bound())
    }

    fn invoke_method(
        &self,
        name: impl IntoPyObject<'py, Target = PyString>,
        arguments: impl IntoPyObject<'py, Target = PyTuple>,
    ) -> PyResult<Any<'py>> {
        self.as_any().getattr(name)?.invoke(arguments)
    }
}

/// Whether the interpreter has begun to exit, after which only this thread runs.
pub fn is_finalizing() -> bool {
    // SAFETY: this may be asked at any time.
    unsafe { ffi::Py_IsInitialized() == 0 }
}
