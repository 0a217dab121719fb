//! Frees, while a kernel runs, the buffers that no analysis could pair with a deallocation.
//!
//! When an iteration or a function ends, a buffer that it made can only be reached through what it
//! hands on. So the runtime is told those, and frees the rest of what the thread has allocated since.

use std::collections::{HashMap, HashSet};

use mlir_core::{Block, Op, OpId, OpSpec, Type, TypeKind, Value, ValueId};

use super::deallocate::{allocates_by_hand, end_of_life, keeps_buffers, stores_memref};
use crate::Result;
use crate::ir::{ENTRY, Module, find, is_loop, is_memref};
use mlir_runtime::abi::names;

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
/// Ask before the optimizer runs, since it takes addresses that it does not keep. In `standalone`
/// code no call of the runtime ends, so an entry must free what it leaves too.
pub(crate) fn candidates(module: Op<'_>, standalone: bool) -> HashSet<String> {
    let hides = |function: Op<'_>| function.descendants().any(hides_buffer);
    if keeps_buffers(module)
        || allocates_by_hand(module)
        || module.children().any(|op| is_called(op) && hides(op))
    {
        return HashSet::new();
    }
    let piles_up = |function: Op<'_>| {
        let branches = function
            .regions()
            .any(|body| body.blocks().nth(1).is_some());
        let repeats = |op: Op<'_>| {
            standalone || branches || is_called(function) || op.ancestors().any(is_loop)
        };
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
pub(crate) fn insert(
    module: &mut Module<'_>,
    functions: &HashSet<String>,
    standalone: bool,
) -> Result<()> {
    let is_chosen = |op: Op<'_>| {
        op.name() == "func.func"
            && op
                .symbol_name()
                .is_some_and(|name| functions.contains(name))
    };
    for function in module.find(is_chosen)? {
        let leaks = |op: Op<'_>| is_loop(op) && op.descendants().any(leaves_buffer);
        for id in find(module.ctx, function, leaks)? {
            let op = module.ctx.op(id)?;
            let body = op.regions().last().and_then(|body| body.first_block());
            let Some((first, end)) = body.and_then(|body| body.ops().next().zip(body.terminator()))
            else {
                continue;
            };
            // What one iteration hands on, a later one must free. Parallel ones hand on nothing.
            let carries = end.operands().any(is_memref) || op.name() == "scf.while";
            let (start, end) = (if carries { id } else { first.id() }, handing_on(end));
            sweep_between(module, start, vec![end], names::SWEEP)?;
        }
        let op = module.ctx.op(function)?;
        let blocks: Vec<_> = op.regions().flat_map(|region| region.blocks()).collect();
        let (first, is_called) = (
            op.body()?
                .first_op()
                .expect("a block has a terminator")
                .id(),
            is_called(op),
        );
        let ends = blocks.iter().copied().filter_map(Block::terminator);
        let returns: Vec<_> = ends
            .filter(|end| end.name() == "func.return")
            .map(handing_on)
            .collect();
        let back_edges = back_edges(&blocks);
        if !back_edges.is_empty() {
            sweep_between(module, first, back_edges, names::SWEEP)?;
        }
        if is_called || standalone {
            sweep_between(
                module,
                first,
                returns,
                if is_called {
                    names::SWEEP
                } else {
                    names::LEAVE
                },
            )?;
        }
    }
    Ok(())
}

/// A terminator, with the buffers that must outlive it.
type End = (OpId, Vec<ValueId>);

fn handing_on(end: Op<'_>) -> End {
    let buffers = end.operands().filter(|&value| is_memref(value));
    (end.id(), buffers.map(Value::id).collect())
}

/// The branches to an earlier block, one of which is in every loop of `blocks`.
fn back_edges(blocks: &[Block<'_>]) -> Vec<End> {
    let places: HashMap<_, usize> = blocks.iter().map(|block| block.id()).zip(0..).collect();
    let goes_back = |(place, block): &(usize, &Block<'_>)| {
        block.successors().any(|next| places[&next.id()] <= *place)
    };
    let mut ends: Vec<_> = (blocks.iter().enumerate().filter(goes_back))
        .filter_map(|(place, block)| Some((place, handing_on(block.terminator()?))))
        .collect();
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (place, block) in blocks.iter().enumerate() {
        block
            .successors()
            .for_each(|next| predecessors[places[&next.id()]].push(place));
    }
    // Later blocks may also use a buffer by its name. It is alive on every path back from a use.
    for (home, block) in blocks
        .iter()
        .enumerate()
        .filter(|_| !ends.is_empty())
        .collect::<Vec<_>>()
    {
        let defined = block.arguments().chain(block.ops().flat_map(Op::results));
        for buffer in defined.filter(|&value| is_memref(value)) {
            let place_of = |user: Op<'_>| {
                std::iter::once(user)
                    .chain(user.ancestors())
                    .find_map(|op| places.get(&op.block()?.id()).copied())
            };
            let mut pending: Vec<_> = buffer
                .uses()
                .filter_map(|usage| place_of(usage.user))
                .collect();
            let mut alive_after = HashSet::new();
            while let Some(place) = pending.pop() {
                let before = predecessors[place].iter().filter(|_| place != home);
                pending.extend(before.filter(|&&before| alive_after.insert(before)));
            }
            for (_, (_, kept)) in ends
                .iter_mut()
                .filter(|(place, _)| alive_after.contains(place))
            {
                kept.push(buffer.id());
            }
        }
    }
    ends.into_iter().map(|(_, end)| end).collect()
}

/// Before each of `ends`, calls `sweep` to free what was allocated since `start` and is not kept.
fn sweep_between(module: &mut Module<'_>, start: OpId, ends: Vec<End>, sweep: &str) -> Result<()> {
    let (word, pointer) = (
        Type::integer(module.ctx, 64)?,
        Type::parse(module.ctx, "!llvm.ptr")?,
    );
    let mark = module
        .before(start)?
        .call_runtime(names::MARK, &[], &[word])?;
    for (end, kept) in ends {
        let kept = kept
            .into_iter()
            .map(|buffer| with_descriptor(module.ctx.value(buffer).ok()?));
        let Some(kept) = kept.collect::<Option<Vec<_>>>() else {
            continue;
        };
        let mut emit = module.before(end)?;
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
        emit.call_runtime(sweep, &mark, &[])?;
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
