//! Sparse tensors as plain buffers and loops, by MLIR's sparsifier, which also bufferizes the rest.

use mlir_core::{InsertionPoint, Op, TypeKind, Value, ValueId};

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
    module.rewrite(converts_computed_tensor, settle_producer)?;
    let passes = [
        "linalg-generalize-named-ops",
        "sparsification-and-bufferization",
        "func.func(lower-sparse-iteration-to-scf)",
        "sparse-storage-specifier-to-llvm",
    ];
    let advice = "an op on sparse tensors was not lowered; its loops must be able to visit all its tensors in their stored order, \
        so convert an operand to another encoding, or give it a dense output";
    run_making_subviews(module.ctx, module.id, &passes).map_err(|error| error.context(advice))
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

/// MLIR would have the producer write the dense tensor itself, but not start it as zeros, which an
/// empty sparse one stands for.
fn settle_producer(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (sparse, dense) = (op.operands[0], emit.ty(op.results[0])?);
    let Some((producer, empty)) = plain_producer(emit.ctx.op(op.id)?) else {
        let same = emit.convert("sparse_tensor.load", sparse, emit.ty(sparse)?)?;
        return Ok(emit.ctx.set_operand(op.id, 0, same)?);
    };
    let before = &mut emit.at(InsertionPoint::Before(producer.id));
    let zero = before.zero(before.element(sparse)?)?;
    let zeros = before.generate(dense, &before.sizes(empty)?, |_, _| Ok(zero))?;
    emit.ctx
        .set_operand(producer.id, producer.operands.len() - 1, zeros)?;
    emit.ctx.set_type(sparse, dense)?;
    emit.replace(op, [sparse.into()])
}

/// The op that computes only what `convert` makes dense, from plain arithmetic, and the empty
/// tensor that it starts from.
fn plain_producer(convert: Op<'_>) -> Option<(Subject, ValueId)> {
    let (ctx, source, result) = (
        convert.context(),
        convert.operand(0).ok()?,
        convert.result(0).ok()?,
    );
    let parts = |value: Value<'_>| (value.ty().shape(ctx).ok(), value.ty().element(ctx).ok());
    let producer = source.defining_op()?;
    let start = producer.operands().last()?;
    let is_plain = !is_sparse_tensor(result)
        && parts(source) == parts(result)
        && source.uses().count() == 1
        && producer.result_count() == 1
        && start.defining_op()?.name() == "tensor.empty"
        && producer
            .descendants()
            .all(|op| dialect(op) != "sparse_tensor");
    is_plain.then(|| (Subject::of(producer), start.id()))
}
