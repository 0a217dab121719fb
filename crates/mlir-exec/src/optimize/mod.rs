//! Makes kernels fast.

use std::fmt;

use mlir_core::{Context, OpId};

use crate::{Options, Result};

/// What the optimizer did to each operation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {}

impl fmt::Display for Report {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

pub(crate) fn tensors(_: &mut Context, _: OpId, _: &Options, _: &mut Report) -> Result<()> {
    Ok(())
}

pub(crate) fn buffers(_: &mut Context, _: OpId, _: &Options, _: &mut Report) -> Result<()> {
    Ok(())
}
