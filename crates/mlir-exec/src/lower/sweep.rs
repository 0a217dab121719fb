//! Frees, while a kernel runs, the buffers that no analysis could pair with a deallocation.
//!
//! When an iteration or a function ends, a buffer that it made can only be reached through what it
//! hands on. So the runtime is told those, and frees the rest of what the thread has allocated since.

use std::collections::HashSet;

use mlir_core::{Block, Context, Op, OpId, OpSpec, Type, TypeKind, Value, ValueId};

use super::deallocate::{allocates_by_hand, end_of_life, is_loop, keeps_buffers, stores_memref};
use super::emit::{Emitter, Sites};
use super::{ENTRY, find};
use crate::Result;
use crate::runtime::names;
use crate::signatures::is_memref;

/// Whether `op` keeps a buffer in a form that the end of its block does not show.
fn hides_buffer(op: Op<'_>) -> bool {
    stores_memref(op)
        || match op.name() {
            "memref.extract_aligned_pointer_as_index"
            | "builtin.unrealized_conversion_cast"
            | "scf.reduce" => op.operands().any(is_memref),
            name => name.starts_with("ptr."),
        }
}

/// Whether `op` gives a buffer that its block does not free.
fn leaves_buffer(op: Op<'_>) -> bool {
    let frees = |user: Op<'_>| user.name() == "memref.dealloc" && user.block() == op.block();
    let is_left = |result: Value<'_>| is_memref(result) && !result.uses().any(|to| frees(to.user));
    match op.name() {
        "memref.alloc" => end_of_life(op).is_none() && op.results().any(is_left),
        "bufferization.clone" | "func.call" | "func.call_indirect" => op.results().any(is_left),
        _ => false,
    }
}

fn is_called(function: Op<'_>) -> bool {
    function.attribute(ENTRY).is_none()
}

/// The names of the functions in which buffers may pile up, and can be swept.
///
/// Ask before the optimizer runs, since it takes addresses that it does not keep.
pub(super) fn candidates(module: Op<'_>) -> HashSet<String> {
    let hides = |function: Op<'_>| function.descendants().any(hides_buffer);
    if keeps_buffers(module)
        || allocates_by_hand(module)
        || module.children().any(|op| is_called(op) && hides(op))
    {
        return HashSet::new();
    }
    let piles_up = |function: Op<'_>| {
        let repeats = |op: Op<'_>| is_called(function) || op.ancestors().any(is_loop);
        function
            .descendants()
            .any(|op| leaves_buffer(op) && repeats(op))
    };
    module
        .children()
        .filter(|&op| op.name() == "func.func" && piles_up(op) && !hides(op))
        .filter_map(|function| Some(function.symbol_name()?.to_owned()))
        .collect()
}

/// Sweeps at the end of each loop body in `functions` that leaves a buffer, and where they return.
pub(super) fn insert(
    ctx: &mut Context,
    module: OpId,
    functions: &HashSet<String>,
    sites: &mut Sites,
) -> Result<()> {
    let is_chosen = |op: Op<'_>| {
        op.name() == "func.func"
            && op
                .symbol_name()
                .is_some_and(|name| functions.contains(name))
    };
    for function in find(ctx, module, is_chosen)? {
        let leaks = |op: Op<'_>| is_loop(op) && op.descendants().any(leaves_buffer);
        for id in find(ctx, function, leaks)? {
            let op = ctx.op(id)?;
            let body = op.regions().last().and_then(|body| body.first_block());
            let Some((first, end)) = body.and_then(|body| body.ops().next().zip(body.terminator()))
            else {
                continue;
            };
            // What one iteration hands on, a later one must free. Parallel ones hand on nothing.
            let carries = end.operands().any(is_memref) || op.name() == "scf.while";
            let (start, end) = (if carries { id } else { first.id() }, end.id());
            sweep_between(ctx, module, start, &[end], sites)?;
        }
        let op = ctx.op(function)?;
        let first = op.body()?.ops().next();
        if let Some(first) = first.filter(|_| is_called(op)) {
            let blocks = op.regions().flat_map(|region| region.blocks());
            let returns = blocks
                .filter_map(Block::terminator)
                .filter(|end| end.name() == "func.return");
            let (first, returns): (_, Vec<_>) = (first.id(), returns.map(Op::id).collect());
            sweep_between(ctx, module, first, &returns, sites)?;
        }
    }
    Ok(())
}

/// Before each of `ends`, frees what was allocated since `start`, apart from that end's operands.
fn sweep_between(
    ctx: &mut Context,
    module: OpId,
    start: OpId,
    ends: &[OpId],
    sites: &mut Sites,
) -> Result<()> {
    let (word, pointer) = (Type::integer(ctx, 64)?, Type::parse(ctx, "!llvm.ptr")?);
    let mark =
        Emitter::before(ctx, module, start, sites)?.call_runtime(names::MARK, &[], &[word])?;
    let mark = ctx.op(mark)?.result(0)?.id();
    for &end in ends {
        let kept = ctx.op(end)?.operands().filter(|&value| is_memref(value));
        let Some(kept) = kept.map(with_descriptor).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let mut emit = Emitter::before(ctx, module, end, sites)?;
        for (buffer, ty) in kept {
            let descriptor = emit.convert("builtin.unrealized_conversion_cast", buffer, ty)?;
            let position = [("position", emit.attribute("array<i64: 0>")?)];
            let allocated = emit.value(
                OpSpec::new("llvm.extractvalue")
                    .operands(&[descriptor])
                    .attributes(&position)
                    .results(&[pointer]),
            )?;
            emit.call_runtime(names::KEEP, &[allocated], &[])?;
        }
        emit.call_runtime(names::SWEEP, &[mark], &[])?;
    }
    Ok(())
}

/// A ranked memref of the default memory space, with the type that it lowers to.
fn with_descriptor(buffer: Value<'_>) -> Option<(ValueId, Type)> {
    let ctx = buffer.context();
    let Ok(TypeKind::MemRef {
        shape,
        memory_space: None,
        ..
    }) = buffer.ty().kind(ctx)
    else {
        return None;
    };
    let lists = match shape.len() {
        0 => String::new(),
        rank => format!(", array<{rank} x i64>").repeat(2),
    };
    let ty = Type::parse(ctx, &format!("!llvm.struct<(ptr, ptr, i64{lists})>")).ok()?;
    Some((buffer.id(), ty))
}
