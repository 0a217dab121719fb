//! An op's attributes, as a mapping.

use mlir_core::{Attribute, OpId};
use pyo3::exceptions::{PyIndexError, PyKeyError};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList, PyString};
use pyo3::{PyTraverseError, PyVisit};

use crate::argument::Argument;
use crate::calls::Any;
use crate::context::Handle;
use crate::gil;
use crate::uniqued;

#[pyclass(frozen, mapping, module = "mlir.ir")]
pub struct OpAttributeMap(pub Handle<OpId>);

impl OpAttributeMap {
    fn entries(&self, py: Python<'_>) -> PyResult<Vec<(String, Attribute)>> {
        self.0.with(py, |ctx, id| {
            let named = ctx.op(id)?.attributes().into_iter();
            Ok(named
                .map(|(name, value)| (name.to_owned(), value))
                .collect())
        })
    }

    fn find(&self, py: Python<'_>, name: &str) -> PyResult<Option<Attribute>> {
        self.0.with(py, |ctx, id| Ok(ctx.op(id)?.attribute(name)))
    }
}

fn missing(name: &str) -> PyErr {
    PyKeyError::new_err(format!(
        "attempt to access a non-existent attribute '{name}'"
    ))
}

#[pymethods]
impl OpAttributeMap {
    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.0
            .with(py, |ctx, id| Ok(ctx.op(id)?.attributes().len()))
    }

    fn __contains__(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        Ok(self.find(py, name)?.is_some())
    }

    /// The attribute of a name, or the `NamedAttribute` at a position.
    fn __getitem__<'py>(&self, key: &Any<'py>) -> PyResult<Any<'py>> {
        let py = key.py();
        if let Ok(name) = key.cast::<PyString>() {
            let name = name.to_str()?;
            return uniqued::wrap(
                self.0.context(py),
                self.find(py, name)?.ok_or_else(|| missing(name))?,
            );
        }
        let entries = self.entries(py)?;
        let position = gil::position(key.extract()?, entries.len());
        let (name, value) = &entries[position
            .ok_or_else(|| PyIndexError::new_err("attempt to access out of bounds attribute"))?];
        py.import("mlir.ir")?.call_method1(
            "NamedAttribute",
            (name, uniqued::wrap(self.0.context(py), *value)?),
        )
    }

    fn __setitem__(&self, name: &str, attr: &Any<'_>) -> PyResult<()> {
        let value = Argument::extract(attr)?;
        self.0
            .with(attr.py(), |ctx, id| ctx.set_attribute(id, name, value))
    }

    fn __delitem__(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.0
            .with(py, |ctx, id| ctx.remove_attribute(id, name))?
            .map(drop)
            .ok_or_else(|| missing(name))
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.keys(py)?)?.try_iter()
    }

    #[pyo3(signature = (key, default = None))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        key: &str,
        default: Option<Any<'py>>,
    ) -> PyResult<Option<Any<'py>>> {
        self.find(py, key)?.map_or(Ok(default), |value| {
            uniqued::wrap(self.0.context(py), value).map(Some)
        })
    }

    fn keys(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(self
            .entries(py)?
            .into_iter()
            .map(|(name, _)| name)
            .collect())
    }

    fn values<'py>(&self, py: Python<'py>) -> PyResult<Vec<Any<'py>>> {
        Ok(self
            .items(py)?
            .into_iter()
            .map(|(_, value)| value)
            .collect())
    }

    fn items<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Any<'py>)>> {
        let wrap = |(name, value)| Ok((name, uniqued::wrap(self.0.context(py), value)?));
        self.entries(py)?.into_iter().map(wrap).collect()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}
