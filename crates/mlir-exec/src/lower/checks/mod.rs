//! Checks that run inside a kernel.

mod bounds;
mod hoist;
mod linalg;
mod sizes;

use mlir_core::{Context, Op, OpId, ValueId};

use super::emit::{Emitter, Sites};
use super::{callee, find, run_passes};
use crate::Result;
use crate::runtime::names;

/// What a check needs to know of the op that it guards.
struct Guarded {
    id: OpId,
    name: String,
    operands: Vec<ValueId>,
}

fn guard_each(
    ctx: &mut Context,
    module: OpId,
    sites: &mut Sites,
    chosen: fn(Op<'_>) -> bool,
    guard: fn(&mut Emitter<'_>, &Guarded) -> Result<()>,
) -> Result<()> {
    // The body of an atomic update may have no effects.
    let allows_calls = |op: Op<'_>| {
        op.parent()
            .is_none_or(|parent| parent.name() != "memref.generic_atomic_rmw")
    };
    for id in find(ctx, module, |op| chosen(op) && allows_calls(op))? {
        let op = ctx.op(id)?;
        let guarded = Guarded {
            id,
            name: op.name().to_owned(),
            operands: op.operands().map(|operand| operand.id()).collect(),
        };
        guard(&mut Emitter::before(ctx, module, id, sites)?, &guarded)?;
    }
    Ok(())
}

fn is_check(op: Op<'_>) -> bool {
    callee(op) == Some(names::REQUIRE)
}

/// Checks the sizes that must agree and, if `checked`, every access and integer division.
///
/// This comes before any canonicalization, which assumes that sizes agree and would fold the checks away.
pub(super) fn insert(
    ctx: &mut Context,
    module: OpId,
    checked: bool,
    sites: &mut Sites,
) -> Result<()> {
    if checked {
        guard_each(ctx, module, sites, bounds::applies, bounds::guard)?;
    }
    let first_size_check = sites.next_id();
    guard_each(ctx, module, sites, sizes::applies, sizes::guard)?;
    if sites.next_id() == first_size_check {
        return Ok(());
    }
    // The size of a result becomes that of an operand, which is known before the op runs.
    run_passes(ctx, module, &["resolve-ranked-shaped-type-result-dims"])?;
    let is_size_check = |op: Op<'_>| {
        is_check(op) && constant_operand(op, 1).is_some_and(|site| site >= first_size_check)
    };
    hoist::hoist(ctx, &find(ctx, module, is_size_check)?)
}

/// Checks the divisions that affine maps have become, which [`insert`] could not see.
pub(super) fn guard_index_divisions(
    ctx: &mut Context,
    module: OpId,
    sites: &mut Sites,
) -> Result<()> {
    run_passes(ctx, module, &["lower-affine"])?;
    guard_each(
        ctx,
        module,
        sites,
        bounds::divides_by_unknown_index,
        bounds::guard,
    )
}

fn constant_operand(op: Op<'_>, index: usize) -> Option<i64> {
    let constant = op
        .operand(index)
        .ok()?
        .defining_op()
        .filter(|op| op.name() == "arith.constant")?;
    constant.attribute("value")?.to_i64(op.context()).ok()
}

/// Removes the checks whose condition has folded to true.
pub(super) fn remove_proven(ctx: &mut Context, module: OpId) -> Result<()> {
    find(ctx, module, |op| {
        is_check(op) && constant_operand(op, 0).is_some_and(|ok| ok != 0)
    })?
    .into_iter()
    .try_for_each(|check| Ok(ctx.erase(check)?))
}

/// An op's list of offsets, sizes or strides: the attribute `name`, with its dynamic entries taken from `dynamic`.
fn mixed_list(
    emit: &mut Emitter<'_>,
    op: &Guarded,
    name: &str,
    dynamic: &mut impl Iterator<Item = ValueId>,
) -> Result<Vec<ValueId>> {
    let list = emit
        .ctx
        .op(op.id)?
        .attribute(name)
        .map(|list| list.to_i64s(emit.ctx))
        .transpose()?
        .unwrap_or_default();
    let entry = |value| match (value == mlir_core::Type::DYNAMIC)
        .then(|| dynamic.next())
        .flatten()
    {
        Some(operand) => Ok(operand),
        None => emit.index(value),
    };
    list.into_iter().map(entry).collect()
}

/// The offsets, sizes and strides of a slice, whose dynamic parts are the operands from `first` on.
fn slice_parts(emit: &mut Emitter<'_>, op: &Guarded, first: usize) -> Result<[Vec<ValueId>; 3]> {
    let dynamic = &mut op.operands[first..].iter().copied();
    Ok([
        mixed_list(emit, op, "static_offsets", dynamic)?,
        mixed_list(emit, op, "static_sizes", dynamic)?,
        mixed_list(emit, op, "static_strides", dynamic)?,
    ])
}
