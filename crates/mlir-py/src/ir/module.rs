//! `Module`: a root op that is a `builtin.module`.

use std::path::PathBuf;

use mlir_core::{OpId, PrintOptions};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyCapsule;
use pyo3::{PyTraverseError, PyVisit};

use super::objects::{Block, Operation};
use crate::argument::Argument;
use crate::context::capsule::{self, Subject};
use crate::context::{Ctx, Handle, Turns, defaults};
use crate::gil::{self, Unowned};
use crate::text::Text;

const PARSE_FAILURE: &str = "Unable to parse module assembly";

#[pyclass(frozen, weakref, module = "mlir.ir")]
pub struct Module(pub Handle<OpId>);

impl Module {
    pub fn wrap<'py>(context: &Ctx<'py>, id: OpId) -> PyResult<Bound<'py, Self>> {
        let (py, state) = (context.py(), &context.get().state);
        let made = Bound::new(py, Self(Handle::new(context, id)?))?;
        Ok(state.with(py, |state| Unowned::share(&mut state.modules, id, &made)))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        Python::attach(|py| {
            let state = &self.0.context(py).get().state;
            state.with(py, |state| {
                Unowned::forget(py, &mut state.modules, self.0.id)
            });
        });
    }
}

#[pymethods]
impl Module {
    #[staticmethod]
    #[pyo3(signature = (asm, context = None))]
    fn parse<'py>(
        asm: &Bound<'py, PyAny>,
        context: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, Self>> {
        let (context, source): (_, PyBackedBytes) = (
            defaults::context(asm.py(), context)?,
            Argument::extract(asm)?,
        );
        let source = &*source;
        Self::wrap(
            &context,
            context.with_detached(PARSE_FAILURE, |ctx| ctx.parse_module_named(source, "-"))?,
        )
    }

    #[staticmethod]
    #[pyo3(name = "parseFile", signature = (path, context = None))]
    fn parse_file<'py>(
        py: Python<'py>,
        path: PathBuf,
        context: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, Self>> {
        let context = defaults::context(py, context)?;
        Self::wrap(
            &context,
            context.with_detached(PARSE_FAILURE, |ctx| ctx.parse_file(path))?,
        )
    }

    #[staticmethod]
    #[pyo3(signature = (loc = None))]
    fn create<'py>(py: Python<'py>, loc: Option<&Bound<'py, PyAny>>) -> PyResult<Bound<'py, Self>> {
        let (context, location) = defaults::location(py, loc)?;
        Self::wrap(&context, context.with(|ctx| ctx.create_module(location))?)
    }

    #[getter]
    fn context<'py>(&self, py: Python<'py>) -> Ctx<'py> {
        self.0.context(py).clone()
    }

    #[getter]
    fn operation<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Operation>> {
        Operation::wrap(self.0.context(py), self.0.id)
    }

    #[getter]
    fn body<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Block::wrap(self.0.context(py), self.0.with(py, |ctx, id| ctx.body(id))?)
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<Text> {
        self.0.with(py, |ctx, id| {
            ctx.op(id)?.to_text(&PrintOptions::default()).map(Text)
        })
    }

    fn dump(&self, py: Python<'_>) -> PyResult<()> {
        gil::write_stderr(py, &self.__str__(py)?.0)
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::make(self.0.context(py), Subject::Module(self.0.id))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}
