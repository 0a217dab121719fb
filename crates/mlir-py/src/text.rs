//! Text and bytes of any size.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

/// Text of any size. PyO3's own conversions panic when Python has no memory.
pub struct Text(pub String);

impl<'py> IntoPyObject<'py> for Text {
    type Target = PyString;
    type Output = Bound<'py, PyString>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyString::from_bytes(py, self.0.as_bytes())
    }
}

/// Bytes of any size.
pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let fill = |room: &mut [u8]| {
        room.copy_from_slice(bytes);
        Ok(())
    };
    PyBytes::new_with(py, bytes.len(), fill).map(Bound::into_any)
}
