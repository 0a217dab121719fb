//! PDL patterns as the C API's frozen set, for capsules.

use mlir_core::{Op, sys};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{PyTraverseError, PyVisit};

use crate::context::{BaseContext, capsule};
use crate::ir::OperationBase;

#[pyclass(frozen, module = "mlir._native")]
pub struct NativePatterns {
    raw: sys::MlirFrozenRewritePatternSet,
    context: Py<BaseContext>,
}

// SAFETY: a frozen set is not tied to a thread, and we only destroy it.
unsafe impl Send for NativePatterns {}
// SAFETY: as above.
unsafe impl Sync for NativePatterns {}

impl Drop for NativePatterns {
    fn drop(&mut self) {
        // SAFETY: this object owns the set, and still holds its context.
        unsafe { sys::mlirFrozenRewritePatternSetDestroy(self.raw) }
    }
}

fn calls_function(op: Op<'_>) -> bool {
    op.name().starts_with("pdl.apply_native")
        || (op.name() == "pdl.rewrite" && op.attribute("name").is_some())
}

#[pymethods]
impl NativePatterns {
    /// `None` if a pattern calls a function, since a native driver would not hear of that one's edits.
    #[staticmethod]
    fn of(py: Python<'_>, module: &OperationBase) -> PyResult<Option<Self>> {
        let raw = module.read(py, |module| {
            module.verify()?;
            let is_plain = module.is_module() && !module.descendants().any(calls_function);
            // SAFETY: the module verifies. Each call moves out what the one before has made.
            Ok(is_plain.then(|| unsafe {
                let copy = sys::mlirModuleFromOperation(sys::mlirOperationClone(module.as_raw()));
                let patterns = sys::mlirPDLPatternModuleFromModule(copy);
                let set = sys::mlirRewritePatternSetFromPDLPatternModule(patterns);
                sys::mlirPDLPatternModuleDestroy(patterns);
                let frozen = sys::mlirFreezeRewritePattern(set);
                sys::mlirRewritePatternSetDestroy(set);
                frozen
            }))
        })?;
        let context = module.owner(py)?.clone().unbind();
        Ok(raw.map(|raw| Self { raw, context }))
    }

    /// `set` must hold this object.
    fn capsule<'py>(&self, set: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::holding("FrozenRewritePatternSet", self.raw.ptr, set)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.context)
    }
}
