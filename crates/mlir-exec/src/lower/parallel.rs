//! Outlines parallel loops.

use mlir_core::{Context, OpId};

use crate::{Options, Report, Result};

pub(crate) fn outline(_: &mut Context, _: OpId, _: &Options, _: &mut Report) -> Result<()> {
    Ok(())
}
