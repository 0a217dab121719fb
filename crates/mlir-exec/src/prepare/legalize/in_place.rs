//! Ops whose tensors bufferization would wrongly overwrite, or wrongly not keep.

use std::collections::BTreeSet;

use mlir_core::{
    AffineExprKind, Attribute, Builder, Context, InsertionPoint, Op, OpId, OpSpec, Value, ValueId,
    ValueOwner,
};

use crate::Result;
use crate::ir::{ENTRY, Emitter, Subject, constant, indexing_maps, is_tensor};

/// Bufferization lets the first region of an `scf.while` update its arguments in place, even where
/// the second yields a tensor that is needed elsewhere. So that yields a copy.
pub(super) fn copy_fed_back_tensors(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    const READERS: [&str; 4] = [
        "scf.condition",
        "tensor.dim",
        "tensor.extract",
        "vector.transfer_read",
    ];
    let view = emit.ctx.op(op.id)?;
    let (Some(first), Some(second)) =
        (view.region(0)?.first_block(), view.region(1)?.first_block())
    else {
        return Ok(());
    };
    let end = second.last_op().expect("a block ends with a terminator");
    let is_at_risk = |&(position, (argument, yielded)): &(usize, (Value<'_>, Value<'_>))| {
        is_tensor(argument)
            && second.argument(position).ok() != Some(yielded)
            && argument
                .uses()
                .any(|usage| !READERS.contains(&usage.user.name()))
    };
    let at_risk = first
        .arguments()
        .zip(end.operands())
        .enumerate()
        .filter(is_at_risk);
    let at_risk: Vec<_> = at_risk
        .map(|(position, (_, yielded))| (position, yielded.id()))
        .collect();
    let end = end.id();
    for (position, tensor) in at_risk {
        let copy = copy_before(emit.ctx, end, tensor)?;
        emit.ctx.set_operand(end, position, copy)?;
    }
    Ok(())
}

/// Bufferization takes an output that the body does not read to be overwritten whole. Where the
/// loops may not reach every element, the op writes into a copy.
pub(super) fn keep_unwritten_elements(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, ctx) = (emit.ctx.op(op.id)?, &*emit.ctx);
    let maps = indexing_maps(view).map_or(Ok(Vec::new()), |maps| maps.to_array(ctx))?;
    let (body, mut partial) = (view.body()?, Vec::new());
    for (position, (map, argument)) in maps
        .into_iter()
        .zip(body.arguments())
        .enumerate()
        .rev()
        .take(op.results.len())
    {
        let map = map.to_affine_map(ctx)?;
        let as_loop = |index: mlir_core::AffineExpr| match index.kind(ctx) {
            Ok(AffineExprKind::Dim(of)) => Some(of),
            _ => None,
        };
        let indices = map.results(ctx)?;
        let loops: BTreeSet<_> = indices.iter().copied().filter_map(as_loop).collect();
        if !argument.is_used()
            && (loops.len() != indices.len() || loops.len() != map.dim_count(ctx)?)
        {
            partial.push(position);
        }
    }
    for position in partial {
        let copy = copy_before(emit.ctx, op.id, op.operands[position])?;
        emit.ctx.set_operand(op.id, position, copy)?;
    }
    Ok(())
}

/// Bufferization compares a vector's sizes with the first of its tensor's, whichever it runs along,
/// and may so take a write of one row to replace everything. Such a write goes into a copy.
pub(super) fn keep_other_rows(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, tensor) = (emit.ctx.op(op.id)?, op.operands[1]);
    let (lanes, shape) = emit
        .shape(op.operands[0])?
        .zip(emit.shape(tensor)?)
        .unwrap_or_default();
    let map = view
        .attribute("permutation_map")
        .expect("a transfer has a map");
    let is_at_start =
        (view.operands().skip(2).take(shape.len())).all(|index| constant(index) == Some(0));
    if op.results.is_empty()
        || map.to_affine_map(emit.ctx)?.is_identity(emit.ctx)?
        || !is_at_start
        || !(lanes.iter().zip(&shape)).all(|(&lanes, size)| (0..=lanes).contains(size))
    {
        return Ok(());
    }
    let copy = copy_before(emit.ctx, op.id, tensor)?;
    Ok(emit.ctx.set_operand(op.id, 1, copy)?)
}

/// A caller takes any result to be its own to overwrite, so one that may be a constant is copied.
pub(super) fn copy_returned_constants(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let is_constant = |op: Op<'_>| {
        matches!(op.name(), "arith.constant" | "bufferization.to_tensor")
            && op.results().any(is_tensor)
    };
    let is_called = |function: &Op<'_>| function.attribute(ENTRY).is_none();
    let function = emit.ctx.op(op.id)?.parent().filter(is_called);
    if !function.is_some_and(|function| function.descendants().any(is_constant)) {
        return Ok(());
    }
    for (position, &tensor) in op.operands.iter().enumerate() {
        let value = emit.ctx.value(tensor)?;
        if is_tensor(value) && emit.shape(tensor)?.is_some() && !is_computed_or_given(value) {
            let copy = copy_before(emit.ctx, op.id, tensor)?;
            emit.ctx.set_operand(op.id, position, copy)?;
        }
    }
    Ok(())
}

/// Whether `tensor` is surely in a buffer that its function has written, or in an argument.
fn is_computed_or_given(mut tensor: Value<'_>) -> bool {
    loop {
        let op = match tensor.owner() {
            ValueOwner::Argument(block, _) => return block.region().first_block() == Some(block),
            ValueOwner::Result(op, _) => op,
        };
        match (op.name().split_once('.'), op.operand(0)) {
            (
                Some((
                    "tensor",
                    "cast" | "extract_slice" | "collapse_shape" | "expand_shape" | "reshape",
                )),
                Ok(source),
            ) => tensor = source,
            (name, _) => {
                return matches!(
                    name,
                    Some(
                        ("tensor" | "linalg" | "vector" | "func", _)
                            | ("bufferization", "alloc_tensor")
                    )
                );
            }
        }
    }
}

pub(crate) fn copy_before(ctx: &mut Context, op: OpId, tensor: ValueId) -> Result<ValueId> {
    let (types, location) = ([ctx.value(tensor)?.ty()], ctx.op(op)?.location());
    let segments = [("operandSegmentSizes", Attribute::i32_array(ctx, &[0, 1, 0]))];
    let mut builder = Builder::new(ctx, InsertionPoint::Before(op));
    builder.set_location(location);
    Ok(builder.create_value(
        OpSpec::new("bufferization.alloc_tensor")
            .operands(&[tensor])
            .results(&types)
            .attributes(&segments),
    )?)
}
