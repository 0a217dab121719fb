//! Sparse tensors as plain buffers and loops, by MLIR's sparsifier, which also bufferizes the rest.

use mlir_core::{Op, TypeKind, Value};

use crate::Result;
use crate::ir::{Emitter, Module, Subject, defined_values, dialect, run_making_subviews, unmarked};

fn is_sparse_tensor(value: Value<'_>) -> bool {
    let ctx = value.context();
    matches!(value.ty().kind(ctx), Ok(TypeKind::Tensor { encoding: Some(encoding), .. }) if encoding.sparse_encoding_parts(ctx).is_ok())
}

/// Whether only the sparsifier can lower `op`.
pub(in crate::prepare) fn is_sparse(op: Op<'_>) -> bool {
    dialect(op) == "sparse_tensor"
        || op
            .operands()
            .chain(defined_values(op))
            .any(is_sparse_tensor)
}

/// The loops that this makes still need their checks, since coordinates are data.
pub(in crate::prepare) fn sparsify(module: &mut Module<'_>) -> Result<()> {
    for op in module.find(is_sparse)? {
        module
            .ctx
            .set_op_location(op, unmarked(module.ctx.op(op)?))?;
    }
    module.rewrite(converts_computed_tensor, hide_producer)?;
    let passes = [
        "linalg-generalize-named-ops",
        "sparsification-and-bufferization",
        "func.func(lower-sparse-iteration-to-scf)",
        "sparse-storage-specifier-to-llvm",
    ];
    run_making_subviews(module.ctx, module.id, &passes)
}

fn converts_computed_tensor(op: Op<'_>) -> bool {
    let is_computed = |source: Value<'_>| {
        is_sparse_tensor(source)
            && source
                .defining_op()
                .is_some_and(|op| dialect(op) == "linalg")
    };
    op.name() == "sparse_tensor.convert" && op.operands().any(is_computed)
}

/// MLIR would have the producer write a dense tensor, which unlike a sparse one does not start as zeros.
fn hide_producer(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let same = emit.convert(
        "sparse_tensor.load",
        op.operands[0],
        emit.ty(op.operands[0])?,
    )?;
    Ok(emit.ctx.set_operand(op.id, 0, same)?)
}
