//! Moves size checks ahead of the work, so that a call that is refused has written nothing.

use std::collections::{HashMap, HashSet};

use mlir_core::{
    Attribute, Block, BlockId, Builder, Context, InsertionPoint, Op, OpId, OpSpec, Type, Value,
    ValueOwner,
};

use crate::Result;
use crate::ir::{constant, is_check};

/// Whether `op` only computes, and cannot trap.
fn is_movable(op: Op<'_>) -> bool {
    let second = || op.operand(1).ok().and_then(constant);
    match op.name().split_once('.').unwrap_or_default() {
        ("arith" | "index", name) if name.contains("div") || name.starts_with("rem") => {
            second().is_some_and(|divisor| divisor > 0)
        }
        ("arith" | "index", _) | ("math", "absf") | ("affine", "apply" | "min" | "max") => true,
        ("memref" | "tensor", "dim") => second().is_some(),
        ("memref" | "tensor", name) => matches!(
            name,
            "rank"
                | "cast"
                | "subview"
                | "empty"
                | "extract_strided_metadata"
                | "expand_shape"
                | "collapse_shape"
                | "transpose"
        ),
        _ => false,
    }
}

/// Whether a check may stay behind `op`. A user's own assertion keeps its turn, and so its message.
fn is_harmless(op: Op<'_>) -> bool {
    is_movable(op)
        || is_check(op)
        || matches!(
            op.name().split_once('.'),
            Some(("arith" | "math" | "complex" | "index", _))
        )
        || matches!(
            op.name(),
            "cf.assert" | "memref.load" | "affine.load" | "tensor.extract" | "memref.get_global"
        )
}

/// Whether `value` is defined by the time `target` is reached.
fn is_available(value: Value<'_>, target: Op<'_>) -> bool {
    let (block, definition) = match value.owner() {
        ValueOwner::Argument(block, _) => (Some(block), None),
        ValueOwner::Result(op, _) => (op.block(), Some(op)),
    };
    let enclosing = || std::iter::once(target).chain(target.ancestors());
    match enclosing().find(|op| op.block() == block) {
        Some(beside) => {
            definition.is_none_or(|op| op != beside && op.is_before(beside).unwrap_or(false))
        }
        // It dominates the check from another block, and so also the start of the check's block.
        None => !block.is_some_and(|block| target.contains(block.owner())),
    }
}

/// `check` and the ops that must move with it to come before `target`, in order, if all of them can.
fn slice(check: Op<'_>, target: Op<'_>) -> Option<Vec<OpId>> {
    let (mut ordered, mut placed, mut pending) = (Vec::new(), HashSet::new(), vec![(check, false)]);
    while let Some((op, expanded)) = pending.pop() {
        if placed.contains(&op.id()) {
            continue;
        }
        if expanded {
            placed.insert(op.id());
            ordered.push(op.id());
            continue;
        }
        pending.push((op, true));
        for operand in op
            .operands()
            .filter(|&operand| !is_available(operand, target))
        {
            pending.push((operand.defining_op().filter(|&op| is_movable(op))?, false));
        }
    }
    Some(ordered)
}

fn move_before(ctx: &mut Context, check: OpId, target: OpId) -> Result<bool> {
    let Some(ops) = slice(ctx.op(check)?, ctx.op(target)?) else {
        return Ok(false);
    };
    ops.into_iter()
        .try_for_each(|op| ctx.move_op(op, InsertionPoint::Before(target)))?;
    Ok(true)
}

/// Whether `op` relies on a shape or a rank that may only hold on the way into its block.
fn assumes_its_block_runs(op: Op<'_>) -> bool {
    let is_unranked = |value: Value<'_>| {
        value
            .ty()
            .shape(op.context())
            .is_ok_and(|shape| shape.is_none())
    };
    match op.name().split_once('.') {
        Some(("memref" | "tensor", "cast")) => true,
        Some(("memref" | "tensor", "dim")) => op.operands().take(1).any(is_unranked),
        _ => false,
    }
}

/// Moves `check` out of the `scf.for` or `scf.if` around it. It then also passes if that block is not entered.
fn leave_block(ctx: &mut Context, check: OpId) -> Result<bool> {
    let Some(block) = ctx.op(check)?.block() else {
        return Ok(false);
    };
    let (parent, is_else) = (block.owner(), block.region().index() == 1);
    let is_loop = parent.name() == "scf.for" && parent.attribute("unsignedCmp").is_none();
    if !is_loop && parent.name() != "scf.if" {
        return Ok(false);
    }
    let (controls, location): (Vec<_>, _) = (
        parent.operands().take(2).map(Value::id).collect(),
        parent.location(),
    );
    let moved = slice(ctx.op(check)?, parent).unwrap_or_default();
    let parent = parent.id();
    if moved
        .into_iter()
        .any(|op| ctx.op(op).is_ok_and(assumes_its_block_runs))
        || !move_before(ctx, check, parent)?
    {
        return Ok(false);
    }
    let ok = ctx.op(check)?.operand(0)?.id();
    let (at_least, yes, bool) = (
        Attribute::parse(ctx, "5 : i64")?,
        Attribute::bool(ctx, true),
        Type::integer(ctx, 1)?,
    );
    let mut builder = Builder::new(ctx, InsertionPoint::Before(check));
    builder.set_location(location);
    let yes = builder.create_value(
        OpSpec::new("arith.constant")
            .attributes(&[("value", yes)])
            .results(&[bool]),
    )?;
    let skipped = if is_loop {
        builder.create_value(
            OpSpec::new("arith.cmpi")
                .operands(&controls)
                .attributes(&[("predicate", at_least)]),
        )?
    } else if is_else {
        controls[0]
    } else {
        builder.create_value(OpSpec::new("arith.xori").operands(&[controls[0], yes]))?
    };
    // Not an `ori`, since what a skipped block computes may be poison.
    let ok = builder.create_value(OpSpec::new("arith.select").operands(&[skipped, yes, ok]))?;
    ctx.set_operand(check, 0, ok)?;
    Ok(true)
}

/// Moves each of `checks`, in order, as early as the values that it needs allow.
pub(super) fn hoist(ctx: &mut Context, checks: &[OpId]) -> Result<()> {
    let mut first_work: HashMap<BlockId, Option<OpId>> = HashMap::new();
    for &check in checks {
        while leave_block(ctx, check)? {}
        let Some(block) = ctx.op(check)?.block() else {
            continue;
        };
        let find = |block: Block<'_>| block.ops().find(|&op| !is_harmless(op)).map(Op::id);
        if let Some(work) = *first_work.entry(block.id()).or_insert_with(|| find(block))
            && ctx.op(work)?.is_before(ctx.op(check)?)?
        {
            move_before(ctx, check, work)?;
        }
    }
    Ok(())
}
