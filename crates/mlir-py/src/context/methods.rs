//! The native methods of `Context`.

use mlir_core::{Context, Severity, sys};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyTuple};

use super::base::{BaseContext, Ctx};
use super::capsule::{self, Subject};
use super::defaults;
use super::entity::Uniqued;
use super::registry::DialectRegistry;
use super::turns::Turns;
use crate::argument::Argument;

#[pymethods]
impl BaseContext {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::create()
    }

    fn __enter__(slf: Ctx<'_>) -> PyResult<Ctx<'_>> {
        defaults::enter(&slf).map(|()| slf)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(slf: &Ctx<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        defaults::leave(slf)
    }

    #[getter]
    fn _address(slf: &Ctx<'_>) -> PyResult<usize> {
        slf.attempt(|ctx| ctx.as_raw().ptr.addr())
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(slf: &Ctx<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::make(slf, Subject::Context)
    }

    #[staticmethod]
    fn _get_live_count() -> usize {
        Context::live_count()
    }

    fn _get_live_module_count(&self, py: Python<'_>) -> usize {
        self.state.with(py, |state| state.modules.len())
    }

    fn _get_live_operation_count(&self, py: Python<'_>) -> usize {
        self.state.with(py, |state| state.operations.len())
    }

    fn _live_objects<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyAny>> {
        self.state.with(py, |state| {
            let held = state.modules.values().chain(state.operations.values());
            // SAFETY: an object takes itself out of these tables before its memory is freed.
            held.filter_map(|object| unsafe { object.upgrade(py) })
                .collect()
        })
    }

    #[getter]
    fn allow_unregistered_dialects(slf: &Ctx<'_>) -> PyResult<bool> {
        slf.attempt(|ctx| ctx.allows_unregistered_dialects())
    }

    #[setter]
    fn set_allow_unregistered_dialects(slf: &Ctx<'_>, allow: bool) -> PyResult<()> {
        slf.attempt(|ctx| ctx.set_allow_unregistered_dialects(allow))
    }

    fn enable_multithreading(slf: &Ctx<'_>, enable: bool) -> PyResult<()> {
        slf.attempt(|ctx| ctx.set_multithreading(enable))
    }

    fn get_num_threads(slf: &Ctx<'_>) -> PyResult<usize> {
        slf.attempt(|ctx| ctx.thread_count())
    }

    fn is_registered_operation(slf: &Ctx<'_>, operation_name: &str) -> PyResult<bool> {
        slf.attempt(|ctx| ctx.is_registered_op(operation_name))
    }

    fn load_all_available_dialects(slf: &Ctx<'_>) -> PyResult<()> {
        slf.attempt(|ctx| ctx.load_all_dialects())
    }

    fn _load_dialect(slf: &Ctx<'_>, namespace: &str) -> PyResult<bool> {
        slf.attempt(|ctx| ctx.load_dialect(namespace).is_ok())
    }

    fn append_dialect_registry(slf: &Ctx<'_>, registry: &DialectRegistry) -> PyResult<()> {
        // SAFETY: both are live, and the context copies what the registry holds.
        slf.attempt(|ctx| unsafe {
            sys::mlirContextAppendDialectRegistry(ctx.as_raw(), registry.as_raw())
        })
    }
}

#[pyfunction]
pub fn emit_error(location: &Bound<'_, Uniqued>, message: &str) -> PyResult<()> {
    let at = Argument::extract(location.as_any())?;
    location
        .get()
        .owner(location.py())?
        .with(|ctx| ctx.emit(Severity::Error, at, message))
}
