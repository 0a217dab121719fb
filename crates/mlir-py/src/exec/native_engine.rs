//! A module as the C API's execution engine, for capsules.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use mlir_core::{Context, sys};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::context::{capsule, plain_error};

fn string_ref(bytes: &[u8]) -> sys::MlirStringRef {
    sys::MlirStringRef {
        data: bytes.as_ptr().cast(),
        length: bytes.len(),
    }
}

/// A second compilation of an `ExecutionEngine`'s module, by MLIR's own engine.
#[pyclass(frozen, module = "mlir._native")]
pub struct NativeEngine(sys::MlirExecutionEngine);

// SAFETY: an engine is not tied to a thread, and we use it only with the GIL.
unsafe impl Send for NativeEngine {}
// SAFETY: as above.
unsafe impl Sync for NativeEngine {}

impl Drop for NativeEngine {
    fn drop(&mut self) {
        // SAFETY: this object owns the engine.
        unsafe { sys::mlirExecutionEngineDestroy(self.0) }
    }
}

#[pymethods]
impl NativeEngine {
    /// Our own engine must have accepted the same module and options.
    #[new]
    fn new(
        bytecode: &[u8],
        opt_level: i32,
        shared_libs: Vec<PathBuf>,
        pic: bool,
    ) -> PyResult<Self> {
        let mut ctx = Context::new();
        ctx.set_allow_unregistered_dialects(true);
        let module = ctx
            .parse_module(bytecode)
            .and_then(|module| ctx.op(module))
            .map_err(|error| plain_error(&error))?;
        let paths: Vec<_> = shared_libs
            .iter()
            .map(|path| string_ref(path.as_os_str().as_bytes()))
            .collect();
        // SAFETY: the module verifies and translates, and the engine keeps neither it nor the paths.
        let raw = unsafe {
            let module = sys::mlirModuleFromOperation(module.as_raw());
            sys::mlirExecutionEngineCreate(
                module,
                opt_level,
                paths.len() as i32,
                paths.as_ptr(),
                true,
                pic,
            )
        };
        match raw.ptr.is_null() {
            true => Err(PyRuntimeError::new_err(
                "MLIR's own execution engine cannot compile the module",
            )),
            false => Ok(Self(raw)),
        }
    }

    fn register(&self, name: &str, address: usize) {
        let address = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the engine is live, and the Python class keeps the callback alive.
        unsafe {
            sys::mlirExecutionEngineRegisterSymbol(self.0, string_ref(name.as_bytes()), address)
        }
    }

    /// `engine` must hold this object.
    fn capsule<'py>(&self, engine: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::holding("ExecutionEngine", self.0.ptr, engine)
    }
}
