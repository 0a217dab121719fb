//! Keeps loops from filling the stack. What an iteration takes lasts for that iteration, but MLIR's
//! lowering never releases it.

use mlir_core::{Builder, Context, InsertionPoint, Op, OpId, OpSpec, Type, TypeKind, Value};

use super::deallocate::stores_memref;
use crate::Result;
use crate::ir::{Expr, Module, find, is_loop, is_memref};

/// Threads have stacks of different sizes, so a buffer of more elements would fit only some.
const MOST_ELEMENTS: i64 = 8 << 10;

/// Makes each large `memref.alloca` of static size a `memref.alloc`, which is then freed like any other.
pub(crate) fn move_large_buffers_to_heap(module: &mut Module<'_>) -> Result<()> {
    let is_large = |buffer: Value<'_>| {
        let shape = buffer
            .ty()
            .shape(buffer.context())
            .ok()
            .flatten()
            .unwrap_or_default();
        shape.into_iter().fold(1, i64::saturating_mul) > MOST_ELEMENTS
    };
    let applies = |op: Op<'_>| {
        op.name() == "memref.alloca" && op.operand_count() == 0 && op.results().all(is_large)
    };
    module.rewrite(applies, |emit, op| emit.rename(op, "memref.alloc", &[]))
}

/// Replaces each `memref.alloca_scope` by its body, since MLIR's lowering allows no loop in it.
pub(crate) fn inline_scopes(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(
        |op| op.name() == "memref.alloca_scope",
        |emit, op| {
            let top = emit.apply(
                "llvm.intr.stacksave",
                &[],
                Type::parse(emit.ctx, "!llvm.ptr")?,
            )?;
            let results = emit.inline_region((op.id, 0))?;
            emit.perform("llvm.intr.stackrestore", &[top])?;
            emit.replace(op, results.into_iter().map(Expr::from))
        },
    )
}

/// Moves fixed-size stack buffers out of loops.
pub(crate) fn hoist_fixed_buffers(ctx: &mut Context, module: OpId) -> Result<()> {
    for alloca in find(ctx, module, |op| {
        op.name() == "memref.alloca" && op.operand_count() == 0
    })? {
        let op = ctx.op(alloca)?;
        let scopes = || op.ancestors().take_while(|op| !op.is_isolated_from_above());
        let is_sequential = scopes().all(|op| {
            matches!(
                op.name().split_once('.'),
                Some(("scf" | "affine" | "memref", _))
            )
        });
        let is_passed_on = op.result(0)?.uses().any(|usage| usage.user.is_terminator());
        if let Some(function) = scopes()
            .last()
            .and_then(Op::parent)
            .filter(|_| is_sequential && !is_passed_on)
        {
            ctx.move_op(alloca, InsertionPoint::Start(function.body()?.id()))?;
        }
    }
    Ok(())
}

pub(crate) fn is_unranked(value: Value<'_>) -> bool {
    matches!(
        value.ty().kind(value.context()),
        Ok(TypeKind::UnrankedMemRef { .. })
    )
}

/// Gives back, after each iteration, the buffers of dynamic size and the descriptors of unranked memrefs.
pub(crate) fn release_after_iterations(ctx: &mut Context, module: OpId) -> Result<()> {
    let mut bodies = Vec::new();
    for op in ctx.op(module)?.descendants().filter(|&op| is_loop(op)) {
        let has_buffers = op.descendants().any(|op| op.name() == "memref.alloca");
        let has_descriptors = op.descendants().any(|op| op.results().any(is_unranked));
        let may_outlive = |op: Op<'_>| op.name() == "llvm.alloca" || stores_memref(op);
        if !(has_buffers || has_descriptors) || op.descendants().any(may_outlive) {
            continue;
        }
        let is_on_stack = |value| is_unranked(value) || (has_buffers && is_memref(value));
        for body in op.regions().filter_map(|region| region.first_block()) {
            let end = body.terminator();
            let end = end.filter(|end| !end.operands().any(is_on_stack));
            bodies.extend(end.map(|end| (body.id(), end.id())));
        }
    }
    for (body, end) in bodies {
        let pointer = [Type::parse(ctx, "!llvm.ptr")?];
        let top = Builder::new(ctx, InsertionPoint::Start(body))
            .create_value(OpSpec::new("llvm.intr.stacksave").results(&pointer))?;
        Builder::new(ctx, InsertionPoint::Before(end)).create(
            OpSpec::new("llvm.intr.stackrestore")
                .operands(&[top])
                .results(&[]),
        )?;
    }
    Ok(())
}
