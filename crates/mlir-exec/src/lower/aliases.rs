//! Keeps small the sets of tensors that may share a buffer.
//!
//! One-shot bufferization compares every read of such a set with every write, for each op that might
//! join it. Its time is thus cubic: minutes for 1,000 ops that each update the result of the last.

use std::collections::HashMap;

use mlir_core::{Attribute, Builder, Context, InsertionPoint, OpId, OpSpec, ValueId};

use crate::Result;
use crate::ir::find;

/// How many ops may follow one another in one buffer, or start from one `tensor.empty`.
const LARGEST_SET: usize = 32;

pub(super) fn bound(ctx: &mut Context, module: OpId) -> Result<()> {
    split_empty_tensors(ctx, module)?;
    cut_chains(ctx, module)
}

/// Undoes the merging of equal `tensor.empty` ops, where one has many uses.
fn split_empty_tensors(ctx: &mut Context, module: OpId) -> Result<()> {
    for empty in find(ctx, module, |op| op.name() == "tensor.empty")? {
        let uses = ctx.op(empty)?.result(0)?.uses();
        let uses: Vec<_> = uses
            .map(|each| (each.user.id(), each.operand_index))
            .collect();
        if uses.len() <= LARGEST_SET {
            continue;
        }
        let home = ctx.op(empty)?.block().map(|block| block.id());
        for (user, operand) in uses {
            // As late as can be without entering a loop, so that few buffers are alive at once.
            let view = ctx.op(user)?;
            let beside = std::iter::once(view)
                .chain(view.ancestors())
                .find(|op| op.block().map(|block| block.id()) == home)
                .map_or(empty, |op| op.id());
            let own = ctx.clone_op(empty, InsertionPoint::Before(beside))?;
            ctx.set_operand(user, operand, ctx.op(own)?.result(0)?.id())?;
        }
    }
    Ok(())
}

/// Moves a long chain of updates to a new buffer now and then, which costs a copy.
fn cut_chains(ctx: &mut Context, module: OpId) -> Result<()> {
    let mut lengths = HashMap::<ValueId, usize>::new();
    for id in find(ctx, module, |op| {
        op.body().is_ok() && op.name().starts_with("linalg.")
    })? {
        let op = ctx.op(id)?;
        let results: Vec<_> = op.results().map(|result| result.id()).collect();
        // The last operands are the destinations, one for each result.
        for (operand, result) in (0..op.operand_count()).rev().zip(results.into_iter().rev()) {
            let destination = ctx.op(id)?.operand(operand)?.id();
            let mut length = lengths.get(&destination).copied().unwrap_or(0);
            if length == LARGEST_SET {
                let copy = copy_before(ctx, id, destination)?;
                ctx.set_operand(id, operand, copy)?;
                length = 0;
            }
            lengths.insert(result, length + 1);
        }
    }
    Ok(())
}

fn copy_before(ctx: &mut Context, op: OpId, tensor: ValueId) -> Result<ValueId> {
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
