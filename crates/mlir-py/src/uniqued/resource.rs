//! Dense resources that borrow a Python buffer.

use std::sync::Arc;

use mlir_core::{Attribute, Type};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::argument::Argument;
use crate::calls::is_finalizing;
use crate::context::entity::{Entity, wrap_as_base};
use crate::context::{Turns, defaults};

/// An export of a contiguous buffer, which keeps its memory in place. Exporters may point into it.
struct Export(Box<ffi::Py_buffer>);

// SAFETY: the memory is only read, and the view is released under the GIL.
unsafe impl Send for Export {}
// SAFETY: as above.
unsafe impl Sync for Export {}

impl Export {
    fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is live, and the view is ours to fill.
        match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &raw mut *view, ffi::PyBUF_ND) } {
            0 => Ok(Self(view)),
            _ => Err(PyErr::fetch(object.py())),
        }
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // During finalization the buffer is leaked: its exporter may be half torn down.
        if !is_finalizing() {
            // SAFETY: the view was filled, is released once, and the GIL is held.
            Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&raw mut *self.0) });
        }
    }
}

struct Shared(Arc<Export>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        match usize::try_from(self.0.0.len) {
            // SAFETY: a contiguous export has this many bytes until it is released.
            Ok(length @ 1..) => unsafe { std::slice::from_raw_parts(self.0.0.buf.cast(), length) },
            _ => &[],
        }
    }
}

#[pyfunction]
pub fn dense_resource<'py>(
    buffer: &Bound<'py, PyAny>,
    name: &str,
    shaped: &Bound<'py, PyAny>,
    alignment: Option<usize>,
    context: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (context, ty): (_, Type) = (
        defaults::context(buffer.py(), Some(context))?,
        Argument::extract(shaped)?,
    );
    // Releasing may run Python code, so a buffer that is refused must outlast the turn.
    let export = Arc::new(Export::new(buffer)?);
    let made = context.with(|ctx| {
        Attribute::dense_resource_from_bytes(ctx, ty, name, Shared(export.clone()), alignment)
    })?;
    wrap_as_base(&context, Entity::Attribute(made))
}
