//! The object of a value, whose class a caster may choose.

use std::sync::LazyLock;

use hashbrown::HashMap;
use mlir_core::{Context, TypeId, ValueId};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{Ctx, Handle, Turns};
use crate::gil::{self, GilCell, wrong_type};
use crate::uniqued::PyTypeId;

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
pub struct Value(pub gil::SetOnce<Handle<ValueId>>);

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
        // In a tuple, the flag would become the `Result`'s tag, and have the id copied in odd pieces.
        let (mut is_result, mut caster) = (false, None);
        let id = context.with(|ctx| {
            let id = find(ctx)?;
            let value = ctx.value(id)?;
            is_result = value.defining_op().is_some();
            caster = CASTERS.with(py, |casters| match casters.is_empty() {
                true => Ok(None),
                false => value
                    .ty()
                    .type_id(ctx)
                    .map(|id| Some(casters.get(&id)?.bind(py).clone())),
            })?;
            ctx.pin(id).map(|()| id)
        })?;
        let base = PyClassInitializer::from(Self(Handle::of_pinned(context, id).into()));
        let value = match is_result {
            true => Bound::new(py, base.add_subclass(OpResult))?.into_any(),
            false => Bound::new(py, base.add_subclass(BlockArgument))?.into_any(),
        };
        match caster {
            Some(caster) => caster.call1((value,)),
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
}

#[pyclass(frozen, subclass, extends = Value, module = "mlir.ir")]
pub struct OpResult;

#[pyclass(frozen, subclass, extends = Value, module = "mlir.ir")]
pub struct BlockArgument;

impl Argument for ValueId {
    #[inline]
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(given
            .cast::<Value>()
            .map_err(|_| wrong_type("a Value", given))?
            .get()
            .handle()?
            .id)
    }
}
