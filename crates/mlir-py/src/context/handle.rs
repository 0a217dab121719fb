//! What every wrapper of an op, block, region or value holds.

use std::hash::Hash;

use mlir_core::{AnyId, Context, ErrorKind};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::base::{BaseContext, Ctx};
use super::turns::Turns;

/// An id that keeps its context alive, and pins its tree for as long as it is valid.
pub struct Handle<Id: Copy + Into<AnyId>> {
    context: Py<BaseContext>,
    pub id: Id,
}

impl<Id: Copy + Into<AnyId>> Handle<Id> {
    #[inline]
    pub fn new(context: &Ctx<'_>, id: Id) -> PyResult<Self> {
        context.with(|ctx| ctx.pin(id))?;
        Ok(Self::of_pinned(context, id))
    }

    /// Takes over a pin, which spares a second turn to the code that has just found the id.
    #[inline]
    pub fn of_pinned(context: &Ctx<'_>, id: Id) -> Self {
        Self {
            context: context.clone().unbind(),
            id,
        }
    }

    #[inline]
    pub fn context<'a, 'py>(&'a self, py: Python<'py>) -> &'a Ctx<'py> {
        self.context.bind(py)
    }

    #[inline]
    pub fn with<R>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Context, Id) -> mlir_core::Result<R>,
    ) -> PyResult<R> {
        self.context(py).with(|ctx| work(ctx, self.id))
    }

    /// As `with`, for an edit that a use would prevent. A use by IR that nothing holds any longer
    /// does not count, although that IR may not have been freed yet.
    pub fn without_garbage<R>(
        &self,
        py: Python<'_>,
        edit: impl Fn(&mut Context, Id) -> mlir_core::Result<R>,
    ) -> PyResult<R> {
        self.with(py, |ctx, id| match edit(ctx, id) {
            Err(error) if error.kind() == ErrorKind::InUse => {
                ctx.collect_all();
                edit(ctx, id)
            }
            other => other,
        })
    }

    pub fn duplicate(&self, py: Python<'_>) -> PyResult<Self> {
        Self::new(self.context(py), self.id)
    }

    pub fn hash(&self) -> u64
    where
        Id: Hash,
    {
        crate::gil::hash(self.id)
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.context)
    }
}

impl<Id: Copy + Into<AnyId>> Drop for Handle<Id> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: handles live in Python objects, and none is moved into detached work.
        let py = unsafe { crate::gil::in_destructor() };
        self.context.get().release(py, self.id.into());
    }
}
