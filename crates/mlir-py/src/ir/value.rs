//! `Value`, its two kinds, and its uses.

use std::sync::LazyLock;

use hashbrown::HashMap;
use mlir_core::{Context, OpId, TypeId, ValueId, ValueOwner};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyIterator, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::print::AsmState;
use super::{Block, OpView, OperationBase, PrintFlags};
use crate::calls::Invoke;
use crate::capsule::{self, Subject};
use crate::context::{Ctx, Handle, Turns};
use crate::gil::{self, Few, GilCell};
use crate::uniqued::{self, Argument, PyTypeId};

type Any<'py> = Bound<'py, PyAny>;

static CASTERS: LazyLock<GilCell<HashMap<TypeId, Py<PyAny>>>> = LazyLock::new(GilCell::default);

#[pyfunction]
pub fn set_value_caster(typeid: &PyTypeId, caster: Any<'_>, replace: bool) -> PyResult<()> {
    let replaced = CASTERS.with(caster.py(), |casters| {
        (replace || !casters.contains_key(&typeid.0))
            .then(|| casters.insert(typeid.0, caster.clone().unbind()))
    });
    replaced
        .map(drop)
        .ok_or_else(|| PyRuntimeError::new_err("Value caster is already registered"))
}

#[pyclass(frozen, subclass, generic, module = "mlir.ir")]
#[derive(Default)]
pub struct Value(gil::SetOnce<Handle<ValueId>>);

impl Value {
    /// An `OpResult` or a `BlockArgument`, or what the caster for its type makes of that.
    pub fn wrap<'py>(context: &Ctx<'py>, id: ValueId) -> PyResult<Any<'py>> {
        Self::find(context, |_| Ok(id))
    }

    /// As `wrap`, of the value that `find` names, in one turn.
    #[inline]
    pub fn find<'py>(
        context: &Ctx<'py>,
        find: impl FnOnce(&Context) -> mlir_core::Result<ValueId>,
    ) -> PyResult<Any<'py>> {
        let py = context.py();
        let (id, is_result, caster) = context.with(|ctx| {
            let id = find(ctx)?;
            let value = ctx.value(id)?;
            let caster = CASTERS.with(py, |casters| match casters.is_empty() {
                true => Ok(None),
                false => value
                    .ty()
                    .type_id(ctx)
                    .map(|id| Some(casters.get(&id)?.bind(py).clone())),
            })?;
            ctx.pin(id)
                .map(|()| (id, value.defining_op().is_some(), caster))
        })?;
        let base = PyClassInitializer::from(Self(Handle::of_pinned(context, id).into()));
        let value = match is_result {
            true => Bound::new(py, base.add_subclass(OpResult))?.into_any(),
            false => Bound::new(py, base.add_subclass(BlockArgument))?.into_any(),
        };
        match caster {
            Some(caster) => caster.invoke((value,)),
            None => Ok(value),
        }
    }

    pub fn wrap_as_base<'py>(context: &Ctx<'py>, id: ValueId) -> PyResult<Any<'py>> {
        Ok(Bound::new(context.py(), Self(Handle::new(context, id)?.into()))?.into_any())
    }

    #[inline]
    pub fn handle(&self) -> PyResult<&Handle<ValueId>> {
        self.0.get().ok_or_else(|| gil::uninitialized("Value"))
    }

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

    fn text(&self, py: Python<'_>, class: &str) -> PyResult<super::Text> {
        let text = self.read(py, |value| {
            let text = match value.defining_op() {
                Some(op) => op.to_text(&Default::default())?,
                None => value.to_string(),
            };
            mlir_core::check_memory(text.len())?;
            Ok(super::Text([class, "(", text.trim_end(), ")"].concat()))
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

    fn __str__(&self, py: Python<'_>) -> PyResult<super::Text> {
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
        super::lists::iterator("OpOperandIterator", PyList::new(py, uses)?)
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
        let to = super::create::operand(with_)?;
        self.handle()?
            .with(with_.py(), |ctx, id| ctx.replace_all_uses(id, to))
    }

    fn replace_all_uses_except(&self, with_: &Any<'_>, exceptions: &Any<'_>) -> PyResult<()> {
        let to = super::create::operand(with_)?;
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

    #[staticmethod]
    #[pyo3(name = "_CAPICreate", signature = (capsule, /))]
    fn from_capsule<'py>(capsule: &Any<'py>) -> PyResult<Any<'py>> {
        capsule::from_capsule("Value", capsule)
    }
}

#[pyclass(frozen, subclass, extends = Value, module = "mlir.ir")]
pub struct OpResult;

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

    fn __str__(slf: &Bound<'_, Self>) -> PyResult<super::Text> {
        slf.as_super().get().text(slf.py(), "OpResult")
    }

    #[getter]
    fn result_number(slf: &Bound<'_, Self>) -> PyResult<usize> {
        slf.as_super().get().position(slf.py())
    }
}

#[pyclass(frozen, subclass, extends = Value, module = "mlir.ir")]
pub struct BlockArgument;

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

    fn __str__(slf: &Bound<'_, Self>) -> PyResult<super::Text> {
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
