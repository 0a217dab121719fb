//! `mlir.jit` and `mlir.execution_engine`.

mod arrays;
mod engine;
mod jit;
mod native_engine;
mod plain_call;
mod profile;

use mlir_exec::{BoxError, Error, ErrorKind};
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::context::{Raised, plain_error};

/// The exception that Python code raised, on its way back out of Rust.
fn raised(cause: BoxError) -> PyErr {
    cause.downcast::<Raised>().map_or_else(
        |other| PyRuntimeError::new_err(other.to_string()),
        |raised| raised.0,
    )
}

#[cold]
fn translate(py: Python<'_>, error: Error) -> PyErr {
    let error = match error.into_callback_error() {
        Ok(cause) => return raised(cause),
        Err(error) => error,
    };
    let message = error.to_string();
    let of_jit =
        |made: PyResult<Bound<'_, PyAny>>| made.map_or_else(|other| other, PyErr::from_value);
    match (error.kind(), error.ir_error()) {
        (_, Some(cause))
            if matches!(
                cause.kind(),
                mlir_core::ErrorKind::Stale(_) | mlir_core::ErrorKind::OutOfMemory
            ) =>
        {
            plain_error(cause)
        }
        (ErrorKind::Type | ErrorKind::Unsupported, _) => PyTypeError::new_err(message),
        (
            ErrorKind::Shape
            | ErrorKind::Layout
            | ErrorKind::ReadOnly
            | ErrorKind::Range
            | ErrorKind::InvalidOption,
            _,
        ) => PyValueError::new_err(message),
        (ErrorKind::Io, _) => PyOSError::new_err(message),
        (ErrorKind::Kernel, _) => of_jit(
            py.import("mlir.jit")
                .and_then(|jit| jit.call_method1("KernelError", (message,))),
        ),
        (ErrorKind::Compile | ErrorKind::Link, _) => of_jit(
            py.import("mlir.jit")
                .and_then(|jit| jit.call_method1("CompileError", (message, PyTuple::empty(py)))),
        ),
        _ => PyRuntimeError::new_err(message),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::export!(module: jit::BaseProgram, jit::Kernel, profile::Profile, profile::KernelProfile, engine::Engine, native_engine::NativeEngine, engine::Function;)
}
