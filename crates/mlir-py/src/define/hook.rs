//! Python functions that `mlir-core` calls in the middle of a turn.

use mlir_core::{Context, Error, Op, OpId, Result};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::{PyWeakrefProxy, PyWeakrefReference};

use crate::calls::Any;
use crate::context::{BaseContext, Ctx};
use crate::ir::Operation;

/// A function, and the context that it works in. The context may hold this, so this does not hold it.
pub struct Hook {
    context: Py<PyWeakrefReference>,
    function: Py<PyAny>,
}

/// The function of a [`Hook`], at a moment when Python code may run.
pub struct Call<'a, 'py> {
    pub context: &'a Ctx<'py>,
    function: &'a Any<'py>,
}

impl<'py> Call<'_, 'py> {
    pub fn invoke(&self, arguments: impl PyCallArgs<'py>) -> PyResult<Any<'py>> {
        self.function.call1(arguments)
    }

    pub fn op(&self, op: Option<OpId>) -> PyResult<Option<Bound<'py, Operation>>> {
        op.map(|op| Operation::wrap(self.context, op)).transpose()
    }
}

impl Hook {
    pub fn new(context: &Ctx<'_>, function: &Any<'_>) -> PyResult<Self> {
        Ok(Self {
            context: PyWeakrefReference::new(context)?.unbind(),
            function: function.clone().unbind(),
        })
    }

    /// A hook for MLIR to hold, where Python's collector cannot see it. The `Context` object must
    /// keep the function, which may then refer to the context without keeping it alive.
    pub fn weak(context: &Ctx<'_>, function: &Any<'_>) -> PyResult<Self> {
        Self::new(context, PyWeakrefProxy::new(function)?.as_any())
    }

    /// Lends the context to Python code.
    pub fn edit<R>(
        &self,
        ctx: &mut Context,
        work: impl FnOnce(&Call<'_, '_>) -> PyResult<R>,
    ) -> Result<R> {
        Python::attach(|py| {
            let owner = self.context.bind(py).upgrade();
            let owner = owner.and_then(|owner| owner.cast_into::<BaseContext>().ok());
            let owner =
                owner.ok_or_else(|| Error::callback("the hook's Python context is gone"))?;
            BaseContext::lend(owner.as_unbound(), ctx, |context| {
                let function = self.function.bind(context.py());
                work(&Call { context, function })
            })
        })
    }

    /// Lets Python code read the context, and gives it an id for the op.
    pub fn read<R>(
        &self,
        (ctx, op): (&Context, Option<Op<'_>>),
        work: impl FnOnce(&Call<'_, '_>, Option<OpId>) -> PyResult<R>,
    ) -> Result<R> {
        // SAFETY: Python code reaches only the sandbox, which is lent in the context's place.
        unsafe { ctx.in_sandbox(op, |sandbox, op| self.edit(sandbox, |call| work(call, op))) }
    }
}
