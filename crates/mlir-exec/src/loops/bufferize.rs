//! Turns tensors into buffers.

use std::collections::BTreeSet;

use mlir_core::{
    AffineExprKind, AttributeKind, InsertionPoint, Op, OpSpec, Signedness, TypeKind, Value,
};

use super::aliases;
use crate::Result;
use crate::ir::{Emitter, Module, SIMPLIFY, Subject, is_tensor, run_making_subviews};
use crate::prepare::legalize_subviews;

/// A splat of more elements is computed where it is used, and takes no memory in the program.
const LARGEST_STORED_SPLAT: usize = 16;

pub(crate) fn bufferize(module: &mut Module<'_>) -> Result<()> {
    let has_tensors = |op: Op<'_>| {
        let arguments = op.body().into_iter().flat_map(|body| body.arguments());
        op.results().chain(arguments).any(is_tensor)
    };
    if !module.root()?.descendants().any(has_tensors) {
        return Ok(());
    }
    let one_shot = "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops \
        function-boundary-type-conversion=identity-layout-map}";
    module.rewrite(
        |op| op.name() == "arith.constant" && op.results().any(is_tensor),
        fill_splat,
    )?;
    module.rewrite(
        |op| op.name() == "linalg.generic" && op.result_count() > 0,
        keep_unwritten_elements,
    )?;
    module.rewrite(|op| op.name() == "scf.while", copy_fed_back_tensors)?;
    aliases::bound(module.ctx, module.id)?;
    let passes = [one_shot, &SIMPLIFY, "cse", &SIMPLIFY];
    // Each run of passes verifies the module first, so one is quicker than two.
    if !module.root()?.descendants().any(may_become_subview) {
        return module.run(&passes);
    }
    run_making_subviews(module.ctx, module.id, &passes[..1])?;
    legalize_subviews(module)?;
    module.run(&passes[1..])
}

/// Bufferization lets the first region of an `scf.while` update its arguments in place, even where
/// the second yields a tensor that is needed elsewhere. So that yields a copy.
fn copy_fed_back_tensors(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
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
        let copy = aliases::copy_before(emit.ctx, end, tensor)?;
        emit.ctx.set_operand(end, position, copy)?;
    }
    Ok(())
}

fn may_become_subview(op: Op<'_>) -> bool {
    match op.name().split_once('.') {
        Some(("tensor", name)) => !matches!(name, "empty" | "dim" | "extract" | "insert" | "cast"),
        _ => op.name() == "memref.subview",
    }
}

/// Gives each user of a large splat a `linalg.fill` of its own, which the optimizer folds into it.
fn fill_splat(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, ctx) = (emit.ctx.op(op.id)?, &*emit.ctx);
    let Some(AttributeKind::DenseElements(elements)) = view
        .attribute("value")
        .map(|value| value.kind(ctx))
        .transpose()?
    else {
        return Ok(());
    };
    let (ty, element) = (elements.ty(), emit.element(op.results[0])?);
    let name = match element.kind(ctx)? {
        _ if !elements.is_splat() || elements.len() <= LARGEST_STORED_SPLAT => return Ok(()),
        TypeKind::Integer {
            signedness: Signedness::Signless,
            ..
        }
        | TypeKind::Index
        | TypeKind::Float(_) => "arith.constant",
        TypeKind::Complex(_) => "complex.constant",
        _ => return Ok(()),
    };
    let value = [("value", elements.get(0)?)];
    let users = view.result(0)?.uses().map(|usage| {
        let closed = usage
            .user
            .parent()
            .filter(|op| matches!(op.name(), "scf.forall.in_parallel" | "vector.mask"));
        // A body may read single elements, and must not fill the whole for each.
        let outermost = usage
            .user
            .ancestors()
            .filter(|op| op.name().starts_with("linalg.") || op.name().starts_with("tensor."))
            .last();
        (
            usage.user.id(),
            usage.operand_index,
            outermost.or(closed).unwrap_or(usage.user).id(),
        )
    });
    for (user, position, before) in users.collect::<Vec<_>>() {
        let emit = &mut emit.at(InsertionPoint::Before(before));
        let scalar = emit.value(OpSpec::new(name).attributes(&value).results(&[element]))?;
        let empty = emit.apply("tensor.empty", &[], ty)?;
        let filled = emit.fill(scalar, empty)?;
        emit.ctx.set_operand(user, position, filled)?;
    }
    Ok(emit.ctx.erase(op.id)?)
}

/// Bufferization takes an output that the body does not read to be overwritten whole. Where the
/// loops may not reach every element, the body gets a use of it, which is dropped again afterwards.
fn keep_unwritten_elements(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, ctx) = (emit.ctx.op(op.id)?, &*emit.ctx);
    let maps = view
        .attribute("indexing_maps")
        .map_or(Ok(Vec::new()), |maps| maps.to_array(ctx))?;
    let (body, mut partial) = (view.body()?, Vec::new());
    for (map, argument) in maps
        .into_iter()
        .zip(body.arguments())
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
            partial.push((argument.id(), argument.ty()));
        }
    }
    let emit = &mut emit.at(InsertionPoint::Start(body.id()));
    (partial.into_iter()).try_for_each(|(element, ty)| {
        emit.convert("builtin.unrealized_conversion_cast", element, ty)
            .map(drop)
    })
}
