//! `Value`, its two kinds, and its uses.

use mlir_core::{OpId, ValueOwner};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyIterator, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::lists::{iterator, operand};
use super::objects::{Block, BlockArgument, OpResult, OpView, OperationBase, Value};
use super::print::{AsmState, PrintFlags};
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::capsule::{self, Subject};
use crate::context::{Ctx, Handle};
use crate::gil::{self, Few};
use crate::text::Text;
use crate::uniqued;

impl Value {
    #[inline]
    fn read<R>(&self, py: Python<'_>, read: impl FnOnce(mlir_core::Value<'_>) -> R) -> PyResult<R> {
        self.handle()?.with(py, |ctx, id| ctx.value(id).map(read))
    }

    fn position(&self, py: Python<'_>) -> PyResult<usize> {
        self.read(py, |value| match value.owner() {
            ValueOwner::Result(_, index) | ValueOwner::Argument(_, index) => index,
        })
    }

    fn cast_from(&self, source: &Bound<'_, Self>, class: &str, wants_result: bool) -> PyResult<()> {
        if source
            .get()
            .read(source.py(), |value| value.defining_op().is_some())?
            != wants_result
        {
            return Err(PyValueError::new_err(format!(
                "Cannot cast value to {class} (from {})",
                source.str()?
            )));
        }
        self.__init__(source.py(), source.get())
    }

    fn text(&self, py: Python<'_>, class: &str) -> PyResult<Text> {
        let text = self.read(py, |value| {
            let text = match value.defining_op() {
                Some(op) => op.to_text(&Default::default())?,
                None => value.to_string(),
            };
            mlir_core::check_memory(text.len())?;
            Ok(Text([class, "(", text.trim_end(), ")"].concat()))
        })?;
        text.map_err(|error| crate::context::plain_error(&error))
    }
}

#[pymethods]
impl Value {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    fn __init__(&self, py: Python<'_>, value: &Self) -> PyResult<()> {
        match self.0.set(value.handle()?.duplicate(py)?) {
            Err(other) if other.id != self.handle()?.id => Err(gil::uninitialized("Value")),
            _ => Ok(()),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0
            .get()
            .map_or(Ok(()), |handle| handle.traverse(&visit))
    }

    fn __eq__(&self, other: &Self) -> PyResult<bool> {
        Ok(self.handle()?.id == other.handle()?.id)
    }

    fn __hash__(&self) -> PyResult<u64> {
        Ok(self.handle()?.hash())
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<Text> {
        self.text(py, "Value")
    }

    fn dump(&self, py: Python<'_>) -> PyResult<()> {
        gil::write_stderr(py, &self.read(py, |value| format!("{value}\n"))?)
    }

    #[getter]
    fn context<'py>(&self, py: Python<'py>) -> PyResult<Ctx<'py>> {
        Ok(self.handle()?.context(py).clone())
    }

