//! The one `Operation` of an op, and views of it.

use std::sync::LazyLock;

use hashbrown::HashMap;
use mlir_core::{Op, OpId, ValueId};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{Ctx, Handle, Turns};
use crate::gil::{self, GilCell, Unowned, wrong_type};

pub enum Target {
    Own(Registered),
    /// An `OpView` holds the op's one `Operation`.
    ViewOf(Py<OperationBase>),
}

/// The handle of an `Operation`, which is in its context's table for as long as this lives.
pub struct Registered(pub Handle<OpId>);

impl Drop for Registered {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this lives only in an `Operation`.
        let py = unsafe { gil::in_destructor() };
        let state = &self.0.context(py).get().state;
        state.with(py, |state| {
            Unowned::forget(py, &mut state.operations, self.0.id)
        });
    }
}

#[pyclass(frozen, subclass, name = "_OperationBase", module = "mlir.ir")]
#[derive(Default)]
pub struct OperationBase(pub gil::SetOnce<Target>);

impl OperationBase {
    #[inline]
    pub fn handle(&self) -> PyResult<&Handle<OpId>> {
        match self.0.get() {
            Some(Target::Own(own)) => Ok(&own.0),
            Some(Target::ViewOf(operation)) => operation.get().handle(),
            None => Err(gil::uninitialized("OpView")),
        }
    }

    #[inline]
    pub fn read<R>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(Op<'_>) -> mlir_core::Result<R>,
    ) -> PyResult<R> {
        self.handle()?.with(py, |ctx, id| read(ctx.op(id)?))
    }

    #[inline]
    pub fn owner<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Ctx<'py>> {
        Ok(self.handle()?.context(py))
    }

    #[inline]
    pub fn only_result(&self, py: Python<'_>) -> PyResult<ValueId> {
        let found = self.handle()?.with(py, |ctx, id| {
            let op = ctx.op(id)?;
            Ok(match op.result_count() {
                1 => Ok(ctx.result(id, 0)?),
                count => Err(format!(
                    "Cannot call .result on operation {} which has {count} results",
                    op.name()
                )),
            })
        })?;
        found.map_err(|start| {
            PyValueError::new_err(start + " (it is only valid for operations with a single result)")
        })
    }
}

impl Argument for OpId {
    #[inline]
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        let op = given
            .cast::<OperationBase>()
            .map_err(|_| wrong_type("an Operation or OpView", given))?;
        Ok(op.get().handle()?.id)
    }
}

#[pyclass(frozen, extends = OperationBase, module = "mlir.ir")]
pub struct Operation;

impl Operation {
    /// The one object for an op.
    #[inline]
    pub fn wrap<'py>(context: &Ctx<'py>, id: OpId) -> PyResult<Bound<'py, Self>> {
        Self::of_handle(context, Handle::new(context, id)?)
    }

    #[inline]
    pub fn of_handle<'py>(context: &Ctx<'py>, handle: Handle<OpId>) -> PyResult<Bound<'py, Self>> {
        let (py, state, id) = (context.py(), &context.get().state, handle.id);
        let base = OperationBase(Target::Own(Registered(handle)).into());
        let made = Bound::new(py, PyClassInitializer::from(base).add_subclass(Self))?;
        Ok(state.with(py, |state| Unowned::share(&mut state.operations, id, &made)))
    }
}

/// What `mlir._ir.registry` has answered for each op name.
static CLASSES: LazyLock<GilCell<HashMap<String, Py<PyType>>>> = LazyLock::new(GilCell::default);

#[pyfunction]
pub fn forget_op_classes(py: Python<'_>) {
    drop(CLASSES.with(py, std::mem::take));
}

#[cold]
fn look_up_class(py: Python<'_>, name: String) -> PyResult<Bound<'_, PyType>> {
    let found = py
        .import("mlir._ir.registry")?
        .call_method1("op_class", (&name,))?;
    let class = found
        .cast_into()
        .unwrap_or_else(|_| py.get_type::<OpView>());
    gil::require_subclass::<OpView>(&class)?;
    drop(CLASSES.with(py, |classes| classes.insert(name, class.clone().unbind())));
    Ok(class)
}

#[pyclass(frozen, subclass, extends = OperationBase, module = "mlir.ir")]
pub struct OpView;

impl OpView {
    /// A view of the class registered for the op's name.
    pub fn wrap<'py>(context: &Ctx<'py>, id: OpId) -> PyResult<Any<'py>> {
        let py = context.py();
        let known = context.with(|ctx| {
            let name = ctx.op(id)?.name();
            let class = CLASSES.with(py, |classes| Some(classes.get(name)?.bind(py).clone()));
            ctx.pin(id).map(|()| class.ok_or_else(|| name.to_owned()))
        })?;
        let operation = Operation::of_handle(context, Handle::of_pinned(context, id))?;
        Self::of_class(
            &known.or_else(|name| look_up_class(py, name))?,
            operation.into_super(),
        )
    }

    #[inline]
    pub fn of_class<'py>(
        class: &Bound<'py, PyType>,
        operation: Bound<'py, OperationBase>,
    ) -> PyResult<Any<'py>> {
        let base = OperationBase(Target::ViewOf(operation.unbind()).into());
        gil::instance(class, PyClassInitializer::from(base).add_subclass(Self)).map(Bound::into_any)
    }

    #[inline]
    pub fn attach(view: &Bound<'_, Self>, operation: Bound<'_, OperationBase>) -> PyResult<()> {
        let attached = view
            .as_super()
            .get()
            .0
            .set(Target::ViewOf(operation.unbind()));
        attached.map_err(|_| gil::uninitialized("OpView"))
    }
}
