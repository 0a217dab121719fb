//! Keeps small the sets of tensors that may share a buffer.
//!
//! One-shot bufferization compares every read of such a set with every write, for each op that might
//! join it. Its time is thus cubic: minutes for 1,000 ops that each update the result of the last.

use std::collections::HashMap;

use mlir_core::{Context, InsertionPoint, Op, OpId, Use, Value, ValueId};

use crate::Result;
use crate::ir::find;
use crate::prepare::copy_before;

/// How many ops may follow one another in one buffer, or start from one `tensor.empty`.
const LARGEST_SET: usize = 32;

pub(super) fn bound(ctx: &mut Context, module: OpId) -> Result<()> {
    let is_empty = |op: Op<'_>| op.name() == "tensor.empty";
    let is_shared_fill = |op: Op<'_>| {
        let output = op.operand(1).ok().and_then(Value::defining_op);
        let is_shared = || {
            op.results()
                .flat_map(|result| result.uses())
                .nth(1)
                .is_some()
        };
        op.name() == "linalg.fill" && output.is_some_and(is_empty) && is_shared()
    };
    split(ctx, module, is_shared_fill, 1)?;
    split(ctx, module, is_empty, LARGEST_SET)?;
    cut_chains(ctx, module)
}

/// Undoes the merging of equal ops, apart from up to `most` uses that closely follow one another.
/// Those may work in place, but between the others a buffer would stay alive for nothing.
fn split(
    ctx: &mut Context,
    module: OpId,
    chosen: impl Fn(Op<'_>) -> bool,
    most: usize,
) -> Result<()> {
    const LONGEST_PAUSE: usize = 3;
    let merged = find(ctx, module, chosen)?;
    if merged.is_empty() {
        return Ok(());
    }
    let mut count = 0;
    let with_place = |op: Op<'_>| {
        count += usize::from(op.region_count() > 0);
        (op.id(), count)
    };
    let places: HashMap<_, _> = ctx.op(module)?.descendants().map(with_place).collect();
    for shared in merged {
        let home = ctx.op(shared)?.block();
        let describe = |usage| {
            let usage: Use<'_> = usage;
            // As late as can be without entering a loop, so that few buffers are alive at once.
            let beside = std::iter::once(usage.user)
                .chain(usage.user.ancestors())
                .find(|op| op.block() == home)?;
            Some((
                places[&beside.id()],
                beside,
                usage.user.id(),
                usage.operand_index,
            ))
        };
        let Some(mut uses) = ctx
            .op(shared)?
            .result(0)?
            .uses()
            .map(describe)
            .collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        uses.sort_by(|a, b| b.1.is_before(a.1).ok().cmp(&a.1.is_before(b.1).ok()));
        let uses: Vec<_> = uses
            .into_iter()
            .map(|(place, beside, user, operand)| (place, beside.id(), user, operand))
            .collect();
        for run in uses
            .chunk_by(|a, b| b.0 - a.0 <= LONGEST_PAUSE)
            .flat_map(|run| run.chunks(most))
        {
            let own = ctx.clone_op(shared, InsertionPoint::Before(run[0].1))?;
            let own = ctx.op(own)?.result(0)?.id();
            run.iter()
                .try_for_each(|&(_, _, user, operand)| ctx.set_operand(user, operand, own))?;
        }
        ctx.erase(shared)?;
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
