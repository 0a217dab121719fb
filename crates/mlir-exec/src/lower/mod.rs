//! Lowers the code between kernels to the LLVM dialect, with its checks.

mod failures;
mod functions;
mod globals;
mod lanes;
mod lines;
mod parallel;
mod positions;
mod stock;
mod traps;
mod views;

pub(crate) use failures::prepare_for_translation;
pub(crate) use globals::{Contents, Encoding, Global, take_globals};
pub(crate) use lines::keep_lines;
use mlir_core::Op;
pub(crate) use parallel::outline_parallel_loops;
pub(crate) use stock::pin_masked_loads;

use crate::ir::Module;
use crate::read::effects::is_view;
use crate::{Options, Result};

/// Whether all that the module computes is in its kernels, so that LLVM has little to gain on the rest.
pub(crate) fn only_launches(module: Op<'_>) -> bool {
    module
        .descendants()
        .all(|op| match op.name().split_once('.') {
            Some(("arith" | "index" | "affine" | "cf" | "func" | "builtin", name)) => {
                !matches!(name, "br" | "cond_br" | "switch" | "for" | "parallel")
                    && (name == "constant" || !op.results().any(is_vector))
            }
            Some(("memref", name)) => is_view(op.name()) || !name.contains("atomic"),
            Some(("llvm", name)) => matches!(name, "func" | "call" | "mlir.constant"),
            _ => false,
        })
}

fn is_vector(value: mlir_core::Value<'_>) -> bool {
    matches!(
        value.ty().kind(value.context()),
        Ok(mlir_core::TypeKind::Vector { .. })
    )
}

/// Lowers whatever is left, in the plainest way. Closures define the functions in `callbacks`.
pub(crate) fn to_llvm(
    module: &mut Module<'_>,
    options: &Options,
    callbacks: &[String],
) -> Result<()> {
    stock::expand_reallocations(module)?;
    failures::locate_allocations_and_callbacks(module, callbacks)?;
    stock::lower(module)?;
    if options.checked {
        traps::guard_divisions(module)?;
        if !options.standalone {
            traps::guard_stack(module)?;
        }
    }
    prepare_for_translation(module)
}
