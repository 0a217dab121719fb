//! The objects of regions and blocks.

use mlir_core::{BlockId, RegionId};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{Ctx, Handle};
use crate::gil::wrong_type;

#[pyclass(frozen, module = "mlir.ir")]
pub struct Region(pub Handle<RegionId>);

impl Region {
    pub fn wrap<'py>(context: &Ctx<'py>, id: RegionId) -> PyResult<Any<'py>> {
        Self(Handle::new(context, id)?).into_bound_py_any(context.py())
    }
}

#[pyclass(frozen, module = "mlir.ir")]
pub struct Block(pub Handle<BlockId>);

impl Block {
    pub fn wrap<'py>(context: &Ctx<'py>, id: BlockId) -> PyResult<Any<'py>> {
        Self(Handle::new(context, id)?).into_bound_py_any(context.py())
    }

    pub fn read<R>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(mlir_core::Block<'_>) -> R,
    ) -> PyResult<R> {
        self.0.with(py, |ctx, id| ctx.block(id).map(read))
    }
}

impl Argument for BlockId {
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(given
            .cast::<Block>()
            .map_err(|_| wrong_type("a Block", given))?
            .get()
            .0
            .id)
    }
}
