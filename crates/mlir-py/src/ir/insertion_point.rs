//! The native base of `InsertionPoint`.

use mlir_core::{BlockId, Context, InsertionPoint, OpId};
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::objects::{Block, Operation, OperationBase};
use crate::context::{Ctx, Handle, Turns, defaults};
use crate::gil::wrong_type;

enum Place {
    End(Handle<BlockId>),
    Before(Handle<OpId>),
}

#[pyclass(frozen, subclass, module = "mlir._native")]
pub struct BaseInsertionPoint(Place);

/// Where a new op goes: to `ip`, nowhere if that is `False`, and else to the current point.
/// The caller asks `follows_terminator`, in the turn that it takes anyway.
#[inline]
pub fn resolve_unchecked(
    py: Python<'_>,
    ip: Option<&Bound<'_, PyAny>>,
) -> PyResult<InsertionPoint> {
    Ok(match ip {
        None => defaults::current_place().unwrap_or(InsertionPoint::Detached),
        Some(given) if given.is(PyBool::new(py, false)) => InsertionPoint::Detached,
        Some(given) => given
            .cast::<BaseInsertionPoint>()
            .map_err(|_| wrong_type("an InsertionPoint or False", given))?
            .get()
            .place(),
    })
}

pub fn resolve(context: &Ctx<'_>, ip: Option<&Bound<'_, PyAny>>) -> PyResult<InsertionPoint> {
    let at = resolve_unchecked(context.py(), ip)?;
    match context.with(|ctx| follows_terminator(ctx, at))? {
        true => Err(after_terminator()),
        false => Ok(at),
    }
}

#[inline]
pub fn follows_terminator(ctx: &Context, at: InsertionPoint) -> mlir_core::Result<bool> {
    Ok(matches!(at, InsertionPoint::End(block) if ctx.block(block)?.terminator().is_some()))
}

#[cold]
pub fn after_terminator() -> PyErr {
    PyIndexError::new_err(
        "Cannot insert operation at the end of a block that already has a terminator. \
         Use InsertionPoint.at_block_terminator(block) to insert before it.",
    )
}

impl BaseInsertionPoint {
    pub fn context<'a, 'py>(&'a self, py: Python<'py>) -> &'a Ctx<'py> {
        match &self.0 {
            Place::End(block) => block.context(py),
            Place::Before(op) => op.context(py),
        }
    }

    #[inline]
    fn place(&self) -> InsertionPoint {
        match &self.0 {
            Place::Before(op) => InsertionPoint::Before(op.id),
            Place::End(block) => InsertionPoint::End(block.id),
        }
    }
}

#[pymethods]
impl BaseInsertionPoint {
    #[new]
    #[pyo3(signature = (block = None, *, beforeOperation = None))]
    #[expect(non_snake_case, reason = "upstream's signature")]
    fn new(
        py: Python<'_>,
        block: Option<&Bound<'_, PyAny>>,
        beforeOperation: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let given = block
            .or(beforeOperation)
            .ok_or_else(|| PyTypeError::new_err("InsertionPoint takes a block or an operation"))?;
        if let Ok(block) = given.cast::<Block>() {
            return Ok(Self(Place::End(block.get().0.duplicate(py)?)));
        }
        let op = given
            .cast::<OperationBase>()
            .map_err(|_| wrong_type("a Block or an operation", given))?
            .get();
        if op.read(py, |op| Ok(op.block().is_none()))? {
            return Err(PyValueError::new_err("Detached operations have no parent"));
        }
        Ok(Self(Place::Before(op.handle()?.duplicate(py)?)))
    }

    fn __enter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        let (context, place) = (slf.get().context(slf.py()).clone(), slf.get().place());
        defaults::push(&slf, context, Some(place));
        slf
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(slf: &Bound<'_, Self>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        defaults::leave(slf)
    }

    fn insert(slf: &Bound<'_, Self>, operation: &OperationBase) -> PyResult<()> {
        let py = slf.py();
        if operation.read(py, |op| Ok(op.block().is_some()))? {
            return Err(PyValueError::new_err(
                "Attempt to insert operation that is already attached",
            ));
        }
        let at = resolve(slf.get().context(py), Some(slf))?;
        operation.handle()?.with(py, |ctx, id| ctx.move_op(id, at))
    }

    #[getter]
    fn block<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match &self.0 {
            Place::End(block) => Block::wrap(block.context(py), block.id),
            Place::Before(op) => Operation::wrap(op.context(py), op.id)?.getattr("block"),
        }
    }

    #[getter]
    fn ref_operation<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, Operation>>> {
        match &self.0 {
            Place::End(_) => Ok(None),
            Place::Before(op) => Operation::wrap(op.context(py), op.id).map(Some),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        match &self.0 {
            Place::End(block) => block.traverse(&visit),
            Place::Before(op) => op.traverse(&visit),
        }
    }
}
