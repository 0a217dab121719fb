//! Turns tensors into buffers.

use mlir_core::{AttributeKind, InsertionPoint, Op, OpSpec, Signedness, TypeKind};

use super::aliases;
use crate::Result;
use crate::ir::{Emitter, Module, SIMPLIFY, Subject, is_tensor, run_making_subviews};
use crate::prepare::{before_bufferization, legalize_subviews, with_sound_casts};
use crate::signatures::is_contiguous;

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
    before_bufferization(module)?;
    aliases::bound(module.ctx, module.id)?;
    let passes = [one_shot, &SIMPLIFY, "cse", &SIMPLIFY];
    // Each run of passes verifies the module first, so one is quicker than two.
    if !module.root()?.descendants().any(may_become_view) {
        return module.run(&passes);
    }
    with_sound_casts(module, |module| {
        run_making_subviews(module.ctx, module.id, &passes[..1])
    })?;
    legalize_subviews(module)?;
    module.run(&passes[1..])
}

fn may_become_view(op: Op<'_>) -> bool {
    match op.name().split_once('.') {
        Some(("tensor", name)) => !matches!(name, "empty" | "dim" | "extract" | "insert" | "cast"),
        Some(("bufferization", "to_tensor")) => {
            (op.operands()).any(|memref| !is_contiguous(op.context(), memref.ty()))
        }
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
