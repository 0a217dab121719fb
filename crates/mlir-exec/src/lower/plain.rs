//! MLIR's stock lowering, for whatever the optimizer has left.

use super::{functions, lanes, positions, views};
use crate::Result;
use crate::ir::{Module, run_needed};
use crate::memory::stack;

/// Passes in order, each with the prefixes of the ops that call for it. An empty prefix is always present.
const STRUCTURED: &[(&[&str], &str)] = &[
    (&["bufferization."], "convert-bufferization-to-memref"),
    (&["linalg."], "convert-linalg-to-loops"),
    (&["vector.mask"], "func.func(lower-vector-mask)"),
    (
        &["vector.multi_reduction"],
        "func.func(lower-vector-multi-reduction)",
    ),
];

const SCALARS: &[(&[&str], &str)] = &[
    // Unrolled, since the loop form puts its stack memory inside the user's loops.
    (
        &["vector.transfer", "vector.print"],
        "convert-vector-to-scf{full-unroll}",
    ),
    (&["memref.reshape", "memref.atomic_rmw"], "memref-expand"),
    (&["complex."], "convert-complex-to-standard"),
    (&["arith.scaling"], "arith-expand"),
];

const TO_LLVM: &[(&[&str], &str)] = &[
    (&["math.ipowi"], "convert-math-to-funcs"),
    (&["affine."], "lower-affine"),
    (
        &["math."],
        "convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm",
    ),
    (
        &["vector.", "math."],
        "convert-vector-to-llvm{force-32bit-vector-indices=false}",
    ),
    (
        &[""],
        "convert-scf-to-cf,convert-arith-to-llvm,convert-to-llvm,reconcile-unrealized-casts",
    ),
];

/// A reallocation is an allocation, which the runtime must hear of before the rest is lowered.
pub(super) fn expand_reallocations(module: &mut Module<'_>) -> Result<()> {
    run_needed(
        module.ctx,
        module.id,
        &[(&["memref.realloc"], "expand-realloc")],
    )
}

pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    run_needed(module.ctx, module.id, STRUCTURED)?;
    module.rewrite(lanes::applies, lanes::to_loop)?;
    run_needed(module.ctx, module.id, SCALARS)?;
    stack::hoist_fixed_buffers(module.ctx, module.id)?;
    stack::release_after_iterations(module.ctx, module.id)?;
    module.rewrite(positions::applies, positions::to_choice)?;
    module.rewrite(views::applies, views::to_reinterpret_cast)?;
    module.rewrite(functions::applies, functions::expand)?;
    run_needed(module.ctx, module.id, TO_LLVM)
}