    #[getter(r#type)]
    fn ty<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        uniqued::wrap(
            self.handle()?.context(py),
            self.read(py, |value| value.ty())?,
        )
    }

    #[pyo3(name = "set_type")]
    fn change_type(&self, r#type: &Any<'_>) -> PyResult<()> {
        let ty = Argument::extract(r#type)?;
        self.handle()?
            .with(r#type.py(), |ctx, id| ctx.set_type(id, ty))
    }

    #[getter]
    fn location<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        uniqued::wrap(
            self.handle()?.context(py),
            self.read(py, |value| value.location())?,
        )
    }

    #[getter]
    fn owner<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let context = self.handle()?.context(py);
        let owner = self.read(py, |value| match value.owner() {
            ValueOwner::Result(op, _) => Ok(op.id()),
            ValueOwner::Argument(block, _) => Err(block.id()),
        })?;
        owner.map_or_else(
            |block| Block::wrap(context, block),
            |op| OpView::wrap(context, op),
        )
    }

    /// The uses as they are now, so that they can be changed meanwhile.
    #[getter]
    fn uses<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        let context = self.handle()?.context(py);
        let uses: Vec<_> = self.read(py, |value| {
            value
                .uses()
                .map(|one| (one.user.id(), one.operand_index))
                .collect()
        })?;
        let wrap = |(user, operand_number)| {
            Ok(OpOperand {
                user: Handle::new(context, user)?,
                operand_number,
            })
        };
        let uses = uses.into_iter().map(wrap).collect::<PyResult<Vec<_>>>()?;
        iterator("OpOperandIterator", PyList::new(py, uses)?)
    }

    /// `get_name(state)`, or with flags for a numbering of its own.
    #[pyo3(signature = (use_local_scope = None, use_name_loc_as_prefix = false, *, state = None))]
    fn get_name(
        &self,
        py: Python<'_>,
        use_local_scope: Option<&Any<'_>>,
        use_name_loc_as_prefix: bool,
        state: Option<&Bound<'_, AsmState>>,
    ) -> PyResult<String> {
        if let Some(state) = state.or_else(|| use_local_scope?.cast().ok()) {
            return state.get().name_of(py, self.handle()?.id);
        }
        let use_local_scope = use_local_scope.map_or(Ok(false), PyAnyMethods::is_truthy)?;
        let options = PrintFlags {
            use_local_scope,
            use_name_loc_as_prefix,
            ..PrintFlags::default()
        }
        .options();
        self.handle()?
            .with(py, |ctx, id| ctx.value(id)?.name(&options))
    }

    fn maybe_downcast<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Self::wrap(self.handle()?.context(py), self.handle()?.id)
    }

    #[pyo3(signature = (with_, /))]
    fn replace_all_uses_with(&self, with_: &Any<'_>) -> PyResult<()> {
        let to = operand(with_)?;
        self.handle()?
            .with(with_.py(), |ctx, id| ctx.replace_all_uses(id, to))
    }

    fn replace_all_uses_except(&self, with_: &Any<'_>, exceptions: &Any<'_>) -> PyResult<()> {
        let to = operand(with_)?;
        let spared: Few<OpId> = match exceptions.cast::<OperationBase>() {
            Ok(one) => [one.get().handle()?.id].into_iter().collect(),
            Err(_) => Argument::extract(exceptions)?,
        };
        self.handle()?.with(with_.py(), |ctx, id| {
            ctx.replace_uses_if(id, to, |one| !spared.contains(&one.user.id()))
        })
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::make(
            self.handle()?.context(py),
            Subject::Value(self.handle()?.id),
        )
    }
}

#[pymethods]
impl OpResult {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Value::default()).add_subclass(Self)
    }

    fn __init__(slf: &Bound<'_, Self>, value: &Bound<'_, Value>) -> PyResult<()> {
        slf.as_super().get().cast_from(value, "OpResult", true)
    }

    fn __str__(slf: &Bound<'_, Self>) -> PyResult<Text> {
        slf.as_super().get().text(slf.py(), "OpResult")
    }

    #[getter]
    fn result_number(slf: &Bound<'_, Self>) -> PyResult<usize> {
        slf.as_super().get().position(slf.py())
    }
}

#[pymethods]
impl BlockArgument {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Value::default()).add_subclass(Self)
    }

    fn __init__(slf: &Bound<'_, Self>, value: &Bound<'_, Value>) -> PyResult<()> {
        slf.as_super()
            .get()
            .cast_from(value, "BlockArgument", false)
    }

    fn __str__(slf: &Bound<'_, Self>) -> PyResult<Text> {
        slf.as_super().get().text(slf.py(), "BlockArgument")
    }

    #[getter]
    fn arg_number(slf: &Bound<'_, Self>) -> PyResult<usize> {
        slf.as_super().get().position(slf.py())
    }

    #[pyo3(name = "set_location")]
    fn change_location(slf: &Bound<'_, Self>, loc: &Any<'_>) -> PyResult<()> {
        let location = Argument::extract(loc)?;
        slf.as_super()
            .get()
            .handle()?
            .with(slf.py(), |ctx, id| ctx.set_argument_location(id, location))
    }
}

/// One use of a value.
#[pyclass(frozen, module = "mlir.ir")]
pub struct OpOperand {
    user: Handle<OpId>,
    #[pyo3(get)]
    operand_number: usize,
}

#[pymethods]
impl OpOperand {
    #[getter]
    fn owner<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        OpView::wrap(self.user.context(py), self.user.id)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.user.traverse(&visit)
    }
}
