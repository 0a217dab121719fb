//! Small `dense_resource` constants, as ordinary ones. MLIR's lowering crashes on one of rank 0.

use mlir_core::{Attribute, AttributeKind};

use crate::Result;
use crate::ir::{Module, error_at};

const SMALL_BYTES: usize = 16 << 10;

pub(crate) fn spell_out_small_resources(module: &mut Module<'_>) -> Result<()> {
    for id in module.find(|op| op.name().contains(".constant") || op.name().contains(".global"))? {
        for name in ["value", "initial_value"] {
            let (op, ctx) = (module.ctx.op(id)?, &*module.ctx);
            let Some(value) = op.attribute(name) else {
                continue;
            };
            let (
                Some(ty),
                AttributeKind::DenseResource {
                    name: resource,
                    bytes,
                    ..
                },
            ) = (value.ty(ctx)?, value.kind(ctx)?)
            else {
                continue;
            };
            let bytes = bytes.ok_or_else(|| {
                error_at(
                    op,
                    format!("the source lacks the data of the resource `{resource}`"),
                )
            })?;
            if bytes.len() < SMALL_BYTES {
                let dense = Attribute::dense_from_bytes(ctx, ty, bytes)?;
                module.ctx.set_attribute(id, name, dense)?;
            }
        }
    }
    Ok(())
}
