//! A pipeline as the C API's pass manager, for capsules.

use std::ffi::c_void;

use mlir_core::sys;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{PyTraverseError, PyVisit};

use super::pipeline::{Pipeline, Step, pipeline_text};
use crate::context::{BaseContext, Ctx, Turns, capsule};

/// A copy of a `PassManager`'s built-in passes. The object keeps it, since native code takes the
/// handle out of a capsule and drops the capsule at once.
#[pyclass(frozen, module = "mlir._native")]
pub struct NativeCopy {
    raw: sys::MlirPassManager,
    context: Py<BaseContext>,
}

// SAFETY: a pass manager is not tied to a thread, and we only destroy it.
unsafe impl Send for NativeCopy {}
// SAFETY: as above.
unsafe impl Sync for NativeCopy {}

impl Drop for NativeCopy {
    fn drop(&mut self) {
        // SAFETY: this object owns the pass manager, and still holds its context.
        unsafe { sys::mlirPassManagerDestroy(self.raw) }
    }
}

unsafe extern "C" fn append(text: sys::MlirStringRef, buffer: *mut c_void) {
    if text.length > 0 {
        // SAFETY: MLIR passes live text, and we passed a vector with this callback.
        unsafe {
            (*buffer.cast::<Vec<u8>>())
                .extend_from_slice(std::slice::from_raw_parts(text.data.cast(), text.length))
        }
    }
}

#[pymethods]
impl NativeCopy {
    #[new]
    fn new(context: &Ctx<'_>, mut pipeline: Pipeline) -> PyResult<Self> {
        pipeline.steps.retain(|step| matches!(step, Step::Text(_)));
        // MLIR's parser reads one byte past the text.
        let terminated = pipeline_text(pipeline)? + "\0";
        let text = sys::MlirStringRef {
            data: terminated.as_ptr().cast(),
            length: terminated.len() - 1,
        };
        let mut complaint = Vec::<u8>::new();
        // SAFETY: the context is live, and `mlir-core` has accepted this pipeline.
        let (raw, parsed) = context.attempt(|ctx| unsafe {
            let raw = sys::mlirPassManagerCreate(ctx.as_raw());
            let passes = sys::mlirPassManagerGetAsOpPassManager(raw);
            (
                raw,
                sys::mlirParsePassPipeline(passes, text, Some(append), (&raw mut complaint).cast()),
            )
        })?;
        let copy = Self {
            raw,
            context: context.clone().unbind(),
        };
        if parsed.value == 0 {
            return Err(PyValueError::new_err(
                String::from_utf8_lossy(&complaint).into_owned(),
            ));
        }
        Ok(copy)
    }

    /// `manager` must hold this object.
    fn capsule<'py>(&self, manager: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::holding("PassManager", self.raw.ptr, manager)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.context)
    }
}

/// # Safety
/// The pass manager must be live.
pub unsafe fn text_of(raw: sys::MlirPassManager) -> String {
    let mut text = Vec::<u8>::new();
    // SAFETY: the caller's promise, and the callback gets the data that it expects.
    unsafe {
        sys::mlirPrintPassPipeline(
            sys::mlirPassManagerGetAsOpPassManager(raw),
            Some(append),
            (&raw mut text).cast(),
        )
    };
    String::from_utf8_lossy(&text).into_owned()
}
