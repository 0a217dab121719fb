//! Frees temporaries while a kernel runs.
//!
//! The runtime frees whatever is left when a call ends, so this only has to keep the peak down: no
//! buffer may pile up in a loop. MLIR's own deallocation refuses functions that free anything
//! themselves and copies returned arguments, so it is kept for the one case that needs it.
//! What both leave is [swept](super::sweep).

use mlir_core::{Builder, Context, InsertionPoint, Op, OpId, OpSpec, PassManager, Value};

use crate::Result;
use crate::ir::{ENTRY, SIMPLIFY, find, is_loop, is_memref, run_passes};
use crate::read::effects::is_view;

/// Whether `op` puts a memref into an array of memrefs.
pub(super) fn stores_memref(op: Op<'_>) -> bool {
    matches!(op.name(), "memref.store" | "affine.store") && op.operands().take(1).any(is_memref)
}

/// Whether the source calls the C library's allocator itself. What it gets there is its own to free.
pub(crate) fn allocates_by_hand(module: Op<'_>) -> bool {
    ["malloc", "aligned_alloc"].iter().any(|name| {
        module
            .lookup_symbol(name)
            .is_some_and(|op| op.body().is_err())
    })
}

/// The op in the block of `home` that is or holds `user`.
fn beside<'c>(home: Op<'c>, user: Op<'c>) -> Option<Op<'c>> {
    let mut outward = std::iter::once(user).chain(user.ancestors());
    outward.find(|op| op.block() == home.block())
}

fn first_use(op: Op<'_>) -> Option<OpId> {
    let uses = op.results().flat_map(|result| result.uses());
    let users = uses.filter_map(|usage| beside(op, usage.user));
    let first = users.reduce(|a, b| {
        if b.is_before(a).unwrap_or(false) {
            b
        } else {
            a
        }
    });
    first.map(Op::id)
}

/// Where the buffer of `alloc` can be freed, if it stays in its block and nothing frees it.
pub(super) fn end_of_life(alloc: Op<'_>) -> Option<InsertionPoint> {
    let (block, mut last, mut has_address_taken) = (alloc.block()?, alloc, false);
    let mut aliases: Vec<Value<'_>> = alloc.results().collect();
    while let Some(alias) = aliases.pop() {
        for usage in alias.uses() {
            let user = usage.user;
            match user.name() {
                "memref.dealloc" | "memref.realloc" | "bufferization.dealloc" => return None,
                _ if stores_memref(user) && usage.operand_index == 0 => return None,
                "memref.extract_aligned_pointer_as_index"
                | "builtin.unrealized_conversion_cast" => has_address_taken = true,
                name if is_view(name) => {
                    aliases.extend(user.results().filter(|&result| is_memref(result)))
                }
                _ if user.is_terminator() || user.results().any(is_memref) => return None,
                name if name.starts_with("scf.") => return None,
                _ => {}
            }
            let beside = beside(alloc, user)?;
            if beside.is_terminator() {
                return None;
            }
            if last.is_before(beside).ok()? {
                last = beside;
            }
        }
    }
    if !has_address_taken {
        return Some(InsertionPoint::After(last.id()));
    }
    // An address may be used anywhere up to the end of the block, and beyond if the block hands on anything.
    block
        .terminator()
        .filter(|end| end.operand_count() == 0 && end.successor_count() == 0)
        .map(|end| InsertionPoint::Before(end.id()))
}

/// Makes each buffer that stays in its block live only from its first use to its last.
pub(crate) fn local_buffers(ctx: &mut Context, module: OpId) -> Result<()> {
    if keeps_buffers(ctx.op(module)?) {
        return Ok(());
    }
    let is_alloc = |op: Op<'_>| op.name() == "memref.alloc";
    // A reshape reads its shape from memory, which may change meanwhile.
    let may_wait =
        |op: Op<'_>| is_alloc(op) || (is_view(op.name()) && op.name() != "memref.reshape");
    for op in find(ctx, module, may_wait)?.into_iter().rev() {
        if let Some(first) = first_use(ctx.op(op)?) {
            ctx.move_op(op, InsertionPoint::Before(first))?;
        }
    }
    for alloc in find(ctx, module, is_alloc)? {
        let alloc = ctx.op(alloc)?;
        if let Some(end) = end_of_life(alloc) {
            let (buffer, location) = (alloc.result(0)?.id(), alloc.location());
            let mut builder = Builder::new(ctx, end);
            builder.set_location(location);
            builder.create(
                OpSpec::new("memref.dealloc")
                    .operands(&[buffer])
                    .results(&[]),
            )?;
        }
    }
    Ok(())
}

/// Whether the module has a global that can hold an address, so that a buffer may outlive its call.
pub(crate) fn keeps_buffers(module: Op<'_>) -> bool {
    let holds = |global: Op<'_>, name, part| {
        let ty = global
            .attribute(name)
            .and_then(|ty| ty.to_text(module.context()).ok());
        global.attribute("constant").is_none()
            && ty.is_some_and(|ty| ty.get(1..).is_some_and(|inner| inner.contains(part)))
    };
    module.children().any(|op| match op.name() {
        "memref.global" => holds(op, "type", "memref<"),
        "llvm.mlir.global" => holds(op, "global_type", "ptr"),
        _ => false,
    })
}

fn needs_ownership_tracking(function: Op<'_>) -> bool {
    let in_loop = |op: Op<'_>| op.ancestors().any(is_loop);
    let hands_over = |op: Op<'_>| match op.name() {
        "memref.dealloc" | "memref.realloc" | "bufferization.dealloc" => true,
        "func.call" | "func.call_indirect" => op.results().any(is_memref),
        "func.return" => op.operands().any(is_memref) && function.attribute(ENTRY).is_none(),
        _ => stores_memref(op),
    };
    function
        .descendants()
        .any(|op| op.name() == "memref.alloc" && in_loop(op) && end_of_life(op).is_none())
        && !function.descendants().any(hands_over)
}

/// Frees the buffers that loops pass from one iteration to the next. Names the functions where it did.
pub(crate) fn loop_carried_buffers(ctx: &mut Context, module: OpId) -> Result<Vec<String>> {
    let functions = find(ctx, module, |op| {
        op.name() == "func.func" && needs_ownership_tracking(op)
    })?;
    let mut freed = Vec::new();
    if functions.is_empty() || keeps_buffers(ctx.op(module)?) {
        return Ok(freed);
    }
    let mut passes = PassManager::parse(&format!(
        "func.func(ownership-based-buffer-deallocation,{},buffer-deallocation-simplification)",
        *SIMPLIFY
    ))?;
    for function in functions {
        let untouched = ctx.clone_op(function, InsertionPoint::Detached)?;
        // It refuses some valid functions, which are left to be swept.
        if passes.run(ctx, function).is_ok() {
            freed.extend(ctx.op(untouched)?.symbol_name().map(str::to_owned));
            ctx.erase(untouched)?;
        } else {
            ctx.move_op(untouched, InsertionPoint::Before(function))?;
            ctx.erase(function)?;
        }
    }
    run_passes(
        ctx,
        module,
        &[
            "bufferization-lower-deallocations",
            "cse",
            &SIMPLIFY,
            "convert-bufferization-to-memref",
        ],
    )?;
    Ok(freed)
}
