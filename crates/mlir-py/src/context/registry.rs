//! `DialectRegistry`, which owns a registry of the C API.

use std::sync::LazyLock;

use hashbrown::HashMap;
use mlir_core::sys;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::capsule;
use crate::gil::{GilCell, Unowned};

/// The owner of each registry, by its address. Native code may hand back one that it was given.
static OWNERS: LazyLock<GilCell<HashMap<usize, Unowned>>> = LazyLock::new(GilCell::default);

/// Dialects that native code adds through the capsule. Those of LLVM itself are always there.
#[pyclass(frozen, module = "mlir.ir")]
pub struct DialectRegistry(sys::MlirDialectRegistry);

// SAFETY: a registry is not tied to a thread, and it is used only under the GIL.
unsafe impl Send for DialectRegistry {}
// SAFETY: as above.
unsafe impl Sync for DialectRegistry {}

#[pymethods]
impl DialectRegistry {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Bound<'_, Self>> {
        // SAFETY: the registry is new.
        unsafe { Self::adopt(py, sys::mlirDialectRegistryCreate()) }
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::holding("DialectRegistry", slf.get().0.ptr, slf)
    }
}

impl DialectRegistry {
    /// The object that owns the registry, which is a new one if none does yet.
    ///
    /// # Safety
    /// The registry must be live, and only such an object may destroy it.
    pub unsafe fn adopt(
        py: Python<'_>,
        raw: sys::MlirDialectRegistry,
    ) -> PyResult<Bound<'_, Self>> {
        let address = raw.ptr.addr();
        // SAFETY: an owner takes itself out of the table before its memory is freed.
        let known = OWNERS.with(py, |owners| unsafe { owners.get(&address)?.upgrade(py) });
        if let Some(owner) = known {
            return Ok(owner);
        }
        let made = Bound::new(py, Self(raw))?;
        OWNERS.with(py, |owners| owners.insert(address, Unowned::new(&made)));
        Ok(made)
    }

    pub fn as_raw(&self) -> sys::MlirDialectRegistry {
        self.0
    }
}

impl Drop for DialectRegistry {
    fn drop(&mut self) {
        Python::attach(|py| OWNERS.with(py, |owners| owners.remove(&self.0.ptr.addr())));
        // SAFETY: this object owns the registry, and its capsules hold this object.
        unsafe { sys::mlirDialectRegistryDestroy(self.0) }
    }
}
